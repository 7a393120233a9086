"""A snapshot only ever saves time: whatever is wrong with one, the team is what its log says."""

import os
import pickle
import shutil
import time
from pathlib import Path

import pytest
from nats.js import api
from nats.js.errors import NotFoundError
from nats.js.object_store import ObjectStore

import nightcrew
from nightcrew._core.engine.snapshot import thaw
from nightcrew._core.team import TEAM
from nightcrew._protocol import commands as c, limits, subjects
from nightcrew._service.snapshotter import code_fingerprint
from nightcrew._store.log import Log
from nightcrew._store.snapshots import Snapshot, Snapshots, UnusableSnapshot
from nightcrew._store.streams import jetstream
from tests.rigs.hub import append, call, eventually, refused, remove_entry, store

TEAMS = ("intact", "damaged", "garbled", "outdated", "foreign", "gap")


async def fill_until_a_snapshot_is_due(machine, team):
    call(machine, c.CreateTeam(team))
    call(machine, c.AddTask("First"), team=team)
    events = [{"type": "lead_set", "name": "pat"}] * limits.SNAPSHOT_EVENTS
    record = {"id": "many", "actor": "pat", "host": "box", "op": "set_lead", "digest": "", "events": events}
    entry = {"v": 1, "writer": team, "at": int(time.time() * 1000), "commands": [record]}
    await append(machine, subjects.log(team, "roster"), entry)
    call(machine, c.AddTask("Second"), team=team)


async def saved(js, team):
    try:
        return await (await js.object_store(subjects.snapshots_bucket(team))).get("state")
    except NotFoundError:
        return None


async def test_a_start_reads_the_tail_alone_unless_the_snapshot_is_unfit(own_hub):
    async with store(own_hub) as connection:
        await connection.wait_until_up(30)
        js = jetstream(connection)
        for team in TEAMS:
            await fill_until_a_snapshot_is_due(own_hub, team)
        found = {team: await eventually(lambda team=team: saved(js, team)) for team in TEAMS}
        for team in TEAMS:
            call(own_hub, c.ClaimTask("T1"), team=team)
        before = {team: call(own_hub, c.ListTasks("open", limit=5), team=team) for team in TEAMS}

        async def put(team, data, label):
            bucket = await js.object_store(subjects.snapshots_bucket(team))
            await bucket.put("state", data, api.ObjectMeta(description=label))

        await js.delete_msg(f"OBJ_{subjects.snapshots_bucket('damaged')}", 1)
        await js.publish(f"$O.{subjects.snapshots_bucket('damaged')}.C.{found['damaged'].info.nuid}", b"noise")
        await put("garbled", found["garbled"].data[:-100], found["garbled"].info.description)
        await put("outdated", found["outdated"].data, "0" + found["outdated"].info.description)
        await put("foreign", found["intact"].data, found["intact"].info.description)
        await remove_entry(own_hub, "gap", 2)
        own_hub.kill("coordinator")

        for team in TEAMS[:-1]:
            assert call(own_hub, c.ListTasks("open", limit=5), team=team) == before[team]
        with refused("log_unreadable"):
            call(own_hub, c.ShowTeam(), team="gap")
        log = own_hub.home.log_file("coordinator").read_text()
        assert [team for team in TEAMS if f"Team {team}: starting from its snapshot" in log] == ["intact"]
        assert [team for team in TEAMS if f"Team {team}: ignoring its snapshot" in log] == list(TEAMS[1:])

        async def replaced():
            """Reads only the label, since nats-py waits for ever for the chunks of an object that has been replaced."""
            bucket = await js.object_store(subjects.snapshots_bucket("outdated"))
            return (await bucket.get_info("state")).description[:16] == found["intact"].info.description[:16]

        await eventually(replaced)
        call(own_hub, c.DeleteTeam("intact"))
        assert await saved(js, "intact") is None


@pytest.fixture
async def snapshots(box):
    """The team's Snapshots, holding a snapshot of several chunks, and a JetStream context to damage it with."""
    call(box, c.AddTask("First"))
    async with store(box) as connection:
        await connection.wait_until_up(30)
        snapshots = Snapshots(connection, box.team, Log(connection, box.team, ""), "code")
        await snapshots.save(Snapshot(1, os.urandom(1_200_000)))
        yield snapshots, jetstream(connection)


async def test_a_snapshot_that_is_replaced_while_it_is_read_gives_way_to_the_new_one(snapshots, monkeypatch):
    snapshots, _ = snapshots
    newer = Snapshot(1, os.urandom(1_200_000))
    get_info = ObjectStore.get_info

    async def and_replace(*arguments, **options):
        monkeypatch.setattr(ObjectStore, "get_info", get_info)
        info = await get_info(*arguments, **options)
        await snapshots.save(newer)
        return info

    monkeypatch.setattr(ObjectStore, "get_info", and_replace)
    assert await snapshots.load() == newer


async def test_a_snapshot_whose_chunks_are_gone_is_unfit_and_not_waited_for(snapshots, box):
    snapshots, js = snapshots
    await js.purge_stream(f"OBJ_{subjects.snapshots_bucket(box.team)}", seq=4)
    with pytest.raises(UnusableSnapshot, match="damaged"):
        await snapshots.load()


class RunsCodeWhenUnpickled:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize("data", [pickle.dumps(RunsCodeWhenUnpickled()), b"cnightcrew._core.engine.snapshot\nio\n."])
def test_a_snapshot_can_name_nothing_but_the_states_classes(data):
    with pytest.raises(pickle.UnpicklingError, match="no part of a ledger"):
        thaw(data, TEAM)


def test_a_change_to_any_file_of_the_core_or_the_protocol_changes_the_fingerprint(tmp_path):
    package = shutil.copytree(Path(nightcrew.__file__).parent, tmp_path / "nightcrew")
    (package / "_core/new/deep").mkdir(parents=True)
    (package / "_core/new/deep/rule.py").touch()
    sources = [*(package / "_core").rglob("*.py"), *(package / "_protocol").rglob("*.py")]
    fingerprints = {code_fingerprint(package)}
    for source in sources:
        source.write_text(source.read_text() + "# changed\n")
        fingerprints.add(code_fingerprint(package))
    assert len(fingerprints) == 1 + len(sources)
