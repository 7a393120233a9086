"""From the blocks that were selected as tasks to an outline of items."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from nightcrew_agents._plans.formats.markdown import kiro
from nightcrew_agents._plans.formats.markdown.blocks import ROOT_LEVEL, Document
from nightcrew_agents._plans.formats.markdown.linking import Linker
from nightcrew_agents._plans.formats.markdown.outline import OutlineNode
from nightcrew_agents._plans.formats.markdown.references import stated_dependencies
from nightcrew_agents._plans.formats.markdown.selection import TICKS, Dialect, Part
from nightcrew_agents._plans.formats.markdown.titles import PHASES, Title, parallel_with, status_of, without_bold
from nightcrew_agents._plans.formats.text import paragraphs, part_of, title_and_body
from nightcrew_agents._plans.model import Item, State

_OPEN_BOXES = {"", "/"}  # empty, or under way
_KIROS_OPEN_BOXES = {"-", "~"}  # under way, and queued. Other people drop a task with the same marks.


@dataclass(slots=True, frozen=True)
class _Inherited:
    """What a part takes from the parts that contain it."""

    context: tuple[str, ...] = ()
    number: str = ""
    state: State = "open"
    hold: str | None = None


class Builder:
    def __init__(self, document: Document, dialect: Dialect) -> None:
        self.document = document
        self.dialect = dialect
        self.linker = Linker()
        self.built: list[tuple[Part, OutlineNode]] = []  # each part after the parts inside it
        self._id_uses: Counter[str] = Counter()

    def outline(self, parts: list[Part]) -> OutlineNode:
        return self._node(Part(self.document.root, Title(""), parts), _Inherited())

    def _node(self, part: Part, inherited: _Inherited, position: str = "") -> OutlineNode:
        """`position` is the part's number in a numbered list."""
        block, title = part.block, part.title
        inner = [other.block for other in part.parts if other.block.start < block.end]
        details = self.document.text(block, inner)
        prose = self.document.text(block, inner, code=False)
        number = title.number or position
        label = without_bold(block.title) if block.level and part.parts else title.text or block.title
        state, hold = self._state_and_hold(part, prose, inherited)
        node = OutlineNode(label, self.document.where(block), line=block.start)
        if part.is_item:
            node.item = self._item(part, node, number, details, inherited)
            node.item.state, node.item.hold = state, hold
        # The text under the file's title is not copied into each task, since a worker can read it in the file.
        shared = "" if block.level == 1 else details
        context = (part_of(label, shared),) if label and (shared or not title.heads_work) else ()
        # A ticked task does not finish its subtasks, though a finished heading does.
        state_inside = inherited.state if part.is_item and state == "done" else state
        inside = _Inherited((*inherited.context, *context), number or inherited.number, state_inside, hold)
        node.children = self._children(part.parts, inside)
        is_whole_file = block.level in (ROOT_LEVEL, 1) and not part.is_item
        stated = stated_dependencies("" if is_whole_file else f"{title.text}\n{prose}")
        self.linker.add(node, title, number, stated)
        is_ordered_group = bool(part.parts) and (title.is_numbered or title.heads_first_or_last)
        node.sequential = not title.parallel and bool(number or is_ordered_group or self.dialect is not Dialect.PLAIN)
        node.states_dependencies = stated.complete or bool(stated.references)
        node.lists_dependencies = stated.complete and node.sequential
        if node.item and node.children:
            self._adopt_children(node, node.item, part)
        self.built.append((part, node))
        return node

    def _children(self, parts: list[Part], inherited: _Inherited) -> list[OutlineNode]:
        """A list whose entries are all written `1.` counts up, as it does when it is shown."""
        nodes = []
        position = ""
        previous_written = previous_name = ""
        for part in parts:
            written = part.block.number
            if written and written == previous_written and not part.block.first_in_list:
                position = str(int(position) + 1)
            else:
                position = str(int(written)) if written else ""
            node = self._node(part, inherited, position)
            node.with_previous = bool(previous_name) and parallel_with(part.title.text) == previous_name
            nodes.append(node)
            previous_written = written
            previous_name = part.title.key or part.title.number or position
        for (part, node), (next_part, next_node) in pairwise(zip(parts, nodes, strict=True)):
            if _are_numbered_through(part, next_part) and not (part.title.parallel or next_part.title.parallel):
                node.sequential = next_node.sequential = True
        return nodes

    def _state_and_hold(self, part: Part, prose: str, inherited: _Inherited) -> tuple[State, str | None]:
        block, title = part.block, part.title
        hold = "optional in the plan" if block.starred else title.hold or inherited.hold
        known_boxes = TICKS | _OPEN_BOXES | (_KIROS_OPEN_BOXES if self.dialect is Dialect.KIRO else set())
        if block.checkbox is not None and block.checkbox not in known_boxes and title.state == "open":
            hold = f"marked [{block.checkbox}] in the plan"
            text = f"[{block.checkbox}] may mean dropped or under way, so this is held until `task unhold`."
            self.document.doubt(block.start, text)
        own_words = prose if part.is_item else "\n".join(text for _, text in self.document.opening_lines(block))
        status, status_hold = status_of(own_words)
        hold = hold or status_hold
        if block.checkbox in TICKS or status == "done":
            return "done", hold
        if block.level and not part.parts:  # A heading that is one task is done once its checklist is.
            checklist = {inner.checkbox for inner in block.walk() if inner.checkbox is not None}
            if checklist and checklist <= TICKS:
                return "done", hold
        if "dropped" in (status, title.state, inherited.state):
            return "dropped", hold
        if title.state != "open":
            return title.state, hold
        # An empty checkbox overrules a heading that says `Done`.
        return "open" if block.checkbox is not None else inherited.state, hold

    def _item(self, part: Part, node: OutlineNode, number: str, details: str, inherited: _Inherited) -> Item:
        title = part.title
        name = title.text or (details.strip().partition("\n")[0] if title.number or title.key else "")
        if title.kind and not title.text:
            name = name or without_bold(part.block.title)
        lasting_id = title.key or (title.number if self.dialect is Dialect.KIRO else "")
        id = lasting_id or self._unique_id(number, "" if title.kind in PHASES else inherited.number)
        item = Item(id, "", node.where, has_lasting_id=bool(lasting_id))
        self._id_uses[id] += 1
        if self.dialect is Dialect.KIRO and kiro.is_checkpoint(name):
            details = paragraphs(details, kiro.UNATTENDED)
            item.other_fields["no_change"] = True
        lead_in_context = part_of(part.block.label.rstrip(":")) if part.block.label else ""
        item.title, item.body = title_and_body(
            name.removesuffix(":"), details, self.document.file_name, *inherited.context, lead_in_context
        )
        return item

    def _unique_id(self, number: str, outer_number: str) -> str:
        if not number:
            self._id_uses["item"] += 1
            return f"item-{self._id_uses['item']}"
        id = f"{outer_number}.{number}" if outer_number and number.isdecimal() else number
        if self._id_uses[id]:
            self._id_uses[id] += 1
            return f"{id}~{self._id_uses[id]}"
        return id

    def _adopt_children(self, node: OutlineNode, item: Item, part: Part) -> None:
        """Make the children subtasks of the item. Held children are left out, since a parent waits for its subtasks."""
        children = [child.item for child in node.children if child.item]
        needed = [child for child in children if child.state != "dropped" and (item.hold or not child.hold)]
        unfinished = any(child.state == "open" for child in needed)
        subtasks = {other.block for other in part.parts}
        own_work = any(block not in subtasks and not kiro.is_citation(block.title) for block in part.block.children)
        if not needed:
            node.works_first = True
            return
        if item.state == "done" and unfinished:
            self.document.warn(part.block, "this is ticked, but some of its subtasks are not.")
        item.container = not own_work
        node.works_first = own_work and self.dialect is Dialect.KIRO
        # Ticked subtasks do not finish work of its own. Kiro often leaves such a parent unticked, though it is done.
        keeps_its_state = own_work and item.state == ("done" if node.works_first else "open")
        if item.state != "dropped" and not keeps_its_state:
            item.state = "open" if unfinished else "done"
        if node.works_first:
            item.other_fields["no_change"] = True
        else:
            for child in needed:
                child.parent = item.id


def _are_numbered_through(group: Part, next_group: Part) -> bool:
    """Whether the tasks' numbers carry on from one group into the next, whatever the groups are called."""
    if not (group.parts and next_group.parts):
        return False
    while group.parts and not (group.is_item and _numbers_of(group)):
        group = group.parts[-1]
    while next_group.parts and not (next_group.is_item and _numbers_of(next_group)):
        next_group = next_group.parts[0]
    return [] < _numbers_of(group) < _numbers_of(next_group)


def _numbers_of(part: Part) -> list[int]:
    """Step 2.1 has 2 and 1."""
    return [int(digits) for digits in re.findall(r"\d{1,9}", part.title.number or part.block.number)]
