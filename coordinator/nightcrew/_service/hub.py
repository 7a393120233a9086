"""The hub's own log in a running coordinator. The teams that run, and the broker's users, follow from it."""

import asyncio
import contextlib
import copy
from collections.abc import Callable

from nats.js import JetStreamContext

from nightcrew._core.hub import HUB, Host, HubState
from nightcrew._core.ledger import Batch, Ledger
from nightcrew._protocol import events as ev
from nightcrew._protocol import subjects
from nightcrew._service.commit_loop import CommitLoop
from nightcrew._service.surroundings import Surroundings
from nightcrew._service.team import TeamLoop
from nightcrew._store.history import delete_index
from nightcrew._store.log import Log
from nightcrew._store.signs import Signs
from nightcrew._store.streams import delete_stream, persistently, stream_description
from nightcrew._tasks import stop


class HubLoop(CommitLoop[HubState]):
    def __init__(self, around: Surroundings, group: asyncio.TaskGroup, admit: Callable[[HubState], None]) -> None:
        log = Log(around.store, subjects.HUB, "hub")
        super().__init__("The hub", log, around.term, around.clock, lambda: Ledger(HUB, HubState()))
        self._around, self._group, self._admit = around, group, admit
        self.settled = HubState()  # The ledger's own state is ahead of the log while an entry is being appended.
        self.teams: dict[str, TeamLoop] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._admitted: dict[str, Host] = {}

    async def followed(self) -> None:
        await self._settle()

    async def committed(self, batch: Batch[HubState], entry: ev.Entry | None) -> None:
        if entry:
            await self._settle()

    async def _settle(self) -> None:
        """A deleted team's loop ends before its streams go, and they go before a team of the same name starts.

        In any other order the old loop could make them again, under a uid that marks them for removal.
        """
        state, ending = self.ledger.state, []
        if state != self.settled:
            self.settled = copy.deepcopy(state)
            self._around.set_hosts(list(self.settled.hosts.values()))
            for name in [name for name, team in self.teams.items() if team.uid in state.deleted]:
                del self.teams[name]
                ending += [self._tasks.pop(name)] if name in self._tasks else []
            for name in state.teams.keys() - self.teams.keys():
                self.teams[name] = TeamLoop(name, state.teams[name].uid, self._around)
        await stop(*ending)
        if self.term.held():
            await self._remove_deleted_teams()
        for name in self.teams.keys() - self._tasks.keys():
            self._tasks[name] = self._group.create_task(self.teams[name].serve())
        if state.hosts and state.hosts != self._admitted:
            self._admit(self.settled)
            self._admitted = self.settled.hosts

    async def _remove_deleted_teams(self) -> None:
        """A stream is removed only when the log says that its very uid was deleted, never for being unknown."""
        deleted = self.ledger.state.deleted

        async def remove(js: JetStreamContext) -> None:
            for uid, name in deleted.items():
                if await stream_description(js, subjects.log_stream(name)) == uid:
                    await Signs.delete(js, name)
                    await delete_stream(js, subjects.log_stream(name))
                with contextlib.suppress(OSError):
                    delete_index(self._around.index_file(uid))

        await persistently(self._around.store, remove)
