"""Landing, which is all or nothing although git and the log share no transaction.

A worker takes the branch's turn, logs the commit that it is about to push, and only then pushes it, without force.
If it dies or freezes there, whoever next has the turn or the task pushes that same commit. Afterwards the branch
either contains it, and the task is complete, or has moved on without it, and then no late push can ever succeed.
Until that is settled, nothing else may land on the branch and the task can end in no other way.
"""

import msgspec
from msgspec.structs import replace

from nightcrew._core.claims import complete, refuse_unfinished
from nightcrew._core.decision import Answer, first_that_fit, required, within
from nightcrew._core.lookup import find_task
from nightcrew._core.state import TeamDecision, rule
from nightcrew._core.tasks import shown
from nightcrew._protocol import events as ev
from nightcrew._protocol import limits, views, work
from nightcrew._protocol.refusals import Refused


@rule(work.TakeLandingTurn)
def take_turn(d: TeamDecision, command: work.TakeLandingTurn) -> Answer[list[views.Landing]]:
    task, line = find_task(d.state, command.id), (command.repo, required(command.base, limits.LINE_BYTES_MAX, "base"))
    refuse_unfinished(d, task)
    landing_now = d.state.landing_turns.get(line)
    if landing_now is None:
        d.emit(ev.LandingTurnTaken(task.id, d.caller.name, *line))
    elif landing_now != task.id:
        raise Refused("busy", f"{landing_now} is landing on {command.base}.", "Wait for its turn to end.")
    unsettled = d.state.landings.get(line)
    return lambda: [unsettled] if unsettled else []


@rule(work.EndLandingTurn)
def end_turn(d: TeamDecision, command: work.EndLandingTurn) -> Answer[None]:
    task = find_task(d.state, command.id)
    if task.id in d.state.landing_turns.values():
        d.emit(ev.LandingTurnEnded(task.id))
    return lambda: None


def _trimmed(landing: views.Landing) -> views.Landing:
    """Its lists are only shown, so a commit of very many files must not be refused for them."""
    changes = replace(landing.changes, flags=first_that_fit(landing.changes.flags, limits.NOTE_BYTES_MAX // 8))
    landing = replace(landing, changes=changes, files=first_that_fit(landing.files, limits.NOTE_BYTES_MAX // 2))
    within(msgspec.json.encode(replace(landing, files=())).decode(), limits.NOTE_BYTES_MAX // 2, "landing")
    return landing


@rule(work.LogLanding)
def log_landing(d: TeamDecision, command: work.LogLanding) -> Answer[None]:
    task, landing = find_task(d.state, command.id), _trimmed(command.landing)
    line = (landing.repo, landing.base)
    refuse_unfinished(d, task)
    if (
        d.state.landing_turns.get(line) != task.id
        or line in d.state.landings
        or task.landing
        or landing.task != task.id
    ):
        raise Refused("busy", f"It is not {task.id}'s turn to land.", "Take the turn, and settle what it answers with.")
    d.emit(ev.LandingLogged(task.id, d.caller.name, task.epoch, landing))
    return lambda: None


@rule(work.SettleLanding)
def settle_landing(d: TeamDecision, command: work.SettleLanding) -> Answer[views.Task]:
    """Any worker may say so, even one that has lost its claim: what the branch contains is the same for all."""
    task = find_task(d.state, command.id)
    if task.landing and task.landing.commit == command.commit:
        d.emit(ev.LandingSettled(task.id, command.commit, command.landed))
        if command.landed:
            complete(d, task, task.landed_by, task.summary, task.landing.files)
    return shown(d, task.id)
