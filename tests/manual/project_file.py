"""project-file.md, from the structs into which .nightcrew.toml is read."""

import msgspec
from msgspec.structs import fields

from nightcrew._host.project import TOP_KEYS, Project
from nightcrew._protocol.workers.submissions import ReviewPolicy
from nightcrew_agents._execution.box.policy import SandboxPolicy
from nightcrew_agents._execution.forge_policy import ForgePolicy
from nightcrew_agents._execution.gates import _GateTable, _OnTable, _ProjectFile
from tests.manual.markdown import code, page, prose, table
from tests.manual.meanings import meaning
from tests.manual.schemas import default_in_words, type_in_words

_INTRODUCTION = """
    `.nightcrew.toml`, at the top of a repository, names the repository's team and says how work on it is checked.
    `nightcrew init` writes the file. Commit it, because workers read it from the base branch. This page lists every
    table and key. [Gates](gates.md#the-file) has an example, and says how mistakes in the file are reported.
"""
_HEADINGS = ("Key", "Type", "Default", "Meaning")
_TABLES = {"gates": _GateTable, "on": _OnTable, "sandbox": SandboxPolicy, "review": ReviewPolicy, "forge": ForgePolicy}


def _row(struct, field):
    # A field of any type is `setup`, which is read as a gate is.
    kind = "string or table" if field.type is object else type_in_words(msgspec.json.schema(field.type))
    return code(field.name), kind, default_in_words(field), meaning(field.name, struct)


def _top_rows():
    field_named = {field.name: field for field in fields(_ProjectFile)}
    for key in TOP_KEYS:
        if key not in field_named:  # Every command reads these keys, and does so without the struct.
            yield code(key), "string", "required", meaning(key, Project)
        elif key not in _TABLES:
            yield _row(_ProjectFile, field_named[key])


def render():
    blocks = [prose(_INTRODUCTION), "## The top of the file", "These keys go above every table."]
    blocks.append(table(_HEADINGS, _top_rows()))
    for name, struct in _TABLES.items():
        blocks += [f"## `[{name}]`", prose(meaning(name, _ProjectFile))]
        blocks.append(table(_HEADINGS, [_row(struct, field) for field in fields(struct)]))
    source = "the docstrings of the structs that `agents/nightcrew_agents/_execution/gates.py` reads the file into"
    return page("The project file", source, blocks)
