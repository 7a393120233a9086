"""`nightcrew lessons`."""

from typing import Annotated

import msgspec
from typer import Option

from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.context import DropLesson, ListLessons
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._text.descriptions import task_line
from nightcrew_agents._text.safe import one_line

Drop = Annotated[int | None, Option(metavar="ID", min=1, max=2**53, help="Give no more runs this lesson.")]
Adopt = Annotated[
    int | None,
    Option(metavar="ID", min=1, max=2**53, help="Add a task to put it in the repository's instructions, and drop it."),
]


def lessons(cli: Invocation, drop: Drop = None, adopt: Adopt = None) -> None:
    """List what runs have learnt for later runs in this repository, or drop or adopt one lesson.

    Outside a repository, it lists the whole team's lessons. A wrong id is refused as `unknown_lesson`.

    The JSON is an array of objects with `id`, `repo`, `task`, `by`, `text` and `written_at`. --drop gives the dropped
    lesson, and --adopt gives the new task with `lesson`.

    See docs/reference/context.md#lessons.
    """
    if drop and adopt:
        raise Refused("bad_usage", "--drop and --adopt each deal with one lesson.", "Give one of them.")
    if drop:
        lesson = cli.client.call(DropLesson(drop))
        cli.out.answer(lesson, f"Dropped lesson {lesson.id} ({one_line(lesson.text, 80)}).")
    elif adopt:
        _adopt(cli, adopt)
    else:
        _list(cli, cli.client.call(ListLessons(cli.repo)))


def _adopt(cli: Invocation, id: int) -> None:
    from nightcrew_agents._actions.lessons import adopt_lesson

    cli.refuse_agents("adopt a lesson")
    lesson, task = adopt_lesson(cli.context, id)
    text = f"Added {task_line(task)}. Dropped lesson {lesson.id} ({one_line(lesson.text, 80)})."
    cli.out.answer(msgspec.to_builtins(task) | {"lesson": msgspec.to_builtins(lesson)}, text)


def _list(cli: Invocation, found: list[views.Lesson]) -> None:
    if cli.out.as_json:
        return cli.out.json(found)
    from nightcrew_agents._terminal.canvas import dot_joined, plain

    with cli.canvas() as canvas:
        for lesson in found:
            repo = None if cli.repo else plain(lesson.repo)
            origin = plain(f"by {lesson.by} on {lesson.task}")
            canvas.add(dot_joined(plain(f"Lesson {lesson.id}", "bold"), repo, origin, canvas.when(lesson.written_at)))
            canvas.add(*canvas.quoted(lesson.text))
        if not found:
            return canvas.remark("No lessons. `nightcrew task note ID TEXT --lesson` leaves one.")
        return canvas.remark("--drop ID drops one, and --adopt ID has it added to the repository's instructions.")
