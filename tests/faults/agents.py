"""One host's agents: `python -m tests.faults.agents HOST SEED RATE NAME...` prints each `Call`, until its input ends.

The first half of the names go through the host's adapter, as the CLI and MCP do. The rest use the Python client.
"""

import asyncio
import itertools
import os
import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import uvloop

from nightcrew import Refused, Unreachable, connect
from nightcrew._host.home import Home
from nightcrew._protocol import commands as c
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._runtimes.caller import who_am_i
from tests.faults.history import Call

_FILES = [f"src/{number}.py" for number in range(24)]
_LAST_ANSWER_S = 30


class Agent:
    """Holds at most one task and one file. It never learns that it has lost them, so some of its writes come late."""

    def __init__(self, host, name, ask, seed, team_mates):
        self.host = host
        self.name = name
        self._ask = ask
        self._team_mates = team_mates
        self._random = random.Random(f"{seed} {name}")
        self._ids = (f"{name}-{n}" for n in itertools.count())
        self._task = self._lease = None

    async def work(self, pause_s, stopping):
        steps = [self._mail] * 6 + [self._tasks] * 7 + [self._leases] * 6 + [self._read]
        while not stopping.is_set():
            await asyncio.gather(self._random.choice(steps)(next(self._ids)), asyncio.sleep(pause_s))

    async def _write(self, id, command, promise, gives_up=None, expected=None):
        """`promise` turns the answer into the event that must be in the log, and the grant that it gave.

        `expected` is the answer that the agent's last read calls for, if it calls for one.
        """
        call = Call(id, self.name, command.op, self.host, time.monotonic(), outcome="unknown", gives_up=gives_up)
        try:
            while call.outcome == "unknown":
                try:
                    answer = await self._ask(command, id)
                except Unreachable as error:
                    call.errors.append(
                        (time.monotonic(), re.sub(r" at tls://.*(?= cannot)| \(.*\)", "", error.message))
                    )
                    await asyncio.sleep(0.2)
                except Refused as refusal:
                    if refusal.code != "log_unreadable" and not refusal.details.get("stopped"):
                        call.outcome = refusal.code
                        continue
                    # A stopped team cannot say what became of an earlier try.
                    call.errors.append((time.monotonic(), refusal.code))
                    await asyncio.sleep(0.2)
                else:
                    call.effect, call.granted = promise(answer)
                    call.after_a_stale_read = expected is not None and answer != expected
                    call.outcome = "ok"
        finally:
            call.ended = time.monotonic()
            os.write(1, msgspec.json.encode(call) + b"\n")
        return call

    async def _mail(self, id):
        def promise(sent):
            return {"type": "message_sent", "id": sent.id, "body": id}, None

        await self._write(id, c.Send((self._random.choice(self._team_mates),), id, quiet=True), promise)

    async def _read(self, id):
        try:
            unread = tuple(message.id for message in (await self._ask(c.PeekInbox(limit=100), None)).items)
        except Unreachable:
            return
        except Refused as refusal:
            if refusal.code != "log_unreadable":
                raise
            return
        if unread:
            await self._write(id, c.MarkRead(unread), self._marked, expected=list(unread))

    def _marked(self, ids):
        """The hub answers with the messages that were unread until now. If there were none, it logs nothing."""
        event = {"type": "mail_read", "ids": ids} if ids else None
        return event, None

    async def _tasks(self, id):
        if self._task is None:
            claim = await self._write(id, c.ClaimTask(), self._claimed)
            self._task = claim.granted
            if claim.outcome == "nothing_ready":
                id = next(self._ids)
                await self._write(
                    id, c.AddTask(id), lambda t: ({"type": "task_added", "task": t.id, "title": id}, None)
                )
            return
        task = self._task.partition("#")[0]
        roll = self._random.random()
        if roll < 0.3:
            await self._write(
                id, c.NoteTask(task, id), lambda _: ({"type": "task_noted", "task": task, "text": id}, None)
            )
            return
        if roll < 0.55:
            command, kind = c.ReleaseTask(task), "task_released"
        else:
            command, kind = c.CompleteTask(task), "task_completed"
        await self._write(id, command, lambda _: ({"type": kind, "task": task, "name": self.name}, None), self._task)
        self._task = None

    def _claimed(self, task):
        event = {"type": "task_claimed", "task": task.id, "name": self.name, "epoch": task.epoch}
        return event, f"{task.id}#{task.epoch}"

    async def _leases(self, id):
        if self._lease is None:
            command = c.TakeLease("shop", (self._random.choice(_FILES),), ttl_ms=self._random.choice([500, 3000]))
            self._lease = (await self._write(id, command, self._leased)).granted
            return
        path, _, lease = self._lease.partition("#")
        event = {"type": "leases_ended", "ids": [lease], "why": "released"}
        await self._write(id, c.ReleaseLeases("shop", (path,)), lambda _: (event, None), self._lease)
        self._lease = None

    def _leased(self, lease):
        event = {"type": "lease_taken", "lease": {"id": lease.id, "holder": self.name, "patterns": lease.patterns}}
        return event, f"{lease.patterns[0]}#{lease.id}"


def _through_the_adapter(name):
    AdapterClient(Home.current(), "default", who_am_i()).join(c.Join(name), pid=os.getpid())
    client = AdapterClient(Home.current(), "default", who_am_i(name))
    return lambda command, id: asyncio.to_thread(client.call, command, request_id=id)


def _through_the_python_client(agent):
    return lambda command, id: agent._client.call(command, request_id=id)


async def main(host, seed, rate, *names):
    stopping = asyncio.Event()
    half = len(names) // 2
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(len(names)))
    async with connect("default") as team:
        asks = [_through_the_adapter(name) for name in names[:half]]
        asks += [_through_the_python_client(await team.join(name)) for name in names[half:]]
        print(flush=True)  # Tells the run that all have joined. It answers with the names on every host.
        team_mates = (await asyncio.to_thread(sys.stdin.readline)).split()
        agents = [Agent(host, name, ask, seed, team_mates) for name, ask in zip(names, asks, strict=True)]
        working = asyncio.gather(*(agent.work(len(names) / float(rate), stopping) for agent in agents))
        await asyncio.wait(
            [working, asyncio.create_task(asyncio.to_thread(sys.stdin.read))], return_when="FIRST_COMPLETED"
        )
        stopping.set()
        await asyncio.wait_for(working, _LAST_ANSWER_S)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
