"""Plans from superpowers."""

import pytest

from nightcrew_agents._plans.formats.registry import read
from tests.plans.outline import SAMPLES, outline

HEADER = "# Holds\n\n> **For Claude:** REQUIRED SUB-SKILL: Use superpowers:executing-plans.\n\n"


@pytest.fixture
def plan(tmp_path):
    def outline_of(text, name="plan.md", header=HEADER):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(header + text, encoding="utf-8")
        return outline(tmp_path / name)

    return outline_of


def test_tasks_go_in_order_across_chunks_with_the_files_that_they_state(folder):
    folder.tree = ["src/fines.py", "src/loans.py"]
    assert folder.lines("superpowers.md") == [
        "2 | src/holds.py src/loans.py tests/test_holds.py",
        "3 | after 2 | docs/holds.md",
        "4 | after 3 | src/waiting.py",
    ]
    assert folder.draft("superpowers.md").doubts == []


def test_a_task_has_its_steps_the_goal_and_the_constraints():
    [listing] = read(SAMPLES / "superpowers.md", "plan.md")
    body = listing.items[2].body
    for text in ("library hold 42", "Step 2: Commit", "reserve a book", "No new dependencies", "Part of: Chunk 2"):
        assert text in body
    assert "SUB-SKILL" not in body


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("A\n- [x] **Step 1: B**\n\nAcceptance:\n- [ ] It works", ["1 A | done"]),
        ("A\n- [x] Do\n- [x] More", ["1 A | done"]),
        ("A\n**Step 1: B** ✅\n\n**Step 2: C**", ["1 A"]),
        ("A ✅\n- [ ] **Step 1: B**", ["1 A | done"]),
        ("~~A~~", ["1 A | dropped"]),
        ("A\n**Status:** Superseded by the next", ["1 A | dropped"]),
        ("A\nExpect:\n- Status: completed", ["1 A"]),
        ("A\n**Status:** Parked", ["1 A | held", "! plan.md:5: the status 'Parked' is not known, so it is held."]),
        ("A\n- [~] **Step 1: B**", ["1 A | held", "! plan.md:6: [~] is unknown, so it is held."]),
        (
            "A\n- [x] **Step 1: B**\n- [ ] **Step 2: Commit**",
            ["1 A | held", "! plan.md:5: every step but the commit is ticked, so it is held."],
        ),
    ],
)
def test_a_tasks_state(plan, task, expected):
    assert plan(f"### Task 1: {task}\n")[: len(expected)] == expected


def test_the_plans_status_and_a_progress_list_finish_tasks(plan):
    tasks = "## Task 1: A\n## Task 2: B\n"
    assert plan(f"**Status:** ✅ Implemented (May)\n\n{tasks}") == ["1 A | done", "2 B | done"]
    assert plan(f"- [x] Task 1: A\n- [ ] Task 2: B\n\n{tasks}") == ["1 A | done", "2 B"]


def test_the_ledger_finishes_tasks_only_if_it_names_the_plan(plan, tmp_path):
    def with_ledger(first_line):
        (tmp_path / ".superpowers/sdd").mkdir(parents=True, exist_ok=True)
        (tmp_path / ".superpowers/sdd/progress.md").write_text(f"# {first_line}\nTask 1: complete (review clean)\n")
        return plan("## Task 1: A\n## Task 2: B\n", "docs/2026-05-01-book-holds.md")

    assert with_ledger("SDD ledger — plan: docs/2026-05-01-book-holds.md") == ["1 A | done", "2 B"]
    assert with_ledger("SDD ledger — plan: docs/2026-04-01-fines.md") == ["1 A", "2 B | follows 1"]
    assert "does not say of which plan" in with_ledger("Book holds")[2]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("## Task 1: A\n## Rollout\n- [ ] Drop the flag", "the checkboxes under 'Rollout' are not read"),
        ("## Task 1: A\n## Extra\n**Step 1: Drop the flag**", "'Step 1: Drop the flag' is not read as work"),
        ("## Task 1: A\n## Extra\n**Files:**\n- Create: `a/b.py`", "'Extra' is not read as work"),
        ("## Task 1: A\n## Task 1: B", "Task 1 comes twice"),
        ("## Task 1: A\n**Depends on:** Task 7", "Task 7, which is not in the plan"),
        ("## Task 1: A (skipped)", "may be finished or dropped"),
        ("> **SUPERSEDED** by the June plan\n\n## Task 1: A", "work under it is taken as open"),
    ],
)
def test_what_has_another_reading_is_a_doubt(plan, text, doubt):
    [found] = [line for line in plan(text) if line.startswith("?")]
    assert doubt in found


def test_a_self_review_that_names_tasks_is_no_doubt(plan):
    text = "## Task 1: A\n## Task 2: B\n## Self-Review\nCoverage: Task 2, report → Task 1.\n"
    assert plan(text) == ["1 A", "2 B | follows 1"]


def test_a_plan_in_an_archive_is_a_doubt(plan):
    assert "in the folder archive" in plan("## Task 1: A\n", "archive/plan.md")[1]


def test_closing_checks_are_passed_over_with_a_warning(plan):
    assert plan("## Task 1: A\n## Final verification\n- [ ] Run it all\n") == [
        "1 A",
        "! plan.md:7: the checkboxes under 'Final verification' are not read as tasks, since they are under no "
        "`Task N` heading.",
    ]


def test_labels_and_stated_dependencies(plan):
    text = "## Task A1: A\n## Task A2\uff1aB\nIt depends on Step 7.\n## Task B1 - C\n**Depends on:** Task A1\n"
    assert plan(text) == ["A1 A", "A2 B | follows A1", "B1 C | after A1"]


def test_files_are_inferred_where_the_list_is_not_understood(folder):
    tasks = "## Task 1: A\n**Files:**\n- Maybe touch: `src/a.py`\n## Task 2: B\n**Files:** none\n\nEdit `src/a.py`.\n"
    folder.tree = ["src/a.py"]
    assert folder.lines(folder.write("plan.md", HEADER + tasks)) == ["1 | src/a.py", "2 | after 1 | no change"]


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("## Task 1: A\n**Step 1: B**\n## Self-review\n- [ ] It is whole", "superpowers"),
        ("## Task 1: A\nSome text.", "Markdown"),
        ("## Task 1: A\n**Step 1: B**\n## Afterwards\n- [ ] Drop the flag", "Markdown"),
        (HEADER + "- [ ] Do\n\n```\n## Task 1: A\n```", "Markdown"),
    ],
)
def test_without_the_header_only_the_whole_layout_is_taken(tmp_path, text, format):
    (tmp_path / "plan.md").write_text(text)
    assert read(tmp_path / "plan.md", "plan.md")[0].format == format
