"""A worker that is a service. Its manager would restart it every few seconds, so it rests and never exits on a fault.

A `Shift` that has joined its team rests as a member. The loop here is for faults that keep it from being one.
"""

import asyncio
import contextlib
import os
import time
import traceback
from collections.abc import Callable

from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.times import roughly
from nightcrew_agents._secrets.known import KnownSecrets
from nightcrew_agents._worker.options import Options
from nightcrew_agents._worker.service_variables import environment, read_private_variables
from nightcrew_agents._worker.shift import VARIABLES_CHANGED, Summary, work_shift
from nightcrew_agents._worker.stamps import stamps_of

_FIRST_PAUSE_S, _PAUSE_S_MAX = 5.0, 1800.0
_PAUSE_WITHOUT_HUB_S_MAX = 60.0


def work_as_service(home: Home, options: Options, write_log: Callable[[str], None]) -> Summary:
    """Returns only when the worker is told to stop."""
    options = options._replace(is_service=True)
    pause_s = _FIRST_PAUSE_S
    while True:
        began, stamps = time.monotonic(), stamps_of([home.service_variables_file])
        try:
            with environment({**os.environ, **read_private_variables(home)}):
                summary = asyncio.run(work_shift(home, options, write_log))
            if summary.stopped_because != VARIABLES_CHANGED:
                return summary
            continue
        except Refused as refusal:
            why = f"{refusal.message} {refusal.hint}"
        except Unreachable as outage:
            why = f"{outage.message} {outage.hint}"
            pause_s = min(pause_s, _PAUSE_WITHOUT_HUB_S_MAX)
        except Exception:
            why = traceback.format_exc()
        if time.monotonic() - began > _PAUSE_S_MAX:  # The shift had been going well.
            pause_s = _FIRST_PAUSE_S
        with contextlib.suppress(OSError):
            write_log(f"{KnownSecrets(home, os.environ).mask(why)}\nResting for {roughly(pause_s * 1000)}.")
        resting_until = time.monotonic() + pause_s
        while time.monotonic() < resting_until and stamps == stamps_of([home.service_variables_file]):
            time.sleep(1)
        pause_s = min(pause_s * 2, _PAUSE_S_MAX)
