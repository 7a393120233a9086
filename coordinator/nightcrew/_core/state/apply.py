"""Fold a team's events into its state. Nothing here decides: an event says what happened, and it is done."""

from msgspec import UNSET
from msgspec.structs import asdict, replace

from nightcrew._core.state.apply_queue import leave_queue
from nightcrew._core.state.apply_work import end_landing_turn, needs_another_run, withdraw_submission
from nightcrew._core.state.assumptions import record_assumptions
from nightcrew._core.state.authors import is_by_an_owner, record_authors
from nightcrew._core.state.generations import record_generation
from nightcrew._core.state.give_ups import record_give_ups
from nightcrew._core.state.holds import QUESTION
from nightcrew._core.state.keys import record_keys
from nightcrew._core.state.stop_reasons import awaited_by_release, record_stop_reasons
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Claim, Envelope, Member, State, fold
from nightcrew._protocol import events as ev, names, native
from nightcrew._protocol.times import instant
from nightcrew._protocol.views import Note
from nightcrew._protocol.workers.landing_queue import GATES_AT_ONCE


def apply(state: State, event: ev.Event, at: int, record: ev.Record) -> None:
    state.board.tasks.begin_fold()
    fold.table[type(event)](state, event, at)
    record_authors(state, event, record.actor, at)
    record_generation(state, event, record)
    record_give_ups(state, event)
    record_keys(state, event, at)
    record_assumptions(state, event)
    record_stop_reasons(state, event)
    state.board.end_fold()


def acted(state: State, name: str, at: int) -> None:
    """A logged command is a sign of life, and of progress, from whoever sent it."""
    if member := state.members.get(name):
        member.last_seen = member.progress_at = at


def apply_sign_of_life(state: State, sign: ev.SignOfLife) -> None:
    """Signs of life may be read back late and out of order, so a sign that no longer fits the state is ignored."""
    if isinstance(sign, ev.Renewed):
        lease = state.leases.live.get(sign.id)
        if lease and lease.expires_at is not None:
            state.leases.set_deadline(lease, sign.expires_at, sign.ttl_ms)
        return
    if isinstance(sign, ev.StillQueued):
        if repo_and_base := state.queue_of(sign.task):
            state.queues[repo_and_base].entries[sign.task].heard_at = sign.at
        return
    member = state.members.get(sign.name)
    if member and member.incarnation == sign.incarnation:
        member.last_seen = max(member.last_seen or 0, sign.at)
        member.progress_at = max(member.progress_at, sign.progress_at or 0)
        if sign.activity:
            member.activity, member.limited_until = sign.activity, sign.limited_until
        member.reach = sign.reach or member.reach
        member.duty = sign.duty or member.duty


# Roster


@fold(ev.PersonEnrolled)
def _person_enrolled(state: State, event: ev.PersonEnrolled, at: int) -> None:
    state.members[event.name] = Member(event.name, names.PERSON)


@fold(ev.AgentJoined)
def _agent_joined(state: State, event: ev.AgentJoined, at: int) -> None:
    member = state.members.setdefault(event.name, Member(event.name, event.runtime))
    state.renamed.pop(event.name, None)
    member.away_since = member.ended_at or member.last_seen
    member.incarnation, member.host, member.runtime = event.incarnation, event.host, event.runtime
    member.roles, member.repos = event.roles, event.works_in
    member.lifecycle, member.logged_presence = "active", "alive"
    member.rally = member.reminded_through = 0
    member.duty = member.reach = member.activity = member.limited_until = None
    member.revived_at = member.shutdown_by = member.ended_at = None
    member.last_seen = member.progress_at = member.free_since = at


@fold(ev.AgentLeft)
def _agent_left(state: State, event: ev.AgentLeft, at: int) -> None:
    member = state.members[event.name]
    member.lifecycle, member.ended_at = "left", at
    member.shutdown_by = member.incarnation = None


@fold(ev.AgentDied)
def _agent_died(state: State, event: ev.AgentDied, at: int) -> None:
    member = state.members[event.name]
    member.lifecycle, member.ended_at = "dead", at
    member.shutdown_by = None
    member.marked, member.cause, member.last_seen = event.marked, event.cause, event.last_seen
    state.deaths.append((event.name, event.cause, at))


@fold(ev.AgentRevived)
def _agent_revived(state: State, event: ev.AgentRevived, at: int) -> None:
    member = state.members[event.name]
    member.lifecycle, member.revived_at = "active", at
    member.marked = False
    member.ended_at = None
    member.logged_presence = "unknown"


@fold(ev.PresenceChanged)
def _presence_changed(state: State, event: ev.PresenceChanged, at: int) -> None:
    member = state.members[event.name]
    member.logged_presence = event.presence
    member.last_seen = max(member.last_seen or 0, event.last_seen or 0) or None


@fold(ev.AgentRenamed)
def _agent_renamed(state: State, event: ev.AgentRenamed, at: int) -> None:
    old, new = event.name, event.to
    member = state.members.pop(old)
    if earlier := state.members.get(new):  # Mail that waited for the name goes to whoever takes it.
        awaited = {id: envelope for id, envelope in earlier.unread.items() if not envelope.sender_notified}
        both = earlier.unread | member.unread | awaited  # One message may have gone to both names.
        for id in sorted(both, key=names.message_place):
            member.remove_unread(id)
            member.receive(both[id])
        member.owes_ack |= earlier.owes_ack
    member.name = new
    state.members[new] = member
    state.renamed = {name: new if now == old else now for name, now in state.renamed.items() if name != new}
    state.renamed[old] = new
    if state.lead == old:
        state.lead = new
    state.leases.rename(old, new)
    state.board.rename(old, new)


@fold(ev.Reminded)
def _reminded(state: State, event: ev.Reminded, at: int) -> None:
    member = state.members[event.name]
    for id in event.tasks:
        member.claims[id].reminded = True
    if event.as_lead:
        member.reminded_through = len(state.board.tasks)


@fold(ev.RolesSet)
def _roles_set(state: State, event: ev.RolesSet, at: int) -> None:
    state.members[event.name].roles = event.roles


@fold(ev.ShutdownRequested)
def _shutdown_requested(state: State, event: ev.ShutdownRequested, at: int) -> None:
    state.members[event.name].shutdown_by = event.by


@fold(ev.ShutdownAnswered)
def _shutdown_answered(state: State, event: ev.ShutdownAnswered, at: int) -> None:
    state.members[event.name].shutdown_by = None


@fold(ev.LeadSet)
def _lead_set(state: State, event: ev.LeadSet, at: int) -> None:
    state.lead = event.name


@fold(ev.PauseSet)
def _pause_set(state: State, event: ev.PauseSet, at: int) -> None:
    state.paused, state.paused_by = event.paused, event.by
    for member in state.members.values():
        member.free_since = at


@fold(ev.SettingChanged)
def _setting_changed(state: State, event: ev.SettingChanged, at: int) -> None:
    if event.key.startswith(GATES_AT_ONCE):
        state.settings.gates_at_once.pop(event.key, None)
        if event.value:
            state.settings.gates_at_once[event.key] = int(event.value)
    elif not event.key.startswith("budget_"):
        setattr(state.settings, event.key, event.value)
    elif event.value is None:
        state.settings.budgets.pop(event.key, None)
    else:
        state.settings.budgets[event.key] = event.value
    if event.key in ("stale_after", "offline_after"):
        state.listening_since = at  # Nobody has had the chance to beat at the new rate.


@fold(ev.TeamRestored)
def _team_restored(state: State, event: ev.TeamRestored, at: int) -> None:
    for member in state.members.values():
        if not member.is_person:
            member.incarnation, member.logged_presence = None, "offline"


@fold(ev.BriefAcked)
def _brief_acked(state: State, event: ev.BriefAcked, at: int) -> None:
    state.members[event.name].brief_through = event.through


# Mail


@fold(ev.MessageSent)
def _message_sent(state: State, event: ev.MessageSent, at: int) -> None:
    if event.kind == native.MESSAGE_KIND:
        return
    sender = state.members.get(event.sender)
    if sender and event.rally:
        sender.rally, sender.rallied_at, sender.answering = event.rally, at, False
    for name in event.to + event.cc:
        member = state.members[name]
        if sender and event.kind == "mail" and (event.rally or sender.is_person):
            member.rally, member.rallied_at = event.rally, at
        if sender and event.kind == "mail" and not sender.is_person:
            member.answering = True
        needs_no_notice = event.kind != "mail" or name == event.sender or name in event.known_dead
        envelope = Envelope(
            id=event.id,
            sender=event.sender,
            kind=event.kind,
            urgent=event.urgent,
            quiet=event.quiet,
            sent_at=at,
            task=event.task,
            sender_notified=needs_no_notice,
            wakes=not (event.quiet or event.braked),
        )
        member.receive(envelope)
        if event.ack:
            member.owes_ack.add(event.id)


@fold(ev.RallyEnded)
def _rally_ended(state: State, event: ev.RallyEnded, at: int) -> None:
    state.members[event.name].rally = 0


@fold(ev.MailRead)
def _mail_read(state: State, event: ev.MailRead, at: int) -> None:
    for id in event.ids:
        state.members[event.name].remove_unread(id)


@fold(ev.MailAcked)
def _mail_acked(state: State, event: ev.MailAcked, at: int) -> None:
    state.members[event.name].remove_unread(event.id)
    state.members[event.name].owes_ack.discard(event.id)


@fold(ev.MailWithdrawn)
def _mail_withdrawn(state: State, event: ev.MailWithdrawn, at: int) -> None:
    state.members[event.name].remove_unread(event.id)


@fold(ev.SendersTold)
def _senders_told(state: State, event: ev.SendersTold, at: int) -> None:
    member = state.members[event.name]
    member.unnotified = 0
    for envelope in member.unread.values():
        envelope.sender_notified = True


# File leases


@fold(ev.LeaseTaken)
def _lease_taken(state: State, event: ev.LeaseTaken, at: int) -> None:
    state.leases.add(event.lease, at)
    state.members[event.lease.holder].rally = 0


@fold(ev.LeaseNarrowed)
def _lease_narrowed(state: State, event: ev.LeaseNarrowed, at: int) -> None:
    grant, dropped = state.leases.live[event.id].grant, set(event.dropped)
    state.leases.amend(replace(grant, patterns=tuple(p for p in grant.patterns if p not in dropped)))


@fold(ev.LeasesEnded)
def _leases_ended(state: State, event: ev.LeasesEnded, at: int) -> None:
    for id in event.ids:
        state.leases.remove(id)


# Tasks


@fold(ev.TaskAdded)
def _task_added(state: State, event: ev.TaskAdded, at: int) -> None:
    fields = asdict(event)
    state.board.add(Task(id=fields.pop("task"), created_by=fields.pop("by"), created_at=at, **fields))
    task = state.board.tasks[event.task]
    task.declared_files, task.start_set_at = event.files, at if event.not_before else 0


@fold(ev.TaskEdited)
def _task_edited(state: State, event: ev.TaskEdited, at: int) -> None:
    task = state.board.tasks[event.task]
    edges_change = event.after is not UNSET or event.parent is not UNSET
    if edges_change:
        state.board.unlink(task)
    for key, value in asdict(event).items():
        if key != "task" and value is not UNSET:
            setattr(task, key, value)
    if edges_change:
        state.board.link(task)
    if event.not_before is not UNSET:
        task.start_set_at = at
    if event.files is not UNSET and not task.holder:  # Under a claim, only `WantFiles` changes the files.
        task.declared_files = event.files
    if event.title is not UNSET or event.body is not UNSET:
        needs_another_run(task)
    elif event.base is not UNSET:
        withdraw_submission(task)


@fold(ev.TaskNoted)
def _task_noted(state: State, event: ev.TaskNoted, at: int) -> None:
    task = state.board.tasks[event.task]
    if not task.stub:
        task.notes += (Note(event.by, event.text, instant(at), is_by_an_owner(state, event)),)


@fold(ev.TaskClaimed)
def _task_claimed(state: State, event: ev.TaskClaimed, at: int) -> None:
    task = state.board.tasks[event.task]
    task.holder, task.epoch, task.claimed_at = event.name, event.epoch, at
    if not task.is_submitted:  # Whoever reviews or lands that work does not become its author.
        task.runtime = event.runtime
    task.gave_up = task.sent_back = False
    if not (task.landing or (task.checkpoint and task.checkpoint.finished)):
        task.summary = ""
    state.members[event.name].claims[task.id] = Claim(is_review=task.awaits_review and state.members[event.name].worker)
    state.members[event.name].rally = 0
    state.board.move(task, event)
    if event.lease:
        state.leases.add(event.lease, at)


def _end_claim(state: State, id: str, event: ev.Event, at: int) -> Task:
    """End any claim on the task, and give it the status that `event` leads to."""
    task = state.board.tasks[id]
    if task.holder:
        del state.members[task.holder].claims[id]
        state.members[task.holder].free_since = task.waiting_since = at
        task.past_holders = tuple(dict.fromkeys((*task.past_holders, task.holder)))
        task.holder = None
        end_landing_turn(state, id)
        leave_queue(state, id, at)
    state.board.move(task, event)
    return task


@fold(ev.TaskCompleted)
def _task_completed(state: State, event: ev.TaskCompleted, at: int) -> None:
    task = _end_claim(state, event.task, event, at)
    task.finished_at, task.finished_by = at, event.name
    task.summary, task.touched = event.summary, event.touched
    task.reason = task.conversation = ""
    if task.left_tests and not task.recorded:  # What has not landed of its work is on the tests' branch.
        task.checkpoint = None
    if finisher := state.members.get(event.name):
        finisher.rally = 0


@fold(ev.TaskStalled)
def _task_stalled(state: State, event: ev.TaskStalled, at: int) -> None:
    state.members[event.name].claims[event.task].stalled = True


@fold(ev.TaskReleased)
@fold(ev.TaskReclaimed)
def _task_given_back(state: State, event: ev.TaskReleased | ev.TaskReclaimed, at: int) -> None:
    task = _end_claim(state, event.task, event, at)
    if isinstance(event, ev.TaskReleased):
        task.stopped_for = awaited_by_release(task, event)
    task.attempts, task.reason, task.claimed_at = event.attempts, event.reason, None


@fold(ev.TaskFailed)
def _task_failed(state: State, event: ev.TaskFailed, at: int) -> None:
    task = _end_claim(state, event.task, event, at)
    task.attempts, task.reason = event.attempts, event.reason
    task.finished_at, task.finished_by = at, event.name


@fold(ev.TaskCancelled)
def _task_cancelled(state: State, event: ev.TaskCancelled, at: int) -> None:
    task = _end_claim(state, event.task, event, at)
    task.reason, task.finished_at, task.finished_by = event.reason, at, event.by


@fold(ev.TaskRetried)
def _task_retried(state: State, event: ev.TaskRetried, at: int) -> None:
    task = _end_claim(state, event.task, event, at)
    task.attempts, task.rejections, task.sent_back = event.attempts, 0, False
    needs_another_run(task)
    task.finished_at = task.finished_by = task.claimed_at = None


@fold(ev.HoldPlaced)
def _hold_placed(state: State, event: ev.HoldPlaced, at: int) -> None:
    task = state.board.tasks[event.task]
    task.holds = (*(hold for hold in task.holds if hold.kind != event.hold.kind), event.hold)
    task.put_on_hold_by = event.by or task.put_on_hold_by
    if event.hold.kind == QUESTION:
        task.questions_asked += 1
        task.options = event.options


@fold(ev.HoldLifted)
def _hold_lifted(state: State, event: ev.HoldLifted, at: int) -> None:
    task = state.board.tasks[event.task]
    task.holds = tuple(hold for hold in task.holds if hold.kind != event.kind)
    task.waiting_since = at
