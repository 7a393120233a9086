"""Whether the hub's time agrees with the clock of its machine."""

import asyncio
from collections.abc import Iterator

from nightcrew._host.home import Home
from nightcrew._protocol import clocks, limits, names
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import format_duration, roughly
from nightcrew._transport.link import Link
from nightcrew_agents._setup.doctor.finding import CheckContext, Finding

_TIMEOUT_S = 3.0


async def _ask(home: Home) -> clocks.HubTime:
    link = Link(home)
    try:
        return await link.call(names.DEFAULT_TEAM, clocks.ShowHubTime(), patience_s=_TIMEOUT_S)
    finally:
        await link.close()


def hub_time(context: CheckContext) -> Iterator[Finding]:
    if not context.hub_answers:
        return
    try:
        found = asyncio.run(_ask(context.home))
    except Refused as refusal:
        if refusal.code == "unsupported":  # The check of the release says that the hub is older.
            return
        raise
    if found.ahead_ms > limits.CLOCK_AHEAD_MS_MAX:
        yield Finding("clock", "fail", found.describe_lead(), clocks.HOW_TO_RESET)
    elif found.ahead_ms < -limits.CLOCK_AHEAD_MS_MAX:
        message = f"The clock of the hub's machine has just jumped {roughly(-found.ahead_ms)} ahead."
        wait = format_duration(limits.CLOCK_JUMP_LASTS_MS)
        yield Finding("clock", "warn", message, f"If that is wrong, correct it now. The hub follows it after {wait}.")
    else:
        yield Finding("clock", "ok", "The hub's time agrees with its machine's clock.")
