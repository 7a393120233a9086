"""What the person can do. Each handler reads a form, calls a use case or sends a command, and says what happened."""

from collections.abc import Callable
from typing import Any

from nightcrew._protocol import commands as c, reviews, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import Command
from nightcrew._protocol.workers import work
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._actions.plans.held import release_held_import
from nightcrew_agents._actions.reviews.reopen import reopen_task
from nightcrew_agents._actions.reviews.review import make_review
from nightcrew_agents._actions.tasks.decisions import answer_question, lift_holds
from nightcrew_agents._actions.tasks.editing import SavedTask, add_task, edit_task
from nightcrew_agents._dashboard.remote.device_pages import revoke_device
from nightcrew_agents._dashboard.review import send_from_form
from nightcrew_agents._dashboard.task_form import changed_fields, refuse_if_overtaken, whole_number
from nightcrew_agents._text.descriptions import (
    answer_outlook,
    approval_line,
    recipient_line,
    rejection_line,
    revision_outlook,
    task_line,
)
from nightcrew_agents._text.safe import counted, several

WHILE_PAUSED = "Workers end their runs and save the work so far, and no agent can claim a task."


class Form(dict[str, str]):
    """A form's fields. One that is empty or was not sent reads as the empty string."""

    def __missing__(self, key: str) -> str:
        return ""

    def words(self, key: str) -> tuple[str, ...]:
        return tuple(self[key].replace(",", " ").split())

    @property
    def seen(self) -> str | None:
        """The key of what the page showed. A hub of release 0.1 gives none."""
        return self["seen"] or None


Handler = Callable[[ActionContext, Form], str]


def _saved(verb: str, saved: SavedTask) -> str:
    return " ".join([f"{verb} {task_line(saved.task)}.", *saved.warnings, saved.unseen_work]).rstrip()


def _add(context: ActionContext, form: Form) -> str:
    return _saved("Added", add_task(context, {"title": form["title"], **changed_fields(form)}))


def _edit(context: ActionContext, form: Form) -> str:
    changed = changed_fields(form)
    if not changed:
        raise Refused("bad_usage", "No change was given.", "Change a field, and save again.")
    refuse_if_overtaken(form, context.client.call(c.ShowTask(form["id"])), context.tz)
    return _saved("Edited", edit_task(context, form["id"], changed))


def _revise(context: ActionContext, form: Form) -> str:
    revision = context.write(reviews.ReviseTask(form["id"], form["text"]))
    return f"Added {task_line(revision)}. {revision_outlook(revision)}"


def _reopen(context: ActionContext, form: Form) -> str:
    def confirm(first: str, dependents: list[views.Task]) -> None:
        ids = [task.id for task in dependents]
        were_named = form.get("dependents", " ".join(ids)) == " ".join(ids)
        if not (were_named and "with_dependents" in form):
            message = f"These built on {first}, and would be reopened with it: {several(ids, 100)}."
            hint = "Nothing was changed. Tick the box for them, and send it again."
            raise Refused("unconfirmed", message, hint, hidden_fields={"dependents": " ".join(ids)})

    if form.seen and form.seen != context.client.call(c.ShowTask(form["id"])).key:
        raise Refused("changed", f"{form['id']} has changed since you saw it. Nothing was done.", "Read it again.")
    drop = "drop" in form
    task, *dependents = reopen_task(context, form["id"], form["reason"], drop=drop, confirm_dependents=confirm)
    outcome = f"{'Dropped' if drop else 'Reopened'} {task_line(task)}."
    if dependents:
        outcome += f" Reopened with it: {several([dependent.id for dependent in dependents], 20)}."
    return outcome


def _approve(context: ActionContext, form: Form) -> str:
    return approval_line(context.write(work.ApproveTask(form["id"], for_repo="for_repo" in form, seen=form.seen)))


def _reject(context: ActionContext, form: Form) -> str:
    return rejection_line(context.write(work.RejectTask(form["id"], form["reason"], seen=form.seen)))


def _answer(context: ActionContext, form: Form) -> str:
    task = answer_question(context, form["id"], form["text"], form.seen)
    return f"Answered {task_line(task)}. {answer_outlook(task)}".rstrip()


def _unhold(context: ActionContext, form: Form) -> str:
    (task,), warning = lift_holds(context, [form["id"]], {form["id"]: form.seen} if form.seen else {})
    return f"Lifted the hold on {task_line(task)}. {warning}".rstrip()


def _release_import(context: ActionContext, form: Form) -> str:
    return f"Released {counted(len(release_held_import(context, form['seen'])), 'task')}."


def _free_lease(context: ActionContext, form: Form) -> str:
    lease = context.write(c.BreakLease(form["id"], form["reason"]))
    return f"Freed {lease.id}, {lease.holder}'s lease on {several(lease.patterns)}."


def _dismiss(context: ActionContext, form: Form) -> str:
    return "Dismissed." if context.write(work.ClearTrouble(form["report"])) else "That report had gone already."


def _open_pull_request(context: ActionContext, form: Form) -> str:
    review = make_review(context, form["base"] or None, open_pr=True, by_chain="each" in form)
    if not review.parts:
        return f"Nothing to review: no landed work is waiting for {review.base}."
    if urls := [part.pull_request for part in review.parts if part.pull_request]:
        return f"The pull request is up to date: {' '.join(urls)}"
    why = review.why_no_pull_request or "This repository is on no forge where nightcrew can open one."
    next_step = f"To {'try again' if review.has_forge else 'merge it yourself'}: {review.command}"
    return f"The work is on {review.branch}, with no pull request. {why} {next_step} {review.before_pull or ''}".strip()


def _send(context: ActionContext, form: Form) -> str:
    reply_to = form["reply_to"] or None
    command = c.Send(form.words("to"), form["body"], form["subject"], reply_to=reply_to, urgent="urgent" in form)
    sent = context.write(command)
    skipped = [f"Left out, as dead: {several(sent.skipped)}."] if sent.skipped else []
    recipients = several([recipient_line(recipient) for recipient in sent.recipients])
    return " ".join([f"Sent {sent.id} to {recipients}.", *skipped, *sent.warnings])


def _acknowledge_brief(context: ActionContext, form: Form) -> str:
    context.write(c.AckBrief(whole_number(form["through"] or "0", "through")))
    return "Your next brief starts here."


def _task_command(verb: str, command_for: Callable[[Form], Command[views.Task]]) -> Handler:
    return lambda context, form: f"{verb} {task_line(context.write(command_for(form)))}."


def _team_command(outcome: str, command_for: Callable[[Form], Command[Any]]) -> Handler:
    def handle(context: ActionContext, form: Form) -> str:
        context.write(command_for(form))
        return outcome

    return handle


HANDLERS: dict[str, Handler] = {
    "send": _send,
    "add": _add,
    "edit": _edit,
    "revise": _revise,
    "comment": send_from_form,
    "reopen": _reopen,
    "approve": _approve,
    "reject": _reject,
    "answer": _answer,
    "retry": _task_command("Retrying", lambda form: c.RetryTask(form["id"], seen=form.seen)),
    "cancel": _task_command("Cancelled", lambda form: c.CancelTask(form["id"], form["reason"])),
    "unhold": _unhold,
    "hold": _task_command("Put a hold on", lambda form: c.HoldTask(form["id"], form["reason"])),
    "release": _task_command("Released", lambda form: c.ReclaimTask(form["id"], form["note"], form.seen)),
    "note": _task_command("Noted on", lambda form: c.NoteTask(form["id"], form["text"], lesson="lesson" in form)),
    "release_import": _release_import,
    "free": _free_lease,
    "dismiss": _dismiss,
    "pull_request": _open_pull_request,
    "pause": _team_command(f"The team is paused. {WHILE_PAUSED}", lambda form: c.SetPaused(True)),
    "resume": _team_command("The team is working again.", lambda form: c.SetPaused(False)),
    "read": _team_command("Marked as read.", lambda form: c.MarkRead(form.words("ids"))),
    "ack": _acknowledge_brief,
    "revoke_device": revoke_device,
}
