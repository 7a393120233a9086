"""The README's commands, read from it and run in its order.

test_install.py does its `pip install` and its demo, and test_tutorial.py its first night.
test_manual.py checks its links.
"""

import re
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from tests.rigs.service_managers import put_on_path
from tests.rigs.vendors.rig import Say, Tool, Write
from tests.support import CHECKOUT, Machine, git, make_repo, until

pytestmark = pytest.mark.slow

README = (CHECKOUT / "README.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


def commands_under(heading):
    section = README.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^(?:cd \S+ && )?nightcrew .*", section, re.MULTILINE)


def shell(machine, line, cwd):
    done = subprocess.run(["sh", "-c", line], cwd=cwd, env=machine.env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def machine_with(rig, folder):
    machine = Machine(folder)
    machine.env |= rig.env | {"TZ": "UTC"}
    config = rig.home / ".codex/config.toml"  # A service has none of the shell's variables, and so no key.
    config.write_text(re.sub("env_key.*", "", config.read_text()))
    put_on_path(machine)
    shell(machine, "git config --global user.name Pat && git config --global user.email pat@example.invalid", folder)
    return machine


def build_or_approve(request):
    """The first step of any run, in whichever order the worker takes its tasks and their reviews."""
    if under_review := re.search(r"Another run has finished the task (T\d+)", request.text):
        return Tool("task_update", id=under_review[1], action="approve")
    return Write(f"run_{uuid4().hex}.py", "pass\n")


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
@pytest.mark.timeout(400)
def test_every_command_from_up_to_review(make_rig, github, tmp_path):
    steps = [build_or_approve, Say("Done.")] * 12
    box = machine_with(make_rig("codex", steps), tmp_path / "box")
    laptop = machine_with(make_rig("codex"), tmp_path / "pc")
    plan = {"specs/004-loans/tasks.md": "## Phase 1: Setup\n- [ ] T001 Create the model in src/loans.py\n"}
    files = {**plan, "Makefile": "test:\n\ttest -f README.md\n"}
    git(make_repo(tmp_path / "start", files=files), "push", "-q", github.git_url(), "main")
    for machine in (box, laptop):
        git(machine.folder, "clone", "-q", github.git_url(), "my-project")
    laptop_clone = laptop.folder / "my-project"
    git(laptop_clone, "remote", "set-url", "origin", github.url)
    laptop.env |= github.env | {"PATH": f"{laptop.env['PATH']}:{github.env['PATH']}"}
    box_clone = box.folder / "my-project"
    now = datetime.now(UTC)
    lines = iter(commands_under("Two machines") + commands_under("More ways to work"))

    def run(machine, cwd, command, *instead):
        """Runs the README's next line. `instead` replaces what a test cannot have: an open port, a token or a time."""
        line = next(lines)
        assert f"nightcrew {command}" in line
        return shell(machine, line.replace(*instead) if instead else line, cwd)

    def statuses():
        return [task["status"] for task in laptop.json("task", "list", cwd=laptop_clone)]

    with ExitStack() as cleanup:
        cleanup.callback(laptop.down)
        cleanup.callback(box.run, "down")
        run(box, box.folder, "up", "0.0.0.0", "127.0.0.1:0 --metrics 127.0.0.1:0")
        token = re.search(r"nightcrew join (\S+)", run(box, box.folder, "invite"))[1]
        run(laptop, laptop.folder, "join", "TOKEN", token)
        assert "codex" in run(laptop, laptop.folder, "install").lower()
        assert "make test" in run(laptop, laptop.folder, "init --detect")
        shell(
            laptop,
            "git add -A && git commit -qm 'Add nightcrew' && git push -q && echo half >> README.md",
            laptop_clone,
        )
        git(box_clone, "pull", "-q")

        run(laptop, laptop_clone, "task add")
        run(laptop, laptop_clone, "plan import")
        run(laptop, laptop_clone, "task handoff")
        cleanup.callback(box.run, "work", "--runtime", "codex", "--remove-service", cwd=box_clone)
        run(box, box_clone, "work", "19:00-08:00", f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=9):%H:%M}")
        until(lambda: any(agent["worker"] for agent in box.json("agent", "list", cwd=box_clone)), 60)
        run(laptop, laptop_clone, "tonight")
        until(lambda: statuses() == ["completed"] * 3, 240)
        box.json("team", "pause", cwd=box_clone)

        assert "3 tasks landed" in run(laptop, laptop_clone, "brief")
        run(laptop, laptop_clone, "task revise")
        run(laptop, laptop_clone, "task reopen")
        assert statuses().count("pending") == 2
        said = run(laptop, laptop_clone, "review")
        assert github.pulls()[0].url in said
        assert next(lines, None) is None


def test_the_first_night_is_that_of_the_tutorial():
    first_night = [line.split("#")[0].strip() for line in commands_under("A first night")]
    assert [line.split()[1] for line in first_night] == ["up", "init", "task", "tonight"]
    assert set(first_night) <= set((CHECKOUT / "docs/tutorial.md").read_text().splitlines())


def test_the_python_example(box):
    (example,) = (text for kind, text in BLOCKS if kind == "python")
    box.json("task", "add", "Look around")
    program = f"import asyncio\nasync def main():\n{textwrap.indent(example, '  ')}\nasyncio.run(main())"
    subprocess.run([sys.executable, "-c", program.replace("shop", box.team)], env=box.env, cwd=box.folder, check=True)
    assert box.json("task", "show", "T1")["summary"] == "Nothing needed changing."
    assert "I have T1." in box.run("inbox").stdout
