"""Noticing a merge in time for the brief. It reads this clone alone, and only when one of its branches has moved."""

import contextlib
import hashlib
import subprocess

from nightcrew._home import private_folder
from nightcrew._project import Project
from nightcrew._protocol import morning
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._adapter.door import Door

_PATIENCE_S = 1.0


def note_merges(door: Door, project: Project, bases: set[str]) -> bool:
    """Whether any task turned out to be merged. If git fails or is slow, the brief goes on without it."""
    patterns = [f"refs/{where}/{base}" for base in sorted(bases) for where in ("heads", "remotes/*")]
    argv = ["git", "for-each-ref", "--format=%(refname) %(objectname)", *patterns]
    key = hashlib.sha256(f"{door.team} {project.root}".encode()).hexdigest()[:16]
    stamp = door.home.run / f"bases-{key}"
    with contextlib.suppress(OSError, subprocess.SubprocessError, Refused, UnicodeError):
        tips = subprocess.run(argv, cwd=project.root, capture_output=True, timeout=_PATIENCE_S, check=True).stdout
        if not (stamp.exists() and stamp.read_bytes() == tips):
            news = _look(door, project, dict(line.split() for line in tips.decode().splitlines()))
            private_folder(stamp.parent)
            stamp.write_bytes(tips)
            return news
    return False


def _look(door: Door, project: Project, tips: dict[str, str]) -> bool:
    import asyncio

    from nightcrew_agents._git.following import in_batches
    from nightcrew_agents._git.merged import merged_among
    from nightcrew_agents._git.repository import LOCAL, Repository

    landed = list(door.every(morning.ListUnmerged(project.repo)))

    async def merged() -> list[str]:
        repository, found = await Repository.open(project.root), []
        where = "heads" if repository.remote == LOCAL else f"remotes/{repository.remote}"
        for base in {item.base for item in landed}:
            if tip := tips.get(f"refs/{where}/{base}"):
                found += await merged_among(repository, tip, [item for item in landed if item.base == base])
        return found

    commits = asyncio.run(asyncio.wait_for(merged(), _PATIENCE_S))
    return bool([id for some in in_batches(commits) for id in door.call(morning.RecordMerged(project.repo, some))])
