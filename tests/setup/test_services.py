"""User services, against stand-ins for the service managers and systemd's own reader of units."""

import json
import os
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nightcrew import Refused
from nightcrew._host.home import Home
from nightcrew_agents._setup.services import install_service, remove_service, service_pid
from tests.rigs import service_managers
from tests.rigs.doctor import doctor_finding
from tests.support import ANY_PORTS, PROCESSES, until

pytestmark = pytest.mark.slow

AWKWARD = ["two words", "100%h", "$HOME", "${HOME}", "a\\b", '"it\'s"', ";", "", "two\nlines", "näme"]
REPORT = """import json, os, sys
open("out", "w").write(json.dumps([sys.argv[1:], os.environ["NOTE"]]))
os.rename("out", "report")"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")


def user_home(machine):
    return Path(machine.env["HOME"])


def take_calls(machine):
    """The calls that the stand-ins have had since this was last called."""
    made = (user_home(machine) / "calls").read_text().splitlines()
    (user_home(machine) / "calls").write_text("")
    return made


@pytest.fixture
def in_process(service_machine, monkeypatch):
    """The machine with stand-in service managers, whose HOME and PATH the test's own process now has."""
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, service_machine.env[name])
    return service_machine


def install(machine, home=None, argv=("/bin/true",), **options):
    return install_service(home or machine.home, "job", list(argv), **{"description": "50% job", "env": {}} | options)


def systemd_reads(path, folder):
    """What systemd-analyze understands of a unit. It must have no complaint."""
    assert shutil.which("systemd-analyze") or not os.environ.get("CI"), "CI needs systemd-analyze"
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    env = {"PATH": os.defpath, "HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "LANG": "C.UTF-8"}
    argv = [shutil.which("systemd-analyze"), "--user", "verify", path]
    quiet = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert (quiet.returncode, quiet.stdout + quiet.stderr) == (0, "")
    return subprocess.run(argv, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True).stdout


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_awkward_words_reach_the_program(in_process, monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    folder = in_process.folder / "a 'b' 5%h $x "
    folder.mkdir()
    (folder / "python").symlink_to(Path(sys.executable).resolve())
    note = 'say "$HOME" 5%u\\'
    installed = install(
        in_process, argv=[str(folder / "python"), "-c", REPORT, *AWKWARD], env={"NOTE": note}, cwd=folder
    )
    until((folder / "report").exists)
    assert json.loads((folder / "report").read_text()) == [AWKWARD, note]
    assert Path(installed.path).stat().st_mode & 0o777 == 0o600
    if platform == "darwin":
        job = plistlib.loads(Path(installed.path).read_bytes())
        assert (job["RunAtLoad"], job["KeepAlive"], job["ExitTimeOut"]) == (True, {"SuccessfulExit": False}, 120)
        assert job["ProcessType"] == "Interactive"
    else:
        account = systemd_reads(installed.path, in_process.folder)
        for line in (f"Environment: NOTE={note}", f"WorkingDirectory: {folder}", "Description: 50% job"):
            assert f"{line}\n" in account
        assert (
            '"two words" 100%h "\\$\\$HOME" "\\$\\${HOME}" "a\\\\b" "\\"it\'s\\"" ";" "" "two\\nlines" näme\n'
            in account
        )
    assert [remove_service(in_process.home, "job") for _ in range(2)] == [True, False]
    assert not Path(installed.path).exists()


@linux_only
def test_a_service_is_restarted_only_when_it_has_changed_and_homes_keep_apart(in_process):
    argv = [shutil.which("sleep"), "60"]
    first = install(in_process, argv=argv)
    try:
        assert f"systemctl --user enable {first.name}" in take_calls(in_process)
        pid = service_pid(in_process.home, "job")
        assert install(in_process, argv=argv) == first
        assert service_pid(in_process.home, "job") == pid
        assert install(in_process, Home(in_process.folder / "other")).name != first.name
        install(in_process, argv=argv, env={"NEW": "1"})
        assert service_pid(in_process.home, "job") not in (pid, None)
    finally:
        remove_service(in_process.home, "job")


@linux_only
def test_failures_of_the_service_manager(in_process):
    (user_home(in_process) / "fail-enable").touch()
    with pytest.raises(Refused, match="as the test asked"):
        install(in_process)
    assert not list(user_home(in_process).glob(".config/systemd/user/*"))
    (user_home(in_process) / "fail-enable").rename(user_home(in_process) / "fail-enable-linger")
    assert "sudo loginctl enable-linger" in install(in_process).warnings[0]
    with pytest.raises(Refused, match="cannot be written"):
        install(in_process, cwd=Path("/tmp/a\nExecStartPre=b"))


@linux_only
def test_the_hub_as_a_service(service_machine):
    def supervised():
        done = subprocess.run(["systemctl", "--user", "show", name], env=service_machine.env, capture_output=True)
        return int(done.stdout) == service_machine.pid("supervisor")

    service_machine.json("up", *ANY_PORTS)
    service_machine.json("task", "add", "Before")
    running = service_machine.json("up", "--service")
    name = running["service"]
    path = user_home(service_machine) / ".config/systemd/user" / name
    assert supervised()
    assert service_managers.quoted_words(path.read_text())[3:6] == ["nightcrew_agents", "up", "--foreground"]
    assert service_machine.json("up") == running

    assert "down --service" in service_machine.run("down").stderr
    assert not any(map(service_machine.pid, PROCESSES))
    service_machine.json("task", "list", status=3)
    subprocess.run(["systemctl", "--user", "start", name], env=service_machine.env, check=True)  # as at a boot
    until(lambda: service_machine.run("task", "list").returncode == 0)
    assert supervised()

    service_machine.kill(*PROCESSES)
    assert service_machine.json("task", "add", "Revived")["id"] == "T2"
    assert doctor_finding(service_machine, "service").startswith(f"warn: {name} is not running the hub")
    service_machine.json("up")
    assert supervised()

    unit = Path(shutil.copy(path, service_machine.folder))
    assert service_machine.json("down", "--service")["service_removed"]
    assert not path.exists()
    assert not any(map(service_machine.pid, PROCESSES))
    assert "KillMode: process" in systemd_reads(unit, service_machine.folder)


def test_a_member_needs_no_service(service_machine, box):
    member = box.invited(f"m{os.urandom(3).hex()}")
    try:
        assert "needs no service" in member.run("up", "--service", env={"PATH": service_machine.env["PATH"]}).stdout
        assert member.pid("adapter")
        assert not (user_home(member) / "calls").exists()
    finally:
        member.down()
