"""Answers the hook launcher. Whatever goes wrong here, the session gets its vendor's neutral answer in time."""

import asyncio
import logging
import os
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from nightcrew._link import Link
from nightcrew._project import find_project
from nightcrew._protocol import names
from nightcrew._protocol.commands import Activity
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._adapter.breaker import Breaker, HubIsDown
from nightcrew_agents._adapter.commit_guard import check_commit
from nightcrew_agents._adapter.identity import Identities
from nightcrew_agents._adapter.session import Session, key_of
from nightcrew_agents._adapter.sessions import Sessions
from nightcrew_agents._adapter.turn import Turn
from nightcrew_agents._adapter.wire import Who
from nightcrew_agents._processes import starter
from nightcrew_agents._runtimes import SESSION_VARIABLES, WAKE_LINE
from nightcrew_agents._runtimes.base import Hook, HookAnswer
from nightcrew_agents._runtimes.known import RUNTIMES
from nightcrew_agents._text import one_line

_MARGIN_S = 0.12  # of the launcher's patience, kept for the answer to reach it
_HUB_IS_DOWN = (
    "nightcrew: the hub cannot be reached, so file leases are not being checked and mail is not coming through. "
    "Carry on, and mention it to your user. This is said only once."
)
_ACTIVITY: dict[str, Activity] = {
    "prompt": "working",
    "before_tool": "working",
    "after_tool": "working",
    "permission": "waiting",
}
_log = logging.getLogger(__name__)


class Firing(NamedTuple):
    """What the launcher sends."""

    caller: str  # a runtime's name, or git
    pid: int
    deadline: float
    cwd: str
    variables: dict[str, str]
    payload: bytes

    @classmethod
    async def read(cls, header: bytes, reader: asyncio.StreamReader) -> "Firing":
        _, about_bytes, payload_bytes = header.split()
        caller, pid, left_ms, cwd, *variables = os.fsdecode(await reader.readexactly(int(about_bytes))).split("\0")
        deadline = time.monotonic() + int(left_ms) / 1000 - _MARGIN_S
        named = {name: value for name, _, value in (variable.partition("=") for variable in variables)}
        return cls(caller, int(pid), deadline, cwd, named, await reader.readexactly(int(payload_bytes)))

    @property
    def who(self) -> Who:
        variables = {name: value for name, value in self.variables.items() if name in SESSION_VARIABLES}
        agent, incarnation = self.variables.get("NIGHTCREW_AGENT"), self.variables.get("NIGHTCREW_INCARNATION")
        return Who(self.pid, self.cwd, None, agent, incarnation, variables)

    def team(self, named_by_repository: str) -> str:
        return names.name(self.variables.get("NIGHTCREW_TEAM", named_by_repository), "team name")


class Hooks:
    def __init__(self, link: Link, sessions: Sessions, identities: Identities) -> None:
        self._link, self._sessions, self._identities = link, sessions, identities
        self._breaker = Breaker(link)
        self._refused: dict[str, str] = {}  # by session: the refusal that it was last told of

    async def serve(self, header: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        firing, turn, answer = await Firing.read(header, reader), None, b"{}\n"
        try:
            if firing.caller == "git":
                answer = (await self._commit(firing)).encode()
            elif hook := await self._parse(firing):
                said, turn = await self._answer(firing, hook)
                answer = msgspec.json.encode(RUNTIMES[firing.caller].answer_hook(hook, said)) + b"\n"
        except Exception as error:
            _log.info("A %s hook was let through: %r", firing.caller, error)
        try:
            writer.write(answer + b"\0")
            async with asyncio.timeout(5):
                printed = await reader.read(1)
            if turn and printed:
                await turn.handed_over()
        finally:
            if turn:
                turn.abandon()

    async def _parse(self, firing: Firing) -> Hook | None:
        runtime, cli_pid = RUNTIMES[firing.caller], starter(firing.pid)
        if cli_pid is None:
            return None
        parsing = asyncio.to_thread(runtime.parse_hook, firing.payload, cli_pid, firing.variables)
        return await asyncio.wait_for(parsing, firing.deadline - time.monotonic())

    async def _commit(self, firing: Firing) -> str:
        project = find_project(Path(firing.cwd))
        if project is None:
            return ""

        async def check() -> str:
            team = firing.team(project.team)
            return await check_commit(
                self._link, self._sessions, self._identities, team, project, firing.who, firing.payload
            )

        try:
            return await self._breaker.within(firing.deadline - time.monotonic(), check, lambda: None)
        except HubIsDown:
            return "nightcrew: the hub cannot be reached, so this commit was not checked against file leases.\n"

    async def _answer(self, firing: Firing, hook: Hook) -> tuple[HookAnswer, Turn | None]:
        key, incarnation = key_of(hook.origin), firing.variables.get("NIGHTCREW_INCARNATION")
        self._identities.calls.note(hook)
        known = next(
            (s for s in self._sessions if s.incarnation == incarnation or (s.key == key and not s.ended)), None
        )
        project = find_project(Path(hook.cwd))
        team = known.team if known else project and not incarnation and firing.team(project.team)
        if known:
            self._observe(known, hook, attached=incarnation is not None)
        if hook.moment == "end" or not team:
            return HookAnswer(), None
        if known and (hook.moment in ("permission", "compact") or (hook.moment == "before_tool" and not hook.edits)):
            return HookAnswer(), None
        turn = Turn(self._link, self._sessions, hook, attached=incarnation is not None)
        try:
            patience_s = firing.deadline - time.monotonic()
            return await self._breaker.within(
                patience_s, lambda: self._ask(firing, hook, team, known, turn), turn.abandon
            ), turn
        except HubIsDown:
            tell = hook.carries_context and hook.moment != "stop" and key not in self._breaker.told
            self._breaker.told |= {key} if tell else set()
            return HookAnswer(_HUB_IS_DOWN if tell else ""), None
        except BaseException:
            turn.abandon()
            raise

    async def _ask(self, firing: Firing, hook: Hook, team: str, session: Session | None, turn: Turn) -> HookAnswer:
        key, project = key_of(hook.origin), find_project(Path(hook.cwd))
        attached = "NIGHTCREW_INCARNATION" in firing.variables
        for _ in range(2):  # Learning that the session is shut out changes what is to be done.
            try:
                if session is None or (session.shut_out == "replaced" and not attached):
                    session = await self._join(firing, hook, team)
                own = project and firing.team(project.team) == session.team
                answer = await turn.answer(session, project.team if project and own else session.team)
            except Refused as refusal:
                turn.abandon()
                if session is None or refusal.code != "session_ended" or session.shut_out:
                    return self._tell_once(key, hook, refusal)
                session.shut_out = refusal.details["session"]
            else:
                if hook.moment == "stop" and (answer.context or answer.go_on):
                    session.continued = True
                    self._sessions.report(session, "working")
                return answer
        return HookAnswer()

    def _tell_once(self, key: str, hook: Hook, refusal: Refused) -> HookAnswer:
        if not hook.carries_context or hook.moment == "stop" or self._refused.get(key) == refusal.code:
            return HookAnswer()
        self._refused[key] = refusal.code
        return HookAnswer(
            f"nightcrew: this session is not on the team. {one_line(f'{refusal.message} {refusal.hint}', 800)}"
        )

    async def _join(self, firing: Firing, hook: Hook, team: str) -> Session:
        who = msgspec.structs.replace(
            firing.who, cwd=hook.cwd, origin=hook.origin, agent=None if hook.own_name else firing.who.agent
        )
        prefer = (
            names.suggested(hook.own_name, "teammate")
            if hook.own_name
            else self._sessions.name_last_used(team, hook.session_id)
        )
        session = await self._identities.session(team, who, hook.origin, prefer=prefer)
        self._observe(session, hook, attached=False)
        return session

    def _observe(self, session: Session, hook: Hook, *, attached: bool) -> None:
        """All that a hook tells of its session, which needs no hub."""
        moment, session.progress_at = hook.moment, time.time()
        if moment == "end" and not attached:
            self._sessions.end(session)
        if moment == "end" or (hook.origin.subagent and moment not in _ACTIVITY):
            return
        if moment == "prompt":
            session.prompted_by_person = not session.continued and WAKE_LINE not in hook.prompt
        if moment in ("start", "compact"):
            session.introduced = False
        session.continued, session.hooked, session.orderly = False, True, False
        if not attached:
            session.wake, session.session_id = hook.wake or session.wake, hook.session_id or session.session_id
        resting: Activity = "limited" if hook.limited else "idle"
        activity = _ACTIVITY.get(moment) or (resting if moment in ("stop", "halt") else session.activity or "idle")
        if not (
            hook.origin.subagent and activity == "working" and session.activity == "idle"
        ):  # It runs in the background.
            self._sessions.report(session, activity)
