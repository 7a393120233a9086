"""Noticing that a file has been made, changed or removed, without reading it."""

from collections.abc import Iterable
from pathlib import Path


def stamps_of(files: Iterable[Path]) -> list[tuple[int, int] | None]:
    return [_stamp(file) for file in files]


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size
