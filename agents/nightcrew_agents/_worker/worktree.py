"""One claim's worktree, in a folder that lasts, with a journal from which another worker can salvage it.

Its work is the difference between two commits: `start`, which it builds on, and `head`, its latest snapshot. The
agent sees HEAD at `start` and all the work as uncommitted changes, whoever made them and on whichever host.
"""

import asyncio
import fcntl
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from msgspec import Struct

from nightcrew._home import private_folder, read_json, write_json
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.program import GitFailed, git, listed
from nightcrew_agents._git.repository import SKIP_CI, Repository
from nightcrew_agents._git.snapshot import snapshot, untracked
from nightcrew_agents._git.worktrees import add_worktree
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
    unpushed: bool = False  # a push has failed since
    recording: bool = False  # whether files that change are work, rather than the doing of set-up or a gate
    copied: list[str] = []  # never work, as they may be the person's secrets
    left_by_setup: dict[str, str] = {}  # with size and time: not work, unless the agent changes them
    kept_local: list[str] = []

    @property
    def saved_elsewhere(self) -> bool:
        return not self.task or self.head in (self.start, self.pushed)


class Worktree:
    """Whoever has one of these has the folder's lock, until `release`."""

    def __init__(self, repository: Repository, folder: Path, lock: int, journal: Journal) -> None:
        self.repository, self.folder, self.lock, self.journal = repository, folder, lock, journal
        self.path = folder / repository.root.name

    @classmethod
    async def create(
        cls, repository: Repository, folder: Path, journal: Journal, copy: Sequence[str] = ()
    ) -> "Worktree":
        """`journal.head` may hold earlier work, which then appears as uncommitted changes."""
        private_folder(folder)
        lock = _lock(folder)
        if lock is None:
            raise Refused("busy", f"Another worker is using {folder}.", "Try again.")
        worktree = cls(repository, folder, lock, journal)
        try:
            worktree._save()
            record = await add_worktree(repository, worktree.path, journal.start, "--detach", files=journal.head)
            journal.git_dir = str(record)
            worktree._save()
            await worktree.point_head_at(journal.start)
            await asyncio.to_thread(worktree.copy_in, copy)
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
        try:
            self.disown()
            await asyncio.to_thread(_delete, self.folder, self.journal)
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

    async def check_out(self, commit: str) -> None:
        """Make the tracked files exactly that commit's."""
        await self._fill(commit, commit)

    def copy_in(self, paths: Sequence[str]) -> None:
        """Never over a tracked file: the person's uncommitted edit to one would be taken for the agent's work."""
        root = self.repository.root
        for path in paths:
            top = root / path
            for source in top.rglob("*") if top.is_dir() else [top] * top.exists():
                name = source.relative_to(root).as_posix()
                target = self.path / name
                inside = target.parent.resolve().is_relative_to(self.path.resolve())
                if inside and not os.path.lexists(target) and (source.is_symlink() or source.is_file()):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(source, target, follow_symlinks=source == top)
                    self.journal.copied.append(_key(name))

    def _stamp(self, path: str) -> str:
        try:
            found = (self.path / path).lstat()
        except OSError:
            return "missing"
        return "folder" if stat.S_ISDIR(found.st_mode) else f"{found.st_size} {found.st_mtime_ns}"

    async def _modified(self, index: Path) -> list[str]:
        """Tracked files and submodules that differ from the index."""
        options = ("--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=none")
        return listed(await git(self.path, "diff", *options, env=self._env | {"GIT_INDEX_FILE": str(index)}))

    async def start_recording(self) -> None:
        """From here on, what changes in the folder is work."""
        journal, index = self.journal, self.folder / "index"
        found = [*await untracked(self.path, index, journal.head, env=self._env), *await self._modified(index)]
        journal.left_by_setup = {_key(p): self._stamp(p) for p in found if printable(p) not in journal.kept_local}
        journal.origin, journal.recording = journal.head, True
        self._save()

    async def record(self, *, last: bool = False) -> None:
        """Make `head` hold the files as they are."""
        journal, repository = self.journal, self.repository
        if not journal.recording:
            return
        tree, kept_local = await self._work_in_folder()
        at = await git(self.path, "rev-parse", "--verify", "HEAD", env=self._env)
        if not await repository.contains(at, journal.start):  # The agent checked out something that lacks landed work.
            tree = (await repository.merge(await repository.commit(tree, [at], "Work"), journal.start)).tree
        if tree != await repository.tree(journal.head):
            journal.head = await repository.commit(tree, [journal.head], f"Checkpoint {journal.task} {SKIP_CI}")
        journal.kept_local, journal.recording = list(map(printable, kept_local)), not last
        self._save()

    async def _work_in_folder(self) -> tuple[str, list[str]]:
        """A tree, and what stays out of it. A submodule's edits do, since nothing here could push them."""
        journal, index = self.journal, self.folder / "index"
        untouched = [path for key, stamp in journal.left_by_setup.items() if self._stamp(path := _path(key)) == stamp]
        not_work = {*untouched, *map(_path, journal.copied)}
        submodules = []
        if (self.path / ".gitmodules").exists():
            await untracked(self.path, index, journal.origin, env=self._env)
            submodules = [path for path in await self._modified(index) if (self.path / path / ".git").exists()]
        found = await snapshot(self.path, index, journal.origin, env=self._env, leave_out=not_work)
        if not (untouched or submodules):
            return found.tree, found.kept_local
        env = self._env | {"GIT_INDEX_FILE": str(index), "GIT_LITERAL_PATHSPECS": "1"}
        changed = listed(await git(self.path, "diff-index", "--cached", "--name-only", "-z", journal.origin, env=env))
        if undone := [path for path in changed if path in not_work or path in submodules]:
            options = ("--quiet", "--no-refresh", "--pathspec-from-file=-", "--pathspec-file-nul")
            await git(self.path, "reset", *options, journal.origin, env=env, stdin="\0".join(undone))
        return await git(self.path, "write-tree", env=env), found.kept_local + [f"{path}/" for path in submodules]

    async def rebuild_on(self, start: str) -> list[str]:
        """Merge the work with a newer start, in the folder too. Gives the files that conflict."""
        journal = self.journal
        assert not journal.recording
        message, theirs = f"Update {journal.task} {SKIP_CI}", start
        if not await self.repository.contains(start, journal.start):  # Even so it replaces it, as after a squash.
            theirs = await self.repository.commit(f"{start}^{{tree}}", [start, journal.start], message)
        head, conflicts = await self.repository.merged(journal.head, theirs, message)
        await git(self.path, "read-tree", "--reset", journal.head, env=self._env)
        journal.start, journal.head = start, head
        await self._fill(head, start)
        return conflicts

    async def has_work(self) -> bool:
        journal, tree = self.journal, self.repository.tree
        return journal.head != journal.start and await tree(journal.head) != await tree(journal.start)

    async def push(self, remote: str) -> bool:
        """Says whether the work now exists elsewhere. While it does not, a ref that is no branch keeps it from gc."""
        journal, repository = self.journal, self.repository
        if journal.pushed != journal.head:
            try:
                await repository.push(remote, journal.head, journal.branch)
            except GitFailed:
                await repository.git("update-ref", f"refs/{journal.branch}", journal.head)
                journal.unpushed = True
                self._save()
                return False
            if journal.unpushed:
                await repository.git("update-ref", "-d", f"refs/{journal.branch}")
            journal.pushed, journal.unpushed = journal.head, False
            self._save()
        return True


def _key(path: str) -> str:
    """A file's name as JSON can hold it, which it cannot if the name is not UTF-8."""
    return quote(os.fsencode(path))


def _path(key: str) -> str:
    return os.fsdecode(unquote_to_bytes(key))


def read_journal(folder: Path) -> Journal | None:
    try:
        return read_json(folder / "journal.json", Journal)
    except (Refused, OSError):  # What cannot be understood is left alone.
        return None


def _delete(folder: Path, journal: Journal) -> None:
    """Only this worktree's own record goes: `git worktree prune` would also drop the person's."""
    for each in filter(None, (journal.git_dir, str(folder))):
        shutil.rmtree(each, ignore_errors=True)


def remove_if_spent(folder: Path) -> None:
    """It needs neither the hub nor the clone. One that might hold work is left for a worker to salvage."""
    if not read_journal(folder) or (lock := _lock(folder)) is None:  # One that is being made has no journal yet.
        return
    try:
        journal = read_journal(folder)
        if journal and not (journal.recording or journal.kept_local) and journal.saved_elsewhere:
            _delete(folder, journal)
    finally:
        os.close(lock)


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
