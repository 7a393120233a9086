"""Running git so that it never prompts, never runs a repository's hooks, and never hangs for good."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from nightcrew._protocol.refusals import Refused

_PATIENCE_S = 600.0
_SETTINGS = (
    # An agent may have written a hook or a file monitor, and this runs outside its sandbox.
    *("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "maintenance.auto=false"),
    *("-c", "submodule.recurse=false"),  # A new worktree has no submodules to go into.
)
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitFailed(Refused):
    def __init__(self, verb: str, status: int, stdout: str, stderr: str) -> None:
        said = [line.strip() for line in stderr.splitlines() if line.strip() and not line.startswith("hint:")]
        super().__init__("git_failed", f"git {verb} failed: {' '.join(said[-6:])[-1000:]}", "Mend that, and try again.")
        self.status, self.stdout = status, stdout


def unlocated(env: Mapping[str, str]) -> dict[str, str]:
    """Without the variables that would point git at another repository than the current folder's."""
    return {key: value for key, value in env.items() if key not in _LOCATING}


async def git(
    cwd: Path, *args: str, env: Mapping[str, str] = {}, stdin: str = "", keep_open: Sequence[int] = ()
) -> str:
    """What it prints, less the last line break. File names that are not UTF-8 pass through unharmed."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *("git", *_SETTINGS, *args),
        cwd=cwd,
        env=unlocated(os.environ) | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **env},
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        pass_fds=keep_open,
        start_new_session=True,  # So ssh has no terminal to ask on, and Ctrl-C leaves a push to finish.
    )
    try:
        async with asyncio.timeout(_PATIENCE_S):
            stdout, stderr = await process.communicate(os.fsencode(stdin))
    except TimeoutError:
        raise GitFailed(args[0], -1, "", f"it did not end within {_PATIENCE_S:.0f} s.") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
    if process.returncode:
        raise GitFailed(args[0], process.returncode, os.fsdecode(stdout), stderr.decode(errors="replace"))
    return os.fsdecode(stdout).removesuffix("\n")


def listed(output: str) -> list[str]:
    """The items of output made with -z."""
    return [item for item in output.split("\0") if item]
