"""Setting a team's time back, after the hub's clock was 30 days ahead."""

import pytest

from nightcrew._protocol import clocks, commands as c, plans
from nightcrew._protocol.times import millis
from nightcrew._protocol.workers import work
from tests.core.world import REPO

HOUR, DAY = 3_600_000, 86_400_000


@pytest.fixture
def jump(world):
    """Call it to put the clock ahead. It gives the function that resets it."""

    def jump():
        world.now += 30 * DAY
        world.restart()

        def reset():
            world.coordinator(clocks.SetClockBack(world.now - 30 * DAY))
            world.now -= 30 * DAY

        return reset

    return jump


def test_tasks_wait_again_and_a_wait_that_began_in_the_future_keeps_its_length(world, pat, jump):
    before = pat(c.AddTask("Next week", start_in_ms=7 * DAY)).id
    reset = jump()
    during = pat(c.AddTask("In two hours", start_in_ms=2 * HOUR)).id
    by_date = pat(c.AddTask("Tomorrow, by the calendar", not_before=world.now - 29 * DAY)).id
    assert world.task(before).ready
    reset()
    waits = [millis(world.task(id).not_before_at) - world.now for id in (before, during, by_date)]
    assert waits == [7 * DAY, 2 * HOUR, DAY]
    assert not pat(c.ListTasks("ready")).items


@pytest.mark.parametrize("restarts", [False, True])
def test_claims_and_leases_stand_and_then_end_in_their_usual_time(world, pat, ada, jump, restarts):
    reset = jump()
    ada(c.ClaimTask(pat(c.AddTask("Held")).id))
    pat(c.TakeLease(REPO, ("a.py",), ttl_ms=HOUR))
    reset()
    if restarts:
        world.signs_of_life.clear()
        world.restart()
    world.advance("10s")
    assert world.task("T1").holder == "ada"
    world.advance("5m")
    assert (world.task("T1").holder, len(world.leases())) == (None, 1)
    world.advance("1h")
    assert world.leases() == []


def test_the_brief_and_the_budget_go_by_the_right_time(world, pat, wes, jump):
    pat(c.SetSetting("budget_tokens", "100"))
    reset = jump()
    wes(c.ClaimTask(pat(c.AddTask("Early")).id))
    wes(work.RecordRun("T1", "finished", 1000, 200))
    wes(c.CompleteTask("T1"))
    pat(c.AckBrief(world.now))
    reset()
    world.now += HOUR
    pat(c.CompleteTask(pat(c.ClaimTask(pat(c.AddTask("Later")).id)).id))
    assert pat(c.GetBrief()).completed.items[0].id == "T2"
    assert wes(work.LookForWork()).stopped == "budget"
    world.now += DAY
    assert wes(work.LookForWork()).stopped == ""


def test_a_schedule_that_fired_early_keeps_its_hour(world, pat, jump):
    pat(plans.StagePlan("p", REPO, (plans.Planned("a", "Nightly"),)))
    first = pat(plans.SchedulePlan("p", 1, "nightly", DAY, start_in_ms=5 * HOUR)).next_run_at
    reset = jump()
    world.sweep()
    reset()
    (schedule,) = pat(plans.ListSchedules())
    assert (schedule.runs, schedule.next_run_at) == (1, first)


def test_requests_are_still_run_and_still_run_once(world, pat, jump):
    reset = jump()
    pat(c.AddTask("Forgotten"))
    world.now += 2 * DAY
    once = pat(c.AddTask("Once"), id="once")
    reset()
    assert pat(c.AddTask("Once"), id="once") == once
    for _ in range(3):
        world.now += 2 * DAY
        pat(c.AddTask("Later"))


def test_it_has_an_entry_of_its_own_and_does_nothing_to_a_log_that_is_right(world, pat):
    right = world.now
    world.coordinator(clocks.SetClockBack(right - 1000))
    world.now += DAY
    world.run([pat.submission(c.SetPaused(True)), world.coordinator.submission(clocks.SetClockBack(right))])
    assert [world.entry(seq).at for seq in range(2, len(world.log) + 1)] == [right + DAY, right]
