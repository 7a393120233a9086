"""Which worker would take which task: claiming played forward, as if every task took one step and succeeded."""

from collections import Counter
from enum import Enum, auto
from heapq import heappop, heappush
from typing import NamedTuple

from msgspec.structs import replace

from nightcrew._core.patterns.index import Budget, PatternIndex
from nightcrew._core.state.board import QUEUE, Subqueue
from nightcrew._core.state.offers import offer_for, repo_for, suits, would_ignore_review
from nightcrew._core.state.spend import DAY_MS
from nightcrew._core.state.task import Task
from nightcrew._core.state.team import Member, State
from nightcrew._core.tasks.readiness import why_unfit
from nightcrew._core.workers.fitness import could_work_on
from nightcrew._protocol.refusals import Refused

# A worker sits a step out after passing over this many tasks for their files, or a long board would cost its square.
_PASSED_OVER_MAX = 20


class ObjectionKind(Enum):
    REPO = auto()  # The worker does not work in the task's repository.
    BASE = auto()  # The task's base fails, or lacks one of the task's gates.
    OTHER = auto()


class Objection(NamedTuple):
    """Why a worker would not take a task. `text` follows the task's id in a sentence."""

    kind: ObjectionKind
    text: str


class _Running(NamedTuple):
    task: Task
    runtime: str
    repo: str | None


class Projection:
    def __init__(self, state: State, workers: list[Member], now: int) -> None:
        self._state, self._workers, self._now = state, workers, now
        self.claims: list[tuple[int, Task, Member]] = []  # the step, the task and its worker, in order
        self.runtime_by_task: dict[str, str] = {}  # by task: the runtime that will have done it
        self.fixed_bases: set[tuple[str | None, str | None]] = set()  # the repositories and bases that a task will fix
        # By worker: a heap with the rank and the number of each task that the worker could take.
        self._queues: dict[str, list[tuple[int, int]]] = {worker.name: [] for worker in workers}
        self._later: list[tuple[int, str]] = []  # a heap of the start times that have not come, each with its task
        self._on_failing_bases: list[Task] = []
        self._containers: list[Task] = []  # These are ready to complete, which takes no step.
        # By unclaimed task: how many tasks it still waits for.
        self._awaits = {task.id: len(self.awaited(task)) for task in state.board.tasks_in("pending")}
        self._clock = now
        self._budget = Budget()
        self._play()
        self.reviewers = self._share_out_reviews()  # by task

    def _share_out_reviews(self) -> dict[str, Member]:
        """A review is taken to need no step, and goes to whichever worker that may do it has the fewest."""
        reviewers: dict[str, Member] = {}
        counts = Counter[str]()
        able_by_subqueue: dict[Subqueue, list[Member]] = {}
        for _, task, taker in self.claims:
            by = self._state.policy_of(repo_for(task, taker), task.base).by
            if not by or (task.is_submitted and not task.awaits_review):
                continue
            if task.planning:  # A planning task changes no file, so it has no review.
                continue
            author = task.runtime if task.is_submitted else taker.runtime
            able = able_by_subqueue.get(Subqueue.of(task)) or self._able_to_review(task)
            able_by_subqueue[Subqueue.of(task)] = able
            others = [worker for worker in able if worker.runtime != author] if by == "other" else []
            reviewer = min(others or able or [taker], key=lambda worker: counts[worker.name])
            reviewers[task.id] = taker if task.awaits_review and task.holder else reviewer
            counts[reviewers[task.id].name] += 1
        return reviewers

    def _able_to_review(self, task: Task) -> list[Member]:
        """If no worker is able now, as while the team is paused, the work and its review wait for the same thing."""
        in_repo = [worker for worker in self._workers if repo_for(task, worker)]
        return [worker for worker in in_repo if could_work_on(self._state, task, worker, self._now)] or in_repo

    def awaited(self, task: Task) -> list[Task]:
        by_id = {other.id: other for other in self._state.board.awaited(task)}
        return [other for other in by_id.values() if other.id not in self.runtime_by_task]

    def too_late(self, task: Task) -> bool:
        return (task.not_before or 0) > self._now + DAY_MS

    def objection(self, task: Task, worker: Member) -> Objection | None:
        repo, duty = repo_for(task, worker), worker.duty
        if repo is None:
            return Objection(ObjectionKind.REPO, f"belongs to the repository {task.repo}")
        if why := why_unfit(self._state, task, worker, self.runtime_by_task):
            return Objection(ObjectionKind.OTHER, why)
        if duty is None:
            return None
        if duty.until is not None and (task.not_before or 0) >= duty.until:
            return Objection(ObjectionKind.OTHER, f"starts after {worker.name} stops")
        offer = offer_for(task, worker)
        if offer is None:
            return None
        will_be_sound = offer.sound or (repo, task.base) in self.fixed_bases
        if suits(self._state, replace(offer, sound=will_be_sound), task):
            return None
        if offer.sound and would_ignore_review(self._state, offer):
            return Objection(ObjectionKind.OTHER, f"has a [review] table, which the release on {worker.host} ignores")
        if offer.sound:
            return Objection(ObjectionKind.BASE, "names a gate that its base lacks")
        return Objection(ObjectionKind.BASE, f"has a base that fails on {worker.host}")

    def _play(self) -> None:
        board = self._state.board
        by_name = {worker.name: worker for worker in self._workers}
        for task in board.tasks_in(QUEUE):
            self._enqueue(task)
        held = list(board.tasks_in("in_progress"))
        self.claims += [(0, task, by_name[task.holder]) for task in held if task.holder in by_name]
        running = [_Running(task, task.runtime or "", task.repo) for task in held]
        free = [worker for worker in self._workers if not worker.claims]
        step = 1
        while True:
            while self._containers:
                self._finish(self._containers.pop(), "", None)
            running += self._claim(step, free, [each.task for each in running])
            if not (running or self._later):
                return
            for task, runtime, repo in running:
                self._finish(task, runtime, repo)
            if not running:  # Nothing can start until the next start time.
                self._clock = self._later[0][0]
                while self._later and self._later[0][0] <= self._clock:
                    self._enqueue(board.tasks[heappop(self._later)[1]])
            if self.claims and self.claims[-1][0] == step:  # A step in which nothing was claimed is not counted.
                step += 1
            running, free = [], self._workers

    def _enqueue(self, task: Task) -> None:
        if task.holds or self.too_late(task):
            return
        if task.container:
            self._containers.append(task)
            return
        if task.not_before and task.not_before > self._clock:
            heappush(self._later, (task.not_before, task.id))
            return
        objections = [self.objection(task, worker) for worker in self._workers]
        for worker, objection in zip(self._workers, objections, strict=True):
            if objection is None:
                heappush(self._queues[worker.name], (task.rank, task.number))
        if any(objection and objection.kind is ObjectionKind.BASE for objection in objections):
            self._on_failing_bases.append(task)

    def _claim(self, step: int, free: list[Member], running: list[Task]) -> list[_Running]:
        leased: dict[str | None, PatternIndex] = {}
        for task in running:
            leased.setdefault(task.repo, PatternIndex()).add(task.id, task.files)
        taken = []
        for worker in free:
            if found := self._pop_first_free(self._queues[worker.name], leased):
                leased.setdefault(found.repo, PatternIndex()).add(found.id, found.files)
                del self._awaits[found.id]
                self.claims.append((step, found, worker))
                author = (found.runtime or "") if found.is_submitted else worker.runtime
                taken.append(_Running(found, author, repo_for(found, worker)))
        return taken

    def _pop_first_free(self, queue: list[tuple[int, int]], leased: dict[str | None, PatternIndex]) -> Task | None:
        found: Task | None = None
        passed: list[tuple[int, int]] = []
        while queue and not found and len(passed) < _PASSED_OVER_MAX:
            entry = heappop(queue)
            task = self._state.board.at(entry[1])
            if task.id not in self._awaits:
                continue
            if self._collides(task, leased):
                passed.append(entry)
            else:
                found = task
        for entry in passed:
            heappush(queue, entry)
        return found

    def _collides(self, task: Task, leased: dict[str | None, PatternIndex]) -> bool:
        if not (task.repo and task.files and leased.get(task.repo)):
            return False
        try:
            return any(leased[task.repo].conflicts(task.files, self._budget, lambda key: False))
        except Refused:  # Too many patterns to compare. That can move a task by a step, but never leaves it out.
            return False

    def _finish(self, task: Task, runtime: str, repo: str | None) -> None:
        self.runtime_by_task[task.id] = runtime
        if task.fixes_base:
            self.fixed_bases.add((repo, task.base))
            waiting, self._on_failing_bases = self._on_failing_bases, []
            for other in waiting:
                self._enqueue(other)
        for id in dict.fromkeys(task.waiters):
            if id in self._awaits:
                self._awaits[id] -= 1
                if not self._awaits[id]:
                    self._enqueue(self._state.board.tasks[id])
