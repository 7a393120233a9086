"""Codex. Interactive sessions share one daemon, its environment and its MCP servers, so the session id is the key."""

from collections.abc import Mapping
from typing import Any

from nightcrew_agents._adapter.wire import Origin
from nightcrew_agents._processes import ancestors, command_line
from nightcrew_agents._runtimes.base import Runtime


class Codex(Runtime):
    name = "codex"
    mcp_client = "codex-mcp-client"
    shares_environment = True

    def origin_of_call(self, cli_pid: int, meta: Mapping[str, Any]) -> Origin:
        return Origin(self.name, str(meta.get("sessionId") or cli_pid), [cli_pid])

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        session = variables.get("CODEX_SESSION_ID") or variables.get("CODEX_THREAD_ID")
        if not session:
            return None
        cli = (p.pid for p in ancestors(pid) if next(iter(command_line(p)), "").rpartition("/")[2] == "codex")
        return Origin(self.name, session, list(cli)[:1])
