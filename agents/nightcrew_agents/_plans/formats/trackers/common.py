"""What these readers share: the usual words for a status and a priority, and the making of an item."""

import re
from pathlib import Path

from nightcrew._protocol.names import quote_input
from nightcrew_agents._plans.formats.text import Statuses, bad_plan, keyword, paragraphs, part_of, title_and_body
from nightcrew_agents._plans.model import Item, Listing, check_length


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Teams name their own statuses. These are the tools' defaults, and words that can mean only one thing.
STATUSES = Statuses(
    open=_words(
        "to-do todo open new backlog pending planned ready not-started selected-for-development reopened in-progress"
    ),
    done=_words("done complete completed closed resolved"),
    dropped=_words(
        "canceled cancelled duplicate rejected declined obsolete superseded won't-do wont-do won't-fix wont-fix wontfix"
    ),
    held=_words("blocked on-hold deferred draft triage review in-review skipped"),
)
PRIORITIES = {
    **dict.fromkeys(("highest", "urgent", "blocker", "critical", "p0"), 0),
    **dict.fromkeys(("high", "major", "p1"), 1),
    **dict.fromkeys(("medium", "normal", "p2"), 2),
    **dict.fromkeys(("low", "minor", "p3"), 3),
    **dict.fromkeys(("lowest", "trivial", "p4"), 4),
}
_ID_LENGTH_MAX = 100


def new_item(id: str, title: str, text: str, where: str, file_name: str, *context: str) -> Item:
    if len(id) > _ID_LENGTH_MAX:
        raise bad_plan(where, f"the id {quote_input(id)} is over {_ID_LENGTH_MAX} characters long.")
    check_length(where, title, text)
    title, body = title_and_body(title, text, file_name, *context)
    return Item(id, title, where, body)


def set_priority(item: Item, priority: str, listing: Listing) -> None:
    name = keyword(priority)
    if name in PRIORITIES:
        item.other_fields["priority"] = PRIORITIES[name]
    elif item.state == "open" and name not in ("", "none", "no-priority"):
        listing.warnings.append(f"{item.where}: the priority {quote_input(priority)} is not known, and is ignored.")


def tell_of_parents(items: list[Item], texts: dict[str, str]) -> None:
    """Give each item its parent's title and text as context. `texts` is by id."""
    titles = {item.id: item.title for item in items}
    for item in items:
        if item.parent in titles:
            item.body = paragraphs(item.body, part_of(titles[item.parent], texts[item.parent]))


def in_number_order(path: Path) -> list[str]:
    """A sort key under which `task-9` comes before `task-10`, and `task-9` before `task-9.1`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path.stem.lower())]
