"""Where one machine keeps its state. Two homes are two hosts."""

import contextlib
import os
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import msgspec

from nightcrew._protocol.refusals import Refused

T = TypeVar("T")

_SOCKET_PATH_BYTES_MAX = 100  # sockaddr_un holds 104 on macOS and 108 on Linux
_HOME_VARIABLE = "NIGHTCREW_HOME"
"""The folder that holds all of this machine's state. By default it is `nightcrew` in the user's data folder, which is
`~/.local/share` on Linux. On macOS it is `~/.nightcrew`, unless a home is already in `Application Support`."""


class Credentials(msgspec.Struct):
    """What makes this machine a host of a hub."""

    host: str
    person: str
    urls: list[str]
    ca: str  # the hub's own certificate authority, in PEM
    seed: str  # this host's private nkey
    chosen_url: str | None = None  # an address that a person gave, which is kept whatever the hub advertises


class Home(NamedTuple):
    root: Path

    @classmethod
    def current(cls) -> "Home":
        if chosen := os.environ.get(_HOME_VARIABLE):
            return cls(Path(chosen).expanduser().resolve())
        import platformdirs

        usual = platformdirs.user_data_path("nightcrew")
        # Worktrees lie in the home, and the space in macOS's "Application Support" breaks build tools. A home that
        # is there already stays, since git, hooks and services all hold its path.
        if sys.platform == "darwin" and " " in str(usual) and not usual.exists():
            return cls(Path.home() / ".nightcrew")
        return cls(usual)

    @property
    def credentials_file(self) -> Path:
        return self.root / "credentials.json"

    @property
    def phone_file(self) -> Path:
        """The ntfy topic and its token."""
        return self.root / "phone" / "settings.json"

    @property
    def service_variables_file(self) -> Path:
        """The person's own file of secrets for the workers that are services."""
        return self.root / "service.env"

    @property
    def hub(self) -> Path:
        """The hub's folder, which exists only on the hub's machine."""
        return self.root / "hub"

    @property
    def stopped_marker(self) -> Path:
        """Left by `down`, so that the next command does not bring the hub back."""
        return self.hub / "stopped"

    @property
    def restored_credentials(self) -> Path:
        """Where `restore` leaves the credentials for `up`, so that one rename completes a restore."""
        return self.hub / "credentials.json"

    @property
    def run(self) -> Path:
        return self.root / "run"

    @property
    def temporary_folders(self) -> Path:
        """For programs that make sockets in their temporary folder, and so need its path to be short."""
        return self.root / "tmp"

    def log_file(self, process: str) -> Path:
        return self.root / "logs" / f"{process}.log"

    @property
    def adapter_socket(self) -> Path:
        path = self.run / "adapter.sock"
        if len(bytes(path)) <= _SOCKET_PATH_BYTES_MAX:
            return path
        import hashlib

        # Not $TMPDIR, which differs between the processes that must agree on this.
        folder = Path(f"/tmp/nightcrew-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
            raise Refused("bad_config", f"{folder} is not private to you.", "Remove it, or shorten NIGHTCREW_HOME.")
        return folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:24]}.sock"

    def credentials(self) -> Credentials | None:
        hint = "Move it away, and `nightcrew join` with a new invitation."
        if self.hub.exists():
            hint = "Write it again from a backup, whose first line has it as `credentials`."
        return read_json(self.credentials_file, Credentials, hint)


def read_json(path: Path, kind: type[T], hint: str = "Mend it, or restore it from a backup.") -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refused("bad_config", f"{path} cannot be read: {error}.", hint) from None
    except RecursionError:
        raise Refused("bad_config", f"{path} is nested too deeply.", hint) from None


def read_json_or_set_aside(path: Path, kind: type[T]) -> T | None:
    """For a file that can be rebuilt. A damaged one is renamed, so that nothing is lost, and counts as missing."""
    try:
        return read_json(path, kind)
    except Refused:
        with contextlib.suppress(OSError):
            path.rename(path.with_name(f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"))
        return None


def write_json(path: Path, value: object) -> None:
    write_file(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def private_folder(path: Path) -> None:
    """Make the folder and any missing parents with mode 0700. `mkdir(parents=True)` gives parents no mode."""
    if not path.exists():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)


def write_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    private_folder(path.parent)
    with replacing_file(path, mode) as file:
        file.write(data)


@contextlib.contextmanager
def replacing_file(path: Path, mode: int = 0o600, scratch_suffix: str = "") -> Iterator[BinaryIO]:
    """Replace a file in one step if the block succeeds, so that a crash leaves either the old contents or the new."""
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}{scratch_suffix}")
    try:
        with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
