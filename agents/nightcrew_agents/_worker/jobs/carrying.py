"""A claim's part in tests that are written first. `_core/landing/leaving_tests.py` has the rules.

For a task that writes no such tests and is given none, `Carrier` leaves the work as it is.
"""

from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.waiting_tests import LeaveTests
from nightcrew_agents._execution.gates import Gate, GateFailed
from nightcrew_agents._git.landed.bases import Base
from nightcrew_agents._git.tasks import waiting_tests
from nightcrew_agents._git.tasks.changes import diff
from nightcrew_agents._git.tasks.conflicts import marked_files
from nightcrew_agents._git.tasks.covers import holds_ci, push_work
from nightcrew_agents._git.tasks.waiting_tests import NO_TESTS, Carried, Parted, Start, read_start
from nightcrew_agents._git.tasks.work import Work, commit_work, moved_onto
from nightcrew_agents._landing.candidates import recorded_paths, refuse_unresolved
from nightcrew_agents._landing.gatekeeper import Gatekeeper
from nightcrew_agents._landing.refusals import Unresolved
from nightcrew_agents._secrets.search import SecretSearch
from nightcrew_agents._text.safe import several
from nightcrew_agents._worker.claim import Claim
from nightcrew_agents._worker.jobs import saving
from nightcrew_agents._worktrees.worktree import Worktree


def has_tests_that_may_fail(task: views.Task) -> bool:
    return task.tests_first or bool(task.waiting_tests)


class Carrier:
    def __init__(self, claim: Claim, gatekeeper: Gatekeeper) -> None:
        self._claim, self._gatekeeper, self._repository = claim, gatekeeper, claim.workspace.repository
        self._has_met_tests = has_tests_that_may_fail(claim.task)  # Another task may land them during this claim.

    async def may_land_as_submitted(self, work: Work) -> bool:
        """Not if it was submitted without tests that have become due since."""
        task = self._claim.task
        if not (task.submitted and task.submitted.work == work.head and task.checkpoint and task.checkpoint.finished):
            return False
        if not task.tests_due:
            return True
        start = await read_start(self._repository, work.start)
        return all(tests.task in start.authors for tests in task.waiting_tests)

    async def moved_onto(self, work: Work, landed: str, subject: str) -> Work:
        """The work on top of `landed`, and of the tests that the task is given."""
        repository, waiting = self._repository, self._claim.task.waiting_tests
        if not waiting:
            return await moved_onto(repository, work, landed, subject)
        self._has_met_tests = True
        start = await waiting_tests.start_with_tests(repository, landed, waiting)
        return await waiting_tests.moved_onto_tests(repository, work, start, subject)

    async def rebuild(self, worktree: Worktree, landed: str) -> None:
        """After a conflict. What has landed meanwhile may hold the tests."""
        if self._has_met_tests:
            await self._claim.refresh()
        if self._claim.task.waiting_tests:
            await worktree.change_to(await self.moved_onto(worktree.journal.work, landed, f"Update {self._claim.id}"))
        else:
            await worktree.rebuild_on(landed)

    async def describe_conflicts(self, worktree: Worktree) -> str:
        if not self._has_met_tests:
            return ""
        start = await read_start(self._repository, worktree.journal.start)
        in_tests = await marked_files(self._repository, start.landed, start.with_tests)
        remaining = await marked_files(self._repository, start.landed, worktree.journal.head) if in_tests else []
        if not (marked := [path for path in in_tests if path in remaining]):
            return ""
        return f"Several tasks wrote {several(marked, 30)}. Resolve the conflict markers so that every test is kept."

    async def choose_what_lands(self, worktree: Worktree, base: Base) -> tuple[Work, Carried] | None:
        """The work with the tests if it can, and otherwise alone. None if the task has completed by leaving tests."""
        claim, repository, work = self._claim, self._repository, worktree.journal.work
        if not (self._has_met_tests or has_tests_that_may_fail(claim.task)):
            return work, NO_TESTS
        await refuse_unresolved(repository, work)
        task = await claim.refresh()
        start = await read_start(repository, work.start)
        parted = await waiting_tests.part_from_tests(repository, start, work.head)
        own_flags = await waiting_tests.flags_on_edits(repository, task, work, parted.edited, base.gates)
        earlier_flags = [flag for tests in task.waiting_tests if tests.task in start.authors for flag in tests.flags]
        whole, carried = Work(start.landed, work.head), Carried(start.authors, (*earlier_flags, *own_flags))
        if await self.may_land_as_submitted(work):
            return whole, carried
        writes_tests = task.tests_first and await worktree.has_work()
        if task.tests_due or not (start.authors or writes_tests):
            await self._pass(whole.head, base, base.gates.when("teammate_idle"))
            return whole, carried

        failure = await self._failure_of(whole, base)
        if failure is None:
            return whole, carried
        alone = Work(start.landed, await commit_work(repository, parted.own, [work.head], "Part", start=start.landed))
        if writes_tests:
            if start.authors and not parted.edited:
                failure = await self._failure_of(alone, base)
            if failure:
                await self._complete_by_leaving(worktree, base, start, own_flags, failure)
                return None
        claim.log(f"the tests of {several(start.authors)} do not pass yet, so they wait for later work")
        await self._leave_edits(base, start, parted, own_flags)
        await worktree.change_to(alone)
        await saving.save(claim, finished=True)
        await self._pass(worktree.journal.head, base, base.gates.when("teammate_idle"))
        return worktree.journal.work, NO_TESTS

    async def _pass(self, commit: str, base: Base, gates: list[Gate]) -> None:
        if gates:
            checking = self._gatekeeper.check_with_a_retry(commit, base.gates, gates, self._claim.task)
            await self._claim.unless_interrupted(checking)

    async def _failure_of(self, work: Work, base: Base) -> Refused | None:
        """A failure is expected, and a flake only makes the tests wait for one more task. So there is no retry."""
        task, config = self._claim.task, base.gates
        gates = list(dict.fromkeys([*config.when("teammate_idle"), *config.when("task_completed", task.gates)]))
        try:
            await refuse_unresolved(self._repository, work)
            await self._claim.unless_interrupted(self._gatekeeper.check(work.head, config, gates, task), finished=True)
        except (GateFailed, Unresolved) as failure:
            return failure
        return None

    async def _complete_by_leaving(
        self, worktree: Worktree, base: Base, start: Start, flags: list[views.Flag], failure: Refused
    ) -> None:
        """Raises `failure` if later work is not what the tests lack."""
        claim, journal = self._claim, worktree.journal
        if isinstance(failure, GateFailed) and failure.gate is base.gates.setup:
            raise failure
        try:
            await self._leave(base, start, await self._repository.tree(journal.head), flags, completes=True)
        except Refused as refusal:
            raise failure if refusal.code == "gate_failed" else refusal from None
        claim.log(f"completed, and its tests will land with the work that makes them pass\n{failure.message}")
        journal.pushed = journal.head  # All of the work is on the tests' branch, so none needs a checkpoint.
        await claim.workspace.checkpoints.remove_branches(claim.task, journal.head)

    async def _leave_edits(self, base: Base, start: Start, parted: Parted, flags: list[views.Flag]) -> None:
        if parted.tests != await self._repository.tree(start.with_tests):
            await self._leave(base, start, parted.tests, flags, completes=False)

    async def _leave(self, base: Base, start: Start, tree: str, flags: list[views.Flag], *, completes: bool) -> None:
        """The tests go to the main remote, whichever takes checkpoints, since any host may go on with them."""
        claim, repository, task = self._claim, self._repository, self._claim.task
        commit = await commit_work(repository, tree, [start.with_tests], f"Tests of {task.id}", start=start.landed)
        search = SecretSearch(repository, claim.client.secrets, task.id, start.with_tests, task.passed_secrets)
        await search.check_commit(commit)
        branch = f"{waiting_tests.tests_branches(claim.client.team)}{task.id}-{commit[:10]}"
        await push_work(
            repository, repository.remote, branch, Work(start.landed, commit), cover_ci=holds_ci(base.gates)
        )
        files = recorded_paths((await diff(repository, start.with_tests, commit)).paths)
        edits = () if completes else tuple(id for id in start.authors if id != task.id)
        replaced = task.left_tests
        all_flags = (*flags, *(replaced.flags if replaced else ()))
        tests = views.LeftTests(
            task.id, repository.id, base.name, start.landed, commit, branch, files, edits, all_flags
        )
        try:
            claim.task = await claim.client.call(LeaveTests(task.id, tests, completes, claim.epoch))
        except Refused as refusal:
            if refusal.code == "gate_failed":
                await repository.delete(repository.remote, [branch])
            raise
        if replaced and replaced.task in start.authors and replaced.branch != branch:
            await repository.delete(repository.remote, [replaced.branch])
