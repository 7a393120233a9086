"""The formats that a plan may have. A plan's format is told by its content."""

import os
from datetime import tzinfo
from pathlib import Path, PurePath

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats import beads, markdown, own, runtime_lists, taskmaster
from nightcrew_agents._plans.formats.base import Input
from nightcrew_agents._plans.formats.text import bad_plan
from nightcrew_agents._plans.model import Listing

# The first format that recognises a file reads it. Markdown takes any text, so another text format goes before it.
FORMATS = (
    markdown.FORMAT,
    taskmaster.FORMAT,
    beads.FORMAT,
    *runtime_lists.FORMATS,
    own.FORMAT,
)


def read(path: Path, name: str, tz: tzinfo | None = None) -> list[Listing]:
    """The listings of a file or a folder, none of them empty. `name` is for messages."""
    inside = plans_in(path)
    if len(inside) > 1:
        raise bad_plan(name, f"it holds more than one plan: {' and '.join(inside)}.", "Name the file to import.")
    plan = Input(path / inside[0], str(PurePath(name, inside[0])), tz) if inside else Input(path, name, tz)
    format = next((format for format in FORMATS if format.recognises(plan)), None)
    listings = format.read(plan) if format else []
    items = [item for listing in listings for item in listing.items]
    if not items:
        notes = [warning for listing in listings for warning in (*listing.doubts, *listing.warnings)]
        *others, last = (format.description for format in FORMATS)
        hint = f"A plan is {', '.join(others)}, or {last}. With `--by RUNTIME`, a worker reads any document."
        raise Refused("no_tasks", " ".join([f"{name} has no tasks.", *notes[:3]]), hint)
    for item in items:
        if not (item.id and item.title):
            raise bad_plan(item.where, f"this task has no {'title' if item.id else 'id'}.")
    return [listing for listing in listings if listing.items]


def plans_in(folder: Path) -> list[str]:
    """The files in the folder that it may stand for."""

    def exists(name: str) -> bool:
        return os.path.isfile(folder / name)  # noqa: PTH113 (`Path.is_file` raises if the folder cannot be searched)

    usual = [name for format in FORMATS for name in format.usual_files if exists(name)]
    return usual or [name for format in FORMATS for name in format.fallback_files if exists(name)]
