"""JSON with a checksum in front, for the records by which a log is judged. A damaged record must not condemn a log."""

import zlib
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


def encode(value: object) -> bytes:
    data = msgspec.json.encode(value)
    return b"%08x %s" % (zlib.crc32(data), data)


def read(path: Path, kind: type[T]) -> T | None:
    """None if the file is missing or damaged."""
    try:
        checksum, _, data = path.read_bytes().rstrip().partition(b" ")
        return msgspec.json.decode(data, type=kind) if int(checksum, 16) == zlib.crc32(data) else None
    except (OSError, ValueError):
        return None
