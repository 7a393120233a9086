"""`nightcrew spawn`."""

from datetime import UTC, datetime
from typing import Annotated, Any

from typer import Argument, Option

from nightcrew._host.daemons import python_module
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._cli.workers.work import RUNTIME_HELP, changed_options, with_worker_options, worker_options
from nightcrew_agents._runtimes import runtime_named
from nightcrew_agents._runtimes.choices import Choices
from nightcrew_agents._runtimes.declaration import Runtime
from nightcrew_agents._spawn.spawning import Spawned, SpawnRequest, spawn_workers
from nightcrew_agents._text.typed_values import words

_OPTIONS_OF_TEAMMATES = ("name", "role", "command", "model", "arg")  # The other shared options are for workers only.


@with_worker_options
def spawn(
    cli: Invocation,
    runtime: Annotated[str, Argument(metavar="RUNTIME", help=RUNTIME_HELP)],
    count: Annotated[int, Option(metavar="N", min=1, max=50, help="How many to start.")] = 1,
    worker: Annotated[bool, Option("--worker", help="Start unattended workers, with the options of `work`.")] = False,
    prompt: Annotated[str | None, Option(metavar="TEXT", help="What a teammate is first told; - is stdin.")] = None,
    worktree: Annotated[bool, Option("--worktree", help="Give each teammate a worktree of its own.")] = False,
    restart: Annotated[int, Option(metavar="N", min=0, max=100, help="Restart each after up to N crashes.")] = 0,
    **given: Any,
) -> None:
    """Start interactive teammates or workers, each in a new tmux window.

    The JSON has `session`, `attach`, and `started`, whose entries have `name`, `window`, `worktree` and `log`.

    See docs/reference/steering.md#spawn.
    """
    chosen = runtime_named(runtime.lower())
    worker = worker or not chosen.interactive_start
    if worker and prompt is not None:
        raise Refused("bad_usage", "A worker is told its task, and takes no --prompt.", "Put that in the task's body.")
    request = SpawnRequest(chosen, count, given["name"], restart)
    if worker:
        cli.team, argv = _worker_command(cli, chosen, given)
        spawned = spawn_workers(cli.context, request, argv)
    else:
        from nightcrew_agents._spawn.teammates import spawn_teammates

        if extra := [_flag(option) for option in changed_options(given) if option not in _OPTIONS_OF_TEAMMATES]:
            raise Refused("bad_usage", f"Only a worker takes {', '.join(extra)}.", "Add --worker, or leave that out.")
        choices = Choices(given["command"], given["model"], tuple(given["arg"] or ()))
        text = text_or_stdin(prompt or "")
        spawned = spawn_teammates(cli.context, request, choices, text, words(given["role"]), in_worktrees=worktree)
    cli.out.answer(spawned, _report(spawned, worker=worker))


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _worker_command(cli: Invocation, runtime: Runtime, given: dict[str, Any]) -> tuple[str, list[str]]:
    """Check the options, and give the workers' team and their `nightcrew work` command."""
    import asyncio

    from nightcrew_agents._worker.preflight import check_options

    options = worker_options(cli, runtime.name, **given)
    _, _, team = asyncio.run(check_options(options))
    passed_on = changed_options(given) | {"runtime": runtime.name}
    passed_on.pop("name", None)
    return team, work_command(cli, passed_on, options.until)


def work_command(cli: Invocation, options: dict[str, Any], stop_at: float | None) -> list[str]:
    """`nightcrew work` with these options. `stop_at` is in seconds since 1970."""
    passed_on = dict(options)
    if cli.out.tz:
        passed_on["tz"] = str(cli.out.tz)
    if stop_at is not None:  # A restart must not begin a duration anew.
        passed_on["until"] = datetime.fromtimestamp(stop_at, UTC).isoformat()
    argv = [*python_module("nightcrew_agents"), "work"]
    for option, value in passed_on.items():
        if value is True:
            argv.append(_flag(option))
        elif value is False:
            argv.append(_flag(f"no_{option}"))
        elif isinstance(value, list | tuple):
            argv += [f"{_flag(option)}={item}" for item in value]
        elif value is not None:
            argv.append(f"{_flag(option)}={value}")
    return argv


def _report(spawned: Spawned, *, worker: bool) -> str:
    lines = []
    for member in spawned.started:
        if member.window:
            place = f"in the tmux window {member.window}"
        else:
            place = f"in the background, and logs to {member.log}"
        if member.worktree:
            place += f", working in {member.worktree}"
        lines.append(f"{member.name} is {place}.")
    if spawned.attach:
        lines.append(f"To look: {spawned.attach}")
    if worker:
        lines.append("`nightcrew tonight` says whether the night will work, and `nightcrew down` stops workers.")
    return "\n".join(lines)
