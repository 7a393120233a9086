"""nightcrew's own TOML, in which a task's table can say all that `task add` can."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, tzinfo
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from nightcrew._protocol.names import shown
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.views import Needs
from nightcrew_agents._cli.inputs import time_or_duration, words
from nightcrew_agents._plans.model import Item, Listing

FORMAT = "nightcrew"
NEEDS = {"needs_runtime": "runtimes", "needs_role": "roles", "not_runtime_of": "not_runtime_of"}

_SPELLINGS = {"gate": "gates", "tasks": "task", "needs_runtimes": "needs_runtime", "needs_roles": "needs_role"}
_OWN = ("id", "state", "source")
_STATES = ("open", "done", "dropped")
# tomllib gives no lines. Strings and comments are matched too, so that a header inside one is passed over.
_HEADERS = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*'''
    r"|^[ \t]*(?P<task>\[\[[ \t]*tasks?[ \t]*\]\])",
    re.DOTALL | re.MULTILINE,
)


class _Wrong(Exception):
    """Says what the value should have been."""


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise _Wrong("text in quotes")
    return value


def _id(value: object) -> str:
    if type(value) not in (str, int) or not str(value).strip():
        raise _Wrong('an id in quotes, such as "api" or "1.10"')
    return str(value).strip()


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise _Wrong("true or false, without quotes")
    return value


def _priority(value: object) -> int:
    if type(value) is not int or not 0 <= value <= 4:
        raise _Wrong("a number from 0, the most urgent, to 4")
    return value


def _hold(value: object) -> str | None:
    if not isinstance(value, bool | str):
        raise _Wrong("true, or a reason in quotes")
    return "held in the plan" if value is True else value or None


def _time(value: object) -> str:
    if isinstance(value, time):
        return value.isoformat("seconds")
    return value.isoformat() if isinstance(value, date) else _text(value)


def _ids(value: object) -> tuple[str, ...]:
    return tuple(map(_id, _list(value)))


def _names(value: object) -> tuple[str, ...]:
    return tuple(word.removeprefix("@") for word in words(map(_text, _list(value))))


_READERS: dict[str, Callable[[object], Any]] = {
    **dict.fromkeys(("title", "body", "base", "to", "role", "model", "skill"), _text),
    **dict.fromkeys(("plan_first", "no_change", "fixes_base", "approval", "container"), _flag),
    **dict.fromkeys(("gates", "needs_runtime", "needs_role"), _names),
    **dict.fromkeys(("after", "not_runtime_of"), _ids),
    "files": lambda value: tuple(map(_text, _list(value))),
    "parent": _id,
    "priority": _priority,
    "hold": _hold,
    "not_before": _time,
}


def options(
    table: Mapping[str, Any], where: str, *, tz: tzinfo | None = None, also: Sequence[str] = ()
) -> dict[str, Any]:
    """The fields of a `Planned` that a table gives. Keys in `also` are the caller's, and any other is refused.

    Ids and patterns are left as they are written.
    """
    fields = {
        key: _value(key, value, _READERS[key], where)
        for key, value in tidied(table, [*_READERS, *also], where).items()
        if key not in also
    }
    if needs := {field: fields.pop(key) for key, field in NEEDS.items() if key in fields}:
        fields["needs"] = Needs(**needs)
    if "not_before" in fields:
        try:
            times = time_or_duration(fields["not_before"], lambda: datetime.now(UTC), tz, past=False)
        except Refused as refusal:
            raise Refused("bad_plan", f"{where}: {refusal.message}", refusal.hint) from None
        fields["not_before"], fields["start_in_ms"] = times
    return fields


def tidied(table: Mapping[str, Any], known: Sequence[str], where: str) -> dict[str, Any]:
    """The table with each key in its one spelling: `plan-first` is `plan_first`."""
    result = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        key = key if key in known else _SPELLINGS.get(key, key)
        if key not in known:
            close = get_close_matches(key, known, 1)
            hint = f"Did you mean `{close[0]}`?" if close else f"These are: {', '.join(sorted(known))}."
            raise Refused("bad_plan", f"{where}: {shown(written)} is not a key that can stand here.", hint)
        if key in result:
            raise Refused("bad_plan", f"{where}: `{key}` is given twice, in two spellings.", "Keep one of them.")
        result[key] = value
    return result


def load(path: Path, name: str) -> tuple[dict[str, Any], str]:
    """A TOML file's tables, and its text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text), text
    except OSError as error:
        raise Refused("bad_plan", f"{name} cannot be read: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        raise Refused("bad_text", f"{name} is not UTF-8 text.", "Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise Refused("bad_plan", f"{name} is not valid TOML: {error}.", "Correct that line.") from None


def read(path: Path, name: str, tz: tzinfo | None = None) -> Listing:
    document, text = load(path, name)
    if "stage" in document or "stages" in document:
        raise Refused("bad_plan", f"{name} has stages, so it is a pipeline.", "Start it with `nightcrew plan run`.")
    top = tidied(document, ("task", "defaults", "replaces"), name)
    tables, defaults = top.get("task", []), top.get("defaults", {})
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in (*tables, defaults)):
        hint = "Start each task with a line `[[task]]`, and what they share with `[defaults]`."
        raise Refused("bad_plan", f"{name}: `task` is not a list of tables, or `defaults` is not a table.", hint)
    options(defaults, f"{name}, [defaults]", tz=tz)
    defaults = tidied(defaults, list(_READERS), name)
    lines = _header_lines(text)
    items = []
    for at, table in enumerate(tables):
        where = f"{name}:{lines[at]}" if len(lines) == len(tables) else f"{name}, task {table.get('id', at + 1)}"
        items.append(_item(defaults | tidied(table, [*_READERS, *_OWN], where), at + 1, where, tz))
    return Listing(FORMAT, items, replaces=list(_value("replaces", top.get("replaces", []), _ids, name)))


def _item(table: dict[str, Any], number: int, where: str, tz: tzinfo | None) -> Item:
    fields = options(table, where, tz=tz, also=_OWN)
    if not fields.get("title", "").strip():
        raise Refused("bad_plan", f"{where}: the task has no title.", 'Add a line such as `title = "Round totals"`.')
    if table.get("state", "open") not in _STATES:
        raise Refused("bad_plan", f"{where}: that is not a `state`.", 'Give "open", "done" or "dropped".')
    source = _value("source", table["source"], _id, where) if "source" in table else None
    if source and "#" not in source:
        raise Refused("bad_plan", f"{where}: `source` does not read FILE#ID.", "Restore it, or delete the line.")
    return Item(
        _value("id", table["id"], _id, where) if "id" in table else f"({number})",
        fields.pop("title").strip(),
        where,
        body=fields.pop("body", ""),
        state=table.get("state", "open"),
        hold=fields.pop("hold", None),
        after=list(fields.pop("after", ())),
        parent=fields.pop("parent", None),
        container=fields.pop("container", False),
        named="id" in table,
        infer="files" not in fields,
        files=list(fields.pop("files", ())),
        source=source,
        options=fields,
    )


def _value(key: str, value: object, reader: Callable[[object], Any], where: str) -> Any:
    try:
        return reader(value)
    except _Wrong as wrong:
        raise Refused("bad_plan", f"{where}: `{key}` cannot be {shown(str(value))}.", f"Give {wrong}.") from None


def _header_lines(text: str) -> list[int]:
    lines, line, counted_to = [], 1, 0
    for found in _HEADERS.finditer(text):
        if found["task"]:
            line += text.count("\n", counted_to, found.start())
            counted_to = found.start()
            lines.append(line)
    return lines
