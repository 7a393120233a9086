"""`nightcrew task`. Each command imports its own use case when it runs, so that none pays for the others'."""

from typing import Annotated, Literal

from typer import Argument, Option

from nightcrew._protocol import commands as c, reviews, views
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import TABLE_ROWS, Group, Invocation, WriteInvocation
from nightcrew_agents._cli.tasks import approvals, editing, handoff, log, reopen
from nightcrew_agents._cli.tasks.options import Epoch, Id
from nightcrew_agents._cli.tasks.seen import is_a_person_at_a_terminal
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.descriptions import revision_outlook, run_report_reply, task_line
from nightcrew_agents._text.safe import one_line, several
from nightcrew_agents._text.typed_values import duration

Reason = Annotated[str, Option(metavar="TEXT", help="Why, for the record.", show_default=False)]
Status = Literal["open", "ready", "blocked", "pending", "in_progress", "completed", "failed", "cancelled"]


def _report(cli: Invocation, verb: str, task: views.Task) -> None:
    cli.out.answer(task, f"{verb} {task_line(task)}.")


def _report_ending(cli: Invocation, verb: str, task: views.Task) -> None:
    """A task that a run has finished or given up keeps its holder, until the worker ends the claim."""
    cli.out.answer(task, run_report_reply(task) if task.holder else f"{verb} {task_line(task)}.")


def list_(
    cli: Invocation,
    ready: Annotated[bool, Option("--ready", help="List what can be claimed now, most urgent first.")] = False,
    status: Annotated[
        Status | None,
        Option(
            "--status",
            metavar="STATUS",
            help="Only open, ready, blocked, pending, in_progress, completed, failed or cancelled.",
        ),
    ] = None,
    all: Annotated[bool, Option("--all", help="List finished tasks too.")] = False,
) -> None:
    """List open tasks. With --json and no filter, every task."""
    if [ready, all, status is not None].count(True) > 1:
        raise Refused("bad_usage", "--ready, --status and --all each choose a list.", "Give one of them.")
    only: c.TaskFilter = "all" if all or cli.out.as_json else "open"
    if ready or status:
        only = status or "ready"
    if cli.out.as_json:
        return cli.out.json(list(cli.client.read_all(c.ListTasks(only))))
    from nightcrew_agents._actions.brief import readers_repo
    from nightcrew_agents._terminal import tables

    page = cli.client.call(c.ListTasks(only, clip=True, limit=TABLE_ROWS))
    with cli.canvas() as canvas:
        tables.tasks(canvas, page.items, only, readers_repo(cli.context))
        return canvas.more(page.remaining, "--status narrows the list, and --json has it all")


def show(cli: Invocation, id: Id) -> None:
    """Show a task in full, with its notes."""
    task = cli.client.call(c.ShowTask(id))
    if cli.out.as_json:
        return cli.out.json(task)
    from nightcrew_agents._actions.tasks.shown_keys import remember_task
    from nightcrew_agents._terminal import cards

    if is_a_person_at_a_terminal(cli):
        remember_task(cli.client, task)
    with cli.canvas() as canvas:
        return cards.task(canvas, task)


def note(
    cli: WriteInvocation,
    id: Id,
    text: Annotated[str, Argument(metavar="TEXT", help="The note, or `-` to read it from stdin.")],
    lesson: Annotated[bool, Option("--lesson", help="Give it to later runs in this repository too.")] = False,
) -> None:
    """Leave a note on a task, for whoever holds it next.

    See docs/reference/context.md#lessons.
    """
    task = cli.write(c.NoteTask(id, text_or_stdin(text), lesson))
    _report(cli, "Left a lesson for later runs, and noted it on" if lesson else "Noted on", task)


def claim(
    cli: WriteInvocation,
    id: Annotated[str | None, Argument(metavar="ID", help="By default, the most urgent ready task that fits.")] = None,
    wait: Annotated[str | None, Option(metavar="DURATION", help="Wait this long for it to be ready.")] = None,
) -> None:
    """Take a task, and the leases on its files.

    Inside a repository, another repository's tasks do not fit.
    """
    from nightcrew_agents._actions.tasks.claims import claim_task

    task, advice = claim_task(cli.context, id, wait_ms=duration(wait) or 0)
    lines = [f"Claimed {task.id} ({one_line(task.title, 80)}) as {task.holder}, epoch {task.epoch}."]
    if task.files:
        lines.append(f"Leased with it: {several(task.files)}")
    if task.awaits_plan:
        lines.append(f"Edit nothing until a plan is approved: `nightcrew task propose {task.id} PLAN`.")
    lines += advice
    if task.body or task.notes:
        lines.append(f"`nightcrew task show {task.id}` has its {'notes' if task.notes else 'description'}.")
    cli.out.answer(task, "\n".join(lines))


def done(
    cli: WriteInvocation,
    id: Id,
    summary: Annotated[str, Option(metavar="TEXT", help="What was done, for the brief.", show_default=False)] = "",
    land: Annotated[bool, Option("--land", help="Put the task's files on the landed branch, for workers.")] = False,
    epoch: Epoch = None,
) -> None:
    """Mark a task that you hold as done, once its gates pass. This merges nothing.

    Its work has *landed* only once it is on the team's landed branch, where --land or a worker puts it.
    It is *merged* only once you have merged what `nightcrew review` prepares.

    Under a `[review]` table, an agent's --land may leave the task pending, for a reviewer or a person. The hub refuses
    to land work that lacks their approval, as `unreviewed`. From a worker's run, this command only records the summary.

    See docs/reference/handoff.md#finishing-a-task-by-hand.
    """
    from nightcrew_agents._actions.tasks.claims import finish_task

    task, remarks = finish_task(cli.context, c.CompleteTask(id, text_or_stdin(summary), epoch), land=land)
    _report_ending(cli, "Submitted" if task.status == "pending" else "Finished", task)
    for remark in remarks:
        say(remark)


def release(
    cli: WriteInvocation,
    id: Id,
    note: Annotated[str, Option(metavar="TEXT", help="A note for whoever takes it next.", show_default=False)] = "",
    force: Annotated[bool, Option("--force", help="As the lead or a person, take it from whoever holds it.")] = False,
    epoch: Epoch = None,
) -> None:
    """Give back a task that is **in progress**, so that another can take it.

    For one that failed, use `task retry`. For one that is done, `task reopen`. For one on hold, `task unhold`.
    """
    if force and epoch is not None:
        raise Refused("bad_usage", "--force ends any claim, and --epoch only your own.", "Give one of them.")
    note = text_or_stdin(note)
    _report(cli, "Released", cli.write(c.ReclaimTask(id, note) if force else c.ReleaseTask(id, note, epoch)))


def fail(
    cli: WriteInvocation,
    id: Id,
    reason: Annotated[str, Argument(metavar="REASON", help="What went wrong, or `-` to read it from stdin.")],
    retry: Annotated[bool, Option("--retry", help="Put it back on the board, if it has attempts left.")] = False,
    epoch: Epoch = None,
) -> None:
    """Give up on a task that you hold."""
    _report_ending(cli, "Gave up on", cli.write(c.FailTask(id, text_or_stdin(reason), retry, epoch)))


def cancel(cli: WriteInvocation, id: Id, reason: Reason = "") -> None:
    """Call a task off. Its holder is told to stop."""
    _report(cli, "Called off", cli.write(c.CancelTask(id, reason)))


def revise(
    cli: WriteInvocation,
    id: Id,
    text: Annotated[str, Argument(metavar="TEXT", help="What to change, or `-` to read it from stdin.")],
) -> None:
    """Have more work done on top of a task that has **landed**. Nothing is reverted.

    To take the work out and start afresh, use `task reopen`.

    The JSON is the new task.

    See docs/reference/rules.md#revisions.
    """
    revision = cli.write(reviews.ReviseTask(id, text_or_stdin(text)))
    cli.out.answer(revision, f"Added {task_line(revision)}.\n{revision_outlook(revision)}")


def hold(cli: WriteInvocation, id: Id, reason: Reason = "") -> None:
    """Keep a task from being claimed."""
    _report(cli, "Put a hold on", cli.write(c.HoldTask(id, reason)))


GROUP = Group(
    "Add tasks, look at them, and answer what they ask.\n\n"
    "A task is **done** when its holder has finished it. Its work has **landed** when it is on the team's own branch, "
    "`nightcrew/TEAM/landed/BASE`, and is **merged** when it is in yours, by way of `nightcrew review`.\n\n"
    "To put a task back on the board: `retry` if it failed or was cancelled, `reopen` if it is done, "
    "`release` if it is in progress, and `unhold` if it is on hold.",
    {
        "add": editing.add,
        "list": list_,
        "show": show,
        "log": log.log,
        "edit": editing.edit,
        "note": note,
        "claim": claim,
        "done": done,
        "release": release,
        "fail": fail,
        "cancel": cancel,
        "retry": approvals.retry,
        "revise": revise,
        "reopen": reopen.reopen,
        "hold": hold,
        "unhold": approvals.unhold,
        "propose": approvals.propose,
        "approve": approvals.approve,
        "reject": approvals.reject,
        "ask": approvals.ask,
        "answer": approvals.answer,
        "handoff": handoff.handoff,
        "diff": handoff.diff,
        "take": handoff.take,
    },
)
