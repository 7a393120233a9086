"""What a runtime needs in a box beyond what a gate has: its program, its login, and the way to its vendor.

All of that is read from the worker's own variables. A run's may name paths in its worktree, where it can leave links.
"""

import contextlib
import dataclasses
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from dotenv import dotenv_values

from nightcrew._protocol.destinations import Destination
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.box.box import HOME_IN_A_BOX
from nightcrew_agents._execution.box.bubblewrap import Mount, readable, writable
from nightcrew_agents._execution.box.tools import outermost, paths_of_program
from nightcrew_agents._runtimes.unattended.lent_login import Lent, lending
from nightcrew_agents._runtimes.unattended.runner import OTHER_CODE, RunSpec


class BoxNeeds(NamedTuple):
    programs: Sequence[Path] = ()
    mounts: Sequence[Mount] = ()
    variables: Mapping[str, str] = {}
    logins: Sequence[Lent] = ()
    urls: Sequence[str] = ()  # of its vendor
    unreported_hosts: Sequence[str] = ()  # which the CLI calls by itself, and works without
    hosts: Sequence[str] = ()  # more of its vendor's, written as under [sandbox]

    def also(self, more: "BoxNeeds") -> "BoxNeeds":
        return BoxNeeds(
            [*self.programs, *more.programs],
            [*self.mounts, *more.mounts],
            {**self.variables, **more.variables},
            [*self.logins, *more.logins],
            [*self.urls, *more.urls],
            [*self.unreported_hosts, *more.unreported_hosts],
            [*self.hosts, *more.hosts],
        )


@contextlib.asynccontextmanager
async def given_needs(spec: RunSpec, needs: BoxNeeds) -> AsyncIterator[RunSpec]:
    """The run as it is inside its box. Its `env` and `home` are then the box's."""
    assert spec.box
    programs = outermost(path for program in needs.programs for path in paths_of_program(program))
    # A link in a folder on PATH, such as ~/.local/bin, is in the box already, and bubblewrap cannot mount onto a link.
    in_place = [mount.target for mount in spec.box.mounts if mount.source == mount.target]
    programs = [path for path in programs if not (path.is_symlink() and any(map(path.is_relative_to, in_place)))]
    mounts = [*map(readable, programs), writable(spec.scratch), readable(spec.scratch / OTHER_CODE), *needs.mounts]
    vendor = [*map(_vendor, needs.urls), *map(Destination.parse, needs.hosts)]
    box = spec.box.also_with(mounts, vendor, map(Destination.parse, needs.unreported_hosts))
    async with lending(needs.logins):
        yield dataclasses.replace(spec, box=box, env={**box.env, **needs.variables}, home=HOME_IN_A_BOX)


def private_settings_folder(spec: RunSpec) -> Path:
    """Where to make the stand-in for the CLI's folder under HOME. It is removed with the box."""
    assert spec.box
    folder = spec.box.folder / "settings"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def variables_matching(pattern: str, env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if re.fullmatch(pattern, name)}


def read_dotenv(file: Path, *, expand: bool = False) -> dict[str, str]:
    """Empty if there is no such file. `expand` puts each ${NAME}'s value in its place."""
    try:
        values = dotenv_values(file, interpolate=expand, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise Refused("bad_config", f"{file} cannot be read: {error}.", "Mend it, or move it away.") from None
    return {name: value for name, value in values.items() if value is not None}


def login_stays_outside(login: str, remedy: str) -> Refused:
    """`login` is the subject of the message."""
    hint = f"{remedy} Or let the worker run unconfined, with --no-sandbox."
    return Refused("bad_login", f"{login} cannot be used in the sandbox.", hint)


def _vendor(url: str) -> Destination:
    """The person chose this address for their CLI, so it may be a gateway on a private network."""
    try:
        return Destination.parse(urlsplit(url).netloc.rpartition("@")[2])._replace(marked_private=True)
    except (Refused, ValueError):
        message = "The address of the model, in the CLI's settings or variables, is not a URL."
        raise Refused("bad_config", message, "Write it as in https://gateway.example/v1.") from None
