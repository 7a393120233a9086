"""What an unattended worker may take, when it must stop, and what it reports."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain

import msgspec

from nightcrew._core.engine.bounds import at_most, clip, clip_failure, first_that_fit, required, within
from nightcrew._core.engine.decision import Answer, Unfinished
from nightcrew._core.landing.leaving_tests import give_up_tests
from nightcrew._core.patterns import algebra
from nightcrew._core.state.board import QUEUE, Subqueue
from nightcrew._core.state.holds import TAKEN
from nightcrew._core.state.lookup import calling_member, find_task, in_charge
from nightcrew._core.state.offers import is_too_old_for, might_lose_tests, might_misread, repo_for, suits
from nightcrew._core.state.presence import on_duty
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Member, State, TeamDecision, rule
from nightcrew._core.tasks.claims import grant_claim, nothing_ready
from nightcrew._core.tasks.readiness import Readiness, subqueues_for, why_unfit
from nightcrew._core.workers.fitness import is_expected_to_take, left_to_others, why_stopped
from nightcrew._protocol import events as ev, limits, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import work

_BRANCHES_MAX = 200
_LOOK_FURTHER_MS = 200  # when the pattern budget ran out before every task had been compared with the leases


def _subqueues_with_repos(state: State, worker: Member) -> Iterator[tuple[Subqueue, str]]:
    subqueues = (subqueue for subqueue in subqueues_for(state, worker) if not is_too_old_for(state, subqueue, worker))
    return ((subqueue, repo) for subqueue in subqueues if (repo := repo_for(subqueue, worker)))


def _more_coming(state: State, worker: Member, now: int) -> bool:
    """Whether a task for this worker will become ready with no help.

    A start time, or a lease that no task holds, may last for days. So the only delay that counts is a retry's pause.
    Files that cannot be checked are taken to be free, since a worker that is told no may leave.
    """
    board = state.board
    readiness = Readiness(state, now, worker.name)
    crew = cache(lambda: on_duty(state, now))

    def will_start(task: Task) -> bool:
        return not task.holds and (task.attempts > 0 or task.not_before is None or task.not_before <= now)

    def may_take(task: Task) -> bool:
        repo = repo_for(task, worker)
        if repo is None or is_too_old_for(state, task, worker):
            return False
        if task.holder or not why_unfit(state, task, worker):
            return True
        needs_later_release = might_misread(task, worker) or might_lose_tests(state, task, worker)
        if needs_later_release and worker.duty and worker.duty.checking:  # It has yet to say its release.
            return True
        if task.planning and worker.duty is None:  # Its first heartbeat will say whether it can plan.
            return worker.runtime in task.needs.runtimes
        # Once another worker has taken it, this worker may review it, or take a task that its files had kept back.
        if not (task.is_under_way or state.policy_of(repo, task.base).by):
            return False
        return any(is_expected_to_take(state, task, other, now, ready_since=worker.free_since) for other in crew())

    moving = deque[Task]()  # tasks that are running, or that wait only for other moving tasks
    for task in chain(board.tasks_in("in_progress"), board.tasks_in(QUEUE)):
        if not task.holder and (not will_start(task) or readiness.is_known_to_be_blocked(task)):
            continue
        is_for_this_worker = may_take(task)
        matters = is_for_this_worker or task.waiters
        if task.holder or (matters and readiness.has_free_files(task) is not False):
            if is_for_this_worker:
                return True
            moving.append(task)
    seen = {task.id for task in moving}
    while moving:
        task = moving.popleft()
        if may_take(task):
            return True
        for other in (board.tasks[id] for id in task.waiters if id not in seen):
            if other.status == "pending" and will_start(other) and all(t.id in seen for t in board.awaited(other)):
                seen.add(other.id)
                moving.append(other)
    return False


@rule(work.LookForWork)
def look_for_work(decision: TeamDecision, command: work.LookForWork) -> Answer[work.Outlook]:
    state, worker = decision.state, calling_member(decision)
    gates: dict[tuple[str, str | None], dict[str, None]] = {}  # by repository and base, each in order with no repeats
    readiness = Readiness(state, decision.now, worker.name)
    pass_over = left_to_others(state, worker, decision.now)
    firsts = []
    for subqueue, repo in _subqueues_with_repos(state, worker):
        with suppress(Unfinished):  # The worker is told to look again, and can use what has been found meanwhile.
            if task := readiness.first_ready([subqueue], worker, pass_over):
                firsts.append((task, repo))
    for task, repo in sorted(firsts, key=lambda first: (first[0].rank, first[0].number)):
        if (repo, task.base) in gates or len(gates) < _BRANCHES_MAX:
            gates.setdefault((repo, task.base), {}).update(dict.fromkeys(task.gates))
    stopped, frees_in_ms = why_stopped(state, worker, decision.now)
    soonest = readiness.next_start_in_ms()
    branches = [work.BaseBranch(repo, base, tuple(names)[: limits.ROLES_MAX]) for (repo, base), names in gates.items()]
    if readiness.would_get_further:
        return lambda: work.Outlook(branches, more_coming=True, look_again_ms=_LOOK_FURTHER_MS, stopped=stopped)
    more_coming = bool(readiness.too_costly) or _more_coming(state, worker, decision.now)
    return lambda: work.Outlook(branches, more_coming, frees_in_ms or soonest, stopped)


@rule(work.ClaimWork)
def claim_work(decision: TeamDecision, command: work.ClaimWork) -> Answer[views.Task]:
    worker = calling_member(decision)
    branches = {(branch.repo, branch.base): branch for branch in command.lines}
    stopped, _ = why_stopped(decision.state, worker, decision.now)
    allowed = () if stopped else _subqueues_with_repos(decision.state, worker)
    subqueues = (
        subqueue
        for subqueue, repo in allowed
        if (repo, subqueue.base) in branches and suits(decision.state, branches[repo, subqueue.base], subqueue)
    )
    pass_over = left_to_others(decision.state, worker, decision.now).union(command.pass_over)
    readiness = Readiness(decision.state, decision.now, worker.name)
    if task := readiness.first_ready(subqueues, worker, pass_over):
        return grant_claim(decision, task)
    raise nothing_ready(decision, readiness)


@rule(work.CheckRun)
def check_run(decision: TeamDecision, command: work.CheckRun) -> Answer[str]:
    task, worker = find_task(decision.state, command.id), calling_member(decision)
    if task.holder != worker.name or task.epoch != command.epoch:
        why = "cancelled" if task.status == "cancelled" else "lost"
    elif task.has_hold(TAKEN):
        why = "taken"
    elif worker.claims[task.id].stopped_by_lease:
        why = "lease"
    elif worker.shutdown_by:
        why = "shutdown"
    else:
        why = "paused" if decision.state.paused else ""
    return lambda: why


@rule(work.WantFiles)
def want_files(decision: TeamDecision, command: work.WantFiles) -> Answer[None]:
    worker = calling_member(decision)
    algebra.check(command.paths)
    for task in (decision.state.board.tasks[id] for id in worker.claims):
        if worker.worker and repo_for(task, worker) == command.repo:
            files = tuple(dict.fromkeys(task.files + command.paths))
            try:
                algebra.check(files)
            except Refused:
                files = ("**",)  # There are too many files to list, so the task leases them all.
            decision.emit(ev.TaskEdited(task.id, files=files, repo=command.repo))
            decision.emit(ev.StoppedByLease(task.id, worker.name))
    return lambda: None


@rule(work.SaveCheckpoint)
def save_checkpoint(decision: TeamDecision, command: work.SaveCheckpoint) -> Answer[None]:
    task, given = find_task(decision.state, command.id), command.checkpoint
    given = msgspec.structs.replace(given, kept_local=first_that_fit(given.kept_local, limits.NOTE_BYTES_MAX // 8))
    within(msgspec.json.encode(given).decode(), limits.NOTE_BYTES_MAX // 4, "checkpoint")
    was_discarded = task.epoch > 0 and task.reopened_epoch == task.epoch
    is_latest_claim = given.epoch == task.epoch and task.holder in (None, decision.caller.name)
    if not is_latest_claim or was_discarded or task.status == "completed":
        message = f"{task.id} has moved on since epoch {given.epoch}."
        raise Refused("claim_lost", message, "Keep the work on its branch.")
    if task.is_submitted and not task.holder and task.checkpoint and task.checkpoint.commit == given.commit:
        return lambda: None  # A dead worker's worktree was salvaged, and it holds nothing but the submitted work.
    checkpoint = msgspec.structs.replace(given, host=decision.caller.host)
    decision.emit(ev.TaskCheckpointed(task.id, decision.caller.name, checkpoint))
    return lambda: None


@rule(work.RecordRun)
def record_run(decision: TeamDecision, command: work.RecordRun) -> Answer[None]:
    task, worker = find_task(decision.state, command.id), calling_member(decision)
    used = (command.duration_ms, command.tokens, command.usd)
    decision.emit(ev.RunRecorded(task.id, worker.name, worker.runtime, command.outcome, *used))
    return lambda: None


@rule(work.ReportTrouble)
def report_trouble(decision: TeamDecision, command: work.ReportTrouble) -> Answer[None]:
    if command.key not in decision.state.troubles:
        at_most(len(decision.state.troubles) + 1, limits.TROUBLES_MAX, "open troubles")
        text = clip_failure(required(command.text, limits.NOTE_BYTES_MAX, "text"), 1500)
        hint = clip(command.hint, 500)
        decision.emit(ev.TroubleReported(command.key, decision.caller.name, text, hint, command.base, command.gate))
    return lambda: None


@rule(work.ReportGateFailure)
def report_gate_failure(decision: TeamDecision, command: work.ReportGateFailure) -> Answer[None]:
    return lambda: None


@rule(work.ClearTrouble)
def clear_trouble(decision: TeamDecision, command: work.ClearTrouble) -> Answer[bool]:
    if not (calling_member(decision).worker or in_charge(decision.state, calling_member(decision))):
        raise Refused("forbidden", "Only a worker, the lead or a person may dismiss that.", "Leave it for a person.")
    if give_up_tests(decision, command.key):
        return lambda: True
    was_open = command.key in decision.state.troubles
    if was_open:
        decision.emit(ev.TroubleCleared(command.key))
    return lambda: was_open
