"""Edits to several settings files: worked out in memory first, and then written all or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nightcrew._host.home import Home, read_json, write_file, write_json
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._settings_files.document import Document, Malformed
from nightcrew_agents._settings_files.entries import Before, Entry
from nightcrew_agents._settings_files.json_document import JsonDocument
from nightcrew_agents._settings_files.toml_document import TomlDocument

_BOM = "\ufeff"


class SettingsFile(NamedTuple):
    path: Path
    entries: list[Entry]
    comments: bool = False  # whether the CLI allows them in this JSON file


@dataclass
class Draft:
    """One file, with its edits so far."""

    path: Path
    old: bytes | None  # None if there is no such file
    document: Document
    before: Before
    original_text: str  # the document's text when it was read
    removing: bool = False  # whether any of nightcrew's entries are being taken out

    @property
    def new(self) -> bytes | None:
        """What the file is to hold. None if there is to be no file, as when only nightcrew ever wrote to it."""
        text = self.document.text
        if text == self.original_text:
            return self.old
        if self.removing and text.strip() in ("", "{}") and not self.before.existed and not self.path.is_symlink():
            return None
        if self.old and self.old.startswith(_BOM.encode()):
            text = _BOM + text
        return text.encode()


class SettingsChange:
    def __init__(self, home: Home) -> None:
        self._receipt = home.root / "installed.json"  # which keeps each file's `Before`, for `uninstall`
        hint = "Move it away. `uninstall` then still removes nightcrew's entries, but puts back no earlier value."
        self._befores = read_json(self._receipt, dict[str, Before], hint) or {}
        self._drafts: dict[Path, Draft] = {}
        self.entries: list[Entry] = []

    def open(self, path: Path, *, comments: bool = False) -> Draft:
        if path not in self._drafts:
            old = _read(path)
            with _refusing_if_malformed(path):
                text = _decode(old or b"")
                document = TomlDocument(text) if path.suffix == ".toml" else JsonDocument(text, comments=comments)
            before = self._befores.get(str(path)) or Before(existed=old is not None)
            self._drafts[path] = Draft(path, old, document, before, document.text)
        return self._drafts[path]

    def add(self, files: Iterable[SettingsFile]) -> None:
        for file in files:
            draft = self.open(file.path, comments=file.comments)
            self.entries += file.entries
            with _refusing_if_malformed(file.path):
                for entry in file.entries:
                    entry.add(draft.document, draft.before)

    def remove(self, files: Iterable[SettingsFile]) -> None:
        for file in files:
            draft = self.open(file.path, comments=file.comments)
            draft.removing = True
            self.entries += file.entries
            with _refusing_if_malformed(file.path):
                for entry in reversed(file.entries):
                    entry.remove(draft.document, draft.before)

    def was_written(self, path: Path) -> bool:
        """Whether `install` has changed this file, and `uninstall` has not."""
        return str(path) in self._befores

    @property
    def changed_drafts(self) -> list[Draft]:
        return [draft for draft in self._drafts.values() if draft.new != draft.old]

    @property
    def changed_paths(self) -> list[str]:
        return [str(draft.path) for draft in self.changed_drafts]

    def write(self) -> None:
        drafts = self.changed_drafts
        done: list[Draft] = []
        if not drafts:
            return
        write_json(self._receipt, self._befores | {str(draft.path): draft.before for draft in drafts})
        try:
            for draft in drafts:
                if _read(draft.path) != draft.old:
                    raise Refused("busy", f"Another program has just changed {draft.path}.", "Run this again.")
                replace_file(draft.path, draft.new)
                done.append(draft)
        except BaseException:
            for draft in done:
                replace_file(draft.path, draft.old)
            write_json(self._receipt, self._befores)
            raise
        if gone := {str(draft.path) for draft in drafts if draft.removing}:
            write_json(self._receipt, {path: before for path, before in self._befores.items() if path not in gone})


def replace_file(path: Path, data: bytes | None) -> None:
    """Write or delete a file in one step, through any symlink, keeping its mode and owner."""
    target = path.resolve()
    if data is None:
        return target.unlink(missing_ok=True)
    old = target.stat() if target.exists() else None
    try:
        write_file(target, data)
    except OSError as error:
        hint = "Make its folder writable. If a tool generates the file, give that what `--dry-run` shows."
        raise Refused("os_error", f"{target} cannot be written: {error.strerror}.", hint) from None
    if old:
        target.chmod(old.st_mode)
        if os.geteuid() == 0:
            os.chown(target, old.st_uid, old.st_gid)
    return None


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _decode(data: bytes) -> str:
    try:
        text = data.decode().removeprefix(_BOM)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Malformed(f"line {line}: it is not saved as UTF-8") from None
    if "\0" in text:
        raise Malformed("line 1: it is not saved as UTF-8")
    return text


@contextmanager
def _refusing_if_malformed(path: Path) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise Refused("bad_config", f"{path}, {error}.", "Mend that file, and run this again.") from None
