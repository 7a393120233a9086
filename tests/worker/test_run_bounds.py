"""What a real run is told, and what it cannot do."""

import json
import shlex
import signal
import subprocess
import sys

import pytest

from nightcrew_agents._cli.not_for_runs import NOT_FOR_RUNS
from tests.rigs.night import Night, mark, wait_for
from tests.rigs.prompts import voice_in
from tests.support import until

pytestmark = pytest.mark.slow

IN_A_RUN = {"NIGHTCREW_AGENT": "owl", "NIGHTCREW_INCARNATION": "abc"}
ARGUMENTS = {
    **dict.fromkeys(("notify set", "team delete", "invite", "revoke", "backup", "restore"), ("x",)),
    "cluster init": ("127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"),
    "work": ("--runtime", "exec", "--command", "true", "--drain"),
    "spawn": ("exec",),
}


@pytest.fixture
def own_night(machine, tmp_path, spawn):
    """On a hub that no other test uses."""
    machine.up()
    machine.json("team", "create", "shop")
    machine.team = machine.env["NIGHTCREW_TEAM"] = "shop"
    return Night(machine, tmp_path, spawn)


def test_a_reopened_task_gets_the_reason_as_the_owners_and_the_old_diff_quoted(night):
    night.add("", "Sum the cart")
    night.drain(command="echo 'agent wrote this' > sum.txt")
    night.box.json("task", "reopen", "T1", "Use decimals.", cwd=night.repo)
    fail_once = '[ -e "$SCRATCH/failed" ] || { touch "$SCRATCH/failed"; exit 1; }'
    night.drain(command=f'{fail_once}; cp "$NIGHTCREW_PROMPT_FILE" "$SCRATCH/prompt"; echo 2 > sum.txt')
    prompt = (night.scratch / "prompt").read_text()
    assert (voice_in(prompt, "Use decimals"), voice_in(prompt, "agent wrote this")) == ("owner", "quoted")


@pytest.mark.parametrize("command", NOT_FOR_RUNS)
def test_a_run_is_refused_what_is_only_a_persons(machine, command):
    refusal = machine.refused(*command.split(), *ARGUMENTS.get(command, ()), env=IN_A_RUN)
    assert refusal["code"] == "forbidden" and "worker's run" in refusal["message"]


def test_a_run_cannot_stop_the_hub_even_without_its_variables(own_night):
    night = own_night
    night.add("env -u NIGHTCREW_INCARNATION -u NIGHTCREW_AGENT nightcrew down --json > said || true")
    night.drain()
    assert json.loads(night.show("said"))["error"]["code"] == "forbidden"


def test_a_run_may_start_and_stop_a_hub_of_its_own(night, machine):
    other = f"export NIGHTCREW_HOME={shlex.quote(str(machine.home.root))}"
    night.add(f"{other}; sh -c 'nightcrew up && nightcrew down && echo both > done'")
    night.drain()
    assert night.show("done") == "both"


def test_a_run_cannot_act_as_another_agent(night):
    night.box.json("agent", "join", "ada")
    night.add("nightcrew task add Again --as ada --json > said || true")
    night.drain()
    assert json.loads(night.show("said"))["error"]["code"] == "forbidden"


def test_the_person_is_notified_when_the_last_worker_is_killed(own_night, tmp_path):
    night, told = own_night, tmp_path / "told"
    night.box.json("notify", "set", f"cat >> {shlex.quote(str(told))}")
    night.add(f"{mark('started')}; sleep 600")
    worker = night.start()
    night.reached("started")
    worker.send_signal(signal.SIGKILL)
    until(lambda: told.exists() and told.read_text().endswith("\n"))
    assert [json.loads(line)["kind"] for line in told.read_text().splitlines()] == ["no_worker"]


def test_a_worker_that_ends_by_an_exception_is_a_lost_worker(night, spawn):
    night.add("true")
    broken = (
        "from nightcrew_agents._worker.shift import Shift; Shift._step = None; "
        "from nightcrew_agents._cli.main import main; main()"
    )
    argv = [sys.executable, "-c", broken, "work", "--runtime", "exec", "--command", "true"]
    spawn(argv, cwd=night.repo, env=night.box.env, stderr=subprocess.DEVNULL).wait(60)
    assert list(night.needs_you()) == ["no_worker"]


def test_a_worker_whose_terminal_closes_saves_its_work_and_is_a_lost_worker(night):
    night.add(f"echo half > half; {mark('started')}; sleep 600")
    worker = night.start(within=["env", "--default-signal=HUP"])
    night.reached("started")
    worker.send_signal(signal.SIGHUP)
    night.finish(worker)
    task = night.task()
    assert (task.status, task.attempts, night.show("half", task.checkpoint.commit)) == ("pending", 0, "half")
    assert list(night.needs_you()) == ["no_worker"]
    assert [death["cause"] for death in night.box.json("brief", cwd=night.repo)["died"]] == ["its terminal closed"]


def test_the_brief_says_why_a_worker_stopped_on_an_error(night):
    night.add("true", base="nowhere")
    night.drain(status=1)
    (death,) = night.box.json("brief", cwd=night.repo)["died"]
    assert death["cause"].startswith("it stopped on an error: ") and "nowhere" in death["cause"]


def test_a_worker_under_nohup_outlives_its_terminal(night):
    night.add(f"{mark('started')}; {wait_for('go')}; echo whole > whole")
    worker = night.start("--drain", within=["nohup"])
    night.reached("started")
    worker.send_signal(signal.SIGHUP)
    night.allow("go")
    shift = night.finish(worker)
    assert (shift["completed"], shift["stopped_because"]) == (["T1"], "no task is left")
