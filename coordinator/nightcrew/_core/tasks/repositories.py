"""Which repository a task may be given to."""

from collections.abc import Iterable
from difflib import get_close_matches

from nightcrew._core.engine.bounds import first_few
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import State
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused


def _known_repos(state: State) -> set[str]:
    """Those that a worker serves or once served, and those of the open and the recent tasks."""
    of_workers = {repo for member in state.members.values() for repo in member.repos}
    return of_workers | {task.repo for task in state.board.tasks.whole.values() if task.repo}


def refuse_unknown_repos(state: State, typed_ids: Iterable[str]) -> None:
    """No worker would ever take the task of a misspelt id."""
    for id in typed_ids:
        known = sorted(_known_repos(state))
        if id in known:
            continue
        hint = "For a repository that is new to the team, give the path of a checkout, or start its worker first."
        if near := get_close_matches(id, known, n=1):
            hint = f"Did you mean {near[0]}? {hint}"
        elif known:
            hint = f"It has {first_few(known, 10)}. {hint}"
        raise Refused("unknown_repo", f"Team {state.name} has no worker and no task in {quote_input(id)}.", hint)


def refuse_if_tied_to_its_repo(task: Task) -> None:
    if task.checkpoint or task.submitted or task.landing or task.landed or task.revised_by:
        why = "has work in its repository"
    elif task.issue:
        why = "came from an issue of its repository"
    elif task.planning:
        why = "plans work in its repository"
    elif task.revision or task.repair:
        why = "is about work that has landed in its repository"
    else:
        return
    hint = f"Add a task to the other repository, and end this one with `task cancel {task.id}`."
    raise Refused("wrong_status", f"{task.id} {why}, so it cannot move to another.", hint)
