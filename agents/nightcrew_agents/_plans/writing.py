"""A plan written out whole: as nightcrew's own TOML, which imports as the same tasks, or for a person to approve."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import tomlkit

from nightcrew._protocol.plans import Planned
from nightcrew._protocol.times import format_duration, instant
from nightcrew_agents._plans.draft import Draft
from nightcrew_agents._plans.formats.own import NEEDS_KEYS
from nightcrew_agents._plans.report import seems_to_change_nothing
from nightcrew_agents._text.safe import one_line, printable

_HEAD = """\
# Edit this, and then run `nightcrew plan import` on it.
# `source` and `replaces` tie it to the plan that it came from, so that importing both adds nothing twice.
"""
_NO_CHANGE = "# This seems to change no file. If so, keep a worker from failing it for that:\n# no_change = true"


def as_toml(draft: Draft) -> str:
    names = draft.names()
    planned = {task.key: task for task in draft.tasks}
    parts = [_HEAD + _line("replaces", list(draft.origins))]
    for node in draft.nodes:
        task = planned.get(node.key) or Planned(node.key, node.item.title, state=node.item.state)
        parts.append("\n".join(_table(task, names, inferred=bool(draft.inferred.get(task.key)))))
    return "\n\n".join(parts) + "\n"


def for_approval(draft: Draft) -> str:
    """The collision report, and then every field of every task. The report cuts long texts, and the rest cuts none."""
    names = draft.names()
    report = draft.report(names)
    parts = [report.text(), *(f"Warning: {warning}" for warning in report.warnings)]
    if left_out := [node.item for node in draft.nodes if not node.is_open]:
        rows = (f"  {one_line(item.title, 100)} ({item.state})" for item in left_out)
        parts.append("\n".join([f"Left out ({len(left_out)})", *rows]))
    parts.append("Each task in full")
    for task in draft.tasks:
        fields = _fields(task, names) | {"files": task.files}
        heading = " ".join(printable(f"{fields.pop('id')}: {fields.pop('title')}").split())
        settings = [_line(key, value) for key, value in fields.items()]
        lines = printable("\n".join([*settings, task.body]).rstrip()).split("\n")
        parts.append("\n".join([f"  {heading}", *(f"      {line}".rstrip() for line in lines)]))
    return "\n\n".join(parts)


def _fields(task: Planned, names: Mapping[str, str]) -> dict[str, Any]:
    """Each field that is not at its default, under its key in TOML. `_table` writes the long ones itself, last."""

    def named(keys: tuple[str, ...]) -> list[str]:
        return [names.get(key, key) for key in keys]

    fields: dict[str, Any] = {"id": names[task.key], **msgspec.to_builtins(task)}
    for field in ("key", "body", "files", "needs", "start_in_ms"):
        fields.pop(field, None)
    needs = msgspec.structs.asdict(task.needs) | {"not_runtime_of": named(task.needs.not_runtime_of)}
    fields |= {key: list(needs[field]) for key, field in NEEDS_KEYS.items() if needs[field]}
    if task.after:
        fields["after"] = named(task.after)
    if task.parent:
        fields["parent"] = names.get(task.parent, task.parent)
    if task.not_before is not None:
        fields["not_before"] = instant(task.not_before).isoformat()
    elif task.start_in_ms is not None:
        fields["not_before"] = format_duration(task.start_in_ms)
    return fields


def _table(task: Planned, names: Mapping[str, str], *, inferred: bool) -> Iterator[str]:
    yield "[[task]]"
    yield from (_line(key, value) for key, value in _fields(task, names).items())
    if task.state == "open" and (task.files or not task.container):
        line = _line("files", task.files)
        if inferred:
            line += "  # inferred"
        elif not (task.files or task.no_change):
            line += "  # not known"
        yield line
    if task.state == "open" and seems_to_change_nothing(task):
        yield _NO_CHANGE
    if task.body:
        yield _line("body", task.body)
    yield _line("source", task.key)


def _line(key: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"{key} = [{', '.join(map(_quoted, value))}]"
    return f"{key} = {_quoted(value) if isinstance(value, str) else tomlkit.item(value).as_string()}"


def _quoted(text: str) -> str:
    if "\n" in text and "'''" not in text and text.replace("\n", "").replace("\t", "").isprintable():
        return f"'''\n{text}'''"
    # Every escape of JSON is valid in TOML 1.0, whereas tomlkit would write `\e`, which is not.
    return msgspec.json.encode(text).decode().replace("\x7f", "\\u007f")
