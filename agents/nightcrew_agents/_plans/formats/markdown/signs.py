"""Doubts about the tasks that were taken: signs of a state, or of an order, that the import does not keep."""

import re
from itertools import pairwise

from nightcrew_agents._plans.formats.markdown.blocks import Document
from nightcrew_agents._plans.formats.markdown.outline import OutlineNode, can_start
from nightcrew_agents._plans.formats.markdown.selection import Part
from nightcrew_agents._plans.formats.markdown.titles import DROPPED, FINISHED, KEY, KINDS, NUMBER, quoted, title_of

_ENDED = (
    rf"(?:{FINISHED}|{DROPPED}|implemented|merged|landed|fixed|resolved|closed|archived|skip(?:ped)?|rejected"
    r"|deprecated|withdrawn|descoped|ruled out|not (?:needed|doing|planned)|no longer needed|n/a)"
)
_THEN_NO_NOUN = r"(?= ?[^\w\s/-]| ?$| (?:(?:in|on|by|as|for)\b|v?\d|-))"  # not as in `(cancelled orders too)`
_ENDED_TASK = re.compile(
    rf"(?:[(\[](?=[^()]{{0,60}}[)\]])|[\u2013—]| - )\W{{0,4}}(?:already )?{_ENDED}{_THEN_NO_NOUN}|^(?:[❌🚫⛔⏭]|~~)|~~$"
    rf"|(?:^|: )(?-i:(?=[A-Z]{{4}})){_ENDED}\b|(?-i:(?=[A-Z]{{4}}))\b{_ENDED}\W{{0,4}}$",
    re.I,
)
_ENDED_SECTION = re.compile(
    rf"^\W*(?:already |recently |what.s )?{_ENDED}"
    rf"(?: (?:work|items|tasks|features|ideas|issues|steps))?{_THEN_NO_NOUN}|✅",
    re.I,
)
_ENDED_STATUS = re.compile(
    rf"^\W*(?:status|state)\W*:\W*?(?:(?!not |to |partial)\w+\W+?){{0,2}}?(?:\b{_ENDED}\b|✅)", re.I
)
_ENDED_FILE = re.compile(
    r"^\W*(?:(?:note|update|warning|important)\W*)?"
    rf"(?:this \w+ (?:is|was|has been) (?:now |fully )?\W*{_ENDED}\b|{_ENDED}{_THEN_NO_NOUN})"
    r"(?!\W*\d{1,3}(?![\d.]))",  # not a count, as in `Completed: 3/40`
    re.I,
)
_NAME = re.compile(rf"\b(?:(?:{KINDS}) {NUMBER}|{KEY})\b", re.I)
_ENDED_ROW = re.compile(rf"[\W\d]*{_NAME.pattern}.*(✅|[|:\u2013—-] \W*{_ENDED}\W*(\||$))", re.I)
_LATER_ONE_FIRST = re.compile(r"\b(?:depends? on|after|requires?|blocked by|needs)\b[^.;]{0,20}$", re.I)
_EARLIER_ONE_FIRST = re.compile(r"(?:\b(?:before|blocks|then)\b|→|->)[^.;]{0,20}$", re.I)
_IN_ORDER = re.compile(r"\bin (?:(?:this|that|the \w+) )?(?:order|sequence)\b(?! to| for| of)|top to bottom", re.I)
_ORDINAL = re.compile(
    r"\W*(?:then|finally|lastly|afterwards?|after (?:that|this|all)|once|next,|last(?=\W*$|[,:]))(?!\w)", re.I
)
_FRONT_KEY = re.compile(r"^(\w[\w-]*):[ \t]*(.*(?:\n-?[ \t].*)?)", re.M)

Built = list[tuple[Part, OutlineNode]]


def doubt_front_matter(document: Document) -> None:
    for found in _FRONT_KEY.finditer(document.front_matter):
        key, is_set = found[1].lower(), found[2].strip() not in ("", "[]", "null", "none")
        if is_set and re.fullmatch(r"todos|tasks|steps|depends([_-]?on)?|dependencies|blocked[_-]?by", key):
            line = document.front_matter.count("\n", 0, found.start())
            document.doubt(line, f"the front matter's {quoted(key)} is not read.")


def doubt_states(document: Document, built: Built) -> None:
    """`built` has each part after the parts inside it, and the whole file last."""
    for part, node in built:
        if not any(map(can_start, node.items())):
            continue
        block, text = part.block, part.title.text
        whole_title = re.sub("`[^`]*`", "", text if part.is_item else block.title)
        says_ended = _ENDED_TASK.search(whole_title) or (not part.is_item and _ENDED_SECTION.search(text))
        if says_ended or (not part.is_item and part.title.state == "done"):
            document.doubt(block.start, f"{quoted(block.title)} may be finished or dropped, but is taken as open.")
        is_the_file = block.level in (document.root.level, 1)
        sections = [child for child in block.children if is_the_file and child.title.strip("*: ").lower() == "status"]
        status = [line for section in sections for line in document.opening_lines(section)[:1]]
        for line, text in (*document.opening_lines(block), *status):
            if _ENDED_STATUS.match(text) or (is_the_file and _ENDED_FILE.match(text)):
                document.doubt(line, f"this says {quoted(text)}, but work under it is taken as open.")
                break


def doubt_remarks(document: Document, built: Built) -> None:
    """What the text outside the tasks says of them, as a table of progress or a section on their order does."""
    inside = {line for part, node in built if node.item for line in range(part.block.start, part.block.end)}
    inside |= {part.block.start for part, _ in built if part.block is not document.root}
    named = {
        (part.title.key or f"{part.title.kind or 'step'} {part.title.number or part.block.number}").lower(): node
        for part, node in built
        if any(map(can_start, node.items()))
    }
    has_no_order = _all_start_at_once(built)
    for line, text in document.prose_lines():
        if line in inside:
            continue
        names = [(found, named[found[0].lower()]) for found in _NAME.finditer(text) if found[0].lower() in named]
        if names and _ENDED_ROW.match(text[:300]):
            document.doubt(line, f"this says {quoted(text)}, but {names[0][0][0]} is taken as open.")
        if (has_no_order and _IN_ORDER.search(text)) or _breaks_order(text, names):
            document.doubt(line, f"the order in {quoted(text)} is not kept.")


def doubt_order(document: Document, built: Built) -> None:
    """Tasks that would start at once, though their words or their ids put them after others."""
    tasks = [(part, node) for part, node in built if node.item and can_start(node.item)]
    for part, node in built:
        starts = [item for item in node.items() if can_start(item) and not item.container]
        is_free = starts and not any(item.follows or item.after for item in starts) and node.line > tasks[0][1].line
        lead_in = part.block.lead_in if part.block.first_in_list else ""
        if is_free and (_ORDINAL.match(part.title.text) or _ORDINAL.match(lead_in) or _is_numbered(lead_in)):
            document.doubt(node.line, "this seems to come after the work above it, but would not wait for that.")
    are_counted = all(re.match(r"T\d", part.title.key) for part, _ in tasks)
    says_so = any(node.states_dependencies or part.title.parallel for part, node in built)
    if are_counted and _all_start_at_once(built) and not says_so:
        document.doubt(tasks[1][1].line, "the tasks are numbered but state no order, so all would start at once.")


def _all_start_at_once(built: Built) -> bool:
    items = [node.item for _, node in built if node.item and can_start(node.item)]
    return len(items) > 1 and not any(item.follows or item.after for item in items)


def _is_numbered(label: str) -> bool:
    return title_of(label, heading=True).is_numbered


def _breaks_order(text: str, names: list[tuple[re.Match[str], OutlineNode]]) -> bool:
    """Whether the line puts one task after another, as in `T3 needs T1` or `T1 → T3`, and the import does not."""
    for (left, one), (right, other) in pairwise(names):
        between = text[left.end() : right.start()]
        if _LATER_ONE_FIRST.search(between) and not _follows(one, other):
            return True
        if _EARLIER_ONE_FIRST.search(between) and not _follows(other, one):
            return True
    return False


def _follows(later: OutlineNode, earlier: OutlineNode) -> bool:
    if later.states_dependencies:  # What a task says itself outranks a summary.
        return True
    return earlier.line <= later.line and (earlier.sequential or later.sequential)
