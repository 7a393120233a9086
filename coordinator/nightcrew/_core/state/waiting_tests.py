"""Which tasks are given the tests that wait to land, and which task is the last that could make them pass.

Each waiting set of tests is known by the task that left it, its *author*.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from nightcrew._core.state.task import FINISHED, Task
from nightcrew._core.state.team import State
from nightcrew._protocol.file_roles import is_documentation
from nightcrew._protocol.views import LeftTests

_GIVEN_MAX = 100  # so that a task's view fits the wire; the rest are given once these have landed


class Given(NamedTuple):
    tests: tuple[LeftTests, ...] = ()
    are_due: bool = False  # No other task is left that could make them pass.


NONE_GIVEN = Given()


def _followers(state: State, tests: LeftTests, *, past_open_tasks: bool) -> Iterator[Task]:
    """The unfinished tasks on the tests' base that wait for their author, or for that of tests which they edit."""
    tasks = state.board.tasks
    bases = (tasks[tests.task].base, tests.base)
    to_visit = deque([tests.task, *(id for id in tests.edits if id in state.waiting_tests)])
    seen = set(to_visit)
    while to_visit:
        task = tasks[to_visit.popleft()]
        is_open = task.status not in FINISHED
        if is_open and task.repo in (None, tests.repo) and task.base in bases:
            yield task
        if past_open_tasks or not is_open:
            to_visit += [id for id in task.waiters if id not in seen]
            seen.update(task.waiters)


def _could_make_tests_pass(task: Task) -> bool:
    only_documents = bool(task.declared_files) and all(map(is_documentation, task.declared_files))
    return not (task.container or task.revision or task.landing or only_documents)


def is_any_task_left_for(state: State, tests: LeftTests, *, besides: str = "") -> bool:
    followers = _followers(state, tests, past_open_tasks=True)
    return any(task.id != besides and _could_make_tests_pass(task) for task in followers)


def waiting_tests(state: State) -> Iterator[LeftTests]:
    for id in state.waiting_tests:
        tests = state.board.tasks[id].left_tests
        assert tests
        yield tests


def _reaches(state: State, tests: LeftTests, task: Task) -> bool:
    """What an unfinished task has done to the tests may yet be thrown away, so no other task is given that."""
    if state.board.tasks.status(tests.task) != "completed":
        return tests.task == task.id
    return any(other.id == task.id for other in _followers(state, tests, past_open_tasks=False))


def given_to(state: State, task: Task) -> Given:
    """The tests that the task starts with. If some are due it gets only those, since all land together or none."""
    if task.status in FINISHED or task.container:
        return NONE_GIVEN
    given = [tests for tests in waiting_tests(state) if _reaches(state, tests, task)]
    due = []
    if given and _could_make_tests_pass(task) and not task.tests_first:
        due = [tests for tests in given if not is_any_task_left_for(state, tests, besides=task.id)]
    return Given(tuple((due or given)[:_GIVEN_MAX]), are_due=bool(due))
