"""`nightcrew plan`. Reading plans brings in a Markdown parser and more, so each command imports what it needs."""

from typing import Annotated

from typer import Argument, Option

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.invocation import Group, Invocation, WriteInvocation
from nightcrew_agents._cli.plans import by_a_worker, issues, pipelines
from nightcrew_agents._cli.tasks.options import Base
from nightcrew_agents._text.safe import counted

Out = Annotated[str | None, Option(metavar="FILE", help="Write it as nightcrew's TOML to edit, and import nothing.")]
Force = Annotated[bool, Option("--force", help="Let --out replace a file.")]
By = Annotated[
    str | None, Option(metavar="RUNTIME", help="Have a worker split any document, or a goal, for you to approve.")
]


def import_(
    cli: WriteInvocation,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Plans' files or folders, or issues' addresses.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Show the collision report, and import nothing.")] = False,
    hold: Annotated[bool, Option("--hold", help="Hold the new tasks until `plan release`.")] = False,
    out: Out = None,
    force: Annotated[bool, Option("--force", help="Let --out replace a file, or --by plan again.")] = False,
    by: By = None,
    base: Base = None,
    tag: Annotated[str | None, Option("--tag", metavar="TAG", help="Only this tag of a Task Master file.")] = None,
) -> None:
    """Put a plan's tasks on the board, all or none. Importing it again updates those that have not started.

    It reads Markdown checklists and numbered plans; the plans of spec-kit, Kiro, OpenSpec, superpowers, BMAD, GSD,
    Backlog.md, Ralph, Task Master and beads; CSV exports from Jira and Linear; a coding CLI's own task folder; and
    nightcrew's own TOML. An issue on GitHub, Gitea or Forgejo becomes one task. With --by, a worker reads any document
    or goal.

    The JSON has the report of `plan check`, `sources`, and `imported` with `added`, `updated`, `completed`,
    `cancelled`, `unchanged` and `started`. For issues it has `tasks`, and how many were `added`. With --by it has
    `task`, `added`, `replaced`, and the `workers` that could take the task.

    See docs/reference/plans.md and docs/reference/plan-formats.md.
    """
    if by is not None:
        if dry_run or out is not None:
            hint = (
                "Leave it out: nothing is imported until you approve. `plan check ID --out FILE` then writes the plan."
            )
            raise Refused("bad_usage", f"{'--dry-run' if dry_run else '--out'} does not go with --by.", hint)
        if issues.are_addresses(paths):
            raise Refused("bad_usage", "--by takes a file or a goal, and no address.", "Save its text in a file.")
        if tag is not None:
            raise Refused("bad_usage", "--tag does not go with --by.", "Leave it out: a worker reads the whole file.")
        by_a_worker.request(cli, paths, by, hold=hold, base=base, again=force)
        return
    if issues.are_addresses(paths):
        if out is not None:
            raise Refused("bad_usage", "--out is for a plan in a file.", "Import the issue, and use `task edit`.")
        if tag is not None:
            raise Refused("bad_usage", "--tag is for a Task Master file.", "Import the issue without it.")
        issues.import_addresses(cli, paths, dry_run=dry_run, hold=hold, base=base)
        return
    from nightcrew_agents._actions.plans.files import import_files
    from nightcrew_agents._cli.plans.reports import show_import

    if dry_run or out is not None:
        _check_files(cli, paths, out, force=force, base=base, tag=tag)
        return
    result = import_files(cli.context, paths, hold=hold, base=base, fetch_tasks=cli.out.as_json, tag=tag)
    show_import(cli, result, held=hold)


def check(
    cli: Invocation,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[PATH]...", help="Plans, or a planning task. By default, the repository's open tasks."),
    ] = None,
    out: Out = None,
    force: Force = False,
) -> None:
    """Show which tasks share files, what can run at once, and how many workers that can use.

    Given the id of a planning task, it shows the plan that the task has proposed. Before an import, tasks are named by
    their ids in the plan.

    The JSON has `tasks` (each with `source_id` and `inferred`), `collisions` (each with `tasks` and `path`),
    `no_known_files`, `waves`, `critical_path`, `workers` and `warnings`. For a planning task it has `task`, `toml` and
    `out`.

    See docs/reference/plans.md#the-collision-report.
    """
    from nightcrew_agents._actions.plans.board import check_board
    from nightcrew_agents._cli.plans.reports import show_board

    if paths and by_a_worker.is_a_task(paths):
        by_a_worker.show_proposal(cli, paths[0], out, force=force)
    elif paths:
        _check_files(cli, paths, out, force=force)
    elif out is not None:
        raise Refused("bad_usage", "--out needs a plan to write.", "Name its file: `plan check PATH --out FILE`.")
    else:
        show_board(cli, check_board(cli.context))


def _check_files(
    cli: Invocation, paths: list[str], out: str | None, *, force: bool, base: str | None = None, tag: str | None = None
) -> None:
    from nightcrew_agents._actions.plans.files import check_files, write_toml
    from nightcrew_agents._cli.plans.reports import show_draft

    draft = check_files(cli.context, paths, base=base, tag=tag)
    if out is not None:
        write_toml(draft, out, force=force, inputs=paths)
    show_draft(cli, draft, out)


def release(
    cli: Invocation,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="[PATH]...", help="The plans to release. By default, all of the repository's."),
    ] = None,
) -> None:
    """Let the tasks start that an import held, for --hold or for doubts. What the plan itself holds stays held.

    The JSON has `released`.
    """
    from nightcrew_agents._actions.plans import board

    ids = board.release(cli.context, paths or ())
    text = f"Released {counted(len(ids), 'task')}."
    if not ids:
        text = "No task is held by an import. Other holds are lifted by `nightcrew task unhold ID`."
    cli.out.answer({"released": ids}, text)


GROUP = Group(
    "Turn plans and pipelines into tasks that can run side by side.",
    {"import": import_, "check": check, "release": release, **pipelines.COMMANDS},
)
