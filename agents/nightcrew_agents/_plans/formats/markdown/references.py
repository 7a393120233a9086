"""Finding phrases such as `depends on T002` and `after step 3` in a task's text."""

import re
from dataclasses import dataclass, field

from nightcrew_agents._plans.formats.markdown.titles import KEY, KINDS, LETTER, NUMBER

_REFERENCE = (
    rf"(?:(?:(?:{KINDS})s? ?)?#?(?:[\w./-]{{1,200}}#[\w.-]*\w|{KEY}|{NUMBER})|(?:{KINDS})s? {LETTER})"
    r"(?![\w%]|\.\d)"
)
_RANGE = r" ?(?:[\u2013—-]|\.\.|\bto\b|\bthrough\b) ?"
_CUE = re.compile(
    r"\b(?:(?P<explicit>depends? (?:up)?on|dependent on|blocked by"
    r"|dependenc(?:y|ies)(?= ?:)|deps(?= ?:)|depends(?= ?:))"
    r"|after|once|requires?|needs|waits? for|prerequisites?(?= ?:))(?P<colon> ?:)?[ \t]*(?:both |completion of )?",
    re.I,
)
_IN_BRACKETS = re.compile(r"\((?:after|once|depends on|blocked by):? ([^()\n]{1,200})\)", re.I)
_REFERENCE_OR_RANGE = re.compile(rf"({_REFERENCE})(?:{_RANGE}({_REFERENCE}))?", re.I)
_JOIN = re.compile(r"(?: \([^()\n]{0,200}\))?(?: ?[,&+/] ?(?:and )?| and | (?=T\d))", re.I)
# Before a cue: it is denied, as in `does not depend on`, or is about another task, as in `T004 depends on`.
_DENIED_OR_ANOTHERS = re.compile(
    rf"(\bnot|n.t|\bno longer|\bnever|\bno|\b{KEY}|\b(?:{KINDS}) {NUMBER}),? (which )?$", re.I
)


@dataclass(slots=True)
class Reference:
    kind: str  # the word before its number, such as `step`
    name: str
    last: str = ""  # of a range
    is_certain: bool = True  # False for `after step 2` in the run of a sentence, which may be about something else
    set_apart: bool = False  # It follows a colon, or is in brackets.


@dataclass(slots=True)
class StatedDependencies:
    """What a task's words say that it waits for."""

    references: list[Reference] = field(default_factory=list)
    phrases: list[str] = field(default_factory=list)  # what a `Depends on:` gives in place of ids
    complete: bool = False  # They are given as `Depends on: ...`, so the task has no others.


def stated_dependencies(text: str) -> StatedDependencies:
    stated = StatedDependencies()
    text = re.sub(r"[*`]|(?<!\w)_|_(?!\w)", "", text).replace("\xa0", " ")
    if not _CUE.search(text):
        return stated
    text = re.sub(r":\n+((?:[ \t]*[-+] .*\n?)+)", _as_one_line, text)
    title_end = len(text.partition("\n")[0])
    for cue in _CUE.finditer(text):
        if _DENIED_OR_ANOTHERS.search(text[max(cue.start() - 40, 0) : cue.start()]):
            continue
        found = _references(text, cue.end(), bare_numbers=bool(cue["explicit"]))
        for reference in found:
            reference.set_apart = bool(cue["colon"]) or text[max(cue.start() - 1, 0)] in "(["
            reference.is_certain = reference.set_apart or bool(cue["explicit"])
        stated.references += found
        if cue["explicit"] and cue["colon"]:
            phrase = re.split(r"[\n)]", text[cue.end() : cue.end() + 400])[0].strip(" .")
            says_none = bool(re.match(r"(none|nothing|n/a)\b|[\u2013—-]$", phrase, re.I))
            stated.complete |= bool(found) or says_none
            if phrase and not (found or says_none) and not cue["explicit"].lower().startswith(("dependenc", "deps")):
                stated.phrases.append(phrase)
        elif not found:
            bracketed = _IN_BRACKETS.match(text, max(cue.start() - 1, 0))
            if bracketed and cue.start() < title_end:  # in the title, as in `Ship it (after the review)`
                stated.phrases.append(bracketed[1])
    return stated


def _as_one_line(found: re.Match[str]) -> str:
    """`Depends on:` may be followed by a list, whose ids are then copied to that line."""
    names = [_REFERENCE_OR_RANGE.match(line.lstrip(" \t-+")) for line in found[1].splitlines()]
    return f": {', '.join(name[0] for name in names if name)}\n{found[1]}" if names[0] else found[0]


def _references(text: str, position: int, *, bare_numbers: bool) -> list[Reference]:
    references: list[Reference] = []
    kind = ""
    while found := _REFERENCE_OR_RANGE.match(text, position):
        keyword, name = _kind_and_name(found[1])
        kind = keyword or kind
        join = _JOIN.match(text, found.end())
        if name[0].isdigit() and not keyword and not found[1].startswith("#"):
            # Not the number in `after 3 tries` or `depends on 2 services`.
            is_a_count = not join and re.match(r" (?!(is|are|being)\b)[^\W\d]", text[found.end() : found.end() + 8])
            if is_a_count or not (kind or bare_numbers):
                break
        references.append(Reference(kind, name, _kind_and_name(found[2])[1] if found[2] else ""))
        if not join:
            break
        position = join.end()
    return references


def _kind_and_name(reference: str) -> tuple[str, str]:
    found = re.match(rf"(?:({KINDS})s? ?(?=[#\d]|(?<= )(?:{KEY}|{LETTER}$)))?#?", reference, re.I)
    assert found
    return (found[1] or "").lower(), reference[found.end() :]
