"""Reading plans from their paths, each under the one name by which every clone and every later import knows it."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path

from nightcrew._protocol.plans import Sourced
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats import known
from nightcrew_agents._plans.keys import origin_of
from nightcrew_agents._plans.links import Sheet
from nightcrew_agents._plans.naming import from_origin, name_of


def read_sheets(paths: Sequence[str], root: Path, tz: tzinfo | None) -> list[Sheet]:
    sheets: dict[tuple[str, str], Sheet] = {}
    for real in dict.fromkeys(map(located, paths)):
        for listing in known.read(real, name_of(real, root), tz):
            one_of_a_list = real.suffix == ".json" and real.stem.isdecimal() and len(listing.items) == 1
            sheet = Sheet(listing, name_of(real.parent if one_of_a_list else real, root), whole=not one_of_a_list)
            first = sheets.setdefault((sheet.file, listing.tag), sheet)
            if sheet.whole:
                sheets[sheet.file, listing.tag] = sheet
            elif first is not sheet and not first.whole:
                first.listing.items += listing.items
    return list(sheets.values())


def located(typed: str) -> Path:
    """A folder that holds a plan's file stands for that file."""
    path = Path(os.path.realpath(typed))
    if any("\ud800" <= letter <= "\udfff" for letter in str(path)):
        raise Refused("bad_text", f"The path {typed} is not UTF-8.", "Rename the file.")
    inside = list(filter(os.path.isfile, (path / name for name in known.IN_A_FOLDER)))
    inside = inside or list(filter(os.path.isfile, [path / "backup/issues.jsonl"]))
    return inside[0] if len(inside) == 1 else path


def follow_moves(sheets: Sequence[Sheet], board: Mapping[str, Sourced], root: Path) -> Iterator[str]:
    """A new file that has most of the titles of one that is gone is that plan, moved. Yields warnings."""
    sizes = Counter(map(origin_of, board))
    taken = {sheet.origin for sheet in sheets}
    new = [sheet for sheet in sheets if not (sheet.origin in sizes or sheet.listing.replaces)]
    having: dict[str, set[str]] = defaultdict(set)
    for key, task in board.items() if new else ():
        having[task.title].add(origin_of(key))
    for sheet in new:
        titles = {item.title for item in sheet.listing.items}
        shared = Counter(origin for title in titles for origin in having[title] - taken)
        old, count = min(shared.items(), key=lambda pair: (-pair[1], pair[0]), default=("", 0))
        if 2 * count <= max(len(titles), sizes[old]):
            continue
        ending = posixpath.splitext(sheet.file)[1]
        tag = sheet.listing.tag and f":{sheet.listing.tag}"
        file = from_origin(old.removesuffix(tag))
        is_gone = not os.path.lexists(Path.home() / file[2:] if file.startswith("~/") else root / file)
        unfinished = any(not task.is_finished for key, task in board.items() if origin_of(key) == old)
        if ending and old.endswith(ending + tag) and is_gone:
            yield f"{sheet.file} is taken to be {old}, moved, since it has the same tasks."
            sheet.moved_from = old
            taken.add(old)
        elif unfinished:
            yield f"{sheet.file} has {count} of the titles that came from {old}. It is taken as a plan of its own."
