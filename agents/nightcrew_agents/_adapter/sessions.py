"""The sessions of this machine's agents: joined, kept on disk, beaten for, and reported when their process ends."""

import asyncio
import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from nightcrew._beater import Beater
from nightcrew._home import read_json, write_json
from nightcrew._link import Link
from nightcrew._protocol import commands as c
from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.wire import Actor
from nightcrew_agents._adapter.wire import Origin
from nightcrew_agents._processes import Watched

_WATCH_EVERY_S = 0.25
_log = logging.getLogger(__name__)


class Session(Struct, omit_defaults=True):
    team: str
    key: str  # RUNTIME:KEY for a coding session, and the name itself after `agent join`
    name: str
    incarnation: str
    watched: list[Watched] = []
    orderly: bool = False  # it has said goodbye, so the end of its process is no crash
    over: bool = False  # the hub has refused it for good; it is kept so that its late writes are refused too

    @property
    def actor(self) -> Actor:
        return Actor(self.name, self.incarnation)


def key_of(origin: Origin) -> str:
    return f"{origin.runtime}:{origin.key}"


class Sessions:
    def __init__(self, link: Link) -> None:
        self._link, self._file = link, link.home.root / "sessions.json"
        self._all = {(s.team, s.key): s for s in read_json(self._file, list[Session]) or []}
        self._beaters: dict[str, Beater] = {}
        self._visiting: Counter[str] = Counter()  # by incarnation: callers that are waiting right now
        self._reaping = asyncio.Lock()
        self.joining = asyncio.Lock()  # A session's hook and its MCP call may both be its first.
        self.mail_locks: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._all.values()))

    def find(self, team: str, key: str) -> Session | None:
        return self._all.get((team, key))

    def save(self) -> None:
        write_json(self._file, list(self._all.values()))

    async def join(
        self, team: str, command: c.Join, key: str | None, pids: list[int], request_id: str | None = None
    ) -> tuple[Session, views.Agent]:
        watched = [Watched.of(pid) for pid in pids]
        if None in watched:
            missing = pids[watched.index(None)]
            raise Refused("no_such_process", f"No process {missing} is running here.", "Give a live process's id.")
        await self.reap()  # The name may belong to a process that died a moment ago.
        joined = await self._link.call(team, command, request_id=request_id)
        name = joined.agent.name
        session = Session(team, key or name, name, joined.incarnation, [w for w in watched if w])
        self._all[team, session.key] = session
        self.save()
        self._beater(team).bell.ring()
        return session, joined.agent

    async def stands(self, session: Session) -> bool:
        """Whether the hub still takes this session's word."""
        try:
            await self._link.call(session.team, c.Heartbeat(), session.actor)
        except Refused as refusal:
            if refusal.code not in ("session_ended", "unknown_agent"):
                raise
            return False
        return True

    @contextlib.contextmanager
    def visited(self, team: str, actor: Actor | None) -> Iterator[None]:
        """An agent with no process to watch is alive for as long as one of its commands waits."""
        incarnation = actor.incarnation if actor else ""
        self._visiting[incarnation] += 1
        self._beater(team).bell.ring()
        try:
            yield
        finally:
            self._visiting -= Counter([incarnation])

    def _beater(self, team: str) -> Beater:
        if team not in self._beaters:
            self._beaters[team] = Beater(
                self._link, team, "adapter", lambda: self._pulses(team), lambda p, s: self._heard(team, p, s)
            )
        return self._beaters[team]

    def _pulses(self, team: str) -> list[c.Pulse]:
        here = (s for s in self._all.values() if s.team == team and not s.over)
        alive = (s for s in here if self._visiting[s.incarnation] or (s.watched and not _vanished(s)))
        return [c.Pulse(session.name, session.incarnation) for session in alive]

    def _heard(self, team: str, pulse: c.Pulse, standing: views.Standing) -> None:
        if standing.status == "ended":
            for session in self._all.values():
                session.over = session.over or session.incarnation == pulse.incarnation

    async def watch(self) -> None:
        for session in self:
            self._beater(session.team)
        while True:
            try:
                await self.reap()
            except (Unreachable, OSError) as error:
                _log.debug("A death is not reported yet: %s", error)
            await asyncio.sleep(_WATCH_EVERY_S)

    async def reap(self) -> None:
        """Tell the hub of each session whose process has ended. It stays on disk until the hub has heard."""
        if not any(map(_vanished, self)):
            return
        async with self._reaping:
            for session in filter(_vanished, self):
                with contextlib.suppress(Refused):
                    await self._link.call(session.team, c.Leave(crashed=not session.orderly), session.actor)
                session.watched = []
                if session.key != session.name and self.find(session.team, session.key) is session:
                    del self._all[session.team, session.key]  # A joined name stays: `revive` lets --as use it again.
                self.save()


def _vanished(session: Session) -> bool:
    return not all(process.alive() for process in session.watched)
