"""Real brokers whose files are damaged: what stops, what is kept, and the ways back."""

import asyncio
import shutil
import time
from pathlib import Path

import pytest

from nightcrew import Refused
from nightcrew._host.hub_settings import load_settings
from nightcrew._host.releases import backups_folder
from nightcrew._hub import seals
from nightcrew._hub.backups import scheduled, shelf
from nightcrew._hub.backups.restore import verify
from nightcrew._protocol import commands as c, subjects
from nightcrew._protocol.stopped import ListStoppedTeams
from tests.rigs.cluster import Cluster
from tests.rigs.damage import blocks, cut, flip, flip_text
from tests.rigs.doctor import doctor_finding
from tests.rigs.hub import append, call, link, monitoring_page, remove_entry
from tests.support import PROCESSES, Machine, until

pytestmark = pytest.mark.slow


def add_tasks(machine, teams, numbers):
    async def add():
        async with link(machine) as hub:
            for team in teams:
                await hub.call(team, c.CreateTeam(team, exist_ok=True))
                for number in numbers:
                    await hub.call(team, c.AddTask(f"Job {number}"))

    asyncio.run(add())


def titles(machine, team):
    return [task.title for task in call(machine, c.ListTasks("open"), team=team).items]


def stopped(machine):
    return {team.name for team in call(machine, ListStoppedTeams())}


def jobs(last):
    return [f"Job {number}" for number in range(1, last + 1)]


def start_a_new_block(machine, team):
    for number in range(10):
        entry = {"v": 1, "writer": str(number), "at": int(time.time() * 1000), "commands": [], "pad": "x" * 900_000}
        asyncio.run(append(machine, subjects.log(team, "tasks"), entry))


def test_each_kind_of_damage_stops_its_own_team_until_it_is_repaired(own_hub, add_machine):
    hub, laptop = own_hub, add_machine(own_hub)
    in_the_backup, after_it = {"first", "length", "meta", "old-block"}, {"last", "cut", "folder", "unsealed"}
    teams = sorted(in_the_backup | after_it | {"torn", "rolled"})
    add_tasks(hub, teams, [1, 2, 3])
    assert scheduled.run(hub.home).error is None
    start_a_new_block(hub, "old-block")
    add_tasks(hub, teams, [4, 5, 6])
    lost_message = call(hub, c.Send(("pat",), "Lost"), team="cut").id
    hub.kill(*PROCESSES)
    blocks(hub, "rolled")[0].with_name("2.blk").touch()  # The broker had just begun a file.
    blocks(hub, "rolled")[0].with_name("index.db").unlink(missing_ok=True)
    seals.seal_all(hub.home)

    flip(blocks(hub, "first")[0], 60)
    flip(blocks(hub, "length")[0], 1)
    flip(blocks(hub, "meta")[0].parents[1] / "meta.inf", 0)
    assert len(blocks(hub, "old-block")) == 2
    flip_text(blocks(hub, "old-block")[0], "Job 2")
    flip_text(blocks(hub, "last")[0], "Job 6")
    cut(blocks(hub, "cut")[0], blocks(hub, "cut")[0].read_bytes().index(b"Job 5"))
    shutil.rmtree(blocks(hub, "folder")[0].parents[1])
    (hub.home.hub / "seals/unsealed.seals").unlink()  # so that it is the broker that cuts the file short
    flip_text(blocks(hub, "unsealed")[0], "Job 5")
    (torn,) = blocks(hub, "torn")
    torn.write_bytes(torn.read_bytes() + torn.read_bytes()[:100])
    for junk in (hub.home.hub / "history").glob("*.sqlite"):
        junk.write_bytes(b"junk" * 2000)
    damaged = {team: blocks(hub, team)[0].read_bytes() for team in ("first", "last", "cut", "unsealed")}

    def are_kept():
        return all(
            data in map(Path.read_bytes, hub.home.hub.glob(f"kept/{team}.*/*/msgs/1.blk"))
            for team, data in damaged.items()
        )

    hub.up()
    until(lambda: stopped(hub) == in_the_backup | after_it)
    assert "nightcrew repair" in hub.up().warnings[0]
    assert are_kept()
    assert laptop.refused("status", "--team", "last")["code"] == "log_unreadable"
    assert "Team cut is stopped" in laptop.run("up").stderr
    assert doctor_finding(laptop, "logs").startswith("fail: Team cut is stopped.")
    metrics = monitoring_page(hub, "/metrics")[1]
    assert 'team_stopped{team="cut"} 1.0' in metrics
    assert 'team_stopped{team="torn"} 0.0' in metrics
    assert call(hub, c.AddTask("Goes on"), team="torn").id == "T7"
    assert call(hub, c.Search("Job"), team="torn").items
    assert len(blocks(hub, "rolled")) == 1
    assert "is not whole" in hub.refused("backup", hub.folder / "by-hand.gz")["message"]
    for _ in range(2):
        assert "The team cut was stopped" in scheduled.run(hub.home).flaws
    assert "The team cut was stopped" in doctor_finding(hub, "backups")
    newest, _, first = map(verify, shelf.scheduled(hub.home, load_settings(hub.home).ca))
    now, then = ({log.team: log for log in backup.logs} for backup in (newest, first))
    assert now["torn"].entries > then["torn"].entries
    assert (now["cut"].entries, now["cut"].stale_since) == (then["cut"].entries, first.header.at)
    first.path.unlink()  # as pruning will

    error = hub.refused("repair", timeout=90)
    assert error["code"] == "entries_lost"
    assert "from T5 to T6" in error["message"]
    assert stopped(hub) == after_it
    for team in in_the_backup:
        assert titles(hub, team) == jobs(6)

    assert {log["team"] for log in hub.json("repair", "--accept-loss", timeout=120)} == after_it
    for team, last in {"last": 5, "cut": 4, "folder": 3, "unsealed": 4}.items():
        assert titles(hub, team) == jobs(last)
        assert call(hub, c.AddTask("Next"), team=team).id == "T7"
    assert call(hub, c.ShowTask("T6"), team="cut").status == "cancelled"
    assert lost_message not in [call(hub, c.Send(("pat",), "New"), team="cut").id for _ in range(5)]
    assert are_kept()


def test_damage_while_running_and_to_the_hubs_own_log(own_hub):
    hub = own_hub
    add_tasks(hub, ["shop", "default"], [1, 2])
    laptop = hub.invited()
    laptop.down()
    assert scheduled.run(hub.home).error is None
    until((hub.home.hub / "seals/shop.seals").exists)
    flip(blocks(hub, "shop")[0], 60)
    until(lambda: hub.run("status", "--team", "shop").returncode == 1, what="the running team stops")
    assert hub.json("repair")[0]["lost"] is None
    assert titles(hub, "shop") == jobs(2)
    until(lambda: len(list(backups_folder(hub.home).glob("auto-*"))) == 2 and not hub.pid("backup"), what="a backup")

    asyncio.run(remove_entry(hub, "default", 2))  # No seal shows this, and the running team never reads it.
    assert "Entry 2 is missing" in scheduled.run(hub.home).error
    until(lambda: stopped(hub) == {"default"}, what="what a backup finds stops the team")
    assert hub.json("repair")[0]["lost"] is None

    call(hub, c.RevokeHost("laptop"))
    add_tasks(hub, ["later"], [1])
    hub.down()
    flip_text(blocks(hub, subjects.HUB)[0], "host_revoked")
    (terms,) = hub.home.hub.glob("store/jetstream/STORE/streams/KV_nightcrew_terms/msgs/*.blk")
    flip(terms, -12)
    with pytest.raises(Refused, match="The hub is stopped"):
        hub.up()
    assert doctor_finding(hub, "hub").startswith("fail: The hub is stopped.")
    assert hub.json("repair", "--accept-loss")[0]["team"] == subjects.HUB
    assert [host.name for host in call(hub, c.ListHosts())] == ["box"]
    assert titles(hub, "later") == jobs(1)


@pytest.mark.parametrize("witness", ["revoked-keys", "old hub", "later backup", None])
def test_a_restore_keeps_out_a_host_that_anything_here_knows_to_be_revoked(revoked_since, machine, witness):
    old = revoked_since.home
    backups = backups_folder(machine.home)
    first, later = sorted(backups_folder(old).iterdir())
    backups.mkdir(parents=True)
    shutil.copy(first, backups)
    if witness == "revoked-keys":
        shutil.copy(old.root / witness, machine.home.root)
    elif witness == "old hub":
        shutil.copytree(old.hub, machine.home.root / "hub.old")
    elif witness == "later backup":
        shutil.copy(later, backups)
    else:
        (backups / later.name).write_bytes(later.read_bytes()[:200])
    chosen = [backups / first.name] if witness else []
    said = machine.run("restore", *chosen, "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0").stdout
    hosts = ["box"] if witness else ["box", "laptop"]
    assert [host.name for host in call(machine, c.ListHosts())] == hosts
    assert f"It admits {', '.join(hosts)}. To shut one out, run `nightcrew revoke HOST`." in said
    assert ("kept out: laptop" in said) == bool(witness)


@pytest.fixture(scope="module")
def revoked_since(tmp_path_factory):
    """A stopped hub with two scheduled backups, between which the host laptop was revoked."""
    hub = Machine(tmp_path_factory.mktemp("revoked"))
    try:
        hub.up()
        hub.invited().down()
        assert scheduled.run(hub.home).error is None
        call(hub, c.RevokeHost("laptop"))
        assert scheduled.run(hub.home).error is None
    finally:
        hub.down()
    return hub


def test_a_nodes_damaged_copy_heals_from_the_others(tmp_path):
    cluster = Cluster(tmp_path)
    try:
        cluster.heal()
        node = cluster.nodes[1]
        add_tasks(cluster.founder, ["default"], [1, 2, 3])
        until(lambda: b"Job 3" in blocks(node, "default")[0].read_bytes())
        node.down()  # A clean stop compacts the broker's own journal, so the entries must come from the others.
        flip_text(blocks(node, "default")[0], "Job 2")
        add_tasks(cluster.founder, ["default"], [4])
        cluster.heal()
        until(lambda: all(job.encode() in b"".join(p.read_bytes() for p in blocks(node, "default")) for job in jobs(4)))
        assert titles(cluster.founder, "default") == jobs(4)
        assert list(node.home.hub.glob("kept/default.*/damaged-*/msgs/1.blk"))
    finally:
        cluster.down()
