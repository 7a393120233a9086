"""nightcrew's own TOML, in which a task's table can say all that `task add` can.

A table's keys come from the task's definition, so a new field needs no change here unless it has a syntax of its own.
"""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, tzinfo
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.task_definition import Needs, task_fields
from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.model import STATES, Item, Listing
from nightcrew_agents._text.typed_values import time_or_duration, words

NAME = "nightcrew"
NEEDS_KEYS = {"needs_runtime": "runtimes", "needs_role": "roles", "not_runtime_of": "not_runtime_of"}  # of `Needs`

TOP_KEYS = ("task", "defaults", "replaces", "repo")

_SPELLINGS = {"gate": "gates", "tasks": "task", "needs_runtimes": "needs_runtime", "needs_roles": "needs_role"}
_ITEM_KEYS = ("id", "state", "source", "repo")
# tomllib gives no line numbers. Strings and comments are matched too, so that a `[[task]]` inside them is skipped.
_HEADERS = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*'''
    r"|^[ \t]*(?P<task>\[\[[ \t]*tasks?[ \t]*\]\])",
    re.DOTALL | re.MULTILINE,
)


class _WrongValue(Exception):
    """Its text says what the value should have been."""


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise _WrongValue("text in quotes")
    return value


def _id(value: object) -> str:
    if type(value) not in (str, int) or not str(value).strip():
        raise _WrongValue('an id in quotes, such as "api" or "1.10"')
    return str(value).strip()


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise _WrongValue("true or false, without quotes")
    return value


def _priority(value: object) -> int:
    if type(value) is not int or not 0 <= value <= 4:
        raise _WrongValue("a number from 0, the most urgent, to 4")
    return value


def _hold(value: object) -> str | None:
    if not isinstance(value, bool | str):
        raise _WrongValue("true, or a reason in quotes")
    if value is True:
        return "held in the plan"
    return value or None


def _time(value: object) -> str:
    if isinstance(value, time):
        return value.isoformat("seconds")
    return value.isoformat() if isinstance(value, date) else _text(value)


def _ids(value: object) -> tuple[str, ...]:
    return tuple(map(_id, _list(value)))


def _names(value: object) -> tuple[str, ...]:
    return tuple(word.removeprefix("@") for word in words(map(_text, _list(value))))


def _parser_for(annotation: Any) -> Callable[[object], Any]:
    """For a field of a task that has no syntax of its own."""
    if annotation in (str, str | None):
        return _text
    if annotation is bool:
        return _flag

    def convert(value: object) -> Any:
        try:
            return msgspec.convert(value, annotation)
        except msgspec.ValidationError as error:
            raise _WrongValue(f"another value ({error})") from None

    return convert


_PARSERS: dict[str, Callable[[object], Any]] = {
    **{field.name: _parser_for(field.type) for field in task_fields() if field.name != "needs"},  # See `NEEDS_KEYS`.
    "acceptance": lambda value: tuple(map(_text, _list(value))),
    "after": _ids,
    "approval": _flag,
    "container": _flag,
    "files": lambda value: tuple(map(_text, _list(value))),
    "gates": _names,
    "hold": _hold,
    "needs_role": _names,
    "needs_runtime": _names,
    "not_before": _time,
    "not_runtime_of": _ids,
    "parent": _id,
    "priority": _priority,
}
TASK_KEYS = (*_PARSERS, *_ITEM_KEYS)


def planned_fields(
    table: Mapping[str, Any], where: str, *, tz: tzinfo | None = None, other_keys: Sequence[str] = ()
) -> dict[str, Any]:
    """The fields of a `Planned` that a table gives. `other_keys` are skipped, and an unknown key is refused.

    Ids and patterns are left as they are written.
    """
    fields = {
        key: _parse(key, value, _PARSERS[key], where)
        for key, value in normalise_keys(table, [*_PARSERS, *other_keys], where).items()
        if key not in other_keys
    }
    if criteria := fields.pop("acceptance", ()):
        fields["body"] = _with_criteria(fields.get("body", ""), criteria)
    if needs := {field: fields.pop(key) for key, field in NEEDS_KEYS.items() if key in fields}:
        fields["needs"] = Needs(**needs)
    if "not_before" in fields:
        try:
            times = time_or_duration(fields["not_before"], lambda: datetime.now(UTC), tz, past=False)
        except Refused as refusal:
            raise Refused("bad_plan", f"{where}: {refusal.message}", refusal.hint) from None
        fields["not_before"], fields["start_in_ms"] = times
    return fields


def _with_criteria(body: str, criteria: Sequence[str]) -> str:
    listed = "\n".join(f"- {criterion.strip()}" for criterion in criteria)
    return f"{body.rstrip()}\n\nAcceptance criteria:\n{listed}".lstrip("\n")


def normalise_keys(table: Mapping[str, Any], known: Sequence[str], where: str) -> dict[str, Any]:
    """The table with each key in its one spelling: `plan-first` is `plan_first`."""
    result = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        key = key if key in known else _SPELLINGS.get(key, key)
        if key not in known:
            close = get_close_matches(key, known, 1)
            hint = f"Did you mean `{close[0]}`?" if close else f"These are: {', '.join(sorted(known))}."
            raise Refused("bad_plan", f"{where}: {quote_input(written)} is not a key that can stand here.", hint)
        if key in result:
            raise Refused("bad_plan", f"{where}: `{key}` is given twice, in two spellings.", "Keep one of them.")
        result[key] = value
    return result


def load_toml(path: Path, name: str) -> tuple[dict[str, Any], str]:
    """A TOML file's tables, and its text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refused("bad_plan", f"{name} cannot be read: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        raise Refused("bad_text", f"{name} is not UTF-8 text.", "Save it again as UTF-8.") from None
    return parse_toml(text, name), text


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused("bad_plan", f"{name} is not valid TOML: {error}.", "Correct that line.") from None


def _read(plan: Input) -> list[Listing]:
    listing = read_tables(*load_toml(plan.path, plan.name), plan.name, plan.tz)
    listing.file = plan.path
    return [listing]


def read_tables(document: dict[str, Any], text: str, name: str, tz: tzinfo | None = None) -> Listing:
    """`document` is what `text` parses to."""
    if "stage" in document or "stages" in document:
        raise Refused("bad_plan", f"{name} has stages, so it is a pipeline.", "Start it with `nightcrew plan run`.")
    top = normalise_keys(document, TOP_KEYS, name)
    tables, defaults = top.get("task", []), top.get("defaults", {})
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in (*tables, defaults)):
        hint = "Start each task with a line `[[task]]`, and what they share with `[defaults]`."
        raise Refused("bad_plan", f"{name}: `task` is not a list of tables, or `defaults` is not a table.", hint)
    # The defaults are read alone first, so that a fault in them is not blamed on a task.
    planned_fields(defaults, f"{name}, [defaults]", tz=tz, other_keys=["repo"])
    defaults = normalise_keys(defaults, [*_PARSERS, "repo"], name)
    if "repo" in top:
        defaults.setdefault("repo", _parse("repo", top["repo"], _text, name))
    lines = _header_lines(text)
    items = []
    for index, table in enumerate(tables):
        where = f"{name}:{lines[index]}" if len(lines) == len(tables) else f"{name}, task {table.get('id', index + 1)}"
        items.append(_item(defaults | normalise_keys(table, TASK_KEYS, where), index + 1, where, tz))
    replaces = list(_parse("replaces", top.get("replaces", []), _ids, name))
    return Listing(NAME, items, replaces=replaces)


FORMAT = Format("nightcrew's own TOML", recognises=lambda plan: plan.syntax is Syntax.TOML, read=_read)


def _item(table: dict[str, Any], number: int, where: str, tz: tzinfo | None) -> Item:
    fields = planned_fields(table, where, tz=tz, other_keys=_ITEM_KEYS)
    if not fields.get("title", "").strip():
        raise Refused("bad_plan", f"{where}: the task has no title.", 'Add a line such as `title = "Round totals"`.')
    if table.get("state", "open") not in STATES:
        raise Refused("bad_plan", f"{where}: that is not a `state`.", 'Give "open", "done" or "dropped".')
    source = _parse("source", table["source"], _id, where) if "source" in table else None
    if source and "#" not in source:
        raise Refused("bad_plan", f"{where}: `source` does not read FILE#ID.", "Restore it, or delete the line.")
    return Item(
        _parse("id", table["id"], _id, where) if "id" in table else f"({number})",
        fields.pop("title").strip(),
        where,
        body=fields.pop("body", ""),
        state=table.get("state", "open"),
        hold=fields.pop("hold", None),
        after=list(fields.pop("after", ())),
        parent=fields.pop("parent", None),
        container=fields.pop("container", False),
        has_lasting_id="id" in table,
        infer_files="files" not in fields,
        files=list(fields.pop("files", ())),
        source=source,
        repo=_parse("repo", table["repo"], _text, where) if "repo" in table else None,
        other_fields=fields,
    )


def _parse(key: str, value: object, parser: Callable[[object], Any], where: str) -> Any:
    try:
        return parser(value)
    except _WrongValue as wrong:
        raise Refused("bad_plan", f"{where}: `{key}` cannot be {quote_input(str(value))}.", f"Give {wrong}.") from None


def _header_lines(text: str) -> list[int]:
    """The line number of each `[[task]]`."""
    lines = []
    line = 1
    counted_to = 0
    for found in _HEADERS.finditer(text):
        if found["task"]:
            line += text.count("\n", counted_to, found.start())
            counted_to = found.start()
            lines.append(line)
    return lines
