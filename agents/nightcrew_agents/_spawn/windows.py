"""tmux. A command is given as several words, which tmux runs with no shell."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from nightcrew._protocol.refusals import Refused

OWN_VARIABLES = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE")  # which describe one window


def _tmux(*words: str, env: Mapping[str, str] | None = None) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(["tmux", *words], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd="/")


def session_for(team: str) -> str | None:
    """None inside tmux, where windows go into the current session."""
    return None if os.environ.get("TMUX") else f"nightcrew-{team}"


def open_window(session: str | None, name: str, argv: Sequence[str], env: Mapping[str, str]) -> str:
    """Gives its id. The current window stays the current one."""
    if session is None:
        how = ["new-window"]
    elif _tmux("has-session", "-t", f"={session}", env=env).returncode:
        how = ["new-session", "-s", session]
    else:
        how = ["new-window", "-t", f"={session}:"]
    done = _tmux(*how, "-d", "-P", "-F", "#{window_id}", "-n", name, "--", *argv, env=env)
    if done.returncode or not done.stdout.strip():
        hint = "Mend that. If TMUX is left over from a tmux that has ended, unset it."
        raise Refused("tmux_failed", f"tmux did not open a window for {name}: {done.stderr.strip()}", hint)
    return done.stdout.strip()


def close_on_exit() -> None:
    """From inside a window, whatever the person's tmux.conf says."""
    _tmux("set-option", "-w", "-t", os.environ["TMUX_PANE"], "remain-on-exit", "off")
