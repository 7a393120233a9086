"""A task's definition: what its author says of it, as against its state, which is what has happened to it since.

To give tasks a new field, declare it in `TaskOptions`. `AddTask`, `EditTask`, `TaskAdded`, `TaskEdited`, `Planned`,
`views.Task` and the core's `Task` then all have it. So do TOML plans, the MCP tools, the dashboard's form and whatever
shows a task. Only the CLI and the Python client must be given the field by hand. If some values must be refused, add a
check to `_core/tasks/fields.py`.

The fields that `TaskDefinition` adds to the options are also listed in each command and event. Their order differs from
one to the next and cannot change, because the digests of requests and of planned tasks are made from the JSON.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from msgspec import NODEFAULT, UNSET, Meta, Struct, UnsetType, defstruct, structs

from nightcrew._protocol import names
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import InstantMs

Priority = Annotated[int, Meta(ge=0, le=4)]
DEFAULT_PRIORITY = 2
_FIXED_WHILE_HELD = "fixed while held"  # Annotates a field that cannot be edited while somebody holds the task.


class ShownNeeds(Struct, frozen=True):
    """What a claimer must be: one of `runtimes`, all of `roles`, and not the runtime that finished those tasks."""

    runtimes: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    not_runtime_of: tuple[str, ...] = ()


class Needs(ShownNeeds, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """Needs in a command or an event, where a need that is not understood must be refused and not dropped."""


class TaskOptions(Struct, kw_only=True):
    """The fields that are sent, stored and shown in one form. Being keyword-only, they follow a subclass's own.

    Add a field at the end, and never change its default: a default is left out of the log and of digests.
    """

    plan_first: Annotated[bool, _FIXED_WHILE_HELD] = False
    """Nothing may be edited until a plan is approved."""
    no_change: bool = False
    """The task is done even if it changes no file."""
    fixes_base: bool = False
    """A worker takes the task although set-up or gates fail on its base."""
    role: str | None = None
    """The role whose file the task's run is given."""
    model: str | None = None
    """The model that a worker uses for the task."""
    skill: str | None = None
    """An installed skill that the task's run follows."""
    tests_first: bool = False
    """The task's tests may fail, and land with the later work that makes them pass."""


class TaskDefinition(TaskOptions):
    """Every field that `task add`, `task edit` and plans share."""

    title: str
    body: str = ""
    base: Annotated[str | None, _FIXED_WHILE_HELD] = None  # None is the repository's default branch.
    after: Annotated[tuple[str, ...], _FIXED_WHILE_HELD] = ()  # the tasks that must complete first
    files: Annotated[tuple[str, ...], _FIXED_WHILE_HELD] = ()  # patterns, which are leased with the claim
    to: Annotated[str | None, _FIXED_WHILE_HELD] = None  # a member's name, or @group
    needs: Annotated[Needs, _FIXED_WHILE_HELD] = Needs()
    priority: Priority = DEFAULT_PRIORITY  # 0 is the most urgent.
    not_before: InstantMs | None = None
    parent: str | None = None
    gates: Annotated[tuple[str, ...], _FIXED_WHILE_HELD] = ()


class TaskField(NamedTuple):
    name: str
    type: Any
    default: Any  # msgspec.NODEFAULT if the field is required
    may_change_while_held: bool


def task_fields(struct: type[TaskOptions] = TaskDefinition) -> list[TaskField]:
    """The fields of a task's definition, or of its options alone, for whatever is derived from them."""
    found = []
    for field in structs.fields(struct):
        is_fixed = _FIXED_WHILE_HELD in getattr(field.type, "__metadata__", ())
        bare_type = field.type.__origin__ if is_fixed else field.type
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        found.append(TaskField(field.name, bare_type, default, may_change_while_held=not is_fixed))
    return found


def options_of(task: TaskOptions) -> dict[str, Any]:
    return {name: getattr(task, name) for name in TaskOptions.__struct_fields__}


def with_options(base: type[Struct], *, as_edits: bool = False) -> type[Struct]:
    """A subclass of `base` with a copy of the options after its own fields, for where inheritance cannot serve.

    With `as_edits`, each option defaults to UNSET, which means that it is left as it is.
    """
    options = task_fields(TaskOptions)
    if as_edits:
        fields = [(option.name, option.type | UnsetType, UNSET) for option in options]
    else:
        fields = [(option.name, option.type, option.default) for option in options]
    return defstruct(f"{base.__name__}WithOptions", fields, bases=(base,), kw_only=True)


if TYPE_CHECKING:  # A type checker cannot follow `with_options`, so it is shown the same fields without UNSET.
    TaskOptionEdits = TaskOptions
else:
    TaskOptionEdits = with_options(Struct, as_edits=True)


def parse_needs(given: Mapping[str, str | Iterable[str]]) -> Needs:
    """Needs as people type them. The keys are fields of `Needs`, and a value is one or more strings like `@qa,dev`."""
    needs = {}
    for key, value in given.items():
        if key not in Needs.__struct_fields__:
            hint = f"The needs are {', '.join(Needs.__struct_fields__)}."
            raise Refused("bad_usage", f"A task has no need called {names.quote_input(key)}.", hint)
        text = value if isinstance(value, str) else ",".join(value)
        needs[key] = tuple(word.strip().removeprefix("@") for word in text.split(",") if word.strip())
    return Needs(**needs)
