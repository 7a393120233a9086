"""Signs that a task which was taken as open has ended, and the front matter that is not read. Each is a doubt."""

import re

from nightcrew_agents._plans.formats.markdown.blocks import Document
from nightcrew_agents._plans.formats.markdown.outline import OutlineNode, can_start
from nightcrew_agents._plans.formats.markdown.selection import Part
from nightcrew_agents._plans.formats.markdown.titles import DROPPED, FINISHED, KEY, KINDS, NUMBER, quoted

Built = list[tuple[Part, OutlineNode]]  # each part after the parts inside it, and the whole file last

_ENDED = (
    rf"(?:{FINISHED}|{DROPPED}|implemented|merged|landed|fixed|resolved|closed|archived|skip(?:ped)?|rejected"
    r"|deprecated|withdrawn|descoped|ruled out|not (?:needed|doing|planned)|no longer needed|n/a)"
)
# No noun follows the word, as one does in `cancelled orders`.
_ENDED_ALONE = rf"{_ENDED}(?= ?[^\w\s/-]| ?$| (?:(?:in|on|by|as|for)\b|v?\d|-))"
_IN_CAPITALS = r"(?-i:(?=[A-Z]{4}))"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I)


_ENDED_TITLE = _any_of(
    rf"[(\[](?=[^()]{{0,60}}[)\]])\W{{0,4}}(?:already )?{_ENDED_ALONE}",  # Add sync (merged in #42)
    rf"(?:[\u2013—]| - )\W{{0,4}}(?:already )?{_ENDED_ALONE}",  # Add sync - no longer needed
    rf"(?:^|: ){_IN_CAPITALS}{_ENDED}\b",  # SKIPPED Add sync
    rf"{_IN_CAPITALS}\b{_ENDED}\W{{0,4}}$",  # Add sync SKIPPED
    "^[❌🚫⛔⏭]",
    "^~~|~~$",  # struck out in part
)
_ENDED_HEADING = _any_of(
    rf"^\W*(?:already |recently |what.s )?{_ENDED_ALONE}",  # Recently shipped
    rf"^\W*(?:already |recently )?{_ENDED} (?:work|items|tasks|features|ideas|issues|steps)\W*(?:$|\()",
    r"^\W*archive\W*$",
    "✅",
)
# Status: mostly implemented
_ENDED_STATUS = _any_of(rf"\W*(?:status|state)\W*:\W*?(?:(?!not |to |partial)\w+\W+?){{0,2}}?(?:\b{_ENDED}\b|✅)")
_REMARK = r"\W*(?:(?:note|update|warning|important)\W*)?"
_NO_COUNT = r"(?!\W*\d{1,3}(?![\d.]))"  # as there is in `Completed: 3/40`
_ENDED_FILE = _any_of(
    rf"{_REMARK}this \w+ (?:is|was|has been) (?:now |fully )?\W*{_ENDED}\b{_NO_COUNT}",  # This plan was abandoned.
    rf"{_REMARK}{_ENDED_ALONE}{_NO_COUNT}",  # Superseded by v2.
)
_ENDED_STEP = _any_of(rf"[>*_ ]*(?:already )?{_ENDED}[*_]*(?:\.?$|\. | (?:on|in|by) )")  # Completed on 3 May.

NAME = re.compile(rf"\b(?:(?:{KINDS}) {NUMBER}|{KEY})\b", re.I)  # of a task: `Step 2` or `T014`
_ENDED_ROW = _any_of(rf"[\W\d]*{NAME.pattern}.*(✅|[|:\u2013—-] \W*{_ENDED}\W*(\||$))")  # | Step 2 | Done |

_FRONT_KEY = re.compile(r"^(\w[\w-]*):[ \t]*(.*(?:\n-?[ \t].*)?)", re.M)
_KEYS_OF_WORK = re.compile(r"todos|tasks|steps|depends([_-]?on)?|dependencies|blocked[_-]?by")


def doubt_front_matter(document: Document) -> None:
    """Other tools keep tasks and dependencies there."""
    for found in _FRONT_KEY.finditer(document.front_matter):
        key, value = found[1].lower(), found[2].strip()
        if _KEYS_OF_WORK.fullmatch(key) and value not in ("", "[]", "null", "none"):
            line = document.front_matter.count("\n", 0, found.start())
            document.doubt(line, f"the front matter's {quoted(key)} is not read.")


def doubt_states(document: Document, built: Built) -> None:
    """A task, a section or the file says of itself that it has ended."""
    for part, node in built:
        if not any(map(can_start, node.items())):
            continue
        if _title_says_ended(part):
            text = f"{quoted(part.block.title)} may be finished or dropped, but is taken as open."
            document.doubt(part.block.start, text)
        if found := _line_that_says_ended(document, part):
            line, text = found
            document.doubt(line, f"this says {quoted(text)}, but work under it is taken as open.")


def doubt_progress_notes(document: Document, built: Built) -> None:
    """The text outside the tasks says that one has ended, as a table of progress does."""
    nodes = open_by_name(built)
    for line, text in remarks(document, built):
        names = [name for name in NAME.findall(text) if name.lower() in nodes]
        if names and _ENDED_ROW.match(text[:300]):
            document.doubt(line, f"this says {quoted(text)}, but {names[0]} is taken as open.")


def remarks(document: Document, built: Built) -> list[tuple[int, str]]:
    """The lines that are neither in a task nor a heading over tasks, with their numbers."""
    inside = {line for part, node in built if node.item for line in range(part.block.start, part.block.end)}
    inside |= {part.block.start for part, _ in built if part.block is not document.root}
    return [(line, text) for line, text in document.prose_lines() if line not in inside]


def open_by_name(built: Built) -> dict[str, OutlineNode]:
    """What has work that can start, by its `NAME` in lower case."""
    nodes = {}
    for part, node in built:
        if any(map(can_start, node.items())):
            name = part.title.key or f"{part.title.kind or 'step'} {part.title.number or part.block.number}"
            nodes[name.lower()] = node
    return nodes


def _title_says_ended(part: Part) -> bool:
    if part.is_item:
        return bool(_ENDED_TITLE.search(_without_code(part.title.text)))
    if part.title.state == "done":  # Its empty checkboxes overruled it.
        return True
    return bool(_ENDED_TITLE.search(_without_code(part.block.title)) or _ENDED_HEADING.search(part.title.text))


def _line_that_says_ended(document: Document, part: Part) -> tuple[int, str] | None:
    """A status anywhere, a remark at the top of the file, or the first line under a heading."""
    block = part.block
    lines = document.opening_lines(block)
    is_the_file = block.level in (document.root.level, 1)
    if is_the_file:
        for section in block.children:
            if section.title.strip("*: ").lower() == "status":
                lines += document.opening_lines(section)[:1]
    elif block.level and lines and _ENDED_STEP.match(lines[0][1]):
        return lines[0]
    for line, text in lines:
        if _ENDED_STATUS.match(text) or (is_the_file and _ENDED_FILE.match(text)):
            return line, text
    return None


def _without_code(text: str) -> str:
    return re.sub("`[^`]*`", "", text)
