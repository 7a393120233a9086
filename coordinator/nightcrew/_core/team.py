"""A team as a machine: commands in, events out, and events folded into its state."""

# Importing a module of rules registers them, so most of these imports are not used by name.
# ruff: noqa: F401

from typing import Any

from nightcrew._core import access, sweep
from nightcrew._core.approvals import deciding, submitting, verdicts
from nightcrew._core.engine.decision import Answer
from nightcrew._core.engine.ledger import Machine
from nightcrew._core.forge import comments, feedback, issues, posts, pulls
from nightcrew._core.landing import landings, leaving_tests, queue, reopening, reviews, revising
from nightcrew._core.leases import ending, granting, listing
from nightcrew._core.mail import messages, waking
from nightcrew._core.members import clock, restoring, roster, settings, turns
from nightcrew._core.plans import follow_ups, importing, planning, schedules
from nightcrew._core.reports import brief, forecast, forge_work
from nightcrew._core.state import apply
from nightcrew._core.state.lookup import calling_member, find_member, find_task
from nightcrew._core.state.team import TeamDecision, rule
from nightcrew._core.tasks import claims, editing, handoff, lessons, lists, native
from nightcrew._core.workers import claiming, output
from nightcrew._protocol import commands as c, names
from nightcrew._protocol.events import Heard
from nightcrew._protocol.wire import Command

# A host sends these commands on its agents' behalf, so they are no sign of life from the host's person.
_IMPERSONAL = (c.Beat, c.Join, c.Watch, c.ListConcerns)


@rule(c.Watch)
@rule(c.ReadLog)
@rule(c.Search)
def _left_to_the_service(decision: TeamDecision, command: c.Watch | c.ReadLog | c.Search) -> Answer[None]:
    """The answers need I/O, so the service makes them. The core only refuses a filter that names nothing."""
    where = c.HistoryFilter() if isinstance(command, c.Watch) else command.where
    if where.task is not None:
        find_task(decision.state, where.task)
    is_on_a_forge = names.is_forge_account(where.agent or "")
    if where.agent is not None and where.agent not in (names.SYSTEM, *decision.state.renamed) and not is_on_a_forge:
        find_member(decision.state, where.agent)
    return lambda: None


def decide(decision: TeamDecision, command: Command[Any]) -> Answer[Any]:
    access.check_caller(decision.caller, command)
    impersonal = isinstance(command, _IMPERSONAL) or (isinstance(command, c.ReadLog) and command.unattended)
    if not decision.caller.is_coordinator and access.check_member(decision, command) and not impersonal:
        decision.signs_of_life.append(Heard(decision.caller.name, calling_member(decision).incarnation, decision.now))
    answer: Answer[Any] = rule.table[type(command)](decision, command)
    return answer


TEAM = Machine(
    commands={kind.op: kind for kind in rule.table if issubclass(kind, Command)},
    decide=decide,
    apply=apply.apply,
    apply_sign_of_life=apply.apply_sign_of_life,
    acted=apply.acted,
    owed=follow_ups.owed,
)
