"""A team as a machine: commands in, events out, and events folded into its state."""

from typing import Any

from nightcrew._core import (  # noqa: F401 - Importing a module registers its rules.
    access,
    apply,
    approvals,
    brief,
    claims,
    forecast,
    handoff,
    landing,
    leases,
    mail,
    native,
    output,
    plans,
    reopening,
    restoring,
    reviews,
    roster,
    schedules,
    settings,
    sweep,
    task_lists,
    tasks,
    turns,
    unfolding,
    waking,
    workers,
)
from nightcrew._core.decision import Answer
from nightcrew._core.ledger import Machine
from nightcrew._core.lookup import find_member, find_task, me
from nightcrew._core.state import TeamDecision, rule
from nightcrew._protocol import commands as c
from nightcrew._protocol import names
from nightcrew._protocol.events import Heard
from nightcrew._protocol.wire import Command

# A host sends these on its agents' behalf, which says nothing of whether its person is there.
_IMPERSONAL = (c.Beat, c.Join, c.Watch, c.ListConcerns)


@rule(c.Watch)
@rule(c.ReadLog)
@rule(c.Search)
def _left_to_the_service(d: TeamDecision, command: c.Watch | c.ReadLog | c.Search) -> Answer[None]:
    if not isinstance(command, c.Watch) and command.where.task is not None:
        find_task(d.state, command.where.task)
    if not isinstance(command, c.Watch) and command.where.agent not in (None, names.SYSTEM, *d.state.renamed):
        find_member(d.state, command.where.agent or "")
    return lambda: None


def decide(d: TeamDecision, command: Command[Any]) -> Answer[Any]:
    access.check_caller(d.caller, command)
    impersonal = isinstance(command, _IMPERSONAL) or (isinstance(command, c.ReadLog) and command.unattended)
    if not d.caller.is_coordinator and access.check_member(d, command) and not impersonal:
        d.signs.append(Heard(d.caller.name, me(d).incarnation, d.now))
    answer: Answer[Any] = rule.table[type(command)](d, command)
    return answer


TEAM = Machine(
    commands={kind.op: kind for kind in rule.table if issubclass(kind, Command)},
    decide=decide,
    apply=apply.apply,
    apply_sign=apply.apply_sign,
    acted=apply.acted,
    owed=unfolding.owed,
)
