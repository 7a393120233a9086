"""When scheduled backups are due, which are kept, and what `doctor` says of them."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest

from nightcrew._host.home import Home
from nightcrew._host.hub_settings import save_settings
from nightcrew._host.releases import backups_folder
from nightcrew._hub.backups import scheduled, shelf
from nightcrew._hub.new_hub import new_hub_settings
from nightcrew_agents._setup.doctor import operations
from nightcrew_agents._setup.doctor.finding import CheckContext

HOUR, DAY = 3600, 24 * 3600


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    backups_folder(home).mkdir()
    return home


def add(home, ca, at, monkeypatch):
    moment = time.gmtime(at)
    with monkeypatch.context() as patch:
        patch.setattr(time, "gmtime", lambda: moment)
        path = shelf.next_path(home, ca)
    path.write_bytes(b"x" * 100)
    os.utime(path, (at, at))
    shelf.prune(home, ca)
    return path


def test_when_a_backup_is_due():
    assert not shelf.is_due(None, DAY, running_s=60)
    assert shelf.is_due(None, DAY, running_s=300)
    made = shelf.Attempt(DAY, took_s=1)
    assert not shelf.is_due(made, DAY + HOUR - 1, running_s=DAY)
    assert shelf.is_due(made, DAY + 9 * HOUR, running_s=0), "after a sleep or a night switched off"
    assert shelf.is_due(made, 0, running_s=0), "the clock was set back"
    assert shelf.is_due(shelf.Attempt(DAY, error="Full."), DAY + 600, running_s=0)
    assert not shelf.is_due(shelf.Attempt(DAY, took_s=120), DAY + 3 * HOUR, running_s=0), "a large hub"


def test_older_backups_thin_out_and_no_other_file_is_touched(home, monkeypatch):
    others = [add(home, "another hub", 0, monkeypatch), backups_folder(home) / "mine.jsonl.gz"]
    others[1].touch()
    made = [add(home, "ca", at, monkeypatch) for at in range(0, 100 * DAY, 12 * HOUR)]
    left = shelf.scheduled(home, "ca")
    assert left[:6] == made[:-7:-1]
    days = [path.name.rpartition("-")[2][4:8] for path in left[6:]]
    assert days == ["0407", "0406", "0405", "0404", "0331", "0228"]
    assert all(path.exists() for path in others)


def test_a_wrong_clock_does_not_change_the_order(home, monkeypatch):
    made = [add(home, "ca", at, monkeypatch) for at in (DAY, 31 * DAY, DAY + HOUR)]
    assert shelf.newest_first(home, "ca") == made[::-1]


def test_a_disk_that_is_nearly_full_keeps_two_and_gets_no_more(home, monkeypatch):
    hub, _ = new_hub_settings("box", "pat")
    save_settings(home, hub)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    made = [add(home, hub.ca, time.time() - hours * HOUR, monkeypatch) for hours in (6, 5, 4, 3)]
    context = CheckContext(home, home.root, None, None)
    (finding,) = operations.backups(context)
    assert (finding.status, finding.message[:30]) == ("ok", "The last good backup is 3h old")

    assert "MB free" in scheduled.run(home).error
    assert sorted(backups_folder(home).iterdir()) == made[2:]
    (finding,) = operations.backups(context)
    assert finding.status == "warn"
    assert "MB free" in finding.message
