"""Claude Code. Its session id changes at /clear and is stale in the MCP server, so the process is the key."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from nightcrew_agents._adapter.wire import Origin
from nightcrew_agents._runtimes.base import Hook, HookSpec, Moment, Runtime

_EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_MOMENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolUseFailure": "after_tool",
    "PermissionRequest": "permission",
    "Stop": "stop",
    "StopFailure": "halt",
    "SessionEnd": "end",
}
# Bash and our own tools are watched too, since only a hook can tell which of a process's agents made the call.
_MATCHERS = {"PreToolUse": "|".join((*_EDIT_TOOLS, "Bash", "mcp__nightcrew__.*"))}
_SOCKET, _TOKEN = "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN"


class _Input(msgspec.Struct):
    hook_event_name: str
    cwd: str
    session_id: str = ""
    agent_id: str | None = None
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    tool_use_id: str = ""
    prompt: str = ""
    reason: str = ""
    error: Any = None
    is_interrupt: bool = False


class Claude(Runtime):
    name = "claude"
    mcp_client = "claude-code"
    hooks = tuple(HookSpec(event, _MATCHERS.get(event)) for event in _MOMENTS)
    hook_variables = (_SOCKET, _TOKEN)
    wakes_when_busy = True  # which matters because no hook fires when a person presses Esc

    def origin_of_call(self, cli_pid: int, meta: Mapping[str, Any]) -> Origin:
        return Origin(self.name, str(cli_pid), [cli_pid], call_id=str(meta.get("claudecode/toolUseId", "")))

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        cli_pid = variables.get("CLAUDE_PID", "")
        return self.by_process(int(cli_pid)) if cli_pid.isascii() and cli_pid.isdigit() else None

    def parse_hook(self, payload: bytes, cli_pid: int, variables: Mapping[str, str]) -> Hook | None:
        given = msgspec.json.decode(payload, type=_Input)
        moment = "halt" if given.is_interrupt else _MOMENTS.get(given.hook_event_name)
        if moment is None or (moment == "end" and given.reason in ("clear", "resume")):
            return None
        origin = self.origin_of_shell(cli_pid, variables) or self.by_process(cli_pid)
        origin.subagent = given.agent_id is not None
        path = given.tool_input.get("file_path") or given.tool_input.get("notebook_path")
        return Hook(
            event=given.hook_event_name,
            moment=moment,
            origin=origin,
            cwd=given.cwd,
            session_id=given.session_id,
            carries_context=moment in ("start", "prompt", "after_tool", "stop"),
            prompt=given.prompt,
            edits=[Path(given.cwd, path)] if path and given.tool_name in _EDIT_TOOLS else [],
            call_id=given.tool_use_id,
            shell_command=given.tool_input.get("command", "") if given.tool_name == "Bash" else "",
            limited=moment == "halt" and given.error in ("rate_limit", "billing_error"),
            wake={key: variables[key] for key in (_SOCKET, _TOKEN)}
            if _SOCKET in variables and _TOKEN in variables
            else {},
        )

    async def wake(self, how: Mapping[str, str], line: str) -> None:
        _, writer = await asyncio.open_unix_connection(how[_SOCKET])
        for message in (
            {"type": "auth", "token": how[_TOKEN]},
            {"type": "user", "message": {"role": "user", "content": line}},
        ):
            writer.write(msgspec.json.encode(message) + b"\n")
        await writer.drain()
        writer.close()
