"""The `task` commands that move work between a checkout and the workers."""

from typing import Annotated

import msgspec
from typer import Argument, Option

from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import Invocation, WriteInvocation
from nightcrew_agents._cli.tasks.editing import given_fields
from nightcrew_agents._cli.tasks.options import Base, Body, Id, To
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.descriptions import task_line
from nightcrew_agents._text.safe import one_line, printable
from nightcrew_agents._text.typed_values import duration

Goal = Annotated[str, Option(metavar="TEXT", help="What the work is for, and when it is done.", show_default=False)]
Decisions = Annotated[str, Option(metavar="TEXT", help="What has been decided, and why.", show_default=False)]
Tried = Annotated[str, Option(metavar="TEXT", help="What was tried, and how it went.", show_default=False)]
NextSteps = Annotated[str, Option(metavar="TEXT", help="What is left to do.", show_default=False)]
AttachConversation = Annotated[
    bool | None,
    Option(
        "--conversation/--no-conversation",
        help="Attach the coding session's prompts and answers, which the whole team can read. A terminal asks. "
        "An agent gives this only once its user has agreed.",
        show_default=False,
    ),
]


def handoff(
    cli: WriteInvocation,
    id_or_title: Annotated[str, Argument(metavar="ID_OR_TITLE", help="A task's id, or the title of a new one.")],
    goal: Goal = "",
    decisions: Decisions = "",
    tried: Tried = "",
    next_steps: NextSteps = "",
    note: Annotated[str, Option(metavar="TEXT", help="Anything else for the next run.", show_default=False)] = "",
    conversation: AttachConversation = None,
    yes: Annotated[bool, Option("--yes", help="Send untracked files too, and ask nothing.")] = False,
    base: Base = None,
    body: Body = None,
    to: To = None,
) -> None:
    """Send this checkout's commits and changes to the workers, as a task's work so far.

    --conversation is refused as `no_conversation` if there is no conversation to read.

    The JSON is the task, and `sent` with `base`, `commits`, `files`, `untracked` and `kept_local`.

    See docs/reference/handoff.md and docs/reference/context.md.
    """
    from nightcrew_agents._actions.checkout.pulling import stash_command
    from nightcrew_agents._actions.tasks.account import Account, warning_of_missing_parts
    from nightcrew_agents._actions.tasks.handoff import hand_off

    texts = [goal, decisions, tried, next_steps, note]
    if [*texts, body].count("-") > 1:
        raise Refused("bad_usage", "Only one text can be read from stdin.", "Give the others as arguments.")
    note = Account(*map(text_or_stdin, texts)).as_note()
    typed = given_fields({"to": to, "base": base, "body": body})
    show = say if cli.out.as_json else lambda listing: cli.out.answer(None, listing)
    task, sent = hand_off(
        cli.context, id_or_title, typed, note=note, conversation=conversation, confirmed=yes, show=show
    )
    text = f"Handed off {task_line(task)}."
    if sent.files:
        text += " Your checkout still has the work, which will land from the task."
    if sent.uncommitted:
        command = stash_command(cli.context.root, cli.cwd, sent.uncommitted)
        text += f"\nBefore you pull the merged result, set your copy aside:\n  {command}"
    lists = {key: list(map(printable, getattr(sent, key))) for key in ("commits", "files", "untracked", "kept_local")}
    cli.out.answer(msgspec.to_builtins(task) | {"sent": {"base": sent.base, **lists}}, text)
    if warning := warning_of_missing_parts(task, 'nightcrew task note {id} "{text}"'):
        say(warning)


def diff(
    cli: Invocation, id: Id, stat: Annotated[bool, Option("--stat", help="Show only a line for each file.")] = False
) -> None:
    """Show a task's landed commit, or else its latest checkpoint.

    The JSON has `task`, `kind`, `start`, `commit`, `changes`, `files`, `stat` and `patch`.
    """
    import asyncio

    from nightcrew_agents._git.clone.repository import Repository
    from nightcrew_agents._git.tasks.task_diff import task_diff

    task = cli.client.call(c.ShowTask(id))
    repository = asyncio.run(Repository.open(cli.cwd))
    found = asyncio.run(task_diff(repository, cli.team, task, patch=not stat))
    cli.out.answer(found, (found.stat if stat else found.patch) or f"{task.id} has changed nothing.")


def take(
    cli: Invocation,
    id: Id,
    into: Annotated[str | None, Option(metavar="FOLDER", help="Where to make the worktree.")] = None,
    wait: Annotated[str, Option(metavar="DURATION", help="How long its worker has to stop.")] = "2m",
    force: Annotated[bool, Option("--force", help="Do not wait for its worker's last checkpoint.")] = False,
) -> None:
    """Stop a task's worker, claim the task, and open its work in a new worktree.

    The JSON is the task, with `worktree`.

    See docs/reference/handoff.md#looking-and-taking.
    """
    from nightcrew_agents._actions.tasks.take import take_task

    wanted_folder = cli.cwd / into if into else None
    task, folder = take_task(cli.context, id, into=wanted_folder, force=force, wait_ms=duration(wait) or 0)
    cli.out.answer(
        msgspec.to_builtins(task) | {"worktree": str(folder)},
        f"You hold {task.id} ({one_line(task.title, 80)}). Its work is in:\n{folder}\n"
        f"From there, `nightcrew task done {task.id} --land` finishes it, and `task handoff {task.id}` gives it back.",
    )
