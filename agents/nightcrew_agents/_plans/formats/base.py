"""What a format declares, and what its reader is given."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from nightcrew_agents._plans.formats.front_matter import FrontMatter
from nightcrew_agents._plans.formats.text import bad_plan, json_of, text_of
from nightcrew_agents._plans.model import Listing

Row = tuple[str, Any]  # where a JSON value is, for messages, and the value

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}]')


class Syntax(Enum):
    FOLDER = auto()
    TOML = auto()
    JSON = auto()
    JSON_LINES = auto()
    BLANK = auto()
    TEXT = auto()  # anything else


@dataclass
class Input:
    """A file or a folder that may hold a plan. It is read and parsed at most once, however many formats look at it."""

    path: Path
    name: str  # for messages
    tz: tzinfo | None = None  # of times that name no zone

    def relative(self, path: Path) -> "Input":
        """Another file, with a name that starts from the same place as this one's."""
        return Input(path, os.path.normpath(Path(self.name, os.path.relpath(path, self.path))), self.tz)

    @cached_property
    def text(self) -> str:
        text = text_of(self.path, self.name)
        if "\0" in text:
            raise bad_plan(self.name, "this is not UTF-8 text.", "Save it as UTF-8 and import again.")
        return text

    @cached_property
    def syntax(self) -> Syntax:
        suffix = self.path.suffix.lower()
        if self.path.is_dir():
            return Syntax.FOLDER
        if suffix == ".toml":
            return Syntax.TOML
        if not self.text.strip():
            return Syntax.BLANK
        if not _JSON_START.match(self.text) and suffix not in (".json", ".jsonl"):
            return Syntax.TEXT
        return Syntax.JSON_LINES if _is_json_lines(self.text, suffix) else Syntax.JSON

    @cached_property
    def front_matter(self) -> FrontMatter:
        """Empty unless the file is text that starts with some."""
        return FrontMatter(self.text if self.syntax is Syntax.TEXT else "", self.name)

    @cached_property
    def json(self) -> Any:
        """None unless the file is one JSON value."""
        return json_of(self.text, self.name) if self.syntax is Syntax.JSON else None

    @cached_property
    def rows(self) -> list[Row]:
        """The lines of JSON Lines, the entries of a JSON list, or a lone JSON value. Empty for any other syntax."""
        if self.syntax is Syntax.JSON_LINES:
            return list(json_lines(self.text, self.name))
        if self.syntax is not Syntax.JSON:
            return []
        if isinstance(self.json, list):
            return [(f"{self.name}, entry {number}", row) for number, row in enumerate(self.json, 1)]
        return [(self.name, self.json)]


class Format(NamedTuple):
    description: str  # a line in the list of what a plan may be
    recognises: Callable[[Input], bool]
    read: Callable[[Input], list[Listing]]
    usual_files: tuple[str, ...] = ()  # A folder that has one of these stands for that file.
    fallback_files: tuple[str, ...] = ()  # Likewise, in a folder that has no format's usual file.
    # Where a list is spread over files: the folder that stands for the whole list, given a file or a folder of it.
    home: Callable[[Input], Path | None] | None = None


def json_lines(text: str, file_name: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield f"{file_name}:{number}", json_of(line, file_name, number)


def _is_json_lines(text: str, suffix: str) -> bool:
    first, _, rest = text.strip().partition("\n")
    if first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        return True
    return suffix == ".jsonl" and first.strip() != "{" and not first.startswith("[")
