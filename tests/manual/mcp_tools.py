"""mcp-tools.md, from the list of tools that the MCP server sends."""

from msgspec.structs import fields

from nightcrew._protocol.task_definition import TaskOptions
from nightcrew_agents._mcp.for_runs import wording_for_a_run
from nightcrew_agents._mcp.server import FOR_A_SESSION, offered_tools
from nightcrew_agents._mcp.task_tools import _FieldsWithoutOptions
from nightcrew_agents._mcp.tools import TOOLS
from tests.manual.markdown import alternatives, code, page, prose, table
from tests.manual.meanings import described, meaning
from tests.manual.schemas import default_in_words, type_in_words

_INTRODUCTION = """
    This page lists the tools that `nightcrew mcp` offers to a coding agent. The quotation under each tool is the
    description that the model reads. The model also gets the arguments' names and types, but not the meanings in the
    tables. [The MCP server](mcp.md) explains identity, replies, and how a decision is put to a person.

    An argument that is `null` counts as left out. Where a tool takes a list of strings, it also takes one string.
"""
_ABOUT_RUNS = """
    A worker's run already holds its task, and the worker begins and ends the claim. So the server describes only
    [what a run may do](rules.md#what-a-run-may-not-do). The arguments are the same as above.
"""
_RUNS = {"work": "A run that works", "plan": "A run that plans", "review": "A run that reviews"}


def _quotation(text):
    return "\n".join(f"> {line}" for line in prose(text).splitlines())


def _sections(tool):
    struct = TOOLS[tool.name]
    field_named = {field.name: field for field in fields(struct)}
    rows = [
        (
            code(name),
            type_in_words(schema),
            default_in_words(field_named[name]),
            meaning(name, struct, _FieldsWithoutOptions, TaskOptions),
        )
        for name, schema in tool.input_schema["properties"].items()
    ]
    yield f"## {tool.name}"
    yield _quotation(described(tool.description, f"The tool `{tool.name}`"))
    if struct.read_only:
        yield "This tool is marked as read-only."
    yield table(("Argument", "Type", "Default", "Meaning"), rows) or "It takes no arguments."


def _run_sections(heading, wording):
    yield f"### {heading}"
    yield _quotation(wording.instructions)
    yield f"It is not offered {alternatives([code(name) for name in wording.not_offered])}."
    reworded = [tool for tool in offered_tools(wording) if tool.name in wording.descriptions]
    yield table(("Tool", "Its description in this run"), [(code(tool.name), tool.description) for tool in reworded])


def render():
    blocks = [
        prose(_INTRODUCTION),
        "The server's instructions to a session are:",
        _quotation(FOR_A_SESSION.instructions),
    ]
    for tool in offered_tools(FOR_A_SESSION):
        blocks += _sections(tool)
    blocks += ["## In a worker's run", prose(_ABOUT_RUNS)]
    for mode, heading in _RUNS.items():
        blocks += _run_sections(heading, wording_for_a_run(mode))
    return page("MCP tools", "the tools' schemas and docstrings in `agents/nightcrew_agents/_mcp`", blocks)
