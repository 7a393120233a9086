"""GSD's plans, alone and by the phase."""

import pytest

from nightcrew._protocol.refusals import Refused

PHASE = "gsd/phases/02-orders"


def task(name, files=""):
    return f'<task type="auto">\n<name>{name}</name>\n<files>{files}</files>\n<action>Do it.</action>\n</task>\n'


def plan(keys="", body=None):
    return f"---\nphase: 03-cakes\nplan: 01\n{keys}\n---\n<tasks>\n{body or task('Bake')}</tasks>\n"


def doubts(folder, name):
    return [doubt for plan_file in folder.draft(name).plan_files for doubt in plan_file.listing.doubts]


def test_a_phase_gives_its_tasks_in_order_with_checkpoints_held(folder):
    assert folder.lines(PHASE) == [
        "02-01.1 | orders/model.py orders/style.css",
        "02-01.2 | after 02-01.1 | held | no change",
        "02-01.3 | after 02-01.2 | orders/form.py orders/style.css",
        "02-02.1 | after 02-01.3 | orders/total.py tests/test_total.py",
        f"! {PHASE}/02-01-PLAN.md:52: 02-01.3 cannot start while 02-01.2 is on hold.",
    ]
    assert doubts(folder, PHASE) == []


def test_rules_travel_with_each_task(folder):
    first, _, last, _ = folder.draft(PHASE).tasks
    assert first.title == "Store an order" and "count < 1 && no `<task>` is given. Return a List<Order>." in first.body
    assert "Constraints:\n1. Keep prices in pence." in last.body and "- [ ] The tests pass" in last.body
    assert "execute-plan" not in last.body


def test_a_summary_finishes_its_plan(folder):
    folder.imported(PHASE)
    folder.write(f"{PHASE}/02-01-SUMMARY.md", "All done.")
    assert folder.lines(f"{PHASE}/02-02-PLAN.md") == ["02-02.1 | orders/total.py tests/test_total.py"]
    assert folder.imported(f"{PHASE}/02-01-PLAN.md") == {"completed": 3}


def test_a_summary_that_says_the_work_stopped_holds_its_plan(folder):
    folder.write("p/03-01-SUMMARY.md", "---\nstatus: halted\n---\n")
    assert folder.lines(folder.write("p/03-01-PLAN.md", plan()))[0] == "03-01.1 | held"


def test_plans_imported_one_by_one_keep_their_order_and_are_added_once(folder):
    folder.imported(f"{PHASE}/02-01-PLAN.md")
    folder.imported(f"{PHASE}/02-02-PLAN.md")
    assert folder.tasks()[3].after == ["T3"]
    assert "added" not in folder.imported(PHASE)


def test_a_plan_is_held_until_the_phase_that_it_needs_is_imported(folder):
    (folder.root / "gsd/phases/01-tills/01-01-SUMMARY.md").unlink()
    assert "held" in folder.lines(PHASE)[0]
    assert folder.lines("gsd/phases/01-tills", PHASE)[1].startswith("02-01.1 | after 01-01.1")


@pytest.mark.parametrize(
    ("first", "second", "line"),
    [
        *[("wave: 1", f"wave: 1\ndepends_on: [{id}]", " | after 03-01.1") for id in ("1", "3-1", "03-01-PLAN.md")],
        ("wave: 1", "wave: 2\ndepends_on: []", " | after 03-01.1"),
        ("", "", " | after 03-01.1"),
        ("wave: 1", "wave: 1", ""),
        ("wave: 1", "wave: 1\ndepends_on: [09-09]", " | held"),
    ],
)
def test_the_order_of_plans(folder, first, second, line):
    folder.write("p/03-01-PLAN.md", plan(first))
    folder.write("p/03-02-PLAN.md", plan(second))
    assert folder.lines("p")[:2] == ["03-01.1", f"03-02.1{line}"]


@pytest.mark.parametrize(
    "first", [task("Mix").replace("</task>", ""), task("Mix").replace("Do it.", "\n```sh\nmake```")]
)
def test_a_lost_end_does_not_swallow_the_next_task(folder, first):
    name = folder.write("p.md", plan(body=first + task("Bake").replace("Do it.", "\n```\nbake\n```\n")))
    assert [task.title for task in folder.draft(name).tasks] == ["Mix", "Bake"]


@pytest.mark.parametrize(
    ("typed", "files"),
    [
        ("app/(shop)/[id].tsx (new, small), Makefile", ("app/(shop)/[id].tsx", "Makefile")),
        ("a.py b.py\n- `c/{d,e}.py` - the rest", ("a.py", "b.py", "c/{d,e}.py")),
        ("None (only a check)", ()),
    ],
)
def test_a_tasks_files(folder, typed, files):
    assert folder.draft(folder.write("p.md", plan(body=task("Bake", typed)))).tasks[0].files == files


@pytest.mark.parametrize("extra", ["- [ ] Ice it", "2. Ice it", "### Task 2: Ice it", f"```\n{task('Ice')}```"])
def test_what_looks_like_a_task_outside_any_is_a_doubt(folder, extra):
    (doubt,) = doubts(folder, folder.write("p.md", plan(body=f"{task('Bake')}{extra}\n")))
    assert doubt.startswith("p.md:12: ")


def test_a_plan_with_no_task_element_is_one_task_and_a_doubt(folder):
    name = folder.write(".planning/quick/7-ice/7-PLAN.md", "# Ice the cake\n\n1. Whip.\n2. Spread.\n")
    assert [task.title for task in folder.draft(name).tasks] == ["Ice the cake"] and len(doubts(folder, name)) == 1


def test_a_checklist_that_only_shows_a_task_element_is_markdown(folder):
    name = folder.write("p.md", f"- [ ] Parse this\n\n```\n{task('Bake')}```\n")
    assert folder.draft(name).plan_files[0].listing.format == "Markdown"


def test_a_huge_task_is_refused(folder):
    with pytest.raises(Refused, match=r"p\.md:7: The task's text is over the limit of 384 KB"):
        folder.draft(folder.write("p.md", plan(body=task("Bake", "<a " * 200_000))))


def test_a_huge_plan_is_refused(folder):
    with pytest.raises(Refused, match="over 1,000,000 characters"):
        folder.draft(folder.write("p.md", plan(body="<a></a>" * 700_000 + task("Bake"))))
