"""The coordinator's time, which is the only time that decides anything."""

import time
from collections.abc import Callable

from nightcrew._protocol import limits

_STEP_MS_MAX = 2000  # A smaller change of the wall clock is followed at once.
# While the wall clock is behind what has been logged, time runs at this rate until the two meet. Standing still
# instead would keep every lease and every silent agent alive for as long.
_CATCH_UP_RATE = 0.9


def _steady_ms() -> float:
    """A clock that nobody can set, and that goes on while the machine sleeps. On macOS the monotonic one does."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)) * 1000


class Clock:
    """The wall clock, without its jumps: one is believed only when it has lasted. Read it at least once a second."""

    def __init__(self, skew_s: Callable[[], float] = lambda: 0.0) -> None:
        self._skew_s = skew_s  # so that all the coordinators of a hub keep its brokers' time
        self.believe_the_wall_clock()

    def wall(self) -> int:
        return int((time.time() + self._skew_s()) * 1000)

    def believe_the_wall_clock(self) -> None:
        self._offset = self.wall() - _steady_ms()
        self._doubted: tuple[float, float] | None = None  # the offset after a jump, and when that was first seen

    def now(self) -> int:
        """Milliseconds since 1970."""
        steady = _steady_ms()
        offset = self.wall() - steady
        if abs(offset - self._offset) <= _STEP_MS_MAX or self._has_lasted(offset, steady):
            self._offset, self._doubted = offset, None
        return round(steady + self._offset)

    def _has_lasted(self, offset: float, steady: float) -> bool:
        """Small steps do not start the wait again, or a clock that is corrected often would never be believed."""
        if self._doubted is None or abs(offset - self._doubted[0]) > limits.CLOCK_JUMP_LASTS_MS:
            self._doubted = (offset, steady)
        return steady - self._doubted[1] >= limits.CLOCK_JUMP_LASTS_MS


class LogClock:
    """The time of one log. Each log has its own, so one that holds a time in the future misleads no other."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.restart(0)

    def restart(self, logged: int) -> None:
        self._last_ms, self._read_at = float(logged), _steady_ms()

    def now(self, logged: int = 0) -> int:
        """Milliseconds since 1970. The result goes back only after `restart`, and is never before `logged`."""
        steady = _steady_ms()
        slowed_ms = self._last_ms + (steady - self._read_at) * _CATCH_UP_RATE
        self._last_ms, self._read_at = max(self._clock.now(), slowed_ms, logged), steady
        return int(self._last_ms)
