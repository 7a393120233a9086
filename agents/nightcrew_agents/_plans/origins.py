"""Reading plans from their paths, each under the one name by which every clone and every later import knows it."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path

from nightcrew._protocol.plans import Sourced
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.excerpts import excerpt
from nightcrew_agents._plans.formats import registry
from nightcrew_agents._plans.formats.base import Format, Input
from nightcrew_agents._plans.keys import origin_of
from nightcrew_agents._plans.links import PlanFile
from nightcrew_agents._plans.model import Listing
from nightcrew_agents._plans.naming import from_origin, name_of
from nightcrew_agents._plans.tags import only_tag, without_faulty_tags
from nightcrew_agents._text.safe import several


def read_plans(paths: Sequence[str], root: Path, tz: tzinfo | None, tag: str | None = None) -> list[PlanFile]:
    """A file that is one part of a list, such as `3.json` with one task, takes the name of the list's folder."""
    plan_files: dict[tuple[str, str, str], PlanFile] = {}  # by name, tag and format
    for path, listings in _listings(paths, root, tz):
        for listing in listings:
            is_part = path.suffix == ".json" and path.stem.isdecimal() and len(listing.items) == 1
            name = name_of(path.parent if is_part else path, root)
            key = (name, listing.tag, listing.format)
            earlier = plan_files.get(key)
            if earlier is None or not is_part:
                plan_files[key] = PlanFile(listing, name, is_whole=listing.is_whole and not is_part)
            elif not earlier.is_whole:
                earlier.listing.items += listing.items
    found = list(plan_files.values())
    return without_faulty_tags(found if tag is None else only_tag(found, tag))


def _listings(paths: Sequence[str], root: Path, tz: tzinfo | None) -> Iterator[tuple[Path, list[Listing]]]:
    """A list that is spread over files is read once, however many of them are named."""
    parts: dict[tuple[Format | None, Path], list[Path]] = defaultdict(list)
    stand_ins = {_file_or_folder(typed) for typed in paths if os.path.isdir(typed)}  # noqa: PTH112 (never raises)
    for path in dict.fromkeys(map(_file_or_folder, paths)):
        parts[registry.home_of(Input(path, name_of(path, root), tz)) or (None, path)].append(path)
    for (format, path), named in parts.items():
        name = name_of(path, root)
        if format is None:
            listings = registry.read(path, name, tz)
            if path in stand_ins and path.is_file() and any(path.parent.glob("[0-9].json")):
                listings[0].warnings.append(f"{name} is read in place of the numbered JSON files in its folder.")
            yield path, listings
            continue
        (listing,) = format.read(Input(path, name, tz))
        if not any(path.is_relative_to(part) for part in named):
            names = [name_of(part, root) for part in named]
            listing, name = excerpt(listing, names), several(names)
            if listing.doubts and not listing.items and named[0].is_file():
                format.read(Input(named[0], names[0], tz))  # This raises the fault for which the file was passed over.
        yield path, registry.checked([listing], name)


def plan_path(typed: str) -> Path:
    """The real path. A folder stands for the one plan's file in it, or for the folder of tasks in it."""
    path = _file_or_folder(typed)
    found = registry.home_of(Input(path, typed)) if os.path.isdir(path) else None  # noqa: PTH112 (never raises)
    return found[1] if found and found[1].is_relative_to(path) else path


def keys_in(typed: str, root: Path) -> list[str]:
    """The keys of a plan's items, as far as their ids tell them.

    They may not begin with the plan's name: a file may be part of a folder's list, or be written by `--out`.
    """
    try:
        plan_files = read_plans([typed], root, None)
    except Refused:  # A plan may be gone or broken by now, and its tasks are still found by its name.
        return []
    return [item.source or f"{each.origin}#{item.id}" for each in plan_files for item in each.listing.items]


def _file_or_folder(typed: str) -> Path:
    path = Path(os.path.realpath(typed))
    if any("\ud800" <= letter <= "\udfff" for letter in str(path)):
        raise Refused("bad_text", f"The path {typed} is not UTF-8.", "Rename the file.")
    inside = registry.plans_in(path)
    return path / inside[0] if len(inside) == 1 else path


def follow_moves(plan_files: Sequence[PlanFile], board: Mapping[str, Sourced], root: Path, warnings: list[str]) -> None:
    """Set `moved_from` on each new file that has most of the titles of an imported file which is gone."""
    task_counts = Counter(map(origin_of, board))
    taken = {plan_file.origin for plan_file in plan_files}
    new_files = [each for each in plan_files if not (each.origin in task_counts or each.listing.replaces)]
    if not new_files:
        return
    origins_by_title: dict[str, set[str]] = defaultdict(set)
    for key, task in board.items():
        origins_by_title[task.title].add(origin_of(key))
    for plan_file in new_files:
        titles = {item.title for item in plan_file.listing.items}
        shared = Counter(origin for title in titles for origin in origins_by_title[title] - taken)
        old = max(sorted(shared), key=shared.__getitem__, default="")
        if 2 * shared[old] <= max(len(titles), task_counts[old]):
            continue
        if _may_have_moved(plan_file, old, root):
            warnings.append(f"{plan_file.path} is taken to be {old}, moved, since it has the same tasks.")
            plan_file.moved_from = old
            taken.add(old)
        elif any(not task.is_finished for key, task in board.items() if origin_of(key) == old):
            warnings.append(
                f"{plan_file.path} has {shared[old]} of the titles that came from {old}. "
                "It is taken as a plan of its own."
            )


def _may_have_moved(plan_file: PlanFile, old_origin: str, root: Path) -> bool:
    """Whether the old file is gone, and had the same extension and tag."""
    extension = posixpath.splitext(plan_file.path)[1]
    if not (extension and old_origin.endswith(extension + plan_file.tag_suffix)):
        return False
    old_name = from_origin(old_origin.removesuffix(plan_file.tag_suffix))
    return not os.path.lexists(Path.home() / old_name[2:] if old_name.startswith("~/") else root / old_name)
