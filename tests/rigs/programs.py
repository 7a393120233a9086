"""Install the programs that tests run, pinned, from conda-forge, under .tools: `python -m tests.rigs.programs`.

Without micromamba, the tests use those on PATH.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Each is one self-contained file, named as its package is.
PINS = {
    "caddy": "2.11.2",
    "gitea": "1.25.5",
    "gh": "2.102.0",
    "ntfy": "2.21.0",
}
NODE_VERSION = "22.22.3"  # for an agent that needs a later Node than the other CLIs do
CONDA_FORGE = ["--override-channels", "--channel", "conda-forge"]
TOOLS = Path(__file__).resolve().parents[2] / ".tools"
NOT_INSTALLED = "These tests need {}. Install micromamba, which fetches it, or put it on PATH."


def install(name):
    """Gives the pinned program's path. Quick if it is there, and safe to call from many processes."""
    folder = TOOLS / f"{name}@{PINS[name]}"
    path = folder / "bin" / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            shutil.rmtree(folder / "package", ignore_errors=True)  # what an interrupted install has left
            # The packages' dependencies are not needed, and would bring another git.
            create = ["micromamba", "create", "--yes", "--quiet", "--no-deps", "--prefix", str(folder / "package")]
            subprocess.run([*create, *CONDA_FORGE, f"{name}={PINS[name]}"], check=True)
            path.parent.mkdir(exist_ok=True)
            (folder / "package" / "bin" / name).rename(path)
            shutil.rmtree(folder / "package")
    return path


def later_node():
    """The folder of the pinned Node's programs, which is installed if need be. None without micromamba."""
    folder = TOOLS / f"nodejs@{NODE_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            if not shutil.which("micromamba"):
                return None
            shutil.rmtree(folder / "package", ignore_errors=True)
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(folder / "package")]
            subprocess.run([*create, *CONDA_FORGE, f"nodejs={NODE_VERSION}"], check=True)
            (folder / "installed").touch()
    return folder / "package" / "bin"


def find(name):
    """The program's path, or None if it is missing and cannot be installed."""
    if shutil.which("micromamba") or (TOOLS / f"{name}@{PINS[name]}" / "bin" / name).exists():
        return install(name)
    on_path = shutil.which(name)
    return Path(on_path).resolve() if on_path else None


def program(name):
    """The path of one of `PINS`. Without it the test is skipped, or in CI it fails."""
    if path := find(name):
        return path
    if os.environ.get("CI"):
        pytest.fail(NOT_INSTALLED.format(name))
    pytest.skip(NOT_INSTALLED.format(name))


def main():
    for name in PINS:
        try:
            path = find(name)
        except subprocess.CalledProcessError as error:
            print(f"`{' '.join(error.cmd)}` failed. Fix the cause shown above and run this again.", file=sys.stderr)
            return 1
        if path:
            print(f"{name} is {path}")
            continue
        print(NOT_INSTALLED.format(name), file=sys.stderr)
        if os.environ.get("CI"):
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
