"""A worker's whole shift: join, check that it can work, then claim, work and wait until it is time to stop."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Struct

from nightcrew._host.home import Home
from nightcrew._host.sleep import why_it_may_sleep
from nightcrew._protocol import commands as c, limits, views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.workers import work
from nightcrew._transport.cancellation import run_unless_set, stop
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._hooks.launcher import write_launcher
from nightcrew_agents._runtimes.login_files import login_files, settings_with_logins
from nightcrew_agents._runtimes.unattended.runner import Runner
from nightcrew_agents._worker import preflight
from nightcrew_agents._worker.claim import Claim
from nightcrew_agents._worker.client import WorkerClient
from nightcrew_agents._worker.forge_follower import ForgeFollower
from nightcrew_agents._worker.jobs.job import Job, JobResult
from nightcrew_agents._worker.jobs.obstacles import machine_fault
from nightcrew_agents._worker.jobs.review import ReviewJob
from nightcrew_agents._worker.offers import Offers
from nightcrew_agents._worker.options import Options
from nightcrew_agents._worker.runs.other_code import remove_abandoned_copies
from nightcrew_agents._worker.runs.refused_commands import clear_what_is_allowed, report_refusals
from nightcrew_agents._worker.setbacks import Setbacks
from nightcrew_agents._worker.spent_tests import SpentTests
from nightcrew_agents._worker.stamps import stamps_of
from nightcrew_agents._worker.suspect_tasks import SuspectTasks
from nightcrew_agents._worker.workspace import Workspace
from nightcrew_agents._worktrees.tidying import keep_tidy

VARIABLES_CHANGED = "its variables have changed"  # A service then begins a new shift.

_DISK_FAULTS = ("storage_full", "os_error")  # of the hub's disk or this machine's; the worker rests and goes on
_HOUSEKEEPING_EVERY_S = 60.0
_PASSED_OVER_MAX = 200
_LAST_POLL_S = 120.0
_LOOK_AT_THE_LOGIN_EVERY_S = 2.0
_WHY_STOPPED = {"paused": "The team is paused.", "budget": "The budget is spent."}


class Summary(Struct):
    name: str = ""
    completed: list[str] = []
    failed: list[str] = []  # once for each attempt
    stopped_because: str = ""


async def work_shift(home: Home, options: Options, write_log: Callable[[str], None]) -> Summary:
    runner, repositories, team = await preflight.check_options(options)
    shift = Shift(WorkerClient(home, team, write_log), options, runner, repositories)
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, shift.quit, "it was told to stop")
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup has it ignored
        loop.add_signal_handler(signal.SIGHUP, shift.hang_up)
    return await shift.run()


class Shift:
    def __init__(self, client: WorkerClient, options: Options, runner: Runner, repositories: list[Repository]) -> None:
        self._client, self._options, self._runner, self._repositories = client, options, runner, repositories
        self._join = c.Join(options.name, options.runtime, options.roles, works_in=tuple(r.id for r in repositories))
        self._workspaces: dict[str, Workspace] = {}  # by repository
        self._notices = client.notices("tasks", "leases", "roster")
        self._offers = Offers(client)
        self._setbacks = Setbacks(client, options)
        self._suspects = SuspectTasks()
        self._spent_tests = SpentTests(client)
        self._summary = Summary()
        self._claim: Claim | None = None
        self._waiting_for_signature: list[str] = []  # finished tasks, which must not keep the worker from the others
        self._why_cut_off = ""  # set if the shift is ending, and nobody meant it to
        self._housekeeping_at = 0.0
        self._why_idle = ""  # as last logged
        self._forges: list[ForgeFollower] = []
        self._has_polled_since_last_task = False
        self._must_hurry = asyncio.Event()  # Somebody is waiting for the worker to stop.
        self._variables_stamps = stamps_of([client.home.service_variables_file])

    async def run(self) -> Summary:
        client = self._client
        clock = asyncio.create_task(self._watch_the_clock())
        tidying = asyncio.create_task(keep_tidy(client.home))
        try:
            await self._join_the_team()
            with self._notices:
                await self._get_ready()
                await self._work_until_quitting()
            await run_unless_set(self._must_hurry, self._publish_before_leaving())
        except Exception as error:  # A service that has been told to stop must not rest and try again.
            if not (client.quitting.is_set() and (self._options.is_service or isinstance(error, Unreachable))):
                raise
        finally:
            await stop(clock)
            await stop(tidying)
            await client.leave(why_cut_off=self._why_cut_off)
        return self._summary

    # Starting

    async def _join_the_team(self) -> None:
        client, options = self._client, self._options
        write_launcher(client.home)
        until_ms = None if options.until is None else int(options.until * 1000)
        client.update_duty(hours=str(options.hours) if options.hours else None, until=until_ms)
        await client.join(self._join)
        self._summary.name = client.name
        folders = ", ".join(str(repository.root) for repository in self._repositories)
        client.log(f"{client.name} is working for {client.team} in {folders}.")

    async def _get_ready(self) -> None:
        while not self._client.quitting.is_set():
            try:
                await self._check_readiness()
                return
            except Refused as refusal:
                if not self._options.is_service:
                    raise
                self._setbacks.after_a_failed_start(refusal)
            self._report_confinement()
            self._client.update_duty(checking=False)  # No task is to be left for this worker meanwhile.
            await self._rest_as_a_service()
            self._client.update_duty(checking=True)

    async def _check_readiness(self) -> None:
        client = self._client
        if self._options.is_service:
            await preflight.check_program(client, self._runner)
        await run_unless_set(client.quitting, preflight.check_login(client, self._options, self._runner))
        await clear_what_is_allowed(client, self._options.runtime, self._options.choices)
        for repository in self._repositories[len(self._forges) :]:  # An earlier try may have opened the first few.
            await run_unless_set(client.quitting, self._open(repository))

    async def _open(self, repository: Repository) -> None:
        workspace = await preflight.open_workspace(self._client, self._options, repository)
        self._workspaces[repository.id] = workspace
        await preflight.check_sandbox(workspace, self._runner)
        self._report_confinement()
        await self._offers.add(workspace)
        self._forges.append(ForgeFollower(workspace))

    def _report_confinement(self) -> None:
        reasons = dict.fromkeys(workspace.confinement.why_unconfined for workspace in self._workspaces.values())
        self._client.update_duty(unconfined="; ".join(filter(None, reasons))[:400])

    # Working

    async def _work_until_quitting(self) -> None:
        following = [asyncio.create_task(forge.run()) for forge in self._forges]
        try:
            while not self._client.quitting.is_set():
                await self._step()
        except Refused as refusal:  # Unlike a refusal at the start, this comes when nobody is watching.
            if not self._client.quitting.is_set():
                self._why_cut_off = f"it stopped on an error: {refusal.message}"
            raise
        finally:
            await stop(*following)

    async def _step(self) -> None:
        try:
            await self._do_housekeeping()
            wait_s = await self._look_and_work()
        except Refused as refusal:
            if refusal.code in _DISK_FAULTS:
                await self._setbacks.after_fault(self._repositories[0].id, refusal)
            elif refusal.details.get("session") == "replaced":
                self._client.log(f"{refusal.message} Joining again.")
                await self._client.join(self._join)
            else:
                raise
        except OSError as error:
            await self._setbacks.after_fault(self._repositories[0].id, machine_fault(error))
        else:
            if wait_s and not self._client.quitting.is_set():
                await self._notices.wait(wait_s)

    async def _do_housekeeping(self) -> None:
        if time.monotonic() - self._housekeeping_at <= _HOUSEKEEPING_EVERY_S:
            return
        self._housekeeping_at = time.monotonic()
        self._client.update_duty(sleeps=(await asyncio.to_thread(why_it_may_sleep))[:400])
        for repository_id, workspace in self._workspaces.items():
            await workspace.checkpoints.salvage()
            await run_unless_set(self._client.quitting, self._offers.health[repository_id].report_merges())
        await run_unless_set(self._client.quitting, self._spent_tests.remove_when_due(self._repositories))
        await asyncio.to_thread(remove_abandoned_copies, self._client.home)

    async def _look_and_work(self) -> float:
        """Do at most one task. Gives how long to wait for a notice before looking again."""
        client = self._client
        self._report_confinement()
        await client.renew_watch(self._notices)
        outlook = await client.call(work.LookForWork())
        wait_s = min(limits.WATCH_MS / 2000, (outlook.look_again_ms or limits.WATCH_MS) / 1000)
        resting_s = self._setbacks.resting_until - time.time()
        if resting_s <= 0:
            self._setbacks.end_the_rest()
        if outlook.stopped == "shutdown":
            await self._shut_down()
        elif self._options.is_service and self._variables_have_changed():
            self.quit(VARIABLES_CHANGED)
        elif self._options.drain and outlook.stopped == "budget":
            self.quit("the budget is spent", ends_the_night=True)
        elif self._options.drain and not (outlook.lines or outlook.more_coming):
            await self._quit_unless_a_forge_may_have_work()
            return 0
        elif resting_s > 0:
            return min(wait_s, resting_s)
        elif outlook.stopped or not self._is_within_hours():
            if not outlook.stopped:  # A base's fault should be known, and its mending too, before the hours begin.
                in_doubt = [base for base in outlook.lines if self._offers.is_in_doubt(base)]
                await run_unless_set(client.quitting, self._offers.refresh(in_doubt))
            self._idle(_WHY_STOPPED.get(outlook.stopped, "It is outside its hours."))
        elif task := await self._try_to_claim(outlook.lines):
            await self._work_on(task)
            return 0
        else:
            self._idle("Waiting for work.")
        return wait_s

    async def _quit_unless_a_forge_may_have_work(self) -> None:
        """That poll also opens the pull requests of the night that has just ended."""
        forges = [forge for forge in self._forges if forge.is_wanted]
        if self._has_polled_since_last_task or not forges:
            self.quit("no task is left")
            return
        self._has_polled_since_last_task = True
        for forge in forges:
            await run_unless_set(self._client.quitting, forge.poll(is_last=True))

    def _idle(self, why: str) -> None:
        self._client.set_activity("idle")
        self._client.update_duty(checking=False)
        if why != self._why_idle:
            self._client.log(why)
        self._why_idle = why

    async def _try_to_claim(self, bases_with_tasks: list[work.BaseBranch]) -> views.Task | None:
        """With --drain, if only a base's fault keeps the worker from the remaining tasks, this raises that fault."""
        quitting = self._client.quitting
        if not (bases_with_tasks and await run_unless_set(quitting, self._offers.refresh(bases_with_tasks))):
            return None
        try:
            task = await self._claim_next()
        except Refused as refusal:
            if refusal.code != "nothing_ready":
                raise
            faults = self._offers.faults(bases_with_tasks)
            if self._options.drain and faults and not refusal.details["in_progress"]:
                raise faults[0] from None
            return None
        self._offers.note_claim()
        return task

    async def _claim_next(self) -> views.Task:
        if pass_over := (*self._waiting_for_signature, *self._suspects.to_pass_over)[-_PASSED_OVER_MAX:]:
            try:
                return await self._client.call(work.ClaimWork(self._offers.bases, pass_over))
            except Refused:  # No other task is ready, or the hub is too old to pass any over. Each gets another turn.
                self._suspects.to_pass_over.clear()
                self._waiting_for_signature.clear()
        return await self._client.call(work.ClaimWork(self._offers.bases))

    async def _work_on(self, task: views.Task) -> None:
        client = self._client
        workspace = self._workspaces[task.repo or self._repositories[0].id]
        try:
            self._claim = claim = Claim(workspace, task, is_last_try=self._suspects.is_last_try(task.id))
        except OSError:  # The transcript cannot be written.
            await client.call(c.ReleaseTask(task.id, epoch=task.epoch))
            raise
        if client.quitting.is_set():
            claim.interrupt(self._summary.stopped_because)
        client.set_activity("working")
        client.update_duty(checking=False)
        self._why_idle = ""
        self._has_polled_since_last_task = False
        claim.log(f"claimed: {task.title}")
        began_at = time.time()
        try:
            result = await self._do_job(claim)
        finally:
            self._claim = None
        await self._learn_from(result, task.id, workspace.repository.id, began_at)

    async def _do_job(self, claim: Claim) -> JobResult:
        if claim.task.planning:
            from nightcrew_agents._worker.jobs.planning import PlanningJob  # It brings in all that reads plans.

            return await PlanningJob(claim, self._runner).run()
        job = ReviewJob if claim.task.awaits_review else Job
        return await job(claim, self._runner).run()

    async def _learn_from(self, result: JobResult, task_id: str, repository_id: str, began_at: float) -> None:
        if result.fault or result.kind == "failed":  # The cause may lie outside the task, and would spoil the next too.
            self._offers.health[repository_id].doubt_verdicts(before=began_at)
        if result.kind == "completed":
            self._summary.completed.append(task_id)
            self._waiting_for_signature.clear()
            await self._setbacks.after_completing(repository_id)
        elif result.kind == "failed":
            self._summary.failed.append(task_id)
        elif result.fault:
            if result.fault.code == "signing_failed":
                self._waiting_for_signature.append(task_id)
            await self._setbacks.after_fault(repository_id, result.fault)
        if result.last_run:
            self._suspects.record(task_id, result.last_run)
            await report_refusals(self._client, self._options.runtime, task_id, result.last_run)
            await self._setbacks.after_run(result.last_run, task_id)
            if self._options.is_service and result.last_run.kind in ("bad_login", "needs_person"):
                await self._rest_as_a_service()

    async def _rest_as_a_service(self) -> None:
        """Stay a member and do nothing, until the rest is over or somebody has changed the login or the variables."""
        client, runtime = self._client, self._options.runtime
        files = [*login_files(runtime), *settings_with_logins(runtime)]
        stamps = stamps_of(files)
        while time.time() < self._setbacks.resting_until and stamps == stamps_of(files):
            if self._variables_have_changed():
                self.quit(VARIABLES_CHANGED)
            if client.quitting.is_set():
                return
            await client.renew_watch(self._notices)
            if (await client.call(work.LookForWork())).stopped == "shutdown":
                await self._shut_down()
                return
            await self._notices.wait(_LOOK_AT_THE_LOGIN_EVERY_S)
        self._setbacks.end_the_rest()

    def _variables_have_changed(self) -> bool:
        return self._variables_stamps != stamps_of([self._client.home.service_variables_file])

    # Stopping

    async def _shut_down(self) -> None:
        await self._client.call(c.AnswerShutdown(True))
        self.quit("it was asked to shut down")

    async def _publish_before_leaving(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_POLL_S):
                for forge in self._forges:
                    if forge.is_wanted and not self._must_hurry.is_set():
                        await forge.poll(is_last=True, is_leaving=True)

    def quit(self, why: str, *, ends_the_night: bool = False) -> None:
        """If that ends the night's work while tasks are left, the worker still opens the night's pull requests."""
        if not ends_the_night:
            self._must_hurry.set()
        if self._summary.stopped_because in ("", VARIABLES_CHANGED):
            self._summary.stopped_because = why
        self._client.quitting.set()
        self._notices.wake()
        for repository in self._repositories:
            repository.hurry()
        if self._claim:
            self._claim.interrupt(why)

    def hang_up(self) -> None:
        if not self._client.quitting.is_set():
            self._why_cut_off = "its terminal closed"
        self.quit("its terminal closed")

    async def _watch_the_clock(self) -> None:
        """This reads the wall clock in short steps, since a timer stands still while the machine sleeps."""
        until = self._options.until
        while until is not None or self._options.hours:
            if until is not None and time.time() >= until:
                self.quit("its time was up", ends_the_night=True)
            if self._claim and not self._is_within_hours():
                self._claim.interrupt("its hours were over")
            await asyncio.sleep(0.5)

    def _is_within_hours(self) -> bool:
        return self._options.hours is None or self._options.hours.include(datetime.now(UTC))
