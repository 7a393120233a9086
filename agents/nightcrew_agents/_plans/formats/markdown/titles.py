"""What the words of a Markdown plan say: ids, kinds of heading, and marks of state."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from nightcrew_agents._plans.model import State
from nightcrew_agents._text.safe import one_line

NUMBER = r"\d{1,9}[a-z]?(?:\.\d{1,9})*"
KEY = r"(?-i:[A-Z]{1,10}-?\d{1,9}[a-z]?(?:\.\d{1,9})*)"
LETTER = r"(?-i:[IVX]+|[A-Z])"
PHASES = ("phase", "stage", "milestone", "wave", "sprint", "part", "chunk", "batch", "iteration", "week", "day")
KINDS = "|".join((*PHASES, "step", "task", "item", "pr"))

_LABEL = re.compile(rf"(?:({KINDS}) ?#?({NUMBER}|{LETTER})|(\d+(?:\.\d+)+)|({NUMBER})(?=[.):]))", re.I)
_GAP = r"[:.)]?( [\u2013—-])?( |$)|[\u2013—]"
_PLAIN_GAP = r"([:.)]| [\u2013—-])( |$)|[\u2013—]|$| (?=[A-Z(\[])"  # not as in `Part 2 of the guide`
_KEYED = re.compile(rf"(T\d{{1,9}}[a-z]?(?:[.-]\d+)*|TXXX)(?=[\s:.]|$)|\[({KEY})\]|({KEY})(?=:| [\u2013—-] )")
_BACKGROUND = re.compile(
    r"(context|background|overview|summary|introduction|motivation|problem( statement)?|(non[- ]?)?goals?|objectives?"
    r"|purpose|scope|out of scope|not in scope|what we.re not doing|risks?|mitigations?|notes?|assumptions|constraints"
    r"|questions|decisions|alternatives( considered)?|trade-?offs|references|resources|links|appendix|glossary|legend"
    r"|(table of )?contents|(acceptance|success|exit) criteria|definition of done|done when|dependencies|prerequisites"
    r"|execution order|dependency graph|(current|desired)( end)? state( analysis)?|requirements|findings|examples?"
    r"|considerations|rollback( plan| strategy)?|files( to (change|modify|create|touch)| changed| affected)?|format"
    r"|(testing|validation|verification|review|qa|pre-merge) checklist|checklist before \w+|test plan|testing strategy"
    r"|(automated |manual )?verification|timeline|estimates?|steps to reproduce|root cause( analysis)?|benefits"
    r"|options( considered)?|option \w|pros|cons|rules|principles|guidelines|conventions|invariants|guardrails"
    r"|(self|plan)[- ]review( checklist| notes)?|(code|final|pr) review checklist)",
    re.I,
)
_CHORES = re.compile(r"dependencies|files( .*)?")  # headings of background whose checkboxes are work
_BEFORE_OR_AFTER = re.compile(r"prerequisites|(automated |manual )?verification|test plan|testing strategy")
_REMEDY = re.compile(
    r"files to (change|modify|create|touch)|((recommended|proposed|the) )?(approach|fix|fixes|solution)"
)
_QUALIFIER = re.compile(
    r"^(open|key|known|important|critical|additional|other|technical|implementation|design|task|guiding|ground|global) "
)
_CHANGE = (
    "add|append|create|update|edit|modify|change|implement|write|rewrite|fix|remove|delete|rename|move|refactor"
    "|extend|replace|document|generate|split|extract|wire|register|migrate|build|port|upgrade|bump|convert|introduce"
)
_ACTION = (
    "run|test|verify|check|confirm|review|install|set ?up|configure|deploy|release|publish|back up|define|make|drop"
    "|switch|enable|expose|support|handle|integrate|improve|clean|scaffold|load|read|parse|send|show|store|tag|merge"
)
_STATEMENT = re.compile(
    r"^(no|all|each|every|never|always|do not|don.t|avoid|prefer|keep|only)\b|\?$"
    r"|\b(is|are|has|have|must|should|pass(es)?|works|succeeds)\b|\b(updated|added|reviewed|tested|approved)$",
    re.I,
)
# A group with any word before its number, as in `Fase 2`, unless the word says that such groups go side by side.
_NUMBERED = re.compile(
    rf"\W*(?!(?i:track|lane|(work)?stream|priority|tier)\b)[^\W\d]+ ({NUMBER}|{LETTER}) ?([:.(\u2013—-]|$)"
    rf"|\W*(?i:({KINDS}) (one|two|three|four|five|six|seven|eight|nine|ten))\b"
)
_WORK = re.compile(
    r"(implementation|build|work) (order|sequence)|order of work"
    r"|((implementation|next|action|detailed|proposed|remaining|execution|key|planned|required) )?"
    r"(plan|steps|tasks|task list|to[- ]?dos?( list)?|checklist|items|work|changes( required)?|implementation)"
)
_LATER = (
    r"optional|deferred(?: (?:to|until) [\w .]{1,60})?|later|someday|backlog|nice[- ]to[- ]haves?|stretch( goals?)?"
    r"|on hold|blocked|future( \w+)?"
)
_HELD = re.compile(rf"[(\[]({_LATER})([,:;][^()\[\]]*)?[)\]]|^(optional|deferred|stretch|later):", re.I)
_TICK = r"(?:[✅✔✓☑]\ufe0f? ?)"
FINISHED = r"(?:done|completed?|finished|shipped)(?:,? (?:on )?\d[\d/.-]{3,9})?"
DROPPED = r"cancell?ed|dropped|abandoned|superseded|obsolete|won.?t ?(?:do|fix)"
_DONE = re.compile(
    rf"^(?:{_TICK}(?:{FINISHED}:)?|[(\[]{FINISHED}[)\]]|(?-i:DONE):)"
    rf"|(?: ?[(\[]{_TICK}?{FINISHED}[)\]]| [\u2013—-] {_TICK}?{FINISHED}|(?: [\u2013—-])? ?{_TICK}(?:{FINISHED})?)"
    rf" ?{_TICK}?$",
    re.I,
)
_CALLED_OFF = re.compile(
    rf"[(\[](?:{DROPPED})[)\]]|^(?-i:(?=[A-Z' ]+:))(?:{DROPPED}):| [\u2013—-] (?:{DROPPED})\.?$", re.I
)
_PARALLEL_WITH = re.compile(rf"\bparallel (?:with|to) (?:(?:{KINDS}) ?)?#?({KEY}|{NUMBER})\b", re.I)
_STATUS = re.compile(
    rf"^[^\w\n]*+status[^\w\n]++(?:({FINISHED})|({DROPPED})(?: by .*)?|(deferred|on hold))"
    r"[^\w\n]*?(?:$|\(| [\u2013—-] )",
    re.I | re.M,
)


def without_bold(text: str) -> str:
    """The text without Markdown's bold marks, except inside code."""
    return re.sub(r"(`[^`]*`)|(?<![\w/*])\*\*(?=[^\s/*])([^*\n]+)\*\*(?!/)", lambda found: found[1] or found[2], text)


def quoted(text: str) -> str:
    """Some of the plan's words, for a message."""
    return repr(one_line(without_bold(text), 70))


def mostly(answers: Iterable[object]) -> bool:
    """Whether more than half are true."""
    return sum(1 if answer else -1 for answer in answers) > 0


@dataclass
class Title:
    """A heading or an entry, taken apart."""

    text: str
    kind: str = ""  # the word before its number, such as `step`
    number: str = ""
    key: str = ""  # an id such as T014 or API-3
    alias: str = ""  # a label such as A1, which may be an id or just a word, and so stays in the text
    parallel: bool = False
    state: State = "open"
    hold: str | None = None

    @cached_property
    def topics(self) -> list[str]:
        """`Risks & open questions (3)` has `risks` and `open questions`."""
        text = re.sub(r"[^\w\s&/,'\u2019-]|_", "", re.split(r"[:(]", self.text[:200])[0]).lower()
        return [part.strip() for part in re.split(r"[&/,]| and ", text)]

    @property
    def name(self) -> tuple[str, str, str]:
        return self.kind, self.number, self.topics[0]

    @property
    def is_background(self) -> bool:
        return not (self.kind or self.key) and bool(_BACKGROUND.fullmatch(_QUALIFIER.sub("", self.topics[0])))

    @property
    def heads_chores(self) -> bool:
        return bool(_CHORES.fullmatch(self.topics[0]))

    @property
    def heads_first_or_last(self) -> bool:
        """A heading such as `Prerequisites` or `Verification`, whose tasks do not run beside the others."""
        return bool(_BEFORE_OR_AFTER.fullmatch(self.topics[0]))

    @property
    def is_numbered(self) -> bool:
        return bool(self.kind or _NUMBERED.match(self.text))

    @property
    def asks_for_change(self) -> bool:
        return bool(re.match(rf"\W*({_CHANGE}) ", self.text, re.I))

    @property
    def is_instruction(self) -> bool:
        return bool(re.match(rf"\W*({_CHANGE}|{_ACTION})\b", self.text, re.I))

    @property
    def is_statement(self) -> bool:
        """A rule, a check or a question, such as `All tests pass`."""
        is_a_step = self.is_instruction or self.text.startswith("If ")
        return not is_a_step and bool(_STATEMENT.search(self.text[:60]))

    @property
    def heads_remedy(self) -> bool:
        """A heading such as `Proposed fix`. What is under it is work only if nothing else in the file is."""
        return bool(_REMEDY.fullmatch(self.topics[0]))

    @property
    def heads_work(self) -> bool:
        """A heading such as `Steps` or `Implementation plan`."""
        return not self.kind and bool(_WORK.fullmatch(self.topics[0]))


def title_of(text: str, *, heading: bool, boxed: bool = False) -> Title:
    """`boxed` says that the block has a checkbox, which then alone tells whether it is done."""
    title = Title("")
    text = re.sub(r"<(del|s|strike)>([^<]+)</\1>", r"~~\2~~", without_bold(text))
    struck = re.fullmatch(r"((?:\S+ )?)~~([^~]+)~~( ?[(\u2013—:-].*)?", text)
    if struck and (not struck[1] or _KEYED.match(struck[1]) or _LABEL.match(struck[1])):
        text = struck[1] + struck[2]
        title.state = "dropped"
    if not boxed and (rest := _DONE.sub("", text).strip()) != text.strip():
        text = rest
        title.state = "done"
    text = re.sub(r"^(\d)\ufe0f?\u20e3", r"\1.", text)  # an emoji of a digit
    text = _take_label(title, text, heading=heading)
    text, parallel_marks = re.subn(r"(^|(?<=[ \]]))\[P\]( |$|(?=\[))", "", text)
    title.text = text.strip()
    title.parallel = bool(parallel_marks or re.search(r"\((can run )?(in )?parallel\)", text, re.I))
    _read_hold_and_state(title, text, heading=heading)
    return title


def _take_label(title: Title, text: str, *, heading: bool) -> str:
    """Move a leading id or number, such as `T014` or `Step 2:`, into the title's fields. Returns the rest."""
    bare = re.sub(r"^[^\w\[`(]+", "", re.sub(r"^[\[`](T\d+)[\]`](?!\()", r"\1", text))  # without emoji or brackets
    if keyed := _KEYED.match(bare):
        t_number, other_key = keyed[1], keyed[2] or keyed[3]
        if t_number or "-" in other_key:
            title.key = t_number or other_key
            return re.sub(r"^[:.]? ?([\u2013—-] )?", "", bare[keyed.end() :])
        title.alias = other_key
        if heading and re.fullmatch(r"M\d+", title.alias):
            title.kind = "milestone"
            title.number = title.alias[1:]
    elif label := _LABEL.match(bare):
        kind, number_after_kind, dotted_number, bare_number = label.groups()
        if gap := re.match(_GAP if heading or not kind else _PLAIN_GAP, bare[label.end() :]):
            title.kind = (kind or "").lower()
            title.number = number_after_kind or dotted_number or bare_number
            rest = bare[label.end() + gap.end() :]
            return bare if dotted_number and gap[0] == " " and rest[:1].islower() else rest  # as in `3.12 support`
    return text


def _read_hold_and_state(title: Title, text: str, *, heading: bool) -> None:
    if held := _HELD.search(text):
        title.hold = f"marked {(held[1] or held[5]).lower()} in the plan"
    elif heading and re.fullmatch(rf"({_LATER})( .*)?" if title.kind in PHASES else _LATER, title.topics[0]):
        title.hold = f"under {title.topics[0]!r} in the plan"
    elif _CALLED_OFF.search(text) or (heading and re.fullmatch(DROPPED, title.topics[0])):
        title.state = "dropped"
    elif heading and not title.kind and title.topics[0] in ("done", "completed", "finished"):
        title.state = "done"
    elif heading and title.state == "done" and title.heads_work:
        title.state = "open"  # The tick in `✅ Checklist` is an ornament.


def parallel_with(text: str) -> str:
    """The number or id in `in parallel with step 2`, unless that is denied."""
    found = _PARALLEL_WITH.search(text)
    return found[1] if found and not re.search(r"not\b|n.t\b|never", text[: found.start()][-30:], re.I) else ""


def status_of(text: str) -> tuple[State, str | None]:
    """What a line such as `Status: Done` says: a state, and a reason to hold."""
    found = _STATUS.search(text)
    if not found:
        return "open", None
    done, dropped, held = found.groups()
    if done or dropped:
        return "done" if done else "dropped", None
    return "open", f"{held.lower()} in the plan"
