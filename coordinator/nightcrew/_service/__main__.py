"""The coordinator of this machine's own hub or node, as the supervisor starts it."""

import logging

import uvloop

from nightcrew._core.hub.hosts import HubState
from nightcrew._host.daemons import Daemon
from nightcrew._host.home import Home
from nightcrew._host.hub_settings import load_settings
from nightcrew._host.releases import record_process_release
from nightcrew._hub import config, revocations
from nightcrew._hub.access import HubAccess
from nightcrew._hub.addresses import advertised
from nightcrew._hub.backups.upgrade import adopt_data
from nightcrew._hub.watchdog import Watchdog
from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew._service.disk_space import DiskSpaceGuard
from nightcrew._service.process import serve

_log = logging.getLogger("nightcrew")


async def main(home: Home) -> None:
    hub = load_settings(home)
    assert hub, "`nightcrew up` writes the hub's settings first."
    record_process_release(home, "coordinator")
    try:
        await adopt_data(home, _log.info)  # A reboot or a crash may start a new release before any `up` does.
    except Refused as refusal:
        raise SystemExit(f"{refusal.message} {refusal.hint}") from None
    access = HubAccess.of(hub)
    found_hub = c.FoundHub(hub.founder.host, hub.founder.person, hub.founder.nkey)
    if hub.cluster:  # Each node has a coordinator, so none need reach further than its own.
        access.urls = access.urls[:1]

    def admit(state: HubState, logins: dict[str, str]) -> None:
        revocations.remember(home, state)
        config.admit(home, hub, logins)

    await serve(
        access,
        hub.seat,
        home.hub / "history",
        hub.metrics,
        lambda: advertised(load_settings(home) or hub),
        watchdog=Watchdog(Daemon(home, "broker"), f"node{hub.cluster.me}") if hub.cluster else None,
        # An external broker's disk is on another machine.
        check_disk_space=(lambda: None) if hub.external else DiskSpaceGuard(home.hub / "store").check,
        found_hub=None if hub.cluster and hub.cluster.awaits_restore else found_hub,
        admit=admit,
        notes_folder=home.hub,
    )


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    uvloop.run(main(Home.current()))
