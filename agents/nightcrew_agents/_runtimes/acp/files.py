"""The worker's own dealings with a run's files. It is in no box, so it follows no link that the run may have made."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_READ_BYTES_MAX = 8 << 20


def read_below(top: Path, relative: Path) -> bytes:
    with _opened_below(top, relative, to_write=False) as file:
        content = file.read(_READ_BYTES_MAX + 1)
    if len(content) > _READ_BYTES_MAX:
        raise OSError("The file is too large to be read in this way.")
    return content


def write_below(top: Path, relative: Path, content: bytes) -> None:
    with _opened_below(top, relative, to_write=True) as file:
        file.write(content)


@contextlib.contextmanager
def _opened_below(top: Path, relative: Path, *, to_write: bool) -> Iterator[IO[bytes]]:
    with contextlib.ExitStack() as opened:
        folder = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, folder)
        for name in relative.parts[:-1]:
            if to_write:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            opened.callback(os.close, folder)
        access = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if to_write else os.O_RDONLY
        descriptor = os.open(relative.name, access | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
        opened.callback(os.close, descriptor)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError("It is not a plain file.")
        with os.fdopen(descriptor, "wb" if to_write else "rb", closefd=False) as file:
            yield file


def change_times(top: Path) -> dict[str, int]:
    """When each file below `top` last changed, by its path. Two of these differ if any file was written or removed."""
    times = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (f"{folder}/{name}" for name in files if name != ".git"):
            with contextlib.suppress(OSError):
                times[path] = os.lstat(path).st_ctime_ns
    return times
