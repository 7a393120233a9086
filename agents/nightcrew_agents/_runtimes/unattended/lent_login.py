"""A CLI's stored login, lent to a box as a copy.

A refresh may void the token that it replaces. So the copy and the person's file are kept in step, both ways, for as
long as the run lasts.
"""

import asyncio
import contextlib
import json
import os
import re
import stat
import threading
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from nightcrew._host.home import write_file
from nightcrew._transport.cancellation import stop

_LOOK_EVERY_S = 0.2
_BYTES_MAX = 1 << 20
_CHANGED_BY_A_REFRESH = re.compile(r"\w*token|\w*expir\w*|last_refresh|refresh|access", re.IGNORECASE)


class Lent(Protocol):
    was_renewed_outside: bool  # while the run lasted

    def bring_in_step(self) -> None:
        """May block."""


class LentLogin:
    def __init__(self, original: Path, copy: Path, only: str = "") -> None:
        """The folder of `copy` must be one that the box cannot replace, such as a mount.

        `only` is the key of the CLI's own login, in a file that also holds others.
        """
        self._original, self._copy, self._only = original, copy, only
        self._lent: bytes | None = None  # the person's login, when the two were last in step
        self._copy_seen: bytes | None = None
        self.was_renewed_outside = False

    def bring_in_step(self) -> None:
        """If both have changed, the person's counts."""
        original, copy = _read_plain_file(self._original.resolve()), _read_plain_file(self._copy)
        to_lend = self._part_to_lend(original) if original else None
        if original is None or to_lend is None:  # There is no such login, or the person's CLI is just writing it.
            return
        if to_lend != self._lent:
            write_file(self._copy, to_lend)
            self.was_renewed_outside = self._lent is not None
            self._lent = self._copy_seen = to_lend
        elif copy is not None and copy != self._copy_seen:
            if refreshed := self._refreshed(original, copy):
                write_file(self._original.resolve(), refreshed)
                self._lent = self._part_to_lend(refreshed)
            self._copy_seen = copy

    def _part_to_lend(self, original: bytes) -> bytes | None:
        if not self._only:
            return original
        login = _table_in(original).get(self._only)
        return json.dumps({self._only: login}).encode() if login else None

    def _refreshed(self, original: bytes, copy: bytes) -> bytes | None:
        """The person's file with the copy's tokens. None if the copy has no new ones, or is not whole."""
        old, new = _table_in(original), _table_in(copy)
        lent = {self._only: old[self._only]} if self._only else old
        try:
            refreshed = old | _with_new_tokens(lent, new)
        except _TokenMissing:
            return None
        return json.dumps(refreshed, indent=2).encode() if refreshed != old else None


@contextlib.asynccontextmanager
async def lending(logins: Sequence[Lent]) -> AsyncIterator[None]:
    one_at_a_time = threading.Lock()  # A thread goes on when the task that awaits it is stopped.

    def bring_all_in_step() -> None:
        with one_at_a_time:
            for login in logins:
                with contextlib.suppress(OSError):  # The run may have put a folder in the copy's place.
                    login.bring_in_step()

    async def keep_in_step() -> None:
        while logins:
            await asyncio.sleep(_LOOK_EVERY_S)
            await asyncio.to_thread(bring_all_in_step)

    await asyncio.to_thread(bring_all_in_step)
    keeping = asyncio.create_task(keep_in_step())
    try:
        yield
    finally:
        await stop(keeping)
        await asyncio.shield(asyncio.to_thread(bring_all_in_step))


def _read_plain_file(path: Path) -> bytes | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        return os.read(descriptor, _BYTES_MAX) if stat.S_ISREG(os.fstat(descriptor).st_mode) else None
    finally:
        os.close(descriptor)


def _table_in(text: bytes) -> dict[str, Any]:
    """Empty unless the text is a whole JSON object."""
    try:
        table = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return table if isinstance(table, dict) else {}


class _TokenMissing(Exception):
    """The copy lacks a token that the original has, as when the CLI has logged out."""


def _with_new_tokens(old: dict[str, Any], new: object) -> dict[str, Any]:
    """Only tokens and their times are taken from `new`, so that a run cannot add or change a setting by this file."""
    merged = dict(old)
    for key, value in old.items():
        new_value = new.get(key) if isinstance(new, dict) else None
        if isinstance(value, dict):
            merged[key] = _with_new_tokens(value, new_value)
        elif value and _CHANGED_BY_A_REFRESH.fullmatch(key):
            if not (new_value and isinstance(new_value, str if isinstance(value, str) else int | float)):
                raise _TokenMissing
            merged[key] = new_value
    return merged
