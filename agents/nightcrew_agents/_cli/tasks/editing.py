"""`task add` and `task edit`."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from typer import Argument, Option

from nightcrew._host.project import FILE_NAME, checkout_top
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import WriteInvocation
from nightcrew_agents._cli.tasks.options import EditOptions, FieldOptions, Id
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.descriptions import task_line
from nightcrew_agents._text.typed_values import words

if TYPE_CHECKING:
    from nightcrew_agents._actions.tasks.editing import SavedTask


def add(
    cli: WriteInvocation,
    title: Annotated[str, Argument(metavar="TITLE", help="One line on what is to be done.")],
    **options: Unpack[FieldOptions],
) -> None:
    """Add a task to the board.

    The task belongs to the repository that you are in, unless --repo names another.

    A --base under `nightcrew/` is refused as `unknown_base`. A --gate that the checkout's .nightcrew.toml lacks is
    refused as `unknown_gate`. A task that only groups others passes its --not-before on to its parts, and to the tasks
    that wait for it.

    See docs/reference/rules.md#tasks.
    """
    from nightcrew_agents._actions.tasks.editing import add_task

    _report(cli, "Added", add_task(cli.context, given_fields({"title": title, **options})))
    if not (cli.given_team or os.environ.get("NIGHTCREW_TEAM") or cli.project) and checkout_top(cli.cwd):
        say(
            f"Warning: This repository has no {FILE_NAME}, so the task went to the team {cli.team}. "
            "For a worker to do it here, run `nightcrew init`, and add it again."
        )


def edit(
    cli: WriteInvocation,
    id: Id,
    title: Annotated[str | None, Option(metavar="TEXT", help="A new title.")] = None,
    **options: Unpack[EditOptions],
) -> None:
    """Change a task. Each option replaces its field, and the rest stay.

    --clear takes body, after, files, to, needs, not-before, parent, base, role, model, skill, gates, plan-first,
    no-change, fixes-base or tests-first.
    """
    from nightcrew_agents._actions.tasks.editing import edit_task

    cleared = _cleared_fields(options.pop("clear"))
    typed = {**cleared, **given_fields({"title": title, **options})}
    if not typed:
        raise Refused("bad_usage", "No change was given.", "See `nightcrew task edit --help`.")
    _report(cli, "Edited", edit_task(cli.context, id, typed))


def given_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, with a body of `-` read from stdin."""
    typed = {name: value for name, value in options.items() if value is not None and value is not False}
    for name in ("after", "gates"):
        if not words(typed.get(name)):  # `--after ""` does not clear the list. Only --clear does.
            typed.pop(name, None)
    if "body" in typed:
        typed["body"] = text_or_stdin(typed["body"])
    return typed


def _cleared_fields(clear: list[str] | None) -> dict[str, Any]:
    from nightcrew_agents._actions.tasks.fields import EMPTY_VALUES

    names = [word.lower().replace("-", "_") for word in words(clear)]
    if unknown := [name for name in names if name not in EMPTY_VALUES]:
        hint = f"These can: {', '.join(EMPTY_VALUES).replace('_', '-')}."
        raise Refused("bad_usage", f"{quote_input(unknown[0])} cannot be cleared.", hint)
    return dict.fromkeys(names)


def _report(cli: WriteInvocation, verb: str, saved: "SavedTask") -> None:
    cli.out.answer(saved.task, f"{verb} {task_line(saved.task)}.")
    for warning in saved.warnings:
        say(f"Warning: {warning}")
    if saved.unseen_work:
        say(saved.unseen_work)
