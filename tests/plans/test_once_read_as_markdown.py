"""Plans of superpowers, OpenSpec and BMAD that are on the board from when they were read as other Markdown."""

import pytest

from nightcrew_agents._plans.formats import markdown, registry

STORY = "bmad-v4/stories/1.2.story.md"


@pytest.fixture
def import_as_markdown(folder, monkeypatch):
    def imported(name):
        with monkeypatch.context() as patch:
            patch.setattr(registry, "FORMATS", (markdown.FORMAT,))
            folder.imported(name)
        return open_tasks(folder)

    return imported


def open_tasks(folder):
    return {task.id: task.title for task in folder.tasks() if task.status == "pending"}


@pytest.mark.parametrize("name", ["superpowers.md", "openspec/changes/add-holds/tasks.md"])
def test_importing_again_adds_nothing_twice_and_cancels_nothing(folder, import_as_markdown, name):
    before = import_as_markdown(name)
    folder.imported(name)
    after = open_tasks(folder)
    assert before
    assert before.items() <= after.items()
    assert len(set(after.values())) == len(after)


def test_work_outside_the_tasks_of_a_plan_is_not_cancelled(folder, import_as_markdown):
    text = "# A\nUse superpowers:executing-plans.\n## Task 1: Add holds\n## Rollout\n- [ ] Drop the flag\n"
    before = import_as_markdown(folder.write("plan.md", text))
    folder.imported("plan.md")
    assert open_tasks(folder) == before == {"T1": "Add holds", "T2": "Drop the flag"}


def test_a_story_stays_in_its_parts_and_loses_only_what_was_no_task(folder, import_as_markdown):
    before = import_as_markdown(STORY)
    folder.imported(STORY)
    assert open_tasks(folder) == {id: title for id, title in before.items() if title != "Consider a cache"}
    assert "Handle an unknown book" in open_tasks(folder).values()
    folder.write(STORY, (folder.root / STORY).read_text().replace("Approved", "Done"))
    folder.imported(STORY)
    assert open_tasks(folder) == {}


def test_such_a_story_is_held_when_its_folder_is_imported(folder, import_as_markdown):
    import_as_markdown(STORY)
    assert folder.draft("bmad-v4/stories").tasks[0].hold == f"its tasks are on the board already, from {STORY}"
