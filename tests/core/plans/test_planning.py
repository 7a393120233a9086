import pytest

from nightcrew._core.engine.snapshot import freeze, thaw
from nightcrew._core.team import TEAM
from nightcrew._protocol import commands as c, limits, plans, reviews
from nightcrew._protocol.views import Duty
from nightcrew._protocol.workers import planning, work
from tests.core.proposing import import_by_a_reader, planner, proposal, request
from tests.core.world import PERSON, REPO, World

ANYTHING = work.ClaimWork((work.BaseBranch(REPO),))


@pytest.fixture
def world():
    return World()


@pytest.fixture
def wes(world):
    return planner(world)


@pytest.fixture
def claimed(world, wes):
    world.person(request())
    return wes(ANYTHING)


@pytest.fixture
def proposed(wes, claimed):
    return wes(proposal(claimed))


def titles(world):
    return [task.title for task in world.person(c.ListTasks("open")).items]


def test_the_same_request_adds_nothing(world):
    assert [world.person(request()).is_new for _ in "ab"] == [True, False]
    assert titles(world) == ["Plan idea.md"]


@pytest.mark.parametrize("change", [{"document": "Sell books."}, {"runtime": "other"}, {"again": True}])
def test_another_request_for_the_document_replaces_the_open_one(world, proposed, change):
    requested = world.person(request(**change))
    assert (requested.task.id, requested.replaced, world.task("T1").status) == ("T2", "T1", "cancelled")


def test_an_agent_cannot_replace_a_persons_request(world, proposed):
    world.join("ada").refused("forbidden", request(again=True))


def test_an_approved_document_is_not_planned_again_unasked(world, proposed):
    world.person(work.ApproveTask("T1"))
    assert not world.person(request()).is_new


def test_the_answer_names_only_workers_that_could_plan(world, wes):
    planner(world, "cy", runtime="other")
    world.worker("old").beat(duty=Duty())
    assert world.person(request()).workers == ["wes"]


def test_only_a_worker_that_says_it_can_plan_takes_the_task(world):
    silent, old, session = world.worker("silent"), world.worker("old"), world.join("ada", runtime="exec")
    old.beat(duty=Duty())
    world.person(request())
    for worker in (silent, old):
        worker.refused("nothing_ready", ANYTHING)
    session.refused("task_blocked", c.ClaimTask("T1"))
    assert [worker(work.LookForWork()).more_coming for worker in (silent, old)] == [True, False]


def test_a_runs_draft_is_put_before_nobody(world, wes, claimed):
    task = wes.run(work.ProposePlan("T1", "x" * (limits.NOTE_BYTES_MAX + 1)))
    assert (task.holds, task.plan, wes(planning.ReadPlanning("T1")).drafts) == ([], "", 1)
    world.person.refused("wrong_status", work.ApproveTask("T1"))


def test_a_run_cannot_get_round_the_approval(wes, claimed):
    staging = plans.StagePlan("p", REPO, (plans.Planned("a", "Unseen"),))
    assuming = work.AskQuestion("T1", "Which?", assume="This")
    for command in (proposal(claimed), c.AddTask("Unseen"), staging, request(), assuming):
        wes.run.refused("forbidden", command)


@pytest.mark.parametrize("fields", [{"key": "other.md#1"}, {"repo": "other"}, {"parent": "T1"}, {"state": "dropped"}])
def test_a_proposed_task_cannot_reach_beyond_its_plan(wes, claimed, fields):
    wes.refused("bad_plan", proposal(claimed, **fields))


def test_a_proposal_ends_the_claim_and_forgives_failed_attempts(world, wes, claimed):
    wes(c.FailTask("T1", "The plan was refused.", retry=True))
    task = wes(proposal(wes(ANYTHING)))
    assert (task.holder, task.attempts, [hold.kind for hold in task.holds]) == (None, 0, ["plan"])


def test_the_brief_says_what_an_approval_does_and_where_to_read_the_plan(world, proposed):
    (concern,) = world.person(c.ListConcerns()).items
    assert concern.text.endswith("Approving it adds 2 tasks. Read it first: `nightcrew task show T1`.")


def test_a_lead_cannot_approve_the_plan(world, proposed):
    lead = world.join("boss")
    world.person(c.SetLead("boss"))
    lead.refused("forbidden", work.ApproveTask("T1"))


def test_the_approved_tasks_are_the_persons(world, proposed):
    assert world.person(work.ApproveTask("T1")).summary == "Added T2 to T3."
    page = world.task("T3")
    assert (page.after, page.created_by, page.title_author.is_person) == (["T2"], PERSON, True)
    assert not (page.unasked or page.holds)


def test_a_hub_that_dies_after_the_approval_imports_the_tasks_once(world, proposed):
    world.ledger = thaw(freeze(world.ledger), TEAM)
    world.following_up = False
    world.person(work.ApproveTask("T1"), id="once")
    world.restart()
    world.following_up = True
    world.person(work.ApproveTask("T1"), id="once")
    world.person.refused("wrong_status", work.ApproveTask("T1"))
    assert titles(world) == ["API", "Page"]
    assert world.replay() == world.ledger


def test_the_key_of_a_rejected_plan_approves_no_later_one(world, wes, proposed):
    world.person(work.RejectTask("T1", "Smaller"))
    wes(proposal(wes(ANYTHING), title="Another page"))
    world.person.refused("changed", work.ApproveTask("T1", seen=proposed.holds[0].key))
    world.person(work.ApproveTask("T1"))
    assert titles(world) == ["API", "Another page"]


def test_hold_holds_the_approved_tasks_and_not_the_planning(world, wes):
    world.person(request(hold=True))
    wes(proposal(wes(ANYTHING)))
    world.person(work.ApproveTask("T1"))
    assert world.person(plans.ReleaseImported(("T2", "T3"), plans.HELD)) == ["T2", "T3"]


def test_the_plan_replaces_the_documents_unstarted_tasks_and_says_so(world, wes, claimed):
    import_by_a_reader(world, "Begun", "Misread")
    world.person(c.ClaimTask("T2"))
    assert "has not started: T3. Begun or done, and so left alone: T2." in wes(proposal(claimed)).plan
    world.person(work.ApproveTask("T1"))
    import_by_a_reader(world, "Begun", "Misread")
    assert titles(world) == ["Begun", "API", "Page"]


def test_an_approval_cancels_nothing_that_the_person_was_not_told_of(world, proposed):
    import_by_a_reader(world, "Added since")
    world.person.refused("changed", work.ApproveTask("T1"))


def test_an_approval_is_refused_if_a_task_that_it_replaces_has_begun_since(world, wes, claimed):
    import_by_a_reader(world, "Misread")
    wes(proposal(claimed))
    world.person(c.ClaimTask("T2"))
    world.person.refused("changed", work.ApproveTask("T1"))


def test_the_plan_of_a_task_that_has_failed_since_is_not_approved(world, proposed):
    world.ledger.state.board.tasks["T1"].status = "failed"
    world.person.refused("wrong_status", work.ApproveTask("T1"))


def test_an_approved_planning_task_cannot_be_reopened(world, proposed):
    world.person(work.ApproveTask("T1"))
    world.person.refused("wrong_status", reviews.ReopenTask("T1", "Again"))


def test_the_largest_document_draft_and_plan_fit_the_wire(world, wes):
    world.person(request(document="d" * limits.BODY_BYTES_MAX))
    task, text = wes(ANYTHING), "x" * limits.DRAFT_BYTES_MAX
    wes.run(work.ProposePlan("T1", text))
    command = proposal(task, body=text)
    command.shown, command.toml = text * 2, text + text[: len(text) // 2]
    wes(command)
    assert wes(planning.ReadPlanning("T1")).toml == command.toml
