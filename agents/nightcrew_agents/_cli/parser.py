"""The parser. A command's part of it is built only when wanted, since building them all would slow every start."""

import gc
import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Annotated, Any, get_args

import typer
from typer import Option
from typer.core import TyperCommand, TyperGroup

from nightcrew._version import VERSION
from nightcrew_agents._cli.command_table import COMMANDS
from nightcrew_agents._cli.invocation import Group, Invocation, WriteInvocation
from nightcrew_agents._cli.not_for_runs import refuse_if_a_run
from nightcrew_agents._terminal.output import Output

COMMON_OPTIONS = "Common options"


def _common_options(
    context: typer.Context,
    as_json: Annotated[bool, Option("--json", help="Print one JSON value.", rich_help_panel=COMMON_OPTIONS)] = False,
    team: Annotated[
        str | None,
        Option(metavar="NAME", help="Otherwise NIGHTCREW_TEAM, or the repository's.", rich_help_panel=COMMON_OPTIONS),
    ] = None,
    acting_as: Annotated[
        str | None,
        Option("--as", metavar="AGENT", help="Act as a name joined by `agent join`.", rich_help_panel=COMMON_OPTIONS),
    ] = None,
    tz: Annotated[
        str | None,
        Option(
            metavar="ZONE", help="Read and show times in a zone such as Asia/Tokyo.", rich_help_panel=COMMON_OPTIONS
        ),
    ] = None,
    request_id: Annotated[
        str | None,
        Option(metavar="ID", help="Repeating an id repeats its answer, not the write.", rich_help_panel=COMMON_OPTIONS),
    ] = None,
) -> None:
    """Only the signature is used: it is added to that of every command."""


def _own_parameters(function: Callable[..., None]) -> Iterator[inspect.Parameter]:
    """A command's parameters. `**options: Unpack[SomeTypedDict]` stands for one option for each key."""
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield parameter
            continue
        (options,) = get_args(parameter.annotation)
        for name, annotation in options.__annotations__.items():
            default = False if get_args(annotation)[0] is bool else None
            yield inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _with_common_options(function: Callable[..., None]) -> Callable[..., None]:
    """A command's first parameter is an `Invocation`. Typer is shown the common options in its place."""
    first, *own = _own_parameters(function)
    invocation_class: type[Invocation] = first.annotation
    takes_request_id = invocation_class is WriteInvocation
    common = dict(inspect.signature(_common_options).parameters)
    if not takes_request_id:
        del common["request_id"]

    def command(context: typer.Context, as_json: bool, tz: str | None, **given: Any) -> None:
        out: Output = context.obj
        out.configure(as_json, tz, repeatable=takes_request_id)
        refuse_if_a_run(context.command_path.partition(" ")[2])
        cli = invocation_class(out, given.pop("team"), given.pop("acting_as"), given.pop("request_id", None))
        gc.freeze()  # `main` turned collection off for the imports, whose objects need never be scanned.
        gc.enable()
        function(cli, **given)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *common.values())]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {}
    command.__doc__ = function.__doc__
    return command


def _build(name: str, entry: str | Group | Callable[..., None], heading: str | None) -> Any:
    if isinstance(entry, str):
        module, _, attribute = entry.partition(":")
        return _build(name, getattr(import_module(f"{__package__}.{module}"), attribute), heading)
    if isinstance(entry, Group):
        group = _LazyGroup(name=name, help=entry.help, rich_help_panel=heading, rich_markup_mode="markdown")
        group.entries = {word: (function, None) for word, function in entry.commands.items()}
        return group
    app = typer.Typer(add_completion=False, rich_markup_mode="markdown")
    app.command(name, cls=_Command, rich_help_panel=heading)(_with_common_options(entry))
    return typer.main.get_command(app)


def _without_pydantic(parameters: list[Any]) -> list[Any]:
    """Typer converts every value with pydantic, whose import would double the cost of a command.

    Text needs no converting, and nor does an option that was left out.
    """

    def process_value(parameter: Any, ctx: Any, value: Any) -> Any:
        is_text = parameter.type_descriptor.annotation in (str, list[str])
        needs_typer = parameter.required if parameter.value_is_missing(value) else not is_text
        return type(parameter).process_value(parameter, ctx, value) if needs_typer else value

    for parameter in parameters:
        parameter.process_value = partial(process_value, parameter)
    return parameters


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer's help puts `<bool>` after a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.display_type_rich = lambda ctx: None
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(_without_pydantic(super().get_params(ctx)))


class _LazyGroup(TyperGroup):
    entries: Mapping[str, tuple[str | Callable[..., None], str | None]]  # each command, with its heading in --help

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(_without_pydantic(super().get_params(ctx)))

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.entries)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # For an unknown name, every command is built, so that Typer can suggest the nearest.
        wanted = [cmd_name] if cmd_name in self.entries else list(self.entries)
        for name in wanted:
            if name not in self.commands:
                self.commands[name] = _build(name, *self.entries[name])
        return self.commands.get(cmd_name)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"nightcrew {VERSION}")
        raise typer.Exit


def _nightcrew(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Coding agents that work through your tasks overnight, and land what passes your tests.

    A first night is `up`, `init`, `task add` and `tonight --start`. The morning is `brief` and `review`.

    `nightcrew` alone says where you stand, and what to do next.
    """


def root() -> TyperGroup:
    settings = {"help_option_names": ["--help", "-h"]}
    app = typer.Typer(cls=_LazyGroup, callback=_nightcrew, rich_markup_mode="markdown", context_settings=settings)
    group = typer.main.get_command(app)
    assert isinstance(group, _LazyGroup)
    group.entries = {name: (entry, heading) for heading, part in COMMANDS.items() for name, entry in part.items()}
    return group
