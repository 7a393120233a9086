"""The tutorial's commands, read from it and typed at a terminal, with the real Claude Code on a scripted model."""

import contextlib
import os
import re
import subprocess

import pytest

from tests.rigs.paths import path_without
from tests.rigs.vendors.rig import Say, Shell, Tool
from tests.support import ANY_PORTS, CHECKOUT, Machine, git, until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

TUTORIAL = (CHECKOUT / "docs/tutorial.md").read_text()
LINES = [line for text in re.findall(r"^```sh\n(.*?)^```", TUTORIAL, re.M | re.S) for line in text.splitlines()]
FAREWELL = 'def farewell(name): return "Goodbye, " + name'


def at_a_terminal(line, cwd, env, typed=""):
    """Gives what the line showed. Its terminal is then closed, which hangs up on whatever is still attached."""
    ours, theirs = os.openpty()
    argv = ["sh", "-c", f'exec <"{os.ttyname(theirs)}"; {line}']  # A session's first terminal becomes its own.
    process = subprocess.Popen(argv, cwd=cwd, env=env, stdout=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    os.write(ours, typed.encode())
    shown = b""
    with contextlib.suppress(OSError):  # This is how Linux says that the other end has closed.
        while chunk := os.read(ours, 65536):
            shown += chunk
    status = process.wait()
    os.close(ours)
    text = re.sub(r"\x1b\[[0-9;?]*\w|\r", "", shown.decode())
    print(f"$ {line}\n{text}")
    assert status == 0, f"{line}\n{text}"
    return " ".join(text.split())


def test_the_tutorial_from_an_empty_folder_to_a_merge(make_rig, tmp_path):
    building = [Shell(f"echo '{FAREWELL}' >> greet.py"), Say("Added farewell().")]
    rig = make_rig("claude", [*building, Tool("task_update", id="T1", action="approve"), Say("Approved.")])
    machine = Machine(tmp_path / "pc")
    programs = rig.root / "programs"
    machine.env |= rig.env | {"PATH": f"{path_without(programs)}:{rig.root / 'bin'}", "TERM": "xterm", "PAGER": "cat"}
    (programs / "claude").symlink_to(rig.program.resolve())  # Its own installer puts such a link in ~/.local/bin.
    (rig.home / ".gitconfig").write_text("[user]\nname = Pat\nemail = pat@example.invalid\n")
    cwd, shown = machine.folder, {}

    try:
        for line in LINES:
            if line.startswith("cd "):
                cwd /= line.removeprefix("cd ")
                continue
            if line == "nightcrew brief":
                until(lambda: machine.json("task", "show", "T1", cwd=cwd)["status"] == "completed", 240)  # noqa: B023
                assert git(cwd, "log", "--format=%s", "main") == "Start"
                assert git(cwd, "status", "--porcelain") == "?? .nightcrew.toml"
            ports = f" {' '.join(ANY_PORTS)}" if line == "nightcrew up" else ""  # Tests run side by side.
            shown[line] = at_a_terminal(line + ports, cwd, machine.env, "y\ny\n" if line == "nightcrew init" else "")
            if line == "nightcrew review":
                at_a_terminal(re.search(r"git merge .*", shown[line])[0], cwd, machine.env)
        next_evening = at_a_terminal("nightcrew up", cwd, machine.env)
    finally:
        machine.run("down")

    assert "nightcrew init" in shown["nightcrew up"] and "nightcrew init" not in next_evening
    assert "make test" in shown["nightcrew init"]
    assert "1 ready" in shown["nightcrew"] and "nightcrew tonight --start" in shown["nightcrew"]
    start = shown["nightcrew tonight --start --until 08:00"]
    assert "Started claude-worker-" in start and "08:00" in start and "the API key in ANTHROPIC_API_KEY" in start
    assert "Added farewell()." in shown["nightcrew brief"]
    assert "passed test" in shown["nightcrew brief"] and "approved it" in shown["nightcrew brief"]
    assert "Goodbye" in shown["nightcrew task diff T1"]
    assert FAREWELL in (cwd / "greet.py").read_text()
    assert "worker claude-worker-" in shown["nightcrew down"]
