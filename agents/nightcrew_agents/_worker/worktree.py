"""One claim's worktree, in a folder that lasts, with a journal from which another worker can salvage it.

Its work is the difference between two commits: `start`, which it builds on, and `head`, its latest snapshot. The
agent sees HEAD at `start` and all the work as uncommitted changes, whoever made them and on whichever host.
"""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct

from nightcrew._home import private_folder, read_json, write_json
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.program import GitFailed, git
from nightcrew_agents._git.repository import LOCAL, SKIP_CI, Repository
from nightcrew_agents._git.snapshot import snapshot, untracked
from nightcrew_agents._processes import Watched
from nightcrew_agents._text import printable


class Journal(Struct, kw_only=True):
    clone: str
    owner: Watched | None
    task: str = ""  # none, for a worktree that only checks a base
    uid: str = ""
    epoch: int = 0
    branch: str = ""
    git_dir: str = ""
    start: str
    origin: str = ""  # the head when recording began, so that any file which it lacks is a new one
    head: str
    pushed: str = ""  # the last head that is known to be elsewhere
    recording: bool = False  # whether files that change are work, rather than the doing of set-up or a gate
    not_work: list[str] = []  # what set-up and copying left
    kept_local: list[str] = []


class Worktree:
    """Whoever has one of these has the folder's lock, until `release`."""

    def __init__(self, repository: Repository, folder: Path, lock: int, journal: Journal) -> None:
        self.repository, self.folder, self.lock, self.journal = repository, folder, lock, journal
        self.path = folder / repository.root.name

    @classmethod
    async def create(cls, repository: Repository, folder: Path, journal: Journal) -> "Worktree":
        """`journal.head` may hold earlier work, which then appears as uncommitted changes."""
        private_folder(folder)
        lock = _lock(folder)
        if lock is None:
            raise Refused("busy", f"Another worker is using {folder}.", "Try again.")
        worktree = cls(repository, folder, lock, journal)
        try:
            worktree._save()
            # Git names its record after the folder, and two workers adding one name at once can both get it.
            unique = folder / f"{folder.name}-{os.urandom(3).hex()}"
            await repository.git("worktree", "add", "--quiet", "--detach", "--no-checkout", str(unique), journal.start)
            journal.git_dir = await git(unique, "rev-parse", "--absolute-git-dir")
            unique.rename(worktree.path)
            (Path(journal.git_dir) / "gitdir").write_text(f"{worktree.path / '.git'}\n")
            await worktree._fill(journal.head, journal.start)
        except BaseException:
            await worktree.remove()
            raise
        return worktree

    @classmethod
    def take_over(cls, repository: Repository, folder: Path) -> "Worktree | None":
        """None while its worker, or anything that its worker started, is still there."""
        lock = _lock(folder)
        journal = None if lock is None else read_journal(folder)
        if lock is not None and journal is None:
            os.close(lock)
        return cls(repository, folder, lock, journal) if lock is not None and journal else None

    def release(self) -> None:
        lock, self.lock = self.lock, -1
        if lock >= 0:
            os.close(lock)

    def disown(self) -> None:
        """No worker will look at it again."""
        (self.folder / "journal.json").unlink(missing_ok=True)

    async def remove(self) -> None:
        """Only this worktree's own record goes: `git worktree prune` would also drop the person's."""
        try:
            self.disown()
            for folder in filter(None, (self.journal.git_dir, str(self.folder))):
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
        finally:
            self.release()

    def _save(self) -> None:
        write_json(self.folder / "journal.json", self.journal)

    @property
    def _env(self) -> dict[str, str]:
        """The agent can write the folder's .git file, so git is never left to find the repository by it."""
        return {"GIT_DIR": self.journal.git_dir, "GIT_WORK_TREE": str(self.path)}

    async def _fill(self, files: str, head: str) -> None:
        await git(self.path, "read-tree", "--reset", "-u", files, env=self._env)
        await self.point_head_at(head)
        self._save()

    async def point_head_at(self, commit: str) -> None:
        """An agent may have checked a branch out, and that branch must not move."""
        await git(self.path, "update-ref", "--no-deref", "HEAD", commit, env=self._env)
        await git(self.path, "read-tree", "--reset", commit, env=self._env)

    def copy_in(self, paths: Sequence[str]) -> None:
        for path in paths:
            source, target = self.repository.root / path, self.path / path
            if source.exists() and not target.is_symlink() and target.resolve().is_relative_to(self.path.resolve()):
                target.parent.mkdir(parents=True, exist_ok=True)
                (partial(shutil.copytree, dirs_exist_ok=True) if source.is_dir() else shutil.copy2)(source, target)

    async def start_recording(self) -> None:
        """From here on, what changes in the folder is work."""
        journal = self.journal
        found = await untracked(self.path, self.folder / "index", journal.head, env=self._env)
        journal.not_work = [path for path in found if printable(path) == path and path not in journal.kept_local]
        journal.origin, journal.recording = journal.head, True
        self._save()

    async def record(self, *, last: bool = False) -> None:
        """Make `head` hold the files as they are."""
        journal = self.journal
        if not journal.recording:
            return
        found = await snapshot(
            self.path, self.folder / "index", journal.origin, env=self._env, leave_out=set(journal.not_work)
        )
        if found.tree != await self.repository.tree(journal.head):
            journal.head = await self.repository.commit(
                found.tree, [journal.head], f"Checkpoint {journal.task} {SKIP_CI}"
            )
        journal.kept_local, journal.recording = list(map(printable, found.kept_local)), not last
        self._save()

    async def rebuild_on(self, start: str) -> list[str]:
        """Merge the work with a newer start, in the folder too. Gives the files that conflict."""
        journal = self.journal
        assert not journal.recording
        head, conflicts = await self.repository.merged(journal.head, start, f"Update {journal.task} {SKIP_CI}")
        await git(self.path, "read-tree", "--reset", journal.head, env=self._env)
        journal.start, journal.head = start, head
        await self._fill(head, start)
        return conflicts

    async def has_work(self) -> bool:
        journal, tree = self.journal, self.repository.tree
        return journal.head != journal.start and await tree(journal.head) != await tree(journal.start)

    async def push(self, remote: str) -> bool:
        """Says whether the work now exists elsewhere. While it does not, a local branch keeps it from git's gc."""
        journal, repository = self.journal, self.repository
        if journal.pushed != journal.head:
            try:
                await repository.push(remote, journal.head, journal.branch)
            except GitFailed:
                await repository.git("update-ref", f"refs/heads/{journal.branch}", journal.head)
                return False
            if remote != LOCAL:
                await repository.git("update-ref", "-d", f"refs/heads/{journal.branch}")
            journal.pushed = journal.head
            self._save()
        return True


def read_journal(folder: Path) -> Journal | None:
    try:
        return read_json(folder / "journal.json", Journal)
    except (Refused, OSError):  # What cannot be understood is left alone.
        return None


def journals(root: Path, repository: Repository) -> Iterator[tuple[Path, Journal]]:
    for folder in sorted(root.glob("*/")):
        if (journal := read_journal(folder)) and journal.clone == str(repository.root):
            yield folder, journal


def _lock(folder: Path) -> int | None:
    try:
        lock = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock
