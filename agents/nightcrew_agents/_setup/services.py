"""User services, which start a program at boot and again when it fails: systemd on Linux, launchd on macOS."""

import hashlib
import os
import plistlib
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from nightcrew._host.daemons import wait_until
from nightcrew._host.home import Home, private_folder, write_file
from nightcrew._protocol import names
from nightcrew._protocol.refusals import Refused

_STOP_TIMEOUT_S = 120  # for a worker to end its CLI and push a checkpoint
_RESTART_AFTER_S = 5
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


class Installed(Struct):
    path: str
    name: str  # as systemctl or launchctl knows it
    warnings: list[str]


class _Program(NamedTuple):
    argv: list[str]
    description: str
    env: dict[str, str]
    cwd: Path
    log: Path


def install_service(
    home: Home, name: str, argv: list[str], *, description: str, env: dict[str, str], cwd: Path | None = None
) -> Installed:
    """Enable and start a service. An installed service is restarted only if its definition has changed.

    The program gets `env`, this home and the caller's PATH. It is stopped with SIGTERM, and is not started again
    after it exits with 0.
    """
    service = _service(home, name)
    env = {"PATH": os.environ.get("PATH", os.defpath), **env, "NIGHTCREW_HOME": str(home.root)}
    program = _Program(argv, description, env, (cwd or Path("/")).absolute(), home.log_file(f"{name}-service"))
    definition = service.render(program)
    previous = service.path.read_bytes() if service.path.exists() else None
    private_folder(program.log.parent)
    write_file(service.path, definition)
    try:
        warnings = service.activate(changed=definition != previous)
    except Refused:
        if previous is None:
            with suppress(Refused):
                service.deactivate()
            service.path.unlink(missing_ok=True)
        else:
            write_file(service.path, previous)
        raise
    return Installed(str(service.path), service.name, warnings)


def remove_service(home: Home, name: str) -> bool:
    """Stop and remove a service. Returns whether it was installed."""
    service = _service(home, name)
    found = service.path.exists()
    if found:
        service.deactivate()
    return found


def installed_service(home: Home, name: str) -> Installed | None:
    service = _service(home, name)
    return Installed(str(service.path), service.name, []) if service.path.exists() else None


def stop_service(home: Home, name: str) -> None:
    """The service stays stopped until it is started, or until the next boot."""
    _service(home, name).stop()


def service_pid(home: Home, name: str) -> int | None:
    return _service(home, name).pid()


def is_this_process(home: Home, name: str) -> bool:
    """Whether the service manager started the calling process as this service."""
    with suppress(Refused):
        return installed_service(home, name) is not None and service_pid(home, name) == os.getpid()
    return False


def _service(home: Home, name: str) -> "_Systemd | _Launchd":
    label = f"nightcrew-{names.name(name, 'service name')}-{hashlib.sha256(bytes(home.root)).hexdigest()[:8]}"
    return _Launchd(label) if sys.platform == "darwin" else _Systemd(label)


def _run(*argv: str) -> str:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_STOP_TIMEOUT_S + 30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        why = str(error)
    else:
        if done.returncode == 0:
            return done.stdout
        why = done.stderr.strip() or f"exit status {done.returncode}"
    raise Refused(
        "service_failed",
        f"`{' '.join(argv)}` failed: {why}",
        "Log in as this user directly, not by su or sudo. With no service manager, as in a container, leave out"
        " --service.",
    )


def _systemctl(*args: str) -> str:
    return _run("systemctl", "--user", *args)


def _quoted(word: str) -> str:
    """One word of a unit file, safe from splitting and from specifiers."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + _CONTROL_CHARACTER.sub(lambda found: f"\\x{ord(found[0]):02x}", escaped) + '"'


def _unquoted(text: str) -> str:
    """The value of a unit file's setting that does not support quoting."""
    if _CONTROL_CHARACTER.search(text) or text.endswith("\\"):
        message = f"{names.quote_input(text)} cannot be written in a systemd unit."
        raise Refused("bad_usage", message, "Use a name with no control character and no backslash at its end.")
    return text.replace("%", "%%")


class _Systemd:
    def __init__(self, label: str) -> None:
        self.name = f"{label}.service"
        self.path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user", self.name)

    def render(self, program: _Program) -> bytes:
        argv = program.argv
        if re.search(r"""["'\\$]""", argv[0]):  # systemd takes these in arguments, but not in a program's path.
            argv = ["/bin/sh", "-c", 'exec "$@"', "sh", *argv]
        lines = [
            "# Written by nightcrew. Put changes in a drop-in: systemctl --user edit " + self.name,
            "[Unit]",
            f"Description={_unquoted(program.description)}",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in argv),
            f"WorkingDirectory={_unquoted(str(program.cwd).rstrip('/') + '/')}",
            *(f"Environment={_quoted(f'{key}={value}')}" for key, value in sorted(program.env.items())),
            "Restart=on-failure",
            f"RestartSec={_RESTART_AFTER_S}",
            f"TimeoutStopSec={_STOP_TIMEOUT_S}",
            "# The program ends its own children. An adapter or hub that it started on demand serves others too.",
            "KillMode=process",
            "OOMPolicy=continue",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return os.fsencode("\n".join(lines) + "\n")

    def activate(self, *, changed: bool) -> list[str]:
        """Returns warnings. Lingering is turned on if possible, so that the service outlives the user's login."""
        _systemctl("daemon-reload")
        _systemctl("enable", self.name)
        _systemctl("restart" if changed else "start", self.name)
        user = str(os.getuid())
        with suppress(Refused):
            if _run("loginctl", "show-user", user, "--property=Linger", "--value").strip() == "yes":
                return []
        try:
            _run("loginctl", "--no-ask-password", "enable-linger", user)
        except Refused:
            return [f"The service runs only while you are logged in. To keep it: sudo loginctl enable-linger {user}"]
        return []

    def deactivate(self) -> None:
        _systemctl("disable", "--now", self.name)
        self.path.unlink()
        _systemctl("daemon-reload")

    def stop(self) -> None:
        _systemctl("stop", self.name)

    def pid(self) -> int | None:
        pid = _systemctl("show", self.name, "--property=MainPID", "--value").strip()
        return None if pid in ("", "0") else int(pid)


class _Launchd:
    def __init__(self, label: str) -> None:
        self.name, self._domain = label, f"gui/{os.getuid()}"
        self.path = Path.home() / "Library" / "LaunchAgents" / f"{label}.plist"

    def render(self, program: _Program) -> bytes:
        job = {
            "Label": self.name,
            "ProgramArguments": program.argv,
            "EnvironmentVariables": program.env,
            "WorkingDirectory": str(program.cwd),
            "RunAtLoad": True,
            "ProcessType": "Interactive",  # With any other type, launchd throttles the CPU and the disk.
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": _RESTART_AFTER_S,
            "ExitTimeOut": _STOP_TIMEOUT_S,
            "StandardOutPath": str(program.log),
            "StandardErrorPath": str(program.log),
        }
        try:
            return plistlib.dumps(job)
        except ValueError as error:
            message = f"The service cannot be written for launchd: {error}."
            raise Refused("bad_usage", message, "Use plain text in its arguments and paths.") from None

    def activate(self, *, changed: bool) -> list[str]:
        if changed:
            self.stop()
        self._start()
        return ["macOS runs the service only while you are logged in. A locked screen will do."]

    def deactivate(self) -> None:
        self.stop()
        self.path.unlink()

    def _start(self) -> None:
        if self._status():
            _run("launchctl", "kickstart", f"{self._domain}/{self.name}")
        else:
            _run("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        if self._status():
            _run("launchctl", "bootout", f"{self._domain}/{self.name}")
            wait_until(lambda: not self._status(), _STOP_TIMEOUT_S)  # bootout does not wait for the program.

    def pid(self) -> int | None:
        found = re.search(r"^\s*pid = (\d+)$", self._status(), re.MULTILINE)
        return int(found[1]) if found else None

    def _status(self) -> str:
        """What launchd says about the service, or "" if the service is not loaded."""
        try:
            return _run("launchctl", "print", f"{self._domain}/{self.name}")
        except Refused:
            return ""
