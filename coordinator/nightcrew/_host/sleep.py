"""Whether this machine is likely to sleep when it is left alone. Each machine can answer only for itself."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

_PORTABLE_CHASSIS = ("8", "9", "10", "14", "30", "31", "32")  # SMBIOS: portable, laptop, notebook, tablet and the like
_GNOME_POWER = "org.gnome.settings-daemon.plugins.power"
_SLEEPING = re.compile("suspend|hibernate|sleep|poweroff|shutdown")


def why_it_may_sleep(root: Path = Path("/")) -> str:
    """The reasons as one phrase, or "" if none was found."""
    if "microsoft" in _read(root / "proc/sys/kernel/osrelease").lower() and not (root / ".dockerenv").exists():
        return "it is WSL, which stops when its last terminal closes, so leave one open and keep Windows awake"
    if (root / "etc/systemd/system/sleep.target").resolve() == Path(os.devnull):  # masked
        return ""
    return ", and ".join([*_portable(root), *_pmset(), *_logind(root), *_gnome(root)])


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace").strip()
    return ""


def _output_of(*argv: str) -> str:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=2).stdout.decode("latin-1")
    return ""


def _portable(root: Path) -> Iterator[str]:
    supplies = (root / "sys/class/power_supply").glob("*")  # A mouse's battery has the scope Device.
    battery = any(_read(supply / "type") == "Battery" and _read(supply / "scope") != "Device" for supply in supplies)
    if battery or "InternalBattery" in _output_of("pmset", "-g", "batt"):
        yield "it has a battery"
    elif _read(root / "sys/class/dmi/id/chassis_type") in _PORTABLE_CHASSIS:
        yield "it is a laptop"


def _pmset() -> Iterator[str]:
    found = re.search(r"^\s*sleep\s+([0-9]+)(.*)", _output_of("pmset", "-g"), re.MULTILINE)
    if found and int(found[1]) and "caffeinate" not in found[2]:
        yield f"pmset has it sleep after {found[1]} idle minutes"


def _logind(root: Path) -> Iterator[str]:
    drop_ins = {
        file.name: file
        for top in ("usr/lib", "run", "etc")
        for file in root.glob(f"{top}/systemd/logind.conf.d/*.conf")
    }
    text = "\n".join(map(_read, [root / "etc/systemd/logind.conf", *(drop_ins[name] for name in sorted(drop_ins))]))
    actions = re.findall(r"^\s*IdleAction\s*=[ \t]*(\S*)", text, re.MULTILINE)
    if actions and _SLEEPING.search(actions[-1]):
        yield f"logind has IdleAction={actions[-1]}"


def _gnome(root: Path) -> Iterator[str]:
    """GNOME's settings say suspend on many a server where nothing acts on them, so its power daemon must run too."""
    if any(_read(name) == "gsd-power" for name in root.glob("proc/[0-9]*/comm")):
        action = _output_of("gsettings", "get", _GNOME_POWER, "sleep-inactive-ac-type")
        idle_s = _output_of("gsettings", "get", _GNOME_POWER, "sleep-inactive-ac-timeout")
        if _SLEEPING.search(action) and idle_s.strip().isdigit() and int(idle_s):
            yield f"GNOME suspends it after {int(idle_s) // 60} idle minutes"
