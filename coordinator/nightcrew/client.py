"""The Python client: `connect` to a team, and `join` it as one or more agents."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path

from nightcrew._host.home import Home
from nightcrew._host.named_repository import name_repository
from nightcrew._host.project import chosen_team, find_project, resolve_patterns, split_at_commas
from nightcrew._protocol import commands as c, views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.reviews import ReviseTask
from nightcrew._protocol.task_definition import DEFAULT_PRIORITY, parse_needs
from nightcrew._protocol.times import millis, parse_duration
from nightcrew._protocol.wire import Actor
from nightcrew._protocol.workers.context import ListLessons
from nightcrew._protocol.workers.work import AskQuestion
from nightcrew._transport.heartbeats import HeartbeatSender
from nightcrew._transport.link import Link
from nightcrew._transport.team_client import TeamClient
from nightcrew._transport.waiting import await_claim, await_mail

__all__ = ["Agent", "Team", "connect"]

_Duration = float | timedelta | str  # seconds, or text such as "10m"
_Words = str | Iterable[str]
_MARKED_READ_AT_ONCE = 1000


def _ms(duration: _Duration) -> int:
    if isinstance(duration, str):
        return parse_duration(duration)
    return round(1000 * (duration.total_seconds() if isinstance(duration, timedelta) else duration))


def _words(words: _Words) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)


@contextlib.asynccontextmanager
async def connect(
    team: str | None = None, *, home: str | os.PathLike[str] | None = None, cwd: str | os.PathLike[str] | None = None
) -> AsyncIterator["Team"]:
    """Open a team with this machine's credentials. Agents joined inside the block leave when it ends.

    The team defaults as on the command line. `home` stands for NIGHTCREW_HOME, and `cwd` is where the repository
    is looked for and what file patterns are relative to.
    """
    opened = Team(Home(Path(home).expanduser().resolve()) if home else Home.current(), team, Path(cwd or Path.cwd()))
    try:
        await opened._client.call(c.ShowTeam())
        yield opened
    finally:
        await opened._close()


class Team:
    """An open team, made by `connect`. Every method may raise `Refused` or `Unreachable`."""

    def __init__(self, home: Home, name: str | None, cwd: Path) -> None:
        self._cwd = cwd
        self._project = find_project(cwd)
        self._repo = self._project.repo if self._project else None
        self.name = chosen_team(name, self._project)
        self._link = Link(home)
        self._client = TeamClient(self._link, self.name)
        self._joined: list[Agent] = []
        self._heartbeats = HeartbeatSender(self._link, self.name, f"client-{os.urandom(6).hex()}", self._pulses)

    async def join(self, name: str, *, runtime: str = "python", roles: _Words = ()) -> "Agent":
        joined = await self._client.call(c.Join(name, runtime, _words(roles)))
        agent = Agent(self, Actor(joined.agent.name, joined.incarnation))
        self._joined.append(agent)
        self._heartbeats.notices.wake()
        return agent

    async def agents(self) -> list[views.Agent]:
        return (await self._client.read_pages(c.ListAgents())).items

    async def tasks(self, *, ready: bool = False) -> list[views.Task]:
        return (await self._client.read_pages(c.ListTasks("ready" if ready else "all"))).items

    async def task(self, id: str) -> views.Task:
        return await self._client.call(c.ShowTask(id))

    async def leases(self) -> list[views.Lease]:
        return (await self._client.read_pages(c.ListLeases())).items

    async def lessons(self) -> list[views.Lesson]:
        """This repository's, or outside a repository all of the team's."""
        return await self._client.call(ListLessons(self._repo))

    async def thread(self, id: str) -> list[views.Message]:
        return (await self._client.read_pages(c.ReadThread(id))).items

    async def search(self, query: str) -> list[views.Hit]:
        return (await self._client.read_pages(c.Search(query))).items

    def _patterns(self, patterns: _Words) -> tuple[str, ...]:
        return tuple(resolve_patterns(self._project, self._cwd, _words(patterns)))

    def _pulses(self) -> list[c.Pulse]:
        return [c.Pulse(agent._actor.name, agent._actor.incarnation) for agent in self._joined]

    async def _close(self) -> None:
        await self._heartbeats.close()
        goodbyes = (self._link.call(self.name, c.Leave(), agent._actor, patience_s=3) for agent in self._joined)
        await asyncio.gather(*goodbyes, return_exceptions=True)  # An agent whose goodbye is lost goes offline in time.
        await self._link.close()


class Agent:
    """One session of an agent, made by `Team.join`. Repeating a `request_id` repeats its answer."""

    def __init__(self, team: Team, actor: Actor) -> None:
        self._team = team
        self._actor = actor
        self._client = TeamClient(team._link, team.name, actor)
        self._inbox_lock = asyncio.Lock()
        self.name = actor.name

    async def send(
        self,
        to: _Words,
        body: str,
        *,
        subject: str = "",
        cc: _Words = (),
        reply_to: str | None = None,
        ack: bool = False,
        urgent: bool = False,
        quiet: bool = False,
        allow_dead: bool = False,
        request_id: str | None = None,
    ) -> views.Sent:
        command = c.Send(
            _words(to), body, subject, _words(cc), reply_to, ack=ack, urgent=urgent, quiet=quiet, allow_dead=allow_dead
        )
        return await self._client.call(command, request_id=request_id)

    async def inbox(self, *, peek: bool = False, wait: _Duration = 0) -> list[views.Message]:
        """All unread mail, which is then marked read unless `peek`. With `wait`, wait that long for some."""
        team = self._team
        page = await await_mail(team._link, team.name, self._actor, c.PeekInbox(), _ms(wait), self._inbox_lock)
        try:
            mail = page.items
            if page.cursor:
                mail += (await self._client.read_pages(c.PeekInbox(page.cursor))).items
            if not peek:
                await self._mark_read([message.id for message in mail])
            return mail
        finally:
            self._inbox_lock.release()

    async def _mark_read(self, ids: list[str]) -> None:
        with contextlib.suppress(Refused, Unreachable):  # Mail that stays unread is shown again, which beats losing it.
            for start in range(0, len(ids), _MARKED_READ_AT_ONCE):
                await self._client.call(c.MarkRead(tuple(ids[start : start + _MARKED_READ_AT_ONCE])))

    async def ack(self, id: str) -> views.Message:
        return await self._client.call(c.Ack(id))

    async def add_task(
        self,
        title: str,
        *,
        body: str = "",
        after: _Words = (),
        files: _Words = (),
        to: str | None = None,
        needs: Mapping[str, _Words] | None = None,
        priority: int = DEFAULT_PRIORITY,
        not_before: datetime | None = None,
        start_in: _Duration | None = None,
        parent: str | None = None,
        hold: bool = False,
        base: str | None = None,
        gates: _Words = (),
        plan_first: bool = False,
        no_change: bool = False,
        fixes_base: bool = False,
        role: str | None = None,
        model: str | None = None,
        skill: str | None = None,
        tests_first: bool = False,
        repo: str | os.PathLike[str] | None = None,
        request_id: str | None = None,
    ) -> views.Task:
        """Add a task, by default to the repository of `connect`'s `cwd`. A list of one word may be given as a string.

        Args:
            after: The ids of the tasks that must complete first.
            files: Patterns, relative to `cwd`, that are leased with the claim.
            to: The member, or the `@group`, that may claim it.
            needs: What its claimer must be, as in `{"roles": "qa,docs", "not_runtime_of": ["T1"]}`: any one of
                `runtimes`, all of `roles`, and not the runtime that finished a task in `not_runtime_of`.
            priority: From 0, the most urgent, to 4.
            not_before: The earliest time to claim it. A time with no zone is in this machine's.
            start_in: A delay by the hub's clock, in place of `not_before`: seconds, a timedelta, or text such as "2h".
            parent: The id of a task that is to wait for this one, as its subtask.
            hold: Keep it from being claimed until somebody lifts the hold.
            base: The branch that the work starts from. None is the repository's default branch.
            gates: The names of gates in .nightcrew.toml that it must pass.
            plan_first: Nothing may be edited until its holder's plan is approved.
            no_change: It is done even if it changes no file.
            fixes_base: A worker takes it although set-up or gates fail on its base.
            role: The name of the role file that a worker's run is given. `needs` says which roles may claim it.
            model: The model for a worker's run.
            skill: The name of an installed skill that a worker's run is to follow.
            tests_first: Its tests may fail until the tasks that wait for it are done, and then land with their work.
            repo: Its repository's id, or the path of a checkout. `files` are then relative to that repository's top.
        """
        if not_before and start_in is not None:
            raise Refused("bad_usage", "`not_before` and `start_in` each set the start.", "Give one of them.")
        team = self._team
        named = None if repo is None else name_repository(os.fspath(repo), team._cwd, team.name, team._project)
        if named:
            patterns = named.listed_patterns(_words(files))
        else:
            patterns = team._patterns(split_at_commas(_words(files), team._cwd))
        command = c.AddTask(
            title,
            body,
            named.id if named else team._repo,
            typed_repos=named.typed_ids if named else (),
            after=_words(after),
            files=patterns,
            to=to,
            priority=priority,
            not_before=millis(not_before.astimezone()) if not_before else None,
            start_in_ms=None if start_in is None else _ms(start_in),
            parent=parent,
            hold=hold,
            base=base,
            gates=_words(gates),
            plan_first=plan_first,
            no_change=no_change,
            fixes_base=fixes_base,
            role=role,
            model=model,
            skill=skill,
            tests_first=tests_first,
        )
        if needs:  # Otherwise the field stays out of the request, whose digest is then what release 0.1 made.
            command.needs = parse_needs(needs)
        return await self._client.call(command, request_id=request_id)

    async def claim(self, id: str | None = None, *, wait: _Duration = 0, request_id: str | None = None) -> views.Task:
        """With no id, the most urgent ready task that fits. Raises `Refused` with `nothing_ready` if there is none."""
        team = self._team
        command = c.ClaimTask(id, (team._repo,) if team._repo else ())
        return await await_claim(team._link, team.name, self._actor, command, _ms(wait), request_id)

    async def note(self, id: str, text: str, *, lesson: bool = False, request_id: str | None = None) -> views.Task:
        """With `lesson`, later runs in the task's repository are given it too."""
        return await self._client.call(c.NoteTask(id, text, lesson), request_id=request_id)

    async def ask(
        self, id: str, question: str, *, options: _Words = (), assume: str | None = None, request_id: str | None = None
    ) -> views.Task:
        """Ask a person about a task that this agent holds. It is held until they answer, unless `assume` is given.

        With `assume` the work goes on. An answer that differs comes by mail or, once the task is done, as a revision.
        """
        command = AskQuestion(id, question, options=_words(options), assume=assume)
        return await self._client.call(command, request_id=request_id)

    async def done(
        self,
        id: str,
        *,
        summary: str = "",
        epoch: int | None = None,
        passed: _Words = (),
        request_id: str | None = None,
    ) -> views.Task:
        """This runs no gates. If the task names some, run them yourself and give their names as `passed`."""
        return await self._client.call(c.CompleteTask(id, summary, epoch, _words(passed)), request_id=request_id)

    async def release(self, id: str, *, note: str = "", request_id: str | None = None) -> views.Task:
        return await self._client.call(c.ReleaseTask(id, note), request_id=request_id)

    async def fail(self, id: str, reason: str, *, retry: bool = False, request_id: str | None = None) -> views.Task:
        return await self._client.call(c.FailTask(id, reason, retry=retry), request_id=request_id)

    async def revise(self, id: str, text: str, *, request_id: str | None = None) -> views.Task:
        """Add a task that does `text` on top of the landed task `id`, and give the new task. Nothing is reverted."""
        return await self._client.call(ReviseTask(id, text), request_id=request_id)

    async def lease(
        self,
        patterns: _Words,
        *,
        shared: bool = False,
        ttl: _Duration | None = None,
        reason: str = "",
        request_id: str | None = None,
    ) -> views.Lease:
        """Lease files, or renew the lease that this agent has on exactly these."""
        ttl_ms = None if ttl is None else _ms(ttl)
        command = c.TakeLease(self._team._repo or "", self._team._patterns(patterns), shared, ttl_ms, reason)
        return await self._client.call(command, request_id=request_id)

    async def release_leases(self, patterns: _Words = ()) -> None:
        """With no patterns, all of this agent's."""
        await self._client.call(c.ReleaseLeases(self._team._repo, self._team._patterns(patterns)))

    async def leave(self) -> None:
        await self._client.call(c.Leave())
        self._team._joined.remove(self)
