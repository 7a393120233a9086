"""The hub under test, started as a user would: one node or three, and a standby on another host."""

import asyncio
import itertools
import json
import shutil
import subprocess
import sys

from nightcrew._host.hub_settings import load_settings
from nightcrew._hub.access import HubAccess
from nightcrew._hub.backups import shelf
from nightcrew._protocol import subjects
from nightcrew._store.streams import retry_forever, scan
from nightcrew._transport.connection import Connection
from tests.rigs.cluster import WITH_A_WRONG_CLOCK, http_get
from tests.support import NIGHTCREW

LOG = subjects.log_stream("default")
_PORT, _METRICS_PORT = 4747, 9747

_ALWAYS_ACTIVE = """
import time
from nightcrew._store.term import Term
async def always_mine(self, **_):
    self.generation, self._renewed = 1, (time.monotonic(), time.time())
Term.renew_or_acquire = always_mine
from nightcrew_agents._cli.main import main
main()
"""


def _metrics(host):
    return f"{host.address}:{_METRICS_PORT}"


async def is_active(host):
    return await _status(host, "/readyz") == 200


async def _status(host, path):
    return (await asyncio.to_thread(http_get, _metrics(host), path))[0]


class Hub:
    """`nodes` each have a broker and a coordinator. `spare` has the standby, and `rival` is for `start_rival`."""

    def __init__(self, network, replicas):
        self.nodes = [network.host(f"node{number + 1}") for number in range(replicas)]
        self.founder = self.nodes[0]
        self.spare = network.host("spare")
        self.rival = network.host("rival")
        self.coordinator_hosts = [*self.nodes, self.spare]
        self._keys = network.folder / "standby.json"
        self._standby = None
        self._clocks_off_s = itertools.cycle([600, -600])

    async def start(self, cleanup):
        addresses = [f"{node.address}:{_PORT}" for node in self.nodes]
        files = self.founder.folder / "files"
        if len(self.nodes) > 1:
            self.spare.json("cluster", "init", files, *addresses, "--person", "pat")
            options_by_node = [["--node", files / f"{node.name}.json"] for node in self.nodes]
        else:
            options_by_node = [["--listen", addresses[0], "--host", "node1", "--person", "pat"]]
        await asyncio.gather(
            *(
                asyncio.to_thread(node.json, "up", *options, "--metrics", _metrics(node))
                for node, options in zip(self.nodes, options_by_node, strict=True)
            )
        )
        self.founder.json("serve", "--export", self._keys)
        self._access = HubAccess.of(load_settings(self.founder.home))
        self.monitor = await cleanup.enter_async_context(self._access.monitor())
        self.restart_standby()

    def restart_standby(self):
        """Starts the standby if it is not running, with a clock that is ten minutes fast and slow by turns."""
        if self._standby is None or self._standby.poll() is not None:
            self._standby = self._serve(self.spare, WITH_A_WRONG_CLOCK, str(next(self._clocks_off_s)))

    def start_rival(self):
        """Starts a coordinator that has been altered to believe that it holds the term, whoever really does."""
        return self._serve(self.rival, _ALWAYS_ACTIVE)

    def _serve(self, host, *program):
        argv = [*host.enter, sys.executable, "-c", *program, "serve", "--keys", self._keys, "--metrics", _metrics(host)]
        with (host.folder / "serve.log").open("a") as log:
            return subprocess.Popen(argv, env=host.env, cwd=host.folder, stdout=log, stderr=log)

    def coordinator_pid(self, host):
        return host.pid("coordinator" if host in self.nodes else "standby")

    async def active(self, other_than=None):
        """The host whose coordinator is active, or None."""
        for host in self.coordinator_hosts:
            if host is not other_than and await is_active(host):
                return host
        return None

    async def log_leader(self):
        leaders = {stream.leader for stream in (await self.monitor.poll()).streams if stream.name == LOG}
        return next((node for node in self.nodes if node.name in leaders), self.founder)

    async def trouble(self):
        """What keeps the hub from being whole, if anything."""
        self.restart_standby()
        for host in self.coordinator_hosts:
            if await _status(host, "/healthz") != 200:
                return f"no coordinator runs on {host.name}"
        return " ".join((await self.monitor.poll()).troubles())

    async def back_up_if_alone(self):
        """Makes a scheduled backup now, unless there are three copies."""
        if len(self.nodes) == 1:
            argv = [*self.founder.enter, sys.executable, "-m", "nightcrew._hub.backups.scheduled"]
            await asyncio.to_thread(subprocess.run, argv, env=self.founder.env, capture_output=True)
            assert not (error := shelf.last_attempt(self.founder.home).error), error

    async def mend_log(self, node, harmed):
        """Whether the harmed file was kept and, on a lone broker, the team stopped and `repair` lost nothing."""
        if len(self.nodes) == 1:
            argv = [*node.enter, NIGHTCREW, "repair", "--json"]
            done = await asyncio.to_thread(subprocess.run, argv, env=node.env, cwd=node.folder, capture_output=True)
            if done.returncode or not json.loads(done.stdout):
                return False
        kept = [path for path in node.home.hub.glob("kept/*/damaged-*/msgs/*.blk") if path.read_bytes() == harmed]
        for path in kept:
            shutil.rmtree(path.parents[1])
        return bool(kept)

    async def final_log(self):
        connection = Connection(lambda: self._access.store)
        messages = []

        async def read_on(js):
            """Reads up to the leader's last entry. One scan may not do, since it may read a copy that ends sooner."""
            last = (await js.stream_info(LOG)).state.last_seq
            while len(messages) < last:
                async for _, message in scan(js, LOG, ">", len(messages) + 1):
                    messages.append(message)

        try:
            async with asyncio.timeout(180):
                await retry_forever(connection, read_on)
        finally:
            await connection.close()
        assert [each.metadata.sequence.stream for each in messages] == list(range(1, len(messages) + 1))
        return [json.loads(message.data) for message in messages]
