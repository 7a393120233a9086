"""How the time to import a plan grows with its size."""

import asyncio
import json
from time import perf_counter

from nightcrew_agents._bench.rig import Rig
from nightcrew_agents._bench.rows import Row, Samples, latency_row
from nightcrew_agents._demo.throwaway import NIGHTCREW

_PHASE = 20


def _line(number: int) -> str:
    """Each task names a file of its own by a part of its path, and shares a new one with a neighbour."""
    heading = f"\n## Phase {number // _PHASE + 1}: Kinds of order\n\n" * (number % _PHASE == 0)
    files = f"`kind_{number}/total.py`, and test it in tests/test_pair_{number // 2}.py"
    return f"{heading}- [ ] T{number + 1:04} [P] Round the total in {files}\n"


def _seconds(rig: Rig, tasks: int) -> float:
    team = rig.new_team()
    repo = rig.hub.folder / team
    rig.hub.run("git", "init", "-q", "-b", "main", str(repo))
    (repo / ".nightcrew.toml").write_text(f'team = "{team}"\nrepo = "{team}"\n')
    (repo / "tasks.md").write_text("".join(map(_line, range(tasks))))
    for number in range(tasks):
        (repo / f"src/kind_{number}").mkdir(parents=True)
        (repo / f"src/kind_{number}/total.py").touch()
    began = perf_counter()
    printed = rig.hub.run(*NIGHTCREW, "plan", "import", "tasks.md", "--json", cwd=repo)
    seconds, report = perf_counter() - began, json.loads(printed)
    assert (len(report["tasks"]), len(report["collisions"])) == (tasks, tasks // 2), "It is all there."
    return seconds


async def plan_import(rig: Rig) -> Row:
    small, large, rounds = (20, 200, 1) if rig.quick else (500, 5000, 3)
    seconds = Samples([], [])
    for _ in range(rounds):
        seconds.baseline.append(await asyncio.to_thread(_seconds, rig, small))
        seconds.subject.append(await asyncio.to_thread(_seconds, rig, large))
    return latency_row(f"import and report, {large:,} tasks", f"{small} tasks", seconds, at_most=15)
