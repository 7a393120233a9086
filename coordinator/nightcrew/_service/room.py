"""Refusing writes while the hub's disk still has room for what keeps it running.

At the very last byte the broker can no longer renew the term, and then not even reads would be answered. Other
programs fill disks too, so a file of ballast is kept, and given up when room runs short.
"""

import contextlib
import logging
import os
import shutil
import time
from pathlib import Path

from nightcrew._protocol import limits
from nightcrew._protocol.refusals import Refused

_LOOK_EVERY_S = 0.05
_log = logging.getLogger(__name__)


class Room:
    def __init__(self, folder: Path) -> None:
        self._folder, self._ballast = folder, folder / "ballast"
        self._looked_at = -_LOOK_EVERY_S
        self._lack: Refused | None = None

    def lack(self) -> Refused | None:
        """The refusal for a write, if there is too little room for one."""
        if time.monotonic() - self._looked_at >= _LOOK_EVERY_S:
            self._looked_at = time.monotonic()
            with contextlib.suppress(OSError):
                self._look()
        return self._lack

    def _look(self) -> None:
        free, was_short = shutil.disk_usage(self._folder).free, self._lack is not None
        self._lack = None
        if free < limits.DISK_FREE_BYTES_MIN:
            self._lack = Refused(
                "storage_full",
                f"The hub's disk is full: {self._folder} has {free // limits.KB:,} KB free, and writes stop below "
                f"{limits.DISK_FREE_BYTES_MIN // limits.KB:,} KB. Nothing has been lost, and reading still works.",
                "Free some disk space on the hub's machine, and try again. It needs no restart.",
            )
            self._ballast.unlink(missing_ok=True)
        elif free > 2 * limits.DISK_FREE_BYTES_MIN and not self._ballast.exists():
            self._ballast.write_bytes(os.urandom(limits.DISK_FREE_BYTES_MIN // 8))  # Zeros could be compressed away.
        if was_short != (self._lack is not None):
            _log.warning("%s", self._lack or "The disk has room again.")
