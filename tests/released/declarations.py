"""Prints what an installation declares: its command line, its Python interface and the modules that can be run.

The installation's own Python runs this file. It prints a JSON array of `[subject, aspect, item...]`, and finds
everything from the package's public names and its entry point.
"""

import collections.abc
import importlib.metadata
import importlib.util
import inspect
import json
import sys
import types
import typing
from pathlib import Path

import msgspec
import typer.core

import nightcrew
import nightcrew_agents

# Settings, services and processes that outlive an upgrade run these with `python -m`.
RUNNABLE_MODULES = (
    "nightcrew_agents",
    "nightcrew_agents._adapter",
    "nightcrew_agents._archive",
    "nightcrew_agents._hooks.start",
    "nightcrew_agents._warden",
    "nightcrew._hub.supervisor",
    "nightcrew._service",
)
MADE_BY_THE_CLIENT = ("Team", "Agent")  # Their constructors take private things.


class ParserFound(BaseException):
    pass


def root_parser():
    """Starts the `nightcrew` command, and stops it as it is about to parse its arguments."""

    def stop(parser, *args, **options):
        raise ParserFound(parser)

    (script,) = importlib.metadata.entry_points(group="console_scripts", name="nightcrew")
    typer.core.TyperGroup.make_context = stop
    sys.argv = ["nightcrew", "--help"]
    try:
        script.load()()
    except ParserFound as found:
        return found.args[0]


def command_facts(subject, command):
    yield subject, "requires"
    arguments = [parameter for parameter in command.params if isinstance(parameter, typer.core.TyperArgument)]
    for parameter in command.params:
        if parameter in arguments:
            name = f"argument {arguments.index(parameter) + 1}"
            yield subject, "arguments", f"{name} is {shown_name(parameter)}"
        else:
            name = parameter.opts[0]
            yield subject, "options", *parameter.opts, *parameter.secondary_opts
            yield subject, "short forms", *(f"{short} for {name}" for short in parameter.opts[1:])
        yield from parameter_facts(subject, name, parameter)
    yield subject, "options", *command.context_settings.get("help_option_names", ())
    if isinstance(command, typer.core.TyperGroup):
        for word in sorted({*command.list_commands(None), *command.commands}):
            yield subject, "commands", word
            yield from command_facts(f"{subject} {word}", command.get_command(None, word))


def shown_name(argument):
    """Its name in the help, without the marks that say whether it is optional or repeatable."""
    name = (argument.metavar or argument.name).upper().removesuffix("...")
    return name[1:-1] if name.startswith("[") else name


def parameter_facts(subject, name, parameter):
    if parameter.required:
        yield subject, "requires", name
    if parameter.multiple or parameter.nargs == -1:
        yield subject, "repeatable", name
    if parameter.default not in (None, False, ""):
        yield subject, "defaults", f"{name}={parameter.default}"
    yield subject, "takes", *(f"{name}={value}" for value in accepted_values(parameter))


def accepted_values(parameter):
    if getattr(parameter, "is_flag", False):
        return ["no value"]
    annotation = parameter.type_descriptor.annotation
    if typing.get_origin(annotation) is list:
        (annotation,) = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    if annotation is int:
        low = "-inf" if parameter.min is None else parameter.min
        high = "inf" if parameter.max is None else parameter.max
        return [f"integers {low} to {high}"]
    return ["any text" if annotation in (str, Path) else annotation.__name__]


def package_facts(package):
    yield package.__name__, "__all__", *package.__all__
    for name in package.__all__:
        subject, value = f"{package.__name__}.{name}", getattr(package, name)
        if inspect.isclass(value):
            yield from class_facts(subject, value)
        elif callable(value):
            yield from function_facts(f"{subject}()", value)


def class_facts(subject, cls):
    yield subject, "is a", *(base.__name__ for base in cls.__mro__[1:] if base.__module__ == "builtins")
    if cls.__name__ not in MADE_BY_THE_CLIENT:
        yield from signature_facts(f"{subject}()", inspect.signature(cls))
    if issubclass(cls, msgspec.Struct):
        yield from field_facts(subject, cls)
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            yield subject, "methods", name
            yield from function_facts(f"{subject}.{name}()", method)


def function_facts(subject, function):
    yield subject, "is", "async" if inspect.iscoroutinefunction(function) else "not async"
    yield from signature_facts(subject, inspect.signature(function))
    hints = typing.get_type_hints(function)
    result = hints.pop("return")
    for name, hint in hints.items():
        yield subject, "types", *(f"{name}:{type_name(member)}" for member in union_members(hint))
    if result is not types.NoneType:
        yield subject, "returns", type_name(result)
    for struct in structs_in(result):
        if not is_public(struct):
            yield from field_facts(subject, struct)


def signature_facts(subject, signature):
    yield subject, "requires"
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
    for position, parameter in enumerate(parameters, 1):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield subject, "any number of", parameter.kind.description
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield subject, "by position", f"{position}:{parameter.name}"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield subject, "by name", parameter.name
        if parameter.default is parameter.empty:
            yield subject, "requires", parameter.name
        else:
            yield subject, "defaults", f"{parameter.name}={parameter.default!r}"


def field_facts(subject, struct, enclosing=()):
    """A private class is named by the way to it, so that it can be renamed."""
    for field in msgspec.structs.fields(struct):
        yield subject, "fields", f"{field.name}:{type_name(field.type)}"
        yield subject, "names in JSON", field.encode_name
        for inner in structs_in(field.type):
            if inner not in (struct, *enclosing):
                yield from field_facts(f"{subject}.{field.name}", inner, (struct, *enclosing))


def is_public(cls):
    return any(getattr(nightcrew, name) is cls for name in nightcrew.__all__)


def union_members(hint):
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def structs_in(hint):
    if inspect.isclass(hint) and not typing.get_args(hint) and issubclass(hint, msgspec.Struct):
        yield hint
    for argument in typing.get_args(hint):
        yield from structs_in(argument)


def type_name(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if len(union_members(hint)) > 1:
        return "|".join(sorted(map(type_name, arguments)))
    if origin is typing.Annotated:
        return type_name(arguments[0])
    if origin in (collections.abc.AsyncIterator, collections.abc.AsyncGenerator):
        return f"async with {type_name(arguments[0])}"
    if origin:
        return f"{origin.__name__}[{','.join(map(type_name, arguments))}]"
    if hint is types.NoneType:
        return "None"
    if hint is Ellipsis:
        return "..."
    if hint.__module__.startswith("nightcrew") and not is_public(hint):
        return "object"
    return hint.__name__


def can_be_run(module):
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError:
        return False
    if spec and spec.submodule_search_locations is not None:
        return importlib.util.find_spec(f"{module}.__main__") is not None
    return bool(spec) and '__name__ == "__main__"' in Path(spec.origin).read_text()


def facts():
    yield from command_facts("nightcrew", root_parser())
    yield from package_facts(nightcrew)
    yield from package_facts(nightcrew_agents)
    yield "nightcrew.client", "__all__", *importlib.import_module("nightcrew.client").__all__
    yield "python -m", "runs", *filter(can_be_run, RUNNABLE_MODULES)


if __name__ == "__main__":
    print(json.dumps([fact for fact in facts() if len(fact) > 2 or fact[1] == "requires"]))
