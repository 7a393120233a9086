"""The tags of a Task Master file are separate lists."""

import json

import pytest

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.origins import read_plans


def task(id, *after, **fields):
    return {"id": id, "title": f"Bake {id}", "dependencies": after} | fields


def tagged(**tags):
    return json.dumps({tag: {"tasks": tasks} for tag, tasks in tags.items()})


FAULTS = {
    "unknown id": [task(1, 7)],
    "cycle": [task(1, 2), task(2, 1)],
    "repeated id": [task(1), task(1), task(2, 1)],
    "no title": [task(1, title="")],
    "wrong shape": [{"id": 1}],
    "no list": None,
}


@pytest.mark.parametrize("tasks", FAULTS.values(), ids=FAULTS)
def test_a_tag_with_a_fault_is_left_out_and_its_earlier_tasks_are_left_alone(folder, tasks):
    folder.imported(folder.write("p.json", tagged(scratch=[task(5)], master=[task(1)])))
    folder.write("p.json", tagged(scratch=tasks, master=[task(1), task(2, 1)]))
    (warning,) = folder.draft("p.json").warnings
    assert warning.startswith("p.json: the tag 'scratch' is left out, since it has a fault.")
    assert folder.imported("p.json") == {"added": 1, "unchanged": 1}


def test_a_file_is_refused_if_every_tag_has_a_fault(folder):
    with pytest.raises(Refused, match=r"\(a\), task 1: 1 waits for '7'"):
        folder.draft(folder.write("p.json", tagged(a=[task(1, 7)], b=[{"id": 1}])))


def test_a_tag_may_wait_for_a_task_of_another_file(folder):
    other = folder.write("q.toml", '[[task]]\nid = "mill"\ntitle = "Mill"\n')
    assert folder.imported(folder.write("p.json", tagged(a=[task(1, "mill")], b=[task(1)])), other) == {"added": 3}


def test_tags_beside_an_untagged_list_get_a_warning(folder):
    name = folder.write("p.json", json.dumps({"tasks": [task(1)], "cakes": {"tasks": [task(2)]}}))
    assert folder.lines(name) == ["1", "! p.json: it has `tasks` at its top, so its tags are not read: cakes."]


def test_a_tag_that_is_asked_for_is_refused_for_its_fault(folder):
    name = folder.write("p.json", tagged(a=[task(1)], b=[{"id": 1}]))
    with pytest.raises(Refused, match=r"\(b\), task 1: .*title"):
        read_plans([str(folder.root / name)], folder.root, None, "b")


def test_one_tag_is_imported_and_the_others_are_left_alone(cli):
    project = cli.project()
    (project / "tasks.json").write_text(tagged(master=[task(1)], cakes=[task(1), task(2)]))
    for tag, added in (("cakes", 2), ("master", 1)):
        counts = cli.json("plan", "import", "tasks.json", "--tag", tag, cwd=project)["imported"]
        assert (counts["added"], counts["cancelled"]) == (added, 0)
    error = cli.refused(
        "bad_usage", "plan", "import", "tasks.json", "--tag", "cake", "--dry-run", cwd=project, status=2
    )
    assert error["hint"] == "Its tags with tasks are: master, cakes."
