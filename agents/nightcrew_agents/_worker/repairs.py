"""The two kinds of task that nightcrew makes itself, whose work starts as a merge or a revert that git left undone."""

from nightcrew._protocol import views
from nightcrew_agents._git.bases import Base
from nightcrew_agents._git.merged import commits
from nightcrew_agents._git.repository import Repository
from nightcrew_agents._git.revert import Reverted, already_reverted, revert
from nightcrew_agents._worker.worktree import Journal


async def first_draft(repository: Repository, base: Base, repair: views.Repair) -> Reverted | None:
    """None if there is nothing left to do, since somebody has done it by hand."""
    if not repair.task:
        return Reverted(base.clash, base.conflicts) if base.clash else None
    left = [commit for commit in repair.commits if not await already_reverted(repository, base, commit)]
    return await revert(repository, base.start, left, "") if left else None


async def clash_in(repository: Repository, journal: Journal) -> tuple[str, str] | None:
    """The conflicting merge that this work resolves, and the base's side of it."""
    found = await commits(repository, journal.head, f"^{journal.start}", having="Clash")
    return (found[-1].sha, found[-1].parents[1]) if found else None
