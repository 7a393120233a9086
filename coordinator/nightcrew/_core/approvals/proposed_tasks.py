"""Approving the tasks that a planning task proposes. `plans/planning.py` has the steps before this.

The hub holds the checked tasks from the moment that they are proposed. So the approval itself accepts them, in the
same entry, and they reach the board as those of any import do: once, whoever approved and whatever is killed.
"""

from hashlib import blake2b

from nightcrew._core.engine.bounds import first_few
from nightcrew._core.mail.messages import withdraw_assignment
from nightcrew._core.state.holds import PLAN
from nightcrew._core.state.plan_book import AcceptedPlan, Plan
from nightcrew._core.state.planning import Planning
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import State, TeamDecision, fold
from nightcrew._core.tasks.claims import complete
from nightcrew._core.tasks.editing import check_move
from nightcrew._protocol import events as ev
from nightcrew._protocol.plans import HELD
from nightcrew._protocol.refusals import Refused


def earlier_tasks(state: State, repo: str | None, origin: str) -> list[Task]:
    """What imports and approved plans have made of the same document, other than what is cancelled."""
    prefixes = (f"{origin}#", f"{origin}:")  # FILE#ID, or FILE:TAG#ID
    found = (task for prefix in prefixes for task in state.board.sourced(repo, prefix, None)[1])
    return sorted((task for task in found if task.status != "cancelled"), key=lambda task: task.number)


def is_replaceable(task: Task) -> bool:
    return task.status == "pending" and task.epoch == 0


def digest_of(earlier: list[Task]) -> str:
    """It changes whenever an approval would cancel, or leave alone, other tasks than the person was told."""
    facts = " ".join(f"{task.id}:{is_replaceable(task)}" for task in earlier)
    return blake2b(facts.encode(), digest_size=8).hexdigest()


def accept_proposed_tasks(decision: TeamDecision, task: Task, planning: Planning) -> None:
    person, board = decision.caller.name, decision.state.board
    check_move(task, ev.TaskCompleted, "approved")
    earlier = earlier_tasks(decision.state, task.repo, planning.origin)
    if digest_of(earlier) != planning.board_digest:
        message = f"Since {task.id} was planned, other tasks from {planning.origin} have been added, begun or ended."
        hint = (
            f"Nothing was imported. Have it planned again with `nightcrew task reject {task.id} REASON`, or edit and "
            f"import it by hand: `nightcrew plan check {task.id} --out plan.toml`."
        )
        raise Refused("changed", message, hint)
    decision.emit(ev.TaskApproved(task.id, person, PLAN))
    decision.emit(ev.HoldLifted(task.id, PLAN))
    replaced = list(filter(is_replaceable, earlier))
    for old in replaced:
        withdraw_assignment(decision, old.id, old.to)
        decision.emit(ev.TaskCancelled(old.id, person, f"The plan of {task.id} replaces it."))
    summary = f"Added {board.next_id}"
    if len(planning.tasks) > 1:
        summary += f" to T{len(board.tasks) + len(planning.tasks)}"
    if replaced:
        summary += f", and cancelled {first_few([old.id for old in replaced], 20)}"
    summary += ". The new tasks are held until `nightcrew plan release`." if planning.hold else "."
    complete(decision, task, task.planned_by, summary, ())
    decision.emit(ev.ProposalAccepted(task.id, person, HELD if planning.hold else None))


@fold(ev.ProposalAccepted)
def _proposal_accepted(state: State, event: ev.ProposalAccepted, at: int) -> None:
    task = state.board.tasks[event.task]
    planning = task.planning
    assert planning
    plan = Plan(event.by, task.repo, tasks=list(planning.tasks), keys={item.key for item in planning.tasks})
    state.plans.accepted = AcceptedPlan(plan, at, len(state.board.tasks) + 1, hold=event.hold)
    planning.document, planning.draft, planning.tasks = "", "", ()
