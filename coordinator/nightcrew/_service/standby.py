"""A coordinator and nothing else, on any machine: it follows the logs, and serves when the active coordinator stops."""

import os
from collections.abc import Callable
from pathlib import Path

import uvloop
from msgspec import Struct
from msgspec.structs import replace

from nightcrew._host.daemons import Daemon
from nightcrew._host.home import Home, read_json, write_file, write_json
from nightcrew._host.hub_settings import Address, load_settings
from nightcrew._hub.access import HubAccess
from nightcrew._hub.addresses import advertised
from nightcrew._hub.new_hub import new_coordinator_id
from nightcrew._hub.ports import DEFAULT_METRICS, cannot_listen, choose_address
from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew._service.process import serve

_EXPORT_HINT = "Run `nightcrew serve --export FILE` on the hub's machine, and give that file here with --keys."


class StandbyInfo(Struct):
    urls: list[str]
    metrics_url: str
    pid: int


def _access_from_home(home: Home) -> tuple[HubAccess, views.Addresses]:
    hub = load_settings(home)
    if hub is None:
        raise Refused("no_hub", f"There is no hub in {home.root}, and a standby needs its keys.", _EXPORT_HINT)
    return HubAccess.of(hub), advertised(hub)


def _access_from_file(path: Path) -> tuple[HubAccess, views.Addresses]:
    access = None if path.is_dir() else read_json(path, HubAccess, _EXPORT_HINT)
    if access is None:
        raise Refused("bad_config", f"There is no file {path}.", _EXPORT_HINT)
    return access, views.Addresses(access.urls, all(Address.of_hub(url).is_loopback for url in access.urls))


def export(home: Home, path: Path) -> views.Addresses:
    access, addresses = _access_from_home(home)
    if path.exists():
        raise Refused("file_exists", f"{path} exists.", "Name another file.")
    write_json(path, replace(access, urls=addresses.urls))
    return addresses


def stand_by(
    home: Home,
    keys: Path | None,
    urls: list[str],
    metrics: str | None,
    say: Callable[[str], None],
    ready: Callable[[StandbyInfo], None],
) -> None:
    """Run until a signal stops the process."""
    access, addresses = _access_from_file(keys) if keys else _access_from_home(home)
    if urls:
        default_port = Address.of_hub(access.urls[0]).port
        access.urls = [Address.of_hub(url, default_port).url for url in urls]
    if not Daemon(home, "standby").register_this_process():
        raise Refused("busy", "A standby is running in this home already.", "For one more, set NIGHTCREW_HOME.")
    address = choose_address(metrics, None, DEFAULT_METRICS)
    if why := cannot_listen(address):
        raise Refused("address_in_use", f"Metrics cannot be served on {address}: {why}.", "Give another --metrics.")
    folder = home.root / "standby"
    id_file = folder / "seat"
    if not (id_file.exists() and id_file.read_text()):
        write_file(id_file, new_coordinator_id("standby").encode())

    async def run() -> None:
        await access.check(say)
        info = StandbyInfo(access.urls, f"http://{address.local}/metrics", os.getpid())
        coordinator_id = id_file.read_text()
        await serve(access, coordinator_id, folder / "history", address, lambda: addresses, started=lambda: ready(info))

    uvloop.run(run())
