"""Tries that are held up, lost and repeated, while coordinators change, from a seed and with no broker."""

from random import Random

import pytest

from nightcrew._core.engine.decision import Caller
from nightcrew._core.engine.ledger import Submission
from nightcrew._protocol import commands as c
from nightcrew._service.late_tries import LateTries


class Hub:
    """Stands in for the store of marks, and for the clock."""

    def __init__(self):
        self.now, self.marks, self.writes = 1_800_000_000_000, [], 0

    async def load(self):
        return self.marks

    async def change(self, changed):
        self.marks, self.writes = changed(self.marks), self.writes + 1
        return self.marks

    async def next_coordinator(self):
        late_tries = LateTries(self, lambda: self.now)
        await late_tries.inherit()
        return late_tries


def a_try(id, uptime_ms, host="desk"):
    return Submission(id, 0, Caller(host, "pat"), c.ClaimTask(), "nonce", tried_at=uptime_ms * 1000)


@pytest.mark.parametrize("seed", range(10))
async def test_no_try_is_run_after_a_later_one_was_refused(seed):
    random, hub = Random(seed), Hub()
    booted_at = {host: hub.now - random.randrange(1, 10**9) for host in ("desk", "laptop")}
    coordinator, on_their_way, refused, dropped = await hub.next_coordinator(), [], {}, 0
    for step in range(1500):
        hub.now += random.choice([1, 1, 20, 900])
        host = random.choice(list(booted_at))
        sent = a_try(f"{host}{step // 10}", hub.now - booted_at[host], host)
        on_their_way.append((hub.now + random.choice([0, 0, 0, 3000, 100_000]), sent))
        if random.random() < 0.02:
            coordinator = await hub.next_coordinator()
        arrived = [each for at, each in on_their_way if at <= hub.now]
        on_their_way = [(at, each) for at, each in on_their_way if at > hub.now]
        for each in arrived:
            if each in coordinator:
                dropped += 1
                continue
            assert each.tried_at > refused.get(each.id, 0)
            if random.random() < 0.3:
                await coordinator.save_refusal(each)
                refused[each.id] = each.tried_at
    assert 100 < dropped < 1000
    assert len(hub.marks) == len({(mark.by, mark.host) for mark in hub.marks}) < 30


async def test_a_hosts_refusals_cost_one_write_a_second_and_hold_its_next_tries_up_no_longer():
    hub = Hub()
    first = await hub.next_coordinator()
    for ms in range(1, 3000):
        await first.save_refusal(a_try(f"r{ms}", ms))
    assert hub.writes == 3 and a_try("other", 2999) not in first
    second = await hub.next_coordinator()
    assert a_try("other", 2999) in second
    assert a_try("other", 4000) not in second and a_try("other", 2999, "laptop") not in second


async def test_a_host_that_has_booted_again_is_not_shut_out():
    hub = Hub()
    await (await hub.next_coordinator()).save_refusal(a_try("before", 300_000))
    coordinator = await hub.next_coordinator()
    for uptime_ms in range(1000, 400_000, 1000):
        hub.now += 1000
        assert a_try("after", uptime_ms) not in coordinator


async def test_two_coordinators_at_once_each_inherit_the_others_refusals_and_are_not_held_up_by_their_own():
    hub = Hub()
    first, second = await hub.next_coordinator(), await hub.next_coordinator()
    await first.save_refusal(a_try("by the first", 100))
    await first.inherit()
    assert a_try("new", 200) not in first
    await second.save_refusal(a_try("by the second", 200))
    await second.save_refusal(a_try("later", 5000, "laptop"))
    await first.inherit()
    await second.inherit()
    assert a_try("by the second", 200) in first and a_try("by the first", 100) in second
