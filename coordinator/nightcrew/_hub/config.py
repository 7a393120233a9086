"""The broker's configuration.

Members are in an account with no JetStream, because permissions do not cover reply subjects: in a shared account a
member could have the broker itself write to the log. An empty list of permissions allows everything, so none is
ever written.
"""

import json
import signal
from pathlib import Path

from nightcrew._host.daemons import Daemon
from nightcrew._host.home import Home, write_file
from nightcrew._host.hub_settings import Address, Cluster, HubSettings
from nightcrew._hub import keys
from nightcrew._protocol import subjects

COORDINATOR_INBOX = subjects.inbox("_coordinator")  # No host can have this name.
_ACCOUNTS = "accounts.conf"


def broker_file(home: Home) -> Path:
    return home.hub / "broker.conf"


def accounts_file(home: Home) -> Path:
    return home.hub / _ACCOUNTS


def certificate_file(home: Home) -> Path:
    return home.hub / "broker.pem"


def account(hub: HubSettings, name: str) -> str:
    """On an external server, the accounts' names have a prefix that says they are nightcrew's."""
    return f"NIGHTCREW_{name}" if hub.external else name


def monitor_seed(store_seed: str) -> str:
    return keys.derived_seed(store_seed.encode(), "lookout")  # Running brokers know the key that this word gives.


def render_monitor_user(hub: HubSettings) -> str:
    return _user(keys.public_key(monitor_seed(hub.store_seed)), [subjects.ALL_NODES], [f"{COORDINATOR_INBOX}.>"])


def _quoted(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def _user(nkey: str, publish: list[str], subscribe: list[str]) -> str:
    assert publish and subscribe
    rights = f"publish: {json.dumps(publish)}, subscribe: {json.dumps(subscribe)}"
    return f"    {{ nkey: {_quoted(nkey)}, permissions: {{ {rights} }} }}\n"


def render_accounts(hub: HubSettings, hosts: dict[str, str]) -> str:
    """`hosts` maps the name of each host and invitation to its public nkey."""
    answers = [subjects.inbox(">"), subjects.notice("*", "*")]
    listens = [subjects.ALL_COMMANDS, subjects.ALL_BEATS]
    users = _user(keys.public_key(hub.front_seed), answers, [*listens, f"{COORDINATOR_INBOX}.>"])
    reserved = set(map(keys.public_key, (hub.front_seed, hub.store_seed, monitor_seed(hub.store_seed))))
    for host, nkey in hosts.items():
        if nkey in reserved:  # The broker rejects a configuration that has a key twice.
            continue
        replies = f"{subjects.inbox(host)}.>"
        if host.startswith(subjects.INVITEE):
            users += _user(nkey, [subjects.command(subjects.HUB, host)], [replies])
        else:
            sends = [subjects.command("*", host), subjects.beat("*", host)]
            users += _user(nkey, sends, [replies, subjects.notice("*", host)])
    store_key = _quoted(keys.public_key(hub.store_seed))
    accounts = (
        f"  {account(hub, 'STORE')} {{ jetstream: enabled, users: [ {{ nkey: {store_key} }} ] }}\n"
        f"  {account(hub, 'CREW')} {{ users: [\n{users}  ] }}\n"
    )
    if not hub.external:
        accounts = f"accounts {{\n{accounts}  $SYS {{ users: [\n{render_monitor_user(hub)}  ] }}\n}}\n"
    return f"# Written from the hub's log. Edits are overwritten.\n{accounts}"


def _write_if_changed(path: Path, text: str) -> bool:
    changed = not path.exists() or path.read_text() != text
    if changed:
        write_file(path, text.encode())
    return changed


def admit(home: Home, hub: HubSettings, hosts: dict[str, str]) -> None:
    """Make these hosts the broker's only members. The broker drops all others' connections as it reloads."""
    if _write_if_changed(accounts_file(home), render_accounts(hub, hosts)):
        Daemon(home, "broker").signal(signal.SIGHUP)


def _is_whole(pem: bytes) -> bool:
    return b"-----END CERTIFICATE-----" in pem and pem.count(b"PRIVATE KEY-----") == 2 and pem.endswith(b"-----\n")


def renew_certificate(home: Home, hub: HubSettings) -> bool:
    """Certificate and key share a file, so that a crash cannot leave one without the other."""
    path = certificate_file(home)
    node = hub.cluster.nodes[hub.cluster.me - 1].host if hub.cluster else None
    due = not path.exists() or not _is_whole(path.read_bytes()) or keys.past_half_life(path.read_bytes())
    if due:
        write_file(path, "".join(keys.new_certificate(hub.ca, hub.ca_key, node)).encode())
    return due


def render_broker(listen: str, store: Path, pem: Path) -> str:
    """Without max_file_store, the broker would take a limit from the free space at its start and never revise it."""
    return (
        f"listen: {_quoted(listen)}\n"
        f"jetstream {{ store_dir: {_quoted(store)}, sync_interval: always, max_file_store: {2**60} }}\n"
        f"tls {{ cert_file: {_quoted(pem)}, key_file: {_quoted(pem)}, handshake_first: true, timeout: 5 }}\n"
    )


def _render_cluster(home: Home, hub: HubSettings, cluster: Cluster) -> str:
    """Only the nodes have the CA's key, so a certificate from it is all the login that a route needs.

    A route to a frozen or cut-off node is given up after a few pings, and made afresh as soon as it is back.
    """
    pem, ca = _quoted(certificate_file(home)), home.hub / "ca.pem"
    _write_if_changed(ca, hub.ca)
    routes = [f"nats-route://{Address(node.host, node.port + 1)}" for node in cluster.nodes]
    return (
        f"server_name: node{cluster.me}\n"
        "cluster {\n"
        f"  name: {_quoted(cluster.name)}, listen: {_quoted(Address(hub.listen.host, hub.listen.port + 1))}\n"
        f"  routes: {json.dumps(routes)}\n"
        f"  advertise: {_quoted(routes[cluster.me - 1].partition('//')[2])}\n"
        f"  tls {{ cert_file: {pem}, key_file: {pem}, ca_file: {_quoted(ca)}, verify: true, timeout: 5 }}\n"
        "}\n"
        'ping_interval: "3s", ping_max: 3\n'
    )


def prepare(home: Home, hub: HubSettings) -> None:
    """Write all that the broker needs to start."""
    renew_certificate(home, hub)
    accounts = accounts_file(home).read_text() if accounts_file(home).exists() else ""
    if not 0 < accounts.count("{") == accounts.count("}"):  # It is missing, or was cut short.
        admit(home, hub, {hub.founder.host: hub.founder.nkey})
    if hub.external:
        return
    _write_if_changed(
        broker_file(home),
        "# Written by `nightcrew up`. Edits are overwritten.\n"
        f"{render_broker(str(hub.listen), home.hub / 'store', certificate_file(home))}"
        f"{_render_cluster(home, hub, hub.cluster) if hub.cluster else ''}"
        f"include {_ACCOUNTS}\n",
    )
