"""One folder of a checkout as detection reads it, and what a tool proposes for such a folder."""

import codecs
import json
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

import msgspec

from nightcrew._protocol.refusals import Refused

Shape = TypeVar("Shape")

SCRATCH_FOLDER = '"$(mktemp -d)"'  # as a word of a shell command


class Recipe(NamedTuple):
    """Shell commands, to be run in the folder."""

    setup: str | None
    gates: Mapping[str, str]  # by name: tests, lint or types
    notes: Sequence[str] = ()  # what the person should know, such as why there is no gate for tests
    # Has the tool ask its own registry for a small package, as adding a dependency would. A frozen set-up may ask less.
    # It writes only to a scratch folder and the caches, and runs nothing of that package.
    registry_probe: str | None = None


class Folder:
    """Only the files that git tracks count, since a worker has no others."""

    def __init__(self, top: Path, name: str, tracked: Collection[str]) -> None:
        self.name = name  # the path from the top of the checkout; empty for the top itself
        self._top = top
        self._prefix = f"{name}/" if name else ""
        self._files = {path.removeprefix(self._prefix) for path in tracked if path.startswith(self._prefix)}

    def has(self, *names: str) -> bool:
        """Whether any of these files is here."""
        return any(name in self._files for name in names)

    def matching(self, *patterns: str) -> list[str]:
        """The files here or below whose own names match any of the patterns."""
        return sorted(file for file in self._files if any(map(PurePosixPath(file).match, patterns)))

    def text(self, name: str) -> str:
        """A file's text, decoded leniently because it is only searched for words. Empty if there is no such file."""
        if not self.has(name):
            return ""
        return self._read(name, lambda data: data.decode("utf-8-sig", errors="replace"))

    def has_byte_order_mark(self, name: str) -> bool:
        return self.has(name) and self._read(name, lambda data: data.startswith(codecs.BOM_UTF8))

    def toml(self, name: str, shape: type[Shape]) -> Shape:
        return self._manifest(name, shape, tomllib.loads)

    def json(self, name: str, shape: type[Shape]) -> Shape:
        return self._manifest(name, shape, json.loads)

    def _manifest(self, name: str, shape: type[Shape], parse: Callable[[str], Any]) -> Shape:
        """A manifest that is absent reads as an empty one."""
        if not self.has(name):
            return shape()
        return self._read(name, lambda data: msgspec.convert(parse(data.decode("utf-8-sig")), shape))

    def _read(self, name: str, parse: Callable[[bytes], Shape]) -> Shape:
        path = self._prefix + name
        try:
            return parse((self._top / path).read_bytes())
        except UnicodeDecodeError:
            raise Refused("bad_config", f"{path} is not UTF-8 text.", "Save it as UTF-8, and commit it.") from None
        except OSError as error:
            raise Refused("bad_config", f"{path} cannot be read: {error.strerror}.", "Mend that.") from None
        except RecursionError:
            raise Refused("bad_config", f"{path} is nested too deeply.", "Correct it, and commit it.") from None
        except (ValueError, msgspec.ValidationError) as error:
            raise Refused("bad_config", f"{path} cannot be read: {error}.", "Correct it, and commit it.") from None
