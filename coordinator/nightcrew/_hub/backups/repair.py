"""`repair`: put back the log of each team that is stopped, while the other teams go on."""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from nightcrew._host.daemons import exclusive_lock
from nightcrew._host.home import Home, write_file
from nightcrew._host.hub_settings import HubSettings, load_settings
from nightcrew._hub import revocations
from nightcrew._hub.backups import closing, shelf
from nightcrew._hub.backups.backup import list_logs
from nightcrew._hub.backups.backup_file import StoredEntry
from nightcrew._hub.backups.restore import store_entry
from nightcrew._hub.backups.salvage import Salvage
from nightcrew._hub.backups.store_access import open_store
from nightcrew._hub.binary import find_broker
from nightcrew._hub.readiness import stopped_teams
from nightcrew._hub.seals import LogFiles
from nightcrew._protocol import events as ev, limits, subjects
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.stopped import Reach
from nightcrew._store import checked_json
from nightcrew._store.log import Log, NotStored
from nightcrew._store.reach import kept_folder, noted_reaches
from nightcrew._store.streams import delete_stream, jetstream
from nightcrew._transport.connection import BROKER_ERRORS, Connection
from nightcrew._transport.link import Link

_PATIENCE_S = 60.0


class Repaired(Struct):
    team: str  # or `_hub`, for the hub's own log
    entries: int  # how many were recovered
    backup: str | None  # the one that had the first `from_backup` of them
    from_backup: int
    lost: str | None  # what could not be recovered, in words
    kept: str = ""  # the folder that has the damaged files


async def repair(home: Home, backup: Path | None, say: Callable[[str], None], *, accept_loss: bool) -> list[Repaired]:
    hub = load_settings(home)
    if hub is None:
        raise Refused("no_hub", f"There is no hub in {home.root}.", "Run `nightcrew repair` on the hub's machine.")
    repaired, losses = list[Repaired](), list[str]()
    with exclusive_lock(home, "repair"):
        stopped = await _stopped_logs(home)
        if stopped and not Path(hub.broker).is_file():
            hub.broker = str(find_broker(say))
        while stopped:
            salvage = stopped.pop(0)
            async with open_store(home, hub) as connection:
                await salvage.gather(home, hub, connection, backup)
                outcome = _outcome(salvage)
                if outcome.lost and not accept_loss:
                    losses.append(describe(outcome))
                    continue
                say(f"Putting back {outcome.entries:,} entries. A long log takes minutes.")
                outcome.kept = str(await _replace(home, hub, connection, salvage))
            repaired.append(outcome)
            say(describe(outcome))
            if salvage.team == subjects.HUB:  # Only now can the hub tell of its teams.
                stopped = await _await_start(home, {subjects.HUB})
        if repaired:
            await _await_start(home, {each.team for each in repaired})
        if repaired and not losses:  # The earlier backups may be of another history, so one is due at once.
            write_file(shelf.attempt_file(home), checked_json.encode(shelf.Attempt(0)))
    if losses:
        hint = (
            "If you have a later backup, run `nightcrew repair FILE`. To go on with what is readable, run "
            "`nightcrew repair --accept-loss`: no id is used twice, and the damaged files are kept."
        )
        raise Refused("entries_lost", f"{' '.join(losses)} So it was left as it is.", hint)
    return repaired


def describe(outcome: Repaired) -> str:
    whose = "the hub's own log" if outcome.team == subjects.HUB else f"the log of {outcome.team}"
    source = f"{outcome.from_backup:,} of them in {outcome.backup}" if outcome.backup else "with no backup to draw on"
    return f"Of {whose}, {outcome.entries:,} entries are intact, {source}. {outcome.lost or 'Nothing is lost.'}"


def _outcome(salvage: Salvage) -> Repaired:
    count, reach, lost = len(salvage.entries), salvage.reach, None
    if not salvage.is_whole:
        lost = f"Entries {count + 1:,} to {reach.seq:,} are lost" if count < reach.seq else "Some were written over"
        if salvage.team == subjects.HUB:
            lost += ", so hosts that joined since must be invited again"
        elif (tasks := len(salvage.ledger.state.board.tasks)) < reach.tasks:
            lost += f", with the tasks from T{tasks + 1} to T{reach.tasks}"
        lost += "."
    return Repaired(salvage.team, count, str(salvage.backup) if salvage.backup else None, salvage.from_backup, lost)


async def _stopped_logs(home: Home) -> list[Salvage]:
    """The active coordinator may be on another machine, so whichever of the two has seen more is believed."""
    noted, link = noted_reaches(home.hub), Link(home)
    try:
        teams = await stopped_teams(link, limits.RETRY_PATIENCE_S)
    except Refused as refusal:
        if refusal.code != "log_unreadable":
            raise
        return [Salvage(subjects.HUB, subjects.HUB_UID, noted.get((subjects.HUB, subjects.HUB_UID), Reach()))]
    finally:
        await link.close()
    logs = []
    for team in teams:
        own = noted.get((team.name, team.uid), Reach())
        is_further = own.restoration == team.reach.restoration and own.seq > team.reach.seq
        logs.append(Salvage(team.name, team.uid, own if is_further else team.reach))
    return logs


async def _await_start(home: Home, teams: set[str]) -> list[Salvage]:
    """Wait until the coordinator has read the repaired logs. Returns the logs that are still stopped."""
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        stopped = await _stopped_logs(home)
        waiting = [each.team for each in stopped if each.team in teams]
        if not waiting:
            return stopped
        if time.monotonic() > deadline:
            message = f"The log of {waiting[0]} was put back, but the coordinator has not taken it up."
            raise Refused("restore_failed", message, "`nightcrew doctor` says why.")
        await asyncio.sleep(0.1)


async def _replace(home: Home, hub: HubSettings, connection: Connection, salvage: Salvage) -> Path:
    """The stream is marked as loading until it is whole, so a repair that is cut short leaves its team stopped."""
    team, uid = salvage.team, salvage.uid
    log, kept = Log(connection, team, uid), kept_folder(home.hub, team, uid)
    entries, restoration = list(salvage.entries), salvage.reach.restoration
    stamp = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(2).hex()}"
    try:
        if not salvage.is_whole:
            entries += await _closing_entries(home, hub, connection, salvage)
            restoration = os.urandom(8).hex()
        write_file(kept / f"in-broker-{stamp}.jsonl", msgspec.json.Encoder().encode_lines(salvage.in_broker))
        async with asyncio.timeout(_PATIENCE_S):
            if hub.has_single_broker and await log.status() is None:
                LogFiles(home, team).move_out(uid)
            await delete_stream(jetstream(connection), subjects.log_stream(team))
            await log.create(salvage.reach.restoration, is_loading=True)
        for stored in entries:
            await store_entry(connection, team, stored)
        # The coordinator removes the copy from before the broker's start once it finds the log whole.
        for path in list(kept.iterdir()):
            if path.is_dir() and not path.name.startswith("damaged-"):
                path.rename(kept / f"damaged-{stamp}")
        await log.end_loading(restoration)
    except (NotStored, *BROKER_ERRORS) as error:
        message = f"The log of {team} could not be put back: {str(error) or 'the broker does not answer'}."
        raise Refused("restore_failed", message, "Check for free space and every node, and try again.") from None
    return kept.rename(kept.with_name(f"{team}.repaired-{stamp}"))  # No later repair may draw on these files.


async def _closing_entries(home: Home, hub: HubSettings, connection: Connection, salvage: Salvage) -> list[StoredEntry]:
    ledger, last_at = salvage.ledger, salvage.ledger.at
    entries = closing.fill_through(ledger, salvage.reach.seq)
    if salvage.team != subjects.HUB:
        return entries + closing.use_up_ids(ledger, salvage.reach) + closing.end_sessions(ledger, last_at)
    # The hub's lost entries may have founded it, made teams and revoked hosts. Each of those left other traces.
    state, founder = ledger.state, hub.founder
    events = revocations.shutting_out(state, revocations.remembered(home))
    if not state.hosts:
        events.append(ev.HostAdded(founder.host, founder.person, founder.nkey))
    uids = dict(noted_reaches(home.hub).keys()) | {log.team: log.uid for log in await list_logs(connection)}
    for team, uid in uids.items():
        known = state.teams.get(team)
        if team == subjects.HUB or uid in state.deleted or (known and known.uid == uid):
            continue
        if known:
            events.append(ev.TeamDeleted(team))
        events.append(ev.TeamCreated(team, uid))
    return entries + closing.of_events(ledger, events)
