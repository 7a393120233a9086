"""`nightcrew tonight --start`, with stand-ins for the CLIs. tests/product/test_tutorial.py has the real one."""

import json
import subprocess

import psutil
import pytest

from nightcrew._protocol import commands as c
from nightcrew_agents._execution.spawned import restarter_of, running_workers, stop_workers
from nightcrew_agents._runtimes.logged_in import clis_here
from tests.rigs.paths import path_without
from tests.support import NIGHTCREW, git, until, write_files, write_script

GATES = "[gates]\ntests = 'true'\n[on]\ntask_completed = ['tests']\n"
LOGGED_IN = {"loggedIn": True, "apiProvider": "firstParty", "authMethod": "claude.ai", "subscriptionType": "max"}
WORKER = "claude-worker-box"


@pytest.fixture
def here(cli, tmp_path):
    """`cli` in a project, on a machine with no coding CLI."""
    cli.env["PATH"] = path_without(tmp_path / "bin")
    cli.cwd = cli.project()
    yield cli
    stop_workers(cli.home)


def add_claude(here, status=LOGGED_IN):
    write_script(here.folder / "bin/claude", f"echo '{json.dumps(status)}'")


def add_gates(here):
    with (here.cwd / ".nightcrew.toml").open("a") as file:
        file.write(GATES)


def add_remote(here):
    git(here.folder, "clone", "-q", "--bare", str(here.cwd), "remote.git")
    git(here.cwd, "remote", "add", "origin", str(here.folder / "remote.git"))


def test_with_no_cli_logged_in_it_says_how_to_go_on_and_fails(here):
    assert "claude, codex, gemini" in here.refused("cli_missing", "tonight", "--start")["message"]
    add_claude(here, {"loggedIn": False})
    error = here.refused("bad_login", "tonight", "--start")
    assert "claude auth login" in error["message"] and "tonight --start" in error["hint"]
    assert running_workers(here.home, here.team) == []


def test_bad_usage_starts_nothing(here):
    add_claude(here)
    here.refused("bad_usage", "tonight", "--until", "08:00", status=2)
    here.refused("bad_usage", "tonight", "--start", "--until", "2001-01-01T08:00", status=2)
    here.refused("forbidden", "tonight", "--start", env={"NIGHTCREW_INCARNATION": "a-run"})
    assert "nightcrew init" in here.refused("outside_repo", "tonight", "--start", cwd=here.checkout("new"))["hint"]
    assert running_workers(here.home, here.team) == []


def test_gates_that_the_workers_would_not_see_are_refused(here):
    add_claude(here)
    add_remote(here)
    add_gates(here)
    git(here.cwd, "commit", "-qam", "Add gates")
    assert "push that to origin" in here.refused("bad_config", "tonight", "--start")["hint"]


@pytest.mark.slow
def test_one_worker_starts_however_often_it_is_asked_and_is_back_after_a_crash(here):
    add_claude(here)
    git(here.cwd, "rm", "-q", "--cached", ".nightcrew.toml")
    git(here.cwd, "commit", "-qm", "As before init")
    add_remote(here)
    add_gates(here)
    before = git(here.folder / "remote.git", "for-each-ref")

    argv = [NIGHTCREW, "tonight", "--start", "--until", "3h", "--json"]
    both = [subprocess.Popen(argv, cwd=here.cwd, env=here.env, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = sorted((json.loads(each.communicate()[0]) for each in both), key=lambda told: not told["started"])
    assert [worker["name"] for worker in first["started"] + second["already_running"]] == [WORKER, WORKER]
    assert (second["started"], first["gates"], first["ok"]) == ([], ["tests"], True)
    assert "your Claude subscription (max)" in first["started"][0]["login"]
    (worker,) = first["workers"]
    assert worker["until_at"] and not worker["checking"]
    assert git(here.folder / "remote.git", "for-each-ref") == before

    restarter = psutil.Process(restarter_of(here.home, here.team, WORKER, worker=True).pid())
    (crashed,) = restarter.children()
    crashed.kill()
    assert "already running" in here.text("tonight", "--start")
    until(lambda: any(child.pid != crashed.pid for child in restarter.children()))
    until(lambda: [w["until_at"] for w in here.json("tonight")["workers"]] == [worker["until_at"]], 60)
    here.call(c.RequestShutdown(WORKER))
    until(lambda: not running_workers(here.home, here.team))


@pytest.mark.slow
def test_a_remote_that_refuses_pushes_is_known_before_the_person_leaves(here):
    add_claude(here)
    add_remote(here)
    hook = write_script(here.folder / "remote.git/hooks/pre-receive", "echo read-only for you; exit 1")
    error = here.refused("spawn_failed", "tonight", "--start")
    assert "read-only for you" in error["message"]
    hook.unlink()
    said = here.text("tonight", "--start")
    assert "UNCHECKED" in said and "init --detect" in said and "until you stop it" in said


@pytest.mark.parametrize(
    ("variables", "login_file", "sign"),
    [
        ({}, "{}", None),
        ({"ANTHROPIC_API_KEY": "dummy"}, "{}", None),
        ({"OPENCODE_API_KEY": "dummy"}, "{}", "the key in OPENCODE_API_KEY"),
        ({}, '{"provider": "dummy"}', "auth.json"),
    ],
)
def test_a_described_agent_counts_only_with_a_login_of_its_own(monkeypatch, tmp_path, variables, login_file, sign):
    env = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "NIGHTCREW_HOME": str(tmp_path), "XDG_DATA_HOME": ""}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    write_script(tmp_path / "bin/opencode", "exit 1")
    write_files(tmp_path, {".local/share/opencode/auth.json": login_file, "agents/broken.toml": "command = 1"})
    found = {cli.runtime: cli for cli in clis_here(env | variables)}
    assert "does not describe an agent" in found["broken"].why_not
    if sign:
        assert sign in found["opencode"].login and "dummy" not in found["opencode"].login
    else:
        assert not found["opencode"].login and "spawn opencode --worker" in found["opencode"].hint
