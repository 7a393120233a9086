"""What the readers of superpowers, OpenSpec and BMAD share: states, and what lies outside a format's structure."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats.base import Input
from nightcrew_agents._plans.formats.markdown.blocks import Block, Document
from nightcrew_agents._plans.formats.markdown.selection import TICKS
from nightcrew_agents._plans.formats.markdown.titles import Title, title_of, without_bold
from nightcrew_agents._plans.formats.text import Statuses
from nightcrew_agents._plans.model import Item, State

LINE_LENGTH_MAX = 2000  # A format's marks are sought no further along a line.

STATUSES = Statuses(
    open={
        *("todo", "to-do", "open", "pending", "not-started", "planned", "planning", "proposed", "backlog", "drafted"),
        *("approved", "ready", "ready-for-dev", "ready-for-development", "ready-for-implementation"),
        *("ready-to-implement", "ready-for-execution", "active", "in-progress", "inprogress", "contexted"),
    },
    done={"done", "complete", "completed", "finished", "implemented", "shipped", "merged"},
    dropped={"cancelled", "canceled", "dropped", "abandoned", "superseded", "obsolete", "descoped", "wontfix"},
    held={"draft", "review", "in-review", "ready-for-review", "ready-for-done", "blocked", "deferred", "on-hold"},
)

# `Status: Done`, also in bold, in a quotation or as a heading. In a plain bullet it is more often an example's field.
_STATUS_LINE = re.compile(r"(?:[>#] ?){0,6}+(?:(?:[-*] )?\*\*)?status[* ]{0,3}+:(?:\*\*)?(.*)", re.I)
_AFTER_A_STATUS = re.compile(r"[(\[,.;:|\d\u2013—]| - | (?:on|in|as|by|via|at) (?!progress|review|hold)", re.I)
_CHECKS = re.compile(r"review|verif|validat|criteria|acceptance|\bdone\b|\bqa\b|test (plan|checklist)|coverage", re.I)
_MORE_WORK = re.compile(r"\bfix|follow|to-?do|action", re.I)


class Progress(NamedTuple):
    state: State = "open"
    hold: str | None = None

    def within(self, outer: "Progress") -> "Progress":
        """A finished or held group finishes or holds what is in it."""
        return Progress(outer.state if self.state == "open" else self.state, self.hold or outer.hold)


def progress_of(status: str, where: str, warnings: list[str], statuses: Statuses = STATUSES) -> Progress:
    """The status may have ornaments and a remark, as in `✅ **Done** (3 May)`."""
    words = re.sub(r"^[\W_]+", "", status[:LINE_LENGTH_MAX])
    words = re.sub(r"[^\w -]", "", _AFTER_A_STATUS.split(words, maxsplit=1)[0]).strip("_ -")
    item = Item("", "", where)
    if "✅" in status and not words:
        return Progress("done")
    statuses.apply(words or status.strip()[:40], item, warnings)
    return Progress(item.state, item.hold)


def prose_lines(document: Document, start: int, end: int) -> Iterator[str]:
    """The lines in that range that are not code, with their indents and the blank lines between them."""
    return (document.lines[n][:LINE_LENGTH_MAX] for n in range(start, end) if n not in document.literal_lines)


def stated_status(lines: Iterable[str]) -> str:
    return next((found[1].strip() for line in lines if (found := _STATUS_LINE.match(line))), "")


def intro_end(block: Block) -> int:
    """The line at which the first heading inside the block starts, or else its end."""
    return next((child.start for child in block.children if child.level), block.end)


def block_title(block: Block) -> Title:
    return title_of(block.title[:LINE_LENGTH_MAX], heading=bool(block.level), boxed=block.checkbox is not None)


def plain_title(block: Block) -> str:
    """Without bold marks, or an emoji at its start."""
    return re.sub(r"^\W+", "", without_bold(block.title[:LINE_LENGTH_MAX]))


def is_heading(block: Block) -> bool:
    """A true heading, and not a line such as `**Step 1**`."""
    return 1 <= block.level <= 6


def is_unticked(block: Block) -> bool:
    return block.checkbox is not None and block.checkbox not in TICKS


def has_unknown_mark(block: Block) -> bool:
    return bool(block.checkbox) and block.checkbox not in TICKS


def hold_for_mark(document: Document, block: Block) -> str:
    document.warn(block, f"[{block.checkbox}] is unknown, so it is held.")
    return f"marked [{block.checkbox}] in the plan"


def outside(block: Block, taken: Collection[Block], label: str = "") -> Iterator[tuple[Block, str]]:
    """Each block that is not in or under `taken`, with the headings and the lead-in over it, less the file's title."""
    for child in block.children:
        if child not in taken:
            yield child, " > ".join(filter(None, (label, child.label)))
            inner = f"{label} > {plain_title(child)[:80]}".removeprefix(" > ") if child.level > 1 else label
            yield from outside(child, taken, inner)


def is_plainly_no_work(label: str) -> bool:
    return bool(re.search("self.review|criteria|of done", label, re.I))


def note_checkboxes(document: Document, boxes: Iterable[tuple[Block, str]], why: str) -> None:
    """Say once for each label that its checkboxes are passed over. Unless they are only checks, that is a doubt."""
    first_under: dict[str, Block] = {}
    for box, label in boxes:
        first_under.setdefault(label, box)
    for label, box in first_under.items():
        under = f"under {quote_input(label.rpartition(' > ')[2])}" if label else "here"
        note = f"{document.where(box)}: the checkboxes {under} are not read as tasks, since {why}."
        if not _CHECKS.search(label) or _MORE_WORK.search(label):
            document.doubts.append(note)
        elif not is_plainly_no_work(label):
            document.warnings.append(note)


def name_from(plan: Input, path: Path) -> str:
    """What another file is called, in the manner of the plan's own name."""
    return posixpath.normpath(posixpath.join(plan.name, os.path.relpath(path, plan.path)))


def folders_above(path: Path) -> Iterator[Path]:
    """The folders that hold the path, from the nearest to the top of its repository."""
    for folder in path.parents:
        yield folder
        if os.path.lexists(folder / ".git"):
            return
