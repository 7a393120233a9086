"""Find what a command names, or refuse with what was probably meant."""

from difflib import get_close_matches

from nightcrew._core.engine.bounds import first_few
from nightcrew._core.state.lease_book import Lease
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Member, State, TeamDecision
from nightcrew._protocol import names
from nightcrew._protocol.refusals import Refused


def calling_member(decision: TeamDecision) -> Member:
    return decision.state.members[decision.caller.name]


def is_a_run(decision: TeamDecision) -> bool:
    """Whether the caller is the CLI that a worker runs."""
    return bool(decision.caller.actor and decision.caller.actor.attached and calling_member(decision).worker)


def task_under_review(decision: TeamDecision) -> str | None:
    """The id of the task whose work the caller is reviewing, if any."""
    return next((id for id, claim in calling_member(decision).claims.items() if claim.is_review), None)


def is_its_reviewers_run(decision: TeamDecision, task: Task) -> bool:
    claim = calling_member(decision).claims.get(task.id)
    return bool(claim and claim.is_review and is_a_run(decision))


def find_member(state: State, text: str) -> Member:
    if text.lower() in names.RESERVED:
        raise Refused("invalid_name", f"{text!r} is not a member's name.", f"For the group, write @{text.lower()}.")
    name = state.current_name(names.name(text))
    if member := state.members.get(name):
        return member
    near = get_close_matches(name, state.members, n=3, cutoff=0.5)
    if any(name == member.runtime or name in member.roles for member in state.members.values()):
        near.insert(0, f"@{name}")
    hint = f"Did you mean {' or '.join(near)}?" if near else f"The team has {first_few(list(state.members), 10)}."
    raise Refused("unknown_agent", f"Team {state.name} has no member named {name}.", hint, near=near)


def find_agent(state: State, text: str) -> Member:
    member = find_member(state, text)
    if member.is_person:
        raise Refused("forbidden", f"{member.name} is a person, and this is for agents.", "Name an agent.")
    return member


def find_task(state: State, text: str) -> Task:
    id = names.task_id(text)
    if task := state.board.tasks.get(id):
        return task
    raise Refused("unknown_task", f"Team {state.name} has no task {id}.", "`nightcrew task list` shows the tasks.")


def find_lease(state: State, text: str) -> Lease:
    id = names.lease_id(text)
    if lease := state.leases.live.get(id):
        return lease
    raise Refused("unknown_lease", f"No live lease is called {id}.", "It may have ended; see `nightcrew lease list`.")


def wrong_status(task: Task, verb: str, hint: str = "") -> Refused:
    status = task.status.replace("_", " ")
    hint = hint or f"See `task show {task.id}`."
    return Refused("wrong_status", f"{task.id} is {status}, so it cannot be {verb}.", hint)


def group_name(address: str) -> str:
    """The word of an `@word` address."""
    word = address[1:].lower()
    return word if word in names.RESERVED else names.name(address[1:], "role or runtime")


def in_group(state: State, member: Member, word: str) -> bool:
    if word == "lead":  # Until the team has a lead, its people lead.
        return member.name == state.lead if state.lead else member.is_person
    return word in ("all", member.runtime) or word in member.roles


def lead_or_people(state: State, *, about: Member) -> list[str]:
    """Whom to tell or ask about a member: the lead or, if the lead is gone or is that member, the people."""
    lead = state.members.get(state.lead or "")
    if lead and lead.lifecycle == "active" and lead is not about:
        return [lead.name]
    return [member.name for member in state.members.values() if member.is_person]


def in_charge(state: State, member: Member) -> bool:
    return member.is_person or member.name == state.lead
