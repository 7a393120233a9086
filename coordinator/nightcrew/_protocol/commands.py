"""Everything that can be asked of a team or of the hub."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from nightcrew._protocol import views
from nightcrew._protocol.task_definition import DEFAULT_PRIORITY, Needs, Priority, TaskOptionEdits, TaskOptions
from nightcrew._protocol.views import Page
from nightcrew._protocol.wire import Command, Count, DurationMs, InstantMs, Token

Limit = Annotated[int, Meta(ge=1, le=1000)]
# Repositories' ids that somebody typed, with no checkout to read them from. One that the team does not know is refused.
TypedRepos = Annotated[tuple[Token, ...], Meta(max_length=100)]
Activity = Literal["working", "idle", "waiting", "limited"]

# Roster


class Join(Command[views.Joined]):
    """Take a name, as a new incarnation. With no name: `prefer` if it is free, else the lowest free RUNTIME-HOST."""

    topic = "roster"
    name: str | None = None
    runtime: str = "custom"
    roles: tuple[str, ...] = ()
    prefer: Token | None = None
    works_in: Annotated[tuple[Token, ...], Meta(max_length=100)] = ()  # An agent with repositories is a worker.


class Leave(Command[views.Agent]):
    """Say goodbye or, from the agent's host, report that its process vanished."""

    topic = "roster"
    crashed: bool = False
    cause: str = ""  # of a crash, if the agent itself knows it


class Heartbeat(Command[views.Agent]):
    """One sign of life from the actor itself."""

    activity: Activity | None = None


class Pulse(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """One agent's part of a `Beat`."""

    name: Token
    incarnation: Token
    activity: Activity | None = None
    limited_until: InstantMs | None = None
    progress_ago_ms: DurationMs | None = None
    reach: Literal["wake", "turn"] | None = None  # whether mail can start its turn, or only join one
    duty: views.Duty | None = None


class Beat(Command[views.BeatReply]):
    """One process's heartbeat for all the agents that it watches."""

    beater: Token  # the id of the process that sends the heartbeats
    agents: list[Pulse]


class MarkDead(Command[views.Agent]):
    topic = "roster"
    name: str
    reason: str = ""


class Revive(Command[views.Agent]):
    topic = "roster"
    name: str


class SetRoles(Command[views.Agent]):
    topic = "roster"
    roles: tuple[str, ...]
    name: str | None = None  # the actor, unless the lead or a person names another


class Rename(Command[views.Agent]):
    """The actor keeps its incarnation, claims, leases and mail. Mail to its old name follows it."""

    topic = "roster"
    name: str


class RequestShutdown(Command[views.Agent]):
    topic = "roster"
    name: str
    reason: str = ""


class AnswerShutdown(Command[views.Agent]):
    topic = "roster"
    approve: bool
    reason: str = ""


class ListAgents(Command[Page[views.Agent]]):
    cursor: Token | None = None
    limit: Limit = 1000


# The team as a whole


class ShowTeam(Command[views.Team]):
    pass


class ShowTime(Command[InstantMs]):
    """The coordinator's clock."""


class SetLead(Command[views.Team]):
    topic = "roster"
    name: str


class SetPaused(Command[views.Team]):
    topic = "roster"
    paused: bool


class SetSetting(Command[views.Team]):
    topic = "roster"
    key: str
    value: str


class GetBrief(Command[views.Brief]):
    """With neither `since` nor `within_ms`, the brief starts at the reader's last `AckBrief`."""

    since: InstantMs | None = None
    within_ms: DurationMs | None = None
    limit: Annotated[int, Meta(ge=1, le=25)] = 20
    since_away: bool = False  # from when the last session with the reader's name ended


class ListConcerns(Command[Page[views.Concern]]):
    cursor: Token | None = None
    limit: Limit = 1000


class AckBrief(Command[None]):
    topic = "roster"
    through: InstantMs


class Watch(Command[None]):
    """Have this host sent a notice of every change, for the next `limits.WATCH_MS`."""


# Mail


class Send(Command[views.Sent]):
    """With `reply_to`, an empty `to` means that message's sender."""

    topic = "mail"
    to: tuple[str, ...]
    body: str
    subject: str = ""
    cc: tuple[str, ...] = ()
    reply_to: str | None = None
    ack: bool = False
    urgent: bool = False
    quiet: bool = False
    allow_dead: bool = False


class PeekInbox(Command[Page[views.Message]]):
    """Unread mail, urgent first and then oldest first. Nothing is marked read until `MarkRead`."""

    cursor: Token | None = None
    limit: Limit = 1000


class MarkRead(Command[list[str]]):
    """Answers with the `ids` that were still unread."""

    topic = "mail"
    ids: Annotated[tuple[Token, ...], Meta(max_length=1000)]


class Ack(Command[views.Message]):
    topic = "mail"
    id: str


class ShowMessage(Command[views.Message]):
    id: str


class ReadThread(Command[Page[views.Message]]):
    id: str  # of any message in the thread
    cursor: Token | None = None
    limit: Limit = 1000


# Tasks


class AddTask(Command[views.Task], TaskOptions):
    """A `TaskDefinition`, whose `files` are relative to `repo`. `start_in_ms` is `not_before` by the hub's clock."""

    topic = "tasks"
    title: str
    body: str = ""
    repo: Token | None = None
    base: str | None = None
    after: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    to: str | None = None
    needs: Needs = Needs()
    priority: Priority = DEFAULT_PRIORITY
    not_before: InstantMs | None = None
    start_in_ms: DurationMs | None = None
    parent: str | None = None
    hold: bool = False
    gates: tuple[str, ...] = ()
    typed_repos: TypedRepos = ()


class EditTask(Command[views.Task], TaskOptionEdits):
    """Replace the fields that are given. None or an empty list clears a field. `files` are relative to `repo`."""

    topic = "tasks"
    id: str
    title: str | UnsetType = UNSET
    body: str | UnsetType = UNSET
    repo: Token | None = None
    base: str | UnsetType | None = UNSET
    after: tuple[str, ...] | UnsetType = UNSET
    files: tuple[str, ...] | UnsetType = UNSET
    to: str | UnsetType | None = UNSET
    needs: Needs | UnsetType = UNSET
    priority: Priority | UnsetType = UNSET
    not_before: InstantMs | UnsetType | None = UNSET
    start_in_ms: DurationMs | None = None
    parent: str | UnsetType | None = UNSET
    hold: bool = False
    gates: tuple[str, ...] | UnsetType = UNSET
    moves: bool = False  # The task is to belong to `repo` from now on.
    typed_repos: TypedRepos = ()


class NoteTask(Command[views.Task]):
    topic = "tasks"
    id: str
    text: str
    lesson: bool = False  # Later runs in the task's repository are given it too.


class ClaimTask(Command[views.Task]):
    """With no id, the most urgent ready task that fits. With no `repos`, a task of any repository fits."""

    topic = "tasks"
    id: str | None = None
    repos: tuple[Token, ...] = ()


class CompleteTask(Command[views.Task]):
    topic = "tasks"
    id: str
    summary: str = ""
    epoch: Count | None = None
    passed: tuple[Token, ...] = ()  # the gates that have passed, which must include those that the task names


class ReleaseTask(Command[views.Task]):
    topic = "tasks"
    id: str
    note: str = ""
    epoch: Count | None = None
    reason: str = ""  # for the next holder


class ReclaimTask(Command[views.Task]):
    """Take a task away from its holder."""

    topic = "tasks"
    id: str
    note: str = ""
    seen: Token | None = None  # the task's key, which names its claim


class FailTask(Command[views.Task]):
    """Spend an attempt. With `retry` the task is pending again, unless that was its last attempt."""

    topic = "tasks"
    id: str
    reason: str
    retry: bool = False
    epoch: Count | None = None
    pause_ms: DurationMs = 0  # before the retry


class CancelTask(Command[views.Task]):
    topic = "tasks"
    id: str
    reason: str = ""


class RetryTask(Command[views.Task]):
    topic = "tasks"
    id: str
    seen: Token | None = None  # as in `ApproveTask`


class HoldTask(Command[views.Task]):
    topic = "tasks"
    id: str
    reason: str = ""


class UnholdTask(Command[views.Task]):
    topic = "tasks"
    id: str
    seen: Token | None = None  # as in `ApproveTask`


class ShowTask(Command[views.Task]):
    id: str


TaskFilter = Literal["all", "open", "ready", "blocked", "pending", "in_progress", "completed", "failed", "cancelled"]


class ListTasks(Command[Page[views.Task]]):
    only: TaskFilter = "all"
    finished_since: InstantMs | None = None
    clip: bool = False
    cursor: Token | None = None
    limit: Limit = 1000
    ids: Annotated[tuple[Token, ...], Meta(max_length=1000)] = ()  # if given, they replace the filter `only`


# File leases


class TakeLease(Command[views.Lease]):
    """Asking for exactly the patterns of a lease that the actor holds renews that lease."""

    topic = "leases"
    repo: Token
    patterns: tuple[str, ...]
    shared: bool = False
    ttl_ms: DurationMs | None = None
    reason: str = ""


class RenewLeases(Command[Page[views.Lease]]):
    """Give one of the actor's leases, or all of them, their full time again."""

    topic = "leases"
    id: str | None = None
    ttl_ms: DurationMs | None = None


class ReleaseLeases(Command[Page[views.Lease]]):
    """With no patterns, all of the actor's. Answers with what was released."""

    topic = "leases"
    repo: Token | None = None
    patterns: tuple[str, ...] = ()


class BreakLease(Command[views.Lease]):
    topic = "leases"
    id: str
    reason: str = ""


class ListLeases(Command[Page[views.Lease]]):
    cursor: Token | None = None
    limit: Limit = 1000


# A coding session's turn


class GuardEdit(Command[list[views.Overlap]]):
    """Allow an edit and lease its files, or refuse it. `candidates` are files that a loose path might also mean."""

    topic = "leases"
    repo: Token
    paths: tuple[str, ...]
    candidates: Annotated[tuple[Annotated[str, Meta(max_length=1024)], ...], Meta(max_length=100)] = ()


class FindConflicts(Command[list[views.Conflict]]):
    """Which of these files are leased by someone other than the actor and `ignoring`. The first 50."""

    repo: Token
    paths: tuple[str, ...]
    ignoring: tuple[Token, ...] = ()
    for_outsider: bool = False  # asked for a session that is no member, which the actor's own leases stop too


class EndTurn(Command[str]):
    """End the turn's leases; or, if `remind` and there is work left open, answer once with a reminder instead."""

    topic = "leases"
    remind: bool = False


class ReportIdleGate(Command[None]):
    """A gate failed as this session's turn ended. The session is woken or, with `given_up`, the lead is told."""

    topic = "mail"
    text: str
    given_up: bool = False


class EndRally(Command[None]):
    """A person has prompted this session, so mail may wake it again. `_core/mail/waking.py` explains rallies."""

    topic = "mail"


# History


class HistoryFilter(Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    agent: Token | None = None
    task: Token | None = None
    kind: Token | None = None  # matches by prefix, so `task` finds every kind of task event
    since: InstantMs | None = None
    within_ms: DurationMs | None = None
    until: InstantMs | None = None


class ReadLog(Command[Page[views.LogLine]]):
    """Events in order from `cursor`, which is any line's id; or, with `tail`, the last `limit` of them."""

    where: HistoryFilter = HistoryFilter()
    tail: bool = False
    cursor: Token | None = None
    limit: Limit = 1000
    unattended: bool = False  # A program is reading, so the request is no sign of life from the host's person.


class Search(Command[Page[views.Hit]]):
    query: str
    where: HistoryFilter = HistoryFilter()
    cursor: Token | None = None
    limit: Limit = 200


# The hub


class CreateTeam(Command[views.TeamListing]):
    topic, for_hub = "teams", True
    name: str
    exist_ok: bool = False


class DeleteTeam(Command[views.TeamListing]):
    topic, for_hub = "teams", True
    name: str


class ShowRelease(Command[str]):
    """The release of nightcrew that the hub runs."""

    for_hub = True


class ListTeams(Command[list[views.TeamListing]]):
    for_hub = True


class Invite(Command[views.Host]):
    """`nkey` is the invitation's public key. With no `person` or `teams`, they are those of the inviting host."""

    topic, for_hub = "hosts", True
    host: str
    nkey: Token
    person: str | None = None
    teams: tuple[str, ...] = ()
    ttl_ms: DurationMs | None = None


class AcceptInvitation(Command[views.Host]):
    """All that an invitation can send. `nkey` is the public key that the new host has made for itself."""

    topic, for_hub = "hosts", True
    nkey: Token


class RevokeHost(Command[views.Host]):
    topic, for_hub = "hosts", True
    host: str


class ListHosts(Command[list[views.Host]]):
    for_hub = True


class ListAddresses(Command[views.Addresses]):
    for_hub = True


# The coordinator's own. No member may send these.


class Sweep(Command[bool]):
    """Record what the passing of time has decided. Answers True if there may be more."""

    topic = "roster"


class EndSessions(Command[bool]):
    """Part of a restore: free what agents held, and end every incarnation. Answers True if there is more to do."""

    topic = "roster"
    backup_at: InstantMs


class EnrollPeople(Command[None]):
    topic = "roster"
    names: tuple[str, ...]


class ShutOut(Command[bool]):
    """End the session of one agent of these revoked hosts. Answers True if there may be more."""

    topic = "roster"
    hosts: tuple[str, ...]


class FoundHub(Command[None]):
    """Record the hub's own machine as its first host, and create the default team."""

    topic, for_hub = "hosts", True
    host: str
    person: str
    nkey: str
