"""Writing the launcher: `script.py` with this home's settings filled in, at the place that `hook_line` names."""

import re
import shlex
import sys
from pathlib import Path

from nightcrew._host.home import Home, write_file
from nightcrew_agents._runtimes import RUNTIMES, SESSION_VARIABLES
from nightcrew_agents._runtimes.hook_line import launcher_path

_OWN_VARIABLES = ("NIGHTCREW_TEAM", "NIGHTCREW_AGENT", "NIGHTCREW_INCARNATION", "PATH", "VIRTUAL_ENV")
_PATIENCE_IN_A_BOX_S = 8  # The CLIs give a hook 10 s.


def silence_marker(home: Home) -> Path:
    """A hook touches this file when the adapter does not answer in time, and later hooks then skip the adapter."""
    return home.run / "hooks-silent"


def launcher_text(home: Home) -> str:
    variables = {*_OWN_VARIABLES, *SESSION_VARIABLES}
    for runtime in RUNTIMES.values():
        variables.update(runtime.hook_variables)
    settings = (
        str(home.adapter_socket),
        str(silence_marker(home)),
        str(home.root),
        sys.executable,
        " ".join(sorted(variables)),
        str(Path(__file__).parents[2]),
        " ".join(f"{name}:{each.edit_event}:{tool}" for name, each in RUNTIMES.items() for tool in each.edit_tools),
    )
    body = Path(__file__).with_name("script.py").read_text()
    body = re.sub(r"^SETTINGS = .*$", lambda _: f"SETTINGS = {settings!r}", body, count=1, flags=re.MULTILINE)
    # To sh the second line runs Python on this file, and to Python it is a string. A #! line cannot hold a space.
    python = shlex.quote(str(Path(sys.executable).resolve()))
    return f"#!/bin/sh\n''':'\nexec {python} -IS \"$0\" \"$@\"\n'''\n{body}"


def launcher_text_for_a_box(home: Home) -> str:
    """Nobody waits at a terminal for a run's hook. So it waits longer, and a late answer silences no later hook."""
    text = re.sub(r"^PATIENCE_S = .*$", f"PATIENCE_S = {_PATIENCE_IN_A_BOX_S}", launcher_text(home), flags=re.MULTILINE)
    return re.sub(r"^SILENCE_S = .*$", "SILENCE_S = 0", text, flags=re.MULTILINE)


def launcher_is_current(home: Home) -> bool:
    path = launcher_path(home)
    return path.exists() and path.read_text() == launcher_text(home)


def write_launcher(home: Home) -> Path:
    if not launcher_is_current(home):
        write_file(launcher_path(home), launcher_text(home).encode(), 0o700)
    return launcher_path(home)
