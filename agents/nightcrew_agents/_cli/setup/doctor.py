"""Checking this machine's set-up."""

from typing import Annotated

import typer

from nightcrew._host.home import Home
from nightcrew._protocol import limits
from nightcrew._protocol.times import roughly
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._terminal.output import say


def _reset_clock(cli: Invocation) -> None:
    from nightcrew._protocol.clocks import ResetClock

    ahead_ms = cli.client.call(ResetClock()).ahead_ms
    if ahead_ms > limits.CLOCK_AHEAD_MS_MAX:
        say(f"The hub's time was set back by {roughly(ahead_ms)}. Check any start date that was given meanwhile.")


def doctor(
    cli: Invocation,
    reset_clock: Annotated[
        bool, typer.Option("--reset-clock", help="First set the hub's time to the clock of the hub's machine.")
    ] = False,
) -> None:
    """Check the hub, the coding CLIs and this repository, and say how to mend each fault.

    It exits 1 if it finds a fault.

    The JSON has `ok` and `checks`.

    See docs/reference/install.md#doctor.
    """
    from nightcrew_agents._setup.doctor.checks import examine

    if reset_clock:
        _reset_clock(cli)
    findings = examine(Home.current(), cli.cwd, cli.given_team)
    width = max(len(finding.check) for finding in findings)
    lines = []
    for finding in findings:
        status = "FAIL" if finding.status == "fail" else finding.status
        lines.append(f"{status:4}  {finding.check:{width}}  {finding.message}")
        if finding.fix:
            lines.append(" " * (width + 8) + finding.fix)
    healthy = all(finding.status != "fail" for finding in findings)
    cli.out.answer({"ok": healthy, "checks": findings}, "\n".join(lines))
    if not healthy:
        raise typer.Exit(1)
