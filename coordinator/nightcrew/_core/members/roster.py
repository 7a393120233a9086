"""Joining, heartbeats, leaving and dying."""

from functools import partial
from itertools import count

from nightcrew._core.access import Audience, forbidden, session_status
from nightcrew._core.engine.bounds import at_most, clip, required, within
from nightcrew._core.engine.decision import Answer
from nightcrew._core.engine.pages import page
from nightcrew._core.mail.messages import notify
from nightcrew._core.members import departure
from nightcrew._core.state.lookup import calling_member, find_agent, find_member, in_charge
from nightcrew._core.state.presence import beat_interval_ms, presence, show_agent
from nightcrew._core.state.team import TeamDecision, rule
from nightcrew._protocol import commands as c, events as ev, limits, names, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import Actor


def answer_with_agent(decision: TeamDecision, name: str) -> Answer[views.Agent]:
    return lambda: show_agent(decision.state, decision.state.members[name], decision.now)


def _roles(roles: tuple[str, ...]) -> tuple[str, ...]:
    at_most(len(roles), limits.ROLES_MAX, "roles")
    return tuple(dict.fromkeys(names.name(role.removeprefix("@"), "role") for role in roles))


def name_refusal(decision: TeamDecision, name: str) -> Refused | None:
    """Why a new session cannot have this name."""
    member = decision.state.members.get(name)
    if member is None:
        return None
    if member.is_person:
        return Refused("name_taken", f"{name} is a person's name.", "Use another name.")
    if member.marked:
        hint = f"The lead or a person can run `nightcrew agent revive {name}`."
        return Refused("name_taken", f"{name} is dead ({member.cause}), and stays so until it is revived.", hint)
    seen_as = presence(decision.state, member, decision.now)
    if seen_as != "offline" and not member.vacant:
        return Refused(
            "name_taken",
            f"{name} is in use on {member.host} ({seen_as}).",
            f"Use another name. If that session is gone, `nightcrew agent leave --as {name}` on its host frees it.",
        )
    return None


def _free_name(decision: TeamDecision, kind: str, prefer: str | None) -> str:
    if prefer and not name_refusal(decision, names.member_name(prefer)):
        return prefer.lower()
    stem = f"{kind}-{decision.caller.host}"[: limits.NAME_LENGTH_MAX - 5]
    candidates = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
    return next(name for name in candidates if not name_refusal(decision, name))


@rule(c.Join)
def join(decision: TeamDecision, command: c.Join) -> Answer[views.Joined]:
    runtime = names.name(command.runtime, "runtime")
    if runtime == names.PERSON:
        raise Refused("invalid_name", "An agent cannot have the runtime `person`.", "Name the tool that it runs in.")
    kind = f"{runtime}-worker" if command.works_in else runtime  # Mail for a person's session must not go to a worker.
    name = _free_name(decision, kind, command.prefer) if command.name is None else names.member_name(command.name)
    if refusal := name_refusal(decision, name):
        raise refusal
    roles, previous = _roles(command.roles), decision.state.members.get(name)
    if previous is None:
        at_most(len(decision.state.members) + 1, limits.MEMBERS_MAX, "members")
    else:
        departure.free_holdings(decision, previous, "was replaced by a new session", crashed=False)
        if not roles and command.name is not None:  # A name that the hub chose says nothing about roles.
            roles = previous.roles
    decision.emit(ev.AgentJoined(name, decision.nonce, decision.caller.host, runtime, roles, command.works_in))
    return lambda: views.Joined(show_agent(decision.state, decision.state.members[name], decision.now), decision.nonce)


@rule(c.Leave)
def leave(decision: TeamDecision, command: c.Leave) -> Answer[views.Agent]:
    if command.crashed:
        cause = clip(command.cause, 300) or "its process ended without a goodbye"
        departure.die(decision, calling_member(decision), cause, marked=False)
    else:
        departure.leave(decision, calling_member(decision))
    return answer_with_agent(decision, decision.caller.name)


@rule(c.Heartbeat)
def heartbeat(decision: TeamDecision, command: c.Heartbeat) -> Answer[views.Agent]:
    member = calling_member(decision)
    decision.signs_of_life.append(ev.Heard(member.name, member.incarnation, decision.now, command.activity))
    return answer_with_agent(decision, decision.caller.name)


@rule(c.Beat)
def beat(decision: TeamDecision, command: c.Beat) -> Answer[views.BeatReply]:
    names.name(command.beater, "beater")
    at_most(len(command.agents), limits.RECIPIENTS_MAX, "agents in one beat")
    statuses = []
    for pulse in command.agents:
        status = session_status(decision.state, decision.caller.host, Actor(pulse.name, pulse.incarnation))
        if status != "ok":
            statuses.append(views.SessionStatus(pulse.name, status))
            continue
        progress_at = None if pulse.progress_ago_ms is None else decision.now - pulse.progress_ago_ms
        reported = (pulse.activity, pulse.limited_until, progress_at, pulse.reach, pulse.duty)
        decision.signs_of_life.append(ev.Heard(pulse.name, pulse.incarnation, decision.now, *reported))
        member = decision.state.members[pulse.name]
        statuses.append(views.SessionStatus(pulse.name, status, len(member.unread), member.waking, member.rally > 0))
    return lambda: views.BeatReply(beat_interval_ms(decision.state), statuses)


@rule(c.MarkDead)
def mark_dead(decision: TeamDecision, command: c.MarkDead) -> Answer[views.Agent]:
    member, reason = find_agent(decision.state, command.name), within(command.reason, limits.LINE_BYTES_MAX, "reason")
    if not member.marked:
        cause = f"marked dead by {decision.caller.name}{': ' + reason if reason else ''}"
        departure.die(decision, member, cause, marked=True)
    return answer_with_agent(decision, member.name)


@rule(c.ShutOut)
def shut_out(decision: TeamDecision, command: c.ShutOut) -> Answer[bool]:
    """One agent at a time, so that the entry stays small. The agent is not at fault, so no attempt is spent."""
    for member in decision.state.members.values():
        if member.lifecycle == "active" and member.host in command.hosts:
            decision.emit(ev.AgentDied(member.name, f"its host {member.host} was revoked", member.last_seen))
            departure.free_holdings(decision, member, "was shut out", crashed=False)
            departure.tell_senders(decision, member, "was shut out")
            break
    return lambda: bool(decision.events)


@rule(c.Revive)
def revive(decision: TeamDecision, command: c.Revive) -> Answer[views.Agent]:
    member = find_agent(decision.state, command.name)
    if member.lifecycle == "dead":
        decision.emit(ev.AgentRevived(member.name))
    return answer_with_agent(decision, member.name)


@rule(c.SetRoles)
def set_roles(decision: TeamDecision, command: c.SetRoles) -> Answer[views.Agent]:
    member = calling_member(decision) if command.name is None else find_member(decision.state, command.name)
    if member is not calling_member(decision) and not in_charge(decision.state, calling_member(decision)):
        raise forbidden(Audience.LEAD, decision.caller)
    decision.emit(ev.RolesSet(member.name, _roles(command.roles)))
    return answer_with_agent(decision, member.name)


@rule(c.Rename)
def rename(decision: TeamDecision, command: c.Rename) -> Answer[views.Agent]:
    name = names.member_name(command.name)
    if name != decision.caller.name:
        if refusal := name_refusal(decision, name):
            raise refusal
        if previous := decision.state.members.get(name):
            departure.free_holdings(decision, previous, "was replaced by a new session", crashed=False)
        decision.emit(ev.AgentRenamed(decision.caller.name, name))
    return answer_with_agent(decision, name)


@rule(c.RequestShutdown)
def request_shutdown(decision: TeamDecision, command: c.RequestShutdown) -> Answer[views.Agent]:
    member, reason = find_agent(decision.state, command.name), within(command.reason, limits.LINE_BYTES_MAX, "reason")
    if member.lifecycle != "active":
        code = "recipient_dead" if member.lifecycle == "dead" else "wrong_status"
        raise Refused(code, f"{member.name} is already gone ({member.lifecycle}).", "There is nothing to stop.")
    departure.withdraw_shutdown(decision, member)  # This request takes the place of any earlier one.
    decision.emit(ev.ShutdownRequested(member.name, decision.caller.name, reason))
    body = (
        f"{decision.caller.name} asks you to shut down{': ' + reason if reason else '.'}\n"
        "Note your progress, then approve or reject (`agent answer --approve`, or `--reject REASON`)."
    )
    notify(
        decision, [member.name], "Shutdown requested", body, kind="shutdown", sender=decision.caller.name, urgent=True
    )
    return answer_with_agent(decision, member.name)


@rule(c.AnswerShutdown)
def answer_shutdown(decision: TeamDecision, command: c.AnswerShutdown) -> Answer[views.Agent]:
    member = calling_member(decision)
    if member.shutdown_by is None:
        raise Refused("wrong_status", f"Nobody has asked {member.name} to shut down.", "To go, use `agent leave`.")
    check_reason = within if command.approve else required
    reason = check_reason(command.reason, limits.LINE_BYTES_MAX, "reason")
    decision.emit(ev.ShutdownAnswered(member.name, command.approve, reason))
    verdict = "approved" if command.approve else "rejected"
    body = f"{member.name} {verdict} the shutdown{': ' + reason if reason else '.'}"
    notify(decision, [member.shutdown_by], f"Shutdown {verdict}", body, sender=member.name)
    if command.approve:
        departure.leave(decision, member)
    else:
        departure.withdraw_shutdown(decision, member)
    return answer_with_agent(decision, member.name)


@rule(c.ListAgents)
def list_agents(decision: TeamDecision, command: c.ListAgents) -> Answer[views.Page[views.Agent]]:
    members = list(decision.state.members.values())
    show = partial(show_agent, decision.state, now=decision.now)
    return lambda: page(members, lambda member: member.name, show, command.cursor, command.limit)


@rule(c.EnrollPeople)
def enroll_people(decision: TeamDecision, command: c.EnrollPeople) -> Answer[None]:
    for name in dict.fromkeys(command.names):
        if name not in decision.state.members:
            decision.emit(ev.PersonEnrolled(name))
    return lambda: None
