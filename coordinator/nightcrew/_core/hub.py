"""The hub as a machine: which teams exist, and which hosts may use them."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from nightcrew._core import access
from nightcrew._core.decision import Answer, Caller, Decision, Handlers, at_most
from nightcrew._core.ledger import Machine
from nightcrew._protocol import commands as c
from nightcrew._protocol import events as ev
from nightcrew._protocol import limits, names, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import instant
from nightcrew._protocol.wire import Actor, Command


@dataclass(slots=True)
class Host:
    name: str
    person: str
    nkey: str
    teams: tuple[str, ...] | None

    def may_use(self, team: str) -> bool:
        return self.teams is None or team in self.teams


@dataclass(slots=True)
class HubState:
    teams: dict[str, views.TeamListing] = field(default_factory=dict)
    hosts: dict[str, Host] = field(default_factory=dict)
    deleted: dict[str, str] = field(default_factory=dict)  # each deleted team's uid, and its name

    def caller(self, host: str, actor: Actor | None) -> Caller:
        if host not in self.hosts:
            raise Refused("forbidden", f"The host {host} is not a member of this hub.", "Ask for a new invitation.")
        return Caller(host, self.hosts[host].person, actor)

    def team_for(self, host: str, name: str) -> views.TeamListing:
        usable = [team for team in self.teams if self.hosts[host].may_use(team)]
        if name in usable:
            return self.teams[name]
        if name in self.teams:
            raise Refused("forbidden", f"{host} may not use the team {name}.", "Ask for an invitation that names it.")
        near = get_close_matches(name, usable, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"Create it with `nightcrew team create {name}`."
        raise Refused("unknown_team", f"This hub has no team named {name}.", hint)


HubDecision = Decision[HubState]
rule = Handlers()
_fold = Handlers()


@rule(c.FoundHub)
def found_hub(d: HubDecision, command: c.FoundHub) -> Answer[None]:
    if not d.state.hosts:
        d.emit(ev.HostAdded(command.host, command.person, command.nkey))
        d.emit(ev.TeamCreated(names.DEFAULT_TEAM, d.nonce))
    return lambda: None


@rule(c.CreateTeam)
def create_team(d: HubDecision, command: c.CreateTeam) -> Answer[views.TeamListing]:
    name = names.name(command.name, "team name")
    if not d.state.hosts[d.caller.host].may_use(name):
        raise Refused("forbidden", f"{d.caller.host} may not use a team named {name}.", "Ask for a wider invitation.")
    if name not in d.state.teams:
        at_most(len(d.state.teams) + 1, limits.TEAMS_MAX, "teams")
        d.emit(ev.TeamCreated(name, d.nonce))
    elif not command.exist_ok:
        raise Refused("name_taken", f"There is already a team named {name}.", f"Use it with --team {name}.")
    return lambda: d.state.teams[name]


@rule(c.DeleteTeam)
def delete_team(d: HubDecision, command: c.DeleteTeam) -> Answer[views.TeamListing]:
    team = d.state.team_for(d.caller.host, names.name(command.name, "team name"))
    d.emit(ev.TeamDeleted(team.name))
    return lambda: team


@rule(c.ListTeams)
def list_teams(d: HubDecision, command: c.ListTeams) -> Answer[list[views.TeamListing]]:
    return lambda: [team for name, team in sorted(d.state.teams.items()) if d.state.hosts[d.caller.host].may_use(name)]


@_fold(ev.TeamCreated)
def _team_created(state: HubState, event: ev.TeamCreated, at: int) -> None:
    state.teams[event.name] = views.TeamListing(event.name, event.uid, instant(at))


@_fold(ev.TeamDeleted)
def _team_deleted(state: HubState, event: ev.TeamDeleted, at: int) -> None:
    state.deleted[state.teams.pop(event.name).uid] = event.name


@_fold(ev.HostAdded)
def _host_added(state: HubState, event: ev.HostAdded, at: int) -> None:
    state.hosts[event.name] = Host(event.name, event.person, event.nkey, event.teams)


def _decide(d: HubDecision, command: Command[Any]) -> Answer[Any]:
    access.check_caller(d.caller, command)
    answer: Answer[Any] = rule.table[type(command)](d, command)
    return answer


HUB: Machine[HubState] = Machine(
    commands={kind.op: kind for kind in rule.table if issubclass(kind, Command)},
    decide=_decide,
    apply=lambda state, event, at: _fold.table[type(event)](state, event, at),
)
