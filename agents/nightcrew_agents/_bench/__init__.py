"""`nightcrew bench`: nightcrew's speed as ratios to baselines that are measured in the same run."""

import asyncio
from collections.abc import Callable

from nightcrew_agents._bench.measures import MEASURES
from nightcrew_agents._bench.rig import open_rig
from nightcrew_agents._bench.rows import Row
from nightcrew_agents._demo.throwaway import Throwaway, throwaway_hub

__all__ = ["Row", "run_bench"]


def run_bench(quick: bool, say: Callable[[str], None]) -> list[Row]:
    with throwaway_hub(say) as hub:
        return asyncio.run(_measure_all(hub, quick, say))


async def _measure_all(hub: Throwaway, quick: bool, say: Callable[[str], None]) -> list[Row]:
    rows = []
    async with open_rig(hub, quick) as rig:
        for number, measure in enumerate(MEASURES, 1):
            say(f"Measuring {number} of {len(MEASURES)}: {measure.__name__.replace('_', ' ')} ...")
            rows.append(await measure(rig))
    return rows
