"""Showing a task's work as a diff, from any clone of its repository."""

from msgspec import Struct

from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.landed.bases import read_base
from nightcrew_agents._git.tasks.branches import (
    check_repository,
    latest_checkpoint,
)
from nightcrew_agents._git.tasks.changes import diff
from nightcrew_agents._git.tasks.waiting_tests import fetch_tests
from nightcrew_agents._git.tasks.work import work_in
from nightcrew_agents._text.safe import printable

# These options run no program of the repository's, and let no setting of the person's change the output.
DIFF = ("-c", "core.quotePath=false", "diff-tree", "-r", "-M", "--no-color", "--no-ext-diff", "--no-textconv")


class TaskDiff(Struct):
    """`stat` and `patch` are printable: whatever could steer a terminal is spelt out."""

    task: str
    kind: str  # landed or checkpoint
    start: str
    commit: str
    changes: views.Changes
    files: list[str]
    stat: str
    patch: str


async def _landed_range(repository: Repository, landed: views.Landing) -> tuple[str, str]:
    """The landed commit's parent, and the commit."""
    for branch in (landed.branch, landed.base):
        if not await repository.has(landed.commit):
            await repository.tip(branch)  # This fetches the branch.
    if await repository.has(landed.commit):
        return await repository.git("rev-parse", f"{landed.commit}^"), landed.commit
    message = f"{landed.task} landed as {landed.commit[:10]}, which neither {landed.branch} nor {landed.base} has here."
    raise Refused("no_work", message, "Run `git fetch`, or try on the machine that landed it.")


async def _checkpoint_range(repository: Repository, team: str, task: views.Task) -> tuple[str, str]:
    logged = task.checkpoint
    on_another_host = logged and not logged.pushed and not await repository.has(logged.commit)
    commit = None if on_another_host else await latest_checkpoint(repository, team, task)
    if commit is None:
        if logged:
            message = f"The latest work on {task.id} is on {logged.host}, and cannot be fetched from here."
            raise Refused("no_work", message, f"Run this on {logged.host}.")
        raise Refused("no_work", f"{task.id} has no saved work.", f"See `nightcrew task show {task.id}`.")
    base = await read_base(repository, team, task.base or await repository.default_branch())
    return await work_in(repository, task, commit, base)


async def patch_between(repository: Repository, old: str, new: str) -> str:
    return await repository.git(*DIFF, "--patch", old, new)


async def task_range(repository: Repository, team: str, task: views.Task) -> tuple[str, str]:
    """The start and the end of the task's work: its landed commit, or else its latest checkpoint."""
    check_repository(repository, task)
    if task.landed:
        return await _landed_range(repository, task.landed)
    if task.left_tests and task.status == "completed":
        await fetch_tests(repository, task.left_tests)
        return await repository.git("rev-parse", f"{task.left_tests.commit}^"), task.left_tests.commit
    return await _checkpoint_range(repository, team, task)


async def task_diff(repository: Repository, team: str, task: views.Task, *, patch: bool = True) -> TaskDiff:
    start, commit = await task_range(repository, team, task)
    kind = "landed" if task.landed else "checkpoint"
    changed = await diff(repository, start, commit)
    stat = await repository.git(*DIFF, "--stat=100", start, commit)
    text = await patch_between(repository, start, commit) if patch else ""
    files = [printable(path) for path in changed.paths]
    return TaskDiff(task.id, kind, start, commit, changed.changes, files, printable(stat), printable(text))
