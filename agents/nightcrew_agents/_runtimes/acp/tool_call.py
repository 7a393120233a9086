"""One call of a tool, put together from the agent's messages, each of which gives only what has changed."""

import re
from dataclasses import dataclass, field
from typing import Any

from nightcrew_agents._runtimes.installer import SERVER_NAME

# Agents write these as nightcrew_send, mcp__nightcrew__send, nightcrew/send, or "send (nightcrew MCP Server)".
_TEAM_TOOL = re.compile(rf"(?:mcp[_.]+)?{SERVER_NAME}[_./:-]+(\w+)|(\w+) \({SERVER_NAME} MCP Server\)")
_PATH_ARGUMENTS = ("file_path", "filePath", "path")
CHANGING_KINDS = ("edit", "delete", "move")


@dataclass
class ToolCall:
    name: str = ""  # the tool's, or else the call's first title, which is the tool's name with some agents
    title: str = ""
    kind: str = "other"
    status: str = "pending"
    arguments: dict[str, Any] = field(default_factory=dict)
    locations: list[str] = field(default_factory=list)
    output: str = ""
    is_shown: bool = False  # in the transcript
    is_refused: bool = False

    def update(self, fields: dict[str, Any]) -> None:
        self.title = str(fields.get("title") or self.title)
        self.name = str(fields.get("name") or (fields.get("_meta") or {}).get("toolName") or self.name or self.title)
        self.status = str(fields.get("status") or self.status)
        if fields.get("kind") not in (None, "other"):
            self.kind = str(fields["kind"])
        if isinstance(fields.get("rawInput"), dict):
            self.arguments = self.arguments | fields["rawInput"]
        content = fields.get("content") or []
        places = [*(fields.get("locations") or []), *(part for part in content if part.get("type") == "diff")]
        self.locations = list(dict.fromkeys([*self.locations, *(str(place["path"]) for place in places)]))
        if texts := [str(part["content"].get("text", "")) for part in content if part.get("type") == "content"]:
            self.output = "\n".join(texts)

    @property
    def paths(self) -> list[str]:
        return self.locations or [str(self.arguments[key]) for key in _PATH_ARGUMENTS if self.arguments.get(key)]

    @property
    def command(self) -> str:
        """For a call of the shell."""
        command = self.arguments.get("command")
        return command if isinstance(command, str) else self.title

    @property
    def team_tool(self) -> str:
        """The name of nightcrew's own tool, if this calls one. A file or a command may be named like one too."""
        found = _TEAM_TOOL.fullmatch(self.name)
        if not found or self.kind in CHANGING_KINDS or "command" in self.arguments:
            return ""
        return found[1] or found[2]
