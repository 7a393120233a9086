"""Task Master's `tasks.json`: a list of tasks for each tag, with one level of subtasks."""

from typing import Any

from msgspec import Struct

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.base import Format, Input
from nightcrew_agents._plans.formats.text import (
    Statuses,
    as_struct,
    bad_plan,
    keyword,
    paragraphs,
    part_of,
    title_and_body,
    with_label,
)
from nightcrew_agents._plans.model import Item, Listing, require_names
from nightcrew_agents._text.safe import several

_NAME = "Task Master"
_STATUSES = Statuses(
    open={"pending", "in-progress"},
    done={"done", "completed"},
    dropped={"cancelled", "canceled"},
    held={"deferred", "blocked", "review"},
)
_PRIORITIES = {"critical": 0, "high": 1, "medium": 2, "low": 3}


class _File(Struct):
    path: str
    action: str | None = None


class _Task(Struct, rename="camel"):
    id: int | str
    title: str
    description: str | None = None
    details: str | None = None
    test_strategy: str | None = None
    acceptance_criteria: str | list[str] | None = None
    priority: str | int | None = None
    status: str | None = None
    dependencies: list[int | str] | None = None
    relevant_files: list[_File | str] | None = None
    subtasks: list[Any] | None = None

    def text(self) -> str:
        return paragraphs(
            self.description,
            self.details,
            with_label("Acceptance criteria", self.acceptance_criteria),
            with_label("How to test it", self.test_strategy),
        )


def _tags_of(data: Any) -> dict[str, Any]:
    """The tasks by tag, or nothing if this is another format. Task Master puts an untagged file's under `master`."""
    if not isinstance(data, dict):
        return {}
    if isinstance(data.get("tasks"), list):
        return {"master": data["tasks"]}
    return _named_tags(data)


def _named_tags(data: dict[str, Any]) -> dict[str, Any]:
    return {tag: value["tasks"] for tag, value in data.items() if isinstance(value, dict) and "tasks" in value}


def _read(plan: Input) -> list[Listing]:
    tags = _tags_of(plan.json)
    listings = []
    for tag, rows in tags.items():
        where = f"{plan.name} ({tag})" if len(tags) > 1 else plan.name
        try:
            listing = _Tag(tag, plan.name, where).read(rows)
            require_names(listing.items)
        except Refused as refusal:
            if len(tags) == 1:
                raise
            listing = Listing(_NAME, [], tag, fault=refusal)
        listings.append(listing)
    if unread := [tag for tag, rows in _named_tags(plan.json).items() if rows and rows != tags.get(tag)]:
        warning = f"{plan.name}: it has `tasks` at its top, so its tags are not read: {several(unread)}."
        listings[0].warnings.append(warning)
    return listings


FORMAT = Format(
    "a Task Master tasks.json",
    recognises=lambda plan: bool(_tags_of(plan.json)),
    read=_read,
    usual_files=("tasks.json", "tasks/tasks.json"),
)


class _Tag:
    def __init__(self, tag: str, file_name: str, where: str) -> None:
        self.file_name = file_name
        self.where = where
        self.listing = Listing(_NAME, [], tag)
        self.ids: set[str] = set()
        self.repeated_ids: set[str] = set()  # ids that several subtasks had, before they were numbered afresh

    def read(self, rows: Any) -> Listing:
        tasks = self._tasks(as_struct(rows, list[Any], self.where), f"{self.where}, task ")
        self.ids = {str(task.id).strip() for task in tasks}
        for task in tasks:
            item = self._item(task, str(task.id).strip())
            item.after = [str(id).strip() for id in task.dependencies or ()]
            self._subtasks(task, item)
        for item in self.listing.items:
            if item.state == "open" and (ambiguous := self.repeated_ids.intersection(item.after)):
                problem = f"it depends on {min(ambiguous)}, which is the id of several subtasks."
                raise bad_plan(item.where, problem, "Give each subtask an id of its own.")
        return self.listing

    def _tasks(self, rows: list[Any], prefix: str) -> list[_Task]:
        tasks = []
        for number, row in enumerate(rows, 1):
            id = row.get("id") if isinstance(row, dict) else None
            where = f"{prefix}(entry {number})" if id is None else f"{prefix}{id}"
            tasks.append(as_struct(row, _Task, where))
        return tasks

    def _warn(self, item: Item, text: str) -> None:
        self.listing.warnings.append(f"{item.where}: {text}")

    def _item(self, task: _Task, id: str, *context: str) -> Item:
        files = [_File(file) if isinstance(file, str) else file for file in task.relevant_files or ()]
        to_read = with_label("To read", [f"`{file.path}`" for file in files if keyword(file.action) == "reference"])
        title, body = title_and_body(task.title, task.text(), self.file_name, to_read, *context)
        item = Item(id, title, f"{self.where}, task {id}", body)
        item.files = [file.path for file in files if keyword(file.action) != "reference"]
        _STATUSES.apply(task.status, item, self.listing.warnings)
        if (priority := keyword(task.priority)) in _PRIORITIES:
            item.other_fields["priority"] = _PRIORITIES[priority]
        elif priority:
            self._warn(item, f"the priority {task.priority!r} is not critical, high, medium or low, and is ignored.")
        self.listing.items.append(item)
        return item

    def _subtasks(self, task: _Task, parent: Item) -> None:
        subtasks = self._tasks(task.subtasks or [], f"{parent.where}.")
        ids = [f"{parent.id}.{str(subtask.id).strip().removeprefix(f'{parent.id}.')}" for subtask in subtasks]
        if len(ids) > 1 and len(set(ids)) == 1:
            self._warn(
                parent, f"its {len(ids)} subtasks all have the id {subtasks[0].id}, so they are numbered from 1."
            )
            self.repeated_ids.add(ids[0])
            ids = [f"{parent.id}.{number}" for number in range(1, len(ids) + 1)]
        siblings = set(ids)
        context = part_of(parent.title, task.text())
        children = []
        for subtask, id in zip(subtasks, ids, strict=True):
            child = self._item(subtask, id, context)
            child.parent = parent.id
            child.hold = child.hold or parent.hold
            child.other_fields = parent.other_fields | child.other_fields
            child.files = child.files or list(parent.files)
            dependencies = (
                self._dependency(child, parent, str(id).strip(), siblings) for id in subtask.dependencies or ()
            )
            child.after = [id for id in dependencies if id]
            children.append(child)
        unfinished = [child for child in children if child.state == "open"]
        parent.container = any(child.state != "dropped" for child in children)
        if parent.state != "open" and unfinished:
            self._warn(parent, f"it is {keyword(task.status)}, so its unfinished subtasks are taken to be so too.")
            for child in unfinished:
                child.state = parent.state
        elif parent.state == "open" and parent.container and not unfinished:
            parent.state = "done"

    def _dependency(self, child: Item, parent: Item, id: str, siblings: set[str]) -> str | None:
        """A plain number among a subtask's dependencies means a sibling, unless only a task has that number."""
        sibling = f"{parent.id}.{id}"
        if "." in id:
            return id
        if sibling in self.repeated_ids or (sibling in siblings and sibling != child.id) or id not in self.ids:
            return sibling
        if child.state == "open":
            reading = "its own parent, and is left out" if id == parent.id else f"task {id}"
            self._warn(child, f"no other subtask has the id {id}, so that dependency is read as {reading}.")
        return None if id == parent.id else id
