"""What every reader gives, whatever the format."""

from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["open", "done", "dropped"]


@dataclass(slots=True)
class Item:
    """One entry of a plan, as its file has it. Ids are those of the plan, and are looked up in its own list first."""

    id: str
    title: str
    where: str  # FILE:LINE, or the file and the id where there are no lines
    body: str = ""
    state: State = "open"
    hold: str | None = None  # why it is not to start yet, as with optional or deferred work
    after: list[str] = field(default_factory=list)  # what the plan says that it waits for
    follows: list[str] = field(default_factory=list)  # what its place implies, which gives way to any `after`
    parent: str | None = None
    container: bool = False  # a group or an epic, with no work of its own
    named: bool = True  # False if the plan has no lasting id for it, so that it is known again by its title
    files: list[str] = field(default_factory=list)  # stated as data; those in its text are inferred later
    options: dict[str, Any] = field(default_factory=dict)  # other fields of a `Planned`, such as priority
    infer: bool = True  # False if `files` is all there is
    source: str | None = None  # its key, if the plan states one


@dataclass(slots=True)
class Listing:
    """The items whose ids belong together: a file, a folder of task files, or one tag of a file."""

    format: str
    items: list[Item]
    tag: str = ""
    warnings: list[str] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)  # origins whose tasks it stands in for
