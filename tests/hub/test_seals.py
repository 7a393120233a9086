"""What the supervisor makes of a log's files, with no broker. test_damage.py has the real one."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from nightcrew._host.home import Home
from nightcrew._hub import seals
from nightcrew._store.reach import ReachNotes
from tests.rigs.damage import cut, flip

RECORD = (100).to_bytes(4, "little") + bytes(range(96))


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


@pytest.fixture
def msgs(home):
    """The folder of a sealed log's two files, which have three records each."""
    folder = seals.LogFiles(home, "shop").folder / "msgs"
    folder.mkdir(parents=True)
    (folder.parent / "meta.inf").write_text(json.dumps({"Created": "then", "description": "uid"}))
    for name in ("1.blk", "2.blk", "index.db"):
        (folder / name).write_bytes(3 * RECORD)
    assert not seals.seal_all(home)
    return folder


def kept(home):
    return {f"{path.parts[-3].partition('-')[0]}/{path.name}" for path in home.hub.glob("kept/*/*/msgs/*.blk")}


def test_every_byte_is_sealed(home, msgs):
    for offset in range(3 * len(RECORD)):
        flip(msgs / "1.blk", offset)
        assert seals.seal_all(home, read_all=True) == {"shop"}
        flip(msgs / "1.blk", offset)
    assert not seals.seal_all(home, read_all=True)


@pytest.mark.parametrize("harm", [lambda path: flip(path, 7), lambda path: cut(path, 200), lambda path: path.unlink()])
def test_a_damaged_log_is_moved_out_before_the_broker_starts(home, msgs, harm):
    harm(msgs / "1.blk")
    seals.before_start(home)
    assert not msgs.exists()
    assert "damaged/2.blk" in kept(home)


def test_a_healthy_start_copies_only_the_last_file_and_only_for_a_while(home, msgs):
    seals.before_start(home)
    assert kept(home) == {"before/2.blk"}
    assert (msgs / "index.db").exists()
    ReachNotes(home.hub, "shop", "uid").found_whole()
    assert not kept(home)


def test_a_torn_write_is_not_sealed_so_the_broker_may_cut_it_off(home, msgs):
    (msgs / "2.blk").write_bytes(3 * RECORD + RECORD[:50])
    assert not seals.seal_all(home)
    (msgs / "2.blk").write_bytes(4 * RECORD)  # A power cut can leave a record of full length too.
    seals.before_start(home)
    assert not (msgs / "index.db").exists()
    assert not seals.seal_all(home)
    cut(msgs / "2.blk", 3 * len(RECORD))
    assert not seals.seal_all(home, read_all=True)


def test_a_damaged_seal_or_a_deleted_team_condemns_nothing(home, msgs):
    flip(home.hub / "seals/shop.seals", -30)
    assert not seals.seal_all(home, read_all=True)
    shutil.rmtree(msgs.parent)
    assert not seals.seal_all(home)


def test_the_broker_may_remove_a_file_that_it_left_empty(home, msgs):
    (msgs / "3.blk").touch()
    assert not seals.seal_all(home)
    (msgs / "3.blk").unlink()
    assert not seals.seal_all(home)


@pytest.mark.parametrize("code", [errno.EACCES, errno.EMFILE, errno.ENOMEM, errno.EIO])
def test_of_the_reads_that_fail_only_those_that_the_disk_fails_are_damage(home, msgs, monkeypatch, code):
    really_open = Path.open

    def open_all_but_blocks(path, *args, **options):
        if path.suffix == ".blk":
            raise OSError(code, os.strerror(code))
        return really_open(path, *args, **options)

    monkeypatch.setattr(Path, "open", open_all_but_blocks)
    seals.before_start(home)
    assert msgs.exists() == (code != errno.EIO)


def test_a_condemned_log_does_not_condemn_the_next_of_its_name(home, msgs):
    seals.LogFiles(home, "shop").condemn()
    assert seals.seal_all(home) == {"shop"}
    (msgs.parent / "meta.inf").write_text(json.dumps({"Created": "now", "description": "another"}))
    assert not seals.seal_all(home)
