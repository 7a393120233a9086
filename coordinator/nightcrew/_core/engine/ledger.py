"""From commands to log entries and back, for a team and for the hub alike.

A `Batch` runs commands against the state at once, so while its entry is being appended the state is ahead of the
log. Whoever drives it must hold back every answer until the append is acknowledged, and must throw the whole
`Ledger` away if it is not.

A command takes effect once because the ledger remembers the ids of recent ones. When it forgets an id it moves
`forgotten_through`, and a request that could be a retry of something that old is refused rather than run.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from nightcrew._core.engine.decision import Answer, Caller, Decision
from nightcrew._core.engine.receipts import Receipts, receipt_key
from nightcrew._protocol import events as ev, limits
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import NULL, Command

S = TypeVar("S")

# A command shares an entry with other commands only while the entry stays this small.
_SHARED_ENTRY_BYTES_MAX = 128 * limits.KB
_ENTRY_OVERHEAD_BYTES = 2 * limits.KB  # more than an entry's own fields can come to


@dataclass(frozen=True)
class Machine(Generic[S]):
    """The rules of one kind of log: a team's, or the hub's own."""

    commands: dict[str, type[Command[Any]]]
    decide: Callable[[Decision[S], Command[Any]], Answer[Any]]
    apply: Callable[[S, ev.Event, int, ev.Record], None]  # with its time, and the command that caused it
    apply_sign_of_life: Callable[[S, ev.SignOfLife], None] = lambda state, sign: None
    acted: Callable[[S, str, int], None] = lambda state, name, at: None  # notes that a member sent a logged command
    owed: Callable[[S], Command[Any] | None] = lambda state: None  # what the coordinator must run before anything else


class Submission(NamedTuple):
    """A command with all that is needed to decide it."""

    id: str
    seen: int  # the latest logged time that the client had seen when it first sent this id
    caller: Caller
    command: Command[Any]
    nonce: str
    referred: ev.MessageSent | None = None
    tried_at: int = 0

    @property
    def digest(self) -> str:
        return blake2b(self.command.op.encode() + msgspec.json.encode(self.command), digest_size=6).hexdigest()


class Done(NamedTuple):
    result: Any
    encoded: bytes | None = None  # the result as JSON, if logging it has already made that


class Repeat(NamedTuple):
    """This id has taken effect before, and its answer is in entry `seq`."""

    seq: int


Outcome = Done | Repeat | Refused


class CorruptState(Exception):
    """Applying a decision failed part of the way. The ledger must be rebuilt from the log."""


@dataclass
class Ledger(Generic[S]):
    machine: Machine[S] = field(compare=False)
    state: S
    seq: int = 0
    at: int = 0
    events: int = 0  # how many events have been folded
    receipts: Receipts = field(default_factory=Receipts)
    forgotten_through: int = -1  # the time of the newest request id that has been forgotten

    def fold(self, seq: int, entry: ev.Entry) -> None:
        if seq != self.seq + 1:
            raise ev.UnreadableLog(f"Entry {self.seq + 1} is missing: the next in the log is {seq}.")
        for record in entry.commands:
            self.enter(record, ev.decode_events(record), seq, entry.at)
        self.seq, self.at = seq, entry.at

    def enter(self, record: ev.Record, events: list[ev.Event], seq: int, at: int) -> None:
        if record.op != "join":  # A host joins its agents whether or not its person is there.
            self.machine.acted(self.state, record.actor, at)
        for event in events:
            self.machine.apply(self.state, event, at, record)
        if _set_back_ms(events):
            self.receipts.set_back_to(at)
            self.forgotten_through = min(self.forgotten_through, at - 1)  # Otherwise every request would be too old.
        self.at, self.events = at, self.events + len(events)
        receipts = self.receipts
        receipts.add(receipt_key(record.host, record.actor, record.id), seq, at)
        while len(receipts) > limits.RECEIPTS_MAX or receipts.oldest_at() < at - limits.RECEIPT_WINDOW_MS:
            self.forgotten_through = receipts.oldest_at()
            receipts.forget_oldest()


def _set_back_ms(events: list[ev.Event]) -> int:
    return events[0].by_ms if events and isinstance(events[0], ev.ClockSetBack) else 0


def set_clock_back(decision: Decision[S], to: int) -> Answer[None]:
    """The rule for either kind of log."""
    if decision.now - to > limits.CLOCK_AHEAD_MS_MAX:
        decision.emit(ev.ClockSetBack(decision.now - to))
    return lambda: None


def repeated_answer(entry: ev.Entry, submission: Submission) -> bytes:
    caller = submission.caller
    record = next(r for r in entry.commands if (r.host, r.actor, r.id) == (caller.host, caller.name, submission.id))
    if record.digest != submission.digest:
        raise Refused(
            "request_id_reused",
            f"The request id {submission.id!r} was used for a different command, so this one was not run.",
            "Use a new id, or repeat the first command exactly.",
        )
    if record.result == NULL and submission.command.answer_type is not type(None):
        raise Refused(
            "already_done",
            "This command has taken effect, but its answer was too large to keep.",
            "Do not send it again; `nightcrew log` shows what it did.",
        )
    return bytes(record.result)


class Batch(Generic[S]):
    """The commands that will share one log entry, and the reads and refusals that wait for it."""

    def __init__(self, ledger: Ledger[S], now: int) -> None:
        self.ledger = ledger
        self.seq = ledger.seq + 1
        self.at = max(now, ledger.at)  # Logged time goes backwards only with `ClockSetBack`.
        self.topic: str | None = None
        self.records: list[ev.Record] = []
        self.events: list[ev.Event] = []
        self.signs_of_life: list[ev.SignOfLife] = []
        self.no_writes: Refused | None = None  # if set, the answer to any command that has events
        self._messages = 0
        self._bytes = 0

    def offer(self, submission: Submission, *, may_record: bool = True) -> Outcome | None:
        """Run one command. None means that it was not run, and must open the next batch.

        If `may_record` is false, any command that has events gives None.
        """
        ledger, command, caller = self.ledger, submission.command, submission.caller
        if command.topic:
            if seq := ledger.receipts.entry_of(receipt_key(caller.host, caller.name, submission.id)):
                return Repeat(seq)
            if submission.seen <= ledger.forgotten_through and not caller.is_coordinator:
                return Refused(
                    "outcome_unknown",
                    "This request is older than the hub's memory of request ids, so it was not run again.",
                    "Check in `nightcrew log` whether it took effect the first time.",
                )
            if self.topic not in (None, command.topic):
                return None
        decision = Decision(
            ledger.state, caller, self.at, submission.nonce, self.seq, self._messages, submission.referred
        )
        try:
            answer = ledger.machine.decide(decision, command)
            if decision.events and self.no_writes:
                raise self.no_writes.with_traceback(None)
            events = _encode_events(decision.events) if decision.events else b""
        except Refused as refusal:
            self._apply_signs_of_life([sign for sign in decision.signs_of_life if isinstance(sign, ev.Heard)])
            return refusal
        if not events:
            self._apply_signs_of_life(decision.signs_of_life)
            return Done(answer())
        if not may_record:
            return None
        if self.records and self._bytes + len(events) > _SHARED_ENTRY_BYTES_MAX:
            return None
        if back_ms := _set_back_ms(decision.events):
            if self.records:  # An entry has one time.
                return None
            self.at -= back_ms
        try:
            return self._record(submission, decision, events, answer)
        except Exception as error:
            raise CorruptState from error

    def _apply_signs_of_life(self, signs: list[ev.SignOfLife]) -> None:
        for sign in signs:
            self.ledger.machine.apply_sign_of_life(self.ledger.state, sign)
        self.signs_of_life += signs

    def _record(self, submission: Submission, decision: Decision[S], events: bytes, answer: Answer[Any]) -> Done:
        caller, command = submission.caller, submission.command
        record = ev.Record(submission.id, caller.name, caller.host, command.op, submission.digest, msgspec.Raw(events))
        self._apply_signs_of_life(decision.signs_of_life)
        self.ledger.enter(record, decision.events, self.seq, self.at)
        result = answer()
        encoded = msgspec.json.encode(result)
        self._bytes += len(msgspec.json.encode(record)) + len(',"result":,')
        if result is not None and self._bytes + len(encoded) <= limits.WIRE_BYTES_MAX - _ENTRY_OVERHEAD_BYTES:
            record.result = msgspec.Raw(encoded)
            self._bytes += len(encoded)
        self.records.append(record)
        self.events += decision.events
        self.topic, self._messages = command.topic, decision.messages
        return Done(result, encoded)

    def entry(self, writer: str) -> ev.Entry:
        return ev.Entry(ev.FORMAT_VERSION, writer, self.at, self.records)

    def committed(self) -> None:
        self.ledger.seq, self.ledger.at = self.seq, self.at


def _encode_events(events: list[ev.Event]) -> bytes:
    data = msgspec.json.encode(events)
    if len(data) > limits.EVENTS_BYTES_MAX:
        raise Refused(
            "too_large",
            f"That would write {len(data):,} bytes, and the limit for one command is {limits.EVENTS_BYTES_MAX:,}.",
            "Do it in smaller steps.",
        )
    return data
