"""A pipeline's file, read as far as it can be before its parameters have values."""

import re
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from nightcrew._protocol.names import shown
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats import own

T = TypeVar("T")
Value = str | int | bool | list[str]

NAME = "[A-Za-z_][A-Za-z0-9_-]{0,63}"
COUNTERS = ("n", "of")  # which of its stage's tasks this one is
_SEE_AN_EXAMPLE = "`nightcrew plan show spec-drift` prints a pipeline to compare it with."


class Parameter(msgspec.Struct):
    about: str = ""
    default: Value | None = None  # Without one it is required. Its type is the parameter's.
    tracked: bool = False  # It names a file or a folder that git tracks.


class _File(msgspec.Struct):
    description: str = ""
    parameters: dict[str, Any] = {}
    stage: list[dict[str, Any]] = []


class Pipeline(NamedTuple):
    file: Path
    text: str
    description: str
    parameters: dict[str, Parameter]
    stages: dict[str, dict[str, Any]]  # by id, in order, with their placeholders

    @property
    def name(self) -> str:
        return self.file.stem


def fault(where: object, what: str, hint: str = _SEE_AN_EXAMPLE) -> Refused:
    return Refused("bad_plan", f"{where}: {what.rstrip('.')}.", hint)


def converted(table: object, shape: type[T], where: object) -> T:
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        raise fault(where, str(error).replace("`$.", "`")) from None


def read_pipeline(file: Path) -> Pipeline:
    tables, text = own.load(file, str(file))
    if "task" in tables or "tasks" in tables:
        raise fault(file, "It has tasks, so it is a plan", "Add it with `nightcrew plan import`.")
    document = converted(own.tidied(tables, _File.__struct_fields__, str(file)), _File, file)
    if not document.stage:
        raise fault(file, "It has no [[stage]]")
    parameters = {name: _parameter(name, given, file) for name, given in document.parameters.items()}
    return Pipeline(file, text, document.description, parameters, _by_id(document.stage, file))


def _parameter(name: str, given: object, file: Path) -> Parameter:
    where = f"{file}, parameter {shown(name)}"
    if name in COUNTERS or not re.fullmatch(NAME, name):
        hint = "Use letters, digits, - and _, starting with a letter. `n` and `of` count a stage's tasks."
        raise fault(where, "That cannot be its name", hint)
    table = given if isinstance(given, dict) else {"default": given}
    return converted(own.tidied(table, Parameter.__struct_fields__, where), Parameter, where)


def _by_id(tables: list[dict[str, Any]], file: Path) -> dict[str, dict[str, Any]]:
    stages: dict[str, dict[str, Any]] = {}
    for number, table in enumerate(tables, 1):
        id, where = table.pop("id", None), f"{file}, stage {number}"
        if not isinstance(id, str) or not re.fullmatch(NAME, id):
            hint = 'Use letters, digits, - and _, starting with a letter, as in `id = "review"`.'
            raise fault(where, "Its `id` is missing or is not a name", hint)
        if id in stages:
            raise fault(where, f"An earlier stage has the id {shown(id)}", "Give each stage an id of its own.")
        stages[id] = table
    return stages
