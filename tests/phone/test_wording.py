"""What notifications say of the core's own concerns and brief."""

import pytest
from msgspec.structs import replace

from nightcrew._protocol import commands as c, plans, views
from nightcrew._protocol.workers import work
from nightcrew_agents._phone.notifications import fits, word_concern, word_digest, word_summary
from nightcrew_agents._phone.whole_text import whole_text
from tests.core.forging import PULL, finish, landed, record
from tests.core.proposing import planner, proposal, request
from tests.core.world import REPO, World


class Client:
    def __init__(self, world):
        self._person = world.person

    async def call(self, command):
        return self._person(command)

    read_pages = call


@pytest.fixture
def world():
    return World()


async def worded(world, kind):
    (concern,) = (each for each in world.person(c.ListConcerns()).items if each.kind == kind)
    text, buttons = word_concern(concern, await whole_text(Client(world), concern))
    return text, [label for label, _ in buttons]


async def test_a_suggestion_shows_all_that_its_run_would_be_given(world):
    owl = world.worker("owl")
    owl.run(c.AddTask("Tidy", body="Remove the old API.", repo=REPO, base="release", files=("api/**",), role="admin"))
    text, buttons = await worded(world, "hold_suggested")
    assert all(part in text for part in ("Remove the old API.", "base: release", "files: api/**", "role: admin"))
    assert buttons == ["Run it"]


@pytest.mark.parametrize("changes_files", [False, True])
async def test_a_stage_is_approved_by_a_button_only_if_its_summary_is_all_of_it(world, changes_files):
    approval = plans.Planned(key="ok", title="Go on", after=("a",), container=True, approval=True)
    world.person(plans.StagePlan("p", REPO, (plans.Planned(key="a", title="Survey"), approval)))
    world.person(plans.ImportPlan("p", 2))
    if changes_files:
        finish(world.worker("owl"), "T1")
    else:
        world.person(c.CompleteTask(world.person(c.ClaimTask("T1")).id, "Three callers remain."))
    text, buttons = await worded(world, "hold_approval")
    assert ("Three callers remain." in text, buttons) == ((False, []) if changes_files else (True, ["Approve"]))


async def test_a_plan_that_was_replaced_after_its_concern_was_read_gets_no_button(world):
    bob = world.join("bob")
    bob(work.ProposePlan(bob(c.ClaimTask(world.person(c.AddTask("Work")).id)).id, "Plan A"))
    (concern,) = world.person(c.ListConcerns()).items
    bob(work.ProposePlan("T1", "Plan B"))
    assert await whole_text(Client(world), concern) is None


@pytest.mark.parametrize(("lines", "labels"), [(5, ["Approve the plan"]), (5000, [])])
async def test_a_plan_that_adds_tasks_has_a_button_only_if_all_of_it_is_shown(world, lines, labels):
    wes = planner(world)
    world.person(request())
    wes(replace(proposal(wes(c.ClaimTask("T1"))), shown="a task\n" * lines))
    text, buttons = await worded(world, "hold_plan")
    assert ("Approving it adds 2 tasks." in text, buttons) == (True, labels)


def test_the_summary_has_what_landed_what_is_flagged_and_the_pull_requests(world):
    owl = world.worker("owl")
    assert word_summary(world.person(c.GetBrief()), []) is None
    record(owl, landed(world, owl), landed(world, owl))
    brief = world.person(c.GetBrief())
    flagged = next(task for task in brief.completed.items if task.id == "T2")
    flagged.landed = replace(flagged.landed, changes=views.Changes(flags=("It deletes a test",)))
    text = word_summary(brief, [views.Concern(kind="paused", text="The team is paused.", hint="")])
    needs_you, flags, landed_work, to_review, _ = text.split("\n\n")
    assert needs_you == "Needs you (1)\n• The team is paused."
    assert flags.startswith("Flagged (1)\n• T2 ") and flags.endswith(": It deletes a test")
    assert landed_work.startswith("Landed (1)\n• T1 ")
    assert to_review == f"To review (1)\n• the pull request of T1, T2: {PULL.url}"


def test_a_digest_counts_what_it_has_no_room_for():
    concern = views.Concern(kind="failed", text="失敗<>" * 200, hint="")
    text = word_digest([(team, concern) for team in ("shop", "blog") for _ in range(500)])
    assert fits(text) and "shop (500)\n• 失敗" in text and "blog (500)\n• 失敗" in text and "and 499 more" in text


async def test_the_question_that_is_shown_is_the_one_that_its_buttons_answer(world):
    owl = world.worker("owl")
    owl(c.ClaimTask(world.person(c.AddTask("Tidy", repo=REPO)).id))
    (assumption,) = owl.run(work.AskQuestion("T1", "Keep the logo?", assume="Yes")).assumptions
    owl.run(work.AskQuestion("T1", "Drop the table?", options=("Yes", "No")))
    world.advance("1s")
    world.person(work.ApproveTask("T1", seen=assumption.key))
    text, _ = await worded(world, "hold_question")
    assert "Drop the table?" in text and "logo" not in text
