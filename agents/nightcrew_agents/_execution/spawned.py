"""The teammates and workers that `spawn` has started on this machine. Each runs under a restarter of its own."""

from itertools import compress
from pathlib import Path

from msgspec import Struct, field

from nightcrew._host.daemons import Daemon
from nightcrew._host.home import Home

NOT_RESTARTED = "It is not restarted."  # A restarter's last words after a failure, which `spawn` looks for in its log.

_STOP_PATIENCE_S = 60.0  # for a worker to save its work and give its task back


class TeammateWorktree(Struct):
    """A teammate's own worktree."""

    clone: str
    path: str
    branch: str


class Launch(Struct, kw_only=True):
    """What a restarter is to run. It travels in a private file, so that no shell or process list sees its secrets."""

    home: str
    team: str
    name: str
    worker: bool
    argv: list[str]
    env: dict[str, str]
    cwd: str
    restarts: int
    roles: tuple[str, ...] = ()
    worktree: TeammateWorktree | None = field(default=None, name="desk")
    in_window: bool = True

    @property
    def restarter(self) -> Daemon:
        return restarter_of(Home(Path(self.home)), self.team, self.name, worker=self.worker)

    @property
    def log_file(self) -> Path:
        return self.restarter.home.log_file(self.restarter.name)


def restarter_of(home: Home, team: str, name: str, *, worker: bool) -> Daemon:
    return Daemon(home, f"{'worker' if worker else 'teammate'}.{team}.{name}")


def running_workers(home: Home, team: str) -> list[str]:
    names = [lock.stem.rpartition(".")[2] for lock in sorted(home.run.glob(f"worker.{team}.*.lock"))]
    return [name for name in names if restarter_of(home, team, name, worker=True).running()]


def stop_workers(home: Home) -> list[str]:
    """Gives the workers that were running. An interactive teammate is a coding session, which nightcrew never ends."""
    from concurrent.futures import ThreadPoolExecutor

    restarters = [Daemon(home, lock.stem) for lock in sorted(home.run.glob("worker.*.lock"))]
    with ThreadPoolExecutor(32) as pool:
        were_running = pool.map(lambda restarter: restarter.stop(_STOP_PATIENCE_S), restarters)
    return [f"worker {restarter.name.rpartition('.')[2]}" for restarter in compress(restarters, were_running)]
