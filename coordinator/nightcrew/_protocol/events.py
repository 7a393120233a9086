"""The stored format, which is for ever: what a log entry holds.

An event records an outcome, never a request, so folding a log consults no default, limit or pattern rule. A field
that is left out has the default written here, which therefore can never change. Tags are spelt out so that renaming
a class cannot alter them. docs/internals/format.md describes all this for readers of the log.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType, field

from nightcrew._protocol.plans import Planned
from nightcrew._protocol.task_definition import Needs, TaskOptionEdits, TaskOptions
from nightcrew._protocol.views import (
    Checkpoint,
    Duty,
    Hold,
    IssueLink,
    Landing,
    LeftTests,
    Note,
    PullRequest,
    Repair,
    Revision,
    SubmittedWork,
    Verdict,
)
from nightcrew._protocol.wire import NULL
from nightcrew._protocol.workers.submissions import ReviewPolicy

FORMAT_VERSION = 1


class Event(Struct, tag_field="type", omit_defaults=True, forbid_unknown_fields=True):
    pass


# Roster


class PersonEnrolled(Event, tag="person_enrolled"):
    name: str


class AgentJoined(Event, tag="agent_joined"):
    name: str
    incarnation: str
    host: str
    runtime: str
    roles: tuple[str, ...] = ()
    works_in: tuple[str, ...] = ()


class AgentLeft(Event, tag="agent_left"):
    name: str


class AgentDied(Event, tag="agent_died"):
    name: str
    cause: str
    last_seen: int | None = None
    marked: bool = False  # The lead or a person declared the death, so only `revive` undoes it.


class AgentRevived(Event, tag="agent_revived"):
    name: str


class PresenceChanged(Event, tag="presence_changed"):
    name: str
    presence: str
    last_seen: int | None = None


class AgentRenamed(Event, tag="agent_renamed"):
    name: str
    to: str


class Reminded(Event, tag="reminded"):
    name: str
    tasks: tuple[str, ...] = ()
    as_lead: bool = False


class RolesSet(Event, tag="roles_set"):
    name: str
    roles: tuple[str, ...]


class ShutdownRequested(Event, tag="shutdown_requested"):
    name: str
    by: str
    reason: str = ""


class ShutdownAnswered(Event, tag="shutdown_answered"):
    name: str
    approved: bool
    reason: str = ""


class LeadSet(Event, tag="lead_set"):
    name: str


class PauseSet(Event, tag="pause_set"):
    paused: bool
    by: str = ""


class SettingChanged(Event, tag="setting_changed"):
    key: str
    value: bool | int | float | None


class RepoHostsSet(Event, tag="repo_hosts_set"):
    """These replace the destinations that the team allows to a repository's sandboxes, beside those in its file."""

    repo: str
    hosts: tuple[str, ...]


class TeamRestored(Event, tag="team_restored"):
    """Every agent's session has ended, and its name is free to be joined again."""

    backup_at: int


class ClockSetBack(Event, tag="clock_set_back"):
    """The log's time had run ahead. This event's entry is the only kind that is earlier than the one before it."""

    by_ms: int


class BriefAcked(Event, tag="brief_acked"):
    name: str
    through: int


# Mail


class MessageSent(Event, tag="message_sent"):
    id: str
    sender: str = field(name="from")
    to: tuple[str, ...]
    body: str
    thread: str
    subject: str = ""
    cc: tuple[str, ...] = ()
    reply_to: str | None = None
    kind: str = "mail"
    ack: bool = False
    urgent: bool = False
    quiet: bool = False
    task: str | None = None
    known_dead: tuple[str, ...] = ()  # recipients whose death the sender already knew of
    rally: int = 0  # its place in a run of mail between agents with no work done
    braked: bool = False  # that run is too long, so this wakes nobody


class RallyEnded(Event, tag="rally_ended"):
    name: str


class MailRead(Event, tag="mail_read"):
    name: str
    ids: tuple[str, ...]


class MailAcked(Event, tag="mail_acked"):
    name: str
    id: str
    thread: str


class MailWithdrawn(Event, tag="mail_withdrawn"):
    name: str
    id: str


class SendersTold(Event, tag="senders_told"):
    """Everyone with mail unread in this inbox now knows that its owner is gone."""

    name: str


# File leases


class Grant(Struct, omit_defaults=True, forbid_unknown_fields=True, frozen=True):
    id: str
    holder: str
    repo: str
    patterns: tuple[str, ...]
    until: str  # deadline, task or turn
    shared: bool = False
    ttl_ms: int | None = None
    task: str | None = None
    reason: str = ""


class LeaseTaken(Event, tag="lease_taken"):
    lease: Grant


class LeaseNarrowed(Event, tag="lease_narrowed"):
    id: str
    name: str
    dropped: tuple[str, ...]


class LeasesEnded(Event, tag="leases_ended"):
    ids: tuple[str, ...]
    name: str  # their holder
    why: str  # released, expired, broken, task_ended, turn_ended or holder_gone


# Tasks


class _OptionsAndSource(TaskOptions, kw_only=True):
    """The last fields of `TaskAdded`. Only a plan or a mirrored list sets those below."""

    container: bool = False
    source: str | None = None
    source_digest: str = ""


class _OptionAndSourceEdits(TaskOptionEdits, kw_only=True):
    """The last fields of `TaskEdited`."""

    container: bool | UnsetType = UNSET
    source_digest: str | UnsetType = UNSET


class TaskAdded(Event, _OptionsAndSource, tag="task_added"):
    task: str
    uid: str
    by: str
    title: str
    priority: int
    body: str = ""
    repo: str | None = None
    base: str | None = None
    after: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    to: str | None = None
    needs: Needs = Needs()
    not_before: int | None = None
    parent: str | None = None
    holds: tuple[Hold, ...] = ()
    gates: tuple[str, ...] = ()


class TaskEdited(Event, _OptionAndSourceEdits, tag="task_edited"):
    """Holds the fields that changed, and no others."""

    task: str
    title: str | UnsetType = UNSET
    priority: int | UnsetType = UNSET
    body: str | UnsetType = UNSET
    repo: str | UnsetType | None = UNSET
    base: str | UnsetType | None = UNSET
    after: tuple[str, ...] | UnsetType = UNSET
    files: tuple[str, ...] | UnsetType = UNSET
    to: str | UnsetType | None = UNSET
    needs: Needs | UnsetType = UNSET
    not_before: int | UnsetType | None = UNSET
    parent: str | UnsetType | None = UNSET
    gates: tuple[str, ...] | UnsetType = UNSET


class TaskNoted(Event, tag="task_noted"):
    task: str
    by: str
    text: str
    by_maintainer: bool = False  # `by` is an account with write access on the forge


class TaskClaimed(Event, tag="task_claimed"):
    task: str
    name: str
    runtime: str
    epoch: int
    lease: Grant | None = None


class TaskCompleted(Event, tag="task_completed"):
    task: str
    name: str
    summary: str = ""
    touched: tuple[str, ...] = ()


class TaskReleased(Event, tag="task_released"):
    """The holder gave the task back. `attempts` is the task's new total, as in the next two events."""

    task: str
    name: str
    attempts: int
    reason: str = ""


class TaskReclaimed(Event, tag="task_reclaimed"):
    """The task was taken from its holder, because the holder was gone, or by the lead or a person."""

    task: str
    name: str
    attempts: int
    reason: str


class TaskFailed(Event, tag="task_failed"):
    task: str
    name: str
    attempts: int
    reason: str


class TaskStalled(Event, tag="task_stalled"):
    """The task's holder has made no progress for too long, and the lead has been told."""

    task: str
    name: str


class TaskCancelled(Event, tag="task_cancelled"):
    task: str
    by: str
    reason: str = ""


class TaskRetried(Event, tag="task_retried"):
    task: str
    attempts: int


class HoldPlaced(Event, tag="hold_placed"):
    task: str
    hold: Hold
    by: str = ""  # who placed it, if the hold was set by hand
    options: tuple[str, ...] = ()  # the answers that a question offers


class HoldLifted(Event, tag="hold_lifted"):
    task: str
    kind: str


class TaskMirrored(Event, tag="task_mirrored"):
    task: str
    name: str


# Unattended work


class PlanProposed(Event, tag="plan_proposed"):
    task: str
    name: str
    plan: str


class TaskApproved(Event, tag="task_approved"):
    task: str
    by: str
    what: str  # the kind of hold
    blob: str = ""


class TaskRejected(Event, tag="task_rejected"):
    task: str
    by: str
    what: str


class AssumptionMade(Event, tag="assumption_made"):
    """A question that does not stop its task. `options` are the answers that it offers besides the assumed one."""

    task: str
    by: str
    key: str
    question: str
    assumed: str
    options: tuple[str, ...] = ()
    replaces: str = ""  # the key of an open assumption on the same question


class AssumptionAnswered(Event, tag="assumption_answered"):
    """The question has just been noted, and the answer is noted next."""

    task: str
    key: str
    by: str
    answer: str
    differs: bool = False
    by_maintainer: bool = False


class AssumptionRevised(Event, tag="assumption_revised"):
    """The task `revision` is to follow an answer that came too late for this task."""

    task: str
    key: str
    revision: str


class TaskHostsDecided(Event, tag="task_hosts_decided"):
    """Whether the task's sandbox may reach these destinations."""

    task: str
    hosts: tuple[str, ...]
    allowed: bool


class TaskSecretsFound(Event, tag="task_secrets_found"):
    """The fingerprints of the findings that the task's hold asks about."""

    task: str
    fingerprints: tuple[str, ...]


class TaskSecretsPassed(Event, tag="task_secrets_passed"):
    """A person has called these findings false alarms."""

    task: str
    by: str
    fingerprints: tuple[str, ...]


class TaskSummarized(Event, tag="task_summarized"):
    """What a worker's run says of its own work. The worker, not the run, ends the claim."""

    task: str
    name: str
    summary: str
    gave_up: bool = False


class ClaimEdited(Event, tag="claim_edited"):
    """An interactive holder has begun to edit its checkout for this task."""

    task: str
    name: str


class StoppedByLease(Event, tag="stopped_by_lease"):
    task: str
    name: str


class TaskCheckpointed(Event, tag="task_checkpointed"):
    task: str
    name: str
    checkpoint: Checkpoint


class RunRecorded(Event, tag="run_recorded"):
    task: str
    name: str
    runtime: str
    outcome: str
    duration_ms: int
    tokens: int | None = None
    usd: float | None = None


class LandingTurnTaken(Event, tag="landing_turn_taken"):
    """The turn lasts until a `LandingTurnEnded`, or until the task's claim ends."""

    task: str
    name: str
    repo: str
    base: str


class LandingTurnEnded(Event, tag="landing_turn_ended"):
    task: str


class QueueJoined(Event, tag="queue_joined"):
    """The entry lasts until a `QueueLeft`, until its commit has landed, or until the task's claim ends."""

    task: str
    name: str
    repo: str
    base: str


class QueueStageReached(Event, tag="queue_stage_reached"):
    task: str
    stage: str
    footing: str = ""
    commit: str = ""
    source: str = ""


class QueueLeft(Event, tag="queue_left"):
    task: str
    lapsed: bool = False


class GateFlaked(Event, tag="gate_flaked"):
    gate: str
    name: str
    task: str | None = None


class LandingLogged(Event, tag="landing_logged"):
    task: str
    name: str
    epoch: int
    landing: Landing


class LandingSettled(Event, tag="landing_settled"):
    task: str
    commit: str
    landed: bool


class TestsLeft(Event, tag="tests_left"):
    task: str
    name: str
    tests: LeftTests


class TestsLanded(Event, tag="tests_landed"):
    """The tests that `task` left are on the landed branch."""

    task: str
    landed_with: str


class TestsGivenUp(Event, tag="tests_given_up"):
    task: str
    by: str


class TroubleReported(Event, tag="trouble_reported"):
    key: str
    name: str
    text: str
    hint: str
    base: str | None = None
    gate: str | None = None


class TroubleCleared(Event, tag="trouble_cleared"):
    key: str


# From finished work to the landing queue


class PolicyDeclared(Event, tag="policy_declared"):
    """The [review] table of a base, or that it has none now. No base means the repository's default branch."""

    repo: str
    base: str | None = None
    policy: ReviewPolicy | None = None


class WorkSubmitted(Event, tag="work_submitted"):
    task: str
    submitted: SubmittedWork


class FlagsApproved(Event, tag="flags_approved"):
    task: str
    by: str
    keys: tuple[str, ...]


class VerdictProposed(Event, tag="verdict_proposed"):
    """What a reviewer's run says. It counts once a `VerdictGiven` repeats it, when that run has ended well."""

    task: str
    name: str
    approves: bool
    text: str = ""


class VerdictGiven(Event, tag="verdict_given"):
    task: str
    verdict: Verdict
    sent_back: bool = False  # The work is to be mended by another run.


class RuntimeGaveUp(Event, tag="runtime_gave_up"):
    """No worker of that runtime takes the task again until something about it changes."""

    task: str
    runtime: str


# What carries over to later runs


class LessonLeft(Event, tag="lesson_left"):
    id: int
    repo: str
    task: str
    by: str
    text: str


class LessonDropped(Event, tag="lesson_dropped"):
    id: int
    by: str


class ConversationAttached(Event, tag="conversation_attached"):
    task: str
    by: str
    text: str


# Reviewing and reopening


class ReviewOpened(Event, tag="review_opened"):
    by: str
    branch: str
    frozen: str
    tasks: tuple[str, ...]


class TaskMerged(Event, tag="task_merged"):
    task: str


class RepairWanted(Event, tag="repair_wanted"):
    task: str
    repair: Repair


class TextRestored(Event, tag="text_restored"):
    """This changes nothing unless the task's text had been dropped from memory."""

    task: str
    body: str
    plan: str = ""
    notes: tuple[Note, ...] = ()


class TaskReopened(Event, tag="task_reopened"):
    task: str
    by: str
    reason: str


class WorkDiscarded(Event, tag="work_discarded"):
    """An unfinished task was begun on work that has been reopened, so its next claim starts afresh."""

    task: str
    reason: str


class RevisionWanted(Event, tag="revision_wanted"):
    """The task that has just been added is a revision."""

    task: str
    revision: Revision
    by_maintainer: bool = False


# Forges


class IssueTaken(Event, tag="issue_taken"):
    """The task's title and body are now the issue's, which `author` wrote."""

    task: str
    repo: str
    issue: IssueLink
    author: str
    by_maintainer: bool = False
    by_label: bool = False
    in_doubt: bool = False  # The task is held, as a stranger may have edited that text unseen.


class IssueWithdrawn(Event, tag="issue_withdrawn"):
    """The task is cancelled for its issue's sake, and comes back if the issue does."""

    task: str
    repo: str
    key: str
    why: str


class CommentTaken(Event, tag="comment_taken"):
    task: str
    key: str


class PullRequestRecorded(Event, tag="pull_request_recorded"):
    pull: PullRequest


class FeedbackTaken(Event, tag="feedback_taken"):
    repo: str
    branch: str
    keys: tuple[str, ...]
    head: str
    revisions: tuple[str, ...] = ()
    held: bool = False  # The pull request has had all its rounds.


class CommitsWanted(Event, tag="commits_wanted"):
    """The task is to land what people added to the pull request, up to its commit `head`."""

    task: str
    repo: str
    branch: str
    head: str


class PostSent(Event, tag="post_sent"):
    repo: str
    kind: str
    key: str
    task: str | None = None


class ForgeTurnTaken(Event, tag="forge_turn_taken"):
    repo: str
    name: str


class ForgeTurnEnded(Event, tag="forge_turn_ended"):
    repo: str


# Plans


class PlanStaged(Event, tag="plan_staged"):
    """One page of a plan has arrived. It makes no task yet."""

    plan: str
    by: str
    tasks: tuple[Planned, ...]
    repo: str | None = None


class PlanForgotten(Event, tag="plan_forgotten"):
    plan: str


class PlanAccepted(Event, tag="plan_accepted"):
    """The events of its tasks follow, up to a `plan_imported`, with no other command between."""

    plan: str
    hold: str | None = None


class PlanUnfolded(Event, tag="plan_unfolded"):
    """Part of an accepted plan has been put on the board. `steps` is the progress so far."""

    steps: int


class PlanImported(Event, tag="plan_imported"):
    added: int


class PlanRequested(Event, tag="plan_requested"):
    """The task that has just been added is a planning task. With no `document`, its body is a goal."""

    task: str
    origin: str
    document: str = ""
    hold: bool = False


class PlanDrafted(Event, tag="plan_drafted"):
    """A planning task's run has handed in this text, which is not checked yet."""

    task: str
    name: str
    text: str


class TasksProposed(Event, tag="tasks_proposed"):
    """These are the tasks that the `plan_proposed` before this event describes."""

    task: str
    tasks: tuple[Planned, ...]
    toml: str
    board_digest: str


class ProposalAccepted(Event, tag="proposal_accepted"):
    """Like `plan_accepted`, for the tasks that a planning task proposed."""

    task: str
    by: str
    hold: str | None = None


class ScheduleSet(Event, tag="schedule_set"):
    schedule: str
    plan: str
    every_ms: int
    next_at: int


class ScheduleFired(Event, tag="schedule_fired"):
    """The schedule's plan is accepted once more."""

    schedule: str
    run: int
    next_at: int


class ScheduleEnded(Event, tag="schedule_ended"):
    schedule: str


# The hub's own log


class TeamCreated(Event, tag="team_created"):
    name: str
    uid: str


class TeamDeleted(Event, tag="team_deleted"):
    name: str


class HostAdded(Event, tag="host_added"):
    name: str
    person: str
    nkey: str
    teams: tuple[str, ...] | None = None  # None is every team, present and future
    invitation: str | None = None  # the key of the invitation that the host used


class HostInvited(Event, tag="host_invited"):
    name: str
    person: str
    nkey: str  # the invitation's own public key
    by: str  # a host
    expires_at: int
    teams: tuple[str, ...] | None = None


class InvitationWithdrawn(Event, tag="invitation_withdrawn"):
    nkey: str


class HostRevoked(Event, tag="host_revoked"):
    name: str


# Entries


class Record(Struct, omit_defaults=True):
    """One command that took effect. `digest` tells a retry from another command that reuses its id."""

    id: str
    actor: str
    host: str
    op: str
    digest: str
    events: Raw
    result: Raw = NULL


class Entry(Struct):
    v: int
    writer: str  # unique to one append, so that a coordinator can tell whether the entry is its own
    at: int
    commands: list[Record]


class UnreadableLog(Exception):
    """The log holds something that this release cannot fold. Skipping it would give a wrong state."""


class _Versioned(Struct):
    v: int


_entries = msgspec.json.Decoder(Entry)
_ANY_EVENT: Any = reduce(or_, Event.__subclasses__())
_events = msgspec.json.Decoder(list[_ANY_EVENT])
decode_event: Callable[[bytes], Event] = msgspec.json.Decoder(_ANY_EVENT).decode


def decode_entry(data: bytes, seq: int) -> Entry:
    try:
        version = msgspec.json.decode(data, type=_Versioned).v
        if version > FORMAT_VERSION:
            raise UnreadableLog(
                f"Entry {seq} has format version {version}, and this nightcrew reads up to {FORMAT_VERSION}. "
                "Upgrade nightcrew on the hub's machine."
            )
        return _entries.decode(data)
    except msgspec.DecodeError as error:
        raise UnreadableLog(f"Entry {seq} cannot be read: {error}.") from None


def decode_events(record: Record) -> list[Event]:
    try:
        events: list[Event] = _events.decode(record.events)
    except msgspec.DecodeError as error:
        raise UnreadableLog(
            f"The events of command {record.id} cannot be read: {error}. If a newer nightcrew wrote them, upgrade."
        ) from None
    return events


def kind_of(event: Event | type[Event]) -> str:
    return str(event.__struct_config__.tag)


# Signs of life only put off an expiry, and are overwritten often. So they are stored beside the log and not in it.


class Heard(Struct, omit_defaults=True, frozen=True):
    """A member's latest heartbeat or command."""

    name: str
    incarnation: str | None
    at: int
    activity: str | None = None
    limited_until: int | None = None
    progress_at: int | None = None
    reach: str | None = None
    duty: Duty | None = None


class Renewed(Struct, frozen=True):
    """A lease's latest deadline."""

    id: str
    expires_at: int
    ttl_ms: int


class StillQueued(Struct, frozen=True):
    """A lander has asked for its entry's place. This is not stored, since it asks again within seconds."""

    task: str
    at: int


SignOfLife = Heard | Renewed | StillQueued
