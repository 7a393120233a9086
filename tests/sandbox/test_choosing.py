"""When a worker uses the sandbox, and what it does where there is none."""

import sys

import pytest

from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import forecasts
from nightcrew_agents._execution.box.bubblewrap import require_bubblewrap
from nightcrew_agents._execution.gates import parse_gates
from tests.support import git, until, write_files

WHERE = "if [ -d /run/nightcrew ]; then echo boxed; else echo unconfined; fi > where.txt"
# As Ubuntu's AppArmor rule does, this leaves the worker no way to make a user namespace.
WITHOUT_USER_NAMESPACES = (
    *("unshare", "--user", "--map-root-user", "sh", "-c"),
    *('echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh"),
)


def forecast_once_checked(night):
    def checked():
        forecast = night.call(forecasts.GetForecast())
        return forecast if forecast.workers and not forecast.workers[0].checking else None

    return until(checked, 60)


@pytest.mark.parametrize(("options", "where"), [((), "unconfined"), (("--sandbox",), "boxed")])
@pytest.mark.slow
def test_an_exec_worker_is_confined_only_when_told(make_boxed_night, options, where):
    night = make_boxed_night()
    night.add(WHERE)
    night.drain(*options)
    assert night.show("where.txt") == where


@pytest.mark.slow
def test_the_option_needs_no_table(bubblewrap, night):
    night.add(WHERE)
    night.drain("--sandbox")
    assert night.show("where.txt") == "boxed"


def test_a_base_without_the_table_takes_that_of_the_default_base(make_boxed_night):
    night = make_boxed_night()
    git(night.repo, "checkout", "-qb", "old")
    write_files(night.repo, {".nightcrew.toml": (night.repo / ".nightcrew.toml").read_text().partition("[sandbox]")[0]})
    git(night.repo, "commit", "-qam", "No sandbox")
    git(night.repo, "push", "-q", "origin", "old")
    night.add(f'{WHERE}; cp where.txt "$SCRATCH"', base="old")
    night.drain("--sandbox")
    assert (night.scratch / "where.txt").read_text() == "boxed\n"


def test_where_user_namespaces_are_forbidden_a_worker_refuses_to_start(make_boxed_night):
    night = make_boxed_night()
    night.add(WHERE)
    error = night.drain("--sandbox", within=WITHOUT_USER_NAMESPACES, status=1)["error"]
    assert error["code"] == "no_sandbox"
    assert "AppArmor" in error["hint"] and "--no-sandbox" in error["hint"]
    assert night.task().epoch == 0
    assert "The sandbox cannot start here" in night.needs_you()["fault"]


def test_no_sandbox_lets_it_work_there_and_clears_the_trouble(make_boxed_night):
    night = make_boxed_night()
    night.add(WHERE)
    night.drain("--sandbox", within=WITHOUT_USER_NAMESPACES, status=1)
    night.drain("--no-sandbox", within=WITHOUT_USER_NAMESPACES)
    assert (night.show("where.txt"), night.needs_you()) == ("unconfined", {})


@pytest.mark.parametrize(("platform", "remedy"), [("linux", "apt-get install bubblewrap"), ("darwin", "on Linux")])
def test_a_machine_without_bubblewrap_is_given_its_remedy(monkeypatch, platform, remedy):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(Refused) as refusal:
        require_bubblewrap.__wrapped__()
    assert remedy in refusal.value.hint and "--no-sandbox" in refusal.value.hint


def test_tonight_warns_of_unconfined_runs(night):
    night.start()
    assert "unconfined" in [warning.kind for warning in forecast_once_checked(night).warnings]


def test_tonight_does_not_warn_of_confined_runs(make_boxed_night):
    night = make_boxed_night()
    night.start("--sandbox")
    assert "unconfined" not in [warning.kind for warning in forecast_once_checked(night).warnings]


def test_tonight_fails_if_set_up_would_be_refused_a_host(make_boxed_night):
    night = make_boxed_night('setup = "curl -sf http://packages.example/"\n')
    night.add(WHERE)
    night.start("--sandbox")
    forecast_once_checked(night)
    problems = night.box.json("tonight", status=1)["problems"]
    assert "The sandbox refused it packages.example" in problems[0]["text"]


def test_spawn_passes_the_choice_on_to_its_worker(make_boxed_night):
    night = make_boxed_night()
    night.box.json("spawn", "exec", "--worker", "--command", "true", "--no-sandbox", "--name", "wes", cwd=night.repo)
    try:
        [warning] = [each for each in forecast_once_checked(night).warnings if each.kind == "unconfined"]
    finally:
        night.box.json("agent", "shutdown", "wes")
    assert "--no-sandbox" in warning.text
    until(lambda: not night.call(forecasts.GetForecast()).workers)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('hosts = ["https://packages.example/simple"]', "is not a host"),
        ('hosts = ["localhost"]', "needs a port of 1024 or above"),
        ('hosts = "packages.example"', "Expected `array`"),
        ('host = ["packages.example"]', "unknown key 'host'"),
        ('env = ["TOKEN=dummy-value"]', "'TOKEN' is given a value"),
        ('read = [""]', "is not a path"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(line, cause):
    with pytest.raises(Refused) as refusal:
        parse_gates(f"[sandbox]\n{line}\n".encode(), ".nightcrew.toml")
    assert refusal.value.code == "bad_config" and cause in refusal.value.message
    assert "dummy-value" not in refusal.value.message


def test_an_empty_table_asks_for_the_sandbox():
    assert parse_gates(b"\xef\xbb\xbf[sandbox]\r\n", ".nightcrew.toml").sandbox is not None


@pytest.mark.parametrize(
    ("line", "cause"),
    [('read = ["~no-such-user/data"]', "no such user"), ('write = ["README.md/below"]', "Not a directory")],
)
def test_a_path_that_this_machine_cannot_give_is_refused_with_its_cause(bubblewrap, make_night, line, cause):
    night = make_night(f'setup = "true"\n[sandbox]\n{line}\n')
    night.add("touch a.txt")
    assert night.drain("--sandbox", status=1)["error"]["code"] == "bad_config"
    assert any("[sandbox] names the path" in text and cause in text for text in night.needs_you().values())
