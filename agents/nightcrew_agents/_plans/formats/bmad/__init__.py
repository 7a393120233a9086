"""BMAD's plans, of v4 and v6: a story, a folder of stories, a file of epics, or `sprint-status.yaml`.

Each story is one task. `stories` and `sprint` read the files, and `surroundings` finds what the project's other files
say of a story. `_plans/same_stories.py` knows a story again when it comes from another file.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats import markdown, sections
from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.formats.bmad import sprint
from nightcrew_agents._plans.formats.bmad.stories import Epics, Story, number_in_name, story_file
from nightcrew_agents._plans.formats.bmad.surroundings import Surroundings, markdown_files
from nightcrew_agents._plans.formats.text import title_and_body
from nightcrew_agents._plans.model import Item, Listing
from nightcrew_agents._text.safe import several

NAME = "BMAD"
ID_PREFIX = "story-"

# A story that is not ready is still what the next ones build on.
_BLOCKING_HOLDS = (" is draft", " is blocked")


@dataclass(slots=True)
class StoryListing(Listing):
    """`stories` has the story of each item, in the same order."""

    stories: list[Story] = field(default_factory=list)
    plan: Input | None = None

    def add(self, story: Story, progress: sections.Progress) -> None:
        title, body = title_and_body(story.title, story.text, story.file_name, *story.context)
        self.items.append(Item(ID_PREFIX + story.number, title, story.where, body, progress.state, progress.hold))
        self.stories.append(story)

    def as_checklist(self) -> Listing | None:
        """The file with each of its stories' Tasks / Subtasks as a task. None if it has no such tasks."""
        pairs = zip(self.stories, self.items, strict=True)
        item_at = {f"{story.file_name}:{line}": item for story, item in pairs for line in story.task_lines}
        if not (self.plan and self.plan.syntax is Syntax.TEXT and item_at):
            return None
        items = [item for item in markdown.FORMAT.read(self.plan)[0].items if item.where in item_at]
        ids = {item.id for item in items}
        for item in items:
            item.after = [id for id in item.after if id in ids]
            item.parent = item.parent if item.parent in ids else None
            item.state = item_at[item.where].state if item.state == "open" else item.state
        return Listing(NAME, items) if items else None


def in_order(items: Iterable[Item]) -> Iterable[tuple[Item, Item]]:
    """Each open story, with the nearest one before it that it has to wait for."""
    previous = None
    for item in (item for item in items if item.state == "open"):
        if previous:
            yield item, previous
        if not item.hold or item.hold.endswith(_BLOCKING_HOLDS):
            previous = item


def number_order(number: str) -> list[tuple[int, str]]:
    """1.2 comes before 1.2a, and that before 1.10."""
    return [(int(digits or 10**9), rest) for digits, rest in re.findall(r"(?=[^.])(\d{0,9})([^.]*)", number)]


def _is_sprint(plan: Input) -> bool:
    return plan.path.suffix.lower() in sprint.SUFFIXES and bool(sprint.SECTION.search(plan.text))


def _recognises(plan: Input) -> bool:
    if plan.syntax is Syntax.FOLDER:
        paths = (path for path in markdown_files(plan.path) if re.search(r"\d|story|epic", path.name, re.I))
        return any(_recognises(Input(path, sections.name_from(plan, path))) for path in paths)
    return plan.syntax is Syntax.TEXT and (_is_sprint(plan) or bool(story_file(plan)) or Epics(plan).has_the_layout)


def _read(plan: Input) -> list[Listing]:
    listing = StoryListing(NAME, [], plan=plan)
    around = Surroundings(plan, listing)
    if plan.syntax is Syntax.FOLDER:
        _read_folder(plan, listing, around)
    elif _is_sprint(plan):
        _read_sprint(plan, listing, around)
    elif story := story_file(plan):
        _add_story(story, listing, around)
    else:
        _add_epics(Epics(plan), listing, around)
    uses = Counter(item.id for item in listing.items)
    for item, previous in in_order(listing.items):
        # What only follows a held item does not wait for it.
        (item.after if previous.hold and uses[previous.id] == 1 else item.follows).append(previous.id)
    return [listing]


def _add_story(story: Story, listing: StoryListing, around: Surroundings) -> None:
    listing.add(story, around.progress(story, around.entry_for(story)))


def _add_epics(epics: Epics, listing: StoryListing, around: Surroundings) -> None:
    """Where a story has a file of its own, that is the later word on it."""
    for outline in epics.stories:
        story = around.from_story_file(outline.number, outline.title, outline.where) or outline
        if story is not outline:
            story.progress = story.progress.within(sections.Progress(outline.progress.state))
            story.title, story.where, story.context = outline.title, outline.where, (*outline.context, *story.context)
        _add_story(story, listing, around)
    warnings, doubts = epics.notes()
    listing.warnings += warnings
    listing.doubts += doubts


def _read_folder(plan: Input, listing: StoryListing, around: Surroundings) -> None:
    """Its story files or, if it has none, its files of epics."""
    files = [around.file(path) for path in markdown_files(plan.path)]
    found = {file.name: story for file in files if (story := story_file(file))}
    for story in sorted(found.values(), key=lambda story: number_order(story.number)):
        _add_story(story, listing, around)
    taken = set(found)
    all_epics = [] if found else [(epics, file) for file in files if (epics := Epics(file)).has_the_layout]
    for epics, file in sorted(all_epics, key=lambda each: number_order(each[0].stories[0].number)):
        _add_epics(epics, listing, around)
        taken.add(file.name)
    numbers = {story.number for story in listing.stories}
    others = [file for file in files if file.name not in taken]
    over = {entry.number for entry in around.entries if sections.progress_of(entry.status, "", []).state != "open"}
    for file in others:
        if (number := number_in_name(file.path.name)) and number not in numbers and number not in over:
            listing.doubts.append(
                f"{file.name}:1: this is named as a story, but lacks a story's sections and is not read."
            )
    if with_boxes := [file.path.name for file in others if "- [ ]" in file.text]:
        listing.warnings.append(f"{plan.name}: these have checkboxes, but are no stories: {several(with_boxes)}.")
    unwritten = [entry for entry in around.entries if entry.number and entry.number not in numbers]
    if left := [entry for entry in unwritten if entry.number not in over]:
        listing.warnings.append(
            f"{left[0].where}: the sprint has open stories that are not in this folder: "
            f"{several([entry.number for entry in left])}. Import {sprint.FILE_NAME} to take them too."
        )


def _read_sprint(plan: Input, listing: StoryListing, around: Surroundings) -> None:
    """An open story's text is that of its own file, or else of its heading in the epics."""
    for entry in (entry for entry in around.entries if not entry.epic):
        story = (
            around.from_story_file(entry.key, entry.words, entry.where)
            or around.from_story_file(entry.number, entry.words, entry.where)
            or around.from_epics(entry.number, entry.words)
            or Story(entry.number or entry.key, entry.words.capitalize(), entry.where, plan.name)
        )
        progress = around.progress(story, entry)
        listing.add(story, progress)
        if progress == sections.Progress() and not story.text:
            listing.doubts.append(
                f"{entry.where}: no story file or epic tells what {quote_input(entry.key)} is, so it has only a title."
            )
    if actions := re.search(r"^action_items:[ \t]*+$", plan.text, re.M):
        line = plan.text.count("\n", 0, actions.start()) + 1
        listing.warnings.append(f"{plan.name}:{line}: the action items of retrospectives are not read as tasks.")


FORMAT = Format("BMAD's stories, epics or sprint status", _recognises, _read)
