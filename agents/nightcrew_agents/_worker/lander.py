"""Landing one task: merge, check, log the commit, and only then push it. The core's `landing` says why that is safe."""

import os

from nightcrew._project import FILE_NAME
from nightcrew._protocol import commands as c
from nightcrew._protocol import limits, views, work
from nightcrew._protocol.globs import literal, spellable
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.bases import Base, read_base
from nightcrew_agents._git.changes import Diff, diff, marked_files
from nightcrew_agents._git.program import GitFailed
from nightcrew_agents._git.repository import SKIP_CI, Repository
from nightcrew_agents._text import one_line, printable, several
from nightcrew_agents._worker.claim import Claim, Failed, Released
from nightcrew_agents._worker.worktree import Worktree

_PATHS_AT_ONCE = 200
_FILES_RECORDED_MAX = 100
_RACES_MAX = 5


class Conflict(Exception):
    """The worktree now has the merge, with markers in these files."""

    def __init__(self, files: list[str]) -> None:
        self.files = files


async def _push_settles(repository: Repository, landing: views.Landing) -> bool:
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


async def settle(claim: Claim, landing: views.Landing) -> bool:
    site = claim.site
    landed = await _push_settles(site.repository, landing)
    task = await claim.post.call(work.SettleLanding(landing.task, landing.commit, landed))
    if landed and task.id != claim.id:
        await site.remove_branches(task, landing.work)
    return landed


class Lander:
    def __init__(self, claim: Claim, worktree: Worktree, base_name: str) -> None:
        self._claim, self._worktree, self._base_name = claim, worktree, base_name
        self._post, self._site, self._repository = claim.post, claim.site, claim.site.repository

    async def land(self) -> views.Landing:
        claim, journal = self._claim, self._worktree.journal
        if marked := await marked_files(self._repository, journal.start, journal.head):
            raise Failed(f"Conflict markers remain in {several(marked, 30)}.")
        await self._check_rights(await diff(self._repository, journal.start, journal.head))
        for unsettled in await claim.unless_interrupted(self._take_turn(), finished=True):
            await settle(claim, unsettled)
        for _ in range(_RACES_MAX):  # Only somebody's push by hand can move the branch during a turn.
            landing = await self._prepare(await read_base(self._repository, self._post.team, self._base_name))
            await self._post.call(work.LogLanding(claim.id, landing, claim.epoch))
            if await settle(claim, landing):
                return landing
        raise Released("the landed branch kept moving", finished=True)

    async def _take_turn(self) -> list[views.Landing]:
        claim = self._claim
        with self._post.bell("tasks") as bell:
            while True:
                await self._post.watch(bell)
                try:
                    return await self._post.call(
                        work.TakeLandingTurn(claim.id, self._repository.id, self._base_name, claim.epoch)
                    )
                except Refused as refusal:
                    if refusal.code != "busy":
                        raise
                self._post.progressed()
                await bell.wait(limits.LOOK_AGAIN_S)

    async def _check_rights(self, changed: Diff) -> None:
        """Shell writes pass the edit guard, so every changed file is leased here."""
        claim, repo, journal = self._claim, self._repository.id, self._worktree.journal
        paths = [spellable(literal(path)) for path in changed.paths]
        for start in range(0, len(paths), _PATHS_AT_ONCE):
            some = tuple(paths[start : start + _PATHS_AT_ONCE])
            try:
                await self._post.call(c.GuardEdit(repo, some))
            except Refused as refusal:
                if refusal.code != "lease_conflict":
                    raise
                await self._post.call(work.WantFiles(repo, some))
                raise Released(refusal.message, finished=True) from None
        if FILE_NAME in changed.paths:
            blob = await self._repository.blob(journal.head, FILE_NAME) or "deleted"
            if blob != claim.task.approved_config:
                await self._post.call(work.AskToChangeConfig(claim.id, blob, claim.epoch))
                raise Released(f"a change to {FILE_NAME} needs a person's approval", finished=True)

    async def _prepare(self, base: Base) -> views.Landing:
        """A commit on top of `base.start` that has passed the gates, and that anyone can fetch."""
        claim, worktree, repository, journal = self._claim, self._worktree, self._repository, self._worktree.journal
        gates, moved = base.gates.when("task_completed", claim.task.gates), base.start != journal.start
        if moved and (conflicts := await worktree.rebuild_on(base.start)):
            await self._post.call(work.EndLandingTurn(claim.id, claim.epoch))
            raise Conflict(conflicts)
        tree = await repository.tree(journal.head)
        commit = await repository.commit(tree, [base.start], self._message())
        if gates:
            await worktree.point_head_at(commit)
            checks = self._site.run(
                [base.gates.setup if moved else None, *gates], worktree, claim.task, claim.transcript.write
            )
            await claim.unless_interrupted(checks, finished=True)
        if moved:  # So that whoever settles this can tell which checkpoints it has used up.
            await self._site.checkpoint(worktree)
        source = f"{journal.branch}-landing-{os.urandom(3).hex()}"
        await repository.push(
            repository.remote, await repository.commit(tree, [commit], f"Land {claim.id} {SKIP_CI}"), source
        )
        changed = await diff(repository, base.start, commit)
        files = tuple(one_line(path, 120) for path in changed.paths[:_FILES_RECORDED_MAX])
        return views.Landing(
            claim.id, repository.id, base.name, commit, base.landed_branch, source, changed.changes, files, journal.head
        )

    def _message(self) -> str:
        task, post = self._claim.task, self._post
        trailers = {
            "Task": task.id,
            "Task-Uid": task.uid,
            "Team": post.team,
            "Agent": post.name,
            "Runtime": self._site.options.runtime,
        }
        signed = "\n".join(f"Nightcrew-{key}: {value}" for key, value in trailers.items())
        return "\n\n".join(filter(None, [one_line(task.title, 200), printable(task.summary).strip(), signed])) + "\n"
