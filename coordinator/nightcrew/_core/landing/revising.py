"""More work on a task that has landed.

A revision is a task of its own that comes after the one which it revises. So it starts from the landed work, passes the
same gates and review, and can fail or be cancelled while that work and its dependents stay done. Reopening a task takes
its revisions out with it, as it does any dependent.
"""

from hashlib import blake2b

from msgspec.structs import replace

from nightcrew._core.approvals.assuming import question_note
from nightcrew._core.engine.bounds import clip, required
from nightcrew._core.engine.decision import Answer
from nightcrew._core.state.lookup import find_task
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import State, TeamDecision, fold, rule
from nightcrew._core.tasks.editing import suggestion_by_caller
from nightcrew._core.tasks.showing import answer_with_task
from nightcrew._protocol import events as ev, limits, reviews, views
from nightcrew._protocol.forges import Cause, Request
from nightcrew._protocol.refusals import Refused

_EARLIER_REVISIONS_MAX = 20  # that a revision comes after, and whose reports its run is given


def original_of(state: State, task: Task) -> Task:
    """A revision of a revision is one more of the task that both are about."""
    return state.board.tasks[task.revision.task] if task.revision else task


def add_revision(
    decision: TeamDecision,
    original: Task,
    revision: views.Revision,
    request: Request,
    *,
    by: str,
    by_maintainer: bool = False,
    after: tuple[str, ...] = (),
    hold: views.Hold | None = None,
    may_change_nothing: bool = False,
) -> str:
    """Gives the new task's id. It declares no files, since those of the original say little about a revision."""
    tasks = decision.state.board.tasks
    added_just_now = sum(isinstance(event, ev.TaskAdded) for event in decision.events)
    id = f"T{len(tasks) + added_just_now + 1}"
    earlier = [each for each in original.revised_by if tasks.status(each) == "completed"]
    gist = request.gist.strip().partition("\n")[0].strip() or original.title
    decision.emit(
        ev.TaskAdded(
            task=id,
            uid=blake2b(f"{decision.nonce} {id}".encode(), digest_size=16).hexdigest(),
            by=by,
            title=f"Revise {original.id}: {clip(gist, 80)}",
            priority=min(original.priority, 1),  # Somebody is waiting to merge the work.
            body=required(request.text, limits.BODY_BYTES_MAX, "text"),
            repo=original.landed.repo if original.landed else original.repo,
            base=original.base,
            after=tuple(dict.fromkeys((original.id, *earlier[-_EARLIER_REVISIONS_MAX:], *after))),
            needs=replace(original.needs, not_runtime_of=()),
            holds=(hold,) if hold else (),
            gates=original.gates,
            # A reviewer may only have asked why, and a check may be flaky.
            no_change=may_change_nothing or revision.cause != Cause.REQUEST,
            role=original.role,
            model=original.model,
        )
    )
    decision.emit(ev.RevisionWanted(id, revision, by_maintainer))
    return id


def revise_for_late_answer(decision: TeamDecision, task: Task, answered: ev.AssumptionAnswered) -> None:
    """The revision's text is the owner's, so the question, which an agent wrote, goes in a note."""
    original = original_of(decision.state, task)
    text = (
        f"The work on {task.id} assumed an answer to the question in this task's notes, and the real answer differs. "
        f"Change that work to follow the answer, unless it does already:\n\n{answered.answer}"
    )
    revision = add_revision(
        decision,
        original,
        views.Revision(original.id, Cause.REQUEST),
        Request(answered.answer, text),
        by=answered.by,
        by_maintainer=answered.by_maintainer,
        after=(task.id,),
        may_change_nothing=True,
    )
    assumption = next(each for each in task.assumptions if each.key == answered.key)
    decision.emit(question_note(revision, assumption))
    decision.emit(ev.AssumptionRevised(task.id, answered.key, revision))


def _refuse_unless_landed(task: Task) -> None:
    if task.landed:
        return
    message = f"{task.id} is {task.status.replace('_', ' ')}, and only work that has landed can be revised."
    if task.unlanded:
        message, hint = f"The work on {task.id} has not landed.", f"Land it first: `task done {task.id} --land`."
    elif task.left_tests and (carrier := task.left_tests.landed_with):
        message, hint = f"The tests of {task.id} landed with {carrier}.", f"Use `task revise {carrier} TEXT`."
    elif task.status == "completed":
        message, hint = f"{task.id} landed nothing.", f"Have it done again with `task reopen {task.id} REASON`."
    elif task.status in ("failed", "cancelled"):
        hint = f"Add your words with `task note {task.id} TEXT`, and then `task retry {task.id}`."
    else:
        hint = f"Give its next run your words with `task note {task.id} TEXT`."
    raise Refused("wrong_status", message, hint)


@rule(reviews.ReviseTask)
def revise_task(decision: TeamDecision, command: reviews.ReviseTask) -> Answer[views.Task]:
    original = original_of(decision.state, find_task(decision.state, command.id))
    _refuse_unless_landed(original)
    revision = views.Revision(original.id, Cause.REQUEST)
    hold = suggestion_by_caller(decision, original.repo, original.base)
    id = add_revision(
        decision, original, revision, Request(command.text, command.text), by=decision.caller.name, hold=hold
    )
    return answer_with_task(decision, id)


@fold(ev.RevisionWanted)
def _revision_wanted(state: State, event: ev.RevisionWanted, at: int) -> None:
    state.board.tasks[event.task].revision = event.revision
    state.board.tasks[event.revision.task].revised_by += (event.task,)
