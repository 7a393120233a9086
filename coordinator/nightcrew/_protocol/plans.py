"""Many tasks at once. A plan is staged page by page, and is then imported whole, or kept as a schedule."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from nightcrew._protocol.commands import Limit, TypedRepos
from nightcrew._protocol.limits import PLAN_PAGE_TASKS_MAX
from nightcrew._protocol.task_definition import DEFAULT_PRIORITY, Needs, Priority, TaskOptions
from nightcrew._protocol.views import Page
from nightcrew._protocol.wire import Command, DurationMs, InstantMs, Token

HELD = "imported with --hold, until `plan release`"  # the stored reason by which those holds are found again


def reason_shown(detail: str) -> str:
    """A hold's reason, for a person. `HELD` keeps its released words, though a reader's doubts set it too."""
    return "held by its import, until `plan release`" if detail == HELD else detail


class Planned(TaskOptions, forbid_unknown_fields=True, omit_defaults=True, frozen=True):  # type: ignore[misc]
    """One task of a plan. `after`, `parent` and `needs.not_runtime_of` take another's `key`, or else a task's id.

    The key becomes the task's `source`, by which a later import finds it. A `done` or `dropped` item adds no task: it
    completes or cancels the task that an earlier import added, and nothing may refer to it.

    A digest of this struct's JSON is stored with the task, so the order of the fields cannot change.
    """

    key: str
    title: str
    body: str = ""
    state: Literal["open", "done", "dropped"] = "open"
    hold: str | None = None  # why it is to be held
    approval: bool = False  # a person must approve it
    container: bool = False
    base: str | None = None
    after: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    to: str | None = None
    needs: Needs = Needs()
    priority: Priority = DEFAULT_PRIORITY
    not_before: InstantMs | None = None
    start_in_ms: DurationMs | None = None
    parent: str | None = None
    gates: tuple[str, ...] = ()
    repo: Token | None = None  # if it is not the plan's; `files` and `gates` are then that repository's

    @property
    def is_work(self) -> bool:
        return self.state == "open" and not self.container


class Imported(Struct):
    """What an import did with a plan's tasks, as a count of each outcome."""

    added: int = 0
    updated: int = 0
    completed: int = 0
    cancelled: int = 0
    unchanged: int = 0
    started: int = 0  # changed in the plan, and left alone because work on them has begun


class Sourced(Struct):
    """A task on the board that came from a plan or from a coding CLI's own list."""

    id: str
    source: str
    title: str
    status: str
    started: bool
    imported_in: str | None = None  # a repository

    @property
    def is_finished(self) -> bool:
        return self.status in ("completed", "cancelled")


class Schedule(Struct, kw_only=True):
    name: str
    repo: str | None
    by: str
    every_ms: int
    tasks: int  # in each run
    runs: int
    last_run_at: datetime | None
    next_run_at: datetime
    waiting_for: list[str]  # some unfinished tasks of the last run, which hold up the next


class StagePlan(Command[None]):
    """Add a page to the plan with this random id. A refusal's details give the `key` that is at fault."""

    topic = "tasks"
    plan: Token
    repo: Token | None
    tasks: Annotated[tuple[Planned, ...], Meta(max_length=PLAN_PAGE_TASKS_MAX)]
    check_only: bool = False
    typed_repos: TypedRepos = ()


class ImportPlan(Command[Imported]):
    """`count` is how many were staged. `hold` is a reason to hold every task that is added."""

    topic = "tasks"
    plan: Token
    count: int
    hold: str | None = None


class ReleaseImported(Command[list[str]]):
    """Lift the hold that has this reason from each of these tasks that has it. Answers with their ids."""

    topic = "tasks"
    ids: Annotated[tuple[Token, ...], Meta(max_length=PLAN_PAGE_TASKS_MAX)]
    hold: str


class ListSourced(Command[Page[Sourced]]):
    """The tasks that were imported in the repository, wherever they belong now, whose source starts with `prefix`."""

    repo: Token | None
    prefix: str = ""
    cursor: Token | None = None
    limit: Limit = 1000
    elsewhere: bool = False  # In place of `repo`, list the first other repository that has any such task.


class SchedulePlan(Command[Schedule]):
    """Run a staged plan again and again, in place of any schedule of that name. Run N has sources `NAME@N#KEY`."""

    topic = "tasks"
    plan: Token
    count: int
    name: str
    every_ms: DurationMs
    first_at: InstantMs | None = None  # otherwise now
    start_in_ms: DurationMs | None = None


class EndSchedule(Command[Schedule]):
    """The tasks of a run that has begun stay."""

    topic = "tasks"
    name: str


class ListSchedules(Command[list[Schedule]]):
    pass


class FollowUp(Command[None]):
    """The coordinator's own: the next part of what earlier commands have made due."""

    topic = "tasks"
