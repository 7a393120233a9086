"""`nightcrew archive`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import parse_duration
from nightcrew_agents._archive import keeping
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.safe import counted

if TYPE_CHECKING:
    from nightcrew_agents._archive.archiver import Archived

_EVERY_MS_MIN = 100


def archive(
    cli: Invocation,
    folder: Annotated[str, Argument(metavar="DIR", help="A new or empty folder, or this team's archive.")],
    follow: Annotated[bool, Option("--follow", "-f", help="Keep adding. With --json, one object a line.")] = False,
    keep: Annotated[bool, Option("--keep", help="On the hub's machine: have the hub keep it current.")] = False,
    no_keep: Annotated[bool, Option("--no-keep", help="Have the hub stop that. The folder stays.")] = False,
    every: Annotated[str, Option(metavar="DURATION", help="How often --follow and --keep commit.")] = "10s",
) -> None:
    """Write the team's history as a git repository of Markdown and JSON Lines.

    The JSON has `folder`, `team`, `added` and `events`.

    See docs/reference/monitoring.md#the-archive.
    """
    if [follow, keep, no_keep].count(True) > 1:
        raise Refused("bad_usage", "--follow, --keep and --no-keep do not go together.", "Give one of them.")
    if (every_ms := parse_duration(every)) < _EVERY_MS_MIN:
        raise Refused("bad_usage", f"--every is at least {_EVERY_MS_MIN}ms.", "Give a longer duration.")
    home = Home.current()
    path = _path(cli, folder)
    if keep or no_keep:
        cli.refuse_agents("change what the hub keeps")
        keeping.require_hub_machine(home)
    if no_keep:
        keeping.stop_keeping(home, path)
        return cli.out.answer({"folder": str(path), "kept": False}, f"The hub no longer adds to {path}.")
    if follow:
        return _follow(cli, home, path, every_ms)
    from nightcrew_agents._archive.archiver import write_archive

    archived = write_archive(home, cli.team, path)
    text = _describe(archived)
    if keep:
        replaced = keeping.start_keeping(home, cli.team, path, every_ms)
        text += f" The hub keeps it current, in place of {replaced}." if replaced else " The hub keeps it current."
    return cli.out.answer(archived, text)


def _path(cli: Invocation, folder: str) -> Path:
    if not folder.strip() or not folder.isprintable():
        raise Refused("bad_usage", "The folder's name is empty, or is not plain text.", "Give another.")
    return (cli.cwd / os.path.expanduser(folder)).resolve()  # noqa: PTH111 (Path.expanduser can raise)


def _follow(cli: Invocation, home: Home, path: Path, every_ms: int) -> None:
    from nightcrew_agents._archive.archiver import follow_archive

    def report(archived: "Archived") -> None:
        if cli.out.as_json:
            cli.out.json_line(archived)
        else:
            cli.out.answer(archived, _describe(archived))

    try:
        follow_archive(home, cli.team, path, every_ms, report=report, warn=say)
    except KeyboardInterrupt:
        raise Exit(130) from None  # This is how following ends.


def _describe(archived: "Archived") -> str:
    added = f"Added {counted(archived.added, 'event')}" if archived.added else "Nothing is new"
    return f"{added}: {archived.folder} has all {archived.events:,} of {archived.team}."
