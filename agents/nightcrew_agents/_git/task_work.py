"""Finding a task's work from any clone of its repository, and showing it as a diff."""

import re

from msgspec import Struct

from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.bases import read_base, task_branches
from nightcrew_agents._git.changes import diff
from nightcrew_agents._git.checkout import fork_point
from nightcrew_agents._git.repository import LOCAL, Repository
from nightcrew_agents._text import printable

# No program of the repository's is run, and no setting of the person's changes the form.
_PLAIN = ("-c", "core.quotePath=false", "diff-tree", "-r", "-M", "--no-color", "--no-ext-diff", "--no-textconv")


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


def check_repository(repository: Repository, task: views.Task) -> None:
    if task.repo not in (None, repository.id):
        raise Refused("outside_repo", f"{task.id} belongs to {task.repo}.", "Run this in a checkout of it.")


async def task_branch_tips(repository: Repository, team: str, task: views.Task) -> list[tuple[str, str, str]]:
    """Remote, branch and tip. This clone's own come last."""
    pattern = f"{task_branches(team, task)}*"
    return [
        (remote, *item)
        for remote in dict.fromkeys((repository.remote, LOCAL))
        for item in (await repository.branches(remote, pattern)).items()
    ]


async def latest_checkpoint(repository: Repository, team: str, task: views.Task) -> str | None:
    """The one that a worker would go on from, fetched. Branches are asked, since one may be pushed and never logged."""
    found = enumerate(await task_branch_tips(repository, team, task))
    numbered = [(int(epoch[1]), rank, it) for rank, it in found if (epoch := re.search(r"/e([0-9]+)$", it[1]))]
    latest, logged = max((it for it in numbered if it[0] > task.reopened_epoch), default=None), task.checkpoint
    if logged and (latest is None or latest[0] < logged.epoch) and await repository.has(logged.commit):
        return logged.commit
    if latest is None:
        return None
    await repository.fetch(*latest[2])
    return latest[2][2]


async def _landed(repository: Repository, landed: views.Landing) -> tuple[str, str]:
    for branch in (landed.branch, landed.base, None):
        if await repository.has(landed.commit):
            return await repository.git("rev-parse", f"{landed.commit}^"), landed.commit
        if branch:
            await repository.tip(branch)
    message = f"{landed.task} landed as {landed.commit[:10]}, which neither {landed.branch} nor {landed.base} has here."
    raise Refused("no_work", message, "Run `git fetch`, or try on the machine that landed it.")


async def _checkpoint(repository: Repository, team: str, task: views.Task) -> tuple[str, str]:
    logged = task.checkpoint
    stuck = logged and not logged.pushed and not await repository.has(logged.commit)
    commit = None if stuck else await latest_checkpoint(repository, team, task)
    if commit is None:
        if logged:
            message = f"The latest work on {task.id} is on {logged.host}, and cannot be fetched from here."
            raise Refused("no_work", message, f"Run this on {logged.host}.")
        raise Refused("no_work", f"{task.id} has no saved work.", f"See `nightcrew task show {task.id}`.")
    base = await read_base(repository, team, task.base or await repository.default_branch())
    return await fork_point(repository, commit, base.start, base.tip) or base.start, commit


async def task_diff(repository: Repository, team: str, task: views.Task, *, patch: bool = True) -> TaskDiff:
    """Its landed commit, or else its latest checkpoint against where that started."""
    check_repository(repository, task)
    start, commit = await (_landed(repository, task.landed) if task.landed else _checkpoint(repository, team, task))
    changed = await diff(repository, start, commit)
    stat = await repository.git(*_PLAIN, "--stat=100", start, commit)
    text = await repository.git(*_PLAIN, "--patch", start, commit) if patch else ""
    kind, files = "landed" if task.landed else "checkpoint", list(map(printable, changed.paths))
    return TaskDiff(task.id, kind, start, commit, changed.changes, files, printable(stat), printable(text))
