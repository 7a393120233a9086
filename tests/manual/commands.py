"""commands.md, from the parser that the `nightcrew` command runs."""

from typing import get_args

from nightcrew_agents._cli.command_table import COMMANDS
from nightcrew_agents._cli.not_for_runs import NOT_FOR_RUNS
from nightcrew_agents._cli.parser import COMMON_OPTIONS, root
from tests.manual.markdown import alternatives, code, page, prose, table
from tests.manual.meanings import described

_INTRODUCTION = """
    This page lists every command with its arguments and options. `nightcrew COMMAND --help` prints the same words.
    [The command line](cli.md) explains what all commands share: who acts, times, JSON, exit statuses and refusals.
"""
_ABOUT_COMMON_OPTIONS = """
    These options go after the command, as in `nightcrew task list --json`. Every command takes them, except that
    only a command whose usage line shows `--request-id` takes that one.
"""


def _is_argument(parameter):
    return parameter.param_type_name == "argument"


def _is_common(parameter):
    return parameter.rich_help_panel == COMMON_OPTIONS


def _placeholder(parameter):
    return (parameter.metavar or parameter.name.upper()).removesuffix("...")


def _as_typed(parameter):
    """As in `[PATH]...`, `--after ID...` or `--guard / --no-guard`."""
    repeats = "..." if parameter.multiple or parameter.nargs == -1 else ""
    if _is_argument(parameter):
        word = _placeholder(parameter)
        return (word if parameter.required or word.startswith("[") else f"[{word}]") + repeats
    flags = " / ".join([", ".join(parameter.opts), *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {_placeholder(parameter)}{repeats}"


def _default(parameter):
    if parameter.required:
        return "required"
    if parameter.default is True:
        return code(parameter.opts[0])
    if parameter.default is False or parameter.default in (None, ""):
        return ""
    return code(parameter.default)


def _meaning(parameter, command_name):
    sentences = [described(parameter.help, f"{_as_typed(parameter)} of `{command_name}`")]
    choices = sorted(choice for choice in get_args(parameter.type_descriptor.annotation) if isinstance(choice, str))
    if not all(choice in parameter.help for choice in choices):
        sentences.append(f"It is {alternatives([code(choice) for choice in choices])}.")
    if parameter.min is not None and parameter.max is not None:
        sentences.append(f"It is from {parameter.min:,} to {parameter.max:,}.")
    return " ".join(sentences)


def _parameter_table(parameters, command_name):
    rows = [(code(_as_typed(each)), _default(each), _meaning(each, command_name)) for each in parameters]
    return table(("Argument or option", "Default", "Meaning"), rows)


def _usage(name, command):
    words = ["nightcrew", name]
    words += [_as_typed(each) for each in command.params if _is_argument(each) or each.required]
    if any(not (_is_argument(each) or _is_common(each)) for each in command.params):
        words.append("[OPTIONS]")
    words += [f"[{_as_typed(each)}]" for each in command.params if each.name == "request_id"]
    return f"```text\n{' '.join(words)}\n```"


def _link(name):
    return f"[{code(name)}](#{name.replace(' ', '-')})"


def sections(name, command):
    """The blocks of a command, or of a group and all its commands."""
    yield f"{'####' if ' ' in name else '###'} {name}"
    description = prose(described(command.help, f"The command `{name}`"))
    if hasattr(command, "list_commands"):
        words = command.list_commands(None)
        yield description
        yield "Its commands are:\n" + "\n".join(f"{_link(f'{name} {word}')}," for word in words).rstrip(",") + "."
        for word in words:
            yield from sections(f"{name} {word}", command.get_command(None, word))
        return
    yield _usage(name, command)
    yield description
    if name in NOT_FOR_RUNS:
        yield "A worker's run [may not use](rules.md#what-a-run-may-not-do) this command."
    yield _parameter_table([each for each in command.params if not _is_common(each)], name)


def render():
    program = root()
    a_write = program.get_command(None, "send")  # A command that writes has all the common options.
    blocks = [
        prose(_INTRODUCTION),
        table(("Kind", "Commands"), [(heading, ", ".join(map(_link, names))) for heading, names in COMMANDS.items()]),
        "## The program",
        prose(program.help),
        _parameter_table(program.params, "nightcrew"),
        "## Common options",
        prose(_ABOUT_COMMON_OPTIONS),
        _parameter_table(filter(_is_common, a_write.params), "every command"),
    ]
    for heading, names in COMMANDS.items():
        blocks.append(f"## {heading}")
        for name in names:
            blocks += sections(name, program.get_command(None, name))
    return page("Commands", "the help texts in `agents/nightcrew_agents/_cli`", blocks)
