"""What all the teams of one coordinator share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from nightcrew._core.engine.ledger import Batch
from nightcrew._core.hub.hosts import Host
from nightcrew._core.state.team import State
from nightcrew._protocol.refusals import Refused
from nightcrew._service.clock import Clock
from nightcrew._service.late_tries import LateTries
from nightcrew._store.broker_monitor import BrokerMonitor
from nightcrew._store.refusal_marks import RefusalMarks
from nightcrew._store.term import Term
from nightcrew._transport.connection import Connection
from nightcrew._transport.pace import Pace

TICK_S = 0.25


@dataclass
class CoordinatorContext:
    front: Connection  # in the members' account, which has no JetStream
    store: Connection
    term: Term
    folder: Path  # for the history indexes
    on_commit: Callable[[Batch[State]], None]
    clock: Clock = field(default_factory=Clock)
    monitor: BrokerMonitor | None = None
    check_disk_space: Callable[[], Refused | None] = lambda: None
    notes_folder: Path | None = None  # for the notes of how far each log has reached
    pace: Pace = field(default_factory=Pace)
    heard_at: int = 0  # when the broker last answered, by `clock`, so that a sleep or a jump in it counts as a gap
    revoked: tuple[str, ...] = ()  # the revoked hosts, whose agents must hold nothing
    _hosts: list[Host] = field(default_factory=list)
    _people: dict[str, tuple[str, ...]] = field(default_factory=dict)
    late_tries: LateTries = field(init=False)

    def __post_init__(self) -> None:
        self.late_tries = LateTries(RefusalMarks(self.store), self.clock.now)

    def broker_is_responsive(self) -> bool:
        """Whether the broker answered just now. After a pause it is false until a tick has extended the deadlines."""
        return abs(self.clock.now() - self.heard_at) < 2000 * TICK_S

    def index_file(self, uid: str) -> Path:
        return self.folder / f"{uid}.sqlite"

    def set_hosts(self, hosts: list[Host]) -> None:
        self._hosts, self._people = hosts, {}

    def hosts_of(self, team: str, *, person: str | None = None) -> list[str]:
        return [host.name for host in self._hosts if host.may_use(team) and person in (None, host.person)]

    def people_of(self, team: str) -> tuple[str, ...]:
        """Returns the same object for as long as the hosts stay the same, so a caller can detect a change with `is`."""
        if team not in self._people:
            self._people[team] = tuple(dict.fromkeys(host.person for host in self._hosts if host.may_use(team)))
        return self._people[team]
