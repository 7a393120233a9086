"""Find a nats-server that is new enough, or obtain one into the user's cache without root.

`python -m nightcrew._hub.binary` prints its path.
"""

import fcntl
import hashlib
import http.client
import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

import platformdirs

from nightcrew._protocol.brokers import MIN_VERSION
from nightcrew._protocol.refusals import Refused

_VARIABLE = "NIGHTCREW_NATS_SERVER"
"""The nats-server program that the hub runs. Without it, nightcrew uses one on `PATH`, or else downloads one."""
_WANTED = "nats-server {}.{}.{} or later".format(*MIN_VERSION)
_INSTALL_HINT = f"Install {_WANTED} (https://nats.io/download/) and put it on PATH, or set {_VARIABLE} to its path."

_DEBIAN_SUITE = "trixie"  # Debian 12's own build is too old, and 13's runs on 12.
_DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_RELEASE = "v2.11.17"
_RELEASES_URL = "https://github.com/nats-io/nats-server/releases/download"
_RELEASE_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def find_broker(say: Callable[[str], None]) -> Path:
    """Return the nats-server to run: the one the user named, one on PATH, the cached one, or a new download.

    `say` is told about a download. Any number of processes may call this at once; one of them downloads.
    """
    if named := os.environ.get(_VARIABLE):
        return _named_broker(named)
    cached = platformdirs.user_cache_path("nightcrew") / "nats-server"
    for candidate in [*(Path(folder, "nats-server") for folder in os.get_exec_path() if folder), cached]:
        if _is_usable(candidate):
            return candidate.absolute()
    try:
        _fill_cache(cached, say)
    except OSError as error:
        raise _missing(f"Could not put nats-server into {cached.parent}: {error}.") from error
    return cached


def broker_version(path: Path) -> tuple[int, int, int]:
    """Ask the program for its version. Refuses if it does not run or is not a nats-server."""
    output = _run(path.absolute(), "--version", timeout_s=30)
    match = re.search(r"nats-server(?::| version) v?(\d+)\.(\d+)\.(\d+)", output)
    if match is None:
        raise _missing(f"{path} is not a nats-server: --version printed {output.strip()[:80]!r}.")
    return int(match[1]), int(match[2]), int(match[3])


def _missing(message: str, hint: str = _INSTALL_HINT) -> Refused:
    return Refused("broker_missing", message, hint)


def _run(*command: str | Path, cwd: Path | None = None, timeout_s: float = 300) -> str:
    try:
        done = subprocess.run(
            command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout_s
        )
    except OSError as error:
        raise _missing(f"{command[0]} cannot be run: {error.strerror}.") from error
    except subprocess.TimeoutExpired as error:
        raise _missing(f"{command[0]} did not finish within {timeout_s:g} s.") from error
    if done.returncode != 0:
        raise _missing(f"{command[0]} failed with status {done.returncode}: {done.stderr.strip()[-600:]}")
    return done.stdout


def _check_version(path: Path) -> None:
    version = broker_version(path)
    if version < MIN_VERSION:
        raise _missing(f"{path} is version {'.'.join(map(str, version))}, and nightcrew needs {_WANTED}.")


def _is_usable(path: Path) -> bool:
    try:
        _check_version(path)
    except Refused:
        return False
    return True


def _named_broker(named: str) -> Path:
    path = Path(shutil.which(named) or os.path.expanduser(named)).absolute()  # noqa: PTH111 (Path's can raise)
    try:
        _check_version(path)
    except Refused as refusal:
        hint = f"Point {_VARIABLE} at {_WANTED}, or unset it and nightcrew will obtain one."
        raise _missing(f"{_VARIABLE} is unusable: {refusal.message}", hint) from refusal
    return path


def _fill_cache(cached: Path, say: Callable[[str], None]) -> None:
    cached.parent.mkdir(parents=True, exist_ok=True)
    with cached.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_usable(cached):  # Another process obtained the program while this one waited for the lock.
            return
        with tempfile.TemporaryDirectory(dir=cached.parent, prefix="download-") as scratch:
            if _os_release().get("ID") == "debian":
                say(f"Found no {_WANTED}. Downloading Debian's build to {cached} ...")
                program = _from_debian(Path(scratch))
            else:
                say(f"Found no {_WANTED}. Downloading release {_RELEASE} to {cached} ...")
                program = _from_release(Path(scratch))
            _check_version(program)
            with program.open("rb") as written:
                os.fsync(written.fileno())
            program.replace(cached)


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:  # macOS has no such file.
        return {}


def _from_debian(scratch: Path) -> Path:
    failures = []
    for number, mirror in enumerate(_debian_mirrors()):
        try:
            return _from_mirror(mirror, scratch / str(number))
        except Refused as refusal:
            failures.append(refusal.message)
    reason = failures[0] if failures else "apt's sources name no Debian mirror."
    raise _missing(f"Could not download nats-server from Debian {_DEBIAN_SUITE}: {reason}")


def _debian_mirrors() -> list[str]:
    """List the apt sources that may be a Debian mirror, likeliest first. Works while apt's lists are empty.

    A third party's source can look just like one. Debian's keyring tells them apart later.
    """
    listing = _run(
        "apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)", "Component: main"
    )
    sources = [line.split(" ", 1) for line in listing.splitlines()]
    codename = _os_release().get("VERSION_CODENAME", "sid")
    suites = [f"{codename}-updates", codename, "sid", "unstable", "testing", "oldstable", "stable"]
    return list(dict.fromkeys(uri for wanted in suites for suite, uri in sources if suite == wanted))


def _from_mirror(mirror: str, state: Path) -> Path:
    """Download with the machine's apt settings (proxies, logins), and with sources and state of our own."""
    for folder in ("lists/partial", "cache", "empty"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [signed-by={_DEBIAN_KEYRING}] {mirror} {_DEBIAN_SUITE} main\n")
    # The machine's update hooks and default release are about its own package lists, not these.
    cleared = ["Update::Pre-Invoke", "Update::Post-Invoke", "Update::Post-Invoke-Success", "Default-Release"]
    (state / "apt.conf").write_text("".join(f"#clear APT::{name};\n" for name in cleared))
    settings = {
        "Dir::State::lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state / "cache",
        "Dir::Cache::pkgcache": "pkgcache.bin",
        "Dir::Cache::srcpkgcache": "",
        "Dir::Etc::sourcelist": state / "sources.list",
        "Dir::Etc::sourceparts": state / "empty",
        "Dir::Etc::preferences": state / "empty" / "none",
        "Dir::Etc::preferencesparts": state / "empty",
        "Acquire::Languages": "none",
        "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
        "APT::Update::Error-Mode": "any",  # Otherwise an unreachable mirror is only a warning.
    }
    apt = ["apt-get", "-qq", "-c", str(state / "apt.conf"), *(f"-o{key}={value}" for key, value in settings.items())]
    _run(*apt, "update")
    _run(*apt, "download", "nats-server", cwd=state)
    _run("dpkg-deb", "-x", *state.glob("nats-server_*.deb"), state / "unpacked")
    return state / "unpacked/usr/sbin/nats-server"


def _from_release(scratch: Path) -> Path:
    machine = platform.machine()
    name = f"nats-server-{_RELEASE}-{platform.system().lower()}-{_RELEASE_ARCHITECTURES.get(machine, machine)}"
    archive_name = f"{name}.tar.gz"
    sums = _download("SHA256SUMS").decode(errors="replace")
    published = re.search(rf"^([0-9a-f]{{64}}) [ *]{re.escape(archive_name)}\s*$", sums, re.MULTILINE)
    if published is None:
        raise _missing(f"The checksums of nats-server {_RELEASE} list no {archive_name}.")
    archive = _download(archive_name)
    if hashlib.sha256(archive).hexdigest() != published[1]:
        raise _missing(f"{archive_name} does not match its published checksum, so it was thrown away.")
    program = scratch / "nats-server"
    try:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            member = tar.extractfile(f"{name}/nats-server")
            program.write_bytes(member.read() if member else b"")
    except (tarfile.TarError, KeyError) as error:
        raise _missing(f"Could not unpack nats-server from {archive_name}: {error}.") from error
    program.chmod(0o755)
    return program


def _download(file_name: str) -> bytes:
    url = f"{_RELEASES_URL}/{_RELEASE}/{file_name}"
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            return bytes(response.read())
    except (OSError, http.client.HTTPException) as error:
        raise _missing(f"Could not download {url}: {error}.") from error


if __name__ == "__main__":
    try:
        print(find_broker(lambda text: print(text, file=sys.stderr)))
    except Refused as refused:
        sys.exit(f"{refused.message}\n{refused.hint}")
