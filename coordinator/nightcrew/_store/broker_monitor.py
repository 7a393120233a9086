"""Polls the health of the broker's nodes, as a user of the system account who may ask nothing else.

A node can be alive and yet lack its copy of a stream, so copies are counted, and only where the stream's leader and
the node itself agree. The answers also carry each node's time, against which a coordinator checks its own clock.
"""

import asyncio
import contextlib
import os
import time
from datetime import datetime
from statistics import median_high, median_low

import msgspec
from msgspec import Struct, field

from nightcrew._protocol import subjects
from nightcrew._protocol.brokers import Brokers, Node, Stream
from nightcrew._transport.connection import Connection, Login, NotDelivered
from nightcrew._transport.pace import wait_until_set

_PATIENCE_S = 1.0
_SILENT_NS_MAX = 10 * 10**9
_ENTRIES_BEHIND_MAX = 1000  # The nodes answer at different moments, so a sound copy may seem a little behind.
_SKEW_S_MIN = 2 * _PATIENCE_S  # A smaller difference may be only the time that an answer took.


class _Replica(Struct):
    name: str
    current: bool = False
    active: int = 0  # nanoseconds since the leader last heard from this replica, or 0 if it never has


class _RaftGroup(Struct):
    leader: str = ""
    replicas: list[_Replica] = []
    cluster_size: int = 1


class _StreamState(Struct):
    last_seq: int = 0


class _Stream(Struct):
    name: str
    state: _StreamState = field(default_factory=_StreamState)
    cluster: _RaftGroup = field(default_factory=_RaftGroup)


class _Account(Struct):
    stream_detail: list[_Stream] = []


class _Config(Struct):
    sync_always: bool = False


class _JetStream(Struct):
    disabled: bool = False
    config: _Config = field(default_factory=_Config)
    meta_cluster: _RaftGroup = field(default_factory=_RaftGroup)
    account_details: list[_Account] = []


class _Server(Struct):
    name: str
    ver: str
    time: datetime


class _Report(Struct):
    server: _Server
    data: _JetStream = field(default_factory=_JetStream)

    def streams(self) -> dict[str, _Stream]:
        return {stream.name: stream for each in self.data.account_details for stream in each.stream_detail}


def _count_copies(leader: str, by_node: dict[str, _Stream]) -> int:
    """How many copies of a stream are up to date.

    A leader calls a follower current even while the follower is fetching old entries. So the follower's own last entry
    must also be near the leader's.
    """
    leaders_copy, count = by_node[leader], 1
    for follower in leaders_copy.cluster.replicas:
        copy = by_node.get(follower.name)
        if follower.current and copy and leaders_copy.state.last_seq - copy.state.last_seq <= _ENTRIES_BEHIND_MAX:
            count += 1
    return count


class BrokerMonitor:
    def __init__(self, login: Login, account: str) -> None:
        self._account = account
        self._inbox = f"{login.inbox}.{os.urandom(8).hex()}"
        self.connection = Connection(lambda: login)
        self.connection.subscribe(f"{self._inbox}.*", self._on_report)
        self._reply_subject = b""  # new for each poll, so that a late report is ignored
        self._reports: dict[str, _Report] = {}  # by node
        self._all_answered = asyncio.Event()
        self._lock = asyncio.Lock()
        self.latest = Brokers(healthy=False, nodes_wanted=login.replicas, nodes=[], streams=[])
        self.skew_s = 0.0  # how far this machine's clock is behind the brokers'

    async def poll(self) -> Brokers:
        async with self._lock:
            await self.connection.wait_until_up(_PATIENCE_S)
            self._reply_subject = f"{self._inbox}.{os.urandom(4).hex()}".encode()
            self._reports = {}
            asked_at = time.time()
            self._all_answered.clear()
            query = {"account": self._account, "streams": True} if self.connection.replicas > 1 else {}
            with contextlib.suppress(NotDelivered):
                self.connection.client.send(
                    subjects.ALL_NODES.encode(), msgspec.json.encode(query), self._reply_subject
                )
                await wait_until_set(self._all_answered, _PATIENCE_S)
            if len(self._reports) > self._nodes_wanted() // 2:
                self.connection.record_success()
            else:
                self.connection.record_failure()
            if self._reports and 0 <= time.time() - asked_at < _SKEW_S_MIN:
                self._compare_clocks(asked_at)
            self.latest = self._brokers()
            return self.latest

    def out_of_touch_nodes(self) -> set[str]:
        """The nodes that answer polls but are out of touch with a leader. Empty unless every node answered."""
        if len(self._reports) < self._nodes_wanted():
            return set()
        out_of_touch: set[str] = set()
        for name, report in self._reports.items():
            for group in (report.data.meta_cluster, *(stream.cluster for stream in report.streams().values())):
                if group.leader == name:
                    out_of_touch |= {r.name for r in group.replicas if not (r.current or 0 < r.active < _SILENT_NS_MAX)}
            if report.data.meta_cluster.leader == name:
                known = {name, *(replica.name for replica in report.data.meta_cluster.replicas)}
                for other, other_report in self._reports.items():
                    if other not in known or not other_report.data.meta_cluster.leader:
                        out_of_touch.add(other)
        return out_of_touch

    def _nodes_wanted(self) -> int:
        return max([self.connection.replicas, *(r.data.meta_cluster.cluster_size for r in self._reports.values())])

    def _on_report(self, subject: bytes, reply: bytes, data: bytes, headers: bytes | None) -> None:
        with contextlib.suppress(msgspec.DecodeError):
            report = msgspec.json.decode(data, type=_Report)
            if subject == self._reply_subject and not report.data.disabled:
                self._reports[report.server.name] = report
                if len(self._reports) >= self._nodes_wanted():
                    self._all_answered.set()

    def _compare_clocks(self, asked_at: float) -> None:
        """Use the median of the nodes' clocks, so that one wrong node misleads nobody. A majority must answer."""
        skews = [report.server.time.timestamp() - asked_at for report in self._reports.values()]
        if len(skews) > self._nodes_wanted() // 2:
            skew = min(median_low(skews), median_high(skews), key=lambda each: abs(each - self.skew_s))
            self.skew_s = skew if abs(skew) > _SKEW_S_MIN else 0.0

    def _brokers(self) -> Brokers:
        reports = sorted(self._reports.items())
        copies_by_stream: dict[str, dict[str, _Stream]] = {}
        for node, report in reports:
            for name, copy in report.streams().items():
                copies_by_stream.setdefault(name, {})[node] = copy
        streams = []
        for name, by_node in sorted(copies_by_stream.items()):
            leader = next((node for node, copy in by_node.items() if copy.cluster.leader == node), None)
            copies = _count_copies(leader, by_node) if leader else 0
            streams.append(Stream(name, leader, copies, self.connection.replicas))
        nodes = [Node(name, report.server.ver, report.data.config.sync_always) for name, report in reports]
        brokers = Brokers(healthy=False, nodes_wanted=self._nodes_wanted(), nodes=nodes, streams=streams)
        brokers.healthy = not brokers.troubles()
        return brokers
