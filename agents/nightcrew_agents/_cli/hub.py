"""Starting and stopping the hub on this machine."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from nightcrew._home import Home
from nightcrew_agents._adapter.door import connect
from nightcrew_agents._cli.output import say
from nightcrew_agents._cli.run import Run

if TYPE_CHECKING:
    from nightcrew._hub.control import Running


def up(
    run: Run,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Loopback by default. Port 0 picks a free one and keeps it.")
    ] = None,
    advertise: Annotated[str | None, Option(metavar="ADDR", help="The address by which others reach it.")] = None,
    metrics: Annotated[str | None, Option(metavar="HOST:PORT", help="Where to serve metrics.")] = None,
    person: Annotated[str | None, Option(metavar="NAME", help="Your name in teams. Otherwise your login.")] = None,
    host: Annotated[str | None, Option(metavar="NAME", help="This machine's name. Otherwise its hostname.")] = None,
    foreground: Annotated[bool, Option("--foreground", help="Stay attached, and stop on Ctrl-C.")] = False,
) -> None:
    """Start the hub on this machine, or whatever is missing of it."""
    from nightcrew._hub import control

    home = Home.current()
    options = control.UpOptions(listen=listen, advertise=advertise, metrics=metrics, person=person, host=host)

    def ready(running: "Running") -> None:
        connect(home).close()
        for warning in running.warnings:
            say(f"Warning: {warning}")
        text = f"The hub is up at {running.url}. You are {running.person}, on {running.host}."
        run.out.answer(running, f"{text}\nNext, run `nightcrew init` in each repository.")

    if foreground:
        control.run_in_foreground(home, options, say, ready)
    else:
        ready(control.up(home, options, say))


def down(run: Run) -> None:
    """Stop all that nightcrew started on this machine. The data is kept."""
    from nightcrew._hub import control

    stopped = control.down(Home.current())
    text = f"Stopped: {', '.join(stopped)}. The data is kept." if stopped else "Nothing was running."
    run.out.answer({"stopped": stopped}, text)
