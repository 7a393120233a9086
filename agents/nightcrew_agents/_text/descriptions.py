"""One-line descriptions of tasks, agents, leases and landings, for people and models alike."""

from datetime import datetime, tzinfo

from nightcrew._protocol import views
from nightcrew._protocol.task_definition import DEFAULT_PRIORITY
from nightcrew._protocol.workers.secret_findings import WITHHELD_PREFIX
from nightcrew_agents._text.safe import clock, counted, one_line, several

VERDICT_NOTED = "Your verdict is noted, and counts once this run has ended well. End your turn."
_DELIVERY = {"waking": "being woken", "this_turn": "reads it in this turn", "next_turn": "reads it at its next turn"}


def task_state(task: views.Task) -> str:
    """A task's status, with "pending" split into ready, on hold and blocked, or else how far its review has come."""
    if stage := review_stage(task):
        return stage
    if task.status != "pending":
        return task.status.replace("_", " ")
    if task.ready:
        return "ready"
    return "on hold" if task.holds else "blocked"


def review_stage(task: views.Task) -> str:
    """Empty unless the task's work is finished, and a reviewer has it or a worker could take it now."""
    if task.awaits_review and task.holder:
        return "in review"
    if task.awaits_review and task.ready:
        return "awaits review"
    saved = task.checkpoint
    is_submitted = task.submitted and saved and saved.finished and saved.commit == task.submitted.work
    return "ready to land" if task.ready and is_submitted else ""


def run_that_added(task: views.Task) -> str:
    """As in `the run of T3`, or "" if a person or a session added the task."""
    if task.suggested_in is None:
        return ""
    return f"the run of {task.suggested_in}" if task.suggested_in else "a run"


def origin_label(task: views.Task) -> str:
    run = run_that_added(task)
    return f"added by {run}" if run else ""


def task_line(task: views.Task) -> str:
    state = task_state(task)
    if task.holder:
        state += f", held by {task.holder}"
    elif task.to and task.ready and not task.awaits_review:
        state += f", for {task.to}"
    obstacles = one_line("; ".join(task.waiting_for), 200)
    return f"{task.id} ({one_line(task.title, 80)}): {obstacles or state}"


def priority_label(task: views.Task) -> str:
    return "" if task.priority == DEFAULT_PRIORITY else f"P{task.priority}"


def approval_line(task: views.Task) -> str:
    if task.planning and task.status == "completed":
        return f"Approved the plan of {task.id}. {task.summary}"
    return f"Approved {task.id}: what follows it can start." if task.container else f"Approved {task_line(task)}."


def rejection_line(task: views.Task) -> str:
    """What a rejection did, given the task as it is afterwards."""
    if task.status == "cancelled":
        return f"Cancelled {task.id} and what follows it."
    return f"Sent back {task_line(task)}."


def revision_outlook(revision: views.Task) -> str:
    """What will come of a revision that has just been added."""
    assert revision.revision
    original = revision.revision.task
    return (
        f"{revision.id} is more work on top of {original}, and passes the same gates and review. "
        f"Nothing is reverted: {original} and what built on it stay done."
    )


def assumption_reply(task: views.Task) -> str:
    """The reply to whoever has asked a question and said what it assumes."""
    return f"Asked. Go on with {task.id} on that assumption. If a person's answer differs, the work is changed then."


def answer_outlook(task: views.Task) -> str:
    """What comes of the answer that has just been given. Empty unless it was to an assumption."""
    asked = next((note.text for note in reversed(task.notes[-2:]) if note.is_question), "")
    answered = [each for each in task.assumptions if each.answer is not None]
    assumption = next((each for each in reversed(answered) if f"{each.question}\n" in asked), None)
    if assumption is None:
        return ""
    if not assumption.overruled:
        return "That is what it had assumed."
    if assumption.revision:
        return f"It had assumed otherwise, so {assumption.revision} revises it."
    if task.status == "failed":
        return f"It had assumed otherwise. Its next run is told, after `nightcrew task retry {task.id}`."
    return "It had assumed otherwise, so its work is changed: before it is done, or else by a revision."


def run_report_reply(task: views.Task) -> str:
    """The reply to a worker's run that reports its task as done, or gives the task up."""
    recorded = "reason" if task.gave_up else "summary"
    next_step = "ends the attempt" if task.gave_up else "runs the gates and lands the work"
    return f"Recorded your {recorded}. {task.id} stays in progress: end your turn, and the worker {next_step}."


def spend_line(spend: views.Spend) -> str:
    """Tokens and cost, or "" if nothing has run. A cost that no run reported is "unknown", never zero."""
    if not spend.runs:
        return ""
    cost = "cost unknown" if spend.usd is None else f"${spend.usd:,.2f}"
    if spend.usd is not None and spend.unpriced_runs:
        cost += f" plus {counted(spend.unpriced_runs, 'run')} of unknown cost"
    return cost if spend.tokens is None else f"{spend.tokens:,} tokens, {cost}"


def checkpoint_line(checkpoint: views.Checkpoint) -> str:
    where = "" if checkpoint.pushed else f", only on {checkpoint.host}"
    return f"{checkpoint.commit[:10]} on {checkpoint.branch}{where}"


def diffstat(changes: views.Changes) -> str:
    return f"{counted(changes.files, 'file')}, +{changes.insertions} -{changes.deletions}"


def landing_line(landing: views.Landing) -> str:
    return f"{landing.commit[:10]} on {landing.branch} ({diffstat(landing.changes)})"


def agent_state(agent: views.Agent) -> str:
    """An active member's presence, or else how its membership ended."""
    return agent.presence if agent.lifecycle == "active" else agent.lifecycle


def agent_line(agent: views.Agent) -> str:
    host = f" on {agent.host}" if agent.host else ""
    roles = f"; roles: {several(agent.roles)}" if agent.roles else ""
    return f"{agent.name} ({agent.runtime}{host}, {agent_state(agent)}{roles})"


def lease_end(lease: views.Lease, now: datetime, tz: tzinfo | None = None) -> str:
    """When a lease ends, worded to follow "until"."""
    if lease.expires_at:
        return clock(lease.expires_at, now, tz) + (f", or {lease.task} ends" if lease.task else "")
    return f"{lease.task} ends" if lease.task else "its turn ends"


def recipient_line(recipient: views.Recipient) -> str:
    """Who a message is for, and when they will see it."""
    when = _DELIVERY.get(recipient.delivery)
    return f"{recipient.name} ({when})" if when else recipient.name


def notes_on_secrets(task: views.Task) -> list[views.Note]:
    """Every form of the brief shows these, even one that shows no other note."""
    return [note for note in task.notes if note.text.startswith(WITHHELD_PREFIX)]
