"""Whether a task can be claimed, and by whom."""

from bisect import bisect_left
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from heapq import merge

from nightcrew._core.engine.bounds import clip, first_few
from nightcrew._core.engine.decision import Unfinished
from nightcrew._core.patterns.index import Budget, Conflict, PatternIndex
from nightcrew._core.state.board import TIMED, UNDER_WAY, Subqueue
from nightcrew._core.state.lookup import in_group
from nightcrew._core.state.offers import might_lose_tests, might_misread
from nightcrew._core.state.task import Task
from nightcrew._core.state.task_index import lazy_slice, number_of, rank_of, sort_key
from nightcrew._core.state.team import Member, State
from nightcrew._protocol.plans import reason_shown
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import roughly

_NOT_CHECKED = "its files have not been checked, as there are too many patterns; ask for it by id"
_TOO_COSTLY = "its files are too many to compare with the leases; name fewer, or wait for leases to end"
_TOO_COSTLY_FOR_MS = 60_000  # Searches pass over such a task for this long, so that they reach those behind it.

_Branch = tuple[str | None, str | None]  # a repository and a base


class Readiness:
    """Looks at any number of tasks for one command, on one budget of pattern checks.

    When the budget is spent, a task is neither ready nor blocked, and no caller may take it for either.
    """

    def __init__(self, state: State, now: int, claimer: str | None = None) -> None:
        self._state, self._now, self._claimer = state, now, claimer
        self._budget = Budget()
        self._found_free: set[str] = set()
        self._under_way: dict[_Branch, tuple[dict[str, Task], PatternIndex]] = {}
        self._cached_an_obstacle = False
        self.gave_up = False  # The budget was spent before some task's files had been checked.
        self.too_costly: list[str] = []  # the tasks that a search passed over, as no command can check their files

    @property
    def would_get_further(self) -> bool:
        """The budget ran out before every task was checked, and the next command will not repeat this one's checks."""
        return self.gave_up and self._cached_an_obstacle

    def obstacles(self, task: Task) -> Iterator[str]:
        """Why a pending task is not ready, cheapest check first."""
        for hold in task.holds:
            yield f"on hold ({hold.kind}{': ' + clip(reason_shown(hold.detail), 200) if hold.detail else ''})"
        if awaited := self._state.board.awaited(task):
            yield "waits for " + first_few([f"{other.id} ({other.status.replace('_', ' ')})" for other in awaited])
        if task.not_before is not None and task.not_before > self._now:
            yield f"starts in {roughly(task.not_before - self._now)}"
        if lease := self.lease_in_the_way(task):
            yield lease

    def lease_in_the_way(self, task: Task) -> str | None:
        if not (task.files and task.repo) or task.id in self._found_free:
            return None
        if conflict := self._state.leases.known_obstacle(task.repo, task.files, holder=self._claimer):
            return self._describe_lease(conflict)
        if self._budget.left <= 0:
            self.gave_up = True
            return _NOT_CHECKED
        # A check that has begun may take a whole budget. So every command settles at least one more task.
        budget = Budget()
        granted = budget.left
        obstacle = self._compare_with_leases(task, task.repo, budget) or self._compare_with_unlanded_work(task, budget)
        self._budget.left -= granted - budget.left
        if obstacle:
            self._cached_an_obstacle = True
        else:
            self._found_free.add(task.id)
        return obstacle

    def _describe_lease(self, conflict: Conflict) -> str:
        return f"{clip(conflict.path, 200)} is leased by {self._state.leases.live[conflict.key].grant.holder}"

    def _compare_with_leases(self, task: Task, repo: str, budget: Budget) -> str | None:
        leases = self._state.leases
        try:
            conflict = next(leases.conflicts(repo, task.files, budget, holder=self._claimer), None)
        except Refused:
            leases.too_costly_at[task.id] = self._now
            return _TOO_COSTLY
        leases.too_costly_at.pop(task.id, None)
        if conflict is None:
            return None
        leases.remember_obstacle(repo, task.files, conflict, holder=self._claimer)
        return self._describe_lease(conflict)

    def _gives_way_to_unlanded_work(self, task: Task) -> bool:
        """Work that waits for a reviewer has no lease. A task that began on its files now would conflict with it.

        That work may itself be waiting for its base to be fixed, or for a landing to be settled.
        """
        return bool(self._state.board.count(UNDER_WAY)) and not (task.is_under_way or task.fixes_base or task.landing)

    def _unlanded_work_beside(self, task: Task) -> tuple[dict[str, Task], PatternIndex]:
        branch = (task.repo, task.base)
        if branch not in self._under_way:
            tasks, files = self._under_way[branch] = {}, PatternIndex()
            for other in self._state.board.tasks_in(UNDER_WAY):
                if (other.repo, other.base) == branch and (other.not_before or 0) <= self._now:
                    tasks[other.id] = other
                    files.add(other.id, other.files)
        return self._under_way[branch]

    def _compare_with_unlanded_work(self, task: Task, budget: Budget) -> str | None:
        if not self._gives_way_to_unlanded_work(task):
            return None
        _, files = self._unlanded_work_beside(task)
        try:
            conflict = next(files.conflicts(task.files, budget, lambda key: False), None)
        except Refused:  # There are too many patterns to compare, and the worst that follows is a conflict.
            return None
        if conflict is None:
            return None
        self._state.board.kept_back_cache[task.id] = (task.files, conflict)
        return f"{clip(conflict.path, 200)} is a file of {conflict.key}, whose work is yet to land"

    def _is_still_kept_back(self, task: Task) -> bool:
        files, conflict = self._state.board.kept_back_cache[task.id]
        other = self._unlanded_work_beside(task)[0].get(conflict.key)
        is_unchanged = files == task.files and other is not None and conflict.held in other.files
        return is_unchanged and self._gives_way_to_unlanded_work(task)

    def is_known_to_be_blocked(self, task: Task) -> bool:
        """Whether an earlier check found its files not to be free, for a reason that stands. This costs no budget."""
        if not (task.files and task.repo):
            return False
        leases = self._state.leases
        if leases.known_obstacle(task.repo, task.files, holder=self._claimer):
            return True
        if task.id in leases.too_costly_at and abs(self._now - leases.too_costly_at[task.id]) < _TOO_COSTLY_FOR_MS:
            self.too_costly.append(task.id)
            return True
        return task.id in self._state.board.kept_back_cache and self._is_still_kept_back(task)

    def has_free_files(self, task: Task) -> bool | None:
        """None if the budget is spent."""
        if self.is_known_to_be_blocked(task):
            return False
        obstacle = self.lease_in_the_way(task)
        if obstacle == _TOO_COSTLY:
            self.too_costly.append(task.id)
        return None if obstacle == _NOT_CHECKED else obstacle is None

    def is_ready(self, task: Task) -> bool:
        return task.status == "pending" and next(self.obstacles(task), None) is None

    def first_ready(self, subqueues: Iterable[Subqueue], member: Member, pass_over: Container[str] = ()) -> Task | None:
        """This member's next task from these subqueues. None means that there is none: giving up is `Unfinished`."""
        board = self._state.board
        for task in map(board.at, merge(*(board.index[subqueue] for subqueue in subqueues))):
            if (task.not_before or 0) > self._now or task.id in pass_over or self.is_known_to_be_blocked(task):
                continue
            if why_unfit(self._state, task, member):
                continue
            is_free = self.has_free_files(task)
            if is_free is None:
                raise Unfinished
            if is_free:
                return task
        return None

    def starting_later(self) -> Iterator[int]:
        """The sort keys of the queue's tasks whose time has not come, soonest first."""
        timed = self._state.board.index[TIMED]
        return lazy_slice(timed, bisect_left(timed, sort_key(self._now + 1)))

    def next_start_in_ms(self) -> int | None:
        return next((rank_of(start) - self._now for start in self.starting_later()), None)

    def obstructed(self, with_files: Sequence[int]) -> tuple[set[int], Sequence[int]]:
        """Check the tasks with these keys in order, for as long as the budget lasts.

        Gives the numbers of those whose files are not free and of all that start later, and the keys left unchecked.
        """
        board = self._state.board
        found = set(map(number_of, self.starting_later()))
        if self._state.leases.live or board.count(UNDER_WAY):
            for position, task in enumerate(map(board.at, with_files)):
                is_free = task.number not in found and self.has_free_files(task)
                if is_free is None:
                    return found, with_files[position:]
                if not is_free:
                    found.add(task.number)
        return found, ()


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
