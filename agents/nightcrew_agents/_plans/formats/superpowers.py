"""Plans from the writing-plans skill of superpowers. Each `Task N` heading is a task, and its steps are its text."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats import sections
from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.formats.markdown import lost_order, signs
from nightcrew_agents._plans.formats.markdown.blocks import Block, Document
from nightcrew_agents._plans.formats.markdown.outline import OutlineNode, Sequencer
from nightcrew_agents._plans.formats.markdown.references import stated_dependencies
from nightcrew_agents._plans.formats.markdown.selection import TICKS, Part
from nightcrew_agents._plans.formats.markdown.titles import Title, mostly, parallel_with, title_of, without_bold
from nightcrew_agents._plans.formats.sections import Progress, block_title, is_heading, plain_title, prose_lines
from nightcrew_agents._plans.formats.text import CONTEXT_LENGTH_MAX, clipped, part_of, text_of, title_and_body
from nightcrew_agents._plans.model import Item, Listing
from nightcrew_agents._text.safe import several

NAME = "superpowers"

_ANY_TASK_HEADING = re.compile(r"^ {0,3}#{1,6}[^\n]{0,12}?Task", re.I | re.M)
_NUMBER = r"(?-i:[A-Z]{0,3}[-.]?\d{1,9}[A-Za-z]?(?:[.-]\d{1,9}[a-z]?){0,4}|[A-Z])"
_TASK = re.compile(rf"task\s?#?({_NUMBER})(?![\w'])\s?[:\uff1a.)\u2013—-]?\s*", re.I)
_HEADER_MARK = re.compile(r"superpowers[:/](executing-plans|subagent-driven-development)|REQUIRED SUB-SKILL")
_BODY_MARK = re.compile(r"^(?:\*\*Files:?\*\*|(?:- \[.\] )?\*\*Step \d|## Chunk \d|- Create: `)", re.M)
_ARCHIVES = ("archive", "archived", "completed", "done")
_STATUSES = sections.STATUSES._replace(open={*sections.STATUSES.open, "draft"})

_FILES_LABEL = re.compile(r"(?:\*\*|#{2,6} )?Files(?:\*\*)?(?:[:\uff1a](?:\*\*)?|$)(.*)")
_FILES_ENTRY = re.compile(r"\s*+[-*+] ++(?:\**+([A-Za-z][A-Za-z /+]{0,30})(?:\([^()]*+\))?\**+[:\uff1a]\**+)?(.*)")
_CHANGES = re.compile(r"create|modify|tests?\b|delete|add|update|remove|rename|move|rewrite|replace", re.I)
_READS = re.compile(r"read|reference|check|inspect|verify|keep|see|run", re.I)
_SPAN_OR_REMARK = re.compile(r"`([^`]++)`|[(\uff08][^()\uff08\uff09]*+[)\uff09]|( [\u2013—-] .*)")
_POSITION = re.compile(r"(?<=\w)(?::|#L\d).*")  # as in `a.py:12-40` and `a.py::test_b`
_PATH = re.compile(r"[^\s<>=]*[./][^\s<>=]*|[A-Z]\w*file|[A-Z]{6,}")


def _recognises(plan: Input) -> bool:
    """A file that has only the layout, and not the header or the place, must have no work outside its tasks."""
    if plan.syntax is not Syntax.TEXT or not _ANY_TASK_HEADING.search(plan.text):
        return False
    is_declared = bool(_HEADER_MARK.search(plan.text)) or plan.path.parent.parts[-2:] == ("superpowers", "plans")
    if not (is_declared or _BODY_MARK.search(plan.text)):
        return False
    reader = _Reader(plan)
    if is_declared:
        return bool(reader.numbers)
    reader.note_the_rest()
    has_subtasks = any(block.checkbox is not None and block_title(block).key for block in reader.document.root.walk())
    return bool(reader.numbers) and not reader.passed_over and not has_subtasks


def _task_label(block: Block) -> re.Match[str] | None:
    return _TASK.match(plain_title(block))


def _task_title(block: Block) -> Title:
    """Labels that are rare in other Markdown, such as `Task B2`, are taken off here."""
    title, label = block_title(block), _task_label(block)
    if label and not title.kind:
        title = title_of(f"Task 1: {label.string[label.end() :]}", heading=True, boxed=block.checkbox is not None)
        title.number = label[1]
    if label and (block.title.startswith("~~") or re.fullmatch("~~[^~]+~~", title.text)):
        title.text, title.state = title.text.strip("~"), "dropped"
    return title


def _is_step(block: Block) -> bool:
    return bool(re.match(r"step \d", plain_title(block), re.I))


class _Reader:
    def __init__(self, plan: Input) -> None:
        self._plan = plan
        self.document = Document(plan.text, plan.name)
        headings = filter(is_heading, self.document.root.walk())
        self.numbers = {block: label[1] for block in headings if (label := _task_label(block))}  # of `Task N` headings
        self._tasks = {block for block in self.numbers if not self._only_groups(block)}
        self._uses = Counter(self.numbers[block] for block in self._tasks)
        self._ticked_elsewhere: set[str] = set()  # the numbers that a progress list or the ledger calls done
        self.passed_over: list[Block] = []  # what is outside the tasks, and may be work
        self._constraints: list[str] = []
        self._ids: Counter[str] = Counter()
        self._built: signs.Built = []

    def read(self) -> Listing:
        document = self.document
        self._ticked_elsewhere.update(_ledger(self._plan, document.doubts))
        self.note_the_rest()
        for block, _ in sections.outside(document.root, self._tasks):
            if is_heading(block) and re.match("global constraints", plain_title(block), re.I):
                self._constraints = [clipped(f"Global constraints:\n{document.text(block, [])}", CONTEXT_LENGTH_MAX)]
        status = self._plan.front_matter.text("status")
        progress = sections.progress_of(status, self._plan.front_matter.where("status"), document.warnings, _STATUSES)
        root = OutlineNode("", self._plan.name, children=self._nodes_in(document.root, (), progress))
        sequencer = Sequencer()
        sequencer.place(root, [])
        items = list(root.items())
        if any(item.state == "open" for item in items):
            self._built.append((Part(document.root, Title(""), [part for part, _ in self._built]), root))
            self._doubt_the_states()
        else:  # Nothing is imported, so nothing is at stake.
            document.warnings += document.doubts
            document.doubts = []
        listing = Listing(NAME, [*items, *sequencer.barriers], warnings=document.warnings, doubts=document.doubts)
        listing.spared = {
            title_and_body(block_title(each).text.removesuffix(":"), "", "")[0] for each in self.passed_over
        }
        return listing

    def _only_groups(self, block: Block) -> bool:
        """As `Task 2` does over `Task 2.1` and `Task 2.2`, unless it has steps of its own."""
        inner = [child for child in block.children if child in self.numbers]
        own = [child for child in block.children if child not in self.numbers]
        return bool(inner) and not any(_is_step(child) or sections.is_unticked(child) for child in own)

    def note_the_rest(self) -> None:
        """Go through what is outside the tasks. A progress list passes its ticks on, and other work is a doubt."""
        boxes = []
        first_under: dict[str, Block] = {}
        for block, label in sections.outside(self.document.root, self._tasks):
            named = _task_label(block)
            if block in self.numbers:
                continue
            if named and self._uses[named[1]]:
                if block.checkbox in TICKS or block_title(block).state == "done":
                    self._ticked_elsewhere.add(named[1])
            elif block.checkbox is not None and not (named or _is_step(block)):
                boxes += [(block, label)] if sections.is_unticked(block) else []
            elif self._looks_like_work(block):
                self.passed_over.append(block)
                first_under.setdefault(label, block)
        for block in first_under.values():
            name = quote_input(plain_title(block))
            self.document.doubt(block.start, f"{name} is not read as work, since it is under no `Task N` heading.")
        self.passed_over += [box for box, label in boxes if not sections.is_plainly_no_work(label)]
        sections.note_checkboxes(self.document, boxes, "they are under no `Task N` heading")

    def _looks_like_work(self, block: Block) -> bool:
        """An open step, a task that has no heading, or a section with a task's `Files:` and no task in it."""
        if block.checkbox in TICKS or block_title(block).state != "open":
            return False
        if _is_step(block) or _task_label(block):
            return bool(block.level) or block.checkbox is not None
        if block.level < 2 or any(inner in self.numbers or _is_step(inner) for inner in block.walk()):
            return False
        lines = prose_lines(self.document, block.text_start, sections.intro_end(block))
        return block_title(block).kind in ("phase", "chunk") or any(line.startswith("**Files") for line in lines)

    def _doubt_the_states(self) -> None:
        """Few people tick the steps of a plan that they have carried out. They put a remark on it, or move it."""
        signs.doubt_front_matter(self.document)
        signs.doubt_states(self.document, self._built)
        signs.doubt_progress_notes(self.document, self._built)
        lost_order.doubt_remarks(self.document, self._built)
        if folders := [name for name in self._plan.path.parts[-3:-1] if name.lower() in _ARCHIVES]:
            self.document.doubt(0, f"the plan is in the folder {folders[0]}, but its tasks are taken as open.")

    def _nodes_in(self, group: Block, context: tuple[str, ...], outer: Progress) -> list[OutlineNode]:
        nodes: list[OutlineNode] = []
        seen: set[str] = set()
        previous = ""
        for block in group.children:
            if block not in self.numbers and not any(inner in self.numbers for inner in block.walk()):
                continue
            title, number = _task_title(block), self.numbers.get(block, "")
            node = OutlineNode(without_bold(block.title), self.document.where(block), line=block.start)
            node.sequential = not title.parallel
            node.states_dependencies = True  # The format has its order, which a remark on the order does not unsettle.
            node.with_previous = bool(previous) and parallel_with(title.text) == previous
            part = Part(block, title)
            if block in self._tasks:
                self._add_task(node, block, context, outer)
                node.works_first = True
                node.children = self._nodes_in(block, context, outer)  # tasks whose headings are a level too deep
            else:
                self._add_group(node, block, context, outer)
                part.parts = [self._built[-1][0]]  # Any one of its parts marks it as a group.
            self._built.append((part, node))
            if number and number in seen:
                self.document.doubts.append(f"{node.where}: Task {number} comes twice, and each is read as a task.")
            seen.add(number)
            previous = number
            nodes.append(node)
        return nodes

    def _add_group(self, node: OutlineNode, block: Block, context: tuple[str, ...], outer: Progress) -> None:
        """The plan's title with its goal, or a heading such as `Chunk 2`."""
        title = _task_title(block)
        lines = list(prose_lines(self.document, block.text_start, sections.intro_end(block)))
        progress = self._status(lines, node.where).within(
            Progress(title.state, title.hold if block.level > 1 else None)
        )
        # The header's order to run the whole plan with a skill is not for a worker that has one task of it.
        intro = "\n".join(line for line in lines if not _HEADER_MARK.search(line) and line.strip() != "---")
        inside = (*context, part_of(node.label, re.sub(r"\n{3,}", "\n\n", intro)))
        node.children = self._nodes_in(block, inside, progress.within(outer))

    def _add_task(self, node: OutlineNode, block: Block, context: tuple[str, ...], outer: Progress) -> None:
        title, number = _task_title(block), self.numbers[block]
        inner_tasks = [inner for inner in block.walk() if inner in self.numbers]
        end = inner_tasks[0].start if inner_tasks else block.end
        lines = list(prose_lines(self.document, block.text_start, end))
        details = self.document.text(block, [child for child in block.children if child in self.numbers])
        name = title.text or details.strip().partition("\n")[0] or node.label
        self._ids[number] += 1
        id = number if self._ids[number] == 1 else f"{number}~{self._ids[number]}"
        item = node.item = Item(id, "", node.where, has_lasting_id=False)  # Tasks are often numbered afresh.
        item.title, item.body = title_and_body(
            name.removesuffix(":"), details, self._plan.name, *context, *self._constraints
        )
        progress = Progress(title.state, title.hold).within(self._status(lines, node.where)).within(outer)
        if block.checkbox in TICKS or (number in self._ticked_elsewhere and self._uses[number] == 1):
            progress = Progress("done")
        if progress.state == "open":
            progress = self._progress_of_steps(block, end).within(progress)
        item.state, item.hold = progress
        _read_files(item, lines)
        if item.state == "open":
            self._read_dependencies(node, item, "\n".join((title.text, *lines)))

    def _status(self, lines: list[str], where: str) -> Progress:
        return sections.progress_of(sections.stated_status(lines), where, self.document.warnings, _STATUSES)

    def _progress_of_steps(self, task: Block, end: int) -> Progress:
        """Where no step is marked, any other checkboxes of the task give its state."""
        inside = [block for block in task.walk() if block.start < end]
        if unknown := next(filter(sections.has_unknown_mark, (task, *inside)), None):
            return Progress(hold=sections.hold_for_mark(self.document, unknown))
        steps = [block for block in inside if _is_step(block) and (block.level or block.checkbox is not None)]
        if not any(step.checkbox is not None or block_title(step).state != "open" for step in steps):
            steps = [block for block in inside if block.checkbox is not None]
        left = [step for step in steps if step.checkbox not in TICKS and block_title(step).state == "open"]
        if steps and not left:
            return Progress("dropped" if all(block_title(step).state == "dropped" for step in steps) else "done")
        if len(left) < len(steps) and all(block_title(step).text.lower().startswith("commit") for step in left):
            self.document.warn(task, "every step but the commit is ticked, so it is held.")
            return Progress(hold="only its commit is left in the plan")
        return Progress()

    def _read_dependencies(self, node: OutlineNode, item: Item, prose: str) -> None:
        """Only other tasks count, since `step 2` is a step of this one. A field of such tasks replaces the order."""
        stated = stated_dependencies(prose)
        certain = [reference for reference in stated.references if reference.is_certain]
        known = [each for each in certain if each.kind in ("task", "") and self._uses[each.name] == 1]
        ends = (name for each in known for name in (each.name, each.last) if name != item.id)
        item.after = [name for name in dict.fromkeys(ends) if self._uses[name] == 1]
        is_whole = len(known) == len(certain) and not any(each.last for each in known)
        node.lists_dependencies = stated.complete and is_whole
        if missing := [each.name for each in certain if each.kind == "task" and not self._uses[each.name]]:
            self.document.doubts.append(f"{item.where}: it depends on Task {missing[0]}, which is not in the plan.")


def _read_files(item: Item, lines: list[str]) -> None:
    """Take the paths under `Files:`. Files are inferred as well, unless each entry there was understood."""
    understood = []
    in_list = False
    for line in lines:
        if label := _FILES_LABEL.match(line):
            in_list = True
            if not label[1].strip():
                continue
        entry = _FILES_ENTRY.match(f"- {label[1]}" if label else line)
        if not entry or re.match(r"\[.\] ", entry[2]):
            in_list = in_list and not line[:1].strip()
            continue
        verb, rest = entry[1] or "", entry[2].strip()
        if in_list:
            paths = list(_paths(rest)) if _CHANGES.match(verb) or (rest.startswith("`") and not verb) else []
            understood.append(bool(paths or _READS.match(verb) or re.match(r"none\b", rest, re.I)))
            item.files += paths
        elif verb in ("Create", "Modify", "Delete") and not line[0].isspace() and "/" in rest:
            item.files += _paths(rest)
    item.files = list(dict.fromkeys(item.files))
    item.infer_files = not (understood and all(understood))
    if not (item.infer_files or item.files):
        item.other_fields["no_change"] = True


def _paths(text: str) -> Iterator[str]:
    """The paths in backticks, other than those in a remark; or else the first word, if that is a path."""
    spans = [found[1] for found in _SPAN_OR_REMARK.finditer(text) if found[1]]
    for span in spans or text.split()[:1]:
        path = _POSITION.sub("", span[:400]).rstrip(",")
        if _PATH.fullmatch(path) and not path.endswith(")") and "..." not in path.split("/"):
            yield path


def _ledger(plan: Input, doubts: list[str]) -> list[str]:
    """The numbers of the tasks that subagent-driven-development has recorded as complete.

    A ledger names its plan in its first lines. Older ones may have only some words of the plan's name there.
    """
    folders = (folder / ".superpowers/sdd" for folder in sections.folders_above(plan.path))
    paths = (folder / inner / "progress.md" for folder in folders for inner in (plan.path.stem, ""))
    path = next(filter(os.path.isfile, paths), None)
    if not path:
        return []
    name = sections.name_from(plan, path)
    text = text_of(path, name)
    numbers = re.findall(rf"^(?:- )?Task ({_NUMBER}): complete\b", text, re.M)
    head = "\n".join(text[: sections.LINE_LENGTH_MAX].lower().split("\n")[:5]).partition("task ")[0]
    if plan.path.stem.lower() in head:
        return numbers
    words = re.findall("[a-z]{3,}", plan.path.stem.lower())
    if numbers and ".md" not in head and mostly(word in head for word in words):
        doubts.append(
            f"{name}:1: this calls tasks {several(numbers)} complete, but does not say of which plan, so it is not "
            f"used. If they are this plan's, add {plan.path.name} to its first line."
        )
    return []


FORMAT = Format("a superpowers plan", _recognises, read=lambda plan: [_Reader(plan).read()])
