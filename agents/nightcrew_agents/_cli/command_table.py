"""Every command, under its heading in `--help`.

An entry names a function or a `Group` as `module:attribute`. The module is imported only when the command is wanted.
"""

COMMANDS: dict[str, dict[str, str]] = {
    "Set up": {
        "up": "setup.hub:up",
        "down": "setup.hub:down",
        "install": "setup.install:install",
        "uninstall": "setup.install:uninstall",
        "init": "setup.init:init",
        "doctor": "setup.doctor:doctor",
        "team": "setup.teams:GROUP",
        "notify": "setup.notify:GROUP",
    },
    "Machines": {
        "invite": "machines.hosts:invite",
        "join": "machines.hosts:join",
        "revoke": "machines.hosts:revoke",
        "host": "machines.hosts:GROUP",
        "serve": "machines.cluster:serve",
        "cluster": "machines.cluster:GROUP",
    },
    "Look": {
        "brief": "reports.overview:brief",
        "review": "reports.review:review",
        "status": "reports.overview:status",
        "tonight": "reports.tonight:tonight",
        "log": "reports.history:log",
        "search": "reports.history:search",
        "dashboard": "reports.dashboard:dashboard",
        "archive": "reports.archive:archive",
    },
    "Work": {
        "task": "tasks.commands:GROUP",
        "plan": "plans.commands:GROUP",
        "lessons": "lessons:lessons",
        "lease": "leases:GROUP",
        "agent": "agents:GROUP",
        "work": "workers.work:work",
        "spawn": "workers.spawn:spawn",
        "mcp": "programs:mcp",
    },
    "Mail": {
        "send": "mail:send",
        "inbox": "mail:inbox",
        "ack": "mail:ack",
        "thread": "mail:thread",
    },
    "Operate": {
        "backup": "machines.backups:backup",
        "restore": "machines.backups:restore",
        "repair": "machines.backups:repair",
    },
    "Try it": {
        "demo": "programs:demo",
        "bench": "programs:bench",
    },
}
