"""An account of each block that looks like a task: it is taken, is a task's text, is plainly not work, or is a doubt.

Nothing here changes which tasks are taken. Words only decide between a doubt and a warning.
"""

import re
from collections.abc import Iterator

from nightcrew_agents._plans.formats.markdown.blocks import Block, runs_of
from nightcrew_agents._plans.formats.markdown.selection import TICKS, Dialect, Part, Selector
from nightcrew_agents._plans.formats.markdown.titles import PHASES, mostly, quoted, title_of

# These are sought in the name of a section or of a list.
_CRITERIA = re.compile(r"criteria|of done|done when", re.I)
_NOT_WORK = re.compile(r"(of|in) scope|non.?goal|not doing|alternative|question|legend", re.I)
_CHECKLIST = re.compile(r"checklist|review", re.I)
_CHECKS = re.compile(r"verification|validation|test", re.I)
_GUIDANCE = re.compile(r"\b(rules|principles|conventions|guidelines|constraints|notes|usage|review(ers?)?)\b", re.I)
_FAULTS = re.compile(r"bug|issue|problem|fix", re.I)
_TO_DO = re.compile(r"\b(tasks?|to.?dos?|steps?|backlog)\b", re.I)
_WORK = re.compile(rf"{_TO_DO.pattern}|\b(plan|changes|work|implementation|order|next|now|fix(es)?|approach)\b", re.I)

_TASK_TAG = re.compile(r"\s*<(task|step|todo|action)[\s>]", re.I)


class Account:
    def __init__(self, selector: Selector, parts: list[Part]) -> None:
        self.selector = selector
        self.document = selector.document
        self.title = selector.title
        self.is_plain = selector.dialect is Dialect.PLAIN
        self.parts = parts
        self.taken = {part.block: part for part in _all_of(parts)}
        self.are_labelled = any(self._is_labelled(part) for part in self.taken.values())
        self.lists_taken = sum(block.first_in_list and block.number in ("", "1") for block in self.taken)

    def give(self) -> None:
        """Add the document's doubts and warnings."""
        self._visit(self.document.root, "", is_work=False)
        if self.is_plain:
            self._doubt_competing_kinds()
        tags = [line for line, text in self.document.prose_lines() if _TASK_TAG.match(text)]
        if tags and not any(part.is_item and block.start < tags[0] < block.end for block, part in self.taken.items()):
            self.document.doubt(tags[0], "tags like this one are not read as tasks.")

    def _is_labelled(self, part: Part) -> bool:
        """Whether the plan itself calls this a task, a phase or a section of work."""
        heads_work = part.title.heads_work and part.block is not self.selector.file_title
        return bool(part.title.kind or part.title.key or (part.block.level and (heads_work or part.title.is_numbered)))

    def _visit(self, parent: Block, background: str, *, is_work: bool) -> None:
        """`background` names the outermost section of background that this is in. `is_work` is likewise inherited."""
        for run in runs_of(parent.children):
            lead_in = run[0].lead_in if self.selector.is_background(run[0]) else ""
            passed = [block for block in run if block not in self.taken and block not in self.selector.repeats]
            passed = [block for block in passed if block is not self.selector.file_title]
            tasks = [block for block in run if block in self.taken and self.taken[block].is_item]
            if tasks and self.is_plain:
                self._weigh_taken(tasks, parent, is_work=is_work)
            if boxes := [block for block in passed if block.checkbox not in (None, *TICKS)]:
                self._weigh_boxes(boxes, background or lead_in)
            elif others := [block for block in passed if block.checkbox is None]:
                self._weigh_others(others, parent, background or lead_in, tasks)
            for block in run:
                part = self.taken.get(block)
                holds_boxes = not part and any(inner.checkbox is not None for inner in block.children)
                if (block.level or holds_boxes) and not (part and part.is_item):
                    name = (lead_in or block.title) if self.selector.is_background(block) else ""
                    self._visit(block, background or name, is_work=is_work or self._says_work(block))

    def _says_work(self, heading: Block) -> bool:
        """A file that is called a plan has more in it than work, unlike one that is called a to-do list."""
        title = self.title(heading)
        if heading is self.selector.file_title:
            return bool(_TO_DO.search(title.text)) or ("roadmap" in title.topics and not self.document.has_prose)
        return bool(title.is_numbered or title.heads_remedy or title.state != "open" or _WORK.search(title.text))

    def _weigh_taken(self, tasks: list[Block], parent: Block, *, is_work: bool) -> None:
        """Rules and a document's numbered sections have the same form as tasks."""
        first, titles = tasks[0], [self.title(block) for block in tasks if block.checkbox not in TICKS]
        if not titles or mostly(title.kind or title.key for title in titles):
            return
        section = self.title(parent)
        is_named_section = parent is not self.selector.file_title and not (section.number or section.is_numbered)
        are_changes = first.checkbox is not None and mostly(title.asks_for_change for title in titles)
        if is_named_section and _GUIDANCE.search(section.text) and not are_changes:
            self.document.doubt(first.start, f"what is under {quoted(parent.title)} is taken as tasks.")
            return
        if mostly(title.is_instruction for title in titles):
            return
        may_be_faults = _FAULTS.search(first.lead_in or parent.title)  # which are listed as in `Login is slow`
        is_at_top = parent in (self.document.root, self.selector.file_title)
        has_sections = any(block.level and not self.selector.is_background(block) for block in parent.children)
        is_the_only_list = is_at_top and not has_sections and self.lists_taken == 1
        if not first.level:  # Even a section of work may hold lists that only describe something.
            file_title = self.selector.file_title or parent
            is_work = not first.lead_in and (self._says_work(parent) or self._says_work(file_title))
        is_marked = is_work or any(block.checkbox is not None for block in tasks)
        is_introduced = _WORK.search(parent.title if first.level else first.lead_in[-40:])
        if mostly(title.is_statement for title in titles) and not (
            may_be_faults or (is_the_only_list and not first.number)
        ):
            self.document.doubt(first.start, "these are taken as tasks, but read like rules or checks.")
        elif not (is_marked or is_introduced or is_the_only_list):
            self.document.doubt(first.start, "these are taken as tasks, but nothing in the file says that they are.")

    def _weigh_boxes(self, boxes: list[Block], name: str) -> None:
        if not name or (self.parts and _CRITERIA.search(name)):  # A box in no background is a placeholder.
            return
        titles = [self.title(block) for block in boxes]
        are_checks = _CHECKLIST.search(name) or mostly(title.is_statement for title in titles)
        may_be_work = mostly(title.asks_for_change for title in titles) or (
            self.is_plain and self.selector.is_checklist and not are_checks
        )
        text = f"the checkboxes under {quoted(name)} are not read as tasks."
        self._note(boxes[0], text, is_doubt=may_be_work and not _NOT_WORK.search(name))

    def _weigh_others(self, blocks: list[Block], parent: Block, background: str, tasks_beside: list[Block]) -> None:
        """Headings, numbered entries and bullets that were passed over."""
        foreground = [block for block in blocks if not self.selector.is_background(block)]
        changes = [block for block in foreground if self._asks_for_change(block, tasks_beside)]
        numbered = [block for block in foreground if block.number or self.title(block).number or self.title(block).key]
        groups = [block for block in foreground if block.level and self.title(block).is_numbered]
        if background:
            if self.is_plain and changes and _CHECKS.search(background):
                self.document.doubt(changes[0].start, f"the work under {quoted(background)} is not read as tasks.")
        elif tasks_beside and not blocks[0].level:
            for block in foreground:
                has_a_mark = bool(self.title(block).key or re.match(r"\[[^\]]{1,12}\] ", block.title))
                text = "this entry has no checkbox, so it is not read as a task."
                self._note(block, text, is_doubt=has_a_mark or (self.is_plain and block in changes))
        elif not self.is_plain:
            return
        elif groups and any(self.title(block).is_numbered for block in parent.children if block in self.taken):
            self.document.doubt(groups[0].start, f"nothing under {quoted(groups[0].title)} is read as a task.")
        elif numbered:
            text = "this is not read as a task, since the plan marks its tasks in another way."
            if changes or not self.are_labelled:
                self.document.doubt(numbered[0].start, text)
            elif parent in self.taken or not self.title(parent).number:  # Otherwise its section was warned of.
                for block in numbered if blocks[0].level else numbered[:1]:
                    self.document.warn(block, text)
        elif any(self.title(block).number and not self.title(block).kind for block in tasks_beside) and (
            section := next((block for block in blocks if self.title(block).number), None)
        ):
            self.document.doubt(section.start, f"{quoted(section.title)} is numbered like the tasks, but is not taken.")
        elif changes and (blocks[0].level or not self._is_shared_text(parent)):
            self.document.doubt(changes[0].start, f"{quoted(changes[0].title)} is not read as a task.")

    def _asks_for_change(self, block: Block, tasks_beside: list[Block]) -> bool:
        """A heading may ask in its first line. One above all the tasks only introduces them."""
        is_among_tasks = block.level and tasks_beside and tasks_beside[0].start < block.start
        first_lines = self.document.opening_lines(block)[:1] if is_among_tasks else []
        titles = [self.title(block), *(title_of(text, heading=False) for _, text in first_lines)]
        return any(title.asks_for_change for title in titles)

    def _is_shared_text(self, section: Block) -> bool:
        """Whether a section's bullets go to its tasks as context, and those tasks are more surely marked."""
        group = self.taken.get(section)
        return bool(group and section.level > 1 and not any(part.block.number for part in group.parts))

    def _note(self, block: Block, text: str, *, is_doubt: bool) -> None:
        if is_doubt:
            self.document.doubt(block.start, text)
        else:
            self.document.warn(block, text)

    def _doubt_competing_kinds(self) -> None:
        """One plan marks its tasks in one way, though each phase may have its own."""
        first_of: dict[str, Block] = {}
        phases: dict[tuple[str, str], Part] = {}
        for kind, part in self._kinds(self.parts):
            first_of.setdefault(kind, part.block)
            if part.title.kind in PHASES and phases.setdefault((kind, part.title.number), part) is not part:
                self.document.doubt(part.block.start, f"{part.title.kind} {part.title.number} is taken a second time.")
        if any(part.block.checkbox is not None for part in _all_of(list(phases.values()))):
            first_of.pop("checkboxes", None)
        kinds = list(first_of)
        for kind in kinds[1:]:
            text = (
                f"these {kind} are taken as tasks, and so are the {kinds[0]} from line {first_of[kinds[0]].start + 1}."
            )
            self.document.doubt(first_of[kind].start, text)

    def _kinds(self, parts: list[Part]) -> Iterator[tuple[str, Part]]:
        """How each outermost task or phase is marked."""
        has_boxes = any(part.block.checkbox is not None for part in parts)
        for part in parts:
            if part.block is self.selector.file_title or not (part.is_item or part.title.kind):
                yield from self._kinds(part.parts)
            elif part.block.level:
                yield f"{part.title.kind} headings".strip(), part
            else:
                yield "checkboxes" if has_boxes else "numbered entries" if part.block.number else "bullets", part


def _all_of(parts: list[Part]) -> Iterator[Part]:
    for part in parts:
        yield part
        yield from _all_of(part.parts)
