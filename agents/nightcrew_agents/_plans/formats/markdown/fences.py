"""Which lines of a Markdown file are code.

Markdown ends a fence at the first bare fence of the same length. People and models nest them all the same, as with a
block of `bash` inside a block of `markdown`. So fences that pair up are read as nested, and others as Markdown has it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_MARKER = re.compile(
    r"(?P<lead>[ \t]*+(?:(?:[-*+]|\d{1,9}[.)]) ++)?)(?P<signs>`{3,}+(?!.*`)|~{3,}+(?!.*~~))(?P<info>.*)"
)
# A checkbox, a heading or a bold line with a number in it, or a task's tag. `# 1. Build` is a shell's comment.
_TASK_LINE = re.compile(r"[ \t]*+(?:(?:[-*+]|\d{1,9}[.)]) \[.\] |(?:#{2,6} |\*\*)[^\d\n]{0,20}\d|<task\b)")
_MARKDOWN = ("markdown", "md", "mdx")
_INNER_MARKERS_MAX = 200  # A fence's end is sought no further, so that reading stays linear.


class Fence(NamedTuple):
    """Lines count from 0."""

    start: int  # the line that opens it
    end: int  # the first line after it
    column: int  # of its opening backticks or tildes
    is_closed: bool

    def content(self, lines: Sequence[str]) -> str:
        return "\n".join(lines[self.start + 1 : self.end - 1 if self.is_closed else self.end])


@dataclass(slots=True)
class Code:
    fences: list[Fence] = field(default_factory=list)  # the outermost ones
    lines: set[int] = field(default_factory=set)  # from 0, with the lines that open and close each fence
    doubts: list[str] = field(default_factory=list)  # for `Listing.doubts`


class _Marker(NamedTuple):
    """A line that may open or close a fence."""

    line: int
    column: int
    signs: str
    info: str  # such as `bash`

    def is_like(self, opener: "_Marker") -> bool:
        """Shorter fences, those of the other sign and those indented much further are only the opener's content."""
        return self.signs.startswith(opener.signs) and self.column < opener.column + 4


def find_code(lines: Sequence[str], file_name: str) -> Code:
    """`lines` is the file's text split at each newline. A doubt says where another reading gives other tasks."""
    markers = [
        _Marker(number, len(found["lead"].expandtabs(4)), found["signs"], found["info"].strip().lower())
        for number, line in enumerate(lines)
        if (found := _MARKER.match(line))
    ]
    code = Code()
    for index, opener in enumerate(markers):
        if opener.line in code.lines:
            continue
        fence, unsure = _fence_at(index, markers, lines)
        code.fences.append(fence)
        code.lines.update(range(fence.start, fence.end))
        if task_lines := [number for number in unsure if _TASK_LINE.match(lines[number])]:
            code.doubts.append(
                f"{file_name}:{fence.start + 1}: it is not plain where this code fence ends. "
                f"Line {task_lines[0] + 1} is read as code, but looks like part of the plan."
            )
    return code


def _fence_at(index: int, markers: Sequence[_Marker], lines: Sequence[str]) -> tuple[Fence, Sequence[int]]:
    """The fence that this marker opens, and those of its lines that another reading would leave outside it."""
    opener = markers[index]
    alike = (markers[later] for later in range(index + 1, len(markers)) if markers[later].is_like(opener))
    first = next(alike, None)
    first_bare = next((marker for marker in alike if not marker.info), None) if first and first.info else first
    if first is None or first_bare is None:
        return _unclosed(opener, lines)
    if closer := _paired_closer(opener, markers[index + 1 : index + _INNER_MARKERS_MAX], lines):
        fence = Fence(opener.line, closer.line + 1, opener.column, is_closed=True)
        if closer is not first and not first.info:  # This may be two blocks, with the plan between them.
            return fence, range(first.line, closer.line)
        return fence, [number for number in range(opener.line + 1, closer.line) if _is_left_of(opener, lines[number])]
    # A fence opens inside this one and they do not pair up, so this one's end may have been forgotten.
    return Fence(opener.line, first_bare.line + 1, opener.column, is_closed=True), range(opener.line + 1, first.line)


def _paired_closer(opener: _Marker, later: Sequence[_Marker], lines: Sequence[str]) -> _Marker | None:
    open_fences = [opener]
    for marker in later:
        inner = open_fences[-1]
        if not marker.is_like(inner):
            continue
        if marker.info or (inner.info in _MARKDOWN and _is_set_as_an_opener(marker, lines)):
            open_fences.append(marker)
            continue
        open_fences.pop()
        if not open_fences:
            return marker
    return None


def _is_set_as_an_opener(marker: _Marker, lines: Sequence[str]) -> bool:
    """A bare fence that opens has a gap or a colon before it, and text straight after it."""
    before = lines[marker.line - 1].rstrip("* \t")
    after = lines[marker.line + 1].strip() if marker.line + 1 < len(lines) else ""
    return bool(after) and (not before or before.endswith(":"))


def _unclosed(opener: _Marker, lines: Sequence[str]) -> tuple[Fence, Sequence[int]]:
    """An indented fence ends with its list entry, and any other with the file."""
    rest = range(opener.line + 1, len(lines))
    end = next((number for number in rest if _is_left_of(opener, lines[number])), len(lines))
    return Fence(opener.line, end, opener.column, is_closed=False), range(opener.line + 1, end)


def _is_left_of(opener: _Marker, line: str) -> bool:
    """Whether the line starts two columns or more before the fence, as the next entry of its list does."""
    return bool(line[: opener.column].expandtabs(4)[: max(opener.column - 1, 0)].strip())
