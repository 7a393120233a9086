"""Every command, under its heading in `--help`.

An entry names a function or a `Group` as `module:attribute`. The module is imported only when the command is wanted.
"""

COMMANDS: dict[str, dict[str, str]] = {
    "Set up": {
        "up": "hub:up",
        "down": "hub:down",
        "install": "install:install",
        "uninstall": "install:uninstall",
        "init": "init:init",
        "doctor": "doctor:doctor",
        "team": "teams:GROUP",
        "notify": "notify:GROUP",
    },
    "Machines": {
        "invite": "hosts:invite",
        "join": "hosts:join",
        "revoke": "hosts:revoke",
        "host": "hosts:GROUP",
        "serve": "cluster:serve",
        "cluster": "cluster:GROUP",
    },
    "Look": {
        "brief": "overview:brief",
        "review": "review:review",
        "status": "overview:status",
        "tonight": "tonight:tonight",
        "log": "history:log",
        "search": "history:search",
        "dashboard": "dashboard:dashboard",
        "archive": "archive:archive",
    },
    "Work": {
        "task": "tasks:GROUP",
        "plan": "plans:GROUP",
        "lease": "leases:GROUP",
        "agent": "agents:GROUP",
        "work": "work:work",
        "spawn": "spawn:spawn",
        "mcp": "programs:mcp",
    },
    "Mail": {
        "send": "mail:send",
        "inbox": "mail:inbox",
        "ack": "mail:ack",
        "thread": "mail:thread",
    },
    "Operate": {
        "backup": "operations:backup",
        "restore": "operations:restore",
    },
    "Try it": {
        "demo": "programs:demo",
        "bench": "programs:bench",
    },
}
