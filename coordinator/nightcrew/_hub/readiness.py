"""Waiting until a hub that has just been started serves, or saying why it does not."""

import asyncio
import time

from nightcrew._host.daemons import Daemon
from nightcrew._host.home import Home
from nightcrew._host.hub_settings import HubSettings
from nightcrew._hub.access import HubAccess
from nightcrew._protocol import commands as c, names, subjects
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.stopped import ListStoppedTeams, StoppedTeam
from nightcrew._transport.link import Link

HUB_PROCESSES = ("supervisor", "coordinator", "broker")  # in the order in which they are stopped
_PATIENCE_S = 60.0
_CRASH_LOOP_STARTS = 4
_ROUTES_S, _ELECTIONS_S = 2.0, 30.0


def _did_not_start(home: Home, process: str) -> Unreachable:
    message = f"The hub did not start. {Daemon(home, process).log_tail()}"
    return Unreachable(message, "Mend that, and run `nightcrew up`.")


async def stopped_teams(link: Link, patience_s: float) -> list[StoppedTeam]:
    try:
        return await link.call(names.DEFAULT_TEAM, ListStoppedTeams(), patience_s=patience_s)
    except Refused as refusal:
        if refusal.code == "unsupported":  # A hub of release 0.1.0 does not say.
            return []
        raise


async def await_answer(home: Home) -> list[str]:
    """Wait for the coordinator's first answer, and return a warning for each team that is stopped.

    Gives up early if one of the hub's processes keeps restarting.
    """
    link = Link(home)
    deadline = time.monotonic() + _PATIENCE_S
    pids_seen = {name: set[int]() for name in HUB_PROCESSES}
    log_sizes = {name: Daemon(home, name).log_size() for name in HUB_PROCESSES}
    try:
        while time.monotonic() < deadline and all(len(pids) < _CRASH_LOOP_STARTS for pids in pids_seen.values()):
            try:
                await link.call(names.DEFAULT_TEAM, c.ListTeams(), patience_s=1)
                stopped = await stopped_teams(link, _PATIENCE_S)
            except Unreachable:
                for name, pids in pids_seen.items():
                    daemon = Daemon(home, name)
                    if daemon.log_size() != log_sizes[name]:  # A silent process may only be slow to start.
                        pids.add(daemon.pid() or -len(pids))  # A process that is found dead counts each time.
            else:
                return [f"{team.message} {team.hint}" for team in stopped]
    finally:
        await link.close()
    raise _did_not_start(home, max(pids_seen, key=lambda name: len(pids_seen[name])))


async def await_node(home: Home, hub: HubSettings) -> list[str]:
    """Returns warnings in place of waiting for the other nodes, which may not have been started yet."""
    assert hub.cluster
    access = HubAccess.of(hub)
    access.urls = access.urls[:1]
    async with access.monitor() as monitor:
        if not await monitor.connection.wait_until_up(_ELECTIONS_S):
            raise _did_not_start(home, "broker")
        started = time.monotonic()
        while True:
            brokers = await monitor.poll()
            waited_s = time.monotonic() - started
            streams = {stream.name.removeprefix("KV_") for stream in brokers.streams}
            if len(brokers.nodes) < brokers.nodes_wanted:
                if waited_s > _ROUTES_S:
                    return [f"{brokers.troubles()[0]} A new cluster needs all three, and from then on any two."]
            elif hub.cluster.awaits_restore and subjects.TERMS_BUCKET not in streams and waited_s > _ROUTES_S:
                return ["The cluster is waiting for its data. Run `nightcrew restore FILE` on one node."]
            elif brokers.healthy and subjects.log_stream(subjects.HUB) in streams:
                return await await_answer(home) if home.credentials() else []
            elif waited_s > _ELECTIONS_S:
                return brokers.troubles() or [f"No coordinator serves. {Daemon(home, 'coordinator').log_tail()}"]
            await asyncio.sleep(0.1)
