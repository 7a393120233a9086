"""Runs one command, and sees that nothing which it started outlives it, or outlives whoever asked for it.

Usage: python -P -m nightcrew_agents._warden LIFELINE COMMAND...

LIFELINE is a pipe whose other end only the asker holds, so it closes however the asker ends, SIGKILL included. On
Linux the warden adopts the command's orphans, which makes its own descendants exactly the processes to end.
"""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 3.0
# A command inside may have been the one that found these missing, and they serve the whole machine.
_SHARED = ("nightcrew_agents._adapter", "nightcrew._hub.supervisor")


def _descendants(parent: psutil.Process) -> list[psutil.Process]:
    found = []
    with contextlib.suppress(psutil.Error):
        for child in parent.children():
            with contextlib.suppress(psutil.Error):
                if child.status() != psutil.STATUS_ZOMBIE and child.cmdline()[1:] not in (
                    ["-P", "-m", m] for m in _SHARED
                ):
                    found += [child, *_descendants(child)]
    return found


def _end_all(known: list[psutil.Process]) -> None:
    """SIGTERM first, so that a CLI can report and run its hooks; then SIGKILL until none is left."""
    for number in (signal.SIGTERM, *[signal.SIGKILL] * 5):
        left = list({*_descendants(psutil.Process()), *(process for process in known if process.is_running())})
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
                process.send_signal(signal.SIGCONT)
        if not left:
            return
        known = psutil.wait_procs(left, timeout=_GRACE_S if number == signal.SIGTERM else 0.5)[1]


def main(lifeline: int, argv: list[str]) -> int:
    adopts = sys.platform == "linux" and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        command = subprocess.Popen(argv, start_new_session=True)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return 127
    known: list[psutil.Process] = []
    while command.poll() is None:
        ready = select.select([lifeline, woken], [], [], None if adopts else 1.0)[0]
        if lifeline in ready or (ready and signal.SIGTERM in os.read(woken, 100)):
            break
        if not adopts:  # Orphans will leave this tree, so they are noted while they are still in it.
            known = list({*_descendants(psutil.Process()), *(process for process in known if process.is_running())})
    status = command.returncode
    _end_all(known)
    return 128 + signal.SIGTERM if status is None else status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
