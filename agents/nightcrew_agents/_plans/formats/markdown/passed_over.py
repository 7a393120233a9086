"""Doubts and warnings about the blocks that were not taken as tasks, though they have a task's form.

Nothing here changes which tasks are taken. Words only decide between a doubt, a warning and silence.
"""

import re

from nightcrew_agents._plans.formats.markdown.blocks import Block, runs_of
from nightcrew_agents._plans.formats.markdown.selection import TICKS, Dialect, Part, Selector, by_block
from nightcrew_agents._plans.formats.markdown.titles import mostly, quoted, title_of

# These are sought in the name of a section of background.
_CRITERIA = re.compile(r"criteria|of done|done when", re.I)
_NEVER_WORK = re.compile(r"(of|in) scope|non.?goal|not doing|alternative|question|legend", re.I)
_CHECKS = re.compile(r"verification|validation|test", re.I)

_TASK_TAG = re.compile(r"\s*<(task|step|todo|action)[\s>]", re.I)
_OWN_MARK = re.compile(r"\[[^\]]{1,12}\] ")  # in the place of a checkbox, as in `[WIP] Add the timer`


def note(selector: Selector, parts: list[Part]) -> None:
    """Add to the document's doubts and warnings."""
    rest = _Rest(selector, parts)
    rest.visit(selector.document.root, background="")
    rest.doubt_tags()


class _Rest:
    def __init__(self, selector: Selector, parts: list[Part]) -> None:
        self.selector = selector
        self.document = selector.document
        self.title = selector.title
        self.is_plain = selector.dialect is Dialect.PLAIN
        self.taken = by_block(parts)
        self.tasks_are_labelled = any(map(self._is_labelled, self.taken.values()))

    def visit(self, parent: Block, background: str) -> None:
        """`background` names the outermost section of background that `parent` is in, if there is one."""
        for run in runs_of(parent.children):
            lead_in = run[0].lead_in if self.selector.is_background(run[0]) else ""
            self._weigh(run, parent, background or lead_in)
            for block in filter(self._may_hold_tasks, run):
                name = (lead_in or block.title) if self.selector.is_background(block) else ""
                self.visit(block, background or name)

    def doubt_tags(self) -> None:
        """Tags such as `<task>` are another tool's tasks, unless they are in the text of one of ours."""
        line = next((line for line, text in self.document.prose_lines() if _TASK_TAG.match(text)), None)
        if line is None:
            return
        if not any(self._is_task(block) and block.start < line < block.end for block in self.taken):
            self.document.doubt(line, "tags like this one are not read as tasks.")

    def _weigh(self, run: list[Block], parent: Block, background: str) -> None:
        """`run` is one list, or the headings in one section."""
        passed = [block for block in run if self._is_passed_over(block)]
        tasks = [block for block in run if self._is_task(block)]
        open_boxes = [block for block in passed if block.checkbox not in (None, *TICKS)]
        others = [block for block in passed if block.checkbox is None]
        if open_boxes:
            self._weigh_boxes(open_boxes, background)
        elif not others:
            return
        elif background:
            self._doubt_work_among_checks(others, background)
        elif tasks and not run[0].level:
            self._weigh_entries_without_boxes(others)
        elif self.is_plain:
            self._weigh_unmarked(others, parent, tasks)

    def _weigh_boxes(self, boxes: list[Block], background: str) -> None:
        """Checkboxes in background are a doubt if they may be work, and otherwise get a warning."""
        if not background:  # These are placeholders, which have had their warning.
            return
        if self.taken and _CRITERIA.search(background):  # Criteria are no surprise in a plan that has tasks.
            return
        text = f"the checkboxes under {quoted(background)} are not read as tasks."
        if self._may_be_work(boxes) and not _NEVER_WORK.search(background):
            self.document.doubt(boxes[0].start, text)
        else:
            self.document.warn(boxes[0], text)

    def _may_be_work(self, boxes: list[Block]) -> bool:
        """They ask for changes. Or the plan's tasks are checkboxes too, and these do not read like checks."""
        titles = [self.title(box) for box in boxes]
        if mostly(title.asks_for_change for title in titles):
            return True
        return self.is_plain and self.selector.is_checklist and not mostly(title.is_statement for title in titles)

    def _doubt_work_among_checks(self, blocks: list[Block], background: str) -> None:
        """`Add a test` is work, even under `Test plan`."""
        changes = [block for block in self._foreground(blocks) if self.title(block).asks_for_change]
        if self.is_plain and changes and _CHECKS.search(background):
            self.document.doubt(changes[0].start, f"the work under {quoted(background)} is not read as tasks.")

    def _weigh_entries_without_boxes(self, entries: list[Block]) -> None:
        """In a list of tasks, an entry is a doubt if it has an id or a mark, or asks for a change."""
        text = "this entry has no checkbox, so it is not read as a task."
        for entry in self._foreground(entries):
            title = self.title(entry)
            if title.key or _OWN_MARK.match(entry.title) or (self.is_plain and title.asks_for_change):
                self.document.doubt(entry.start, text)
            else:
                self.document.warn(entry, text)

    def _weigh_unmarked(self, blocks: list[Block], parent: Block, tasks_beside: list[Block]) -> None:
        """Headings, or a whole list. Only the first rule that applies is used."""
        foreground = self._foreground(blocks)
        changes = [block for block in foreground if self._asks_for_change(block, tasks_beside)]
        numbered = [block for block in foreground if block.number or self.title(block).number or self.title(block).key]
        if group := self._empty_group(foreground, parent):
            self.document.doubt(group.start, f"nothing under {quoted(group.title)} is read as a task.")
        elif numbered:
            self._weigh_numbered(numbered, parent, ask_for_changes=bool(changes))
        elif section := self._numbered_like(tasks_beside, blocks):
            self.document.doubt(section.start, f"{quoted(section.title)} is numbered like the tasks, but is not taken.")
        elif changes:
            self.document.doubt(changes[0].start, f"{quoted(changes[0].title)} is not read as a task.")

    def _weigh_numbered(self, blocks: list[Block], parent: Block, *, ask_for_changes: bool) -> None:
        """Numbered blocks are a doubt, unless they ask for nothing and the plan has said which its tasks are."""
        text = "this is not read as a task, since the plan marks its tasks in another way."
        section_was_noted = parent not in self.taken and self.title(parent).number
        if ask_for_changes or not self.tasks_are_labelled:
            self.document.doubt(blocks[0].start, text)
        elif not section_was_noted:
            for block in blocks if blocks[0].level else blocks[:1]:  # each heading, or a list once
                self.document.warn(block, text)

    def _empty_group(self, blocks: list[Block], parent: Block) -> Block | None:
        """A heading such as `Slice 2` that gave no task, though `Slice 1` did."""
        if not any(self.title(block).is_numbered for block in parent.children if block in self.taken):
            return None
        return next((block for block in blocks if block.level and self.title(block).is_numbered), None)

    def _numbered_like(self, tasks: list[Block], blocks: list[Block]) -> Block | None:
        """A heading such as `2. Dependencies`, which reads as background, where `1. Add the timer` is a task."""
        if not any(self.title(task).number and not self.title(task).kind for task in tasks):
            return None
        return next((block for block in blocks if self.title(block).number), None)

    def _asks_for_change(self, block: Block, tasks_beside: list[Block]) -> bool:
        """A heading may ask in its first line. One above all the tasks only introduces them."""
        titles = [self.title(block)]
        if block.level and tasks_beside and tasks_beside[0].start < block.start:
            titles += [title_of(text, heading=False) for _, text in self.document.opening_lines(block)[:1]]
        return any(title.asks_for_change for title in titles)

    def _foreground(self, blocks: list[Block]) -> list[Block]:
        return [block for block in blocks if not self.selector.is_background(block)]

    def _is_task(self, block: Block) -> bool:
        return block in self.taken and self.taken[block].is_item

    def _is_passed_over(self, block: Block) -> bool:
        return block not in self.taken and block not in self.selector.repeats and block is not self.selector.file_title

    def _may_hold_tasks(self, block: Block) -> bool:
        """A section, or a bullet over checkboxes. What is inside a task is that task's text."""
        if self._is_task(block):
            return False
        return bool(block.level) or any(inner.checkbox is not None for inner in block.children)

    def _is_labelled(self, part: Part) -> bool:
        """Whether the plan itself calls this a task, a phase or a section of work."""
        if part.title.kind or part.title.key:
            return True
        heads_work = part.title.heads_work and part.block is not self.selector.file_title
        return bool(part.block.level) and (heads_work or part.title.is_numbered)
