"""What a runtime declares about itself. Every command imports this, so the parts that do the work load on demand."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

if TYPE_CHECKING:
    from nightcrew._host.home import Home
    from nightcrew_agents._runtimes.role import Role


class SettingsFolder(Struct, frozen=True):
    """A folder that a CLI looks for both in a repository and in the user's home. Skills are kept in it."""

    name: str
    variable: str = ""  # the environment variable that moves the user's folder
    plugins: str = ""  # a glob, within the user's folder, for the installed versions of the plugin `{plugin}`

    def of_user(self) -> Path:
        return Path(os.environ.get(self.variable) or Path.home() / self.name).expanduser().absolute()


def _enforces_no_limit(role: "Role", interactive: bool) -> list[str]:
    return role.withheld_tools


class Runtime(Struct, frozen=True, kw_only=True):
    name: str  # as in `--runtime NAME`, and the name of its program
    title: str  # for people to read

    # What the runtime can do. Each part names a class, as `FOLDER.MODULE:CLASS`. An empty part is one that it lacks.
    # The module that defines a part's base class has the function that loads it, such as `load_runner`.
    runner: str  # a `Runner`, for a worker's unattended runs
    session_driver: str = ""  # a `SessionDriver`, for the hooks and wake-ups of its sessions
    installer: str = ""  # an `Installer`, for `install` and `doctor`
    interactive_start: str = ""  # an `InteractiveStart`, for `spawn`
    task_list_reader: str = ""  # a `TaskListReader`, for `plan import`
    conversation_reader: str = ""  # a `ConversationReader`, for a hand-off from one of its sessions

    # The hook that comes before an edit. The launcher must recognise it when the adapter does not answer.
    edit_event: str = ""
    edit_tools: tuple[str, ...] = ()

    # Environment variables.
    session_variables: tuple[str, ...] = ()  # which show that a shell belongs to one of its sessions
    hook_variables: tuple[str, ...] = ()  # which its `SessionDriver` needs from a hook's environment
    path_variables: tuple[str, ...] = ()  # which move its settings or its login, so that a service needs them too
    # Regular expressions for other variables that a session leaves in its shell, or that can switch hooks off.
    # They are kept from every CLI that nightcrew starts. No login belongs here.
    unwanted_variables: tuple[str, ...] = ()

    # Roles, models and skills.
    runs_any_command: bool = False  # It is no coding CLI, so it has no login and is given any model's name.
    model_pattern: str = ""  # a regular expression for the start of its models' names
    # Of the tools that a role withholds, those that the CLI cannot be kept from, in a run or in an interactive session.
    unenforced_tools: "Callable[[Role, bool], list[str]]" = _enforces_no_limit
    settings_folders: tuple[SettingsFolder, ...] = ()
    instruction_files: tuple[str, ...] = ()  # where a repository keeps its instructions for this CLI

    # Options of `install`.
    hooks_need_trust: bool = False  # The CLI skips hooks until they are trusted, which `--yes` does.
    waiter_help: str = ""  # the help of `--NAME-waiter`, for a CLI that only a background command can wake

    def waiter_marker(self, home: "Home") -> Path:
        """A file that exists once the person has opted in to `--NAME-waiter`."""
        return home.root / f"{self.name}-waiter"


def import_part(part: str) -> Any:
    """The class that one of a `Runtime`'s parts names."""
    module, _, class_name = part.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), class_name)
