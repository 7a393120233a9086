"""The brief: what needs a person first, then what was done and what is left."""

from collections.abc import Iterator

from nightcrew._core.engine.bounds import clip, clip_failure, first_few, first_that_fit
from nightcrew._core.engine.decision import Answer
from nightcrew._core.engine.pages import first_page, page
from nightcrew._core.forge.pulls import open_pull_requests, pull_concerns
from nightcrew._core.landing.leaving_tests import stranded_tests
from nightcrew._core.landing.reopening import unfinished_reverts
from nightcrew._core.landing.reviews import flagged_tasks, waiting_for_review
from nightcrew._core.leases.listing import lease_order, show_lease
from nightcrew._core.members.settings import show_team
from nightcrew._core.reports.landing import flakes_since, show_queues
from nightcrew._core.state.board import WATCHED, PendingGroup
from nightcrew._core.state.holds import (
    APPROVAL,
    CONFIG,
    FLAG,
    MANUAL,
    NATIVE,
    NETWORK,
    PLAN,
    QUESTION,
    REVIEW,
    SECRET,
    STRANDED,
    SUGGESTED,
)
from nightcrew._core.state.keys import task_key
from nightcrew._core.state.lease_book import Lease
from nightcrew._core.state.lookup import calling_member
from nightcrew._core.state.presence import activity, presence, show_agent
from nightcrew._core.state.spend import overspends, spend_since
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Member, State, TeamDecision, rule
from nightcrew._core.tasks.lists import TaskLists
from nightcrew._core.tasks.readiness import Readiness, unlanded_before
from nightcrew._core.tasks.showing import clipped, shown_hold, task_view, titled
from nightcrew._core.workers.lost_workers import missing_worker_concerns
from nightcrew._protocol import commands as c, events as ev, limits, views
from nightcrew._protocol.clocks import HOW_TO_RESET
from nightcrew._protocol.destinations import Destination, split_destinations
from nightcrew._protocol.plans import HELD
from nightcrew._protocol.times import instant, instant_or_none, millis, roughly
from nightcrew._protocol.views import Concern
from nightcrew._protocol.workers.troubles import TroubleKey
from nightcrew._protocol.workers.work import CHANGED_NOTHING

# The ten long lists of a brief travel in one reply.
_LIST_BYTES_MAX = limits.PAGE_BYTES_MAX // 10
_RESUME = "Resume that session, or release the work to other agents: nightcrew task unhold"
_SUGGESTIONS_SHOWN_SINGLY = 10  # Each concern is a notification.
_SECRETS_SHOWN = 5
_LESSONS_SHOWN = 10
_RELEASE = "nightcrew plan release"
_ENDED = {"failed": "failed", "cancelled": "was cancelled"}

_Sessions = set[str | None]  # the incarnations of the members who are not offline


class HoldConcern(Concern):
    """A task is on hold. A client sees this and its subclass as any other concern."""


class HeldImportConcern(HoldConcern):
    """The hold is the one that an import puts on every task of a plan, for `--hold` or for its doubts."""


def _key(kind: str, task: Task) -> str:
    """The same thing under a later claim is a new concern."""
    return f"{kind}:{task.id}:{task.epoch}"


def _agent_concerns(state: State, member: Member, now: int) -> Iterator[Concern]:
    name, doing = member.name, activity(state, member, now)
    if doing == "waiting":
        text = f"{name} is waiting on a permission prompt."
        yield Concern(kind="permission", agent=name, text=text, hint=f"Answer it in its terminal on {member.host}.")
    if doing == "stuck":
        task = next(iter(member.claims))
        idle = roughly(now - member.progress_at)
        text = f"{name} holds {first_few(list(member.claims))} and has made no progress for {idle}."
        yield Concern(kind="stuck", agent=name, task=task, text=text, hint=f"nightcrew task release {task} --force")


def _waits_for_a_person(state: State, task: Task, hold: views.Hold, sessions: _Sessions) -> bool:
    if hold.kind == NATIVE:  # A task on a session's own list needs nobody else while that session lasts.
        return not task.holder and task.list_owner not in sessions
    return hold.kind != APPROVAL or not state.board.awaited(task)


def _id_and_key(task: Task, hold: views.Hold) -> str:
    """The arguments by which a command names this hold, as it is now."""
    return f"{task.id} --seen {task.hold_keys[hold.kind]}"


def _describe_refused_hosts(task: Task, hold: views.Hold) -> tuple[str, str]:
    """The hosts are never cut short, since approving allows them all."""
    text = f"stopped after its sandbox had refused {hold.detail}."
    if any(Destination.parse(host).may_be_private for host in split_destinations(hold.detail)):
        text += " Take care: that may be the worker's own machine, or its private network."
    as_seen = _id_and_key(task, hold)
    for_repo = f", or task approve {as_seen} --for-repo" if task.repo else ""
    return text, f"nightcrew task approve {as_seen}{for_repo}, or task reject {as_seen} REASON"


def _describe_secrets(task: Task, hold: views.Hold) -> tuple[str, str]:
    findings = [line.rpartition(" (")[0] for line in hold.detail.split("\n")]  # without their fingerprints
    text = f"was not pushed, as it seems to hold a secret: {'; '.join(findings[:_SECRETS_SHOWN])}."
    if len(findings) > _SECRETS_SHOWN:
        text += f" `task show {task.id} --json` has {len(findings) - _SECRETS_SHOWN} more."
    if task.checkpoint:
        text += f" The work is on {task.checkpoint.host}."
    as_seen = _id_and_key(task, hold)
    return text, f"nightcrew task approve {as_seen} (it is a false alarm), or task reject {as_seen} REASON"


def _describe_flags(task: Task, hold: views.Hold) -> tuple[str, str]:
    """No flag is left out, since approving passes them all."""
    text = f"waits for you before it lands: {'; '.join(hold.detail.splitlines())}."
    as_seen = _id_and_key(task, hold)
    return text, f"nightcrew task approve {as_seen}, or task reject {as_seen} REASON"


def _describe_review(task: Task, hold: views.Hold) -> tuple[str, str]:
    """Both sides, in short. `task show` has them whole."""
    text = f"waits for you, as {hold.detail}."
    if task.verdicts and task.submitted:
        last = task.verdicts[-1]
        text += f" Its reviewer {last.by}: {clip(last.text, 300)}"
        text += f" Its author {task.submitted.by}: {clip(task.summary, 300) or 'It left no summary.'}"
    as_seen = _id_and_key(task, hold)
    return text, f"nightcrew task approve {as_seen} (it lands as it is), or task reject {as_seen} REASON (it is mended)"


def _describe_hold(task: Task, hold: views.Hold) -> tuple[str, str]:
    """What to say after the task's title, and the hint."""
    if hold.kind == NETWORK:
        return _describe_refused_hosts(task, hold)
    if hold.kind == SECRET:
        return _describe_secrets(task, hold)
    if hold.kind == FLAG:
        return _describe_flags(task, hold)
    if hold.kind == REVIEW:
        return _describe_review(task, hold)
    detail, as_seen = clip(hold.detail, 300), _id_and_key(task, hold)
    decide = f"nightcrew task approve {as_seen}, or task reject {as_seen} REASON"
    if hold.kind == PLAN and task.planning:
        effect = task.plan.partition("\n")[0]  # what an approval adds and cancels
        return f"has a plan waiting for approval. {effect} Read it first: `nightcrew task show {task.id}`.", decide
    unhold = f"nightcrew task unhold {as_seen}"
    by_kind = {
        PLAN: (f"has a plan waiting for approval: {clip(task.plan, 300)}", decide),
        CONFIG: ("changes .nightcrew.toml, which needs a person's approval.", decide),
        APPROVAL: ("waits for your approval, before what follows it can start.", decide),
        SUGGESTED: (f"was suggested {detail}. It runs only if you approve it.", decide),
        NATIVE: (f"was {detail}, whose session is gone.", f"{_RESUME} {as_seen}"),
        QUESTION: (f"asks: {detail}", f"nightcrew task answer {as_seen} TEXT"),
        STRANDED: (f"is stranded: {detail}.", f"Finish it there, or let it be redone: {unhold}"),
    }
    return by_kind.get(hold.kind, (f"is on hold{': ' + detail if detail else '.'}", unhold))


def _hold_concerns(state: State, task: Task, sessions: _Sessions) -> Iterator[Concern]:
    id = task.id
    for hold in (hold for hold in task.holds if _waits_for_a_person(state, task, hold, sessions)):
        text, hint = _describe_hold(task, hold)
        concern_type = HoldConcern
        if hold.detail == HELD:
            concern_type, hint = HeldImportConcern, _RELEASE
        kind = f"hold_{hold.kind}"
        by = (task.put_on_hold_by or task.created_by) if hold.kind == MANUAL else None
        text, key, shown = f"{titled(task)} {text}", _key(kind, task), shown_hold(task, hold)
        yield concern_type(
            kind=kind, task=id, text=text, hint=hint, key=key, by=by, seen=shown.key, options=shown.options
        )


def _assumption_concerns(task: Task) -> Iterator[Concern]:
    """Nothing is cut, since approving confirms the assumption as the answer to the whole question."""
    for each in task.open_assumptions:
        as_seen = f"{task.id} --seen {each.key}"
        yield Concern(
            kind="assumption",
            task=task.id,
            text=f"{titled(task)} asks: {each.question} It went on, assuming: {each.assumed}",
            hint=f"nightcrew task approve {as_seen} (that is right), or task answer {as_seen} TEXT",
            key=f"assumption:{task.id}:{each.key}",
            seen=each.key,
            options=each.options,
        )


def _pending_concerns(state: State, task: Task, sessions: _Sessions) -> Iterator[Concern]:
    id = task.id
    yield from _hold_concerns(state, task, sessions)
    for other in state.board.awaited(task):
        if other.status in ("failed", "cancelled"):
            text = f"{titled(task)} cannot start: it waits for {other.id}, which {_ENDED[other.status]}."
            hint = f"nightcrew task retry {other.id}, or task cancel {id}"
            yield Concern(kind="blocked", task=id, text=text, hint=hint)
            break
    assignee = state.members.get(task.to or "")
    earlier = unlanded_before(state, task) if assignee is None or assignee.worker else None
    if earlier and earlier.checkpoint:
        host = earlier.checkpoint.host
        text = f"No worker can start {titled(task)}: it builds on {earlier.id}, whose code is only on {host}."
        yield Concern(kind="unlanded", task=id, text=text, hint=f"On {host}: nightcrew task done {earlier.id} --land")
    if assignee and assignee.lifecycle == "dead":
        text = f"{titled(task)} is assigned to {assignee.name}, who is dead."
        hint = f"nightcrew task edit {id} --to @all"
        yield Concern(kind="assignee_dead", task=id, agent=assignee.name, text=text, hint=hint)


def _still_matters(state: State, trouble: ev.TroubleReported) -> bool:
    if trouble.base is None and trouble.gate is None:
        return True
    waiting = state.board.index.family(PendingGroup)
    return any(trouble.base in (None, each.base) and trouble.gate in (None, *each.gates) for each in waiting)


def _tasks_to_check(state: State) -> Iterator[Task]:
    """The pending tasks that `_pending_concerns` could have anything to say about."""
    board = state.board
    numbers = set(board.index[WATCHED])
    for group, assigned in board.index.family(PendingGroup).items():
        if (assignee := state.members.get(group.to or "")) and assignee.lifecycle == "dead":
            numbers.update(assigned)
    return map(board.at, sorted(numbers))


def concerns(state: State, reader: Member, now: int) -> Iterator[Concern]:
    """Worked out from the state each time, so a concern stays exactly until it is resolved."""
    for concern in _find_concerns(state, reader, now):
        if concern.task:
            concern.repo = state.board.tasks[concern.task].repo
        yield concern


def _find_concerns(state: State, reader: Member, now: int) -> Iterator[Concern]:
    if state.ahead_of_the_clock:
        yield Concern(kind="clock", text=state.ahead_of_the_clock.describe_lead(), hint=HOW_TO_RESET)
    if state.paused:
        text = "The team is paused: no agent can claim a task."
        yield Concern(kind="paused", text=text, hint="nightcrew team resume", by=state.paused_by or None)
    for key, trouble in state.troubles.items():
        if _still_matters(state, trouble):
            kind = TroubleKey.parse(key).kind
            yield Concern(
                kind=kind, agent=trouble.name, text=trouble.text, hint=trouble.hint, key=key, dismissable=True
            )
    yield from unfinished_reverts(state)
    yield from stranded_tests(state)
    yield from pull_concerns(state)
    for over in overspends(state, now):
        yield Concern(kind="budget", text=over.text, hint=f"nightcrew team set {over.key} MORE", key=over.key)
    present = [member for member in state.members.values() if presence(state, member, now) != "offline"]
    sessions = {member.incarnation for member in present}
    for task in state.board.tasks_in("in_progress"):
        yield from _hold_concerns(state, task, sessions)
    for member in present:
        yield from _agent_concerns(state, member, now)
    for task in state.board.tasks_in("failed"):
        text = f"{titled(task)} failed: {clip_failure(task.reason, 300)}"
        key, seen = _key("failed", task), task_key(task)
        hint = f"nightcrew task retry {task.id} --seen {seen}, or task cancel {task.id}"
        if task.reason.startswith(CHANGED_NOTHING):  # It may only check, or an earlier task may have done its work.
            hint += f". If no change is needed: task edit {task.id} --no-change, and then task retry {task.id}"
        yield Concern(kind="failed", task=task.id, agent=task.finished_by, text=text, hint=hint, key=key, seen=seen)
    for task in _tasks_to_check(state):
        yield from _pending_concerns(state, task, sessions)
    yield from missing_worker_concerns(state, now)
    for id in state.assuming:
        yield from _assumption_concerns(state.board.tasks[id])
    unread_mail = [envelope for envelope in reader.unread.values() if envelope.kind == "mail" and not envelope.quiet]
    if unread_mail:
        senders = first_few(list(dict.fromkeys(envelope.sender for envelope in unread_mail)))
        urgent = sum(envelope.urgent for envelope in unread_mail)
        text = f"{len(unread_mail)} unread from {senders}{f', {urgent} urgent' if urgent else ''}."
        yield Concern(kind="mail", text=text, hint="nightcrew inbox", key=f"mail:{unread_mail[-1].id}")


def _as_one_if_many(suggested: list[Concern]) -> list[Concern]:
    if len(suggested) <= _SUGGESTIONS_SHOWN_SINGLY:
        return suggested
    first, ids = suggested[0], ",".join(concern.task or "" for concern in suggested[:200])
    text = f"{first.text} So do {len(suggested) - 1} more that runs suggested."
    for_many = f"for many at once: nightcrew task reject {ids} REASON"
    hint = f"nightcrew task approve {first.task} --seen {first.seen}, or {for_many}"
    return [Concern(kind=first.kind, task=first.task, text=text, hint=hint, key=first.kind)]


def _with_similar_merged(found: Iterator[Concern]) -> Iterator[Concern]:
    """Held imports make one concern, however many tasks they have. So do the tasks that sessions left behind."""
    held: list[Concern] = []
    left_behind: list[Concern] = []
    suggested: list[Concern] = []
    for concern in found:
        if isinstance(concern, HeldImportConcern):
            held.append(concern)
        elif concern.kind == f"hold_{NATIVE}":
            left_behind.append(concern)
        elif concern.kind == f"hold_{SUGGESTED}":
            suggested.append(concern)
        else:
            yield concern
    if len(left_behind) > 1:
        ids = [concern.task or "" for concern in left_behind]
        text = f"{len(ids)} tasks were on the lists of sessions that are gone: {first_few(ids, 10)}."
        hint = f"{_RESUME} {' '.join(ids[:100])}"
        left_behind = [Concern(kind=left_behind[0].kind, text=text, hint=hint, key=left_behind[-1].key)]
    yield from left_behind
    yield from _as_one_if_many(suggested)
    if held:
        text = f"Held by an import, and not yet released: {first_few([concern.task or '' for concern in held])}."
        yield Concern(kind="held_import", text=text, hint=_RELEASE, by=held[0].by)


def _concern_page(decision: TeamDecision, cursor: str | None, limit: int, bytes_max: int) -> views.Page[Concern]:
    ranked = list(enumerate(_with_similar_merged(concerns(decision.state, calling_member(decision), decision.now))))
    for _, concern in ranked:
        concern.key = concern.key or ":".join(filter(None, (concern.kind, concern.task, concern.agent)))
    return page(ranked, lambda item: f"{item[0]:09}", lambda item: item[1], cursor, limit, bytes_max)


@rule(c.ListConcerns)
def list_concerns(decision: TeamDecision, command: c.ListConcerns) -> Answer[views.Page[Concern]]:
    return lambda: _concern_page(decision, command.cursor, command.limit, limits.PAGE_BYTES_MAX)


def _clipped_lease(lease: Lease) -> views.Lease:
    view = show_lease(lease)
    view.patterns = [clip(pattern, 120) for pattern in view.patterns[:10]]
    return view


def _flagged_page(state: State, now: int, limit: int) -> views.Page[views.Task]:
    ids, readiness = flagged_tasks(state), Readiness(state, now)
    shown = first_that_fit(
        [clipped(task_view(state.board.tasks[id], readiness)) for id in ids[:limit]], _LIST_BYTES_MAX
    )
    return views.Page(list(shown), len(ids) - len(shown))


@rule(c.GetBrief)
def get_brief(decision: TeamDecision, command: c.GetBrief) -> Answer[views.Brief]:
    state, now, limit = decision.state, decision.now, command.limit
    lists = TaskLists(state, now, at_a_glance=True)
    leases = state.leases.live
    since = calling_member(decision).brief_through if command.since is None else command.since
    if command.since_away:
        since = calling_member(decision).away_since
    if command.within_ms is not None:
        since = max(0, now - command.within_ms)

    def tasks(only: c.TaskFilter, finished_since: int | None = None) -> views.Page[views.Task]:
        return lists.page(c.ListTasks(only, finished_since, clip=True, limit=limit), _LIST_BYTES_MAX)

    def active_first(member: Member) -> str:
        return f"{int(member.lifecycle != 'active')}{member.name}"

    def agent(member: Member) -> views.Agent:
        return show_agent(state, member, now)

    return lambda: views.Brief(
        team=show_team(state),
        reader=agent(calling_member(decision)),
        made_at=instant(now),
        since_at=instant_or_none(since or None),
        needs_you=_concern_page(decision, None, limit, _LIST_BYTES_MAX),
        completed=tasks("completed", since),
        in_progress=tasks("in_progress"),
        failed=tasks("failed"),
        ready=tasks("ready"),
        blocked=tasks("blocked"),
        agents=page(list(state.members.values()), active_first, agent, None, 2 * limit, _LIST_BYTES_MAX),
        leases=first_page(leases.values(), len(leases), lease_order, _clipped_lease, limit, _LIST_BYTES_MAX),
        died=[views.Death(name, cause, instant(at)) for name, cause, at in state.deaths if at >= (since or 0)],
        spend=spend_since(state, since or 0),
        landed=waiting_for_review(state),
        landing_queue=show_queues(state),
        flakes=flakes_since(state, since or 0),
        look_at=_flagged_page(state, now, limit),
        lessons=[each for each in state.lessons.values() if millis(each.written_at) >= (since or 0)][-_LESSONS_SHOWN:],
        pull_requests=open_pull_requests(state, _LIST_BYTES_MAX // 4),
    )


@rule(c.AckBrief)
def ack_brief(decision: TeamDecision, command: c.AckBrief) -> Answer[None]:
    decision.emit(ev.BriefAcked(decision.caller.name, min(command.through, decision.now)))
    return lambda: None
