"""Claude Code's task list: a folder with one JSON file for each task."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from nightcrew_agents._plans.formats.text import Statuses, shaped, worded
from nightcrew_agents._plans.model import Item, Listing

_STATUSES = Statuses(open={"pending", "in-progress"}, done={"completed"}, dropped={"deleted"})


class _Task(Struct, rename="camel"):
    id: str | int
    subject: str
    description: str | None = None
    status: str | None = None
    blocks: list[str | int] | None = None
    blocked_by: list[str | int] | None = None


def is_task(row: Any) -> bool:
    return isinstance(row, dict) and "subject" in row


def read(rows: Iterable[tuple[str, Any]], shown: str) -> Listing:
    listing = Listing("Claude Code", [])
    tasks = [(where, shaped(row, _Task, where)) for where, row in rows]
    for where, task in tasks:
        title, body = worded(task.subject, task.description or "", shown)
        item = Item(str(task.id).strip(), title, where, body)
        item.after = [str(id).strip() for id in task.blocked_by or ()]
        _STATUSES.apply(task.status, item, listing.warnings)
        listing.items.append(item)
    items = {item.id: item for item in listing.items}
    for item, (where, task) in zip(listing.items, tasks, strict=True):
        for id in (str(id).strip() for id in task.blocks or ()):
            if id in items:
                items[id].after.append(item.id)
            elif item.state == "open":
                listing.warnings.append(f"{where}: it blocks {id}, which is not in the list.")
    for item in listing.items:
        # Claude Code lets a task go on once what blocked it is deleted.
        item.after = [id for id in dict.fromkeys(item.after) if id not in items or items[id].state != "dropped"]
    return listing
