"""Reading and writing git's formats for programs, such as the NUL-separated lists of -z."""

import os
from collections.abc import Iterable, Iterator

FILE_MODES = ("100644", "100755")  # of ordinary files in a tree
# With these options, `git log` prints a record and a path for each file that each commit changes. Because of -c, a
# merge lists the files that differ from all of its parents.
RAW_LOG = ("--format=", "-z", "--raw", "-c", "--root", "--no-abbrev", "--no-renames", "--no-show-signature")


def split_nul(output: str) -> list[str]:
    return [item for item in output.split("\0") if item]


def join_nul(items: Iterable[str]) -> str:
    return "".join(f"{item}\0" for item in items)


def records_and_paths(output: str) -> list[tuple[str, str]]:
    """Parse a diff made with --raw or --name-status, and without renames, which would have two paths."""
    fields = split_nul(output)
    return list(zip(fields[::2], fields[1::2], strict=True))


def batch_contents(output: str) -> Iterator[bytes]:
    """The content of each object that `git cat-file --batch` printed."""
    data = os.fsencode(output)
    at = 0
    while at < len(data):
        start = data.index(b"\n", at) + 1  # after the object's heading, which ends with its size
        size = int(data[at:start].split()[-1])
        yield data[start : start + size]
        at = start + size + 1
