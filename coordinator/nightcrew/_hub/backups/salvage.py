"""Gathers what is left of a damaged log: from a backup, from the broker, and from the files that were kept."""

import contextlib
import re
import shutil
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from nightcrew._core.engine.ledger import Ledger
from nightcrew._core.hub.hosts import HubState
from nightcrew._core.hub.machine import HUB
from nightcrew._core.state.team import State
from nightcrew._core.team import TEAM
from nightcrew._host.home import Home, private_folder
from nightcrew._host.hub_settings import HubSettings
from nightcrew._hub.backups import backup_file, shelf
from nightcrew._hub.backups.backup_file import Header, LogStart, StoredEntry
from nightcrew._hub.backups.store_access import open_store
from nightcrew._hub.seals import LogFiles, blocks_in
from nightcrew._protocol import events as ev, subjects
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.stopped import Reach
from nightcrew._store.log import Log
from nightcrew._store.reach import kept_folder
from nightcrew._store.streams import get_message, jetstream, retry_forever
from nightcrew._transport.connection import BROKER_ERRORS, Connection

_TASK_ADDED = re.compile(rb'"type":"task_added","task":"T(\d{1,7})"')


class Salvage:
    """`entries` is the longest start of the log that is intact and can be folded, and `ledger` has folded it."""

    def __init__(self, team: str, uid: str, reach: Reach) -> None:
        self.team, self.uid = team, uid
        self.reach = reach  # It grows if something that is found lies beyond it.
        self.entries: list[StoredEntry] = []
        self.backup: Path | None = None
        self.from_backup = 0  # how many of the entries
        self.in_broker: list[StoredEntry] = []  # what the broker has beyond the backup, readable or not
        self.ledger = self._new_ledger()
        self._noted = reach

    def _new_ledger(self) -> Ledger[Any]:
        return Ledger(HUB, HubState()) if self.team == subjects.HUB else Ledger(TEAM, State(self.team, self.uid))

    @property
    def is_whole(self) -> bool:
        if len(self.entries) < self.reach.seq:
            return False
        seq = self._noted.seq
        return not seq or ev.decode_entry(self.entries[seq - 1].data, seq).writer == self._noted.writer

    def _take(self, found: list[StoredEntry]) -> None:
        for stored in found:
            if stored.seq == len(self.entries) + 1 and self._folds(stored):
                self.entries.append(stored)
            elif stored.seq > len(self.entries):
                tasks = max([self.reach.tasks, *map(int, _TASK_ADDED.findall(stored.data))])
                self.reach = replace(self.reach, seq=max(self.reach.seq, stored.seq), tasks=tasks)

    def _folds(self, stored: StoredEntry) -> bool:
        try:
            self.ledger.fold(stored.seq, ev.decode_entry(stored.data, stored.seq))
        except Exception:
            self.ledger = self._new_ledger()  # A fold that fails may have changed part of the state.
            for good in self.entries:
                self.ledger.fold(good.seq, ev.decode_entry(good.data, good.seq))
            return False
        return True

    async def gather(self, home: Home, hub: HubSettings, connection: Connection, backup: Path | None) -> None:
        status = await Log(connection, self.team, self.uid).status()
        if status and status.restoration not in ("", self.reach.restoration) and not status.is_loading:
            self.reach = self._noted = Reach(restoration=status.restoration)  # The note is from before a restore.
        self._take_backup(home, hub, backup)
        if status:
            self.reach = replace(self.reach, seq=max(self.reach.seq, status.last_seq))
            self.in_broker = await self._read_broker(connection, status.last_seq)
        kept = kept_folder(home.hub, self.team, self.uid)
        saved = [self.in_broker, *map(_read_saved, sorted(kept.glob("*.jsonl")))]
        folders = [path for path in sorted(kept.glob("*"), reverse=True) if blocks_in(path)]
        if status is None:  # The broker ignores a folder whose meta.inf is damaged.
            folders.append(LogFiles(home, self.team).folder)
        before = -1
        while before < len(self.entries):  # Each source may get past the place at which another is damaged.
            before = len(self.entries)
            for found in saved:
                self._take(found)
            for folder in folders:
                self._take(await self._read_files(home, hub, folder))

    def _take_backup(self, home: Home, hub: HubSettings, chosen: Path | None) -> None:
        """A backup from before a restore or a repair that lost entries is of another history, and is passed over.

        One that was made while the team was stopped only repeats an earlier one, and another may have more.
        """
        for path in [chosen] if chosen else shelf.newest_first(home, hub.ca):
            try:
                found, is_stale = self._read_backup(path, hub)
            except (Refused, OSError):
                if chosen:
                    raise
                continue
            if len(found) > self.from_backup:
                self._take(found)
                self.backup, self.from_backup = path, len(self.entries)
            if found and (chosen or not is_stale):
                return
        if chosen:
            raise backup_file.damaged(chosen, f"it does not have the present log of {self.team}")

    def _read_backup(self, path: Path, hub: HubSettings) -> tuple[list[StoredEntry], bool]:
        """The log's entries, and whether the team was stopped when the backup was made."""
        found, is_wanted, is_stale = [], False, False
        with contextlib.closing(backup_file.reading(path)) as lines:
            for line in lines:
                if isinstance(line, Header) and line.credentials.ca != hub.ca:
                    break
                if isinstance(line, LogStart):
                    is_wanted = (line.team, line.uid, line.restoration) == (self.team, self.uid, self.reach.restoration)
                    is_stale = is_stale or (is_wanted and line.stale_since is not None)
                elif isinstance(line, StoredEntry) and is_wanted:
                    found.append(line)
        return found, is_stale

    async def _entry(self, connection: Connection, seq: int) -> StoredEntry | None:
        message = await get_message(jetstream(connection), subjects.log_stream(self.team), seq)
        if message is None:
            return None
        return StoredEntry.of(seq, (message.subject or "").rpartition(".")[2], message.data or b"")

    async def _read_broker(self, connection: Connection, last_seq: int) -> list[StoredEntry]:
        found = []
        for seq in range(len(self.entries) + 1, last_seq + 1):
            if stored := await retry_forever(connection, lambda js: self._entry(connection, seq)):  # noqa: B023
                found.append(stored)
        return found

    async def _read_files(self, home: Home, hub: HubSettings, folder: Path) -> list[StoredEntry]:
        """A scratch broker checks each record, and cuts a file off at the first bad one.

        So it is given the files from the next entry that is needed. Damage before that entry then costs nothing.
        """
        first_seq = len(self.entries) + 1
        blocks = _from_record(blocks_in(folder), self.team, first_seq)
        if not blocks:
            return []
        scratch, found = Home(home.root / "repairing"), []
        hub = replace(hub, cluster=None, external=None)
        shutil.rmtree(scratch.root, ignore_errors=True)  # Left by a repair that was killed.
        try:
            private_folder(scratch.hub)
            async with open_store(scratch, hub) as connection:
                await Log(connection, self.team, self.uid).create()
            records = LogFiles(scratch, self.team).folder / "msgs"
            shutil.rmtree(records)
            records.mkdir()
            for path, start in blocks:
                (records / path.name).write_bytes(path.read_bytes()[start:])
            async with open_store(scratch, hub, check_files=False) as connection:
                with contextlib.suppress(*BROKER_ERRORS):  # Some damage makes the broker crash.
                    state = (await jetstream(connection).stream_info(subjects.log_stream(self.team))).state
                    for seq in range(first_seq, state.last_seq + 1):
                        if stored := await self._entry(connection, seq):
                            found.append(stored)
        finally:
            shutil.rmtree(scratch.root, ignore_errors=True)
        return found


def _from_record(blocks: list[Path], team: str, seq: int) -> list[tuple[Path, int]]:
    """The files that hold the record with this number and all later ones, each with the offset at which to start."""
    # A record starts with its length (4 bytes), number (8), time (8), the length of its subject (2), and the subject.
    head = re.escape(seq.to_bytes(8, "little")) + b".{10}" + re.escape(subjects.log(team, "").encode())
    for place, path in enumerate(blocks):
        with contextlib.suppress(OSError):
            if match := re.compile(head, re.DOTALL).search(path.read_bytes(), 4):
                return [(path, match.start() - 4), *((later, 0) for later in blocks[place + 1 :])]
    return []


def _read_saved(path: Path) -> list[StoredEntry]:
    """What a repair that was cut short had taken from the broker."""
    try:
        return msgspec.json.Decoder(StoredEntry).decode_lines(path.read_bytes())
    except ValueError:
        return []
