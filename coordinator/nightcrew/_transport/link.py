"""A host's link to the coordinator: commands with their retries, and the notices that come back."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from nightcrew._host.home import Home
from nightcrew._host.hub_availability import require_hub, restart_own_hub
from nightcrew._host.releases import why_data_is_unusable, with_upgrade_hint
from nightcrew._protocol import commands as c, limits, names, subjects
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.stopped import left_in_doubt
from nightcrew._protocol.wire import MISSED, WIRE_VERSION, Actor, Command, Notice, Reply, Request, encode
from nightcrew._transport.address_tracker import AddressTracker
from nightcrew._transport.connection import Connection, Login, NoAnswer, NotDelivered
from nightcrew._transport.dialing import why_unreachable

R = TypeVar("R")

_FIRST_TRY_S, _LONGEST_TRY_S = 1.5, 6.0
_RETRY_PAUSE_S = 0.05
_replies = msgspec.json.Decoder(Reply)

Listener = Callable[[Notice], None]


class Link:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.credentials = home.credentials() or require_hub(home)
        self.listeners: defaultdict[str, set[Listener]] = defaultdict(set)
        self._seen: dict[str, int] = {}  # by team: the time of the newest log entry that a reply has reported
        self._hub_starting_until = 0.0
        self.connection = Connection(self._login, on_connect=self._reconnected)
        self.connection.subscribe(subjects.notice("*", self.credentials.host), self._on_notice)
        self._addresses = AddressTracker(home, self.connection, lambda: self.call(subjects.HUB, c.ListAddresses()))

    async def close(self) -> None:
        await self._addresses.close()
        await self.connection.close()

    async def call(
        self,
        team: str,
        command: Command[R],
        actor: Actor | None = None,
        *,
        request_id: str | None = None,
        patience_s: float = limits.RETRY_PATIENCE_S,
    ) -> R:
        raw = await self.call_raw(team, command, actor, request_id=request_id, patience_s=patience_s)
        result: R = msgspec.json.decode(raw, type=command.answer_type)
        return result

    async def call_raw(
        self,
        team: str,
        command: Command[Any],
        actor: Actor | None = None,
        *,
        request_id: str | None = None,
        patience_s: float = limits.RETRY_PATIENCE_S,
    ) -> msgspec.Raw:
        """Send one command until it is answered. Every try has the same id, so it takes effect once."""
        if request_id is not None and not 0 < len(request_id) <= limits.REQUEST_ID_LENGTH_MAX:
            raise Refused(
                "bad_usage", f"A request id has 1 to {limits.REQUEST_ID_LENGTH_MAX} characters.", "Use another."
            )
        scope = subjects.HUB if command.for_hub else names.name(team, "team name")
        subject_for = subjects.beat if isinstance(command, c.Beat) else subjects.command
        subject = subject_for(scope, self.credentials.host)
        args = msgspec.Raw(encode(command))
        request = Request(
            WIRE_VERSION, request_id or os.urandom(12).hex(), self._seen.get(scope, 0), command.op, args, actor
        )
        deadline = time.monotonic() + patience_s
        try_s = _FIRST_TRY_S
        unanswered = False  # whether some try may have been carried out
        try:
            while (left_s := deadline - time.monotonic()) > 0:
                if not self.connection.connected:
                    await self._await_connection(command, left_s)
                request.tried_at = time.monotonic_ns() // 1000
                try:
                    reply = _replies.decode(await self.connection.request(subject, encode(request), min(try_s, left_s)))
                except (NotDelivered, NoAnswer) as error:
                    if isinstance(error, NoAnswer):
                        unanswered = True
                        try_s = min(try_s * 2, _LONGEST_TRY_S)
                    self._restart_hub_if_dead(command)
                    await asyncio.sleep(_RETRY_PAUSE_S)
                    continue
                self._seen[scope] = reply.logged or self._seen.get(scope, 0)
                if reply.error is None:
                    return reply.result
                if reply.error.code == "outcome_unknown" and not unanswered and reply.logged > request.seen:
                    request.seen = reply.logged  # No earlier try is unaccounted for: this client was only out of date.
                elif reply.error.code == "log_unreadable" and unanswered and command.topic:
                    raise left_in_doubt(reply.error.refusal())
                else:
                    raise with_upgrade_hint(reply.error.refusal())
            raise Unreachable("The broker is there, but no coordinator answers.", self._unreachable_hint())
        except Unreachable as error:
            if command.topic:
                error.request_id, error.may_have_happened = request.id, unanswered
            raise

    async def _await_connection(self, command: Command[Any], left_s: float) -> None:
        require_hub(self.home)
        self._restart_hub_if_dead(command)
        started = time.monotonic()
        deadline = min(started + left_s, max(started + limits.CONNECT_PATIENCE_S, self._hub_starting_until))
        while (now := time.monotonic()) < deadline or (self.connection.switching and now < started + left_s):
            if await self.connection.wait_until_up(min(0.1, left_s)):
                return
            require_hub(self.home)
        raise why_unreachable(self.credentials, self.connection.last_error, self._unreachable_hint())

    def _restart_hub_if_dead(self, command: Command[Any]) -> None:
        if not isinstance(command, c.Beat):
            self._hub_starting_until = time.monotonic() + restart_own_hub(self.home)

    def _unreachable_hint(self) -> str:
        if refusal := why_data_is_unusable(self.home):
            return f"{refusal.message} {refusal.hint}"
        if self.home.hub.exists():
            return f"Run `nightcrew up`. The hub's logs are in {self.home.log_file('broker').parent}."
        return (
            "Check the network, and run `nightcrew up` on the hub's machine. If it moved, see `nightcrew host address`."
        )

    def _login(self) -> Login:
        """The credentials are read again for each attempt, since `up` may have moved the hub."""
        self.credentials = credentials = self.home.credentials() or self.credentials
        return Login(credentials.urls, credentials.ca, credentials.seed, subjects.inbox(credentials.host))

    def _reconnected(self) -> None:
        self._addresses.due.set()
        for team in list(self.listeners):
            self._notify(team, Notice(topics=[MISSED]))

    def _on_notice(self, subject: bytes, reply: bytes, data: bytes, headers: bytes | None) -> None:
        team = subject.split(b".")[1].decode()
        if team == subjects.HUB:
            self._addresses.due.set()
        elif self.listeners.get(team):
            self._notify(team, msgspec.json.decode(data, type=Notice))

    def _notify(self, team: str, notice: Notice) -> None:
        for listener in list(self.listeners[team]):
            listener(notice)
