"""A clock that jumps, sleeps or is corrected, and a log that holds a time in the future."""

import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from nightcrew._protocol import commands as c, subjects
from nightcrew._service import clock as clock_module
from nightcrew._service.clock import Clock, LogClock
from tests.rigs.doctor import doctor_finding
from tests.rigs.hub import append, call

DAY_S = 86_400


class Machine:
    """Its wall clock is `off_s` from the true time."""

    def __init__(self, monkeypatch, off_s=0):
        self.true_s, self.off_s, self.skew_s = 1_800_000_000, off_s, -off_s
        monkeypatch.setattr(clock_module, "time", SimpleNamespace(time=lambda: self.true_s + self.off_s))
        monkeypatch.setattr(clock_module, "_steady_ms", lambda: (self.true_s - 1_700_000_000) * 1000)
        self.clock = LogClock(Clock(lambda: self.skew_s))

    def errors_s(self, seconds):
        """How far the log's time is from the true time, in each of the next seconds."""
        errors = []
        for _ in range(seconds):
            self.true_s += 1
            errors.append(round(self.clock.now() / 1000 - self.true_s))
        return errors


@pytest.mark.parametrize("jump_s", [30 * DAY_S, -30 * DAY_S, 10, -10])
def test_a_short_jump_never_enters_the_time_however_often_it_comes(monkeypatch, jump_s):
    machine = Machine(monkeypatch)
    for off_s in [jump_s, 0] * 3:
        machine.off_s = off_s
        assert set(machine.errors_s(55)) == {0}


def test_a_sleep_counts_at_once(monkeypatch):
    machine = Machine(monkeypatch)
    machine.true_s += 7 * DAY_S
    assert machine.errors_s(1) == [0]


def test_a_jump_that_lasts_is_followed_and_one_back_is_caught_up_with(monkeypatch):
    machine = Machine(monkeypatch)
    machine.off_s = 100
    assert machine.errors_s(61)[-2:] == [0, 100]
    machine.off_s = 0
    errors = machine.errors_s(1100)
    assert errors[-1] == 0 and all(0 <= a - b <= 1 for a, b in pairwise(errors))


def test_a_clock_that_is_stepped_every_few_seconds_is_followed_but_not_through_a_jump(monkeypatch):
    machine = Machine(monkeypatch)
    for _ in range(40):
        machine.off_s += 3
        assert machine.off_s - machine.errors_s(20)[-1] <= 12
    machine.off_s += DAY_S
    assert max(machine.errors_s(55)) < DAY_S


def test_a_standby_whose_clock_is_off_and_is_then_corrected_keeps_the_brokers_time(monkeypatch):
    machine = Machine(monkeypatch, off_s=600)
    errors = machine.errors_s(5)
    machine.off_s = 0
    errors += machine.errors_s(3)
    machine.skew_s = 0
    assert set(errors + machine.errors_s(100)) == {0}


@pytest.mark.slow
async def test_a_log_with_a_time_in_the_future_is_reported_and_set_back(own_hub):
    week = call(own_hub, c.AddTask("Next week", start_in_ms=7000 * DAY_S))
    call(own_hub, c.CreateTeam("other"))
    events = [{"type": "task_noted", "task": week.id, "by": "pat", "text": "During the jump"}]
    record = {"id": "r1", "actor": "pat", "host": "box", "op": "note_task", "digest": "0", "events": events}
    entry = {"v": 1, "writer": "early", "at": int((time.time() + 30 * DAY_S) * 1000), "commands": [record]}
    await append(own_hub, subjects.log("default", "tasks"), entry)
    own_hub.kill("coordinator")
    call(own_hub, c.TakeLease("shop", ("a.py",), ttl_ms=60_000))
    assert call(own_hub, c.ShowTask(week.id)).ready
    assert call(own_hub, c.ShowTime(), team="other") < (time.time() + 60) * 1000
    (concern,) = call(own_hub, c.GetBrief()).needs_you.items
    assert concern.kind == "clock" and "doctor --reset-clock" in concern.hint
    assert doctor_finding(own_hub, "clock").startswith("fail: The hub's time is 29d23h ahead")

    assert "set back by 29d23h" in own_hub.run("doctor", "--reset-clock").stderr
    for _ in ("at once", "after a restart"):
        assert not call(own_hub, c.ShowTask(week.id)).ready
        assert not call(own_hub, c.GetBrief()).needs_you.items
        (lease,) = call(own_hub, c.ListLeases()).items
        assert lease.expires_at.timestamp() < time.time() + 65
        assert call(own_hub, c.AddTask("Now")).created_at.timestamp() < time.time() + 5
        own_hub.kill("coordinator")
    call(own_hub, c.ShowTime())
    assert doctor_finding(own_hub, "clock").startswith("ok")
