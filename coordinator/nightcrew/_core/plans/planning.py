"""A planning task, from the request to the proposal. `approvals/proposed_tasks.py` has the approval.

A run hands in a draft, which holds nothing up. Its worker checks the draft, and only the worker can propose tasks.
"""

from hashlib import blake2b

import msgspec

from nightcrew._core.approvals.proposed_tasks import digest_of, earlier_tasks, is_replaceable
from nightcrew._core.engine.bounds import clip, first_few, first_that_fit, required, within
from nightcrew._core.engine.decision import Answer
from nightcrew._core.leases.ending import end_task_leases
from nightcrew._core.mail.messages import notify
from nightcrew._core.plans.edges import check_edges, with_item_key
from nightcrew._core.plans.importing import checked_item, sourced
from nightcrew._core.state.holds import PLAN
from nightcrew._core.state.keys import next_hold_key
from nightcrew._core.state.lookup import calling_member, find_task, in_charge
from nightcrew._core.state.plan_book import Plan
from nightcrew._core.state.planning import Planning
from nightcrew._core.state.presence import on_duty
from nightcrew._core.state.task import FINISHED, Task
from nightcrew._core.state.team import State, TeamDecision, fold, rule
from nightcrew._core.tasks.editing import cancel
from nightcrew._core.tasks.fields import checked_base
from nightcrew._core.tasks.readiness import why_unfit
from nightcrew._core.tasks.showing import answer_with_task
from nightcrew._protocol import events as ev, limits, names, views
from nightcrew._protocol.plans import Planned
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.task_definition import DEFAULT_PRIORITY, Needs
from nightcrew._protocol.workers import planning, work

_EARLIER_BYTES_MAX = 32 * limits.KB  # so that they fit in one reply with the document, the draft and the TOML
_TOML_BYTES_MAX = limits.DRAFT_BYTES_MAX * 3 // 2  # It has each task's source and inferred files too.
_IDS_SHOWN = 50


def _planning_of(task: Task) -> Planning:
    if task.planning is None:
        message = f"{task.id} is no planning task."
        raise Refused("wrong_status", message, "`nightcrew plan import PATH --by RUNTIME` adds one.")
    return task.planning


def _source_prefix(origin: str) -> str:
    return f"planning:{origin}#"


def _add_planning_task(decision: TeamDecision, command: planning.RequestPlan, digest: str) -> str:
    id = decision.state.board.next_id
    decision.emit(
        ev.TaskAdded(
            task=id,
            uid=decision.nonce,
            by=decision.caller.name,
            title=required(command.title, limits.LINE_BYTES_MAX, "title"),
            priority=DEFAULT_PRIORITY,
            body=within(command.goal, limits.NOTE_BYTES_MAX, "goal"),
            repo=command.repo,
            base=command.base and checked_base(command.base),
            needs=Needs(runtimes=(names.name(command.runtime, "runtime"),)),
            source=_source_prefix(command.origin) + id,
            source_digest=digest,
        )
    )
    document = within(command.document, limits.BODY_BYTES_MAX, "document")
    decision.emit(ev.PlanRequested(id, command.origin, document, command.hold))
    return id


@rule(planning.RequestPlan)
def request_plan(decision: TeamDecision, command: planning.RequestPlan) -> Answer[planning.RequestedPlan]:
    state, asker = decision.state, calling_member(decision)
    required(command.origin, limits.LINE_BYTES_MAX // 2, "document's path")
    asked = (command.goal, command.document, command.runtime.lower(), command.base, command.hold)
    digest = blake2b(msgspec.json.encode(asked), digest_size=8).hexdigest()
    _, requests = state.board.sourced(command.repo, _source_prefix(command.origin), None)
    last = max((task for task in requests if task.planning), key=lambda task: task.number, default=None)
    replaced = None
    if last and last.source_digest == digest and last.status not in ("failed", "cancelled") and not command.again:
        id, is_new = last.id, False
    else:
        id, is_new = _add_planning_task(decision, command, digest), True
        if last and last.status not in FINISHED:
            if last.created_by != asker.name and not in_charge(state, asker):
                message = f"{last.id} plans that already, and only {last.created_by}, the lead or a person may end it."
                raise Refused("forbidden", message, "Ask one of them.")
            cancel(decision, last, asker.name, f"{id} plans it instead.")
            replaced = last.id

    def answer() -> planning.RequestedPlan:
        task = state.board.tasks[id]
        in_repo = (worker for worker in on_duty(state, decision.now) if command.repo in worker.repos)
        workers = [worker.name for worker in in_repo if not why_unfit(state, task, worker)]
        return planning.RequestedPlan(answer_with_task(decision, id)(), is_new, replaced, workers)

    return answer


@rule(planning.ReadPlanning)
def read_planning(decision: TeamDecision, command: planning.ReadPlanning) -> Answer[planning.PlanningInput]:
    task = find_task(decision.state, command.id)
    kept = _planning_of(task)
    earlier = [sourced(each, task.repo) for each in earlier_tasks(decision.state, task.repo, kept.origin)]
    shown = list(first_that_fit(earlier, _EARLIER_BYTES_MAX))
    return lambda: planning.PlanningInput(kept.origin, kept.document, shown, kept.draft, kept.drafts, kept.toml)


def _checked_tasks(state: State, task: Task, origin: str, items: tuple[Planned, ...]) -> tuple[Planned, ...]:
    """They can only be new tasks of the planning task's own repository, so no check can be out of date at approval."""
    prefix = f"{origin}:{planning.proposal_tag(task.id, task.epoch)}#"
    keys = {item.key for item in items}
    checked: dict[str, Planned] = {}
    for item in items:
        try:
            is_new = item.key.startswith(prefix) and item.key not in checked and item.state == "open"
            if not is_new or item.repo or item.parent not in (None, *keys):
                message = "A proposed task must be a new one in this repository, and part of no task on the board."
                raise Refused("bad_plan", message, "Correct it, or leave it out.")
            checked[item.key] = checked_item(state, item, task.repo)
        except Refused as refusal:
            raise with_item_key(item, refusal) from None
    check_edges(state, Plan(task.created_by, task.repo, tasks=list(checked.values()), keys=keys), {})
    return tuple(checked.values())


def _what_approval_does(kept: Planning, count: int, earlier: list[Task]) -> str:
    held = ", held until `plan release`" if kept.hold else ""
    sentences = [f"Approving it adds {count} task{'' if count == 1 else 's'}{held}."]
    if ids := [each.id for each in earlier if is_replaceable(each)]:
        sentences.append(f"It cancels what came from {kept.origin} and has not started: {first_few(ids, _IDS_SHOWN)}.")
    if ids := [each.id for each in earlier if not is_replaceable(each)]:
        sentences.append(f"Begun or done, and so left alone: {first_few(ids, _IDS_SHOWN)}.")
    return " ".join(sentences)


def _tell_people(decision: TeamDecision, task: Task, gist: str) -> None:
    this_plan = f"{task.id} --seen {next_hold_key(task, PLAN, decision.now)}"
    body = (
        f"{gist}\n\nRead it with `nightcrew task show {task.id}`. To decide: `nightcrew task approve {this_plan}`, or "
        f"`nightcrew task reject {this_plan} REASON`."
    )
    people = [member.name for member in decision.state.members.values() if member.is_person]
    subject = f"Plan for {task.id}: {clip(task.title, 80)}"
    notify(decision, people, subject, body, sender=decision.caller.name, task=task.id)


@rule(planning.ProposeTasks)
def propose_tasks(decision: TeamDecision, command: planning.ProposeTasks) -> Answer[views.Task]:
    """The claim ends in the same entry, so a worker that is killed now costs nothing. Its wrong drafts are forgiven."""
    state, name = decision.state, decision.caller.name
    task = find_task(state, command.id)
    kept = _planning_of(task)
    if not calling_member(decision).worker:
        raise Refused("forbidden", "Only a worker proposes tasks.", "Import your own plan with `plan import`.")
    items = _checked_tasks(state, task, kept.origin, command.tasks)
    earlier = earlier_tasks(state, task.repo, kept.origin)
    effect = _what_approval_does(kept, len(items), earlier)
    shown = required(command.shown, 2 * limits.DRAFT_BYTES_MAX, "plan")
    toml = within(command.toml, _TOML_BYTES_MAX, "plan")
    decision.emit(ev.PlanProposed(task.id, name, f"{effect}\n\n{shown}"))
    decision.emit(ev.TasksProposed(task.id, items, toml, digest_of(earlier)))
    decision.emit(ev.HoldPlaced(task.id, views.Hold(PLAN, f"by {name}")))
    decision.emit(ev.TaskReleased(task.id, name, 0, f"{name} stopped: {work.PLAN_WAITS}"))
    end_task_leases(decision, task)
    _tell_people(decision, task, effect)
    return answer_with_task(decision, task.id)


@fold(ev.PlanRequested)
def _plan_requested(state: State, event: ev.PlanRequested, at: int) -> None:
    state.board.tasks[event.task].planning = Planning(event.origin, event.document, event.hold)


@fold(ev.PlanDrafted)
def _plan_drafted(state: State, event: ev.PlanDrafted, at: int) -> None:
    kept = _planning_of(state.board.tasks[event.task])
    kept.draft = event.text
    kept.drafts += 1


@fold(ev.TasksProposed)
def _tasks_proposed(state: State, event: ev.TasksProposed, at: int) -> None:
    kept = _planning_of(state.board.tasks[event.task])
    kept.tasks, kept.toml, kept.board_digest = event.tasks, event.toml, event.board_digest
