"""Reading what git would send: the blobs that a change adds, and the files that Git LFS keeps for them."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import NamedTuple

from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.clone.submodules import SUBMODULE_MODE
from nightcrew_agents._git.running.output import batch_contents, records_and_paths

_BYTES_AT_ONCE = 16 << 20
_OVERLAP_BYTES = 16 << 10  # between the parts of a large file, so that no secret is cut in two
_LFS_POINTER = re.compile(rb"version https://\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_DELETED_MODE = "000000"


class File(NamedTuple):
    path: str
    blob: str  # empty for a submodule, which has only a name


async def read_git(repository: Repository, *args: str, stdin: str = "") -> str:
    """A push sends the real objects, whatever `git replace` has put in their place."""
    return await repository.git("--no-replace-objects", *args, stdin=stdin)


async def changed_files(repository: Repository, *commits: str) -> list[File]:
    """The files in which the second commit differs from the first; or in which one differs from all of its parents."""
    options = ("-r", "-z", "--raw", "-c", "--root", "--no-commit-id", "--no-abbrev", "--no-renames")
    files = []
    for record, path in records_and_paths(await read_git(repository, "diff-tree", *options, *commits, "--")):
        # A record has a mode for each parent and one for the commit, then as many blobs, then a status.
        *modes_and_blobs, _status = record.split()
        mode = modes_and_blobs[len(modes_and_blobs) // 2 - 1]
        if mode != _DELETED_MODE:
            files.append(File(path, "" if mode == SUBMODULE_MODE else modes_and_blobs[-1]))
    return files


async def read_files(repository: Repository, files: Sequence[File]) -> AsyncIterator[tuple[File, bytes]]:
    """Each file with its content. A file in Git LFS comes several times: its pointer, and then its parts."""
    for batch in await _batches(repository, [file for file in files if file.blob]):
        blobs = "".join(f"{file.blob}\n" for file in batch)
        output = await read_git(repository, "cat-file", "--batch", stdin=blobs)
        for file, content in zip(batch, batch_contents(output), strict=True):
            yield file, content
            for part in _large_file_parts(repository, content):
                yield file, part


async def _batches(repository: Repository, files: Sequence[File]) -> list[list[File]]:
    """The files, in groups that are small enough to hold in memory."""
    if not files:
        return []
    blobs = "".join(f"{file.blob}\n" for file in files)
    sizes = await read_git(repository, "cat-file", "--batch-check=%(objectsize)", stdin=blobs)
    batches: list[list[File]] = []
    room = 0
    for file, size in zip(files, map(int, sizes.splitlines()), strict=True):
        if size >= room:
            batches.append([])
            room = _BYTES_AT_ONCE
        batches[-1].append(file)
        room -= size
    return batches


def _large_file_parts(repository: Repository, pointer: bytes) -> Iterator[bytes]:
    """A file that this clone lacks is not sent from it either."""
    found = _LFS_POINTER.match(pointer)
    if not found:
        return
    oid = found[1].decode()
    path = repository.git_dir / "lfs" / "objects" / oid[:2] / oid[2:4] / oid
    if not path.is_file():
        return
    with path.open("rb") as file:
        overlap = b""
        while part := file.read(_BYTES_AT_ONCE):
            yield overlap + part
            overlap = part[-_OVERLAP_BYTES:]
