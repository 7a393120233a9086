"""An agent's process, joined to the SDK and watched until its run has ended. Only a run imports this."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import AsyncIterator
from typing import Any, cast

from acp import Client
from acp.client.connection import ClientSideConnection

from nightcrew._transport.cancellation import stop
from nightcrew_agents._execution.children import CutShort, Ended, run_child
from nightcrew_agents._runtimes.acp.client import WorkersClient
from nightcrew_agents._runtimes.acp.output import AcpOutput
from nightcrew_agents._runtimes.acp.turns import SessionSettings, Turns
from nightcrew_agents._runtimes.unattended.process_runner import Launch
from nightcrew_agents._runtimes.unattended.runner import RunSpec

_START_S_MAX = 120  # for each step towards a session
_CANCEL_S_MAX = 3  # for the agent to end its turn, before its processes are ended
_LOOK_EVERY_S = 0.2
_LOG_LINE_CHARS_MAX = 1000

logging.getLogger("acp").addHandler(logging.NullHandler())  # The SDK logs a traceback for each odd message.


class _Pipes:
    """The SDK's `Transport`, over a child's stdin and stdout."""

    def __init__(self) -> None:
        self.incoming: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()

    async def send(self, message: dict[str, Any]) -> None:
        self._outgoing.put_nowait(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        return await self.incoming.get()

    async def close(self) -> None:
        self._outgoing.put_nowait(b"")

    async def stdin(self) -> AsyncIterator[bytes]:
        while line := await self._outgoing.get():
            yield line


async def follow_agent(
    spec: RunSpec, launch: Launch, settings: SessionSettings, client: WorkersClient, output: AcpOutput
) -> Ended:
    """`launch.stdin` is the prompt."""
    pipes, end_child = _Pipes(), asyncio.Event()

    def on_stdout(line: str) -> None:
        progress_at = output.progress_at
        message, shown = output.take(line)
        if shown:
            spec.on_transcript(shown)
        if message:
            pipes.incoming.put_nowait(message)
        if output.progress_at != progress_at:
            spec.on_progress()

    def on_stderr(line: str) -> None:
        spec.on_transcript(line[:_LOG_LINE_CHARS_MAX])
        output.feed_stderr(line[:_LOG_LINE_CHARS_MAX])

    agent = ClientSideConnection(cast(Client, client), pipes)
    turns = Turns(spec, settings, agent, client)
    child = asyncio.create_task(
        run_child(
            launch.argv,
            cwd=spec.worktree,
            env=launch.env,
            stdin=pipes.stdin(),
            on_stdout=on_stdout,
            on_stderr=on_stderr,
            timeout_s=float("inf"),
            stop=end_child,
            keep_open=spec.keep_open,
            box=spec.box,
        )
    )
    child.add_done_callback(lambda _: pipes.incoming.put_nowait(None))
    talking = asyncio.create_task(turns.take(launch.stdin.decode(), output))
    try:
        cut_short = await _watch(spec, output, talking)
        if talking.done():
            talking.result()
        else:
            with contextlib.suppress(ConnectionError):
                if await turns.cancel():
                    await asyncio.wait([talking], timeout=_CANCEL_S_MAX)
    finally:
        end_child.set()
        await stop(talking)
        await agent.close()
        ended = await asyncio.shield(child)
    if not output.answered and await turns.has_changed_files():
        output.answered = True
    return ended._replace(cut_short=cut_short)


async def _watch(spec: RunSpec, output: AcpOutput, talking: asyncio.Task[None]) -> CutShort:
    """Waits until the run has ended, or must be ended."""
    started = time.monotonic()
    start_s_max = min(_START_S_MAX, spec.stall_s)
    while not (talking.done() or output.ending):
        if spec.stop.is_set():
            return "stopped"
        quiet_s = time.monotonic() - output.progress_at
        is_late = time.monotonic() - started >= spec.timeout_s
        if not output.has_session and quiet_s >= start_s_max:
            output.fail_to_start(start_s_max)
        elif is_late or quiet_s >= spec.stall_s:
            output.end_if_rate_limited(patience_s=0)
            output.end_if_garbled()
            if not output.ending:
                return "timed_out" if is_late else "stalled"
        else:
            output.end_if_rate_limited()
            await asyncio.wait([talking], timeout=_LOOK_EVERY_S)
    return ""
