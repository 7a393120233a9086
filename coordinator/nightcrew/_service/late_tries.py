"""Tries that arrive after a later try of the same request has been refused.

The log remembers only what took effect. A try that sat in a frozen or cut-off node could otherwise win a claim after
its agent had been told that there was none. A try that was made after the refusal is a new question, and is run.

A coordinator knows its own refusals one by one. Of the others' refusals it knows a mark for each host, and it drops
every write that was tried before the mark. A client that still wants its answer tries again, past the mark.
"""

import asyncio
import os
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from nightcrew._core.engine.decision import Unfinished
from nightcrew._core.engine.ledger import Outcome, Submission
from nightcrew._protocol.refusals import Refused
from nightcrew._store.refusal_marks import Mark, RefusalMarks

# The longest that a try is taken to be held up. A host's monotonic clock starts again when it boots, and its tries then
# seem to be as late as its last boot is old. So with no limit, a mark would shut such a host out.
_HELD_UP_S_MAX = 120.0
_KEPT_MAX = 50_000
_MARK_AHEAD_US = 1_000_000  # so that a host's refusals cost at most one write a second


class _Refusal(NamedTuple):
    tried_at: int  # by the client's clock
    forget_at: float


def request_key(submission: Submission) -> tuple[str, str, str]:
    return submission.caller.host, submission.caller.name, submission.id


def is_a_try_at_a_write(submission: Submission) -> bool:
    """The coordinator's own commands, and those of 0.1 clients, do not say when they were tried."""
    return bool(submission.tried_at and submission.command.topic)


def is_refused_write(submission: Submission, outcome: Outcome) -> bool:
    """Whether this outcome promises a client that its write has had no effect."""
    if not (isinstance(outcome, Refused) and is_a_try_at_a_write(submission)):
        return False
    return not isinstance(outcome, Unfinished) and outcome.code != "outcome_unknown"


class LateTries:
    def __init__(self, store: RefusalMarks, now: Callable[[], int]) -> None:
        self._store, self._now = store, now
        self._refused = OrderedDict[tuple[str, str, str], _Refusal]()  # the oldest first
        self._id = os.urandom(8).hex()
        self._saved: list[Mark] = []  # this coordinator's marks
        self._inherited: list[Mark] = []  # the other coordinators' marks
        self._lock = asyncio.Lock()

    async def inherit(self) -> None:
        """Call this after fencing the other coordinators out of a log, and before deciding any try at a write to it."""
        async with self._lock:
            self._inherited = [mark for mark in self._current(await self._store.load()) if mark.by != self._id]

    def note_refusal(self, submission: Submission) -> None:
        refused, now = self._refused, time.monotonic()
        if self._is_remembered(submission):
            return
        refused.pop(request_key(submission), None)
        refused[request_key(submission)] = _Refusal(submission.tried_at, now + _HELD_UP_S_MAX)
        while len(refused) > _KEPT_MAX or next(iter(refused.values())).forget_at < now:
            refused.popitem(last=False)

    async def save_refusal(self, submission: Submission) -> None:
        """Call this before the client is told, so that the other coordinators will know too."""
        self.note_refusal(submission)
        host, tried_at = submission.caller.host, submission.tried_at
        if self._covers(self._saved, host, tried_at):
            return
        async with self._lock:
            if self._covers(self._saved, host, tried_at):
                return
            new = Mark(host, tried_at + _MARK_AHEAD_US, self._now(), self._id)

            def is_replaced(old: Mark) -> bool:
                return old.by == self._id and self._covers([new], old.host, old.through)

            def with_new_mark(marks: list[Mark]) -> list[Mark]:
                return [new, *(old for old in self._current(marks) if not is_replaced(old))]

            self._saved = [mark for mark in await self._store.change(with_new_mark) if mark.by == self._id]

    def _is_remembered(self, submission: Submission) -> bool:
        refused = self._refused.get(request_key(submission))
        return refused is not None and submission.tried_at <= refused.tried_at and time.monotonic() < refused.forget_at

    def _age_s(self, mark: Mark) -> float:
        return abs(self._now() - mark.at) / 1000

    def _current(self, marks: list[Mark]) -> list[Mark]:
        return [mark for mark in marks if self._age_s(mark) < _HELD_UP_S_MAX]

    def _covers(self, marks: list[Mark], host: str, tried_at: int) -> bool:
        before = (mark for mark in marks if mark.host == host and tried_at <= mark.through)
        return any((mark.through - tried_at) / 1e6 + self._age_s(mark) < _HELD_UP_S_MAX for mark in before)

    def __contains__(self, submission: Submission) -> bool:
        if not is_a_try_at_a_write(submission):
            return False
        host, tried_at = submission.caller.host, submission.tried_at
        return self._is_remembered(submission) or self._covers(self._inherited, host, tried_at)
