"""Doubts about the tasks of a plain Markdown plan: rules, checks and a document's sections have the same form.

Nothing here changes which tasks are taken.
"""

import re
from collections.abc import Iterator

from nightcrew_agents._plans.formats.markdown.blocks import Block, runs_of
from nightcrew_agents._plans.formats.markdown.selection import TICKS, Part, Selector, by_block
from nightcrew_agents._plans.formats.markdown.titles import PHASES, mostly, quoted

# These are sought in a heading, or in the line that introduces a list.
_GUIDANCE = re.compile(
    r"\b(rules|principles|conventions|guidelines|constraints|notes|usage|review(ers?)?"
    r"|before (you )?(merg|commit|submit)\w*)\b",
    re.I,
)
_NOT_NOW = re.compile(r"\W*((if|in case)\b(?! (you have |there.s )?time)|(don.?ts?|do not|never|avoid)\W*$)", re.I)
_FAULTS = re.compile(r"bug|issue|problem|fix", re.I)
_TO_DO = re.compile(r"\b(tasks?|to.?dos?|steps?|backlog)\b", re.I)
_WORK = re.compile(rf"{_TO_DO.pattern}|\b(plan|changes|work|implementation|order|next|now|fix(es)?|approach)\b", re.I)


def doubt(selector: Selector, parts: list[Part]) -> None:
    """Add to the document's doubts."""
    taken = _Taken(selector, parts)
    taken.visit(selector.document.root)
    taken.doubt_repeated_phases()
    taken.doubt_competing_kinds()


class _Taken:
    def __init__(self, selector: Selector, parts: list[Part]) -> None:
        self.selector = selector
        self.document = selector.document
        self.title = selector.title
        self.taken = by_block(parts)
        self.outermost = list(self._with_kinds(parts))
        self.list_count = sum(block.first_in_list and block.number in ("", "1") for block in self.taken)

    def visit(self, parent: Block) -> None:
        for run in runs_of(parent.children):
            tasks = [block for block in run if block in self.taken and self.taken[block].is_item]
            if reason := self._reason_to_doubt(tasks, parent):
                self.document.doubt(tasks[0].start, reason)
            for block in run:
                if block.level and block not in tasks:
                    self.visit(block)

    def doubt_repeated_phases(self) -> None:
        """A plan that lists its phases twice, as in a summary, would have each done twice."""
        seen = set()
        for kind, part in self.outermost:
            if part.title.kind in PHASES and (kind, part.title.number) in seen:
                self.document.doubt(part.block.start, f"{part.title.kind} {part.title.number} is taken a second time.")
            seen.add((kind, part.title.number))

    def doubt_competing_kinds(self) -> None:
        """One plan marks its tasks in one way, though each phase may have its own."""
        first_lines: dict[str, int] = {}  # by kind
        for kind, part in self.outermost:
            first_lines.setdefault(kind, part.block.start)
        phases = [part for _, part in self.outermost if part.title.kind in PHASES]
        if any(block.checkbox is not None for block in by_block(phases)):
            first_lines.pop("checkboxes", None)  # Checkboxes outside the phases are like those inside.
        kinds = list(first_lines)
        for kind in kinds[1:]:
            text = f"these {kind} are taken as tasks, and so are the {kinds[0]} from line {first_lines[kinds[0]] + 1}."
            self.document.doubt(first_lines[kind], text)

    def _reason_to_doubt(self, tasks: list[Block], parent: Block) -> str:
        """`tasks` are those of one list, or the headings in one section. The first rule that applies decides."""
        titles = [self.title(block) for block in tasks if block.checkbox not in TICKS]
        if not titles or mostly(title.kind or title.key for title in titles):  # `Step 2` and `T014` are tasks.
            return ""
        first = tasks[0]
        if heading := self._heading_of_other_things(parent, first):
            are_changes = first.checkbox is not None and mostly(title.asks_for_change for title in titles)
            if _NOT_NOW.match(heading) or not are_changes:
                return f"what is under {quoted(heading)} is taken as tasks."
        if first.level and self.selector.is_bare_request(first):
            return "only the headings that ask for a change are taken as tasks, and in no order."
        if mostly(title.is_instruction for title in titles):
            return ""
        if mostly(title.is_statement for title in titles) and not self._may_list_faults(first, parent):
            return "these are taken as tasks, but read like rules or checks."
        if any(block.checkbox is not None for block in tasks):
            return ""
        if self._is_called_work(first, parent) or self._has_the_only_list(parent):
            return ""
        return "these are taken as tasks, but nothing in the file says that they are."

    def _heading_of_other_things(self, parent: Block, first: Block) -> str:
        """The heading or the label over these tasks, if it is like `Coding rules`, `Don't` or `If it goes wrong`."""
        if _NOT_NOW.match(first.label):
            return first.label
        title = self.title(parent)
        if parent is self.selector.file_title or title.number or title.is_numbered:  # `Phase 3: Review` is work.
            return ""
        return parent.title if _GUIDANCE.search(title.text) or _NOT_NOW.match(title.text) else ""

    def _may_list_faults(self, first: Block, parent: Block) -> bool:
        """A fault is written as a statement, such as `Login is slow`: under `Bugs`, or in a bare to-do list."""
        if _FAULTS.search(first.lead_in or parent.title):
            return True
        return self._has_the_only_list(parent) and not first.number

    def _is_called_work(self, first: Block, parent: Block) -> bool:
        if first.level:
            return bool(_WORK.search(parent.title)) or self._says_work(parent)
        if first.lead_in:  # Even a section of work may introduce a list that only describes something.
            return bool(_WORK.search(first.lead_in[-40:]))
        return self._says_work(parent) or self._says_work(self.selector.file_title or parent)

    def _says_work(self, heading: Block) -> bool:
        """A file that is called a plan has more in it than work, unlike one that is called a to-do list."""
        title = self.title(heading)
        if heading is self.selector.file_title:
            is_a_bare_roadmap = "roadmap" in title.topics and not self.document.has_prose
            return is_a_bare_roadmap or bool(_TO_DO.search(title.text))
        return title.is_numbered or title.heads_remedy or bool(_WORK.search(title.text))

    def _has_the_only_list(self, parent: Block) -> bool:
        """Whether the file is one list, with at most a title and some background."""
        if parent not in (self.document.root, self.selector.file_title) or self.list_count != 1:
            return False
        return all(self.selector.is_background(block) for block in parent.children if block.level)

    def _with_kinds(self, parts: list[Part]) -> Iterator[tuple[str, Part]]:
        """Each outermost task or phase, after the way in which it is marked."""
        has_boxes = any(part.block.checkbox is not None for part in parts)
        for part in parts:
            if part.block is self.selector.file_title or not (part.is_item or part.title.kind):
                yield from self._with_kinds(part.parts)
            elif part.block.level:
                yield f"{part.title.kind} headings".strip(), part
            elif has_boxes:
                yield "checkboxes", part
            elif part.block.number:
                yield "numbered entries", part
            else:
                yield "bullets", part
