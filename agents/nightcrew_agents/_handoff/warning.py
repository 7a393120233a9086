"""What `task add` says when the checkout holds work that a worker would not see.

It asks local git alone, and not through asyncio, whose import would cost more than the questions do.
"""

import os
import subprocess
from pathlib import Path

from nightcrew._project import FILE_NAME
from nightcrew._protocol import views
from nightcrew_agents._text import counted, one_line

_PATIENCE_S = 1.0


def _git(root: Path, *args: str) -> list[str]:
    """Its lines, or none if it fails or is slow."""
    argv = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *args]
    try:
        done = subprocess.run(argv, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_S)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return []
    return [] if done.returncode else os.fsdecode(done.stdout).splitlines()


def _ahead(root: Path, team: str, base: str | None) -> tuple[str, int]:
    """The base's name, and how many of HEAD's commits it lacks as this clone last saw it."""
    remotes = _git(root, "remote")
    folders = [f"refs/remotes/{name}" for name in (["origin"] if "origin" in remotes else remotes[:1])] + ["refs/heads"]
    wanted = [f"{folder}/{name}" for folder in folders for name in ([base] if base else ("HEAD", "main", "master"))]
    found = dict(row.split(" ") for row in _git(root, "for-each-ref", "--format=%(refname) %(symref)", *wanted))
    ref = next((found[ref] or ref for ref in wanted if ref in found), None)
    if ref is None:
        return base or "its base", 0
    folder = next((folder for folder in folders if ref.startswith(f"{folder}/")), "")
    name = ref.removeprefix(f"{folder}/")
    landed = f"{folder}/nightcrew/{team}/landed/{name}"
    return name, int(next(iter(_git(root, "rev-list", "--count", "--ignore-missing", "HEAD", "--not", ref, landed)), 0))


def unseen_work(root: Path, team: str, task: views.Task) -> str:
    """Empty if there is none, or if git cannot tell at once."""
    files = sum(row != f"?? {FILE_NAME}" for row in _git(root, "status", "--porcelain", "--ignore-submodules=dirty"))
    base, commits = _ahead(root, team, task.base)
    held = [counted(count, noun) for count, noun in ((commits, "commit"), (files, "uncommitted change")) if count]
    if not held:
        return ""
    return (
        f"This checkout has {' and '.join(held)} that {one_line(base, 80)} lacks, so a worker would start {task.id} "
        f"without that work. `nightcrew task handoff {task.id}` sends it along."
    )
