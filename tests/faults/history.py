"""What a run leaves for the checker. Times are of the monotonic clock, which all of a run's processes share."""

from msgspec import Struct


class Call(Struct, omit_defaults=True):
    """One write, from its first try to its answer. A write that got no answer is sent again with the same id."""

    id: str  # the request id, and also any text that the write carries
    agent: str
    op: str
    host: str = ""
    began: float = 0.0
    ended: float = 0.0
    outcome: str = "ok"  # or a refusal's code, or `unknown` if the run ended first
    effect: dict | None = None  # fields of the event that the answer promised
    granted: str | None = None  # the grant that the answer gave: TASK#EPOCH or PATH#LEASE
    gives_up: str | None = None  # the grant that the agent believed it had, and that this write ends
    after_a_stale_read: bool = False  # The answer showed that the read before this write was out of date.
    errors: list[tuple[float, str]] = []  # when and how a try failed


class Fault(Struct):
    """One fault, from its start until the hub had recovered."""

    kind: str
    hosts: list[str]
    began: float
    applied: float = 0.0  # in full force from here until `lifted`
    lifted: float = 0.0
    recovered: float = 0.0
    takeover_s: float | None = None  # until another coordinator was ready
    unserved: bool = False  # other hosts could have been served during the fault, and were not
    unnoticed: bool = False  # a damaged file was not kept, or its lone broker's team did not stop and get repaired
    stall: str | None = None  # what did not come back

    @property
    def breaks_quorum(self):
        return self.kind.endswith(" quorum")
