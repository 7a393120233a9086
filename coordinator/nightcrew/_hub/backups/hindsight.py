"""What this machine knows of the keys that a hub shut out after a backup was made."""

import contextlib
from pathlib import Path

from nightcrew._core.engine.ledger import Ledger
from nightcrew._core.hub.hosts import HubState
from nightcrew._core.hub.machine import HUB
from nightcrew._host.home import Home
from nightcrew._host.releases import backups_folder
from nightcrew._hub import revocations
from nightcrew._hub.backups import backup_file
from nightcrew._hub.backups.backup_file import Header, LogStart, StoredEntry
from nightcrew._protocol import events as ev, subjects
from nightcrew._protocol.refusals import Refused


def keys_ended_since(home: Home, path: Path, header: Header, state: HubState) -> set[str]:
    """`state` is the hub as the backup at `path` has it."""
    ended = revocations.remembered(home)
    for folder in {path.parent, backups_folder(home)}:
        for other in folder.glob("*"):
            with contextlib.suppress(OSError, Refused, ev.UnreadableLog):
                if other.is_file():
                    ended |= _ended_in_later_backup(other, header)
    for accounts in home.root.glob("*/accounts.conf"):
        with contextlib.suppress(OSError):
            ended |= _missing_from_later_accounts(accounts, header, state)
    return ended


def _ended_in_later_backup(path: Path, header: Header) -> set[str]:
    """Only the hub's own log is read, which comes first."""
    ledger = Ledger(HUB, HubState())
    with contextlib.closing(backup_file.reading(path)) as lines:
        for line in lines:
            if isinstance(line, Header) and (line.credentials.ca != header.credentials.ca or line.at <= header.at):
                break
            if isinstance(line, LogStart) and line.team != subjects.HUB:
                break
            if isinstance(line, StoredEntry):
                try:
                    ledger.fold(line.seq, ev.decode_entry(line.data, line.seq))
                except LookupError:  # The file is damaged, and its checksum comes only at its end.
                    break
    return revocations.ended_keys(ledger.state)


def _missing_from_later_accounts(accounts: Path, header: Header, state: HubState) -> set[str]:
    """A hub's folder that was moved aside lists the keys that its broker admitted, whichever release wrote it."""
    keys = [host.nkey for host in state.hosts.values()]
    text = accounts.read_text(errors="replace")
    is_same_hub = bool(keys) and keys[0] in text
    if is_same_hub and accounts.stat().st_mtime * 1000 > header.at:
        return {key for key in keys if key not in text}
    return set()
