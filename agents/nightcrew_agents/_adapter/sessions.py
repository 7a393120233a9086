"""The sessions of this machine's agents: joined, kept on disk, and reported when their process ends."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from nightcrew._host.home import read_json_or_set_aside, write_json
from nightcrew._host.project import find_project
from nightcrew._protocol import commands as c, views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.wire import Actor
from nightcrew._transport.link import Link
from nightcrew._transport.pace import Pace
from nightcrew_agents._adapter.heartbeats import Heartbeats
from nightcrew_agents._adapter.mirror import Mirror, Report
from nightcrew_agents._adapter.session import Session
from nightcrew_agents._adapter.transcripts import LatestTranscripts
from nightcrew_agents._adapter.waker import Waker
from nightcrew_agents._execution.processes import Watched
from nightcrew_agents._runtimes.sessions import Hook, session_drivers

_WATCH_EVERY_S = 0.25
_NAMES_REMEMBERED_MAX = 200
_MISSED_TURN_AFTER_S = 2.0  # by when the hook that ended a turn has had its chance
_log = logging.getLogger(__name__)


class Stored(Struct):
    sessions: list[Session] = []
    names: dict[str, str] = {}  # by team and vendor's session id: the name that a resumed session takes again
    unsent_reports: list[Report] = field(default_factory=list, name="owed")


def read_stored(home_root: Path) -> Stored:
    """Without the file, each coding session joins again at its next hook."""
    return read_json_or_set_aside(home_root / "sessions.json", Stored) or Stored()


def _watched(pid: int) -> Watched:
    if process := Watched.of(pid):
        return process
    raise Refused("no_such_process", f"No process {pid} is running here.", "Give a live process's id.")


class Sessions:
    def __init__(self, link: Link) -> None:
        stored = read_stored(link.home.root)
        self._link = link
        self._all = {(s.team, s.key): s for s in stored.sessions}
        self._names = stored.names
        self._unsaved = False
        self._pace = Pace()
        self._reaping = asyncio.Lock()
        self.waker = Waker()
        self.latest_transcripts = LatestTranscripts(link.home.root)
        self.mirror = Mirror(link, self, stored.unsent_reports, self.changed)
        self.joining = asyncio.Lock()  # A session's hook and its MCP call may both be its first.
        # By team and agent's name. A lock is held while mail is handed over, so that no message is shown twice.
        self.mail_locks: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self.heartbeats = Heartbeats(link, self, self.waker, lambda s: self.mail_locks[s.team, s.name].locked())

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._all.values()))

    def find(self, team: str, key: str) -> Session | None:
        """A session that was joined by name is still found after its process has ended."""
        session = self._all.get((team, key))
        if session is None or session.ended:
            return None
        return session if session.joined_by_name or not session.is_over else None

    def of_hook(self, key: str, attached_to: str | None) -> list[Session]:
        """The agent's session in each team that it has joined. There are several if its folder has changed."""
        if attached_to:
            return [s for s in self if s.incarnation == attached_to]
        return [s for s in self if s.key == key and not s.is_over]

    def of_actor(self, actor: Actor | None) -> Session | None:
        return next((s for s in self._all.values() if s.incarnation == actor.incarnation), None) if actor else None

    def name_last_used(self, team: str, session_id: str) -> str | None:
        unreaped = (s.name for s in self if session_id and (s.team, s.session_id) == (team, session_id))
        return next(unreaped, self._names.get(f"{team} {session_id}"))

    def changed(self) -> None:
        """Have `watch` save the sessions in a moment."""
        self._unsaved = True
        self._pace.note_activity()

    def save(self) -> None:
        write_json(self._link.home.root / "sessions.json", Stored(list(self), self._names, self.mirror.unsent))
        self._unsaved = False

    async def join(
        self, team: str, command: c.Join, pids: list[int], cwd: str, *, key: str = "", request_id: str | None = None
    ) -> tuple[Session, views.Agent]:
        """Only a coding session has a `key`. Without one, the agent is joined by name."""
        watched = [_watched(pid) for pid in pids]
        project = find_project(Path(cwd))
        await self.reap()  # The name may belong to a process that died a moment ago.
        joined = await self._link.call(team, command, request_id=request_id)
        agent = joined.agent
        session = Session(team, key or agent.name, agent.name, joined.incarnation, agent.runtime, watched)
        session.checkout = str(project.root) if project else None
        session.worker = bool(command.works_in)
        self._all[team, session.key] = session
        self.save()
        self.heartbeats.send_now(team)
        return session, agent

    async def rename(self, session: Session, command: c.Rename, request_id: str | None) -> views.Agent:
        agent = await self._link.call(session.team, command, session.actor, request_id=request_id)
        if session.joined_by_name:
            self._all[session.team, agent.name] = self._all.pop((session.team, session.key))
            session.key = agent.name
        session.name = agent.name
        session.shut_out = None  # A heartbeat under the old name may have been refused meanwhile.
        self.save()
        return agent

    async def hub_accepts(self, session: Session) -> bool:
        """Whether the hub still takes commands from this session."""
        try:
            await self._link.call(session.team, c.Heartbeat(), session.actor)
        except Refused as refusal:
            if refusal.code not in ("session_ended", "unknown_agent"):
                raise
            return False
        return True

    def observe(self, session: Session, hook: Hook, *, attached: bool) -> None:
        """Record what a hook shows about its session. This does not wait for the hub."""
        if hook.moment != "end":
            session.observe(hook, attached=attached)
            self.set_activity(session, session.activity_after(hook))
            if hook.moment == "prompt" and session.prompted_by_person and session.checkout and session.transcript:
                self.latest_transcripts.note(session.checkout, session.transcript)
        elif not attached:
            self.end(session)

    def set_activity(self, session: Session, activity: c.Activity) -> None:
        if activity != session.activity:
            session.activity = activity
            self.heartbeats.send_now(session.team)
        self.changed()

    async def end_turn(self, session: Session, *, remind: bool = False) -> str:
        """Release the turn's leases. With `remind`, the hub may keep them and return a reminder of open work."""
        reminder = await self._link.call(session.team, c.EndTurn(remind), session.actor)
        session.turn_has_leases = session.turn_has_leases and bool(reminder)
        return reminder

    def end(self, session: Session) -> None:
        """The agents that run inside the session end with it."""
        for each in self._all.values():
            if each.key == session.key or each.key.startswith(f"{session.key}/"):
                each.said_goodbye = each.ended = True
        self.changed()

    async def watch(self) -> None:
        """The background loop, which runs for as long as the adapter does."""
        self.mirror.start()
        for session in self:
            self.heartbeats.send_now(session.team)
        while True:
            try:
                self._end_unlisted_agents()
                if self._unsaved:
                    self.save()
                await self.reap()
                await self._end_missed_turns()
            except (Unreachable, OSError) as error:
                _log.debug("The hub has not been told yet: %s", error)
            await self._pace.pause(_WATCH_EVERY_S)

    def _end_unlisted_agents(self) -> None:
        for session in self:
            if session.listing and session_drivers()[session.runtime].has_gone(session.listing):
                self.end(session)

    async def _end_missed_turns(self) -> None:
        """A turn that ended while the hub was out of reach still has its leases."""
        for session in self:
            if session.turn_has_leases and session.activity == "idle" and session.silent_s > _MISSED_TURN_AFTER_S:
                try:
                    await self.end_turn(session)
                except Refused:
                    session.turn_has_leases = False

    async def reap(self) -> None:
        """Report each session that is over to the hub. A session stays on disk until the hub has answered."""
        if not any(session.is_over for session in self):
            return
        async with self._reaping:
            await self.mirror.flush()
            for session in [session for session in self if session.is_over]:
                leave = c.Leave(crashed=not session.said_goodbye)
                with contextlib.suppress(Refused):  # Not `session.actor`, which for a worker stands for its run.
                    await self._link.call(session.team, leave, Actor(session.name, session.incarnation))
                self._forget(session)

    def _forget(self, session: Session) -> None:
        """A session that was joined by name is kept, with no process, since `revive` lets --as use it again."""
        session.watched = []
        session.ended = False
        if not session.joined_by_name and self._all.get((session.team, session.key)) is session:
            del self._all[session.team, session.key]
        if session.session_id:
            self._names[f"{session.team} {session.session_id}"] = session.name
            self._names = dict(list(self._names.items())[-_NAMES_REMEMBERED_MAX:])
        self.waker.mail_was_read(session)
        self.save()
