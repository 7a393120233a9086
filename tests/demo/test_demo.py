"""`nightcrew demo`: its story, and that it leaves nothing behind."""

import json
import signal
import subprocess
import urllib.request

import psutil
import pytest

from tests.rigs.paths import path_without
from tests.support import NIGHTCREW, Machine, until

pytestmark = pytest.mark.slow


@pytest.fixture
def scratch(machine, tmp_path):
    """Where the demo's throwaway folder goes."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    machine.env["TMPDIR"] = str(folder)
    return folder


def processes_in(folder):
    found = psutil.process_iter(["cmdline", "environ"])
    return [p.info["cmdline"] for p in found if (p.info["environ"] or {}).get("TMPDIR") == str(folder)]


def test_a_crash_a_review_the_queue_and_a_cheat_all_show_in_the_morning(machine, scratch):
    users_variables = {
        "NIGHTCREW_TEAM": "real",
        "NIGHTCREW_AGENT": "me",
        "CLAUDE_PID": "1",
        "GIT_DIR": str(scratch / "git"),
    }
    done = machine.run("demo", "--json", env=users_variables, timeout=150)
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(done.stdout)

    tasks = {task["id"]: task for task in report["completed"]}
    assert {id: task["attempts"] for id, task in tasks.items()} == {"T1": 1, "T2": 0}  # T1's was spent by ada's crash.
    assert [death["name"] for death in report["died"]] == ["ada"]
    assert tasks["T1"]["summary"] == "Found add() in the checkpoint. Wrote count()."
    assert [verdict["outcome"] for verdict in tasks["T2"]["verdicts"]] == ["rejected", "approved"]
    assert [task["id"] for task in report["look_at"]] == ["T2"]
    concerns = {concern["task"]: concern for concern in report["needs_you"]}
    assert {id: concern["kind"] for id, concern in concerns.items()} == {"T3": "hold_flag", "T4": "hold_question"}
    assert "skipped tests" in concerns["T3"]["text"]
    assert sorted(report["commits"]) == sorted(f"{task['commit'][:7]} {task['title']}" for task in tasks.values())
    assert any("SIGKILL" in moment["text"] for moment in report["story"])
    assert sorted(moment["task"] for moment in report["story"] if moment["kind"] == "queue_joined") == ["T1", "T2"]

    assert not machine.home.root.exists()
    assert list(scratch.iterdir()) == []
    until(lambda: not processes_in(scratch))


def test_the_dashboard_stays_open_with_a_worker_until_ctrl_c(machine, scratch, spawn, tmp_path):
    env = machine.env | {"PATH": path_without(tmp_path / "bin", "bwrap")}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    demo = spawn([NIGHTCREW, "demo", "--dashboard", "--json"], env=env, **streams)
    try:
        url = json.loads(demo.stdout.readline())["url"]
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        assert "newly skipped tests" in browser.open(url).read().decode()

        (home,) = scratch.glob("*/home")
        person = Machine(tmp_path / "person", "shop")
        person.env["NIGHTCREW_HOME"] = str(home)
        person.json("task", "reject", "T3", "Keep the test")
        until(lambda: person.json("task", "show", "T3")["status"] == "completed", 90)
    finally:
        demo.send_signal(signal.SIGINT)
        _, errors = demo.communicate(timeout=90)
    assert (demo.returncode, errors) == (0, "")
    assert list(scratch.iterdir()) == []
    until(lambda: not processes_in(scratch))


@pytest.mark.parametrize(
    ("number", "moment"),
    [(signal.SIGINT, "while the hub starts"), (signal.SIGTERM, "claimed")],
)
def test_an_interrupted_demo_leaves_nothing_behind(machine, scratch, spawn, number, moment):
    demo = spawn([NIGHTCREW, "demo"], env=machine.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    if moment == "claimed":
        assert any(moment in line for line in demo.stdout)
    else:
        until(lambda: list(scratch.glob("*/home/run/supervisor.lock")))
    assert processes_in(scratch)
    demo.send_signal(number)
    _, errors = demo.communicate(timeout=90)
    assert (demo.returncode, errors) == (128 + number, "")
    assert list(scratch.iterdir()) == []
    until(lambda: not processes_in(scratch))
