"""Issues that Jira or Linear exported as CSV."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.formats.text import keyword, paragraphs, with_label
from nightcrew_agents._plans.formats.trackers import common, sheet
from nightcrew_agents._plans.formats.trackers.common import STATUSES
from nightcrew_agents._plans.formats.trackers.sheet import Row
from nightcrew_agents._plans.model import Item, Listing
from nightcrew_agents._text.safe import several

_KEY = re.compile(r"\b[A-Za-z]\w{0,30}-\d{1,12}\b")
_SOUNDS_LIKE_ORDER = re.compile("depend|block|predecess|preced|prerequi|gantt|after")
_FORMULA_GUARD = re.compile(r"^'(?=[-+=@<>])")  # An export puts ' before what a spreadsheet would take for a formula.
_RESOLVED_AS_DONE = {"fixed", "implemented", "delivered", *STATUSES.done}


class _Tracker(NamedTuple):
    """Its columns, each under all the names that it has had."""

    name: str
    key: tuple[str, ...]
    title: str
    set_state: Callable[[Item, Row, Listing], None]
    parent: tuple[str, ...]
    blocked_by: str
    blocks: str = ""

    def has_columns(self, columns: set[str]) -> bool:
        return self.title in columns and not columns.isdisjoint(self.key)


def _set_jira_state(item: Item, row: Row, listing: Listing) -> None:
    """A project names its own statuses and resolutions, but each status is in one of three categories."""
    status, category = keyword(row.first("status")), keyword(row.first("status-category"))
    resolution = keyword(row.first("resolution")).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    is_resolved = resolution not in ("", "unresolved")
    is_under_way = category in ("to-do", "in-progress") or (not category and status in STATUSES.open)
    if status in STATUSES.dropped:
        item.state = "dropped"
    elif is_resolved and is_under_way:
        item.hold = f"it is not done, but has the resolution {quote_input(row.first('resolution'))}"
        listing.warnings.append(f"{item.where}: {item.hold}, so it is held.")
    elif is_resolved:
        item.state = "done" if resolution in _RESOLVED_AS_DONE else "dropped"
    elif category == "done":
        item.state = "done"
    elif category != "to-do" or status in STATUSES.held:
        STATUSES.apply(row.first("status", "status-category"), item, listing.warnings)


def _set_linear_state(item: Item, row: Row, listing: Listing) -> None:
    """A team names its own statuses, but the export has the time at which an issue ended."""
    status = keyword(row.first("status"))
    is_unknown = status not in (*STATUSES.open, *STATUSES.done, *STATUSES.dropped)
    if status in STATUSES.done or (is_unknown and row.first("completed")):
        item.state = "done"
    elif row.first("archived") or (is_unknown and row.first("canceled")):
        item.state = "dropped"
    else:
        STATUSES.apply(row.first("status"), item, listing.warnings)


_JIRA = _Tracker(
    "Jira",
    key=("issue-key", "work-item-key", "key"),
    title="summary",
    set_state=_set_jira_state,
    parent=("parent-key", "parent", "parent-id", "custom-field-(epic-link)", "epic-link", "custom-field-(parent-link)"),
    blocked_by="inward-issue-link-(blocks)",
    blocks="outward-issue-link-(blocks)",
)
_LINEAR = _Tracker("Linear", ("id",), "title", _set_linear_state, ("parent-issue",), "blocked-by")


def _is_header(columns: set[str]) -> bool:
    return _JIRA.has_columns(columns) or (_LINEAR.has_columns(columns) and "status" in columns)


def _recognises(plan: Input) -> bool:
    if plan.syntax is not Syntax.TEXT:
        return False
    return plan.path.suffix.lower() in sheet.SUFFIXES or sheet.find_header(plan, _is_header) is not None


def _read(plan: Input) -> list[Listing]:
    header = sheet.find_header(plan, _is_header)
    if header is None:
        raise _neither(plan)
    tracker = _JIRA if _JIRA.has_columns(set(header.columns)) else _LINEAR
    rows = list(sheet.rows(plan, header))
    if tracker is _LINEAR and rows and not any(_KEY.fullmatch(row.first("id")) for row in rows):
        raise _neither(plan)
    export = _Export(tracker, plan.name)
    for row in rows:
        export.add(row)
    export.link()
    return [export.listing]


FORMAT = Format("a CSV export from Jira or Linear", _recognises, _read)


def _neither(plan: Input) -> Refused:
    hint = (
        "Jira's needs the columns Issue key, Summary and Status, named in English. "
        "Linear's needs ID (such as ENG-12), Title and Status. Export it again with those, "
        "or have a worker read it with `--by RUNTIME`."
    )
    return Refused("bad_plan", f"{plan.name}:1: this is not a CSV export from Jira or Linear.", hint)


class _Export:
    def __init__(self, tracker: _Tracker, file_name: str) -> None:
        self.tracker = tracker
        self.file_name = file_name
        self.listing = Listing(tracker.name, [], links_lead_out=True)
        self.issues: list[tuple[Item, Row]] = []
        self.by_id: dict[str, Item] = {}  # by key, and by Jira's own number
        self.texts: dict[str, str] = {}
        self.unknown_priorities: set[str] = set()  # Each gets one warning.

    def add(self, row: Row) -> None:
        key, title = row.first(*self.tracker.key), _FORMULA_GUARD.sub("", row.first(self.tracker.title))
        if not (key and title):
            self.listing.doubts.append(f"{row.where}: this row has no {'title' if key else 'key'}, and is passed over.")
            self.listing.is_whole = False
            return
        criteria = row.all(*(column for column in row.cells if "acceptance-criteria" in column))
        description = _FORMULA_GUARD.sub("", row.first("description"))
        text = paragraphs(description, with_label("Acceptance criteria", paragraphs(*criteria)))
        if key in self.by_id and self.by_id[key].title == title:
            self.listing.warnings.append(f"{row.where}: {key} is in the file already, so this row is left out.")
            return
        item = common.new_item(key, title, text, row.where, self.file_name)
        self.tracker.set_state(item, row, self.listing)
        if item.state == "open" and not row.first("status", "status-category"):
            item.hold = "the export gives it no status"
            self.listing.warnings.append(f"{row.where}: it has no Status, and may be finished, so it is held.")
        priority = row.first("priority")
        if item.state == "open" and priority not in self.unknown_priorities:
            common.set_priority(item, priority, self.listing)
            if "priority" not in item.other_fields:
                self.unknown_priorities.add(priority)
        self.listing.items.append(item)
        self.issues.append((item, row))
        self.by_id |= dict.fromkeys([key, *row.all("issue-id", "work-item-id")], item)
        self.texts[key] = text

    def link(self) -> None:
        for item, row in self.issues:
            parents = [self.by_id[id] for id in row.all(*self.tracker.parent) if id in self.by_id]
            item.parent = parents[0].id if parents else None
            item.after += self._references(row, self.tracker.blocked_by)
            for id in self._references(row, self.tracker.blocks):
                if id in self.by_id:
                    self.by_id[id].after.append(item.id)
            self._doubt_other_links(item, row)
        self._warn_of_lost_parents()
        parent_ids = {item.parent for item in self.listing.items if item.state != "dropped"}
        for item, row in self.issues:
            item.after = list(dict.fromkeys(item.after))
            is_epic = keyword(row.first("issue-type", "work-type")) == "epic"
            item.container = item.id in parent_ids and (is_epic or not self.texts[item.id])
            if is_epic and not item.container:
                item.hold = item.hold or "an epic with no issues under it"
        common.tell_of_parents(self.listing.items, self.texts)
        self._put_blocking_parents_first()

    def _put_blocking_parents_first(self) -> None:
        """On the board a parent waits for its subtasks. So a parent that blocks one becomes their sibling."""
        subtasks: dict[str | None, list[Item]] = defaultdict(list)
        for item in self.listing.items:
            subtasks[item.parent].append(item)
        for parent in self.listing.items:
            blocked = [item.id for item in subtasks[parent.id] if item.state == "open" and parent.id in item.after]
            if not blocked or parent.state != "open" or parent.container:
                continue
            moved = subtasks.pop(parent.id)
            for item in moved:
                item.parent = parent.parent
            subtasks[parent.parent] += moved
            self.listing.warnings.append(
                f"{parent.where}: {parent.id} blocks {several(blocked)} under it, so its subtasks are put beside it, "
                "in the order of their own links."
            )

    def _warn_of_lost_parents(self) -> None:
        with_parents = [item for item, row in self.issues if row.all(*self.tracker.parent)]
        if ids := [item.id for item in with_parents if item.state == "open" and item.parent is None]:
            warning = f"{self.file_name}: these stand alone, since their parent is not in the export: {several(ids)}."
            self.listing.warnings.append(warning)

    def _references(self, row: Row, column: str) -> list[str]:
        ids = [id for cell in (row.all(column) if column else ()) for id in _KEY.findall(cell) or [cell]]
        return [self.by_id[id].id if id in self.by_id else id for id in ids]

    def _doubt_other_links(self, item: Item, row: Row) -> None:
        """A team may make its own kinds of link, whose direction the export does not tell."""
        for column in row.cells:
            if column in (self.tracker.blocked_by, self.tracker.blocks) or not _SOUNDS_LIKE_ORDER.search(column):
                continue
            others = [self.by_id[id] for id in self._references(row, column) if id in self.by_id]
            if item.state == "open" and any(other.state == "open" for other in others):
                self.listing.doubts.append(
                    f"{row.where}: its link under {quote_input(column)} is not read as an order."
                )
