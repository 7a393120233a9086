"""Git's part in landing a commit. `_core/landing/landings.py` says why the steps are safe."""

import asyncio
import os
import re
from collections.abc import Sequence

from nightcrew._protocol import names, views
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.clone.repository import SKIP_CI, Repository
from nightcrew_agents._git.landed.bases import Base
from nightcrew_agents._git.landed.trailers import Commit, read_commits, with_trailers
from nightcrew_agents._git.running.errors import GitFailed, RemoteSilent
from nightcrew_agents._landing.refusals import WorkRefused
from nightcrew_agents._text.authorship import is_owner
from nightcrew_agents._text.closing_words import closing_nothing
from nightcrew_agents._text.safe import one_line, printable

_PAUSES_S = (0.5, 2.0)  # before the second and the third try of a push that the remote has refused
_CLOCK_SKEW_S = 7 * 24 * 3600  # at most, between the hub and a machine that commits


class NotPushed(Exception):
    """The remote answers and its branch lacks the commit, yet the push fails."""

    def __init__(self, failure: GitFailed) -> None:
        self.failure = failure
        self.only_this_branch = False  # The remote took another push just before.


def commit_message(
    task: views.Task, summary: str, team: str, agent: str, runtime: str, change: str, tests: Sequence[str] = ()
) -> str:
    """Only what a person on the team wrote may close an issue. A task's own issue is closed by its pull request."""
    title, summary = one_line(task.title, 200), printable(summary).strip()
    if task.issue or not is_owner(task.title_author):
        title = closing_nothing(title)
    if runtime != names.PERSON:
        summary = closing_nothing(summary)
    return with_trailers(
        "\n\n".join(filter(None, [title, summary])),
        Task=task.id,
        Task_Uid=task.uid,
        Team=team,
        Agent=agent,
        Runtime=runtime,
        Change=change,
        Tests=" ".join(tests),
        Reopened=str(task.reopened_epoch or ""),
        Reverts=" ".join(task.repair.commits) if task.repair and task.repair.task else "",
    )


async def upload(repository: Repository, team: str, task: views.Task, commit: str, claim_branch: str) -> str:
    """Push a commit to a branch of its own, so that any worker can finish the landing. Gives that branch."""
    source = f"{claim_branch}-landing-{os.urandom(3).hex()}"
    skip_ci_child = await repository.commit(await repository.tree(commit), [commit], f"Land {task.id} {SKIP_CI}")
    try:
        await repository.push(repository.remote, skip_ci_child, source)
        return source
    except GitFailed as failure:
        if isinstance(failure, RemoteSilent) or not await remote_takes_pushes(repository, team, f"{commit}^"):
            raise
    try:  # An outage may have ended just before the remote was probed.
        await repository.push(repository.remote, skip_ci_child, source)
    except RemoteSilent:
        raise
    except GitFailed as failure:
        raise WorkRefused(failure) from None
    return source


async def push_until_settled(repository: Repository, team: str, landing: views.Landing) -> bool:
    """Push a logged commit. True if the branch contains it, False if it never can; raises while neither is known."""
    for pause_s in _PAUSES_S:
        try:
            return await _push_once(repository, landing)
        except NotPushed as refusal:
            if isinstance(refusal.failure, RemoteSilent):
                raise
        await asyncio.sleep(pause_s)
    takes_other_pushes = await remote_takes_pushes(repository, team, landing.commit)
    try:  # The last try comes after the probe of the remote, in case an outage has just ended.
        return await _push_once(repository, landing)
    except NotPushed as refusal:
        refusal.only_this_branch = takes_other_pushes
        raise


async def _push_once(repository: Repository, landing: views.Landing) -> bool:
    commit = landing.commit
    failure = None
    try:
        if await repository.has(commit) or await repository.tip(landing.source):
            await repository.push(repository.remote, commit, landing.branch)
            return True
    except GitFailed as error:
        failure = error
    tip = await repository.tip(landing.branch)
    if tip and await repository.contains(tip, commit):
        return True
    if failure is None:
        return False  # The commit's source branch is gone, so nobody can push it.
    if tip and await repository.has(commit) and not await repository.contains(commit, tip):
        return False  # The landed branch has moved on without the commit.
    raise NotPushed(failure)


async def blocking_branch(repository: Repository, branch: str) -> str | None:
    """Git keeps branches as files, so `landed/fix` and `landed/fix/login` cannot both exist."""
    above = [branch[: slash.start()] for slash in re.finditer("/", branch)]
    found = await repository.branches(repository.remote, *above, f"{branch}/*")
    return min(found, default=None)


async def remote_takes_pushes(repository: Repository, team: str, commit: str) -> bool:
    try:
        await repository.check_push(repository.remote, team, commit)
    except Refused:
        return False
    return True


async def landed_unknown_to_hub(repository: Repository, base: Base, task: views.Task) -> Commit | None:
    """The task's commit, if it has landed although the task is open, as after a restore from an older backup."""
    recent = f"--since={int(task.created_at.timestamp()) - _CLOCK_SKEW_S} +0000"
    candidates = await repository.git("rev-list", recent, f"--grep=^Nightcrew-Task-Uid: {task.uid}$", base.start, "--")
    found = []
    for sha in candidates.split():
        found += await read_commits(repository, f"{sha}^!")  # That commit alone.
    if not found:
        return None
    # A review copies commits, so one change may be there twice, and a revert names only one of them.
    reverts = await read_commits(repository, base.start, f"^{found[-1].sha}", having="Reverts")
    reverted_shas = {sha for revert in reverts for sha in revert.reverts}
    reverted_changes = {commit.change for commit in found if commit.sha in reverted_shas}
    for commit in found:
        since_last_reopening = commit.trailers.get("Reopened", "0") == str(task.reopened_epoch)
        is_this_task = commit.trailers.get("Task-Uid") == task.uid
        if is_this_task and since_last_reopening and commit.change not in reverted_changes:
            return commit
    return None
