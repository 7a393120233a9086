"""One claim from start to end: worktree, set-up, run, checkpoint, gates, landing.

However a job ends, the work is saved first and the hub is told second, so that the next claim can go on from the work.
"""

import asyncio
import contextlib
import dataclasses
import functools
from typing import Literal, NamedTuple

from nightcrew._protocol import commands as c, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.waiting_tests import ReportTestsLanded
from nightcrew._transport.cancellation import stop
from nightcrew_agents._git.landed.bases import Base
from nightcrew_agents._git.running.errors import GitFailed
from nightcrew_agents._git.tasks.resuming import work_so_far
from nightcrew_agents._git.tasks.waiting_tests import Carried
from nightcrew_agents._git.tasks.work import Work
from nightcrew_agents._landing.lander import Lander
from nightcrew_agents._landing.pushing import landed_unknown_to_hub
from nightcrew_agents._landing.refusals import Conflict, LeftWaiting
from nightcrew_agents._runtimes.unattended.runner import Outcome, Runner
from nightcrew_agents._worker.claim import Claim, Failed, Released
from nightcrew_agents._worker.jobs import saving
from nightcrew_agents._worker.jobs.carrying import Carrier, has_tests_that_may_fail
from nightcrew_agents._worker.jobs.landing import ClaimRequester
from nightcrew_agents._worker.jobs.obstacles import Obstacle, classify_obstacle, setup_fault
from nightcrew_agents._worker.jobs.prerequisites import (
    require_dependencies,
    require_peoples_commits,
    require_profile,
    require_tests,
)
from nightcrew_agents._worker.jobs.refused_hosts import ask_for_refused_hosts
from nightcrew_agents._worker.jobs.secret_feedback import feedback_on_secrets, is_feedback_due
from nightcrew_agents._worker.runs.judging import fail_if_a_change_was_due, judge_run
from nightcrew_agents._worker.runs.prompt import describe_conflicts
from nightcrew_agents._worker.runs.run_once import drop_hub_messages, run_once
from nightcrew_agents._worker.runs.run_profile import RunProfile
from nightcrew_agents._worker.runs.run_spec import run_spec
from nightcrew_agents._worker.runs.voices import paragraphs
from nightcrew_agents._worktrees.left_out import forget_reproduced_files
from nightcrew_agents._worktrees.recording import start_recording
from nightcrew_agents._worktrees.warm import WarmWorktree
from nightcrew_agents._worktrees.worktree import Worktree

_CONFLICTS_MAX = 3  # in one claim; a conflict is nobody's failure, so these cost no attempt


class JobResult(NamedTuple):
    kind: Literal["completed", "failed", "released"]
    last_run: Outcome | None
    fault: Refused | None = None  # of git or the machine, which the next task would meet too


class Job:
    """A step that cannot go on raises an `Obstacle` or an `OSError`, and `run` then gives the claim up."""

    def __init__(self, claim: Claim, runner: Runner) -> None:
        self._claim, self._runner, self._client, self._workspace = claim, runner, claim.client, claim.workspace
        self._last_run: Outcome | None = None
        self._ready_to_land = False  # A run, on this claim or an earlier one, has finished the work.
        self._is_set_up = False
        self._setup_failure = ""  # for the run to mend
        self._checker = dataclasses.replace(
            claim.workspace.checker(claim.task), on_line=claim.transcript.write, before_removal=self._learn_from_check
        )
        self._lander = Lander(ClaimRequester(claim), self._checker)
        self._gatekeeper = self._lander.gatekeeper
        self._carrier = Carrier(claim, self._gatekeeper)

    async def run(self) -> JobResult:
        claim = self._claim
        watching = asyncio.create_task(claim.watch())
        try:
            await self._complete_task()
            return JobResult("completed", self._last_run)
        except LeftWaiting as waiting:
            claim.log(str(waiting))
            return JobResult("released", self._last_run)
        except (Released, Failed, Refused, OSError) as error:
            obstacle = await classify_obstacle(claim, error)
            obstacle = await ask_for_refused_hosts(claim, self._checker.sandbox, obstacle, finished=self._ready_to_land)
            return await self._give_up(obstacle)
        finally:
            await stop(watching)
            if claim.worktree:
                await saving.put_away(claim, claim.worktree)
            claim.transcript.close()

    async def _complete_task(self) -> None:
        claim, workspace, task = self._claim, self._workspace, self._claim.task
        if task.landing and await self._lander.settle(task.landing):  # An earlier claim ended while it was landing.
            return self._log_landing(task.landing)
        base = await workspace.read_base(task.base)
        await workspace.checkpoints.kept_folders.report_forgotten(task)
        if commit := await landed_unknown_to_hub(workspace.repository, base, task):
            claim.log(f"its work is on {base.landed_branch} already, so it is not done again")
            return self._log_landing(await self._lander.acknowledge(task, base, commit))

        await require_dependencies(claim)
        await require_peoples_commits(claim)
        await require_tests(claim)
        worktree = await self._open_worktree(base)
        if worktree is None:
            await self._client.call(c.CompleteTask(claim.id, "Nothing was left to do.", claim.epoch, tuple(task.gates)))
            return claim.log("completed, as nothing was left to do")
        profile = await require_profile(claim, worktree, base)
        if not (self._ready_to_land and task.submitted):  # Work that only has to land is set up where it is checked.
            await self._set_up(worktree, base)
        await workspace.checkpoints.kept_folders.carry_into(worktree, task)
        return await self._run_and_land(worktree, base, profile)

    async def _open_worktree(self, base: Base) -> WarmWorktree | None:
        """A worktree with the work so far on top of all that has landed. None for a repair that is no longer needed."""
        claim, workspace, task = self._claim, self._workspace, self._claim.task
        earlier = await workspace.checkpoints.find_earlier_work(task)
        so_far = await work_so_far(workspace.repository, task, base, earlier)
        if so_far is None:
            return None
        # An approval is of that very commit, and the queue merges it as it is.
        if not await self._carrier.may_land_as_submitted(so_far):
            so_far = await self._carrier.moved_onto(so_far, base.start, f"Resume {task.id}")
        claim.worktree = worktree = await workspace.create_worktree(task, so_far, base.gates)
        if earlier and task.checkpoint and task.checkpoint.finished and task.checkpoint.commit == earlier:
            has_finished_work = await workspace.repository.contains(so_far.head, earlier)
            self._ready_to_land = has_finished_work and not await describe_conflicts(worktree)
        elif task.revision and task.revision.source and not (earlier or task.attempts):
            self._ready_to_land = not await describe_conflicts(worktree)  # People's commits need no run otherwise.
        claim.log(f"working in {worktree.path}{', from earlier work' if earlier else ''}")
        return worktree

    async def _set_up(self, worktree: WarmWorktree, base: Base) -> None:
        """If set-up fails on earlier work, waiting tests or a base that this task fixes, the run is to mend it."""
        claim = self._claim
        self._is_set_up = True
        try:
            setting_up = self._checker.set_up(worktree, base.gates, claim.task)
            await claim.unless_interrupted(setting_up, finished=self._ready_to_land)
        except Refused as refusal:
            if not (claim.task.fixes_base or claim.task.waiting_tests or await worktree.has_work()):
                raise setup_fault(refusal) from None
            self._setup_failure = refusal.message
            self._ready_to_land = False

    async def _run_and_land(self, worktree: WarmWorktree, base: Base, profile: RunProfile) -> None:
        """If the work conflicts with what has landed meanwhile, another run resolves the conflict."""
        claim = self._claim
        for _ in range(_CONFLICTS_MAX):
            if not self._ready_to_land:
                if not self._is_set_up:
                    await self._set_up(worktree, base)
                outcome = await self._run_agent(worktree, base, profile)
                await self._accept_run(worktree, base, outcome)
                if is_feedback_due(claim, worktree):
                    self._ready_to_land = False
                    await self._accept_run(worktree, base, await self._run_agent(worktree, base, profile))
            if not (claim.task.repair or claim.task.left_tests or await worktree.has_work()):
                fail_if_a_change_was_due(claim.task, worktree, profile)
            chosen = await self._carrier.choose_what_lands(worktree, base)
            if chosen is None:  # The task has completed by leaving its tests.
                return None
            try:
                return await self._land(worktree, base, *chosen)
            except Conflict as conflict:
                self._ready_to_land = False
                await self._carrier.rebuild(worktree, conflict.start)
                claim.log(await describe_conflicts(worktree) or conflict.message)
        raise Failed(await describe_conflicts(worktree) or "Other work kept landing that conflicts with this task's.")

    async def _run_agent(self, worktree: Worktree, base: Base, profile: RunProfile) -> Outcome:
        """One run. Its work is saved before, during and after it."""
        claim = self._claim
        await start_recording(worktree)
        await saving.publish(claim, worktree)
        secrets = feedback_on_secrets(claim, worktree)
        findings = paragraphs(
            await describe_conflicts(worktree),
            await self._carrier.describe_conflicts(worktree),
            self._setup_failure,
            secrets,
        )
        await drop_hub_messages(self._client)
        async with saving.periodically(claim, worktree):
            make_spec = functools.partial(run_spec, claim, worktree, base, profile, findings)
            outcome = await run_once(claim, self._runner, self._checker.sandbox, worktree, base, make_spec)
            self._last_run = outcome
        try:
            await saving.save(claim, last=True)
        except OSError:
            if worktree.path.exists():
                raise
            raise Failed("The run deleted its own worktree.") from None
        await claim.report_runs()
        return outcome

    async def _accept_run(self, worktree: Worktree, base: Base, outcome: Outcome) -> None:
        """Mark the work as ready to land, if the run finished the task and the `teammate_idle` gates pass."""
        claim = self._claim
        await judge_run(claim, outcome)
        gates = [] if has_tests_that_may_fail(claim.task) else base.gates.when("teammate_idle")  # `Carrier` runs them.
        await claim.unless_interrupted(self._gatekeeper.run_with_a_retry(worktree, base.gates, gates, claim.task))
        self._ready_to_land = True
        await saving.save(claim, finished=True)

    async def _land(self, worktree: Worktree, base: Base, finished: Work, carried: Carried) -> None:
        task, repository = self._claim.task, self._workspace.repository
        if not task.repair and await repository.tree(finished.head) == await repository.tree(finished.start):
            await self._complete_without_landing(worktree, base, finished.start, carried)
            return
        landing = await self._lander.land(task, base, finished, carried=carried)
        if landing is None:  # Other tasks have made the same changes.
            base = await self._workspace.read_base(base.name)
            await self._complete_without_landing(worktree, base, base.start, carried)
        else:
            worktree.journal.pushed = worktree.journal.head  # All of the work has landed, so none needs a checkpoint.
            self._log_landing(landing)

    async def _complete_without_landing(self, worktree: Worktree, base: Base, commit: str, carried: Carried) -> None:
        claim, task = self._claim, self._claim.task
        gates = base.gates.when("task_completed", task.gates)
        if gates:
            await claim.unless_interrupted(self._gatekeeper.check_with_a_retry(commit, base.gates, gates, task))
        if carried.authors:
            await self._client.call(ReportTestsLanded(claim.id, carried.authors, claim.epoch))
        await self._client.call(c.CompleteTask(claim.id, task.summary, claim.epoch, tuple(task.gates)))
        claim.log("completed, with nothing to land")
        await self._workspace.checkpoints.remove_branches(task, worktree.journal.head)

    async def _give_up(self, obstacle: Obstacle) -> JobResult:
        claim = self._claim
        fault = obstacle if isinstance(obstacle, Refused) else None
        finished = obstacle.finished if isinstance(obstacle, Released) else fault is not None and self._ready_to_land
        with contextlib.suppress(GitFailed, OSError):
            await saving.save(claim, last=True, finished=finished)
        await claim.report_runs()
        try:
            if isinstance(obstacle, Failed):
                await claim.fail(str(obstacle))
                return JobResult("failed", self._last_run)
            await claim.release(obstacle.reason if isinstance(obstacle, Released) else obstacle.message)
        except Refused:
            await saving.account_for_lost_claim(claim)
        return JobResult("released", self._last_run, fault)

    def _log_landing(self, landing: views.Landing) -> None:
        self._claim.log(f"landed on {landing.branch} as {landing.commit[:10]}")

    def _learn_from_check(self, checked: Worktree) -> None:
        """Files that set-up and the gates made again in a clean worktree need not be kept from the task's."""
        if self._claim.worktree:
            forget_reproduced_files(self._claim.worktree, checked.path)
