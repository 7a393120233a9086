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
            yield DescribedAgent(
                name, file, shutil.which(Path(profile.command[0]).expanduser()), profile.tested_version
            )
