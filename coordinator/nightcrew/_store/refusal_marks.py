"""How far each host's writes have been refused. This is kept beside the term, for the other coordinators."""

from collections.abc import Callable

import msgspec
from nats.js import JetStreamContext

from nightcrew._protocol import subjects
from nightcrew._store.streams import get_message, retry_forever
from nightcrew._transport.connection import Connection

_STREAM, _SUBJECT = f"KV_{subjects.TERMS_BUCKET}", f"$KV.{subjects.TERMS_BUCKET}.refused"


class Mark(msgspec.Struct, frozen=True):
    """Any try that the host made up to `through` may have been refused."""

    host: str
    through: int  # in microseconds, by the host's monotonic clock
    at: int  # when the mark was made, in milliseconds since 1970
    by: str  # names the coordinator's process


async def _read(js: JetStreamContext) -> tuple[list[Mark], int]:
    stored = await get_message(js, _STREAM, _SUBJECT)
    if stored is None:
        return [], 0
    try:
        return msgspec.json.decode(stored.data or b"", type=list[Mark]), stored.seq or 0
    except msgspec.DecodeError:  # Marks matter for minutes, so damage here must not keep a hub from starting.
        return [], stored.seq or 0


class RefusalMarks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def load(self) -> list[Mark]:
        marks, _ = await retry_forever(self._connection, _read)
        return marks

    async def change(self, changed: Callable[[list[Mark]], list[Mark]]) -> list[Mark]:
        """The write names the revision that was read, so a deposed coordinator cannot undo its successor's marks."""

        async def attempt(js: JetStreamContext) -> list[Mark]:
            before, revision = await _read(js)
            marks, fence = changed(before), {"Nats-Expected-Last-Subject-Sequence": str(revision)}
            await js.publish(_SUBJECT, msgspec.json.encode(marks), headers=fence)
            return marks

        return await retry_forever(self._connection, attempt)
