"""One worktree of nightcrew's, in a folder that also holds its journal and that outlasts its worker.

A claim's work is the difference between two commits: `start`, which it builds on, and `head`, its latest checkpoint.
The agent sees HEAD at `start` and all the work as uncommitted changes, whoever made them and on whichever host.
"""

import asyncio
import contextlib
import fcntl
import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from nightcrew._host.home import Home, private_folder, write_json
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.folders import lies_inside, remove_tree
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.clone.submodules import fill_submodules
from nightcrew_agents._git.clone.worktrees import add_worktree
from nightcrew_agents._git.running.filters import filter_settings
from nightcrew_agents._git.running.runner import git
from nightcrew_agents._git.tasks.branches import stop_withholding, withhold
from nightcrew_agents._git.tasks.covers import push_work
from nightcrew_agents._git.tasks.work import Work, moved_onto
from nightcrew_agents._secrets.findings import SecretsFound
from nightcrew_agents._secrets.known import KnownSecrets
from nightcrew_agents._secrets.search import SecretSearch
from nightcrew_agents._worktrees.by_products import set_aside
from nightcrew_agents._worktrees.hindrances import clear_hindrances
from nightcrew_agents._worktrees.journal import IN_USE, KEPT, Journal, read_journal, to_key, to_paths
from nightcrew_agents._worktrees.places import EVERYWHERE, Places

OWN_INDEX = "index"  # nightcrew's, in the worktree's folder

# A person's settings may tell git not to look at some files, or not closely. nightcrew always looks.
_SETTINGS = (
    "core.sparseCheckout=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.untrackedCache=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
)


def worktrees_root(home: Home, team: str) -> Path:
    return home.root / "worktrees" / team


def unused_folder(root: Path, name: str) -> Path:
    """An epoch recurs after the hub is restored, and the older folder of that name may hold kept files."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(root / each for each in names if not (root / each).exists())


class Worktree:
    """An instance holds the folder's lock, until `release`."""

    def __init__(self, repository: Repository, folder: Path, lock: int, journal: Journal) -> None:
        self.repository = repository
        self.folder = folder
        self.lock = lock
        self.journal = journal
        self.path = folder / repository.root.name
        self.is_removed = False  # The path tells nothing: the next worktree may have it already.
        self._filters: list[str] | None = None

    @classmethod
    async def create(
        cls, repository: Repository, folder: Path, journal: Journal, copy: Sequence[str] = ()
    ) -> "Worktree":
        """Make a worktree in a new folder. Any earlier work in `journal.head` appears as uncommitted changes."""
        worktree = cls(repository, folder, lock_new_folder(folder), journal)
        try:
            worktree.save()
            git_dir = await add_worktree(repository, worktree.path, journal.start, "--detach", files=journal.head)
            journal.git_dir = str(git_dir)
            worktree.save()
            await worktree._point_head_at(journal.start)
            await asyncio.to_thread(worktree._copy_from_checkout, copy)
        except BaseException:
            await worktree.remove()
            raise
        return worktree

    @classmethod
    def take_over(cls, repository: Repository, folder: Path) -> "Worktree | None":
        """Lock an existing folder. None while its worker, or anything that its worker started, still runs."""
        lock = lock_folder(folder)
        if lock is None:
            return None
        journal = read_journal(folder)
        if journal is None:
            os.close(lock)
            return None
        return cls(repository, folder, lock, journal)

    def release(self) -> None:
        lock, self.lock = self.lock, -1  # So that a second call closes nothing.
        if lock >= 0:
            os.close(lock)

    def keep(self) -> None:
        """No worker will salvage or tidy this folder from now on."""
        (self.folder / IN_USE).rename(self.folder / KEPT)

    async def remove(self) -> None:
        try:
            await asyncio.to_thread(delete_folder, self.folder, self.journal)
            self.is_removed = True
        finally:
            self.release()

    async def places_beyond(self, commit: str) -> Places:
        """Where the folder may hold anything but the commit's ordinary files and folders, edited or not."""
        return EVERYWHERE

    async def own_index(self, commit: str) -> Path:
        """nightcrew's index for this worktree, reset to the commit."""
        index = self.folder / OWN_INDEX
        index.with_name("index.lock").unlink(missing_ok=True)  # left by a worker that was killed
        await self._reset_index(index, commit)
        return index

    async def _reset_index(self, index: Path, commit: str) -> None:
        await self.git("read-tree", "--reset", commit, index=index)

    def save(self) -> None:
        write_json(self.folder / IN_USE, self.journal)

    async def git(self, *args: str, index: Path | None = None, stdin: str = "") -> str:
        """The agent can write the folder's .git file, so git is never left to find the repository by it."""
        # The clone's settings describe the clone's file system. The journal, which is not executable and has a
        # lower-case name, shows how the worktree's file system behaves.
        keeps_modes = not os.access(self.folder / IN_USE, os.X_OK)
        ignores_case = (self.folder / IN_USE.upper()).exists()
        if self._filters is None:
            self._filters = await filter_settings(self.repository.root, self.repository.git_dir)
        settings = (*_SETTINGS, *self._filters, f"core.fileMode={keeps_modes}", f"core.ignoreCase={ignores_case}")
        env = {"GIT_DIR": self.journal.git_dir, "GIT_WORK_TREE": str(self.path), "GIT_LITERAL_PATHSPECS": "1"}
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        return await git(self.path, *args, env=env, stdin=stdin, settings=settings)

    async def _point_head_at(self, commit: str) -> None:
        """Detach HEAD there, since an agent may have checked out a branch, which must not move."""
        await self.git("update-ref", "--no-deref", "HEAD", commit)
        await self.git("read-tree", "--reset", commit)

    def _copy_from_checkout(self, paths: Sequence[str]) -> None:
        """A tracked file is never replaced, or the person's uncommitted edit would be taken for the agent's work."""
        root = self.repository.root
        self.journal.copy = [to_key(path) for path in paths]
        for path in paths:
            top = root / path
            sources = top.rglob("*") if top.is_dir() else [top]
            for source in sources:
                name = source.relative_to(root).as_posix()
                # A link that `paths` names is followed. A link inside a folder is copied as a link.
                is_a_file = source.is_file() or (source.is_symlink() and source != top)
                if is_a_file and self.has_room_for(name):
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(source, self.path / name, follow_symlinks=source == top)
                    self.journal.copied.append(to_key(name))

    def has_room_for(self, name: str) -> bool:
        """Whether a file can be put at that path, with nothing in its way and no link that would lead it elsewhere."""
        return lies_inside(self.path, name) and not os.path.lexists(self.path / name)

    async def rebuild_on(self, start: str) -> None:
        """Move the work onto a newer start, in the folder too."""
        await self.change_to(await moved_onto(self.repository, self.journal.work, start, f"Update {self.journal.task}"))

    async def change_to(self, moved: Work) -> None:
        """Make this the work, in the folder too. Its head must descend from the present one."""
        journal = self.journal
        assert not journal.recording
        await asyncio.to_thread(clear_hindrances, self.path, await self.places_beyond(journal.head))
        await self._move_kept_files_out_of_the_way(moved.head)
        # A fresh index, since the agent's own may mark files as not to be touched.
        await self.git("read-tree", "--empty")
        await self.git("read-tree", "--reset", journal.head)
        journal.start, journal.head = moved
        await self.git("read-tree", "--reset", "-u", journal.head)
        await self._point_head_at(moved.start)
        self.save()
        await fill_submodules(self.repository, self.path, Path(journal.git_dir))

    async def _move_kept_files_out_of_the_way(self, commit: str) -> None:
        """Git overwrites an untracked file if the commit has one of the same name."""
        journal = self.journal
        incoming = set((await self.git("ls-tree", "-r", "-z", "--name-only", commit)).split("\0"))
        for path in incoming.intersection(to_paths(journal.left_out)):
            if lies_inside(self.path, path) and os.path.lexists(self.path / path):
                (self.path / path).rename(self.path / f"{path}.kept")
                journal.left_out.append(to_key(f"{path}.kept"))
                journal.copied.append(to_key(f"{path}.kept"))  # Its new name may be neither ignored nor secret.

    async def has_work(self) -> bool:
        start, head = self.journal.work
        return head != start and await self.repository.tree(head) != await self.repository.tree(start)

    async def search_for_secrets(self, secrets: KnownSecrets) -> None:
        """Call this before `push`. Either `secrets_found` is set, or `head` and its history are now safe to push."""
        journal, repository = self.journal, self.repository
        secrets.watch_copied(repository.root, to_paths(journal.copy))
        search = SecretSearch(repository, secrets, journal.task, journal.start, journal.passed_secrets)
        try:
            head = await search.safe_to_push(journal.head, *filter(None, [journal.pushed]))
        except SecretsFound as found:
            await withhold(repository, journal.branch, journal.head)
            journal.secrets_found = found.findings
        else:
            if journal.secrets_found:
                await stop_withholding(repository, [journal.branch])
            journal.head, journal.secrets_found = head, ()
        self.save()

    async def push(self, remote: str) -> None:
        journal, repository = self.journal, self.repository
        head = journal.head
        assert not journal.secrets_found
        if journal.pushed == head:
            return
        if journal.covers_ci:
            await push_work(repository, remote, journal.branch, journal.work, cover_ci=True)
        else:
            await repository.push(remote, head, journal.branch)
        journal.pushed = head
        await self.forget_unpushed()

    async def forget_unpushed(self) -> None:
        if self.journal.unpushed:
            await self.repository.git("update-ref", "-d", f"refs/{self.journal.branch}")
        self.journal.unpushed = False
        self.save()

    async def note_unpushed(self) -> None:
        """While the work exists nowhere else, a ref that is no branch keeps it from git's garbage collection."""
        await self.repository.git("update-ref", f"refs/{self.journal.branch}", self.journal.head)
        self.journal.unpushed = True
        self.save()


def delete_folder(folder: Path, journal: Journal) -> None:
    """Only this worktree's git folder is deleted with it. `git worktree prune` would also drop the person's."""
    set_aside(folder, journal)
    (folder / IN_USE).unlink(missing_ok=True)
    if journal.git_dir:
        shutil.rmtree(journal.git_dir, ignore_errors=True)
    remove_tree(folder)


def remove_if_saved(folder: Path) -> None:
    """Delete an unused worktree, with no need of the hub or the clone. Any with work are left to be salvaged."""
    if not read_journal(folder):  # A worktree that is being made has no journal yet.
        return
    lock = lock_folder(folder)
    if lock is None:
        return
    try:
        journal = read_journal(folder)
        if journal and not (journal.recording or journal.kept_local) and journal.saved_elsewhere:
            delete_folder(folder, journal)
    finally:
        os.close(lock)


def lock_new_folder(folder: Path) -> int:
    private_folder(folder.parent)
    folder.mkdir(mode=0o700)
    lock = lock_folder(folder)
    if lock is None:
        raise Refused("busy", f"Another worker is using {folder}.", "Try again.")
    return lock


def lock_folder(folder: Path) -> int | None:
    """An open file that holds the lock, or None if the folder is gone or somebody else has it."""
    try:
        lock = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return None
    with contextlib.suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(lock), folder.stat()):  # The next worktree may have the name by now.
            return lock
    os.close(lock)
    return None
