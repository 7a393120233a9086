"""Which teams' archives the hub keeps current. This is a machine's own setting, so no member can choose a folder."""

from pathlib import Path

from msgspec import Struct

from nightcrew._host.home import Home, read_json, write_json

# The archiver is a client like any other, so the hub runs it and never imports it.
ARCHIVER = "nightcrew_agents._archive"


class ArchiveSchedule(Struct, frozen=True):
    folder: str
    every_ms: int


def archives_file(home: Home) -> Path:
    """The file exists only while some archive is being kept."""
    return home.hub / "archives.json"


def load_archive_schedules(home: Home) -> dict[str, ArchiveSchedule]:
    hint = "Move it away, and schedule each team's archive again."
    return read_json(archives_file(home), dict[str, ArchiveSchedule], hint) or {}


def save_archive_schedules(home: Home, by_team: dict[str, ArchiveSchedule]) -> None:
    if by_team:
        write_json(archives_file(home), by_team)
    else:
        archives_file(home).unlink(missing_ok=True)
