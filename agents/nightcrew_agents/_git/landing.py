"""Git's part in landing a commit, whoever lands it. The core's `landing` says why the steps are safe."""

import os

from nightcrew._protocol import views
from nightcrew_agents._git.bases import Base
from nightcrew_agents._git.changes import flagged_diff
from nightcrew_agents._git.program import GitFailed
from nightcrew_agents._git.repository import SKIP_CI, Repository
from nightcrew_agents._text import one_line, printable

RACES_MAX = 5  # A review, a revert or a push by hand can move the branch during a turn.
_FILES_RECORDED_MAX = 500


def commit_message(task: views.Task, summary: str, team: str, agent: str, runtime: str, **more: str) -> str:
    trailers = {"Task": task.id, "Task-Uid": task.uid, "Team": team, "Agent": agent, "Runtime": runtime, **more}
    signed = "\n".join(f"Nightcrew-{key}: {value}" for key, value in trailers.items())
    return "\n\n".join(filter(None, [one_line(task.title, 200), printable(summary).strip(), signed])) + "\n"


async def upload(
    repository: Repository, task: str, base: Base, commit: str, *, branch: str, work: str, change: str, since: str
) -> views.Landing:
    """Put a commit where anyone can fetch it, beside the claim's `branch`. Its changes are counted from `since`."""
    source = f"{branch}-landing-{os.urandom(3).hex()}"
    carrier = await repository.commit(await repository.tree(commit), [commit], f"Land {task} {SKIP_CI}")
    await repository.push(repository.remote, carrier, source)
    changed = await flagged_diff(repository, since, commit)
    files = tuple(printable(path)[:200] for path in changed.paths[:_FILES_RECORDED_MAX])
    return views.Landing(
        task, repository.id, base.name, commit, base.landed_branch, source, changed.changes, files, work, change
    )


async def push_settles(repository: Repository, landing: views.Landing) -> bool:
    """True if the branch contains the commit, and False if it never can. Raises while neither is known."""
    remote, commit = repository.remote, landing.commit
    failure = None
    try:
        if await repository.has(commit) or await repository.tip(landing.source):
            await repository.push(remote, commit, landing.branch)
            return True
    except GitFailed as error:
        failure = error
    tip = await repository.tip(landing.branch)
    if tip and await repository.contains(tip, commit):
        return True
    if failure is None or (tip and await repository.has(commit) and not await repository.contains(commit, tip)):
        return False  # Its source is gone, so that nobody can push it; or the branch has moved past it.
    raise failure
