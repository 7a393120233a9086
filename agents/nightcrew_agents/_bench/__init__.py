"""`nightcrew bench`: nightcrew's speed as ratios to baselines that are measured in the same run."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._bench.measures import MEASURES, Measure
from nightcrew_agents._bench.peers import check_peers
from nightcrew_agents._bench.rig import open_rig
from nightcrew_agents._bench.rows import NotRun, Row
from nightcrew_agents._demo.throwaway import Throwaway, throwaway_hub

__all__ = ["NotRun", "Row", "run_bench"]


def run_bench(quick: bool, only: Sequence[str], peers: Path | None, say: Callable[[str], None]) -> list[Row | NotRun]:
    measures = _chosen(only)
    if peers:
        check_peers(peers)
    with throwaway_hub(say) as hub:
        return asyncio.run(_measure_all(hub, measures, quick, peers and peers.absolute(), say))


def _chosen(words: Sequence[str]) -> list[Measure]:
    by_name = {measure.__name__.replace("_", "-"): measure for measure in MEASURES}
    for word in words:
        if not any(word in name for name in by_name):
            raise Refused("bad_usage", f"No measure is named like {word!r}.", f"They are: {', '.join(by_name)}.")
    return [measure for name, measure in by_name.items() if not words or any(word in name for word in words)]


async def _measure_all(
    hub: Throwaway, measures: list[Measure], quick: bool, peers: Path | None, say: Callable[[str], None]
) -> list[Row | NotRun]:
    rows: list[Row | NotRun] = []
    async with open_rig(hub, quick, peers) as rig:
        for number, measure in enumerate(measures, 1):
            say(f"Measuring {number} of {len(measures)}: {measure.__name__.replace('_', '-')} ...")
            result = await measure(rig)
            rows += [result] if isinstance(result, Row) else result
    return rows
