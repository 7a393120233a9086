"""Claude Code's sessions. A session is known by its process: its id changes at /clear, unknown to the MCP server."""

import asyncio
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import psutil

from nightcrew_agents._execution.processes import command_line
from nightcrew_agents._hub_client.adapter_wire import Origin
from nightcrew_agents._runtimes import WAKE_LINE
from nightcrew_agents._runtimes.claude import ENTRYPOINT_VARIABLE, RUNTIME, SOCKET_VARIABLE, TOKEN_VARIABLE, native
from nightcrew_agents._runtimes.sessions import Hook, Moment, SessionDriver, read_payload

_EDIT_TOOLS = RUNTIME.edit_tools
MOMENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolUseFailure": "after_tool",
    "PermissionRequest": "permission",
    "Stop": "stop",
    "StopFailure": "halt",
    "SessionEnd": "end",
    "SubagentStart": "prompt",  # These two begin and end every turn of an in-process teammate.
    "SubagentStop": "stop",
}
# Bash and our own tools are watched too, since only a hook can tell which of a process's agents made the call.
MATCHERS = {"PreToolUse": "|".join((*_EDIT_TOOLS, "Bash", "mcp__nightcrew__.*"))}
_NAMED_AGENT = re.compile(r"a(.+)-[0-9a-f]+")  # An unnamed subagent's id is `a` and digits alone.


class _HookInput(msgspec.Struct):
    hook_event_name: str
    cwd: str
    session_id: str = ""
    transcript_path: str = ""
    agent_id: str | None = None
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    tool_response: Any = None
    tool_use_id: str = ""
    prompt: str = ""
    reason: str = ""
    error: Any = None
    is_interrupt: bool = False


class _Team(msgspec.Struct, rename="camel"):
    """Claude's own record of a native team. It drops a teammate that has shut down or been stopped."""

    lead_process: dict[str, Any] = {}
    members: list[dict[str, Any]] = []

    def has(self, name: str) -> bool:
        return any(member.get("name") == name for member in self.members)


def _read_team(file: Path) -> _Team | None:
    """None while the file is being written."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Team)
    except FileNotFoundError:
        return _Team()
    except (OSError, msgspec.DecodeError):
        return None


def _teammate_listing(event: _HookInput, cli_pid: int) -> dict[str, str]:
    """Where Claude lists an in-process teammate. Only that list tells one from a subagent that was given a name."""
    named = _NAMED_AGENT.fullmatch(event.agent_id or "")
    if not (named and event.transcript_path):
        return {}
    for file in Path(event.transcript_path).parents[2].glob("teams/*/config.json"):
        team = _read_team(file)
        if team and team.lead_process.get("pid") == cli_pid and team.has(named[1]):
            return {"file": str(file), "name": named[1]}
    return {}


def _command_line_option(cli_pid: int, option: str) -> str | None:
    """A teammate in a tmux pane is a process of its own, and an ordinary session but for its name and team."""
    words = command_line(psutil.Process(cli_pid))
    return words[words.index(option) + 1] if option in words[:-1] else None


def _add_native(hook: Hook, event: _HookInput, variables: Mapping[str, str]) -> None:
    """Add Claude's own message or task list. The list is also read between turns, in case a hook was missed."""
    tool_succeeded = event.hook_event_name == "PostToolUse"
    if tool_succeeded:
        hook.native_message = native.message_of(event.tool_name, event.tool_input, event.tool_response)
    list_changed = tool_succeeded and event.tool_name in native.TASK_TOOLS
    between_turns = hook.moment in ("start", "prompt", "stop") and not hook.origin.subagent
    folders = Path(event.transcript_path).parents  # The third is Claude's settings folder.
    if (list_changed or between_turns) and event.session_id and len(folders) > 2:
        team = _command_line_option(hook.origin.pids[0], "--team-name")
        hook.native_list = native.read_list(folders[2], event.session_id, team, variables)
        if list_changed:
            native.note_call(hook.native_list, event.tool_input, event.tool_response)


def _wake_address(variables: Mapping[str, str]) -> dict[str, str]:
    """A wake-up would give `claude -p` a second turn, whose answer would replace the one that a script awaits."""
    needed = (SOCKET_VARIABLE, TOKEN_VARIABLE)
    if variables.get(ENTRYPOINT_VARIABLE) == "sdk-cli" or not all(name in variables for name in needed):
        return {}
    return {name: variables[name] for name in needed}


class ClaudeSessions(SessionDriver):
    mcp_client = "claude-code"
    wakes_when_busy = True  # This matters because no hook is called when a person presses Esc.

    def origin_of_call(self, cli_pid: int, meta: Mapping[str, Any]) -> Origin:
        return Origin(self.name, str(cli_pid), [cli_pid], call_id=str(meta.get("claudecode/toolUseId", "")))

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        cli_pid = variables.get("CLAUDE_PID", "")
        return self.origin_of_process(int(cli_pid)) if cli_pid.isascii() and cli_pid.isdigit() else None

    def lines_in_a_form(self, meta: Mapping[str, Any], variables: Mapping[str, str]) -> int:
        """Claude hides the lines after the fourth. `claude -p` and the SDKs name other entry points."""
        return 4 if variables.get(ENTRYPOINT_VARIABLE) == "cli" else 0

    def parse_hook(self, payload: bytes, cli_pid: int, variables: Mapping[str, str]) -> Hook | None:
        event = read_payload(payload, _HookInput)
        moment = "halt" if event.is_interrupt else MOMENTS.get(event.hook_event_name)
        if moment is None or (moment == "end" and event.reason in ("clear", "resume")):
            return None
        origin = self.origin_of_shell(cli_pid, variables) or self.origin_of_process(cli_pid)
        editing = moment == "before_tool" and event.tool_name in _EDIT_TOOLS
        path = event.tool_input.get("file_path") or event.tool_input.get("notebook_path")
        hook = Hook(
            event=event.hook_event_name,
            moment=moment,
            origin=origin,
            cwd=event.cwd,
            carries_context=moment in ("start", "prompt", "after_tool", "stop"),
            edits=[Path(event.cwd, path)] if editing and path else [],
            call_id=event.tool_use_id,
            shell_command=event.tool_input.get("command", "") if event.tool_name == "Bash" else "",
            limited=moment == "halt" and event.error in ("rate_limit", "billing_error"),
        )
        if listing := _teammate_listing(event, origin.pids[0]):
            origin.key += f"/{event.agent_id}"
            hook.listing = listing
            hook.own_name = listing["name"]
            hook.context_only_at_first = moment == "prompt"
        elif event.agent_id is not None:
            origin.subagent = True
            hook.carries_context = False
        else:
            hook.session_id = event.session_id
            hook.transcript = event.transcript_path
            hook.wake = _wake_address(variables)
            hook.own_name = _command_line_option(origin.pids[0], "--agent-name")
            hook.by_person = WAKE_LINE not in event.prompt and not event.prompt.startswith("<task-notification>")
        _add_native(hook, event, variables)
        return hook

    def has_gone(self, listing: Mapping[str, str]) -> bool:
        team = _read_team(Path(listing["file"]))
        return team is not None and not team.has(listing["name"])

    async def wake(self, address: Mapping[str, str], line: str) -> None:
        _, writer = await asyncio.open_unix_connection(address[SOCKET_VARIABLE])
        for message in (
            {"type": "auth", "token": address[TOKEN_VARIABLE]},
            {"type": "user", "message": {"role": "user", "content": line}},
        ):
            writer.write(msgspec.json.encode(message) + b"\n")
        await writer.drain()
        writer.close()
