"""Who holds a task: claiming it, and each way in which a claim ends."""

from collections.abc import Container
from itertools import islice

from msgspec.structs import replace

from nightcrew._core.engine.bounds import at_most, clip, first_few, required, within
from nightcrew._core.engine.decision import Answer
from nightcrew._core.leases.ending import end_task_leases
from nightcrew._core.leases.granting import next_lease_id
from nightcrew._core.mail.messages import notify, withdraw_assignment
from nightcrew._core.state.authors import RELEASED_BY
from nightcrew._core.state.board import UNDER_WAY, Subqueue
from nightcrew._core.state.holds import MANUAL, NATIVE, PLAN, STRANDED
from nightcrew._core.state.keys import refuse_if_changed
from nightcrew._core.state.lookup import calling_member, find_task, is_a_run
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Member, TeamDecision, rule
from nightcrew._core.state.waiting_tests import given_to
from nightcrew._core.tasks.editing import check_move
from nightcrew._core.tasks.giving_up import pass_on
from nightcrew._core.tasks.readiness import Readiness, subqueues_for, why_unfit
from nightcrew._core.tasks.showing import answer_with_task
from nightcrew._protocol import commands as c, events as ev, limits, views
from nightcrew._protocol.refusals import Refused

# These keep a completion within one entry.
_TOUCHED_MAX = 100
_UNBLOCKED_NOTIFIED_MAX = 200


@rule(c.ClaimTask)
def claim_task(decision: TeamDecision, command: c.ClaimTask) -> Answer[views.Task]:
    claimer = calling_member(decision)
    if decision.state.paused and not claimer.is_person:
        raise Refused(
            "nothing_ready" if command.id is None else "task_blocked",
            f"Team {decision.state.name} is paused, so no task can be claimed.",
            "Wait, or ask the lead or a person to run `nightcrew team resume`.",
        )
    task = _next_task(decision, claimer, command) if command.id is None else _named_task(decision, claimer, command)
    return grant_claim(decision, task)


def grant_claim(decision: TeamDecision, task: Task) -> Answer[views.Task]:
    claimer = calling_member(decision)
    if task.holds:  # Only a stranded task can be claimed in spite of a hold.
        decision.emit(ev.HoldLifted(task.id, STRANDED))
    at_most(len(claimer.claims) + 1, limits.CLAIMS_MAX, "claims at once")
    lease = None
    if task.files and task.repo:
        lease = ev.Grant(next_lease_id(decision), claimer.name, task.repo, task.files, "task", task=task.id)
    decision.emit(ev.TaskClaimed(task.id, claimer.name, claimer.runtime, task.epoch + 1, lease))
    withdraw_assignment(decision, task.id, task.to)
    return answer_with_task(decision, task.id)


def _is_other_repo(repo: str | None, command: c.ClaimTask) -> bool:
    return bool(repo and command.repos) and repo not in command.repos


def _next_task(decision: TeamDecision, claimer: Member, command: c.ClaimTask) -> Task:
    readiness = Readiness(decision.state, decision.now, claimer.name)
    subqueues = {
        subqueue for subqueue in subqueues_for(decision.state, claimer) if not _is_other_repo(subqueue.repo, command)
    }
    # Work that is under way is on a branch, which a session's checkout does not have. It can ask for that by id.
    for_workers = set() if claimer.worker else {task.id for task in decision.state.board.tasks_in(UNDER_WAY)}
    if task := readiness.first_ready(subqueues, claimer, for_workers):
        return task
    later = map(decision.state.board.at, readiness.starting_later())
    in_reach = (task for task in later if Subqueue.of(task) in subqueues)
    soonest = next((task for task in in_reach if not why_unfit(decision.state, task, claimer)), None)
    retry_in_ms = soonest.not_before - decision.now if soonest and soonest.not_before else None
    raise nothing_ready(decision, readiness, retry_in_ms)


def nothing_ready(decision: TeamDecision, readiness: Readiness, retry_in_ms: int | None = None) -> Refused:
    pending, running = (decision.state.board.count(status) for status in ("pending", "in_progress"))
    message = f"No task is ready for {decision.caller.name}: {pending} pending, {running} in progress."
    if readiness.too_costly:
        message += f" The files of {first_few(readiness.too_costly)} are too many to compare with the leases."
    return Refused(
        "nothing_ready",
        message,
        "`task list` says what each waits for, and `task claim --wait 10m` waits for one.",
        pending=pending,
        in_progress=running,
        retry_in_ms=retry_in_ms,
    )


def _named_task(decision: TeamDecision, claimer: Member, command: c.ClaimTask) -> Task:
    task = find_task(decision.state, command.id or "")
    if task.holder:
        mine = task.holder == claimer.name
        raise Refused(
            "task_held",
            f"{task.id} is held by {task.holder}{', which is you' if mine else ''}.",
            "Go on with it." if mine else f"Claim another task, or mail {task.holder} to ask for this one.",
            holder=task.holder,
        )
    if task.status != "pending":
        hint = "Claim another task." if task.status == "completed" else f"`task retry {task.id}` reopens it."
        raise Refused("task_blocked", f"{task.id} is {task.status}.", hint, status=task.status)
    if _is_other_repo(task.repo, command):
        why: str | None = f"belongs to the repository {task.repo}"
    else:
        why = why_unfit(decision.state, task, claimer)
    if why and (task.landing or task.container or not claimer.is_person):
        raise Refused("task_blocked", f"{task.id} {why}.", "Claim another task, or ask its creator to change it.")
    # A stranded task may be claimed by somebody who asks for it by its id.
    unstranded = replace(task, holds=tuple(hold for hold in task.holds if hold.kind != STRANDED))
    if obstacles := list(Readiness(decision.state, decision.now, claimer.name).obstacles(unstranded)):
        raise Refused(
            "task_blocked",
            f"{task.id} is not ready: {'; '.join(obstacles)}.",
            f"Claim another task, or wait with `task claim {task.id} --wait 10m`.",
            status=task.status,
            retry_in_ms=task.not_before - decision.now if task.not_before and task.not_before > decision.now else None,
        )
    return task


def refuse_unfinished(decision: TeamDecision, task: Task) -> None:
    """Refuse while a hold, a missing plan or an open subtask keeps the task from completing."""
    waiting = [hold.kind for hold in task.holds if hold.kind not in (MANUAL, NATIVE) or calling_member(decision).worker]
    if task.awaits_plan:
        waiting.append(PLAN)
    if waiting:
        hint = "Wait for it, or release the task." if task.holds else f"Propose a plan with `task propose {task.id}`."
        raise Refused("task_blocked", f"{task.id} is waiting for a word on its {waiting[0]} hold.", hint)
    if awaited := decision.state.board.awaited(task):
        raise Refused(
            "task_blocked",
            f"{task.id} still has open subtasks: {first_few([other.id for other in awaited])}.",
            f"Finish or cancel them, or release {task.id}: it becomes ready again when they are done.",
        )


def refuse_unsettled(task: Task) -> None:
    if task.landing:
        hint = f"Run `task done {task.id} --land`, or release the task."
        raise Refused("busy", f"{task.id} has a landing that is not settled.", hint)


def refuse_to_strand_tests(decision: TeamDecision, task: Task, carried: Container[str] = ()) -> None:
    """Only a worker carries tests. If somebody else leaves them behind, the brief says so."""
    given = given_to(decision.state, task)
    left = [tests.task for tests in given.tests if tests.task not in carried]
    if left and given.are_due and calling_member(decision).worker:
        message = f"{task.id} is now the last task that could make the tests of {first_few(left)} pass."
        raise Refused("busy", message, "Land it together with them.", tests=left)


@rule(c.CompleteTask)
def complete_task(decision: TeamDecision, command: c.CompleteTask) -> Answer[views.Task]:
    """A worker's run cannot complete its task: the worker does, once the work has landed."""
    task = find_task(decision.state, command.id)
    summary = within(command.summary, limits.NOTE_BYTES_MAX, "summary")
    if is_a_run(decision):
        decision.emit(ev.TaskSummarized(task.id, decision.caller.name, summary))
        return answer_with_task(decision, task.id)
    refuse_unsettled(task)
    refuse_unfinished(decision, task)
    refuse_to_strand_tests(decision, task)
    if unpassed := [gate for gate in task.gates if gate not in command.passed]:
        hint = f"Run `nightcrew task done {task.id}` in its repository, which runs them."
        raise Refused("gate_failed", f"{task.id} must first pass the gates {first_few(unpassed)}.", hint)
    planned = set(task.files)
    edited = [p for lease in decision.state.leases.of_task(task.id) for p in lease.grant.patterns if p not in planned]
    complete(decision, task, decision.caller.name, summary, task.recorded or tuple(edited))
    return answer_with_task(decision, task.id)


def complete(decision: TeamDecision, task: Task, by: str, summary: str, touched: tuple[str, ...]) -> None:
    decision.emit(ev.TaskCompleted(task.id, by, summary, tuple(clip(path, 200) for path in touched[:_TOUCHED_MAX])))
    end_task_leases(decision, task)
    _announce_unblocked(decision, task)


def _announce_unblocked(decision: TeamDecision, done: Task) -> None:
    """Mail the assignees of the tasks that waited only for `done`. Nothing else would wake them."""
    board = decision.state.board
    waiting = (board.tasks[id] for id in dict.fromkeys(done.waiters))
    freed = (
        (task, task.to)
        for task in waiting
        if task.to and task.to != decision.caller.name and task.to in decision.state.members
        if task.status == "pending" and not task.holds and all(other is done for other in board.awaited(task))
    )
    for task, assignee in islice(freed, _UNBLOCKED_NOTIFIED_MAX):
        withdraw_assignment(decision, task.id, assignee)
        body = f"{task.id} is assigned to you, and can start now that {done.id} is done: {task.title}"
        notify(decision, [assignee], f"{task.id} can start", body, kind="assignment", task=task.id)


def parting_note(decision: TeamDecision, task: Task, note: str) -> None:
    if note.strip():
        decision.emit(ev.TaskNoted(task.id, decision.caller.name, within(note, limits.NOTE_BYTES_MAX, "note")))


@rule(c.ReleaseTask)
def release_task(decision: TeamDecision, command: c.ReleaseTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    reason = within(command.reason, limits.NOTE_BYTES_MAX, "reason")
    parting_note(decision, task, command.note)
    name = decision.caller.name
    decision.emit(ev.TaskReleased(task.id, name, task.attempts, reason or RELEASED_BY.format(name)))
    end_task_leases(decision, task)
    return answer_with_task(decision, task.id)


@rule(c.ReclaimTask)
def reclaim_task(decision: TeamDecision, command: c.ReclaimTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    refuse_if_changed(task, command.seen)
    check_move(task, ev.TaskReclaimed, "taken back")
    assert task.holder
    parting_note(decision, task, command.note)
    if task.to == task.holder:  # Otherwise nobody else could take the task.
        decision.emit(ev.TaskEdited(task.id, to=None))
    reason = f"taken from {task.holder} by {decision.caller.name}"
    decision.emit(ev.TaskReclaimed(task.id, task.holder, task.attempts, reason))
    end_task_leases(decision, task)
    body = f"{decision.caller.name} took {task.id} back. Stop work on it. {command.note}".strip()
    notify(decision, {task.holder} - {decision.caller.name}, f"{task.id} taken back", body, task=task.id, urgent=True)
    return answer_with_task(decision, task.id)


@rule(c.FailTask)
def fail_task(decision: TeamDecision, command: c.FailTask) -> Answer[views.Task]:
    task, name = find_task(decision.state, command.id), decision.caller.name
    reason = required(command.reason, limits.NOTE_BYTES_MAX, "reason")
    attempts = task.attempts + 1
    if is_a_run(decision):
        decision.emit(ev.TaskSummarized(task.id, name, reason, gave_up=True))
        return answer_with_task(decision, task.id)
    refuse_unsettled(task)
    if command.retry and attempts < decision.state.settings.max_attempts:
        if task.gave_up and calling_member(decision).worker:
            pass_on(decision, task, reason)
        elif command.pause_ms:
            decision.emit(ev.TaskEdited(task.id, not_before=decision.now + command.pause_ms))
        decision.emit(ev.TaskReleased(task.id, name, attempts, reason))
    else:
        decision.emit(ev.TaskFailed(task.id, name, attempts, reason))
        body = f"{name} gave up on {task.id} ({task.title}): {reason}\n`task retry {task.id}` reopens it."
        notify(decision, {task.created_by} - {name}, f"{task.id} failed", body, task=task.id)
    end_task_leases(decision, task)
    return answer_with_task(decision, task.id)
