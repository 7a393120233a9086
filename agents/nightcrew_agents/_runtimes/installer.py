"""What `install` puts in a CLI's settings, and what `doctor` looks for there."""

import shutil
import sys
from functools import cache
from typing import Any

from nightcrew._host.home import Home
from nightcrew_agents._runtimes import RUNTIMES
from nightcrew_agents._runtimes.declaration import Runtime, import_part
from nightcrew_agents._runtimes.hook_line import hook_line
from nightcrew_agents._settings_files.change import SettingsChange, SettingsFile

SERVER_NAME = "nightcrew"
FORWARDED_VARIABLES = ("NIGHTCREW_TEAM", "NIGHTCREW_AGENT", "NIGHTCREW_INCARNATION")  # from a CLI to the MCP server


class Installer:
    """`hooks` and `server` are plain data, in the CLI's shape, and suit a single run as well as a settings file."""

    tested_version: str
    hook_events: tuple[str, ...]
    hook_matchers: dict[str, str]  # by event, for a hook that is wanted for some tools only
    # The launcher gives up within a second, so the timeout matters only on a machine that is swamped.
    hook_timeout: int  # in the CLI's unit

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.name = runtime.name

    def program(self) -> str | None:
        return shutil.which(self.name)

    def handler(self, home: Home, event: str) -> dict[str, Any]:
        return {"type": "command", "command": hook_line(home, self.name), "timeout": self.hook_timeout}

    def hooks(self, home: Home) -> dict[str, list[dict[str, Any]]]:
        groups = {}
        for event in self.hook_events:
            matcher = {"matcher": self.hook_matchers[event]} if event in self.hook_matchers else {}
            groups[event] = [{**matcher, "hooks": [self.handler(home, event)]}]
        return groups

    def server(self, home: Home) -> dict[str, Any]:
        """The home is always named: the default one depends on variables that some CLIs withhold."""
        arguments = ["-P", "-m", "nightcrew_agents", "mcp"]
        return {"command": sys.executable, "args": arguments, "env": {"NIGHTCREW_HOME": str(home.root)}}

    def files(self, home: Home, *, waiter: bool) -> list[SettingsFile]:
        """`waiter` is the person's opt-in to being woken by a background command."""
        raise NotImplementedError

    def add_to(self, change: SettingsChange, home: Home, *, waiter: bool = False) -> None:
        """An earlier opt-in to the waiter still holds."""
        change.add(self.files(home, waiter=waiter or self.runtime.waiter_marker(home).exists()))

    def remove_from(self, change: SettingsChange, home: Home) -> None:
        change.remove(self.files(home, waiter=True))

    def is_installed(self, home: Home) -> bool:
        """Whether `install` was run for this CLI, even if its settings have lost nightcrew's entries since."""
        change = SettingsChange(home)
        if any(change.was_written(file.path) for file in self.files(home, waiter=True)):
            return True
        # The receipt may have been lost. The entries are there if `uninstall` would change a file.
        self.remove_from(change, home)
        return bool(change.changed_paths)

    def outdated_files(self, home: Home) -> list[str]:
        """The files that `install` would change."""
        change = SettingsChange(home)
        self.add_to(change, home)
        return change.changed_paths

    def disabling_settings(self, change: SettingsChange) -> list[str]:
        """The person's own settings that stop nightcrew's hooks or server, each as `KEY in FILE`."""
        raise NotImplementedError

    def missing_trust(self, home: Home) -> list[SettingsFile]:
        """What must yet be recorded before the CLI will run the installed hooks."""
        return []


@cache
def installers() -> dict[str, Installer]:
    """By name, for each runtime that `nightcrew install` can set up."""
    able = [runtime for runtime in RUNTIMES.values() if runtime.installer]
    return {runtime.name: import_part(runtime.installer)(runtime) for runtime in able}
