"""Checks of the way to the hub: credentials, the hub itself, its broker, and this machine's adapter."""

import asyncio
import os
import shlex
import ssl
from collections.abc import Iterator

import msgspec

from nightcrew._host.daemons import Daemon
from nightcrew._host.home import Home
from nightcrew._host.hub_availability import is_standby, require_hub
from nightcrew._host.hub_settings import is_node, load_settings
from nightcrew._hub import keys
from nightcrew._hub.access import HubAccess
from nightcrew._hub.readiness import stopped_teams
from nightcrew._protocol import commands as c, names
from nightcrew._protocol.brokers import ShowBrokers, old_version
from nightcrew._protocol.refusals import Unreachable
from nightcrew._protocol.wire import encode
from nightcrew._transport.link import Link
from nightcrew._version import VERSION
from nightcrew_agents._hub_client.adapter_client import connect
from nightcrew_agents._hub_client.adapter_wire import AdapterRequest, CallerInfo
from nightcrew_agents._setup.doctor.finding import CheckContext, Finding, HubAnswer

_TIMEOUT_S = 3.0


async def ask_hub(home: Home) -> HubAnswer:
    """Ask the hub directly, so that a broken adapter is not taken for a broken hub."""
    require_hub(home)
    if home.hub.exists() and not is_node(home) and not Daemon(home, "supervisor").running():
        raise Unreachable("The hub is not running.", "Start it with `nightcrew up`.")
    link = Link(home)
    try:
        teams = await link.call(names.DEFAULT_TEAM, c.ListTeams(), patience_s=_TIMEOUT_S)
        brokers = await link.call(names.DEFAULT_TEAM, ShowBrokers(), patience_s=_TIMEOUT_S)
        stopped = await stopped_teams(link, _TIMEOUT_S)
        return HubAnswer(link.connection.url, brokers, [team.name for team in teams], stopped)
    finally:
        await link.close()


def credentials(context: CheckContext) -> Iterator[Finding]:
    file = context.home.credentials_file
    saved = context.home.credentials()
    if saved is None and is_node(context.home):
        yield Finding("credentials", "ok", "This machine is a node of a cluster, and not one of its hosts.")
        return
    if saved is None and is_standby(context.home):
        yield Finding("credentials", "ok", "This machine is a standby of a hub, and not one of its hosts.")
        return
    if saved is None:
        fix = "Run `nightcrew up` to make a hub here, or `nightcrew join TOKEN` with an invitation to one."
        yield Finding("credentials", "fail", f"There is no {file}.", fix)
        return
    try:
        ssl.create_default_context(cadata=saved.ca)
        keys.public_key(saved.seed)
    except Exception:
        fix = "Restore the file from a backup, or join again with a new invitation."
        yield Finding("credentials", "fail", f"The key or the certificate in {file} is damaged.", fix)
        return
    if file.stat().st_mode & 0o077:
        yield Finding("credentials", "fail", f"Others may read {file}.", f"Run `chmod 600 {shlex.quote(str(file))}`.")
    else:
        yield Finding("credentials", "ok", f"You are {saved.person}, on {saved.host}.")


def hub(context: CheckContext) -> Iterator[Finding]:
    if context.home.credentials() or not (is_node(context.home) or is_standby(context.home)):
        yield Finding("hub", "ok", f"It answers at {context.hub.result().url}.")


def logs(context: CheckContext) -> Iterator[Finding]:
    if context.hub_answers and (stopped := context.hub.result().stopped):
        yield Finding("logs", "fail", " ".join(team.message for team in stopped), stopped[0].hint)
    elif is_node(context.home) and (damaged := sorted(context.home.hub.glob("kept/*/damaged-*"))):
        message = f"This node found its copy of a log damaged, and asked the others for it. The files are {damaged[0]}."
        yield Finding("logs", "warn", message, "Check this machine's disk, and then remove that folder.")
    elif context.hub_answers:
        yield Finding("logs", "ok", "The hub reports no stopped team.")


def node_or_standby(context: CheckContext) -> Iterator[Finding]:
    """The hub goes on without a node's coordinator or a standby, so nothing else would show that one is missing."""
    home = context.home
    if is_node(home) and Daemon(home, "coordinator").running():
        yield Finding("node", "ok", "This node's coordinator is running.")
    elif is_node(home):
        yield Finding("node", "fail", "This node's coordinator is not running.", "Run `nightcrew up`.")
    if is_standby(home) and Daemon(home, "standby").running():
        yield Finding("standby", "ok", "It is running.")
    elif is_standby(home):
        fix = f"Run `nightcrew serve` as before, or remove {home.root / 'standby'} if it is no longer wanted."
        yield Finding("standby", "warn", "This machine's standby is not running.", fix)


def broker(context: CheckContext) -> Iterator[Finding]:
    """With no quorum no coordinator answers, but a node can still ask the brokers itself."""
    settings = None if context.hub_answers else load_settings(context.home)
    if context.hub_answers:
        brokers = context.hub.result().brokers
    elif settings and settings.cluster:
        brokers = asyncio.run(HubAccess.of(settings).poll_brokers())
    else:
        return
    if too_old := next(filter(None, (old_version(node.name, node.version) for node in brokers.nodes)), None):
        yield Finding("broker_version", "fail", too_old.message, too_old.hint)
    elif brokers.nodes:
        versions = sorted({node.version for node in brokers.nodes})
        yield Finding("broker_version", "ok", f"nats-server {', '.join(versions)}.")
    if unsynced := next(filter(None, (node.unsynced() for node in brokers.nodes)), None):
        yield Finding("broker_sync", "fail", unsynced.message, unsynced.hint)
    elif brokers.nodes:
        yield Finding("broker_sync", "ok", "Every write is on disk before it is acknowledged.")
    if not brokers.healthy:
        fix = "Run `nightcrew up` on any node that is away. `nightcrew cluster status` shows each stream."
        yield Finding("replicas", "fail", " ".join(brokers.troubles()), fix)
    elif brokers.streams:
        yield Finding("replicas", "ok", f"All {len(brokers.streams)} streams have every copy up to date.")


def adapter(context: CheckContext) -> Iterator[Finding]:
    """The adapter is started if need be, as any command would start it."""
    if not context.hub_answers:
        return
    who, args = CallerInfo(os.getpid(), "/"), msgspec.Raw(encode(c.ListTeams()))
    request = AdapterRequest(VERSION, "call", names.DEFAULT_TEAM, who, c.ListTeams.op, args)
    with connect(context.home) as connection:
        connection.settimeout(_TIMEOUT_S)
        try:
            connection.sendall(encode(request) + b"\n")
            answered = bool(connection.recv(1))
        except OSError:
            answered = False
    if answered:
        yield Finding("adapter", "ok", "It answers.")
    else:
        fix = f"Run `kill -9 {Daemon(context.home, 'adapter').pid()}`. The next command starts another."
        yield Finding("adapter", "fail", f"It does not answer. Its log is {context.home.log_file('adapter')}.", fix)
