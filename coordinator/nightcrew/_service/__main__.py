"""The coordinator of this machine's own hub, as the supervisor starts it."""

import asyncio
import contextlib
import gc
import itertools
import logging
import signal

import uvloop

from nightcrew._connection import Login
from nightcrew._home import Home
from nightcrew._hub import config
from nightcrew._hub.addresses import advertised
from nightcrew._hub.settings import Address, load_settings
from nightcrew._hub.upgrade import adopt_data
from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew._release import announce
from nightcrew._service.coordinator import Coordinator
from nightcrew._service.room import Room
from nightcrew._tasks import run_together

_log = logging.getLogger("nightcrew")


async def _serve_metrics(coordinator: Coordinator, address: Address) -> None:
    """A port that is taken costs the metrics alone, and only for as long as it is."""
    for attempt in itertools.count():
        try:
            server = await asyncio.start_server(coordinator.metrics.serve_one, address.host, address.port)
        except OSError as error:
            if not attempt:
                _log.warning("Metrics are not served on %s: %s", address, error)
            await asyncio.sleep(1)
        else:
            with contextlib.closing(server):
                await asyncio.Future()


async def main(home: Home) -> None:
    hub = load_settings(home)
    assert hub, "`nightcrew up` writes the hub's settings first."
    announce(home, "coordinator")
    try:
        await adopt_data(home, _log.info)  # A reboot or a crash may start a new release before any `up` does.
    except Refused as refusal:
        raise SystemExit(f"{refusal.message} {refusal.hint}") from None

    coordinator = Coordinator(
        front=Login([hub.listen.local_url], hub.ca, hub.front_seed, config.COORDINATOR_INBOX),
        store=Login([hub.listen.local_url], hub.ca, hub.store_seed, config.COORDINATOR_INBOX),
        seat=hub.seat,
        folder=home.hub / "history",
        lack_of_room=Room(home.hub / "store").lack,
        founding=c.FoundHub(hub.founder.host, hub.founder.person, hub.founder.nkey),
        admit=lambda logins: config.admit(home, hub, logins),
        addresses=lambda: advertised(load_settings(home) or hub),
    )
    running = asyncio.create_task(run_together(_serve_metrics(coordinator, hub.metrics), coordinator.run()))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    gc.freeze()
    with contextlib.suppress(asyncio.CancelledError):
        await running


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    uvloop.run(main(Home.current()))
