"""Laying out a screen line by line. All text reaches rich as `Text`, so none of it is read as markup."""

import math
import sys
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Self

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from nightcrew._protocol.times import roughly
from nightcrew_agents._text.safe import clock, one_line, printable

_WIDTH_MIN, _WIDTH_MAX = 40, 140
_WIDE_FROM = 110
_HEIGHT_OFF_TERMINAL = 200
_COLUMN_GAP = "  "

STYLES = {
    **dict.fromkeys(("alive", "completed", "working"), "green"),
    **dict.fromkeys(("stale", "waiting", "limited", "resting", "on hold", "blocked", "flagged"), "yellow"),
    **dict.fromkeys(("dead", "failed", "stuck"), "red"),
    **dict.fromkeys(("offline", "left", "unknown", "cancelled", "idle"), "dim"),
    **dict.fromkeys(("in progress", "in review"), "cyan"),
    **dict.fromkeys(("ready", "awaits review", "ready to land"), "blue"),
}


def plain(text: str, style: str = "", max_chars: int = 400) -> Text:
    """Untrusted text, made safe and put on one line."""
    return Text(one_line(text, max_chars), style)


def state_word(word: str) -> Text:
    """The state of a task or an agent, in its colour."""
    return plain(word, STYLES.get(word, ""))


def dot_joined(*parts: Text | str | None) -> Text:
    return Text(" · ", "").join(part if isinstance(part, Text) else plain(part) for part in parts if part)


def truncated(text: Text, width: int, *, pad: bool = False) -> Text:
    cut = text.copy()
    cut.truncate(max(width, 1), overflow="ellipsis", pad=pad)
    return cut


class Canvas:
    """Collects lines, and prints them when its `with` block ends."""

    def __init__(self, now: datetime, tz: tzinfo | None = None) -> None:
        self.now, self.tz = now, tz
        self._console = Console()
        self._on_terminal = sys.stdout.isatty()
        self.width = max(_WIDTH_MIN, min(self._console.width, _WIDTH_MAX))
        self.wide = self.width >= _WIDE_FROM
        self.height = self._console.height if self._on_terminal else _HEIGHT_OFF_TERMINAL
        self.lines: list[Text] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        while self.lines and not self.lines[-1]:
            self.lines.pop()
        if error_type is None and self.lines:
            with self._console.capture() as capture:
                for line in self.lines:
                    self._console.print(line, soft_wrap=True)
            print(capture.get(), end="", flush=True)

    def add(self, *lines: Text) -> None:
        self.lines += lines

    def height_of(self, lines: Sequence[Text]) -> int:
        """How many rows of the screen the lines take once the terminal has wrapped them."""
        return sum(max(1, math.ceil(len(line) / self.width)) for line in lines)

    def blank_line(self) -> None:
        if self.lines and self.lines[-1]:
            self.add(Text())

    def remark(self, text: str, indent: int = 0) -> None:
        self.wrapped(Text(" " * indent), Text(text, "dim"))

    def more(self, count: int, how_to_see: str, indent: int = 0) -> None:
        """Say how many items were left out, if any."""
        if count > 0:
            self.remark(f"… {count} more ({how_to_see})", indent)

    def heading(self, title: str, count: int, style: str = "") -> None:
        self.blank_line()
        label = Text.assemble((title, f"bold {style}"), (f" {count} ", style))
        self.add(Text.assemble(label, ("─" * (self.width - label.cell_len), "dim")))

    def left_and_right(self, left: Text, right: Text, prefix: Text | None = None) -> None:
        """`left` on up to two lines, and `right` against the right edge of the first."""
        right = truncated(right, self.width // 2)
        first = len(self.lines)
        available = self.width - right.cell_len - len(_COLUMN_GAP)
        self.wrapped(prefix or Text(), left, max_lines=2, width=available)
        if right:
            self.lines[first] = Text.assemble(truncated(self.lines[first], available, pad=True), _COLUMN_GAP, right)

    def wrapped(self, prefix: Text, text: Text, max_lines: int | None = None, width: int | None = None) -> None:
        """`text` after `prefix`, with later lines indented as far as the prefix, and cut to `max_lines`."""
        available = max(1, (width or self.width) - prefix.cell_len)
        lines = list(text.wrap(self._console, available))
        if max_lines and len(lines) > max_lines:
            lines[max_lines - 1].rstrip()
            lines[max_lines - 1 :] = [truncated(lines[max_lines - 1] + "…", available)]
        for index, line in enumerate(lines):
            line.rstrip()
            self.add(Text.assemble(prefix if index == 0 else " " * prefix.cell_len, line))

    def quoted(self, text: str) -> list[Text]:
        """Untrusted text in full. A bar starts every line, so that no line can pass for nightcrew's own."""
        lines = [Text(line) for line in printable(text).strip("\n").expandtabs(4).split("\n")]
        if self._on_terminal:  # The terminal's own wrapping would continue a long line without the bar.
            lines = [part for line in lines for part in line.wrap(self._console, self.width - 4)]
        return [Text.assemble(("  │ ", "dim"), line) for line in lines]

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Text]], indent: int = 0) -> None:
        """One line a row. Empty columns are left out, and the widest are narrowed until the table fits."""
        used = [column for column in range(len(headers)) if any(row[column] for row in rows)]
        grid = [[Text(headers[column], "dim") for column in used], *([row[column] for column in used] for row in rows)]
        widths = [max(cell.cell_len for cell in cells) for cells in zip(*grid, strict=True)]
        for _ in range(indent + sum(widths) + cell_len(_COLUMN_GAP) * (len(used) - 1) - self.width):
            # The first column has names and ids, which people type, so it stays whole unless it is very wide.
            first = 1 if widths[0] <= self.width // 4 else 0
            widest = max(range(first, len(widths)), key=lambda column: widths[column])
            widths[widest] -= 1
        for cells in grid:
            padded = [truncated(cell, width, pad=True) for cell, width in zip(cells, widths, strict=True)]
            line = Text(_COLUMN_GAP).join(padded)
            line.rstrip()
            self.add(Text.assemble(" " * indent, line))

    def clock(self, moment: datetime) -> str:
        return clock(moment, self.now, self.tz)

    def age(self, moment: datetime) -> str:
        seconds = abs((self.now - moment).total_seconds())
        if seconds < 1:
            return "just now"
        span = roughly(1000 * (seconds if seconds < 60 else round(seconds / 60) * 60))
        return f"{span} ago" if moment < self.now else f"in {span}"

    def when(self, moment: datetime | None) -> Text:
        return Text(f"{self.clock(moment)} ({self.age(moment)})" if moment else "", "dim")
