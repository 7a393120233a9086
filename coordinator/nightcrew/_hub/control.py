"""`up` and `down`: make this machine a hub, start whatever is missing, and stop it all again."""

import asyncio
import contextlib
import fcntl
import getpass
import os
import socket
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from nightcrew._daemon import Daemon
from nightcrew._home import Credentials, Home, private_folder, write_json
from nightcrew._hub import keys
from nightcrew._hub.binary import find_broker
from nightcrew._hub.settings import Address, Founder, HubSettings, load_settings, save_settings
from nightcrew._hub.standing import bring_back
from nightcrew._hub.supervisor import stop_on_signals, supervise
from nightcrew._hub.upgrade import adopt_data
from nightcrew._link import Link
from nightcrew._protocol import commands as c
from nightcrew._protocol import names
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._release import announce, claim_data, data_release, of_other_releases, refuse_newer_data
from nightcrew._version import VERSION

if TYPE_CHECKING:
    from nightcrew._hub.restore import Restored

T = TypeVar("T")

_USUAL_LISTEN, _USUAL_METRICS = Address("127.0.0.1", 4747), Address("127.0.0.1", 9747)
_READY_PATIENCE_S = 60.0
_TAKEOVER_TRIES = 5
_HUB_PROCESSES = ("supervisor", "coordinator", "broker")  # in the order in which they are stopped

Say = Callable[[str], None]


class UpOptions(NamedTuple):
    """What is not given stays as it was."""

    listen: str | None = None
    advertise: str | None = None
    metrics: str | None = None
    person: str | None = None
    host: str | None = None
    backup: bool = True  # before an upgrade


class Running(msgspec.Struct):
    url: str
    metrics_url: str | None
    pids: dict[str, int | None]
    host: str
    person: str
    warnings: list[str]
    release: str = VERSION
    service: str | None = None


def up(home: Home, options: UpOptions, say: Say) -> Running:
    return start(home, *configure(home, options, say))


def start(home: Home, hub: HubSettings, warnings: list[str]) -> Running:
    bring_back(home)
    return _await_ready(home, hub, warnings)


def run_in_foreground(home: Home, options: UpOptions, say: Say, ready: Callable[[Running], None]) -> None:
    """Be the supervisor, in place of any that is in the background, until interrupted."""
    supervisor = Daemon(home, "supervisor")
    refuse_newer_data(home)
    for _ in range(_TAKEOVER_TRIES):  # Any command may start another in the gap.
        supervisor.stop()
        if supervisor.become():
            break
    else:
        raise Refused("busy", "Something else keeps starting the hub.", "Run `nightcrew down`, and try again.")
    announce(home, "supervisor")
    hub, warnings = configure(home, options, say)
    stop = stop_on_signals()
    thread = threading.Thread(target=supervise, args=(home, stop))
    thread.start()
    try:
        ready(_await_ready(home, hub, warnings))
        thread.join()
    finally:
        stop.set()
        thread.join()


def down(home: Home) -> list[str]:
    if home.hub.exists():
        home.stopped_marker.touch()
    daemons = [Daemon(home, name) for name in ("adapter", *_HUB_PROCESSES, "archiver")] if home.run.exists() else []
    running = [daemon.name for daemon in daemons if daemon.running()]
    for daemon in daemons:
        daemon.stop()
    return running


def restore(home: Home, path: Path, options: UpOptions, say: Say) -> "Restored":
    """Leaves the hub stopped."""
    from nightcrew._hub.restore import install, refuse_occupied, verify

    refuse_occupied(home)
    verified = verify(path)
    refuse_occupied(home, verified.header.credentials)
    hub = verified.hub
    hub.listen = hub.listen if options.listen is None else _choose(options.listen, None, hub.listen)
    hub.metrics = hub.metrics if options.metrics is None else _choose(options.metrics, None, hub.metrics)
    if options.advertise is not None:
        hub.advertise = Address.parse(options.advertise, hub.listen)
    if why := _cannot_listen(hub.listen):
        hint = "Stop the old hub if it is running, or choose another address with --listen."
        raise Refused("address_in_use", f"The hub cannot listen on {hub.listen}: {why}.", hint)
    hub.broker = str(find_broker(say))
    with _turn(home):
        refuse_occupied(home, verified.header.credentials)
        return _in_own_loop(install(home, path, verified, say))


@contextlib.contextmanager
def _turn(home: Home) -> Iterator[None]:
    private_folder(home.run)
    with (home.run / "up.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # Two at once would make two CAs.
        yield


def _in_own_loop(work: Coroutine[Any, Any, T]) -> T:
    """The caller may have an event loop of its own. One that has none can be interrupted."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)


def configure(home: Home, options: UpOptions, say: Say) -> tuple[HubSettings, list[str]]:
    """Everything short of starting the hub. What runs with another address or release is stopped."""
    with _turn(home):
        if home.restored_credentials.exists():
            home.restored_credentials.replace(home.credentials_file)
        if load_settings(home):
            _in_own_loop(adopt_data(home, say, backup=options.backup))
        configured = _configure_alone(home, options, say)
        if not data_release(home):
            claim_data(home)
        if outdated := of_other_releases(home):
            say(f"Restarting on nightcrew {VERSION}: {', '.join(outdated)}.")
        for name in outdated:
            Daemon(home, name).stop()
        return configured


def _configure_alone(home: Home, options: UpOptions, say: Say) -> tuple[HubSettings, list[str]]:
    before, credentials = load_settings(home), home.credentials()
    if before is None and credentials and not home.hub.exists():
        raise Refused(
            "forbidden",
            f"This machine is the host {credentials.host} of the hub at {credentials.urls[0]}.",
            "Run `nightcrew up` on that hub's machine, or set NIGHTCREW_HOME to start a separate hub here.",
        )
    broker = str(find_broker(say))
    listen = _choose(options.listen, before.listen if before else None, _USUAL_LISTEN)
    metrics = _choose(options.metrics, before.metrics if before else None, _USUAL_METRICS)
    unmoved = before and listen.port == before.listen.port
    if why := _taken_by_another(listen, Daemon(home, "broker")) if unmoved else _cannot_listen(listen):
        raise Refused("address_in_use", f"The hub cannot listen on {listen}: {why}.", "Choose another with --listen.")
    if before is None:
        hub, credentials = _found(options, broker, listen, metrics)
    else:
        _refuse_renaming(before.founder, options)
        hub = replace(before, listen=listen, metrics=metrics, broker=broker)
    if options.advertise is not None:
        hub.advertise = Address.parse(options.advertise, listen)
    if credentials is None:
        raise Refused("bad_config", f"{home.credentials_file} is missing.", "Restore it from a backup.")
    home.hub.mkdir(mode=0o700, exist_ok=True)
    write_json(home.credentials_file, replace(credentials, urls=[listen.local_url]))
    save_settings(home, hub)
    if before and (listen, metrics, broker) != (before.listen, before.metrics, before.broker):
        for name in ("broker", "coordinator"):
            Daemon(home, name).stop()
    home.stopped_marker.unlink(missing_ok=True)
    why = _taken_by_another(metrics, Daemon(home, "coordinator"))
    return hub, [f"Metrics cannot be served on {metrics}: {why}. Choose another with --metrics."] if why else []


def _found(options: UpOptions, broker: str, listen: Address, metrics: Address) -> tuple[HubSettings, Credentials]:
    host = names.name(options.host or names.suggested(socket.gethostname().split(".")[0], "hub"), "host name")
    person = names.member_name(options.person or names.suggested(_login(), "me"))
    (ca, ca_key), seed = keys.new_authority(), keys.new_seed()
    hub = HubSettings(
        listen=listen,
        metrics=metrics,
        broker=broker,
        seat=f"{host}-{os.urandom(4).hex()}",
        founder=Founder(host, person, keys.public_key(seed)),
        ca=ca,
        ca_key=ca_key,
        front_seed=keys.new_seed(),
        store_seed=keys.new_seed(),
    )
    return hub, Credentials(host, person, [], ca, seed)


def _login() -> str:
    try:
        return getpass.getuser().replace(names.SYSTEM, "me")
    except (KeyError, OSError):  # A container's user may have no name.
        return ""


def _refuse_renaming(founder: Founder, options: UpOptions) -> None:
    for flag, given, kept in (("--person", options.person, founder.person), ("--host", options.host, founder.host)):
        if given is not None and given.lower() != kept:
            message = f"This hub was started with {flag} {kept}, and its history has that name."
            raise Refused("forbidden", message, f"Leave out {flag}.")


def _choose(given: str | None, kept: Address | None, usual: Address) -> Address:
    """Port 0 picks a free one and keeps it. So does the usual port, if something else has it."""
    address = Address.parse(given, kept or usual) if given is not None else kept or usual
    if address.port == 0 and kept:
        return Address(address.host, kept.port)
    if address.port == 0 or (given is None and kept is None and _cannot_listen(address)):
        try:
            with _bound(Address(address.host, 0)) as probe:
                return Address(address.host, probe.getsockname()[1])
        except OSError:
            pass  # The host is at fault, and the caller's own check will say how.
    return address


def _bound(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    return socket.create_server((address.host, address.port), family=family)


def _cannot_listen(address: Address) -> str | None:
    try:
        _bound(address).close()
    except OSError as error:
        return str(error.strerror).partition(" (")[0].lower()
    return None


def _taken_by_another(address: Address, owner: Daemon) -> str | None:
    """The owner is looked for again afterwards, since another `up` may be starting it at this moment."""
    why = None if owner.running() else _cannot_listen(address)
    return None if owner.running() else why


def _await_ready(home: Home, hub: HubSettings, warnings: list[str]) -> Running:
    _in_own_loop(_ask_until_answered(home))
    return Running(
        url=f"tls://{hub.advertise or hub.listen.local}",
        metrics_url=None if warnings else f"http://{hub.metrics.local}/metrics",
        pids={name: Daemon(home, name).pid() for name in reversed(_HUB_PROCESSES)},
        host=hub.founder.host,
        person=hub.founder.person,
        warnings=warnings,
    )


async def _ask_until_answered(home: Home) -> None:
    link, deadline = Link(home), time.monotonic() + _READY_PATIENCE_S
    failing = {name: set[int]() for name in _HUB_PROCESSES}
    said = {name: Daemon(home, name).log_size() for name in _HUB_PROCESSES}
    try:
        while time.monotonic() < deadline and all(len(pids) < 4 for pids in failing.values()):
            try:
                await link.call(names.DEFAULT_TEAM, c.ListTeams(), patience_s=1)
            except Unreachable:
                for name, pids in failing.items():
                    daemon = Daemon(home, name)
                    if daemon.log_size() != said[name]:  # One that has said nothing may only be slow to start.
                        pids.add(daemon.pid() or -len(pids))
            else:
                return
    finally:
        await link.close()
    culprit = max(failing, key=lambda name: len(failing[name]))
    raise Unreachable(
        f"The hub did not start. {Daemon(home, culprit).last_words()}", "Mend that, and run `nightcrew up`."
    )
