"""Commands that hand over to a program of their own."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._terminal.output import say


def mcp(cli: Invocation) -> None:
    """Serve the team's tools to a coding CLI, by MCP on stdio.

    See docs/reference/mcp.md.
    """
    from nightcrew_agents._mcp.server import serve

    serve(cli.given_team, cli.acting_as)


def demo(
    cli: Invocation,
    dashboard: Annotated[bool, Option("--dashboard", help="Then leave its dashboard open, until Ctrl-C.")] = False,
) -> None:
    """Watch scripted agents do a night's work, on a throwaway hub.

    The JSON has the keys of `brief`, with `story`, `commits` and the dashboard's `url`.
    """
    from nightcrew_agents._demo import run_demo

    run_demo(cli.out, with_dashboard=dashboard)


def bench(
    cli: Invocation,
    quick: Annotated[bool, Option("--quick", help="Take fewer samples, on smaller teams.")] = False,
    only: Annotated[
        list[str] | None,
        Option("--only", metavar="WORD", help="Run the measures with this in their names. Repeatable."),
    ] = None,
    peers: Annotated[
        Path | None, Option(metavar="DIR", help="A virtual environment with hcom and clawteam, to compare with.")
    ] = None,
) -> None:
    """Measure nightcrew against its broker, on a throwaway hub."""
    from nightcrew_agents._bench import run_bench

    rows = run_bench(quick, only or [], peers, say)
    if cli.out.as_json:
        return cli.out.json(rows)
    from nightcrew_agents._bench.table import draw_results
    from nightcrew_agents._terminal.canvas import Canvas

    with Canvas(datetime.now(UTC)) as canvas:
        return draw_results(canvas, rows)
