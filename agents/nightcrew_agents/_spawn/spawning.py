"""`spawn`, for workers; and the steps that teammates share with them."""

import os
import shutil
from functools import partial
from typing import Any, NamedTuple

import msgspec

from nightcrew._protocol import commands as c, names
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import forecasts
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._execution.spawned import Launch
from nightcrew_agents._runtimes import SESSION_VARIABLES
from nightcrew_agents._runtimes.declaration import Runtime
from nightcrew_agents._spawn import starting, windows

_CALLERS_VARIABLES = (*SESSION_VARIABLES, "NIGHTCREW_AGENT", "NIGHTCREW_INCARNATION", "NIGHTCREW_TASK")


class SpawnRequest(NamedTuple):
    runtime: Runtime
    how_many: int
    name: str | None
    restarts: int
    in_background: bool = False  # even where there is tmux


class Started(msgspec.Struct):
    name: str
    window: str | None
    worktree: str | None
    log: str


class Spawned(msgspec.Struct):
    started: list[Started]
    session: str | None  # tmux's
    attach: str | None  # the command that shows that session


def spawn_workers(context: ActionContext, request: SpawnRequest, argv: list[str]) -> Spawned:
    """`argv` is their `nightcrew work` command, without a name. Refuses if one of them fails to start."""
    launches = worker_launches(context, request, argv)
    log_sizes = [launch.restarter.log_size() for launch in launches]
    spawned = start_all(context, launches)
    for launch, log_size in zip(launches, log_sizes, strict=True):
        starting.await_worker(launch, log_size, partial(_has_started, context, request.runtime, launch.name))
    return spawned


def worker_launches(context: ActionContext, request: SpawnRequest, argv: list[str]) -> list[Launch]:
    return [
        new_launch(context, request, name, [*argv, f"--name={name}"], inherited_variables(), worker=True)
        for name in names_for(context, request, f"{request.runtime.name}-worker")
    ]


def has_tmux() -> bool:
    return bool(shutil.which("tmux"))


def inherited_variables() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key not in _CALLERS_VARIABLES}


def names_for(context: ActionContext, request: SpawnRequest, kind: str) -> list[str]:
    """If the request has no name, the names are made of `kind` and this host's name."""
    client = context.client
    stem = names.member_name(request.name) if request.name else None
    agents = list(client.read_all(c.ListAgents()))
    if not stem:
        credentials = client.home.credentials()
        stem = f"{kind}-{credentials.host if credentials else ''}"[:59]
    exact = bool(request.name) and request.how_many == 1
    return starting.free_names(client.home, client.team, agents, stem, request.how_many, exact=exact)


def new_launch(
    context: ActionContext, request: SpawnRequest, name: str, argv: list[str], env: dict[str, str], **fields: Any
) -> Launch:
    home, team = str(context.client.home.root), context.client.team
    launch = Launch(
        home=home,
        team=team,
        name=name,
        argv=argv,
        env=env | {"NIGHTCREW_HOME": home, "NIGHTCREW_TEAM": team},
        cwd=str(context.cwd),
        restarts=request.restarts,
        in_window=has_tmux() and not request.in_background,
        **fields,
    )
    try:
        msgspec.json.encode(launch)
    except UnicodeEncodeError:
        message = "An option or a variable of this shell is not valid UTF-8."
        raise Refused("bad_text", message, "Convert it, or unset it.") from None
    return launch


def start_all(context: ActionContext, launches: list[Launch]) -> Spawned:
    session = windows.session_for(context.client.team) if has_tmux() else None
    started = []
    for launch in launches:
        window = starting.start(launch, session)
        worktree = launch.worktree.path if launch.worktree else None
        started.append(Started(launch.name, window, worktree, str(launch.log_file)))
    return Spawned(started, session, f"tmux attach -t {session}" if session else None)


def _has_started(context: ActionContext, runtime: Runtime, name: str) -> bool:
    """Whether the worker is past its login. Checking its base may take long, and `tonight` tells how that went."""
    workers = context.client.call(forecasts.GetForecast()).workers
    return any(w.name == name and (w.login or runtime.runs_any_command or not w.checking) for w in workers)
