"""TOML, edited a whole table or a top-level key at a time. Removing undoes adding, byte for byte.

tomlkit takes the comments below a table to be part of it, and would delete them with it. So tables under a header
are added and removed as lines, and tomlkit edits those that a person has written inline or with dotted keys.
"""

import copy
import re
import tomllib
from contextlib import suppress
from itertools import pairwise
from typing import Any

import tomlkit

from nightcrew._host.toml_text import parse_toml
from nightcrew_agents._settings_files.document import Document, Keys, Malformed, dig, newline_of


def _pair(key: str | int, value: Any) -> str:
    return f"{tomlkit.key(str(key)).as_string()} = {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pair(*item) for item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return str(tomlkit.item(value).as_string())


def _keys_in(line: str) -> Keys:
    """The keys that a header or a one-line pair names. Empty for any other line."""
    keys: list[str] = []
    with suppress(tomllib.TOMLDecodeError):
        found: Any = tomllib.loads(line)
        while isinstance(found, dict) and len(found) == 1:
            ((key, found),) = found.items()
            keys.append(key)
    return tuple(keys)


def _without_empty_tables(data: Any) -> Any:
    """For comparing documents, since a table that is only implied comes and goes with its children."""
    if not isinstance(data, dict):
        return data
    return {key: kept for key, value in data.items() if (kept := _without_empty_tables(value)) != {}}


def _edit(data: Any, keys: Keys, value: Any) -> None:
    """Set a value in nested tables, or delete it if `value` is None."""
    for key in keys[:-1]:
        if key not in data:
            data[key] = {}
        data = data[key]
    if value is None:
        del data[keys[-1]]
    else:
        data[keys[-1]] = value


def _table_bounds(lines: list[str]) -> list[int]:
    """The number of each header's line, and then the number of lines."""
    return [*(n for n, line in enumerate(lines) if line.lstrip().startswith("[") and _keys_in(line)), len(lines)]


def _content_end(lines: list[str], start: int, end: int) -> int:
    """Where a range of lines ends, less the comments and blank lines at its end."""
    return max((n + 1 for n in range(start, end) if lines[n].strip()[:1] not in ("", "#")), default=start)


def _replace_table(lines: list[str], keys: Keys, value: Any, newline: str) -> None:
    """Cut out the table with its subtables, and put `value` in the first one's place, or else at the end."""
    cuts = []
    for header, end in pairwise(_table_bounds(lines)):
        if _keys_in(lines[header])[: len(keys)] == keys:
            follows_blank_line = header > 0 and not lines[header - 1].strip()
            cuts.append((header - 1 if follows_blank_line else header, _content_end(lines, header, end)))
    at = cuts[0][0] if cuts else len(lines)
    for start, end in reversed(cuts):
        del lines[start:end]
    if value is not None:
        name = ".".join(tomlkit.key(str(key)).as_string() for key in keys)
        table = [f"[{name}]", *(_pair(*item) for item in value.items())]
        if at > 0:
            table.insert(0, "")
        lines[at:at] = [line + newline for line in table]


def _replace_top_level_pair(lines: list[str], keys: Keys, value: Any, newline: str) -> None:
    top_end = _table_bounds(lines)[0]
    found = [n for n in range(top_end) if _keys_in(lines[n]) == keys]
    at = found[0] if found else _content_end(lines, 0, top_end)
    if at == 0 and lines and lines[0].startswith("#:schema"):  # Editors look for that comment on the first line.
        at = 1
    for n in reversed(found):
        del lines[n]
    if value is not None:
        lines.insert(at, _pair(keys[0], value) + newline)


class TomlDocument(Document):
    def __init__(self, text: str) -> None:
        try:
            self.text, self.data = text, parse_toml(text)
        except tomllib.TOMLDecodeError as error:
            cause, _, place = str(error).rpartition(" (at ")
            line = re.match(r"line (\d+)", place)
            raise Malformed(f"line {line[1] if line else len(text.splitlines())}: {cause}") from None
        except ValueError as error:
            raise Malformed(str(error)) from None

    def line_of(self, keys: Keys) -> int:
        return next((n for n, line in enumerate(self.text.split("\n"), 1) if str(keys[-1]) in line), 1)

    def put(self, keys: Keys, value: Any) -> None:
        """An edit counts only if the text that it gives parses to the wanted data."""
        wanted = copy.deepcopy(self.data)
        _edit(wanted, keys, value)
        for attempt in (self._by_lines, self._by_tomlkit):
            with suppress(ValueError):
                text = attempt(keys, value)
                data = tomllib.loads(text)
                if _without_empty_tables(data) == _without_empty_tables(wanted):
                    self.text, self.data = text, data
                    return
        name = ".".join(map(str, keys))
        raise Malformed(f"line {self.line_of(keys[:1])}: `{name}` cannot be edited as it is written; give it a header")

    def remove(self, keys: Keys) -> None:
        self.put(keys, None)

    def _by_lines(self, keys: Keys, value: Any) -> str:
        newline = newline_of(self.text)
        lacks_last_newline = bool(self.text) and not self.text.endswith("\n")
        lines = re.findall(r".*\n", self.text + newline if lacks_last_newline else self.text)
        if isinstance(value, dict) or isinstance(self.get(keys), dict):
            _replace_table(lines, keys, value, newline)
        else:
            _replace_top_level_pair(lines, keys, value, newline)
        text = "".join(lines)
        return text.removesuffix(newline) if lacks_last_newline else text

    def _by_tomlkit(self, keys: Keys, value: Any) -> str:
        document = tomlkit.parse(self.text.replace("\r\n", "\n"))
        if value is not None:
            while len(keys) > 1 and dig(self.data, keys[:-1]) is None:
                keys, value = keys[:-1], {keys[-1]: value}
            value = tomlkit.value(_inline(value))
        _edit(document, keys, value)
        return document.as_string().replace("\n", newline_of(self.text))
