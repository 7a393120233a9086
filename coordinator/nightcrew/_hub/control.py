"""`up` and `down`: make this machine a hub, start whatever is missing, and stop it all again."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from nightcrew._host.daemons import Daemon, exclusive_lock
from nightcrew._host.home import Home, write_json
from nightcrew._host.hub_availability import restart_own_hub
from nightcrew._host.hub_settings import Address, HubSettings, load_settings, save_settings
from nightcrew._host.releases import (
    data_release,
    processes_of_other_releases,
    record_data_release,
    record_process_release,
    refuse_newer_data,
)
from nightcrew._hub import external
from nightcrew._hub.backups.upgrade import adopt_data
from nightcrew._hub.binary import find_broker
from nightcrew._hub.cluster import become_node
from nightcrew._hub.new_hub import first_host_credentials, new_hub_settings
from nightcrew._hub.ports import DEFAULT_LISTEN, DEFAULT_METRICS, cannot_listen, choose_address, taken_by_another
from nightcrew._hub.readiness import HUB_PROCESSES, await_answer, await_node
from nightcrew._hub.supervisor import stop_on_signals, supervise
from nightcrew._protocol.refusals import Refused
from nightcrew._version import VERSION

if TYPE_CHECKING:
    from nightcrew._hub.backups.restore import Restored

T = TypeVar("T")

_TAKEOVER_TRIES = 5
_STOPPED_BY_DOWN = ("adapter", "standby", *HUB_PROCESSES, "archiver", "backup")

Say = Callable[[str], None]


class UpOptions(NamedTuple):
    """A setting that is None stays as it was."""

    listen: str | None = None
    advertise: str | None = None
    metrics: str | None = None
    person: str | None = None
    host: str | None = None
    backup: bool = True  # before an upgrade
    node: Path | None = None  # the file that makes this machine a node of a cluster


class Warnings(NamedTuple):
    """What `configure` found wrong that does not keep the hub from starting."""

    external_broker: list[str]
    no_metrics: str | None  # set if the address for metrics is taken


class RunningHub(msgspec.Struct):
    url: str
    metrics_url: str | None
    pids: dict[str, int | None]
    host: str
    person: str
    warnings: list[str]
    release: str = VERSION
    service: str | None = None
    node: int | None = None


def up(home: Home, options: UpOptions, say: Say) -> RunningHub:
    return start(home, *configure(home, options, say))


def start(home: Home, hub: HubSettings, warnings: Warnings) -> RunningHub:
    restart_own_hub(home)
    return _await_ready(home, hub, warnings)


def run_in_foreground(home: Home, options: UpOptions, say: Say, ready: Callable[[RunningHub], None]) -> None:
    """Be the supervisor, in place of any that is in the background, until interrupted."""
    supervisor = Daemon(home, "supervisor")
    refuse_newer_data(home)
    for _ in range(_TAKEOVER_TRIES):  # Any command may start another supervisor between these two steps.
        supervisor.stop()
        if supervisor.register_this_process():
            break
    else:
        raise Refused("busy", "Something else keeps starting the hub.", "Run `nightcrew down`, and try again.")
    record_process_release(home, "supervisor")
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
    daemons = [Daemon(home, name) for name in _STOPPED_BY_DOWN] if home.run.exists() else []
    running = [daemon.name for daemon in daemons if daemon.running()]
    for daemon in daemons:
        daemon.stop()
    return running


def restore(home: Home, path: Path | None, options: UpOptions, say: Say) -> "Restored":
    """Leaves a new hub stopped. A cluster that was waiting for its data starts to serve.

    With no path, the last good backup in the home is used.
    """
    from nightcrew._hub.backups.restore import fill_cluster, install, last_good, refuse_occupied, verify

    node = load_settings(home)
    awaits_restore = bool(node and node.cluster and node.cluster.awaits_restore)
    if not awaits_restore:
        refuse_occupied(home)
    verified = verify(path, home) if path else last_good(home, say)
    if node and awaits_restore:
        return _in_own_loop(fill_cluster(home, node, verified, say))
    refuse_occupied(home, verified.header.credentials)
    hub = verified.hub
    if options.listen is not None:
        hub.listen = choose_address(options.listen, None, hub.listen)
    if options.metrics is not None:
        hub.metrics = choose_address(options.metrics, None, hub.metrics)
    if options.advertise is not None:
        hub.advertise = Address.parse(options.advertise, hub.listen)
    if why := cannot_listen(hub.listen):
        hint = "Stop the old hub if it is running, or choose another address with --listen."
        raise Refused("address_in_use", f"The hub cannot listen on {hub.listen}: {why}.", hint)
    hub.broker = str(find_broker(say))
    with exclusive_lock(home, "up"):
        refuse_occupied(home, verified.header.credentials)
        return _in_own_loop(install(home, verified, say))


def _in_own_loop(work: Coroutine[Any, Any, T]) -> T:
    """Use a thread only if the caller is running an event loop. Without the thread, Ctrl-C can interrupt the work."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)


def configure(home: Home, options: UpOptions, say: Say) -> tuple[HubSettings, Warnings]:
    """Do everything short of starting the hub. Processes that run with another address or release are stopped."""
    with exclusive_lock(home, "up"):  # Two `up`s at once would make two CAs.
        if home.restored_credentials.exists():
            home.restored_credentials.replace(home.credentials_file)
        if load_settings(home):
            _in_own_loop(adopt_data(home, say, backup=options.backup))
        configured = _update_settings(home, options, say)
        if not data_release(home):
            record_data_release(home)
        if outdated := processes_of_other_releases(home):
            say(f"Restarting on nightcrew {VERSION}: {', '.join(outdated)}.")
        for name in outdated:
            Daemon(home, name).stop()
        return configured


def _update_settings(home: Home, options: UpOptions, say: Say) -> tuple[HubSettings, Warnings]:
    is_new_node = bool(options.node and become_node(home, options.node))
    before, credentials = load_settings(home), home.credentials()
    broker_warnings = []
    if before is None and credentials and not home.hub.exists():
        raise Refused(
            "forbidden",
            f"This machine is the host {credentials.host} of the hub at {credentials.urls[0]}.",
            "Run `nightcrew up` on that hub's machine, or set NIGHTCREW_HOME to start a separate hub here.",
        )
    if before:
        _refuse_changes(before, options)
        hub = replace(before)
    else:
        hub, seed = new_hub_settings(options.host, options.person)
        credentials = first_host_credentials(hub, seed)
    if credentials is None and not hub.cluster:
        raise Refused("bad_config", f"{home.credentials_file} is missing.", "Restore it from a backup.")
    hub.metrics = choose_address(
        options.metrics, before.metrics if before and not is_new_node else None, DEFAULT_METRICS
    )
    if hub.external:
        broker_warnings = _in_own_loop(external.check(home, hub, say))
    else:
        hub.broker, hub.listen = str(find_broker(say)), _listen_address(home, before, options)
    if options.advertise is not None:
        hub.advertise = Address.parse(options.advertise, hub.listen)
    home.hub.mkdir(mode=0o700, exist_ok=True)
    if credentials:
        write_json(home.credentials_file, replace(credentials, urls=hub.urls))
    save_settings(home, hub)
    if before and (hub.listen, hub.metrics, hub.broker) != (before.listen, before.metrics, before.broker):
        for name in ("broker", "coordinator"):
            Daemon(home, name).stop()
    home.stopped_marker.unlink(missing_ok=True)
    no_metrics = None
    if why := taken_by_another(hub.metrics, Daemon(home, "coordinator")):
        no_metrics = f"Metrics cannot be served on {hub.metrics}: {why}. Choose another with --metrics."
    return hub, Warnings(broker_warnings, no_metrics)


def _listen_address(home: Home, before: HubSettings | None, options: UpOptions) -> Address:
    listen = choose_address(options.listen, before.listen if before else None, DEFAULT_LISTEN)
    same_port = before and listen.port == before.listen.port
    hint = "Choose another with --listen."
    needed = [listen]
    if before and before.cluster:
        needed.append(Address(listen.host, listen.port + 1))
        hint = "Check that this is the right node's file. Behind NAT or in a container, add --listen 0.0.0.0."
    for address in needed:
        why = taken_by_another(address, Daemon(home, "broker")) if same_port else cannot_listen(address)
        if why:
            raise Refused("address_in_use", f"The hub cannot listen on {address}: {why}.", hint)
    return listen


def _refuse_changes(hub: HubSettings, options: UpOptions) -> None:
    founder = hub.founder
    if hub.external and (options.listen or options.advertise):
        raise Refused("bad_usage", "This hub's broker is not nightcrew's own.", "Give its address with `serve --nats`.")
    if hub.cluster and options.advertise:
        raise Refused("bad_usage", "A node's address is the one given to `cluster init`.", "Leave out --advertise.")
    for flag, given, kept in (("--person", options.person, founder.person), ("--host", options.host, founder.host)):
        if given is not None and given.lower() != kept:
            message = f"This hub was started with {flag} {kept}, and its history has that name."
            raise Refused("forbidden", message, f"Leave out {flag}.")


def _await_ready(home: Home, hub: HubSettings, warnings: Warnings) -> RunningHub:
    lines = list(warnings.external_broker)
    if warnings.no_metrics:
        lines.append(warnings.no_metrics)
    lines += _in_own_loop(await_node(home, hub) if hub.cluster else await_answer(home))
    return RunningHub(
        url=hub.advertise.url if hub.advertise else hub.urls[0],
        metrics_url=None if warnings.no_metrics else f"http://{hub.metrics.local}/metrics",
        pids={name: Daemon(home, name).pid() for name in reversed(HUB_PROCESSES)},
        host=hub.founder.host,
        person=hub.founder.person,
        warnings=lines,
        node=hub.cluster.me if hub.cluster else None,
    )
