"""Each fault is made on purpose, and `doctor` must name it."""

import json
import signal
from concurrent.futures import Future

import pytest

from nightcrew._protocol.brokers import Brokers, Node, Stream
from nightcrew_agents._runtimes.hook_line import launcher_path
from nightcrew_agents._setup.doctor import hub as hub_checks
from nightcrew_agents._setup.doctor.finding import CheckContext, HubAnswer
from tests.support import git, make_repo, until, write_script

pytestmark = pytest.mark.slow


def findings(machine, status="fail", **options):
    """The message and the fix of each check that has this status, by the check's name."""
    done = machine.run("doctor", "--json", **options)
    report = json.loads(done.stdout)
    assert done.returncode == int(not report["ok"]) == any(row["status"] == "fail" for row in report["checks"])
    assert all(row["fix"] for row in report["checks"] if row["status"] != "ok")
    return {row["check"]: f"{row['message']} {row['fix']}" for row in report["checks"] if row["status"] == status}


@pytest.fixture
def shop(machine, tmp_path):
    """A repository with a remote and the commit guard, on a machine whose hub runs."""
    machine.up()
    repo = make_repo(tmp_path / "shop", "default")
    git(tmp_path, "clone", "-q", "--bare", repo, "origin.git")
    git(repo, "remote", "add", "origin", tmp_path / "origin.git")
    machine.json("init", "--guard", cwd=repo)
    return repo


def test_a_machine_with_no_hub(machine):
    done = machine.run("doctor")
    assert done.returncode == 1
    assert "FAIL  credentials" in done.stdout
    assert "nightcrew up" in done.stdout


def test_faults_on_the_way_to_the_hub(machine, shop):
    assert {"hub", "adapter", "broker_version", "broker_sync", "guard", "git_remote"} <= set(
        findings(machine, "ok", cwd=shop)
    )
    credentials = machine.home.credentials_file
    credentials.chmod(0o644)
    machine.signal("adapter", signal.SIGSTOP)
    assert set(findings(machine)) == {"credentials", "adapter"}
    machine.signal("adapter", signal.SIGCONT)
    machine.signal("coordinator", signal.SIGSTOP)
    assert "no coordinator answers" in findings(machine)["hub"]
    machine.down()
    assert "nightcrew up" in findings(machine)["hub"]
    assert machine.pid("broker") is None
    credentials.write_text(json.dumps(json.loads(credentials.read_text()) | {"seed": "torn"}))
    assert "damaged" in findings(machine)["credentials"]


@pytest.mark.parametrize(
    ("third", "copies", "check", "words"),
    [
        (Node("c", "2.9.10", True), 3, "broker_version", "c runs nats-server 2.9.10, which is too old"),
        (Node("c", "2.10.27", False), 3, "broker_sync", "c does not sync each write"),
        (Node("c", "2.10.27", True), 2, "replicas", "too few up-to-date copies: log"),
    ],
)
def test_one_unfit_node_among_three(machine, third, copies, check, words):
    nodes = [Node("a", "2.10.27", True), Node("b", "2.10.27", True), third]
    answer = Future()
    answer.set_result(HubAnswer("", Brokers(copies == 3, 3, nodes, [Stream("log", "a", copies, 3)]), []))
    found = hub_checks.broker(CheckContext(machine.home, machine.folder, None, answer))
    (failed,) = (finding for finding in found if finding.status != "ok")
    assert (failed.check, failed.status) == (check, "fail")
    assert words in failed.message


def test_faults_in_the_repository_and_in_sessions(machine, shop, spawn, tmp_path):
    git(shop, "config", "core.hooksPath", ".husky/_")
    git(shop, "remote", "set-url", "origin", tmp_path / "absent")
    launcher_path(machine.home).write_text("#!/bin/sh\n")
    session = spawn(["sleep", "60"])
    machine.json("task", "add", "Unhooked", cwd=shop, env={"CLAUDE_PID": str(session.pid)})
    until(lambda: "claude-box" in (machine.home.root / "sessions.json").read_text())
    found = findings(machine, cwd=shop, env={"NIGHTCREW_TEAM": "absent"})
    assert set(found) == {"guard", "git_remote", "launcher", "sessions", "team"}
    assert "claude-box" in found["sessions"]

    session.kill()
    session.wait()
    machine.json("init", "--guard", cwd=shop)
    git(shop, "remote", "set-url", "origin", "stalls:shop")
    found = findings(machine, cwd=shop, env={"GIT_SSH_COMMAND": "sleep 60 #"})
    assert list(found) == ["git_remote"]
    assert "no answer" in found["git_remote"]


def test_faults_in_a_clis_wiring(machine, shop, tmp_path):
    program = write_script(tmp_path / "bin/claude", "echo '9.0.1 (Claude Code)'")
    machine.env["PATH"] = f"{program.parent}:/usr/bin:/bin"
    assert findings(machine) == {}, "workers need no `install`"
    assert "nightcrew install claude" in findings(machine, "warn")["claude"]
    assert machine.json("install")["runtimes"] == ["claude"]
    assert findings(machine) == {}
    assert "9.0.1" in findings(machine, "warn")["claude_version"]
    file = machine.folder / "user/.claude/settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"disableAllHooks": True}))
    assert "disableAllHooks" in findings(machine)["claude"]
    file.write_text("{")
    assert "line 1" in findings(machine)["claude"]
    for lost in (file, machine.folder / "user/.claude.json"):
        lost.unlink()
        assert "missing or out of date" in findings(machine)["claude"]
    machine.json("install")
    machine.json("uninstall")
    assert "claude" in findings(machine, "warn")


def test_a_first_night_needs_no_install(machine, tmp_path):
    program = write_script(tmp_path / "bin/claude", "echo '9.0.1 (Claude Code)'")
    machine.env["PATH"] = f"{program.parent}:/usr/bin:/bin"
    machine.up()
    assert findings(machine) == {}
    machine.json("install")
    launcher_path(machine.home).unlink()
    assert "is missing" in findings(machine)["launcher"]
