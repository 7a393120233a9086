"""Finds damage in the files of this machine's logs before the broker does, since the broker cuts such a file short.

A log's files only grow. The supervisor keeps a seal for each: how many of its bytes are whole records, and their
checksum. A log whose files break their seals is moved out of the store. A lone broker then lacks it, so its team stops.
A node of a cluster fetches it again from the others.

Seals are a few seconds behind. So the newest files are also copied before each start, until the coordinator has found
the log whole.
"""

import contextlib
import errno
import logging
import os
import shutil
import time
import zlib
from pathlib import Path

import msgspec
from msgspec import Struct, field

from nightcrew._host.home import Home, private_folder, write_file
from nightcrew._protocol import limits, subjects
from nightcrew._store import checked_json
from nightcrew._store.reach import BEFORE_START, kept_folder, reach_file

RECORD_BYTES_MIN = 30  # A record starts with its length in 4 bytes, whose top bit is a flag.
_LENGTH_MASK = 0x7FFFFFFF
# The disk's and the file system's words for damage. A lack of rights, room or memory says nothing about a file.
_DAMAGE_ERRNOS = (errno.EIO, errno.EBADMSG, getattr(errno, "EUCLEAN", errno.EIO))
_LOOK_EVERY_S, _READ_ALL_EVERY_S = 1.5, 3600.0
_log = logging.getLogger("nightcrew")


class _Seal(Struct):
    size: int = 0
    crc: int = 0
    mtime_ns: int = 0


class _Stream(Struct):
    """From the broker's meta.inf. It tells a stream from an earlier one of the same name."""

    uid: str = field(name="description")
    created: str = field(name="Created")


class _Seals(Struct):
    stream: _Stream
    blocks: dict[str, _Seal]  # by file name


class _Damaged(Exception):
    pass


def _streams_folder(home: Home) -> Path:
    return home.hub / "store" / "jetstream" / "STORE" / "streams"


def blocks_in(folder: Path) -> list[Path]:
    """The files of records in a stream's folder, oldest first."""
    return sorted(folder.glob("msgs/*.blk"), key=lambda path: (len(path.name), path.name))


class LogFiles:
    """One log in this machine's store."""

    def __init__(self, home: Home, team: str) -> None:
        self._home, self.team = home, team
        self.folder = _streams_folder(home) / subjects.log_stream(team)
        self._seals_file = home.hub / "seals" / f"{team}.seals"
        self._condemned_marker = home.hub / "seals" / f"{team}.condemned"

    def _read_seals(self) -> _Seals | None:
        seals = checked_json.read(self._seals_file, _Seals)
        with contextlib.suppress(OSError, ValueError):
            stream = msgspec.json.decode((self.folder / "meta.inf").read_bytes(), type=_Stream)
            if seals is None or seals.stream != stream:
                return _Seals(stream, {})
        if seals and not self.folder.exists() and not reach_file(self._home.hub, self.team, seals.stream.uid).exists():
            self._seals_file.unlink()  # The team has been deleted.
            return None
        return seals

    def _check(self, seals: _Seals, *, read_all: bool, extend: bool = False) -> dict[str, _Seal]:
        """Raises _Damaged, or gives the seals as they should be now."""
        if checked_json.read(self._condemned_marker, _Stream) == seals.stream:
            raise _Damaged("the broker cannot read one of its entries")
        names = set(seals.blocks)
        if extend:
            names.update(path.name for path in blocks_in(self.folder))
        found = dict(seals.blocks)
        for name in sorted(names):
            path, seal = self.folder / "msgs" / name, seals.blocks.get(name, _Seal())
            try:
                status = path.stat()
                if read_all or (status.st_size, status.st_mtime_ns) != (seal.size, seal.mtime_ns):
                    found[name] = _renewed(path, seal, extend=extend)
            except FileNotFoundError:
                if seal.size:  # The broker removes a file that it had begun and left empty.
                    raise _Damaged(f"{name} is missing") from None
                found.pop(name, None)
            except OSError as error:
                if error.errno not in _DAMAGE_ERRNOS:
                    raise
                raise _Damaged(f"{name} cannot be read ({error.strerror})") from None
        return found

    def seal(self, *, read_all: bool = False) -> bool:
        """Seal what the broker has added. Returns False if the files have broken their seals."""
        if (seals := self._read_seals()) is None:
            return True
        # Until the log has been found whole, a file may end in a torn write that the broker has yet to cut off.
        extend = not (kept_folder(self._home.hub, self.team, seals.stream.uid) / BEFORE_START).exists()
        try:
            found = self._check(seals, read_all=read_all, extend=extend)
        except _Damaged:
            return False
        if found != seals.blocks:
            write_file(self._seals_file, checked_json.encode(_Seals(seals.stream, found)))
        return True

    def condemn(self) -> None:
        """For damage that came before the seal did. The supervisor then treats it as it does a broken seal."""
        if seals := self._read_seals():  # The marker names the stream, or it would condemn a later team of this name.
            write_file(self._condemned_marker, checked_json.encode(seals.stream))

    def before_start(self) -> None:
        if (seals := self._read_seals()) is None:
            return
        try:
            self._check(seals, read_all=True)
        except _Damaged as why:
            kept = self.move_out(seals.stream.uid)
            _log.error("The log of %s is damaged: %s. What is left of it is in %s.", self.team, why, kept)
            return
        blocks = blocks_in(self.folder)
        unsealed = [path for path in blocks if path.stat().st_size > seals.blocks.get(path.name, _Seal()).size]
        if unsealed:
            _have_broker_check(self.folder)
        copies = kept_folder(self._home.hub, self.team, seals.stream.uid) / BEFORE_START / "msgs"
        if not copies.exists():  # An earlier copy may be the only one of what the broker then cut off.
            private_folder(copies)
            for path in {*unsealed, *blocks[-1:]}:
                if shutil.disk_usage(copies).free > path.stat().st_size + 2 * limits.DISK_FREE_BYTES_MIN:
                    shutil.copyfile(path, copies / path.name)

    def move_out(self, uid: str) -> Path:
        """The broker must not have this stream open."""
        kept = kept_folder(self._home.hub, self.team, uid)
        if self.folder.exists():
            private_folder(kept)
            name = f"damaged-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(2).hex()}"
            shutil.move(self.folder, kept / name)
        self._seals_file.unlink(missing_ok=True)
        self._condemned_marker.unlink(missing_ok=True)
        return kept


def _renewed(path: Path, seal: _Seal, *, extend: bool) -> _Seal:
    with path.open("rb") as file:
        mtime_ns = os.fstat(file.fileno()).st_mtime_ns
        data = memoryview(file.read())
        if len(data) < seal.size:
            raise _Damaged(f"{path.name} has been cut short")
        if zlib.crc32(data[: seal.size]) != seal.crc:
            raise _Damaged(f"{path.name} has changed")
        end = _end_of_whole_records(data, seal.size) if extend else seal.size
        if end > seal.size:
            os.fsync(file.fileno())  # A power cut must not take bytes that a seal covers.
    return _Seal(end, zlib.crc32(data[seal.size : end], seal.crc), mtime_ns)


def _end_of_whole_records(data: memoryview, end: int) -> int:
    while True:
        length = int.from_bytes(data[end : end + 4], "little") & _LENGTH_MASK
        if length < RECORD_BYTES_MIN or end + length > len(data):
            return end
        end += length


def _have_broker_check(stream_folder: Path) -> None:
    """With its index, the broker takes a stream's files on trust. Without it, it checks every record as it starts."""
    (stream_folder / "msgs" / "index.db").unlink(missing_ok=True)


def _logs(home: Home) -> list[LogFiles]:
    prefix = subjects.log_stream("")
    stored = {path.name.removeprefix(prefix) for path in _streams_folder(home).glob(f"{prefix}*")}
    sealed = {path.stem for path in (home.hub / "seals").glob("*.seals")}
    return [LogFiles(home, team) for team in sorted(stored | sealed)]


def before_start(home: Home) -> None:
    """Call this before any broker opens the store. A full disk does not keep the broker from starting."""
    for log in _logs(home):
        try:
            log.before_start()
        except OSError as error:
            _log.warning("The files of the log of %s could not be checked or kept: %s", log.team, error)
    # No coordinator could take a term whose last record is there but cannot be read.
    _have_broker_check(_streams_folder(home) / f"KV_{subjects.TERMS_BUCKET}")


def seal_all(home: Home, *, read_all: bool = False) -> set[str]:
    """Returns the teams whose files have broken their seals."""
    damaged = set()
    for log in _logs(home):
        with contextlib.suppress(OSError):  # On a full disk the seals fall behind.
            if not log.seal(read_all=read_all):
                damaged.add(log.team)
    return damaged


class SealKeeper:
    """Looks after the seals while the broker runs."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._looked_at = self._read_all_at = time.monotonic()
        self._suspected: set[str] = set()

    def finds_damage(self) -> bool:
        """Damage counts when two looks in a row have seen it, since one may catch a stream as it is being deleted."""
        now = time.monotonic()
        if now - self._looked_at < _LOOK_EVERY_S:
            return False
        read_all = bool(self._suspected) or now - self._read_all_at > _READ_ALL_EVERY_S
        self._looked_at = now
        if read_all:
            self._read_all_at = now
        damaged = seal_all(self._home, read_all=read_all)
        confirmed = bool(damaged & self._suspected)
        self._suspected = set() if confirmed else damaged
        return confirmed
