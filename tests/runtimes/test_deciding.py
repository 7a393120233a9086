"""A decision is put to the person at each real CLI that can show a form, and at no other."""

from contextlib import suppress

import pytest

from tests.rigs.vendors.rig import Say, Tool
from tests.rigs.vendors.terminal import Terminal, needs_tmux
from tests.support import until

pytestmark = pytest.mark.slow

DECIDE = Tool("task_update", id="T1", action="decide", text="Yen")


@pytest.fixture
def pat(installed_clis, machine):
    """The person, whose T1 has a question."""
    pat = installed_clis.pat
    pat.add_task("Export")
    for arguments in (
        ("claim", "T1"),
        ("ask", "T1", "For the totals:\nWhich currency?", "--option", "Euro", "--option", "Pound"),
    ):
        machine.json("task", *arguments, cwd=installed_clis.repo)
    return pat


def press(terminal, *steps):
    """Each step is a key, and what the screen shows once that has been taken."""
    for key, shown in steps:
        terminal.press(key)
        terminal.shows(shown)


def press_until_taken(terminal, key, shown_before, shown_next):
    """A CLI may ignore a key that comes too soon after its form has appeared."""

    def is_taken():
        if shown_before in terminal.screen:
            terminal.press(key)
        with suppress(AssertionError):
            return until(lambda: shown_next in terminal.screen, 4)

    until(is_taken, 60, terminal)


@needs_tmux
def test_claudes_person_reads_the_question_and_the_suggestion_and_answers(installed_clis, pat):
    rig = installed_clis.install("claude", DECIDE, Say("first-done"), DECIDE, Say("second-done"))
    terminal = Terminal(rig, installed_clis.repo, "--permission-mode", "acceptEdits")
    terminal.shows("❯")
    until(rig.mcp_is_connected, 60)
    terminal.submit("first-prompt")
    terminal.shows("Page 1 of 2")
    press(terminal, ("Escape", "first-done"))
    assert pat.task().holds

    terminal.submit("second-prompt")
    terminal.shows("Page 1 of 2")
    press(terminal, ("Down", "❯ Accept"))
    press_until_taken(terminal, "Enter", "❯ Accept", "Decide T1")
    assert "> Which currency?" in terminal.screen and "> Yen" in terminal.screen
    press(terminal, ("Right", "❯ ◯ Not now"), ("Down", "❯ ◯ Answer: Euro"), ("Space", "▸ Answer: Euro"))
    press(terminal, ("Down", "❯ My own words"), ("Down", "❯ Accept"))
    press_until_taken(terminal, "Enter", "❯ Accept", "second-done")
    assert [(note.by, note.text) for note in pat.task().notes[1:]] == [("pat", "Answer: Euro")]


@needs_tmux
def test_codexs_person_reads_the_question_and_the_suggestion_and_answers(installed_clis, pat):
    rig = installed_clis.install("codex", DECIDE, Say("first-done"), DECIDE, Say("second-done"))
    terminal = Terminal(rig, installed_clis.repo, "-a", "on-request")
    terminal.shows("for shortcuts")
    terminal.submit("first-prompt")
    terminal.shows("› 1. Not now")
    press_until_taken(terminal, "F6", "› 1. Not now", "first-done")
    assert pat.task().holds

    terminal.submit("second-prompt")
    terminal.shows("› 1. Not now")
    assert "> Which currency?" in terminal.screen and "> Yen" in terminal.screen
    press_until_taken(terminal, "Down", "› 1. Not now", "› 2. Answer: Euro")
    press(terminal, ("Enter", "Field 2/2"), ("Enter", "second-done"))
    assert [(note.by, note.text) for note in pat.task().notes[1:]] == [("pat", "Answer: Euro")]


def test_a_cli_with_nobody_at_it_is_given_the_command(installed_clis, pat, vendor):
    inherited = {"CLAUDE_CODE_ENTRYPOINT": "cli"}  # as when an interactive session's shell starts it
    rig = installed_clis.install(vendor, DECIDE, Say("Done."), env=inherited)
    rig.start(installed_clis.repo)
    rig.wait()
    (hold,) = pat.task().holds
    assert rig.stub.saw("cannot show your user a form") and rig.stub.saw(f"task answer T1 --seen {hold.key} Yen")
