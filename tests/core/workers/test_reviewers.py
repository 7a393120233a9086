"""Which worker reviews and mends what, and that no worker waits in vain for another."""

import pytest

from nightcrew._protocol import commands as c
from nightcrew._protocol.task_definition import Needs
from nightcrew._protocol.views import Duty
from nightcrew._protocol.workers import forecasts, work as w
from tests.core.proposing import planner, request
from tests.core.reviewing import (
    CI,
    OF_RELEASE_0_1,
    ON_A_FAILING_BASE,
    add,
    at_the_head,
    build,
    claim,
    declare,
    land,
    review,
    submission,
    would_drain,
)
from tests.core.world import REPO


@pytest.fixture(autouse=True)
def table(pat):
    declare(pat, by="other", hold=("ci",))


def wait(world, minutes, *sessions):
    for _ in range(minutes * 4):
        world.advance("15s", beating=sessions)


def over_budget(world, cy):
    world.person(c.SetSetting("budget_tokens.codex", "100"))
    cy(w.RecordRun("T1", "finished", 1000, 100))


OUT_OF_ACTION = {
    "limited": lambda world, cy: cy.beat(activity="limited"),
    "over budget": over_budget,
    "left": lambda world, cy: cy(c.Leave()),
    "dead": lambda world, cy: cy(c.Leave(crashed=True)),
    "shutting down": lambda world, cy: world.person(c.RequestShutdown("cy")),
    "of release 0.1": lambda world, cy: cy.beat(duty=OF_RELEASE_0_1),
    "on a failing base": lambda world, cy: cy.beat(duty=ON_A_FAILING_BASE),
    "idle": lambda world, cy: wait(world, 1, cy, world.session("wes")),
    "silent": lambda world, cy: wait(world, 2, world.session("wes")),
}


def test_a_worker_alone_reviews_and_lands_its_own_work(pat, wes):
    add(pat)
    build(wes)
    review(wes)
    land(wes, claim(wes))
    assert would_drain(wes)


def test_a_review_is_left_to_another_runtime(world, pat, wes, cy):
    task, twin = add(pat), world.worker("twin", "claude")
    build(wes)
    assert (claim(wes), claim(twin), would_drain(wes), claim(cy)) == (None, None, False, task)


def test_under_any_the_first_free_worker_reviews(pat, wes, cy):
    declare(pat, by="any")
    task = add(pat)
    build(wes)
    assert claim(wes) == task


def test_a_worker_of_another_repository_is_not_waited_for(world, pat, wes):
    world.join("far", runtime="codex", works_in=("other-1",))
    task = add(pat)
    build(wes)
    assert claim(wes) == task


@pytest.mark.parametrize("why", OUT_OF_ACTION)
def test_the_authors_runtime_reviews_if_the_other_cannot(world, pat, wes, cy, why):
    task = add(pat)
    build(wes)
    OUT_OF_ACTION[why](world, cy)
    assert claim(wes) == task


def test_a_busy_reviewer_is_waited_for_and_has_time_to_come_when_it_is_free(world, pat, wes, cy):
    first, second = add(pat), add(pat)
    build(wes)
    cy(c.ClaimTask(second))
    wait(world, 10, wes, cy)
    assert claim(wes) is None
    cy(submission(second, "w2"))
    assert (claim(wes), claim(cy)) == (second, first)


def test_a_stuck_reviewer_is_not_waited_for(world, pat, wes, cy):
    first, second = add(pat), add(pat)
    build(wes)
    cy(c.ClaimTask(second))
    wait(world, 15, wes, cy)
    assert claim(wes) == first


def test_the_other_runtime_has_time_to_come_after_a_hold_and_after_a_pause(world, pat, wes, cy):
    task = add(pat)
    build(wes, "w1", CI)
    wait(world, 2, wes, cy)
    pat(w.ApproveTask(task))
    assert claim(wes) is None
    pat(c.SetPaused(True))
    wait(world, 2, wes, cy)
    pat(c.SetPaused(False))
    assert (claim(wes), claim(cy)) == (None, task)


def test_the_authors_runtime_mends_and_its_files_wait_for_it(pat, wes, cy):
    task, _ = add(pat, files=("a.py",)), add(pat, files=("a.py",))
    build(wes)
    review(cy, "No.")
    assert (claim(cy), would_drain(cy), claim(wes)) == (None, False, task)


def test_the_reviewer_mends_if_the_author_has_gone(pat, wes, cy):
    task = add(pat)
    build(wes)
    review(cy, "No.")
    wes(c.Leave())
    assert claim(cy) == task


@pytest.mark.parametrize("asks", [{"to": "wes"}, {"to": "@claude"}, {"needs": Needs(runtimes=("claude",))}])
def test_what_a_task_asks_of_its_author_it_does_not_ask_of_its_reviewer(pat, wes, cy, asks):
    add(pat, **asks)
    assert not would_drain(cy)
    build(wes)
    review(cy)
    assert claim(cy) is None  # A conflict would need a run of its author.
    land(wes, claim(wes))
    assert would_drain(cy)


def test_reviewing_and_landing_a_task_does_not_count_as_having_done_it(pat, wes, cy):
    first = add(pat)
    second = add(pat, after=(first,), needs=Needs(not_runtime_of=(first,)))
    build(wes)
    review(cy)
    land(cy, claim(cy))
    assert (claim(wes), claim(cy)) == (None, second)


def test_work_that_is_under_way_goes_before_any_new_task(pat, wes, cy):
    task = add(pat, priority=4)
    build(wes)
    add(pat, priority=0)
    assert review(cy, "No.").id == build(wes, "w2").id == review(cy).id == claim(cy) == task


def test_a_review_waits_for_a_start_time_and_for_a_lease(world, pat, ada, cy, wes):
    task = add(pat, files=("a.py",))
    build(wes)
    pat(c.EditTask(task, start_in_ms=30_000))
    assert claim(cy) is None
    ada(c.TakeLease(REPO, ("a.py",), ttl_ms=45_000))
    world.advance("30s", beating=[cy])
    assert claim(cy) is None
    world.advance("15s", beating=[cy])
    assert claim(cy) == task


def test_a_session_gets_no_review_and_approved_work_only_by_its_id(pat, ada, wes):
    task = add(pat)
    build(wes)
    ada.refused("task_blocked", c.ClaimTask(task))
    review(wes)
    assert (claim(ada, c.ClaimTask()), claim(ada, c.ClaimTask(task))) == (None, task)


@pytest.mark.parametrize("why", OUT_OF_ACTION)
def test_drain_does_not_wait_to_review_a_task_whose_author_will_not_come(world, pat, wes, cy, why):
    add(pat, needs=Needs(runtimes=("codex",)))
    assert not would_drain(wes)
    OUT_OF_ACTION[why](world, cy)
    assert would_drain(wes)


def test_drain_stays_for_a_task_that_approved_work_keeps_back(pat, wes, cy):
    declare(pat, hold=("ci",))
    first, _ = add(pat, files=("a.py",), to="wes"), add(pat, files=("a.py",), to="cy")
    build(wes, "w1", CI)
    pat(w.ApproveTask(first))
    assert (claim(cy), would_drain(cy)) == (None, False)


def test_drain_does_not_wait_for_a_person(pat, wes):
    add(pat)
    build(wes, "w1", CI)
    assert would_drain(wes)


def test_work_that_no_worker_is_left_for_needs_the_person(world, pat, wes):
    add(pat)
    build(wes)
    assert world.concerns() == []
    wes(c.Leave())
    assert [(concern.kind, concern.task) for concern in world.concerns()] == [("unattended", "T1")]
    world.worker("new")
    assert world.concerns() == []


def test_work_whose_last_worker_died_is_one_concern(world, pat, wes):
    add(pat)
    build(wes)
    wes(c.Leave(crashed=True))
    assert [concern.kind for concern in world.concerns()] == ["no_worker"]


def test_a_worker_of_release_0_1_gets_nothing_and_the_person_is_told_to_upgrade_it(world, pat, cy):
    add(pat)
    cy.beat(duty=OF_RELEASE_0_1)
    assert (claim(cy, w.ClaimWork((w.BaseBranch(REPO),))), would_drain(cy)) == (None, True)
    assert not pat(forecasts.GetForecast()).ok
    cy(c.Leave())
    (concern,) = world.concerns()
    assert (concern.kind, concern.hint) == ("old_worker", "Upgrade nightcrew on laptop, and start the worker again.")
    world.worker("new")
    assert world.concerns() == []


def test_a_newer_worker_that_has_not_read_the_table_yet_is_not_taken_for_an_old_one(world, pat, cy):
    add(pat)
    cy.beat(duty=Duty(offers=OF_RELEASE_0_1.offers, unconfined=""))
    assert (would_drain(cy), world.concerns()) == (False, [])


def test_a_worker_of_release_0_1_may_settle_a_landing_that_was_approved(pat, wes, cy):
    task = add(pat)
    cy.beat(duty=OF_RELEASE_0_1)
    build(wes)
    review(wes)
    wes(at_the_head(wes, claim(wes)))
    wes(c.Leave(crashed=True))
    assert claim(cy, w.ClaimWork((w.BaseBranch(REPO),))) == task


def test_a_review_is_paid_for_and_stopped_by_a_budget_like_any_run(world, pat, wes, cy):
    first, _ = add(pat), add(pat)
    pat(c.SetSetting("budget_tokens", "100"))
    build(wes)
    build(wes, "w2")
    review(cy)
    cy(w.RecordRun(first, "finished", 1000, 100))
    assert (world.task(first).spend.tokens, claim(cy), cy(w.LookForWork()).stopped) == (100, None, "budget")


def reviewers(pat):
    forecast = pat(forecasts.GetForecast())
    is_warned = "same_reviewer" in [warning.kind for warning in forecast.warnings]
    return [(task.worker, task.reviewer) for task in forecast.tasks], is_warned


def test_the_forecast_gives_each_task_a_reviewer_of_another_runtime(pat, wes, cy):
    add(pat)
    add(pat)
    assert reviewers(pat) == ([("cy", "wes"), ("wes", "cy")], False)
    assert [worker.reviews for worker in pat(forecasts.GetForecast()).workers] == [1, 1]
    pat(c.SetPaused(True))
    assert reviewers(pat) == ([("cy", "wes"), ("wes", "cy")], False)


def test_the_forecast_warns_of_a_runtime_that_reviews_itself(pat, wes):
    add(pat)
    assert reviewers(pat) == ([("wes", "wes")], True)
    build(wes)
    review(wes)
    assert reviewers(pat) == ([("wes", None)], False)


def test_the_forecast_expects_no_review_of_a_plan(world, pat):
    planner(world)
    pat(request())
    assert reviewers(pat) == ([("wes", None)], False)


def test_the_forecast_knows_the_author_of_submitted_work(pat, wes, cy):
    first = add(pat)
    add(pat, after=(first,), needs=Needs(not_runtime_of=(first,)))
    build(wes)
    assert reviewers(pat) == ([("cy", "cy"), ("cy", "wes")], False)
