"""Who is given the tests that wait to land, who must make them pass, and what is said when nobody can."""

import pytest
from msgspec.structs import replace

from nightcrew._protocol import commands as c, reviews, views
from nightcrew._protocol.workers import work
from nightcrew._protocol.workers.waiting_tests import LeaveTests, ReportTestsLanded
from tests.core import reviewing
from tests.core.reviewing import add, at_the_head, claim, land
from tests.core.world import REPO


def left(id, *files, **fields):
    return views.LeftTests(id, REPO, "main", "start", f"c-{id}", f"tests/{id}", files or ("tests/a.py",), **fields)


def given(world, id):
    task = world.task(id)
    return [tests.task for tests in task.waiting_tests], task.tests_due


def stranded(world):
    return [concern.task for concern in world.concerns() if concern.kind == "tests_waiting"]


@pytest.fixture
def written(pat, wes):
    """T1 has completed by leaving its tests."""
    wes(c.ClaimTask(add(pat, tests_first=True)))
    assert wes(LeaveTests("T1", left("T1"), completes=True)).status == "completed"


def test_tests_pass_through_other_tasks_and_are_due_at_the_last_that_writes_code(world, pat, wes, written):
    add(pat, after=("T1",))
    add(pat, after=("T2",), no_change=True)
    add(pat, after=("T3",), files=("README.md",))
    unrelated, elsewhere = add(pat), add(pat, after=("T1",), base="next")
    assert [given(world, id) for id in ("T2", unrelated, elsewhere)] == [(["T1"], False), ([], False), ([], False)]
    land(wes, wes(c.ClaimTask("T2")).id)
    assert wes(c.ClaimTask("T3")).tests_due
    wes.refused("busy", c.CompleteTask("T3"))
    wes(ReportTestsLanded("T3", ("T1",)))
    wes(c.CompleteTask("T3"))
    assert (world.task("T1").left_tests.landed_with, given(world, "T4")) == ("T3", ([], False))


def test_of_two_last_tasks_the_later_may_not_land_without_them(world, pat, wes, cy, written):
    wes(c.ClaimTask(add(pat, after=("T1",))))
    assert cy(c.ClaimTask(add(pat, after=("T1",)))).tests_due is False
    land(wes, "T2")
    assert cy.refused("busy", at_the_head(cy, "T3", "w3")).details["tests"] == ["T1"]
    cy(at_the_head(cy, "T3", "w3", tests=("T1",)))
    assert stranded(world) == []
    cy(work.SettleLanding("T3", "merged-w3", landed=True))
    assert (world.task("T1").left_tests.landed_with, stranded(world)) == ("T3", [])


def test_an_edit_to_them_is_given_to_others_only_once_its_task_has_completed(world, pat, wes, written):
    wes(c.ClaimTask(add(pat, after=("T1",))))
    add(pat, after=("T1",))
    wes(LeaveTests("T2", left("T2", edits=("T1",))))
    assert (given(world, "T2")[0], given(world, "T3")[0]) == (["T1", "T2"], ["T1"])
    land(wes, "T2")
    assert given(world, "T3") == (["T1", "T2"], True)


def test_the_brief_shows_tests_that_no_task_is_left_for_until_they_are_given_up(world, pat, written):
    assert stranded(world) == ["T1"]
    add(pat, after=("T1",))
    assert stranded(world) == []
    pat(c.CancelTask("T2"))
    (concern,) = world.concerns()
    assert pat(work.ClearTrouble(concern.key))
    assert (stranded(world), world.task("T1").left_tests.given_up) == ([], True)
    assert given(world, add(pat, after=("T1",))) == ([], False)


def test_reopening_brings_landed_tests_back_or_discards_them_with_their_author(world, pat, wes, written):
    land(wes, wes(c.ClaimTask(add(pat, after=("T1",)))).id, tests=("T1",))
    assert "T2" in pat.refused("wrong_status", reviews.ReviseTask("T1", "More cases.")).hint
    pat(reviews.ReopenTask("T2", "Wrong.", reverted=("merged-w1",)))
    assert given(world, "T2") == (["T1"], True)
    pat(reviews.ReopenTask("T1", "Wrong too."))
    assert (world.task("T1").left_tests, given(world, "T1"), stranded(world)) == (None, ([], False), [])


@pytest.mark.parametrize(
    ("is_marked", "has_dependent", "files"),
    [(False, True, ["tests/a.py"]), (True, True, ["src/a.py"]), (True, False, ["src/a.py", "tests/a.py"])],
)
def test_failing_work_that_is_not_tests_for_later_work_cannot_be_left(pat, wes, is_marked, has_dependent, files):
    wes(c.ClaimTask(add(pat, tests_first=is_marked)))
    add(pat, after=("T1",) if has_dependent else ())
    wes.refused("gate_failed", LeaveTests("T1", left("T1", *files), completes=True))


def test_a_run_can_neither_leave_tests_nor_say_that_they_landed(pat, wes, written):
    wes(c.ClaimTask(add(pat, after=("T1",), tests_first=True)))
    wes.run.refused("forbidden", LeaveTests("T2", left("T2"), completes=True))
    wes.run.refused("forbidden", ReportTestsLanded("T2", ("T1",)))


def test_a_worker_of_the_first_release_takes_no_task_that_writes_or_carries_them(pat, cy, written):
    add(pat, after=("T1",))
    add(pat, tests_first=True)
    cy.beat(duty=reviewing.OF_RELEASE_0_1)
    assert claim(cy) is None
    cy.beat(duty=replace(reviewing.OF_RELEASE_0_1, unconfined=""))
    assert claim(cy) == "T2"
