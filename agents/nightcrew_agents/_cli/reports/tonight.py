"""`nightcrew tonight`."""

from typing import Annotated, Any

import typer
from msgspec.structs import asdict
from typer import Option

from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import forecasts
from nightcrew_agents._cli.invocation import TABLE_ROWS, Invocation


def tonight(
    cli: Invocation,
    start: Annotated[
        bool, Option("--start", help="First start a background worker for each coding CLI that is logged in here.")
    ] = False,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Stop those workers then: a time such as 08:00, or a duration.")
    ] = None,
) -> None:
    """Say whether the night will work. With --start, start it.

    It shows which worker will take each task, and what would stop the night. It exits 1 if something would.

    The JSON has `ok`, `workers`, `tasks`, `problems`, `warnings` and `omitted`, with either exit status. A task has the
    `reviewer` that is expected, and a worker has the number of its `reviews`.

    --start adds the keys `started`, `already_running`, `passed_over`, `gates`, `landed_branch`, `remote` and `advice`.

    See docs/reference/steering.md#tonight.
    """
    if until is not None and not start:
        raise Refused("bad_usage", "--until is for the workers that --start starts.", "Add --start, or leave it out.")
    of_the_start: dict[str, Any] = {}
    if start:
        from nightcrew_agents._cli.workers.crew import start_tonight

        of_the_start, text = start_tonight(cli, until)
        if not cli.out.as_json:
            cli.out.answer(None, f"{text}\n")
    forecast = cli.client.call(forecasts.GetForecast())
    if cli.out.as_json:
        cli.out.json(asdict(forecast) | of_the_start)
    else:
        from nightcrew_agents._terminal.forecast import draw_forecast

        with cli.canvas() as canvas:
            draw_forecast(canvas, forecast, TABLE_ROWS)
    if not forecast.ok:
        raise typer.Exit(1)
