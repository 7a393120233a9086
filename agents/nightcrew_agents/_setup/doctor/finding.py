"""What a check is given, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from nightcrew._host.home import Home
from nightcrew._protocol.brokers import Brokers
from nightcrew._protocol.stopped import StoppedTeam


class Finding(Struct):
    check: str
    status: Literal["ok", "warn", "fail"]
    message: str
    fix: str | None = None


class HubAnswer(NamedTuple):
    url: str
    brokers: Brokers
    teams: list[str]
    stopped: Sequence[StoppedTeam] = ()


class CheckContext(NamedTuple):
    """What every check is given."""

    home: Home
    cwd: Path
    team: str | None  # the one given by --team
    hub: "Future[HubAnswer]"  # asked once, for all the checks

    @property
    def hub_answers(self) -> bool:
        return self.hub.exception() is None


Check = Callable[[CheckContext], Iterable[Finding]]
