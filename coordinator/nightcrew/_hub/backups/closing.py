"""The entries that a restore or a repair adds to a log whose later history is gone. Each is folded as it is made."""

import os
import sys
import time
from typing import Any

import msgspec

from nightcrew._core.engine.decision import Caller
from nightcrew._core.engine.ledger import Batch, Done, Ledger, Submission
from nightcrew._core.state.team import State
from nightcrew._hub.backups.backup_file import StoredEntry
from nightcrew._protocol import commands as c, events as ev, names
from nightcrew._protocol.stopped import Reach
from nightcrew._protocol.wire import Command

_EVENTS_IN_AN_ENTRY = 200
_LOST = "Lost when the team's log was damaged"


def _entry(ledger: Ledger[Any], records: list[ev.Record]) -> StoredEntry:
    entry = ev.Entry(ev.FORMAT_VERSION, os.urandom(8).hex(), max(ledger.at, int(time.time() * 1000)), records)
    ledger.fold(ledger.seq + 1, entry)
    return StoredEntry.of(ledger.seq, "restore", msgspec.json.encode(entry))


def of_events(ledger: Ledger[Any], events: list[ev.Event]) -> list[StoredEntry]:
    entries = []
    for start in range(0, len(events), _EVENTS_IN_AN_ENTRY):
        encoded = msgspec.Raw(msgspec.json.encode(events[start : start + _EVENTS_IN_AN_ENTRY]))
        entries.append(_entry(ledger, [ev.Record(os.urandom(8).hex(), names.SYSTEM, "", "restore", "", encoded)]))
    return entries


def _decided(ledger: Ledger[State], command: Command[Any]) -> tuple[StoredEntry, Any]:
    caller = Caller("", names.SYSTEM, is_coordinator=True)
    batch, token = Batch(ledger, int(time.time() * 1000)), os.urandom(8).hex()
    outcome = batch.offer(Submission(token, sys.maxsize, caller, command, os.urandom(16).hex()))
    assert isinstance(outcome, Done) and batch.topic, outcome
    batch.committed()
    return StoredEntry.of(batch.seq, batch.topic, msgspec.json.encode(batch.entry(token))), outcome.result


def end_sessions(ledger: Ledger[State], backup_at: int) -> list[StoredEntry]:
    """The entries that end the sessions which were open when the backup was made."""
    added, more = [], True
    while more:
        entry, more = _decided(ledger, c.EndSessions(backup_at))
        added.append(entry)
    return added


def fill_through(ledger: Ledger[Any], seq: int) -> list[StoredEntry]:
    """Empty entries in place of lost ones. A message's id comes from its entry's number."""
    return [_entry(ledger, []) for _ in range(ledger.seq, seq)]


def use_up_ids(ledger: Ledger[State], reach: Reach) -> list[StoredEntry]:
    """Each lost task's id goes to a cancelled task that says so, and the last lesson's to one that is dropped."""
    added = []
    while owed := ledger.machine.owed(ledger.state):  # A plan that was being imported counts on the next ids.
        added.append(_decided(ledger, owed)[0])
    events: list[ev.Event] = []
    for number in range(len(ledger.state.board.tasks) + 1, reach.tasks + 1):
        task = f"T{number}"
        events.append(ev.TaskAdded(task, os.urandom(8).hex(), names.SYSTEM, _LOST, priority=2))
        events.append(ev.TaskCancelled(task, names.SYSTEM, "Its id is not used again."))
    if reach.lessons > ledger.state.last_lesson:
        events.append(ev.LessonLeft(reach.lessons, "", "T1", names.SYSTEM, _LOST))
        events.append(ev.LessonDropped(reach.lessons, names.SYSTEM))
    return added + of_events(ledger, events)
