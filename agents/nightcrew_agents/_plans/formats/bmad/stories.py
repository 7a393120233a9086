"""The stories in a BMAD story file, or in a file of epics."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats import sections
from nightcrew_agents._plans.formats.base import Input
from nightcrew_agents._plans.formats.markdown import signs
from nightcrew_agents._plans.formats.markdown.blocks import Block, Document
from nightcrew_agents._plans.formats.markdown.outline import OutlineNode
from nightcrew_agents._plans.formats.markdown.selection import Part
from nightcrew_agents._plans.formats.markdown.titles import title_of
from nightcrew_agents._plans.formats.sections import Progress, is_heading, plain_title, prose_lines
from nightcrew_agents._plans.formats.text import paragraphs, part_of
from nightcrew_agents._plans.model import Item

_NUMBER = r"(?-i:[A-Za-z]{0,10}[-.]?\d{1,9}[A-Za-z]?(?:[.-]\d{1,9}[A-Za-z]?){0,4}|[A-Z]{1,10}\.\d{1,9})"
_STORY = re.compile(rf"story:?\s#?({_NUMBER})(?!\w)\s?[:\uff1a.\u2013—-]?\s*", re.I)
_EPIC = re.compile(rf"epic\s({_NUMBER})(?!\w)", re.I)
_NUMBER_IN_NAME = re.compile(r"(?:(?:story|spec)[-_.]?)?(\d{1,9}[a-z]?(?:[-.]\d{1,9}[a-z]?){1,3})(?![^-._])", re.I)
_ANY_STORY_HEADING = re.compile(r"^(?:#{1,6}|\*\*)[^\n]{0,12}?Story\s\d{1,9}\.\d", re.I | re.M)
_ANY_TASKS_HEADING = re.compile(r"^#{2,3}[^\n]{0,12}?Tasks\s?(?:/|&|and)\s?(?:Subtasks|Acceptance)", re.I | re.M)
_BOLD_STORY = re.compile(r"^\*\*(Story \d{1,9}\.\d[^*\n]{0,300})\*\*[ \t]*+$", re.M)
_TASKS = re.compile(r"(?:(?:technical|implementation) )?(?:sub)?tasks\b", re.I)
_CRITERIA = re.compile(r"acceptance criteria", re.I)
_NOTES = re.compile(r"status|dev (?:technical |agent )?(?:notes|guidance|record)|qa results|change log", re.I)


@dataclass(slots=True)
class Story:
    number: str  # such as 1.2, or else its file's name
    title: str
    where: str
    file_name: str
    text: str = ""
    context: tuple[str, ...] = ()
    progress: Progress = field(default_factory=Progress)  # by its own text
    has_status: bool = False
    task_lines: set[int] = field(default_factory=set)  # the lines of its Tasks / Subtasks, from 1
    boxes: list[Block] = field(default_factory=list)  # the checkboxes on those lines
    # These two are about its status, and matter only if it is open.
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def number_in_name(name: str) -> str:
    """`1.2` for `1.2.story.md`, `1-2-lend-a-book` and `story-1.2.md`. A date is no number."""
    found = _NUMBER_IN_NAME.match(name)
    return _dotted(found[1]) if found and not re.match(r"20\d\d", found[1]) else ""


def _dotted(number: str) -> str:
    return ".".join(part.lstrip("0") or "0" for part in re.split("[.-]", number.lower()))


def story_file(plan: Input) -> Story | None:
    """The story that the whole file is about. None if it is no story file."""
    if not (_ANY_TASKS_HEADING.search(plan.text) or _ANY_STORY_HEADING.search(plan.text)):
        return None
    document = Document(plan.text, plan.name)
    headings = list(filter(is_heading, document.root.walk()))
    if not headings:
        return None
    top = headings[0]
    label = _STORY.match(plain_title(top))
    tasks = [block for block in headings if _ANY_TASKS_HEADING.match(document.lines[block.start])]
    criteria = [block for block in headings if _CRITERIA.match(plain_title(block))]
    status, status_line = _status_of_file(plan, document, headings)
    stories = [block for block in headings if _STORY.match(plain_title(block)) and block.level <= top.level]
    has_layout = len(tasks) == 1 and (label or status) and not _EPIC.match(plain_title(top))
    if len(stories) > 1 or not (has_layout or (label and status and criteria)):
        return None
    tasks = tasks or [block for block in headings if _TASKS.match(plain_title(block))]
    name = plain_title(top)[label.end() :] if label else re.sub(r"^Story: ", "", plain_title(top))
    if not label and top.level > 1:
        name = plan.front_matter.text("title") or plan.path.stem
    number = _dotted(label[1]) if label else number_in_name(plan.path.name) or plan.path.stem
    story = _story(document, top, number, name, status, f"{plan.name}:{status_line}")
    _take_tasks(story, tasks)
    # The notes are long, and name many files that are only to be read. So they stay in the file.
    end = max(block.end for block in (*tasks[:1], *criteria[:1]))
    parts = [block for block in headings if block.level == 2 and block.start < end and block not in stories]
    kept = [block for block in parts if not _NOTES.match(plain_title(block))] or [*criteria[:1], *tasks[:1]]
    story.text = paragraphs(*(f"## {block.title}\n\n{document.text(block, [])}" for block in kept))
    story.context = (f"Read all of {plan.name} before you start: it has the notes for this story.",)
    story.doubts += document.doubts
    return story


def _status_of_file(plan: Input, document: Document, headings: list[Block]) -> tuple[str, int]:
    """The status and its line. It is a section, a line near the top, or in the front matter."""
    for block in headings:
        if block.level <= 2 and re.fullmatch(r"(story )?status(:.*)?", plain_title(block), re.I):
            lines = [line for line in prose_lines(document, block.text_start, block.end) if line.strip()]
            in_heading = block.title.partition(":")[2].strip()
            return in_heading or sections.stated_status(lines) or "".join(lines[:1]), block.start + 1
    body = (block.start for block in headings if _CRITERIA.match(plain_title(block)) or _TASKS.match(block.title))
    status = sections.stated_status(prose_lines(document, 0, next(body, len(document.lines))))
    return status or plan.front_matter.text("status"), headings[0].start + 1


def _story(document: Document, block: Block, number: str, name: str, status: str, status_where: str) -> Story:
    title = title_of(f"Task 1: {name}", heading=False)  # A story may be called `Backlog view` or `Done`.
    if block.title.startswith("✅") or block.checkbox in ("x", "X"):
        title.state = "done"
    if status and title.state == "done":  # The status outranks a tick, which may be an ornament.
        title.state = "open"
    story = Story(number, title.text or f"Story {number}", document.where(block), document.file_name)
    story.progress = sections.progress_of(status, status_where, story.warnings).within(
        Progress(title.state, title.hold)
    )
    if block.title.lstrip("*").startswith("~~"):
        story.progress = Progress("dropped")
    story.has_status = bool(status) or story.progress != Progress()
    if story.progress == Progress() and not status:
        earlier = len(document.doubts)
        signs.doubt_states(document, [(Part(block, title), OutlineNode("", "", Item("", "", "")))])
        story.doubts = document.doubts[earlier:]
        del document.doubts[earlier:]
    return story


def _take_tasks(story: Story, blocks: list[Block]) -> None:
    story.task_lines = {number + 1 for block in blocks for number in range(block.start, block.end)}
    story.boxes = [box for block in blocks for box in (block, *block.walk()) if box.checkbox is not None]


class Epics:
    """A file whose stories are headings, as `epics.md`, one epic's file and a PRD have them."""

    def __init__(self, plan: Input) -> None:
        text = plan.text if _ANY_STORY_HEADING.search(plan.text) else ""
        if not re.search(r"^#{1,6} Story \d", text, re.M):  # Early in v6, a story began with a line in bold.
            text = _BOLD_STORY.sub(r"###### \1", text)
        self._document = Document(text, plan.name)
        self._blocks: set[Block] = set()
        self.stories = list(self._stories_in(self._document.root, (), Progress()))

    @property
    def has_the_layout(self) -> bool:
        """An epic is named, and most stories have acceptance criteria or say who wants them."""
        told = [story for story in self.stories if re.search(r"acceptance criteria|\bI want\b", story.text, re.I)]
        headings = filter(is_heading, self._document.root.walk())
        return 2 * len(told) > len(self.stories) and any("epic" in block.title.lower() for block in headings)

    def _stories_in(self, outer: Block, context: tuple[str, ...], progress: Progress) -> Iterator[Story]:
        document = self._document
        for block in (child for child in outer.children if child.level):
            name = plain_title(block).replace("~~", "")
            if label := _STORY.match(name):
                inner = [child for child in block.children if child.level and _STORY.match(plain_title(child))]
                status = sections.stated_status(prose_lines(document, block.text_start, sections.intro_end(block)))
                story = _story(document, block, _dotted(label[1]), name[label.end() :], status, document.where(block))
                story.text, story.context = document.text(block, inner), context
                story.progress = story.progress.within(progress)
                _take_tasks(story, [each for each in block.walk() if _is_of_tasks(each)])
                self._blocks.add(block)
                yield story
                yield from self._stories_in(block, context, progress)
            elif _EPIC.match(name):
                lines = list(prose_lines(document, block.text_start, sections.intro_end(block)))
                title = sections.block_title(block)
                own = sections.progress_of(sections.stated_status(lines), document.where(block), document.warnings)
                inside = own.within(Progress(title.state, title.hold)).within(progress)
                yield from self._stories_in(block, (*context, part_of(name, "\n".join(lines))), inside)
            else:
                hold = sections.block_title(block).hold if block.level > 1 else None
                yield from self._stories_in(block, context, Progress(hold=hold).within(progress))

    def notes(self) -> tuple[list[str], list[str]]:
        """The warnings and the doubts about what is in no story."""
        document = self._document
        rest = list(sections.outside(document.root, self._blocks))
        numbers = {story.number for story in self.stories}
        epics = {number.partition(".")[0] for number in numbers}
        for block, _ in rest:
            name = plain_title(block)
            story, epic = _STORY.match(name), _EPIC.match(name)
            if story and _dotted(story[1]) not in numbers and _dotted(story[1]).partition(".")[0] in epics:
                where = document.where(block)
                document.doubts.append(f"{where}: {quote_input(name)} is not read as a story, since it is no heading.")
            elif epic and block.level and epic[1] not in epics and not self._blocks.intersection(block.walk()):
                epics.add(epic[1])
                document.warn(block, f"Epic {epic[1]} has no stories in this file, so nothing of it is imported.")
        boxes = [
            (box, label) for box, label in rest if sections.is_unticked(box) and not _STORY.match(plain_title(box))
        ]
        sections.note_checkboxes(document, boxes, "they are in no story")
        return document.warnings, document.doubts


def _is_of_tasks(block: Block) -> bool:
    """A section of tasks, or an entry in a list under a label such as `**Tasks:**`."""
    return bool(_TASKS.match(plain_title(block) if block.level else block.lead_in.lstrip("*")))
