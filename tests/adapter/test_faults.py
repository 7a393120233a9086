"""Whatever is broken, a hook exits 0 with its vendor's neutral answer. `StandIn.raw` checks the exit status."""

import json
import signal
import sys

import pytest

from nightcrew_agents._hooks.launcher import launcher_text, silence_marker, write_launcher
from nightcrew_agents._runtimes.hook_line import launcher_path
from tests.rigs.person import Person
from tests.support import make_repo, until


@pytest.fixture
def alone(machine, open_stand_in, tmp_path):
    """A session with a hub of its own, in which the person holds held.py."""
    machine.up()
    write_launcher(machine.home)
    repo = make_repo(tmp_path / "shop", "default")
    pat, session = Person(machine, repo), open_stand_in("claude", machine, repo)
    pat.lease("held.py")
    session.begin()
    return session, pat


def wait_until_unchecked_edits_are_forgotten(machine):
    """The adapter forgets the edits once a hook has printed the warning, which can be after the hook has exited."""
    until(lambda: not any((machine.home.run / "unchecked").iterdir()), what="the unchecked edits are forgotten")


def test_bad_input_gets_the_neutral_answer(start_session, repo, vendor):
    session = start_session(vendor)
    edit = {"hook_event_name": session.events["before"], "cwd": str(repo), "session_id": session.session_id}
    tool = {"claude": "Write", "codex": "apply_patch", "gemini": "replace"}[vendor]
    odd = [None, [], 7, {}, edit | {"hook_event_name": "Novel"}, edit | {"cwd": 7}, edit | {"cwd": "/no/such\0"}]
    odd += [edit | {"tool_name": tool, "tool_input": given} for given in (None, {}, {"file_path": 7, "command": 7})]
    for payload in ("", "\n", "{", "\udcff\0", "[" * 100_000, "x" * 10_000_000, *map(json.dumps, odd)):
        assert session.raw(payload) == {}, payload[:200]
    assert "You are" in session.compact()


def test_a_broken_project_file_is_named_once(new_session, repo):
    (repo / ".nightcrew.toml").write_text("team = ")
    session = new_session()
    assert session.begin().count("is not valid TOML") == 1
    assert session.edit("a.py") + session.after_tool() + session.stop() == ""


def test_with_the_hub_frozen_or_down_it_is_told_once_and_later_recovers(alone, machine):
    session, pat = alone
    assert session.edit("mine.py") == ""
    session.patient = False
    machine.signal("broker", signal.SIGSTOP)
    try:
        assert session.edit("held.py") == ""
        assert "leases are not being checked" in until(session.after_tool)
        session.patient = True  # It would now wait for an answer, so only an answer that needs no hub can be neutral.
        assert session.edit("held.py") + session.after_tool() + session.stop() == ""
    finally:
        machine.signal("broker", signal.SIGCONT)
    until(lambda: pat.leases() == {"held.py": "pat"}, what="the turn that ended meanwhile gives its file back")
    assert "leased by pat" in until(lambda: session.edit("held.py"))
    pat.send("claude-box", "back again")
    after_the_outage = session.prompt()
    assert "> back again" in after_the_outage
    assert "went unchecked to held.py (leased by pat)." in after_the_outage
    wait_until_unchecked_edits_are_forgotten(machine)

    machine.down()
    assert session.edit("held.py") == ""
    assert "unguarded, because the hub does not answer" in session.for_the_person
    assert session.edit("free.py") + session.for_the_person == ""
    assert "leases are not being checked" in session.after_tool()
    assert session.after_tool() + session.stop() == ""
    machine.up()
    assert "leased by pat" in until(lambda: session.edit("held.py"))
    assert list(pat.agents()) == ["claude-box"]
    assert "went unchecked to held.py (leased by pat)." in session.after_tool()


def test_a_hub_that_is_down_is_nothing_to_a_session_outside_any_team(alone, machine, open_stand_in, tmp_path):
    member, _ = alone
    machine.down()
    assert member.edit("held.py") == ""
    assert "unguarded" in member.for_the_person
    outsider = open_stand_in("claude", machine, make_repo(tmp_path / "diary"))
    assert outsider.begin() + outsider.edit("a.py") + outsider.for_the_person == ""
    assert len(list((machine.home.run / "unchecked").iterdir())) == 1


def test_a_frozen_adapter_is_left_alone_until_it_answers_and_loses_no_mail(alone, machine):
    session, pat = alone
    pat.send("claude-box", "kept")
    session.patient, marker = False, silence_marker(machine.home)
    machine.signal("adapter", signal.SIGSTOP)
    try:
        assert session.after_tool() == ""
        timed_out_at = marker.stat().st_mtime_ns
        assert session.edit("held.py") == ""
        assert marker.stat().st_mtime_ns == timed_out_at
    finally:
        machine.signal("adapter", signal.SIGCONT)
    until(lambda: not marker.exists())
    session.patient = True
    assert "> kept" in session.after_tool()


def test_a_session_is_told_once_that_it_is_unguarded_and_later_of_the_leased_files(
    alone, machine, open_stand_in, vendor
):
    first, _ = alone
    session = open_stand_in(vendor, machine, first.cwd)
    session.begin()
    session.patient, marker = False, silence_marker(machine.home)
    machine.signal("adapter", signal.SIGSTOP)
    try:
        assert session.after_tool() + session.for_the_person == ""  # It has edited nothing yet.
        assert session.edit("held.py") == ""
        assert "edits are unguarded" in session.for_the_person
        assert "edits are unguarded" in session.after_tool()
        assert session.edit("free.py") + session.for_the_person + session.after_tool() + session.stop() == ""
        assert "commit was not checked" in session.sh(f"{launcher_path(machine.home)} git", "held.py\0")[1]
    finally:
        machine.signal("adapter", signal.SIGCONT)
    until(lambda: not marker.exists())
    session.patient = True
    assert first.after_tool() == ""
    assert "went unchecked to held.py (leased by pat)." in session.after_tool()
    assert "held.py" in session.for_the_person
    wait_until_unchecked_edits_are_forgotten(machine)
    assert session.after_tool() == ""


def test_an_adapter_that_cannot_start_leaves_the_session_warned(alone, machine):
    session, _ = alone
    machine.kill("adapter")
    machine.home.credentials_file.rename(kept := machine.folder / "credentials.json")
    machine.home.credentials_file.touch()
    session.patient = False
    try:
        assert session.edit("held.py") == ""
        assert "edits are unguarded" in session.for_the_person
    finally:
        kept.replace(machine.home.credentials_file)


# As in a Python from conda-forge.
WITHOUT_SETSID = """import posix
def spawn(*arguments, real=posix.posix_spawn, **options):
    if options.get("setsid"):
        raise NotImplementedError
    return real(*arguments, **options)
posix.posix_spawn = spawn
"""


def test_a_hook_starts_the_adapter_without_setsid_and_with_an_empty_sessions_file(alone, machine):
    session, _ = alone
    machine.kill("adapter")
    (machine.home.root / "sessions.json").write_text("")
    hook = session.folder / "hook"
    hook.write_text(hook.read_text().replace("import posix\n", WITHOUT_SETSID))
    assert "leased by pat" in session.edit("held.py")


def test_outside_any_team_nothing_starts(alone, machine, open_stand_in, tmp_path):
    _, pat = alone
    machine.kill("adapter")
    for vendor in ("claude", "codex", "gemini"):
        session = open_stand_in(vendor, machine, make_repo(tmp_path / vendor))
        assert session.begin() + session.edit("a.py") + session.stop() == ""
    assert machine.pid("adapter") is None
    assert list(pat.agents()) == ["claude-box"]
    assert session.begin() + session.edit("a.py") == ""
    assert list(pat.agents()) == ["claude-box"]


def test_with_nightcrew_removed_edits_go_through(machine, open_stand_in, tmp_path, vendor):
    session = open_stand_in(vendor, machine, make_repo(tmp_path / "shop", "default"))
    session.patient = False
    assert session.edit("a.py") == ""  # no launcher
    write_launcher(machine.home)
    assert session.edit("a.py") == ""  # no hub
    for python in (sys.executable, sys.base_prefix):
        launcher_path(machine.home).write_text(launcher_text(machine.home).replace(python, "/gone"))
        assert session.edit("a.py") == ""
    assert machine.pid("adapter") is None
