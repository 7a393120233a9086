"""What the other files of a BMAD project say of a story. They are sought in the folders where BMAD puts them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats import sections
from nightcrew_agents._plans.formats.base import Input
from nightcrew_agents._plans.formats.bmad import sprint
from nightcrew_agents._plans.formats.bmad.stories import Epics, Story, number_in_name, story_file
from nightcrew_agents._plans.formats.sections import Progress
from nightcrew_agents._plans.model import Listing

_STORY_FOLDERS = ("stories", "implementation-artifacts", "sprint-artifacts")
_EPICS_FILES = (
    "*epic*.md",
    "epics/*.md",
    "prd/epic*.md",
    "planning-artifacts/*epic*.md",
    "planning-artifacts/epics/*.md",
)
_FILLERS = {"and", "the", "for", "with", "add", "impl", "crea"}  # by their first four letters
_OWN_FOLDER = re.compile(r"stories|epics?([-_ .\d].*)?|prd|.*-artifacts")


def markdown_files(folder: Path) -> list[Path]:
    """Those in the folder, and in its folders of stories, such as `stories/epic-2`."""
    inner = [*folder.glob("stories/*.md"), *folder.glob("epic*/*.md"), *folder.glob("stories/epic*/*.md")]
    return sorted(path for path in (*folder.glob("[!.]*.md"), *inner) if path.is_file())


def may_be_the_same(title: str, other: str) -> bool:
    """Stories get numbered afresh, so a number alone is not enough. Titles in another script cannot be compared."""
    stems = [{word[:4] for word in re.findall("[a-z]{3,}", text.lower())} - _FILLERS for text in (title, other)]
    is_latin = not re.search(r"[^\W\x00-\u024f]", title + other)
    return not (is_latin and all(stems)) or 2 * len(stems[0] & stems[1]) > min(map(len, stems))


def _names(name: str) -> set[str]:
    """The name and its number. `4-4-7-day-table` may be story 4.4.7, or story 4.4."""
    number = number_in_name(name)
    return {name, number, ".".join(number.split(".")[:2])} - {""}


class Surroundings:
    """Warnings and doubts go into `listing`."""

    def __init__(self, plan: Input, listing: Listing) -> None:
        self._plan = plan
        self._listing = listing
        self._folders = list(self._project_folders())

    def _project_folders(self) -> Iterator[Path]:
        """From the plan's folder up to the one that holds all of BMAD's own, such as `docs` or `_bmad-output`."""
        inside = self._plan.path / "any" if self._plan.path.is_dir() else self._plan.path
        for folder in islice(sections.folders_above(inside), 4):
            yield folder
            if not _OWN_FOLDER.fullmatch(folder.name):
                return

    def file(self, path: Path) -> Input:
        return Input(path, sections.name_from(self._plan, path))

    @cached_property
    def entries(self) -> list[sprint.Entry]:
        if self._plan.path.suffix.lower() in sprint.SUFFIXES:
            return sprint.entries_of(self._plan)
        paths = (folder / inner / sprint.FILE_NAME for folder in self._folders for inner in ("", *_STORY_FOLDERS))
        path = next((path for path in paths if path.is_file()), None)
        return sprint.entries_of(self.file(path)) if path else []

    @cached_property
    def _entries_by_name(self) -> dict[str, list[sprint.Entry]]:
        """By key, and by number."""
        entries = defaultdict(list)
        for entry in self.entries:
            for name in _names(entry.key):
                entries[name].append(entry)
        return entries

    @cached_property
    def _story_paths(self) -> dict[str, list[Path]]:
        """By name without the extension, and by number."""
        folders = [self._folders[0], *(folder / inner for folder in self._folders for inner in _STORY_FOLDERS)]
        paths = defaultdict(list)
        for path in dict.fromkeys(path for folder in folders for path in markdown_files(folder)):
            for name in _names(path.stem):
                paths[name].append(path)
        return paths

    @cached_property
    def _stories_of_epics(self) -> dict[str, list[Story]]:
        paths = {path for folder in self._folders for name in _EPICS_FILES for path in folder.glob(name)}
        stories = defaultdict(list)
        for path in sorted(path for path in paths if path.is_file() and "retro" not in path.name):
            epics = Epics(self.file(path))
            for story in epics.stories if epics.has_the_layout else ():
                stories[story.number].append(story)
        return stories

    def from_story_file(self, name: str, title: str, where: str) -> Story | None:
        """The story in the file that has this name or number."""
        files = (story_file(self.file(path)) for path in self._story_paths.get(name, ()) if path != self._plan.path)
        stories = list(filter(None, files))
        is_number = name == number_in_name(name)
        same = [story for story in stories if not is_number or may_be_the_same(title, story.title)]
        if stories and not same and name not in self._entries_by_name:  # Otherwise the sprint decides.
            self._doubt_the_number(where, stories[0].where, stories[0].title)
        return same[0] if same else None

    def from_epics(self, number: str, title: str) -> Story | None:
        stories = self._stories_of_epics.get(number, ())
        return next((story for story in stories if may_be_the_same(title, story.title)), None)

    def entry_for(self, story: Story) -> sprint.Entry | None:
        """The story's own entry in the sprint's status."""
        if named := self._entries_by_name.get(Path(story.file_name).stem):
            return named[-1]
        entries = self._entries_by_name.get(story.number, [])
        same = [entry for entry in entries if may_be_the_same(story.title, entry.words)]
        if entries and not same and story.progress.state == "open":
            self._doubt_the_number(story.where, entries[0].where, entries[0].key)
        return same[-1] if same else None

    def _doubt_the_number(self, where: str, other_where: str, other_title: str) -> None:
        self._listing.doubts.append(
            f"{where}: {other_where} has this story's number, but is called {quote_input(other_title)}. "
            "It is taken to be another story, and its status is not used."
        )

    def progress(self, story: Story, entry: sprint.Entry | None) -> Progress:
        """A story is over if its text or the sprint says so. Otherwise it is held if either holds it."""
        warnings: list[str] = list(story.warnings)
        epics = self._entries_by_name.get(f"epic-{story.number.partition('.')[0]}", [])
        progress = story.progress
        if entry:
            progress = sections.progress_of(entry.status, entry.where, warnings).within(progress)
        elif epics and story.number not in self._entries_by_name:
            progress = progress.within(sections.progress_of(epics[-1].status, epics[-1].where, warnings))
            if progress.state != story.progress.state:
                self._listing.warnings.append(
                    f"{story.where}: the sprint lacks this story, so it is taken as {progress.state} with its epic."
                )
        if progress.state != "open":
            if entry and sections.progress_of(entry.status, "", []) == Progress():
                self._listing.warnings.append(
                    f"{story.where}: this is taken as {progress.state}, though {entry.where} says {entry.status}."
                )
            return progress
        self._listing.warnings += warnings
        self._listing.doubts += story.doubts
        if self.entries and not (story.has_status or entry or story.number in self._entries_by_name):
            self._listing.doubts.append(
                f"{story.where}: {sprint.FILE_NAME} does not have this story, which may have been dropped. "
                "It is taken as open."
            )
        if progress.hold or not story.boxes or any(map(sections.is_unticked, story.boxes)):
            return progress
        if not (story.has_status or entry):
            return Progress("done")
        self._listing.warnings.append(f"{story.where}: its status is open but all its tasks are ticked, so it is held.")
        return Progress(hold="all its tasks are ticked in the plan")
