"""Taking a completed task back, with everything that was begun on top of it. Git's part, the revert, comes first."""

import contextlib
from collections import deque
from collections.abc import Iterator

import msgspec

from nightcrew._core.engine.bounds import at_most, clip, required, within
from nightcrew._core.engine.decision import Answer
from nightcrew._core.landing.leaving_tests import discard_tests
from nightcrew._core.leases.ending import end_task_leases
from nightcrew._core.mail.messages import notify
from nightcrew._core.state.apply_queue import leave_queue
from nightcrew._core.state.apply_work import withdraw_submission
from nightcrew._core.state.holds import MANUAL
from nightcrew._core.state.lookup import calling_member, find_task
from nightcrew._core.state.next_steps import way_back_to_the_board
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import State, TeamDecision, fold, rule
from nightcrew._core.tasks.editing import check_move
from nightcrew._protocol import events as ev, limits, reviews, views
from nightcrew._protocol.refusals import Refused

CONFIG_FILE = ".nightcrew.toml"

_REASON_BYTES_MAX = limits.NOTE_BYTES_MAX // 2


def _built_on(state: State, id: str) -> list[Task]:
    """A completed task, and then every task that was begun on top of it, nearest first."""
    first = find_task(state, id)
    if first.status != "completed":
        hint = way_back_to_the_board(first)
        raise Refused("wrong_status", f"{first.id} is {first.status.replace('_', ' ')}, not completed.", hint)
    if first.repair and not first.repair.task:
        hint = "Add a task that corrects it."
        raise Refused("wrong_status", f"{first.id} merged the base in, and a revert would undo the base's work.", hint)
    if first.planning:
        hint = "Cancel those that you do not want, or run `nightcrew plan import` again with --by and --force."
        raise Refused("wrong_status", f"The tasks that {first.id} planned are on the board.", hint)
    found = {first.id: first}
    to_visit = deque([first])
    while to_visit:
        for other in (state.board.tasks[id] for id in to_visit.popleft().waiters):
            if other.id not in found and (other.epoch > other.reopened_epoch or other.status == "completed"):
                found[other.id] = other
                to_visit.append(other)
    at_most(len(found), limits.DEPENDENCIES_MAX, "tasks to reopen")
    return list(found.values())


@rule(reviews.ListBuiltOn)
def list_built_on(decision: TeamDecision, command: reviews.ListBuiltOn) -> Answer[list[str]]:
    tasks = _built_on(decision.state, command.id)
    required(command.reason, _REASON_BYTES_MAX, "reason")
    _refuse_while_landing(tasks)
    _refuse_to_revert_config(decision, tasks)
    return lambda: [task.id for task in tasks]


@rule(reviews.RestoreText)
def restore_text(decision: TeamDecision, command: reviews.RestoreText) -> Answer[None]:
    task = find_task(decision.state, command.id)
    check_move(task, ev.TaskReopened, "reopened")
    within(command.body, limits.BODY_BYTES_MAX, "body")
    within(command.plan, limits.BODY_BYTES_MAX, "plan")
    within(msgspec.json.encode(command.notes).decode(), 2 * limits.NOTES_SHOWN_BYTES_MAX, "notes")
    decision.emit(ev.TextRestored(task.id, command.body, command.plan, command.notes))
    return lambda: None


def _refuse_while_landing(tasks: list[Task]) -> None:
    for task in tasks:
        if task.landing:
            hint = "A worker settles that within moments, or as soon as one runs. Run the same command again then."
            raise Refused("busy", f"{task.id} is being pushed to {task.landing.branch}.", hint)


def _refuse_to_revert_config(decision: TeamDecision, tasks: list[Task]) -> None:
    """A revert of a change to the gates is a change to the gates."""
    for task in tasks:
        changed_config = task.landed and (task.landed.config or CONFIG_FILE in task.touched)
        if changed_config and not calling_member(decision).is_person:
            message = f"{task.id} changed {CONFIG_FILE}, so only a person may take that back."
            raise Refused("forbidden", message, "Ask by mail to @person.")


def _refuse_unless_reverted(tasks: list[Task], reverted: tuple[str, ...]) -> None:
    _refuse_while_landing(tasks)
    for task in tasks:
        if task.landed and task.landed.commit not in reverted:
            raise Refused("busy", f"{task.id} has landed, and is not reverted.", "Run the same command again.")
        if task.stub:
            message = f"The text of {task.id} is not in memory."
            raise Refused("busy", message, "Run the same command again.", stub=task.id)


def _start_afresh(decision: TeamDecision, task: Task, reason: str) -> None:
    """Discard an unfinished task's work, which was built on the reverted work."""
    if task.holder:
        decision.emit(ev.TaskReclaimed(task.id, task.holder, task.attempts, reason))
        end_task_leases(decision, task)
        body = f"{task.id} was taken back, so stop work on it. {reason}"
        notify(
            decision, {task.holder} - {decision.caller.name}, f"{task.id} taken back", body, task=task.id, urgent=True
        )
    if any(hold.kind == MANUAL and reviews.is_built_on_reverted(hold) for hold in task.holds):
        decision.emit(ev.HoldLifted(task.id, MANUAL))
    decision.emit(ev.WorkDiscarded(task.id, reason))


@rule(reviews.ReopenTask)
def reopen_task(decision: TeamDecision, command: reviews.ReopenTask) -> Answer[list[str]]:
    _refuse_to_revert_config(decision, _built_on(decision.state, command.id))
    return _reopen(decision, command, decision.caller.name)


def _reopen(decision: TeamDecision, command: reviews.ReopenTask, by: str) -> Answer[list[str]]:
    """Dependents come first, so that each is off the queue before what it waits for is back on it."""
    given = required(command.reason, _REASON_BYTES_MAX, "reason")
    tasks = _built_on(decision.state, command.id)
    first = tasks[0]
    _refuse_unless_reverted(tasks, command.reverted)
    diffs = {id: within(diff, limits.NOTE_BYTES_MAX // 2, "diff") for id, diff in command.diffs.items()}
    for task in reversed(tasks):
        verb = "dropped" if command.drop else "reopened"
        why = given if task is first else f"It built on {first.id}, which {by} {verb}: {clip(given, 300)}"
        if task.status == "completed":
            decision.emit(ev.TaskReopened(task.id, by, why))
            decision.emit(ev.TaskNoted(task.id, by, reviews.reopening_note(why, task.landed, diffs.get(task.id, ""))))
        else:
            _start_afresh(decision, task, why)
    if command.drop:
        decision.emit(ev.TaskCancelled(first.id, by, given))
    return lambda: [task.id for task in tasks]


def finish_revert(decision: TeamDecision, task: Task) -> None:
    """A task that did a revert has landed. If the reopening cannot follow now, the brief asks a person for it."""
    if (repair := task.repair) and repair.task:
        with contextlib.suppress(Refused):  # A refusal is raised before any event is emitted.
            if all(other is not task for other in _built_on(decision.state, repair.task)):
                command = reviews.ReopenTask(repair.task, repair.reason, repair.drop, repair.commits)
                _reopen(decision, command, task.created_by)


def unfinished_reverts(state: State) -> Iterator[views.Concern]:
    for task in (state.board.tasks[id] for id in state.repairs):
        if task.status == "completed" and task.repair and task.repair.task:
            target = state.board.tasks[task.repair.task]
            if target.landed and target.landed.commit in task.repair.commits:
                text = f"{task.id} was to revert {target.id} and is done, but {target.id} still counts as completed."
                hint = f"nightcrew task reopen {target.id} REASON{' --drop' if task.repair.drop else ''}"
                yield views.Concern(kind="reverted", task=target.id, text=text, hint=hint)


@fold(ev.TextRestored)
def _text_restored(state: State, event: ev.TextRestored, at: int) -> None:
    task = state.board.tasks[event.task]
    if task.stub:
        task.body, task.plan, task.notes, task.stub = event.body, event.plan, event.notes, False
        state.board.kept_whole.append(task.id)


@fold(ev.WorkDiscarded)
def _work_discarded(state: State, event: ev.WorkDiscarded | ev.TaskReopened, at: int) -> None:
    task = state.board.tasks[event.task]
    task.checkpoint = None
    task.summary = ""
    withdraw_submission(task)
    discard_tests(state, task)
    task.approved_flags = task.verdicts = ()
    task.rejections, task.sent_back = 0, False
    task.reopened_epoch = task.epoch
    task.reason = event.reason


@fold(ev.TaskReopened)
def _task_reopened(state: State, event: ev.TaskReopened, at: int) -> None:
    task = state.board.tasks[event.task]
    _work_discarded(state, event, at)
    leave_queue(state, task.id, at)
    task.landed = task.review = task.merged_at = task.finished_at = task.finished_by = task.claimed_at = None
    task.frozen = task.approved_config = ""
    task.pull_request = None
    task.attempts = 0
    task.touched = ()
    task.created_by = state.current_name(task.created_by)  # A completed task is passed over when a member is renamed.
    if task.to:
        task.to = state.current_name(task.to)
    state.unmerged.remove(task.id)
    state.board.kept_whole.remove(task.id)
    state.board.move(task, event)
