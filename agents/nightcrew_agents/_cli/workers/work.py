"""`nightcrew work`."""

import inspect
import os
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nightcrew._host.daemons import python_module
from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import parse_duration
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._runtimes import ROLES_FOLDER, RUNTIMES, SHIPPED_AGENTS_FOLDER
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.safe import counted
from nightcrew_agents._text.typed_values import time_or_duration, words

if TYPE_CHECKING:
    from nightcrew_agents._worker.options import Options

# The headings in `--help`.
_WHEN = "When it works"
_ALLOWS = "What a run may do"
_GIT = "Git"

_CLIS = [name for name, runtime in RUNTIMES.items() if not runtime.runs_any_command]
_CLIS += sorted(file.stem for file in SHIPPED_AGENTS_FOLDER.iterdir())
RUNTIME_HELP = f"{', '.join(_CLIS)}, an agent that you have described, or exec for any command."


def _option(metavar: str, help: str, panel: str | None = None) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel=panel)


def _flag(name: str, help: str, panel: str) -> Any:
    return Option(name, help=help, rich_help_panel=panel)


def _seconds(text: str, option: str) -> float:
    if (ms := parse_duration(text)) == 0:
        raise Refused("bad_usage", f"{option} cannot be 0.", "Give a duration such as 60s.")
    return ms / 1000


def stop_time(cli: Invocation, until: str | None) -> float | None:
    """In seconds since 1970."""
    at_ms, delay_ms = time_or_duration(until, lambda: datetime.now(UTC), cli.out.tz, past=False)
    if at_ms is not None:
        return at_ms / 1000
    return None if delay_ms is None else time.time() + delay_ms / 1000


def worker_options(
    cli: Invocation,
    runtime: str,
    name: Annotated[str | None, _option("NAME", "Its name on the team. By default, from its runtime and host.")] = None,
    command: Annotated[str | None, _option("CMD", "The coding CLI's path, or for exec a whole command.")] = None,
    repo: Annotated[list[str] | None, _option("PATH", "A clone to work in; by default this one. Repeatable.")] = None,
    role: Annotated[
        list[str] | None, _option("ROLE", f"A role that it has, as in {ROLES_FOLDER}/ROLE.md. Repeatable.")
    ] = None,
    drain: Annotated[bool, _flag("--drain", "Exit when no task is ready, running or about to be.", _WHEN)] = False,
    until: Annotated[str | None, _option("TIME", "Stop then: a time such as 08:00, or a duration.", _WHEN)] = None,
    hours: Annotated[
        str | None, _option("FROM-TO", "Work only within these daily hours, as in 19:00-08:00.", _WHEN)
    ] = None,
    timeout: Annotated[str, _option("DURATION", "The longest that one run may take.", _WHEN)] = "2h",
    stall_after: Annotated[str, _option("DURATION", "End a run that prints nothing for this long.", _WHEN)] = "20m",
    backoff: Annotated[
        str, _option("DURATION", "The pause before a second attempt; each later one is 4 times as long.", _WHEN)
    ] = "5s",
    model: Annotated[str | None, _option("MODEL", "The model, as the CLI names it.", _ALLOWS)] = None,
    arg: Annotated[
        list[str] | None, _option("ARG", "One more argument for the CLI: --arg=--flag. Repeatable.", _ALLOWS)
    ] = None,
    sandbox: Annotated[
        bool | None, _flag("--sandbox/--no-sandbox", "Confine runs and gates, whatever .nightcrew.toml says.", _ALLOWS)
    ] = None,
    allow: Annotated[
        list[str] | None, _option("CMD", "With no sandbox: another command that it may run. Repeatable.", _ALLOWS)
    ] = None,
    network: Annotated[bool, _flag("--network", "Give the CLI its tools for the web.", _ALLOWS)] = False,
    full_access: Annotated[bool, _flag("--full-access", "Turn the CLI's permission checks off.", _ALLOWS)] = False,
    copy: Annotated[
        list[str] | None, _option("PATH", "An ignored file, such as .env, to copy in. Repeatable.", _ALLOWS)
    ] = None,
    checkpoint_every: Annotated[str, _option("DURATION", "How often unfinished work is saved.", _GIT)] = "60s",
    remote: Annotated[
        str | None, _option("REMOTE", "Where work lands. By default origin; `.` keeps it local.", _GIT)
    ] = None,
    checkpoint_remote: Annotated[str | None, _option("REMOTE", "Another remote for checkpoints.", _GIT)] = None,
) -> "Options":
    """The options that `work` and `spawn` share, checked."""
    from nightcrew_agents._runtimes.choices import Choices
    from nightcrew_agents._worker.options import Hours, Options

    stop_at = stop_time(cli, until)
    return Options(
        runtime=runtime.lower(),
        folders=[cli.cwd / Path(path).expanduser() for path in repo or ["."]],
        team=cli.given_team,
        name=name or cli.acting_as,
        roles=words(role),
        choices=Choices(
            command,
            model,
            extra_args=tuple(arg or ()),
            allowed_commands=tuple(allow or ()),
            full_access=full_access,
            network=network,
        ),
        remote=remote,
        checkpoint_remote=checkpoint_remote,
        copy=tuple(copy or ()),
        sandbox=sandbox,
        checkpoint_every_s=_seconds(checkpoint_every, "--checkpoint-every"),
        timeout_s=_seconds(timeout, "--timeout"),
        stall_s=_seconds(stall_after, "--stall-after"),
        backoff_s=parse_duration(backoff) / 1000,
        until=stop_at,
        hours=Hours.parse(hours, cli.out.tz) if hours else None,
        drain=drain,
    )


_SHARED_OPTIONS = list(inspect.signature(worker_options).parameters.values())[2:]  # all but `cli` and `runtime`


def with_worker_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows the parser the options of `worker_options` in place of the command's `**given`."""
    *own, _ = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature([*own, *_SHARED_OPTIONS])  # type: ignore[attr-defined]
    return command


def changed_options(given: dict[str, Any]) -> dict[str, Any]:
    """The shared options that were not left at their defaults."""
    return {p.name: given[p.name] for p in _SHARED_OPTIONS if given[p.name] not in (p.default, [], ())}


@with_worker_options
def work(
    cli: Invocation,
    runtime: Annotated[str, _option("RUNTIME", RUNTIME_HELP)],
    service: Annotated[bool, _flag("--service", "Install it as a user service, and start that.", _WHEN)] = False,
    remove_service: Annotated[bool, _flag("--remove-service", "Stop and remove that service.", _WHEN)] = False,
    **given: Any,
) -> None:
    """Run an unattended worker: it claims tasks, runs a coding CLI on each, and lands what passes the gates.

    Its JSON is printed when it stops.

    The JSON has `name`, `completed`, `failed` and `stopped_because`.

    See docs/reference/workers.md.
    """
    import asyncio

    from nightcrew_agents._setup.services import is_this_process
    from nightcrew_agents._worker.service import work_as_service
    from nightcrew_agents._worker.shift import work_shift

    def write_log(text: str) -> None:
        say(f"{time.strftime('%H:%M:%S')} {text}")

    options = worker_options(cli, runtime, **given)
    if service or remove_service:
        return _as_service(cli, options, remove=remove_service)
    home = Home.current()
    if is_this_process(home, _service_name(options)):
        summary = work_as_service(home, options, write_log)
    else:
        summary = asyncio.run(work_shift(home, options, write_log))
    tally = f"{counted(len(summary.completed), 'task')} completed, {counted(len(summary.failed), 'attempt')} failed"
    return cli.out.answer(summary, f"{summary.name} stopped, as {summary.stopped_because}: {tally}.")


def _service_name(options: "Options") -> str:
    return f"work-{options.name or options.runtime}"[:64]


def _as_service(cli: Invocation, options: "Options", *, remove: bool) -> None:
    """The service runs this very command line. No secret is ever written into its file."""
    import asyncio

    from nightcrew_agents._runtimes.login_files import moved_paths
    from nightcrew_agents._setup.services import install_service, remove_service
    from nightcrew_agents._worker.preflight import check_options
    from nightcrew_agents._worker.service_variables import check_login_of_service

    home = Home.current()
    label = _service_name(options)
    if remove:
        removed = remove_service(home, label)
        text = "The service is removed." if removed else "There is no such service."
        return cli.out.answer({"removed": removed}, text)
    if options.drain or options.until is not None:
        raise Refused("bad_usage", "A service does not end, so --drain and --until do not fit it.", "Use --hours.")
    runner, _, team = asyncio.run(check_options(options))
    arguments = [word for word in sys.argv[1:] if word not in ("--service", "--json")]
    env = {"PATH": os.environ.get("PATH", os.defpath), "NIGHTCREW_HOME": str(home.root), "NIGHTCREW_TEAM": team}
    env |= moved_paths(options.runtime)
    if "TZ" in os.environ:  # The service must read --hours in the shell's time zone.
        env["TZ"] = os.environ["TZ"]
    remarks = check_login_of_service(home, runner, env)
    argv = [*python_module("nightcrew_agents"), *arguments]
    installed = install_service(home, label, argv, description=f"nightcrew worker for {team}", env=env, cwd=cli.cwd)
    installed.warnings += remarks
    for warning in installed.warnings:
        say(warning)
    started = f"The worker runs as {installed.name}, and `nightcrew status` lists it in a few seconds."
    return cli.out.answer(installed, f"{started} `--remove-service` removes it.")
