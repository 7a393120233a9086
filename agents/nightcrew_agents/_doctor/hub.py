"""Checks of the way to the hub: credentials, the hub itself, its broker, and this machine's adapter."""

import os
import re
import shlex
import ssl
from collections.abc import Iterator

import msgspec
import psutil

from nightcrew._daemon import Daemon
from nightcrew._home import Home
from nightcrew._hub import keys
from nightcrew._hub.binary import MIN_VERSION
from nightcrew._hub.config import broker_file
from nightcrew._hub.standing import check_standing
from nightcrew._link import Link
from nightcrew._protocol import commands as c
from nightcrew._protocol import names
from nightcrew._protocol.refusals import Unreachable
from nightcrew._protocol.wire import encode
from nightcrew._version import VERSION
from nightcrew_agents._adapter.door import connect
from nightcrew_agents._adapter.wire import Ask, Who
from nightcrew_agents._doctor.finding import Finding, HubAnswer, Scene

_PATIENCE_S = 3.0
_RESTART = "Run `nightcrew down` and then `nightcrew up`."


async def ask_hub(home: Home) -> HubAnswer:
    """Straight, so that a broken adapter is not taken for a broken hub."""
    check_standing(home)
    if home.hub.exists() and not Daemon(home, "supervisor").running():
        raise Unreachable("The hub is not running.", "Start it with `nightcrew up`.")
    link = Link(home)
    try:
        teams = await link.call(names.DEFAULT_TEAM, c.ListTeams(), patience_s=_PATIENCE_S)
        found = link.connection.client.connected_server_version
        version = (found.major, found.minor, found.patch)
        return HubAnswer(link.connection.url, version, [team.name for team in teams])
    finally:
        await link.close()


def credentials(scene: Scene) -> Iterator[Finding]:
    file, mine = scene.home.credentials_file, scene.home.credentials()
    if mine is None:
        fix = "Run `nightcrew up` to make a hub here, or `nightcrew join TOKEN` with an invitation to one."
        yield Finding("credentials", "fail", f"There is no {file}.", fix)
        return
    try:
        ssl.create_default_context(cadata=mine.ca)
        keys.public_key(mine.seed)
    except Exception:
        fix = "Restore the file from a backup, or join again with a new invitation."
        yield Finding("credentials", "fail", f"The key or the certificate in {file} is damaged.", fix)
        return
    if file.stat().st_mode & 0o077:
        yield Finding("credentials", "fail", f"Others may read {file}.", f"Run `chmod 600 {shlex.quote(str(file))}`.")
    else:
        yield Finding("credentials", "ok", f"You are {mine.person}, on {mine.host}.")


def hub(scene: Scene) -> Iterator[Finding]:
    yield Finding("hub", "ok", f"It answers at {scene.hub.result().url}.")


def broker_version(scene: Scene) -> Iterator[Finding]:
    if scene.hub_answers:
        version = scene.hub.result().broker_version
        found, wanted = (".".join(map(str, numbers)) for numbers in (version, MIN_VERSION))
        if version < MIN_VERSION:
            fix = f"Install nats-server {wanted} or later on the hub's machine, and restart the hub."
            yield Finding("broker_version", "fail", f"nats-server {found} is too old.", fix)
        else:
            yield Finding("broker_version", "ok", f"nats-server {found}.")


def broker_sync(scene: Scene) -> Iterator[Finding]:
    """The broker tells this to none of its accounts, and reads it only as it starts. So the file must be the older."""
    pid = Daemon(scene.home, "broker").pid() if scene.home.hub.exists() else None
    if pid is None:
        return
    file = broker_file(scene.home)
    setting = re.findall(r"""^[^#\n]*\bsync_interval[\s:=]+["']?(\w+)""", file.read_text(), re.MULTILINE)
    if setting[-1:] != ["always"]:
        message = f"{file} lacks `sync_interval: always`, so a power cut could lose what was acknowledged."
        yield Finding("broker_sync", "fail", message, _RESTART)
    elif file.stat().st_mtime > psutil.Process(pid).create_time() + 2:  # A start time can be a second early.
        yield Finding("broker_sync", "warn", f"{file} has changed since the broker read it.", _RESTART)
    else:
        yield Finding("broker_sync", "ok", "Every write is on disk before it is acknowledged.")


def adapter(scene: Scene) -> Iterator[Finding]:
    """It is started if need be, as any command would start it."""
    if not scene.hub_answers:
        return
    ask = Ask(VERSION, "call", names.DEFAULT_TEAM, Who(os.getpid(), "/", None, None, None, {}))
    ask.op, ask.args = c.ListTeams.op, msgspec.Raw(encode(c.ListTeams()))
    with connect(scene.home) as line:
        line.settimeout(_PATIENCE_S)
        try:
            line.sendall(encode(ask) + b"\n")
            answered = bool(line.recv(1))
        except OSError:
            answered = False
    if answered:
        yield Finding("adapter", "ok", "It answers.")
    else:
        fix = f"Run `kill -9 {Daemon(scene.home, 'adapter').pid()}`. The next command starts another."
        yield Finding("adapter", "fail", f"It does not answer. Its log is {scene.home.log_file('adapter')}.", fix)
