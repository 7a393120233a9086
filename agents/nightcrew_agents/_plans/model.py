"""What every format's reader gives, and the limit on its size."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from nightcrew._protocol import limits
from nightcrew._protocol.refusals import Refused

State = Literal["open", "done", "dropped"]
STATES: tuple[str, ...] = get_args(State)


@dataclass(slots=True)
class Item:
    """One entry of a plan, as its file has it. Its ids are the plan's, and are looked up in its own listing first.

    Only what a draft has to reason about is a field here. Any other field of `Planned` travels in `other_fields`.
    """

    id: str
    title: str
    where: str  # FILE:LINE, or the file and the id where there are no lines
    body: str = ""
    state: State = "open"
    hold: str | None = None  # why the item is not to start yet, as with optional or deferred work
    after: list[str] = field(default_factory=list)  # dependencies that the plan states
    follows: list[str] = field(default_factory=list)  # dependencies that its position implies; `after` overrules them
    parent: str | None = None
    container: bool = False  # a group or an epic, with no work of its own
    has_lasting_id: bool = True  # If False, a later import recognises the item by its title.
    files: list[str] = field(default_factory=list)  # stated as data; files in its text are inferred later
    other_fields: dict[str, Any] = field(default_factory=dict)  # such as priority
    infer_files: bool = True  # False if `files` is complete
    source: str | None = None  # its key, if the plan states one
    repo: str | None = None  # an id or a checkout's path, as it is written


@dataclass(slots=True)
class Listing:
    """The items whose ids belong together: a file, a folder of task files, or one tag of a file."""

    format: str
    items: list[Item]
    tag: str = ""
    warnings: list[str] = field(default_factory=list)
    # What the reader passed over or had to choose, where the file can be read another way. Each begins with FILE:LINE.
    doubts: list[str] = field(default_factory=list)
    spared: set[str] = field(default_factory=set)  # titles that were passed over, whose tasks are not to be cancelled
    replaces: list[str] = field(default_factory=list)  # origins whose tasks this listing takes over
    file: Path | None = None  # of a format that has `repo`, since a checkout's path starts from this file's folder
    links_lead_out: bool = False  # Its ids may name work that it lacks. What waits for such work is held, not refused.
    is_whole: bool = True  # False if it lacks some of its list's tasks, which must then not be taken as deleted
    tag_word: str = "tag"  # what this format's users call `tag`
    files_named: str = ""  # for the report, if only these files of a folder were asked for
    fault: Refused | None = None  # why this tag cannot be read, in a file that has others


def check_size(count: int) -> None:
    if count > limits.PLAN_TASKS_MAX:
        message = f"The plan has {count:,} tasks, and one import takes at most {limits.PLAN_TASKS_MAX:,}."
        raise Refused("too_large", message, "Split it, and import the parts in turn.", limit=limits.PLAN_TASKS_MAX)


def check_length(where: str, *texts: str) -> None:
    """The hub would refuse such a task in any case. Refusing it first saves searching all that text for files."""
    if max(map(len, texts)) > limits.BODY_BYTES_MAX:
        message = f"{where}: The task's text is over the limit of {limits.BODY_BYTES_MAX // limits.KB} KB."
        raise Refused("too_large", message, "Put it in a file, and name the file instead. Nothing was imported.")


def require_names(items: list[Item]) -> None:
    for item in items:
        if not (item.id and item.title):
            message = f"{item.where}: this task has no {'title' if item.id else 'id'}."
            raise Refused("bad_plan", message, "Correct it and import again.")
