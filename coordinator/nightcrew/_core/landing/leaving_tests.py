"""Tests that are written before the work that makes them pass. They wait off the landed branch, which stays green.

A `tests_first` task whose gates fail completes by leaving its work on a branch. Each task that waits for it starts with
those tests. If its gates pass with them, they land in its commit. If not, it lands its own work alone, and leaves in
turn any edit that it made to them.

The last task that could make them pass may not do that. Landings take turns, so of several last tasks that run at once,
the one that comes to land last is refused, and tries again on top of the others' work. If the tests still wait when no
such task is left, as after a cancellation or work by hand, the brief says so until a person decides.
"""

import re
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from nightcrew._core.engine.bounds import clip, first_few, within
from nightcrew._core.engine.decision import Answer
from nightcrew._core.state.lookup import find_task
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import State, TeamDecision, fold, rule
from nightcrew._core.state.waiting_tests import given_to, is_any_task_left_for, waiting_tests
from nightcrew._core.tasks.claims import complete, refuse_unfinished, refuse_unsettled
from nightcrew._core.tasks.showing import answer_with_task, titled
from nightcrew._protocol import events as ev, limits, views
from nightcrew._protocol.file_roles import is_test_file
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.troubles import dismiss_command
from nightcrew._protocol.workers.waiting_tests import LeaveTests, ReportTestsLanded

_CONCERN = "tests_waiting"
_FILES_KEPT = 5
_FLAGS_KEPT = 4
# Any Rust file might, since Rust keeps tests beside the code.
_MIGHT_BE_A_TEST = re.compile(r"test|spec|check|fixture|\.(feature|bats|t|rs)$", re.IGNORECASE)


def _refuse_unless_tests(state: State, task: Task, tests: views.LeftTests) -> None:
    """A task that was marked by mistake is to fail its gates like any other, and so to get another attempt."""
    if is_any_task_left_for(state, tests, besides=task.id):
        may_wait = any(is_test_file(path) or _MIGHT_BE_A_TEST.search(path) for path in tests.files)
    else:
        may_wait = all(map(is_test_file, tests.files))
    if not (task.tests_first and may_wait):
        raise Refused("gate_failed", f"The work on {task.id} is not tests that later work will pass.", "Mend it.")


def _as_stored(tests: views.LeftTests) -> views.LeftTests:
    files = tuple(clip(path, 100) for path in tests.files[:_FILES_KEPT])
    flags = tuple(replace(flag, text=clip(flag.text, 200)) for flag in tests.flags[:_FLAGS_KEPT])
    stored = replace(tests, files=files, flags=flags, landed_with=None, given_up=False)
    within(msgspec.json.encode(stored).decode(), limits.NOTE_BYTES_MAX // 8, "record of the tests")
    return stored


@rule(LeaveTests)
def leave_tests(decision: TeamDecision, command: LeaveTests) -> Answer[views.Task]:
    task, name = find_task(decision.state, command.id), decision.caller.name
    tests = replace(command.tests, task=task.id)
    refuse_unsettled(task)
    if command.completes:
        refuse_unfinished(decision, task)
        _refuse_unless_tests(decision.state, task, tests)
    decision.emit(ev.TestsLeft(task.id, name, _as_stored(tests)))
    if command.completes:
        complete(decision, task, name, task.summary, tests.files)
    return answer_with_task(decision, task.id)


@rule(ReportTestsLanded)
def report_tests_landed(decision: TeamDecision, command: ReportTestsLanded) -> Answer[None]:
    task = find_task(decision.state, command.id)
    given = {tests.task for tests in given_to(decision.state, task).tests}
    record_landed(decision, task, given.intersection(command.tests))
    return lambda: None


def record_landed(decision: TeamDecision, carrier: Task, authors: Iterable[str]) -> None:
    named = set(authors)
    for id in decision.state.waiting_tests:
        if id in named:
            decision.emit(ev.TestsLanded(id, carrier.id))


def _concern_key(author: str) -> str:
    return f"{_CONCERN}:{author}"


def give_up_tests(decision: TeamDecision, key: str) -> bool:
    """For `team dismiss`. False unless the key is that of waiting tests."""
    author = next((id for id in decision.state.waiting_tests if _concern_key(id) == key), None)
    if author:
        decision.emit(ev.TestsGivenUp(author, decision.caller.name))
    return author is not None


def stranded_tests(state: State) -> Iterator[views.Concern]:
    being_pushed = {id for landing in state.landings.values() for id in landing.tests}
    for tests in waiting_tests(state):
        author = state.board.tasks[tests.task]
        if author.status != "completed" or author.id in being_pushed or is_any_task_left_for(state, tests):
            continue
        text = (
            f"The tests that {titled(author)} left have not landed, and no task is left to make them pass: "
            f"{first_few(tests.files)}, on the branch {tests.branch}."
        )
        base = " --base BASE" if author.base else ""
        add = f"nightcrew task add 'Make the tests of {author.id} pass' --after {author.id} --no-change{base}"
        key = _concern_key(author.id)
        hint = f"{add}, or give them up: {dismiss_command(key)}"
        yield views.Concern(kind=_CONCERN, task=author.id, text=text, hint=hint, key=key, dismissable=True)


def discard_tests(state: State, task: Task) -> None:
    """For the fold of a task that starts afresh. The tests that it landed were reverted with it, and so wait again."""
    for id in task.landed_tests:
        author = state.board.tasks[id]
        if author.left_tests and author.left_tests.landed_with == task.id:
            author.left_tests = replace(author.left_tests, landed_with=None)
            state.waiting_tests[id] = None
    task.left_tests, task.landed_tests = None, ()
    state.waiting_tests.pop(task.id, None)


@fold(ev.TestsLeft)
def _tests_left(state: State, event: ev.TestsLeft, at: int) -> None:
    state.board.tasks[event.task].left_tests = event.tests
    state.waiting_tests[event.task] = None


@fold(ev.TestsLanded)
def _tests_landed(state: State, event: ev.TestsLanded, at: int) -> None:
    author = state.board.tasks[event.task]
    assert author.left_tests
    author.left_tests = replace(author.left_tests, landed_with=event.landed_with)
    state.board.tasks[event.landed_with].landed_tests += (event.task,)
    del state.waiting_tests[event.task]


@fold(ev.TestsGivenUp)
def _tests_given_up(state: State, event: ev.TestsGivenUp, at: int) -> None:
    author = state.board.tasks[event.task]
    assert author.left_tests
    author.left_tests = replace(author.left_tests, given_up=True)
    del state.waiting_tests[event.task]
