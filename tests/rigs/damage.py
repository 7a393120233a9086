"""Ways to damage the files in which a broker keeps a log."""

import os

from nightcrew._hub.seals import LogFiles, blocks_in


def blocks(machine, team):
    return blocks_in(LogFiles(machine.home, team).folder)


def flip(path, offset):
    """Changes one byte in place. A negative offset counts from the end."""
    with path.open("r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        (byte,) = file.read(1)
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 0x10]))


def flip_text(path, text):
    flip(path, path.read_bytes().index(text.encode()))


def cut(path, size):
    os.truncate(path, size)
