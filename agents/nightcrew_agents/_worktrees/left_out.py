"""What a run changed that its commit does not hold: ignored files, secrets, large files and edits in a submodule.

Git cannot list these, since its settings exist to hide them. So the folder is read before the run and after it, and
every file that differs and is not in the commit goes on one of the journal's lists: `left_out` or `by_products`.
"""

import asyncio
import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from nightcrew._host.home import read_json_or_set_aside, write_json
from nightcrew_agents._execution.folders import lies_inside, open_inside
from nightcrew_agents._git.running.output import split_nul
from nightcrew_agents._text.safe import printable
from nightcrew_agents._worktrees.by_products import is_binary, is_cache, looks_built
from nightcrew_agents._worktrees.journal import to_key, to_path, to_paths
from nightcrew_agents._worktrees.places import EVERYWHERE, Places
from nightcrew_agents._worktrees.worktree import Worktree

MISSING = "missing"
FOLDER = "folder"

_SNAPSHOT_FILE = "before.json"
_CHUNK_BYTES = 1 << 16


class _Committed(NamedTuple):
    files: set[str]
    submodules: tuple[str, ...]  # each with a slash at its end


def stamp(file: Path) -> str:
    """A file's size and time, which change when the file does; or `MISSING`, or `FOLDER`. Stamps are stored."""
    try:
        found = file.lstat()
    except OSError:
        return MISSING
    return FOLDER if stat.S_ISDIR(found.st_mode) else f"{found.st_size} {found.st_mtime_ns}"


def files_below(top: Path, places: Places = EVERYWHERE) -> Iterator[str]:
    """Every file outside caches. A link to a folder counts as a file, and so does a nested repository's .git."""
    for name, entry in places.walk(top, enters=lambda folder: folder.name != ".git" and not is_cache(folder)):
        if name != ".git" and (entry.name == ".git" or not entry.is_dir(follow_symlinks=False)):
            yield name


async def _stamps_beyond_head(worktree: Worktree, places: Places) -> dict[str, str]:
    """The stamp of each file in those places that `head` lacks."""
    if not places:
        return {}
    listed = await worktree.git("ls-tree", "-r", "-z", "--name-only", worktree.journal.head, *places.pathspecs)
    top, committed = worktree.path, set(split_nul(listed))

    def stamp_the_rest() -> dict[str, str]:
        return {path: stamp(top / path) for path in files_below(top, places) if path not in committed}

    return await asyncio.to_thread(stamp_the_rest)


async def _committed(worktree: Worktree) -> _Committed:
    rows = split_nul(await worktree.git("ls-tree", "-r", "-z", worktree.journal.head))
    entries = [row.split("\t", 1) for row in rows]
    submodules = tuple(f"{path}/" for entry, path in entries if entry.split()[1] == "commit")
    return _Committed({path for _, path in entries}, submodules)


def _read_snapshot(worktree: Worktree) -> dict[str, str]:
    snapshot = read_json_or_set_aside(worktree.folder / _SNAPSHOT_FILE, dict[str, str])
    stamps = snapshot or worktree.journal.left_by_setup
    return {to_path(key): value for key, value in stamps.items()}


async def snapshot_files(worktree: Worktree, places: Places) -> None:
    """Stamp the files before a run. What an earlier run left out is skipped, so that it still counts as changed."""
    skipped = {*worktree.journal.left_out, *worktree.journal.by_products}
    stamps = {to_key(path): value for path, value in (await _stamps_beyond_head(worktree, places)).items()}
    write_json(worktree.folder / _SNAPSHOT_FILE, {key: value for key, value in stamps.items() if key not in skipped})


async def update_left_out(worktree: Worktree, places: Places, large_or_secret: Collection[str]) -> None:
    """Update the journal's lists. The new files in `large_or_secret` are never taken for by-products."""
    before = await asyncio.to_thread(_read_snapshot, worktree)
    now = await _stamps_beyond_head(worktree, places)
    if now == before:
        set_left_out(worktree, [], [])
    else:
        await asyncio.to_thread(_sort_changes, worktree, before, now, await _committed(worktree), large_or_secret)


def _sort_changes(
    worktree: Worktree,
    before: dict[str, str],
    now: dict[str, str],
    committed: _Committed,
    large_or_secret: Collection[str],
) -> None:
    changed = [path for path in now if now[path] != before.get(path)]
    deleted = [path for path in before if path not in now and path.startswith(committed.submodules)]
    tracked_names = {path.rpartition("/")[2] for path in committed.files}
    left_out, by_products = [], []
    for path in sorted([*changed, *deleted]):
        was_in_submodule = path in before and path.startswith(committed.submodules)
        if path in large_or_secret or was_in_submodule or not looks_built(worktree.path, path, tracked_names):
            left_out.append(path)
        else:
            by_products.append(path)
    set_left_out(worktree, left_out, by_products)


def set_left_out(worktree: Worktree, left_out: Sequence[str], by_products: Sequence[str]) -> None:
    journal = worktree.journal
    journal.left_out = [to_key(path) for path in left_out]
    journal.by_products = [to_key(path) for path in by_products]
    # A person is shown a nested repository as one folder, and not as all of its files.
    repositories = [path.removesuffix(".git") for path in left_out if PurePosixPath(path).name == ".git"]
    names = (next((top for top in repositories if path.startswith(top)), path) for path in left_out)
    journal.kept_local = [printable(name) for name in dict.fromkeys(names)]


def forget_reproduced_files(worktree: Worktree, checked: Path) -> None:
    """Take off `left_out` the files that set-up and the gates also made, in the worktree `checked`.

    `checked` holds only the commit, so those files come from tools and not from the agent. An identical file is
    dropped, and one that may differ from run to run becomes a by-product.
    """
    journal = worktree.journal
    before = _read_snapshot(worktree)
    copied = set(to_paths(journal.copied))

    left_out = []
    by_products = [path for path in to_paths(journal.by_products) if not _are_identical(worktree.path, checked, path)]
    for path in to_paths(journal.left_out):
        if _are_identical(worktree.path, checked, path):
            continue
        is_a_report = path not in before and stamp(checked / path) not in (MISSING, FOLDER)  # It may tell the time.
        is_a_database = path not in copied and is_binary(checked, path) and not _is_in_a_repository(checked, path)
        if is_a_report or is_a_database:
            by_products.append(path)
        else:
            left_out.append(path)
    set_left_out(worktree, left_out, by_products)
    worktree.save()


def _are_identical(ours: Path, theirs: Path, path: str) -> bool:
    """Whether both worktrees have the same ordinary file at that path, or the same link."""
    if not (lies_inside(ours, path) and lies_inside(theirs, path)):
        return False
    with contextlib.suppress(OSError):
        if (ours / path).is_symlink():
            return _link_target(ours, path) == _link_target(theirs, path)
        with open_inside(ours, path) as our_file, open_inside(theirs, path) as their_file:
            while (chunk := our_file.read(_CHUNK_BYTES)) == their_file.read(_CHUNK_BYTES):
                if not chunk:
                    return True
    return False


def _link_target(top: Path, path: str) -> str:
    """Set-up may link to a place in its own worktree by that place's full path."""
    return str((top / path).readlink()).removeprefix(str(top))


def _is_in_a_repository(top: Path, path: str) -> bool:
    """Whether the path is in a nested repository, such as a submodule, whose files set-up did not make."""
    return any(os.path.lexists(top / folder / ".git") for folder in PurePosixPath(path).parents[:-1])
