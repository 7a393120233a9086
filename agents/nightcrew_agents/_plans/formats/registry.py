"""The formats that a plan may have. A plan's format is told by its content."""

import os
from datetime import tzinfo
from pathlib import Path, PurePath

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats import (
    beads,
    bmad,
    markdown,
    openspec,
    own,
    runtime_lists,
    superpowers,
    taskmaster,
    trackers,
)
from nightcrew_agents._plans.formats.base import Format, Input
from nightcrew_agents._plans.formats.text import bad_plan
from nightcrew_agents._plans.model import Listing, require_names

# The first format that recognises a file reads it. Markdown takes any text, so another text format goes before it.
FORMATS = (
    *trackers.FORMATS,
    openspec.FORMAT,
    bmad.FORMAT,
    superpowers.FORMAT,
    markdown.FORMAT,
    taskmaster.FORMAT,
    beads.FORMAT,
    *runtime_lists.FORMATS,
    own.FORMAT,
)


def read(path: Path, name: str, tz: tzinfo | None = None) -> list[Listing]:
    """The listings of a file or a folder, each with items or a `fault`. `name` is for messages."""
    inside = plans_in(path)
    if len(inside) > 1:
        raise bad_plan(name, f"it holds more than one plan: {' and '.join(inside)}.", "Name the file to import.")
    plan = Input(path / inside[0], str(PurePath(name, inside[0])), tz) if inside else Input(path, name, tz)
    format = next((format for format in FORMATS if format.recognises(plan)), None)
    return checked(format.read(plan) if format else [], name)


def checked(listings: list[Listing], name: str) -> list[Listing]:
    """The listings that are not empty, of which there must be one."""
    if not any(listing.items or listing.fault for listing in listings):
        notes = [note for listing in listings for note in (*listing.doubts, *listing.warnings)]
        start = "A plan is one of these, or any document that a worker reads with `--by RUNTIME`:"
        hint = "\n    ".join([start, *(format.description for format in FORMATS)])
        raise Refused("no_tasks", " ".join([f"{name} has no tasks.", *notes[:3]]), hint)
    for listing in listings:
        require_names(listing.items)
    return [listing for listing in listings if listing.items or listing.fault]


def home_of(plan: Input) -> tuple[Format, Path] | None:
    """The format and the folder of the list that this is, or is a part of, if the list is spread over files."""
    if plans_in(plan.path):
        return None
    for format in FORMATS:
        if format.home and format.recognises(plan) and (home := format.home(plan)):
            return format, home
    return None


def plans_in(folder: Path) -> list[str]:
    """The files in the folder that it may stand for."""

    def exists(name: str) -> bool:
        return os.path.isfile(folder / name)  # noqa: PTH113 (`Path.is_file` raises if the folder cannot be searched)

    usual = [name for format in FORMATS for name in format.usual_files if exists(name)]
    return usual or [name for format in FORMATS for name in format.fallback_files if exists(name)]
