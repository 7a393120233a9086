"""The faults. One is applied at a time, and the next waits until the hub is whole and every agent has been served."""

import asyncio
import contextlib
import os
import signal
import time

from tests.faults.history import Fault
from tests.faults.hub import is_active
from tests.rigs.damage import blocks, cut, flip

_RIDE_OUT_S, _RECOVER_S = 30, 90
_CATCH_UP_S = 600  # A deposed leader can take minutes to undo what it alone had stored.
_SEALED_AFTER_S = 5
_TAKEOVERS = ("kill coordinator", "stop coordinator")

_FOR_ANY_HUB = [
    *("kill broker", "stop broker", "cut broker"),
    *("kill coordinator", "stop coordinator", "cut coordinator", "rival coordinator"),
    *("kill adapter", "stop adapter", "cut adapter", "deafen adapter"),
    *("damage log", "truncate log"),
]
# By the number of replicas. A kind's first word names its method in Nemesis, and the second its target.
KINDS = {
    1: _FOR_ANY_HUB,
    3: [*_FOR_ANY_HUB, "kill node", "split node", "split link", "kill quorum", "stop quorum", "split quorum"],
}


async def within(patience_s, condition):
    """Polls the condition until it holds or time runs out, and gives its last value."""
    deadline = time.monotonic() + patience_s
    while not (met := await condition()) and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    return met


class Nemesis:
    def __init__(self, network, hub, load, random):
        self._network = network
        self._hub = hub
        self._load = load
        self._random = random
        self._harmed = b""  # the contents of the file that was last damaged

    async def apply(self, kind):
        verb, what = kind.split()
        hosts = await self._targets(verb, what)
        lasts_s = self._random.uniform(0.5, 5)
        fault = Fault(kind, [host.name for host in hosts], time.monotonic())
        with contextlib.ExitStack() as undo:
            await getattr(self, f"_{verb}")(what, hosts, undo)
            fault.applied = time.monotonic()
            if kind in _TAKEOVERS and await within(_RIDE_OUT_S, lambda: self._hub.active(other_than=hosts[0])):
                fault.takeover_s = time.monotonic() - fault.began
            if self._can_be_ridden_out(fault, hosts):
                fault.unserved = not await within(_RIDE_OUT_S, lambda: self._served(fault.applied, other_than=hosts))
            await asyncio.sleep(fault.applied + lasts_s - time.monotonic())
            fault.lifted = time.monotonic()
        if what == "log":
            fault.unnoticed = not await within(_RECOVER_S, lambda: self._hub.mend_log(hosts[0], self._harmed))
        fault.stall = await self.await_recovery()
        fault.recovered = time.monotonic()
        return fault

    async def await_recovery(self):
        """Waits until the hub is healthy and every agent is served. Gives what did not recover, or None."""
        since = time.monotonic()
        trouble = None

        async def recovered():
            nonlocal trouble
            self._hub.restart_standby()
            waiting = self._load.waiting(since)
            trouble = f"{' '.join(waiting)} got no answer" if waiting else await self._hub.trouble()
            return not trouble

        if not await within(_RECOVER_S, recovered) and not self._load.waiting(since):
            await within(_CATCH_UP_S - _RECOVER_S, recovered)
        return trouble or None

    async def _served(self, since, other_than):
        return not self._load.waiting(since, other_than)

    def _can_be_ridden_out(self, fault, hosts):
        verb, what = fault.kind.split()
        only_broker_gone = self._hub.nodes == hosts and (what in ("broker", "log") or verb == "cut")
        return not (fault.breaks_quorum or only_broker_gone)

    async def _targets(self, verb, what):
        """The hosts to harm. Among three nodes, mostly the log's leader or the one whose coordinator is active."""
        hub = self._hub
        roll = self._random.random()
        shuffled = self._random.sample(hub.nodes, len(hub.nodes))
        if what == "adapter":
            return [self._random.choice(self._load.hosts)]
        if verb == "rival":
            return [hub.rival]
        active = await within(_RECOVER_S, hub.active)
        if what == "coordinator":
            return [active]
        if roll < 0.5:
            first = await hub.log_leader()
        elif roll < 0.8 and active in hub.nodes:
            first = active
        else:
            first = shuffled[0]
        count = 2 if what in ("quorum", "link") else 1
        return [first, *(node for node in shuffled if node is not first)][:count]

    def _pids(self, what, host):
        if what == "coordinator":
            return [self._hub.coordinator_pid(host)]
        if what == "node":
            return [host.pid("broker"), host.pid("coordinator")]
        return [host.pid("broker" if what == "quorum" else what)]

    async def _kill(self, what, hosts, undo):
        """A node's supervisor is frozen meanwhile, or it would restart the process at once."""
        for host in hosts:
            if host in self._hub.nodes:
                _freeze(host.pid("supervisor"), undo)
            for pid in self._pids(what, host):
                os.kill(pid, signal.SIGKILL)

    async def _damage(self, what, hosts, undo):
        """Changes one byte of the team's log. On a lone broker it is in a backup, and later entries are in none."""
        (host,) = hosts
        path, size = await self._settled_file(host)
        await self._hub.back_up_if_alone()
        await self._kill_broker(host, undo)
        flip(path, self._random.randrange(size))
        self._harmed = path.read_bytes()

    async def _truncate(self, what, hosts, undo):
        """Cuts a file of the team's log short. A lone broker is backed up first, or the end would be gone for good."""
        (host,) = hosts
        path, size = await self._settled_file(host)
        await self._kill_broker(host, undo)
        await self._hub.back_up_if_alone()
        cut(path, self._random.randrange(size))
        self._harmed = path.read_bytes()

    async def _settled_file(self, host):
        """A file of the log, and the size that it had long enough ago for those bytes to have been sealed."""
        path = self._random.choice([path for path in blocks(host, "default") if path.stat().st_size])
        size = path.stat().st_size
        await asyncio.sleep(_SEALED_AFTER_S)
        return path, size

    async def _kill_broker(self, host, undo):
        _freeze(host.pid("supervisor"), undo)
        await asyncio.to_thread(host.kill, "broker")

    async def _stop(self, what, hosts, undo):
        for host in hosts:
            for pid in self._pids(what, host):
                _freeze(pid, undo)

    async def _cut(self, what, hosts, undo):
        """Cuts the host off from every other host."""
        partition(hosts[0], self._network.hosts, undo)

    async def _deafen(self, what, hosts, undo):
        partition(hosts[0], self._network.hosts, undo, one_way=True)

    async def _split(self, what, hosts, undo):
        """Cuts links between nodes only. Members still reach every node."""
        if what == "link":
            partition(hosts[0], hosts, undo)
            return
        for host in hosts:
            partition(host, self._hub.nodes, undo)

    async def _rival(self, what, hosts, undo):
        rival = self._hub.start_rival()
        undo.callback(rival.wait)
        undo.callback(rival.kill)
        assert await within(_RECOVER_S, lambda: is_active(hosts[0])), "The rival did not come to serve."


def _freeze(pid, undo):
    os.kill(pid, signal.SIGSTOP)
    undo.callback(os.kill, pid, signal.SIGCONT)


def partition(host, others, undo, **options):
    host.cut_from(others, **options)
    undo.callback(host.heal)
