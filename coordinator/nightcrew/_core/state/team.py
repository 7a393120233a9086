"""A team's state: what folding its log gives.

Fields marked `compare=False` are soft. They come from signs of life, which are stored beside the log, and losing
them can move an expiry but never change who holds what.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nightcrew._core.engine.decision import Decision, Handlers
from nightcrew._core.state.board import Board
from nightcrew._core.state.forge_book import ForgeBook
from nightcrew._core.state.landing_queue import LandingQueue, Standing
from nightcrew._core.state.lease_book import LeaseBook
from nightcrew._core.state.plan_book import PlanBook
from nightcrew._core.state.unmerged_files import UnmergedFiles
from nightcrew._protocol import names
from nightcrew._protocol.clocks import HubTime
from nightcrew._protocol.events import TroubleReported, VerdictProposed
from nightcrew._protocol.views import Duty, Landing, Lesson, Spend, TimeSpent
from nightcrew._protocol.workers.submissions import ReviewPolicy

_DEATHS_KEPT = 50  # for the brief
_FLAKES_KEPT = 1000  # for the brief
_NO_POLICY = ReviewPolicy()


@dataclass(slots=True)
class Envelope:
    """What stays in memory of an unread message. Its text is in the log."""

    id: str
    sender: str
    kind: str
    urgent: bool
    quiet: bool
    sent_at: int
    task: str | None
    sender_notified: bool  # The sender knows that the recipient is gone, or need not be told.
    wakes: bool


@dataclass(slots=True)
class Claim:
    """What has happened under a claim."""

    reminded: bool = False  # The holder ended a turn, and was reminded of the task.
    stalled: bool = False  # The lead has been told that there is no progress.
    edited: bool = False  # The holder has edited its own checkout.
    stopped_by_lease: bool = False
    added_tasks: bool = False
    is_review: bool = False  # The holder is a worker that reviews the task's submitted work.
    verdict: VerdictProposed | None = None  # the last that its run gave


@dataclass(slots=True)
class Member:
    name: str
    runtime: str
    host: str | None = None
    incarnation: str | None = None
    roles: tuple[str, ...] = ()
    repos: tuple[str, ...] = ()  # the repositories that it works in, if it is a worker
    spend: Spend = field(default_factory=Spend)
    lifecycle: str = "active"  # or dead, or left
    marked: bool = False  # declared dead by the lead or a person, so that only `revive` undoes it
    revived_at: int | None = None
    ended_at: int | None = None
    cause: str = ""  # of its death
    logged_presence: str = "alive"
    shutdown_by: str | None = None
    brief_through: int | None = None
    unread: dict[str, Envelope] = field(default_factory=dict)  # oldest first
    urgent: dict[str, Envelope] = field(default_factory=dict)  # the urgent part of `unread`
    assignments: dict[str, list[str]] = field(default_factory=dict)  # by task: unread mail that assigns it
    unnotified: int = 0  # unread mail whose sender has not heard that this member is gone
    owes_ack: set[str] = field(default_factory=set)
    claims: dict[str, Claim] = field(default_factory=dict)
    free_since: int = 0  # when it joined, its last claim ended or the team was resumed
    waking: int = 0  # unread mail that is worth waking it for
    rally: int = 0  # the length of the rally that it is in; see `mail/waking.py`
    rallied_at: int = 0
    answering: bool = False  # another agent has written to it since it last wrote
    reminded_through: int = 0  # how many tasks there were when it was last reminded as the lead
    away_since: int | None = field(default=None, compare=False)  # when the session before this one was last there
    reach: str | None = field(default=None, compare=False)  # whether mail can wake it, or only join its turn
    duty: Duty | None = field(default=None, compare=False)
    last_seen: int | None = field(default=None, compare=False)
    activity: str | None = field(default=None, compare=False)
    limited_until: int | None = field(default=None, compare=False)
    progress_at: int = field(default=0, compare=False)

    @property
    def is_person(self) -> bool:
        return self.runtime == names.PERSON

    @property
    def worker(self) -> bool:
        return bool(self.repos)

    @property
    def vacant(self) -> bool:
        """Revived and silent since. Its old session may go on, or a new one may take the name."""
        return self.revived_at is not None and (self.last_seen or 0) <= self.revived_at

    def _count(self, envelope: Envelope, change: int) -> None:
        if not envelope.sender_notified:
            self.unnotified += change
        if envelope.wakes:
            self.waking += change

    def receive(self, envelope: Envelope) -> None:
        self.unread[envelope.id] = envelope
        self._count(envelope, +1)
        if envelope.urgent:
            self.urgent[envelope.id] = envelope
        if envelope.kind == "assignment" and envelope.task:
            self.assignments.setdefault(envelope.task, []).append(envelope.id)

    def remove_unread(self, id: str) -> None:
        if envelope := self.unread.pop(id, None):
            self._count(envelope, -1)
            self.urgent.pop(id, None)
            if envelope.kind == "assignment" and envelope.task:
                self.assignments[envelope.task].remove(id)
                if not self.assignments[envelope.task]:
                    del self.assignments[envelope.task]


@dataclass(slots=True)
class Settings:
    """The fields' docstrings are the manual's. Durations are in milliseconds.

    `hosts` is keyed by repository. `budgets` and `gates_at_once` are keyed by the whole name of the setting.
    """

    stale_after: int = 20_000
    """An agent that has been silent for this long is shown as stale."""
    offline_after: int = 90_000
    """An agent that has been silent for this long is shown as offline, and another session may take its name."""
    reclaim_after: int = 300_000
    """An agent that has been silent for this long loses its claims and leases."""
    stuck_after: int = 900_000
    """An agent that holds a task and makes no progress for this long is shown as stuck. It keeps the task."""
    max_attempts: int = 3
    """A task fails for good once this many attempts at it have failed."""
    delegate: bool = False
    """While this is `on`, the edit guard refuses the lead's own edits, so that the lead hands work to others."""
    budgets: dict[str, float] = field(default_factory=dict)
    """The most tokens, or US dollars, that workers' runs may use in 24 hours: a number such as `2M` or `12.50`, or
    `off`. `budget_tokens.RUNTIME` and `budget_usd.RUNTIME` bound one runtime. See docs/reference/rules.md#budgets."""
    hosts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """More hosts that the sandbox may reach for the repository whose id is REPO, with commas between them, or `off`.
    `task approve --for-repo` adds to them. See docs/reference/sandbox.md#when-a-host-is-refused."""
    gates_at_once: dict[str, int] = field(default_factory=dict)
    """How many commits a machine checks at once: a number, or `auto`. `gates_at_once.HOST` sets it for one machine. See
    docs/reference/queue.md#how-many-gates-a-machine-runs."""


class Run(NamedTuple):
    at: int
    runtime: str
    spend: Spend


class Flake(NamedTuple):
    at: int
    gate: str
    task: str | None


@dataclass(slots=True)
class State:
    name: str
    uid: str
    members: dict[str, Member] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)  # from a member's former name to its present name
    lead: str | None = None
    paused: bool = False
    paused_by: str = ""
    settings: Settings = field(default_factory=Settings)
    board: Board = field(default_factory=Board)
    leases: LeaseBook = field(default_factory=LeaseBook)
    plans: PlanBook = field(default_factory=PlanBook)
    # All three by repository and base branch: the queue, while it has entries; the task for which a lander of
    # release 0.1 has the turn; and the landing that is logged but not settled.
    queues: dict[tuple[str, str], LandingQueue] = field(default_factory=dict)
    landing_turns: dict[tuple[str, str], str] = field(default_factory=dict)
    landings: dict[tuple[str, str], Landing] = field(default_factory=dict)
    # By repository, and by base as tasks name it: its [review] table, as it was last read.
    policies: dict[tuple[str, str | None], ReviewPolicy] = field(default_factory=dict)
    lessons: dict[int, Lesson] = field(default_factory=dict)  # by id, oldest first
    last_lesson: int = 0
    flakes: deque[Flake] = field(default_factory=lambda: deque(maxlen=_FLAKES_KEPT))
    time_spent: TimeSpent = field(default_factory=TimeSpent)  # by all tasks so far
    unmerged: UnmergedFiles = field(default_factory=UnmergedFiles)
    repairs: list[str] = field(default_factory=list)  # the tasks that have a `repair`
    assuming: dict[str, None] = field(default_factory=dict)  # the unmerged tasks that have an open assumption
    to_revise: dict[str, None] = field(default_factory=dict)  # the completed tasks that have a late answer
    waiting_tests: dict[str, None] = field(default_factory=dict)  # the tasks whose `left_tests` have yet to land
    forges: dict[str, ForgeBook] = field(default_factory=dict)  # by repository
    runs: deque[Run] = field(default_factory=deque)
    deaths: deque[tuple[str, str, int]] = field(default_factory=lambda: deque(maxlen=_DEATHS_KEPT))  # who, why, when
    troubles: dict[str, TroubleReported] = field(default_factory=dict)
    listening_since: int = field(default=0, compare=False)  # silence before this is not held against anyone
    ahead_of_the_clock: HubTime | None = field(default=None, compare=False)  # set by the service, for the brief

    def current_name(self, name: str) -> str:
        return self.renamed.get(name, name)

    def policy_of(self, repo: str | None, base: str | None) -> ReviewPolicy:
        """A base with no [review] table has no reviewer and holds nothing, as with an empty table."""
        return self.policies.get((repo or "", base), _NO_POLICY)

    def forge_of(self, repo: str) -> ForgeBook:
        """For a rule, which must not change the state by looking."""
        return self.forges.get(repo) or ForgeBook()

    def forge_to_change(self, repo: str) -> ForgeBook:
        return self.forges.setdefault(repo, ForgeBook())

    def queue_of(self, task: str) -> tuple[str, str] | None:
        """The repository and base in whose landing queue the task is."""
        return next((key for key, queue in self.queues.items() if task in queue.entries), None)

    def standings(self, repo_and_base: tuple[str, str]) -> Iterator[Standing]:
        queue = self.queues.get(repo_and_base) or LandingQueue()
        return queue.standings(self.landings.get(repo_and_base), is_turn_taken=repo_and_base in self.landing_turns)


TeamDecision = Decision[State]
rule = Handlers()  # `@rule(COMMAND)` registers the function that decides that command.
fold = Handlers()  # `@fold(EVENT)` registers the function that applies that event to the state.
