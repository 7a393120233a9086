"""Gemini CLI's sessions. Each is known by its Node process, since the MCP server is told no session id."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from nightcrew._host.home import Home
from nightcrew_agents._execution.processes import ancestors, command_line
from nightcrew_agents._git.running.blocking import ask_git
from nightcrew_agents._hub_client.adapter_wire import Origin
from nightcrew_agents._runtimes import WAKE_LINE
from nightcrew_agents._runtimes.gemini import RUNTIME
from nightcrew_agents._runtimes.sessions import Hook, HookAnswer, Moment, SessionDriver, read_payload

_EDIT_TOOLS = RUNTIME.edit_tools
MOMENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "BeforeTool": "before_tool",
    "AfterTool": "after_tool",
    "Notification": "permission",
    "AfterAgent": "stop",
    "SessionEnd": "end",
}
MATCHERS = {"BeforeTool": f"^({'|'.join(_EDIT_TOOLS)})$"}
_COMPACTED = b'"content":[{"text":"Got it. Thanks for the additional context!"}]'
_TRANSCRIPT_TAIL_BYTES = 4_000_000
_WAITER_ADVICE = (
    "So that mail can wake you, run `nightcrew agent wait` with run_shell_command and is_background true before you "
    "end a turn, unless one is still running."
)


class _HookInput(msgspec.Struct):
    hook_event_name: str
    cwd: str
    session_id: str = ""
    transcript_path: str = ""
    tool_name: str = ""
    tool_input: dict[str, Any] = {}
    tool_response: dict[str, Any] = {}
    prompt: str = ""
    reason: str = ""
    notification_type: str = "ToolPermission"


def _last_compaction(transcript: str) -> int:
    """The last compaction's offset in the transcript, or 0. PreCompress is no help: it comes at every request."""
    try:
        with Path(transcript).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            start = file.seek(max(0, size - _TRANSCRIPT_TAIL_BYTES))
            found = file.read().rfind(_COMPACTED)
    except OSError:
        return 0
    return start + found if found >= 0 else 0


def _files_meant_by(raw: str, tool: str, cwd: Path) -> tuple[list[Path], list[Path]]:
    """The file that Gemini will most likely take a path to mean, and the others that it might."""
    spellings = dict.fromkeys(form for text in (raw, raw.removeprefix("@")) for form in (unquote(text), text))
    paths = [cwd / spelling for spelling in spellings]
    existing = [path for path in paths if path.exists()]
    likely = (existing or [path for path in paths if path.parent.exists()] or paths)[0]
    if raw.startswith("@") and not likely.exists() and not (cwd / raw.partition("/")[0]).exists():
        likely = cwd / unquote(raw[1:])
    if tool == "replace" and not likely.exists() and not raw.startswith("/"):  # Gemini then searches for the name.
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = ask_git(cwd, *listing, separator="\0", limit_s=5)
        endings = tuple(f"/{spelling}" for spelling in spellings)
        found = [cwd / name for name in names if f"/{name}".endswith(endings)]
        paths += found[:50]
        if len(found) == 1:
            likely = found[0]
    return [likely], [path for path in paths if path != likely]


class GeminiSessions(SessionDriver):
    mcp_client = "gemini-cli-mcp-client"
    tool_timeout_s = 600.0

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        if "GEMINI_CLI" not in variables:
            return None
        for process in ancestors(pid):
            program, *arguments = command_line(process) or [""]
            script = next((argument for argument in arguments if not argument.startswith("-")), "")
            if program.rpartition("/")[2].startswith("node") and "gemini" in script:
                return self.origin_of_process(process.pid)
        return None

    def parse_hook(self, payload: bytes, cli_pid: int, variables: Mapping[str, str]) -> Hook | None:
        event = read_payload(payload, _HookInput)
        moment = MOMENTS.get(event.hook_event_name)
        if moment is None or event.notification_type != "ToolPermission":
            return None
        if moment == "end" and event.reason == "clear":
            return None
        edits: list[Path] = []
        maybe_edits: list[Path] = []
        if moment == "before_tool" and event.tool_name in _EDIT_TOOLS:
            edits, maybe_edits = _files_meant_by(event.tool_input["file_path"], event.tool_name, Path(event.cwd))
        return Hook(
            event=event.hook_event_name,
            moment=moment,
            origin=self.origin_of_process(cli_pid),
            cwd=event.cwd,
            session_id=event.session_id,
            transcript=event.transcript_path,
            # At SessionStart Gemini would expand each @path in the text, and after a failed tool it drops the text.
            carries_context=moment == "prompt" or (moment == "after_tool" and not event.tool_response.get("error")),
            by_person=WAKE_LINE not in event.prompt,
            compacted_at=_last_compaction(event.transcript_path),
            edits=edits,
            maybe_edits=maybe_edits,
        )

    def answer_hook(self, hook: Hook, answer: HookAnswer) -> dict[str, Any]:
        if answer.deny or answer.go_on:
            return {"decision": "deny", "reason": answer.deny or answer.go_on}
        return super().answer_hook(hook, answer)

    def advice(self, home: Home) -> str:
        return _WAITER_ADVICE if self.runtime.waiter_marker(home).exists() else ""
