"""The tasks of an OpenSpec change."""

import pytest

from nightcrew_agents._plans.formats.registry import read
from tests.plans.outline import SAMPLES, outline

CHANGE = "openspec/changes/add-holds"


def test_every_checkbox_is_a_task_in_order_whatever_its_section_is_called(folder):
    assert outline(folder.root / CHANGE / "tasks.md") == [
        "1.1 Add the holds table | done",
        "1.2 Queue holds in `src/holds.py`",
        "2.1 Add the mail client | group",
        "2.1.1 Pin its version | in 2.1 | follows 1.2",
        "2.1.2 Wrap it in `src/mail.py` | in 2.1 | follows 2.1.1",
        "3.1 Test two holds on one book | follows 2.1.2",
        "item-1 Test a hold that has lapsed | follows 3.1",
    ]


def test_the_folder_stands_for_its_tasks_which_point_to_what_is_beside_them(folder):
    task = folder.draft(CHANGE).tasks[0]
    assert task.body.endswith(f"{CHANGE}/proposal.md, {CHANGE}/specs")
    assert task.files == ("src/holds.py",)


def test_archiving_a_change_finishes_its_tasks(folder):
    folder.imported(CHANGE)
    archived = "openspec/changes/archive/2026-05-01-add-holds"
    (folder.root / archived).parent.mkdir()
    (folder.root / CHANGE).rename(folder.root / archived)
    assert "is archived, so its unticked tasks (6) are taken as finished" in folder.draft(archived).warnings[0]
    folder.imported(archived)
    assert [task.status for task in folder.tasks()] == ["completed"] * 6


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("- [-] 1.2 B", "! tasks.md:3: [-] is unknown, so it is held."),
        ("- 1.2 B", "? tasks.md:3: '1.2 B' has no checkbox, so it is not read as a task."),
        ("## 2. Docs\n- Explain it", "? tasks.md:3: '2. Docs' has no checkbox, so it is not read as a task."),
        ("## Notes\n- [ ] Ask Ann", "? tasks.md:4: the checkboxes under 'Notes' are not read as tasks"),
        ("```\n- [ ] 1.2 B\n```", "? tasks.md:4: the checkboxes in this code fence are not read as tasks"),
        ("- [ ] 1.2 B (skipped)", "? tasks.md:3: '1.2 B (skipped)' may be finished or dropped"),
    ],
)
def test_what_is_outside_the_layout_is_never_passed_over_in_silence(folder, text, note):
    name = folder.write(f"{CHANGE}/tasks.md", f"## 1. Build\n- [ ] 1.1 A\n{text}\n")
    assert outline(folder.root / name)[-1].startswith(note)


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ((SAMPLES / CHANGE / "tasks.md").read_text().replace("] Test", "] 3.2 Test"), "OpenSpec"),
        ("## 1. Build\n- [ ] 1.1 A\n  - _Requirements: 2.1_", "Kiro"),
        ("## 1. Build\n- [ ] 1.1 A\n## Later\n- [ ] B", "Markdown"),
        ((SAMPLES / "kiro/tasks.md").read_text(), "Kiro"),
        ((SAMPLES / "spec-kit/tasks.md").read_text(), "spec-kit"),
    ],
    ids=["marks", "citation", "unnumbered", "kiro", "spec-kit"],
)
def test_elsewhere_only_its_own_layout_is_taken(tmp_path, text, format):
    (tmp_path / "tasks.md").write_text(text)
    assert read(tmp_path, "plan")[0].format == format


def test_a_change_whose_tasks_are_headings_keeps_them(folder):
    name = folder.write(f"{CHANGE}/tasks.md", "## Task 1: A\n- [x] Do\n## Task 2: B\n- [ ] Do\n")
    assert outline(folder.root / name) == ["1 A | done", "2 B"]
