"""What this process can tell the adapter about the session that it belongs to."""

import os
from pathlib import Path

from nightcrew_agents._hub_client.adapter_wire import CallerInfo
from nightcrew_agents._runtimes import SESSION_VARIABLES

_AGENT_VARIABLE = "NIGHTCREW_AGENT"
"""The agent that commands act as, and the name under which a coding session joins. `--as` overrides it."""


def who_am_i(acting_as: str | None = None) -> CallerInfo:
    env = os.environ
    variables = {key: env[key] for key in SESSION_VARIABLES if env.get(key)}
    agent = env.get(_AGENT_VARIABLE) or None
    incarnation = env.get("NIGHTCREW_INCARNATION") or None
    return CallerInfo(os.getpid(), str(Path.cwd()), acting_as, agent, incarnation, variables)
