"""The hub's own log in a running coordinator. The teams that run, and the broker's users, follow from it."""

import asyncio
import contextlib
import copy
import logging
import time
from collections.abc import Callable

from nats.js import JetStreamContext

from nightcrew._core.engine.ledger import Batch, Done, Ledger, Outcome, Submission
from nightcrew._core.hub.hosts import HubState, refuse_an_agents_name
from nightcrew._core.hub.machine import HUB
from nightcrew._hub.revocations import ended_keys
from nightcrew._protocol import clocks, commands as c, events as ev, subjects, views
from nightcrew._protocol.brokers import ShowBrokers
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.stopped import ListStoppedTeams, StoppedTeam
from nightcrew._protocol.times import instant
from nightcrew._protocol.wire import Notice, encode
from nightcrew._service.commit_loop import CommitLoop, own_submission
from nightcrew._service.context import CoordinatorContext
from nightcrew._service.team import TeamLoop
from nightcrew._store.history import delete_index
from nightcrew._store.liveness import LivenessStore
from nightcrew._store.log import Log
from nightcrew._store.reach import forget_log
from nightcrew._store.snapshots import Snapshots
from nightcrew._store.streams import delete_stream, retry_forever, stream_description
from nightcrew._transport.cancellation import stop
from nightcrew._transport.pace import until_next_second

_LOADING_PATIENCE_S = 1.0
_log = logging.getLogger(__name__)

Admit = Callable[[HubState, dict[str, str]], None]


class HubLoop(CommitLoop[HubState]):
    def __init__(
        self,
        context: CoordinatorContext,
        group: asyncio.TaskGroup,
        admit: Admit,
        addresses: Callable[[], views.Addresses],
    ) -> None:
        log = Log(context.store, subjects.HUB, subjects.HUB_UID)
        super().__init__("The hub", log, context, lambda: Ledger(HUB, HubState()))
        self._context, self._group, self._admit, self._addresses = context, group, admit, addresses
        self.committed_state = HubState()  # The ledger's state is ahead of the log while an entry is being appended.
        self.teams: dict[str, TeamLoop] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._admitted: tuple[dict[str, str], set[str]] = ({}, set())  # the logins, and the keys that have ended
        self.last_heard_at: dict[str, float] = {}  # when each host last sent anything, in seconds since 1970

    async def carry_out(self, submission: Submission) -> Outcome:
        """Submit a command for the hub, with the steps before and after it that involve the teams or this machine."""
        command = submission.command
        self._check_person(submission)
        if isinstance(command, c.CreateTeam) and command.name.lower() not in self.teams:
            await self._require_every_node()
        if isinstance(command, c.AcceptInvitation):
            # The name may be a revoked host's, whose sessions the new host must not inherit.
            await self._shut_out_revoked_hosts()
        outcome = await self.submit(submission)
        if isinstance(command, c.RevokeHost):
            await self._shut_out_revoked_hosts()
        elif isinstance(outcome, Done) and isinstance(command, clocks.ShowHubTime):
            return Done(self._hub_time())
        elif isinstance(outcome, Done) and isinstance(command, clocks.ResetClock):
            return await self._reset_clock()
        elif isinstance(outcome, Done) and isinstance(command, c.ListAddresses):
            return Done(self._addresses())
        elif isinstance(outcome, Done) and isinstance(command, ShowBrokers) and self._context.monitor:
            return Done(await self._context.monitor.poll())
        elif isinstance(outcome, Done) and isinstance(command, ListStoppedTeams):
            return Done(await self._stopped_teams(submission.caller.host))
        elif isinstance(outcome, Done) and isinstance(command, c.ListHosts):
            for host in outcome.result:
                if host.status == "member" and host.name in self.last_heard_at:
                    host.last_seen_at = instant(int(self.last_heard_at[host.name] * 1000))
        return outcome

    async def _stopped_teams(self, host: str) -> list[StoppedTeam]:
        """Just after a start, this waits a moment for the teams whose logs are still being read."""
        state, deadline = self.committed_state, time.monotonic() + _LOADING_PATIENCE_S
        teams = [self.teams[name] for name in sorted(state.teams) if host in self._context.hosts_of(name)]
        while not all(team.warm or team.broken for team in teams) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        return [
            StoppedTeam(team.team, team.uid, team.broken.message, team.broken.hint, team.reach.latest)
            for team in teams
            if team.broken
        ]

    def _hub_time(self) -> clocks.HubTime:
        loops: list[HubLoop | TeamLoop] = [self, *self.teams.values()]
        latest, wall = max(loop.clock.now(loop.ledger.at) for loop in loops), self._context.clock.wall()
        return clocks.HubTime(wall, latest - wall)

    async def _reset_clock(self) -> Outcome:
        before, clock = self._hub_time(), self._context.clock
        clock.believe_the_wall_clock()
        outcomes = [await self.submit(own_submission(clocks.SetHubClockBack(clock.now())))]
        for team in [team for team in self.teams.values() if not team.broken]:
            outcomes.append(await team.submit(own_submission(clocks.SetClockBack(clock.now()))))
        return next((outcome for outcome in outcomes if isinstance(outcome, Refused)), Done(before))

    async def _require_every_node(self) -> None:
        monitor, replicas = self._context.monitor, self._context.store.replicas
        if monitor and replicas > 1 and 0 < len((await monitor.poll()).nodes) < replicas:
            message = (
                f"A new team needs {replicas} nodes to hold its copies, and one is away. Other teams work as ever."
            )
            raise Refused("busy", message, "See `nightcrew cluster status`, and bring the node back.")

    def _check_person(self, submission: Submission) -> None:
        """Refuse an invitation, or its acceptance, if the person has an agent's name in a team that they would join."""
        command, caller, hub = submission.command, submission.caller, self.committed_state
        if isinstance(command, c.Invite) and command.person and caller.host in hub.hosts:
            person = command.person.lower()
            named = {team.lower() for team in command.teams}
            teams = [name for name in named or self.teams if hub.hosts[caller.host].may_use(name)]
        elif (invitation := hub.invitations.get(caller.host)) and invitation.is_open(self.clock.now()):
            person = caller.person
            teams = list(filter(invitation.host.may_use, self.teams))
        else:
            return
        refuse_an_agents_name(person, (self.teams[name].ledger.state for name in teams if name in self.teams))

    async def _shut_out_revoked_hosts(self) -> None:
        for team in list(self.teams.values()):
            await team.shut_out()

    async def run_periodic_checks(self) -> None:
        """Follow what changes with no command: invitations expire, and the hub's machine gets other addresses."""
        announced = None
        while True:
            await asyncio.sleep(until_next_second())
            self.nudge()  # so that the log is checked if the broker has restarted
            self._admit_logins()
            hosts = self.committed_state.hosts
            with contextlib.suppress(OSError, Refused):
                if self.serving and len(hosts) > 1 and (addresses := self._addresses()) != announced:
                    announced = addresses
                    for host in hosts:
                        self._context.front.publish(subjects.notice(subjects.HUB, host), encode(Notice()))

    def _admit_logins(self) -> None:
        """Update the broker's keys. On a full disk this is retried; the coordinator still refuses revoked hosts."""
        logins = self.committed_state.logins(self.clock.now())
        keys = (logins, ended_keys(self.committed_state))
        if self.committed_state.hosts and keys != self._admitted:
            try:
                self._admit(self.committed_state, logins)
            except OSError as error:
                _log.warning("The broker's list of keys cannot be written: %s", error)
            else:
                self._admitted = keys

    async def on_caught_up(self) -> None:
        await self._apply_committed_state()

    async def committed(self, batch: Batch[HubState], entry: ev.Entry | None) -> None:
        if entry:
            await self._apply_committed_state()

    async def _apply_committed_state(self) -> None:
        """Make the running teams and the broker's users match the hub's log.

        A deleted team's loop ends before its streams go, and they go before a team of the same name starts. In any
        other order the old loop could make the streams again, under a uid that marks them for removal.
        """
        state = self.ledger.state
        ending = []
        newly_deleted = state.deleted.keys() - self.committed_state.deleted.keys()
        if state != self.committed_state:
            self.committed_state = copy.deepcopy(state)
            self._context.set_hosts(list(self.committed_state.hosts.values()))
            self._context.revoked = tuple(state.revoked)
            for name in [name for name, team in self.teams.items() if team.uid in state.deleted]:
                del self.teams[name]
                if name in self._tasks:
                    ending.append(self._tasks.pop(name))
            for name in state.teams.keys() - self.teams.keys():
                self.teams[name] = TeamLoop(name, state.teams[name].uid, self._context)
        await stop(*ending)
        if folder := self._context.notes_folder:
            for uid in newly_deleted:
                forget_log(folder, state.deleted[uid], uid)
        if self.term.held():
            await self._remove_deleted_teams()
        for name in self.teams.keys() - self._tasks.keys():
            self._tasks[name] = self._group.create_task(self.teams[name].serve())
        self._admit_logins()

    async def _remove_deleted_teams(self) -> None:
        """A stream is removed only when the log says that its very uid was deleted, never for being unknown."""
        deleted = self.ledger.state.deleted

        async def remove(js: JetStreamContext) -> None:
            for uid, name in deleted.items():
                if await stream_description(js, subjects.log_stream(name)) == uid:
                    await LivenessStore.delete(js, name)
                    await Snapshots.delete(js, name)
                    await delete_stream(js, subjects.output_stream(name))
                    await delete_stream(js, subjects.log_stream(name))
                with contextlib.suppress(OSError):
                    delete_index(self._context.index_file(uid))

        await retry_forever(self._context.store, remove)
