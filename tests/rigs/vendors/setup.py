"""Install the pinned coding CLIs, and pnpm, under the checkout's .tools: `python -m tests.rigs.vendors.setup`."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

MANIFEST = Path(__file__).resolve().with_name("package.json")
FOLDER = MANIFEST.parents[3] / ".tools" / "vendors"
BIN = FOLDER / "node_modules" / ".bin"
PNPM_VERSION = "10.28.0"
NPM_INSTALL = ["npm", "install", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
NO_NODE = "The tests that drive claude, codex and gemini need Node.js 20 or later, with npm, on PATH."


def has_node():
    return bool(shutil.which("node") and shutil.which("npm"))


def is_optional():
    """Whether the tests may be skipped. A person's machine may lack Node, but CI must run them."""
    return not os.environ.get("CI")


def install():
    """Bring the installed CLIs into line with package.json. Quick if they are, and safe to call from many processes."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    pins = MANIFEST.read_bytes()
    stamp = FOLDER / "installed.json"
    with (FOLDER / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        present = all((BIN / name).exists() for name in ("claude", "codex", "gemini"))
        if present and stamp.exists() and stamp.read_bytes() == pins:
            return
        stamp.unlink(missing_ok=True)
        shutil.rmtree(BIN.parent, ignore_errors=True)
        (FOLDER / "package.json").write_bytes(pins)
        subprocess.run(NPM_INSTALL, cwd=FOLDER, check=True)
        # The one install script that matters: it links Claude Code's native program into place.
        subprocess.run(["node", "install.cjs"], cwd=BIN.parent / "@anthropic-ai/claude-code", check=True)
        stamp.write_bytes(pins)


def install_package(package, *options):
    """Install `NAME@VERSION` in a folder of its own, and give its node_modules. Safe to call from many processes."""
    folder = FOLDER.with_name(package.replace("/", "+"))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            subprocess.run([*NPM_INSTALL, *options, "--prefix", str(folder), package], check=True)
            (folder / "installed").touch()
    return folder / "node_modules"


def install_pnpm():
    """Install pnpm and give its folder. It is apart from the CLIs, so that only tests of pnpm projects see it."""
    return install_package(f"pnpm@{PNPM_VERSION}") / ".bin"


def main():
    if not has_node():
        if is_optional():
            print(NO_NODE, "They will be skipped.", file=sys.stderr)
            return 0
        print(NO_NODE, "Install it on this runner.", file=sys.stderr)
        return 1
    try:
        install()
        install_pnpm()
    except subprocess.CalledProcessError as error:
        print(f"`{' '.join(error.cmd)}` failed. Fix the cause shown above and run this again.", file=sys.stderr)
        return 1
    print(f"claude, codex and gemini are in {BIN}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
