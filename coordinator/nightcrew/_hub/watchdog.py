"""Restarts a node's broker when it runs, and yet has stopped taking part.

A broker can come back with routes on which its answers never reach the streams' leaders. Its copies then fall behind
for good, and the next fault stops all writes. One that is only catching up does answer, and is left alone.
"""

import logging
import signal
import time

from nightcrew._daemon import Daemon

_PATIENCE_S = 30.0
_log = logging.getLogger("nightcrew")


class Watchdog:
    def __init__(self, broker: Daemon, node: str) -> None:
        self._broker, self._node = broker, node
        self._unheard_since: float | None = None

    def hear(self, unheard: set[str]) -> None:
        if self._node not in unheard:
            self._unheard_since = None
        elif self._unheard_since is None:
            self._unheard_since = time.monotonic()
        elif time.monotonic() - self._unheard_since >= _PATIENCE_S:
            _log.warning("The other nodes do not hear from this one's copies. Restarting its broker.")
            self._unheard_since = None
            self._broker.signal(signal.SIGTERM)  # The supervisor starts it again.
