"""One team in a running coordinator: its commit loop, its sweep, and the notices that follow each commit."""

import asyncio
import contextlib
import time

from nightcrew._core.engine.decision import Unfinished
from nightcrew._core.engine.ledger import Batch, Done, Ledger, Outcome, Submission
from nightcrew._core.reports.forecast import sleep_warning
from nightcrew._core.state.apply import apply_sign_of_life
from nightcrew._core.state.authors import is_person
from nightcrew._core.state.presence import beat_interval_ms, drop_future_signs_of_life, listen_afresh
from nightcrew._core.state.team import State
from nightcrew._core.team import TEAM
from nightcrew._host.sleep import why_it_may_sleep
from nightcrew._protocol import commands as c, events as ev, limits
from nightcrew._protocol.clocks import HubTime
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import forecasts, run_output
from nightcrew._service.commit_loop import CommitLoop, Unanswerable, own_submission
from nightcrew._service.context import CoordinatorContext
from nightcrew._service.notices import Notices
from nightcrew._service.recall import Recall
from nightcrew._service.snapshotter import Snapshotter
from nightcrew._store.history import History
from nightcrew._store.liveness import LivenessStore
from nightcrew._store.log import Log
from nightcrew._store.output import Output
from nightcrew._transport.cancellation import run_together
from nightcrew._transport.pace import IDLE_INTERVAL_S

# A gap in contact with the broker is tolerated for two beats, within these bounds. After a longer one, every agent and
# lease gets its full time again.
_GAP_MS_MIN, _GAP_MS_MAX = 750, 5000
_SWEEP_S = 0.9 * IDLE_INTERVAL_S  # so that every idle tick has a sweep
_SEARCH_PAUSE_S = 0.02  # between the steps of a long search, for other commands, heartbeats and the term


class TeamLoop(CommitLoop[State]):
    def __init__(self, name: str, uid: str, context: CoordinatorContext) -> None:
        log = Log(context.store, name, uid)
        super().__init__(f"Team {name}", log, context, lambda: Ledger(TEAM, State(name, uid)))
        self.team, self.uid, self._context = name, uid, context
        self._liveness = LivenessStore(context.store, name)
        self._output = Output(context.store, name)
        self.recall = Recall(
            log, History(context.index_file(uid), log), lambda name: is_person(self.ledger.state, name)
        )
        self._snapshotter = Snapshotter(context.store, name, log)
        self._notices = Notices(name, context)
        # The context's tuples of people and of revoked hosts that were last applied, compared by identity.
        self._enrolled: object = None
        self._revoked_applied: object = None
        self._ticked = asyncio.Event()
        self._swept_at = 0.0
        self._searching = asyncio.Lock()

    async def serve(self) -> None:
        await run_together(self.run(), self.recall.history.run(), self._snapshotter.run(), self._run_housekeeping())

    def may_decide(self, submission: Submission) -> bool:
        if submission.caller.host in self._context.revoked:
            return False
        return self._context.broker_is_responsive() or not isinstance(submission.command, c.Sweep)

    def why_no_writes(self) -> Refused | None:
        return self._context.check_disk_space()

    async def load_snapshot(self) -> Ledger[State] | None:
        return await self._snapshotter.latest()

    def between_batches(self) -> None:
        if not self.why_no_writes():
            self._snapshotter.offer(self.ledger)

    async def on_caught_up(self) -> None:
        self.recall.history.note(self.ledger.seq)

    def on_restored(self) -> None:
        self._enrolled = self._revoked_applied = None
        self.recall.history.start_afresh()

    def last_ids(self) -> tuple[int, int]:
        return len(self.ledger.state.board.tasks), self.ledger.state.last_lesson

    async def on_takeover(self) -> None:
        await self._liveness.create()
        await self._output.create()  # Now, since a cluster can make no stream while one of its nodes is away.
        state = self.ledger.state
        for record in await self._liveness.load(state.leases):
            apply_sign_of_life(state, record)
        drop_future_signs_of_life(state, self.clock.now(self.ledger.at))
        self._compare_with_the_clock()
        self._extend_deadlines()
        self._notices.after_a_gap()

    def _compare_with_the_clock(self) -> None:
        wall = self._context.clock.now()
        ahead_ms = self.clock.now(self.ledger.at) - wall
        self.ledger.state.ahead_of_the_clock = HubTime(wall, ahead_ms) if ahead_ms > limits.CLOCK_AHEAD_MS_MAX else None

    def _extend_deadlines(self) -> None:
        state = self.ledger.state
        listen_afresh(state, self.clock.now(self.ledger.at))
        for _, id in state.leases.by_deadline:
            self._liveness.note_lease(id, state.leases.live[id])

    def tick(self, gap_ms: float) -> None:
        """The coordinator has just heard from the broker, after `gap_ms` in which it may have missed heartbeats."""
        if gap_ms > min(max(2 * beat_interval_ms(self.ledger.state), _GAP_MS_MIN), _GAP_MS_MAX):
            self._extend_deadlines()
        self._compare_with_the_clock()
        if self._needs_quick_ticks():
            self._context.pace.note_activity()
        self._ticked.set()

    def _needs_quick_ticks(self) -> bool:
        state = self.ledger.state
        soon_ms = 2000 * IDLE_INTERVAL_S
        due = state.leases.by_deadline
        return beat_interval_ms(state) < soon_ms or bool(due and due[0][0] < self.clock.now() + soon_ms)

    async def _run_housekeeping(self) -> None:
        while True:
            await self._ticked.wait()
            self._ticked.clear()
            if not self.serving:
                continue
            await self._liveness.flush()
            with contextlib.suppress(Unanswerable):
                await self.shut_out()
                while self._sweep_is_due() and await self._sweep():
                    self._swept_at = 0.0

    async def shut_out(self) -> None:
        """End what revoked hosts' agents hold. The hub's log alone drives this, so a successor finishes the job."""
        while (revoked := self._context.revoked) and revoked is not self._revoked_applied:
            outcome = await self.submit(own_submission(c.ShutOut(revoked)))
            if not isinstance(outcome, Done):
                return
            if not outcome.result:
                self._revoked_applied = revoked

    def _sweep_is_due(self) -> bool:
        state = self.ledger.state
        if not self._context.broker_is_responsive():
            return False
        expiring = state.leases.by_deadline and state.leases.by_deadline[0][0] <= self.clock.now()
        return bool(expiring) or time.monotonic() - self._swept_at >= min(beat_interval_ms(state) / 1000, _SWEEP_S)

    async def _sweep(self) -> bool:
        self._swept_at = time.monotonic()
        outcome = await self.submit(own_submission(c.Sweep()))
        return isinstance(outcome, Done) and outcome.result

    async def carry_out(self, submission: Submission) -> Outcome:
        """Submit a member's command, with the steps before and after it that need I/O and so are outside the core."""
        command, caller = submission.command, submission.caller
        people = self._context.people_of(self.team)
        if people is not self._enrolled:
            await self.submit(own_submission(c.EnrollPeople(people)))
            self._enrolled = people if all(name in self.ledger.state.members for name in people) else None
        outcome = await self.submit(submission._replace(referred=await self.recall.referred(command)))
        if isinstance(outcome, Unfinished):
            outcome = await self._finish_search(submission)
        if isinstance(outcome, Done):
            if isinstance(command, c.Watch):
                self._notices.watch(caller.host)
            elif isinstance(command, c.Beat):
                self._save_heartbeat(caller.host, command)
            elif isinstance(command, c.TakeLease | c.RenewLeases) and outcome.encoded is None:
                await self._liveness.flush()  # A renewal is written to the bucket alone.
            elif isinstance(command, run_output.WriteOutput):
                return await self._save_output(caller.name, command, outcome.result) or outcome
            elif isinstance(command, run_output.ReadOutput):
                return Done(await self._output.fill(outcome.result))
            elif isinstance(command, forecasts.GetForecast) and (why := await asyncio.to_thread(why_it_may_sleep)):
                outcome.result.warnings.insert(0, sleep_warning("The hub", why))
        return outcome

    async def _finish_search(self, submission: Submission) -> Outcome:
        """Run a command again until its search ends. Searches go one at a time, since each gains from the last."""
        give_up_at = time.monotonic() + limits.RETRY_PATIENCE_S
        async with self._searching:
            while time.monotonic() < give_up_at:
                await asyncio.sleep(_SEARCH_PAUSE_S)
                if not isinstance(outcome := await self.submit(submission), Unfinished):
                    return outcome
        raise Unanswerable

    async def _save_output(self, worker: str, batch: run_output.WriteOutput, uid: str) -> Refused | None:
        if not (refusal := self.why_no_writes()):
            await self._output.append(uid, batch.batch, run_output.Printed(batch.epoch, worker, batch.text, batch.last))
        return refusal

    def _save_heartbeat(self, host: str, beat: c.Beat) -> None:
        members = self.ledger.state.members
        heard = [
            ev.Heard(m.name, m.incarnation, m.last_seen, m.activity, m.limited_until, m.progress_at, m.reach, m.duty)
            for pulse in beat.agents
            if (m := members.get(pulse.name)) and m.host == host and m.last_seen and m.lifecycle == "active"
        ]
        if not self.why_no_writes():
            self._liveness.save_heartbeat(host, beat.beater, heard)

    async def committed(self, batch: Batch[State], entry: ev.Entry | None) -> None:
        live = self.ledger.state.leases.live
        for id in _leases_touched(batch):
            self._liveness.note_lease(id, live.get(id))
        if entry:
            self.recall.remember(batch.events, batch.at)
            self.recall.history.note(batch.seq, entry)
            self._context.on_commit(batch)
            self._context.pace.note_activity()
            self._notices.after(batch.events, self.ledger.state, busy=len(batch.records) > 1)


def _leases_touched(batch: Batch[State]) -> list[str]:
    ids = [sign.id for sign in batch.signs_of_life if isinstance(sign, ev.Renewed)]
    for event in batch.events:
        if isinstance(event, ev.LeaseTaken | ev.TaskClaimed) and event.lease:
            ids.append(event.lease.id)
        elif isinstance(event, ev.LeaseNarrowed):
            ids.append(event.id)
        elif isinstance(event, ev.LeasesEnded):
            ids += event.ids
    return ids
