"""The one place that starts other people's programs.

Runs, set-up and gates all go through `run_child`, which puts a warden over the program and follows what it prints.
Given a box, it starts the program in that.
`run_probe` is for a short question to a program that the person installed, such as its version.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import time
from collections.abc import AsyncIterable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TextIO

from nightcrew._host.daemons import python_module
from nightcrew_agents._orphans import end_orphans

if TYPE_CHECKING:
    from nightcrew_agents._execution.box.box import Box

_LINE_BYTES_MAX = 8 << 20
_TAIL_CHARS = 6000
_WARDEN_PATIENCE_S = 10.0  # A warden that works has ended everything in little over half of this.
_OUTPUT_PATIENCE_S = 2.0  # for the output to end, once the processes have
_TO_START_PYTHON = ("HOME", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")

OnLine = Callable[[str], None]
Input = bytes | AsyncIterable[bytes]  # all at once, or piece by piece while the program runs
CutShort = Literal["", "timed_out", "stalled", "stopped"]  # empty for a program that ended by itself


class Ended(NamedTuple):
    status: int
    cut_short: CutShort
    tail: str  # the end of stderr, or of all the output if the two were merged


class _WardenProtocol(asyncio.subprocess.SubprocessStreamProtocol):
    """Tells when the warden has exited. `Process.wait` also waits for its output, which an orphan can hold open."""

    def __init__(self) -> None:
        super().__init__(limit=1 << 16, loop=asyncio.get_running_loop())
        self.exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set_result(None)


async def _read_lines(stream: asyncio.StreamReader, on_line: OnLine, note_output: Callable[[], None]) -> None:
    pending = b""
    while chunk := await stream.read(1 << 16):
        note_output()
        *lines, pending = (pending + chunk).split(b"\n")
        if len(pending) > _LINE_BYTES_MAX:
            lines.append(pending)
            pending = b""
        for line in lines:
            on_line(line.decode(errors="replace"))
    if pending:
        on_line(pending.decode(errors="replace"))


async def _write_input(stdin: asyncio.StreamWriter, data: Input) -> None:
    with contextlib.suppress(OSError):  # The program need not read its input.
        if isinstance(data, bytes):
            stdin.write(data)
        else:
            async for piece in data:
                stdin.write(piece)
                await stdin.drain()
        await stdin.drain()
    stdin.close()


async def _wait_for_warden(
    process: asyncio.SubprocessTransport, warden: _WardenProtocol, marker: str, output: asyncio.Future[Any]
) -> None:
    """Wait for a warden whose lifeline is closed, and do its job if it is dead or frozen. Every wait has an end."""
    try:
        await asyncio.wait([warden.exited], timeout=_WARDEN_PATIENCE_S)
        status = process.get_returncode()
        if status is None or status < 0:
            await asyncio.to_thread(end_orphans, process.get_pid(), marker)
        await asyncio.wait([output, warden.exited], timeout=_OUTPUT_PATIENCE_S)
    finally:
        process.close()  # This ends the output too, whoever still has its other end.
    await output


async def run_child(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: dict[str, str],
    timeout_s: float,
    stdin: Input = b"",
    on_stdout: OnLine | None = None,
    on_stderr: OnLine = lambda line: None,
    stall_s: float = float("inf"),
    stop: asyncio.Event | None = None,
    keep_open: Sequence[int] = (),
    hand_over: Sequence[TextIO] = (),
    box: "Box | None" = None,
) -> Ended:
    """Run a program until it ends, passes `timeout_s`, prints nothing for `stall_s`, or `stop` is set.

    Without `on_stdout`, stdout counts as stderr. When this returns or is cancelled, all that the program started has
    ended. The warden holds the descriptors in `keep_open` until then, so a lock among them outlasts the caller's death.
    It alone holds the files in `hand_over`, so a lock among those ends with the program even if the caller is frozen.
    """
    run = partial(
        _run_under_warden,
        timeout_s=timeout_s,
        stdin=stdin,
        on_stdout=on_stdout,
        on_stderr=on_stderr,
        stall_s=stall_s,
        stop=stop,
        keep_open=keep_open,
        hand_over=hand_over,
    )
    if box is None:
        return await run(argv, cwd, env)
    from nightcrew_agents._execution.box.box import boxed
    from nightcrew_agents._execution.box.bubblewrap import no_sandbox

    # The warden is outside the box, so it gets neither the program's folder nor its variables, which may lead there.
    wardens_env = {name: os.environ[name] for name in _TO_START_PYTHON if name in os.environ}
    async with boxed(box, argv, cwd, env) as command:
        ended = await run(command.argv, Path("/"), wardens_env)
    if not (command.has_started or ended.cut_short):
        raise no_sandbox(ended.tail[-600:], "Check the paths under [sandbox], and this machine.")
    return ended


async def _run_under_warden(
    argv: Sequence[str],
    cwd: Path,
    env: dict[str, str],
    *,
    timeout_s: float,
    stdin: Input,
    on_stdout: OnLine | None,
    on_stderr: OnLine,
    stall_s: float,
    stop: asyncio.Event | None,
    keep_open: Sequence[int],
    hand_over: Sequence[TextIO],
) -> Ended:
    lifeline, our_end = os.pipe()  # Closing our end tells the warden to end everything.
    tail = ""
    started = output_at = time.monotonic()

    def note_output() -> None:
        nonlocal output_at
        output_at = time.monotonic()

    def keep_in_tail(line: str) -> None:
        nonlocal tail
        tail = f"{tail}{line[-_TAIL_CHARS:]}\n"[-_TAIL_CHARS:]
        on_stderr(line)

    marker = f"NIGHTCREW_WARDEN_{os.urandom(8).hex()}"  # Unique, so that nested wardens each have their own.
    with os.fdopen(our_end, "wb") as our_file, os.fdopen(lifeline, "rb"):
        process, warden = await asyncio.get_running_loop().subprocess_exec(
            _WardenProtocol,
            *python_module("nightcrew_agents._warden"),
            str(lifeline),
            *argv,
            cwd=cwd,
            env=env | {marker: "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if on_stdout else subprocess.STDOUT,
            pass_fds=[lifeline, *keep_open, *(file.fileno() for file in hand_over)],
            start_new_session=True,
        )
        for file in hand_over:
            file.close()
        assert warden.stdin and warden.stdout
        streams = [_read_lines(warden.stdout, on_stdout or keep_in_tail, note_output)]
        if warden.stderr:
            streams.append(_read_lines(warden.stderr, keep_in_tail, note_output))
        output = asyncio.gather(*streams)
        feeding = asyncio.create_task(_write_input(warden.stdin, stdin))
        stopped = asyncio.create_task((stop or asyncio.Event()).wait())
        cut_short: CutShort = ""
        try:
            while not (warden.exited.done() or cut_short):
                left_s = min(started + timeout_s, output_at + stall_s) - time.monotonic()
                if output.done():
                    output.result()  # Raises what a caller's `OnLine` raised.
                if stopped.done():
                    cut_short = "stopped"
                elif left_s <= 0:
                    cut_short = "timed_out" if time.monotonic() >= started + timeout_s else "stalled"
                else:
                    awaited: list[asyncio.Future[Any]] = [warden.exited, stopped, output]
                    pending = [future for future in awaited if not future.done()]
                    await asyncio.wait(pending, timeout=left_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            feeding.cancel()
            our_file.close()
            await asyncio.shield(_wait_for_warden(process, warden, marker, output))
    status = process.get_returncode()
    if status is None:
        status = -signal.SIGKILL
    if status < 0:
        keep_in_tail(
            f"nightcrew: the warden that watched this command was killed (signal {-status}), so it was ended too."
        )
        status = 128 - status
    return Ended(status, cut_short, tail.strip())


class ProbeAnswer(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run_probe(
    argv: Sequence[str], *, cwd: Path, env: dict[str, str] | None = None, timeout_s: float = 20
) -> ProbeAnswer:
    """Blocks, and raises `subprocess.TimeoutExpired` or `OSError`. The program has no terminal to ask questions on."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout_s)
        except BaseException:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # A launcher, such as npm's, has the real program as a child.
            raise
    return ProbeAnswer(process.returncode, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
