"""Setting a team's time back, after the hub's clock was ahead for long enough to get into the log.

What happened meanwhile stands, and counts as having happened just now. What was to follow after a wait keeps the rest
of its wait. Notes and messages keep the dates that they were given.
"""

from collections import deque
from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from nightcrew._core.engine.decision import Answer
from nightcrew._core.engine.ledger import set_clock_back
from nightcrew._core.state.plan_book import PlanBook
from nightcrew._core.state.presence import drop_future_signs_of_life
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import State, TeamDecision, fold, rule
from nightcrew._protocol import clocks, events as ev
from nightcrew._protocol.times import instant


@rule(clocks.SetClockBack)
def set_back(decision: TeamDecision, command: clocks.SetClockBack) -> Answer[None]:
    return set_clock_back(decision, command.to)


def _at_latest(now: int, holder: object, *fields: str) -> None:
    for name in fields:
        if (getattr(holder, name) or 0) > now:
            setattr(holder, name, now)


def _tasks_to_set_back(state: State, now: int) -> Iterator[Task]:
    """Of the completed tasks, which may be very many, only those that ended in the future or are held whole."""
    board = state.board
    yield from takewhile(lambda task: (task.finished_at or 0) > now, board.tasks_in("completed"))
    yield from (board.tasks[id] for id in list(board.tasks.whole))


def _set_schedules_back(plans: PlanBook, now: int, by_ms: int) -> None:
    for name, schedule in plans.schedules.items():
        last = plans.last_runs.get(name)
        if schedule.plan.staged_at > now:
            schedule.next_at = max(now, schedule.next_at - by_ms)
        elif last and last.at > now:  # It was set at the right time, so it keeps its hour.
            schedule.next_at = now + (schedule.next_at - now) % schedule.every_ms
    for plan in (*plans.staged.values(), *(schedule.plan for schedule in plans.schedules.values())):
        _at_latest(now, plan, "staged_at")
    for run in plans.last_runs.values():
        _at_latest(now, run, "at")


@fold(ev.ClockSetBack)
def _clock_set_back(state: State, event: ev.ClockSetBack, at: int) -> None:
    for task in _tasks_to_set_back(state, at):
        if task.not_before is not None and task.start_set_at > at:
            is_a_wait = task.not_before >= task.start_set_at
            task.not_before = max(0, task.not_before - event.by_ms) if is_a_wait else task.not_before
        _at_latest(at, task, "created_at", "start_set_at", "claimed_at", "waiting_since", "finished_at", "merged_at")
    _set_schedules_back(state.plans, at, event.by_ms)
    for member in state.members.values():
        _at_latest(at, member, "revived_at", "ended_at", "brief_through", "free_since", "rallied_at", "away_since")
    for lease in state.leases.live.values():
        _at_latest(at, lease, "taken_at")
    for queue in state.queues.values():
        for entry in queue.entries.values():
            _at_latest(at, entry, "joined_at", "stage_at", "heard_at")
    for book in state.forges.values():
        _at_latest(at, book, "turn_taken_at")
    for id, lesson in state.lessons.items():
        state.lessons[id] = replace(lesson, written_at=min(lesson.written_at, instant(at)))
    state.runs = deque(run._replace(at=min(run.at, at)) for run in state.runs)
    state.flakes = deque((flake._replace(at=min(flake.at, at)) for flake in state.flakes), state.flakes.maxlen)
    state.deaths = deque(((name, why, min(when, at)) for name, why, when in state.deaths), state.deaths.maxlen)
    state.listening_since, state.ahead_of_the_clock = at, None
    drop_future_signs_of_life(state, at)
