"""Whether a task can be claimed, and by whom."""

from bisect import bisect_left
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from heapq import merge
from itertools import islice

from nightcrew._core.engine.bounds import clip, first_few
from nightcrew._core.patterns.index import Budget, PatternIndex
from nightcrew._core.state.board import TIMED, UNDER_WAY, WITH_FILES, Subqueue
from nightcrew._core.state.lookup import in_group
from nightcrew._core.state.offers import might_lose_tests, might_misread
from nightcrew._core.state.task import Task
from nightcrew._core.state.task_index import lazy_slice, number_of, rank_of, sort_key
from nightcrew._core.state.team import Member, State
from nightcrew._protocol import limits
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import roughly


class Readiness:
    """Looks at any number of tasks for one command, on one budget of pattern checks."""

    def __init__(self, state: State, now: int, claimer: str | None = None) -> None:
        self._state, self._now, self._claimer = state, now, claimer
        self._budget = Budget()
        self._budget_ran_out = self._cached_a_conflict = False
        self._files_under_way: dict[tuple[str, str | None], PatternIndex] = {}  # by repository and base

    @property
    def would_get_further(self) -> bool:
        """The budget ran out before every task was checked, and the next command will not repeat this one's checks."""
        return self._budget_ran_out and self._cached_a_conflict

    def obstacles(self, task: Task) -> Iterator[str]:
        """Why a pending task is not ready, cheapest check first."""
        for hold in task.holds:
            yield f"on hold ({hold.kind}{': ' + clip(hold.detail, 200) if hold.detail else ''})"
        if awaited := self._state.board.awaited(task):
            yield "waits for " + first_few([f"{other.id} ({other.status.replace('_', ' ')})" for other in awaited])
        if task.not_before is not None and task.not_before > self._now:
            yield f"starts in {roughly(task.not_before - self._now)}"
        if lease := self.lease_in_the_way(task):
            yield lease

    def lease_in_the_way(self, task: Task) -> str | None:
        if not (task.files and task.repo):
            return None
        leases = self._state.leases
        conflict = leases.known_obstacle(task.repo, task.files, holder=self._claimer)
        if conflict is None:
            try:
                conflict = next(leases.conflicts(task.repo, task.files, self._budget, holder=self._claimer), None)
            except Refused:
                self._budget_ran_out = True
                return "its files have not been checked, as there are too many patterns; ask for it by id"
            if conflict:
                leases.remember_obstacle(task.repo, task.files, conflict)
                self._cached_a_conflict = True
        if conflict is None:
            return self._unlanded_work_in_the_way(task, task.repo)
        return f"{clip(conflict.path, 200)} is leased by {leases.live[conflict.key].grant.holder}"

    def _unlanded_work_in_the_way(self, task: Task, repo: str) -> str | None:
        """Work that waits for a reviewer has no lease. A task that began on its files now would conflict with it.

        That work may itself be waiting for its base to be fixed, or for a landing to be settled.
        """
        board = self._state.board
        if task.is_under_way or task.fixes_base or task.landing or not board.count(UNDER_WAY):
            return None
        files = self._files_under_way.get((repo, task.base))
        if files is None:
            files = self._files_under_way[repo, task.base] = PatternIndex()
            for other in board.tasks_in(UNDER_WAY):
                if (other.repo, other.base) == (repo, task.base) and (other.not_before or 0) <= self._now:
                    files.add(other.id, other.files)
        try:
            conflict = next(files.conflicts(task.files, self._budget, lambda key: False), None)
        except Refused:  # There are too many patterns to compare, and the worst that follows is a conflict.
            return None
        return conflict and f"{clip(conflict.path, 200)} is a file of {conflict.key}, whose work is yet to land"

    def is_ready(self, task: Task) -> bool:
        return task.status == "pending" and next(self.obstacles(task), None) is None

    def first_ready(self, subqueues: Iterable[Subqueue], member: Member, pass_over: Container[str] = ()) -> Task | None:
        """This member's next task from these subqueues, passing over tasks that wait for a time or a lease."""
        board = self._state.board
        tasks = map(board.at, merge(*(board.index[subqueue] for subqueue in subqueues)))
        wanted = (task for task in tasks if task.id not in pass_over)
        return next((task for task in wanted if not why_unfit(self._state, task, member) and self.is_ready(task)), None)

    def starting_later(self) -> Iterator[int]:
        """The sort keys of the queue's tasks whose time has not come, soonest first."""
        timed = self._state.board.index[TIMED]
        return lazy_slice(timed, bisect_left(timed, sort_key(self._now + 1)))

    def next_start_in_ms(self) -> int | None:
        return next((rank_of(start) - self._now for start in self.starting_later()), None)

    def obstructed(self, *, at_a_glance: bool) -> set[int]:
        """The numbers of the queue's tasks that are not ready. `at_a_glance` checks only the first for leases."""
        board = self._state.board
        found = set(map(number_of, self.starting_later()))
        if self._state.leases.live or board.count(UNDER_WAY):
            with_files = islice(board.tasks_in(WITH_FILES), limits.GLANCE_TASKS_MAX if at_a_glance else None)
            found.update(task.number for task in with_files if self.lease_in_the_way(task))
        return found


def unlanded_before(state: State, task: Task) -> Task | None:
    """A task that this one builds on, and whose code is only in the checkout where it was done."""
    found = next(filter(None, (_find_unlanded(state, id) for id in (*task.after, *task.children))), None)
    return state.board.tasks[found] if found else None


def _find_unlanded(state: State, first: str) -> str | None:
    """The id of the unlanded task that `first` is or is built on. Many tasks share one past, so this is cached."""
    known = state.board.unlanded_cache
    earlier, seen = deque([first]), {first}
    while earlier:
        id = earlier.popleft()
        if id in known:
            found = known[id]
        else:
            other = state.board.tasks[id]
            found = id if other.unlanded else None
            finisher = state.members.get(other.finished_by or "")
            # A worker starts only on landed work, but work done by hand may rest on more that has not landed.
            if other.status == "completed" and not (finisher and finisher.worker):
                earlier += [id for id in (*other.after, *other.children) if id not in seen]
                seen.update(other.after, other.children)
        if found:
            known[first] = found
            return found
    known.update(dict.fromkeys(seen))
    return None


def _why_unfit_for_subqueue(state: State, subqueue: Subqueue, member: Member) -> str | None:
    to = subqueue.to
    if subqueue.landing and not member.worker:
        return "is half landed, which only a worker can settle"
    if subqueue.review and not member.worker:
        return "waits for a review, which only a worker can do"
    if subqueue.repair and not member.worker:
        return "works on the landed branch itself, which only a worker can do"
    if to and not (in_group(state, member, to[1:]) if to.startswith("@") else to == member.name):
        return f"is assigned to {to}"
    if subqueue.runtimes and member.runtime not in subqueue.runtimes:
        return f"needs the runtime {' or '.join(subqueue.runtimes)}"
    if missing := [role for role in subqueue.roles if role not in member.roles]:
        return f"needs the role {', '.join(missing)}"
    return None


def subqueues_for(state: State, member: Member) -> Iterator[Subqueue]:
    """The parts of the queue whose requirements this member meets."""
    subqueues = state.board.index.family(Subqueue)
    return (subqueue for subqueue in subqueues if not _why_unfit_for_subqueue(state, subqueue, member))


def _host_with_withheld_work(state: State, task: Task, worker: Member) -> str | None:
    """Another host, if the task's work was withheld there for a secret, and a worker there can go on from it."""
    saved = task.checkpoint
    if not (task.found_secrets and saved and not saved.pushed and saved.host != worker.host):
        return None
    for other in state.members.values():
        is_on_duty = other.worker and other.lifecycle == "active" and not other.shutdown_by
        has_the_clone = other.host == saved.host and task.repo in (None, *other.repos)
        if is_on_duty and has_the_clone and not why_unfit(state, task, other):
            return saved.host
    return None


def why_unfit(state: State, task: Task, member: Member, will_run: Mapping[str, str] = {}) -> str | None:
    """Why this member cannot take this task. In a forecast, `will_run` has the runtime expected to do each task."""
    if task.container:
        return "has no work of its own, and completes by itself"
    if why := _why_unfit_for_subqueue(state, Subqueue.of(task), member):
        return why
    if task.planning and not (member.worker and member.duty and member.duty.plans):
        return "is to be planned, which needs a worker of a later release than 0.1"
    if might_misread(task, member):
        return "comes from a forge, and needs a worker of a later release than 0.1"
    if might_lose_tests(state, task, member):
        return "has tests that are written first, and needs a worker of a later release than 0.1"
    if task.awaits_review:
        return None
    if member.worker and member.runtime in task.given_up_by:
        return f"was given up by {member.runtime}, so another runtime is to try it"
    if member.worker and not task.landing and (earlier := unlanded_before(state, task)):
        return f"builds on {earlier.id}, whose code has not landed"
    if member.worker and (host := _host_with_withheld_work(state, task, member)):
        return f"has work that is only on {host}, where a worker can go on from it"
    others = task.needs.not_runtime_of
    if same := [id for id in others if will_run.get(id, state.board.tasks[id].runtime) == member.runtime]:
        return f"needs another runtime than {member.runtime}, which did {first_few(same)}"
    return None
