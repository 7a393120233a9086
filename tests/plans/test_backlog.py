"""Backlog.md's tasks, alone and by the folder."""

import pytest

from nightcrew._protocol.refusals import Refused


def task(id, status="To Do", after="", title="Bake"):
    return f"---\nid: {id}\ntitle: {title}\nstatus: {status}\ndependencies: [{after}]\n---\n"


@pytest.mark.parametrize("name", ["backlog", "backlog/tasks"])
def test_a_backlog_gives_its_open_tasks_and_holds_its_drafts(folder, name):
    assert folder.lines(name) == [
        "draft-1 | held",
        "TASK-2 | bake/rye.py | P1",
        "task-3 | after TASK-2",
        "task-3.10 | in task-3 | after TASK-2",
    ]


def test_criteria_and_steps_are_the_tasks_text(folder):
    (only,) = folder.draft("backlog/tasks/task-2.md").tasks
    assert only.title == "Bake: rye" and not only.hold
    assert "- [ ] #2 It slices" in only.body and "1. Mix." in only.body and "<!--" not in only.body


@pytest.mark.parametrize("name", ["completed/task-1.md", "archive/tasks/task-4.md"])
def test_a_finished_task_adds_nothing(folder, name):
    assert folder.imported(f"backlog/{name}") == {}


def test_a_task_is_the_same_by_its_file_and_by_its_folder(folder):
    assert folder.imported("backlog/tasks/task-2.md") == {"added": 1}
    assert folder.imported("backlog") == {"added": 3, "unchanged": 1}
    assert folder.imported("backlog/tasks/task-2.md", "backlog/drafts") == {"unchanged": 2}
    assert set(folder.imported("backlog/tasks/task-3.md", "backlog/tasks/task-3.10.md")) <= {"updated", "unchanged"}
    assert [task.after for task in folder.tasks()[2:]] == [["T1"], ["T1"]]


def test_a_task_that_moves_to_completed_is_completed(folder):
    folder.imported("backlog")
    (folder.root / "backlog/tasks/task-2.md").rename(folder.root / "backlog/completed/task-2 - Rye.md")
    assert folder.imported("backlog/tasks")["completed"] == 1


def test_a_lone_task_is_held_until_what_its_parent_needs_is_imported(folder):
    assert "waits for 'TASK-2', which is not in this import" in folder.draft("backlog/tasks/task-3.10.md").warnings[0]
    folder.imported("backlog/tasks/task-3.10.md")
    assert folder.tasks()[0].holds
    folder.imported("backlog")
    sign, _, rye, shop = folder.tasks()
    assert (sign.holds, sign.after, sign.parent) == ([], [rye.id], shop.id)


@pytest.mark.parametrize(("status", "line"), [("Done", "b-2"), ("Won't Do", "b-2 | held"), ("To Do", "b-2 | held")])
def test_a_lone_task_finds_its_dependency_beside_it(folder, status, line):
    folder.write("loose/one.md", task("b-1", status))
    assert folder.lines(folder.write("loose/two.md", task("b-2", after="B-1")))[0] == line


def test_a_projects_own_columns_are_read_from_its_settings(folder):
    folder.write("b/config.yml", 'statuses: ["Offen", "Im Ofen", "Fertig"]\n')
    for number, status in enumerate(("Offen", "Im Ofen", "Fertig"), 1):
        folder.write(f"b/tasks/{number}.md", task(f"b-{number}", status))
    warning = "! b/tasks/2.md:2: the status 'Im Ofen' is not known, so it is held."
    assert folder.lines("b") == ["b-1", "b-2 | held", warning]


def test_a_file_that_cannot_be_read_is_a_doubt_and_its_task_is_not_cancelled(folder):
    name = folder.write("backlog/tasks/task-9.md", task("task-9"))
    folder.imported("backlog")
    folder.write(name, task("task-9", title="Try: cakes"))
    folder.write("backlog/completed/notes.md", "Old notes.")
    (doubt,) = folder.draft("backlog").plan_files[0].listing.doubts
    assert doubt.startswith(f"{name}:3: `title`") and folder.imported("backlog") == {"unchanged": 4}
    with pytest.raises(Refused, match="is not valid YAML") as caught:
        folder.draft(name)
    assert caught.value.code == "bad_plan"


def test_an_open_copy_of_a_completed_task_is_held(folder):
    folder.write("backlog/tasks/task-1.md", task("task-1", title="Buy an oven"))
    assert "task-1 | held" in folder.lines("backlog")


def test_a_checklist_with_front_matter_is_still_markdown(folder):
    name = folder.write("p.md", "---\nid: plan-1\ntitle: Cakes\nstatus: draft\n---\n\n- [ ] Mix\n- [ ] Bake\n")
    assert [task.title for task in folder.draft(name).tasks] == ["Mix", "Bake"]


def test_a_draft_of_another_form_holds_nothing(folder):
    folder.write("backlog/drafts/ideas.md", "# Ideas\n")
    draft = folder.draft("backlog")
    assert draft.doubts == [] and any("ideas.md" in warning for warning in draft.warnings)


def test_tasks_in_deep_folders_are_not_left_out_in_silence(folder):
    folder.write("backlog/tasks/epics/cakes/task-9.md", task("task-9"))
    (doubt,) = folder.draft("backlog").doubts
    assert doubt.startswith("backlog/tasks/epics/cakes/task-9.md:1: files this deep (1) are not read")
    assert folder.lines("backlog/tasks/epics/cakes") == ["task-9"]
