"""The YAML between two `---` lines at the top of a Markdown file.

Agents write much of it, and often write prose that is not valid YAML under some key. So each top-level key is parsed
by itself, when a reader asks for it, and a fault under a key that no reader needs does no harm.
"""

import re
from typing import Any, NamedTuple

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.text import bad_plan

_VALUE_LENGTH_MAX = 32_000  # PyYAML is slow on long text.
_DEPTH_MAX = 20
_NULLS = ("", "~", "null", "Null", "NULL")

_OPENING = re.compile(r"\s*+---[ \t]*+\n")
_CLOSING = re.compile(r"^---[ \t]*+$\n?", re.MULTILINE)
_KEY = re.compile(r"""["']?(\w[\w -]{0,80}?)["']?[ \t]*+:(?!\S)""")


class _Entry(NamedTuple):
    line: int
    lines: list[str]  # of the key and its value


class FrontMatter:
    """A file's front matter, which may be empty, and its `body`. Values are text as written: `01` is not `1`."""

    def __init__(self, text: str, file_name: str) -> None:
        self.body = text
        self.body_line = 1  # the line of the file on which the body starts
        self._file_name = file_name
        self._entries: dict[str, _Entry] = {}
        opening = _OPENING.match(text)
        closing = _CLOSING.search(text, opening.end()) if opening else None
        if not (opening and closing):
            return
        self.body = text[closing.end() :]
        self.body_line = text.count("\n", 0, closing.end()) + 1
        lines: list[str] = []
        for number, line in enumerate(text[opening.end() : closing.start()].split("\n"), opening[0].count("\n") + 1):
            if key := _KEY.match(line):
                lines = []
                self._entries[key[1]] = _Entry(number, lines)
            lines.append(line)

    def __contains__(self, key: str) -> bool:
        """This parses no YAML and refuses nothing, so a format can use it to recognise its files."""
        return key in self._entries

    def where(self, key: str) -> str:
        """FILE:LINE of the key, or of the file's start if the key is missing."""
        return f"{self._file_name}:{self._entries[key].line if key in self else 1}"

    def value(self, key: str) -> Any:
        """Text, or lists and dicts of text. None if the key is missing, empty or null."""
        if key not in self:
            return None
        import yaml  # PyYAML is slow to import.

        source = "\n".join(self._entries[key].lines)
        if len(source) > _VALUE_LENGTH_MAX:
            raise self._fault(key, f"is over {_VALUE_LENGTH_MAX:,} characters long")
        try:
            depth = 0
            for event in yaml.parse(source, yaml.BaseLoader):
                if isinstance(event, yaml.AliasEvent):  # A few aliases can stand for a value of any size.
                    raise self._fault(key, "has a YAML alias (a value that starts with *), which is not read")
                if isinstance(event, yaml.CollectionStartEvent):
                    depth += 1
                elif isinstance(event, yaml.CollectionEndEvent):
                    depth -= 1
                if depth > _DEPTH_MAX:
                    raise self._fault(key, f"is nested more than {_DEPTH_MAX} deep")
            value = yaml.load(source, yaml.BaseLoader).get(key)
        except yaml.YAMLError as error:
            reason = getattr(error, "problem", None) or "it has a control character"
            raise self._fault(key, f"is not valid YAML ({reason})") from None
        return None if value in _NULLS else value

    def text(self, key: str) -> str:
        """A single value, or "" if there is none."""
        value = self.value(key) or ""
        if not isinstance(value, str):
            raise self._fault(key, "should be a single value")
        return value.strip()

    def texts(self, key: str) -> list[str]:
        """A list of values. A single value is a list of one."""
        value = self.value(key) or []
        values = [value] if isinstance(value, str) else value
        if not (isinstance(values, list) and all(isinstance(each, str) for each in values)):
            raise self._fault(key, "should be a list of plain values")
        return [each.strip() for each in values if each.strip() not in _NULLS]

    def _fault(self, key: str, problem: str) -> Refused:
        return bad_plan(self.where(key), f"`{key}` in the front matter {problem}.")
