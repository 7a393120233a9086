"""Which blocks of a Markdown plan are tasks.

Checkboxes and headings such as `Step 2` are certainly tasks. Numbered headings, numbered lists and bullets are tasks
only where there is nothing more certain. That is decided for each phase, each section such as `Steps`, and the file.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from functools import cache

from nightcrew_agents._plans.formats.markdown import kiro
from nightcrew_agents._plans.formats.markdown.blocks import PHASE_LINE_LEVEL, Block, Document, runs_of
from nightcrew_agents._plans.formats.markdown.titles import PHASES, Title, mostly, title_of

TICKS = {"x", "X", "✓", "✔", "✅"}
_UNDER_WAY = ("🚧", "🔄", "⏳")


class Dialect(Enum):
    """The values are shown to users."""

    PLAIN = "Markdown"
    SPEC_KIT = "spec-kit"
    KIRO = "Kiro"


class _Rank(IntEnum):
    """How surely a block is a task, or holds tasks."""

    NONE = 0
    BULLET = 1
    NUMBERED = 2
    NUMBERED_HEADING = 3
    CERTAIN = 4


@dataclass(slots=True)
class Part:
    """A block that is a task or holds some."""

    block: Block
    title: Title
    parts: list["Part"] = field(default_factory=list)

    @property
    def is_item(self) -> bool:
        """A heading with tasks under it only groups them."""
        return not (self.block.level and self.parts)


def by_block(parts: list[Part]) -> dict[Block, Part]:
    """The parts, and all that are inside them."""
    found = {}
    for part in parts:
        found[part.block] = part
        found |= by_block(part.parts)
    return found


class Selector:
    """With `last_resort`, what is under a heading such as `Proposed fix` counts as work too, as does `Add a timer`."""

    def __init__(self, document: Document, *, last_resort: bool = False) -> None:
        self.document = document
        self.last_resort = last_resort
        self.title = cache(_block_title)  # Each block keeps its one `Title`, which is amended below.
        self.rank = cache(self._rank)
        self.is_background = cache(self._is_background)
        top_headings = [block for block in document.root.children if block.level == 1]
        self.file_title = top_headings[0] if len(top_headings) == 1 else None
        if self.file_title:
            self.title(self.file_title).hold = None  # A file may be called `Backlog`.
        self.repeats = self._find_repeats()
        self.dialect = self._detect_dialect()
        self.is_checklist = self._holds_a_checklist(document.root)

    def _detect_dialect(self) -> Dialect:
        boxes = [self.title(block) for block in self.document.root.walk() if block.checkbox is not None]
        with_t_numbers = [title for title in boxes if re.match(r"T\d{3}", title.key)]
        if 2 * len(with_t_numbers) > len(boxes):
            return Dialect.SPEC_KIT
        return Dialect.KIRO if kiro.is_kiro(self.document, boxes) else Dialect.PLAIN

    def _find_repeats(self) -> set[Block]:
        """The entries of a progress list or a table of contents. They repeat headings, and pass their ticks on."""
        blocks = list(self.document.root.walk())
        headings = {self.title(block).name: block for block in blocks if block.level and self.title(block).kind}
        # An entry may have only the label, as `Step 1` has, if one heading alone has that label.
        labels = Counter((kind, number) for kind, number, _ in headings)
        headings |= {(*name[:2], ""): block for name, block in headings.items() if labels[name[:2]] == 1}
        repeats = set()
        for entry in (block for block in blocks if not block.level):
            heading = headings.get(self.title(entry).name)
            if heading and entry.checkbox in TICKS:
                self.title(heading).state = "done"
            if heading or re.fullmatch(r"\[[^\]]*\]\(#[^)]*\)", entry.title):
                repeats.add(entry)
        return repeats

    def has_certain_tasks(self) -> bool:
        return self._best_child_rank(self.document.root) == _Rank.CERTAIN

    def parts(self) -> list[Part]:
        root = self.document.root
        if self.dialect is not Dialect.PLAIN:
            return self._parts_within(root, _Rank.CERTAIN)
        is_a_list = not self.document.has_prose or (self.file_title and self.title(self.file_title).heads_work)
        rank_min = _Rank.BULLET if is_a_list else _Rank.NUMBERED
        return self._parts_within(root, max(self._best_child_rank(root), rank_min))

    def _is_background(self, block: Block) -> bool:
        """Context, risks, criteria and the like. The file's title is not background, nor is a block that has ids."""
        if block in self.repeats:
            return True
        reads_as_background = self._is_background_heading(block) if block.level else self._is_background_entry(block)
        return reads_as_background and not any(map(self._has_id, (block, *block.walk())))

    def _is_background_heading(self, block: Block) -> bool:
        title = self.title(block)
        if block.checkbox is not None or block is self.file_title or self._heads_work(block):
            return False
        boxes = [self.title(child) for child in block.children if child.checkbox is not None]
        if self.dialect is not Dialect.PLAIN:  # These formats give each task an id, which a closing checklist lacks.
            return title.is_background or (not title.kind and bool(boxes) and _is_a_checklist_of_checks(title, boxes))
        if not (title.is_background and boxes):
            return title.is_background
        are_numbered_tasks = title.number and mostly(box.number for box in boxes) and "criteria" not in title.topics[0]
        are_like_the_rest = self.is_checklist and title.heads_first_or_last and mostly(b.is_instruction for b in boxes)
        return not (title.heads_chores or are_numbered_tasks or are_like_the_rest)

    def _holds_a_checklist(self, block: Block) -> bool:
        """Whether there are checkboxes here, other than in background and in the text of a step."""
        if not block.level:
            has_boxes = any(entry.checkbox is not None for entry in (block, *block.children))
            return has_boxes and not self._is_background_entry(block)
        title = self.title(block)
        may_hold = block is self.file_title or (
            not title.is_background and not title.key and title.kind in ("", *PHASES)
        )
        return may_hold and any(map(self._holds_a_checklist, block.children))

    def _is_background_entry(self, block: Block) -> bool:
        """An entry in a list under a label such as `Risks:`, or an entry that is such a label itself."""
        lead_in = block.lead_in
        under_label = lead_in.rstrip("*_").endswith(":") or lead_in.endswith(("**", ">"))
        if under_label and not re.search(r":\W*\w", lead_in) and title_of(lead_in, heading=True).is_background:
            return True
        is_label = block.checkbox is None and block.title.rstrip("*_").endswith(":") and not block.number
        return is_label and self.title(block).is_background

    def _has_id(self, block: Block) -> bool:
        title = self.title(block)
        if block.level:
            return self.dialect is Dialect.PLAIN and block.level < PHASE_LINE_LEVEL and bool(title.kind)
        has_id = re.match(r"T\d", title.key) or (self.dialect is Dialect.KIRO and title.number)
        return block.checkbox is not None and bool(has_id)

    def _best_child_rank(self, block: Block) -> _Rank:
        return max(map(self.rank, block.children), default=_Rank.NONE)

    def _heads_work(self, block: Block) -> bool:
        return self.title(block).heads_work or (self.last_resort and self.title(block).heads_remedy)

    def _rank(self, block: Block) -> _Rank:
        title = self.title(block)
        best = self._best_child_rank(block)
        if self.is_background(block):
            return _Rank.NONE
        if block.checkbox is not None or best == _Rank.CERTAIN:
            return _Rank.CERTAIN
        if self.dialect is not Dialect.PLAIN:
            return _Rank.NONE
        if not block.level:
            introduced = block.lead_in and title_of(block.lead_in, heading=True).heads_work
            return _Rank.NUMBERED if block.number or title.kind or title.key or introduced else _Rank.BULLET
        if title.kind or title.key:
            return _Rank.CERTAIN
        is_work_section = self._heads_work(block) and block is not self.file_title
        if is_work_section and (best or any(map(self._is_described_heading, block.children))):
            return _Rank.CERTAIN
        if title.number or self.is_bare_request(block):
            return max(best, _Rank.NUMBERED_HEADING)
        return best

    def is_bare_request(self, heading: Block) -> bool:
        """A heading that asks for a change, in a file where nothing else is marked as work."""
        return self.last_resort and heading is not self.file_title and self.title(heading).asks_for_change

    def _is_described_heading(self, block: Block) -> bool:
        """Under `Tasks`, a heading is a task unless it only heads a list."""
        if not block.level or self.is_background(block):
            return False
        return not block.children or bool(self.document.text(block, block.children))

    def _parts_within(self, block: Block, rank_min: _Rank) -> list[Part]:
        parts: list[Part] = []
        lists = [run for run in runs_of(block.children) if not run[0].level]
        in_task_lists = {entry for run in lists if max(map(self.rank, run)) >= rank_min for entry in run}
        for child in block.children:
            title = self.title(child)
            looks_like_a_task = child.number or title.key or title.state == "done" or child.title.startswith(_UNDER_WAY)
            if self.rank(child) >= rank_min or (child in in_task_lists and looks_like_a_task and self.rank(child)):
                parts += self._parts_for(child, rank_min)
        return nested_by_number(parts)

    def _parts_for(self, block: Block, rank_min: _Rank) -> list[Part]:
        title = self.title(block)
        if not block.level:
            if title.key == "TXXX" or not (title.text or block.children or title.key):
                self.document.warn(block, "this is a placeholder, and is not read as a task.")
                return []
            return [Part(block, title, self._parts_within(block, _Rank.CERTAIN))]
        is_step = title.kind not in ("", *PHASES) or title.key or block.checkbox is not None
        is_plain = self.dialect is Dialect.PLAIN
        if is_plain and is_step and not any(self._is_subtask(title, inner) for inner in block.walk()):
            return [Part(block, title)]
        heads_work = self._heads_work(block)
        if is_plain and (heads_work or title.kind in PHASES):
            rank_min = max(self._best_child_rank(block), _Rank.BULLET if heads_work else _Rank.NUMBERED)
        if heads_work and rank_min == _Rank.BULLET and any(map(self._is_described_heading, block.children)):
            headings = [child for child in block.children if child.level and not self.is_background(child)]
            return [Part(block, title, [Part(child, self.title(child)) for child in headings])]
        parts = self._parts_within(block, rank_min) if self._best_child_rank(block) >= rank_min else []
        return [Part(block, title, parts)] if parts or title.kind or title.number or self.is_bare_request(block) else []

    def _is_subtask(self, step: Title, block: Block) -> bool:
        """A step is one task, lists and all, unless it holds blocks that have headings or ids of their own."""
        title = self.title(block)
        if not block.level:
            return block.checkbox is not None and bool(title.key)
        below = bool(step.number) and title.number.startswith(f"{step.number}.")
        return below or bool(title.key) or title.kind == "task" or (bool(title.kind) and title.kind == step.kind)


def _block_title(block: Block) -> Title:
    return title_of(block.title, heading=bool(block.level), boxed=block.checkbox is not None)


def _is_a_checklist_of_checks(heading: Title, boxes: list[Title]) -> bool:
    is_named_so = re.search(r"checklist|criteria|\bgates?\b|of done", heading.text, re.I)
    return bool(is_named_so) or mostly(box.is_statement for box in boxes)


def nested_by_number(parts: list[Part]) -> list[Part]:
    """2.1 is part of 2, even where it is not indented."""
    nested: list[Part] = []
    for part in parts:
        number_above = nested[-1].title.number if nested and not nested[-1].block.level else ""
        if number_above and part.title.number.startswith(f"{number_above}."):
            nested[-1].parts.append(part)
        else:
            nested.append(part)
    return nested
