"""What nightcrew needs to know about one vendor's CLI."""

from collections.abc import Mapping
from typing import Any

from nightcrew_agents._adapter.wire import Origin


class Runtime:
    """By default a session is one process of the CLI, which starts its own MCP server."""

    name: str
    mcp_client: str  # what the CLI calls itself to an MCP server
    shares_environment = False  # whether several sessions may see the variables of the one that started first

    def by_process(self, pid: int) -> Origin:
        return Origin(self.name, str(pid), [pid])

    def origin_of_call(self, cli_pid: int, meta: Mapping[str, Any]) -> Origin:
        """The session behind an MCP call."""
        return self.by_process(cli_pid)

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        """The session of this runtime, if any, in whose shell the process `pid` runs."""
        raise NotImplementedError
