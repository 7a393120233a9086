import json
import signal
import subprocess

import psutil
import pytest

from tests.support import NIGHTCREW, until


@pytest.fixture
def scratch(machine, tmp_path):
    """Where the demo's throwaway folder goes."""
    (folder := tmp_path / "scratch").mkdir()
    machine.env["TMPDIR"] = str(folder)
    return folder


def processes_in(folder):
    found = psutil.process_iter(["cmdline", "environ"])
    return [p.info["cmdline"] for p in found if (p.info["environ"] or {}).get("TMPDIR") == str(folder)]


def test_a_killed_agents_task_is_finished_from_its_notes(machine, scratch):
    theirs = {"NIGHTCREW_TEAM": "real", "NIGHTCREW_AGENT": "me", "CLAUDE_PID": "1", "GIT_DIR": str(scratch / "git")}
    done = machine.run("demo", "--json", env=theirs, timeout=150)
    assert (done.returncode, done.stderr) == (0, "")
    night = json.loads(done.stdout)

    tasks = {task["id"]: task for task in night["completed"]}
    assert {id: task["finished_by"] for id, task in tasks.items()} == {"T1": "cleo", "T2": "bob", "T3": "bob"}
    assert [death["name"] for death in night["died"]] == ["ada"]
    assert (tasks["T1"]["attempts"], [note["by"] for note in tasks["T1"]["notes"]]) == (1, ["ada"])
    assert tasks["T3"]["after"] == ["T1", "T2"]
    assert tasks["T3"]["summary"].endswith("tea + scone = $6.25")
    assert [task["id"] for task in night["ready"]] == ["T4"]
    assert {agent["runtime"] for agent in night["agents"]} == {"scripted", "person"}

    commits = {what: commit for commit, what in (line.split(" ", 1) for line in night["commits"])}
    assert list(commits)[1:] == [
        "bob: Write price_of()",
        "ada: Write add()",
        "cleo: Write total()",
        "bob: Write receipt()",
    ]
    assert commits["ada: Write add()"] in tasks["T1"]["notes"][0]["text"]

    story = {(moment["who"], moment["kind"]): moment["text"] for moment in night["story"]}
    assert "ada" in story["bob", "lease_conflict"]
    assert "from bob" in story["ada", "read"] and "from ada" in story["bob", "read"]
    assert "SIGKILL" in story["demo", "killed"]

    assert not machine.home.root.exists()
    assert list(scratch.iterdir()) == []
    until(lambda: not processes_in(scratch))


@pytest.mark.parametrize(
    ("number", "moment"),
    [(signal.SIGINT, "while the hub starts"), (signal.SIGINT, "claims"), (signal.SIGTERM, "claims")],
)
def test_an_interrupted_demo_leaves_nothing_behind(machine, scratch, spawn, number, moment):
    demo = spawn([NIGHTCREW, "demo"], env=machine.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    if moment == "claims":
        assert any(moment in line for line in demo.stdout)
    else:
        until(lambda: list(scratch.glob("*/home/run/supervisor.lock")))
    assert processes_in(scratch)
    demo.send_signal(number)
    _, errors = demo.communicate(timeout=90)
    assert (demo.returncode, errors) == (128 + number, "")
    assert list(scratch.iterdir()) == []
    until(lambda: not processes_in(scratch))
