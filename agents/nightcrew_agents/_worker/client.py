"""A worker as a member of its team: its name, its heartbeats and its connection to the hub.

A worker sends its own heartbeats, and not through the adapter, so that a frozen worker loses its claim like any silent
agent. The adapter only watches the worker's process, and reports a crash at once.
"""

import asyncio
import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from msgspec.structs import replace

from nightcrew._host.home import Home
from nightcrew._protocol import commands as c, limits, views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.wire import Actor, Command, Notice
from nightcrew._protocol.workers import work
from nightcrew._protocol.workers.troubles import TroubleKey
from nightcrew._transport.cancellation import stop
from nightcrew._transport.heartbeats import HeartbeatSender
from nightcrew._transport.link import Link
from nightcrew._transport.team_client import TeamClient
from nightcrew._transport.waiting import NoticeWaiter
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._hub_client.adapter_wire import CallerInfo
from nightcrew_agents._secrets.commands import mask_command
from nightcrew_agents._secrets.known import KnownSecrets
from nightcrew_agents._secrets.mask_socket import mask_socket, serve_masking
from nightcrew_agents._secrets.shapes import load_scanner
from nightcrew_agents._text.safe import cut_middle, failure_line, printable

R = TypeVar("R")

_KEY_CHARS_MAX = 400
_CAUSE_CHARS_MAX = 300
_BRIEFLY_S = 3.0
_TRY_S = 10.0  # how long one try of `call` waits for the hub


class WorkerClient:
    def __init__(self, home: Home, team: str, write_log: Callable[[str], None]) -> None:
        self.home, self.team, self._write_log = home, team, write_log
        self._link = Link(home)
        self.host = self._link.credentials.host
        self.secrets = KnownSecrets(home, os.environ, leaves_traces=True)  # masked in all that it sends or logs
        self._masking: asyncio.Server | None = None
        self.actor = Actor("", "")
        self._hub = TeamClient(self._link, team, self.actor, _TRY_S)
        self.quitting = asyncio.Event()
        self._duty = views.Duty(checking=True, plans=True)
        self._background: set[asyncio.Task[None]] = set()
        self._activity: c.Activity = "idle"
        self._limited_until: int | None = None
        self._progress_at = self._watching_until = 0.0
        self._heartbeats = HeartbeatSender(self._link, team, f"worker-{os.urandom(6).hex()}", self._pulses)

    @property
    def name(self) -> str:
        return self.actor.name

    def log(self, text: str) -> None:
        with contextlib.suppress(OSError):  # The worker's log may be on a full disk, or its terminal may be gone.
            self._write_log(self.secrets.mask(text))

    def _open_adapter(self) -> contextlib.closing[AdapterClient]:
        return contextlib.closing(AdapterClient(self.home, self.team, CallerInfo(os.getpid(), "/")))

    async def join(self, command: c.Join) -> None:
        await asyncio.to_thread(load_scanner)  # now, so that it does not hold up the heartbeats
        with self._open_adapter() as adapter:
            joined = await asyncio.to_thread(adapter.enlist, command)
        self._masking = self._masking or await serve_masking(mask_socket(self.home, os.getpid()), self.secrets.mask)
        self.actor = Actor(joined.agent.name, joined.incarnation)
        self._hub = dataclasses.replace(self._hub, actor=self.actor)
        self._heartbeats.notices.wake()

    def in_background(self, sending: Coroutine[Any, Any, None]) -> None:
        """Run a coroutine that the job does not wait for. `leave` waits for it briefly."""
        task = asyncio.create_task(sending)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def update_duty(self, **changes: Any) -> None:
        """Change what the worker's heartbeats say of it."""
        if (duty := replace(self._duty, **changes)) != self._duty:
            self._duty = duty
            self._heartbeats.notices.wake()

    def set_forge_answers(self, repo: str, answers: bool) -> None:
        """The hub picks one of the workers that a repository's forge answers, to poll it for all."""
        others = set(self._duty.forges) - {repo}
        self.update_duty(forges=tuple(sorted(others | {repo} if answers else others)))

    async def leave(self, *, why_cut_off: str = "") -> None:
        """Called however the shift ends. An end that nobody meant is a death, so that the person hears of it."""
        error = sys.exception()
        crashed = bool(why_cut_off) or (isinstance(error, Exception) and not isinstance(error, Refused | Unreachable))
        if self._background:
            _, unfinished = await asyncio.wait(self._background, timeout=_BRIEFLY_S)
            await stop(*unfinished)
        await self._heartbeats.close()
        hub_knows = not self.name or await self._tell_of_leaving(crashed, why_cut_off)
        if not (hub_knows or crashed):  # The adapter will tell the hub. Without a farewell, it would report a death.
            with self._open_adapter() as adapter, contextlib.suppress(Refused, Unreachable):
                await asyncio.to_thread(adapter.tell, "farewell")
        if self._masking:
            self._masking.close()
            mask_socket(self.home, os.getpid()).unlink(missing_ok=True)
        await self._link.close()

    async def _tell_of_leaving(self, crashed: bool, cause: str) -> bool:
        """Gives whether the hub has heard. An older hub refuses a cause, so it is told again without one."""
        if cause and await self.try_call(c.Leave(crashed, failure_line(self.secrets.mask(cause), _CAUSE_CHARS_MAX))):
            return True
        return bool(await self.try_call(c.Leave(crashed)))

    async def call(self, command: Command[R], actor: Actor | None = None) -> R:
        """Retry through an outage, unless the worker is quitting. The command takes effect only once."""
        hub = dataclasses.replace(self._hub, actor=actor) if actor else self._hub
        command = self._masked(command)
        request_id = os.urandom(12).hex()
        outage_is_logged = False
        while True:
            try:
                return await hub.call(command, request_id=request_id)
            except Unreachable as outage:
                if self.quitting.is_set():
                    raise
                if not outage_is_logged:
                    outage_is_logged = True
                    self.log(f"{outage.message} Waiting for it.")
                await asyncio.sleep(0.5)

    async def call_briefly(self, command: Command[R]) -> R:
        """Raises `Unreachable` after a few seconds of outage."""
        return await dataclasses.replace(self._hub, patience_s=_BRIEFLY_S).call(self._masked(command))

    def _masked(self, command: Command[R]) -> Command[R]:
        """Only a write is kept by the hub. A claim's output is no write, and its `Transcript` has masked it."""
        return mask_command(command, self.secrets.mask) if command.topic else command

    async def try_call(self, command: Command[R]) -> tuple[R] | None:
        """None if the hub refuses or is silent. Otherwise the answer in a tuple, since an answer may be None."""
        with contextlib.suppress(Refused, Unreachable):
            return (await self.call_briefly(command),)
        return None

    async def try_show(self, task_id: str) -> views.Task | None:
        answer = await self.try_call(c.ShowTask(task_id))
        return answer[0] if answer else None

    async def report(
        self, key: TroubleKey, text: str, hint: str, *, quietly: bool = False, **only_for: str | None
    ) -> bool:
        """Put a trouble in the person's brief, and in the log unless `quietly`. Gives whether the hub has heard.

        `only_for` is the `base` and the `gate` of `ReportTrouble`.
        """
        text = self.secrets.mask(text)  # before it is cut, since half of a secret is no longer recognised
        if not quietly:
            self.log(f"{text}\n{hint}")
        trouble = work.ReportTrouble(_as_sent(key), cut_middle(text, 1500), printable(hint), **only_for)
        return bool(await self.try_call(trouble))

    async def clear(self, key: TroubleKey) -> bool:
        """Take a trouble out of the brief. Gives whether the hub has heard."""
        return bool(await self.try_call(work.ClearTrouble(_as_sent(key))))

    def notices(self, *topics: str) -> NoticeWaiter:
        """A waiter for notices that name this worker, of a pause or a new setting, and of changes to `topics`."""

        def matters(notice: Notice) -> bool:
            return self.name in notice.members or not {"settings", *topics}.isdisjoint(notice.topics)

        return NoticeWaiter(self._link, self.team, matters)

    async def renew_watch(self, notices: NoticeWaiter) -> None:
        """Ask the hub to send notices. Call this before each query, so that a change after the query ends the wait."""
        if notices.missed or time.monotonic() > self._watching_until:
            notices.missed = False
            self._watching_until = time.monotonic() + limits.WATCH_MS / 2000  # half of the time that a watch lasts
            await self.call(c.Watch())

    def set_activity(self, activity: c.Activity, *, until: float | None = None) -> None:
        if activity != self._activity:
            self._heartbeats.notices.wake()
        self._activity = activity
        self._limited_until = None if until is None else int(until * 1000)
        self.note_progress()

    def note_progress(self) -> None:
        self._progress_at = time.monotonic()

    def _pulses(self) -> list[c.Pulse]:
        idle_ms = min(int((time.monotonic() - self._progress_at) * 1000), limits.DURATION_MS_MAX)
        actor = self.actor
        pulse = c.Pulse(actor.name, actor.incarnation, self._activity, self._limited_until, idle_ms, duty=self._duty)
        return [pulse] if self.name else []


def _as_sent(key: TroubleKey) -> str:
    return printable(str(key))[:_KEY_CHARS_MAX]
