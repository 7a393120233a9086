"""The `task` commands that ask for a decision or an answer, and those that give one."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from nightcrew._protocol import commands as c, views
from nightcrew._protocol.names import task_id
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.second_chances import command_that_fits
from nightcrew._protocol.workers import work
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import WriteInvocation
from nightcrew_agents._cli.tasks.options import Epoch, Id
from nightcrew_agents._cli.tasks.seen import Seen, deciding
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.descriptions import (
    VERDICT_NOTED,
    answer_outlook,
    approval_line,
    assumption_reply,
    rejection_line,
    task_line,
)
from nightcrew_agents._text.typed_values import words

Ids = Annotated[str, Argument(metavar="ID", help="A task, such as T1, or several with commas between.")]
Plan = Annotated[str, Argument(metavar="PLAN", help="What you mean to do, or `-` to read it from stdin.")]
Feedback = Annotated[str, Argument(metavar="REASON", help="What should change, or `-` to read it from stdin.")]
Question = Annotated[str, Argument(metavar="QUESTION", help="The question, or `-` to read it from stdin.")]
Answer = Annotated[str, Argument(metavar="TEXT", help="The answer, or `-` to read it from stdin.")]
Options = Annotated[list[str] | None, Option("--option", metavar="TEXT", help="An answer to offer. Repeatable.")]
Assume = Annotated[str | None, Option(metavar="TEXT", help="Go on as if this were the answer, and hold nothing up.")]
ForRepo = Annotated[bool, Option("--for-repo", help="Allow the hosts that it asks for to its whole repository.")]
FalseAlarm = Annotated[
    str | None, Option(metavar="FINGERPRINTS", help="Pass only these findings of the search for secrets.")
]


def propose(cli: WriteInvocation, id: Id, plan: Plan, epoch: Epoch = None) -> None:
    """Put a plan for a task that you hold before the lead or a person."""
    task = cli.write(work.ProposePlan(id, text_or_stdin(plan), epoch))
    cli.out.answer(task, f"Proposed a plan for {task.id}. Edit nothing until it is approved.")


def approve(
    cli: WriteInvocation, id: Ids, for_repo: ForRepo = False, false_alarm: FalseAlarm = None, seen: Seen = None
) -> None:
    """Approve what a task waits for, such as its plan, a host that it needs, its flagged work, or an assumption.

    To confirm an assumption, give its key with --seen. Approving a task that a run added vouches for it, so that its
    priority counts. From a review run, this is the reviewer's verdict, which counts once the run has ended well.

    See docs/reference/rules.md#plans-and-questions.
    """
    from nightcrew_agents._actions.tasks.decisions import approve_tasks, pass_false_alarms

    if false_alarm is None:
        with deciding(cli, "approve", _ids(id), seen) as keys:
            tasks = approve_tasks(cli.context, _ids(id), for_repo=for_repo, seen=keys)
        _report(cli, tasks, approval_line)
    elif seen is not None:
        raise Refused("bad_usage", "A fingerprint already names the finding that you saw.", "Leave out --seen.")
    elif for_repo:
        raise Refused("bad_usage", "A false alarm is passed for one task.", "Leave out --for-repo.")
    else:
        _report(cli, pass_false_alarms(cli.context, _ids(id), false_alarm), _passed)


def _passed(task: views.Task) -> str:
    return f"Passed as a false alarm, for {task_line(task)}."


def reject(cli: WriteInvocation, id: Ids, reason: Feedback, seen: Seen = None) -> None:
    """Say no to what a task waits for. Its work goes on with your reason, but a stage or a suggestion is cancelled.

    From a review run, this is the reviewer's verdict, and the reason holds its findings.

    See docs/reference/rules.md#plans-and-questions.
    """
    from nightcrew_agents._actions.tasks.decisions import reject_tasks

    with deciding(cli, "reject", _ids(id), seen) as keys:
        tasks = reject_tasks(cli.context, _ids(id), text_or_stdin(reason), keys)
    _report(cli, tasks, rejection_line)


def _ids(typed: str) -> list[str]:
    """Text that holds no id is passed on as it is, for the hub to refuse."""
    return list(dict.fromkeys(words(typed))) or [typed]


def _report(cli: WriteInvocation, tasks: list[views.Task], line_for: Callable[[views.Task], str]) -> None:
    is_a_verdict = cli.context.is_run and tasks[0].awaits_review
    text = VERDICT_NOTED if is_a_verdict else "\n".join(map(line_for, tasks))
    cli.out.answer(tasks if len(tasks) > 1 else tasks[0], text)


def unhold(
    cli: WriteInvocation,
    id: Annotated[list[str], Argument(metavar="ID...", help="One or more tasks.")],
    seen: Seen = None,
) -> None:
    """Let tasks that are **on hold** be claimed again.

    This also opens a session's own tasks to other agents. A task that asks something waits for `task answer`,
    `task approve` or `task reject` instead.

    With several ids, the JSON is an array of tasks.
    """
    from nightcrew_agents._actions.tasks.decisions import lift_holds

    typed_ids = words(id) or id
    ids = list(dict.fromkeys(map(task_id, typed_ids)))
    with deciding(cli, "unhold", ids, seen) as keys:
        tasks, warning = lift_holds(cli.context, ids, keys)
    lines = [f"{'A hold remains on' if task.holds else 'No hold on'} {task_line(task)}." for task in tasks]
    cli.out.answer(tasks if len(typed_ids) > 1 else tasks[0], "\n".join(lines))
    for task in tasks:
        if task.status != "pending":
            say(command_that_fits(task.id, task.status, has_landed=bool(task.landed)))
    if warning:
        say(warning)


def retry(cli: WriteInvocation, id: Id, seen: Seen = None) -> None:
    """Put a **failed or cancelled** task back on the board, with fresh attempts.

    For one that is done, use `task reopen`. For one in progress, `task release`. For one on hold, `task unhold`.
    """
    with deciding(cli, "retry", [id], seen) as keys:
        task = cli.write(c.RetryTask(id, keys.get(id)))
    cli.out.answer(task, f"Back on the board: {task_line(task)}.")


def ask(
    cli: WriteInvocation, id: Id, question: Question, option: Options = None, assume: Assume = None, epoch: Epoch = None
) -> None:
    """Ask a person about a task that you hold. It is held until they answer, unless you say what you assume.

    See docs/reference/rules.md#questions-that-do-not-stop-the-work.
    """
    task = cli.write(work.AskQuestion(id, text_or_stdin(question), epoch, tuple(option or ()), assume))
    held = f"Asked. {task.id} is on hold until a person answers."
    cli.out.answer(task, held if assume is None else assumption_reply(task))


def answer(cli: WriteInvocation, id: Id, text: Answer, seen: Seen = None) -> None:
    """Answer a task's question. If its work has assumed another answer, that work is changed."""
    from nightcrew_agents._actions.tasks.decisions import answer_question

    text = text_or_stdin(text)
    with deciding(cli, "answer", [id], seen) as keys:
        task = answer_question(cli.context, id, text, keys.get(id))
    cli.out.answer(task, f"Answered {task_line(task)}. {answer_outlook(task)}".strip())
