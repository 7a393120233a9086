"""The checker can fail: a history of each bad kind gives that finding and no other."""

import pytest

from tests.faults.checker import check, late_attempts
from tests.faults.history import Call, Fault
from tests.faults.report import markdown, passed, summarize


class History:
    """Each write takes a second, and follows the one before."""

    def __init__(self):
        self.calls, self.log, self.faults = [], [], []

    def store(self, id, *events):
        self.log.append({"commands": [{"id": id, "events": list(events)}]})

    def write(self, agent, event, *, told="ok", stored=None, **fields):
        now, id = 2.0 * len(self.calls), f"r{len(self.calls)}"
        self.calls.append(Call(id, agent, "op", "ash", now, now + 1, told, event if told == "ok" else None, **fields))
        if told == "ok" if stored is None else stored:
            self.store(id, event)
        return self.calls[-1]

    def send(self, body="hello", **options):
        return self.write("ann", {"type": "message_sent", "id": "M1", "body": body}, **options)

    def claim(self, agent, epoch, **options):
        event = {"type": "task_claimed", "task": "T1", "name": agent, "epoch": epoch}
        return self.write(agent, event, got=f"T1#{epoch}", **options)

    def done(self, agent, epoch, **options):
        event = {"type": "task_completed", "task": "T1", "name": agent}
        return self.write(agent, event, under=f"T1#{epoch}", **options)

    def reclaim(self, agent):
        self.store(f"sweep{len(self.log)}", {"type": "task_reclaimed", "task": "T1", "name": agent})

    def lease(self, agent, id, path="a.py", **options):
        event = {"type": "lease_taken", "lease": {"id": id, "holder": agent, "patterns": [path]}}
        return self.write(agent, event, got=f"{path}#{id}", **options)

    def release(self, agent, id, **options):
        event = {"type": "leases_ended", "ids": [id], "name": agent, "why": "released"}
        return self.write(agent, event, under=f"a.py#{id}", **options)

    def expire(self, agent, id):
        self.store(f"sweep{len(self.log)}", {"type": "leases_ended", "ids": [id], "name": agent, "why": "expired"})

    def found(self):
        verdict = check(self.calls, self.log, self.faults)
        return {name: len(lines) for name, lines in verdict._asdict().items() if lines}


@pytest.fixture
def h():
    return History()


def test_a_clean_history_with_refused_late_writes_and_unknown_outcomes(h):
    h.send()
    h.send("stored, but never answered", told="unknown", stored=True)
    h.send("neither", told="unknown")
    h.claim("ann", 1)
    h.lease("ann", "L1")
    h.lease("bob", "L2", "b.py")
    h.reclaim("ann")
    h.expire("ann", "L1")
    h.claim("bob", 2)
    h.lease("bob", "L3")
    late = [h.release("ann", "L1", told="not_holder"), h.done("ann", 1, told="claim_lost")]
    h.release("bob", "L3")
    h.done("bob", 2)
    assert h.found() == {}
    assert late_attempts(h.calls, h.log) == late


def test_an_acknowledged_write_that_is_not_in_the_log(h):
    h.send(stored=False)
    assert h.found() == {"lost": 1}


def test_a_write_that_was_lost_and_then_decided_differently(h):
    h.store(h.send(stored=False).id, {"type": "message_sent", "id": "M2", "body": "hello"})
    assert h.found() == {"lost": 1}


def test_one_request_stored_twice(h):
    call = h.claim("ann", 1)
    h.store(call.id, call.effect | {"task": "T2"})
    assert h.found() == {"doubled": 1}


def test_one_text_stored_under_two_request_ids(h):
    h.store("another", h.send().effect)
    assert h.found() == {"doubled": 1}


def test_a_claim_on_a_held_task(h):
    h.claim("ann", 1)
    h.claim("bob", 2)
    assert h.found() == {"two_holders": 1}


def test_a_lease_on_a_leased_file(h):
    h.lease("ann", "L1")
    h.lease("bob", "L2")
    assert h.found() == {"two_holders": 1}


def test_one_claim_told_to_two_agents_of_whom_the_log_knows_one(h):
    h.claim("ann", 1)
    h.claim("bob", 1, stored=False)
    assert h.found() == {"two_holders": 1, "lost": 1}


def test_holders_that_overlapped_in_time_although_the_log_has_them_in_turn(h):
    h.lease("ann", "L1")
    h.lease("bob", "L2")
    h.release("ann", "L1")
    h.log[1], h.log[2] = h.log[2], h.log[1]
    assert h.found() == {"two_holders": 1}


def test_a_slow_answer_is_not_a_second_holder(h):
    slow = h.lease("ann", "L1")
    h.expire("ann", "L1")
    taken = h.lease("bob", "L2")
    h.release("bob", "L2")
    slow.ended = taken.ended + 0.5
    assert h.found() == {}


@pytest.mark.parametrize("told", ["ok", "unknown"])
def test_a_former_holder_completes_the_task(h, told):
    h.claim("ann", 1)
    h.reclaim("ann")
    h.done("ann", 1, told=told, stored=True)
    assert h.found() == {"late_accepted": 1}


def test_a_former_holder_completes_a_task_that_another_has_claimed(h):
    h.claim("ann", 1)
    h.reclaim("ann")
    h.claim("bob", 2)
    h.done("ann", 1)
    assert h.found() == {"late_accepted": 1, "two_holders": 1}


def test_a_write_under_an_earlier_claim_of_the_same_agent(h):
    h.claim("ann", 1)
    h.reclaim("ann")
    h.claim("ann", 2)
    h.done("ann", 1)
    assert h.found() == {"late_accepted": 1}


def test_an_expired_lease_is_released(h):
    h.lease("ann", "L1")
    h.expire("ann", "L1")
    h.release("ann", "L1")
    assert h.found() == {"late_accepted": 1}


def test_only_a_write_wholly_inside_a_loss_of_quorum_counts(h):
    before, _, after = h.send("before"), h.send("inside"), h.send("after")
    h.faults.append(Fault("stop quorum", [], 0.0, applied=before.began + 0.5, lifted=after.began + 0.5))
    assert h.found() == {"without_quorum": 1}


def test_a_refused_write_that_took_effect(h):
    h.lease("ann", "L1", told="lease_conflict", stored=True)
    assert h.found() == {"refused_but_stored": 1}


def test_a_finding_or_a_stall_fails_the_run_and_is_named(h):
    def result():
        return {"broker": "2.0.0", "replicas": 1} | summarize(h.calls, h.log, h.faults)

    h.faults.append(Fault("kill broker", ["hub"], 0.0))
    h.send()
    assert passed(result())
    h.faults[0].stall = "no coordinator runs on hub"
    assert not passed(result())
    assert "stalled after kill broker on hub, no coordinator" in markdown([result()])
    h.faults[0].stall, h.log = None, []
    assert not passed(result())
    assert "lost: r0" in markdown([result()])
