"""The log is the truth, and a fault in one request or one team stays there."""

import asyncio
import contextlib
import json
import time

import pytest

from nightcrew._host.hub_settings import load_settings
from nightcrew._hub import config
from nightcrew._protocol import commands as c, subjects
from nightcrew._service import commit_loop
from nightcrew._service.coordinator import Coordinator
from nightcrew._service.team import TeamLoop
from nightcrew._store.log import Log, LogLost, NotStored
from nightcrew._store.refusal_marks import Mark, RefusalMarks
from nightcrew._store.streams import jetstream
from nightcrew._store.term import Term
from nightcrew._transport.cancellation import stop
from nightcrew._transport.connection import Login, NoAnswer
from tests.rigs.hub import append, call, client, eventually, frozen, link, logged, refused, store


def entry(*events, v=1):
    record = {"id": "r1", "actor": "pat", "host": "box", "op": "add_task", "digest": "0", "events": events}
    return {"v": v, "writer": "rival", "at": int(time.time() * 1000), "commands": [record]}


@contextlib.asynccontextmanager
async def second_coordinator(machine):
    """Runs another coordinator of the machine's hub, inside the test's own process."""
    hub = load_settings(machine.home)
    front, back = (
        Login([hub.listen.local_url], hub.ca, seed, config.COORDINATOR_INBOX)
        for seed in (hub.front_seed, hub.store_seed)
    )
    coordinator = Coordinator(front=front, store=back, coordinator_id="second", folder=machine.folder / "second")
    running = asyncio.create_task(coordinator.run())
    try:
        yield coordinator
        assert not running.done()
    finally:
        await stop(running)


async def until_ready(coordinator):
    async def ready():
        return coordinator.ready

    await eventually(ready)


async def test_a_rival_entry_wins_its_place_and_the_command_is_decided_again(box):
    call(box, c.AddTask("First"))
    rival = {"type": "task_added", "task": "T2", "uid": "u", "by": "pat", "title": "Rival", "priority": 2}
    await append(box, subjects.log(box.team, "tasks"), entry(rival))
    assert call(box, c.AddTask("Third")).id == "T3"
    assert [task.title for task in call(box, c.ListTasks()).items] == ["First", "Rival", "Third"]


async def test_a_write_is_not_refused_from_state_that_a_rival_has_outdated(box):
    call(box, c.AddTask("First"))
    rival = {"type": "task_added", "task": "T2", "uid": "u", "by": "pat", "title": "Rival", "priority": 2}
    await append(box, subjects.log(box.team, "tasks"), entry(rival))
    call(box, c.NoteTask("T2", "It is there"))
    assert [event["task"] for event in await logged(box, "task_noted")] == ["T2"]


async def test_a_try_that_a_rival_has_refused_is_not_stored(own_hub):
    call(own_hub, c.AddTask("First"))
    now_us, now_ms = time.monotonic_ns() // 1000, int(time.time() * 1000)
    refused_try = {"v": 1, "id": "once", "seen": now_ms, "op": "add_task", "args": {"title": "No"}, "tried_at": now_us}
    await append(own_hub, subjects.log("default", "tasks"), entry())
    async with link(own_hub) as hub_link, store(own_hub) as connection:
        await hub_link.call("default", c.ListTasks())
        await RefusalMarks(connection).change(lambda marks: [Mark("box", now_us, now_ms, "rival")])
        with pytest.raises(NoAnswer):
            await hub_link.connection.request(subjects.command("default", "box"), json.dumps(refused_try).encode(), 0.3)
        await hub_link.call("default", c.AddTask("Behind it in the queue"))
    assert [event["title"] for event in await logged(own_hub, "task_added")] == ["First", "Behind it in the queue"]


@pytest.mark.slow
async def test_a_new_coordinator_whose_broker_is_full_refuses_writes_and_answers_the_rest(own_hub, monkeypatch):
    async def no_space(*_):
        raise NotStored("maximum bytes exceeded")

    async with second_coordinator(own_hub) as standby, link(own_hub) as hub_link:
        first = await hub_link.call("default", c.AddTask("First"), request_id="once")
        monkeypatch.setattr(Log, "append", no_space)
        with frozen(own_hub.pid("coordinator")):
            await until_ready(standby)
            with refused("storage_full"):
                await hub_link.call("default", c.AddTask("Second"))
            assert await hub_link.call("default", c.AddTask("First"), request_id="once") == first
            assert [task.title for task in (await hub_link.call("default", c.ListTasks())).items] == ["First"]


async def test_two_coordinators_that_both_think_they_are_active_double_nothing(own_hub, monkeypatch):
    async def always_mine(self, **_):
        self.generation, self._renewed = 1, (time.monotonic(), time.time())

    monkeypatch.setattr(Term, "renew_or_acquire", always_mine)
    async with second_coordinator(own_hub) as standby, link(own_hub) as hub_link:
        await until_ready(standby)
        added = [await hub_link.call("default", c.AddTask(str(number))) for number in range(25)]
    assert [task.id for task in added] == [f"T{number}" for number in range(1, 26)]
    assert [(event["task"], event["title"]) for event in await logged(own_hub, "task_added")] == [
        (task.id, task.title) for task in added
    ]


async def test_a_standby_takes_over_and_a_team_made_again_meanwhile_is_kept(own_hub):
    async with second_coordinator(own_hub) as standby, link(own_hub) as hub_link:
        await hub_link.call("x", c.CreateTeam("shop"))
        await hub_link.call("shop", c.AddTask("Old"))
        assert not standby.ready
        with frozen(own_hub.pid("coordinator")):
            await until_ready(standby)
            assert (await hub_link.call("shop", c.AddTask("Older"))).id == "T2"
            await hub_link.call("x", c.DeleteTeam("shop"))
            await hub_link.call("x", c.CreateTeam("shop"))
            await hub_link.call("shop", c.AddTask("New"))
    assert call(own_hub, c.AddTask("Newer"), team="shop").id == "T2"
    assert [task.title for task in call(own_hub, c.ListTasks(), team="shop").items] == ["New", "Newer"]


async def test_a_fault_in_a_teams_loop_does_not_end_the_coordinator(own_hub, monkeypatch):
    committed = TeamLoop.committed
    faults = []

    async def fail_once(self, batch, entry):
        if entry and batch.topic == "tasks" and not faults:
            faults.append(batch.seq)
            raise ZeroDivisionError
        await committed(self, batch, entry)

    monkeypatch.setattr(TeamLoop, "committed", fail_once)
    async with second_coordinator(own_hub) as standby, link(own_hub) as hub_link:
        with frozen(own_hub.pid("coordinator")):
            await until_ready(standby)
            assert [(await hub_link.call("default", c.AddTask(title))).id for title in "ab"] == ["T1", "T2"]
    assert faults


async def test_an_entry_that_cannot_be_folded_stops_its_own_team_alone(own_hub):
    spoilt = {
        "newer": (entry(v=2), "format version 2"),
        "unknown": (entry({"type": "from_the_future"}), "from_the_future"),
        "misfit": (entry({"type": "task_noted", "task": "T9", "by": "pat", "text": "?"}), "does not fit"),
    }
    for team, (bad, _) in spoilt.items():
        call(own_hub, c.CreateTeam(team))
        call(own_hub, c.AddTask("First"), team=team)
        await append(own_hub, subjects.log(team, "tasks"), bad)
    for count in (1, 2):
        for team, (_, why) in spoilt.items():
            with refused("log_unreadable") as caught:
                call(own_hub, c.AddTask("Second"), team=team)
            assert f"Team {team} is stopped" in caught.value.message
            assert why in caught.value.message
        assert call(own_hub, c.AddTask("Unharmed")).id == f"T{count}"
        own_hub.kill("coordinator")
    call(own_hub, c.DeleteTeam("newer"))


@pytest.mark.slow
async def test_a_write_that_is_under_way_when_its_team_stops_is_not_said_to_be_refused(own_hub, monkeypatch):
    really_append, really_ask = Log.append, Log.status
    stored = []

    async def store_and_lose_the_log(self, seq, topic, *rest):
        await really_append(self, seq, topic, *rest)
        if topic == "tasks":
            stored.append(seq)
            raise LogLost

    async def status(self):
        return None if stored and self.team == "default" else await really_ask(self)

    async def lose_the_answer_once(*args):
        del hub_link.connection.request
        raise NoAnswer

    async with second_coordinator(own_hub) as standby, link(own_hub) as hub_link:
        await hub_link.call("default", c.AddTask("First"))
        with frozen(own_hub.pid("coordinator")):
            await until_ready(standby)
            await hub_link.call("default", c.AddTask("Second"))
            monkeypatch.setattr(Log, "append", store_and_lose_the_log)
            monkeypatch.setattr(Log, "status", status)
            with refused("outcome_unknown"):
                await hub_link.call("default", c.AddTask("Under way"))
            with refused("log_unreadable"):
                await hub_link.call("default", c.AddTask("Too late"))
            hub_link.connection.request = lose_the_answer_once
            with refused("outcome_unknown"):
                await hub_link.call("default", c.AddTask("Tried twice"))


@pytest.mark.slow
async def test_a_log_that_only_seemed_to_be_lost_is_soon_served_again(own_hub, monkeypatch):
    really_ask, stops = Log.status, []

    async def missing_until_its_team_stops(self):
        if self.team == "default" and (broken := standby.hub.teams["default"].broken):
            stops.append(broken)
        return None if self.team == "default" and not stops else await really_ask(self)

    async def is_warm():
        return "default" in standby.hub.teams and standby.hub.teams["default"].reach.latest.seq

    async def is_served_again():
        return stops and not standby.hub.teams["default"].broken

    call(own_hub, c.AddTask("First"))
    async with second_coordinator(own_hub) as standby:
        await eventually(is_warm)
        monkeypatch.setattr(commit_loop, "_UNREADABLE_PAUSE_S", 3600)
        monkeypatch.setattr(Log, "status", missing_until_its_team_stops)
        standby.hub.teams["default"]._reset_ledger()
        await eventually(is_served_again)


async def test_malformed_requests_are_refused_and_harm_nothing_in_their_batch(box):
    def request(op, args, **fields):
        return json.dumps({"v": 1, "id": op, "seen": 0, "op": op, "args": args, **fields}).encode()

    expected = {
        b"": "bad_usage",
        b"\xff\xfe": "bad_usage",
        b"[" * 100_000: "bad_usage",
        request("add_task", {"title": "x"}, v=2): "unsupported",
        request("add_task", {"title": "x", "colour": "red"}): "unsupported",
        request("add_task", {"title": 7}): "bad_usage",
        request("add_task", {"title": "\ud800"}): "bad_usage",
        request("add_task", {"title": "x", "priority": 10**30}): "bad_usage",
        request("add_task", {"title": "x"}, actor={"name": "a b.>", "incarnation": ""}): "unknown_agent",
        request("no_such_thing", {}): "unsupported",
        request("sweep", {}): "forbidden",
        request("send", {"to": [">"], "body": "x"}): "invalid_name",
        request("send", {"to": ["x" * 900_000], "body": "x"}): "invalid_name",
        request("show_message", {"id": "M999999999999"}): "unknown_message",
        request("show_message", {"id": "M" + "9" * 30}): "unknown_message",
        request("show_message", {"id": "M0"}): "unknown_message",
        request("beat", {"beater": "a b\r\n", "agents": []}): "invalid_name",
        request("read_log", {"cursor": "-1"}): "bad_usage",
        request("add_task", {"title": "Good"}, id="good"): None,
    }
    coordinator = box.pid("coordinator")
    async with link(box) as hub_link:
        await hub_link.call(box.team, c.ShowTeam())
        subject = subjects.command(box.team, "box")
        replies = await asyncio.gather(*(hub_link.connection.request(subject, data, 20) for data in expected))
    assert [json.loads(reply).get("error", {}).get("code") for reply in replies] == list(expected.values())
    assert [task.title for task in call(box, c.ListTasks()).items] == ["Good"]
    assert box.pid("coordinator") == coordinator


def test_search_syntax_is_only_words(box):
    sent = call(box, c.Send(("pat",), "Fix the parser AND the lexer, near src/a.py"))
    for query in ("pars*", '"the lexer', "parser AND", "NEAR(", "-lexer", "^fix", "src/a.py", "lexer\0", "fix:"):
        assert [hit.id for hit in call(box, c.Search(query)).items] == [sent.id], query
    for query in ("parser OR absent", "text:parser", "'; DROP TABLE words; --", '"lexer parser"', "a " * 400 + "b"):
        assert call(box, c.Search(query)).items == [], query
    for query in ("", "*", '""', "()"):
        with refused("bad_usage"):
            call(box, c.Search(query))


async def test_a_team_deleted_under_load_leaves_nothing_to_its_namesake(box):
    async def write(hub_link):
        with refused("unknown_team"):
            while True:
                await hub_link.call(box.team, c.AddTask("Old quokka"))

    async with link(box) as hub_link:
        for _ in range(2):
            writers = [asyncio.create_task(write(hub_link)) for _ in range(4)]
            await eventually(lambda: logged(box, "task_added"))
            deleted = await hub_link.call(box.team, c.DeleteTeam(box.team))
            await asyncio.gather(*writers)
            async with store(box) as connection:
                await connection.wait_until_up(30)
                streams = await jetstream(connection).streams_info()
            assert [stream for stream in streams if box.team in stream.config.name] == []
            assert list((box.home.hub / "history").glob(f"{deleted.uid}*")) == []
            assert (await hub_link.call(box.team, c.CreateTeam(box.team))).uid != deleted.uid
            async with client(box) as team:
                assert await team.tasks() == await team.search("quokka") == []
