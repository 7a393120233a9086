"""Keeps a team's SQLite index up to date with its log, off the commit loop's thread."""

import asyncio
import logging
import shutil
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from nightcrew._protocol.events import Entry, UnreadableLog
from nightcrew._protocol.refusals import Refused
from nightcrew._store.index import Index
from nightcrew._store.log import Log
from nightcrew._transport.connection import BROKER_ERRORS
from nightcrew._transport.pace import wait_until_set

T = TypeVar("T")

_IDLE_S = 1.0  # Entries are indexed in bulk at this interval, or at once when a query needs them.
_CATCH_UP_S_MAX = 4.0
_CHUNK, _CHUNK_BYTES = 500, 1 << 20
_RECENT_MAX = 20_000
_DISK_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
# If the index filled the disk, the term could not be renewed, and no request would be answered.
_BYTES_LEFT_FREE = 1 << 20
# An event is kept as JSON, as text and as words, in SQLite's journal and in its file. That takes 5 to 9 times its size.
_DISK_BYTES_PER_EVENT_BYTE = 10
_log = logging.getLogger(__name__)


class _NoRoom(Exception):
    """The index cannot grow without taking disk space that the hub needs."""


def _event_bytes(entry: Entry) -> int:
    return sum(len(record.events) for record in entry.commands)


def delete_index(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


class History:
    def __init__(self, path: Path, log: Log) -> None:
        self._path, self._team_log = path, log
        self._thread = ThreadPoolExecutor(1, "history")
        self._index: Index | None = None
        self._damage: Exception | None = None
        self._disk_full = False
        self._indexed = self._logged = 0
        self._recent: dict[int, Entry] = {}  # entries just committed, kept so that they need not be read back
        self._behind = asyncio.Event()  # The index is behind, and should catch up soon.
        self._query_waiting = asyncio.Event()  # A query is waiting, so the index should catch up at once.
        self._progress = asyncio.Condition()

    def note(self, seq: int, entry: Entry | None = None) -> None:
        self._logged = seq
        if seq > self._indexed:
            self._behind.set()
        if entry and len(self._recent) < _RECENT_MAX:
            self._recent[seq] = entry

    def start_afresh(self) -> None:
        """The log has been restored or repaired, so the index may hold entries that it no longer has."""
        self._damage = sqlite3.DatabaseError("It was made from another log.")
        self._recent.clear()
        self._behind.set()

    async def ask(self, query: Callable[[Index], T]) -> T:
        """Run a query on an index that has everything logged so far. A query never gets stale results."""
        needed = self._logged
        for _ in range(2):  # The second time, on an index that has been rebuilt.
            try:
                async with asyncio.timeout(_CATCH_UP_S_MAX), self._progress:
                    while self._index is None or self._damage or self._indexed < needed:
                        self._behind.set()
                        self._query_waiting.set()
                        await self._progress.wait()
                    index = self._index
                return await self._in_thread(partial(query, index))
            except (sqlite3.Error, msgspec.DecodeError) as error:
                if index is self._index:
                    self._damage = error
            except TimeoutError:
                break
        if self._disk_full:
            message = "The hub's disk is full, so its history index cannot catch up."
            raise Refused("storage_full", message, "Free some disk space on the hub's machine, and try again.")
        message = f"The history index is catching up: it has {self._indexed:,} of {needed:,} entries."
        raise Refused("busy", message, "Try again in a moment.")

    async def run(self) -> None:
        """Only this loop opens, fills and discards the index. No fault in the index may reach the commit loop."""
        try:
            while True:
                if self._index and not self._damage and self._indexed >= self._logged:
                    self._behind.clear()
                    await self._behind.wait()
                await wait_until_set(self._query_waiting, _IDLE_S)
                self._query_waiting.clear()
                try:
                    if self._damage:
                        await self._discard()
                    await self._catch_up()
                    self._disk_full = False
                except (UnreadableLog, *BROKER_ERRORS) as error:
                    _log.warning("%s cannot catch up: %s", self._path.name, error)
                    await asyncio.sleep(_IDLE_S)
                except Exception as error:
                    sqlite_code = getattr(error, "sqlite_errorcode", None)
                    self._disk_full = isinstance(error, _NoRoom) or sqlite_code in _DISK_FULL_CODES
                    self._damage = None if self._disk_full else error  # A rebuild would need even more space.
                    await asyncio.sleep(_IDLE_S / 2)
                    self._query_waiting.set()
        finally:
            if self._index:
                self._thread.submit(self._index.close)
            self._thread.shutdown(wait=False)

    async def _catch_up(self) -> None:
        index = self._index or await self._open()
        while self._indexed < self._logged:
            chunk: list[tuple[int, Entry]] = []
            while len(chunk) < _CHUNK and (seq := self._indexed + len(chunk) + 1) in self._recent:
                chunk.append((seq, self._recent.pop(seq)))
            if not chunk:
                size = 0
                async for seq, entry in self._team_log.read(self._indexed, self._logged):
                    self._recent.pop(seq, None)
                    chunk.append((seq, entry))
                    size += _event_bytes(entry)
                    if len(chunk) == _CHUNK or size > _CHUNK_BYTES:
                        await self._add(index, chunk)
                        chunk, size = [], 0
            if chunk:
                await self._add(index, chunk)

    def _require_room(self, event_bytes: int) -> None:
        if shutil.disk_usage(self._path.parent).free < _BYTES_LEFT_FREE + _DISK_BYTES_PER_EVENT_BYTE * event_bytes:
            raise _NoRoom

    async def _add(self, index: Index, chunk: list[tuple[int, Entry]]) -> None:
        self._require_room(sum(_event_bytes(entry) for _, entry in chunk))
        await self._in_thread(lambda: index.add(chunk))
        async with self._progress:
            self._indexed = chunk[-1][0]
            self._progress.notify_all()

    async def _open(self) -> Index:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._path.exists():  # An index that exists may be up to date, and can then answer without growing.
            self._require_room(event_bytes=0)
        index = await self._in_thread(lambda: Index(self._path))
        seq, writer = await self._in_thread(index.progress)
        last = await self._team_log.get(seq) if seq else None
        if seq and (last is None or last.writer != writer):
            await self._in_thread(index.close)
            raise sqlite3.DatabaseError("It was made from another log.")
        async with self._progress:
            self._index, self._indexed = index, seq
            self._progress.notify_all()
        return index

    async def _discard(self) -> None:
        _log.warning("Rebuilding %s: %r", self._path.name, self._damage)
        index, self._index, self._indexed = self._index, None, 0
        if index:
            await self._in_thread(index.close)
        delete_index(self._path)
        self._damage = None

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
