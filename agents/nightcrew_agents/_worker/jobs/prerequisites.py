"""What a task needs on this machine. No run could supply it, so the task is put on hold and spends no attempt."""

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.clone.repository import LOCAL
from nightcrew_agents._git.landed.bases import Base
from nightcrew_agents._git.running.errors import GitFailed
from nightcrew_agents._git.tasks.waiting_tests import fetch_tests
from nightcrew_agents._text.safe import one_line
from nightcrew_agents._worker.claim import Claim, Released
from nightcrew_agents._worker.runs.dependency_reports import completed_dependencies
from nightcrew_agents._worker.runs.run_profile import RunProfile, choose_profile
from nightcrew_agents._worktrees.worktree import Worktree


async def require_dependencies(claim: Claim) -> None:
    """A clone with no remote cannot fetch a dependency that landed on another machine."""
    repository = claim.workspace.repository
    if repository.remote != LOCAL:
        return
    for dependency in await completed_dependencies(claim.client, claim.task):
        landed = dependency.landed
        if landed and landed.repo == repository.id and not await repository.has(landed.commit):
            reason = f"it builds on {dependency.id}, which landed on another machine, and this clone has no remote"
            await claim.hold(reason)
            raise Released(reason)


async def require_peoples_commits(claim: Claim) -> None:
    """A task that is to land what people added to a pull request must not complete without that."""
    source = claim.task.revision.source if claim.task.revision else ""
    if source and not claim.task.checkpoint and not await claim.workspace.repository.tip(source):
        reason = f"the commits that it is to land were on the branch {source}, which is gone"
        await claim.hold(reason)
        raise Released(reason)


async def require_tests(claim: Claim) -> None:
    """The tests that the task is to start with must still be on their branch."""
    try:
        for tests in claim.task.waiting_tests:
            await fetch_tests(claim.workspace.repository, tests)
    except GitFailed:
        raise
    except Refused as refusal:
        await claim.hold(one_line(f"{refusal.message} {refusal.hint}", 500))
        raise Released(refusal.message) from None


async def require_profile(claim: Claim, worktree: Worktree, base: Base) -> RunProfile:
    """The role and the skill that the task names must exist here."""
    try:
        profile = await choose_profile(claim.workspace, base, claim.task, worktree.path)
    except GitFailed:
        raise
    except Refused as refusal:
        await claim.hold(one_line(f"{refusal.message} {refusal.hint}", 250))
        raise Released(refusal.message) from None
    if str(profile):
        claim.log(f"with {profile}")
    for remark in profile.remarks:
        claim.log(remark)
    return profile
