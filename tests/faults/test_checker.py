"""The checker can fail: a history of each bad kind gives that finding and no other."""

import pytest

from tests.faults.checker import check, late_attempts
from tests.faults.history import Call, Fault
from tests.faults.report import markdown, passed, summarize


class History:
    """Builds the calls and the log of a run. Each write takes a second, and follows the one before."""

    def __init__(self):
        self.calls, self.log, self.faults = [], [], []

    def store(self, id, *events):
        self.log.append({"commands": [{"id": id, "events": list(events)}]})

    def write(self, agent, event, *, outcome="ok", stored=None, **fields):
        now = 2.0 * len(self.calls)
        id = f"r{len(self.calls)}"
        effect = event if outcome == "ok" else None
        self.calls.append(Call(id, agent, "op", "ash", now, now + 1, outcome, effect, **fields))
        if stored is None:
            stored = outcome == "ok"
        if stored:
            self.store(id, event)
        return self.calls[-1]

    def send(self, body="hello", **options):
        return self.write("ann", {"type": "message_sent", "id": "M1", "body": body}, **options)

    def claim(self, agent, epoch, **options):
        event = {"type": "task_claimed", "task": "T1", "name": agent, "epoch": epoch}
        return self.write(agent, event, granted=f"T1#{epoch}", **options)

    def done(self, agent, epoch, **options):
        event = {"type": "task_completed", "task": "T1", "name": agent}
        return self.write(agent, event, gives_up=f"T1#{epoch}", **options)

    def reclaim(self, agent):
        self.store(f"sweep{len(self.log)}", {"type": "task_reclaimed", "task": "T1", "name": agent})

    def lease(self, agent, id, path="a.py", **options):
        event = {"type": "lease_taken", "lease": {"id": id, "holder": agent, "patterns": [path]}}
        return self.write(agent, event, granted=f"{path}#{id}", **options)

    def release(self, agent, id, **options):
        event = {"type": "leases_ended", "ids": [id], "name": agent, "why": "released"}
        return self.write(agent, event, gives_up=f"a.py#{id}", **options)

    def expire(self, agent, id):
        self.store(f"sweep{len(self.log)}", {"type": "leases_ended", "ids": [id], "name": agent, "why": "expired"})

    def findings(self):
        verdict = check(self.calls, self.log, self.faults)
        return {name: len(lines) for name, lines in verdict._asdict().items() if lines}


@pytest.fixture
def history():
    """An empty History."""
    return History()


def test_a_clean_history_with_refused_late_writes_and_unknown_outcomes(history):
    history.send()
    history.send("stored, but never answered", outcome="unknown", stored=True)
    history.send("neither", outcome="unknown")
    history.claim("ann", 1)
    history.lease("ann", "L1")
    history.lease("bob", "L2", "b.py")
    history.reclaim("ann")
    history.expire("ann", "L1")
    history.claim("bob", 2)
    history.lease("bob", "L3")
    late = [history.release("ann", "L1", outcome="not_holder"), history.done("ann", 1, outcome="claim_lost")]
    history.release("bob", "L3")
    history.done("bob", 2)
    assert history.findings() == {}
    assert late_attempts(history.calls, history.log) == late


def test_an_acknowledged_write_that_is_not_in_the_log(history):
    history.send(stored=False)
    assert history.findings() == {"lost": 1}


def test_a_write_that_was_lost_and_then_decided_differently(history):
    history.store(history.send(stored=False).id, {"type": "message_sent", "id": "M2", "body": "hello"})
    assert history.findings() == {"lost": 1}


def test_one_request_stored_twice(history):
    call = history.claim("ann", 1)
    history.store(call.id, call.effect | {"task": "T2"})
    assert history.findings() == {"doubled": 1}


def test_one_text_stored_under_two_request_ids(history):
    history.store("another", history.send().effect)
    assert history.findings() == {"doubled": 1}


def test_a_claim_on_a_held_task(history):
    history.claim("ann", 1)
    history.claim("bob", 2)
    assert history.findings() == {"two_holders": 1}


def test_a_lease_on_a_leased_file(history):
    history.lease("ann", "L1")
    history.lease("bob", "L2")
    assert history.findings() == {"two_holders": 1}


def test_one_claim_granted_to_two_agents_of_whom_the_log_knows_one(history):
    history.claim("ann", 1)
    history.claim("bob", 1, stored=False)
    assert history.findings() == {"two_holders": 1, "lost": 1}


def test_holders_that_overlapped_in_time_although_the_log_has_them_in_turn(history):
    history.lease("ann", "L1")
    history.lease("bob", "L2")
    history.release("ann", "L1")
    history.log[1], history.log[2] = history.log[2], history.log[1]
    assert history.findings() == {"two_holders": 1}


def test_a_slow_answer_is_not_a_second_holder(history):
    slow = history.lease("ann", "L1")
    history.expire("ann", "L1")
    taken = history.lease("bob", "L2")
    history.release("bob", "L2")
    slow.ended = taken.ended + 0.5
    assert history.findings() == {}


@pytest.mark.parametrize("outcome", ["ok", "unknown"])
def test_a_former_holder_completes_the_task(history, outcome):
    history.claim("ann", 1)
    history.reclaim("ann")
    history.done("ann", 1, outcome=outcome, stored=True)
    assert history.findings() == {"late_accepted": 1}


def test_a_former_holder_completes_a_task_that_another_has_claimed(history):
    history.claim("ann", 1)
    history.reclaim("ann")
    history.claim("bob", 2)
    history.done("ann", 1)
    assert history.findings() == {"late_accepted": 1, "two_holders": 1}


def test_a_write_under_an_earlier_claim_of_the_same_agent(history):
    history.claim("ann", 1)
    history.reclaim("ann")
    history.claim("ann", 2)
    history.done("ann", 1)
    assert history.findings() == {"late_accepted": 1}


def test_an_expired_lease_is_released(history):
    history.lease("ann", "L1")
    history.expire("ann", "L1")
    history.release("ann", "L1")
    assert history.findings() == {"late_accepted": 1}


def test_only_a_write_wholly_inside_a_loss_of_quorum_counts(history):
    before, _, after = history.send("before"), history.send("inside"), history.send("after")
    history.faults.append(Fault("stop quorum", [], 0.0, applied=before.began + 0.5, lifted=after.began + 0.5))
    assert history.findings() == {"without_quorum": 1}


def test_a_refused_write_that_took_effect(history):
    history.lease("ann", "L1", outcome="lease_conflict", stored=True)
    assert history.findings() == {"refused_but_stored": 1}
    assert not passed(summarize(history.calls, history.log, [Fault("kill coordinator", ["hub"], 0.0)]))


def test_a_stale_read_is_excused_only_beside_a_rival(history):
    first, second = history.send("a", after_a_stale_read=True), history.send("b", after_a_stale_read=True)
    history.faults.append(Fault("rival coordinator", [], first.began - 0.5, recovered=first.ended))
    history.faults.append(Fault("stop coordinator", [], second.began - 0.5, recovered=second.ended))
    assert history.findings() == {"stale_reads": 1}


def test_a_finding_or_a_stall_fails_the_run_and_is_named(history):
    def result():
        return {"broker": "2.0.0", "replicas": 1} | summarize(history.calls, history.log, history.faults)

    history.faults.append(Fault("kill broker", ["hub"], 0.0))
    history.send()
    assert passed(result())
    history.faults[0].stall = "no coordinator runs on hub"
    assert not passed(result())
    assert "stalled after kill broker on hub, no coordinator" in markdown([result()])
    history.faults[0].stall, history.log = None, []
    assert not passed(result())
    assert "lost: r0" in markdown([result()])
