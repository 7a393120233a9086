"""A backup's format: gzipped JSON lines, the last of which has the checksum of the rest.

See docs/reference/operations.md.
"""

import contextlib
import gzip
import hashlib
import os
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from nightcrew._host.home import Credentials, replacing_file
from nightcrew._host.releases import is_newer, is_release
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import NULL
from nightcrew._version import VERSION

FORMAT_VERSION = 1
_FILE_PREFIX = b'{"type":"nightcrew_backup",'
_LINE_BYTES_MAX = 4 * 1024 * 1024


class _Line(Struct, tag_field="type", omit_defaults=True):
    pass


class Header(_Line, tag="nightcrew_backup"):
    v: int
    release: str  # the oldest release that can be trusted with these logs
    at: int
    hub: Raw  # hub.json
    credentials: Credentials  # of the hub's own machine


class LogStart(_Line, tag="log"):
    team: Annotated[str, Meta(pattern=r"\A(_hub|[a-z0-9][a-z0-9_-]*)\Z")]
    uid: str
    entries: int
    restoration: str = ""  # names the restore or repair that last cut this log's history short
    stale_since: int | None = (
        None  # Set if the team was stopped: when these entries were copied, or 0 if none ever was.
    )


class StoredEntry(_Line, tag="entry"):
    seq: int
    topic: Annotated[str, Meta(pattern=r"\A[a-z_]+\Z")]
    entry: Raw = NULL
    base64: bytes | None = None  # in place of an entry that is not one line of JSON

    @classmethod
    def of(cls, seq: int, topic: str, data: bytes) -> "StoredEntry":
        with contextlib.suppress(ValueError):
            if b"\n" not in data and msgspec.json.decode(data.decode(), type=Raw) == Raw(data):
                return cls(seq, topic, Raw(data))
        return cls(seq, topic, base64=data)

    @property
    def data(self) -> bytes:
        return bytes(self.entry) if self.base64 is None else self.base64


class _End(_Line, tag="end"):
    sha256: str


class _Versioned(Struct):
    v: int
    release: str


_line_decoder = msgspec.json.Decoder(Header | LogStart | StoredEntry | _End)


def is_backup(path: Path) -> bool:
    try:
        with gzip.open(path) as file:
            return file.read(len(_FILE_PREFIX)) == _FILE_PREFIX
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False


def sync_folder(path: Path) -> None:
    """A rename is on disk only once its folder is."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Callable[[Header | LogStart | StoredEntry], None]]:
    """Yields a function that writes one line. The file appears, whole and private, only if the block succeeds."""
    checksum = hashlib.sha256()
    with replacing_file(path, scratch_suffix=".part") as file, gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:

        def write(line: _Line) -> None:
            data = msgspec.json.encode(line) + b"\n"
            checksum.update(data)
            packed.write(data)

        yield write
        write(_End(checksum.hexdigest()))
    sync_folder(path.parent)


def damaged(path: Path, why: str) -> Refused:
    return Refused("bad_backup", f"{path} cannot be restored: {why}.", "Nothing was changed. Use another backup.")


def reading(path: Path) -> Generator[Header | LogStart | StoredEntry, None, None]:
    """The header, then each log's start and entries. Nothing is to be trusted until this has ended without raising."""
    if not is_backup(path):
        raise damaged(path, "it does not start as a nightcrew backup does")
    try:
        with gzip.open(path) as file:
            yield from _checked(iter(lambda: file.readline(_LINE_BYTES_MAX), b""))
    except EOFError:
        raise damaged(path, "it has been cut short") from None
    except (gzip.BadGzipFile, zlib.error, ValueError, RecursionError) as error:
        raise damaged(path, f"it has been damaged or altered ({error})") from None


def _checked(lines: Iterator[bytes]) -> Iterator[Header | LogStart | StoredEntry]:
    first = next(lines)
    _refuse_newer(msgspec.json.decode(first, type=_Versioned))
    yield msgspec.json.decode(first, type=Header)
    checksum = hashlib.sha256(first)
    seq = last_seq = 0  # the latest entry read of the current log, and that log's final entry
    teams: set[str] = set()
    for data in lines:
        line = _line_decoder.decode(data)
        if isinstance(line, StoredEntry) and line.seq == seq + 1 <= last_seq:
            seq = line.seq
        elif isinstance(line, LogStart) and seq == last_seq and line.team not in teams:
            seq, last_seq = 0, line.entries
            teams.add(line.team)
        elif isinstance(line, _End) and seq == last_seq:
            if line.sha256 != checksum.hexdigest() or next(lines, None):
                raise ValueError("its checksum does not match")
            return
        else:
            raise ValueError(f"a line is missing or out of place after entry {seq}")
        checksum.update(data)
        yield line
    raise EOFError


def _refuse_newer(found: _Versioned) -> None:
    if found.v > FORMAT_VERSION or is_newer(found.release):
        message = f"This backup has the data of nightcrew {found.release} in format {found.v}, and this is {VERSION}."
        raise Refused("data_too_new", message, f"Install nightcrew {found.release} or later, and restore it with that.")
    if not is_release(found.release):
        raise ValueError(f"{found.release[:40]!r} is not a release")
