"""Adding and changing tasks. Who holds a task is decided in `claims.py`."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from nightcrew._core.engine.bounds import clip, required, within
from nightcrew._core.engine.decision import Answer
from nightcrew._core.leases.ending import end_task_leases
from nightcrew._core.mail.messages import notify, withdraw_assignment
from nightcrew._core.state.authors import is_person
from nightcrew._core.state.generations import suggestion
from nightcrew._core.state.holds import MANUAL, NATIVE, STRANDED, SUGGESTED, TAKEN
from nightcrew._core.state.keys import hold_seen, refuse_if_changed
from nightcrew._core.state.lookup import calling_member, find_task, in_group, is_a_run, wrong_status
from nightcrew._core.state.next_steps import way_back_to_the_board
from nightcrew._core.state.task import FINISHED, NEXT_STATUS, Task
from nightcrew._core.state.team import State, TeamDecision, rule
from nightcrew._core.tasks.fields import checked_definition
from nightcrew._core.tasks.lessons import leave_lesson
from nightcrew._core.tasks.repositories import refuse_if_tied_to_its_repo, refuse_unknown_repos
from nightcrew._core.tasks.showing import answer_with_task
from nightcrew._protocol import commands as c, events as ev, limits, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.start_times import Follower, followers_to_move
from nightcrew._protocol.task_definition import task_fields

# A claim withdraws each unread announcement, and must fit in one entry however large the group is.
_ANNOUNCED_MAX = 200
_FIXED_WHILE_HELD = {field.name for field in task_fields() if not field.may_change_while_held}


def check_move(task: Task, event: type[ev.Event], verb: str) -> None:
    if event not in NEXT_STATUS[task.status]:
        goes_back = event in (ev.TaskRetried, ev.TaskReclaimed)
        raise wrong_status(task, verb, way_back_to_the_board(task) if goes_back else "")


def refuse_while_pushed(task: Task) -> None:
    if task.landing:
        hint = "A worker settles that within moments, or as soon as one runs. Look again then."
        raise Refused("busy", f"{task.id} is being pushed to {task.landing.branch}, and may already be there.", hint)


def _checked_fields(decision: TeamDecision, command: c.AddTask | c.EditTask) -> dict[str, Any]:
    refuse_unknown_repos(decision.state, command.typed_repos)
    fields = checked_definition(decision.state, command, command.repo)
    if command.start_in_ms is not None:
        fields["not_before"] = decision.now + command.start_in_ms
    return fields


def refuse_cycle(state: State, id: str, after: tuple[str, ...], children: tuple[str, ...], parent: str | None) -> None:
    """With these edges, would the task come to wait for itself? A parent waits for its subtasks."""
    came_from = dict.fromkeys((*after, *children), id)  # each task reached, and the task that waits for it
    frontier = list(came_from)
    if parent == id:
        came_from[id] = id
    while frontier and id not in came_from:
        current = frontier.pop()
        task = state.board.tasks[current]
        subtasks = [child for child in task.children if child != id]
        if current == parent:
            subtasks.append(id)
        for other in (*task.after, *subtasks):
            if other not in came_from:
                came_from[other] = current
                frontier.append(other)
    if id in came_from:
        path = [id, came_from[id]]
        while path[-1] != id:
            path.append(came_from[path[-1]])
        raise cycle_refusal(path[::-1])


def cycle_refusal(path: list[str]) -> Refused:
    message = f"That makes a cycle, where each task waits for the next: {clip(' -> '.join(path), 2000)}."
    hint = "Drop one of those dependencies. A parent already waits for its subtasks."
    return Refused("cycle", message, hint, path=[clip(name, 200) for name in path[:1000]])


def announce(decision: TeamDecision, id: str, title: str, to: str | None) -> None:
    """Mail a task's assignee, or the active agents of the group that it is assigned to."""
    if to is None:
        return
    members = decision.state.members
    if to.startswith("@"):
        agents = (member for member in members.values() if member.lifecycle == "active" and not member.is_person)
        recipients = [agent.name for agent in agents if in_group(decision.state, agent, to[1:])][:_ANNOUNCED_MAX]
        news = f"{id} is assigned to {to}: {title}"
    else:
        recipients = [to]
        news = f"{id} is assigned to you: {title}"
    workers = [name for name in recipients if name in members and members[name].worker]
    others = [name for name in recipients if name not in workers]
    # A worker's mail is read by the run of whichever task it is doing.
    for names, advice in (
        (others, f"Claim {id} once it is ready."),
        (workers, "It gets a run of its own, so leave it alone."),
    ):
        body = f"{news}\n{advice}"
        notify(decision, names, f"{id} assigned", body, kind="assignment", sender=decision.caller.name, task=id)


def suggestion_by_caller(decision: TeamDecision, repo: str | None, base: str | None) -> views.Hold | None:
    """A worker that has no task, and is speaking for itself, continues no chain of runs."""
    if is_a_run(decision) or calling_member(decision).claims:
        return suggestion(decision.state, decision.caller.name, repo, base)
    return None


@rule(c.AddTask)
def add_task(decision: TeamDecision, command: c.AddTask) -> Answer[views.Task]:
    fields = _checked_fields(decision, command)
    id = decision.state.board.next_id
    if fields["parent"]:  # Nothing else can be waiting for a new task.
        refuse_cycle(decision.state, id, fields["after"], (), fields["parent"])
    holds: tuple[views.Hold, ...] = (views.Hold(MANUAL),) if command.hold else ()
    if suggested := suggestion_by_caller(decision, command.repo, fields["base"]):
        holds += (suggested,)
    decision.emit(ev.TaskAdded(id, decision.nonce, decision.caller.name, repo=command.repo, holds=holds, **fields))
    if not holds:
        announce(decision, id, fields["title"], fields["to"])
    return answer_with_task(decision, id)


def _pass_time_on(decision: TeamDecision, container: Task, start: int | None) -> None:
    tasks = decision.state.board.tasks

    def unfinished_followers(container_id: str) -> Iterator[Follower]:
        for id in (*tasks[container_id].children, *tasks[container_id].dependents):
            if tasks.status(id) not in FINISHED:
                yield Follower(id, tasks[id].not_before, tasks[id].container)

    for id in followers_to_move(container.id, unfinished_followers, old_start=container.not_before, new_start=start):
        decision.emit(ev.TaskEdited(id, not_before=start))


def _new_repo(task: Task, command: c.EditTask, *, has_new_files: bool) -> str | None:
    """None if the task stays where it is. A task of no repository comes to belong to that of its first files."""
    if command.repo == task.repo or not (command.moves or has_new_files):
        return None
    if not command.moves:
        if task.repo is not None:
            hint = f"Edit its files from a checkout of it, or with `--repo {task.repo}`."
            raise Refused("outside_repo", f"{task.id} belongs to {task.repo}.", hint)
    elif command.repo is None:
        raise Refused("bad_usage", f"No repository was named for {task.id} to move to.", "Give its id.")
    elif task.holder:
        raise _fixed_while_held(task, "repo")
    else:
        refuse_if_tied_to_its_repo(task)
    return command.repo


def _fixed_while_held(task: Task, field: str) -> Refused:
    return Refused(
        "task_held",
        f"{task.holder} is working on {task.id}, so `{field}` cannot change.",
        f"Have it released first, or take it back with `task release {task.id} --force`.",
        holder=task.holder,
    )


@rule(c.EditTask)
def edit_task(decision: TeamDecision, command: c.EditTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    if task.status in FINISHED:
        raise wrong_status(task, "edited")
    changes = {key: value for key, value in _checked_fields(decision, command).items() if value != getattr(task, key)}
    if repo := _new_repo(task, command, has_new_files=bool(changes.get("files"))):
        changes["repo"] = repo
    if task.holder and (fixed := sorted(changes.keys() & _FIXED_WHILE_HELD)):
        raise _fixed_while_held(task, fixed[0])
    if changes.keys() & {"after", "parent"}:
        after, parent = changes.get("after", task.after), changes.get("parent", task.parent)
        refuse_cycle(decision.state, task.id, after, task.children, parent)
    if changes:
        decision.emit(ev.TaskEdited(task.id, **changes))
    if task.unasked and command.priority is not UNSET and calling_member(decision).is_person:
        decision.emit(ev.TaskApproved(task.id, decision.caller.name, SUGGESTED))
    if task.container and "not_before" in changes:
        _pass_time_on(decision, task, changes["not_before"])
    if command.hold:
        decision.emit(ev.HoldPlaced(task.id, views.Hold(MANUAL), decision.caller.name))
    if "to" in changes or command.hold:
        withdraw_assignment(decision, task.id, task.to)
    if "to" in changes and not (task.holds or command.hold):
        announce(decision, task.id, changes.get("title", task.title), changes["to"])
    if task.holder and task.holder != decision.caller.name and changes.keys() & {"title", "body"}:
        body = f"{decision.caller.name} changed the text of {task.id}, which you hold. Read it again."
        notify(decision, [task.holder], f"{task.id} changed", body, task=task.id)
    return answer_with_task(decision, task.id)


@rule(c.NoteTask)
def note_task(decision: TeamDecision, command: c.NoteTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    decision.emit(ev.TaskNoted(task.id, decision.caller.name, required(command.text, limits.NOTE_BYTES_MAX, "note")))
    if command.lesson:
        leave_lesson(decision, task, command.text)
    return answer_with_task(decision, task.id)


def cancel(decision: TeamDecision, task: Task, by: str, reason: str) -> None:
    check_move(task, ev.TaskCancelled, "cancelled")
    refuse_while_pushed(task)
    decision.emit(ev.TaskCancelled(task.id, by, within(reason, limits.NOTE_BYTES_MAX, "reason")))
    end_task_leases(decision, task)
    withdraw_assignment(decision, task.id, task.to)
    if task.holder and task.holder != by:
        body = f"{by} cancelled {task.id}. Stop work on it. {reason}".strip()
        notify(decision, [task.holder], f"{task.id} cancelled", body, task=task.id, urgent=True)


@rule(c.CancelTask)
def cancel_task(decision: TeamDecision, command: c.CancelTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    cancel(decision, task, decision.caller.name, command.reason)
    return answer_with_task(decision, task.id)


@rule(c.RetryTask)
def retry_task(decision: TeamDecision, command: c.RetryTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    refuse_if_changed(task, command.seen)
    check_move(task, ev.TaskRetried, "retried")
    decision.emit(ev.TaskRetried(task.id, attempts=0))
    suggested = suggestion_by_caller(decision, task.repo, task.base)
    cancelled_by_a_person = task.status == "cancelled" and is_person(decision.state, task.finished_by or "")
    if cancelled_by_a_person and calling_member(decision).worker:
        detail = f"again by a run of {decision.caller.name}, after {task.finished_by} cancelled it"
        suggested = views.Hold(SUGGESTED, detail)
    if suggested:
        decision.emit(ev.HoldPlaced(task.id, suggested))
    elif not task.holds:
        announce(decision, task.id, task.title, task.to)
    return answer_with_task(decision, task.id)


@rule(c.HoldTask)
def hold_task(decision: TeamDecision, command: c.HoldTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    if task.status in FINISHED:
        raise wrong_status(task, "put on hold")
    reason = within(command.reason, limits.LINE_BYTES_MAX, "reason")
    decision.emit(ev.HoldPlaced(task.id, views.Hold(MANUAL, reason), decision.caller.name))
    withdraw_assignment(decision, task.id, task.to)
    return answer_with_task(decision, task.id)


@rule(c.UnholdTask)
def unhold_task(decision: TeamDecision, command: c.UnholdTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    holds = task.holds if command.seen is None else (hold_seen(task, command.seen),)
    lifted = [hold for hold in holds if hold.kind in (MANUAL, STRANDED, TAKEN, NATIVE)]
    if task.has_hold(NATIVE) and not calling_member(decision).is_person:
        message = f"{task.id} is on a session's own list, and only a person may release it to others."
        raise Refused("forbidden", message, "Ask by mail to @person.")
    if task.holds and not lifted:
        hint = f"Use `task answer {task.id}`, `task approve {task.id}` or `task reject {task.id}`."
        raise Refused("wrong_status", f"{task.id} waits for a word on its {task.holds[0].kind} hold.", hint)
    for hold in lifted:
        decision.emit(ev.HoldLifted(task.id, hold.kind))
    if lifted and len(lifted) == len(task.holds) and task.status == "pending":
        announce(decision, task.id, task.title, task.to)
    return answer_with_task(decision, task.id)


@rule(c.ShowTask)
def show_task(decision: TeamDecision, command: c.ShowTask) -> Answer[views.Task]:
    return answer_with_task(decision, find_task(decision.state, command.id).id)
