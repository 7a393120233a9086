"""Imports that do not guess in silence: doubts hold new tasks, and files come only from whole text."""

import json
import re
import shutil

import pytest

from tests.plans.outline import SAMPLES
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
    manual = (CHECKOUT / "docs/reference/plans.md").read_text(encoding="utf-8")
    assert re.search(r"```\n(Taken.*?)```", manual, re.DOTALL)[1] in text
    assert all(way in text for way in ("plan release", "--out plan.toml", "--by RUNTIME"))
    assert box.json("task", "list", "--ready") == []
    for shown in (box.run("task", "show", "T1").stdout, box.run("brief", cwd=repo).stdout):
        assert "import" in shown and "--hold" not in shown
    box.run("plan", "import", "plan.toml", cwd=repo)
    assert box.json("plan", "release", "plan.toml", cwd=repo)["released"] == ["T1", "T2"]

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


@pytest.mark.slow
def test_one_file_of_a_folder_of_tasks_is_reported_and_released_by_its_own_name(box, repo):
    shutil.copytree(SAMPLES / "backlog", repo / "backlog")
    name = "backlog/tasks/task-2.md"
    assert f"Read {name} (Backlog.md)" in box.run("plan", "import", name, "--hold", cwd=repo).stdout
    box.run("plan", "import", "backlog", "--hold", cwd=repo)
    assert box.json("plan", "release", name, cwd=repo)["released"] == ["T1"]
    assert len(box.json("plan", "release", "backlog", cwd=repo)["released"]) == 2


def test_ralphs_branch_is_not_called_a_tag(cli):
    project = cli.project()
    shutil.copy(SAMPLES / "ralph/prd.json", project)
    assert "(Ralph, branch ralph/" in cli.run("plan", "import", "prd.json", "--dry-run", cwd=project).stdout
