"""What one hook does for its session, once the hub is asked: guard an edit, bring mail, or let a turn end."""

import asyncio
import contextlib
from collections import defaultdict
from pathlib import Path
from typing import TypeVar

from nightcrew._link import Link
from nightcrew._project import Project, locate_file
from nightcrew._protocol import commands as c
from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.wire import Command
from nightcrew_agents import _for_models as text
from nightcrew_agents._adapter.session import Session
from nightcrew_agents._adapter.sessions import Sessions
from nightcrew_agents._runtimes import WAKE_LINE
from nightcrew_agents._runtimes.base import Hook, HookAnswer
from nightcrew_agents._runtimes.known import RUNTIMES
from nightcrew_agents._text import one_line

R = TypeVar("R")

_INTRODUCTION_MAX = 4000
_MAIL_MAX = 5500  # Claude and Codex cut a hook's context at about 10,000 characters.
_HOW_TO_WORK = (
    "nightcrew: this session is one of a team of coding agents, and its nightcrew tools reach the others. Do as your "
    "user asks first. Claim a team task (task_claim) before working on it, note progress on it, and mark it done with "
    "a summary (task_update). Editing a file leases it; if a teammate holds one, do not get round that with the shell. "
    "Mail is shown to you as it comes. Write to teammates with send, but not just to thank or confirm."
)


class Turn:
    """If it takes mail for the answer, it keeps the inbox until `handed_over` or `abandon`."""

    def __init__(self, link: Link, sessions: Sessions, hook: Hook, *, attached: bool) -> None:
        self._link, self._sessions, self._hook = link, sessions, hook
        self._attached = attached  # a worker's run, which the worker itself claims and ends for
        self._session: Session | None = None
        self._inbox: asyncio.Lock | None = None
        self._mail: list[str] = []
        self._introducing = False

    async def answer(self, session: Session, own_team: str | None) -> HookAnswer:
        """`own_team` is the team that this session's own repository names."""
        hook, self._session = self._hook, session
        if hook.moment == "before_tool":
            return HookAnswer(deny=await self._guard(session, own_team))
        if hook.origin.subagent:
            return HookAnswer()
        if hook.moment == "stop":
            return await self._stop(session)
        if hook.moment == "halt":
            await self._sessions.end_turn(session)
        if hook.moment == "prompt" and session.in_rally and session.prompted_by_person:
            await self._call(c.EndRally())
        if not hook.carries_context:
            return HookAnswer()
        if not session.introduced and not self._attached:
            introduction = await self._introduction()
            if hook.moment == "start":  # Mail that is shown before any turn could be cleared away unseen.
                return HookAnswer(introduction)
            return HookAnswer("\n\n".join(filter(None, [introduction, self._take(await self._unread(session))])))
        return HookAnswer("" if hook.moment == "start" else self._take(await self._unread(session)))

    async def handed_over(self) -> None:
        try:
            if self._session and self._introducing:
                self._session.introduced = True
                self._sessions.changed()
            if self._session and self._mail:
                self._sessions.waker.mail_was_read(self._session)
                with contextlib.suppress(Refused, Unreachable):  # Better shown again later than never.
                    await self._call(c.MarkRead(tuple(self._mail)))
        finally:
            self.abandon()

    def abandon(self) -> None:
        inbox, self._inbox = self._inbox, None
        if inbox:
            inbox.release()

    async def _call(self, command: Command[R]) -> R:
        assert self._session
        return await self._link.call(self._session.team, command, self._session.actor)

    async def _introduction(self) -> str:
        brief, self._introducing = await self._call(c.GetBrief(since_away=True, limit=10)), True
        opening = " ".join(filter(None, [_HOW_TO_WORK, RUNTIMES[self._hook.origin.runtime].advice(self._link.home)]))
        return f"{opening}\n{text.brief(brief, _INTRODUCTION_MAX - text.size(opening) - 2)}"[:_INTRODUCTION_MAX]

    async def _unread(self, session: Session) -> views.Page[views.Message]:
        """Nothing, while something else is handing this inbox over."""
        inbox = self._sessions.mail_locks[session.team, session.name]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                await inbox.acquire()
                self._inbox = inbox
        return await self._call(c.PeekInbox(limit=30)) if self._inbox else views.Page([])

    def _take(self, unread: views.Page[views.Message]) -> str:
        if not unread.items:
            return ""
        mail, self._mail = text.mail(unread, _MAIL_MAX)
        return f"nightcrew: new mail. {mail}"

    async def _stop(self, session: Session) -> HookAnswer:
        """Each reason to go on is given once, since Codex and Gemini would let a hook hold a turn for ever."""
        unread = await self._unread(session)
        waking = [message.id for message in unread.items if message.wakes]
        if waking and waking[-1] != session.held_up_for:
            session.held_up_for = waking[-1]
            return HookAnswer(self._take(unread)) if self._hook.carries_context else HookAnswer(go_on=WAKE_LINE)
        reminder = await self._sessions.end_turn(session, remind=not self._attached)
        return HookAnswer(go_on=reminder and f"nightcrew: {reminder}")

    async def _guard(self, session: Session, own_team: str | None) -> str:
        edits, others = _by_project(self._hook.edits), _by_project(self._hook.maybe_edits)
        for project, paths in edits.items():
            if project.team == own_team and not session.shut_out:
                session.turn_has_leases = True
                try:
                    await self._call(c.GuardEdit(project.repo, paths, others.get(project, ())[:100]))
                except Refused as refusal:
                    if refusal.code not in ("lease_conflict", "forbidden"):
                        raise
                    return _denial(refusal.message, refusal.hint)
                continue
            # Where it is no member it can lease nothing, but it must still keep off what others hold.
            team = session.team if project.team == own_team else project.team
            for conflict in await self._link.call(team, c.FindConflicts(project.repo, paths)):
                return _denial(conflict.message, conflict.hint)
        return ""


def _by_project(files: list[Path]) -> dict[Project, tuple[str, ...]]:
    found: defaultdict[Project, tuple[str, ...]] = defaultdict(tuple)
    for project, pattern in filter(None, map(locate_file, files)):
        found[project] += (pattern,)
    return found


def _denial(message: str, hint: str) -> str:
    return f"nightcrew refused this edit, and nothing was changed. {one_line(message, 600)} {one_line(hint, 400)}"
