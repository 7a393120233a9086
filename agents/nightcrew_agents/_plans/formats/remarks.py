"""What the words of a Markdown plan say: ids, kinds of heading, marks of state, and dependencies."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from nightcrew_agents._plans.model import State

_NUMBER = r"\d{1,9}[a-z]?(?:\.\d{1,9})*"
_KEY = r"(?-i:[A-Z]{1,10}-?\d{1,9}[a-z]?(?:\.\d{1,9})*)"
_LETTER = r"(?-i:[IVX]+|[A-Z])"
PHASES = ("phase", "stage", "milestone", "wave", "sprint", "part", "week", "day")
_KINDS = "|".join((*PHASES, "step", "task", "item", "pr"))

_LABEL = re.compile(rf"(?:({_KINDS}) ?#?({_NUMBER}|{_LETTER})|(\d+(?:\.\d+)+)|({_NUMBER})(?=[.):]))", re.I)
_GAP = r"[:.)]?( [\u2013—-])?( |$)|[\u2013—]"
_PLAIN_GAP = r"([:.)]| [\u2013—-])( |$)|[\u2013—]|$| (?=[A-Z(\[])"  # not as in `Part 2 of the guide`
_KEYED = re.compile(rf"(T\d{{1,9}}[a-z]?(?:[.-]\d+)*|TXXX)(?=[\s:.]|$)|\[({_KEY})\]|({_KEY})(?=:| [\u2013—-] )")
_ASIDE = re.compile(
    r"(context|background|overview|summary|introduction|motivation|problem( statement)?|(non[- ]?)?goals?|objectives?"
    r"|purpose|scope|out of scope|not in scope|what we.re not doing|risks?|mitigations?|notes?|assumptions|constraints"
    r"|questions|decisions|alternatives( considered)?|trade-?offs|references|resources|links|appendix|glossary|legend"
    r"|(table of )?contents|(acceptance|success|exit) criteria|definition of done|done when|dependencies|prerequisites"
    r"|execution order|dependency graph|(current|desired)( end)? state( analysis)?|requirements|findings|examples?"
    r"|considerations|rollback( plan| strategy)?|files( to (change|modify|create|touch)| changed| affected)?|format"
    r"|(testing|validation|verification|review|qa|pre-merge) checklist|checklist before \w+|test plan|testing strategy"
    r"|(automated |manual )?verification|timeline|estimates?|steps to reproduce|root cause( analysis)?|benefits"
    r"|options( considered)?|option \w|pros|cons)",
    re.I,
)
_CHORES = re.compile(r"dependencies|files( .*)?")  # Checkboxes under these are work.
_REMEDY = re.compile(
    r"files to (change|modify|create|touch)|((recommended|proposed|the) )?(approach|fix|fixes|solution)"
)
_QUALIFIER = re.compile(r"^(open|key|known|important|critical|additional|other|technical|implementation|design|task) ")
_WORK = re.compile(
    r"(implementation|build|work) (order|sequence)|order of work"
    r"|((implementation|next|action|detailed|proposed|remaining|execution|key|planned|required) )?"
    r"(plan|steps|tasks|task list|to[- ]?dos?( list)?|checklist|items|work|changes( required)?|implementation)"
)
_LATER = r"optional|deferred|later|someday|backlog|nice[- ]to[- ]haves?|stretch( goals?)?|on hold|blocked|future( \w+)?"
_HELD = re.compile(rf"[(\[]({_LATER})([,:;][^()\[\]]*)?[)\]]|^(optional|deferred|stretch|later):", re.I)
_TICK = r"(?:[✅✔✓☑]\ufe0f? ?)"
_FINISHED = r"(?:done|completed?|finished|shipped)(?:,? (?:on )?\d[\d/.-]{3,9})?"
_DROPPED = r"cancell?ed|dropped|abandoned|won.?t ?(?:do|fix)"
_DONE = re.compile(
    rf"^(?:{_TICK}(?:{_FINISHED}:)?|[(\[]{_FINISHED}[)\]]|(?-i:DONE):)"
    rf"|(?: ?[(\[]{_TICK}?{_FINISHED}[)\]]| [\u2013—-] {_TICK}?{_FINISHED}|(?: [\u2013—-])? ?{_TICK}(?:{_FINISHED})?)"
    rf" ?{_TICK}?$",
    re.I,
)
_CALLED_OFF = re.compile(
    rf"[(\[](?:{_DROPPED})[)\]]|^(?-i:(?=[A-Z' ]+:))(?:{_DROPPED}):| [\u2013—-] (?:{_DROPPED})\.?$", re.I
)
_BESIDE = re.compile(rf"\bparallel (?:with|to) (?:(?:{_KINDS}) ?)?#?({_KEY}|{_NUMBER})\b", re.I)
_STATUS = re.compile(
    rf"^[^\w\n]*status[^\w\n]+(?:({_FINISHED})|({_DROPPED})|(deferred|on hold))[^\w\n]*?(?:$|\(| [\u2013—-] )",
    re.I | re.M,
)

_REFERENCE = (
    rf"(?:(?:(?:{_KINDS})s? ?)?#?(?:[\w./-]{{1,200}}#[\w.-]*\w|{_KEY}|{_NUMBER})|(?:{_KINDS})s? {_LETTER})"
    r"(?![\w%]|\.\d)"
)
_RANGE = r" ?(?:[\u2013—-]|\.\.|\bto\b|\bthrough\b) ?"
_CUE = re.compile(
    r"\b(?:(depends? (?:up)?on|dependent on|blocked by|dependenc(?:y|ies)(?= ?:)|deps(?= ?:)|depends(?= ?:))"
    r"|after|once|requires?|needs|waits? for|prerequisites?(?= ?:))( ?:)?[ \t]*(?:both |completion of )?",
    re.I,
)
_IN_BRACKETS = re.compile(r"\((?:after|once|depends on|blocked by):? ([^()\n]{1,200})\)", re.I)
_NEXT = re.compile(rf"({_REFERENCE})(?:{_RANGE}({_REFERENCE}))?", re.I)
_JOIN = re.compile(r"(?: \([^()\n]{0,200}\))?(?: ?[,&+/] ?(?:and )?| and | (?=T\d))", re.I)
_NOT_OURS = re.compile(rf"(\bnot|n.t|\bno longer|\bnever|\bno|\b{_KEY}|\b(?:{_KINDS}) {_NUMBER}),? (which )?$", re.I)


def plain(text: str) -> str:
    """Without bold marks, which are left alone in code."""
    return re.sub(r"(`[^`]*`)|(?<![\w/*])\*\*(?=[^\s/*])([^*\n]+)\*\*(?!/)", lambda found: found[1] or found[2], text)


@dataclass
class Title:
    """A heading or an entry, taken apart."""

    text: str
    kind: str = ""  # the word before its number, such as `step`
    number: str = ""
    key: str = ""  # an id such as T014 or API-3
    alias: str = ""  # one such as A1, which may as well be a word, and stays in the text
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
    def is_aside(self) -> bool:
        first = self.topics[0]
        return not (self.kind or self.key) and bool(_ASIDE.fullmatch(_QUALIFIER.sub("", first)))

    @property
    def is_chores(self) -> bool:
        return bool(_CHORES.fullmatch(self.topics[0]))

    @property
    def is_remedy(self) -> bool:
        """What it heads is work, if nothing else in the file is."""
        return bool(_REMEDY.fullmatch(self.topics[0]))

    @property
    def is_work(self) -> bool:
        return not self.kind and bool(_WORK.fullmatch(self.topics[0]))


def title_of(text: str, *, heading: bool, boxed: bool = False) -> Title:
    title = Title("")
    text = plain(text)
    struck = re.fullmatch(r"((?:\S+ )?)~~([^~]+)~~( ?[(\u2013—:-].*)?", text)
    if struck and (not struck[1] or _KEYED.match(struck[1]) or _LABEL.match(struck[1])):
        text, title.state = struck[1] + struck[2], "dropped"
    if not boxed and (rest := _DONE.sub("", text).strip()) != text.strip():
        text, title.state = rest, "done"
    text = re.sub(r"^(\d)\ufe0f?\u20e3", r"\1.", text)  # a number on a key cap
    bare = re.sub(r"^[^\w\[`(]+", "", re.sub(r"^[\[`](T\d+)[\]`](?!\()", r"\1", text))
    keyed, label = _KEYED.match(bare), _LABEL.match(bare)
    if keyed and not keyed[1] and "-" not in (keyed[2] or keyed[3]):
        title.alias = keyed[2] or keyed[3]
        if heading and re.fullmatch(r"M\d+", title.alias):
            title.kind, title.number = "milestone", title.alias[1:]
    elif keyed:
        title.key, text = keyed[1] or keyed[2] or keyed[3], re.sub(r"^[:.]? ?([\u2013—-] )?", "", bare[keyed.end() :])
    elif label and (gap := re.match(_GAP if heading or not label[1] else _PLAIN_GAP, bare[label.end() :])):
        title.kind, title.number = (label[1] or "").lower(), label[2] or label[3] or label[4]
        rest = bare[label.end() + gap.end() :]
        text = bare if label[3] and gap[0] == " " and rest[:1].islower() else rest  # as in `3.12 support`
    text, marks = re.subn(r"(^|(?<=[ \]]))\[P\]( |$|(?=\[))", "", text)
    title.text, title.parallel = text.strip(), bool(marks or re.search(r"\((can run )?(in )?parallel\)", text, re.I))
    if held := _HELD.search(text):
        title.hold = f"marked {(held[1] or held[5]).lower()} in the plan"
    elif heading and re.fullmatch(rf"({_LATER})( .*)?" if title.kind in PHASES else _LATER, title.topics[0]):
        title.hold = f"under {title.topics[0]!r} in the plan"
    elif _CALLED_OFF.search(text) or (heading and re.fullmatch(_DROPPED, title.topics[0])):
        title.state = "dropped"
    elif heading and not title.kind and title.topics[0] in ("done", "completed", "finished"):
        title.state = "done"
    elif heading and title.state == "done" and title.is_work:
        title.state = "open"  # The tick in `✅ Checklist` is an ornament.
    return title


def beside(text: str) -> str:
    """The number or id in `in parallel with step 2`, unless that is denied."""
    found = _BESIDE.search(text)
    return found[1] if found and not re.search(r"not\b|n.t\b|never", text[: found.start()][-30:], re.I) else ""


def status_of(text: str) -> tuple[State, str | None]:
    """What a line such as `Status: Done` says: a state, and a reason to hold."""
    done, dropped, held = found.groups() if (found := _STATUS.search(text)) else ("", "", "")
    return "done" if done else "dropped" if dropped else "open", f"{held.lower()} in the plan" if held else None


@dataclass(slots=True)
class Reference:
    kind: str
    name: str
    last: str = ""  # of a range
    firm: bool = True  # False for `after step 2` in the run of a sentence, which may be about something else
    set_apart: bool = False  # as a field, or in brackets


@dataclass(slots=True)
class Waits:
    """What a task's words say that it waits for."""

    references: list[Reference] = field(default_factory=list)
    phrases: list[str] = field(default_factory=list)  # what a `Depends on:` gives in place of ids
    complete: bool = False  # They are given as a field, so there are no others.


def waits_of(text: str) -> Waits:
    waits = Waits()
    text = re.sub(r"[*`]|(?<!\w)_|_(?!\w)", "", text).replace("\xa0", " ")
    text = re.sub(r":\n+((?:[ \t]*[-+] .*\n?)+)", _as_one_line, text) if _CUE.search(text) else ""
    for cue in _CUE.finditer(text):
        if _NOT_OURS.search(text[max(cue.start() - 40, 0) : cue.start()]):
            continue
        found = _references(text, cue.end(), bare_numbers=bool(cue[1]))
        for reference in found:
            reference.set_apart = bool(cue[2]) or text[max(cue.start() - 1, 0)] in "(["
            reference.firm = reference.set_apart or bool(cue[1])
        waits.references += found
        if cue[1] and cue[2]:
            phrase = re.split(r"[\n)]", text[cue.end() : cue.end() + 400])[0].strip(" .")
            nothing = bool(re.match(r"(none|nothing|n/a)\b|[\u2013—-]$", phrase, re.I))
            waits.complete |= bool(found) or nothing
            if phrase and not (found or nothing) and not cue[1].lower().startswith(("dependenc", "deps")):
                waits.phrases.append(phrase)
        elif (
            not found
            and (aside := _IN_BRACKETS.match(text, max(cue.start() - 1, 0)))
            and "\n" not in text[: cue.start()]
        ):
            waits.phrases.append(aside[1])
    return waits


def _as_one_line(found: re.Match[str]) -> str:
    """`Depends on:` may be followed by a list."""
    names = [_NEXT.match(line.lstrip(" \t-+")) for line in found[1].splitlines()]
    return f": {', '.join(name[0] for name in names if name)}\n{found[1]}" if names[0] else found[0]


def _references(text: str, at: int, *, bare_numbers: bool) -> list[Reference]:
    references: list[Reference] = []
    kind = ""
    while found := _NEXT.match(text, at):
        word, name = _split(found[1])
        kind = word or kind
        join = _JOIN.match(text, found.end())
        if name[0].isdigit() and not word and not found[1].startswith("#"):
            # Not the number in `after 3 tries` or `depends on 2 services`.
            counts = not join and re.match(r" (?!(is|are|being)\b)[^\W\d]", text[found.end() : found.end() + 8])
            if counts or not (kind or bare_numbers):
                break
        references.append(Reference(kind, name, _split(found[2])[1] if found[2] else ""))
        if not join:
            break
        at = join.end()
    return references


def _split(reference: str) -> tuple[str, str]:
    found = re.match(rf"(?:({_KINDS})s? ?(?=[#\d]|{_KEY}|(?<= ){_LETTER}$))?#?", reference, re.I)
    assert found
    return (found[1] or "").lower(), reference[found.end() :]
