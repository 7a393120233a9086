"""`nightcrew` with no command: where you stand, and what to do next."""

import contextlib
import os
import signal
from collections.abc import Iterator

from nightcrew._host.home import Home
from nightcrew._host.hub_availability import is_standby, require_hub
from nightcrew._host.project import FILE_NAME, checkout_top
from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew_agents._actions.brief import read_brief
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._text.safe import several
from nightcrew_agents._text.standing import ADD_A_TASK, START_THE_NIGHT, standing, with_steps

_PATIENCE_S = 4  # Other commands wait much longer for a hub that is away.
_INIT = ("nightcrew init", "in your repository: find its tests")
_FIRST_NIGHT = [
    ("nightcrew up", "start the hub"),
    _INIT,
    (ADD_A_TASK, "as often as you like"),
    (START_THE_NIGHT, "start the workers"),
]


def show_standing(cli: Invocation) -> None:
    try:
        with _impatience():
            text = _standing(cli)
    except Unreachable as outage:
        text = f"{outage.message}\n{outage.hint}"
    cli.out.answer(None, f"{text}\n\n`nightcrew --help` lists every command.")


def _standing(cli: Invocation) -> str:
    home = Home.current()
    if not (home.credentials() or home.hub.exists() or is_standby(home)):
        others = "`nightcrew demo` shows a night with no key, and `nightcrew join` uses another machine's hub."
        return with_steps(["This machine has no hub yet. A first night takes four commands.", others], _FIRST_NIGHT)
    require_hub(home)
    if not (cli.project or os.environ.get("NIGHTCREW_TEAM")):
        return _outside_a_project(cli)
    try:
        brief = read_brief(cli.context, c.GetBrief(limit=1))
    except Refused as refusal:
        if refusal.code != "unknown_team":
            raise
        return with_steps([f"The hub is up, and has no team {cli.team} yet."], [(_INIT[0], "create the team")])
    return standing(brief, list(cli.client.read_all(c.ListAgents())))


def _outside_a_project(cli: Invocation) -> str:
    teams = [team.name for team in cli.client.call(c.ListTeams())]
    if checkout_top(cli.cwd):
        return with_steps([f"The hub is up. This repository has no {FILE_NAME} yet."], _FIRST_NIGHT[1:])
    facts, steps = ["The hub is up. This folder is in no git repository."], [_INIT]
    if teams:
        facts.append(f"Teams: {several(teams)}.")
        steps.insert(0, ("nightcrew brief", "read what every team did and needs"))
    return with_steps(facts, steps)


@contextlib.contextmanager
def _impatience() -> Iterator[None]:
    def give_up(*_: object) -> None:
        hint = "Run `nightcrew up` on its machine. If it is up, `nightcrew doctor` looks for the cause."
        raise Unreachable(f"The hub has not answered in {_PATIENCE_S} seconds.", hint)

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_PATIENCE_S)
    try:
        yield
    finally:
        signal.alarm(0)
