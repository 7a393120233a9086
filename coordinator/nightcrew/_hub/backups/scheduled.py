"""One scheduled backup, as a process that the supervisor starts when one is due."""

import asyncio
import logging
import os
import shutil
import time

from nightcrew._host.daemons import exclusive_lock
from nightcrew._host.home import Home, private_folder, write_file
from nightcrew._host.hub_settings import HubSettings, load_settings
from nightcrew._host.releases import backups_folder
from nightcrew._hub.backups import backup_file, shelf
from nightcrew._hub.backups.backup import back_up
from nightcrew._hub.backups.restore import Verified, flaws, verify
from nightcrew._hub.seals import LogFiles
from nightcrew._protocol import limits
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._store import checked_json

_MB = 1024 * limits.KB
_LEFT_FREE_BYTES = 256 * _MB
_UNVERIFIED = ".unverified"
_PATIENCE_S = 6 * 3600.0
_log = logging.getLogger("nightcrew")


def run(home: Home) -> shelf.Attempt:
    hub = load_settings(home)
    assert hub, "`nightcrew up` writes the hub's settings first."
    attempt, began = shelf.Attempt(time.time(), error="It has not finished."), time.monotonic()
    try:
        write_file(shelf.attempt_file(home), checked_json.encode(attempt))
        made = _make(home, hub)
        attempt.flaws = " ".join(flaws(made))
        _log.info("Backed up to %s. %s", made.path, attempt.flaws)
        shelf.prune(home, hub.ca)
        attempt.error = None
    except (Refused, Unreachable, OSError) as error:
        attempt.error = str(error) or "The broker stopped answering."
        _log.warning("No backup was made. %s", attempt.error)
        # Nothing else may ever read an old entry, so the team would go on with a log that cannot be replayed.
        if isinstance(error, Refused) and hub.has_single_broker and (team := error.details.get("gap_in")):
            LogFiles(home, team).condemn()
    attempt.took_s = time.monotonic() - began
    write_file(shelf.attempt_file(home), checked_json.encode(attempt))
    return attempt


def _make(home: Home, hub: HubSettings) -> Verified:
    """A stopped team holds up no other. Each backup has all that the last one had of it, so pruning loses nothing."""
    folder = backups_folder(home)
    private_folder(folder)
    for leftover in folder.glob(f"*{_UNVERIFIED}*"):
        leftover.unlink()
    _require_room(home, hub)
    unverified, path = folder / _UNVERIFIED, shelf.next_path(home, hub.ca)
    try:
        asyncio.run(asyncio.wait_for(back_up(home, unverified, _log.info, shelf.scheduled(home, hub.ca)), _PATIENCE_S))
        verified = verify(unverified)
        if not verified.state.hosts:
            raise Refused("no_hub", "The broker has no hub yet.", "Start or restore it.")
        unverified.replace(path)
    finally:
        unverified.unlink(missing_ok=True)
    backup_file.sync_folder(folder)
    return verified._replace(path=path)


def _require_room(home: Home, hub: HubSettings) -> None:
    """A backup is smaller than the logs' files. Those of an external broker cannot be seen, so the last one counts."""
    logs_bytes = sum(path.stat().st_size for path in home.hub.glob("store/jetstream/*/streams/*_log_*/msgs/*.blk"))
    last_bytes = sum(path.stat().st_size for path in shelf.scheduled(home, hub.ca)[:1])
    needed = max(logs_bytes, 2 * last_bytes) + _LEFT_FREE_BYTES
    if (free := shutil.disk_usage(backups_folder(home)).free) < needed:
        message = f"A backup needs {needed // _MB:,} MB free in {backups_folder(home)}, which has {free // _MB:,} MB."
        raise Refused("storage_full", message, "Free some disk space.")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    os.nice(10)
    with exclusive_lock(Home.current(), "repair"):  # A log that is being put back would look damaged.
        raise SystemExit(bool(run(Home.current()).error))
