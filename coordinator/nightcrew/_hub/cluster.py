"""A hub on three machines: the file that makes each of them a node, and a node's first start from it."""

import os
import time
from ipaddress import ip_address
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nightcrew._host.home import Home, read_json, write_json
from nightcrew._host.hub_settings import Address, Cluster, HubSettings, load_settings, save_settings
from nightcrew._hub import config
from nightcrew._hub.new_hub import first_host_credentials, new_coordinator_id, new_hub_settings
from nightcrew._hub.ports import DEFAULT_METRICS
from nightcrew._protocol.refusals import Refused

NODES = 3


class _NodeFile(Struct, tag="nightcrew-node-1", tag_field="format"):
    hub: HubSettings
    logins: dict[str, str]  # the keys that the broker admits until the coordinator has read the hub's log


def write_node_files(folder: Path, address_texts: list[str], person: str | None, backup: Path | None) -> list[Path]:
    """Write a file for each node of a new cluster, with new keys or with those of the hub in `backup`."""
    nodes = _parse_nodes(address_texts)
    files = [folder / f"node{number}.json" for number in range(1, NODES + 1)]
    if folder.exists() and not folder.is_dir():
        raise Refused("bad_usage", f"{folder} is not a folder.", "Name a folder for the nodes' files first.")
    if taken := next((file for file in files if file.exists()), None):
        raise Refused("file_exists", f"{taken} exists, and holds a cluster's keys.", "Name another folder.")
    if backup and person:
        raise Refused("bad_usage", "The backup says who the people are.", "Leave out --person.")
    if backup:
        from nightcrew._hub.backups.restore import verify

        verified = verify(backup, Home.current())
        hub, seed = verified.hub, verified.header.credentials.seed
        logins = verified.state.logins(int(time.time() * 1000))
    else:
        hub, seed = new_hub_settings("node1", person)
        logins = {hub.founder.host: hub.founder.nkey}
    name = f"nightcrew-{os.urandom(4).hex()}"
    for number, (file, node) in enumerate(zip(files, nodes, strict=True), 1):
        cluster = Cluster(name, nodes, number, seed, awaits_restore=backup is not None)
        settings = replace(
            hub, listen=_listen_address(node), metrics=DEFAULT_METRICS, advertise=None, broker="", cluster=cluster
        )
        write_json(file, _NodeFile(settings, logins))
    return files


def _parse_nodes(address_texts: list[str]) -> list[Address]:
    nodes = [Address.of_hub(text.lower()) for text in address_texts]
    if len(nodes) != NODES:
        hint = "Give three machines, as in: nightcrew cluster init keys/ a.lan b.lan c.lan"
        raise Refused("bad_usage", f"A cluster has {NODES} nodes, and that is {len(nodes)}.", hint)
    used = {(node.host, node.port + step) for node in nodes for step in (0, 1)}
    if len(used) < 2 * NODES or not all(0 < node.port < 65535 for node in nodes):
        hint = "Each node uses its port and the next. On one machine, give ports such as 4747, 4749 and 4751."
        raise Refused("bad_usage", "The nodes' addresses clash, or a port is out of range.", hint)
    if any(node.local != node for node in nodes) or len({node.is_loopback for node in nodes}) > 1:
        raise Refused("bad_usage", "The nodes could not reach each other there.", "Give each machine's own address.")
    return nodes


def _listen_address(node: Address) -> Address:
    """A machine's own name often stands for loopback on that machine, so a named node listens everywhere."""
    try:
        ip_address(node.host)
    except ValueError:
        return Address("127.0.0.1" if node.is_loopback else "0.0.0.0", node.port)
    return node


def become_node(home: Home, path: Path) -> bool:
    """Set this home up from a node's file. Returns False if it already was: the file may be given at every start."""
    hint = "Give one of the files that `nightcrew cluster init` wrote."
    given = None if path.is_dir() else read_json(path, _NodeFile, hint)
    if given is None or given.hub.cluster is None:
        raise Refused("bad_config", f"There is no node's file at {path}.", hint)
    hub, cluster = given.hub, given.hub.cluster
    credentials = home.credentials()
    elsewhere = "Or set NIGHTCREW_HOME to an empty folder."
    if before := load_settings(home):
        if before.cluster == cluster:
            return False
        hint = f"Back it up, run `nightcrew down` and move that folder aside. {elsewhere}"
        raise Refused("hub_exists", f"There is another hub, or another node, in {home.hub}.", hint)
    if credentials and credentials.ca != hub.ca:
        message = f"This machine is the host {credentials.host} of another hub."
        raise Refused("hub_exists", message, f"Run `nightcrew down` and move {home.root} aside. {elsewhere}")
    if cluster.me == 1 and not credentials:
        write_json(home.credentials_file, first_host_credentials(hub, cluster.founder_seed))
    config.admit(home, hub, given.logins)
    save_settings(home, replace(hub, seat=new_coordinator_id(f"node{cluster.me}")))
    return True
