"""The backups in this machine's home: their names, their order, and which of them to keep.

A scheduled backup's name has its hub, so that a new hub in the same home removes none of an old one's. It has a number
too, so that a wrong clock cannot put them out of order.
"""

import hashlib
import re
import shutil
import time
from pathlib import Path

from msgspec import Struct

from nightcrew._host.home import Home
from nightcrew._host.releases import backups_folder
from nightcrew._store import checked_json

EVERY_S = 3600.0
FIRST_AFTER_S = 300.0
_RETRY_S, _SLOWEST_S = 600.0, 24 * 3600.0
_PAUSE_FACTOR = 100  # A large hub spends about a hundredth of its time on backups.
_NEWEST_KEPT, _DAYS_KEPT, _MONTHS_KEPT = 6, 7, 3
_ALWAYS_KEPT, _SHARE_OF_ROOM = 2, 0.1
_NAME = re.compile(r"auto-\w+-(?P<number>\d+)-(?P<day>(?P<month>\d{6})\d\d)T\d{6}Z\.jsonl\.gz")


class Attempt(Struct):
    """The latest try at a scheduled backup."""

    at: float  # in seconds since 1970
    took_s: float = 0.0
    error: str | None = None
    flaws: str = ""  # what the backup that was made lacks, in words

    @property
    def pause_s(self) -> float:
        return min(max(_RETRY_S if self.error else EVERY_S, _PAUSE_FACTOR * self.took_s), _SLOWEST_S)


def attempt_file(home: Home) -> Path:
    return home.hub / "last-backup"


def last_attempt(home: Home) -> Attempt | None:
    return checked_json.read(attempt_file(home), Attempt)


def is_due(attempt: Attempt | None, now: float, running_s: float) -> bool:
    """`now` is by the wall clock, which goes on while the machine sleeps, and may have been set back."""
    if attempt is None:
        return running_s >= FIRST_AFTER_S
    return abs(now - attempt.at) >= attempt.pause_s


def _prefix(ca: str) -> str:
    return f"auto-{hashlib.sha256(ca.encode()).hexdigest()[:8]}"


def _part(path: Path, name: str) -> int:
    match = _NAME.fullmatch(path.name)
    assert match
    return int(match[name])


def scheduled(home: Home, ca: str) -> list[Path]:
    """The scheduled backups of the hub with this CA, newest first. Each was verified before it got its name."""
    found = (path for path in backups_folder(home).glob(f"{_prefix(ca)}-*") if _NAME.fullmatch(path.name))
    return sorted(found, key=lambda path: _part(path, "number"), reverse=True)


def next_path(home: Home, ca: str) -> Path:
    number = max((_part(path, "number") for path in scheduled(home, ca)), default=0) + 1
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    return backups_folder(home) / f"{_prefix(ca)}-{number:06}-{stamp}.jsonl.gz"


def newest_first(home: Home, ca: str | None) -> list[Path]:
    """Every file that may be a backup of this hub. Those made before upgrades, or by hand, go by their times."""
    own = scheduled(home, ca) if ca else []
    others = sorted(set(backups_folder(home).glob("[!.]*.gz")) - set(own), key=_modified, reverse=True)
    newer = [path for path in others if own and _modified(path) > _modified(own[0])]
    return [*newer, *own, *(path for path in others if path not in newer)]


def _modified(path: Path) -> float:
    return path.stat().st_mtime


def prune(home: Home, ca: str) -> None:
    """Days and months count only if they have a backup, so a long sleep or a long fault removes nothing."""
    backups = scheduled(home, ca)
    wanted = set(backups[:_NEWEST_KEPT])
    for period, count in (("day", _DAYS_KEPT), ("month", _MONTHS_KEPT)):
        last_of_each: dict[int, Path] = {}
        for path in backups:
            last_of_each.setdefault(_part(path, period), path)
        wanted.update(list(last_of_each.values())[:count])
    sizes = {path: path.stat().st_size for path in backups}
    room = _SHARE_OF_ROOM * (shutil.disk_usage(backups_folder(home)).free + sum(sizes.values()))
    for rank, path in enumerate(backups):
        if rank < _ALWAYS_KEPT or (path in wanted and sizes[path] <= room):
            room -= sizes[path]
        else:
            path.unlink()
