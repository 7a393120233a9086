"""The whole harness, briefly. `make faults` is the long run."""

import json
import subprocess
import sys

import msgspec
import pytest

from tests.faults import checker, report
from tests.faults.history import Call
from tests.rigs.network import require_namespaces
from tests.support import CHECKOUT

KINDS = ["kill broker", "stop coordinator", "rival coordinator", "deafen adapter", "damage log"]


@pytest.mark.slow
def test_a_short_seeded_run_harms_no_write_and_the_checker_would_have_seen_it(tmp_path):
    require_namespaces()
    options = ["--replicas=1", "--seed=2", "--faults=5", "--operations=200", "--rate=100", f"--out={tmp_path}/out"]
    argv = [sys.executable, "-m", "tests.faults", *options, *(f"--only={kind}" for kind in KINDS)]
    done = subprocess.run(argv, cwd=CHECKOUT, capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stdout + done.stderr
    result, history, log = (
        json.loads((tmp_path / f"out/r1/{name}.json").read_text()) for name in ("result", "history", "log")
    )
    assert set(result["kinds"]) == set(KINDS)
    assert set(result["counts"].values()) == {0}
    assert result["takeovers_s"]
    assert not report.passed(result | {"unnoticed": ["damage log on node1"]})

    calls = msgspec.convert(history["calls"], list[Call])
    claim = next(call.id for call in calls if call.op == "claim_task" and call.granted)
    at = next(at for at, entry in enumerate(log) if claim in (record["id"] for record in entry["commands"]))
    assert checker.check(calls, log[:at] + log[at + 1 :]).lost
    assert checker.check(calls, log[:at]).lost, "as when a broker cuts a damaged file short"
    assert checker.check(calls, [*log, log[at]]).doubled
