"""`nightcrew task log`."""

import time
from collections.abc import Iterator
from typing import Annotated

from typer import Option

from nightcrew._protocol import limits
from nightcrew._protocol.refusals import Unreachable
from nightcrew._protocol.times import format_duration
from nightcrew._protocol.workers import run_output
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._cli.tasks.options import Id
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.safe import printable

_POLL_S = 0.3
_LAST_LINES_S = 5.0  # A run's last lines are sent after its claim has ended, and never if its worker was killed.


def log(
    cli: Invocation,
    id: Id,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on while the task is running or about to.")] = False,
) -> None:
    """What a task's runs and gates have printed, on whichever machine.

    The JSON is an array of objects with `epoch`, `worker`, `text` and `last`. With --follow, each object is on a line
    of its own.

    See docs/reference/steering.md#task-log.
    """
    parts = []
    epoch = 0  # of the last part that was seen
    for page in _pages(cli, id, follow=follow):
        for part in page.parts:
            if not cli.out.as_json:
                heading = f"== {page.id}, claim {part.epoch}, by {part.worker}\n" if part.epoch != epoch else ""
                print(printable(heading + part.text), end="", flush=True)
            elif follow:
                cli.out.json_line(part)
            else:
                parts.append(part)
            epoch = part.epoch
    if cli.out.as_json and not follow:
        cli.out.json(parts)
    elif not epoch:
        kept = format_duration(limits.OUTPUT_KEPT_MS)
        say(f"{page.id} is {page.status.replace('_', ' ')}, and has no output. Workers' output is kept for {kept}.")
    elif follow:
        say(f"{page.id} is {page.status}.")


def _pages(cli: Invocation, id: str, *, follow: bool) -> Iterator[run_output.TaskOutput]:
    page = cli.client.call(run_output.ReadOutput(id))
    if follow and page.live and not page.parts:
        say(f"Waiting for a worker's output on {page.id}.")
    ended_epoch = 0  # the latest claim whose last part has come
    last_active = time.monotonic()
    while True:
        yield page
        ended_epoch = max([ended_epoch, *(part.epoch for part in page.parts if part.last)])
        if page.live or page.parts:
            last_active = time.monotonic()
        if not page.more:
            last_lines_due = ended_epoch < page.epoch and time.monotonic() - last_active <= _LAST_LINES_S
            if not (follow and (page.live or last_lines_due)):
                return
            time.sleep(_POLL_S)
        page = _next_page(cli, run_output.ReadOutput(id, page.cursor), through_outages=follow)


def _next_page(cli: Invocation, query: run_output.ReadOutput, *, through_outages: bool) -> run_output.TaskOutput:
    has_reported = False
    while True:
        try:
            return cli.client.call(query)
        except Unreachable as outage:
            if not through_outages:
                raise
            if not has_reported:
                say(f"{outage.message} Waiting for it.")
            has_reported = True
            time.sleep(1)
