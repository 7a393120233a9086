"""Deleting the branches of tests that were written first. One stays until the merge, for the sake of `task reopen`."""

import contextlib
import time
from collections.abc import Sequence

from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.running.errors import GitFailed
from nightcrew_agents._git.tasks.waiting_tests import tests_branches
from nightcrew_agents._worker.client import WorkerClient

_EVERY_S = 3600.0


class SpentTests:
    def __init__(self, client: WorkerClient) -> None:
        self._client = client
        self._due_at = 0.0

    async def remove_when_due(self, repositories: Sequence[Repository]) -> None:
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + _EVERY_S
        for repository in repositories:
            with contextlib.suppress(GitFailed):
                branches = await repository.branches(repository.remote, f"{tests_branches(self._client.team)}*")
                await repository.delete(repository.remote, [name for name in branches if await self._is_spent(name)])

    async def _is_spent(self, branch: str) -> bool:
        """A branch that the hub does not know of stays, since the hub may have been restored."""
        task_id = branch.removeprefix(tests_branches(self._client.team)).partition("-")[0]
        author = await self._client.try_show(task_id)
        tests = author.left_tests if author else None
        if not (tests and tests.branch == branch and tests.landed_with):
            return False
        carrier = await self._client.try_show(tests.landed_with)
        return bool(carrier and carrier.status == "completed" and (carrier.merged or not carrier.landed))
