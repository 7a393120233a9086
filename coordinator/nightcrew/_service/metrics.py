"""What Prometheus scrapes. A command only appends to a list here, and the lists are added up at a tick or scrape."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from nightcrew._core.engine.ledger import Batch
from nightcrew._core.state.team import State
from nightcrew._protocol import commands as c
from nightcrew._protocol.workers import work
from nightcrew._service.counters import Histogram, TeamCounters
from nightcrew._service.samples import Sample, Series, of_team
from nightcrew._service.team import TeamLoop
from nightcrew._store.broker_monitor import BrokerMonitor

ACTIVE = Series("coordinator_active", "1 if this coordinator serves, and 0 if it stands by.")
LATENCY = Series("command_seconds", "From a request's arrival to its reply.")
BATCH = Series("batch_commands", "Commands in one log entry.")
REFUSALS = Series("refusals_total", "Commands refused.", ("code",))
NODES = Series("broker_nodes", "Nodes of the broker that answer this coordinator.")
NODES_WANTED = Series("broker_nodes_wanted", "Nodes that the broker has.")
COPIES = Series("stream_copies", "Up-to-date copies of a replicated stream; 0 if it has no leader.", ("stream",))
COPIES_WANTED = Series("stream_copies_wanted", "Copies that it should have.", ("stream",))
STOPPED = Series("team_stopped", "1 if the team is stopped because its log cannot be read.", ("team",))

_LATENCIES_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
_GATE_REPORTS = (work.ReportGateFailure.op, c.ReportIdleGate.op)

Answered = tuple[str, str, str, float]  # the team's name, the op, the refusal's code if any, and the seconds taken


class Metrics(Collector):
    def __init__(
        self, teams: Callable[[], Mapping[str, TeamLoop]], active: Callable[[], bool], monitor: BrokerMonitor | None
    ) -> None:
        self._teams, self._active, self._monitor = teams, active, monitor
        self._batches: list[Batch[State]] = []
        self._answers: list[Answered] = []
        self.committed, self.answered = self._batches.append, self._answers.append
        self._latency = Histogram(_LATENCIES_S)
        self._batch_sizes = Histogram((1, 2, 4, 16, 64))
        self._refusals = Counter(dict.fromkeys(("busy", "internal_error", "storage_full"), 0))
        self._counters_by_uid: dict[str, TeamCounters] = {}  # by uid, so a team that reuses a name starts from zero
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)
        ProcessCollector("nightcrew", registry=self._registry)

    def add_up(self) -> None:
        teams = self._teams()
        self._counters_by_uid = counters_by_uid = {
            team.uid: self._counters_by_uid.get(team.uid) or TeamCounters() for team in teams.values()
        }
        for team in teams.values():
            if team.serving and not counters_by_uid[team.uid].serving:
                counters_by_uid[team.uid].take_over(team.ledger.state)
            counters_by_uid[team.uid].serving = team.serving
        for batch in self._batches:
            self._batch_sizes.add(len(batch.records))
            if counters := counters_by_uid.get(batch.ledger.state.uid):
                counters.add(batch)
        for name, op, code, seconds in self._answers:
            self._latency.add(seconds)
            if code:
                self._refusals[code] += 1
            if code and name in teams:
                counters_by_uid[teams[name].uid].refusals[code] += 1
            elif op in _GATE_REPORTS and name in teams:
                counters_by_uid[teams[name].uid].gate_failures += 1
        self._batches.clear()
        self._answers.clear()

    def _samples(self) -> Iterator[Sample]:
        yield ACTIVE, (), self._active()
        yield LATENCY, (), self._latency
        yield BATCH, (), self._batch_sizes
        for code, count in self._refusals.items():
            yield REFUSALS, (code,), count
        if self._monitor:
            brokers = self._monitor.latest
            yield NODES, (), len(brokers.nodes)
            yield NODES_WANTED, (), brokers.nodes_wanted
            for stream in brokers.streams:
                yield COPIES, (stream.name,), stream.copies
                yield COPIES_WANTED, (stream.name,), stream.wanted
        for name, team in self._teams().items():
            if team.serving or (team.broken and team.term.held()):
                yield STOPPED, (name,), team.broken is not None
            if team.serving:  # A standby says nothing of teams, so that no sum counts one twice.
                found = of_team(team.ledger.state, self._counters_by_uid[team.uid], team.clock.now(), team.ledger.seq)
                for series, labels, value in found:
                    yield Series(series.name, series.help, ("team", *series.labels)), (name, *labels), value

    def collect(self) -> Iterator[Metric]:
        self.add_up()
        families: dict[str, Any] = {}
        for series, labels, value in self._samples():
            if series.name not in families:
                families[series.name] = _family(series, value)
            figures = (value.buckets(), value.sum) if isinstance(value, Histogram) else (value,)
            families[series.name].add_metric(labels, *figures)
        yield from families.values()

    def _page(self, path: str) -> tuple[HTTPStatus, bytes]:
        if path == "/metrics":
            return HTTPStatus.OK, generate_latest(self._registry)
        if path == "/readyz" and not self._active():
            return HTTPStatus.SERVICE_UNAVAILABLE, b"standing by\n"
        if path in ("/healthz", "/readyz"):
            return HTTPStatus.OK, b"ok\n"
        return HTTPStatus.NOT_FOUND, b"not found\n"

    async def serve_one(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one HTTP request on the event loop. prometheus-client's server would read the state from a thread."""
        try:
            async with asyncio.timeout(5):
                request = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split()
                status, body = self._page(request[1].partition("?")[0])
                head = f"HTTP/1.0 {status.value} {status.phrase}\r\nContent-Type: {CONTENT_TYPE_LATEST}\r\n"
                writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
                await writer.drain()
        except (OSError, EOFError, IndexError, asyncio.LimitOverrunError):
            pass
        finally:
            writer.close()


def _family(series: Series, value: float | Histogram) -> Metric:
    name = f"nightcrew_{series.name}"
    if isinstance(value, Histogram):
        return HistogramMetricFamily(name, series.help, labels=series.labels)
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(name, series.help, labels=series.labels)
