"""`nightcrew task reopen`."""

import sys
from typing import Annotated

import typer
from msgspec.structs import asdict
from typer import Argument, Option

from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._cli.tasks.options import Id
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.descriptions import task_line


def reopen(
    cli: Invocation,
    id: Id,
    reason: Annotated[str, Argument(metavar="REASON", help="What is wrong with it, or `-` to read that from stdin.")],
    drop: Annotated[bool, Option("--drop", help="Cancel it, rather than have it done again.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask before reopening what built on it.")] = False,
) -> None:
    """Revert a task that is **done**, with those that built on it, and have them done again.

    To keep the work and add to it, use `task revise`. For a task that failed, use `task retry`.

    The JSON is the task, with `dependents`.

    See docs/reference/morning.md#reopening-a-task.
    """
    from nightcrew_agents._actions.reviews.reopen import reopen_task

    def confirm(first: str, dependents: list[views.Task]) -> None:
        say(f"These built on {first}, and are reopened with it:")
        for dependent in dependents:
            say(f"  {task_line(dependent)}")
        if not yes and sys.stdin and sys.stdin.isatty() and not typer.confirm("Go on?", err=True):
            raise Refused("declined", "Nothing was changed.", "To reopen them all, answer y or add --yes.")

    task, *dependents = reopen_task(cli.context, id, text_or_stdin(reason), drop=drop, confirm_dependents=confirm)
    lines = [f"{'Dropped' if drop else 'Reopened'} {task_line(task)}."]
    lines += [f"Reopened {task_line(dependent)}." for dependent in dependents]
    cli.out.answer(asdict(task) | {"dependents": dependents}, "\n".join(lines))
