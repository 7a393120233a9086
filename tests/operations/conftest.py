import shlex
import sys
from pathlib import Path

import pytest


@pytest.fixture
def own(machine):
    """A running hub that the test may harm."""
    machine.up()
    return machine


@pytest.fixture
def managed(machine):
    """A machine whose service managers are stand-ins, so that the real ones are never reached."""
    folder = machine.folder / "stand-ins"
    folder.mkdir()
    stand_in = shlex.join([sys.executable, str(Path(__file__).with_name("stand_in.py"))])
    for name in ("systemctl", "loginctl", "launchctl"):
        (folder / name).write_text(f'#!/bin/sh\nexec {stand_in} {name} "$@"\n')
        (folder / name).chmod(0o755)
    machine.env["PATH"] = f"{folder}:{machine.env['PATH']}"
    return machine
