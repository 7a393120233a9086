"""Checks of how the hub is operated: releases that differ, its service, its disk and its backups."""

import asyncio
import shutil
import time
from collections.abc import Iterator

from nightcrew._host.daemons import Daemon
from nightcrew._host.home import Home
from nightcrew._host.hub_settings import load_settings
from nightcrew._host.releases import is_newer, processes_of_other_releases, refuse_newer_data
from nightcrew._hub.backups import shelf
from nightcrew._protocol import commands as c, limits, names
from nightcrew._protocol.times import roughly
from nightcrew._transport.link import Link
from nightcrew._version import VERSION
from nightcrew_agents._setup.doctor.finding import CheckContext, Finding
from nightcrew_agents._setup.services import installed_service
from nightcrew_agents._setup.startup import HUB_SERVICE, service_is_supervising

_TIMEOUT_S = 3.0
_MB = 1024 * limits.KB
_WARN_BELOW_BYTES = 256 * _MB
_BACKUP_OLD_S = 2 * 24 * 3600


async def _hub_release(home: Home) -> str:
    link = Link(home)
    try:
        return await link.call(names.DEFAULT_TEAM, c.ShowRelease(), patience_s=_TIMEOUT_S)
    finally:
        await link.close()


def release(context: CheckContext) -> Iterator[Finding]:
    refuse_newer_data(context.home)
    if not context.hub_answers:
        return
    hub = asyncio.run(_hub_release(context.home))
    if others := processes_of_other_releases(context.home):
        running = ", ".join(f"the {process} runs {found}" for process, found in others.items())
        yield Finding("release", "warn", f"nightcrew {VERSION} is installed, but {running}.", "Run `nightcrew up`.")
    elif hub != VERSION:
        fix = f"Upgrade {'this machine' if is_newer(hub) else 'the hub'}, and run `nightcrew up` on it."
        yield Finding("release", "warn", f"The hub runs nightcrew {hub}, and this machine {VERSION}.", fix)
    else:
        yield Finding("release", "ok", f"The hub and this machine run nightcrew {VERSION}.")


def service(context: CheckContext) -> Iterator[Finding]:
    installed = installed_service(context.home, HUB_SERVICE)
    if installed and service_is_supervising(context.home):
        yield Finding("service", "ok", f"The hub runs as {installed.name}.")
    elif installed:
        yield Finding("service", "warn", f"{installed.name} is not running the hub.", "Run `nightcrew up`.")
    elif context.home.hub.exists():
        message = "There is none, so after a reboot the hub waits for a command here. `up --service` installs one."
        yield Finding("service", "ok", message)


def backups(context: CheckContext) -> Iterator[Finding]:
    home = context.home
    if (hub := load_settings(home)) is None:
        return
    made, attempt = shelf.scheduled(home, hub.ca), shelf.last_attempt(home)
    age_s = time.time() - made[0].stat().st_mtime if made else 0
    last = f"The last good backup is {roughly(age_s * 1000)} old: {made[0]}." if made else "There is no backup yet."
    if attempt and attempt.error and not Daemon(home, "backup").running():
        fix = f"Mend that; the hub tries again by itself. {home.log_file('backup')} has each try."
        yield Finding("backups", "warn", f"{last} The latest try failed. {attempt.error}", fix)
    elif attempt and attempt.flaws:
        yield Finding("backups", "warn", f"{last} {attempt.flaws}", "Run `nightcrew repair`.")
    elif age_s > _BACKUP_OLD_S:
        yield Finding("backups", "warn", last, "Run `nightcrew up`. A hub that is running makes them by itself.")
    elif made:
        yield Finding("backups", "ok", last)
    else:
        first = f"The hub makes its first after running for {roughly(shelf.FIRST_AFTER_S * 1000)}."
        yield Finding("backups", "ok", f"{last} {first}")


def disk(context: CheckContext) -> Iterator[Finding]:
    store = context.home.hub / "store"
    if not store.exists():
        return
    free = shutil.disk_usage(store).free
    fix = f"Free some space on the disk that has {store}."
    message = f"The hub's disk has {free // _MB:,} MB free"
    if free < limits.DISK_FREE_BYTES_MIN:
        yield Finding("disk", "fail", f"{message}, so writes are refused.", fix)
    elif free < _WARN_BELOW_BYTES:
        yield Finding("disk", "warn", f"{message}, and writes stop at {limits.DISK_FREE_BYTES_MIN // _MB} MB.", fix)
    else:
        yield Finding("disk", "ok", f"{message}.")
