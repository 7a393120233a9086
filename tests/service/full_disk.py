"""Run by test_full_disk.py in a mount namespace of its own, with a small tmpfs at the folder in argv."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from nightcrew import Refused
from nightcrew._protocol import commands as c, limits
from tests.rigs.doctor import doctor_finding
from tests.rigs.hub import adapter_client, call, join, refused
from tests.support import PROCESSES, Machine, until


def fill(path, leaving=0):
    """Fills the disk. Free space is measured once, so the reserve that the hub frees meanwhile is not taken too."""
    bytes_left = shutil.disk_usage(path.parent).free - leaving
    with contextlib.suppress(OSError), path.open("ab", buffering=0) as file:
        while bytes_left > 0:
            bytes_left -= file.write(bytes(min(bytes_left, 1 << 20)))


def shrink(path, by):
    os.truncate(path, path.stat().st_size - by)


def try_to_add(hub, added):
    """Adds a large task, and its id to `added`. Gives False if the hub refuses it for lack of space."""
    try:
        added.append(call(hub, c.AddTask(f"Task {len(added)}", "x" * 100_000)).id)
    except Refused as refusal:
        assert refusal.code == "storage_full", refusal.message
        return False
    return True


def check_nothing_is_lost(hub, added):
    with adapter_client(hub) as adapter:
        assert sorted(task.id for task in adapter.read_all(c.ListTasks())) == sorted(added)


def check_the_index_leaves_room(disk, hub, added, more_than):
    assert "disk is full" in hub.refused("search", "needle")["message"]
    assert shutil.disk_usage(disk).free > more_than, "The index took the room that the term needs."
    assert not try_to_add(hub, added)


def main(disk, hub):
    added = []
    filler = disk / "filler"
    reserve_file = hub.home.hub / "store/ballast"
    hub.up()
    join(hub, "ada")
    first = call(hub, c.Send(("ada",), "A needle."), request_id="once")
    assert all(try_to_add(hub, added) for _ in range(20))  # so that the index needs several MB

    fill(filler, leaving=limits.DISK_FREE_BYTES_MIN)  # The hub's own writes use up the rest, and then its reserve.
    until(lambda: not try_to_add(hub, added) and not try_to_add(hub, added) and not reserve_file.exists())
    filler.unlink()
    until(lambda: try_to_add(hub, added))
    until(reserve_file.exists)

    assert len(hub.json("search", "needle")) == 1
    fill(filler)  # Another program takes every byte at once.
    until(lambda: shutil.disk_usage(disk).free, what="the reserve file is deleted")
    error = hub.refused("send", "ada", "No room.")
    assert (error["code"], "disk is full" in error["message"]) == ("storage_full", True), error
    assert doctor_finding(hub, "disk").startswith("fail:")
    assert call(hub, c.Send(("ada",), "A needle."), request_id="once") == first
    assert [message["body"] for message in hub.json("inbox", "--peek", "--as", "ada")] == ["A needle."]
    assert len(hub.json("search", "needle")) == 1
    check_nothing_is_lost(hub, added)
    fill(filler)
    error = hub.refused("backup", disk / "backup")
    assert "No space left" in error["message"], error
    assert not list(disk.glob("*backup*"))
    with refused("storage_full"):
        call(hub, c.AddTask("At the last byte"))
    check_nothing_is_lost(hub, added)

    hub.kill(*PROCESSES)  # A broker that starts now must not keep today's free space as its limit.
    shutil.rmtree(hub.home.hub / "history")
    fill(filler)
    shrink(filler, by=200 * limits.KB)  # Too little to rebuild the index in.
    check_nothing_is_lost(hub, added)
    check_the_index_leaves_room(disk, hub, added, more_than=100 * limits.KB)
    shrink(filler, by=2048 * limits.KB)  # Enough to start an index, but not to finish it.
    check_the_index_leaves_room(disk, hub, added, more_than=1024 * limits.KB)
    pids = list(map(hub.pid, PROCESSES))
    filler.unlink()
    until(lambda: try_to_add(hub, added))
    assert all(try_to_add(hub, added) for _ in range(20))
    until(lambda: hub.run("search", "needle").returncode == 0)
    assert list(map(hub.pid, PROCESSES)) == pids
    hub.kill(*PROCESSES)
    check_nothing_is_lost(hub, added)


if __name__ == "__main__":
    machine = Machine(Path(sys.argv[1]))
    try:
        main(Path(sys.argv[1]), machine)
    finally:
        machine.down()
