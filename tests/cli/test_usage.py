"""What holds for every command: help, exit statuses, JSON failures, and bad input without a traceback."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

from nightcrew import __version__
from nightcrew_agents._cli.parser import root


def commands(group=None, path=()):
    """Each command's full name, and its long options."""
    group = group or root()
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if hasattr(command, "list_commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), {flag for p in command.params for flag in p.opts if flag.startswith("--")}


def test_every_command_has_the_common_options():
    found = dict(commands())
    assert {"send", "task add", "lease break", "agent mark-dead"} <= found.keys()
    for flags in found.values():
        assert {"--json", "--team", "--as", "--tz"} <= flags


def test_help_version_and_completion(cli):
    listed = set(re.findall(r"^│ ([a-z]+) ", cli.text("--help"), re.MULTILINE))
    assert listed == {name.split()[0] for name, _ in commands()}
    assert cli.text("--version") == f"nightcrew {__version__}\n"
    assert "<bool>" not in cli.text("task", "add", "--help")
    assert "unhold" in cli.run("task", status=2).stdout
    asking = {"_NIGHTCREW_COMPLETE": "complete_bash", "COMP_WORDS": "nightcrew task c", "COMP_CWORD": "2"}
    assert cli.text(env=asking).split() == ["claim", "cancel"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["sned"], "'send'"),
        (["task"], "nightcrew task --help"),
        (["send", "ada"], "BODY"),
        (["send", "ada", "-x"], "after `--`"),
        (["task", "add", "x", "--priority", "5"], "--priority"),
        (["task", "done", "1", "--epoch", "9" * 30], "--epoch"),
        (["task", "add", "x", "--not-before", "soon"], "02:00"),
        (["task", "edit", "1", "--clear", "title"], "not-before"),
        (["inbox", "--wait", "10"], "unit"),
        (["status", "--tz", "Mars/Olympus"], "time zone"),
        (["status", "--tz", "../etc"], "time zone"),
        (["agent", "answer"], "--approve"),
        (["team", "pause", "--request-id", "x" * 200], "128"),
    ],
)
def test_bad_usage_is_one_json_value(cli, args, words):
    error = cli.refused("bad_usage", *args, status=2)
    assert words in error["message"] + error["hint"]


def test_a_failure_for_a_person_goes_to_stderr_with_its_hint(cli):
    result = cli.run("task", "show", "7", status=1)
    assert result.stdout == ""
    assert "no task T7" in result.stderr
    assert "nightcrew task list" in result.stderr


def test_text_that_is_not_utf8_is_refused(cli):
    cli.refused("bad_text", "task", "add", os.fsdecode(b"caf\xe9"))
    cli.refused("bad_text", "task", "add", "x", "--body", "-", stdin=b"caf\xe9")
    cli.refused("invalid_name", "status", "--team", os.fsdecode(b"caf\xe9"))
    cli.refused("too_large", "task", "add", "x", "--body", "-", stdin=b"x" * 2_000_000)
    assert cli.json("task", "list") == []


def test_a_deleted_folder_is_named_as_the_cause(cli, tmp_path):
    gone = tmp_path / "gone"
    gone.mkdir()
    script = 'rmdir "$PWD" && exec "$0" -m nightcrew_agents status --json'
    result = subprocess.run(["sh", "-c", script, sys.executable], cwd=gone, env=cli.env, capture_output=True)
    assert (result.returncode, result.stderr) == (2, b"")
    assert "deleted" in json.loads(result.stdout)["error"]["message"]


def test_mail_can_be_read_with_team_though_the_project_file_is_broken(cli):
    repo = cli.project()
    (repo / ".nightcrew.toml").write_text("<<<<<<< HEAD\n")
    assert cli.json("inbox", "--team", cli.team, cwd=repo) == []


def test_a_home_that_cannot_be_written_is_named(cli, tmp_path):
    file = tmp_path / "file"
    file.touch()
    error = cli.refused("os_error", "up", env={"NIGHTCREW_HOME": str(file / "home")})
    assert str(file) in error["message"]


def test_ctrl_c_ends_a_wait_quietly(cli):
    with cli.started("log", "--follow", "--json") as follower:
        assert json.loads(follower.stdout.readline())["kind"]
        follower.send_signal(signal.SIGINT)
        out, err = follower.communicate()
    assert (follower.returncode, err) == (130, "")
    assert json.loads(out.splitlines()[-1])["error"]["code"] == "interrupted"


@pytest.mark.parametrize(
    "args", [["send", "ada", "hi", "--cc", "ada"], ["inbox", "--json"], ["brief", "--json"], ["task", "add", "Work"]]
)
def test_quick_commands_import_nothing_heavy(cli, args):
    cli.join("ada")
    imported = set(re.findall(r"\| +([\w.]+)$", cli.run(*args, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr, re.M))
    assert "typer" in imported
    assert not imported & {"rich", "pydantic", "asyncio", "nats", "psutil", "tomlkit", "nightcrew._core"}
