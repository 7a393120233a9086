"""The secret values that one process knows of, and masking them in text."""

import base64
import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, quote_plus

import msgspec

from nightcrew._host.home import Home
from nightcrew_agents._git.tasks.local_files import is_named_like_a_secret
from nightcrew_agents._runtimes.login_files import SettingsReader, login_files, settings_with_logins
from nightcrew_agents._secrets.shapes import SearchFailed, tokens_in
from nightcrew_agents._secrets.traces import leave_trace
from nightcrew_agents._secrets.values import CHARS_MIN, secrets_in_file, secrets_in_variable

MASK = "[secret]"  # No secret is shorter, so masking never takes a text over a limit.

_FILE_BYTES_MAX = 256 << 10  # A larger file is data, and not settings.
_CUT = "…"  # ends or interrupts a text that was shortened
_CUT_CHARS_MIN = 6


class KnownValue(NamedTuple):
    value: str
    source: str  # for people to read, as in "the value of DEPLOY_TOKEN"
    spellings: tuple[str, ...]  # longest first


class KnownSecrets:
    """A value is never forgotten: a token that has been refreshed may still work, and may still be in a file."""

    def __init__(self, home: Home, variables: Mapping[str, str], *, leaves_traces: bool = False) -> None:
        self.home = home
        self._leaves_traces = leaves_traces
        self._values: dict[str, KnownValue] = {}
        self._longest_first: list[KnownValue] = []  # since one value may be a part of another
        self._watched: dict[Path, str] = {}  # with what each is called
        self._readers: dict[Path, SettingsReader] = {}  # for the watched files of which only a part may be secret
        self._versions_read: dict[Path, tuple[int, int, int]] = {}
        for name, value in variables.items():
            for secret in secrets_in_variable(name, value):
                self.add(secret.value, f"the value of {name}")
        self.watch(home.credentials_file, "this machine's key to the hub")
        self.watch(home.phone_file, "the phone's settings")
        self.watch(home.service_variables_file, "the services' variables")

    def add(self, value: str, source: str) -> None:
        if value in self._values:
            return
        self._values[value] = KnownValue(value, source, _spellings(value))
        self._longest_first = sorted(self._values.values(), key=lambda known: -len(known.value))
        if self._leaves_traces:
            with contextlib.suppress(OSError):  # A full disk must not stop the masking.
                leave_trace(self.home, source, os.fsencode(value))

    def watch(self, file: Path, called: str) -> None:
        """Know the secrets in a file, now and whenever it changes. It need not exist yet."""
        self._watched.setdefault(file, called)
        self._read_if_changed(file)

    def watch_login(self, runtime: str) -> None:
        readers = settings_with_logins(runtime)
        self._readers |= readers
        for file in (*login_files(runtime), *readers):
            self.watch(file, f"the login of {runtime}")

    def watch_copied(self, checkout: Path, paths: Iterable[str]) -> None:
        """Watch each file that `copy` names, and in a folder that it names, the files that are named like secrets."""
        for path in paths:
            top = checkout / path
            files = [file for file in top.rglob("*") if is_named_like_a_secret(file.name)] if top.is_dir() else [top]
            for file in files:
                self.watch(file, file.relative_to(checkout).as_posix())

    def current(self) -> Sequence[KnownValue]:
        for file in list(self._watched):
            self._read_if_changed(file)
        return self._longest_first

    def _read_if_changed(self, file: Path) -> None:
        try:
            status = file.stat()
            version = (status.st_ino, status.st_size, status.st_ctime_ns)
            if self._versions_read.get(file) == version or status.st_size > _FILE_BYTES_MAX or not file.is_file():
                return
            content = file.read_bytes()
        except OSError:  # What the worker cannot read, its runs cannot either.
            return
        self._versions_read[file] = version
        called = self._watched[file]
        if read_settings := self._readers.get(file):
            with contextlib.suppress(ValueError, RecursionError, msgspec.DecodeError):  # Nor can its CLI read it.
                for name, text in read_settings(content):
                    for secret in secrets_in_variable(name, text):
                        self.add(secret.value, f"the value of {name} from {called}")
        elif b"\0" not in content:
            for name, value in secrets_in_file(os.fsdecode(content)):
                self.add(value, f"the value of {name} from {called}" if name else f"a value from {called}")
        elif is_named_like_a_secret(file.name) and len(content) >= CHARS_MIN:  # such as a key store
            self.add(os.fsdecode(content), f"the content of {called}")

    def mask(self, text: str) -> str:
        """The text without any known value, and without any token of a well-known shape."""
        if len(text) < CHARS_MIN:
            return text
        for known in self.current():
            for spelling in known.spellings:
                text = text.replace(spelling, MASK)
            if _CUT in text:
                text = _mask_cut_value(text, known.value)
        with contextlib.suppress(SearchFailed):  # Every push fails too, which the worker must be able to report.
            for token in tokens_in(text.encode(errors="replace")):
                text = text.replace(token.value, MASK)
        return text


def _spellings(value: str) -> tuple[str, ...]:
    """The value as it is, and as it would be in a URL, in a JSON string, or in base64."""
    raw = os.fsencode(value)
    spellings = {value, quote(raw), quote(raw, safe=""), quote_plus(raw), json.dumps(value)[1:-1], *_in_base64(raw)}
    return tuple(sorted(spellings, key=lambda spelling: (-len(spelling), spelling)))


def _in_base64(raw: bytes) -> Iterator[str]:
    """The letters that the value alone decides, at each of the three places where it can start in a longer text."""
    for bytes_before in range(3):
        first = (bytes_before * 8 + 5) // 6
        last = (bytes_before + len(raw)) * 8 // 6
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(bytes_before) + raw).decode()[first:last]


def _mask_cut_value(text: str, value: str) -> str:
    """A CLI's long lines are shortened before they are logged, which may leave the start or the end of a value."""
    if value[:_CUT_CHARS_MIN] not in text and value[-_CUT_CHARS_MIN:] not in text:
        return text
    for length in range(len(value) - 1, _CUT_CHARS_MIN - 1, -1):
        text = text.replace(value[:length] + _CUT, MASK + _CUT).replace(_CUT + value[-length:], _CUT + MASK)
    return text
