"""One fenced log on JetStream.

An append names the sequence number that it expects to follow, and the broker stores it only if that is still the
last. This is all that keeps two coordinators from both deciding, so the rules around it are strict:

- One append is in flight at a time. With two, the second could be stored on top of a rival's entry.
- It carries no Nats-Msg-Id, with which some brokers acknowledge what they did not store.
- A timeout says nothing, and neither does "wrong last sequence", which our own earlier try can cause. The entry
  at that place, and the writer token in it, settle whose it is.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import msgspec
from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError

from nightcrew._protocol import subjects
from nightcrew._protocol.events import Entry, UnreadableLog, decode_entry
from nightcrew._store.streams import (
    API_TIMEOUT_S,
    GET_MESSAGES_MAX,
    GETS_AT_ONCE,
    RETRY_PAUSE_S,
    ensure_stream,
    get_message,
    jetstream,
    retry_forever,
    scan,
    stream_description,
)
from nightcrew._transport.connection import BROKER_ERRORS, Connection, NoAnswer

_WRONG_LAST_SEQUENCE = (10071, 10164)
_WATCH_EVERY_S = 0.2
_STORAGE_FULL_CODES = (10002, 10023, 10047, 10077)
_RESTORATION, _LOADING = "nightcrew_restoration", "nightcrew_loading"  # keys of the stream's metadata


class FenceLost(Exception):
    """Another coordinator wrote at this entry's position, so ours was not stored."""


class LogLost(FenceLost):
    """The broker has lost the end of the log. Our entry may be in what was lost, and so in what a repair finds."""


class StreamTaken(Exception):
    """The team was deleted and made again, and either this log or the stream is the old team's."""


class NotStored(Exception):
    """The broker has no space for the entry, and did not store it."""


class LogStatus(NamedTuple):
    last_seq: int
    has_gaps: bool
    restoration: str  # names the restore or repair that last cut this log's history short, if any did
    is_loading: bool  # A repair is filling the stream.

    @classmethod
    def of(cls, info: api.StreamInfo) -> "LogStatus":
        state, metadata = info.state, info.config.metadata or {}
        has_gaps = state.messages != state.last_seq
        return cls(state.last_seq, has_gaps, metadata.get(_RESTORATION, ""), _LOADING in metadata)


class _ApiError(msgspec.Struct):
    err_code: int = 0
    description: str = ""


class _Ack(msgspec.Struct):
    seq: int = 0
    error: _ApiError | None = None


_acks = msgspec.json.Decoder(_Ack)


class Log:
    def __init__(self, connection: Connection, team: str, uid: str) -> None:
        self._connection, self.team, self.uid = connection, team, uid
        self._stream, self._subjects = subjects.log_stream(team), subjects.log(team, ">")

    @property
    def is_replicated(self) -> bool:
        return self._connection.replicas > 1

    @property
    def connections(self) -> int:
        """Goes up with each new connection, before which the broker may have restarted."""
        return self._connection.generation

    def _config(self, restoration: str, *, is_loading: bool) -> api.StreamConfig:
        metadata = {_RESTORATION: restoration} if restoration else {}
        if is_loading:
            metadata[_LOADING] = "yes"
        return api.StreamConfig(
            name=self._stream,
            description=self.uid,
            subjects=[self._subjects],
            storage=api.StorageType.FILE,
            discard=api.DiscardPolicy.NEW,
            metadata=metadata or None,
        )

    async def create(self, restoration: str = "", *, is_loading: bool = False) -> None:
        config = self._config(restoration, is_loading=is_loading)
        await retry_forever(self._connection, lambda js: ensure_stream(self._connection, config))
        if await retry_forever(self._connection, lambda js: stream_description(js, self._stream)) != self.uid:
            raise StreamTaken(f"The stream {self._stream} belongs to another team of this name.")

    async def end_loading(self, restoration: str) -> None:
        config = self._config(restoration, is_loading=False)
        await jetstream(self._connection).update_stream(config, num_replicas=self._connection.replicas)

    async def status(self) -> LogStatus | None:
        """None if the broker does not have this log."""

        async def fetch(js: JetStreamContext) -> LogStatus | None:
            try:
                info = await js.stream_info(self._stream)
            except NotFoundError:
                return None
            return LogStatus.of(info) if info.config.description == self.uid else None

        return await retry_forever(self._connection, fetch)

    async def writer_of(self, seq: int) -> str | None:
        entry = await retry_forever(self._connection, lambda js: self.get(seq))
        return entry.writer if entry else None

    async def append(self, seq: int, topic: str, entry: Entry, may_resend: Callable[[], bool] = lambda: True) -> None:
        """Store `entry` as number `seq`. This keeps trying until it knows what happened.

        While `may_resend` is false, it only polls that position in the log. To win the position then would make a
        successor drop its whole state.
        """
        subject, data = subjects.log(self.team, topic), msgspec.json.encode(entry)
        fence, tried, unanswered = {"Nats-Expected-Last-Sequence": str(seq - 1)}, False, False
        while True:
            try:
                if tried and not may_resend():
                    if await self._is_stored(seq, entry):
                        return
                    await asyncio.sleep(_WATCH_EVERY_S)
                    continue
                tried = True
                ack = _acks.decode(await self._connection.request(subject, data, API_TIMEOUT_S, fence))
                if ack.error is None and ack.seq == seq:
                    return
                if ack.error and ack.error.err_code in _STORAGE_FULL_CODES and not unanswered:
                    raise NotStored(ack.error.description)
                unanswered = True
                if ack.error and ack.error.err_code in _WRONG_LAST_SEQUENCE + _STORAGE_FULL_CODES:
                    if await self._is_stored(seq, entry):
                        return
                    if await self.last_seq() < seq - 1:
                        raise LogLost
            except BROKER_ERRORS as error:
                unanswered = unanswered or isinstance(error, NoAnswer)
            await self._connection.wait_until_up(1)
            await asyncio.sleep(RETRY_PAUSE_S)
            if not self.is_replicated and await self._is_gone():
                raise LogLost

    async def _is_gone(self) -> bool:
        """A broker that has lost the stream answers no append."""
        with contextlib.suppress(*BROKER_ERRORS):
            return await stream_description(jetstream(self._connection), self._stream) is None
        return False

    async def _is_stored(self, seq: int, entry: Entry) -> bool:
        stored = await self.get(seq)
        if stored and stored.writer != entry.writer:
            raise FenceLost
        return stored is not None

    async def get(self, seq: int) -> Entry | None:
        stored = await get_message(jetstream(self._connection), self._stream, seq)
        return decode_entry(stored.data or b"", seq) if stored else None

    async def last_seq(self) -> int:
        async def fetch(js: JetStreamContext) -> int:
            try:
                return (await js.stream_info(self._stream)).state.last_seq
            except NotFoundError:
                return 0

        return await retry_forever(self._connection, fetch)

    async def has_no_gaps(self) -> bool:
        state = (await jetstream(self._connection).stream_info(self._stream)).state
        return state.messages == state.last_seq

    async def read(self, after: int, through: int) -> AsyncIterator[tuple[int, Entry]]:
        """Every entry in the range, in order and with no gap."""
        while after < through:
            try:
                js, wanted = jetstream(self._connection), range(after + 1, through + 1)[:GETS_AT_ONCE]
                for stored in await asyncio.gather(*(get_message(js, self._stream, seq) for seq in wanted)):
                    if stored is None:
                        raise await self._why_absent(after + 1)
                    after += 1
                    yield after, decode_entry(stored.data or b"", after)
                if through - after <= GET_MESSAGES_MAX:
                    continue
                messages = scan(js, self._stream, self._subjects, after + 1)
                async with contextlib.aclosing(messages):
                    async for seq, message in messages:
                        if seq != after + 1 or seq > through:
                            break
                        after = seq
                        yield seq, decode_entry(message.data, seq)
            except BROKER_ERRORS:
                await self._connection.wait_until_up(1)
                await asyncio.sleep(RETRY_PAUSE_S)

    async def _why_absent(self, seq: int) -> Exception:
        """A stream leader that has been deposed goes on answering for some seconds, and lacks the newest entries."""
        if self._connection.replicas > 1 and await self.has_no_gaps():
            return NoAnswer("The node that answered is behind.")
        return UnreadableLog(f"Entry {seq} is missing from the stream {self._stream}.")
