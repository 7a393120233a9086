"""What the operator asks of a worker."""

import re
from datetime import datetime, time, tzinfo
from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes.choices import Choices


class Hours(NamedTuple):
    """A daily window by the clock on the wall, which may run past midnight."""

    opens: time
    closes: time
    tz: tzinfo | None

    @classmethod
    def parse(cls, text: str, tz: tzinfo | None) -> "Hours":
        found = re.fullmatch(r"\s*([01]?\d|2[0-3]):([0-5]\d)\s*[-\u2013]\s*([01]?\d|2[0-4]):([0-5]\d)\s*", text)
        if found:
            opens = time(int(found[1]), int(found[2]))
            closes = time(int(found[3]) % 24, int(found[4]))
            if opens != closes:
                return cls(opens, closes, tz)
        raise Refused("bad_usage", f"{quote_input(text)} is not a span of hours.", "Write it as in 19:00-08:00.")

    def __str__(self) -> str:
        return f"{self.opens:%H:%M}-{self.closes:%H:%M} {datetime.now().astimezone(self.tz):%Z}"

    def include(self, moment: datetime) -> bool:
        now = moment.astimezone(self.tz).time()
        if self.opens < self.closes:
            return self.opens <= now < self.closes
        return now >= self.opens or now < self.closes


class Options(NamedTuple):
    runtime: str
    folders: list[Path]
    team: str | None = None
    name: str | None = None
    roles: tuple[str, ...] = ()
    choices: Choices = Choices()
    remote: str | None = None
    checkpoint_remote: str | None = None
    copy: tuple[str, ...] = ()  # ignored files that each worktree gets from the checkout
    sandbox: bool | None = None  # None leaves it to the repository's [sandbox] table.
    checkpoint_every_s: float = 60
    timeout_s: float = 2 * 3600
    stall_s: float = 20 * 60
    backoff_s: float = 5
    until: float | None = None  # in seconds since 1970
    hours: Hours | None = None
    drain: bool = False
    is_service: bool = False  # If so, it rests where a worker in a terminal would exit.
