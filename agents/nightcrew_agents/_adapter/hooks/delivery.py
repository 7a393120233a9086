"""What one hook brings its session: an introduction to the team, warnings, mail, or a reason not to end its turn."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Self

from nightcrew._protocol import commands as c, views
from nightcrew._protocol.names import message_place
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._transport.link import Link
from nightcrew_agents._adapter.session import Session
from nightcrew_agents._adapter.sessions import Sessions
from nightcrew_agents._runtimes import WAKE_LINE
from nightcrew_agents._runtimes.sessions import Hook, HookAnswer, session_drivers
from nightcrew_agents._text import for_models as text

_INTRODUCTION_MAX = 4000
_MAIL_MAX = 5500  # Some CLIs cut a hook's context at about 10,000 characters.
_WARNINGS_SHOWN_MAX = 4
_INBOX_PATIENCE_S = 0.1
HOW_TO_WORK = (
    "nightcrew: this session is one of a team of coding agents, and its nightcrew tools reach the others. Do as your "
    "user asks first. Claim a team task (task_claim) before working on it, note progress on it, and mark it done with "
    "a summary (task_update). Editing a file leases it; if a teammate holds one, do not get round that with the shell. "
    "Mail is shown to you as it comes. Write to teammates with send, but not just to thank or confirm."
)


class Delivery:
    """A context manager for one hook. If the answer has mail in it, the inbox stays locked until the block ends.

    An answer that comes too late is dropped, so nothing counts as delivered until the launcher has printed it.
    The steps are `answer`, then `mark_in_time` unless the hook's deadline has passed, then `mark_printed`.
    """

    def __init__(self, link: Link, sessions: Sessions, *, attached: bool) -> None:
        self._link, self._sessions = link, sessions
        self._attached = attached  # whether this is a worker's run, whose task the worker claims and ends
        self._session: Session | None = None
        self._inbox_lock: asyncio.Lock | None = None
        self._in_time = False
        self._closed = False  # `answer` may still be running after the block has ended.
        self.on_printed: Callable[[], None] = lambda: None
        self.on_checked_late: Callable[[], None] = lambda: None  # called only if the answer was in time, too
        # What the answer holds.
        self._message_ids: list[str] = []
        self._warnings: list[str] = []
        self._introduces = False
        self._continues_turn = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._unlock_inbox()

    async def answer(self, session: Session, hook: Hook) -> HookAnswer:
        self._session = session
        if hook.origin.subagent:
            return HookAnswer()
        if hook.moment == "stop":
            answer = await self._answer_stop(session, hook)
            self._continues_turn = answer != HookAnswer()
            return answer
        if hook.moment == "halt":
            await self._sessions.end_turn(session)
        if hook.moment == "prompt" and session.in_rally and session.prompted_by_person:
            await self._link.call(session.team, c.EndRally(), session.actor)
        if not hook.carries_context:
            return HookAnswer()
        if session.introduced or self._attached:
            opening = self._warning_text(session)
        else:  # The warnings wait, since a hook's context is too small for both.
            opening = await self._introduction(session, hook)
        # Mail that is shown before any turn could be cleared away unseen.
        mail = "" if hook.moment == "start" else self._mail_text(await self._lock_and_peek_inbox(session))
        return HookAnswer("\n\n".join(filter(None, [opening, mail])))

    def mark_in_time(self) -> None:
        """The answer is on its way to the session."""
        self._in_time = True
        if self._session and self._continues_turn:
            self._session.continued = True
            self._sessions.set_activity(self._session, "working")

    async def mark_printed(self) -> None:
        self.on_printed()
        session = self._session
        if not (session and self._in_time):
            return
        self.on_checked_late()
        if self._introduces:
            session.introduced = True
            self._sessions.changed()
        if self._warnings:
            session.warnings = [warning for warning in session.warnings if warning not in self._warnings]
            self._sessions.changed()
        if self._message_ids:
            self._sessions.waker.mail_was_read(session)
            with contextlib.suppress(Refused, Unreachable):  # The mail is then shown again, which is better than never.
                await self._link.call(session.team, c.MarkRead(tuple(self._message_ids)), session.actor)

    async def _answer_stop(self, session: Session, hook: Hook) -> HookAnswer:
        """Each reason to go on is given once, since some CLIs would let a hook hold a turn for ever."""
        unread = await self._lock_and_peek_inbox(session)
        newest = max((message.id for message in unread.items if message.wakes), key=message_place, default=None)
        if newest and newest != session.held_up_for:
            session.held_up_for = newest
            return HookAnswer(self._mail_text(unread)) if hook.carries_context else HookAnswer(go_on=WAKE_LINE)
        self._unlock_inbox()  # A session is not woken while its inbox is locked.
        reminder = await self._sessions.end_turn(session, remind=not (self._attached or self._closed))
        return HookAnswer(go_on=f"nightcrew: {reminder}") if reminder else HookAnswer()

    async def _introduction(self, session: Session, hook: Hook) -> str:
        brief = await self._link.call(session.team, c.GetBrief(since_away=True, limit=10), session.actor)
        self._introduces = True
        opening = " ".join(filter(None, [HOW_TO_WORK, session_drivers()[hook.origin.runtime].advice(self._link.home)]))
        return f"{opening}\n{text.brief(brief, _INTRODUCTION_MAX - text.size(opening) - 2)}"[:_INTRODUCTION_MAX]

    def _warning_text(self, session: Session) -> str:
        self._warnings = list(session.warnings)
        if not self._warnings:
            return ""
        shown = " ".join(self._warnings[:_WARNINGS_SHOWN_MAX])
        if len(self._warnings) > _WARNINGS_SHOWN_MAX:
            shown += f" So were {len(self._warnings) - _WARNINGS_SHOWN_MAX} more files."
        return f"nightcrew: {shown} Your edit was allowed, but may conflict with that work. Tell your user."

    def _mail_text(self, unread: views.Page[views.Message]) -> str:
        if not unread.items:
            return ""
        mail, self._message_ids = text.mail(unread, _MAIL_MAX)
        return f"nightcrew: new mail. {mail}"

    async def _lock_and_peek_inbox(self, session: Session) -> views.Page[views.Message]:
        """The page is empty while another hook or command has the inbox locked."""
        self._unlock_inbox()
        lock = self._sessions.mail_locks[session.team, session.name]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_INBOX_PATIENCE_S):
                await lock.acquire()
                self._inbox_lock = lock
        if self._closed:
            self._unlock_inbox()
        if self._inbox_lock is None:
            return views.Page([])
        return await self._link.call(session.team, c.PeekInbox(limit=30), session.actor)

    def _unlock_inbox(self) -> None:
        if self._inbox_lock:
            self._inbox_lock.release()
            self._inbox_lock = None
