"""Plans in Markdown: spec-kit's, Kiro's, and those in no particular form.

Checkboxes and headings such as `Step 2` are plainly tasks. Numbered headings, numbered lists and bullets are tasks
only where nothing plainer is, and that is decided for each phase, each section such as `Steps`, and the file.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from nightcrew_agents._plans.formats import kiro, remarks, tables
from nightcrew_agents._plans.formats.blocks import Block, Document
from nightcrew_agents._plans.formats.links import Links
from nightcrew_agents._plans.formats.order import Node, Order
from nightcrew_agents._plans.formats.remarks import PHASES, Title
from nightcrew_agents._plans.formats.text import paragraphs, part_of, worded
from nightcrew_agents._plans.model import Item, Listing, State

# How plainly a block is a task.
_NOT, _BULLET, _NUMBERED, _NUMBERED_HEADING, _PLAIN = range(5)
_TICKS = {"x", "X", "✓", "✔", "✅"}
_UNDER_WAY = ("🚧", "🔄", "⏳")
_BEGUN = {"", "-", "~", "/", ">", "."}


@dataclass(slots=True)
class _Part:
    """A block that is a task or holds some."""

    block: Block
    title: Title
    parts: list["_Part"] = field(default_factory=list)

    @property
    def is_item(self) -> bool:
        return not (self.block.level and self.parts)


@dataclass(slots=True, frozen=True)
class _Around:
    """What a part takes from those that it is in."""

    context: tuple[str, ...] = ()
    number: str = ""
    state: State = "open"
    hold: str | None = None


def read(source: str, shown: str) -> Listing:
    chooser = _Chooser(Document(source, shown))
    if not chooser.is_plain() and (listed := tables.as_checklist(chooser.document)):
        chooser = _Chooser(listed)
    if not (parts := chooser.parts()):
        chooser = _Chooser(Document(source, shown), last_resort=True)
        parts = chooser.parts()
    document = chooser.document
    if not parts:
        fenced = [line for line, text in document.fences if "- [ ]" in text][:1]
        notes = [f"{shown}:{line}: checkboxes in a code fence are not read as tasks." for line in fenced]
        return Listing(chooser.format, [], warnings=document.warnings + notes)
    builder = _Builder(document, chooser.format)
    root = builder.node(_Part(document.root, Title(""), parts), _Around())
    order = Order()
    if not (chooser.format == "Kiro" and kiro.follow_waves(document, root, order)):
        order.place(root, [])
    builder.links.resolve(order, document.warnings)
    return Listing(chooser.format, [*root.items(), *order.barriers], warnings=document.warnings)


class _Chooser:
    """Which blocks are tasks."""

    def __init__(self, document: Document, *, last_resort: bool = False) -> None:
        self.document, self.last_resort = document, last_resort
        self.title = cache(
            lambda block: remarks.title_of(block.title, heading=bool(block.level), boxed=block.mark is not None)
        )
        self.rank = cache(self._rank)
        self.is_aside = cache(self._is_aside)
        tops = [block for block in document.root.children if block.level == 1]
        self.file_title = tops[0] if len(tops) == 1 else None
        if self.file_title:
            self.title(self.file_title).hold = None  # A file may be called `Backlog`.
        self.echoes = self._echoes()
        boxes = [self.title(block) for block in document.root.walk() if block.mark is not None]
        self.format = "Markdown"
        if sum(bool(re.match(r"T\d{3}", title.key)) for title in boxes) * 2 > len(boxes):
            self.format = "spec-kit"
        elif kiro.is_kiro(document, boxes):
            self.format = "Kiro"

    def _echoes(self) -> set[Block]:
        """A list of progress or of contents names the headings again, and only passes its ticks on to them."""
        blocks, echoes = list(self.document.root.walk()), set()
        headings = {self.title(b).name: b for b in blocks if b.level and self.title(b).kind}
        for block in (block for block in blocks if not block.level):
            if heading := headings.get(self.title(block).name):
                self.title(heading).state = "done" if block.mark in _TICKS else self.title(heading).state
            if heading or re.fullmatch(r"\[[^\]]*\]\(#[^)]*\)", block.title):
                echoes.add(block)
        return echoes

    def is_plain(self) -> bool:
        return self._best(self.document.root) == _PLAIN

    def parts(self) -> list[_Part]:
        root = self.document.root
        is_a_list = not self.document.has_prose or (self.file_title and self.title(self.file_title).is_work)
        least = _BULLET if is_a_list else _NUMBERED
        return self._within(root, max(self._best(root), least) if self.format == "Markdown" else _PLAIN)

    def _is_aside(self, block: Block) -> bool:
        """Context, risks, criteria and the like. A file's own title is never one, nor is what holds tasks with ids."""
        title = self.title(block)
        if block in self.echoes:
            return True
        if block.level:
            chores = title.is_chores and self.format == "Markdown" and any(b.mark is not None for b in block.children)
            aside = title.is_aside and block.mark is None and block is not self.file_title
            aside = aside and not (chores or self._is_work(block))
        else:
            lead_in = remarks.title_of(block.lead_in, heading=True)
            is_label = block.lead_in.rstrip("*_").endswith(":") or block.lead_in.endswith("**")
            is_header = block.mark is None and block.title.rstrip("*_").endswith(":") and not block.number
            aside = (is_label and lead_in.is_aside and not re.search(r":\W*\w", block.lead_in)) or (
                is_header and title.is_aside
            )
        return aside and not any(map(self._has_id, (block, *block.walk())))

    def _has_id(self, block: Block) -> bool:
        title = self.title(block)
        if block.level:
            return self.format == "Markdown" and block.level < 7 and bool(title.kind)
        return block.mark is not None and bool(re.match(r"T\d", title.key) or (self.format == "Kiro" and title.number))

    def _best(self, block: Block) -> int:
        return max(map(self.rank, block.children), default=_NOT)

    def _is_work(self, block: Block) -> bool:
        return self.title(block).is_work or (self.last_resort and self.title(block).is_remedy)

    def _rank(self, block: Block) -> int:
        title, best = self.title(block), self._best(block)
        if self.is_aside(block):
            return _NOT
        if block.mark is not None or best == _PLAIN:
            return _PLAIN
        if self.format != "Markdown":
            return _NOT
        if not block.level:
            introduced = block.lead_in and remarks.title_of(block.lead_in, heading=True).is_work
            return _NUMBERED if block.number or title.kind or title.key or introduced else _BULLET
        if title.kind or title.key:
            return _PLAIN
        if (
            self._is_work(block)
            and block is not self.file_title
            and (best or any(map(self._is_described, block.children)))
        ):
            return _PLAIN
        return max(best, _NUMBERED_HEADING if title.number else _NOT)

    def _is_described(self, block: Block) -> bool:
        """Under `Tasks`, a heading is a task unless it only heads a list."""
        if not block.level or self.is_aside(block):
            return False
        return not block.children or bool(self.document.text(block, block.children))

    def _within(self, block: Block, least: int) -> list[_Part]:
        parts: list[_Part] = []
        chosen = _lists_with(block.children, lambda child: self.rank(child) >= least)
        for child in block.children:
            title = self.title(child)
            marked = child.number or title.key or title.state == "done" or child.title.startswith(_UNDER_WAY)
            if self.rank(child) >= least or (child in chosen and marked and self.rank(child)):
                parts += self._part(child, least)
            elif child in chosen and block.level and not self.is_aside(child):
                self._warn(child, "this entry has no checkbox, so it is not read as a task.")
            elif block.level:
                self._pass_over(child, least)
        return _nested_by_number(parts)

    def _part(self, block: Block, least: int) -> list[_Part]:
        title = self.title(block)
        if not block.level:
            if title.key == "TXXX" or not (title.text or block.children or title.key):
                self._warn(block, "this is a placeholder, and is not read as a task.")
                return []
            return [_Part(block, title, self._within(block, _PLAIN))]
        is_step = title.kind not in ("", *PHASES) or title.key or block.mark is not None
        if self.format == "Markdown" and is_step and not any(self._divides(title, b) for b in block.walk()):
            return [_Part(block, title)]
        is_work = self._is_work(block)
        if self.format == "Markdown" and (is_work or title.kind in PHASES):
            least = max(self._best(block), _BULLET if is_work else _NUMBERED)
        if is_work and least == _BULLET and any(map(self._is_described, block.children)):
            headings = [child for child in block.children if child.level and not self.is_aside(child)]
            return [_Part(block, title, [_Part(child, self.title(child)) for child in headings])]
        parts = self._within(block, least) if self._best(block) >= least else []
        return [_Part(block, title, parts)] if parts or title.kind or title.number else []

    def _divides(self, step: Title, block: Block) -> bool:
        """A step is one task, with its lists, unless it holds tasks that have headings or ids of their own."""
        title = self.title(block)
        if not block.level:
            return block.mark is not None and bool(title.key)
        below = bool(step.number) and title.number.startswith(f"{step.number}.")
        return below or bool(title.key) or title.kind == "task" or (bool(title.kind) and title.kind == step.kind)

    def _pass_over(self, block: Block, least: int) -> None:
        """Say so where a person might have expected tasks."""
        inside = [other for other in (block, *block.walk()) if other not in self.echoes]
        if not inside:
            return
        if boxes := [other for other in inside if other.mark is not None and other.mark not in _TICKS]:
            name = block.title if block.level else block.lead_in or block.title
            if (block.level or block.first or not block.lead_in) and not re.search("criteria|of done", name, re.I):
                self._warn(boxes[0], f"the checkboxes under {remarks.plain(name)!r} are not read as tasks.")
        elif block.level and self.title(block).number and self.is_aside(block) and least == _NUMBERED_HEADING:
            self._warn(block, f"{self.title(block).text!r} is read as background, and not as a task.")
        elif self.rank(block) >= _NUMBERED and (block.level or block.first):
            first = next(other for other in inside if not other.level or self.title(other).number)
            self._warn(first, "this is not read as a task, since the plan marks its tasks in another way.")

    def _warn(self, block: Block, text: str) -> None:
        self.document.warnings.append(f"{self.document.where(block)}: {text}")


def _lists_with(blocks: list[Block], test: Callable[[Block], bool]) -> set[Block]:
    """The entries of every list in which one passes the test."""
    lists: list[list[Block]] = []
    for block in blocks:
        if not block.level:
            lists += [[]] if block.first else []
            lists[-1].append(block)
    return {entry for entries in lists if any(map(test, entries)) for entry in entries}


def _nested_by_number(parts: list[_Part]) -> list[_Part]:
    """2.1 is part of 2, even where it is not indented."""
    nested: list[_Part] = []
    for part in parts:
        above = nested[-1] if nested else None
        if (
            above
            and above.title.number
            and not above.block.level
            and part.title.number.startswith(f"{above.title.number}.")
        ):
            above.parts.append(part)
        else:
            nested.append(part)
    return nested


class _Builder:
    """From the chosen parts to items."""

    def __init__(self, document: Document, format: str) -> None:
        self.document, self.format = document, format
        self.links = Links()
        self.taken: Counter[str] = Counter()

    def node(self, part: _Part, around: _Around, position: str = "") -> Node:
        block, title = part.block, part.title
        inner = [other.block for other in part.parts if other.block.start < block.end]
        details, prose = self.document.text(block, inner), self.document.text(block, inner, code=False)
        number = title.number or position
        label = remarks.plain(block.title) if block.level and part.parts else title.text or block.title
        state, hold = self._standing(part, prose, around)
        node = Node(label, self.document.where(block), line=block.start)
        if part.is_item:
            node.item = self._item(part, node, number, details, around)
            node.item.state, node.item.hold = state, hold
        # What stands outside every heading, or under the file's title, is in the file for those who need it.
        shared = "" if block.level == 1 else details
        context = (part_of(label, shared),) if label and (shared or not title.is_work) else ()
        inside = _Around((*around.context, *context), number or around.number, state, hold)
        if part.is_item and state == "done":
            inside = _Around(inside.context, inside.number, around.state, hold)
        node.children = self._children(part.parts, inside)
        waits = remarks.waits_of(f"{title.text}\n{prose}" if block.level not in (-1, 1) or part.is_item else "")
        self.links.add(node, title, number, waits)
        node.in_order = not title.parallel and bool(number or self.format != "Markdown")
        node.free = waits.complete and node.in_order
        if node.item and node.children:
            self._group(node, node.item, part)
        return node

    def _children(self, parts: list[_Part], around: _Around) -> list[Node]:
        """A list whose entries are all written `1.` counts up, as it does when it is shown."""
        nodes, previous, count, above = [], "", 0, ""
        for part in parts:
            written = part.block.number
            count = count + 1 if written and written == previous and not part.block.first else int(written or 0)
            previous = written
            node = self.node(part, around, str(count) if written else "")
            node.beside = bool(above) and remarks.beside(part.title.text) == above
            above = part.title.key or part.title.number or (str(count) if written else "")
            nodes.append(node)
        return nodes

    def _standing(self, part: _Part, prose: str, around: _Around) -> tuple[State, str | None]:
        block, title = part.block, part.title
        hold = "optional in the plan" if block.starred else title.hold or around.hold
        if block.mark is not None and block.mark not in _TICKS | _BEGUN:
            hold = f"marked [{block.mark}] in the plan"
            self.document.warnings.append(f"{self.document.where(block)}: [{block.mark}] is unknown, so it is held.")
        if block.mark == "-" and self.format == "Markdown" and title.state == "open":
            advice = "[-] is read as under way, and so as a task. If it is cancelled, strike it out."
            self.document.warnings.append(f"{self.document.where(block)}: {advice}")
        said, held = remarks.status_of(prose) if block.level != -1 else ("open", None)
        hold = hold or held
        if block.mark in _TICKS or said == "done":
            return "done", hold
        marks = [] if part.parts or not block.level else [b.mark for b in block.walk() if b.mark is not None]
        if marks and _TICKS.issuperset(marks):
            return "done", hold
        if "dropped" in (said, title.state, around.state):
            return "dropped", hold
        # An empty box says more than the heading over it.
        return ("open" if block.mark is not None else around.state) if title.state == "open" else title.state, hold

    def _item(self, part: _Part, node: Node, number: str, details: str, around: _Around) -> Item:
        title = part.title
        name = title.text or (details.strip().partition("\n")[0] if title.number or title.key else "")
        if title.kind and not title.text:
            name = name or remarks.plain(part.block.title)
        lasting = title.key or (title.number if self.format == "Kiro" else "")
        id = lasting or self._unique(number, "" if title.kind in PHASES else around.number)
        item = Item(id, "", node.where, named=bool(lasting))
        self.taken[id] += 1
        if self.format == "Kiro" and kiro.is_checkpoint(name):
            details, item.options = paragraphs(details, kiro.UNATTENDED), {"no_change": True}
        lead_in = part.block.lead_in if re.fullmatch(r"\*\*[^*]+\*\*:?|[^.]{1,80}:", part.block.lead_in) else ""
        under = part_of(remarks.plain(lead_in).rstrip(":")) if lead_in else ""
        item.title, item.body = worded(name.removesuffix(":"), details, self.document.shown, *around.context, under)
        return item

    def _unique(self, number: str, outer: str) -> str:
        if not number:
            self.taken["item"] += 1
            return f"item-{self.taken['item']}"
        id = f"{outer}.{number}" if outer and number.isdecimal() else number
        if self.taken[id]:
            self.taken[id] += 1
            return f"{id}~{self.taken[id]}"
        return id

    def _group(self, node: Node, item: Item, part: _Part) -> None:
        """Optional children stand apart, since a parent waits for all that is under it."""
        children = [child.item for child in node.children if child.item]
        needed = [child for child in children if child.state != "dropped" and (item.hold or not child.hold)]
        unfinished = any(child.state == "open" for child in needed)
        inner = {other.block for other in part.parts}
        own_work = any(b not in inner and not kiro.is_citation(b.title) for b in part.block.children)
        if needed and item.state == "done" and unfinished:
            self.document.warnings.append(f"{item.where}: this is ticked, but some of its subtasks are not.")
        if needed and not (item.state == "done" and own_work and self.format == "Kiro"):
            item.state = "dropped" if item.state == "dropped" else "open" if unfinished else "done"
        item.container = bool(needed) and not own_work
        node.leads = not needed or (own_work and self.format == "Kiro")
        if node.leads:
            item.options |= {"no_change": True} if needed else {}
        else:
            for child in needed:
                child.parent = item.id
