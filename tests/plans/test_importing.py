"""Importing again, several files at once, and plans that are wrong."""

import json

import pytest

from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.writing import as_toml


def checklist(*lines):
    """A Markdown checklist. A line that starts with `x ` is ticked."""
    return "".join(f"- [x] {line[2:]}\n" if line.startswith("x ") else f"- [ ] {line}\n" for line in lines)


# In the next four, each task is a tuple of its id and the ids that it waits for.


def toml(*tasks):
    return "".join(f'[[task]]\nid = "{id}"\ntitle = "Do"\nafter = {json.dumps(after)}\n' for id, *after in tasks)


def task_master(*tasks):
    return json.dumps({"tasks": [{"id": id, "title": "Do", "dependencies": after} for id, *after in tasks]})


def beads(*tasks):
    edges = {id: [{"depends_on_id": other, "type": "blocks"} for other in after] for id, *after in tasks}
    return "".join(json.dumps({"id": id, "title": "Do", "dependencies": edges[id]}) + "\n" for id, *_ in tasks)


def claude(*tasks):
    return json.dumps([{"id": id, "subject": "Do", "blockedBy": after} for id, *after in tasks])


def test_importing_again_updates_what_has_not_started(folder):
    folder.imported(
        folder.write("tasks.md", checklist("T001 Begun", "T002 Edited", "T003 Ticked", "T004 Deleted", "T005 Same"))
    )
    folder.world.join("ada")(c.ClaimTask("T1"))
    folder.write(
        "tasks.md", checklist("T001 Begun, too", "T002 Edited in a.py", "x T003 Ticked", "T005 Same", "T006 New")
    )
    assert folder.imported("tasks.md") == {"added": 1, "updated": 2, "completed": 1, "cancelled": 1, "started": 1}
    assert [(task.title, task.status, task.after, task.files) for task in folder.tasks()] == [
        ("Begun", "in_progress", [], []),
        ("Edited in a.py", "pending", ["T1"], ["a.py"]),
        ("Ticked", "completed", ["T2"], []),
        ("Deleted", "cancelled", ["T3"], []),
        ("Same", "pending", ["T2"], []),
        ("New", "pending", ["T5"], []),
    ]


def test_steps_are_known_again_when_renumbered_reworded_or_moved(folder):
    folder.imported(folder.write("plan.md", "1. Parse the price list\n2. Cache the exchange rates\n3. Print totals\n"))
    folder.write("plan.md", "1. Log in\n2. Parse the price list\n3. Cache all exchange rates\n4. Print totals\n")
    assert "taken to be T2 reworded" in folder.draft("plan.md").warnings[0]
    assert folder.imported("plan.md")["added"] == 1
    (folder.root / "plan.md").rename(folder.root / "moved.md")
    assert "added" not in folder.imported("moved.md")
    assert [(task.title, task.after) for task in folder.tasks()] == [
        ("Parse the price list", ["T4"]),
        ("Cache all exchange rates", ["T1"]),
        ("Print totals", ["T2"]),
        ("Log in", []),
    ]


def test_two_plans_with_the_same_ids_are_different_tasks(folder):
    for name, title in (("a/tasks.md", "Bake"), ("b/tasks.md", "Brew")):
        assert folder.imported(folder.write(name, checklist(f"T001 {title}"))) == {"added": 1}


def test_finished_items_are_satisfied_dependencies(folder):
    folder.imported(folder.write("tasks.md", checklist("x T001 Done", "T002 Next (depends on T001)")))
    assert [(task.title[:4], task.ready) for task in folder.tasks()] == [("Next", True)]


def test_dependencies_cross_files_formats_and_imports(folder):
    folder.call(c.AddTask("By hand"))
    web = folder.write("web.md", checklist("T101 Page (depends on T002)", "T102 [P] Help (depends on db.toml#schema)"))
    api = folder.write("api.md", checklist("x T001 Plan", "T002 Serve"))
    db = folder.write("db.toml", toml(("schema", "api.md#T001", "T1")))
    assert folder.imported(web, api, db) == {"added": 4}
    assert folder.imported(folder.write("later.toml", toml(("ship", "web.md#T101")))) == {"added": 1}
    assert [task.after for task in folder.tasks()] == [[], ["T4"], ["T2", "T5"], [], ["T1"], ["T2"]]


def test_edits_to_the_toml_reach_the_tasks_of_the_original(folder):
    folder.imported(folder.write("plan.md", checklist("Bake in oven.py", "Verify the crust", "Sweep")))
    text = as_toml(folder.draft("plan.md"))
    assert text.count("# no_change = true") == 1 and 'files = ["oven.py"]  # inferred' in text
    edited = text.replace("# no_change", "no_change").replace('["oven.py"]', '["kiln.py"]').rpartition("[[task]]")[0]
    assert folder.imported(folder.write("plan.toml", edited)) == {"updated": 2, "cancelled": 1}
    assert [(task.files, task.no_change) for task in folder.tasks()[:2]] == [(["kiln.py"], False), ([], True)]


CYCLE = [("1", "2"), ("2", "1")]
UNKNOWN_DEPENDENCY = [("1",), ("2", "9")]
REPEATED_ID = [("1",), ("1",), ("2", "1")]
BAD = [
    ("cycle", "p.md", checklist("T001 A (depends on T002)", "T002 B (depends on T001)"), ["p.md:1", "p.md:2"]),
    ("cycle", "p.md", checklist("T001 A", "T002 B (depends on T002)"), ["p.md:2"]),
    ("cycle", "p.toml", toml(*CYCLE), ["p.toml:1", "p.toml:5"]),
    ("cycle", "p.json", task_master(*CYCLE), ["p.json, task 1", "p.json, task 2"]),
    ("cycle", "p.jsonl", beads(*CYCLE), ["p.jsonl:1", "p.jsonl:2"]),
    ("cycle", "p.json", claude(*CYCLE), ["1 waits for 2", "2 waits for 1"]),
    ("unknown_task", "p.md", checklist("T001 A", "T002 B (depends on T009)"), ["p.md:2", "T009"]),
    ("unknown_task", "p.toml", toml(*UNKNOWN_DEPENDENCY), ["p.toml:5", "'9'"]),
    ("unknown_task", "p.toml", toml(("a", "T7")), ["p.toml:1", "or on the board"]),
    ("unknown_task", "p.json", task_master(*UNKNOWN_DEPENDENCY), ["p.json, task 2", "'9'"]),
    ("unknown_task", "p.jsonl", beads(*UNKNOWN_DEPENDENCY), ["p.jsonl:2", "'9'"]),
    ("unknown_task", "p.json", claude(*UNKNOWN_DEPENDENCY), ["2 waits for '9'"]),
    ("bad_plan", "p.md", checklist("T001 A", "T001 B", "T002 C (depends on T001)"), ["p.md:3", "p.md:1", "p.md:2"]),
    ("bad_plan", "p.toml", toml(("1",), ("1",)), ["p.toml:5", "the id 1 is repeated"]),
    ("bad_plan", "p.json", task_master(*REPEATED_ID), ["p.json, task 2", "'1'"]),
    ("bad_plan", "p.jsonl", beads(*REPEATED_ID), ["p.jsonl:3", "p.jsonl:1", "p.jsonl:2"]),
    ("bad_plan", "p.json", claude(*REPEATED_ID), ["2 waits for '1'"]),
    ("bad_plan", "p.jsonl", beads(("1",)) + "<<<<<<< HEAD\n", ["p.jsonl:2", "not valid JSON"]),
    ("bad_plan", "p.toml", toml(("a",)) + "file = []", ["p.toml:1", "'file'"]),
    ("unknown_agent", "p.toml", toml(("a",), ("b",)) + 'to = "nobody"', ["p.toml:5", "nobody"]),
    ("outside_repo", "p.toml", toml(("a",)) + 'files = ["../x"]', ["p.toml:1"]),
]


@pytest.mark.parametrize(("code", "name", "text", "words"), BAD, ids=[f"{case[0]}-{case[1]}" for case in BAD])
def test_a_fault_is_located_and_nothing_is_imported_even_from_a_good_file(folder, code, name, text, words):
    with pytest.raises(Refused) as caught:
        folder.imported("checklist.md", folder.write(name, text))
    assert caught.value.code == code and [word for word in words if word not in caught.value.message] == []
    assert not folder.tasks()


def test_a_plan_over_the_limit_is_refused(folder):
    with pytest.raises(Refused, match="10,001 tasks, and one import takes at most 10,000"):
        folder.draft(folder.write("p.json", claude(*((n,) for n in range(10_001)))))


def test_a_cycle_across_files_names_both(folder):
    names = folder.write("a.toml", toml(("a", "b"))), folder.write("b.toml", toml(("b", "a")))
    with pytest.raises(Refused, match=r"a.toml:1: a waits for b\s+b.toml:1: b waits for a"):
        folder.imported(*names)


@pytest.mark.parametrize(
    ("name", "text", "added", "warning"),
    [
        ("p.md", checklist("T001 Bake", "T001 Brew"), 2, "p.md:2: the id T001 is repeated"),
        ("p.jsonl", beads(("1",), ("1",)), 2, "p.jsonl:2: the id 1 is repeated"),
        ("p.toml", toml(("b",), ("a", "9")) + 'state = "done"', 1, "p.toml:5: a waits for '9', which is not in"),
    ],
)
def test_what_has_one_reading_is_imported(folder, name, text, added, warning):
    (actual,) = folder.draft(folder.write(name, text)).warnings
    assert actual.startswith(warning)
    assert folder.imported(name) == {"added": added} and folder.imported(name) == {"unchanged": added}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[("p.md", ""), ("p.md", "# Notes\n\nOnly prose.\n"), ("p.toml", "# nothing"), ("p.json", '{"name": "x"}')],
        *[("p.md", "```\n- [ ] Bake\n```\n"), ("p.md", "~~~md\n- [ ] Bake\n~~~\n"), ("p.json", '{"tasks": []}')],
    ],
)
def test_a_file_with_no_tasks_says_so_and_names_the_formats(folder, name, text):
    with pytest.raises(Refused, match=f"{name} has no tasks") as caught:
        folder.draft(folder.write(name, text))
    assert all(
        format in caught.value.hint for format in ("Markdown", "spec-kit", "Kiro", "Task Master", "beads", "TOML")
    )
