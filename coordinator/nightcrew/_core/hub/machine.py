"""The hub as a machine: which teams exist, and which hosts may use them."""

from typing import Any

from nightcrew._core import access
from nightcrew._core.engine.bounds import at_most
from nightcrew._core.engine.decision import Answer
from nightcrew._core.engine.ledger import Machine, set_clock_back
from nightcrew._core.hub.hosts import HubDecision, HubState, fold, rule
from nightcrew._protocol import clocks, commands as c, events as ev, limits, names, views
from nightcrew._protocol.brokers import ShowBrokers
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.stopped import ListStoppedTeams
from nightcrew._protocol.times import instant
from nightcrew._protocol.wire import Command
from nightcrew._version import VERSION


@rule(c.FoundHub)
def found_hub(decision: HubDecision, command: c.FoundHub) -> Answer[None]:
    if not decision.state.hosts:
        decision.emit(ev.HostAdded(command.host, command.person, command.nkey))
        decision.emit(ev.TeamCreated(names.DEFAULT_TEAM, decision.nonce))
    return lambda: None


@rule(c.CreateTeam)
def create_team(decision: HubDecision, command: c.CreateTeam) -> Answer[views.TeamListing]:
    name = names.name(command.name, "team name")
    if not decision.state.hosts[decision.caller.host].may_use(name):
        raise Refused(
            "forbidden", f"{decision.caller.host} may not use a team named {name}.", "Ask for a wider invitation."
        )
    if name not in decision.state.teams:
        at_most(len(decision.state.teams) + 1, limits.TEAMS_MAX, "teams")
        decision.emit(ev.TeamCreated(name, decision.nonce))
    elif not command.exist_ok:
        raise Refused("name_taken", f"There is already a team named {name}.", f"Use it with --team {name}.")
    return lambda: decision.state.teams[name]


@rule(c.DeleteTeam)
def delete_team(decision: HubDecision, command: c.DeleteTeam) -> Answer[views.TeamListing]:
    team = decision.state.team_for(decision.caller.host, names.name(command.name, "team name"))
    if decision.state.hosts[decision.caller.host].teams is not None:
        hint = "Run it on a machine that may use every team, such as the hub's."
        raise Refused("forbidden", f"{decision.caller.host} was invited to use {team.name}, not to delete it.", hint)
    decision.emit(ev.TeamDeleted(team.name))
    return lambda: team


@rule(c.ShowRelease)
def show_release(decision: HubDecision, command: c.ShowRelease) -> Answer[str]:
    return lambda: VERSION


@rule(c.ListTeams)
def list_teams(decision: HubDecision, command: c.ListTeams) -> Answer[list[views.TeamListing]]:
    host = decision.state.hosts[decision.caller.host]
    return lambda: [team for name, team in sorted(decision.state.teams.items()) if host.may_use(name)]


@rule(clocks.ResetClock)
def reset_clock(decision: HubDecision, command: clocks.ResetClock) -> Answer[None]:
    """The core only checks who is asking. The service reads the clock, and sets each log back."""
    if decision.state.hosts[decision.caller.host].teams is not None:
        hint = "Run it on a machine that may use every team, such as the hub's."
        raise Refused("forbidden", f"{decision.caller.host} may use only some teams, and this changes all.", hint)
    return lambda: None


@rule(clocks.SetHubClockBack)
def set_hub_clock_back(decision: HubDecision, command: clocks.SetHubClockBack) -> Answer[None]:
    return set_clock_back(decision, command.to)


@rule(clocks.ShowHubTime)
@rule(c.ListAddresses)
@rule(ShowBrokers)
@rule(ListStoppedTeams)
def _left_to_the_service(decision: HubDecision, command: object) -> Answer[None]:
    """The core only checks who is asking. The answer needs I/O, so the service makes it."""
    return lambda: None


@fold(ev.TeamCreated)
def _team_created(state: HubState, event: ev.TeamCreated, at: int) -> None:
    state.teams[event.name] = views.TeamListing(event.name, event.uid, instant(at))


@fold(ev.TeamDeleted)
def _team_deleted(state: HubState, event: ev.TeamDeleted, at: int) -> None:
    state.deleted[state.teams.pop(event.name).uid] = event.name


@fold(ev.ClockSetBack)
def _clock_set_back(state: HubState, event: ev.ClockSetBack, at: int) -> None:
    """An invitation that was made in the future keeps the rest of its time, and no more."""
    for invitation in state.invitations.values():
        if invitation.host.since > at:
            invitation.host.since, invitation.expires_at = at, invitation.expires_at - event.by_ms


def _decide(decision: HubDecision, command: Command[Any]) -> Answer[Any]:
    access.check_caller(decision.caller, command)
    if not decision.caller.is_coordinator:
        decision.state.caller(decision.caller.host, decision.caller.actor)  # The host may have been revoked meanwhile.
    answer: Answer[Any] = rule.table[type(command)](decision, command)
    return answer


HUB: Machine[HubState] = Machine(
    commands={kind.op: kind for kind in rule.table if issubclass(kind, Command)},
    decide=_decide,
    apply=lambda state, event, at, record: fold.table[type(event)](state, event, at),
)
