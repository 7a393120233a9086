"""`backup`: the hub's keys and every log, each as far as it had got when the backup began.

A log only grows, so any prefix of it is a state that its team was really in, and nothing needs to pause. Entries are
copied without being decoded: a log that this release cannot fold is saved all the same.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from nats.js.errors import NotFoundError

from nightcrew._host.home import Home
from nightcrew._host.hub_settings import load_settings
from nightcrew._host.releases import data_release
from nightcrew._hub.backups import backup_file
from nightcrew._hub.backups.backup_file import Header, LogStart, StoredEntry
from nightcrew._hub.backups.store_access import open_store
from nightcrew._hub.binary import find_broker
from nightcrew._hub.new_hub import first_host_credentials
from nightcrew._protocol import subjects
from nightcrew._protocol.events import UnreadableLog
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.stopped import REPAIR_HINT
from nightcrew._protocol.times import instant
from nightcrew._store.log import Log, LogStatus
from nightcrew._store.reach import noted_reaches, reach_file, require_reach
from nightcrew._store.streams import jetstream, scan, stream_description
from nightcrew._transport.connection import BROKER_ERRORS, Connection
from nightcrew._version import VERSION

_PATIENCE_S = 30.0  # without any progress
_SECOND_LOOK_AFTER_S = 1.0


class BackedUp(Struct):
    file: str
    bytes: int
    made_at: datetime
    teams: dict[str, int]  # each with its number of entries


class _StreamNames(Struct):
    streams: list[str] | None


class _TeamDeleted(Exception):
    """A team was deleted while its log was being copied, so the backup starts again."""


async def back_up(home: Home, path: Path, say: Callable[[str], None], earlier: list[Path] | None = None) -> BackedUp:
    """A team whose log is not whole is taken from the first of the `earlier` backups. With None, it is refused."""
    hub, credentials = load_settings(home), home.credentials()
    if hub and hub.cluster:
        credentials = first_host_credentials(hub, hub.cluster.founder_seed)
    if hub is None or credentials is None:
        raise Refused("no_hub", f"There is no hub in {home.root}.", "Run `nightcrew backup` on the hub's machine.")
    _check_destination(path)
    if hub.has_single_broker and not Path(hub.broker).exists():
        hub.broker = str(find_broker(say))
    settings = Raw(msgspec.json.format((home.hub / "hub.json").read_bytes(), indent=-1))
    async with open_store(home, hub) as connection:
        while True:
            at = int(time.time() * 1000)
            header = Header(backup_file.FORMAT_VERSION, data_release(home) or VERSION, at, settings, credentials)
            with contextlib.suppress(_TeamDeleted):
                short = await _short_logs(home, connection)
                for (team, _), why in short.items():
                    if earlier is None or team == subjects.HUB:
                        message = f"No backup was written, since {team} is not whole. {why}"
                        raise Refused("log_unreadable", message, REPAIR_HINT)
                logs = await _copy(connection, header, path, dict(short.keys()), earlier[0] if earlier else None)
                teams = {log.team: log.entries for log in logs if log.team != subjects.HUB}
                return BackedUp(str(path), path.stat().st_size, instant(at), teams)


async def _short_logs(home: Home, connection: Connection) -> dict[tuple[str, str], UnreadableLog]:
    """By team and uid. What is left of a log that has lost its end would pass for a good backup."""
    short = {}
    for (team, uid), reach in noted_reaches(home.hub).items():
        try:
            async with asyncio.timeout(_PATIENCE_S):
                await require_reach(Log(connection, team, uid), reach)
        except TimeoutError:
            raise Unreachable("The broker does not answer.", "No backup was written. Try again.") from None
        except UnreadableLog as error:
            if reach_file(home.hub, team, uid).exists():  # Otherwise the team has just been deleted.
                short[team, uid] = error
    return short


def _as_last_saved(earlier: Path | None, team: str, uid: str) -> Iterator[LogStart | StoredEntry]:
    """The whole file is read, so that its checksum is checked."""
    made_at, is_wanted, was_found = 0, False, False
    for line in backup_file.reading(earlier) if earlier else ():
        if isinstance(line, Header):
            made_at = line.at
        elif isinstance(line, LogStart):
            is_wanted = (line.team, line.uid) == (team, uid)
            if is_wanted:
                was_found = True
                yield replace(line, stale_since=made_at if line.stale_since is None else line.stale_since)
        elif is_wanted:
            yield line
    if not was_found:
        yield LogStart(team, uid, 0, stale_since=0)


def _check_destination(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        why = f"{path} is a folder." if path.is_dir() else f"There is no folder {path.parent}."
        raise Refused("bad_usage", why, "Name a file in a folder that exists.")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or backup_file.is_backup(path))):
        raise Refused("file_exists", f"{path} exists, and is not a nightcrew backup.", "Name another file.")


async def _copy(
    connection: Connection, header: Header, path: Path, short: dict[str, str], earlier: Path | None
) -> list[LogStart]:
    """`short` has the uids of the teams that are taken from the earlier backup. Returns the logs that are not."""
    try:
        logs = [log for log in await list_logs(connection) if short.get(log.team) != log.uid]
        with backup_file.writing(path) as write:
            write(header)
            for log in logs:
                write(log)
                async for stored in _entries(connection, log):
                    write(stored)
                await _check_still_there(connection, log)
            for team in sorted(short.keys() - {log.team for log in logs}):
                for line in _as_last_saved(earlier, team, short[team]):
                    write(line)
    except NotFoundError:
        raise _TeamDeleted from None
    except BROKER_ERRORS as error:
        if isinstance(error, OSError) and not isinstance(error, TimeoutError | ConnectionError):
            error.filename = str(path)
            raise
        raise Unreachable(f"The broker stopped answering: {error!r}.", "No backup was written. Try again.") from None
    return logs


async def list_logs(connection: Connection) -> list[LogStart]:
    """The hub's log is listed first. It is measured last, so that it knows of every team and host in the others."""
    query = msgspec.json.encode({"subject": subjects.log("*", ">")})
    found = msgspec.json.decode(await connection.request("$JS.API.STREAM.NAMES", query, _PATIENCE_S), type=_StreamNames)
    teams = sorted(stream.removeprefix(subjects.log_stream("")) for stream in found.streams or ())
    logs = []
    for team in sorted(teams, key=lambda team: team == subjects.HUB):
        info = await jetstream(connection).stream_info(subjects.log_stream(team))
        logs.append(LogStart(team, info.config.description or "", info.state.last_seq, LogStatus.of(info).restoration))
    return sorted(logs, key=lambda log: log.team != subjects.HUB)


async def _check_still_there(connection: Connection, log: LogStart) -> None:
    if await stream_description(jetstream(connection), subjects.log_stream(log.team)) != log.uid:
        raise _TeamDeleted


async def _entries(connection: Connection, log: LogStart) -> AsyncIterator[StoredEntry]:
    """A consumer may skip or stall, so each scan starts with fetching the next entry by its number."""
    stream = subjects.log_stream(log.team)
    copied = missed = 0
    progress_at = time.monotonic()
    while copied < log.entries:
        copied_before = copied
        try:
            first = await jetstream(connection).get_msg(stream, copied + 1)
            copied += 1
            yield StoredEntry.of(copied, _topic(first.subject or ""), first.data or b"")
            if copied == log.entries:
                return
            messages = scan(jetstream(connection), stream, subjects.log(log.team, ">"), copied + 1)
            async with contextlib.aclosing(messages):
                async for seq, message in messages:
                    if seq != copied + 1 or seq > log.entries:
                        break
                    copied = seq
                    yield StoredEntry.of(seq, _topic(message.subject), message.data)
        except BROKER_ERRORS as error:
            if isinstance(error, NotFoundError):
                await _check_still_there(connection, log)
                if missed != copied + 1:  # The broker says "not found" for any read that fails, whatever the cause.
                    missed = copied + 1
                    await asyncio.sleep(_SECOND_LOOK_AFTER_S)
                    continue
                why = f"Entry {copied + 1} is missing from the stream {stream}, so no backup was written."
                raise Refused(
                    "log_unreadable", why, "Keep your earlier backups, and restore one.", gap_in=log.team
                ) from None
            if copied > copied_before:
                progress_at = time.monotonic()
            if time.monotonic() - progress_at > _PATIENCE_S:
                raise
            await connection.wait_until_up(1)


def _topic(subject: str) -> str:
    return subject.rpartition(".")[2]
