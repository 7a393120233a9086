"""Tasks as replies show them."""

import msgspec

from nightcrew._core.engine.bounds import clip, clip_failure
from nightcrew._core.engine.decision import Answer
from nightcrew._core.state.holds import QUESTION
from nightcrew._core.state.keys import task_key
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import TeamDecision
from nightcrew._core.state.waiting_tests import NONE_GIVEN, Given, given_to
from nightcrew._core.tasks.readiness import Readiness
from nightcrew._protocol import limits, views
from nightcrew._protocol.task_definition import ShownNeeds, options_of
from nightcrew._protocol.times import instant, instant_or_none
from nightcrew._protocol.workers.secret_findings import WITHHELD_PREFIX

_LONG_BODY = 16_000  # characters; with a shorter body, a view's notes fit on the wire whatever else the view holds
_ENVELOPE_BYTES = 8 * limits.KB
_REVISIONS_SHOWN = 50


def titled(task: Task) -> str:
    return f"{task.id} ({clip(task.title, 80)})"


def answer_with_task(decision: TeamDecision, id: str) -> Answer[views.Task]:
    def answer() -> views.Task:
        task = decision.state.board.tasks[id]
        return task_view(task, Readiness(decision.state, decision.now), given_to(decision.state, task))

    return answer


def shown_hold(task: Task, hold: views.Hold) -> views.ShownHold:
    options = task.options if hold.kind == QUESTION else ()
    return views.ShownHold(hold.kind, hold.detail, task.hold_keys[hold.kind], options)


def task_view(task: Task, readiness: Readiness, given: Given = NONE_GIVEN) -> views.Task:
    waiting_for = list(readiness.obstacles(task)) if task.status == "pending" else []
    view = views.Task(
        id=task.id,
        uid=task.uid,
        title=task.title,
        body=task.body,
        repo=task.repo,
        base=task.base,
        status=task.status,
        ready=task.status == "pending" and not waiting_for,
        waiting_for=waiting_for,
        holds=[shown_hold(task, hold) for hold in task.live_holds],
        holder=task.holder,
        epoch=task.epoch,
        attempts=task.attempts,
        after=list(task.after),
        files=list(task.files),
        notes=[],
        priority=task.priority,
        to=task.to,
        needs=ShownNeeds(*msgspec.structs.astuple(task.needs)),
        parent=task.parent,
        children=list(task.children),
        created_by=task.created_by,
        created_at=instant(task.created_at),
        not_before_at=instant_or_none(task.not_before),
        claimed_at=instant_or_none(task.claimed_at),
        finished_at=instant_or_none(task.finished_at),
        finished_by=task.finished_by,
        summary=task.summary,
        touched=list(task.touched),
        reason=task.reason,
        persons_reason=task.reason_to_cancel or task.persons_reason,
        title_author=task.title_author,
        body_author=task.body_author,
        gates=list(task.gates),
        **options_of(task),
        container=task.container,
        source=task.source,
        plan=task.plan,
        plan_approved=task.plan_approved,
        awaits_plan=task.awaits_plan,
        planning=task.planning is not None,
        approved_config=task.approved_config,
        gave_up=task.gave_up,
        checkpoint=task.checkpoint,
        landing=task.landing and msgspec.structs.replace(task.landing, files=()),
        landed=task.landed,
        commit=task.landed.commit if task.landed else None,
        review=task.review,
        merged=task.merged_at is not None,
        merged_at=instant_or_none(task.merged_at),
        repair=task.repair,
        reopened_epoch=task.reopened_epoch,
        spend=task.spend,
        time_spent=task.time_spent or views.TimeSpent(),
        allowed_hosts=task.allowed_hosts,
        denied_hosts=task.denied_hosts,
        passed_secrets=task.passed_secrets,
        submitted=task.submitted,
        awaits_review=task.awaits_review,
        verdicts=task.verdicts,
        suggested_in=task.suggested_in,
        unasked=task.unasked,
        has_conversation=bool(task.conversation),
        revision=task.revision,
        revised_by=task.revised_by[-_REVISIONS_SHOWN:],
        key=task_key(task),
        assumptions=tuple(each for each in task.assumptions if each.answer or each in task.open_assumptions),
        issue=task.issue,
        pull_request=task.pull_request,
        left_tests=task.left_tests,
        waiting_tests=given.tests,
        tests_due=given.are_due,
    )
    return with_notes(view, task.notes)


def with_notes(view: views.Task, notes: tuple[views.Note, ...]) -> views.Task:
    """Give a view the newest notes that fit. People's notes go in first, so agents' notes cannot push them out."""
    bytes_left = limits.NOTES_SHOWN_BYTES_MAX
    kept = []
    if notes and len(view.body) > _LONG_BODY:
        bytes_left = min(bytes_left, limits.WIRE_BYTES_MAX - _ENVELOPE_BYTES - len(msgspec.json.encode(view)))
    for from_person in (True, False):
        for rank in reversed(range(len(notes))):
            if notes[rank].from_person == from_person:
                size = len(msgspec.json.encode(notes[rank]))
                if size > bytes_left:
                    break
                bytes_left -= size
                kept.append(rank)
    view.notes = [notes[rank] for rank in sorted(kept)]
    view.notes_omitted = len(notes) - len(kept)
    return view


def _clipped_note(note: views.Note) -> views.Note:
    return msgspec.structs.replace(note, text=clip(note.text, 300))


def _clipped_work(submitted: views.SubmittedWork) -> views.SubmittedWork:
    flags = tuple(msgspec.structs.replace(flag, text=clip(flag.text, 200)) for flag in submitted.flags[:10])
    evidence = msgspec.structs.replace(submitted.evidence, output="")
    return msgspec.structs.replace(submitted, flags=flags, evidence=evidence)


def clipped(view: views.Task) -> views.Task:
    """A task cut down to what a list or a brief shows."""
    of_secrets = [note for note in view.notes[:-3] if note.text.startswith(WITHHELD_PREFIX)]
    notes = [*of_secrets[-1:], *view.notes[-3:]]  # Later notes must not hide that a secret was found.
    short = msgspec.structs.replace(
        view,
        title=clip(view.title, 200),
        body=clip(view.body, 200),
        summary=clip(view.summary, 400),
        plan=clip(view.plan, 400),
        reason=clip_failure(view.reason, 300),
        holds=[msgspec.structs.replace(hold, detail=clip(hold.detail, 300)) for hold in view.holds],
        notes=[_clipped_note(note) for note in notes],
        persons_reason=view.persons_reason and _clipped_note(view.persons_reason),
        notes_omitted=view.notes_omitted + len(view.notes) - len(notes),
        files=[clip(pattern, 120) for pattern in view.files[:10]],
        touched=[clip(pattern, 120) for pattern in view.touched[:10]],
        submitted=view.submitted and _clipped_work(view.submitted),
        verdicts=tuple(msgspec.structs.replace(each, text=clip(each.text, 300)) for each in view.verdicts),
        after=view.after[:20],
        children=view.children[:20],
    )
    short.clipped = short != view
    return short
