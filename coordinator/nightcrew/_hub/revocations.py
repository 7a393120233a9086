"""The keys that a hub has shut out, kept beside its folder, so that an older log cannot let them in again."""

import contextlib
from pathlib import Path

from nightcrew._core.hub.hosts import HubState
from nightcrew._host.home import Home, write_file
from nightcrew._protocol import events as ev


def _file(home: Home) -> Path:
    return home.root / "revoked-keys"


def ended_keys(state: HubState) -> set[str]:
    """The public keys of revoked hosts, and of invitations that were used or withdrawn."""
    invited = {each.host.nkey for each in state.invitations.values() if not each.used_by and not each.withdrawn}
    return state.keys - invited - {host.nkey for host in state.hosts.values()}


def remembered(home: Home) -> set[str]:
    with contextlib.suppress(FileNotFoundError):
        return set(_file(home).read_text(errors="replace").split())
    return set()


def remember(home: Home, state: HubState) -> None:
    known = remembered(home)
    if ended := ended_keys(state) - known:
        write_file(_file(home), "".join(f"{key}\n" for key in sorted(known | ended)).encode())


def shutting_out(state: HubState, keys: set[str]) -> list[ev.Event]:
    """The events that end whichever of these keys the state still admits."""
    admitted = keys - ended_keys(state)
    events: list[ev.Event] = []
    for invitation in state.invitations.values():
        if invitation.host.nkey in admitted:
            events.append(ev.InvitationWithdrawn(invitation.host.nkey))
    for host in state.hosts.values():
        if host.nkey in admitted and not state.is_founder(host.name):
            events.append(ev.HostRevoked(host.name))
    return events
