"""The live file leases of a team, found by id, by holder, by deadline and by the paths that they cover."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from nightcrew._core.patterns.index import Budget, Conflict, PatternIndex
from nightcrew._protocol.events import Grant

# A repository, a task's files in it, and who asks, if that member's own lease is what stands in the others' way.
_Wanted = tuple[str, tuple[str, ...], str | None]


@dataclass(slots=True)
class Lease:
    grant: Grant
    taken_at: int
    expires_at: int | None = field(default=None, compare=False)
    ttl_ms: int | None = field(default=None, compare=False)
    known_to_block: set[_Wanted] = field(default_factory=set, compare=False)


@dataclass(slots=True)
class LeaseBook:
    live: dict[str, Lease] = field(default_factory=dict)
    granted: int = 0  # how many leases there have ever been
    by_holder: dict[str, dict[str, Lease]] = field(default_factory=dict)
    by_task: dict[str, dict[str, Lease]] = field(default_factory=dict)
    by_deadline: list[tuple[int, str]] = field(default_factory=list, compare=False)
    _by_repo: dict[str, PatternIndex] = field(default_factory=dict, compare=False)
    # A cache. One command can compare only so many patterns, and this lets the next command go on from there.
    _known_obstacles: dict[_Wanted, Conflict] = field(default_factory=dict, compare=False)
    # A cache too. By task: when comparing its files with the leases last took more work than a command may do.
    too_costly_at: dict[str, int] = field(default_factory=dict, compare=False)

    def held_by(self, name: str) -> list[Lease]:
        return list(self.by_holder.get(name, {}).values())

    def of_task(self, task: str) -> list[Lease]:
        return list(self.by_task.get(task, {}).values())

    def conflicts(
        self, repo: str, patterns: Sequence[str], budget: Budget, *, holder: str | None, shared: bool = False
    ) -> Iterator[Conflict]:
        """What stands in the way of `holder`: its own leases never do, nor do shared leases if it asks to share."""

        def harmless(id: str) -> bool:
            grant = self.live[id].grant
            return grant.holder == holder or (shared and grant.shared)

        index = self._by_repo.get(repo)
        return index.conflicts(patterns, budget, harmless) if index else iter(())

    def known_obstacle(self, repo: str, files: tuple[str, ...], *, holder: str | None) -> Conflict | None:
        """A conflict that was remembered for these files, if it still stands in the way of `holder`."""
        for asker in (None, holder):
            known = self._known_obstacles.get((repo, files, asker))
            if known is None or self.live[known.key].grant.holder != holder:
                return known
        return None

    def remember_obstacle(self, repo: str, files: tuple[str, ...], conflict: Conflict, *, holder: str | None) -> None:
        wanted = (repo, files, holder if (repo, files, None) in self._known_obstacles else None)
        self._known_obstacles[wanted] = conflict
        self.live[conflict.key].known_to_block.add(wanted)

    def _forget_obstacles(self, lease: Lease) -> None:
        for wanted in lease.known_to_block:
            self._known_obstacles.pop(wanted, None)
        lease.known_to_block.clear()

    def own(self, repo: str, patterns: Sequence[str], budget: Budget, *, holder: str) -> Iterator[Conflict]:
        """Where `patterns` meet what `holder` already has."""
        index = self._by_repo.get(repo)
        return index.conflicts(patterns, budget, lambda id: self.live[id].grant.holder != holder) if index else iter(())

    def add(self, grant: Grant, at: int) -> None:
        lease = self.live[grant.id] = Lease(grant, at)
        self.granted += 1
        self.by_holder.setdefault(grant.holder, {})[grant.id] = lease
        if grant.task:
            self.by_task.setdefault(grant.task, {})[grant.id] = lease
        self._by_repo.setdefault(grant.repo, PatternIndex()).add(grant.id, grant.patterns)
        if grant.ttl_ms is not None:
            self.set_deadline(lease, at + grant.ttl_ms, grant.ttl_ms)

    def amend(self, grant: Grant) -> None:
        """Change a lease's patterns."""
        self.live[grant.id].grant = grant
        self._forget_obstacles(self.live[grant.id])
        self._by_repo[grant.repo].add(grant.id, grant.patterns)

    def rename(self, old: str, new: str) -> None:
        for id, lease in self.by_holder.pop(old, {}).items():
            lease.grant = replace(lease.grant, holder=new)
            self.by_holder.setdefault(new, {})[id] = lease

    def remove(self, id: str) -> None:
        lease = self.live.pop(id)
        self._forget_obstacles(lease)
        self._drop_deadline(lease)
        if not self.live:
            self.too_costly_at.clear()
        self._by_repo[lease.grant.repo].remove(id)
        for index, key in ((self.by_holder, lease.grant.holder), (self.by_task, lease.grant.task)):
            if key:
                del index[key][id]
                if not index[key]:
                    del index[key]

    def set_deadline(self, lease: Lease, expires_at: int, ttl_ms: int) -> None:
        self._drop_deadline(lease)
        lease.expires_at, lease.ttl_ms = expires_at, ttl_ms
        insort(self.by_deadline, (expires_at, lease.grant.id))

    def _drop_deadline(self, lease: Lease) -> None:
        if lease.expires_at is not None:
            del self.by_deadline[bisect_left(self.by_deadline, (lease.expires_at, lease.grant.id))]
