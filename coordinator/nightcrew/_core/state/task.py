"""A task, the moves that it can make, and how a team keeps a great many."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from nightcrew._core.state.planning import Planning
from nightcrew._core.state.stubs import Stubs
from nightcrew._protocol import events as ev
from nightcrew._protocol.task_definition import TaskDefinition
from nightcrew._protocol.views import (
    Assumption,
    Author,
    Checkpoint,
    Hold,
    IssueLink,
    Landing,
    LeftTests,
    Note,
    Repair,
    Revision,
    Spend,
    SubmittedWork,
    TimeSpent,
    Verdict,
)

# Every legal move. A pair that is missing is an illegal one.
NEXT_STATUS: dict[str, dict[type[ev.Event], str]] = {
    # A pending task completes when its last holder had pushed its commit, and died before it could say so.
    "pending": {ev.TaskClaimed: "in_progress", ev.TaskCancelled: "cancelled", ev.TaskCompleted: "completed"},
    "in_progress": {
        ev.TaskCompleted: "completed",
        ev.TaskReleased: "pending",
        ev.TaskReclaimed: "pending",
        ev.TaskFailed: "failed",
        ev.TaskCancelled: "cancelled",
    },
    "failed": {ev.TaskRetried: "pending", ev.TaskCancelled: "cancelled"},
    "cancelled": {ev.TaskRetried: "pending"},
    "completed": {ev.TaskReopened: "pending"},  # Only together with the tasks that have started on top of it.
}
FINISHED = ("completed", "cancelled")
_PRIORITIES = 5


class Task(TaskDefinition, kw_only=True, array_like=True, gc=False):
    """A task's state, on top of its definition."""

    # Where it came from
    id: str
    uid: str
    repo: str | None
    created_by: str
    created_at: int
    container: bool  # It has no work of its own, and completes once it waits for nothing.
    source: str | None  # its key in the plan, or in the coding CLI's own list, that it was taken from
    source_digest: str  # of what that source said when it was last read
    list_owner: str = ""  # the incarnation of the session whose own list it mirrors

    # Where it stands
    status: str = "pending"
    holds: tuple[Hold, ...]
    hold_keys: dict[str, str] = {}  # by kind; see `keys.py`
    edition: str = ""  # changes with what the task asks for
    put_on_hold_by: str = ""  # by hand, after it was added
    children: tuple[str, ...] = ()  # the tasks that name it as their `parent`
    dependents: tuple[str, ...] = ()  # the tasks that name it in their `after`
    declared_files: tuple[str, ...] = ()  # `files`, without those that were added when a lease stopped its run
    notes: tuple[Note, ...] = ()
    conversation: str = ""  # that a hand-off attached, until the task completes
    stub: bool = False  # its body, notes, plan and summary are in the history index alone
    start_set_at: int = 0  # when `not_before` was given

    # Its claims
    holder: str | None = None
    past_holders: tuple[str, ...] = ()
    runtime: str | None = None  # of its latest holder, other than one that only reviewed or landed its work
    epoch: int = 0  # how many times it has been claimed
    attempts: int = 0  # how many of those claims count as failures
    claimed_at: int | None = None
    checkpoint: Checkpoint | None = None
    spend: Spend = msgspec.field(default_factory=Spend)
    time_spent: TimeSpent | None = None

    # How it ended
    finished_at: int | None = None
    finished_by: str | None = None
    summary: str = ""
    gave_up: bool = False  # a worker's run has said that it cannot be done; `summary` says why
    given_up_by: tuple[str, ...] = ()  # the runtimes that have said so since the task last changed
    touched: tuple[str, ...] = ()  # files that its commit changed, or that its holder's edits leased
    reason: str = ""  # why it last stopped without completing
    stopped_for: str = ""  # what must end for that reason to go; see `stop_reasons.py`

    # What it has asked; see `assumptions.py`
    options: tuple[str, ...] = ()  # the answers that its question hold offers
    assumptions: tuple[Assumption, ...] = ()
    late_answers: tuple[ev.AssumptionAnswered, ...] = ()

    # What has been approved; see `approvals/deciding.py`
    plan: str = ""
    planned_by: str = ""
    plan_approved: bool = False
    planning: Planning | None = None  # set if its plan is other tasks; see `plans/planning.py`
    approved_config: str = ""  # the blob of .nightcrew.toml that a person has allowed it to land
    allowed_hosts: tuple[str, ...] = ()  # for its sandbox
    denied_hosts: tuple[str, ...] = ()
    found_secrets: tuple[str, ...] = ()  # the fingerprints that a person was last asked about
    passed_secrets: tuple[str, ...] = ()

    # Its finished work, under a [review] table; see `approvals/submitting.py`
    submitted: SubmittedWork | None = None
    sent_back: bool = False  # a reviewer or a person has rejected that work, and no claim has begun to mend it
    waiting_since: int = 0  # when it was last given back, or a hold was last lifted
    approved_flags: tuple[str, ...] = ()  # their keys
    approved_work: str = ""  # the commit that a reviewer or a person has approved
    verdicts: tuple[Verdict, ...] = ()
    rejections: int = 0  # since the last approval, or a person's last word
    silent_reviews: int = 0  # in a row

    # Its way into the base; see `landing/`
    turn_taken_by: str = ""  # who last joined the landing queue for it, or took the turn
    landing: Landing | None = None  # logged, and not yet known to be on the landed branch
    landed: Landing | None = None
    landed_by: str = ""
    review: str | None = None  # the latest review branch that holds it
    frozen: str = ""  # the landed branch's commit when that review was opened
    merged_at: int | None = None
    repair: Repair | None = None  # set if nightcrew made the task, to merge a base in or to revert another task
    reopened_epoch: int = 0  # the work of claims up to this one is not to be built on
    revision: Revision | None = None
    revised_by: tuple[str, ...] = ()
    left_tests: LeftTests | None = None
    landed_tests: tuple[str, ...] = ()  # the tasks whose tests landed with it

    # On its repository's forge; see `forge/`
    issue: IssueLink | None = None
    comments_taken: tuple[str, ...] = ()  # their keys
    questions_asked: int = 0
    pull_request: str | None = None  # the address of the latest that holds it

    # Who wrote its texts; see `authors.py`
    title_author: Author | None = None
    body_author: Author | None = None
    persons_reason: Note | None = None  # why a person last reopened or stopped it, kept until it completes
    reason_to_cancel: Note | None = None  # a person's, until a person wants the task after all

    # Its place among the tasks that runs have added; see `generations.py`
    generation: int = 0
    origin: str | None = None  # the first task of its family, unless it is that task
    claims_that_added: int = 0  # how many of its claims have added tasks
    later_descendants: int = 0  # of an origin: the tasks of its family after the first generation
    suggested_in: str | None = None  # the task whose run added it, or empty for a run that had none
    unasked: bool = False  # a run added it, and no person has vouched for it

    @property
    def rank(self) -> int:
        """Tasks are claimed in this order.

        Work that is under way comes first, since it keeps other tasks back and goes stale. Whatever priority a run
        gave, its task goes after those of people.
        """
        if self.is_under_way:
            return 0
        return 1 + self.priority + (_PRIORITIES if self.unasked else 0)

    @property
    def is_under_way(self) -> bool:
        """Whether it has work that is on its way to the landing queue: to be reviewed, mended or landed."""
        return self.sent_back or self.is_submitted

    @property
    def is_submitted(self) -> bool:
        """Whether its latest work is the submitted work, and needs no further run of its author."""
        saved = self.checkpoint
        return bool(self.submitted and saved and saved.finished and saved.commit == self.submitted.work)

    @property
    def awaits_review(self) -> bool:
        submitted = self.submitted
        return bool(submitted and submitted.needs_review and submitted.work != self.approved_work and self.is_submitted)

    @property
    def number(self) -> int:
        return int(self.id[1:])

    def has_hold(self, kind: str) -> bool:
        return any(hold.kind == kind for hold in self.holds)

    @property
    def live_holds(self) -> tuple[Hold, ...]:
        """A finished task waits for nobody. A cancelled one has its holds again if it is retried."""
        return () if self.status in FINISHED else self.holds

    @property
    def open_assumptions(self) -> list[Assumption]:
        return [] if self.status == "cancelled" else [each for each in self.assumptions if each.answer is None]

    @property
    def waiters(self) -> tuple[str, ...]:
        """The tasks that wait for this one: its dependents, and its parent."""
        return (*self.dependents, self.parent) if self.parent else self.dependents

    @property
    def recorded(self) -> tuple[str, ...]:
        """The files that its latest holder finished in a checkout, and has not landed."""
        return self.checkpoint.files if self.checkpoint and self.checkpoint.epoch == self.epoch else ()

    @property
    def unlanded(self) -> bool:
        return self.status == "completed" and bool(self.recorded)

    @property
    def awaits_plan(self) -> bool:
        return bool(self.plan_first or self.plan or self.planning) and not self.plan_approved


_unpack = msgspec.msgpack.Decoder(Task).decode


@dataclass(slots=True)
class Tasks(Mapping[str, Task]):
    """Every task by its id. Only a fold may change a task.

    A stub is kept as bytes, so reading one gives a copy. A fold's copies are remembered, and stored when it ends.
    """

    whole: dict[str, Task] = field(default_factory=dict)  # the tasks that are not stubs
    _stubs: Stubs = field(default_factory=Stubs)
    _count: int = 0
    _read_in_fold: dict[str, Task] | None = None  # None between folds

    def __getstate__(self) -> tuple[bytes, Stubs, int]:
        """For a snapshot. Pickle is slow to rebuild a struct that has keyword-only fields, and msgpack is not."""
        return msgspec.msgpack.encode(self.whole), self._stubs, self._count

    def __setstate__(self, state: tuple[bytes, Stubs, int]) -> None:
        whole, self._stubs, self._count = state
        self.whole = msgspec.msgpack.decode(whole, type=dict[str, Task])
        self._read_in_fold = None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return (f"T{number + 1}" for number in range(len(self)))

    def __getitem__(self, id: str) -> Task:
        if self._read_in_fold is None:
            return self.whole.get(id) or self._stub(id)
        task = self._read_in_fold[id] = self.whole.get(id) or self._read_in_fold.get(id) or self._stub(id)
        return task

    def _stub(self, id: str) -> Task:
        if not (id[1:].isdecimal() and 0 < int(id[1:]) <= len(self)):
            raise KeyError(id)
        return _unpack(self._stubs[int(id[1:])])

    def status(self, id: str) -> str:
        return task.status if (task := self.whole.get(id)) else "completed"

    def add(self, task: Task) -> None:
        self._count += 1
        self.whole[task.id] = task

    def begin_fold(self) -> None:
        self._read_in_fold = {}

    def end_fold(self) -> list[Task]:
        """Store the stubs that the fold may have changed. Returns every task that the fold has read."""
        tasks = list((self._read_in_fold or {}).values())
        self._read_in_fold = None
        for task in tasks:
            if task.stub:
                self.whole.pop(task.id, None)
                self._stubs[task.number] = msgspec.msgpack.encode(task)
            elif task.id not in self.whole:
                self.whole[task.id] = task
                self._stubs[task.number] = b""
        return tasks
