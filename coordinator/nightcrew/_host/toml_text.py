"""Reading TOML that a person wrote, so that whatever is wrong with it is a `ValueError` that names the cause."""

from collections.abc import Iterator
from typing import Any

_DEPTH_MAX = 50  # far more than any settings need, and little enough for the libraries that recurse
TOO_DEEP = "it is nested too deeply"

Keys = tuple[str, ...]


def walk(value: object, keys: Keys = (), depth: int = 0) -> Iterator[tuple[Keys, object]]:
    """Every table, list and plain value, with the keys that lead to it."""
    if depth > _DEPTH_MAX:
        raise ValueError(TOO_DEEP)
    yield keys, value
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from walk(inner, (*keys, key), depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from walk(inner, keys, depth + 1)


def parse_toml(text: str) -> dict[str, Any]:
    import tomllib  # Most commands import this module, and some read no file.

    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    list(walk(document))  # tomllib reads a dotted key of any length.
    return document
