"""Entries that cannot be folded are in tests/service/test_fence.py. These cannot even be read."""

import pytest

from nightcrew._protocol import commands as c, subjects
from nightcrew._store.streams import jetstream
from tests.rigs.hub import call, refused, remove_entry, store

pytestmark = pytest.mark.slow


async def test_a_gap_or_an_entry_that_is_not_json_stops_its_own_team_alone(own_hub):
    for team in ("gap", "garbled"):
        call(own_hub, c.CreateTeam(team))
        for number in range(6):
            call(own_hub, c.AddTask(str(number)), team=team)
    async with store(own_hub) as connection:
        await connection.wait_until_up(30)
        await remove_entry(own_hub, "gap", 5)
        garbled = await jetstream(connection).publish(subjects.log("garbled", "tasks"), b"\xff{")
    own_hub.kill("coordinator")
    for team, why in (("gap", "Entry 5 is missing"), ("garbled", f"ntry {garbled.seq} ")):
        with refused("log_unreadable") as caught:
            call(own_hub, c.AddTask("More"), team=team)
        assert f"Team {team} is stopped" in caught.value.message
        assert why in caught.value.message
    assert call(own_hub, c.AddTask("Unharmed")).id == "T1"
