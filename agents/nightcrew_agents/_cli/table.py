"""Every command, under its heading in `--help`.

An entry names a function or a `Group` as `module:attribute`. The module is imported only when the command is wanted.
"""

COMMANDS: dict[str, dict[str, str]] = {
    "Set up": {
        "up": "hub:up",
        "down": "hub:down",
        "init": "init:init",
        "team": "teams:GROUP",
    },
    "Look": {
        "brief": "overview:brief",
        "status": "overview:status",
        "log": "history:log",
        "search": "history:search",
    },
    "Work": {
        "task": "tasks:GROUP",
        "lease": "leases:GROUP",
        "agent": "agents:GROUP",
        "mcp": "programs:mcp",
    },
    "Mail": {
        "send": "mail:send",
        "inbox": "mail:inbox",
        "ack": "mail:ack",
        "thread": "mail:thread",
    },
    "Try it": {
        "demo": "programs:demo",
        "bench": "programs:bench",
    },
}
