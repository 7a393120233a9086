import pytest

from nightcrew._core.engine.decision import Caller
from nightcrew._protocol import commands as c, views
from tests.core.world import PERSON, REPO, Session


def test_presence_follows_silence_and_the_teams_thresholds(world, pat, ada):
    for wait, expected in [("19s", "alive"), ("1s", "stale"), ("69s", "stale"), ("1s", "offline")]:
        world.advance(wait)
        assert world.agent("ada").presence == expected
    ada.beat()
    assert world.agent("ada").presence == "alive"
    assert pat(c.SetSetting("Stale-After", "2s")).settings["stale_after"] == "2s"
    assert pat(c.Beat("adapter", [])).interval_ms == 500
    world.advance("2s")
    assert world.agent("ada").presence == "stale"


@pytest.mark.parametrize(("key", "value"), [("stale", "2s"), ("stale_after", "2"), ("max_attempts", "0")])
def test_a_bad_setting_is_refused(pat, key, value):
    pat.refused("bad_usage", c.SetSetting(key, value))


def test_activity_is_reported_and_a_limit_runs_out(world, pat, ada):
    ada.beat(activity="limited", limited_until=world.now + 5000)
    assert world.agent("ada").activity == "limited"
    world.advance("5s")
    assert world.agent("ada").activity == "idle"
    ada(c.Heartbeat("waiting"))
    assert [concern.kind for concern in pat(c.GetBrief()).needs_you.items] == ["permission"]


def test_why_a_worker_rests_is_shown_only_while_it_is_there(world, ada):
    ada.beat(activity="idle", duty=views.Duty(resting="its vendor has an outage"))
    assert world.agent("ada").resting == "its vendor has an outage"
    world.advance("90s")
    assert world.agent("ada").resting == ""


def test_joining_and_leaving_leaves_one_entry(world, pat):
    for _ in range(20):
        assert world.join("Ada")(c.Leave()).lifecycle == "left"
    assert [agent.name for agent in pat(c.ListAgents()).items] == ["ada", "pat"]


@pytest.mark.parametrize("name", ["", "a b", "a.b", "*", ">", "all", "LEAD", "nightcrew", "-a", "a" * 65, "ada\n"])
def test_an_invalid_name_is_never_replaced(pat, name):
    pat.refused("invalid_name", c.Join(name))


def test_a_name_in_use_is_refused_even_just_after_a_restart(world, pat, ada):
    pat.refused("name_taken", c.Join("ADA"))
    pat.refused("name_taken", c.Join("pat"))
    world.now += 3_600_000
    world.restart()
    assert world.agent("ada").presence == "unknown"
    pat.refused("name_taken", c.Join("ada"))


def test_an_unnamed_session_gets_the_lowest_free_name(world):
    first, second = world.join(runtime="claude"), world.join(runtime="claude")
    assert (first.name, second.name) == ("claude-desk", "claude-desk-2")
    first(c.Leave())
    assert world.join(runtime="claude", prefer=second.name).name == "claude-desk"


def test_a_frozen_holder_wakes_to_find_every_write_refused(world, pat, ada):
    pat(c.AddTask("Login", repo=REPO, files=("a.py",)))
    ada(c.ClaimTask())
    world.advance("2m")
    successor = world.join("ada")
    assert successor(c.ClaimTask("T1")).epoch == 2
    before = world.task("T1")
    for command in (c.CompleteTask("T1"), c.ReleaseTask("T1"), c.FailTask("T1", "no")):
        ada.refused("claim_lost", command)
    for command in (c.NoteTask("T1", "late"), c.Send(("pat",), "hi"), c.ReleaseLeases(), c.Leave(), c.CancelTask("1")):
        ada.refused("session_ended", command)
    assert ada.beat().status == "replaced"
    assert ada(c.ShowTask("T1")) == before
    assert world.leases() == [("ada", ["a.py"])]


def test_a_host_speaks_only_for_its_own_agents(world, ada):
    elsewhere = Session(world, Caller("laptop", PERSON, ada.caller.actor))
    elsewhere.refused("session_ended", c.Leave())
    assert elsewhere.beat().status == "replaced"


def test_a_death_with_no_lead_reopens_frees_and_tells_once(world, pat, ada, bob):
    bob(c.AddTask("Login", repo=REPO, files=("a.py",), to="ada"))
    ada(c.ClaimTask())
    ada(c.NoteTask("T1", "half done"))
    ada(c.TakeLease(REPO, ("b.py",)))
    ada(c.Leave(crashed=True))
    task = world.task("T1")
    assert (task.ready, task.attempts, task.to, task.notes[0].text) == (True, 1, None, "half done")
    assert world.leases() == []
    pat(c.MarkDead("ada"))
    world.advance("1h")
    (notice,) = bob.inbox()
    assert "ada died while holding T1" in notice.body
    assert world.task("T1").attempts == 1


def test_a_crashed_agent_may_rejoin_and_a_marked_one_needs_reviving(world, pat, ada):
    ada(c.Leave(crashed=True))
    again = world.join("ada")
    assert world.agent("ada").roles == ["dev"]
    pat(c.MarkDead("ada", "looping"))
    assert "revive" in pat.refused("name_taken", c.Join("ada")).hint
    assert "looping" in again.refused("session_ended", c.Heartbeat()).message
    assert again.beat().status == "dead"
    world.advance("1h")
    assert pat(c.Revive("ada")).presence == "unknown"
    pat(c.Send(("ada",), "welcome back"))
    world.advance("1s")
    assert pat.inbox() == []  # Its silence while dead is not held against it.
    assert again(c.Heartbeat()).presence == "alive"


def test_an_offline_agent_loses_its_claim_at_no_cost_and_a_person_never_does(world, pat, ada):
    for session in (ada, pat):
        session(c.ClaimTask(pat(c.AddTask("Work")).id))
    world.advance("4m59s")
    assert world.task("T1").holder == "ada"
    world.advance("1s")
    assert (world.task("T1").status, world.task("T1").attempts, world.task("T2").holder) == ("pending", 0, "pat")
    ada.refused("claim_lost", c.CompleteTask("T1"))
    pat.refused("forbidden", c.MarkDead("pat"))


def test_a_pause_of_everything_or_one_long_tool_call_costs_nothing(world, pat, ada):
    pat(c.AddTask("Work"))
    ada(c.ClaimTask())
    ada(c.TakeLease(REPO, ("a.py",)))
    world.now += 8 * 3_600_000
    world.restart()
    world.sweep()
    assert world.leases() == [("ada", ["a.py"])]
    for _ in range(60):
        world.advance("1m", beating=[ada])
    assert (world.task("T1").holder, world.agent("ada").activity) == ("ada", "stuck")
    ada.beat(progress_ago_ms=0)
    assert world.agent("ada").activity == "working"


def test_the_lead_is_handed_on_and_its_powers_go_with_it(world, pat, ada, bob):
    ada.refused("forbidden", c.SetLead("ada"))
    pat(c.SetLead("ada"))
    assert ada(c.SetRoles(("@Docs",), "bob")).roles == ["docs"]
    assert ada(c.SetLead("bob")).lead == "bob"
    ada.refused("forbidden", c.SetRoles((), "bob"))
    assert ada(c.SetRoles(("ops",))).roles == ["ops"]


def test_a_shutdown_is_rejected_with_a_reason_or_approved(world, pat, ada):
    ada.refused("wrong_status", c.AnswerShutdown(True))
    pat(c.RequestShutdown("ada"))
    ada.refused("bad_usage", c.AnswerShutdown(False))
    assert ada(c.AnswerShutdown(False, "mid-edit")).shutdown_requested_by is None
    assert "mid-edit" in pat.inbox()[0].body
    ada(c.ClaimTask(ada(c.AddTask("Work")).id))
    pat(c.RequestShutdown("ada"))
    pat(c.RequestShutdown("ada", "now"))
    assert [message.kind for message in ada.inbox()] == ["shutdown"]
    assert ada(c.AnswerShutdown(True)).lifecycle == "left"
    assert (world.task("T1").ready, world.task("T1").attempts) == (True, 0)
    assert world.join("ada").inbox() == []
