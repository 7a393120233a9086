"""Backing the hub up, restoring it, and repairing a damaged log."""

from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Option

from nightcrew._host.home import Home
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._terminal.output import say


def _describe_contents(teams: dict[str, int]) -> str:
    noun = "team" if len(teams) == 1 else "teams"
    return f"{len(teams)} {noun} with {sum(teams.values()):,} log entries"


def backup(
    invocation: Invocation,
    file: Annotated[Path, Argument(metavar="FILE", help="The file to write. An earlier backup is replaced.")],
) -> None:
    """Save every team, host and key of this machine's hub in one file. The hub may be running.

    The JSON has `file`, `bytes`, `made_at` and `teams`.

    See docs/reference/operations.md#backup.
    """
    import asyncio

    from nightcrew._hub.backups.backup import back_up

    invocation.refuse_agents("make a backup, which holds the hub's keys")
    made = asyncio.run(back_up(Home.current(), file.expanduser().resolve(), say))
    invocation.out.answer(
        made, f"Saved {_describe_contents(made.teams)} in {made.file}.\nIt holds the hub's keys, so keep it private."
    )


def restore(
    invocation: Invocation,
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="A backup. By default, the last good scheduled one.")
    ] = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where to listen. By default, where the hub did before.")
    ] = None,
    advertise: Annotated[str | None, Option(metavar="ADDR", help="The address by which others reach it.")] = None,
    metrics: Annotated[str | None, Option(metavar="HOST:PORT", help="Where to serve metrics.")] = None,
) -> None:
    """Make a hub from a backup, on a machine that has none, and start it.

    It also fills a cluster that is waiting for a backup.

    The JSON has the keys of `up`, and `made_at`, `teams`, `hosts`, `file`, `kept_out` and `invited`.

    See docs/reference/operations.md#restore.
    """
    from nightcrew._hub import control
    from nightcrew_agents._setup.startup import start

    invocation.refuse_agents("restore a hub")
    home = Home.current()
    options = control.UpOptions(listen=listen, advertise=advertise, metrics=metrics)
    restored = control.restore(home, file and file.expanduser().absolute(), options, say)
    running = start(home, control.UpOptions(), say)
    warnings = restored.warnings + running.warnings
    for warning in warnings:
        say(f"Warning: {warning}")
    made_at = restored.made_at.astimezone(invocation.out.tz)
    lines = [
        f"Restored {_describe_contents(restored.teams)}, as of {made_at:%Y-%m-%d %H:%M}, from {restored.file}. "
        f"The hub is up at {running.url}."
    ]
    if restored.kept_out:
        lines.append(f"Revoked since the backup, and kept out: {', '.join(restored.kept_out)}.")
    admitted = [*restored.hosts, *(f"{host} (invited)" for host in restored.invited)]
    lines.append(f"It admits {', '.join(admitted)}. To shut one out, run `nightcrew revoke HOST`.")
    answer = msgspec.to_builtins(running) | msgspec.structs.asdict(restored) | {"warnings": warnings}
    invocation.out.answer(answer, "\n".join(lines))


def repair(
    invocation: Invocation,
    file: Annotated[Path | None, Argument(metavar="FILE", help="A backup. By default, the last good one.")] = None,
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="If entries are gone for good, go on with what is readable.")
    ] = False,
) -> None:
    """Start the teams that a damaged log has stopped, from a backup and the entries that are intact.

    The JSON is an array of objects with `team`, `entries`, `backup`, `from_backup`, `lost` and `kept`.

    See docs/reference/operations.md#a-damaged-log.
    """
    import asyncio

    from nightcrew._hub.backups import repair as repairing

    invocation.refuse_agents("repair a team's log")
    backup = file and file.expanduser().absolute()
    repaired = asyncio.run(repairing.repair(Home.current(), backup, say, accept_loss=accept_loss))
    lines = [
        f"The log of {log.team} is in use again. What was left of the old one is in {log.kept}." for log in repaired
    ]
    invocation.out.answer(repaired, "\n".join(lines) or "No team is stopped, so nothing was changed.")
