"""A planning task: a worker reads a document or a goal into tasks, which go on the board when a person approves."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from nightcrew._protocol import views
from nightcrew._protocol.limits import PLAN_PAGE_TASKS_MAX
from nightcrew._protocol.plans import Planned, Sourced
from nightcrew._protocol.wire import Command, Count, Token


def proposal_tag(task_id: str, epoch: int) -> str:
    """A proposed task's key is ORIGIN:TAG#ID. Each claim has a tag of its own, so no key is on the board already."""
    return f"{task_id}.{epoch}"


def was_proposed_for(key: str, origin: str) -> bool:
    return key.startswith(origin) and bool(re.match(r":T\d+\.\d+#", key.removeprefix(origin)))


class RequestedPlan(Struct):
    task: views.Task
    is_new: bool
    replaced: str | None  # the open planning task for the same document, which was cancelled for this one
    workers: list[str]  # those at work that could take the task


class PlanningInput(Struct):
    origin: str
    document: str
    earlier: list[Sourced]  # the first of the tasks that came from the same document, other than cancelled ones
    draft: str  # what a run last handed in, right or wrong
    drafts: int  # how many have been handed in
    toml: str  # the tasks that were last proposed, for a person to edit and import


class RequestPlan(Command[RequestedPlan]):
    """Add a planning task, unless the last one for this `origin` was asked for in the same way and still stands."""

    topic = "tasks"
    repo: Token
    origin: str  # the document's name in its tasks' keys, or a name made from the goal
    title: str
    runtime: str
    goal: str = ""
    document: str = ""
    base: str | None = None
    hold: bool = False  # The approved tasks are to be held, as by `plan import --hold`.
    again: bool = False  # add one in any case


class ReadPlanning(Command[PlanningInput]):
    id: str


class ProposeTasks(Command[views.Task]):
    """End the claim, and put the checked tasks before a person. `shown` says in words all that `tasks` has."""

    topic = "tasks"
    id: str
    tasks: Annotated[tuple[Planned, ...], Meta(min_length=1, max_length=PLAN_PAGE_TASKS_MAX)]
    shown: str
    toml: str
    epoch: Count | None = None
