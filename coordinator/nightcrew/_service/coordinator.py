"""The coordinator: holds the term, and turns each request that arrives into a submission and then a reply."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from nats.aio.subscription import Subscription

from nightcrew._core.engine.ledger import Done, Outcome, Repeat, Submission, repeated_answer
from nightcrew._core.hub.machine import HUB
from nightcrew._core.team import TEAM
from nightcrew._protocol import commands as c, subjects, views
from nightcrew._protocol.events import UnreadableLog
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import Failure, Reply, decode_args, decode_request, encode
from nightcrew._service.clock import Clock
from nightcrew._service.commit_loop import Unanswerable, internal_error, own_submission, unreadable
from nightcrew._service.context import TICK_S, CoordinatorContext
from nightcrew._service.hub import Admit, HubLoop
from nightcrew._service.late_tries import is_refused_write
from nightcrew._service.metrics import Metrics
from nightcrew._service.recall import INCOMPLETE
from nightcrew._service.team import TeamLoop
from nightcrew._store.broker_monitor import BrokerMonitor
from nightcrew._store.term import RENEW_EVERY_S, Term
from nightcrew._transport.cancellation import run_together
from nightcrew._transport.connection import BROKER_ERRORS, Connection, Login

_log = logging.getLogger(__name__)


class Coordinator:
    """`admit` is given the hub's state and the logins that it allows, so that a broker can be made to match."""

    def __init__(
        self,
        *,
        front: Login,
        store: Login,
        coordinator_id: str,
        folder: Path,
        check_disk_space: Callable[[], Refused | None] = lambda: None,
        notes_folder: Path | None = None,
        monitor: BrokerMonitor | None = None,
        found_hub: c.FoundHub | None = None,
        admit: Admit = lambda state, logins: None,
        addresses: Callable[[], views.Addresses] | None = None,
    ) -> None:
        self._found_hub = found_hub
        self._group = asyncio.TaskGroup()
        self.metrics = Metrics(lambda: self.hub.teams, lambda: self.ready, monitor)
        store_connection = Connection(lambda: store)
        term = Term(store_connection, coordinator_id)
        # Both connections go to one node. Otherwise a coordinator could keep its term through one node while it is cut
        # off from the members at another.
        front_connection = Connection(lambda: front._replace(urls=[store_connection.url or front.urls[0]]))
        clock = Clock(lambda: monitor.skew_s if monitor else 0.0)
        self._context = CoordinatorContext(
            front_connection, store_connection, term, folder, self.metrics.committed, clock, monitor, check_disk_space
        )
        self._context.notes_folder = notes_folder
        self.hub = HubLoop(self._context, self._group, admit, addresses or (lambda: views.Addresses(front.urls, False)))
        self._subscriptions: list[Subscription] = []
        self._subscribed_generation = 0  # the front connection's generation

    @property
    def ready(self) -> bool:
        return self.hub.serving and bool(self._subscriptions)

    async def run(self) -> None:
        context = self._context
        try:
            async with self._group:
                await run_together(self._hold_term(), self.hub.run(), self.hub.run_periodic_checks(), self._tick())
        finally:
            await context.term.resign()
            await asyncio.gather(context.front.close(), context.store.close())

    async def _hold_term(self) -> None:
        context = self._context
        previous_generation = 0
        while True:
            await context.store.wait_until_up(RENEW_EVERY_S)
            if context.front.url != context.store.url:
                context.front.switch_node()
            context.check_disk_space()  # On a full disk this deletes the reserve file, so that the term can be renewed.
            loops: list[HubLoop | TeamLoop] = [self.hub, *self.hub.teams.values()]
            renewed = await context.term.renew_or_acquire(warm=all(loop.warm or loop.broken for loop in loops))
            held_generation = context.term.generation if context.term.held() else 0
            if held_generation != previous_generation:
                previous_generation = held_generation
                _log.info("This coordinator is %s.", "active" if held_generation else "standing by")
                self.hub.nudge()
                for team in self.hub.teams.values():
                    team.nudge()
            if not (self.ready and renewed):
                context.pace.note_activity()
            await context.pace.pause(RENEW_EVERY_S if context.term.held() else RENEW_EVERY_S / 2)

    async def _tick(self) -> None:
        """Tick the teams after each round trip to the broker, which proves that heartbeats could have arrived."""
        context = self._context
        heard_generation = 0  # the front connection's generation at the last round trip
        while True:
            await context.front.wait_until_up(TICK_S)
            with contextlib.suppress(Unanswerable, *BROKER_ERRORS):
                await self._update_subscriptions()
                await context.front.client.flush(2)
                if self.ready:
                    same_connection = heard_generation == context.front.generation
                    now = context.clock.now()
                    gap_ms = abs(now - context.heard_at) if same_connection else float("inf")
                    context.heard_at = now
                    heard_generation = context.front.generation
                    for team in self.hub.teams.values():
                        team.tick(gap_ms)
            self.metrics.add_up()
            await context.pace.pause(TICK_S / 10 if context.term.held() and not self.ready else TICK_S)

    async def _update_subscriptions(self) -> None:
        """Subscribe only while active, so that at other times the broker tells clients at once that nobody listens."""
        front = self._context.front
        if self._subscribed_generation != front.generation:
            self._subscriptions = []
        if self._subscriptions and not self._context.term.held():
            subscriptions, self._subscriptions = self._subscriptions, []
            for subscription in subscriptions:
                await subscription.unsubscribe()
        elif not self._subscriptions and (self.hub.serving or (self.hub.broken and self._context.term.held())):
            if self._found_hub and not self.hub.committed_state.hosts:
                await self.hub.submit(own_submission(self._found_hub))
            self._subscribed_generation, client = front.generation, front.client
            self._subscriptions = [
                await client.listen(subject, self._on_request)
                for subject in (subjects.ALL_COMMANDS, subjects.ALL_BEATS)
            ]

    def _on_request(self, subject: bytes, reply: bytes, data: bytes, headers: bytes | None) -> None:
        _, scope, _, host = subject.decode(errors="replace").split(".")
        reply_to = reply.decode(errors="replace")
        # Permissions do not cover reply subjects, so a host is answered only in its own inbox.
        if reply_to.startswith(subjects.inbox(host) + ".") and len(reply) < 200:
            self._group.create_task(self._answer(scope, host, data, reply_to))

    async def _answer(self, scope: str, host: str, data: bytes, reply_to: str) -> None:
        started = time.perf_counter()
        loop, submission, op, code = None, None, "", ""  # as far as they become known
        try:
            submission = self._submission(scope, host, data)
            loop = self._loop_for(scope, host)
            op = submission.command.op
            result = await self._carry_out(loop, submission)
            reply = encode(Reply(loop.logged, msgspec.Raw(result)))
        except (Unanswerable, *BROKER_ERRORS):
            return
        except Exception as error:
            refusal = _as_refusal(error)
            if submission and is_refused_write(submission, refusal) and not await self._make_final(submission):
                return
            code = refusal.code
            # Given a later time with `outcome_unknown`, a client would take itself to be out of date, and ask again.
            reply = _encode_refusal(refusal, loop.logged if loop and not loop.broken else 0)
        self._context.front.publish(reply_to, reply)
        self.metrics.answered((scope, op, code, time.perf_counter() - started))

    async def _make_final(self, refused: Submission) -> bool:
        """Returns whether the refusal may be sent: a coordinator that took over meanwhile would not know of it.

        A commit loop has saved its own refusals already, so only those that were raised outside a loop cost a write.
        """
        term = self._context.term
        generation = term.generation
        await self._context.late_tries.save_refusal(refused)
        return term.held() and term.generation == generation

    def _loop_for(self, scope: str, host: str) -> HubLoop | TeamLoop:
        return (
            self.hub if scope == subjects.HUB else self.hub.teams[self.hub.committed_state.team_for(host, scope).name]
        )

    def _submission(self, scope: str, host: str, data: bytes) -> Submission:
        request, hub = decode_request(data), self.hub.committed_state
        if self.hub.broken:
            raise self.hub.broken.with_traceback(None)
        caller = hub.caller(host, request.actor)
        self.hub.last_heard_at[host] = time.time()
        command = decode_args(request.op, request.args, HUB.commands if scope == subjects.HUB else TEAM.commands)
        return Submission(request.id, request.seen, caller, command, os.urandom(16).hex(), tried_at=request.tried_at)

    async def _carry_out(self, loop: HubLoop | TeamLoop, submission: Submission) -> bytes:
        command = submission.command
        outcome: Outcome = await loop.carry_out(submission)
        if isinstance(outcome, Refused):
            raise outcome.with_traceback(None)  # A stopped team gives everyone the same refusal.
        if isinstance(outcome, Repeat):
            entry = await loop.log.get(outcome.seq)
            if entry is None:
                raise Unanswerable
            encoded = repeated_answer(entry, submission)
            outcome = Done(msgspec.json.decode(encoded), encoded)
        if isinstance(loop, TeamLoop) and type(command) in INCOMPLETE:
            board, now = loop.ledger.state.board, loop.clock.now()
            return msgspec.json.encode(await loop.recall.complete(command, outcome.result, board, now))
        return outcome.encoded or msgspec.json.encode(outcome.result)


def _encode_refusal(refusal: Refused, logged: int) -> bytes:
    """A refusal may quote its request, and so be too large to send."""
    try:
        return encode(Reply(logged, error=Failure.of(refusal)))
    except (Refused, TypeError):
        message, hint = (text[:1000].encode(errors="replace").decode() for text in (refusal.message, refusal.hint))
        return encode(Reply(logged, error=Failure(refusal.code, message, hint)))


def _as_refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, UnreadableLog):
        return unreadable(error)
    _log.error("A request failed.", exc_info=error)
    return internal_error()
