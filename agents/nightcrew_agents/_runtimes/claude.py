"""Claude Code. Its session id changes at /clear and is stale in the MCP server, so the process is the key."""

from collections.abc import Mapping

from nightcrew_agents._adapter.wire import Origin
from nightcrew_agents._runtimes.base import Runtime


class Claude(Runtime):
    name = "claude"
    mcp_client = "claude-code"

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        cli_pid = variables.get("CLAUDE_PID", "")
        return self.by_process(int(cli_pid)) if cli_pid.isascii() and cli_pid.isdigit() else None
