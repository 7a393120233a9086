"""A PATH on which nightcrew finds no coding CLI but those that a test puts there."""

from pathlib import Path

from nightcrew_agents._runtimes import RUNTIMES, SHIPPED_AGENTS_FOLDER
from tests.support import BIN

_CLIS = (*RUNTIMES, *(file.stem for file in SHIPPED_AGENTS_FOLDER.iterdir()))


def path_without(folder, *programs):
    """Fills `folder` with links to the system's programs, less the coding CLIs and those that are named."""
    folder.mkdir(parents=True)
    found = {file.name: file for system in ("/bin", "/usr/bin") for file in Path(system).iterdir()}
    for name in found.keys() - {*_CLIS, *programs}:
        (folder / name).symlink_to(found[name])
    return f"{folder}:{BIN}"
