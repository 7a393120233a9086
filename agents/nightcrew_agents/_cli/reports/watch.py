"""`status --watch`: the status screen, drawn again at each change and each second."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.control import Control
from rich.text import Text
from typer import Exit

from nightcrew._protocol import commands as c, views
from nightcrew_agents._actions.brief import readers_repo
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._cli.reports.following import Outage, follow_changes
from nightcrew_agents._terminal.output import say
from nightcrew_agents._terminal.screens import print_status
from nightcrew_agents._text.safe import one_line


def watch_status(cli: Invocation, query: c.GetBrief, to_json: Callable[[views.Brief], object]) -> None:
    try:
        if sys.stdout.isatty() and not cli.out.as_json:
            _redraw(cli, query)
        else:
            _print_changes(cli, query, to_json)
    except KeyboardInterrupt:
        raise Exit(130) from None  # This is how watching ends.


def _print_changes(cli: Invocation, query: c.GetBrief, to_json: Callable[[views.Brief], object]) -> None:
    """For a pipe or a file: print again only when the team has changed, not when only time has passed."""
    last_printed: object = None  # a summary of the team's state, or an outage's code

    def refresh() -> None:
        nonlocal last_printed
        logged = [line.id for line in cli.client.call(c.ReadLog(tail=True, limit=1)).items]
        brief = cli.client.call(query)
        agents = [(agent.name, agent.presence, agent.activity, agent.resting) for agent in brief.agents.items]
        ready = [task.id for task in brief.ready.items]
        state = (logged, agents, ready, [concern.key for concern in brief.needs_you.items])
        if state != last_printed and cli.out.as_json:
            cli.out.json_line(to_json(brief))
        elif state != last_printed:
            print(_render_status(cli, brief), flush=True)
        last_printed = state

    def on_outage(error: Outage) -> None:
        nonlocal last_printed
        if last_printed != error.code and cli.out.as_json:
            cli.out.json_line({"error": {"code": error.code, "message": error.message, "hint": error.hint}})
        elif last_printed != error.code:
            say(f"{error.message} {error.hint} Still watching.")
        last_printed = error.code

    follow_changes(cli, refresh, on_outage)


def _redraw(cli: Invocation, query: c.GetBrief) -> None:
    lines: list[Text] = []
    with _whole_terminal() as draw:

        def refresh() -> None:
            lines[:] = Text.from_ansi(_render_status(cli, cli.client.call(query))).split()
            draw(lines)

        def on_outage(error: Outage) -> None:
            watching = "Still watching. What follows is out of date." if lines else "Still watching."
            notice = (error.message, error.hint, watching)
            stale = [Text(line.plain, "dim") for line in lines]
            draw([*(Text(one_line(words, 400), "bold red") for words in notice), Text(), *stale])

        follow_changes(cli, refresh, on_outage)


@contextlib.contextmanager
def _whole_terminal() -> Iterator[Callable[[list[Text]], None]]:
    console = Console(file=sys.stdout)
    with console.screen() as screen:

        def draw(lines: list[Text]) -> None:
            if (overflow := len(lines) - console.height) > 0:
                rest = Text(f"… {overflow + 1} more lines (`nightcrew status` shows them all)", "dim")
                lines = [*lines[: console.height - 1], rest]
            console.control(Control.home())
            screen.update(Text("\n", no_wrap=True, overflow="ellipsis").join(lines))

        yield draw


class _CapturedStdout(io.StringIO):
    """Reports the real stdout's `isatty`, so that the captured screen has the colours it would have there."""

    def __init__(self) -> None:
        super().__init__()
        self._on_terminal = sys.stdout.isatty()

    def isatty(self) -> bool:
        return self._on_terminal


def _render_status(cli: Invocation, brief: views.Brief) -> str:
    with contextlib.redirect_stdout(_CapturedStdout()) as captured:
        print_status(brief, cli.out.tz, readers_repo(cli.context))
    return captured.getvalue()
