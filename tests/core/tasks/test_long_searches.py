"""A search that runs out of work says so, and never that nothing is ready. The budget here lasts for about 50 tasks."""

import pytest

from nightcrew._core.engine.decision import Unfinished
from nightcrew._core.patterns.index import Budget
from nightcrew._protocol import commands as c
from nightcrew._protocol.paging import next_page_query
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.task_definition import Needs
from nightcrew._protocol.workers import work
from tests.core.reviewing import ANYTHING, declare, submission
from tests.core.world import REPO

MANY = 300


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr("nightcrew._core.tasks.readiness.Budget", lambda: Budget(5000))


def add_many(world, folder, **fields):
    tasks = (c.AddTask("Job", repo=REPO, files=(f"{folder}/module{n}/*.py",), **fields) for n in range(MANY))
    return [task.id for task in world.run([world.person.submission(task) for task in tasks])]


def add_last(world):
    return world.person(c.AddTask("Free", repo=REPO, files=("README.md",), priority=4)).id


def finished(session, command, between=lambda: None):
    """The answer, after as many steps as the service would give the command."""
    for _ in range(MANY):
        try:
            return session(command)
        except Unfinished:
            between()
    raise AssertionError("The search gets no further.")


def listed(session, only):
    ids, query = [], c.ListTasks(only)
    while query:
        page = finished(session, query)
        assert all(task.ready == (only == "ready") for task in page.items)
        ids += [task.id for task in page.items]
        query = next_page_query(query, page)
    return ids


@pytest.fixture(params=["a lease", "unlanded work"])
def free(request, world, pat, cy):
    """The id of a ready task, behind many that wait for files."""
    if request.param == "a lease":
        pat(c.TakeLease(REPO, ("src/**",)))
    else:
        declare(pat, by="other")
        pat(c.TakeLease(REPO, ("other/**",)))
        id = pat(c.AddTask("Wide", repo=REPO, files=("src/**",))).id
        cy(ANYTHING)
        cy(submission(id, "w1"))
    add_many(world, "src")
    id = add_last(world)
    world.restart()  # Adding a task has checked it, and a new coordinator knows nothing of that.
    return id


def test_a_claim_reaches_the_ready_task_while_other_leases_come_and_go(free, pat, ada):
    def churn():
        pat(c.TakeLease(REPO, ("docs/a.md",)))
        pat(c.ReleaseLeases(REPO, ("docs/a.md",)))

    ada.refused("busy", c.ClaimTask())
    assert finished(ada, c.ClaimTask(), churn).id == free
    ada.refused("nothing_ready", c.ClaimTask())


def test_the_first_page_of_ready_tasks_has_it(free, pat):
    page = finished(pat, c.ListTasks("ready"))
    assert (page.items[-1].id, page.remaining) == (free, 0) and len(page.items) <= 2


def test_a_workers_claim_reaches_it_with_no_look_before(world, pat, wes):
    pat(c.TakeLease(REPO, ("src/**",)))
    add_many(world, "src")
    free = add_last(world)
    world.restart()
    assert finished(wes, ANYTHING).id == free


def test_tasks_are_ready_again_once_the_unlanded_work_has_other_files(world, pat, ada, cy):
    declare(pat, by="other")
    wide = pat(c.AddTask("Wide", repo=REPO, files=("src/**",))).id
    cy(ANYTHING)
    cy(submission(wide, "w1"))
    first = pat(c.AddTask("Narrow", repo=REPO, files=("src/a.py",))).id
    ada.refused("nothing_ready", c.ClaimTask())
    pat(c.EditTask(wide, repo=REPO, files=("lib/**",)))
    assert ada(c.ClaimTask()).id == first


def test_more_free_tasks_than_one_command_can_check_are_all_listed_as_ready(world, pat):
    pat(c.TakeLease(REPO, ("src/**",)))
    ready, blocked = add_many(world, "lib"), add_many(world, "src")
    ready += add_many(world, "app")
    world.restart()
    assert listed(pat, "blocked") == blocked
    world.restart()
    assert listed(pat, "ready") == ready


def test_others_free_tasks_do_not_hide_that_more_is_coming(world, pat, wes):
    pat(c.TakeLease(REPO, ("src/**",)))
    last = add_many(world, "lib", needs=Needs(roles=("qa",)))[-1]
    assert not wes(work.LookForWork()).more_coming
    pat(c.AddTask("Next", repo=REPO, after=(last,)))
    assert wes(work.LookForWork()).more_coming


def test_a_task_that_no_command_can_check_is_named_and_starves_no_other(world, pat, wes):
    pat(c.TakeLease(REPO, ("src/**",)))
    for folder in "ab":
        pat(c.AddTask("Huge", repo=REPO, files=tuple(f"{folder}/{n}/*.py" for n in range(1000))))
    free = add_last(world)
    world.restart()
    assert finished(wes, ANYTHING).id == free
    wes(c.CompleteTask(free))
    assert "T1, T2 are too many to compare" in wes.refused("nothing_ready", ANYTHING).message
    assert wes(work.LookForWork()).more_coming
    pat(c.ReleaseLeases(REPO))
    assert wes(ANYTHING).id == "T1"


def test_two_holders_of_shared_leases_do_not_undo_each_others_search(world, ada, bob):
    for session in (ada, bob):
        session(c.TakeLease(REPO, ("src/**",), shared=True))
    add_many(world, "src")
    free = add_last(world)
    world.restart()
    assert finished(bob, c.ClaimTask()).id == free
    with pytest.raises(Refused, match="No task is ready"):
        finished(ada, c.ClaimTask())
    bob.refused("nothing_ready", c.ClaimTask())
