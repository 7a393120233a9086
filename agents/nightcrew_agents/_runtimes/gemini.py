"""Gemini CLI. Its MCP server is told no session id, so the Node process that starts everything is the key."""

from collections.abc import Mapping

from nightcrew_agents._adapter.wire import Origin
from nightcrew_agents._processes import ancestors, command_line
from nightcrew_agents._runtimes.base import Runtime


class Gemini(Runtime):
    name = "gemini"
    mcp_client = "gemini-cli-mcp-client"

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        if "GEMINI_CLI" not in variables:
            return None
        for process in ancestors(pid):
            program, *arguments = command_line(process) or [""]
            script = next((argument for argument in arguments if not argument.startswith("-")), "")
            if program.rpartition("/")[2].startswith("node") and "gemini" in script:
                return self.by_process(process.pid)
        return None
