"""Keeps the broker and the coordinator running. A process that outlived an earlier supervisor is left to run."""

import logging
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from nightcrew._host.daemons import Daemon, python_module
from nightcrew._host.home import Home
from nightcrew._host.hub_settings import HubSettings, load_settings, save_settings
from nightcrew._host.logs import TIDY_EVERY_S, tidy_logs
from nightcrew._host.releases import record_process_release
from nightcrew._hub import config, seals
from nightcrew._hub.archives import ARCHIVER, archives_file
from nightcrew._hub.backups import shelf
from nightcrew._hub.binary import find_broker
from nightcrew._hub.reloader import Reloader
from nightcrew._protocol.refusals import Refused

_POLL_EVERY_S = 0.2
_IDLE_POLL_S = 2.0  # the interval while every process is this one's child, whose exit wakes it at once
_STABLE_S = 10.0  # A process that has lived this long was not failing to start.
_QUICK_RESTARTS = 10
_SLOW_RESTART_S = 3.0
_CERTIFICATE_EVERY_S = 3600.0
_BACKUP_PAUSE_S = 30.0  # even if the disk is too full for a backup to record that it was tried
_log = logging.getLogger("nightcrew")


class _Child:
    def __init__(self, daemon: Daemon, command: Callable[[], list[str]], ended: threading.Event) -> None:
        self.daemon, self._command, self._ended = daemon, command, ended
        self.process: subprocess.Popen[bytes] | None = None
        self._started_at, self._early_deaths = 0.0, 0

    @property
    def is_live_child(self) -> bool:
        return self.process is not None and self.process.returncode is None

    def keep_running(self) -> None:
        if self.is_live_child or self.daemon.running():
            return
        lived_s = time.monotonic() - self._started_at
        if self._early_deaths >= _QUICK_RESTARTS and lived_s < _SLOW_RESTART_S:
            return
        killed = self.process and self.process.returncode == -signal.SIGKILL
        if lived_s < _STABLE_S and not killed:
            self._early_deaths += 1
        else:
            self._early_deaths = 0
        _log.info("Starting the %s.", self.daemon.name)
        self.process, self._started_at = self.daemon.start(self._command()), time.monotonic()
        if self.process:
            _set_after(self.process.wait, self._ended)


class _Backups:
    """Starts a backup whenever one is due."""

    def __init__(self, home: Home) -> None:
        self._home, self.daemon = home, Daemon(home, "backup")
        self._since = time.monotonic()
        self._not_before = 0.0

    def start_if_due(self) -> None:
        now = time.monotonic()
        if now >= self._not_before and shelf.is_due(shelf.last_attempt(self._home), time.time(), now - self._since):
            self._not_before = now + _BACKUP_PAUSE_S
            if process := self.daemon.start(python_module("nightcrew._hub.backups.scheduled")):
                threading.Thread(target=process.wait, daemon=True).start()


def _set_after(wait: Callable[[], object], event: threading.Event) -> None:
    def relay() -> None:
        wait()
        event.set()

    threading.Thread(target=relay, daemon=True).start()


def _settings(home: Home) -> HubSettings:
    hub = load_settings(home)
    assert hub, "`nightcrew up` writes the hub's settings first."
    return hub


def _broker_command(home: Home) -> list[str]:
    hub = _settings(home)
    if not Path(hub.broker).exists():
        hub.broker = str(find_broker(_log.info))
        save_settings(home, hub)
    config.prepare(home, hub)
    seals.before_start(home)
    return [hub.broker, "--config", str(config.broker_file(home))]


def supervise(home: Home, stop: threading.Event) -> None:
    wake = threading.Event()
    _set_after(stop.wait, wake)
    broker = _Child(Daemon(home, "broker"), lambda: _broker_command(home), wake)
    coordinator = _Child(Daemon(home, "coordinator"), lambda: python_module("nightcrew._service"), wake)
    archiver = _Child(Daemon(home, "archiver"), lambda: python_module(ARCHIVER), wake)
    external = _settings(home).external
    reloader = Reloader(home, external) if external else None
    seal_keeper, backups = seals.SealKeeper(home), _Backups(home)
    certificate_checked_at = time.time()
    tidied_at = 0.0
    # The marker stops a supervisor that some command was starting while `down` ran.
    while not stop.is_set() and (home.hub / "hub.json").exists() and not home.stopped_marker.exists():
        try:
            if reloader:
                reloader.reload_if_changed()
            else:
                broker.keep_running()
            coordinator.keep_running()
            if not external and broker.daemon.pid() and seal_keeper.finds_damage():
                _log.error("A log's files are damaged. Restarting the broker without them.")
                broker.daemon.stop()
                continue
            if external or broker.daemon.pid():
                backups.start_if_due()
            if archives_file(home).exists():
                archiver.keep_running()
            if abs(time.time() - tidied_at) > TIDY_EVERY_S:
                tidied_at = time.time()
                tidy_logs(home)
            if abs(time.time() - certificate_checked_at) > _CERTIFICATE_EVERY_S:
                certificate_checked_at = time.time()
                if config.renew_certificate(home, _settings(home)):
                    broker.daemon.signal(signal.SIGHUP)
        except (OSError, Refused):  # A full disk, say. What is running should go on.
            _log.exception("Something could not be started.")
            stop.wait(_SLOW_RESTART_S)
        archiver_is_wanted = archives_file(home).exists()
        if broker.is_live_child and coordinator.is_live_child and (archiver.is_live_child or not archiver_is_wanted):
            wake.wait(_IDLE_POLL_S)
            wake.clear()
        else:
            stop.wait(_POLL_EVERY_S)
    if home.run.exists():
        backups.daemon.stop()
    for child in (archiver, coordinator, broker):
        if home.run.exists():
            child.daemon.stop()
        elif child.process:  # The home was deleted, and its locks with it.
            child.process.kill()
    seals.seal_all(home)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    record_process_release(Home.current(), "supervisor")
    supervise(Home.current(), stop_on_signals())
