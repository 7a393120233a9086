"""A try that was held up in a frozen node, and arrives after its request has been answered."""

import json
import time

import pytest
from nats.js.errors import APIError

from nightcrew._protocol import commands as c, subjects
from nightcrew._store.streams import jetstream
from nightcrew._transport.connection import NoAnswer
from tests.rigs.hub import link, logged, refused, store, stored

pytestmark = pytest.mark.slow


async def test_an_earlier_try_does_not_take_what_a_later_one_was_refused_but_asking_again_does(box, monkeypatch):
    note = c.NoteTask("T1", "Only if I am told so")
    sent = []
    async with link(box) as hub_link:
        connection, request = hub_link.connection, hub_link.connection.request

        async def record_and_send(subject, data, timeout_s):
            sent.append((subject, json.loads(data)))
            return await request(subject, data, timeout_s)

        async def times_noted():
            return json.dumps(await stored(box, subjects.log_stream(box.team))).count('"task_noted"')

        monkeypatch.setattr(connection, "request", record_and_send)
        with refused("unknown_task"):
            await hub_link.call(box.team, note, request_id="once")
        subject, last_try = [(subject, asked) for subject, asked in sent if asked["id"] == "once"][-1]
        await hub_link.call(box.team, c.AddTask("Now it is there"))
        for tried_at in (last_try["tried_at"] - 1, last_try["tried_at"]):
            with pytest.raises(NoAnswer):
                await request(subject, json.dumps(last_try | {"tried_at": tried_at}).encode(), 0.05)
        await hub_link.call(box.team, c.AddTask("Behind them in the queue"))
        assert await times_noted() == 0
        await hub_link.call(box.team, note, request_id="once")
        assert await times_noted() == 1


@pytest.mark.parametrize("refusal", ["unknown_task", "unknown_team"])
async def test_nor_does_it_under_the_next_coordinator(own_hub, monkeypatch, refusal):
    own_hub.team = team = "default" if refusal == "unknown_task" else "later"
    note, sent = c.NoteTask("T1", "Only if I am told so"), []
    async with link(own_hub) as hub_link:
        request = hub_link.connection.request

        async def record_and_send(subject, data, timeout_s):
            sent.append((subject, json.loads(data)))
            return await request(subject, data, timeout_s)

        monkeypatch.setattr(hub_link.connection, "request", record_and_send)
        with refused(refusal):
            await hub_link.call(team, note, request_id="once")
        subject, last_try = [(subject, asked) for subject, asked in sent if asked["id"] == "once"][-1]
        own_hub.kill("coordinator")
        await hub_link.call(team, c.CreateTeam(team, exist_ok=True))
        await hub_link.call(team, c.AddTask("Now it is there"))
        with pytest.raises(NoAnswer):
            await request(subject, json.dumps(last_try | {"tried_at": last_try["tried_at"] - 1}).encode(), 0.3)
        await hub_link.call(team, c.AddTask("Behind it in the queue"))
        assert await logged(own_hub, "task_noted") == []
        await hub_link.call(team, note, request_id="once")
        assert len(await logged(own_hub, "task_noted")) == 1


async def test_the_last_coordinators_append_cannot_arrive_after_the_next_has_refused_that_write(own_hub):
    async with link(own_hub) as hub_link, store(own_hub) as connection:
        await hub_link.call("default", c.AddTask("First"))
        last = len(await stored(own_hub, subjects.log_stream("default")))
        own_hub.kill("coordinator")
        for _ in range(2):
            with refused("unknown_task"):
                await hub_link.call("default", c.NoteTask("T2", "Refused"))
        await connection.wait_until_up(30)
        held_up = json.dumps({"v": 1, "writer": "dead", "at": int(time.time() * 1000), "commands": []}).encode()
        with pytest.raises(APIError, match="wrong last sequence"):
            fence = {"Nats-Expected-Last-Sequence": str(last)}
            await jetstream(connection).publish(subjects.log("default", "tasks"), held_up, headers=fence)
        assert len(await stored(own_hub, subjects.log_stream("default"))) == last + 1
        own_hub.kill("coordinator")
        assert (await hub_link.call("default", c.AddTask("Second"))).id == "T2"
        assert [hit.id for hit in (await hub_link.call("default", c.Search("second"))).items] == ["T2"]
