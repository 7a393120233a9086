"""Hints for somebody who has chosen a command that does not fit the task."""

from nightcrew._core.state.holds import MANUAL, NATIVE, QUESTION, STRANDED, TAKEN
from nightcrew._core.state.task import Task
from nightcrew._protocol.second_chances import command_that_fits


def way_back_to_the_board(task: Task) -> str:
    """For a `retry`, `reopen` or `release` that is refused."""
    if task.status != "pending" or not task.holds:
        return command_that_fits(task.id, task.status, has_landed=bool(task.landed))
    kind = task.holds[0].kind
    if kind in (MANUAL, STRANDED, TAKEN, NATIVE):
        return f"It is on hold, and `task unhold {task.id}` lifts that."
    if kind == QUESTION:
        return f"It waits for `task answer {task.id} TEXT`."
    return f"It waits for `task approve {task.id}` or `task reject {task.id} REASON`."


def way_into_the_base(task: Task) -> str:
    """For a `done` or an `approve` that comes when the work has already landed."""
    if not task.landed:
        return f"See `task show {task.id}`."
    if task.merged_at is not None:
        return "It is done, and its work is already merged into its base."
    return "It is done, and its work has landed. `nightcrew review` puts that up for you to merge."
