"""Checks of the coding CLIs: the launcher, each one's settings and version, and whether its hooks are really called."""

import os
import re
import subprocess
from collections.abc import Iterator

from nightcrew_agents._adapter.sessions import read_stored
from nightcrew_agents._execution.children import run_probe
from nightcrew_agents._hooks.launcher import launcher_is_current
from nightcrew_agents._runtimes.described import described_agents
from nightcrew_agents._runtimes.hook_line import launcher_path
from nightcrew_agents._runtimes.installer import Installer, installers
from nightcrew_agents._settings_files.change import SettingsChange
from nightcrew_agents._setup.doctor.finding import CheckContext, Finding

_PATIENCE_S = 15


def launcher(context: CheckContext) -> Iterator[Finding]:
    path = launcher_path(context.home)
    on_path = [installer for installer in installers().values() if installer.program()]
    if not on_path and not any(agent.program for agent in described_agents()):
        yield Finding("clis", "warn", f"None of {', '.join(installers())} is on PATH.", "Install one, and log it in.")
    if not path.exists() and not any(installer.is_installed(context.home) for installer in on_path):
        return  # A worker writes the launcher as it starts.
    fix = "Run `nightcrew install`." if on_path else "Run `nightcrew init --guard`."
    if launcher_is_current(context.home) and os.access(path, os.X_OK):
        yield Finding("launcher", "ok", f"{path} is current.")
    elif launcher_is_current(context.home):
        yield Finding("launcher", "fail", f"{path} is not executable.", f"Delete it. {fix}")
    else:
        yield Finding("launcher", "fail", f"{path} is {'out of date' if path.exists() else 'missing'}.", fix)


def installed(installer: Installer, context: CheckContext) -> Iterator[Finding]:
    if not installer.program():
        return
    name = installer.name
    if not installer.is_installed(context.home):
        message = f"Your own {name} sessions do not join the team. Workers do not need them to."
        yield Finding(name, "warn", message, f"If you want them to, run `nightcrew install {name}`.")
    elif outdated := installer.outdated_files(context.home):
        message = f"nightcrew's settings are missing or out of date in {' and '.join(outdated)}."
        yield Finding(name, "fail", message, f"Run `nightcrew install {name}`.")
    elif settings := installer.disabling_settings(SettingsChange(context.home)):
        yield Finding(name, "fail", "A setting switches nightcrew off.", f"Change {' and '.join(settings)}.")
    elif installer.missing_trust(context.home):
        message = "It does not trust nightcrew's hooks, and skips them without a word."
        yield Finding(name, "fail", message, f"Run `nightcrew install {name} --yes`.")
    else:
        yield Finding(name, "ok", "Its MCP server and hooks are in place.")


def version(installer: Installer, context: CheckContext) -> Iterator[Finding]:
    if not (program := installer.program()):
        return
    check = f"{installer.name}_version"
    tested = installer.tested_version
    try:
        answer = run_probe([program, "--version"], cwd=context.cwd, timeout_s=_PATIENCE_S)
        found = re.search(r"\d+\.\d+\.\d+\S*", answer.stdout) if answer.status == 0 else None
    except subprocess.TimeoutExpired:
        found = None
    if found and found[0] == tested:
        yield Finding(check, "ok", f"{tested}, which is the tested one.")
    else:
        what = f"This is {found[0]}" if found else f"`{installer.name} --version` gave no version"
        fix = f"If its sessions do not join or get no mail, try {tested}."
        yield Finding(check, "warn", f"{what}, and nightcrew is tested with {tested}.", fix)


def other_agents(context: CheckContext) -> Iterator[Finding]:
    """Those that a file describes. They only work as workers, and need no `install`."""
    for agent in described_agents():
        if agent.fault:
            yield Finding(agent.name, "fail", agent.fault.message, agent.fault.hint)
        elif agent.program and agent.lacks:
            text = f"{agent.program} can be a worker, but in the sandbox some of its tools will fail."
            yield Finding(agent.name, "warn", text, f"Install {' and '.join(agent.lacks)}, on PATH.")
        elif agent.program:
            tested = f" nightcrew is tested with {agent.tested_version}." if agent.tested_version else ""
            yield Finding(agent.name, "ok", f"{agent.program} can be a worker.{tested}")
        elif not agent.is_shipped:
            fix = "Install it, or correct `command`."
            yield Finding(agent.name, "warn", f"The program that {agent.file} names is not on PATH.", fix)


def sessions(context: CheckContext) -> Iterator[Finding]:
    # A session that was joined by name has no hooks.
    live = [
        session
        for session in read_stored(context.home.root).sessions
        if session.runtime in installers() and not session.joined_by_name and session.is_live
    ]
    for session in live:
        if not session.hooked:
            message = f"No hook of {session.name} has fired, so its edits are not checked and mail does not reach it."
            fix = f"Run `nightcrew install {session.runtime}`, and restart that session."
            yield Finding("sessions", "fail", message, fix)
    if all(session.hooked for session in live):
        yield Finding("sessions", "ok", f"{len(live)} running here, and none without hooks.")
