"""A team's standing dashboard: its service, or one that has a public address. A home has at most one for each team.

Other commands find it through a private file. Its token is never written down: a command that wants to let the person
in makes a token of its own, and leaves the hash in that file.
"""

import contextlib
import os
from collections.abc import Iterator
from secrets import token_urlsafe

from msgspec import Struct

from nightcrew._host.daemons import Daemon, exclusive_lock, wait_until
from nightcrew._host.home import Home, read_json_or_set_aside, write_json
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._dashboard.guard import token_url
from nightcrew_agents._dashboard.remote.address import team_file
from nightcrew_agents._dashboard.remote.devices import digest

_TOKENS_MAX = 50
_START_S = 30


class Running(Struct):
    pid: int
    port: int
    public_url: str | None = None
    proxy_port: int | None = None
    tokens: dict[str, bool] = {}  # whether each is for one use, by its hash, oldest first


class Standing:
    def __init__(self, home: Home, team: str) -> None:
        self._home, self._team = home, team
        self._daemon = Daemon(home, f"dashboard-{team}")
        self._path = team_file(home, team, "running.json")

    def register_this_process(self) -> None:
        """Make this process the standing dashboard, for the rest of its life."""
        if not self._daemon.register_this_process():
            raise self.refusal_of_a_second()

    def refusal_of_a_second(self) -> Refused:
        message = f"The dashboard of {self._team} is already running, as process {self._daemon.pid()}."
        hint = (
            "Stop it first, with Ctrl-C or `nightcrew dashboard --remove-service`. To change a service, add --service."
        )
        return Refused("already_running", message, hint)

    def record(self, port: int, public_url: str | None, proxy_port: int | None) -> Running:
        running = Running(os.getpid(), port, public_url, proxy_port)
        write_json(self._path, running)
        return running

    def running(self) -> Running | None:
        """Waits for a dashboard that is starting."""
        wait_until(lambda: self._recorded() or not self._daemon.running(), _START_S)
        return self._recorded()

    def new_url(self, *, for_one_use: bool = False) -> str:
        """An address with a token, which lasts no longer than the running dashboard does."""
        token = token_urlsafe(32)
        with self._changing() as running:
            running.tokens = dict([*running.tokens.items(), (digest(token), for_one_use)][-_TOKENS_MAX:])
        return token_url(running.port, token)

    def admit(self, token: str) -> bool:
        """Whether `new_url` made this token."""
        key, running = digest(token), self._recorded()
        if running is None or key not in running.tokens:
            return False
        if running.tokens[key]:
            with self._changing() as running:
                running.tokens.pop(key, None)
        return True

    def _recorded(self) -> Running | None:
        running = read_json_or_set_aside(self._path, Running)
        return running if running and running.pid == self._daemon.pid() else None

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Running]:
        with exclusive_lock(self._home, f"tokens-{self._team}"):
            running = self._recorded()
            if running is None:
                raise Refused("busy", "The dashboard has just stopped.", "Run the same command again.")
            yield running
            write_json(self._path, running)
