"""How far a log is known to have reached, kept outside the broker.

nats-server cuts a damaged file short and carries on, and what is left looks like a whole log. So a coordinator notes
each entry here after the broker has stored it and before anybody is answered. The note is one write to an open file,
which outlasts the process. It is synced within a second, so a power cut can leave it behind the log, but never ahead.
"""

import asyncio
import contextlib
import logging
import os
import shutil
from pathlib import Path

from nightcrew._host.home import private_folder
from nightcrew._protocol.events import UnreadableLog
from nightcrew._protocol.stopped import Reach
from nightcrew._store import checked_json
from nightcrew._store.log import Log, LogStatus

BEFORE_START = "before-start"
_NOTE_BYTES = 256  # Every note has this size, so that it covers the last and needs no more room.
_SYNC_AFTER_S = 1.0
# A broker that is stopping forgets its streams, and a deposed leader answers for some seconds with an old copy.
_PATIENCE_S, _REPLICATED_PATIENCE_S = 0.3, 15.0
_log = logging.getLogger(__name__)


def reach_file(folder: Path, team: str, uid: str) -> Path:
    return folder / "reach" / f"{team}.{uid}"


def kept_folder(folder: Path, team: str, uid: str) -> Path:
    """Where a log's files are kept if they are damaged, or if the broker might find that they are."""
    return folder / "kept" / f"{team}.{uid}"


def noted_reaches(folder: Path) -> dict[tuple[str, str], Reach]:
    """By each log's team and uid."""
    found = {}
    for path in (folder / "reach").glob("*.*"):
        team, _, uid = path.name.partition(".")
        if reach := checked_json.read(path, Reach):
            found[team, uid] = reach
    return found


def forget_log(folder: Path, team: str, uid: str) -> None:
    with contextlib.suppress(OSError):
        reach_file(folder, team, uid).unlink()
    shutil.rmtree(kept_folder(folder, team, uid), ignore_errors=True)


async def require_reach(log: Log, reach: Reach, *, patient: bool = True) -> LogStatus | None:
    """Raises UnreadableLog unless the log still has the entry that it had reached."""
    patience_s = _REPLICATED_PATIENCE_S if log.is_replicated else _PATIENCE_S
    deadline = asyncio.get_running_loop().time() + (patience_s if patient else 0)
    while True:
        status = await log.status()
        why = await _why_short(log, status, reach)
        if why is None:
            return status
        if asyncio.get_running_loop().time() >= deadline:
            raise UnreadableLog(why)
        await asyncio.sleep(_PATIENCE_S)


async def _why_short(log: Log, status: LogStatus | None, reach: Reach) -> str | None:
    if status and status.is_loading:
        return "A repair of its log has not finished."
    was_restored_since = status and status.restoration not in ("", reach.restoration)
    if not reach.seq or was_restored_since:
        return None
    had = f"Its log had reached entry {reach.seq:,}"
    if status is None:
        return f"{had}, and has been damaged or removed."
    if status.last_seq < reach.seq:
        return f"{had}, and now ends at entry {status.last_seq:,}."
    if await log.writer_of(reach.seq) != reach.writer:
        return f"{had}, and that entry has been damaged or replaced."
    return None


class ReachNotes:
    """One coordinator's notes on one log. With no folder they last as long as the process."""

    def __init__(self, folder: Path | None, team: str, uid: str) -> None:
        self._path = reach_file(folder, team, uid) if folder else None
        self.kept = kept_folder(folder, team, uid) if folder else None
        self.latest = (self._path and checked_json.read(self._path, Reach)) or Reach()
        self._file: int | None = None
        self._sync: asyncio.TimerHandle | None = None
        self._is_failing = False

    def note(self, reach: Reach) -> None:
        """A note that cannot be written is no reason to stop the team."""
        self.latest = reach
        if self._path is None:
            return
        try:
            if self._file is None:
                private_folder(self._path.parent)
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._file, checked_json.encode(reach).ljust(_NOTE_BYTES), 0)
        except OSError as error:
            if not self._is_failing:
                _log.warning("%s cannot be written, so a loss of new entries could go unseen: %s", self._path, error)
            self._is_failing = True
            return
        self._is_failing = False
        if self._sync is None:
            self._sync = asyncio.get_running_loop().call_later(_SYNC_AFTER_S, self.sync)

    def sync(self) -> None:
        """Sync and close the file, in a thread. The next note opens it again."""
        if self._sync:
            self._sync.cancel()
        file, self._file, self._sync = self._file, None, None
        if file is not None:
            asyncio.get_running_loop().run_in_executor(None, _sync_and_close, file)

    def found_whole(self) -> None:
        """The copy that was made before the broker started is no longer needed."""
        if self.kept:
            shutil.rmtree(self.kept / BEFORE_START, ignore_errors=True)
            with contextlib.suppress(OSError):
                self.kept.rmdir()


def _sync_and_close(file: int) -> None:
    with contextlib.suppress(OSError):
        os.fsync(file)
    os.close(file)
