"""Run somebody else's program under a warden, and follow what it prints."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nightcrew._daemon import python_module

_LINE_BYTES_MAX = 8 << 20
_TAIL_CHARS = 6000

OnLine = Callable[[str], None]


class Ended(NamedTuple):
    status: int
    cut_short: Literal["", "timed_out", "stalled", "stopped"]
    tail: str  # the end of stderr, or of all the output if the two were merged


async def _pump(stream: asyncio.StreamReader, on_line: OnLine, heard: Callable[[], None]) -> None:
    pending = b""
    while chunk := await stream.read(1 << 16):
        heard()
        *lines, pending = (pending + chunk).split(b"\n")
        if len(pending) > _LINE_BYTES_MAX:
            lines, pending = [*lines, pending], b""
        for line in lines:
            on_line(line.decode(errors="replace"))
    if pending:
        on_line(pending.decode(errors="replace"))


async def _feed(stdin: asyncio.StreamWriter, data: bytes) -> None:
    with contextlib.suppress(OSError):  # It need not read what it is given.
        stdin.write(data)
        await stdin.drain()
    stdin.close()


async def run_child(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: dict[str, str],
    timeout_s: float,
    stdin: bytes = b"",
    on_stdout: OnLine | None = None,
    on_stderr: OnLine = lambda line: None,
    stall_s: float = float("inf"),
    stop: asyncio.Event | None = None,
    keep_open: Sequence[int] = (),
) -> Ended:
    """Without `on_stdout`, stdout counts as stderr. When this ends, by cancellation too, so has all that it started.

    The warden holds the descriptors in `keep_open` until then, so a lock among them outlasts the caller's death.
    """
    lifeline, ours = os.pipe()
    pipe, tail = asyncio.subprocess.PIPE, ""
    started = heard_at = time.monotonic()

    def heard() -> None:
        nonlocal heard_at
        heard_at = time.monotonic()

    def keep(line: str) -> None:
        nonlocal tail
        tail = f"{tail}{line[-_TAIL_CHARS:]}\n"[-_TAIL_CHARS:]
        on_stderr(line)

    with os.fdopen(ours, "wb") as held, os.fdopen(lifeline, "rb"):
        process = await asyncio.create_subprocess_exec(
            *(*python_module("nightcrew_agents._warden"), str(lifeline), *argv),
            cwd=cwd,
            env=env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe if on_stdout else asyncio.subprocess.STDOUT,
            pass_fds=[lifeline, *keep_open],
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        streams = [_pump(process.stdout, on_stdout or keep, heard), _feed(process.stdin, stdin)]
        streams += [_pump(process.stderr, keep, heard)] if process.stderr else []
        finished: asyncio.Future[Any] = asyncio.ensure_future(asyncio.gather(process.wait(), *streams))
        stopped = asyncio.ensure_future((stop or asyncio.Event()).wait())
        cut_short: Literal["", "timed_out", "stalled", "stopped"] = ""
        try:
            while not (finished.done() or cut_short):
                left_s = min(started + timeout_s, heard_at + stall_s) - time.monotonic()
                if stopped.done():
                    cut_short = "stopped"
                elif left_s <= 0:
                    cut_short = "timed_out" if time.monotonic() >= started + timeout_s else "stalled"
                else:
                    await asyncio.wait([finished, stopped], timeout=left_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            held.close()
            await asyncio.shield(finished)
    return Ended(process.returncode or 0, cut_short, tail.strip())
