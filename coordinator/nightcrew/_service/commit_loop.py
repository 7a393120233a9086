"""The commit loop of one log: take what is waiting, decide, append once, and only then answer.

Reads and refusals go through the same queue as writes, so none of them can show state that is not yet in the log.

A refusal is not logged, yet it stays final even if two coordinators both believe that they hold the term:

- A coordinator appends an entry, then loads the others' marks of refusals, and only then decides a client's write.
- It saves its own mark, then checks that nobody else has appended since, and only then sends a refusal.

So either the coordinator that would store the write sees the mark, or the one that would refuse it sees the entry.
"""

import asyncio
import logging
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from nightcrew._core.engine.decision import Caller
from nightcrew._core.engine.ledger import Batch, CorruptState, Ledger, Outcome, Repeat, Submission
from nightcrew._protocol import names
from nightcrew._protocol.events import Entry, UnreadableLog
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.stopped import REPAIR_HINT, Reach, left_in_doubt
from nightcrew._protocol.wire import Command
from nightcrew._service.clock import LogClock
from nightcrew._service.context import CoordinatorContext
from nightcrew._service.late_tries import is_a_try_at_a_write, is_refused_write, request_key
from nightcrew._store.log import FenceLost, Log, LogLost, NotStored
from nightcrew._store.reach import ReachNotes, require_reach

S = TypeVar("S")

_BATCH_MAX = 256
_BATCH_S_MAX = 0.1  # the longest that a batch may spend deciding, so that heartbeats and the term get their turn
_QUEUE_MAX = 20_000
_STALE_S = 8.0  # After this long in the queue, a request's client has sent it again, or has given up.
_FOLLOW_EVERY_S = 0.5
_FAULT_PAUSE_S = 1.0
_UNREADABLE_PAUSE_S = 30.0
_LOOK_FOR_REPAIR_EVERY_S = 1.0
_log = logging.getLogger(__name__)


class Unanswerable(Exception):
    """This coordinator cannot say what became of the request. Its client will ask again."""


class _Job(NamedTuple):
    submission: Submission
    outcome: asyncio.Future[Outcome]
    queued_at: float


def _abandon(jobs: Iterable[_Job]) -> None:
    for job in jobs:
        if not job.outcome.done():
            job.outcome.set_exception(Unanswerable())


def own_submission(command: Command[Any]) -> Submission:
    """The coordinator never retries its own commands, so none of them can be too old."""
    caller = Caller("", names.SYSTEM, is_coordinator=True)
    return Submission(os.urandom(8).hex(), sys.maxsize, caller, command, os.urandom(16).hex())


def internal_error() -> Refused:
    return Refused(
        "internal_error",
        "The coordinator failed on this command, and changed nothing.",
        "This is a fault in nightcrew. logs/coordinator.log on the hub has the details.",
    )


def unreadable(error: UnreadableLog, what: str = "The hub", kept: Path | None = None) -> Refused:
    where = f" Its files are kept in {kept}." if kept and kept.exists() else ""
    return Refused("log_unreadable", f"{what} is stopped. {error}{where}", REPAIR_HINT)


class CommitLoop(Generic[S]):
    def __init__(self, name: str, log: Log, context: CoordinatorContext, new_ledger: Callable[[], Ledger[S]]) -> None:
        self.name, self.log, self.term, self.clock = name, log, context.term, LogClock(context.clock)
        self.reach = ReachNotes(context.notes_folder, log.team, log.uid)
        self._restoration = self.reach.latest.restoration  # the log's, when it was last checked
        self._checked: int | None = None  # `log.connections` when the log was last checked against its reach
        self._new_ledger = new_ledger
        self.ledger = new_ledger()
        self.logged = 0  # the time of the newest entry that is known to be in the log
        self.broken: Refused | None = None
        self.warm = False  # The ledger has been brought up to date, and has only a tail to read.
        self._generation = 0  # the term's generation when the ledger was last brought up to date
        self._queue: deque[_Job] = deque()
        self._late_tries = context.late_tries
        # Since the log was last read, this coordinator has appended an entry and then loaded the others' marks.
        self._has_fenced_others_out = False
        self._in_doubt: set[tuple[str, str, str]] = set()  # the requests of an append that ended with no verdict
        self._work = asyncio.Event()
        self._ended = False
        self._follow_up_at = 0.0

    @property
    def serving(self) -> bool:
        return self._generation == self.term.generation and self.term.held()

    async def submit(self, submission: Submission) -> Outcome:
        if self._ended or len(self._queue) >= _QUEUE_MAX:
            raise Unanswerable
        job = _Job(submission, asyncio.get_running_loop().create_future(), time.monotonic())
        self._queue.append(job)
        self._work.set()
        return await job.outcome

    def nudge(self) -> None:
        self._work.set()

    async def load_snapshot(self) -> Ledger[S] | None:
        """A ledger that has folded the start of the log already, as from a snapshot, if there is one."""
        return None

    def between_batches(self) -> None:
        """Called while this coordinator is serving, and its ledger holds nothing that is not in the log."""

    async def on_caught_up(self) -> None:
        """Called when the ledger has just been brought up to date with the log."""

    async def on_takeover(self) -> None:
        """Called before this coordinator starts to serve. Another may have served since it last did."""

    def on_restored(self) -> None:
        """Called when the log turns out to have been restored or repaired, with the loss of some entries."""

    def last_ids(self) -> tuple[int, int]:
        """The numbers of the last task and the last lesson, which a repair must not give out again."""
        return 0, 0

    async def committed(self, batch: Batch[S], entry: Entry | None) -> None:
        """Called when a batch is final, before its answers are given. With no entry, the batch only read."""

    def may_decide(self, submission: Submission) -> bool:
        """Checked at the last moment, since a submission may have waited in the queue through a pause."""
        return True

    def why_no_writes(self) -> Refused | None:
        """The refusal for every command that would add to the log, or None if writes are allowed."""
        return None

    async def run(self) -> None:
        """A fault stops this log alone, and only until the log can be read again."""
        try:
            while True:
                try:
                    await self._step()
                except UnreadableLog as error:
                    if not self.broken or str(error) not in self.broken.message:
                        _log.error("%s is stopped. %s", self.name, error)
                    # The second look comes soon, since a broker that is slow to stop seems to have lost its logs.
                    pause_s = _UNREADABLE_PAUSE_S if self.broken else _LOOK_FOR_REPAIR_EVERY_S
                    await self._refuse_for(pause_s, unreadable(error, self.name, self.reach.kept))
                except Exception:
                    _log.exception("%s: dropping the state, to follow the log again", self.name)
                    self._reset_ledger()
                    await asyncio.sleep(_FAULT_PAUSE_S)
        finally:
            self._ended = True
            self.reach.sync()
            self._drop(len(self._queue))

    async def _step(self) -> None:
        if not self.term.held():
            await self._follow()
            self.broken = None
            if not self.term.held():
                self._drop(len(self._queue))
                await self._await_work(_FOLLOW_EVERY_S)
        elif not self.serving:
            generation = self.term.generation
            await self._check_reach()  # first, or a log that is lost would be made afresh
            await self.log.create()
            await self._follow()
            self.reach.found_whole()
            self.clock.restart(self.ledger.at)
            await self.on_takeover()
            self._generation, self.broken = generation, None
            self._in_doubt.clear()
        elif self._checked != self.log.connections:
            await self._check_reach()
            if self.warm:
                self.reach.found_whole()
        elif self._queue or self._due_follow_up():
            self.between_batches()
            await self._commit()
        else:
            self._work.clear()
            await self._work.wait()

    async def _await_work(self, timeout_s: float) -> None:
        self._work.clear()
        timer = asyncio.get_running_loop().call_later(timeout_s, self._work.set)
        await self._work.wait()
        timer.cancel()

    async def _check_reach(self) -> None:
        """Raises UnreadableLog if the broker has lost entries. Drops a ledger that may not match the log."""
        connections = self.log.connections
        status = await require_reach(self.log, self.reach.latest, patient=not self.broken)
        if status and status.restoration != self._restoration:
            self._restoration = status.restoration
            self._reset_ledger()
            self.on_restored()
        elif status and status.has_gaps:
            self._reset_ledger()
        self._checked = connections

    def _note_reach(self, writer: str) -> None:
        self.reach.note(Reach(self.ledger.seq, writer, self._restoration, *self.last_ids()))

    async def _follow(self) -> None:
        self._has_fenced_others_out = False
        needs_check = self._checked != self.log.connections
        if needs_check:
            await self._check_reach()
        last = await self.log.last_seq()
        if last and not self.ledger.seq:
            self.ledger = await self.load_snapshot() or self.ledger
            last = await self.log.last_seq()  # Loading a snapshot may have taken a while.
        async for seq, entry in self.log.read(self.ledger.seq, last):
            try:
                self.ledger.fold(seq, entry)
            except UnreadableLog:
                raise
            except Exception as error:
                raise UnreadableLog(f"Entry {seq} does not fit those before it: {error!r}.") from error
            if seq % 200 == 0:
                await asyncio.sleep(0)
        noted = self.reach.latest
        is_further = self.ledger.seq > noted.seq or self._restoration != noted.restoration
        if self.ledger.seq and is_further and (writer := await self.log.writer_of(self.ledger.seq)):
            self._note_reach(writer)
        if needs_check:
            self.reach.found_whole()
        self.logged = self.ledger.at
        await self.on_caught_up()
        self.warm = True

    async def _commit(self) -> None:
        now = self.clock.now(self.ledger.at)
        batch, decided = Batch(self.ledger, now), list[tuple[_Job, Outcome]]()
        batch.no_writes = self.why_no_writes()
        entry, held_back = None, None
        try:
            held_back = self._fill(batch, decided)
            if batch.at < now:  # It has set the clock back.
                self.clock.restart(batch.at)
            if held_back and not batch.topic:
                batch.topic = held_back.submission.command.topic  # for an entry of no commands
            refused = [job.submission for job, outcome in decided if is_refused_write(job.submission, outcome)]
            for submission in refused:
                await self._late_tries.save_refusal(submission)
            if batch.topic:
                entry = batch.entry(os.urandom(8).hex())
                await self.log.append(batch.seq, batch.topic, entry, self.term.held)
                batch.committed()
                self._note_reach(entry.writer)
                self.logged = batch.at
            elif refused and await self.log.writer_of(batch.seq):  # Another coordinator has appended since.
                raise FenceLost
        except (FenceLost, CorruptState, UnreadableLog) as error:
            is_a_fault = not isinstance(error, FenceLost)  # A lost fence is how a takeover looks to the loser.
            _log.warning("%s: dropping the state, to follow the log again", self.name, exc_info=is_a_fault)
            if isinstance(error, LogLost):
                self._in_doubt.update(request_key(job.submission) for job, _ in decided if job.submission.command.topic)
            self._queue.extendleft(job for job, _ in reversed(decided))
            self._reset_ledger()
            return
        except NotStored as error:
            self._refuse_for_lack_of_space(error, decided, held_back)
            self._reset_ledger()
            return
        except BaseException:
            _abandon(job for job, _ in decided)
            raise
        try:
            await self.committed(batch, entry)
        finally:
            self._answer(decided)
        if entry and not self._has_fenced_others_out:
            await self._late_tries.inherit()
            self._has_fenced_others_out = True
        if entry is None and self._queue:
            await asyncio.sleep(0)

    def _refuse_for_lack_of_space(
        self, error: NotStored, decided: list[tuple[_Job, Outcome]], held_back: _Job | None
    ) -> None:
        """Reads, and repeats of writes that are in the log already, go back in the queue."""
        hint = "Free some disk space on the hub's machine, and try again."
        refusal = Refused("storage_full", f"The hub cannot store anything more: {error}.", hint)
        if held_back:
            self._answer([(self._queue.popleft(), refusal)])
        for job, outcome in reversed(decided):
            if job.submission.command.topic and not isinstance(outcome, Repeat):
                self._answer([(job, refusal)])
            else:
                self._queue.appendleft(job)

    def _fill(self, batch: Batch[S], decided: list[tuple[_Job, Outcome]]) -> _Job | None:
        """Returns the first job in the queue, if that job cannot be decided until other coordinators are fenced out."""
        started = time.monotonic()
        while len(decided) < _BATCH_MAX and time.monotonic() - started < _BATCH_S_MAX:
            if owed := self._due_follow_up():
                if not self._follow_up(batch, owed):
                    break
                continue
            if not self._queue:
                break
            job = self._queue[0]
            outdated = started - job.queued_at > _STALE_S or job.submission in self._late_tries
            if outdated or not self.may_decide(job.submission):
                self._drop(1)
                continue
            must_fence_first = is_a_try_at_a_write(job.submission) and not self._has_fenced_others_out
            try:
                outcome = batch.offer(job.submission, may_record=not must_fence_first)
            except CorruptState:
                self._answer([(self._queue.popleft(), internal_error())])
                raise
            except Exception:
                _log.exception("%s: %s failed", self.name, job.submission.command.op)
                outcome = internal_error()
            if must_fence_first and (outcome is None or is_refused_write(job.submission, outcome)):
                return job
            if outcome is None:
                break
            if is_refused_write(job.submission, outcome):
                self._late_tries.note_refusal(job.submission)
            decided.append((self._queue.popleft(), outcome))
        return None

    def _due_follow_up(self) -> Command[Any] | None:
        owed = self.ledger.machine.owed(self.ledger.state)
        return owed if owed and time.monotonic() >= self._follow_up_at and not self.why_no_writes() else None

    def _follow_up(self, batch: Batch[S], owed: Command[Any]) -> bool:
        """Offer the command that the state calls for next. Returns whether the batch can go on.

        A follow-up that fails is put off, or it would stop the whole team.
        """
        try:
            outcome = batch.offer(own_submission(owed))
            if isinstance(outcome, Refused):
                raise outcome
        except Exception as error:
            self._follow_up_at = time.monotonic() + _UNREADABLE_PAUSE_S
            if isinstance(error, CorruptState):
                raise
            _log.exception("%s: %s failed", self.name, owed.op)
            return True
        return outcome is not None

    def _answer(self, decided: list[tuple[_Job, Outcome]]) -> None:
        """If the term has lapsed since a write was refused, another coordinator may have run a later try of it."""
        held, never_lapsed = self.term.held(), self.serving or self.broken is not None
        for job, outcome in decided:
            if job.outcome.done():
                continue
            if held and (never_lapsed or not is_refused_write(job.submission, outcome)):
                job.outcome.set_result(outcome)
            else:
                job.outcome.set_exception(Unanswerable())

    def _drop(self, count: int) -> None:
        _abandon([self._queue.popleft() for _ in range(count)])

    def _reset_ledger(self) -> None:
        self.ledger, self._generation, self.warm = self._new_ledger(), 0, False
        self._checked = None

    async def _refuse_for(self, seconds: float, refusal: Refused) -> None:
        """Refuse every request for a while, or until the log changes. It is then read again, in case it is mended."""
        self.broken, until = refusal, time.monotonic() + seconds
        self._reset_ledger()
        status, looked_at = await self.log.status(), time.monotonic()
        while time.monotonic() < until:
            while self._queue:
                job = self._queue.popleft()
                is_in_doubt = request_key(job.submission) in self._in_doubt
                self._answer([(job, left_in_doubt(refusal) if is_in_doubt else refusal)])
            await self._await_work(_LOOK_FOR_REPAIR_EVERY_S)
            if time.monotonic() - looked_at >= _LOOK_FOR_REPAIR_EVERY_S:
                if await self.log.status() != status:
                    return
                looked_at = time.monotonic()
