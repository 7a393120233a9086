"""The `prd.json` of a Ralph loop: stories that are done one at a time, each with `passes` to say that it is done."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats.base import Format, Input
from nightcrew_agents._plans.formats.text import CONTEXT_LENGTH_MAX, bad_plan, clipped, keyword, paragraphs, with_label
from nightcrew_agents._plans.formats.trackers import common
from nightcrew_agents._plans.model import Item, Listing

_TITLE_KEYS = ("title", "name", "story", "feature", "task", "description")
_AFTER_KEYS = ("dependsOn", "depends_on", "dependencies", "blockedBy", "blocked_by")
_HOLD_KEYS = ("blocked", "skipped", "skip", "deferred")
_NOT_TEXT = {"id", "priority", "passes", "status", *_AFTER_KEYS}
_DEPTH_MAX = 4  # Some files group their stories, as under phases.


def _lists(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """Each list that has objects in it, with its key. Lists inside a story are only its text."""
    if depth > _DEPTH_MAX:
        return
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _lists(inner, inner_key, depth + 1)
    elif isinstance(value, list) and any(isinstance(row, dict) for row in value):
        if _are_stories(key, value):
            yield key, value
            return
        others = []
        for row in value:
            inside = list(_lists(row, key, depth + 1))
            if any(_are_stories(*each) for each in inside):
                yield from inside
            else:
                others.append(row)
        yield key, others


def _are_stories(key: str, rows: list[Any]) -> bool:
    """Some loops give each of their `stories` a status in place of `passes`."""
    fields = {field for row in rows if isinstance(row, dict) for field in row}
    return key == "userStories" or "passes" in fields or (key == "stories" and "status" in fields)


def _read(plan: Input) -> list[Listing]:
    top = plan.json if isinstance(plan.json, dict) else {}
    # Ralph starts each feature in the same file, from US-001 again, so ids belong to the feature's branch.
    listing = Listing("Ralph", [], tag=clipped(_text(top.get("branchName")), 200), links_lead_out=True)
    listing.tag_word = "branch"
    context = clipped(_text(top.get("description")), CONTEXT_LENGTH_MAX)
    stories: list[tuple[Item, dict[str, Any]]] = []
    for key, rows in _lists(plan.json):
        if _are_stories(key, rows):
            group = [
                (_item(row, number, plan, context, listing), row) for number, row in enumerate(rows, len(stories) + 1)
            ]
            stories += _by_priority(group, listing)
        elif any(isinstance(row, dict) and {"id", "title"} <= row.keys() for row in rows):
            listing.doubts.append(
                f"{plan.name}: the entries of {quote_input(key)} have no `passes`, and are passed over."
            )
    states_order = any(item.after for item, _ in stories)
    for item, row in stories:
        if listing.items and not (states_order and any(key in row for key in _AFTER_KEYS)):
            item.follows = [listing.items[-1].id]
        listing.items.append(item)
    return [listing]


FORMAT = Format(
    "a Ralph prd.json",
    recognises=lambda plan: any(_are_stories(*each) for each in _lists(plan.json)),
    read=_read,
    fallback_files=("prd.json",),
)


def _item(row: Any, number: int, plan: Input, context: str, listing: Listing) -> Item:
    id = _text(row.get("id")) if isinstance(row, dict) else ""
    where = f"{plan.name}, story {clipped(id, 80)}" if id else f"{plan.name}, entry {number}"
    if not isinstance(row, dict):
        raise bad_plan(where, "a story should be an object with a `title` and `passes`.")
    title_key = next((key for key in _TITLE_KEYS if isinstance(row.get(key), str) and row[key].strip()), None)
    if title_key is None:
        raise bad_plan(where, "this story has no `title` or `description`.")
    fields = [_field(key, value) for key, value in row.items() if key not in _NOT_TEXT and key != title_key]
    item = common.new_item(id or str(number), row[title_key], paragraphs(*fields), where, plan.name, context)
    item.has_lasting_id = bool(id)
    for key in _AFTER_KEYS:
        values = row[key] if isinstance(row.get(key), list) else [row.get(key)]
        item.after += [_text(value) for value in values if _text(value)]
    _set_state(item, row, listing)
    return item


def _set_state(item: Item, row: dict[str, Any], listing: Listing) -> None:
    passes = clipped(_text(row.get("passes")), 80)
    if keyword(passes) in ("true", "1"):
        item.state = "done"
        return
    common.STATUSES.apply(clipped(_text(row.get("status")), 80), item, listing.warnings)
    if keyword(passes) not in ("false", "0", ""):
        item.hold = f"its `passes` is {passes}"
        listing.warnings.append(f"{item.where}: `passes` is {passes!r}, and not true or false, so it is held.")
    elif item.state == "done" and passes:
        item.state, item.hold = "open", "its status is done, but it does not pass"
        listing.warnings.append(f"{item.where}: {item.hold}, so it is held.")
    for key in _HOLD_KEYS:
        if row.get(key) is True:
            item.hold = f"it is marked `{key}`"


def _by_priority(stories: list[tuple[Item, dict[str, Any]]], listing: Listing) -> list[tuple[Item, dict[str, Any]]]:
    """The lowest number goes first, and a story with no priority goes last. Equals keep the file's order."""

    def rank(story: tuple[Item, dict[str, Any]]) -> float:
        item, row = story
        priority = _text(row.get("priority"))
        if re.fullmatch(r"-?\d{1,9}(\.\d{1,9})?", priority):
            return float(priority)
        if priority and keyword(priority) not in common.PRIORITIES and item.state == "open":
            listing.doubts.append(f"{item.where}: the priority {quote_input(priority)} is not known, so it goes last.")
        return common.PRIORITIES.get(keyword(priority), float("inf"))

    return sorted(stories, key=rank)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else msgspec.json.encode(value).decode()


def _field(key: str, value: Any) -> str:
    """`acceptanceCriteria` is labelled "Acceptance criteria". A description needs no label."""
    if key == "description":
        return _text(value)
    label = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", key).capitalize()
    return with_label(label, [_text(each) for each in value] if isinstance(value, list) else _text(value))
