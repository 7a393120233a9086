"""Landing one task: merge, check, log the commit, and only then push it. The core's `landing` says why that is safe."""

from nightcrew._project import FILE_NAME
from nightcrew._protocol import commands as c
from nightcrew._protocol import limits, morning, views, work
from nightcrew._protocol.globs import literal, spellable
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.bases import Base, read_base
from nightcrew_agents._git.changes import Diff, diff, marked_files
from nightcrew_agents._git.landing import RACES_MAX, commit_message, push_settles, upload
from nightcrew_agents._git.merged import new_change
from nightcrew_agents._git.revert import already_reverted
from nightcrew_agents._text import several
from nightcrew_agents._worker.claim import Claim, Failed, Released
from nightcrew_agents._worker.repairs import clash_in
from nightcrew_agents._worker.worktree import Worktree

_PATHS_AT_ONCE = 200


class Conflict(Exception):
    """The worktree now has the merge, with markers in these files."""

    def __init__(self, files: list[str]) -> None:
        self.files = files


async def settle(claim: Claim, landing: views.Landing) -> bool:
    site = claim.site
    landed = await push_settles(site.repository, landing)
    task = await claim.post.call(work.SettleLanding(landing.task, landing.commit, landed))
    if landed and task.id != claim.id:
        await site.remove_branches(task, landing.work)
    return landed


class Lander:
    def __init__(self, claim: Claim, worktree: Worktree, base_name: str) -> None:
        self._claim, self._worktree, self._base_name = claim, worktree, base_name
        self._post, self._site, self._repository = claim.post, claim.site, claim.site.repository
        self._change = new_change()
        self._clash: tuple[str, str] | None = None

    async def land(self) -> views.Landing:
        claim, journal = self._claim, self._worktree.journal
        if marked := await marked_files(self._repository, journal.start, journal.head):
            raise Failed(f"Conflict markers remain in {several(marked, 30)}.")
        self._clash = await clash_in(self._repository, journal) if claim.task.repair else None
        own_since = self._clash[0] if self._clash else journal.start  # What the base changed is not this task's doing.
        await self._check_rights(await diff(self._repository, own_since, journal.head))
        for unsettled in await claim.unless_interrupted(self._take_turn(), finished=True):
            await settle(claim, unsettled)
        for _ in range(RACES_MAX):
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

    async def _check_foundations(self, base: Base) -> None:
        """`task reopen` reverts first and tells the hub second, and may be cut short in between."""
        for id in self._claim.task.after if any(commit.reverts for commit in base.unmerged) else ():
            landed = (await self._post.call(c.ShowTask(id))).landed
            if landed and await already_reverted(self._repository, base, landed.commit):
                await self._claim.refresh()
                reason = f"{morning.BUILT_ON_REVERTED}: finish `nightcrew task reopen {id}`"
                await self._post.call(c.HoldTask(self._claim.id, reason))
                raise Released(reason)

    async def _prepare(self, base: Base) -> views.Landing:
        """A commit on top of `base.start` that has passed the gates, and that anyone can fetch."""
        claim, worktree, repository, journal = self._claim, self._worktree, self._repository, self._worktree.journal
        await self._check_foundations(base)
        gates, moved = base.gates.when("task_completed", claim.task.gates), base.start != journal.start
        if moved and (conflicts := await worktree.rebuild_on(base.start)):
            await self._post.call(work.EndLandingTurn(claim.id, claim.epoch))
            raise Conflict(conflicts)
        tree = await repository.tree(journal.head)
        commit = await repository.commit(tree, [base.start, *(self._clash or ())[1:]], self._message())
        checks = self._site.check(commit, [base.gates.setup, *gates], worktree, claim.task, claim.transcript.write)
        await claim.unless_interrupted(checks, finished=True)
        if moved:  # So that whoever settles this can tell which checkpoints it has used up.
            await self._site.checkpoint(worktree)
        since = self._clash[0] if self._clash else base.start
        return await upload(
            repository,
            claim.id,
            base,
            commit,
            branch=journal.branch,
            work=journal.head,
            change=self._change,
            since=since,
        )

    def _message(self) -> str:
        task, post, more = self._claim.task, self._post, {"Change": self._change}
        if task.repair and task.repair.task:
            more["Reverts"] = " ".join(task.repair.commits)
        return commit_message(task, task.summary, post.team, post.name, self._site.options.runtime, **more)
