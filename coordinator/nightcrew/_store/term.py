"""Which coordinator is active. The term only picks who tries: safety rests on the log's fence."""

import contextlib
import time

from nats.js import JetStreamContext
from nats.js.errors import BucketNotFoundError, KeyNotFoundError
from nats.js.kv import KeyValue

from nightcrew._connection import BROKER_TROUBLE, Connection
from nightcrew._protocol import subjects
from nightcrew._store.streams import jetstream

_KEY = "active"
_TTL_S = 3.0
_TRUSTED_S = 2.5  # A coordinator stops answering a little before its term could have run out.
RENEW_EVERY_S = 0.5


class Term:
    """`seat` names a place where only one coordinator can be running, so its successor there need not wait."""

    def __init__(self, connection: Connection, seat: str) -> None:
        self._connection, self._seat = connection, seat.encode()
        self._bucket: KeyValue | None = None
        self._bucket_generation = 0
        self._revision: int | None = None
        self._renewed = (-_TTL_S, 0.0)
        self.generation = 0  # goes up whenever another coordinator may have been active since we last were

    def held(self) -> bool:
        """Both clocks are asked, because the monotonic one stands still while the machine sleeps."""
        monotonic, wall = self._renewed
        return time.monotonic() - monotonic < _TRUSTED_S and abs(time.time() - wall) < _TRUSTED_S

    async def seek(self) -> None:
        """Renew the term, or take it if it is free."""
        asked_at, revision, self._revision = (time.monotonic(), time.time()), self._revision, None
        with contextlib.suppress(*BROKER_TROUBLE):
            bucket = await self._open(jetstream(self._connection))
            revision = revision if revision and self.held() else await self._vacancy(bucket)
            if revision is not None:
                self._revision = await bucket.update(_KEY, self._seat, last=revision)
                self.generation += not self.held()
                self._renewed = asked_at

    async def resign(self) -> None:
        held, self._renewed = self.held(), (-_TTL_S, 0.0)
        if held and self._bucket and self._revision:
            with contextlib.suppress(*BROKER_TROUBLE):
                await self._bucket.update(_KEY, b"", last=self._revision)

    async def _vacancy(self, bucket: KeyValue) -> int | None:
        """The revision to write over, unless another seat has the term."""
        try:
            entry = await bucket.get(_KEY)
        except KeyNotFoundError:
            return 0
        return entry.revision if not entry.value or entry.value == self._seat else None

    async def _open(self, js: JetStreamContext) -> KeyValue:
        if self._bucket is None or self._bucket_generation != self._connection.generation:
            generation = self._connection.generation
            try:
                self._bucket = await js.key_value(subjects.TERMS_BUCKET)
            except BucketNotFoundError:
                self._bucket = await js.create_key_value(bucket=subjects.TERMS_BUCKET, ttl=_TTL_S)
            self._bucket_generation = generation
        return self._bucket
