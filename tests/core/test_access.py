import pytest

from nightcrew._core.access import ACCESS, Audience
from nightcrew._core.engine.decision import Caller
from nightcrew._core.engine.ledger import Batch, Ledger, Submission
from nightcrew._core.hub import machine
from nightcrew._core.hub.hosts import HubState
from nightcrew._core.state import apply
from nightcrew._core.team import TEAM
from nightcrew._protocol import commands as c, events as ev, forges, native, plans, reviews as m
from nightcrew._protocol.clocks import SetClockBack
from nightcrew._protocol.views import Checkpoint, LeftTests
from nightcrew._protocol.wire import Actor, Command
from nightcrew._protocol.workers import (
    context,
    landing_queue as q,
    planning,
    run_output,
    secret_findings as sf,
    submissions,
    work as w,
)
from nightcrew._protocol.workers.waiting_tests import LeaveTests, ReportTestsLanded
from tests.core.world import COORDINATOR, REPO, World, landing

EVERYONE = {"pat", "lead", "creator", "holder", "other"}
ALLOWED = {
    Audience.AGENT: EVERYONE - {"pat"},
    Audience.HOLDER: {"holder"},
    Audience.WORKER: {"holder"},
    Audience.OWNER: EVERYONE - {"other"},
    Audience.LEAD: {"pat", "lead"},
    Audience.PERSON: {"pat"},
    Audience.COORDINATOR: set(),
}
GUARDED = {
    Audience.AGENT: [
        c.Leave(),
        c.AnswerShutdown(True),
        c.Rename("new"),
        c.GuardEdit("r", ("a",)),
        c.EndTurn(),
        c.EndRally(),
        c.ReportIdleGate("no"),
        w.WantFiles(REPO, ("b.py",)),
        *(native.MirrorTask("list#1", REPO, "Own", "pending"), native.RecordMessage("other", "hi")),
    ],
    Audience.HOLDER: [
        *(c.CompleteTask("T1"), c.ReleaseTask("T1"), c.FailTask("T1", "no"), w.ProposePlan("T1", "So")),
        *(w.AskQuestion("T1", "Why?"), w.AskToChangeConfig("T1", "blob"), w.TakeLandingTurn("T1", REPO, "main")),
        *(w.EndLandingTurn("T1"), w.LogLanding("T1", landing("T1", "c1")), w.AskToReachHosts("T1", ("a.example",))),
        sf.AskToPassSecrets("T1", (sf.Finding("a token", "a.py:1", "0" * 12),)),
        *(q.JoinQueue("T1", REPO, "main"), q.ReportStage("T1", q.Stage.FAILED), q.LeaveQueue("T1")),
        *(w.HandOffTask("T1", REPO), w.RecordWork("T1", Checkpoint("c1", "b", 1, False))),
        *(submissions.SubmitWork("T1", REPO, "c0", "c1"), submissions.EndReview("T1", True)),
        planning.ProposeTasks("T1", (plans.Planned("a", "First"),), "So", ""),
        LeaveTests("T1", LeftTests("T1", REPO, "main", "c0", "c1", "b")),
        ReportTestsLanded("T1", ()),
    ],
    Audience.WORKER: [
        run_output.WriteOutput("T1", 1, 1, "text"),
        *(forges.WithdrawIssue(REPO, "key", True), forges.TakeFeedback(REPO, "branch", ("key",), "head", 5)),
        forges.TakeAnswer("T1", forges.Comment("key", forges.Speaker("ada@forge", True), "So")),
        *(w.LookForWork(), w.ClaimWork(()), w.SaveCheckpoint("T1", Checkpoint("c1", "b", 1, True))),
        *(w.RecordRun("T1", "finished", 1), w.SettleLanding("T1", "c1", True), w.ReportTrouble("k", "text", "hint")),
    ],
    Audience.OWNER: [
        c.EditTask("T1"),
        c.CancelTask("T1"),
        c.RetryTask("T1"),
        c.HoldTask("T1"),
        c.UnholdTask("T1"),
        w.TakeTask("T1", REPO),
    ],
    Audience.LEAD: [
        *(c.MarkDead("other"), c.Revive("other"), c.RequestShutdown("other"), c.SetLead("other")),
        *(c.SetPaused(True), c.ReclaimTask("T1"), c.BreakLease("L1"), w.ApproveTask("T1"), w.RejectTask("T1", "no")),
        *(m.ListBuiltOn("T1", "no"), m.RestoreText("T1", ""), m.ReopenTask("T1", "no")),
        *(plans.SchedulePlan("p", 1, "nightly", 60_000), plans.EndSchedule("nightly"), context.DropLesson(1)),
    ],
    Audience.PERSON: [
        sf.PassSecrets("T1", ("0" * 12,)),
        c.SetSetting("max_attempts", "2"),
        w.AnswerQuestion("T1", "So"),
    ],
    Audience.COORDINATOR: [
        c.Sweep(),
        SetClockBack(0),
        c.EndSessions(0),
        c.EnrollPeople(("sam",)),
        c.ShutOut(("desk",)),
        plans.FollowUp(),
    ],
}


def test_every_command_has_one_rule_and_an_audience():
    commands = set(Command.__subclasses__())
    assert set(ACCESS) == commands
    assert set(TEAM.commands.values()) == {kind for kind in commands if not kind.for_hub}
    assert set(machine.HUB.commands.values()) == {kind for kind in commands if kind.for_hub}
    guarded = {kind for kind in TEAM.commands.values() if ACCESS[kind] in ALLOWED}
    assert guarded == {type(command) for group in GUARDED.values() for command in group}


def test_every_event_has_a_fold():
    assert {*apply.fold.table, *machine.fold.table} == set(ev.Event.__subclasses__())


@pytest.mark.parametrize(("audience", "command"), [(who, command) for who in GUARDED for command in GUARDED[who]])
def test_a_guarded_command_is_for_its_audience_alone(audience, command):
    admitted = set()
    for who in EVERYONE:
        world = World()
        sessions = {name: world.join(name) for name in ("creator", "other")}
        sessions |= {"holder": world.worker("holder"), "pat": world.person, "lead": world.join("boss")}
        world.person(c.SetLead("boss"))
        sessions["creator"](c.AddTask("Work", repo=REPO, files=("a.py",)))
        sessions["holder"](c.ClaimTask())
        (answer,) = world.run([sessions[who].submission(command)])
        if getattr(answer, "code", None) not in ("forbidden", "not_holder"):
            admitted.add(who)
    assert admitted == ALLOWED[audience]


def test_the_hub_keeps_its_teams_and_hosts():
    ledger, desk = Ledger(machine.HUB, HubState()), Caller("desk", "pat")
    batches = []

    def run(caller, command):
        batch = Batch(ledger, 1000)
        outcome = batch.offer(Submission(f"r{ledger.seq}", 0, caller, command, f"uid{ledger.seq}"))
        if batch.records:
            batch.committed()
            batches.append(batch)
        return outcome

    assert run(desk, c.FoundHub("desk", "pat", "key")).code == "forbidden"
    run(COORDINATOR, c.FoundHub("desk", "pat", "key"))
    run(COORDINATOR, c.FoundHub("other", "sam", "key"))
    shop = run(desk, c.CreateTeam("Shop")).result
    assert run(desk, c.CreateTeam("shop")).code == "name_taken"
    assert run(desk, c.CreateTeam("shop", exist_ok=True)).result == shop
    assert run(desk, c.CreateTeam("a.*")).code == "invalid_name"
    assert "shop" in run(desk, c.DeleteTeam("shpo")).hint
    assert run(Caller("desk", "pat", Actor("ada", "1")), c.DeleteTeam("shop")).code == "forbidden"
    run(desk, c.DeleteTeam("shop"))
    assert run(desk, c.CreateTeam("shop")).result.uid != shop.uid
    assert [team.name for team in run(desk, c.ListTeams()).result] == ["default", "shop"]
    assert list(ledger.state.hosts) == ["desk"]
    replayed = Ledger(machine.HUB, HubState())
    for batch in batches:
        replayed.fold(batch.seq, batch.entry("writer"))
    assert replayed == ledger
