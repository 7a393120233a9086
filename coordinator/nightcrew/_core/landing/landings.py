"""Landing, which is all or nothing although git and the log share no transaction.

At the head of the queue, a worker logs the commit that it is about to push, and only then pushes it, without force.
If it dies or freezes there, whoever next is the head or has the task pushes that same commit. Afterwards the branch
either contains it, and the task is complete, or has moved on without it, and then no late push can ever succeed.
Until that is settled, nothing else may land on the branch and the task can end in no other way. A commit that the
remote keeps refusing is settled as not landed. In case it arrives after all, each claim first looks for it in git.

The hub logs a landing only if it names every gate of its task as passed, and any change to .nightcrew.toml is approved.
Under a [review] table, its work must also be cleared as `approvals/submitting.py` says.

Somebody in a checkout lands in the same way, and may still do so after completing a task whose work was only recorded.

Release 0.1 has no queue. Its landers take the branch's turn, which is given only while the queue is empty.
"""

import msgspec
from msgspec.structs import replace

from nightcrew._core.approvals.declared_files import flags_on_declared_files
from nightcrew._core.approvals.submitting import flags_on_its_way, refuse_uncleared
from nightcrew._core.engine.bounds import first_few, first_that_fit, required, within
from nightcrew._core.engine.decision import Answer
from nightcrew._core.landing.leaving_tests import record_landed
from nightcrew._core.landing.queue import has_passed_at_the_head, turn_has_lapsed
from nightcrew._core.landing.reopening import CONFIG_FILE, finish_revert
from nightcrew._core.state.lookup import calling_member, find_task
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Member, State, TeamDecision, rule
from nightcrew._core.tasks.claims import complete, refuse_to_strand_tests, refuse_unfinished
from nightcrew._core.tasks.showing import answer_with_task
from nightcrew._protocol import events as ev, limits, views
from nightcrew._protocol.flags import with_flags
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import work


@rule(work.TakeLandingTurn)
def take_turn(decision: TeamDecision, command: work.TakeLandingTurn) -> Answer[list[views.Landing]]:
    task = find_task(decision.state, command.id)
    repo_and_base = (command.repo, required(command.base, limits.LINE_BYTES_MAX, "base"))
    refuse_unfinished(decision, task)
    landing_now = decision.state.landing_turns.get(repo_and_base)
    if landing_now and landing_now != task.id and turn_has_lapsed(decision, decision.state.board.tasks[landing_now]):
        decision.emit(ev.LandingTurnEnded(landing_now))
        landing_now = None
    if landing_now is None and repo_and_base in decision.state.queues:
        hint = "Wait until it is empty, or upgrade this machine's nightcrew, which can then join it."
        raise Refused("busy", f"{command.base} has a landing queue, which this release cannot join.", hint)
    if landing_now is None:
        decision.emit(ev.LandingTurnTaken(task.id, decision.caller.name, *repo_and_base))
    elif landing_now != task.id:
        raise Refused("busy", f"{landing_now} is landing on {command.base}.", "Wait for its turn to end.")
    unsettled = decision.state.landings.get(repo_and_base)
    return lambda: [unsettled] if unsettled else []


@rule(work.EndLandingTurn)
def end_turn(decision: TeamDecision, command: work.EndLandingTurn) -> Answer[None]:
    task = find_task(decision.state, command.id)
    if task.id in decision.state.landing_turns.values():
        decision.emit(ev.LandingTurnEnded(task.id))
    return lambda: None


def _with_all_flags(state: State, task: Task, landing: views.Landing) -> views.Landing:
    on_files = flags_on_declared_files(task, landing.files, landing.changes.files)
    landing = replace(landing, changes=with_flags(landing.changes, on_files))
    return replace(landing, changes=with_flags(landing.changes, flags_on_its_way(state, task, landing)))


def _trimmed(landing: views.Landing) -> views.Landing:
    """A landing's lists are only for display, so a commit of very many files must not be refused for them."""
    flags = first_that_fit(landing.changes.flags, limits.NOTE_BYTES_MAX // 4)
    changes = replace(landing.changes, flags=flags, flag_kinds=landing.changes.flag_kinds[: len(flags)])
    landing = replace(landing, changes=changes, files=first_that_fit(landing.files, limits.NOTE_BYTES_MAX // 2))
    within(msgspec.json.encode(replace(landing, files=())).decode(), limits.NOTE_BYTES_MAX // 2, "landing")
    return landing


def _refuse_unpassed_gates(decision: TeamDecision, task: Task, landing: views.Landing) -> None:
    passed = landing.passed
    if passed is None and calling_member(decision).is_person:
        return  # Release 0.1 runs the gates without saying so, and a person could take them off the task anyway.
    if passed is None:
        passed = _gates_offered(calling_member(decision), landing.repo)
    unpassed = [gate for gate in task.gates if gate not in passed]
    if unpassed:
        message = f"{task.id} cannot land before it has passed the gates {first_few(unpassed)}."
        if landing.passed is None:
            raise Refused("unsupported", message, "This machine's nightcrew does not say which it ran. Upgrade it.")
        raise Refused("gate_failed", message, f"`nightcrew task done {task.id} --land` runs them.")


def _gates_offered(member: Member, repo: str) -> tuple[str, ...]:
    """A worker of release 0.1 runs a task's gates without saying so. Its beats do say which gates it has."""
    offers = member.duty.offers if member.duty else ()
    return tuple(gate for offer in offers if offer.repo == repo for gate in offer.gates)


def _refuse_unapproved_config(decision: TeamDecision, task: Task, landing: views.Landing) -> None:
    """The file names the gates, so an agent that could change it could pass them all."""
    if calling_member(decision).is_person or not (landing.config or CONFIG_FILE in landing.files):
        return
    if landing.passed is None and task.approved_config:  # Release 0.1 compares the blob itself, and does not send it.
        return
    if not landing.config or landing.config != task.approved_config:
        message = f"{task.id} changes {CONFIG_FILE}, and no person has approved that change."
        raise Refused("forbidden", message, f"`nightcrew task done {task.id} --land` asks for their approval.")


@rule(work.LogLanding)
def log_landing(decision: TeamDecision, command: work.LogLanding) -> Answer[None]:
    task = find_task(decision.state, command.id)
    landing = _trimmed(_with_all_flags(decision.state, task, command.landing))
    repo_and_base = (landing.repo, landing.base)
    refuse_unfinished(decision, task)
    has_the_turn = decision.state.landing_turns.get(repo_and_base) == task.id
    is_next = landing.task == task.id and (has_the_turn or has_passed_at_the_head(decision.state, landing))
    if not is_next or repo_and_base in decision.state.landings or task.landing:
        hint = "Pass the gates at the head of the queue, and settle any landing that is left."
        raise Refused("busy", f"It is not {task.id}'s turn to land.", hint)
    _refuse_unpassed_gates(decision, task, command.landing)
    _refuse_unapproved_config(decision, task, command.landing)
    refuse_uncleared(decision, task, command.landing)
    if landing.source != landing.branch:  # Otherwise the commit is on the branch already, as after a restore.
        refuse_to_strand_tests(decision, task, landing.tests)
    if command.summary.strip():
        summary = within(command.summary, limits.NOTE_BYTES_MAX, "summary")
        decision.emit(ev.TaskSummarized(task.id, decision.caller.name, summary))
    decision.emit(ev.LandingLogged(task.id, decision.caller.name, task.epoch, landing))
    return lambda: None


@rule(work.SettleLanding)
def settle_landing(decision: TeamDecision, command: work.SettleLanding) -> Answer[views.Task]:
    """Any worker may settle a landing, even after losing its claim: what the branch contains is the same for all."""
    task = find_task(decision.state, command.id)
    if task.landing and task.landing.commit == command.commit:
        decision.emit(ev.LandingSettled(task.id, command.commit, command.landed))
        if command.landed:
            record_landed(decision, task, task.landing.tests)
        if command.landed and task.status == "completed":
            if task.id in decision.state.landing_turns.values():
                decision.emit(ev.LandingTurnEnded(task.id))
        elif command.landed:
            submitted = task.submitted
            author = submitted.by if submitted and submitted.work == task.landing.work else task.landed_by
            complete(decision, task, author, task.summary, task.landing.files)
            finish_revert(decision, task)
    return answer_with_task(decision, task.id)
