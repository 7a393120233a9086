"""Ways to reach a test's hub without starting a process, at each level from the adapter down to the streams."""

import asyncio
import contextlib
import json
import os
import signal
import time

import pytest

from nightcrew import Refused, connect
from nightcrew._host.hub_settings import load_settings
from nightcrew._hub import config
from nightcrew._protocol import commands as c, subjects
from nightcrew._store.streams import jetstream, retry_forever, scan
from nightcrew._transport.connection import Connection, Login
from nightcrew._transport.link import Link
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._hub_client.adapter_wire import CallerInfo
from tests.rigs.cluster import http_get


def team_of(machine):
    return machine.team or "default"


def client(machine, cwd=None):
    """The public Python client, for `async with`."""
    return connect(team_of(machine), home=machine.home.root, cwd=cwd or machine.folder)


def adapter_client(machine, acting_as=None, team=None):
    """A connection to the machine's adapter, for `with`. The person is the caller unless `acting_as` names an agent."""
    caller = CallerInfo(os.getpid(), str(machine.folder), acting_as)
    return contextlib.closing(AdapterClient(machine.home, team or team_of(machine), caller))


def call(machine, command, acting_as=None, team=None, **options):
    """Sends one command through the adapter, and gives the answer."""
    with adapter_client(machine, acting_as, team) as adapter:
        return adapter.call(command, **options)


def join(machine, name, pid=None):
    """Adds an agent to the team. With `pid`, the adapter keeps the agent alive as long as that process."""
    with adapter_client(machine) as adapter:
        return adapter.join(c.Join(name), pid=pid)


def member(machine, name):
    """The roster's entry for an agent or a person."""
    return next(agent for agent in call(machine, c.ListAgents()).items if agent.name == name)


def set_thresholds(machine, stale, offline):
    """Sets how long a silent agent takes to go stale, and to go offline and lose its claims."""
    for key, value in (("stale_after", stale), ("offline_after", offline), ("reclaim_after", offline)):
        call(machine, c.SetSetting(key, value))


def link(machine):
    """A member host's own connection to the hub, past the adapter, for `async with`."""
    return _closing(Link(machine.home))


@contextlib.asynccontextmanager
async def _closing(resource):
    try:
        yield resource
    finally:
        await resource.close()


def store(machine):
    """A connection in the coordinator's own account, which can reach the streams, for `async with`."""
    hub = load_settings(machine.home)
    login = Login([hub.listen.local_url], hub.ca, hub.store_seed, config.COORDINATOR_INBOX)
    return _closing(Connection(lambda: login))


async def stored(machine, stream, subject=">"):
    """Each message of a stream, as its subject and its JSON."""

    async def read_all(js):
        if not (await js.stream_info(stream)).state.messages:
            return []
        return [message async for _, message in scan(js, stream, subject)]

    async with store(machine) as connection:
        await connection.wait_until_up(30)
        messages = await retry_forever(connection, read_all)
    return [(message.subject, json.loads(message.data)) for message in messages]


async def append(machine, subject, entry):
    """Writes an entry straight to the log, as another coordinator would. Gives its sequence number."""
    async with store(machine) as connection:
        await connection.wait_until_up(30)
        return (await jetstream(connection).publish(subject, json.dumps(entry).encode())).seq


async def remove_entry(machine, team, seq):
    """Makes a gap in a log through the broker, in a way that the supervisor's seals do not show."""
    with frozen(machine.pid("supervisor")):
        async with store(machine) as connection:
            await connection.wait_until_up(30)
            await jetstream(connection).delete_msg(subjects.log_stream(team), seq)
        (machine.home.hub / "seals" / f"{team}.seals").unlink(missing_ok=True)


async def logged(machine, kind):
    """Events of one kind, read from the stream itself."""
    entries = await stored(machine, subjects.log_stream(team_of(machine)))
    events = (event for _, entry in entries for record in entry["commands"] for event in record["events"])
    return [event for event in events if event["type"] == kind]


async def eventually(condition, timeout=30):
    """`until`, for a condition that is awaited."""
    deadline = time.monotonic() + timeout
    while not (value := await condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s: {condition}"
        await asyncio.sleep(0.03)
    return value


@contextlib.contextmanager
def refused(code):
    """The block must raise Refused with this code."""
    with pytest.raises(Refused) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message


@contextlib.contextmanager
def frozen(*pids):
    """Stops the processes with SIGSTOP until the block ends."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def monitoring_page(machine, path):
    """The status and the text of the coordinator's /metrics, /healthz or /readyz."""
    return http_get(load_settings(machine.home).metrics, path)
