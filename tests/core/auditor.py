"""Checks the promises from the log's plain JSON and from who really sent each command. It uses none of the core."""

import json
from collections import Counter, defaultdict
from itertools import combinations

from tests.core.forging import ADA
from tests.core.review_auditor import ReviewAuditor

# Which files each pattern of the simulation covers, written out so that no matching code is trusted.
COVERS = {
    "src/**": {"src/a.py", "src/b.md"},
    "src/a.py": {"src/a.py"},
    "SRC/B.md": {"src/b.md"},
    "**/*.md": {"src/b.md", "docs/c.md"},
    "docs/c.md": {"docs/c.md"},
    "d.txt": {"d.txt"},
    "e.txt": {"e.txt"},
}
_FOR_THE_HOLDER = ("complete_task", "release_task", "fail_task", "take_landing_turn", "log_landing", "propose_plan")
_FOR_THE_HOLDER += ("hand_off_task", "join_queue", "report_stage", "leave_queue", "submit_work", "end_review")
_FOR_THE_HOLDER += ("propose_tasks",)
_LANDING = ("take_landing_turn", "log_landing", "join_queue", "report_stage", "leave_queue", "submit_work")
_IN_CHARGE = ("mark_dead", "reclaim_task")  # which the run of a worker that leads may send
_CLAIM_ENDS = ("task_completed", "task_released", "task_reclaimed", "task_failed", "task_cancelled")


class Auditor:
    def __init__(self, person, generations_max):
        self.late_answers = set()  # that differ from an assumption and have no revision, as (task, key)
        self.generations_max = generations_max
        self.reached = Counter()
        self.results = {}  # by request id
        self.sessions = {}  # name: its latest incarnation
        self.gone = set()
        self.workers = set()
        self.aliases = {}
        self.holders = {}  # task: (name, incarnation)
        self.epochs = Counter()
        self.creators = {}
        self.notes = defaultdict(list)
        self.leases = {}
        self.unread = defaultdict(set)
        self.untold = defaultdict(dict)  # recipient: {message: a sender who expects it to be read}
        self.completed = set()
        self.turns = {}  # line: task
        self.queued = {}  # task: its line, in the order of joining
        self.passed = {}  # task in a queue: the commit that it last said has passed
        self.unsettled = {}  # line: (task, commit)
        self.at = 0
        self.people = {person}
        self.owners_titles = set()  # the tasks whose title a person wrote last
        self.importer = None  # who sent the plan that is becoming tasks
        self.senders = {}  # of plans and schedules
        self.depths = Counter()  # task: how many runs lie between it and somebody's own word
        self.suggested = set()
        self.reviews = ReviewAuditor(self.people, self.reached)

    def read(self, data, submissions):
        entry = json.loads(data)
        is_set_back = entry["commands"][0]["events"][0]["type"] == "clock_set_back"
        assert entry["at"] >= self.at or is_set_back, "logged time went backwards"
        self.at = entry["at"]
        for record in entry["commands"]:
            assert record["id"] not in self.results, "a command took effect twice"
            self.results[record["id"]] = record.get("result")
            self._check_authority(record, submissions[record["id"]])
            actor = submissions[record["id"]].caller.actor
            self.reviews.read(record, self.holders, from_a_run=bool(actor and actor.attached))
            self._read_events(record["events"])
            self._follow_origins(record)
            self._check_leases()

    def _follow_origins(self, record):
        for event in record["events"]:
            kind, task = event["type"], event.get("task")
            if kind == "plan_staged":
                self.senders[event["plan"]] = event["by"]
            elif kind == "schedule_set":
                self.senders[event["schedule"]] = self.senders[event["plan"]]
            elif kind in ("plan_accepted", "schedule_fired"):
                self.importer = self.senders[event.get("plan") or event["schedule"]]
            elif kind == "proposal_accepted":
                assert record["actor"] in self.people, "an agent approved a worker's plan"
                self.importer = record["actor"]
            if kind in ("task_added", "task_edited") and "title" in event:
                writer = self.importer if record["op"] == "follow_up" else record["actor"]
                by_owner = writer in self.people and record["op"] != "add_repair"
                (self.owners_titles.add if by_owner else self.owners_titles.discard)(task)
            elif kind == "issue_taken":
                assert event["author"] == ADA.name or not event.get("by_maintainer")
                (self.owners_titles.add if event.get("by_maintainer") else self.owners_titles.discard)(task)
            elif kind == "revision_wanted":
                self.owners_titles.discard(task)
            self._follow_generations(record, event)

    def _follow_generations(self, record, event):
        kind, task = event["type"], event.get("task")
        if kind == "task_added" and event["by"] in self.workers and record["op"] != "add_repair":
            running = [id for id, (name, _) in self.holders.items() if name == event["by"]]
            self.depths[task] = 1 + self.depths[running[-1]] if running else 0
        placed = [event["hold"]] if kind == "hold_placed" else event.get("holds", [])
        if any(hold["kind"] == "suggested" for hold in placed):
            self.suggested.add(task)
            self.reached["suggested"] += 1
        if kind == "hold_lifted" and event["kind"] == "suggested":
            assert record["actor"] in self.people, "an agent let a suggested task run"
            self.suggested.remove(task)
        if kind == "task_approved" and event["what"] == "suggested":
            assert record["actor"] in self.people, "an agent vouched for a suggested task"
            self.depths[task] = 0
        if kind == "task_claimed" and record["op"] in ("claim_work", "claim_task"):
            assert task not in self.suggested, "a suggested task ran unasked"
            assert self.depths[task] <= self.generations_max, "a late generation ran unasked"

    def _check_authority(self, record, submission):
        actor = submission.caller.actor
        if actor:
            assert self.sessions[actor.name] == actor.incarnation, "a former session wrote"
            assert actor.name not in self.gone, "a departed agent wrote"
            kinds = {event["type"] for event in record["events"]}
            if actor.attached and actor.name in self.workers:
                grants = [event["lease"] for event in record["events"] if event["type"] == "lease_taken"]
                assert all("task" in grant for grant in grants), "a run's lease can outlive its claim"
                self.reached["lease of a run"] += len(grants)
            own_claim = any(self.holders.get(e.get("task"), [None])[0] == actor.name for e in record["events"])
            if actor.attached and actor.name in self.workers and own_claim and record["op"] not in _IN_CHARGE:
                assert not kinds & {*_CLAIM_ENDS, "landing_logged"}, "a run ended its worker's claim"
        lands_late = record["op"] in _LANDING and submission.command.id in self.completed
        if record["op"] in _FOR_THE_HOLDER and not lands_late:
            command = submission.command
            assert self.holders.get(command.id) == (record["actor"], actor and actor.incarnation), "not the holder"
            assert command.epoch in (None, self.epochs[command.id]), "an old epoch wrote"

    def _read_events(self, events):
        held_before = dict(self.holders)
        notices = [e for e in events if e["type"] == "message_sent" and e["from"] == "nightcrew"]
        for event in events:
            self.reached[event["type"]] += 1
            self._fold(event, notices)
        for event in events:
            if event["type"] in ("agent_died", "agent_left", "agent_joined"):
                self._check_departure(event, held_before, notices)

    def _fold(self, event, notices):
        kind, name, task = event["type"], event.get("name"), event.get("task")
        self._fold_queues(kind, event)
        if kind == "agent_renamed":
            self._rename(name, event["to"])
        if kind == "team_restored":
            assert all(incarnation is None for _, incarnation in self.holders.values()), "a claim outlived a restore"
            self.sessions = dict.fromkeys(self.sessions)
        if kind == "agent_joined":
            self.aliases.pop(name, None)
            self.sessions[name] = event["incarnation"]
            self.workers = self.workers | {name} if "works_in" in event else self.workers - {name}
        if kind in ("agent_joined", "agent_revived"):
            self.gone.discard(name)
        elif kind in ("agent_died", "agent_left"):
            self.gone.add(name)
        elif kind == "task_added":
            self.creators[task] = event["by"]
        elif kind == "task_noted":
            self.notes[task].append(event["text"])
        elif kind == "task_claimed":
            assert task not in self.holders, "a task has two holders"
            assert event["epoch"] == self.epochs[task] + 1, "a claim did not raise the epoch"
            self.holders[task], self.epochs[task] = (name, self.sessions.get(name)), event["epoch"]
        elif kind in _CLAIM_ENDS:
            self.holders.pop(task, None)
        self._fold_late_answers(kind, event)
        self._fold_landings(kind, event)
        self._fold_leases(kind, event)
        self._fold_mail(kind, event, notices)

    def _fold_late_answers(self, kind, event):
        task = event.get("task")
        if kind == "assumption_answered" and event.get("differs"):
            self.late_answers.add((task, event["key"]))
        elif kind == "assumption_revised":
            assert (task, event["key"]) in self.late_answers, "an answer was revised twice, or for nothing"
            self.late_answers.remove((task, event["key"]))

    def _fold_queues(self, kind, event):
        task = event.get("task")
        ends_a_claim = kind in _CLAIM_ENDS and task in self.holders
        if kind == "queue_joined":
            assert task not in self.queued, "a task is in two queues"
            self.queued[task], self.passed[task] = (event["repo"], event["base"]), None
        elif kind == "queue_stage_reached":
            self.passed[task] = event["commit"] if event["stage"] == "passed" else None
        elif kind in ("queue_left", "task_reopened") or ends_a_claim:
            self.queued.pop(task, None)
            self.reached["lapsed from a queue"] += event.get("lapsed", False)
        elif kind == "landing_settled" and event["landed"]:
            self.queued.pop(task, None)

    def _queue(self, line):
        return [task for task, its_line in self.queued.items() if its_line == line]

    def _fold_landings(self, kind, event):
        task = event.get("task")
        if kind == "landing_turn_taken":
            line = (event["repo"], event["base"])
            assert line not in self.turns, "two tasks have one landing turn"
            assert not self._queue(line), "a task took the turn from a queue"
            self.turns[line] = task
        elif kind == "landing_turn_ended" or kind in _CLAIM_ENDS:
            self.turns = {line: id for line, id in self.turns.items() if id != task}
        elif kind == "landing_logged":
            line = (event["landing"]["repo"], event["landing"]["base"])
            if line in self.turns:
                assert self.turns[line] == task, "a task landed out of turn"
            else:
                assert self._queue(line)[:1] == [task], "a task landed from behind another"
                assert self.passed[task] == event["landing"]["commit"], "a commit landed that had not passed"
                self.reached["logged from a queue"] += 1
            assert line not in self.unsettled, "two landings are unsettled on one line"
            assert all(id != task for id, _ in self.unsettled.values()), "a task has two landings"
            self.unsettled[line] = (task, event["landing"]["commit"])
        elif kind == "landing_settled":
            (line,) = (line for line, landing in self.unsettled.items() if landing == (task, event["commit"]))
            del self.unsettled[line]
            self.reached[f"landed {event['landed']}"] += 1
            self.reached["settled with no holder"] += task not in self.holders
        if kind in ("task_completed", "task_failed", "task_cancelled"):
            assert all(id != task for id, _ in self.unsettled.values()), "a task ended with its landing unsettled"
        if kind in ("task_completed", "task_claimed"):
            assert task not in self.completed, "a task was completed twice, or worked on afterwards"
        if kind == "task_completed":
            self.completed.add(task)
        elif kind == "task_reopened":
            self.completed.remove(task)

    def _rename(self, old, new):
        def renamed(name):
            return new if name == old else name

        assert all(holder != new for holder, _ in self.holders.values()), "a claim passed to another session"
        self.sessions[new], self.sessions[old] = self.sessions[old], None
        self.gone.discard(new)
        self.workers = {renamed(name) for name in self.workers - {new}}
        self.aliases = {name: renamed(now) for name, now in self.aliases.items() if name != new} | {old: new}
        self.holders = {task: (renamed(name), session) for task, (name, session) in self.holders.items()}
        self.creators = {task: renamed(name) for task, name in self.creators.items()}
        self.unread[new] |= self.unread.pop(old, set())
        self.untold[new] |= self.untold.pop(old, {})
        for grant in self.leases.values():
            grant["holder"] = renamed(grant["holder"])

    def _fold_leases(self, kind, event):
        if grant := event.get("lease"):
            self.leases[grant["id"]] = grant
        elif kind == "lease_narrowed":
            grant = self.leases[event["id"]]
            grant["patterns"] = [pattern for pattern in grant["patterns"] if pattern not in event["dropped"]]
        elif kind == "leases_ended":
            self.reached[f"lease {event['why']}"] += 1
            for id in event["ids"]:
                del self.leases[id]

    def _fold_mail(self, kind, event, notices):
        name = event.get("name")
        if kind == "message_sent" and event.get("kind") != "native":
            for to in event["to"] + event.get("cc", []):
                assert event["id"] not in self.unread[to], "two messages have one id"
                self.unread[to].add(event["id"])
                if "kind" not in event and to not in (event["from"], *event.get("known_dead", ())):
                    self.untold[to][event["id"]] = event["from"]
        elif kind in ("mail_read", "mail_acked", "mail_withdrawn"):
            for id in event.get("ids") or [event["id"]]:
                assert kind == "mail_acked" or id in self.unread[name], "mail was read twice"
                self.unread[name].discard(id)
                self.untold[name].pop(id, None)
        elif kind == "senders_told":
            told = [to for notice in notices if "mail unread" in notice["subject"] for to in notice["to"]]
            senders = {self.aliases.get(sender, sender) for sender in self.untold.pop(name, {}).values()}
            assert sorted(told) == sorted(senders - {name}), "senders were not told once each"

    def _check_departure(self, event, held_before, notices):
        name, died = event["name"], event["type"] == "agent_died"
        assert all(holder != name for holder, _ in self.holders.values()), "a claim outlived its session"
        assert all(grant["holder"] != name for grant in self.leases.values()), "a lease outlived its session"
        assert not (died and self.untold[name]), "a sender was not told of a death"
        for task, (holder, _) in held_before.items():
            if holder == name and self.creators[task] != name:
                self.reached[f"{event['type']} with a claim"] += 1
                told = [notice["to"] for notice in notices if f"holding {task} " in notice["body"]]
                has_an_inbox = self.creators[task] not in (ADA.name, "nightcrew")
                assert told == ([[self.creators[task]]] if has_an_inbox else []), "the creator was not told once"

    def _check_leases(self):
        for grant in self.leases.values():
            if "task" in grant:
                assert self.holders.get(grant["task"], [None])[0] == grant["holder"], "a lease outlived its claim"
        for a, b in combinations(self.leases.values(), 2):
            if a["holder"] != b["holder"] and not (a.get("shared") and b.get("shared")):
                assert not any(COVERS[p] & COVERS[q] for p in a["patterns"] for q in b["patterns"]), "a file has two"

    def check_state(self, state):
        """The core's state says what the log says."""
        tasks = state.board.tasks.values()
        assert {t.id: t.holder for t in tasks if t.holder} == {id: held[0] for id, held in self.holders.items()}
        assert {t.id for t in tasks if t.title_author.is_person} == self.owners_titles
        notes = [note for task in tasks for note in task.notes if note.by != ADA.name]  # It depends on who vouches.
        assert all(note.from_person == (note.by in self.people) for note in notes)
        assert state.landing_turns == self.turns
        queues = {line: self._queue(line) for line in self.queued.values()}
        assert {line: list(queue.entries) for line, queue in state.queues.items()} == queues
        assert {line: (it.task, it.commit) for line, it in state.landings.items()} == self.unsettled
        assert {t.id for t in tasks if t.landing} == {id for id, _ in self.unsettled.values()}
        assert all([note.text for note in task.notes] == self.notes[task.id] for task in tasks if not task.stub)
        assert {id: list(lease.grant.patterns) for id, lease in state.leases.live.items()} == {
            id: grant["patterns"] for id, grant in self.leases.items()
        }
        assert all(set(member.unread) == self.unread[name] for name, member in state.members.items())
