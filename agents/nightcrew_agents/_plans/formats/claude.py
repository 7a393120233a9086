"""Claude Code's task list: a folder with one JSON file for each task."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from nightcrew_agents._plans.formats.text import shaped, word, worded
from nightcrew_agents._plans.model import Item, Listing, State

_STATES: dict[str, State] = {"completed": "done", "deleted": "dropped"}
_OPEN = {"", "pending", "in-progress"}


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
        status = word(task.status)
        item = Item(str(task.id).strip(), title, where, body, _STATES.get(status, "open"))
        item.after = [str(id).strip() for id in task.blocked_by or ()]
        if item.state == "open" and status not in _OPEN:
            item.hold = f"its status in the plan is {status}"
            listing.warnings.append(f"{where}: the status {task.status!r} is not one of Claude Code's, so it is held.")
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
