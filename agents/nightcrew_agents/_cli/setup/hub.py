"""Starting and stopping the hub on this machine."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nightcrew._host.home import Home
from nightcrew._host.project import FILE_NAME
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._terminal.output import say

if TYPE_CHECKING:
    from nightcrew._hub.control import RunningHub


def up(
    invocation: Invocation,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT", help="Where to listen; by default on loopback. Port 0 picks a free port and keeps it."
        ),
    ] = None,
    advertise: Annotated[str | None, Option(metavar="ADDR", help="The address by which others reach it.")] = None,
    metrics: Annotated[str | None, Option(metavar="HOST:PORT", help="Where to serve metrics.")] = None,
    person: Annotated[str | None, Option(metavar="NAME", help="Your name in teams. By default, your login.")] = None,
    host: Annotated[str | None, Option(metavar="NAME", help="This machine's name. By default, its hostname.")] = None,
    node: Annotated[Path | None, Option(metavar="FILE", help="Be a node of a cluster: see `cluster init`.")] = None,
    foreground: Annotated[bool, Option("--foreground", help="Stay attached, and stop on Ctrl-C.")] = False,
    service: Annotated[
        bool, Option("--service", help="Run it as a user service, through logouts and reboots.")
    ] = False,
    no_backup: Annotated[bool, Option("--no-backup", help="After an upgrade, go on without a backup.")] = False,
) -> None:
    """Start the hub on this machine, or whatever is missing of it.

    It returns when the hub is ready. After you have installed a newer nightcrew, it completes the upgrade.

    The JSON has `url`, `metrics_url`, `pids`, `node` and `warnings`.

    See docs/reference/operations.md.
    """
    from nightcrew._hub import control
    from nightcrew_agents._setup import startup

    if foreground and service:
        raise Refused("bad_usage", "A service does not run in the foreground.", "Give one of the two options.")
    home = Home.current()
    options = control.UpOptions(listen=listen, advertise=advertise, metrics=metrics, person=person, host=host)
    options = options._replace(node=node and node.expanduser())
    if not foreground and options == control.UpOptions() and not home.hub.exists() and home.credentials():
        return _up_on_a_member(invocation, home, service=service)
    options = options._replace(backup=not no_backup)

    def ready(running: "RunningHub") -> None:
        if foreground:
            startup.refresh(home)
        for warning in running.warnings:
            say(f"Warning: {warning}")
        text = f"The hub is up at {running.url}. You are {running.person}, on {running.host}."
        if running.node:
            text = f"Node {running.node} of the cluster is up at {running.url}."
        if running.service:
            text += f" It runs as the service {running.service}."
        if running.node:
            next_step = "See `nightcrew cluster status`."
        elif Path(FILE_NAME).exists():
            next_step = "Next, run `nightcrew` to see where you stand."
        else:
            next_step = "Next, run `nightcrew init` in your repository."
        invocation.out.answer(running, f"{text}\n{next_step}")

    if foreground:
        control.run_in_foreground(home, options, say, ready)
    else:
        ready(startup.start(home, options, say, as_service=service))
    return None


def _up_on_a_member(invocation: Invocation, home: Home, *, service: bool) -> None:
    from nightcrew._host.hub_availability import require_hub
    from nightcrew._protocol import commands as c
    from nightcrew._protocol.stopped import ListStoppedTeams
    from nightcrew._version import VERSION
    from nightcrew_agents._setup import startup

    startup.refresh(home)
    credentials = require_hub(home)
    release = invocation.client.call(c.ShowRelease())
    with contextlib.suppress(Refused):  # A hub of release 0.1.0 does not say.
        for team in invocation.client.call(ListStoppedTeams()):
            say(f"Warning: {team.message} {team.hint}")
    url = credentials.urls[0]
    text = f"This machine is the host {credentials.host} of the hub at {url}, which is up on nightcrew {release}."
    if service:
        text += "\nIt needs no service: any command or hook starts its adapter."
    answer = {"url": url, "host": credentials.host, "person": credentials.person, "service": None}
    invocation.out.answer(answer | {"release": VERSION, "hub_release": release}, text)


def down(
    invocation: Invocation,
    service: Annotated[bool, Option("--service", help="Remove the hub's user service too.")] = False,
) -> None:
    """Stop all that nightcrew started on this machine. The data is kept.

    The JSON has `stopped` and `service_removed`.
    """
    from nightcrew_agents._setup import startup

    stopped, removed = startup.stop(Home.current(), say, remove_service=service)
    text = f"Stopped: {', '.join(stopped)}. The data is kept." if stopped else "Nothing was running."
    if service:
        text += " The service is removed." if removed else " There was no service."
    invocation.out.answer({"stopped": stopped, "service_removed": removed}, text)
