"""Signs of an order that the import does not keep. Each is a doubt."""

import re
from itertools import pairwise

from nightcrew_agents._plans.formats.markdown.blocks import Document
from nightcrew_agents._plans.formats.markdown.outline import OutlineNode, can_start
from nightcrew_agents._plans.formats.markdown.selection import Part
from nightcrew_agents._plans.formats.markdown.signs import NAME, Built, open_by_name, remarks
from nightcrew_agents._plans.formats.markdown.titles import LETTER, quoted, title_of

_IN_ORDER = re.compile(r"\bin (?:(?:this|that|the \w+) )?(?:order|sequence)\b(?! to| for| of)|top to bottom", re.I)
# These are sought between the names of two tasks.
_LATER_ONE_FIRST = re.compile(r"\b(?:depends? on|after|requires?|blocked by|needs)\b[^.;]{0,20}$", re.I)
_EARLIER_ONE_FIRST = re.compile(r"(?:\b(?:before|blocks|then)\b|→|->)[^.;]{0,20}$", re.I)
# These are sought in a title.
_ORDINAL = re.compile(
    r"\W*(?:then|finally|lastly|afterwards?|after (?:that|this|all)|once|next,|last(?=\W*$|[,:]))(?!\w)", re.I
)
_CONDITION = re.compile(r"\((?:only )?(?:after|once) [^()]*\)", re.I)
_LETTERED = re.compile(rf"{LETTER}[.)] ")
_SUBSTEP = re.compile(r"[^\W\d]+ \d{1,3}\.\d{1,3} ?[:\uff1a]")  # `Paso 1.2:`, in any language


def doubt_remarks(document: Document, built: Built) -> None:
    """The text outside the tasks gives an order: `Do these in order`, or `Task 3 → Task 1`."""
    nodes = open_by_name(built)
    has_no_order = _all_start_at_once(built)
    for line, text in remarks(document, built):
        if (has_no_order and _IN_ORDER.search(text)) or _states_another_order(text, nodes):
            document.doubt(line, f"the order in {quoted(text)} is not kept.")


def doubt_titles(document: Document, built: Built) -> None:
    """A task or a group would start at once, though its words put it after the work above it."""
    first_line = next((node.line for _, node in built if node.item and can_start(node.item)), 0)
    for part, node in built:
        if node.line > first_line and _waits_for_nothing(node) and _sounds_later(part):
            document.doubt(node.line, "this seems to come after the work above it, but would not wait for that.")


def doubt_ids(document: Document, built: Built) -> None:
    """Ids such as T1 and T2 may be an order, unless the plan says anything else of its order."""
    if any(node.states_dependencies or part.title.parallel for part, node in built):
        return
    tasks = [part for part, node in built if node.item and can_start(node.item)]
    if _all_start_at_once(built) and all(re.match(r"T\d", task.title.key) for task in tasks):
        text = "the tasks are numbered but state no order, so all would start at once."
        document.doubt(tasks[1].block.start, text)


def doubt_steps(document: Document, built: Built) -> None:
    """Steps such as `Paso 1.1` and `Paso 1.2` would run side by side, since only English labels are read."""
    steps = [node for part, node in built if part.is_item and _SUBSTEP.match(part.title.text)]
    free = [node for node in steps if node.item and can_start(node.item) and not node.sequential]
    if len(free) > 2:
        document.doubt(free[0].line, "these steps are numbered, but would not go in order.")


def _sounds_later(part: Part) -> bool:
    text = part.title.text
    if _ORDINAL.match(text):
        return True
    if not part.is_item:
        return bool(_LETTERED.match(text) or _CONDITION.search(text))
    lead_in = part.block.lead_in if part.block.first_in_list else ""
    return bool(_ORDINAL.match(lead_in)) or title_of(lead_in, heading=True).is_numbered


def _waits_for_nothing(node: OutlineNode) -> bool:
    items = [item for item in node.items() if can_start(item) and not item.container]
    return bool(items) and not any(item.follows or item.after for item in items)


def _all_start_at_once(built: Built) -> bool:
    items = [node.item for _, node in built if node.item and can_start(node.item)]
    return len(items) > 1 and not any(item.follows or item.after for item in items)


def _states_another_order(text: str, nodes: dict[str, OutlineNode]) -> bool:
    """Whether the line puts one task after another, as in `T3 needs T1` or `T1 → T3`, and the import does not."""
    names = [found for found in NAME.finditer(text) if found[0].lower() in nodes]
    for left, right in pairwise(names):
        one, other = nodes[left[0].lower()], nodes[right[0].lower()]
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
