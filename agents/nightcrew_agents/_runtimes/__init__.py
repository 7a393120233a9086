"""All that is particular to one coding CLI, in a folder for each, and the registry of those folders.

The modules beside the folders say what a runtime can implement; start with `declaration`. Every command imports this
file, and so each folder's `__init__.py`, which must therefore import nothing but `declaration`.
"""

from importlib import import_module
from pathlib import Path

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes.declaration import Runtime

_FOLDERS = ("claude", "codex", "gemini", "acp", "exec")

RUNTIMES: dict[str, Runtime] = {
    runtime.name: runtime for runtime in (import_module(f"{__name__}.{folder}").RUNTIME for folder in _FOLDERS)
}

# Each file here describes one more runtime. `runtime_named` finds those, and the person's own, on demand.
SHIPPED_AGENTS_FOLDER = Path(__file__).parent / "acp" / "agents"

# A shell that has one of these variables belongs to an agent, and never acts as the person.
SESSION_VARIABLES = tuple(name for runtime in RUNTIMES.values() for name in runtime.session_variables)

# Role files have one format and one place, whichever runtime plays the role.
ROLES_RUNTIME = RUNTIMES["claude"]
ROLES_HOME = ROLES_RUNTIME.settings_folders[0]
ROLES_FOLDER = f"{ROLES_HOME.name}/agents"

# All that a wake-up ever says. Some CLIs pass it on as the user's own prompt, so no teammate's word is in it.
WAKE_LINE = "nightcrew: you have new mail. If it is not shown here, call the inbox tool."


def runtime_named(name: str) -> Runtime:
    if name in RUNTIMES:
        return RUNTIMES[name]
    from nightcrew_agents._runtimes.acp.profile import profile_files, profile_named, runtime_of, users_folder

    if profile := profile_named(name):
        return runtime_of(name, profile)
    known = ", ".join({**RUNTIMES, **profile_files()})
    hint = f"Choose from {known}, or describe another agent in {users_folder() / 'NAME.toml'}."
    raise Refused("bad_usage", f"There is no runtime {name!r}.", hint)
