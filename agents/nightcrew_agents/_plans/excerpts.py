"""Importing only some files of a list that is spread over many, without losing their place in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nightcrew_agents._plans.model import Item, Listing
from nightcrew_agents._text.safe import several


def excerpt(listing: Listing, names: Sequence[str]) -> Listing:
    """The part of the listing that is in these files or folders.

    An item still names the open items that it waits for. If those are left out, `links` looks for them on the board.
    """
    prefixes = tuple(name + mark for name in names for mark in ":/")  # FILE:LINE, or FOLDER/FILE:LINE
    kept = [item for item in listing.items if item.where.startswith(prefixes)]
    kept_ids = {item.id for item in kept}
    left_out = {item.id: item for item in listing.items if item.id not in kept_ids}
    open_parts = defaultdict(list)
    for item in left_out.values():
        if item.state == "open":
            open_parts[item.parent].append(item.id)
    warnings = [warning for warning in listing.warnings if warning.startswith(prefixes)]
    for item in kept:
        if item.state != "open":
            continue
        awaited = [*item.after, *(id for id in item.follows if id in left_out), *open_parts[item.id]]
        for ancestor in _ancestors(item, left_out):
            awaited += [id for id in ancestor.after if id != item.id]
            if ancestor.state == "open":
                item.hold = item.hold or ancestor.hold
        item.after = [id for id in dict.fromkeys(awaited) if id not in left_out or left_out[id].state == "open"]
        needed = [left_out[id] for id in (*awaited, item.parent) if id in left_out]
        if dropped := [other.id for other in needed if other.state == "dropped"]:
            item.hold = item.hold or f"it needs {dropped[0]}, which is dropped"
            warnings.append(f"{item.where}: {item.id} is put on hold, because it needs {dropped[0]}, which is dropped.")
        if item.parent in left_out and left_out[item.parent].state != "open":
            item.parent = None
    doubts = [doubt for doubt in listing.doubts if doubt.startswith(prefixes)]
    return replace(listing, items=kept, warnings=warnings, doubts=doubts, is_whole=False, files_named=several(names))


def _ancestors(item: Item, left_out: Mapping[str, Item]) -> Iterator[Item]:
    seen = set()  # Parents may form a cycle.
    while item.parent and item.parent in left_out and item.parent not in seen:
        seen.add(item.parent)
        item = left_out[item.parent]
        yield item
