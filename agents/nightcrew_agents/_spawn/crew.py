"""`tonight --start`: one worker in the background for each coding CLI that is logged in on this machine."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from msgspec import Struct

from nightcrew._host.daemons import Daemon, wait_until
from nightcrew._host.hub_availability import require_hub
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import forecasts
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._execution.spawned import Launch, running_workers
from nightcrew_agents._runtimes import runtime_named
from nightcrew_agents._runtimes.declaration import Runtime
from nightcrew_agents._runtimes.logged_in import CliHere, clis_here
from nightcrew_agents._spawn import starting
from nightcrew_agents._spawn.spawning import SpawnRequest, inherited_variables, worker_launches
from nightcrew_agents._text.safe import several

RESTARTS = 10
_CHECKS_PATIENCE_S = 60.0  # After this, the forecast says that a worker is still checking.
_TURN_PATIENCE_S = 180.0


class CrewWorker(Struct):
    name: str
    runtime: str
    login: str
    until_at: datetime | None
    log: str | None = None  # of one that has just been started


class PassedOver(Struct):
    runtime: str
    installed: bool
    why: str
    hint: str


class Crew(Struct):
    started: list[CrewWorker] = []
    already_running: list[CrewWorker] = []
    passed_over: list[PassedOver] = []


def start_crew(context: ActionContext, work_command: Callable[[Runtime], list[str]], until: datetime | None) -> Crew:
    """Refuses if no CLI has a worker here afterwards. One that cannot start does not stop the others."""
    crew = Crew()
    clis = clis_here(inherited_variables())
    with _one_start_at_a_time(context):
        on_duty = context.client.call(forecasts.GetForecast()).workers
        launches: list[tuple[CliHere, Launch, int]] = []  # each with the size of its log before the start
        for cli in clis:
            if running := _running_here(context, on_duty, cli.runtime):
                crew.already_running += running
            elif not cli.login:
                crew.passed_over.append(PassedOver(cli.runtime, cli.is_installed, cli.why_not, cli.hint))
            else:
                runtime = runtime_named(cli.runtime)
                request = SpawnRequest(runtime, 1, None, RESTARTS, in_background=True)
                (launch,) = worker_launches(context, request, work_command(runtime))
                launches.append((cli, launch, launch.restarter.log_size()))
                starting.start(launch, session=None)
    if launches:
        names = several([launch.name for _, launch, _ in launches])
        context.report(f"Starting {names}, and waiting up to a minute for the checks of the remote and the base.")
    deadline = time.monotonic() + _CHECKS_PATIENCE_S
    for cli, launch, log_size in launches:
        try:
            starting.await_worker(launch, log_size, partial(_has_checked, context, launch.name, deadline))
        except Refused as refusal:
            hint = f"`nightcrew spawn {cli.runtime} --worker` takes options, such as `--remote .` to push nothing."
            crew.passed_over.append(PassedOver(cli.runtime, True, refusal.message.rstrip("."), hint))
        else:
            crew.started.append(CrewWorker(launch.name, cli.runtime, cli.login, until, str(launch.log_file)))
    if not (crew.started or crew.already_running):
        raise _nobody_started(crew, any_logged_in=bool(launches))
    return crew


@contextlib.contextmanager
def _one_start_at_a_time(context: ActionContext) -> Iterator[None]:
    """Two commands at once would each find no worker, and each start one."""
    turn = Daemon(context.client.home, f"tonight.{context.client.team}")
    deadline = time.monotonic() + _TURN_PATIENCE_S
    while (lock := turn.acquire_lock()) is None:
        if not wait_until(lambda: not turn.running(), deadline - time.monotonic()):
            raise Refused("busy", "Another `tonight --start` has not finished.", "End it, and run this again.")
    try:
        yield
    finally:
        os.close(lock)


def _running_here(context: ActionContext, on_duty: list[forecasts.OnDuty], runtime: str) -> list[CrewWorker]:
    """The hub knows of workers however they were started, but not of one that is starting, or about to restart."""
    home, team = context.client.home, context.client.team
    host = require_hub(home).host
    known = [
        CrewWorker(w.name, runtime, w.login, w.until_at) for w in on_duty if (w.runtime, w.host) == (runtime, host)
    ]
    spawned = [name for name in running_workers(home, team) if name.startswith(f"{runtime}-worker-")]
    return known or [CrewWorker(name, runtime, "", None) for name in spawned]


def _has_checked(context: ActionContext, name: str, deadline: float) -> bool:
    workers = context.client.call(forecasts.GetForecast()).workers
    return time.monotonic() > deadline or any(worker.name == name and not worker.checking for worker in workers)


def passed_over_lines(crew: Crew) -> list[str]:
    lines = [f"Passed over {cli.runtime}: {cli.why}.\n  {cli.hint}" for cli in crew.passed_over if cli.installed]
    if missing := [cli.runtime for cli in crew.passed_over if not cli.installed]:
        lines.append(f"Not on PATH: {several(missing, 20)}.")
    return lines


def _nobody_started(crew: Crew, *, any_logged_in: bool) -> Refused:
    causes = "".join(f"\n{line}" for line in passed_over_lines(crew)).replace("\n", "\n  ")
    again = "and run `nightcrew tonight --start` again. Your tasks wait meanwhile."
    facts = {"passed_over": crew.passed_over}
    if any_logged_in:
        return Refused("spawn_failed", f"No worker could start.{causes}", f"Mend that, {again}", **facts)
    if any(cli.installed for cli in crew.passed_over):
        message = f"No coding CLI is known to be logged in here.{causes}"
        return Refused("bad_login", message, f"Log one in, {again}", **facts)
    message = f"No coding CLI is installed here.{causes}"
    return Refused("cli_missing", message, f"Install one of those, log it in, {again}", **facts)
