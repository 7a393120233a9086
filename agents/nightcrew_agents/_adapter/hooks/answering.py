"""Answers the hook launcher. Whatever goes wrong here, the session gets its vendor's neutral answer in time."""

import asyncio
import logging
from functools import partial
from pathlib import Path

import msgspec

from nightcrew._host.project import find_project
from nightcrew._protocol import names
from nightcrew._protocol.refusals import Refused
from nightcrew._transport.link import Link
from nightcrew_agents._adapter.hooks.circuit_breaker import CircuitBreaker, HubIsDown
from nightcrew_agents._adapter.hooks.commit_guard import check_commit
from nightcrew_agents._adapter.hooks.delivery import Delivery
from nightcrew_agents._adapter.hooks.edit_guard import by_project, check_edit
from nightcrew_agents._adapter.hooks.hook_call import HookCall
from nightcrew_agents._adapter.hooks.idle_gates import IdleGates
from nightcrew_agents._adapter.hooks.late_check import check_late
from nightcrew_agents._adapter.identity import Identities
from nightcrew_agents._adapter.session import Session, key_of
from nightcrew_agents._adapter.sessions import Sessions
from nightcrew_agents._execution.processes import starter
from nightcrew_agents._hooks.unchecked import FOR_THE_PERSON, edits_of_session, read_event
from nightcrew_agents._runtimes.sessions import Hook, HookAnswer, session_drivers
from nightcrew_agents._text.safe import one_line

_NEUTRAL_ANSWER = b"{}\n"
_PRINT_TIMEOUT_S = 5.0  # for the launcher to confirm that it has printed the answer
_HUB_IS_DOWN = (
    "the hub cannot be reached, so file leases are not being checked and mail is not coming through. "
    "Carry on, and mention it to your user. This is said only once."
)
_log = logging.getLogger(__name__)


class HookServer:
    def __init__(self, link: Link, sessions: Sessions, identities: Identities) -> None:
        self._link, self._sessions, self._identities = link, sessions, identities
        self._drivers = session_drivers()  # Loaded now, so that the first hook does not wait for the imports.
        self._circuit = CircuitBreaker(link)
        self._idle_gates = IdleGates(link, sessions)
        self._shown_problems: dict[str, str] = {}  # by session's key, until one of the session's hooks works again

    async def serve(self, header: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        call = await HookCall.read(header, reader)
        with Delivery(self._link, self._sessions, attached=call.attached_to is not None) as delivery:
            try:
                answer = await (self._answer_git(call) if call.caller == "git" else self._answer_cli(call, delivery))
            except Exception as error:
                _log.info("A %s hook was let through: %r", call.caller, error)
                answer = _NEUTRAL_ANSWER
            writer.write(answer + b"\0")
            if await asyncio.wait_for(reader.read(1), _PRINT_TIMEOUT_S):
                await delivery.mark_printed()

    async def _answer_git(self, call: HookCall) -> bytes:
        project = find_project(Path(call.cwd))
        if project is None:
            return b""
        check = partial(check_commit, self._link, self._sessions, self._identities, call, project, call.team(project))
        try:
            return (await self._circuit.call_within(call.left_s, check)).encode()
        except (HubIsDown, TimeoutError):
            return b"nightcrew: the hub cannot be reached, so this commit was not checked against file leases.\n"

    async def _answer_cli(self, call: HookCall, delivery: Delivery) -> bytes:
        """Translate from the CLI's terms, and back."""
        driver = self._drivers[call.caller]
        cli_pid = starter(call.pid)
        if cli_pid is None and call.attached_to:  # A worker may call for its run, and have no program above it.
            cli_pid = call.pid
        if cli_pid is None:
            return _NEUTRAL_ANSWER
        parsing = asyncio.to_thread(driver.parse_hook, call.payload, cli_pid, call.variables)
        hook = await asyncio.wait_for(parsing, call.left_s)
        if hook is None:
            return _NEUTRAL_ANSWER
        return msgspec.json.encode(driver.answer_hook(hook, await self._answer(call, hook, delivery))) + b"\n"

    async def _answer(self, call: HookCall, hook: Hook, delivery: Delivery) -> HookAnswer:
        try:
            session = self._record(call, hook)
            if not _needs_hub(call, hook, session):
                return HookAnswer()
            work = partial(self._join_and_answer, call, hook, session, delivery)
            answer = await self._circuit.call_within(call.left_s, work)
        except (HubIsDown, TimeoutError) as error:
            if hook.edits:
                return self._let_through_unchecked(call, hook)
            if isinstance(error, TimeoutError):
                raise
            return self._show_problem_once(hook, delivery, _HUB_IS_DOWN, self._circuit.cause)
        except Refused as refusal:
            why = one_line(f"{refusal.message} {refusal.hint}", 800)
            return self._show_problem_once(hook, delivery, f"this session is working without its team. {why}")
        if hook.carries_context and hook.moment != "stop":
            self._shown_problems.pop(key_of(hook.origin), None)
        delivery.mark_in_time()
        self._idle_gates.after_hook(call, hook)
        return answer

    def _record(self, call: HookCall, hook: Hook) -> Session | None:
        """Do all that needs no hub. Returns the agent's session in its folder's team, or else in its first team."""
        self._identities.tool_calls.note(hook)
        sessions = self._sessions.of_hook(key_of(hook.origin), call.attached_to)
        if not sessions:
            return None
        if hook.context_only_at_first:  # An agent that has a session has had its first hook.
            hook.carries_context = False
        for session in sessions:
            self._sessions.observe(session, hook, attached=call.attached_to is not None)
        if not call.attached_to:  # The CLI's own task list stays with the first team, wherever the agent goes.
            self._sessions.mirror.note(sessions[0], hook)
        project = find_project(Path(hook.cwd)) if len(sessions) > 1 else None
        team = call.team(project) if project else None
        return next((session for session in sessions if session.team == team), sessions[0])

    async def _join_and_answer(
        self, call: HookCall, hook: Hook, session: Session | None, delivery: Delivery
    ) -> HookAnswer:
        """Tries a second time if the hub says that the session has been shut out, which changes what is to be done."""
        session = await self._join_if_needed(call, hook, session)
        try:
            return await self._guard_or_deliver(call, hook, session, delivery)
        except Refused as refusal:
            if session is None or session.shut_out or refusal.code != "session_ended":
                raise
            session.shut_out = refusal.details["session"]
        session = await self._join_if_needed(call, hook, session)
        return await self._guard_or_deliver(call, hook, session, delivery)

    async def _guard_or_deliver(
        self, call: HookCall, hook: Hook, session: Session | None, delivery: Delivery
    ) -> HookAnswer:
        if hook.native_list:
            await self._sessions.mirror.catch_up()
        if hook.edits:
            others = self._sessions.of_hook(key_of(hook.origin), call.attached_to)
            by_team = {s.team: s for s in (*others, session) if s}
            return HookAnswer(deny=await check_edit(self._link, by_team, hook, call.team))
        if session is None:
            return HookAnswer()
        answer = await delivery.answer(session, hook)
        can_be_told = hook.carries_context and hook.moment in ("prompt", "after_tool")
        if can_be_told and (late := await check_late(self._link, session, call, hook)):
            delivery.on_checked_late = late.forget
            return HookAnswer("\n\n".join(filter(None, [late.warning, answer.context])), notice=late.warning)
        return answer

    def _let_through_unchecked(self, call: HookCall, hook: Hook) -> HookAnswer:
        """The model is told by the next hook that carries context."""
        if not by_project(hook.edits):  # No lease can cover a file that is in no team's repository.
            return HookAnswer()
        if edits := edits_of_session(self._link.home.root, read_event(call.payload)):
            edits.record(call.payload)
            if edits.should_tell("person"):
                return HookAnswer(notice=FOR_THE_PERSON.format(cause="the hub does not answer"))
        return HookAnswer()

    async def _join_if_needed(self, call: HookCall, hook: Hook, session: Session | None) -> Session | None:
        """A session joins at its first hook in a team's repository, and again if its name has been taken."""
        if call.attached_to or (session and session.shut_out != "replaced"):
            return session
        project = find_project(Path(hook.cwd))
        if session:
            team = session.team
        elif project:
            team = call.team(project)
        else:
            return None
        who = msgspec.structs.replace(call.who, cwd=hook.cwd, origin=hook.origin)
        prefer = self._sessions.name_last_used(team, hook.session_id)
        if hook.own_name:
            who.agent = None  # NIGHTCREW_AGENT names the session that started this teammate.
            prefer = names.suggested(hook.own_name, "teammate")
        session = await self._identities.find_or_join(team, who, hook.origin, prefer=prefer)
        self._sessions.observe(session, hook, attached=False)
        self._sessions.mirror.note(session, hook)
        return session

    def _show_problem_once(self, hook: Hook, delivery: Delivery, problem: str, cause: str = "") -> HookAnswer:
        """Never at a stop, where any text would keep the turn going."""
        key = key_of(hook.origin)
        if not hook.carries_context or hook.moment == "stop" or self._shown_problems.get(key) == problem:
            return HookAnswer()
        delivery.on_printed = partial(self._shown_problems.update, {key: problem})
        return HookAnswer(f"nightcrew: {problem} {one_line(cause, 300)}".strip())


def _needs_hub(call: HookCall, hook: Hook, session: Session | None) -> bool:
    if hook.edits:
        return True
    if session is None:
        return hook.moment not in ("halt", "end") and not call.attached_to and bool(find_project(Path(hook.cwd)))
    return hook.moment not in ("before_tool", "permission", "end") and not hook.origin.subagent
