"""The `task` commands that ask for somebody's word, and give it."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument

from nightcrew._protocol import work
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.run import Write
from nightcrew_agents._cli.task_options import Epoch, Id
from nightcrew_agents._text import task_line

Plan = Annotated[str, Argument(metavar="PLAN", help="What you mean to do, or `-` to read it from stdin.")]
Feedback = Annotated[str, Argument(metavar="REASON", help="What should change, or `-` to read it from stdin.")]
Question = Annotated[str, Argument(metavar="QUESTION", help="The question, or `-` to read it from stdin.")]
Answer = Annotated[str, Argument(metavar="TEXT", help="The answer, or `-` to read it from stdin.")]


def propose(run: Write, id: Id, plan: Plan, epoch: Epoch = None) -> None:
    """Put a plan for a task that you hold before the lead or a person."""
    task = run.write(work.ProposePlan(id, text_or_stdin(plan), epoch))
    run.out.answer(task, f"Proposed a plan for {task.id}. Edit nothing until it is approved.")


def approve(run: Write, id: Id) -> None:
    """Approve a task's plan, its change to .nightcrew.toml, or the start of a pipeline's stage."""
    task = run.write(work.ApproveTask(id))
    run.out.answer(
        task, f"Approved {task.id}: what follows it can start." if task.container else f"Approved {task_line(task)}."
    )


def reject(run: Write, id: Id, reason: Feedback) -> None:
    """Send a task's plan, or its change to .nightcrew.toml, back with feedback, or call off a pipeline's stage."""
    task = run.write(work.RejectTask(id, text_or_stdin(reason)))
    run.out.answer(
        task, f"Cancelled {task.id} and what follows it." if task.container else f"Sent back {task_line(task)}."
    )


def ask(run: Write, id: Id, question: Question, epoch: Epoch = None) -> None:
    """Ask a person about a task that you hold. It is held until they answer."""
    task = run.write(work.AskQuestion(id, text_or_stdin(question), epoch))
    run.out.answer(task, f"Asked. {task.id} is on hold until a person answers.")


def answer(run: Write, id: Id, text: Answer) -> None:
    """Answer a task's question, so that its work goes on."""
    task = run.write(work.AnswerQuestion(id, text_or_stdin(text)))
    run.out.answer(task, f"Answered {task_line(task)}.")


COMMANDS: dict[str, Callable[..., None]] = {
    "propose": propose,
    "approve": approve,
    "reject": reject,
    "ask": ask,
    "answer": answer,
}
