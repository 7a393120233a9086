"""The hub's own log in a running coordinator. The teams that run, and the broker's users, follow from it."""

import asyncio
import copy
from collections.abc import Callable

from nats.js import JetStreamContext

from nightcrew._core.hub import HUB, HubState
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


class HubLoop(CommitLoop[HubState]):
    def __init__(self, around: Surroundings, group: asyncio.TaskGroup, admit: Callable[[HubState], None]) -> None:
        log = Log(around.store, subjects.HUB, "hub")
        super().__init__("The hub", log, around.term, around.clock, lambda: Ledger(HUB, HubState()))
        self._around, self._group, self._admit = around, group, admit
        self.settled = HubState()  # The ledger's own state is ahead of the log while an entry is being appended.
        self.teams: dict[str, TeamLoop] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def followed(self) -> None:
        if self.term.held():
            await self._remove_deleted_teams()
        await self._settle()

    async def committed(self, batch: Batch[HubState], entry: ev.Entry | None) -> None:
        if entry:
            await self._settle()
            if any(isinstance(event, ev.TeamDeleted) for event in batch.events):
                await self._remove_deleted_teams()

    async def _settle(self) -> None:
        state = self.ledger.state
        if state == self.settled:
            return
        for name, team in list(self.teams.items()):
            if team.uid in state.deleted:
                del self.teams[name]
                self._tasks[name].cancel()
                await asyncio.wait([self._tasks.pop(name)])
                if name in state.teams and self.term.held():  # Its successor needs the streams' names.
                    await self._remove_deleted_teams()
        self.settled = copy.deepcopy(state)
        self._around.set_hosts(list(self.settled.hosts.values()))
        for name, listing in state.teams.items():
            if name not in self.teams:
                self.teams[name] = TeamLoop(name, listing.uid, self._around)
                self._tasks[name] = self._group.create_task(self.teams[name].serve())
        if state.hosts:
            self._admit(self.settled)

    async def _remove_deleted_teams(self) -> None:
        """A stream is removed only when the log says that its very uid was deleted, never for being unknown."""
        deleted = self.ledger.state.deleted

        async def remove(js: JetStreamContext) -> None:
            for uid, name in deleted.items():
                if await stream_description(js, subjects.log_stream(name)) == uid:
                    await Signs.delete(js, name)
                    await delete_stream(js, subjects.log_stream(name))
                delete_index(self._around.index_file(uid))

        await persistently(self._around.store, remove)
