"""Hubs and workers may be upgraded in any order, so each release must land work through the other's hub."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.released.installation import Host
from tests.released.shop import Shop
from tests.support import BIN, git, until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

EDIT_THE_PROJECT_FILE = "grep -q Edited .nightcrew.toml || echo '# Edited' >> .nightcrew.toml"


class Machines(NamedTuple):
    hub: Host
    other: Host  # runs the release that the hub does not


@pytest.fixture(scope="module", params=["released_member", "released_hub", "released_worker_on_the_hubs_machine"])
def running(request, released_bin, tmp_path_factory):
    """The third case is a worker that was not restarted when its machine was upgraded."""
    folder = tmp_path_factory.mktemp("mixed")
    hub_bin, other_bin = (released_bin, BIN) if request.param == "released_hub" else (BIN, released_bin)
    is_member = request.param != "released_worker_on_the_hubs_machine"
    hub, other = Host(hub_bin, folder / "hub"), Host(other_bin, folder / ("member" if is_member else "hub"))
    try:
        hub.up()
        if is_member:
            other.json("join", hub.json("invite", "laptop")["token"])
        yield Machines(hub, other)
    finally:
        other.down()
        hub.down()


@pytest.fixture
def shop(running, tmp_path):
    """A repository of a new team, which both machines now use."""
    team = f"t{os.urandom(4).hex()}"
    running.hub.json("team", "create", team)
    for host in running:
        host.env["NIGHTCREW_TEAM"] = team
    return Shop(tmp_path / "shop", team)


@pytest.fixture
def hub(running):
    return running.hub


@pytest.fixture
def other(running):
    return running.other


def status(host, task):
    return host.json("task", "show", task)["status"]


def take(host, shop, task):
    return Path(host.json("task", "take", task, cwd=shop.clone)["worktree"])


def test_a_worker_lands_a_task_that_passes_its_gates(hub, other, shop):
    task = shop.add(hub, "echo a > a.txt", "--gate", "extra")
    shop.drain(other)
    assert (status(hub, task), shop.landed_tasks(), shop.landed_text("a.txt")) == ("completed", [task], "a")
    assert "a.txt" in shop.traces("tests-saw")
    assert "a.txt" in shop.traces("extra-saw")


def test_a_worker_does_not_land_a_task_that_fails_a_gate(hub, other, shop):
    hub.json("team", "set", "max_attempts", "1")
    task = shop.add(hub, "touch broken.txt")
    shop.drain(other)
    assert (status(hub, task), shop.landed_tasks()) == ("failed", [])


@pytest.mark.parametrize("running", ["released_hub"], indirect=True)
def test_a_hub_that_takes_no_cause_still_hears_that_a_worker_stopped_on_an_error(hub, other, shop):
    shop.add(hub, "true", "--base", "nowhere")
    other.json(*shop.work("--drain"), cwd=shop.clone, status=1)
    until(lambda: hub.json("brief")["died"])


def test_a_workers_change_to_the_project_file_lands_only_once_approved(hub, other, shop):
    task = shop.add(hub, EDIT_THE_PROJECT_FILE, "--gate", "extra")
    shop.drain(other)
    assert hub.json("task", "show", task)["holds"]
    assert shop.landed_tasks() == []

    hub.json("task", "approve", task)
    shop.drain(other)
    assert (status(hub, task), shop.landed_tasks()) == ("completed", [task])
    assert "# Edited" in shop.landed_text(".nightcrew.toml")


def test_a_person_lands_a_task_that_passes_its_gates(hub, other, shop):
    task = shop.add(hub, "", "--gate", "extra")
    worktree = take(other, shop, task)
    (worktree / "a.txt").write_text("a\n")
    other.json("task", "done", task, "--land", cwd=worktree)
    assert (status(hub, task), shop.landed_tasks(), shop.landed_text("a.txt")) == ("completed", [task], "a")
    assert "a.txt" in shop.traces("tests-saw")
    assert "a.txt" in shop.traces("extra-saw")


def test_a_person_lands_their_own_change_to_the_project_file(hub, other, shop):
    task = shop.add(hub, "")
    worktree = take(other, shop, task)
    with (worktree / ".nightcrew.toml").open("a") as project_file:
        project_file.write("# Read by the workers.\n")
    other.json("task", "done", task, "--land", cwd=worktree)
    assert (status(hub, task), shop.landed_tasks()) == ("completed", [task])
    assert "# Read by the workers." in shop.landed_text(".nightcrew.toml")


def test_an_agents_change_to_the_project_file_lands_by_hand_only_once_approved(hub, other, shop):
    task = shop.add(hub, "", "--files", ".nightcrew.toml")
    other.json("agent", "join", "ada")
    other.json("task", "claim", task, "--as", "ada", cwd=shop.clone)
    with (shop.clone / ".nightcrew.toml").open("a") as project_file:
        project_file.write("# Read by the workers.\n")
    land = ("task", "done", task, "--land", "--as", "ada")
    assert other.refused(*land, cwd=shop.clone)["code"] == "forbidden"
    assert shop.landed_tasks() == []

    hub.json("task", "approve", task)
    if hub.json("task", "show", task)["holder"] is None:
        other.json("task", "claim", task, "--as", "ada", cwd=shop.clone)
    other.json(*land, cwd=shop.clone)
    assert (status(hub, task), shop.landed_tasks()) == ("completed", [task])


def test_a_person_reverts_what_the_other_release_landed(hub, other, shop):
    task = shop.add(hub, "echo a > a.txt", "--gate", "extra")
    shop.drain(hub)
    assert "a.txt" in shop.landed_files()
    other.json("task", "reopen", task, "Not wanted", "--drop", "--yes", cwd=shop.clone)
    assert status(hub, task) == "cancelled"
    assert "a.txt" not in shop.landed_files()


@pytest.mark.parametrize(("begins", "finishes"), [("hub", "other"), ("other", "hub")])
def test_a_landing_that_one_release_logged_is_finished_once_by_the_other(running, shop, begins, finishes):
    task = shop.add(running.hub, 'echo a >> a.txt; echo run >> "$SCRATCH/runs"', "--gate", "extra")
    logged = shop.leave_a_landing_half_done(getattr(running, begins), task)
    shop.drain(getattr(running, finishes))
    assert (status(running.hub, task), shop.landed_commits(), shop.traces("runs")) == ("completed", [logged], ["run"])


def test_workers_of_both_releases_share_a_base(hub, other, shop):
    """The first three tasks finish together, one for each worker, so the landing turn meets the queue."""
    project_file = shop.clone / ".nightcrew.toml"
    slow_gate = f'slow = "sleep 1 && git rev-parse HEAD >> {shop.scratch}/passed"\n'
    project_file.write_text(project_file.read_text().replace("[gates]\n", f"[gates]\n{slow_gate}"))
    git(shop.clone, "commit", "-qam", "Add a slow gate")
    git(shop.clone, "push", "-q", "origin", "main")
    script = (
        'touch $NIGHTCREW_TASK; echo $NIGHTCREW_AGENT >> "$SCRATCH/runs"; '
        'until [ $(wc -l < "$SCRATCH/runs") -ge 3 ]; do sleep 0.05; done'
    )
    tasks = [shop.add(hub, script, "--gate", "slow") for _ in range(6)]
    workers = [shop.start_worker(host, name) for host, name in ((hub, "one"), (hub, "two"), (other, "three"))]
    try:
        until(lambda: len(shop.landed_commits()) >= len(tasks), 240)
        until(lambda: git(shop.remote, "branch", "--list", "nightcrew/*").split() == [shop.landed], 60)
    finally:
        for worker in workers:
            worker.terminate()
            worker.wait()
    assert sorted(shop.landed_tasks()) == tasks
    assert set(shop.landed_commits()) <= set(shop.traces("passed"))
    assert (len(shop.traces("runs")), set(shop.traces("runs"))) == (len(tasks), {"one", "two", "three"})
    assert {hub.json("task", "show", task)["attempts"] for task in tasks} == {0}
