"""The agents that files describe, and whether each could be started on this machine."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes import SHIPPED_AGENTS_FOLDER
from nightcrew_agents._runtimes.acp.profile import profile_files, read_profile


class DescribedAgent(NamedTuple):
    name: str
    file: Path
    program: str | None = None  # None if it is not installed
    tested_version: str = ""
    lacks: tuple[str, ...] = ()  # other programs, which it needs in a box
    fault: Refused | None = None  # in its file

    @property
    def is_shipped(self) -> bool:
        return self.file.parent == SHIPPED_AGENTS_FOLDER


def described_agents() -> Iterator[DescribedAgent]:
    for name, file in profile_files().items():
        try:
            profile = read_profile(file)
        except Refused as refusal:
            yield DescribedAgent(name, file, fault=refusal)
        else:
            program = shutil.which(Path(profile.command[0]).expanduser())
            lacks = tuple(other for other in profile.needs_programs if not shutil.which(other))
            yield DescribedAgent(name, file, program, profile.tested_version, lacks)
