"""Asking whether the hub's time is right, and setting it back when its logs have run ahead."""

from msgspec import Struct

from nightcrew._protocol.times import instant, roughly
from nightcrew._protocol.wire import Command, InstantMs

HOW_TO_RESET = "If that clock is right, run `nightcrew doctor --reset-clock`. If it is wrong, correct it."


class HubTime(Struct):
    wall: InstantMs  # by the clock of the hub's machine
    ahead_ms: int  # how far the latest of the logs' times is ahead of that; negative if it is behind

    def describe_lead(self) -> str:
        return (
            f"The hub's time is {roughly(self.ahead_ms)} ahead of its machine's clock, "
            f"which says {instant(self.wall):%Y-%m-%d %H:%M} UTC. So tasks and schedules may start early."
        )


class ShowHubTime(Command[HubTime]):
    for_hub = True


class ResetClock(Command[HubTime]):
    """Take the clock of the hub's machine to be right. Answers with how things stood. It is safe to repeat."""

    for_hub = True


class SetClockBack(Command[None]):
    """Part of a reset, for one team's log."""

    topic = "roster"
    to: InstantMs


class SetHubClockBack(Command[None]):
    """Part of a reset, for the hub's own log."""

    topic, for_hub = "teams", True
    to: InstantMs
