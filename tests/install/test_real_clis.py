"""The real CLIs, set up by `nightcrew install` alone."""

import json
import subprocess

from tests.support import NIGHTCREW
from tests.vendors.rig import Say, Tool


def nightcrew(rig, *args, status=0):
    done = subprocess.run([NIGHTCREW, *args, "--json"], cwd=rig.root, env=rig.env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_an_installed_cli_has_the_tools_and_runs_the_hooks(make_rig, vendor, box, repo):
    rig = make_rig(vendor, [Tool("task_add", {"title": "From the model"}), Say("done")])
    rig.env["NIGHTCREW_HOME"] = str(box.home.root)
    assert nightcrew(rig, "install", vendor, "--yes")["remaining"] == []
    assert nightcrew(rig, "install", vendor, "--yes")["changed"] == []
    del rig.env["NIGHTCREW_HOME"]
    box.json("task", "add", "Mend the till", cwd=repo)
    rig.start(repo)
    assert rig.wait().returncode == 0, rig.runs[-1]
    assert "From the model" in [task["title"] for task in box.json("task", "list")], rig.stub.tool_results()
    assert f"{vendor}-box" in json.dumps(rig.stub.requests[0].body)  # Only a hook tells it its name so early.
