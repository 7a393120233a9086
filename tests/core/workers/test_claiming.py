import pytest

from nightcrew._protocol import commands as c
from nightcrew._protocol.views import Checkpoint
from nightcrew._protocol.workers import work as w
from tests.core.world import REPO

ANYTHING = w.ClaimWork((w.BaseBranch(REPO),))


@pytest.fixture
def wes(world):
    return world.worker("wes", "claude")


def kinds(world):
    return [concern.kind for concern in world.concerns()]


def test_a_plan_is_decided_by_the_lead_or_a_person_and_nothing_is_edited_before(world, pat, ada, bob):
    pat(c.SetLead("bob"))
    pat(c.AddTask("Work", repo=REPO, plan_first=True))
    ada(c.ClaimTask())
    ada.refused("task_blocked", c.CompleteTask("T1"))
    ada(w.ProposePlan("T1", "Rewrite it all"))
    assert "Rewrite it all" in bob.inbox()[-1].body and kinds(world) == ["hold_plan"]
    ada.refused("forbidden", w.ApproveTask("T1"))
    ada.refused("wrong_status", c.UnholdTask("T1"))
    ada.refused("task_held", c.EditTask("T1", plan_first=False))
    bob(w.RejectTask("T1", "Too much"))
    assert "Too much" in ada.inbox()[-1].body
    ada.refused("forbidden", c.GuardEdit(REPO, ("a.py",)))
    ada(w.ProposePlan("T1", "Mend one line"))
    assert bob(w.ApproveTask("T1")).plan_approved
    bob.refused("wrong_status", w.ApproveTask("T1"))
    ada(c.GuardEdit(REPO, ("a.py",)))
    assert ada(c.CompleteTask("T1")).plan == "Mend one line"


def test_a_lead_cannot_approve_its_own_plan_under_another_name_nor_a_change_of_gates(world, pat, ada, wes):
    pat(c.SetLead("ada"))
    for session in (ada, wes):
        session(c.ClaimTask(pat(c.AddTask("Work", repo=REPO)).id))
    ada(w.ProposePlan("T1", "So"))
    ada(c.Rename("eve"))
    world.join("ada")
    eve = world.session("eve")
    eve.refused("forbidden", w.ApproveTask("T1"))
    wes(w.AskToChangeConfig("T2", "blob1"))
    eve.refused("forbidden", w.ApproveTask("T2"))
    wes.refused("task_blocked", w.TakeLandingTurn("T2", REPO, "main"))
    assert pat(w.ApproveTask("T2")).approved_config == "blob1"


def test_rejected_work_needs_another_run(world, pat, wes):
    pat(c.AddTask("Work", repo=REPO))
    wes(ANYTHING)
    wes(w.SaveCheckpoint("T1", Checkpoint("c1", "b", 1, pushed=True, finished=True)))
    wes(w.AskToChangeConfig("T1", "blob1"))
    wes(c.ReleaseTask("T1"))
    task = pat(w.RejectTask("T1", "Leave the gates alone"))
    assert (task.ready, task.checkpoint.finished) == (True, False)


def test_a_question_holds_its_task_and_each_is_a_new_concern(world, pat, wes):
    pat(c.AddTask("Work", repo=REPO))
    keys = set()
    for _ in range(2):
        wes(ANYTHING)
        wes.run(w.AskQuestion("T1", "Which one?"))
        wes(c.ReleaseTask("T1"))
        wes.refused("nothing_ready", ANYTHING)
        assert not wes(w.LookForWork()).more_coming
        keys |= {concern.key for concern in world.concerns()}
        task = pat(w.AnswerQuestion("T1", "The first."))
    assert (len(keys), task.ready, task.attempts, task.notes[-1].text) == (2, True, 0, "Answer: The first.")


def test_a_run_only_records_what_it_thinks(world, pat, wes):
    pat(c.AddTask("Work", repo=REPO))
    wes(ANYTHING)
    assert wes.run(c.FailTask("T1", "Cannot")).gave_up
    task = wes.run(c.CompleteTask("T1", "Could"))
    assert (task.status, task.summary, task.gave_up, task.attempts) == ("in_progress", "Could", False, 0)
    ends = (c.ReleaseTask("T1"), c.CancelTask("T1"), c.Leave(), c.ClaimTask(), ANYTHING, c.EditTask("T1", title="x"))
    for command in (*ends, w.TakeLandingTurn("T1", REPO, "main"), w.RecordRun("T1", "finished", 1)):
        wes.run.refused("forbidden", command)


def test_edits_left_in_a_checkout_are_not_redone_by_a_worker(world, pat, ada, bob, wes):
    for session in (ada, bob):
        session(c.ClaimTask(pat(c.AddTask("Work", repo=REPO)).id))
    ada(c.GuardEdit(REPO, ("a.py",)))
    for session in (ada, bob):
        session(c.Leave(crashed=True))
    assert wes(ANYTHING).id == "T2"
    wes.refused("nothing_ready", ANYTHING)
    assert kinds(world) == ["hold_stranded"]
    assert world.join("ada")(c.ClaimTask("T1")).holds == []


def test_a_budget_stops_new_work_for_a_rolling_day(world, pat, wes):
    cody = world.worker("cody", "codex")
    pat(c.AddTask("Work", repo=REPO))
    pat(c.SetSetting("budget_tokens.codex", "1k"))
    cody(w.RecordRun("T1", "failed", 1, 600))
    world.advance("10h", [wes, cody])
    cody(w.RecordRun("T1", "failed", 1, 400))
    wes(w.RecordRun("T1", "failed", 1, 5000, 1.5))
    outlook = cody(w.LookForWork())
    assert (outlook.stopped, outlook.look_again_ms, wes(w.LookForWork()).stopped) == ("budget", 14 * 3600_000, "")
    cody.refused("nothing_ready", ANYTHING)
    assert kinds(world) == ["budget"]
    world.advance("14h", [wes, cody])
    assert cody(ANYTHING).id == "T1" and kinds(world) == []
    spend = pat(c.GetBrief()).spend
    assert (spend.tokens, spend.usd, spend.unpriced_runs, spend.by_runtime["codex"].usd) == (6000, 1.5, 2, None)
    assert len(pat(c.SetSetting("budget_usd", "$1.50")).warnings) == 1
    assert wes(w.LookForWork()).stopped == "budget"


def test_a_budget_can_be_lifted_when_there_is_no_room_for_another(pat):
    for n in range(32):
        team = pat(c.SetSetting(f"budget_tokens.r{n}", "1"))
    assert "No worker has had the runtime r0" in team.warnings[0]
    pat.refused("too_large", c.SetSetting("budget_usd", "1"))
    assert "budget_tokens.r0" not in pat(c.SetSetting("budget_tokens.r0", "off")).settings


def test_more_is_coming_only_while_something_will_pass_by_itself(pat, ada, wes):
    def coming():
        return wes(w.LookForWork()).more_coming

    pat(c.AddTask("Another repository's", repo="other"))
    pat(c.AddTask("Next week", repo=REPO, start_in_ms=7 * 86_400_000))
    assert not coming()
    pat(c.AddTask("Follows", repo=REPO, after=("T1",)))
    assert coming()
    ada(c.ClaimTask("T1"))
    ada(c.FailTask("T1", "no"))
    assert not coming()
    wes(c.ClaimTask(pat(c.AddTask("Flaky", repo=REPO)).id))
    wes(c.FailTask("T4", "no", retry=True, pause_ms=5000))
    assert coming() and wes(w.LookForWork()).look_again_ms == 5000


def test_a_worker_claims_only_what_its_line_allows(pat, wes):
    pat(c.AddTask("Gated", repo=REPO, gates=("e2e",)))
    pat(c.AddTask("Plain", repo=REPO))
    pat(c.AddTask("Mend it", repo=REPO, fixes_base=True))
    assert wes(w.LookForWork()).lines == [w.BaseBranch(REPO, None, ("e2e",))]
    lines = (w.BaseBranch(REPO, sound=False), w.BaseBranch(REPO), w.BaseBranch(REPO, gates=("e2e",)))
    assert [wes(w.ClaimWork((line,))).id for line in lines] == ["T3", "T2", "T1"]


def test_concerns_say_who_set_them_and_looking_is_no_sign_of_life(world, pat, ada, wes):
    pat(c.AddTask("Mine", hold=True))
    pat(c.HoldTask(ada(c.AddTask("Hers, held by me")).id))
    ada(c.AddTask("Hers", hold=True))
    pat(c.SetPaused(True))
    wes(w.ReportTrouble("login:wes", "Logged out", "Log in"))
    seen = world.state.members["pat"].last_seen
    world.advance("1s")
    assert [(it.by, it.dismissable) for it in world.concerns()] == [
        *(("pat", False), (None, True), ("pat", False), ("pat", False), ("ada", False))
    ]
    assert world.state.members["pat"].last_seen == seen
    ada.refused("forbidden", w.ClearTrouble("login:wes"))
    assert [pat(w.ClearTrouble("login:wes")) for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    ("budgets", "is_warned"),
    [
        (["budget_usd"], True),
        (["budget_usd", "budget_tokens.codex"], True),
        (["budget_usd.claude", "budget_tokens.codex"], True),
        (["budget_usd.codex", "budget_tokens.codex"], False),
        (["budget_usd", "budget_usd.claude", "budget_tokens"], False),
    ],
)
def test_a_budget_in_tokens_is_advised_only_where_there_is_none(pat, budgets, is_warned):
    for key in budgets:
        team = pat(c.SetSetting(key, "100"))
    assert any("Set budget_tokens too" in warning for warning in team.warnings) == is_warned
