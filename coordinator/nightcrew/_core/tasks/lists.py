"""Pages of tasks, read from the board's index."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from nightcrew._core.engine.decision import Answer, Unfinished
from nightcrew._core.engine.pages import first_page
from nightcrew._core.state.board import QUEUE, WAITING, WITH_FILES, newest_first
from nightcrew._core.state.lookup import find_task
from nightcrew._core.state.task import Task
from nightcrew._core.state.task_index import lazy_slice, number_of, sort_key
from nightcrew._core.state.team import State, TeamDecision, rule
from nightcrew._core.tasks.readiness import Readiness
from nightcrew._core.tasks.showing import clipped, task_view
from nightcrew._protocol import commands as c, limits, views


def _sort_key(only: c.TaskFilter, task: Task) -> int:
    """Ready tasks come as they would be claimed, completed ones newest first, and the rest by id."""
    ranks = {"ready": task.rank, "completed": newest_first(task.finished_at or 0)}
    return sort_key(ranks.get(only, 0), task.number)


def _cursor(key: int) -> str:
    return f"{key:027}"


def list_order(only: c.TaskFilter, task: Task) -> str:
    return _cursor(_sort_key(only, task))


def _start(keys: Sequence[int], cursor: str | None) -> int:
    return 0 if cursor is None else bisect_right(keys, cursor, key=_cursor)


@dataclass
class TaskLists:
    state: State
    now: int
    at_a_glance: bool = False  # compare only the first `limits.GLANCE_TASKS_MAX` tasks with the leases

    @cached_property
    def _obstructed_at_a_glance(self) -> set[int]:
        first = self.state.board.index[WITH_FILES][: limits.GLANCE_TASKS_MAX]
        return Readiness(self.state, self.now).obstructed(first)[0]

    def count_ready(self) -> int:
        """At a glance, so a task that has not been compared with the leases counts."""
        return self.state.board.count(QUEUE) - len(self._obstructed_at_a_glance)

    def page(self, query: c.ListTasks, bytes_max: int = limits.PAGE_BYTES_MAX) -> views.Page[views.Task]:
        readiness = Readiness(self.state, self.now)

        def show(key: int) -> views.Task:
            view = task_view(self.state.board.at(key), readiness)
            return clipped(view) if query.clip else view

        is_by_readiness = query.only in ("ready", "blocked") and not query.ids and query.finished_since is None
        if is_by_readiness and not self.at_a_glance:
            return self._checked_page(query, readiness, show, bytes_max)
        keys = self._sort_keys(query)
        start, end = _start(keys, query.cursor), len(keys)
        if query.finished_since is not None and query.only == "completed":
            end = max(start, bisect_left(keys, sort_key(newest_first(query.finished_since) + 1)))
        return first_page(lazy_slice(keys, start, end), end - start, _cursor, show, query.limit, bytes_max)

    def _checked_page(
        self, query: c.ListTasks, readiness: Readiness, show: Callable[[int], views.Task], bytes_max: int
    ) -> views.Page[views.Task]:
        """The page ends before the first task that has not been compared with the leases.

        The next page goes on from there, and `remaining` counts every task that may yet turn out to be on the list.
        """
        with_files = self.state.board.index[WITH_FILES]
        if query.only == "blocked":
            with_files = sorted(map(number_of, with_files))
        obstructed, unchecked = readiness.obstructed(with_files[_start(with_files, query.cursor) :])
        keys = self._by_readiness(query.only, obstructed)
        if query.only == "blocked" and unchecked:
            keys = sorted({*keys, *unchecked})
        start = _start(keys, query.cursor)
        end = bisect_left(keys, unchecked[0]) if unchecked else len(keys)
        if end - start < query.limit and readiness.would_get_further:
            raise Unfinished
        page = first_page(lazy_slice(keys, start, end), len(keys) - start, _cursor, show, query.limit, bytes_max)
        if unchecked and len(page.items) == end - start:
            page.cursor = _cursor(unchecked[0] - 1)
        return page

    def _by_readiness(self, only: c.TaskFilter, obstructed: set[int]) -> Sequence[int]:
        index = self.state.board.index
        if only == "blocked":
            return sorted([*index[WAITING], *obstructed])
        return [key for key in index[QUEUE] if number_of(key) not in obstructed] if obstructed else index[QUEUE]

    def _sort_keys(self, query: c.ListTasks) -> Sequence[int]:
        board, only, since = self.state.board, query.only, query.finished_since
        keys: Sequence[int]
        if query.ids:
            keys = sorted({_sort_key(only, find_task(self.state, id)) for id in query.ids})
        elif only == "all":
            keys = range(1, len(board.tasks) + 1)
        elif only in ("ready", "blocked"):
            keys = self._by_readiness(only, self._obstructed_at_a_glance)
        else:
            keys = board.index[only]
        if since is None or only == "completed":
            return keys
        return [key for key in keys if (finished := board.at(key).finished_at) is not None and finished >= since]


@rule(c.ListTasks)
def list_tasks(decision: TeamDecision, command: c.ListTasks) -> Answer[views.Page[views.Task]]:
    page = TaskLists(decision.state, decision.now).page(command)  # Made here, as only a rule can refuse an unknown id.
    return lambda: page
