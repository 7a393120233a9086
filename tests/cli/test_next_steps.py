"""`nightcrew` alone, the order of `--help`, and what one is told on choosing the wrong command."""

import re
import signal

import pytest

from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.reviews import ListBuiltOn
from tests.rigs.night import mark, wait_for
from tests.support import make_repo


def steps(text):
    assert len(text.splitlines()) <= 12
    return re.findall(r"^  nightcrew (\w+)", text, re.MULTILINE)


def test_with_no_hub_it_gives_the_four_commands(machine):
    done = machine.run()
    assert (done.returncode, steps(done.stdout)) == (0, ["up", "init", "task", "tonight"])
    assert not machine.home.root.exists()


@pytest.mark.slow
def test_with_the_hub_silent_or_stopped_it_says_so(own_hub, tmp_path):
    assert "no team shop" in own_hub.run(cwd=make_repo(tmp_path / "clone", "shop")).stdout
    own_hub.signal("broker", signal.SIGSTOP)
    silent = own_hub.run()
    own_hub.signal("broker", signal.SIGCONT)
    assert "has not answered" in silent.stdout
    own_hub.down()
    assert "stopped" in (text := own_hub.run().stdout) and "nightcrew up" in text


@pytest.mark.slow
def test_a_task_that_is_added_before_init_gets_a_warning(own_hub, tmp_path):
    assert "nightcrew init" in own_hub.run("task", "add", "Too soon", cwd=make_repo(tmp_path / "new")).stderr


def test_it_leads_from_init_to_the_start_of_the_night(cli):
    del cli.env["NIGHTCREW_TEAM"]
    assert steps(cli.text()) == ["brief", "init"]
    cli.cwd = cli.checkout("new")
    assert steps(cli.text()) == ["init", "task", "tonight"]
    assert "init --detect" in cli.text("init", "--team", cli.team)
    assert steps(cli.text()) == ["task"]
    cli.call(c.AddTask("Work"))
    assert steps(cli.text()) == ["tonight"]


@pytest.mark.slow
def test_it_leads_through_the_night_to_the_review(night, cli):
    cli.cwd = night.repo
    night.add(f"{mark('running')}; {wait_for('go')}; echo a > a.txt")
    worker = night.start("--drain")
    night.reached("running")
    assert steps(text := cli.text()) == ["status"] and "1 worker running" in text
    night.allow("go")
    night.finish(worker)
    assert steps(cli.text()) == ["brief", "review", "task"]
    for command in ("done", "approve"):
        assert "nightcrew review" in cli.json("task", command, "T1", status=1)["error"]["hint"]
    assert "task revise T1" in cli.refused("wrong_status", "task", "retry", "T1")["hint"]
    night.add("nightcrew task ask $NIGHTCREW_TASK 'Which colour?'")
    night.drain()
    assert steps(text := cli.text()) == ["brief", "review"] and "Which colour?" in text
    assert "task answer T2" in cli.refused("wrong_status", "task", "retry", "T2")["hint"]


def test_help_begins_with_the_daily_dozen(cli):
    daily = cli.text("--help").split("Every day")[1].split("╰")[0]
    listed = re.findall(r"^│ ([a-z]+) ", daily, re.MULTILINE)
    assert len(listed) == 12 and {"up", "init", "task", "tonight", "brief", "review"} <= set(listed)
    assert re.findall(r"^│ ([a-z]+) ", cli.text("--help"), re.MULTILINE)[:12] == listed


def test_the_wrong_way_back_to_the_board_names_the_right_one(cli):
    cli.join("ada")
    for title in ("Cancelled", "Done", "In progress", "On hold"):
        cli.call(c.AddTask(title))
    cli.call(c.CancelTask("T1"))
    for command in (c.ClaimTask("T2"), c.CompleteTask("T2"), c.ClaimTask("T3")):
        cli.call(command, "ada")
    cli.call(c.HoldTask("T4"))
    ways = {"retry": c.RetryTask, "reopen": lambda id: ListBuiltOn(id, "Why"), "release": c.ReclaimTask}
    for id, right in {"T1": "retry", "T2": "reopen", "T3": "release", "T4": "unhold"}.items():
        for wrong in [c.ReleaseTask, *(command for name, command in ways.items() if name != right)]:
            with pytest.raises(Refused) as refused:
                cli.call(wrong(id))
            assert f"`task {right} {id}" in refused.value.hint
    assert "task retry T1" in cli.run("task", "unhold", "T1").stderr
