"""Taking a plan whole or not at all.

A plan may be larger than one entry, so its pages are staged first, and make no tasks yet. One command then checks the
whole plan and accepts it. From there the import can only go forward, in `follow_ups.py`.
"""

from collections import Counter
from itertools import islice

import msgspec
from msgspec.structs import replace

from nightcrew._core.engine.bounds import at_most, required, within
from nightcrew._core.engine.decision import Answer
from nightcrew._core.engine.pages import first_page
from nightcrew._core.plans.edges import check_edges, with_item_key
from nightcrew._core.plans.follow_ups import ANNOUNCED_MAX, Fate, fate, has_started
from nightcrew._core.state.holds import MANUAL
from nightcrew._core.state.lookup import calling_member, find_task, in_charge, is_a_run
from nightcrew._core.state.plan_book import AcceptedPlan, Plan
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import State, TeamDecision, fold, rule
from nightcrew._core.tasks.editing import announce
from nightcrew._core.tasks.fields import checked_definition
from nightcrew._core.tasks.repositories import refuse_unknown_repos
from nightcrew._protocol import events as ev, limits, plans, views
from nightcrew._protocol.plans import Planned
from nightcrew._protocol.refusals import Refused

_TASK_BYTES_MAX = limits.EVENTS_BYTES_MAX - 64 * limits.KB  # so that a task always fits in the entry that adds it


def checked_item(state: State, item: Planned, repo: str | None) -> Planned:
    """The item in its stored form. Its references are not checked yet, since they may be to a later page."""
    required(item.key, limits.LINE_BYTES_MAX, "key")
    within(item.hold or "", limits.LINE_BYTES_MAX, "reason for the hold")
    at_most(max(len(item.after), len(item.needs.not_runtime_of)), limits.DEPENDENCIES_MAX, "dependencies")
    if item.state != "open":
        return Planned(item.key, "", state=item.state)
    unlinked = replace(item, after=(), parent=None, needs=replace(item.needs, not_runtime_of=()))
    fields = checked_definition(state, unlinked, item.repo or repo)
    needs = replace(fields["needs"], not_runtime_of=item.needs.not_runtime_of)
    item = replace(item, **fields | {"after": item.after, "parent": item.parent, "needs": needs})
    at_most(len(msgspec.json.encode(item)), _TASK_BYTES_MAX, "bytes in one task")
    return item


def _own_plan(decision: TeamDecision, id: str) -> Plan | None:
    plan = decision.state.plans.staged.get(id)
    if plan and decision.state.current_name(plan.by) != decision.caller.name:
        raise Refused("forbidden", f"That plan is being sent by {plan.by}.", "Send yours under another id.")
    return plan


@rule(plans.StagePlan)
def stage_plan(decision: TeamDecision, command: plans.StagePlan) -> Answer[None]:
    plan = _own_plan(decision, command.plan) or Plan(decision.caller.name, command.repo)
    at_most(plan.work + sum(item.is_work for item in command.tasks), limits.PLAN_TASKS_MAX, "tasks in one plan")
    at_most(len(plan.tasks) + len(command.tasks), limits.PLAN_ITEMS_MAX, "items in one plan")
    page: dict[str, Planned] = {}
    unchecked_repos = set(command.typed_repos)
    for item in command.tasks:
        try:
            if item.key in page or item.key in plan.keys:
                raise Refused("bad_plan", "Two tasks have this id.", "Give each task an id of its own.")
            if item.repo in unchecked_repos:
                refuse_unknown_repos(decision.state, [item.repo])
                unchecked_repos.remove(item.repo)
            page[item.key] = checked_item(decision.state, item, plan.repo)
        except Refused as refusal:
            raise with_item_key(item, refusal) from None
    event = ev.PlanStaged(command.plan, decision.caller.name, tuple(page.values()), plan.repo)
    if decision.state.plans.size + _size(event) > limits.PLANS_BYTES_MAX:
        message = f"A team's schedules and unfinished imports may come to {limits.PLANS_BYTES_MAX // limits.KB**2} MB."
        raise Refused("too_large", message, "Import it in parts, stop a schedule, or try again in ten minutes.")
    if not command.check_only:
        decision.emit(event)
    return lambda: None


def whole_plan(decision: TeamDecision, id: str, count: int) -> Plan:
    plan = _own_plan(decision, id)
    if plan is None or len(plan.tasks) != count:
        raise Refused("bad_plan", "The hub does not have all of that plan, and took none of it.", "Send it again.")
    return plan


def _may_change(decision: TeamDecision, task: Task) -> bool:
    """As with `task edit`, which a worker's run cannot use either."""
    member = calling_member(decision)
    return not is_a_run(decision) and (task.created_by == member.name or in_charge(decision.state, member))


@rule(plans.ImportPlan)
def import_plan(decision: TeamDecision, command: plans.ImportPlan) -> Answer[plans.Imported]:
    state = decision.state
    plan = whole_plan(decision, command.plan, command.count)
    known = {key: task for key in plan.keys if (task := state.board.from_source(plan.repo, key))}
    fates = Counter[str]()
    for item in plan.tasks:
        task = known.get(item.key)
        outcome = fate(task, item)
        fates[outcome.value] += 1
        if task and not _may_change(decision, task) and outcome not in (Fate.UNCHANGED, Fate.STARTED):
            message = f"It would change {task.id}, which only {task.created_by}, the lead or a person may do."
            raise with_item_key(item, Refused("forbidden", message, "Ask one of them to import the plan."))
    check_edges(state, plan, known)
    hold = command.hold and within(command.hold, limits.LINE_BYTES_MAX, "reason for the hold")
    decision.emit(ev.PlanAccepted(command.plan, hold))
    return lambda: plans.Imported(**fates)


@rule(plans.ReleaseImported)
def release_imported(decision: TeamDecision, command: plans.ReleaseImported) -> Answer[list[str]]:
    named = [find_task(decision.state, id) for id in command.ids]
    tasks = {task.id: task for task in named if task.status == "pending"}
    held = [task for task in tasks.values() if views.Hold(MANUAL, command.hold) in task.holds]
    for task in held:
        if not _may_change(decision, task):
            message = f"Only {task.created_by}, the lead or a person may release {task.id}."
            raise Refused("forbidden", message, "Ask one of them, or name your own plan's file.")
        decision.emit(ev.HoldLifted(task.id, MANUAL))
    ready = [task for task in held if task.to and len(task.holds) == 1 and not decision.state.board.awaited(task)]
    for task in ready[:ANNOUNCED_MAX]:
        announce(decision, task.id, task.title, task.to)
    return lambda: [task.id for task in held]


@rule(plans.ListSourced)
def list_sourced(decision: TeamDecision, command: plans.ListSourced) -> Answer[views.Page[plans.Sourced]]:
    board = decision.state.board
    after = find_task(decision.state, command.cursor).source if command.cursor else None
    repo = command.repo
    if command.elsewhere:
        matching = (other for other, source in board.by_source if other != repo and source.startswith(command.prefix))
        others = list(islice(matching, 1))
        if not others:
            return lambda: views.Page([])
        repo = others[0]
    count, tasks = board.sourced(repo, command.prefix, after)
    return lambda: first_page(tasks, count, lambda task: task.id, lambda task: sourced(task, repo), command.limit)


def sourced(task: Task, imported_in: str | None) -> plans.Sourced:
    return plans.Sourced(task.id, task.source or "", task.title, task.status, has_started(task), imported_in)


def forget_abandoned(decision: TeamDecision) -> None:
    for id, plan in decision.state.plans.staged.items():
        if plan.staged_at + limits.PLAN_STAGED_MS <= decision.now and len(decision.events) < 1000:
            decision.emit(ev.PlanForgotten(id))


def _size(event: ev.PlanStaged) -> int:
    return len(msgspec.json.encode(event))


@fold(ev.PlanStaged)
def _plan_staged(state: State, event: ev.PlanStaged, at: int) -> None:
    plan = state.plans.staged.setdefault(event.plan, Plan(event.by, event.repo))
    plan.staged_at = at
    plan.size += _size(event)
    plan.tasks += event.tasks
    plan.work += sum(item.is_work for item in event.tasks)
    plan.keys.update(item.key for item in event.tasks)


@fold(ev.PlanForgotten)
def _plan_forgotten(state: State, event: ev.PlanForgotten, at: int) -> None:
    del state.plans.staged[event.plan]


@fold(ev.PlanAccepted)
def _plan_accepted(state: State, event: ev.PlanAccepted, at: int) -> None:
    plan = state.plans.staged.pop(event.plan)
    state.plans.accepted = AcceptedPlan(plan, at, len(state.board.tasks) + 1, hold=event.hold)
