"""Every command, under its heading in `--help`.

An entry names a function or a `Group` as `module:attribute`. The module is imported only when the command is wanted.
"""

COMMANDS: dict[str, dict[str, str]] = {
    "Every day": {
        "up": "setup.hub:up",
        "init": "setup.init:init",
        "task": "tasks.commands:GROUP",
        "plan": "plans.commands:GROUP",
        "tonight": "reports.tonight:tonight",
        "status": "reports.overview:status",
        "brief": "reports.overview:brief",
        "review": "reports.review:review",
        "dashboard": "reports.dashboard:dashboard",
        "doctor": "setup.doctor:doctor",
        "down": "setup.hub:down",
        "demo": "programs:demo",
    },
    "More ways to work": {
        "work": "workers.work:work",
        "spawn": "workers.spawn:spawn",
        "agent": "agents:GROUP",
        "lease": "leases:GROUP",
        "lessons": "lessons:lessons",
        "mcp": "programs:mcp",
    },
    "Set up": {
        "install": "setup.install:install",
        "uninstall": "setup.install:uninstall",
        "team": "setup.teams:GROUP",
        "notify": "setup.notify:GROUP",
    },
    "History": {
        "log": "reports.history:log",
        "search": "reports.history:search",
        "archive": "reports.archive:archive",
    },
    "Mail": {
        "send": "mail:send",
        "inbox": "mail:inbox",
        "ack": "mail:ack",
        "thread": "mail:thread",
    },
    "Machines": {
        "invite": "machines.hosts:invite",
        "join": "machines.hosts:join",
        "revoke": "machines.hosts:revoke",
        "host": "machines.hosts:GROUP",
        "serve": "machines.cluster:serve",
        "cluster": "machines.cluster:GROUP",
    },
    "Operate": {
        "backup": "machines.backups:backup",
        "restore": "machines.backups:restore",
        "bench": "programs:bench",
    },
}
