"""`nightcrew team`."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import typer
from typer import Argument, Option

from nightcrew._protocol import commands as c, names, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import work
from nightcrew_agents._cli.invocation import Group, Invocation, WriteInvocation
from nightcrew_agents._terminal.output import say

TeamName = Annotated[str, Argument(metavar="NAME", help="The team's name.")]


def list_(cli: Invocation) -> None:
    """List the hub's teams."""
    teams = cli.client.call(c.ListTeams())
    if cli.out.as_json:
        return cli.out.json(teams)
    from nightcrew_agents._terminal import tables
    from nightcrew_agents._terminal.canvas import Canvas

    with Canvas(datetime.now(UTC), cli.out.tz) as canvas:  # `cli.now` asks a team, and there may be none.
        return tables.teams(canvas, teams, cli.team)


def show(cli: Invocation) -> None:
    """Show the team's lead and settings."""
    team = cli.client.call(c.ShowTeam())
    facts = {
        "team": team.name,
        "lead": team.lead or "none",
        "paused": "yes" if team.paused else "no",
        **_settings(team),
    }
    width = max(map(len, facts))
    cli.out.answer(team, "\n".join(f"{key:{width}}  {value}" for key, value in facts.items()))
    _say_warnings(team)


def _settings(team: views.Team) -> dict[str, str]:
    return {key: _as_typed(value) for key, value in team.settings.items()}


def _as_typed(value: object) -> str:
    """A setting's value as a person would type it in `team set`."""
    if value is None or isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:,}" if isinstance(value, int | float) else str(value)


def _say_warnings(team: views.Team) -> None:
    for warning in team.warnings:
        say(f"Warning: {warning}")


def create(cli: WriteInvocation, name: TeamName) -> None:
    """Create a team."""
    team = cli.write(c.CreateTeam(name))
    cli.out.answer(team, f"Created the team {team.name}. Use it with --team {team.name}.")


def delete(
    cli: WriteInvocation, name: TeamName, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False
) -> None:
    """Delete a team, with all of its mail, tasks and history.

    It asks first, but only on a terminal. A machine that was invited with --teams cannot delete a team.
    """
    question = f"Delete {names.name(name, 'team name')}, with all of its mail, tasks and history?"
    if not yes and sys.stdin and sys.stdin.isatty() and not typer.confirm(question, err=True):
        raise Refused("declined", "Nothing was deleted.", "To delete it, answer y or add --yes.")
    team = cli.write(c.DeleteTeam(name))
    cli.out.answer(team, f"Deleted the team {team.name}.")


def lead(cli: WriteInvocation, agent: Annotated[str, Argument(metavar="AGENT", help="The new lead.")]) -> None:
    """Hand the lead to an agent."""
    team = cli.write(c.SetLead(agent))
    cli.out.answer(team, f"{team.lead} leads {team.name}.")


def pause(cli: WriteInvocation) -> None:
    """Stop agents from claiming tasks. They keep what they hold."""
    team = cli.write(c.SetPaused(True))
    cli.out.answer(team, f"{team.name} is paused: no agent can claim a task until `nightcrew team resume`.")


def resume(cli: WriteInvocation) -> None:
    """Let agents claim tasks again."""
    team = cli.write(c.SetPaused(False))
    cli.out.answer(team, f"{team.name} is running.")


def set_(
    cli: WriteInvocation,
    key: Annotated[str, Argument(metavar="KEY", help="A setting that `team show` lists, such as stuck_after.")],
    value: Annotated[str, Argument(metavar="VALUE", help="A duration such as 90s, a number such as 2M, or off.")],
) -> None:
    """Change one of the team's settings.

    Warnings go to stderr, and are in the JSON as `warnings`.

    See docs/reference/settings.md.
    """
    team = cli.write(c.SetSetting(key, value))
    cli.out.answer(team, "; ".join(f"{name} {setting}" for name, setting in _settings(team).items()))
    _say_warnings(team)


def dismiss(cli: WriteInvocation, key: Annotated[str, Argument(metavar="KEY", help="The key in the brief.")]) -> None:
    """Take a worker's report of trouble out of the brief."""
    if not cli.write(work.ClearTrouble(key)):
        message = f"No worker's report has the key {names.quote_input(key)}."
        raise Refused("unknown_trouble", message, "`nightcrew brief` shows the key of each that can be dismissed.")
    cli.out.answer({"dismissed": key}, "Dismissed.")


GROUP = Group(
    "Create and delete teams; set a team's lead, pause and settings.",
    {
        "list": list_,
        "show": show,
        "create": create,
        "delete": delete,
        "lead": lead,
        "pause": pause,
        "resume": resume,
        "set": set_,
        "dismiss": dismiss,
    },
)
