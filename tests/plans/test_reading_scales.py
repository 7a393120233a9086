"""Reading a plan is linear in its size. Function calls are counted, since time depends on the machine."""

import cProfile
import json
import pstats

import pytest

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.registry import read


def lines(template, count, start=1):
    return "".join(template.format(n=n, before=max(n - 1, 1)) + "\n" for n in range(start, start + count))


def issue(n, *edges):
    dependencies = [{"depends_on_id": f"b-{other}", "type": kind} for other, kind in edges]
    return json.dumps({"id": f"b-{n}", "title": "Do", "issue_type": "task", "dependencies": dependencies}) + "\n"


def two_phases(count, remark=""):
    first, second = (lines("- [ ] T{n:05} [P] Do", count // 2, start) for start in (1, count // 2 + 1))
    return f"## Phase 1\n{first}## Phase 2\n{remark}\n{second}"


PLANS = {
    "checklist.md": lambda count: lines("- [ ] Edit `src/m{n}.py`", count),
    "indented.md": lambda count: lines("      - [ ] Do {n}", count),
    "numbered.md": lambda count: lines("{n}. Do (depends on step {before})", count),
    "headings.md": lambda count: lines("## Step {n}: Do\nText.", count),
    "lines.md": lambda count: lines("Step {n}: Do", count),
    "fields.md": lambda count: lines("### A-{n}: Do {n}\nDepends on: Do {before}", count),
    "phases.md": lambda count: lines("## Phase {n}\n1. Do\n2. Do, after step 1", count // 2),
    "wide.md": two_phases,
    "wide-and-stated.md": lambda count: two_phases(count, "Depends on: Phase 1"),
    "optional.md": lambda count: lines("- [ ] {n}. Do\n  - [ ]* {n}.1 Test", count // 2),
    "table.md": lambda count: "| # | Task | After |\n|-|-|-|\n" + lines("| {n} | Do | {before} |", count),
    "waves.md": lambda count: (
        lines("- [ ] {n}. Do", count)
        + f"```\n{json.dumps({'waves': [list(range(start, count + 1, 2)) for start in (1, 2)]})}\n```"
    ),
    "tasks.json": lambda count: json.dumps(
        {"tasks": [{"id": 1, "title": "All", "subtasks": [{"id": n, "title": "Do"} for n in range(count)]}]}
    ),
    "issues.jsonl": lambda count: (
        issue(0) + "".join(issue(n + 1, (0, "parent-child"), (n, "blocks")) for n in range(count))
    ),
    "claude.json": lambda count: json.dumps([{"id": n, "subject": "Do", "blocks": [0]} for n in range(count)]),
    "own.toml": lambda count: lines('[[task]]\nid = "{n}"\ntitle = "Do"', count),
}


@pytest.mark.parametrize("name", PLANS)
def test_four_times_the_tasks_take_four_times_the_calls_and_edges(tmp_path, name):
    path = tmp_path / name
    calls = []
    for count in (100, 100, 400):  # The first compiles the patterns.
        path.write_text(PLANS[name](count))
        with cProfile.Profile() as profile:
            [listing] = read(path, name)
        calls.append(pstats.Stats(profile).total_calls)
        assert len(listing.items) >= count
        assert sum(len(item.after) + len(item.follows) for item in listing.items) <= 3 * count
    assert calls[2] < 4.5 * calls[1]


@pytest.mark.parametrize("filler", ["a", "[", "`", "1", "src/a.py "])
def test_a_huge_line_is_refused_in_a_task_and_harmless_outside_one(folder, filler):
    line = filler * (500_000 // len(filler))
    in_json = json.dumps({"tasks": [{"id": 1, "title": f"Do {line}"}]})
    for name, plan in (("a.md", f"- [ ] Do {line}"), ("b.md", f"- [ ] Do\n\n  See {line}"), ("c.json", in_json)):
        with pytest.raises(Refused, match="over the limit of 384 KB") as refusal:
            folder.draft(folder.write(name, plan))
        assert refusal.value.message.startswith(name)
    plan = f"# Oven\n\nSee {line}\n\n<!-- {line} -->\n\n- [ ] Add src/oven.py"
    assert folder.lines(folder.write("d.md", plan)) == ["item-1 | src/oven.py"]


def test_a_title_too_long_to_take_apart_keeps_its_end(folder):
    plan = f"- [ ] T1 Bake\n- [ ] T2 Add {'more ' * 2000}to src/oven.py (depends on T1)"
    assert folder.lines(folder.write("plan.md", plan)) == ["T1", "T2 | after T1 | src/oven.py"]
