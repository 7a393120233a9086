"""Codex's sessions. Each is known by its id, since they share one daemon, its environment and its MCP servers."""

import asyncio
import re
from asyncio.subprocess import DEVNULL
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import psutil

from nightcrew_agents._execution.processes import ancestors, command_line, program_name
from nightcrew_agents._hub_client.adapter_wire import Origin
from nightcrew_agents._runtimes import WAKE_LINE
from nightcrew_agents._runtimes.sessions import Hook, Moment, SessionDriver, read_payload

MOMENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PermissionRequest": "permission",
    "Stop": "stop",
    "Interrupt": "halt",
    "SessionEnd": "end",
}
MATCHERS = {"PreToolUse": "Edit|Write"}  # which is how Codex names apply_patch to a matcher
_PATCHED = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.MULTILINE)


class _HookInput(msgspec.Struct):
    hook_event_name: str
    cwd: str
    session_id: str
    transcript_path: str | None = None
    agent_id: str | None = None
    tool_name: str = ""
    tool_input: Any = None
    prompt: str = ""


class CodexSessions(SessionDriver):
    mcp_client = "codex-mcp-client"
    shares_environment = True
    tool_timeout_s = 300.0
    rewake_after_s = 20.0  # Without its daemon, Codex takes up to 9 s to notice, and it runs every line that is queued.

    def origin_of_call(self, cli_pid: int, meta: Mapping[str, Any]) -> Origin:
        session = str(meta.get("sessionId") or cli_pid)
        return Origin(self.name, session, [cli_pid], subagent=meta.get("threadId", session) != session)

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        thread = variables.get("CODEX_THREAD_ID")
        session = variables.get("CODEX_SESSION_ID") or thread
        if not session:
            return None
        cli_pids = [process.pid for process in ancestors(pid) if program_name(process) == "codex"]
        return Origin(self.name, session, cli_pids[:1], subagent=thread not in (None, session))

    def lines_in_a_form(self, meta: Mapping[str, Any], variables: Mapping[str, str]) -> int:
        """Codex shows as many as its terminal has room for. With auto-review, a model answers its prompts."""
        turn = meta.get("x-codex-turn-metadata")
        if not isinstance(turn, dict) or turn.get("auto_review_enabled"):
            return 0
        return 12 if turn.get("turn_trigger") == "user" else 0

    def parse_hook(self, payload: bytes, cli_pid: int, variables: Mapping[str, str]) -> Hook | None:
        event = read_payload(payload, _HookInput)
        moment = MOMENTS.get(event.hook_event_name)
        if moment is None:
            return None
        is_edit = moment == "before_tool" and event.tool_name in self.runtime.edit_tools
        patch = event.tool_input["command"] if is_edit else ""
        is_subagent = event.agent_id not in (None, event.session_id)
        return Hook(
            event=event.hook_event_name,
            moment=moment,
            origin=Origin(self.name, event.session_id, [cli_pid], subagent=is_subagent),
            cwd=event.cwd,
            session_id=event.session_id,
            transcript=event.transcript_path or "",
            carries_context=moment in ("start", "prompt", "after_tool"),
            by_person=WAKE_LINE not in event.prompt,
            edits=[Path(event.cwd, path) for path in _PATCHED.findall(patch)],
            wake=self._wake_address(event.session_id, cli_pid, variables) if moment in ("prompt", "stop") else {},
        )

    def _wake_address(self, session: str, cli_pid: int, variables: Mapping[str, str]) -> dict[str, str]:
        """Empty for `codex exec`, which would find the wake-up at its next resume, long after the mail was read."""
        process = psutil.Process(cli_pid)
        if program_name(process) != "codex" or "exec" in command_line(process):
            return {}
        return self._environment(variables) | {"thread": session, "program": process.exe()}

    def _environment(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {name: variables[name] for name in self.runtime.hook_variables if name in variables}

    async def wake(self, address: Mapping[str, str], line: str) -> None:
        argv = [address["program"], "queue", "--thread", address["thread"], "--message", line]
        env = self._environment(address)
        process = await asyncio.create_subprocess_exec(*argv, env=env, stdin=DEVNULL, stdout=DEVNULL)
        try:
            await process.wait()
        finally:
            if process.returncode is None:
                process.kill()
