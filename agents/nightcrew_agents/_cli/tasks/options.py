"""The arguments and options that the `task` commands share."""

from typing import Annotated, Any, TypedDict

from typer import Argument, Option

from nightcrew_agents._runtimes import ROLES_FOLDER

_WHO = "Who may claim it"
_HOW = "How it is done"
_CHECKS = "How it is checked"

Id = Annotated[str, Argument(metavar="ID", help="The task's id: T1, t1 or 1.")]
Body = Annotated[str | None, Option(metavar="TEXT", help="What to do, or `-` to read it from stdin.")]
Base = Annotated[str | None, Option(metavar="BRANCH", help="The branch that the work starts from.")]
To = Annotated[str | None, Option(metavar="WHO", help="Only this agent or @GROUP may claim it.", rich_help_panel=_WHO)]
Epoch = Annotated[int | None, Option(metavar="N", min=0, max=2**53, help="Refuse unless the claim has this epoch.")]


def _option(*flags: str, panel: str, metavar: str | None = None, help: str) -> Any:
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


class FieldOptions(TypedDict, total=False):
    """The options of `task add` and `task edit`, under the names that `_actions.tasks.fields` knows them by."""

    body: Body
    after: Annotated[list[str] | None, Option(metavar="ID", help="Wait until that task is completed. Repeatable.")]
    files: Annotated[list[str] | None, Option(metavar="PATTERN", help="Files to lease with the claim. Repeatable.")]
    priority: Annotated[int | None, Option(metavar="N", min=0, max=4, help="0 is the most urgent. A new task gets 2.")]
    not_before: Annotated[str | None, Option(metavar="TIME", help="Wait until a time such as 02:00, or for 2h.")]
    parent: Annotated[str | None, Option(metavar="ID", help="Make it a subtask, which that task waits for.")]
    repo: Annotated[
        str | None,
        Option("--repo", metavar="REPO", help="Its repository: an id, or a checkout's path. --files start at its top."),
    ]
    base: Base
    hold: Annotated[bool, Option("--hold", help="Keep it from being claimed until `task unhold`.")]
    to: To
    runtimes: Annotated[
        list[str] | None,
        _option("--needs-runtime", panel=_WHO, metavar="RUNTIME", help="The claimer has one of these. Repeatable."),
    ]
    roles: Annotated[
        list[str] | None,
        _option("--needs-role", panel=_WHO, metavar="ROLE", help="The claimer has all of these. Repeatable."),
    ]
    not_runtime_of: Annotated[
        list[str] | None,
        _option(panel=_WHO, metavar="ID", help="The claimer's runtime did not do that task. Repeatable."),
    ]
    role: Annotated[
        str | None, _option(panel=_HOW, metavar="NAME", help=f"The role in {ROLES_FOLDER}/NAME.md, for any vendor.")
    ]
    model: Annotated[str | None, _option(panel=_HOW, metavar="NAME", help="The model that a worker uses.")]
    skill: Annotated[str | None, _option(panel=_HOW, metavar="NAME", help="An installed skill to follow.")]
    gates: Annotated[
        list[str] | None,
        _option("--gate", panel=_CHECKS, metavar="NAME", help="A gate of .nightcrew.toml to pass. Repeatable."),
    ]
    plan_first: Annotated[bool, _option("--plan-first", panel=_CHECKS, help="No edits until a plan is approved.")]
    no_change: Annotated[bool, _option("--no-change", panel=_CHECKS, help="It may end with no file changed.")]
    fixes_base: Annotated[
        bool, _option("--fixes-base", panel=_CHECKS, help="Workers take it although its base fails its gates.")
    ]
    tests_first: Annotated[
        bool, _option("--tests-first", panel=_CHECKS, help="Its tests may fail, and land with the work that follows.")
    ]


class EditOptions(FieldOptions, total=False):
    clear: Annotated[
        list[str] | None,
        Option(metavar="FIELD", help="Undo an option, such as after, to, needs, gates or plan-first. Repeatable."),
    ]
