"""The tasks of a team, and the sorted lists that let a command find some tasks without reading them all.

Every task that a fold has read is indexed again afterwards, so no fold has to say which lists it affects.
"""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from nightcrew._core.patterns.index import Conflict
from nightcrew._core.state.task import FINISHED, NEXT_STATUS, Task, Tasks
from nightcrew._core.state.task_index import Entries, TaskIndex, number_of, sort_key
from nightcrew._protocol import events as ev

# The newest completed tasks keep their text in memory, since replies and the brief are about them.
# A cancelled task always does, since it can be retried.
_COMPLETED_KEPT_WHOLE = 250
_EDGES_READ_MAX = 32  # A task with more is watched in any case, or a large group would cost its square.
_MOVING = ("pending", "in_progress")  # In any other status, a task changes only if somebody steps in.

# The index has a list for each status, and the lists below. Each is sorted by number, unless its comment differs.
OPEN = "open"  # not finished
WAITING = "waiting"  # pending, with a hold or another task to wait for
DUE = "due"  # containers with nothing left to wait for, and so to be completed
QUEUE = "queue"  # the other pending tasks, in the order in which they are claimed
WITH_FILES = "with files"  # the queue's tasks that name files, in the queue's order
TIMED = "timed"  # the queue's tasks that have a start time, by that time
UNDER_WAY = "under way"  # the queue's tasks that have work to be reviewed, mended or landed
GIVEN_UP = "given up"  # the queue's tasks that some runtime has given up on
WATCHED = "watched"  # pending, with a hold or after a task that has ended: it may need a person


class Subqueue(NamedTuple):
    """Labels a part of the queue whose tasks all ask the same of whoever takes them."""

    repo: str | None
    base: str | None
    to: str | None
    runtimes: tuple[str, ...]
    roles: tuple[str, ...]
    gates: tuple[str, ...]
    fixes_base: bool
    landing: bool
    repair: bool
    review: bool

    @staticmethod
    def of(task: Task) -> "Subqueue":
        subqueue = Subqueue(
            repo=task.repo,
            base=task.base,
            to=task.to,
            runtimes=tuple(task.needs.runtimes),
            roles=tuple(task.needs.roles),
            gates=task.gates,
            fixes_base=task.fixes_base,
            landing=bool(task.landing),
            repair=bool(task.repair),
            review=task.awaits_review,
        )
        # What a task asks of its author, it does not ask of its reviewer.
        return subqueue._replace(to=None, runtimes=(), roles=()) if subqueue.review else subqueue


class PendingGroup(NamedTuple):
    """Labels the pending tasks with this base, these gates and this assignee."""

    base: str | None
    gates: tuple[str, ...]
    to: str | None


def newest_first(finished_at: int) -> int:
    """The rank of a completed task."""
    return 10**15 - finished_at


@dataclass(slots=True)
class Board:
    tasks: Tasks = field(default_factory=Tasks)
    index: TaskIndex = field(default_factory=TaskIndex)
    kept_whole: deque[str] = field(default_factory=deque)  # the completed tasks that still have their text
    by_source: dict[tuple[str | None, str], str] = field(default_factory=dict)  # by repository and source
    _sources: dict[str | None, list[str]] = field(default_factory=dict)  # each repository's sources, sorted
    # A cache, which every fold clears. By task: the unlanded task that it is or is built on, if any.
    unlanded_cache: dict[str, str | None] = field(default_factory=dict, compare=False)
    # A cache, whose reader checks that it still holds. By task: its files, and where they met work under way.
    kept_back_cache: dict[str, tuple[tuple[str, ...], Conflict]] = field(default_factory=dict, compare=False)

    @property
    def next_id(self) -> str:
        return f"T{len(self.tasks) + 1}"

    def at(self, key: int) -> Task:
        """The task with this sort key, or with this number."""
        return self.tasks[f"T{number_of(key)}"]

    def tasks_in(self, label: Hashable) -> Iterator[Task]:
        return map(self.at, self.index[label])

    def count(self, label: Hashable) -> int:
        return len(self.index[label])

    def from_source(self, repo: str | None, source: str) -> Task | None:
        id = self.by_source.get((repo, source))
        return self.tasks[id] if id else None

    def sourced(self, repo: str | None, prefix: str, after: str | None) -> tuple[int, Iterator[Task]]:
        """The tasks whose source starts with `prefix` and sorts after `after`: their count, and the tasks in order."""
        sources = self._sources.get(repo, [])
        start = max(bisect_left(sources, prefix), 0 if after is None else bisect_right(sources, after))
        end = max(start, bisect_right(sources, prefix, key=lambda source: source[: len(prefix)]))
        return end - start, (self.tasks[self.by_source[repo, sources[rank]]] for rank in range(start, end))

    def awaited(self, task: Task) -> list[Task]:
        """The tasks that must complete first. A cancelled dependency still blocks; a cancelled subtask does not."""
        return [self.tasks[id] for id in self._awaited(task.after, task.children)]

    def _awaited(self, after: Iterable[str], children: Iterable[str]) -> Iterator[str]:
        yield from (id for id in after if self.tasks.status(id) != "completed")
        yield from (id for id in children if self.tasks.status(id) not in FINISHED)

    def add(self, task: Task) -> None:
        self.tasks.add(task)
        self.link(self.tasks[task.id])
        if task.source is not None:
            self.by_source[task.repo, task.source] = task.id
            insort(self._sources.setdefault(task.repo, []), task.source)

    def link(self, task: Task) -> None:
        for id in task.after:
            self.tasks[id].dependents += (task.id,)
        if task.parent:
            self.tasks[task.parent].children += (task.id,)

    def unlink(self, task: Task) -> None:
        """Take the task out of its neighbours' lists, so that its `after` and `parent` can be changed."""
        for id in task.after:
            self.tasks[id].dependents = tuple(other for other in self.tasks[id].dependents if other != task.id)
        if task.parent:
            parent = self.tasks[task.parent]
            parent.children = tuple(child for child in parent.children if child != task.id)

    def move(self, task: Task, event: ev.Event) -> None:
        was = task.status
        task.status = NEXT_STATUS[was][type(event)]
        if was not in _MOVING or task.status not in _MOVING:
            for id in task.waiters:
                if self.tasks.status(id) == "pending":
                    self.tasks.get(id)  # Reading the task has it indexed again.
        if task.status == "completed":
            self._drop_oldest_text(task)

    def rename(self, old: str, new: str) -> None:
        """Completed tasks keep the name under which they were done."""
        for task in self.tasks.whole.values():
            named = old in (task.holder, task.to, task.created_by, task.planned_by, *task.past_holders)
            if named and task.status != "completed":
                task.holder, task.to = (new if name == old else name for name in (task.holder, task.to))
                task.created_by = new if task.created_by == old else task.created_by
                task.planned_by = new if task.planned_by == old else task.planned_by
                task.past_holders = tuple(new if name == old else name for name in task.past_holders)
                if task.submitted and task.submitted.by == old:
                    task.submitted = replace(task.submitted, by=new)
                self._reindex(task)

    def end_fold(self) -> None:
        """Index again every task that the fold has read."""
        self.unlanded_cache.clear()
        if self.kept_back_cache and not self.count(UNDER_WAY):
            self.kept_back_cache.clear()
        for task in self.tasks.end_fold():
            if task.stub:
                self.index.forget_entries(task.number)
            else:
                self._reindex(task)

    def _reindex(self, task: Task) -> None:
        self.index.update(task.number, self._entries_for(task))

    def _entries_for(self, task: Task) -> Entries:
        number, status = task.number, task.status
        if status == "completed":
            return ((status, sort_key(newest_first(task.finished_at or 0), number)),)
        entries: list[tuple[Hashable, int]] = [(status, number)]
        if status != "cancelled":
            entries.append((OPEN, number))
        if status != "pending":
            return tuple(entries)
        entries.append((PendingGroup(task.base, task.gates, task.to), number))
        ended = (self.tasks.status(id) not in _MOVING for id in chain(task.after, task.children))
        if task.holds or len(task.after) + len(task.children) > _EDGES_READ_MAX or any(ended):
            entries.append((WATCHED, number))
        if task.holds or any(self._awaited(reversed(task.after), reversed(task.children))):
            entries.append((WAITING, number))
        elif task.container:
            entries.append((DUE, number))
        else:
            queue_key = sort_key(task.rank, number)
            entries += [(QUEUE, queue_key), (Subqueue.of(task), queue_key)]
            if task.files and task.repo:
                entries.append((WITH_FILES, queue_key))
            if task.is_under_way:
                entries.append((UNDER_WAY, number))
            if task.given_up_by:
                entries.append((GIVEN_UP, number))
            if task.not_before is not None:
                entries.append((TIMED, sort_key(task.not_before, number)))
        return tuple(entries)

    def _drop_oldest_text(self, completed: Task) -> None:
        self.kept_whole.append(completed.id)
        if len(self.kept_whole) > _COMPLETED_KEPT_WHOLE:
            oldest = self.tasks[self.kept_whole.popleft()]
            oldest.body = oldest.summary = oldest.plan = ""
            oldest.notes = ()
            oldest.verdicts = tuple(replace(verdict, text="") for verdict in oldest.verdicts)
            if oldest.submitted:  # Its flags are in `landed` too.
                evidence = replace(oldest.submitted.evidence, output="")
                oldest.submitted = replace(oldest.submitted, flags=(), evidence=evidence)
            oldest.stub = True
