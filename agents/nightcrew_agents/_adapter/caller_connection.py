"""One caller's connection to the adapter, and the requests that it may make."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec import Raw

from nightcrew._host.project import find_project
from nightcrew._protocol import clocks, commands as c, forges, limits, plans, reviews, views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.wire import Actor, Command, decode_args
from nightcrew._protocol.workers import (
    context,
    forecasts,
    landing_queue,
    planning,
    run_output,
    secret_findings,
    submissions,
    waiting_tests,
    work,
)
from nightcrew._transport.link import Link
from nightcrew._transport.pace import wait_until_set
from nightcrew._transport.waiting import NoticeWaiter, await_claim, await_mail
from nightcrew_agents._adapter.identity import Identities
from nightcrew_agents._adapter.session import key_of
from nightcrew_agents._adapter.sessions import Sessions
from nightcrew_agents._hub_client.adapter_wire import AdapterRequest, Transcript
from nightcrew_agents._secrets.mask_socket import mask_socket, masked_by_worker

C = TypeVar("C", bound=Command[Any])

_MASKING_PATIENCE_S = 5.0

# Importing a module is what makes its commands subclasses of `Command`, and so known here.
_COMMAND_MODULES = (
    c,
    reviews,
    plans,
    clocks,
    forges,
    run_output,
    forecasts,
    landing_queue,
    secret_findings,
    submissions,
    context,
    planning,
    waiting_tests,
    work,
)
_COMMANDS = {kind.op: kind for kind in Command.__subclasses__()}


class CallerConnection:
    """Each public method is a verb of `AdapterRequest`; `AdapterClient` is the other side.

    `resources` is closed when the connection ends, which releases an inbox's lock and stops any watch for notices.
    """

    def __init__(self, link: Link, sessions: Sessions, identities: Identities, resources: contextlib.ExitStack) -> None:
        self._link, self._sessions, self._identities, self._resources = link, sessions, identities, resources
        self._notices: NoticeWaiter | None = None
        self.verbs: dict[str, Callable[[AdapterRequest], Awaitable[object]]] = {
            "call": self.call,
            "join": self.join,
            "enlist": self.enlist,
            "rejoin": self.rejoin,
            "read": self.read,
            "await_change": self.await_change,
            "await_wake": self.await_wake,
            "find_transcript": self.find_transcript,
            "farewell": self.farewell,
        }

    async def call(self, request: AdapterRequest) -> object:
        team, request_id = request.team, request.request_id
        command = decode_args(request.op, request.args, _COMMANDS)
        actor = await self._identities.actor(team, request.who, command)
        if actor and actor.attached and command.topic:
            command = decode_args(request.op, await self._masked(actor, request.args), _COMMANDS)
        session = self._sessions.of_actor(actor) if isinstance(command, c.Rename | c.TakeLease | c.ClaimTask) else None
        if session and isinstance(command, c.Rename):
            return await self._sessions.rename(session, command, request_id)
        if session and (project := find_project(Path(request.who.cwd))):  # An agent works where it claims and leases.
            session.checkout = str(project.root)
            self._sessions.changed()
        if request.wait_ms and isinstance(command, c.ClaimTask):
            with self._sessions.heartbeats.keep_alive(team, actor):
                return await await_claim(self._link, team, actor, command, request.wait_ms, request_id)
        if isinstance(command, c.GetBrief | c.ListAgents):
            await self._sessions.reap()  # Otherwise the first list after a restart would show dead agents as unknown.
        try:
            return await self._link.call_raw(team, command, actor, request_id=request_id)
        except Refused as refusal:
            if refusal.code == "lease_conflict" and session and session.worker and isinstance(command, c.TakeLease):
                await self._link.call(team, work.WantFiles(command.repo, command.patterns), actor)
            raise

    async def _masked(self, run: Actor, arguments: Raw) -> Raw:
        """Only a run's worker knows which values to mask in what the run sends."""
        session = self._sessions.of_actor(run)
        if not (session and session.worker and session.watched):
            return arguments  # The hub refuses a run that has no worker.
        path = mask_socket(self._link.home, session.watched[0].pid)
        try:
            async with asyncio.timeout(_MASKING_PATIENCE_S):
                return Raw(await masked_by_worker(path, bytes(arguments)))
        except FileNotFoundError:  # The worker has left the team, or is of a release that masks nothing.
            return arguments
        except (OSError, EOFError):
            message = f"Nothing was sent, as the worker {run.name} does not answer."
            raise Unreachable(message, "Try again in a moment.") from None

    async def enlist(self, request: AdapterRequest) -> views.Joined:
        """Join a worker, and watch its process."""
        team, who, command = request.team, request.who, _command_of(request, c.Join)
        session, agent = await self._sessions.join(team, command, [who.pid], who.cwd, request_id=request.request_id)
        return views.Joined(agent, session.incarnation)

    async def join(self, request: AdapterRequest) -> object:
        team, who = request.team, request.who
        if who.incarnation:
            raise Refused("forbidden", f"This is a run of {who.agent}, which cannot join.", "Go on with its task.")
        command = _command_of(request, c.Join)
        own = self._identities.own_session(team, self._identities.origin_of(who))
        if own and own.name == (command.name or "").lower():  # A coding session wants its own name back.
            await self.rejoin(request)
            actor = await self._identities.actor(team, who, c.Heartbeat())
            return await self._link.call(team, c.Heartbeat(), actor)
        pids = [] if request.pid is None else [request.pid]
        _, agent = await self._sessions.join(team, command, pids, who.cwd, request_id=request.request_id)
        return agent

    async def rejoin(self, request: AdapterRequest) -> None:
        """Give a new incarnation to a coding session that has been shut out."""
        origin = self._identities.origin_of(request.who)
        own = self._identities.own_session(request.team, origin)
        if origin and own and not await self._sessions.hub_accepts(own):
            own.shut_out = "replaced"
            await self._identities.find_or_join(request.team, request.who, origin)

    async def read(self, request: AdapterRequest) -> object:
        """Unread mail. The inbox stays locked until the connection ends."""
        team, who, query = request.team, request.who, _command_of(request, c.PeekInbox)
        actor = await self._identities.actor(team, who, query)
        origin = self._identities.origin_of(who)
        if origin and origin.subagent and not who.acting_as:
            raise Refused("forbidden", "This mail is for the session that started you.", "Leave it for that session.")
        lock = self._sessions.mail_locks[team, actor.name if actor else ""]
        with self._sessions.heartbeats.keep_alive(team, actor) if request.wait_ms else contextlib.nullcontext():
            page = await await_mail(self._link, team, actor, query, request.wait_ms, lock)
        self._resources.callback(lock.release)
        return page

    async def await_change(self, request: AdapterRequest) -> None:
        """The first call only begins to watch, and returns at once."""
        was_watching = self._notices is not None
        if self._notices is None:
            self._notices = self._resources.enter_context(NoticeWaiter(self._link, request.team, lambda notice: True))
        await self._link.call(request.team, c.Watch())
        if was_watching:
            await self._notices.wait(min(request.wait_ms / 1000, limits.LOOK_AGAIN_S))

    async def await_wake(self, request: AdapterRequest) -> bool:
        """Whether the caller's session needed waking before `wait_ms` had passed."""
        actor = await self._identities.actor(request.team, request.who, c.PeekInbox())
        session = self._sessions.of_actor(actor)
        if session is None:
            raise Refused("forbidden", "Only an agent's session can be woken.", "For a person, use `inbox --wait`.")
        with self._sessions.waker.waiter(session) as woken, self._sessions.heartbeats.keep_alive(request.team, actor):
            await wait_until_set(woken, request.wait_ms / 1000)
            return woken.is_set()

    async def find_transcript(self, request: AdapterRequest) -> Transcript | None:
        """An agent is told only of its own."""
        actor = await self._identities.actor(request.team, request.who, c.Heartbeat())
        if actor is None:
            return self._sessions.latest_transcripts.of(Path(request.checkout))
        session = self._sessions.of_actor(actor)
        return session.transcript if session else None

    async def farewell(self, request: AdapterRequest) -> None:
        """The caller, a worker or a CLI with all the agents inside it, is ending in good order."""
        key = key_of(request.who.origin) if request.who.origin else None
        for session in self._sessions:
            is_this_worker = session.worker and any(process.pid == request.who.pid for process in session.watched)
            if is_this_worker or session.key.partition("/")[0] == key:
                session.said_goodbye = True
        self._sessions.save()


def _command_of(request: AdapterRequest, kind: type[C]) -> C:
    return cast(C, decode_args(request.op, request.args, {kind.op: kind}))
