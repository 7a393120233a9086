"""Imports that do not guess in silence: doubts hold new tasks, and files come only from whole text."""

import json
import re

import pytest

from tests.support import CHECKOUT

PLAN = "## Task 1: Add the timer\n\n## Before handing over\n- [ ] Lint clean\n"


@pytest.mark.slow
def test_new_tasks_of_a_doubted_plan_are_held_until_they_are_released(box, repo):
    (repo / "plan.md").write_text(PLAN)
    dry = box.json("plan", "import", "plan.md", "--dry-run", cwd=repo)
    (doubt,) = dry["doubts"]
    assert doubt in dry["warnings"]
    assert doubt in box.run("plan", "import", "plan.md", "--out", "plan.toml", cwd=repo).stdout

    text = box.run("plan", "import", "plan.md", cwd=repo).stdout
    manual = (CHECKOUT / "docs/plans.md").read_text(encoding="utf-8")
    assert re.search(r"```\n(Taken.*?)```", manual, re.DOTALL)[1] in text
    assert all(way in text for way in ("plan release", "--out plan.toml", "--by RUNTIME"))
    assert box.json("task", "list", "--ready") == []
    assert box.json("plan", "release", cwd=repo)["released"] == ["T1", "T2"]

    (repo / "plan.md").write_text(PLAN + "- [ ] Floor swept\n")
    again = box.json("plan", "import", "plan.md", cwd=repo)
    assert (again["held"], again["doubts"]) == (True, [doubt])
    assert box.json("plan", "release", cwd=repo)["released"] == ["T3"]


def test_a_file_with_no_tasks_says_what_was_passed_over_and_offers_a_worker(cli):
    project = cli.project()
    (project / "plan.md").write_text("<task>Add the timer</task>\n")
    error = cli.refused("no_tasks", "plan", "import", "plan.md", cwd=project)
    assert "plan.md:1: tags like this one" in error["message"] and "--by RUNTIME" in error["hint"]


@pytest.mark.parametrize("length", range(130, 160, 4))
def test_a_cut_title_makes_up_no_file(folder, length):
    title = f"Add {'x' * length} to src/ovens/timer_bell.py"
    folder.tree = ["src/ovens/door.py"]
    folder.write("plan.md", f"- [ ] {title}\n")
    folder.write("tasks.json", json.dumps({"tasks": [{"id": 1, "title": title}]}))
    for name in ("plan.md", "tasks.json"):
        assert [task.files for task in folder.draft(name).tasks] == [("src/ovens/timer_bell.py",)]
