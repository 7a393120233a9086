"""BMAD's stories, epics and sprint status."""

import pytest

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.registry import read
from tests.plans.outline import outline

STORIES = "bmad-v4/stories"
STORY = f"{STORIES}/1.2.story.md"
EPICS = "bmad-v6/planning-artifacts/epics.md"
ARTIFACTS = "bmad-v6/implementation-artifacts"
SPRINT = f"{ARTIFACTS}/sprint-status.yaml"


def edit(folder, name, old, new):
    text = (folder.root / name).read_text()
    assert old in text
    folder.write(name, text.replace(old, new))


def test_a_story_is_one_task_with_its_criteria_and_tasks_but_not_its_notes(folder):
    [task] = folder.draft(STORY).tasks
    assert (task.title, task.files) == ("Renew a loan", ("src/renew.py",))
    for text in ("to keep a book longer", "survives a restart", "Handle an unknown book", f"Read all of {STORY}"):
        assert text in task.body
    assert "Consider a cache" not in task.body


def test_stories_go_by_their_numbers_as_a_folder_or_as_files(folder):
    expected = ["story-1.2 | src/renew.py", "story-1.10 | after story-1.2 | src/holds.py"]
    assert folder.lines(STORIES) == expected
    assert sorted(folder.lines(*(f"{STORIES}/1.{n}.story.md" for n in (1, 10, 2)))) == sorted(expected)


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("✅ **Done** (3 May)", " | done"),
        ("Cancelled - not needed", " | dropped"),
        ("In Progress", ""),
        ("Ready for Review", " | held"),
        ("Draft", " | held"),
    ],
)
def test_a_storys_status(folder, status, expected):
    edit(folder, STORY, "Approved", status)
    assert outline(folder.root / STORY) == [f"story-1.2 Renew a loan{expected}"]


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("Approved", "Nearly done", "the status 'Nearly done' is not known"),
        ("- [ ]", "- [x]", "all its tasks are ticked"),
    ],
)
def test_a_story_that_may_be_finished_is_held_with_a_warning(folder, old, new, warning):
    edit(folder, STORY, old, new)
    task, note = outline(folder.root / STORY)
    assert task.endswith("| held")
    assert warning in note


def test_a_tick_in_the_title_does_not_outrank_the_status(folder):
    edit(folder, STORY, "Renew a loan", "Renew a loan ✅")
    assert outline(folder.root / STORY) == ["story-1.2 Renew a loan"]


def test_a_story_that_the_sprint_lacks_ends_with_its_epic(folder):
    edit(folder, SPRINT, "epic-1: in-progress\n  1-1-lend-a-book: done", "epic-1: done")
    lines = outline(folder.root / EPICS)
    assert lines[0] == "story-1.1 Lend a book | done"
    assert lines[-1].endswith("lacks this story, so it is taken as done with its epic.")


def test_a_story_is_not_taken_for_one_whose_number_starts_with_its_own(folder):
    text = (folder.root / STORIES / "1.1.story.md").read_text()
    folder.write(f"{ARTIFACTS}/2-2-1-lend-a-book.md", text.replace("Story 1.1", "Story 2.2.1"))
    assert "story-2.2 Waive a fine | follows story-1.2" in outline(folder.root / EPICS)


def test_later_stories_wait_for_a_draft(folder):
    edit(folder, STORY, "Approved", "Draft")
    assert "story-1.10 | after story-1.2 | src/holds.py" in folder.lines(STORIES)


@pytest.mark.parametrize("name", [EPICS, SPRINT])
def test_the_sprint_gives_states_and_a_story_file_outranks_its_outline(folder, name):
    assert outline(folder.root / name) == [
        "story-1.1 Lend a book | done",
        "story-1.2 Renew a loan",
        "story-2.1 Charge a fine | held | follows story-1.2",
        "story-2.2 Waive a fine | follows story-1.2",
    ]
    tasks = folder.draft(name).tasks
    assert "Handle an unknown book" in tasks[0].body
    assert "Part of: Epic 2: Fines\n\nLate books cost money." in tasks[2].body


def test_the_sprint_finishes_a_story_whose_file_lags(folder):
    edit(folder, SPRINT, "ready-for-dev", "done")
    assert outline(folder.root / ARTIFACTS / "1-2-renew-a-loan.md") == ["story-1.2 Renew a loan | done"]


def test_an_epic_takes_states_from_story_files_and_may_have_its_stories_in_bold(folder):
    stories = "**Story 1.1: Lend a book**\n\nI want it.\n\n**Story 1.3: Return a book**\n\nI want it.\n"
    name = folder.write("bmad-v4/prd/epic-1.md", f"# Epic 1 Loans\n\n{stories}")
    assert outline(folder.root / name) == ["story-1.1 Lend a book | done", "story-1.3 Return a book"]
    assert outline(folder.root / "bmad-v4/prd") == outline(folder.root / name)


def test_a_spec_of_the_build_workflow_is_a_story(folder):
    text = "---\ntitle: 'Export loans'\nstatus: 'in-review'\n---\n## Intent\nA file.\n## Tasks & Acceptance\n- [ ] Do\n"
    assert outline(folder.root / folder.write("spec-3-1-export.md", text)) == ["story-3.1 Export loans | held"]


@pytest.mark.parametrize(
    ("name", "old", "new", "imported", "doubt"),
    [
        (
            SPRINT,
            "1-1-lend-a-book",
            "1-1-scan-a-book",
            EPICS,
            "has this story's number, but is called '1-1-scan-a-book'",
        ),
        (SPRINT, "  2-2-waive-a-fine: backlog\n", "", EPICS, "does not have this story"),
        (SPRINT, "epic-2:", "3-1-add-search:", SPRINT, "so it has only a title"),
        (EPICS, "Late books cost money.", "- [ ] Set the rate", EPICS, "they are in no story"),
        (EPICS, "Late books cost money.", "- Story 2.3: Pay a fine", EPICS, "is not read as a story"),
        (EPICS, "Waive a fine", "Waive a fine (descoped)", EPICS, "may be finished or dropped"),
        (STORY, "## ", "", STORIES, "is named as a story, but lacks a story's sections"),
    ],
)
def test_what_has_another_reading_is_a_doubt(folder, name, old, new, imported, doubt):
    edit(folder, name, old, new)
    [found] = folder.draft(imported).doubts
    assert doubt in found


def test_a_folder_names_the_stories_that_have_no_file_yet(folder):
    assert "not in this folder: 2.1, 2.2" in folder.draft(ARTIFACTS).warnings[0]


def test_a_sprint_that_cannot_be_read_is_refused_with_its_line(folder):
    edit(folder, SPRINT, "review", "review: soon")
    with pytest.raises(Refused, match=r"sprint-status\.yaml:11: this is not valid YAML"):
        folder.draft(EPICS)


def test_a_story_is_one_task_whichever_file_it_comes_from(folder):
    for name in (f"{ARTIFACTS}/1-2-renew-a-loan.md", EPICS, ARTIFACTS, SPRINT, EPICS):
        folder.imported(name)
    assert [(task.title, task.status) for task in folder.tasks()] == [
        ("Renew a loan", "pending"),
        ("Charge a fine", "pending"),
        ("Waive a fine", "pending"),
    ]


def test_one_import_cannot_have_a_story_twice(folder):
    with pytest.raises(Refused, match="this is the same task as"):
        folder.draft(EPICS, ARTIFACTS)


def test_another_story_with_the_number_of_one_on_the_board_is_a_doubt(folder):
    folder.imported(EPICS)
    edit(folder, STORY, "Renew a loan", "Print a card")
    assert "has this story's number, but is called 'Renew a loan'" in folder.draft(STORY).doubts[0]


@pytest.mark.parametrize(
    "text",
    ["# Plan\n## Epic 1: Loans\n### Story 1.1: Lend\n- [ ] Add it\n", "# Plan\n## Tasks / Subtasks\n- [ ] Add it\n"],
)
def test_other_markdown_is_not_taken(tmp_path, text):
    (tmp_path / "plan.md").write_text(text)
    assert read(tmp_path / "plan.md", "plan.md")[0].format == "Markdown"
