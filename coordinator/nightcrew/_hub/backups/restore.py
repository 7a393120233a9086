"""`restore`: verify a backup whole, build a hub from it in a folder of its own, and then rename that into place."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from nightcrew._core.engine.ledger import Ledger
from nightcrew._core.hub.hosts import HubState
from nightcrew._core.hub.machine import HUB
from nightcrew._core.state.team import State
from nightcrew._core.team import TEAM
from nightcrew._host.home import Credentials, Home, private_folder, write_json
from nightcrew._host.hub_settings import HubSettings, save_settings
from nightcrew._host.releases import backups_folder, record_data_release
from nightcrew._hub import config, revocations, seals
from nightcrew._hub.backups import backup_file, closing, shelf
from nightcrew._hub.backups.backup_file import Header, LogStart, StoredEntry
from nightcrew._hub.backups.hindsight import keys_ended_since
from nightcrew._hub.backups.store_access import open_store
from nightcrew._protocol import events as ev, subjects
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import instant
from nightcrew._store.log import Log, NotStored
from nightcrew._store.streams import delete_stream, ensure_bucket, jetstream, retry_forever
from nightcrew._store.term import has_terms
from nightcrew._transport.connection import BROKER_ERRORS, Connection

_STORE_PATIENCE_S = 60.0


class Verified(NamedTuple):
    path: Path
    header: Header
    hub: HubSettings
    state: HubState
    logs: list[LogStart]
    closing_entries: dict[str, list[StoredEntry]]  # by team: the entries that the restore adds to its log
    unreadable: dict[str, str]  # by team: why its log cannot be folded
    kept_out: list[str]  # the backup's hosts that are known to have been revoked since


class Restored(Struct):
    made_at: datetime
    teams: dict[str, int]  # each with the number of entries that the backup had
    hosts: list[str]
    warnings: list[str]
    file: str
    kept_out: list[str]
    invited: list[str]  # the hosts whose invitations are open


def last_good(home: Home, say: Callable[[str], None]) -> Verified:
    """The newest sound backup in the home. If this machine still has credentials, it is of the same hub."""
    credentials = home.credentials()
    for path in shelf.newest_first(home, credentials.ca if credentials else None):
        try:
            verified = verify(path, home)
        except Refused as refusal:
            say(f"Passing over a backup. {refusal.message}")
            continue
        if credentials is None or credentials.ca == verified.hub.ca:
            return verified
    hint = "Name a backup: nightcrew restore FILE"
    raise Refused("bad_backup", f"There is no good backup of this hub in {backups_folder(home)}.", hint)


def verify(path: Path, home: Home | None = None) -> Verified:
    """Read the whole backup and fold every log, writing nothing. Keys that `home` knows to have ended stay out."""
    if path.exists() and not path.is_file():
        raise backup_file.damaged(path, "it is not a plain file")
    lines = backup_file.reading(path)
    header = next(lines)
    assert isinstance(header, Header)
    logs: list[LogStart] = []
    hub_ledger = Ledger(HUB, HubState())
    teams: dict[str, Ledger[State]] = {}
    unreadable: dict[str, str] = {}  # by team: why its log cannot be folded
    for line in lines:
        if isinstance(line, LogStart):
            logs.append(line)
            if line.team != subjects.HUB:
                teams[line.team] = Ledger(TEAM, State(line.team, line.uid))
        elif isinstance(line, StoredEntry) and (team := logs[-1].team) not in unreadable:
            try:
                teams.get(team, hub_ledger).fold(line.seq, ev.decode_entry(line.data, line.seq))
            except Exception as error:
                unreadable[team] = f"entry {line.seq} cannot be folded ({error})"
    if subjects.HUB in unreadable:
        raise backup_file.damaged(path, f"in the hub's own log, {unreadable[subjects.HUB]}")
    try:
        hub = msgspec.json.decode(header.hub, type=HubSettings)
    except msgspec.DecodeError as error:
        raise backup_file.damaged(path, f"the hub's settings cannot be read ({error})") from None
    hub.cluster = hub.external = None  # These say where the data was, and not where it is going.
    closing_entries = {
        team: closing.end_sessions(ledger, header.at) for team, ledger in teams.items() if team not in unreadable
    }
    ended = keys_ended_since(home, path, header, hub_ledger.state) if home else set()
    events = revocations.shutting_out(hub_ledger.state, ended)
    closing_entries[subjects.HUB] = closing.of_events(hub_ledger, events)
    kept_out = sorted(event.name for event in events if isinstance(event, ev.HostRevoked))
    return Verified(path, header, hub, hub_ledger.state, logs, closing_entries, unreadable, kept_out)


def refuse_occupied(home: Home, credentials: Credentials | None = None) -> None:
    """The credentials of the backup's own machine may still be there, as they are when only hub/ was lost."""
    elsewhere = "Or set NIGHTCREW_HOME to an empty folder."
    if home.hub.exists():
        hint = f"To replace it, run `nightcrew down` and move that folder aside. {elsewhere}"
        raise Refused("hub_exists", f"There is a hub in {home.hub} already, and a restore never overwrites one.", hint)
    if credentials and (current := home.credentials()) and current.seed != credentials.seed:
        message = f"This home belongs to the host {current.host}, and the backup would make it {credentials.host}."
        raise Refused("hub_exists", message, f"Run `nightcrew down` and move {home.root} aside. {elsewhere}")


async def install(home: Home, verified: Verified, say: Callable[[str], None]) -> Restored:
    """The home has no hub until the final rename, and a whole one after it. The caller must hold the `up` lock."""
    staging = Home(home.root / "restoring")
    hub = verified.hub
    shutil.rmtree(staging.root, ignore_errors=True)  # Left by a restore that was killed.
    say(f"The backup is sound. Loading {sum(log.entries for log in verified.logs):,} entries.")
    try:
        private_folder(staging.hub)
        async with open_store(staging, hub) as connection:
            await _load(connection, verified)
        seals.seal_all(staging)
        save_settings(staging, hub)
        write_json(staging.restored_credentials, verified.header.credentials)
        # So that no member is turned away while the coordinator starts.
        config.admit(staging, hub, verified.state.logins(int(time.time() * 1000)))
        record_data_release(staging)
        staging.stopped_marker.touch()
        backup_file.sync_folder(staging.hub)
        staging.hub.rename(home.hub)
        backup_file.sync_folder(home.root)
    finally:
        shutil.rmtree(staging.root, ignore_errors=True)
    return _restored(verified)


async def fill_cluster(home: Home, hub: HubSettings, verified: Verified, say: Callable[[str], None]) -> Restored:
    """Load a backup into a new cluster. Its coordinators wait for the terms bucket, which is therefore made last."""
    if verified.hub.ca != hub.ca:
        hint = "Give the backup that `nightcrew cluster init --backup` was given, or a later one of the same hub."
        raise Refused("wrong_hub", f"{verified.path} is a backup of another hub than this cluster was made for.", hint)
    async with open_store(home, hub) as connection:
        try:
            async with asyncio.timeout(_STORE_PATIENCE_S):
                if await retry_forever(connection, has_terms):
                    message = "This cluster has its teams already, and a restore never overwrites any."
                    raise Refused("hub_exists", message, "Make a new cluster with `nightcrew cluster init --backup`.")
                for stream in await retry_forever(connection, lambda js: js.streams_info()):  # from a restore cut short
                    await delete_stream(jetstream(connection), stream.config.name or "")
            say(f"The backup is sound. Loading {sum(log.entries for log in verified.logs):,} entries.")
            await _load(connection, verified)
            await ensure_bucket(connection, subjects.TERMS_BUCKET)
        except BROKER_ERRORS:
            hint = "Start all three nodes, and run this again."
            raise Refused("restore_failed", "The cluster does not take writes.", hint) from None
    return _restored(verified)


def _stale_teams(verified: Verified) -> list[str]:
    stale = []
    for log in verified.logs:
        if log.stale_since is not None and log.team in verified.state.teams:
            has = f"its log as of {instant(log.stale_since):%Y-%m-%d %H:%M} UTC" if log.entries else "none of its log"
            stale.append(f"The team {log.team} was stopped, so the backup has {has}.")
    return stale


def flaws(verified: Verified) -> list[str]:
    return _stale_teams(verified) + [f"In the log of {team}, {why}." for team, why in verified.unreadable.items()]


def _restored(verified: Verified) -> Restored:
    teams = {log.team: log.entries for log in verified.logs if log.team in verified.state.teams}
    warnings = _stale_teams(verified) + [
        f"The team {team} is restored as it was, and is stopped: {why}." for team, why in verified.unreadable.items()
    ]
    made_at, hosts = instant(verified.header.at), sorted(verified.state.hosts)
    invited = sorted(each.host.name for each in verified.state.open_invitations(int(time.time() * 1000)))
    return Restored(made_at, teams, hosts, warnings, str(verified.path), verified.kept_out, invited)


async def store_entry(connection: Connection, team: str, stored: StoredEntry) -> None:
    try:
        ack = await jetstream(connection).publish(subjects.log(team, stored.topic), stored.data, _STORE_PATIENCE_S)
    except BROKER_ERRORS as error:
        raise NotStored(str(error)) from None
    if ack.seq != stored.seq:
        raise NotStored(f"entry {stored.seq} of {team} was stored as {ack.seq}")


async def _load(connection: Connection, verified: Verified) -> None:
    """The file is checked again as it is read, and must be the one that was verified.

    Each log is marked as restored, so that a standby which has seen more of it does not take that for a loss.
    """
    path, restoration = verified.path, os.urandom(8).hex()
    team = ""
    try:
        with contextlib.closing(backup_file.reading(path)) as lines:
            for line in lines:
                if isinstance(line, StoredEntry):
                    await store_entry(connection, team, line)
                elif isinstance(line, LogStart):
                    team = line.team
                    await asyncio.wait_for(Log(connection, team, line.uid).create(restoration), _STORE_PATIENCE_S)
                elif line != verified.header:
                    raise backup_file.damaged(path, "it was replaced during the restore")
        for team, entries in verified.closing_entries.items():
            for stored in entries:
                await store_entry(connection, team, stored)
    except (NotStored, TimeoutError) as error:
        message = f"The backup could not be loaded: {str(error) or 'the broker cannot make a stream'}."
        raise Refused("restore_failed", message, "No team was restored. Check for free space, and try again.") from None
