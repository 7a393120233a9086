"""A fan-out's files: which match, how they are shared out, and how a task is told its share.

A share is a range of the sorted paths, and the ranges leave no gaps. So a file that this checkout lacks, or that is
added after a schedule was made, still belongs to exactly one task.
"""

import asyncio
import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol import limits
from nightcrew._protocol.names import shown
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._git.program import git, listed

_INNERMOST_CHOICE = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")


class Group(NamedTuple):
    files: list[str]
    words: str  # for its task's body


def tracked(root: Path, patterns: Sequence[str], excluded: Sequence[str] = ()) -> list[str]:
    """In git's order. git does the matching, so that a task which runs the same command gets the same answer."""
    paths = listed(asyncio.run(git(root, "ls-files", "-z", "--", *_pathspecs(patterns, excluded))))
    return list(dict.fromkeys(paths))  # A file in conflict is listed once for each side.


def share_out(root: Path, patterns: Sequence[str], excluded: Sequence[str], most: int) -> list[Group]:
    """As few groups as hold the files, of even sizes."""
    files = tracked(root, patterns, excluded)
    count = -(-len(files) // most)
    shares = [files[len(files) * at // count : len(files) * (at + 1) // count] for at in range(count)]
    bounds = [None, *(share[0] for share in shares[1:]), None]
    command = shlex.join(["git", "ls-files", "--", *_pathspecs(patterns, excluded)])
    return [Group(share, _words(share, command, *bounds[at : at + 2])) for at, share in enumerate(shares)]


def _words(files: Sequence[str], command: str, first: str | None, beyond: str | None) -> str:
    sides = [
        f"are {_named(first)} or sort after it" if first else "",
        f"sort before {_named(beyond)}" if beyond else "",
    ]
    span = f"those that {', and '.join(filter(None, sides))}" if any(sides) else "all"
    return (
        f"This command lists paths in byte order:\n\n{command}\n\nOf those paths, yours are {span}. Run it if you can, "
        "since files may have come or gone. When this task was written, yours were:\n\n"
    ) + "\n".join(f"- {_named(file)}" for file in files)


def _named(path: str) -> str:
    """A name with a line break in it must not read as two, nor as an instruction."""
    return path if path.isprintable() and path == path.strip(' "') else json.dumps(path)


def _pathspecs(patterns: Sequence[str], excluded: Sequence[str]) -> list[str]:
    kinds = (("", patterns), ("exclude,", excluded))
    return [_pathspec(magic, text) for magic, some in kinds for pattern in some for text in _without_braces(pattern)]


def _pathspec(magic: str, pattern: str) -> str:
    """A lease's pattern in git's dialect, where brackets have a meaning."""
    if not re.search(r"[*?\\]", pattern):
        return f":({magic}literal){pattern}"
    return f":({magic}glob)" + re.sub(r"(?<!\\)\[", r"\\[", pattern) + "**" * pattern.endswith("/")


def _without_braces(pattern: str) -> list[str]:
    if pattern.startswith("/") or ".." in pattern.split("/") or not pattern.isprintable():
        hint = "Write it from the top of the repository, as in src/**/*.py."
        raise Refused("invalid_pattern", f"{shown(pattern)} is not a pattern within the repository.", hint)
    waiting, done = [pattern], []
    while waiting:
        text = waiting.pop(0)
        if choice := _INNERMOST_CHOICE.search(text):
            waiting += [text[: choice.start()] + option + text[choice.end() :] for option in choice[1].split(",")]
        else:
            done.append(text)
        if len(waiting) + len(done) > limits.PATTERNS_EXPANSIONS_MAX:
            raise Refused("too_large", f"{shown(pattern)} has too many choices in braces.", "Use a wildcard.")
    return list(dict.fromkeys(done))
