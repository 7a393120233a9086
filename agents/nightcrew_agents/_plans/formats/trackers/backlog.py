"""Backlog.md: a Markdown file for each task, in `tasks`, `drafts`, `completed` or `archive` as its life goes on."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.formats.front_matter import FrontMatter
from nightcrew_agents._plans.formats.text import Statuses, bad_plan, keyword
from nightcrew_agents._plans.formats.trackers import common
from nightcrew_agents._plans.model import Item, Listing

_OTHER_FOLDERS = ("drafts", "completed", "archive/tasks", "archive/drafts")
_OWN_KEYS = ("dependencies", "created_date", "assignee", "parent_task_id", "ordinal")
_OWN_SECTIONS = re.compile(r"^## Description\b|^## Acceptance Criteria\b", re.MULTILINE | re.IGNORECASE)
_MARKER = re.compile(r"^<!-- [A-Z_:]+:(?:BEGIN|END) -->\n?", re.MULTILINE)
_LIST_OF_TASKS = re.compile(r"^## (?:(?:Sub-?)?tasks|To ?-?dos?)[ \t]*+\n\s*+[-*] \[ \]", re.MULTILINE | re.IGNORECASE)
_ID = re.compile(r"(?:([a-z]+)-)?(\d+(?:\.\d+)*)")


class _Task(NamedTuple):
    item: Item
    text: str
    subtasks: list[str]
    is_archived: bool


def _is_task(file: Input) -> bool:
    front = file.front_matter
    if not all(key in front for key in ("id", "title", "status")):
        return False
    return any(key in front for key in _OWN_KEYS) or len(_OWN_SECTIONS.findall(front.body)) > 1


def _recognises(plan: Input) -> bool:
    if plan.syntax is not Syntax.FOLDER:
        return _is_task(plan)
    for path in _files(_home(plan) or plan.path):
        try:
            if _is_task(plan.relative(path)):
                return True
        except Refused:
            continue  # `_read` reports it, if other files show that this is a backlog.
    return False


def _home(plan: Input) -> Path | None:
    """A backlog's `tasks` folder, or else the folder that the file is in."""
    is_folder = plan.syntax is Syntax.FOLDER
    if not is_folder and plan.path.suffix != ".md":
        return None
    folder = plan.path if is_folder else plan.path.parent
    if folder.parent.name == "archive":
        backlog = folder.parent.parent
    elif folder.name in ("tasks", "drafts", "completed"):
        backlog = folder.parent
    elif is_folder and (folder / "tasks").is_dir():
        backlog = folder
    else:
        return folder
    home = backlog / "tasks"
    return home if home.is_dir() else folder


def _files(home: Path) -> list[Path]:
    paths = list(home.glob("*.md"))
    if home.name == "tasks":
        paths += home.glob("*/*.md")
        paths += [path for folder in _OTHER_FOLDERS for path in home.parent.glob(f"{folder}/*.md")]
    tasks = [path for path in paths if path.name.lower() != "readme.md" and not path.name.startswith(".")]
    return sorted(tasks, key=lambda path: (common.in_number_order(path), path))


def _is_archived(path: Path) -> bool:
    return path.match("archive/tasks/*") or path.match("archive/drafts/*")


def _read(plan: Input) -> list[Listing]:
    listing = Listing("Backlog.md", [], links_lead_out=True)
    if plan.syntax is not Syntax.FOLDER:
        tasks = [_task(plan, common.STATUSES, listing)]
    else:
        home = _home(plan) or plan.path
        statuses = _statuses(plan.relative(home.parent / "config.yml")) if home.name == "tasks" else common.STATUSES
        tasks = []
        for path in _files(home):
            try:
                tasks.append(_task(plan.relative(path), statuses, listing))
            except Refused as refusal:
                listing.is_whole = False
                if path.parent.name == "drafts":  # A draft would not have started in any case.
                    listing.warnings.append(f"{refusal.message} The file is passed over.")
                elif path.parent.name != "completed" and not _is_archived(path):  # There it is no work.
                    listing.doubts.append(f"{refusal.message} The file is passed over.")
        if home.name == "tasks" and (deep := sorted(home.glob("*/*/**/*.md"))):
            note = f"files this deep ({len(deep)}) are not read. Name their folder to import them."
            listing.doubts.append(f"{plan.relative(deep[0]).name}:1: {note}")
    tasks = _without_reused_ids(tasks, listing)
    listing.items = [task.item for task in tasks]
    _link(tasks)
    common.tell_of_parents(listing.items, {task.item.id: task.text for task in tasks})
    return [listing]


FORMAT = Format("a Backlog.md task or folder", _recognises, _read, home=_home)


def _statuses(config: Input) -> Statuses:
    """The usual words, with the project's own for its first column and, if none is called Done, its last."""
    usual = common.STATUSES
    if not config.path.is_file():
        return usual
    columns = FrontMatter(f"---\n{config.text.removeprefix('---')}\n---\n", config.name).texts("statuses")
    names = [keyword(column) for column in columns]
    if len(names) < 2:
        return usual
    known = {*usual.open, *usual.done, *usual.dropped, *usual.held}
    statuses = usual._replace(open={*usual.open, *({names[0]} - known)})
    if names[-1] in known or any(name in usual.done for name in names):
        return statuses
    return statuses._replace(done={*usual.done, names[-1]})


def _task(file: Input, statuses: Statuses, listing: Listing) -> _Task:
    front = file.front_matter
    where = front.where("id")
    for key in ("id", "title"):
        if not front.text(key):
            raise bad_plan(where, f"it has no `{key}` in its front matter, as a Backlog.md task has.")
    text = _MARKER.sub("", front.body)
    item = common.new_item(front.text("id"), front.text("title"), text, where, file.name)
    folder = file.path.parent
    is_archived = _is_archived(file.path)
    status = front.text("status")
    if is_archived:
        item.state = "done" if keyword(status) in statuses.done else "dropped"
    elif folder.name == "completed":
        item.state = "dropped" if keyword(status) in statuses.dropped else "done"
    else:
        statuses.apply(status, item, listing.warnings)
    if folder.name == "drafts":
        item.hold = "it is a draft"
    item.parent = front.text("parent_task_id") or None
    if item.state == "open":
        item.after = front.texts("dependencies")
        item.files = front.texts("modified_files")
        common.set_priority(item, front.text("priority"), listing)
        if found := _LIST_OF_TASKS.search(file.text):
            line = file.text.count("\n", 0, found.start()) + 1
            listing.doubts.append(f"{file.name}:{line}: this list is read as the text of {item.id}, and not as tasks.")
    return _Task(item, text, front.texts("subtasks"), is_archived)


def _spelling(id: str) -> str:
    """Case and leading zeros do not matter: `TASK-07` is `task-7`."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", id.lower())


def _without_reused_ids(tasks: list[_Task], listing: Listing) -> list[_Task]:
    """Backlog.md gives an archived task's id to a new task, and merged branches leave one id in two files."""
    by_id = defaultdict(list)
    for task in tasks:
        by_id[_spelling(task.item.id)].append(task)
    kept = []
    for namesakes in by_id.values():
        live = [task for task in namesakes if not task.is_archived] or namesakes
        unfinished = [task for task in live if task.item.state == "open"]
        finished = {task.item.title: task.item for task in live if task.item.state != "open"}
        for item in (task.item for task in unfinished):
            if copy := finished.get(item.title):
                item.hold = f"a copy of it is {copy.state}"
                listing.warnings.append(f"{item.where}: it is held, since {quote_input(copy.where)} is {copy.state}.")
        kept += unfinished or live[:1]
    return kept


def _link(tasks: list[_Task]) -> None:
    """Respell each reference as the id of its task."""
    items = {_spelling(task.item.id): task.item for task in tasks}
    by_number = {found[2]: item for id, item in items.items() if (found := _ID.fullmatch(id)) and found[1] != "draft"}

    def find(reference: str) -> Item | None:
        """A bare number, or one with the default prefix, means the task of that number under any prefix."""
        id = _spelling(reference)
        return items.get(id) or by_number.get(id.removeprefix("task-"))

    for task in tasks:
        item = task.item
        item.after = list(dict.fromkeys(other.id if (other := find(id)) else id for id in item.after))
        if item.parent and (parent := find(item.parent)):
            item.parent = parent.id
        for id in task.subtasks:
            if (child := find(id)) and child is not item:
                child.parent = child.parent or item.id
