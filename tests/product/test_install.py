"""nightcrew as users get it: in a new virtual environment, far from the checkout."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support import CHECKOUT, git

pytestmark = pytest.mark.slow


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built_wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, CHECKOUT)
    (wheel,) = folder.glob("*.whl")
    return wheel


def git_url(folder):
    return f"git+{CHECKOUT.as_uri()}@{git(CHECKOUT, 'rev-parse', 'HEAD')}"


@pytest.mark.timeout(400)
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_runs_once_installed(source, machine, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    bin = tmp_path / "venv" / "bin"
    # pip keeps this process's variables, which say how to reach the registry. Compiling every file is half its time.
    pip = [sys.executable, "-m", "pip", "--python", bin / "python", "install", "--no-compile"]
    run(*pip, "--constraint", CHECKOUT / "constraints.txt", source(tmp_path / "dist"), cwd=tmp_path)

    outside = {"cwd": tmp_path, "env": machine.env | {"PATH": f"{bin}:/usr/local/bin:/usr/bin:/bin"}}
    where = "import json, nightcrew as a, nightcrew_agents as b; print(json.dumps([a.__file__, b.__file__]))"
    assert all(Path(file).is_relative_to(bin.parent) for file in json.loads(run("python", "-c", where, **outside)))
    if source is built_wheel:
        story, brief = run("nightcrew", "demo", **outside).split("`nightcrew brief` says:")
        assert "scripted" in story and "SIGKILL" in story
        assert "2 done" in brief and "Found add() in the checkpoint" in brief and "hold (flag" in brief
    else:
        assert len(json.loads(run("nightcrew", "demo", "--json", **outside))["completed"]) == 2
