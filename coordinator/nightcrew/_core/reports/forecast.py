"""Will the night work? Which worker would take which task, what would stop them, and what might."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import TypeVar

from nightcrew._core.engine.bounds import clip, first_few, first_that_fit
from nightcrew._core.engine.decision import Answer
from nightcrew._core.patterns.index import Budget
from nightcrew._core.reports.brief import HoldConcern, concerns
from nightcrew._core.reports.projected_claims import ObjectionKind, Projection
from nightcrew._core.state.holds import APPROVAL
from nightcrew._core.state.lookup import calling_member
from nightcrew._core.state.offers import is_of_first_release, repo_for
from nightcrew._core.state.presence import activity, on_duty, presence
from nightcrew._core.state.spend import overspends
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Member, State, TeamDecision, rule
from nightcrew._core.tasks.showing import titled
from nightcrew._protocol import limits
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import instant_or_none, roughly
from nightcrew._protocol.views import Concern, Duty
from nightcrew._protocol.workers import forecasts
from nightcrew._protocol.workers.troubles import TroubleKey, TroubleKind

T = TypeVar("T")

# The kinds of concern that always stop work.
_PROBLEMS = (
    "paused",
    "blocked",
    TroubleKind.LOGIN,
    TroubleKind.PUSH,
    TroubleKind.GIT,
    TroubleKind.GATE,
    TroubleKind.FAULT,
)
_STARTING = Duty(checking=True)  # stands for the duty of a worker whose first heartbeat has not arrived


class _Severity(Enum):
    PROBLEM = auto()  # Some work will not be done.
    WARNING = auto()


_Finding = tuple[_Severity, Concern]


def sleep_warning(who: str, why: str, agent: str | None = None) -> Concern:
    hint = "Keep it awake and plugged in (`caffeinate -s`, `systemd-inhibit sleep infinity`), or use another machine."
    return Concern(
        kind="sleep", agent=agent, text=f"{who} is on a machine that may sleep: {clip(why, 300)}.", hint=hint
    )


def _task_concern(task: Task, kind: str, text: str, hint: str) -> Concern:
    return Concern(kind=kind, task=task.id, text=f"{titled(task)} {text}.", hint=hint)


def _no_taker(projection: Projection, task: Task, workers: list[Member]) -> Concern:
    runtime = next(iter(task.needs.runtimes), "RUNTIME")
    start = f"nightcrew spawn {runtime} --worker" + "".join(f" --role {role}" for role in task.needs.roles)
    objections = [found for worker in workers if (found := projection.objection(task, worker))]
    if not objections:
        hint = start if task.needs.runtimes or task.needs.roles else "nightcrew tonight --start"
        return _task_concern(task, "no_worker", "has no worker to take it: none is running", hint)
    kinds = {objection.kind for objection in objections}
    if ObjectionKind.BASE in kinds:
        hint = "Mend the base, or correct the task's --base or --gate."
    elif kinds == {ObjectionKind.REPO}:
        hint = f"In a clone of that repository: {start}"
    else:
        hint = f"nightcrew task edit {task.id} --to @all" if task.to else f"Start a worker that fits: {start}"
    reasons = first_few(list(dict.fromkeys(objection.text for objection in objections)), 3)
    return _task_concern(task, "no_worker", f"has no worker to take it: it {reasons}", hint)


def _put_off(state: State, projection: Projection, tasks: list[Task]) -> set[str]:
    """The ids of the `tasks` that do not start within a day, and of all that waits for them."""
    to_visit = [task for task in tasks if projection.too_late(task)]
    found = {task.id for task in to_visit}
    while to_visit:
        waiting = set(to_visit.pop().waiters) - found
        found |= waiting
        to_visit += [state.board.tasks[id] for id in waiting]
    return found


def _left_out(state: State, projection: Projection, workers: list[Member]) -> Iterator[_Finding]:
    """Why each pending task that no worker is expected to take is left out."""
    left = [task for task in state.board.tasks_in("pending") if task.id not in projection.runtime_by_task]
    later = _put_off(state, projection, left)
    for task in left:
        awaited = projection.awaited(task)
        if task.id in later:
            hint = f"nightcrew task show {task.id}"
            yield _Severity.WARNING, _task_concern(task, "later", "does not start within a day", hint)
        elif task.has_hold(APPROVAL) and not awaited and state.board.awaited(task):
            hint = f"nightcrew task approve {task.id}"
            yield _Severity.PROBLEM, _task_concern(task, "approval", "will wait for your approval", hint)
        elif awaited and not task.holds and not any(other.status in ("failed", "cancelled") for other in awaited):
            text = f"waits for {awaited[0].id}, which {'is on hold' if awaited[0].holds else 'will not run'}"
            yield _Severity.PROBLEM, _task_concern(task, "waits", text, f"Deal with {awaited[0].id} first.")
        elif not (awaited or task.holds):  # The brief already reports a hold, and a failed dependency.
            yield _Severity.PROBLEM, _no_taker(projection, task, workers)


def _from_the_brief(decision: TeamDecision, projection: Projection, workers: list[Member]) -> Iterator[_Finding]:
    state = decision.state
    runtimes = {worker.runtime for worker in workers} or {""}  # With no worker, the whole team's budgets still count.
    binding_budgets = {over.key for runtime in runtimes for over in overspends(state, decision.now, runtime)}
    for concern in concerns(state, calling_member(decision), decision.now):
        if concern.kind == TroubleKind.BASE:
            repo, base = TroubleKey.parse(concern.key).subject, state.troubles[concern.key].base
            will_be_fixed = (repo, base) in projection.fixed_bases
            yield _Severity.WARNING if will_be_fixed else _Severity.PROBLEM, concern
        elif concern.kind == "budget":
            yield _Severity.PROBLEM if concern.key in binding_budgets else _Severity.WARNING, concern
        elif concern.kind in _PROBLEMS or isinstance(concern, HoldConcern):
            yield _Severity.PROBLEM, concern
        elif concern.kind in ("stuck", "old_worker"):
            yield _Severity.WARNING, concern


def _upgrade_warnings(workers: list[Member]) -> Iterator[Concern]:
    """A worker takes tasks of any base in its repositories, so those that share a repository share its bases."""
    newer = [worker for worker in workers if worker.duty and worker.duty.unconfined is not None]
    repos_with_queues = {repo for worker in newer for repo in worker.repos}
    for worker in workers:
        if is_of_first_release(worker.duty or _STARTING) and repos_with_queues.intersection(worker.repos):
            text = (
                f"{worker.name} is of release 0.1, and shares a repository with newer workers. "
                "It lands only while their landing queue is empty, and holds them up while it does."
            )
            hint = f"Upgrade nightcrew on {worker.host}, and start the worker again."
            yield Concern(kind="old_worker", agent=worker.name, text=text, hint=hint)


def _worker_warnings(state: State, worker: Member, now: int) -> Iterator[Concern]:
    name, duty = worker.name, worker.duty or _STARTING
    if duty.checking:
        text = f"{name} is still checking its login, its remote and its base."
        hint = "Run `nightcrew tonight` again when it has finished."
        yield Concern(kind="checking", agent=name, text=text, hint=hint)
    why_unconfined = duty.unconfined
    if is_of_first_release(duty):
        why_unconfined = "its release of nightcrew has no sandbox"
    if why_unconfined:
        text = f"The runs of {name} are unconfined, with all of your files and keys in reach: {why_unconfined}."
        hint = "`nightcrew init --detect` writes a [sandbox] table, and `work --sandbox` needs none."
        yield Concern(kind="unconfined", agent=name, text=text, hint=hint)
    if duty.sleeps:
        yield sleep_warning(name, duty.sleeps, name)
    if presence(state, worker, now) == "stale":
        yield Concern(kind="stale", agent=name, text=f"{name} has stopped beating.", hint=f"Look at {worker.host}.")
    if activity(state, worker, now) == "limited":
        left = f" for another {roughly(worker.limited_until - now)}" if worker.limited_until else ""
        text = f"{name} is at its usage limit{left}."
        yield Concern(kind="limited", agent=name, text=text, hint="It goes on by itself when the limit resets.")


def _task_warnings(state: State, projection: Projection) -> Iterator[Concern]:
    """The places where the forecast depends on a member who is not a worker, and may have gone home."""
    budget = Budget()

    def attended(name: str | None) -> bool:
        return name in state.members and not state.members[name].worker

    for step, task, _ in projection.claims:
        if task.awaits_plan and not task.holds:
            text = "gets only as far as a plan until that is approved, and what follows it waits"
            yield _task_concern(task, "plan", text, f"Once it is proposed: nightcrew task approve {task.id}")
        if other := next((other for other in state.board.awaited(task) if attended(other.holder)), None):
            text = f"waits for {other.id}, whose holder {other.holder} is not a worker"
            yield _task_concern(task, "attended", text, f"Finish it, or: nightcrew task release {other.id} --force")
        try:
            found = state.leases.conflicts(task.repo or "", task.files if step else (), budget, holder=None)
            grants = (state.leases.live[conflict.key].grant for conflict in found)
            grant = next((grant for grant in grants if attended(grant.holder)), None)
        except Refused:
            continue
        if grant:
            text = f"waits for files that {grant.holder} has leased"
            yield _task_concern(task, "leased", text, f"nightcrew lease break {grant.id}")


def _review_warnings(state: State, projection: Projection) -> Iterator[Concern]:
    alone = [
        task.id
        for _, task, taker in projection.claims
        if task.id in projection.reviewers and state.policy_of(repo_for(task, taker), task.base).by == "other"
        if projection.reviewers[task.id].runtime == (task.runtime if task.is_submitted else taker.runtime)
    ]
    if alone:
        text = f"No second runtime is at work, so the one that does {first_few(alone)} reviews it too, in a fresh run."
        hint = "For a second opinion, log in to another coding CLI, and run `nightcrew tonight --start`."
        yield Concern(kind="same_reviewer", text=text, hint=hint)


def _projected(step: int, task: Task, worker: Member, reviewer: Member | None) -> forecasts.ProjectedTask:
    starts_at = instant_or_none(task.not_before)
    reviewer_name = reviewer.name if reviewer else None
    return forecasts.ProjectedTask(task.id, clip(task.title, 80), worker.name, step, starts_at, reviewer_name)


def _on_duty(state: State, worker: Member, projection: Projection, now: int) -> forecasts.OnDuty:
    duty = worker.duty or _STARTING
    return forecasts.OnDuty(
        name=worker.name,
        host=worker.host,
        runtime=worker.runtime,
        presence=presence(state, worker, now),
        checking=duty.checking,
        hours=duty.hours,
        until_at=instant_or_none(duty.until),
        login=duty.login,
        tasks=[task.id for _, task, taker in projection.claims if taker is worker][:100],
        reviews=sum(reviewer is worker for reviewer in projection.reviewers.values()),
    )


def _fitting(items: list[T]) -> list[T]:
    """The first items, as many as fit in a quarter of a reply."""
    return list(first_that_fit(items, limits.PAGE_BYTES_MAX // 4))


@rule(forecasts.GetForecast)
def get_forecast(decision: TeamDecision, command: forecasts.GetForecast) -> Answer[forecasts.Forecast]:
    """The service adds whether the hub's own machine will sleep."""
    state, now = decision.state, decision.now
    workers = on_duty(state, now)
    projection = Projection(state, workers, now)
    found = [*_from_the_brief(decision, projection, workers), *_left_out(state, projection, workers)]
    problems = [concern for severity, concern in found if severity is _Severity.PROBLEM]
    warnings = [concern for worker in workers for concern in _worker_warnings(state, worker, now)]
    warnings += _upgrade_warnings(workers)
    warnings += [concern for severity, concern in found if severity is _Severity.WARNING]
    warnings += _task_warnings(state, projection)
    warnings += _review_warnings(state, projection)
    crew = [_on_duty(state, worker, projection, now) for worker in workers]
    tasks = [
        _projected(step, task, worker, projection.reviewers.get(task.id)) for step, task, worker in projection.claims
    ]
    forecast = forecasts.Forecast(not problems, _fitting(crew), _fitting(tasks), _fitting(problems), _fitting(warnings))
    kept = len(forecast.workers) + len(forecast.tasks) + len(forecast.problems) + len(forecast.warnings)
    forecast.omitted = len(crew) + len(tasks) + len(problems) + len(warnings) - kept
    return lambda: forecast
