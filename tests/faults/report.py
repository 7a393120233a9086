"""A run's figures, and tables of several runs. `python -m tests.faults.report RESULT.json ...` prints those again."""

import json
import sys
from bisect import bisect_right
from collections import Counter
from pathlib import Path

from tests.faults import checker

_SAFETY_COLUMNS = {
    "lost": "Lost",
    "doubled": "Doubled",
    "two_holders": "Two holders",
    "late_accepted": "Late writes accepted",
}
_CLOCK_ERROR_S_MAX = 5


def summarize(calls, log, faults):
    """A call's delay and errors are put down to the last fault that began before it ended."""
    verdict = checker.check(calls, log, faults)._asdict()
    starts = [fault.began for fault in faults]
    kinds = {
        kind: {"faults": count, "longest_delay_s": 0.0, "errors": Counter(), "errors_on_target": Counter()}
        for kind, count in sorted(Counter(fault.kind for fault in faults).items())
    }
    for call in calls:
        fault = faults[max(0, bisect_right(starts, call.ended) - 1)]
        figures = kinds[fault.kind]
        on_target = call.host in fault.hosts
        figures["errors_on_target" if on_target else "errors"].update(code for _, code in call.errors)
        if not on_target:
            figures["longest_delay_s"] = max(figures["longest_delay_s"], round(call.ended - call.began, 1))
    return {
        "faults": len(faults),
        "operations": len(calls),
        "acknowledged": sum(bool(call.effect) for call in calls),
        "outcome": Counter(call.outcome for call in calls),
        "all_stale_reads": sum(call.after_a_stale_read for call in calls),
        "late_attempts": len(checker.late_attempts(calls, log)),
        "begun_without_quorum": len(checker.begun_without_quorum(calls, faults)),
        "counts": {name: len(found) for name, found in verdict.items()},
        "findings": {name: found[:20] for name, found in verdict.items() if found},
        "stalls": [f"after {fault.kind} on {' '.join(fault.hosts)}, {fault.stall}" for fault in faults if fault.stall],
        "unserved": [f"{fault.kind} on {' '.join(fault.hosts)}" for fault in faults if fault.unserved],
        "unnoticed": [f"{fault.kind} on {' '.join(fault.hosts)}" for fault in faults if fault.unnoticed],
        "takeovers_s": sorted(round(fault.takeover_s, 2) for fault in faults if fault.takeover_s is not None),
        "slowest_recovery_s": round(max(fault.recovered - fault.lifted for fault in faults), 1),
        "kinds": kinds,
    }


def clock_error_s(calls, log, wall_at_zero_s):
    """How far, at worst, the time that the log gives a write lies outside the time in which it was made."""
    logged = {record["id"]: entry["at"] / 1000 - wall_at_zero_s for entry in log for record in entry["commands"]}
    outside = (max(call.began - at, at - call.ended) for call in calls if call.effect and (at := logged.get(call.id)))
    return round(max([0, *outside]), 1)


def passed(result):
    safe = not any(result["counts"].values()) and result.get("clock_error_s", 0) < _CLOCK_ERROR_S_MAX
    safe = safe and not result["unnoticed"]
    # Two brokers that cannot hear each other keep deposing one another, by way of the third.
    return safe and not result["stalls"] and all(fault.startswith("split link") for fault in result["unserved"])


def line(fault):
    """One fault, as a run prints it."""
    spans = f"for {fault.lifted - fault.applied:.1f} s, whole {fault.recovered - fault.lifted:.1f} s later"
    text = f"{fault.kind} on {' '.join(fault.hosts)} {spans}"
    if fault.unserved:
        text += ", NOT RIDDEN OUT"
    if fault.unnoticed:
        text += ", NOT KEPT OR NOT REPAIRED"
    if fault.stall:
        text += f", STALLED: {fault.stall}"
    return text


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(f'{c:,}' if isinstance(c, int) else c for c in line)} |" for line in lines)


def _name(result):
    return f"{result['broker']} R{result['replicas']}"


def _errors(result, whose):
    total = sum((Counter(figures[whose]) for figures in result["kinds"].values()), Counter())
    return ", ".join(f"{count} `{code}`" for code, count in total.items()) or "0"


def _delay(figures):
    if figures is None:
        return ""
    errors = sum(figures["errors"].values())
    return f"{figures['longest_delay_s']} s ({figures['faults']})" + (f", {errors} errors" if errors else "")


def markdown(results):
    safety = table(
        ["Run", "Faults", "Operations", "Acknowledged", *_SAFETY_COLUMNS.values(), "Late writes tried"],
        [
            [
                _name(r),
                r["faults"],
                r["operations"],
                r["acknowledged"],
                *map(r["counts"].get, _SAFETY_COLUMNS),
                r["late_attempts"],
            ]
            for r in results
        ],
    )
    rows = {
        "Acknowledged with no quorum": lambda r: f"{r['counts']['without_quorum']} of {r['begun_without_quorum']}",
        "Refused, yet stored": lambda r: r["counts"]["refused_but_stored"],
        "Stale reads with no rival": lambda r: f"{r['counts']['stale_reads']} of {r['all_stale_reads']}",
        "Stalls": lambda r: len(r["stalls"]),
        "Faults not ridden out": lambda r: len(r["unserved"]),
        "Damaged files not kept, or not repaired": lambda r: len(r["unnoticed"]),
        "Slowest takeover": lambda r: f"{max(t)} s of {len(t)}" if (t := r["takeovers_s"]) else "",
        "Slowest return to full health": lambda r: f"{r['slowest_recovery_s']} s",
        "Worst error in a logged time": lambda r: f"{r.get('clock_error_s', 0)} s",
        "Errors on the faulted host": lambda r: _errors(r, "errors_on_target"),
        "Errors on other hosts": lambda r: _errors(r, "errors"),
    }
    names = [_name(result) for result in results]
    service = table(["", *names], [[title, *map(cell, results)] for title, cell in rows.items()])
    kinds = sorted({kind for result in results for kind in result["kinds"]}, key=lambda kind: kind.split()[::-1])
    delays = table(
        ["Longest delay (faults)", *names], [[kind, *(_delay(r["kinds"].get(kind)) for r in results)] for kind in kinds]
    )
    notes = [f"- {_name(r)} stalled {stall}" for r in results for stall in r["stalls"]]
    notes += [
        f"- {_name(r)}, {name}: {line}." for r in results for name in r["findings"] for line in r["findings"][name]
    ]
    return "\n\n".join(filter(None, [safety, service, delays, "\n".join(notes)]))


if __name__ == "__main__":
    print(markdown([json.loads(Path(name).read_text()) for name in sys.argv[1:]]))
