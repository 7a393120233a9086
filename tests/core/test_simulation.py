"""Random commands and faults from a seed, with the promises checked after every step."""

from collections import Counter
from dataclasses import replace
from functools import cache
from random import Random

import msgspec
import pytest

from nightcrew._core.engine.decision import Caller
from nightcrew._core.engine.ledger import Repeat
from nightcrew._core.engine.snapshot import freeze, thaw
from nightcrew._core.forge.posts import all_posts
from nightcrew._core.reports import brief
from nightcrew._core.state.board import GIVEN_UP, QUEUE, UNDER_WAY, Subqueue
from nightcrew._core.state.presence import listen_afresh
from nightcrew._core.state.task import NEXT_STATUS
from nightcrew._core.tasks.lists import TaskLists
from nightcrew._core.tasks.readiness import Readiness
from nightcrew._core.team import TEAM
from nightcrew._protocol import clocks, commands as c, events as ev, forges as f, names, native, plans, reviews as m
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.views import Changes, Checkpoint, Duty, Flag, Repair
from nightcrew._protocol.wire import Actor
from nightcrew._protocol.workers import (
    context,
    forecasts,
    landing_queue as q,
    planning as p,
    run_output,
    secret_findings as sf,
    submissions as s,
    work as w,
)
from tests.core import forging
from tests.core.auditor import COVERS, Auditor
from tests.core.world import COORDINATOR, PERSON, REPO, World, landing

SEEDS = range(50)
SEEDS_WITH_A_TABLE = range(50, 68)
SEEDS_WITH_ASSUMPTIONS = SEEDS_WITH_A_TABLE[-6:]
SEEDS_WITH_A_FORGE = range(68, 76)
SEEDS_WITH_A_PLANNER = (77, 79, 81)
SEEDS_WITH_A_BAD_CLOCK = range(82, 86)
ALL_SEEDS = [*SEEDS, *SEEDS_WITH_A_TABLE, *SEEDS_WITH_A_FORGE, *SEEDS_WITH_A_PLANNER, *SEEDS_WITH_A_BAD_CLOCK]
STEPS = 200
NAMES = ("ada", "bob", "cy", "dee")
HOSTS = ("desk", "laptop", "server")
GENERATIONS_MAX = 1  # A few hundred commands never get as deep as the real limit.


@pytest.fixture(autouse=True)
def few_generations(monkeypatch):
    monkeypatch.setattr("nightcrew._protocol.limits.GENERATIONS_MAX", GENERATIONS_MAX)


class Simulation:
    def __init__(self, seed):
        self.random, self.world, self.auditor = Random(seed), World(), Auditor(PERSON, GENERATIONS_MAX)
        self.reached = self.auditor.reached
        self.has_a_table = seed in SEEDS_WITH_A_TABLE
        self.assumes = seed in SEEDS_WITH_ASSUMPTIONS
        self.has_a_forge = seed in SEEDS_WITH_A_FORGE
        self.has_a_planner = seed in SEEDS_WITH_A_PLANNER
        self.has_a_bad_clock = seed in SEEDS_WITH_A_BAD_CLOCK
        self.night = seed % 2 or self.has_a_table or self.has_a_forge  # Over half of the teams are mostly workers.
        self.sessions = []  # every one there has been: those that have ended go on sending
        self.sent = {}
        self.retries = []
        self.audited = len(self.world.log)

    def chance(self, probability):
        return self.random.random() < probability

    def caller(self):
        members = self.world.state.members
        incarnations = {name: member.incarnation for name, member in members.items()}
        current = [each for each in self.sessions if incarnations.get(each.name) == each.actor.incarnation]
        if not current or self.chance(0.25):
            return Caller(self.random.choice(HOSTS), PERSON)
        caller = self.random.choice(self.sessions if self.chance(0.15) else current)
        attached = self.night and self.chance(0.3 if self.has_a_table else 0.15)
        return replace(caller, actor=msgspec.structs.replace(caller.actor, attached=True)) if attached else caller

    def unattended(self, member, mine, id):
        pick, chance, state = self.random.choice, self.chance, self.world.state
        base, commit, key = pick(["main", "main", "next"]), f"c{len(self.sent)}", pick(["login:a", "base:b"])
        turn = next((line[1] for line, task in state.landing_turns.items() if task == mine), None)
        unsettled = pick([*state.landings.values()] * 5 + [landing(id, "c0")])
        held = pick([task.id for task in state.board.tasks.values() if task.holds] or [id])
        epoch = state.board.tasks[mine].epoch if mine in state.board.tasks else 0
        record = Checkpoint(commit, "b", epoch, False, files=("d.txt",) * chance(0.5))
        busy = 3 if member.claims else 0.3
        # fmt: off
        return [
            (12, w.ClaimWork((w.BaseBranch(REPO, sound=chance(0.9)),))), (1, w.LookForWork()),
            (1, w.CheckRun(mine, epoch)),
            (1, pick([forecasts.GetForecast(), run_output.ReadOutput(id),
                      run_output.WriteOutput(mine, epoch, 1, "Hi")])),
            (5 * busy, w.TakeLandingTurn(mine, REPO, base)), (20 if turn else busy, w.EndLandingTurn(mine)),
            (busy / 3, sf.AskToPassSecrets(mine, (sf.Finding("a token", "a.py:1", "0" * 12),))),
            (1, sf.PassSecrets(held, (pick("01") * 12,))),
            (60 if turn else 1, w.LogLanding(mine, landing(mine, commit, turn or base))),
            (6, w.SettleLanding(unsettled.task, unsettled.commit, chance(0.6))),
            (busy, w.SaveCheckpoint(mine, Checkpoint(commit, "b", epoch, chance(0.5), finished=chance(0.5)))),
            (1, w.TakeTask(id, REPO, chance(0.4), chance(0.3))), (busy / 3, w.HandOffTask(mine, REPO, record)),
            (busy / 2, w.RecordWork(mine, record)), (0.5, w.FindOwnFiles(mine, ("src/a.py",))),
            (2, w.RecordRun(mine, "finished", 1000, 100, pick([None, 0.5]))), (busy / 2, w.WantFiles(REPO, ("e.txt",))),
            (busy / 2, w.ProposePlan(mine, "So")), (busy / 3, w.AskQuestion(mine, "Why?")),
            (0.5, w.ReportGateFailure()), (busy / 3, w.AskToReachHosts(mine, ("a.example",))),
            (1, w.ApproveTask(held, for_repo=True)), (0.5, c.SetSetting(f"hosts.{REPO}", pick(["a.example", "off"]))),
            (busy / 3, w.AskToChangeConfig(mine, "blob")), (6, w.ApproveTask(held)), (3, w.RejectTask(held, "No")),
            (4, w.AnswerQuestion(held, "So")), (1, w.ReportTrouble(key, "Help", "Mend it")), (2, w.ClearTrouble(key)),
            (0.5, c.SetSetting("budget_tokens", pick(["200", "off", "off"]))), (4, c.AddTask("Work", repo=REPO)),
        ]
        # fmt: on

    def queueing(self, member, mine):
        """`landing/test_queue_simulation.py` has landers that keep to the protocol. These do not."""
        pick, state, commit = self.random.choice, self.world.state, f"c{len(self.sent)}"
        line = state.queue_of(mine)
        if line is None:
            anywhere = [q.ShowPlace(mine), q.LeaveQueue(mine), q.ReportFlake("tests", mine)]
            return [(12 if member.claims else 1, q.JoinQueue(mine, REPO, pick(["main", "next"]))), (2, pick(anywhere))]
        queue = state.queues[line]
        stage = pick([q.Stage.PASSED] * 10 + list(q.Stage))
        log = w.LogLanding(mine, landing(mine, queue.entries[mine].commit or commit, line[1]))
        report = q.ReportStage(mine, stage, queue.last_landed, commit, "b")
        return [(100, report), (150, log), (15, q.LeaveQueue(mine)), (5, q.JoinQueue(mine, REPO, "main"))]

    def under_a_table(self, caller, member, id):
        """Mostly the step that is due next, so that work gets far. The other commands come between the steps."""
        pick, chance, state = self.random.choice, self.chance, self.world.state
        table = s.ReviewPolicy(
            pick(["other", "other", "any", None]), pick([1, 2]), pick([("ci",), ("ci", "suggestion")])
        )
        held = pick([task.id for task in state.board.tasks_in("pending") if task.holds] or [id])
        # fmt: off
        anybody = [
            (1 if state.policies else 300, s.DeclarePolicy(REPO, None, table if chance(0.9) else None)),
            (3, w.ApproveTask(id)), (1, s.EndReview(id, True)), (1, context.ListLessons()),
            (1, context.ReadConversation(id)), (3, context.DropLesson(pick([*state.lessons, 0]))),
        ]
        # fmt: on
        if self.assumes:
            anybody += self.assuming(member)
        if member.is_person and not member.claims:
            return [
                *anybody,
                (150, w.ApproveTask(held)),
                (30, w.RejectTask(held, "No")),
                (40, c.AddTask("Work", repo=REPO)),
            ]
        if not member.claims:
            return [*anybody, (600, w.ClaimWork((w.BaseBranch(REPO, knows_review=chance(0.9)),)))]
        task = state.board.tasks[pick(list(member.claims))]
        is_run = caller.actor and caller.actor.attached
        return anybody + (self.steps_of_a_run(task) if is_run else self.steps_of_a_holder(task, member))

    def assuming(self, member):
        state = self.world.state
        steps = [(300, w.AskQuestion(id, f"Question {len(self.sent)}?", assume="Yes")) for id in member.claims]
        if member.is_person:
            for task in (state.board.tasks[id] for id in state.assuming):
                answer = self.random.choice(["Yes", "No", "No"])
                steps.append((100, w.AnswerQuestion(task.id, answer, task.open_assumptions[0].key)))
        return steps

    def steps_of_a_run(self, task):
        lesson = c.NoteTask(task.id, f"note {len(self.sent)}", lesson=True)
        if task.awaits_review:
            return [(1000, w.ApproveTask(task.id)), (500, w.RejectTask(task.id, "No"))]
        return [(100, lesson), (150, c.FailTask(task.id, "It cannot be done")), (30, w.ApproveTask(task.id))]

    def steps_of_a_holder(self, task, member):
        pick, chance, state, claim = self.random.choice, self.chance, self.world.state, member.claims[task.id]
        if claim.is_review:
            return [(1500 if claim.verdict else 60, s.EndReview(task.id, chance(0.85)))]
        if task.gave_up:
            return [(1500, c.FailTask(task.id, "The run gave up", retry=True))]
        if task.landing:
            return [(1500, w.SettleLanding(task.id, task.landing.commit, chance(0.9)))]
        work = task.submitted.work if task.submitted and chance(0.85) else f"w{len(self.sent)}"
        flags = (Flag("ci", "It changes CI", pick("abc")),) * chance(0.3)
        late = Changes(flags=("It changes CI",), flag_kinds=("ci",)) if chance(0.1) else Changes()
        submit = s.SubmitWork(task.id, REPO, "c0", work, "b", flags=flags)
        hand_off = w.HandOffTask(task.id, REPO, Checkpoint(work, "b", 0, True), conversation="Said")
        if state.landing_turns.get((REPO, "main")) == task.id:
            log = w.LogLanding(task.id, landing(task.id, f"c{len(self.sent)}", work=work, changes=late))
            return [(1500, log), (300, submit)]
        turn = w.TakeLandingTurn(task.id, REPO, "main")
        return [(1500 if task.is_submitted else 100, turn), (600, submit), (30, hand_off)]

    def reviewing(self, id):
        pick, tasks = self.random.choice, self.world.state.board.tasks.values()
        commits = tuple(task.landed.commit for task in tasks if task.landed)
        done = pick([task.id for task in tasks if task.status == "completed"] or [id])
        built_on = [other for task in tasks if task.epoch for other in (*task.after, *task.children)]
        repair = Repair("main", commits, pick([None, done]), "Wrong")
        # fmt: off
        return [
            (3 if commits else 0.2, pick([m.RecordReview(REPO, "b", "c", commits), m.RecordMerged(REPO, commits)])),
            (0.5, pick([m.ListUnmerged(REPO), m.ListBuiltOn(done, "Wrong")])), (1, m.RestoreText(done, "")),
            (8 if done in built_on else 1, m.ReopenTask(done, "Wrong", self.chance(0.3), commits)),
            (0.5, m.AddRepair(REPO, None, repair, "Repair", "")), (1, c.AddTask("Next", repo=REPO, after=(done,))),
        ]
        # fmt: on

    def on_a_forge(self, id):
        """Few issues, comments and reviews, so that each is sent many times."""
        pick, chance, state = self.random.choice, self.chance, self.world.state
        book, branch = state.forge_of(REPO), forging.PULL.branch
        landed = [task.id for task in state.board.tasks.values() if task.landed]
        target = pick(landed or [id])
        comment = f.Comment(f"c{pick(range(5))}", pick([forging.ADA, forging.EVE]), "So")
        issue = forging.issue(
            pick(range(4)), body=pick(["One", "Two"]), comments=(comment,), doubt="" if chance(0.8) else "?"
        )
        pull = msgspec.structs.replace(
            forging.PULL, tasks=tuple(landed), state=pick(["open"] * 6 + ["closed", "emptied"])
        )
        review = forging.feedback(f"review-{pick(range(8))}", {target: "More"}, pick("abc"), rounds=1)
        owed = [post.key for post in all_posts(state, book)]
        eager = 60 if landed else 1
        # fmt: off
        return [
            (10, issue), (3, f.WithdrawIssue(REPO, issue.issue.key, chance(0.5))), (2, f.TakeAnswer(id, comment)),
            (eager, f.RecordPullRequest(pull)), (eager, review), (eager / 2, m.ReviseTask(target, "More")),
            (eager, f.TakeInCommits(REPO, branch, pick("abc"), "added", "Keep them")), (1, f.ShowForgeWork(REPO)),
            (4, f.RecordPost(REPO, pick(owed or ["none"]))), (3, f.TakeForgeTurn(REPO)), (3, f.EndForgeTurn(REPO)),
        ]
        # fmt: on

    def planning(self, caller, id):
        pick, chance, book = self.random.choice, self.chance, self.world.state.plans
        keys = self.random.sample("abcde", 3)
        items = [
            plans.Planned(key, pick(["Work", "More"]), state=pick(["open"] * 6 + ["done", "dropped"])) for key in keys
        ]
        edge = pick([{"after": (pick([*keys, id]),)}, {"container": True, "after": (keys[1],)}, {"hold": "optional"}])
        items[0] = plans.Planned(keys[0], "First", **edge)
        mine = [plan for plan, staged in book.staged.items() if staged.by == caller.name]
        plan, eager = pick(mine or ["none"]), 12 if mine else 0.2
        # fmt: off
        return [
            (2, plans.StagePlan(f"p{len(self.sent)}", REPO, tuple(items))),
            (eager, plans.ImportPlan(plan, 3, "review" if chance(0.3) else None)),
            (eager / 2, plans.SchedulePlan(plan, 3, pick(["daily", "weekly"]), 3_600_000)),
            (6 if book.schedules else 0.2, plans.EndSchedule(pick([*book.schedules, "daily"]))),
            (1, plans.ReleaseImported((id,), "review")),
            (0.3, pick([plans.ListSourced(REPO), plans.ListSchedules()])),
        ]
        # fmt: on

    def asking_for_plans(self, caller, member, id):
        pick, tasks = self.random.choice, self.world.state.board.tasks
        request = p.RequestPlan(REPO, pick("abcd"), "Plan it", "custom", document="Text", again=self.chance(0.3))
        steps = [(5, request), (2, p.ReadPlanning(id))]
        if member.worker and caller.actor:
            pulse = c.Pulse(caller.name, caller.actor.incarnation, duty=Duty(plans=True))
            steps += [(5 if member.duty else 200, c.Beat("worker", [pulse])), (40, w.ClaimWork((w.BaseBranch(REPO),)))]
        for task in (tasks[id] for id in member.claims if tasks[id].planning):
            key = f"{task.planning.origin}:{p.proposal_tag(task.id, task.epoch)}#"
            items = (plans.Planned(f"{key}a", "First", after=(f"{key}b",)), plans.Planned(f"{key}b", "Second"))
            steps += [(100, w.ProposePlan(task.id, "So")), (300, p.ProposeTasks(task.id, items, "So", ""))]
        return steps + [(60, w.ApproveTask(task.id)) for task in tasks.values() if task.planning and task.live_holds]

    def mirroring(self, caller):
        pick, chance = self.random.choice, self.chance
        source, other = (f"list#{len(self.sent) // 200 + pick(range(2))}" for _ in "ab")
        status, keeper = pick(["pending", "in_progress"] * 3 + ["completed", "deleted"]), pick([caller.name, *NAMES])
        report = native.MirrorTask(source, REPO, "Own", status, "", (other,) * chance(0.3), keeper, chance(0.7))
        return [(0.5 if self.night else 6, report), (0.3, native.RecordMessage(pick(NAMES), "hi"))]

    def command(self, caller):
        pick, chance, state = self.random.choice, self.chance, self.world.state
        name, id = pick(NAMES), f"T{self.random.randint(1, len(state.board.tasks) + 1)}"
        other, member = (
            f"T{self.random.randint(1, len(state.board.tasks) + 1)}",
            state.members[state.current_name(caller.name)],
        )
        mine = pick([*member.claims] * 4 + [id])
        epoch = pick([None, None, 1, 2])
        files = tuple(self.random.sample(sorted(COVERS), pick([1, 1, 2])))
        lease, message = pick([*state.leases.live, "L999"]), pick([*member.unread, "M1"])
        to, some_files = pick([name, name, name, PERSON, "@all", "@lead", "@dev"]), files if chance(0.5) else ()
        edges = {"after": (id,) if chance(0.2) else (), "parent": other if chance(0.15) else None}
        stuck = {"activity": "working", "progress_ago_ms": 7_200_000} if chance(0.4) else {}
        pulses = [c.Pulse(each.name, each.actor.incarnation, reach="turn", **stuck) for each in self.sessions[-4:]]
        works_in = (REPO,) if self.night and chance(0.8) else ()
        runtime = pick(["claude", "codex"]) if self.has_a_table else "custom"
        # fmt: off
        weighted = [
            (8, c.Join(name, runtime, roles=pick([(), ("dev",)]), works_in=works_in)),
            (1, c.ReportIdleGate("It fails.", chance(0.5))), (2, c.Leave(crashed=chance(0.6))), (1, c.MarkDead(name)),
            (4, c.Revive(name)), (1, c.Heartbeat()), (2, c.Beat("adapter", pulses)), (1, c.SetRoles(("dev",))),
            (2, c.RequestShutdown(name)), (2, c.AnswerShutdown(chance(0.5), "busy")), (1, c.SetLead(name)),
            (1, c.SetPaused(chance(0.2))), (1, c.SetSetting("max_attempts", pick("123"))), (1, c.AckBrief(0)),
            (8, c.Send((to,), "hi", ack=chance(0.3), allow_dead=chance(0.3), reply_to=pick([None, None, message]))),
            (2, c.MarkRead((message,))), (2, c.Ack(message)), (1, c.PeekInbox()),
            (7, c.AddTask("Work", repo=REPO, files=some_files, to=to if chance(0.3) else None, **edges)),
            (2, c.EditTask(id, after=(other,), priority=pick(range(5)))), (1, c.EditTask(id, parent=other, to=to)),
            (1, c.EditTask(id, title=f"Work {len(self.sent)}")),
            (9, c.ClaimTask()), (3, c.ClaimTask(id)), (3, c.NoteTask(mine, f"note {len(self.sent)}")),
            (4, c.CompleteTask(mine, epoch=epoch)), (2, c.ReleaseTask(mine, "note", epoch)),
            (2, c.FailTask(mine, "no", chance(0.5), epoch)), (1, c.ReclaimTask(id)), (1, c.CancelTask(id)),
            (2, c.RetryTask(id)), (2, c.HoldTask(id)), (3, c.UnholdTask(id)),
            (5, c.TakeLease(REPO, files, chance(0.3), pick([5000, 600_000]))), (1, c.RenewLeases()),
            (3, c.ReleaseLeases(REPO, some_files[:1])), (1, c.BreakLease(lease)),
            (2, pick([c.GetBrief(limit=2), c.ListTasks("blocked"), c.ListAgents(), c.ListLeases(), c.ShowTask(id)])),
            (1, pick([c.ShowTeam(), c.ListConcerns(), c.Watch(), c.ReadLog(), c.Search("hi")])),
            (3, c.GuardEdit(REPO, ("src/a.py",))), (2, c.EndTurn(remind=chance(0.5))), (1, c.Rename(name)),
            (1, pick([c.FindConflicts(REPO, files), c.ShowTime()])), (3, c.EndRally()),
            (1, pick([c.ShowMessage(message), c.ReadThread(message), c.EnrollPeople((PERSON,))])),
        ]
        # fmt: on
        weighted += self.unattended(member, mine, id) + self.queueing(member, mine) if self.night else []
        if caller.actor and caller.actor.attached and member.claims:  # what a run spends its time on
            weighted += [(40, c.CompleteTask(mine)), (30, c.AddTask("More", repo=REPO)), (30, c.TakeLease(REPO, files))]
        weighted += self.reviewing(id) + self.planning(caller, id) + self.mirroring(caller)
        if self.has_a_planner:
            weighted += self.asking_for_plans(caller, member, id)
        if self.has_a_forge:
            weighted += self.on_a_forge(id)
        if self.has_a_table and len(self.sessions) > 2 and chance(0.8):
            weighted += self.under_a_table(caller, member, id)
        weights, commands = zip(*weighted, strict=True)
        return self.random.choices(commands, weights)[0]

    def submission(self):
        if self.retries and self.chance(0.5):
            return self.retries.pop(self.random.randrange(len(self.retries)))
        if self.sent and self.chance(0.08):  # a duplicate, however long delayed
            again = self.random.choice(list(self.sent.values()))
            if again.caller is not COORDINATOR:  # Its own never cross a network.
                return again
        caller = COORDINATOR if self.chance(0.12) else self.caller()
        command = c.Sweep() if caller is COORDINATOR else self.command(caller)
        if caller is COORDINATOR and len(self.sent) % 40 == 39:
            command = c.EndSessions(0) if self.chance(0.7) else c.ShutOut((self.random.choice(HOSTS),))
        return self.submitted(caller, command)

    def submitted(self, caller, command):
        submission = self.world.submission(caller, command)
        self.reached[command.op] += 1
        self.sent[submission.id] = submission
        return submission

    def pass_time(self):
        world = self.world
        world.now += self.random.choices([0, 50, 3000, 400_000, -60_000, 90_000_000], [20, 50, 25, 3, 1, 0.5])[0]
        if self.chance(0.01):  # The hub slept, and knows it.
            world.now += 3_600_000
            listen_afresh(world.state, world.now)

    def set_the_clock_back(self):
        """No try that is on its way outlasts this, as the ids that were forgotten in the future are not guarded."""
        world, self.retries = self.world, []
        to = max(world.now, world.ledger.at) - self.random.choice([400_000, 100_000_000])
        world.run([self.submitted(COORDINATOR, clocks.SetClockBack(to))])
        world.now = to
        self.audit()
        self.sent = {id: each._replace(seen=0) for id, each in self.sent.items()}

    def step(self):
        world = self.world
        self.pass_time()
        if self.has_a_bad_clock and self.chance(0.03):
            self.set_the_clock_back()
        waiting = [self.submission() for _ in range(self.random.randint(1, 5))]
        while (owed := TEAM.owed(world.state)) or waiting:
            offered = [self.submitted(COORDINATOR, owed)] if owed else waiting
            batch, outcomes = world.decide(offered)
            taken, waiting = offered[: len(outcomes)], waiting if owed else waiting[len(outcomes) :]
            self.reached["shared entry"] += len(batch.records) > 1
            fault = self.random.choices([None, "append lost", "ack lost", "restart"], [985, 5, 5, 5])[0]
            self.reached[fault] += bool(batch.records)
            if fault != "append lost":
                world.append(batch)
                self.audit()
            if fault in ("append lost", "ack lost"):
                self.retries += [] if owed else taken
            else:
                for submission, outcome in zip(taken, outcomes, strict=True):
                    self.reply(submission, outcome)
            if fault:
                before = world.ledger
                world.restart()
                assert fault == "append lost" or world.ledger == before
            self.auditor.check_state(world.state)
        check_indexes(world.state)
        check_taken_once(world.state)

    def audit(self):
        for data in self.world.log[self.audited :]:
            self.auditor.read(data, self.sent)
        self.audited = len(self.world.log)

    def reply(self, submission, outcome):
        answer, logged = self.world.answer(submission, outcome), self.auditor.results
        if isinstance(answer, Refused):
            self.reached[answer.code] += 1
            return
        if isinstance(outcome, Repeat):
            self.reached["repeat"] += 1
            first = logged[submission.id]
            assert answer == first or answer == msgspec.convert(first, submission.command.answer_type)
        if isinstance(submission.command, c.Send | c.AddTask | c.ClaimTask | c.CompleteTask | c.Join):
            assert submission.id in logged, "an acknowledged write is not in the log"
        if self.chance(0.05) and not isinstance(submission.command, plans.FollowUp):  # The reply is lost.
            self.retries.append(submission)
        elif isinstance(submission.command, c.Rename):
            self.sessions.append(
                replace(submission.caller, actor=Actor(answer.name, submission.caller.actor.incarnation))
            )
        elif isinstance(submission.command, c.Join):
            self.sessions.append(Caller(submission.caller.host, PERSON, Actor(answer.agent.name, answer.incarnation)))


def check_indexes(state):
    board, book = state.board, state.leases
    tasks = list(board.tasks.values())
    free = []
    for task in tasks:
        assert (task.holder is not None) == (task.status == "in_progress")
        children = [other for other in tasks if other.parent == task.id]
        assert sorted(task.children) == sorted(child.id for child in children)
        assert sorted(task.dependents) == sorted(other.id for other in tasks if task.id in other.after)
        waits = any(board.tasks[id].status != "completed" for id in task.after)
        waits |= any(child.status not in ("completed", "cancelled") for child in children)
        if task.status == "pending" and not (task.holds or waits or task.container):
            free.append((task.rank, task.number))
        assert task.is_submitted or not (task.has_hold("flag") or task.has_hold("review"))
    assert [(task.rank, task.number) for task in board.tasks_in(QUEUE)] == sorted(free)
    assert list(board.index[UNDER_WAY]) == sorted(number for _, number in free if board.at(number).is_under_way)
    assert list(board.index[GIVEN_UP]) == sorted(number for _, number in free if board.at(number).given_up_by)
    subqueues = [(subqueue, task) for subqueue in board.index.family(Subqueue) for task in board.tasks_in(subqueue)]
    assert sorted((task.rank, task.number) for subqueue, task in subqueues if subqueue == Subqueue.of(task)) == sorted(
        free
    )
    assert len(subqueues) == len(free)
    for name, member in state.members.items():
        assert set(member.claims) == {task.id for task in tasks if task.holder == name}
        assert member.waking == sum(envelope.wakes for envelope in member.unread.values())
        assert member.unnotified == sum(not envelope.sender_notified for envelope in member.unread.values())
        assert list(member.unread) == sorted(member.unread, key=names.message_place)
        assert list(member.urgent) == [id for id, envelope in member.unread.items() if envelope.urgent]
        told = {(each.task, each.id) for each in member.unread.values() if each.kind == "assignment"}
        assert {(task, id) for task, ids in member.assignments.items() for id in ids} == told
    for index, field in ((book.by_holder, "holder"), (book.by_task, "task")):
        pairs = {(getattr(lease.grant, field), id) for id, lease in book.live.items() if getattr(lease.grant, field)}
        assert {(key, id) for key, leases in index.items() for id in leases} == pairs and all(index.values())
    assert book.by_deadline == sorted((lease.expires_at, id) for id, lease in book.live.items() if lease.expires_at)


def check_taken_once(state):
    tasks = list(state.board.tasks.values())
    issues = [task.issue.key for task in tasks if task.issue]
    heard = [record.heard for record in state.forge_of(REPO).pulls.values()]
    for keys in (issues, *heard, *(task.comments_taken for task in tasks)):
        assert len(keys) == len(set(keys))


def check_lists(state, now):
    """What is read from the index is what reading every task would give."""
    tasks, is_ready = list(state.board.tasks.values()), Readiness(state, now).is_ready
    wanted = {status: [task for task in tasks if task.status == status] for status in NEXT_STATUS}
    wanted["completed"].sort(key=lambda task: -task.finished_at)
    wanted["open"] = [task for task in tasks if task.status not in ("completed", "cancelled")]
    wanted["ready"] = sorted(filter(is_ready, tasks), key=lambda task: task.rank)
    wanted["blocked"] = [task for task in wanted["pending"] if not is_ready(task)]
    for only, expected in (wanted | {"all": tasks}).items():
        first = TaskLists(state, now).page(c.ListTasks(only, limit=2))
        rest = TaskLists(state, now).page(c.ListTasks(only, cursor=first.cursor)).items if first.cursor else []
        assert [task.id for task in first.items + rest] == [task.id for task in expected]
        assert first.remaining == len(rest)
    troubled = {task.id for task in wanted["pending"] if any(brief._pending_concerns(state, task, set()))}
    assert troubled <= {task.id for task in brief._tasks_to_check(state)}


@cache
def simulate(seed):
    simulation = Simulation(seed)
    for _ in range(STEPS):
        simulation.step()
    assert simulation.world.replay() == simulation.world.ledger
    return simulation.reached


@pytest.mark.parametrize("seed", ALL_SEEDS)
def test_the_promises_hold_at_every_step(seed):
    assert simulate(seed)["task_claimed"] > 0


def test_stubs_lists_and_snapshots_agree_with_the_log(monkeypatch):
    monkeypatch.setattr("nightcrew._core.state.board._COMPLETED_KEPT_WHOLE", 1)
    stubs = 0
    for seed in (*range(6), SEEDS_WITH_A_TABLE[0]):
        simulation = Simulation(seed)
        world = simulation.world
        for step in range(STEPS):
            simulation.step()
            if step % 5 == 0:
                check_lists(world.state, world.now)
                world.ledger = thaw(freeze(world.ledger), TEAM)
        assert world.replay() == world.ledger
        stubs += sum(task.stub for task in world.state.board.tasks.values())
    assert stubs > 5


def test_the_runs_reach_every_command_event_and_fault():
    reached = sum(map(simulate, ALL_SEEDS), Counter())
    events = {kind.__struct_config__.tag for kind in ev.Event.__subclasses__()}
    expected = {
        *TEAM.commands,
        *events
        - {"person_enrolled", "team_created", "team_deleted", "host_added"}
        - {"host_invited", "invitation_withdrawn", "host_revoked"},
        *("landed True", "landed False", "settled with no holder", "suggested", "lease of a run"),
        *("logged from a queue", "lapsed from a queue"),
        *("landed after a review", "landed with an approved flag", "unreviewed", "overruled"),
        *("review approved", "review rejected", "review silent"),
        *("append lost", "ack lost", "restart", "repeat", "shared entry"),
        *("agent_died with a claim", "agent_left with a claim", "agent_joined with a claim"),
        *("lease expired", "lease broken", "lease holder_gone", "lease task_ended"),
        *("claim_lost", "session_ended", "task_held", "lease_conflict", "cycle", "recipient_dead", "outcome_unknown"),
    }
    assert {case: reached[case] for case in expected if reached[case] < 3} == {}
