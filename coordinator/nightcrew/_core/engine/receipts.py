"""The request ids that took effect lately. A busy team has a great many, so each is packed into 25 bytes."""

from dataclasses import dataclass, field
from hashlib import blake2b
from struct import Struct

_RECEIPT = Struct("<8sqq")  # the rest of the key, the log entry, and its time


def receipt_key(host: str, actor: str, id: str) -> bytes:
    text = f"{host} {len(actor)} {actor} {id}"  # A name that has not been checked yet may hold a space.
    return blake2b(text.encode(errors="surrogatepass"), digest_size=9).digest()


@dataclass(slots=True)
class Receipts:
    _buckets: dict[int, bytearray] = field(default_factory=dict)  # by a key's first byte, each oldest first
    _order: bytearray = field(default_factory=bytearray)  # the bucket of each receipt, oldest first

    def __len__(self) -> int:
        return len(self._order)

    def add(self, key: bytes, seq: int, at: int) -> None:
        self._buckets.setdefault(key[0], bytearray()).extend(_RECEIPT.pack(key[1:], seq, at))
        self._order.append(key[0])

    def entry_of(self, key: bytes) -> int | None:
        bucket = self._buckets.get(key[0], b"")
        start = bucket.rfind(key[1:])
        return None if start < 0 else int(_RECEIPT.unpack_from(bucket, start)[1])

    def oldest_at(self) -> int:
        return int(_RECEIPT.unpack_from(self._buckets[self._order[0]])[2])

    def set_back_to(self, now: int) -> None:
        for first, bucket in self._buckets.items():
            receipts = (_RECEIPT.pack(key, seq, min(at, now)) for key, seq, at in _RECEIPT.iter_unpack(bucket))
            self._buckets[first] = bytearray().join(receipts)

    def forget_oldest(self) -> None:
        del self._buckets[self._order[0]][: _RECEIPT.size]
        del self._order[0]
