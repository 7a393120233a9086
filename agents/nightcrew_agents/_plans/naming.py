"""What a plan's file is called in its tasks' keys. An import and a mirrored list agree on it, so nothing is doubled."""

import os
from pathlib import Path


def name_of(path: Path, root: Path | None = None) -> str:
    """`path` has no symlink in it."""
    if root and path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    home = Path(os.path.realpath(Path.home()))
    return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)


def as_origin(name: str) -> str:
    """In a key, the first # ends the origin."""
    return name.replace("#", "%23")


def from_origin(origin: str) -> str:
    return origin.replace("%23", "#")
