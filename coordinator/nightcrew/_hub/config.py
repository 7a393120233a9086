"""The broker's configuration.

Members are in an account with no JetStream, because permissions do not cover reply subjects: in a shared account a
member could have the broker itself write to the log. An empty list in this file allows everything, so none is ever
written.
"""

import json
import signal
from pathlib import Path

from nightcrew._daemon import Daemon
from nightcrew._home import Home, write_file
from nightcrew._hub import keys
from nightcrew._hub.settings import HubSettings
from nightcrew._protocol import subjects

COORDINATOR_INBOX = subjects.inbox("_coordinator")  # No host can have this name.
_ACCOUNTS = "accounts.conf"


def broker_file(home: Home) -> Path:
    return home.hub / "broker.conf"


def _quoted(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def _user(nkey: str, publish: list[str], subscribe: list[str]) -> str:
    assert publish and subscribe
    rights = f"publish: {json.dumps(publish)}, subscribe: {json.dumps(subscribe)}"
    return f"    {{ nkey: {_quoted(nkey)}, permissions: {{ {rights} }} }}\n"


def render_accounts(hub: HubSettings, hosts: dict[str, str]) -> str:
    """`hosts` maps the name of each host and invitation to its public nkey."""
    answers, listens = [subjects.inbox(">"), subjects.notice("*", "*")], [subjects.ALL_COMMANDS, subjects.ALL_BEATS]
    users = _user(keys.public_key(hub.front_seed), answers, [*listens, f"{COORDINATOR_INBOX}.>"])
    reserved = {keys.public_key(hub.front_seed), keys.public_key(hub.store_seed)}  # A key given twice is an error.
    for host, nkey in hosts.items():
        if nkey in reserved:
            continue
        replies = f"{subjects.inbox(host)}.>"
        if host.startswith(subjects.INVITEE):
            users += _user(nkey, [subjects.command(subjects.HUB, host)], [replies])
        else:
            sends = [subjects.command("*", host), subjects.beat("*", host)]
            users += _user(nkey, sends, [replies, subjects.notice("*", host)])
    return (
        "# Written from the hub's log. Edits are overwritten.\n"
        "accounts {\n"
        f"  STORE {{ jetstream: enabled, users: [ {{ nkey: {_quoted(keys.public_key(hub.store_seed))} }} ] }}\n"
        f"  CREW {{ users: [\n{users}  ] }}\n"
        "}\n"
    )


def _write_if_changed(path: Path, text: str) -> bool:
    changed = not path.exists() or path.read_text() != text
    if changed:
        write_file(path, text.encode())
    return changed


def admit(home: Home, hub: HubSettings, hosts: dict[str, str]) -> None:
    """Make these the broker's only members. It drops the others' connections as it reloads."""
    if _write_if_changed(home.hub / _ACCOUNTS, render_accounts(hub, hosts)):
        Daemon(home, "broker").signal(signal.SIGHUP)


def renew_certificate(home: Home, hub: HubSettings) -> bool:
    """Certificate and key share a file, so that a crash cannot leave one without the other."""
    path = home.hub / "broker.pem"
    due = not path.exists() or keys.past_half_life(path.read_bytes())
    if due:
        write_file(path, "".join(keys.new_certificate(hub.ca, hub.ca_key)).encode())
    return due


def render_broker(listen: str, store: Path, pem: Path) -> str:
    """With no max_file_store, the broker would keep for good a limit taken from the free space at its start."""
    return (
        f"listen: {_quoted(listen)}\n"
        f"jetstream {{ store_dir: {_quoted(store)}, sync_interval: always, max_file_store: {2**60} }}\n"
        f"tls {{ cert_file: {_quoted(pem)}, key_file: {_quoted(pem)}, handshake_first: true, timeout: 5 }}\n"
    )


def prepare(home: Home, hub: HubSettings) -> None:
    """Write all that the broker needs to start."""
    renew_certificate(home, hub)
    if not (home.hub / _ACCOUNTS).exists():
        admit(home, hub, {hub.founder.host: hub.founder.nkey})
    _write_if_changed(
        broker_file(home),
        "# Written by `nightcrew up`. Edits are overwritten.\n"
        f"{render_broker(str(hub.listen), home.hub / 'store', home.hub / 'broker.pem')}"
        f"include {_ACCOUNTS}\n",
    )
