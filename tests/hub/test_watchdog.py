"""Noticing a broker that runs but takes no part. That cannot be brought about, so the nodes' reports are made up."""

import json
import signal
from types import SimpleNamespace

import pytest

from nightcrew._hub.watchdog import Watchdog
from nightcrew._store.broker_monitor import BrokerMonitor
from nightcrew._transport.connection import Login

pytestmark = pytest.mark.slow

SECOND = 10**9


@pytest.fixture
async def monitor():
    """A BrokerMonitor of three nodes with no connection, to be handed reports."""
    unconnected = BrokerMonitor(Login(["tls://127.0.0.1:0"], "", "", "inbox", replicas=3), "STORE")
    await unconnected.connection.close()
    return unconnected


def report(node, leader, last_seq=0, **followers):
    """One node's JetStream report. Each follower is (whether it is current, nanoseconds since it was heard from)."""
    replicas = [{"name": name, "current": current, "active": active} for name, (current, active) in followers.items()]
    streams = [{"name": "log", "state": {"last_seq": last_seq}, "cluster": {"leader": leader, "replicas": replicas}}]
    server = {"name": node, "ver": "2.10.27", "time": "2026-01-01T00:00:00Z"}
    return json.dumps({"server": server, "data": {"account_details": [{"stream_detail": streams}]}}).encode()


@pytest.mark.parametrize(
    ("node1", "answering", "out_of_touch"),
    [
        ((False, 118 * SECOND), 3, {"node1"}),
        ((False, 0), 3, {"node1"}),
        ((False, SECOND), 3, set()),  # It is catching up.
        ((True, SECOND), 3, set()),
        ((False, 118 * SECOND), 2, set()),  # A restart now would cost the quorum.
    ],
)
async def test_only_a_leaders_word_counts_and_only_with_every_node_there(monitor, node1, answering, out_of_touch):
    reports = [
        report("node2", "node2", node1=node1, node3=(True, SECOND)),
        report("node1", "node2", node2=(True, SECOND), node3=(False, 0)),
        report("node3", "node2", node1=(False, 0), node2=(True, SECOND)),
    ]
    for data in reports[:answering]:
        monitor._on_report(b"", b"", data, None)
    assert monitor.out_of_touch_nodes() == out_of_touch


@pytest.mark.parametrize(("last_seq", "copies"), [(63_000, 3), (62_980, 3), (63_020, 3), (39_000, 2), (0, 2)])
async def test_a_copy_that_is_still_being_fetched_is_not_up_to_date(monitor, last_seq, copies):
    for data in (
        report("node1", "node1", 63_000, node2=(True, SECOND), node3=(True, SECOND)),
        report("node2", "node1", last_seq),
        report("node3", "node1", 63_000),
    ):
        monitor._on_report(b"", b"", data, None)
    brokers = monitor._brokers()
    assert ([stream.copies for stream in brokers.streams], brokers.healthy) == ([copies], copies == 3)


@pytest.mark.parametrize(
    ("leaders", "known", "out_of_touch"),
    [
        (["node1", "node1", "node1"], ["node2", "node3"], set()),
        (["node1", "", "node1"], ["node2", "node3"], {"node2"}),
        (["node1", "node1", "node1"], ["node2"], {"node3"}),
        (["", "", "node1"], [], set()),  # An election is on.
    ],
)
async def test_a_node_and_the_clusters_leader_must_know_of_each_other(monitor, leaders, known, out_of_touch):
    for number, leader in enumerate(leaders, 1):
        group = {"leader": leader, "replicas": [{"name": name, "current": True} for name in known if number == 1]}
        node_report = json.loads(report(f"node{number}", "")) | {"data": {"meta_cluster": group}}
        monitor._on_report(b"", b"", json.dumps(node_report).encode(), None)
    assert monitor.out_of_touch_nodes() == out_of_touch


def test_a_node_restarts_only_its_own_broker_and_only_after_unbroken_silence(monkeypatch):
    signals = []
    watchdog = Watchdog(SimpleNamespace(signal=signals.append), "node1")

    def poll(at_s, *out_of_touch):
        monkeypatch.setattr("nightcrew._hub.watchdog.time", SimpleNamespace(monotonic=lambda: at_s))
        watchdog.observe(set(out_of_touch))

    for at_s, out_of_touch in [(0, "node1"), (20, "node2"), (60, "node2"), (89, "node1"), (99, "node1")]:
        poll(at_s, out_of_touch)
    assert signals == []
    for at_s in (101, 103, 106):
        poll(at_s, "node1")
    assert signals == [signal.SIGTERM]
