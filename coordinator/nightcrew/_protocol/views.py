"""What replies hold. These are the JSON objects that `--json` prints, so keys may be added and never changed.

Kinds and statuses are plain strings, since a newer hub may send a value that this client has not heard of.
"""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct, field

from nightcrew._protocol.task_definition import ShownNeeds, TaskOptions, with_options

T = TypeVar("T")


class Page(Struct, Generic[T]):
    items: list[T]
    remaining: int = 0
    cursor: str | None = None  # asks for the next page; None on the last


class Spend(Struct):
    """None means that nobody reported a figure. `usd` leaves out the runs whose cost is unknown."""

    tokens: int | None = None
    usd: float | None = None
    runs: int = 0
    unpriced_runs: int = 0
    by_runtime: "dict[str, Spend]" = {}  # in a brief


class TimeSpent(Struct, frozen=True):
    """Time in a worker's runs, in the landing queue's gates, and in that queue otherwise."""

    running_ms: int = 0
    waiting_ms: int = 0
    gates_ms: int = 0


class Agent(Struct, kw_only=True):
    """A member of a team: an agent, or a person (whose runtime is `person`)."""

    name: str
    host: str | None
    runtime: str
    roles: list[str]
    presence: str
    activity: str
    lifecycle: str
    last_seen_at: datetime | None
    unread: int
    lead: bool = False
    tasks: list[str] = []
    limited_until_at: datetime | None = None
    shutdown_requested_by: str | None = None
    worker: bool = False
    spend: Spend = field(default_factory=Spend)
    resting: str = ""  # why an idle worker claims nothing for now


class Offer(Struct, frozen=True, omit_defaults=True):
    """What a worker found when it last checked one base. No base means the repository's default branch."""

    repo: str
    base: str | None
    gates: tuple[str, ...]
    sound: bool
    knows_review: bool = False  # as in `BaseBranch`


class Duty(Struct, frozen=True, omit_defaults=True):
    """What a worker says of itself in its heartbeats. This serves forecasts, and says what its release can do."""

    checking: bool = False
    hours: Annotated[str, Meta(max_length=100)] | None = None
    until: Annotated[int, Meta(ge=0, le=253_370_000_000_000)] | None = None
    login: Annotated[str, Meta(max_length=200)] = ""
    sleeps: Annotated[str, Meta(max_length=400)] = ""  # why its machine may go to sleep
    offers: Annotated[tuple[Offer, ...], Meta(max_length=200)] = ()
    unconfined: Annotated[str, Meta(max_length=400)] | None = None  # why its runs are in no sandbox; 0.1 does not say
    forges: Annotated[tuple[str, ...], Meta(max_length=100)] = ()  # the repositories whose forge answers it
    plans: bool = False  # Its release knows planning tasks. A worker that has not said so is given none.
    resting: Annotated[str, Meta(max_length=100)] = ""  # why it claims nothing for now


class Joined(Struct):
    agent: Agent
    incarnation: str


class SessionStatus(Struct):
    """One agent's part of the reply to a heartbeat: whether its session goes on, and what mail waits."""

    name: str
    status: str  # ok; dead, which `revive` can undo; left; or replaced by another session
    unread: int = 0
    waking: int = 0  # how many of the unread messages are worth waking the agent for
    in_rally: bool = False


class BeatReply(Struct):
    interval_ms: int
    agents: list[SessionStatus]


class Recipient(Struct):
    """`delivery` says when the message will be seen: waking, this_turn, next_turn, or stored until it looks."""

    name: str
    presence: str
    lifecycle: str
    delivery: str = "stored"


class Sent(Struct):
    """A stored message: who will find it, and whom a group address skipped because they are dead."""

    id: str
    thread: str
    recipients: list[Recipient]
    skipped: list[str] = []
    warnings: list[str] = []


class Message(Struct, kw_only=True):
    """One piece of mail. `kind` is mail, receipt, assignment, shutdown or notice."""

    id: str
    sender: str = field(name="from")
    to: list[str]
    cc: list[str]
    subject: str
    body: str
    thread: str
    sent_at: datetime
    reply_to: str | None = None
    kind: str = "mail"
    ack: bool = False
    urgent: bool = False
    quiet: bool = False
    wakes: bool = False  # neither quiet nor braked
    task: str | None = None
    acked_by: list[str] = []  # filled in by `thread`
    from_person: bool = False  # its body is a person's own words


class Note(Struct):
    by: str
    text: str
    written_at: datetime
    from_person: bool = False
    is_question: bool = False  # it was put to a person, unlike a note that only starts with "Question:"


class Author(Struct, frozen=True):
    """Who wrote a text, or last edited it."""

    name: str
    is_person: bool
    written_at: datetime | None = None


class Hold(Struct, frozen=True):
    kind: str
    detail: str = ""


class ShownHold(Hold, frozen=True):
    """A hold in a reply. A decision that names `key` as `seen` is refused if what the hold is about has changed."""

    key: str = ""  # empty from a hub of release 0.1
    options: tuple[str, ...] = ()  # the answers that a question offers


class Assumption(Struct, frozen=True):
    """A question that did not stop its task: the work went on as if the answer were `assumed`."""

    key: str
    question: str
    assumed: str
    options: tuple[str, ...] = ()  # `assumed` is the first
    answer: str | None = None  # None until a person has given one; a long one is whole only in the task's notes
    by: str = ""  # who asked
    overruled: bool = False  # the answer differs from what was assumed
    revision: str | None = None  # the task that is to follow that answer, if it came too late for this one


class Checkpoint(Struct, frozen=True):
    """A worker's unfinished work, as a commit on a branch of that claim's own."""

    commit: str
    branch: str
    epoch: int
    pushed: bool
    host: str = ""
    finished: bool = False  # its run had finished, so all that remains is to land it
    kept_local: tuple[str, ...] = ()  # new files that were left out, as too large or named like secrets
    files: tuple[str, ...] = ()  # what an interactive `task done` recorded, in a commit that only `host` has


class Changes(Struct, frozen=True):
    """What a commit changes, and what about it a reviewer should know."""

    files: int = 0
    insertions: int = 0
    deletions: int = 0
    flags: tuple[str, ...] = ()
    flag_kinds: tuple[str, ...] = ()  # of those flags, in their order; release 0.1 did not say


class Flag(Struct, frozen=True):
    """Something about a task's work that deserves a look. `kind` is a `flags.FlagKind`."""

    kind: str
    text: str
    key: str = ""  # a digest of what was flagged, so that an approval lasts until that changes


class Evidence(Struct, frozen=True):
    """How the two extra runs of the gates ended: passed, failed, or empty for a run that was not called for."""

    old_tests: str = ""  # the new code, with the base's tests, test configuration and gate scripts
    new_tests: str = ""  # the base's code, with the new tests
    output: str = ""  # the end of what the old tests printed, if they failed


class SubmittedWork(Struct, frozen=True):
    """A task's finished work, under a [review] table. It is the difference between the commits `start` and `work`."""

    work: str
    start: str
    by: str
    runtime: str
    flags: tuple[Flag, ...] = ()
    evidence: Evidence = Evidence()
    held: tuple[str, ...] = ()  # the keys of the flags that a person must approve
    needs_review: bool = False


class Verdict(Struct, frozen=True):
    """How one review of the commit `work` ended: approved, rejected or silent. A person's runtime is `person`."""

    by: str
    runtime: str
    work: str
    outcome: str
    text: str = ""  # what the reviewer found; or, if it was silent, what went wrong


class Lesson(Struct, frozen=True):
    """Something that later runs in a repository should know."""

    id: int
    repo: str
    task: str
    by: str
    text: str
    written_at: datetime


class Landing(Struct, frozen=True):
    """One task's commit on the landed branch of a base."""

    task: str
    repo: str
    base: str
    commit: str
    branch: str  # the landed branch
    source: str  # the branch from which the commit can be fetched until then
    changes: Changes = Changes()
    files: tuple[str, ...] = ()
    work: str = ""  # the checkpoint that it was made from
    change: str = ""  # its Nightcrew-Change trailer, which outlasts a squash or a rebase
    passed: tuple[str, ...] | None = None  # the gates that this very commit passed; release 0.1 did not say
    config: str = ""  # the git blob of .nightcrew.toml, if the commit changes that file
    tests: tuple[str, ...] = ()  # the tasks whose waiting tests the commit holds too


class LeftTests(Struct, frozen=True):
    """Tests that could not land with the task that left them. They are the difference between `start` and `commit`."""

    task: str
    repo: str
    base: str
    start: str
    commit: str
    branch: str
    files: tuple[str, ...] = ()  # the first few
    edits: tuple[str, ...] = ()  # the tasks whose tests these are, if this task only changed them
    flags: tuple[Flag, ...] = ()  # on what it did to the tests that it was given
    landed_with: str | None = None  # a task
    given_up: bool = False


class Repair(Struct, frozen=True):
    """What a task that nightcrew made is to do: merge `base` into its landed branch or, with `task`, revert that."""

    base: str
    commits: tuple[str, ...]  # the base's tip; or those to revert, newest first
    task: str | None = None
    reason: str = ""
    drop: bool = False


class Revision(Struct, frozen=True):
    """What makes a task a revision: it is more work on `task`, which has landed. `cause` is a `forges.Cause`."""

    task: str
    cause: str
    pull_request: str = ""  # the address of the pull request that it came from
    source: str = ""  # the branch with the commits that it takes in, if that is its cause


class IssueLink(Struct, frozen=True):
    """The issue that a task came from."""

    key: str  # the forge's host and its id for the issue, which outlast a repository's change of name
    url: str
    project: str  # OWNER/NAME, or empty if that is another repository, whose issue was only copied
    number: int


class PullRequest(Struct, frozen=True, kw_only=True):
    """A pull request of a team's landed work. `state` is a `forges.PullState`."""

    repo: str
    base: str
    branch: str
    project: str  # the OWNER/NAME that is asked to merge it
    is_upstream: bool = False  # `project` is what the workers' remote is a fork of
    number: int
    url: str
    state: str = "open"
    is_for_a_chain: bool = False  # It holds one chain of tasks, rather than all of the base's unmerged work.
    tasks: tuple[str, ...] = ()
    own_commit: str = ""  # the branch's newest commit that holds nothing but landed work
    pushing: str = ""  # logged before a push, to become `own_commit` if it arrives
    title: str = ""  # as nightcrew last set it
    replaced_by: tuple[str, ...] = ()  # addresses
    merge_commit: str = ""
    reverts: tuple[str, ...] = ()  # the change ids of its commits that take merged work out


class Overlap(Struct):
    """A file that a landed but unmerged task has changed."""

    path: str
    task: str
    title: str
    branch: str


class _TaskStart(Struct, kw_only=True):
    """The fields of `Task` whose keys come before its options."""

    id: str
    uid: str
    title: str
    body: str
    repo: str | None
    base: str | None
    status: str
    ready: bool
    waiting_for: list[str]
    holds: list[ShownHold]
    holder: str | None
    epoch: int
    attempts: int
    after: list[str]
    files: list[str]
    notes: list[Note]
    priority: int
    to: str | None
    needs: ShownNeeds
    parent: str | None
    children: list[str]
    created_by: str
    created_at: datetime
    not_before_at: datetime | None
    claimed_at: datetime | None = None
    finished_at: datetime | None = None
    finished_by: str | None = None
    summary: str = ""
    touched: list[str] = []  # files that its commit changed, or that its holder's edits leased
    reason: str = ""  # why it last stopped without completing
    persons_reason: Note | None = None  # why a person last reopened or stopped it, kept until it completes
    title_author: Author | None = None  # None from a hub that is too old to say
    body_author: Author | None = None
    gates: list[str] = []


# Inheriting from `TaskOptions` would put the options' keys first, ahead of `id`.
if TYPE_CHECKING:

    class _TaskStartWithOptions(_TaskStart, TaskOptions): ...

else:
    _TaskStartWithOptions = with_options(_TaskStart)


class Task(_TaskStartWithOptions, kw_only=True):
    """A task as it stood when the reply was made. `waiting_for` says why a pending task is not ready."""

    container: bool = False  # It has no work of its own, and completes once it waits for nothing.
    source: str | None = None  # where it was imported or mirrored from
    plan: str = ""
    plan_approved: bool = False
    awaits_plan: bool = False  # nothing may be edited until a plan is approved
    approved_config: str = ""  # the blob of .nightcrew.toml that a person has allowed it to land
    gave_up: bool = False  # a worker's run has said that it cannot be done; `summary` says why
    checkpoint: Checkpoint | None = None
    landing: Landing | None = None  # logged, and not yet known to be on the branch
    landed: Landing | None = None
    commit: str | None = None
    review: str | None = None  # the latest review branch that holds it
    merged: bool = False  # its base is known to hold its work
    merged_at: datetime | None = None  # when that was noticed
    repair: Repair | None = None
    reopened_epoch: int = 0  # the work of claims up to this one is not to be built on
    spend: Spend = field(default_factory=Spend)
    allowed_hosts: tuple[str, ...] = ()  # what a person has let its sandbox reach
    denied_hosts: tuple[str, ...] = ()  # what a person has said no to, and is not asked about again
    passed_secrets: tuple[str, ...] = ()  # the fingerprints of the findings that a person has called false alarms
    time_spent: TimeSpent = TimeSpent()
    submitted: SubmittedWork | None = None  # kept once it has landed
    awaits_review: bool = False  # the next claim on it, or the present one, is a reviewer's
    verdicts: tuple[Verdict, ...] = ()  # the latest few, oldest first
    suggested_in: str | None = None  # the task whose run added it, or empty for a run that had none
    unasked: bool = False  # a run added it and no person has vouched for it, so it goes after what people asked for
    has_conversation: bool = False  # a hand-off attached what was said in the coding session
    revision: Revision | None = None
    revised_by: tuple[str, ...] = ()  # the tasks that are revisions of this one
    issue: IssueLink | None = None
    pull_request: str | None = None  # the address of the latest that holds it
    key: str = ""  # like a hold's, for a decision on a task that has none: to retry it, or to vouch for it
    assumptions: tuple[Assumption, ...] = ()
    left_tests: LeftTests | None = None
    waiting_tests: tuple[LeftTests, ...] = ()  # that it starts with; not in a list of tasks
    tests_due: bool = False  # it is the last task that could make those pass
    planning: bool = False  # a worker is to split it into tasks, which a person approves
    notes_omitted: int = 0
    clipped: bool = False  # long texts and lists were cut; `task show` has them whole


class Lease(Struct, kw_only=True):
    """One member's right to edit some files. `until` is deadline, task or turn; only the first has `expires_at`."""

    id: str
    holder: str
    repo: str
    patterns: list[str]
    shared: bool
    until: str
    expires_at: datetime | None
    taken_at: datetime
    reason: str = ""
    task: str | None = None


class Conflict(Struct):
    """A file that somebody else has leased."""

    path: str
    holder: str
    lease: str
    message: str
    hint: str


class Team(Struct, kw_only=True):
    name: str
    uid: str
    lead: str | None
    paused: bool
    settings: dict[str, Any]
    warnings: list[str] = []


class TeamListing(Struct):
    name: str
    uid: str
    created_at: datetime


class Host(Struct):
    name: str
    person: str
    teams: tuple[str, ...] | None  # None is every team
    status: str  # invited, member or revoked
    is_hub: bool
    added_at: datetime
    expires_at: datetime | None = None  # of an invitation
    last_seen_at: datetime | None = None  # by the coordinator that is running now


class Addresses(Struct):
    urls: list[str]
    loopback_only: bool


class Concern(Struct, kw_only=True):
    """One line of `needs_you`: what is wrong, and the command that deals with it."""

    kind: str
    text: str
    hint: str
    task: str | None = None
    agent: str | None = None
    key: str = ""  # the same for as long as this concern lasts
    by: str | None = None  # who paused the team, or who set the hold by hand
    dismissable: bool = False  # `team dismiss` with its key ends it
    repo: str | None = None  # that its task or its pull request belongs to
    seen: str = ""  # what a decision on it is to name: the key of its hold, its assumption or its failed task
    options: tuple[str, ...] = ()  # the answers that its question offers; an assumption's own is first


class Death(Struct):
    name: str
    cause: str
    died_at: datetime


class LandedIn(Struct):
    """One repository's part of the work that waits to be merged."""

    repo: str
    unmerged: int
    bases: list[str]
    in_pull_requests: int = 0  # how many of those tasks an open pull request holds


class Landed(Struct):
    """The work that waits to be merged, whenever it landed."""

    unmerged: int = 0
    flagged: list[str] = []  # the first 100 of those tasks that have flags, the riskiest first
    bases: list[str] = []  # of all repositories together
    by_repo: list[LandedIn] = []  # A hub of release 0.1 sends none.


class QueueEntry(Struct, kw_only=True):
    """A task in a base's landing queue. `stage` is a `landing_queue.Stage`, or waiting if it cannot build yet."""

    task: str
    title: str
    repo: str
    base: str
    lander: str
    stage: str
    joined_at: datetime


class FlakyGate(Struct):
    """How often a gate has failed, and then passed on the same commit."""

    gate: str
    count: int
    last_at: datetime
    tasks: list[str]  # the latest few; a check of a base has no task


class Brief(Struct, kw_only=True):
    """The team at a glance. Each page holds the first few, with tasks clipped."""

    team: Team
    reader: Agent
    made_at: datetime
    since_at: datetime | None
    needs_you: Page[Concern]
    completed: Page[Task]
    in_progress: Page[Task]
    failed: Page[Task]
    ready: Page[Task]
    blocked: Page[Task]
    agents: Page[Agent]
    leases: Page[Lease]
    died: list[Death]
    spend: Spend
    landed: Landed = field(default_factory=Landed)
    landing_queue: Page[QueueEntry] = field(default_factory=lambda: Page([]))
    flakes: list[FlakyGate] = []
    look_at: Page[Task] = field(default_factory=lambda: Page([]))  # flagged and unmerged, the riskiest first
    lessons: list[Lesson] = []  # the newest that were left in this time
    pull_requests: list[PullRequest] = []  # that are open, each with its first few tasks


class LogLine(Struct, kw_only=True):
    id: str  # SEQ.N: the log entry, and the event's rank in it
    logged_at: datetime
    actor: str
    kind: str
    text: str
    event: dict[str, Any]


class Hit(Struct, kw_only=True):
    kind: str  # message, task or note
    id: str
    snippet: str
    by: str
    written_at: datetime
