import pytest

from nightcrew_agents._bench.measures import MEASURES
from nightcrew_agents._bench.rows import Samples, latency_row, rate_row


def test_the_quick_bench_gives_every_row(machine):
    rows = machine.json("bench", "--quick", env={"NIGHTCREW_AGENT": "me", "NIGHTCREW_TEAM": "real"}, timeout=170)
    measures = {row["measure"] for row in rows}
    assert len(measures) == len(MEASURES)
    assert measures >= {
        "one client's send, p50",
        "one client's claim, p50",
        "20 clients' sends",
        "cold `nightcrew send`, p50",
    }
    for row in rows:
        assert row["value"] > 0
        assert row["ratio"] == pytest.approx(row["value"] / row["baseline_value"])
    assert not machine.home.root.exists()


def test_a_target_is_judged_by_medians_and_in_its_own_direction():
    twice = Samples([1, 2, 90], [1, 1, 1])
    assert [latency_row("", "", twice, at_most=limit).met for limit in (1.9, 2)] == [False, True]
    assert [rate_row("", "", twice, at_least=limit).met for limit in (2, 2.1)] == [True, False]
