"""Checking and releasing the tasks that are on the board."""

from collections.abc import Sequence
from typing import NamedTuple

from nightcrew._protocol import commands as c, limits, views
from nightcrew._protocol.plans import HELD, ListSourced, Planned, ReleaseImported, reason_shown
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._plans.inference import TaskText, infer
from nightcrew_agents._plans.keys import origin_of
from nightcrew_agents._plans.naming import as_origin, name_of
from nightcrew_agents._plans.origins import keys_in, plan_path
from nightcrew_agents._plans.report import Report
from nightcrew_agents._plans.tree import plan_root, read_tree
from nightcrew_agents._text.safe import several


class BoardCheck(NamedTuple):
    tasks: list[views.Task]
    report: Report  # in which a task's key is its id


def check_board(context: ActionContext) -> BoardCheck:
    """The collision report on the repository's open tasks."""
    tasks = [task for task in context.client.read_all(c.ListTasks("open")) if task.repo == context.repo]
    texts = [TaskText(f"{task.title}\n{task.body}", origin_of(task.source or "")) for task in tasks]
    tree = read_tree(plan_root(context.project, context.cwd))
    inferred, warnings = {}, []
    for task, text, named in zip(tasks, texts, infer(texts, tree), strict=True):
        # A pipeline's run (NAME@N) and a TOML plan state their tasks' files.
        if task.source and "@" not in text.plan_path and not text.plan_path.endswith(".toml"):
            inferred[task.id] = [pattern for pattern in named if pattern in task.files]
        if named and not (task.source or task.files or task.no_change or task.container):
            warnings.append(f"{task.id} has no files, but names {several(named)}. `task edit --files` sets them.")
    return BoardCheck(tasks, Report([_as_planned(task) for task in tasks], inferred=inferred, warnings=warnings))


def _as_planned(task: views.Task) -> Planned:
    """Only the fields that the report reads."""
    return Planned(
        task.id,
        task.title,
        hold="; ".join(reason_shown(hold.detail) or hold.kind for hold in task.holds) or None,
        container=task.container,
        after=tuple(task.after),
        files=tuple(task.files),
        priority=task.priority,
        parent=task.parent,
        no_change=task.no_change,
        tests_first=task.tests_first,
    )


def release(context: ActionContext, paths: Sequence[str]) -> list[str]:
    """Lift an import's hold from these plans' tasks, or from all. Returns the released tasks' ids."""
    root = plan_root(context.project, context.cwd)
    names = [as_origin(name_of(plan_path(path), root)) for path in paths]
    tasks = [task for task in context.client.read_all(ListSourced(context.repo)) if task.status == "pending"]
    if names:
        prefixes = tuple(name + mark for name in names for mark in "#:")  # FILE#ID, or FILE:TAG#ID
        keys = {key for path in paths for key in keys_in(path, root)}
        tasks = [task for task in tasks if task.source.startswith(prefixes) or task.source in keys]
        if not tasks:
            message = f"No task that is yet to start came from {several(names)}."
            raise Refused("no_tasks", message, "`task show ID` gives a task's source. With no path, all are released.")
    return release_tasks(context, sorted((task.id for task in tasks), key=lambda id: int(id[1:])))


def release_tasks(context: ActionContext, ids: Sequence[str]) -> list[str]:
    """Lift an import's hold from those of these tasks that have it, and return their ids."""
    released: list[str] = []
    for start in range(0, len(ids), limits.PLAN_PAGE_TASKS_MAX):
        released += context.client.call(ReleaseImported(tuple(ids[start : start + limits.PLAN_PAGE_TASKS_MAX]), HELD))
    return released
