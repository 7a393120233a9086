"""What Prometheus scrapes. No label holds a task id, a path or free text."""

import asyncio
from collections import Counter as Tally
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nightcrew._core.ledger import Batch
from nightcrew._core.presence import activity, presence
from nightcrew._core.state import State
from nightcrew._protocol.events import kind_of
from nightcrew._service.team import TeamLoop

_LATENCIES_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Metrics(Collector):
    def __init__(self, teams: Callable[[], Mapping[str, TeamLoop]], active: Callable[[], bool]) -> None:
        self._teams, self._active = teams, active
        self._registry = registry = CollectorRegistry(auto_describe=False)
        self._latency = Histogram(
            "nightcrew_command_seconds", "From request to reply.", buckets=_LATENCIES_S, registry=registry
        )
        self._batch = Histogram(
            "nightcrew_batch_commands", "Commands in one log entry.", buckets=(1, 2, 4, 16, 64), registry=registry
        )
        self._events = Counter("nightcrew_events", "Events logged.", ["team", "kind"], registry=registry)
        self._refusals = Counter("nightcrew_refusals", "Commands refused.", ["code"], registry=registry)
        registry.register(self)

    def answered(self, seconds: float) -> None:
        self._latency.observe(seconds)

    def refused(self, code: str) -> None:
        self._refusals.labels(code).inc()

    def count(self, team: str, batch: Batch[State]) -> None:
        self._batch.observe(len(batch.records))
        for kind, count in Tally(map(kind_of, batch.events)).items():
            self._events.labels(team, kind).inc(count)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("nightcrew_coordinator_active", "1 if this coordinator serves.", int(self._active()))
        agents = GaugeMetricFamily("nightcrew_agents", "Agents.", labels=["team", "presence", "activity", "runtime"])
        tasks = GaugeMetricFamily("nightcrew_tasks", "Tasks.", labels=["team", "status"])
        leases = GaugeMetricFamily("nightcrew_leases", "Live file leases.", labels=["team"])
        entries = GaugeMetricFamily("nightcrew_log_entries", "Entries in the log.", labels=["team"])
        for name, team in self._teams().items():
            if not team.serving:
                continue
            state, now = team.ledger.state, team.clock.now()
            members = (member for member in state.members.values() if not member.is_person)
            for labels, count in Tally(
                (presence(state, m, now), activity(state, m, now), m.runtime) for m in members
            ).items():
                agents.add_metric([name, *labels], count)
            for status, group in state.board.by_status.items():
                tasks.add_metric([name, status], len(group))
            leases.add_metric([name], len(state.leases.live))
            entries.add_metric([name], team.ledger.seq)
        yield from (agents, tasks, leases, entries)

    def _page(self, path: str) -> tuple[HTTPStatus, bytes]:
        if path == "/metrics":
            return HTTPStatus.OK, generate_latest(self._registry)
        if path == "/readyz" and not self._active():
            return HTTPStatus.SERVICE_UNAVAILABLE, b"standing by\n"
        return (HTTPStatus.OK, b"ok\n") if path in ("/healthz", "/readyz") else (HTTPStatus.NOT_FOUND, b"not found\n")

    async def serve_one(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """On the event loop, because prometheus-client's own server would read the state from another thread."""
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
