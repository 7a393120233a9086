"""The protocol has no hooks, so the worker calls the adapter's for the agent: the same edit guard, and the same mail.

`RunHooks` is the worker's side, and `AcpSessions` the adapter's.
"""

import asyncio
import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew_agents._hub_client.adapter_client import connect
from nightcrew_agents._hub_client.adapter_wire import Origin
from nightcrew_agents._runtimes.acp import RUNTIME
from nightcrew_agents._runtimes.installer import FORWARDED_VARIABLES
from nightcrew_agents._runtimes.sessions import Hook, HookAnswer, Moment, SessionDriver, read_payload
from nightcrew_agents._runtimes.unattended.runner import RunSpec

_PATIENCE_S = 8


class _HookInput(msgspec.Struct):
    moment: Moment
    cwd: str
    edits: list[str]


class AcpSessions(SessionDriver):
    mcp_client = "nightcrew-acp"  # No client has this name: a run's MCP server knows its agent by its variables.

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        return None

    def parse_hook(self, payload: bytes, cli_pid: int, variables: Mapping[str, str]) -> Hook | None:
        event = read_payload(payload, _HookInput)
        return Hook(
            event=event.moment,
            moment=event.moment,
            origin=self.origin_of_process(cli_pid),
            cwd=event.cwd,
            carries_context=event.moment in ("prompt", "stop"),
            edits=list(map(Path, event.edits)),
        )

    def answer_hook(self, hook: Hook, answer: HookAnswer) -> dict[str, Any]:
        return answer._asdict()


class RunHooks:
    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._home = Home.current() if spec.box else spec.home  # The worker is outside the box.

    async def call(self, moment: Moment, edits: Sequence[Path] = ()) -> HookAnswer:
        """As with any hook, the work goes on if there is no answer."""
        if "NIGHTCREW_INCARNATION" not in self._spec.env:
            return HookAnswer()
        event = {"moment": moment, "cwd": str(self._spec.worktree), "edits": list(map(str, edits))}
        try:
            async with asyncio.timeout(_PATIENCE_S):
                return HookAnswer(**json.loads(await self._exchange(json.dumps(event).encode())))
        except (OSError, EOFError, Refused, Unreachable):
            self._spec.on_transcript("== the adapter did not answer, so leases and mail were not checked")
            return HookAnswer()

    async def _exchange(self, payload: bytes) -> bytes:
        """`_hooks/script.py` writes this format too, and `HookCall.read` reads it."""
        spec = self._spec
        variables = [f"{name}={spec.env[name]}" for name in FORWARDED_VARIABLES]
        words = [RUNTIME.name, str(os.getpid()), str(_PATIENCE_S * 1000), str(spec.worktree), *variables]
        facts = os.fsencode("\0".join(words))
        reader, writer = await asyncio.open_connection(sock=await asyncio.to_thread(connect, self._home))
        with contextlib.closing(writer):
            writer.write(b"hook %d %d\n%s%s" % (len(facts), len(payload), facts, payload))
            answer = await reader.readuntil(b"\0")
            writer.write(b"\n")  # The adapter may now mark the mail in the answer as read.
        return answer[:-1]
