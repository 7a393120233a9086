"""The tasks of a team, and the indexes that let a claim find the next one without reading them all."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from nightcrew._protocol import events as ev
from nightcrew._protocol.views import Checkpoint, Hold, Landing, Needs, Note, Repair, Spend

# Every legal move. A pair that is missing is an illegal one.
NEXT_STATUS: dict[str, dict[type[ev.Event], str]] = {
    # A pending task completes when its last holder had pushed its commit, and died before it could say so.
    "pending": {ev.TaskClaimed: "in_progress", ev.TaskCancelled: "cancelled", ev.TaskCompleted: "completed"},
    "in_progress": {
        ev.TaskCompleted: "completed",
        ev.TaskReleased: "pending",
        ev.TaskReclaimed: "pending",
        ev.TaskFailed: "failed",
        ev.TaskCancelled: "cancelled",
    },
    "failed": {ev.TaskRetried: "pending", ev.TaskCancelled: "cancelled"},
    "cancelled": {ev.TaskRetried: "pending"},
    "completed": {ev.TaskReopened: "pending"},  # Only together with the tasks that have started on top of it.
}
FINISHED = ("completed", "cancelled")

# The newest completed tasks keep their text in memory, since replies and the morning's brief are about them.
# A cancelled task always does, since it can be retried.
_COMPLETED_KEPT_WHOLE = 250


@dataclass(slots=True)
class Task:
    id: str
    uid: str
    title: str
    body: str
    created_by: str
    created_at: int
    priority: int
    repo: str | None
    base: str | None
    after: tuple[str, ...]
    files: tuple[str, ...]
    to: str | None
    needs: Needs
    not_before: int | None
    parent: str | None
    holds: tuple[Hold, ...]
    gates: tuple[str, ...]
    plan_first: bool
    no_change: bool
    fixes_base: bool
    role: str | None
    model: str | None
    skill: str | None
    container: bool
    source: str | None
    source_digest: str  # of what its source said when it was last imported
    status: str = "pending"
    holder: str | None = None
    past_holders: tuple[str, ...] = ()
    runtime: str | None = None  # of its latest holder
    epoch: int = 0
    attempts: int = 0
    notes: tuple[Note, ...] = ()
    children: tuple[str, ...] = ()
    dependents: tuple[str, ...] = ()
    claimed_at: int | None = None
    finished_at: int | None = None
    finished_by: str | None = None
    summary: str = ""
    touched: tuple[str, ...] = ()
    reason: str = ""
    put_on_hold_by: str = ""  # by hand, after it was added
    plan: str = ""
    planned_by: str = ""
    plan_approved: bool = False
    approved_config: str = ""
    gave_up: bool = False
    checkpoint: Checkpoint | None = None
    landing: Landing | None = None
    landed: Landing | None = None
    landed_by: str = ""
    turn_taken_by: str = ""
    declared: tuple[str, ...] = ()  # `files`, without those that a lease in its way has added
    review: str | None = None
    frozen: str = ""
    merged_at: int | None = None
    repair: Repair | None = None
    reopened_epoch: int = 0
    spend: Spend = field(default_factory=Spend)
    stub: bool = False  # its body, notes, plan and summary are in the history index alone

    @property
    def number(self) -> int:
        return int(self.id[1:])

    @property
    def recorded(self) -> tuple[str, ...]:
        """The files that its latest holder finished in a checkout, and has not landed."""
        return self.checkpoint.files if self.checkpoint and self.checkpoint.epoch == self.epoch else ()

    @property
    def unlanded(self) -> bool:
        return self.status == "completed" and bool(self.recorded)

    @property
    def awaits_plan(self) -> bool:
        return (self.plan_first or bool(self.plan)) and not self.plan_approved


@dataclass(slots=True)
class Board:
    tasks: dict[str, Task] = field(default_factory=dict)
    by_status: dict[str, dict[str, Task]] = field(default_factory=lambda: {status: {} for status in NEXT_STATUS})
    # (priority, number) of each pending task with no hold and no other task to wait for, in order.
    queue: list[tuple[int, int]] = field(default_factory=list)
    due: dict[str, None] = field(default_factory=dict)  # the containers that are in that state, and so to be completed
    kept_whole: deque[str] = field(default_factory=deque)
    by_source: dict[tuple[str | None, str], str] = field(default_factory=dict)  # by repository and source
    _sources: dict[str | None, list[str]] = field(default_factory=dict)  # the same, in order

    def from_source(self, repo: str | None, source: str) -> Task | None:
        id = self.by_source.get((repo, source))
        return self.tasks[id] if id else None

    def sourced(self, repo: str | None, prefix: str, after: str | None) -> tuple[int, Iterator[Task]]:
        """How many tasks have a source that starts so and comes after that one, and those tasks in order."""
        sources = self._sources.get(repo, [])
        start = max(bisect_left(sources, prefix), 0 if after is None else bisect_right(sources, after))
        end = max(start, bisect_right(sources, prefix, key=lambda source: source[: len(prefix)]))
        return end - start, (self.tasks[self.by_source[repo, sources[place]]] for place in range(start, end))

    def awaited(self, task: Task) -> list[Task]:
        """The tasks that must complete first. A cancelled dependency still blocks; a cancelled subtask does not."""
        after = (self.tasks[id] for id in task.after)
        children = (self.tasks[id] for id in task.children)
        return [t for t in after if t.status != "completed"] + [t for t in children if t.status not in FINISHED]

    def add(self, task: Task) -> None:
        self.tasks[task.id] = self.by_status[task.status][task.id] = task
        self.link(task)
        if task.source is not None:
            self.by_source[task.repo, task.source] = task.id
            insort(self._sources.setdefault(task.repo, []), task.source)

    def link(self, task: Task) -> None:
        for id in task.after:
            self.tasks[id].dependents += (task.id,)
        if task.parent:
            self.tasks[task.parent].children += (task.id,)
            self.requeue(self.tasks[task.parent])
        self.requeue(task)

    def unlink(self, task: Task) -> None:
        """Take a task out of the indexes, so that its edges and priority can be changed."""
        for id in task.after:
            self.tasks[id].dependents = tuple(d for d in self.tasks[id].dependents if d != task.id)
        if task.parent:
            parent = self.tasks[task.parent]
            parent.children = tuple(child for child in parent.children if child != task.id)
            self.requeue(parent)
        self._dequeue(task)

    def move(self, task: Task, event: ev.Event) -> None:
        was_finished = task.status in FINISHED
        del self.by_status[task.status][task.id]
        task.status = NEXT_STATUS[task.status][type(event)]
        self.by_status[task.status][task.id] = task
        self.requeue(task)
        if task.status in FINISHED or was_finished:
            for id in (*task.dependents, *filter(None, [task.parent])):
                self.requeue(self.tasks[id])
        if task.status == "completed":
            self._retire(task)

    def rename(self, old: str, new: str) -> None:
        """Finished tasks keep the name under which they were done."""
        for status, tasks in self.by_status.items():
            for task in tasks.values() if status != "completed" else ():
                task.holder, task.to = (new if name == old else name for name in (task.holder, task.to))
                task.created_by = new if task.created_by == old else task.created_by
                task.planned_by = new if task.planned_by == old else task.planned_by
                task.past_holders = tuple(new if name == old else name for name in task.past_holders)

    def requeue(self, task: Task) -> None:
        self._dequeue(task)
        if task.status == "pending" and not task.holds and not self.awaited(task):
            if task.container:
                self.due[task.id] = None
            else:
                insort(self.queue, (task.priority, task.number))

    def _dequeue(self, task: Task) -> None:
        self.due.pop(task.id, None)
        place = (task.priority, task.number)
        index = bisect_left(self.queue, place)
        if self.queue[index : index + 1] == [place]:
            del self.queue[index]

    def _retire(self, task: Task) -> None:
        self.kept_whole.append(task.id)
        if len(self.kept_whole) > _COMPLETED_KEPT_WHOLE:
            oldest = self.tasks[self.kept_whole.popleft()]
            oldest.body, oldest.notes, oldest.summary, oldest.plan, oldest.stub = "", (), "", "", True
