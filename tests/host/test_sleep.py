"""Telling whether a machine may go to sleep, from a made-up /sys, /etc and /proc."""

import os

import pytest

from nightcrew._host.sleep import why_it_may_sleep
from tests.support import write_files, write_script


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"sys/class/dmi/id/chassis_type": "3", "etc/systemd/logind.conf": "#IdleAction=suspend"}, ""),
        ({"sys/class/power_supply/BAT0/type": "Battery\n"}, "it has a battery"),
        ({"sys/class/power_supply/mouse/type": "Battery", "sys/class/power_supply/mouse/scope": "Device"}, ""),
        ({"sys/class/dmi/id/chassis_type": "10\n"}, "it is a laptop"),
        ({"etc/systemd/logind.conf": "[Login]\r\nIdleAction=suspend\r\n"}, "logind has IdleAction=suspend"),
        ({"etc/systemd/logind.conf": "IdleAction=suspend", "etc/systemd/logind.conf.d/a.conf": "IdleAction=lock"}, ""),
        ({"proc/7/comm": "gsd-power\n"}, "GNOME suspends it after 15 idle minutes"),
    ],
)
def test_what_makes_a_machine_sleep(tmp_path, monkeypatch, files, why):
    write_files(tmp_path, files)
    write_script(tmp_path / "bin/gsettings", "case $3 in *type) echo \"'suspend'\";; *) echo 900;; esac")
    write_script(tmp_path / "bin/pmset", "echo ' displaysleep 5'; echo ' sleep 1 (sleep prevented by caffeinate)'")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert why_it_may_sleep(tmp_path) == why
    (tmp_path / "etc/systemd/system").mkdir(parents=True)
    (tmp_path / "etc/systemd/system/sleep.target").symlink_to(os.devnull)
    assert why_it_may_sleep(tmp_path) == ""


def test_wsl_stops_with_its_last_terminal(tmp_path):
    write_files(tmp_path, {"proc/sys/kernel/osrelease": "6.6.87.2-microsoft-standard-WSL2\n"})
    assert "when its last terminal closes, so leave one open" in why_it_may_sleep(tmp_path)
