"""What is known of one agent, from a TOML file that is shipped or is in nightcrew's home.

docs/reference/agents.md has the keys.

A repository is never looked in, since a run could edit the file.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from nightcrew._host.home import Home
from nightcrew._protocol import names
from nightcrew._protocol.destinations import Destination
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes import RUNTIMES, SHIPPED_AGENTS_FOLDER
from nightcrew_agents._runtimes.acp import RUNTIME
from nightcrew_agents._runtimes.declaration import Runtime
from nightcrew_agents._runtimes.role import LIMITABLE_TOOLS

_MOVED_BY = {".config": "XDG_CONFIG_HOME", ".local/share": "XDG_DATA_HOME", ".local/state": "XDG_STATE_HOME"}
_Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]
_VariableName = Annotated[str, msgspec.Meta(pattern=r"^\w+$")]


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    command: tuple[_Word, ...]
    title: str = ""
    tested_version: str = ""
    env: dict[_VariableName, _Word] = {}
    mode: str = ""
    model_option: _Word = ""
    tools: dict[str, tuple[_Word, ...]] = {}  # its own names for them, by the names that roles use
    withhold_option: _Word = ""
    wait_for_tools: bool = False
    writes_files_itself: bool = False
    tokens: Literal["unknown", "each_request", "each_turn"] = "unknown"
    # Regular expressions.
    retrying: str = ""
    limit: str = ""
    unsafe_files: dict[_Word, str] = {}  # for the content of the files that each glob finds in a worktree
    # For a box.
    needs_programs: tuple[_Word, ...] = ()
    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    login_files: tuple[_Word, ...] = ()
    settings_files: tuple[_Word, ...] = ()
    read_only_folders: tuple[_Word, ...] = ()


def users_folder() -> Path:
    return Home.current().root / "agents"


def profile_files() -> dict[str, Path]:
    """By the agent's name. The person's file takes the place of a shipped one."""
    folders = (SHIPPED_AGENTS_FOLDER, users_folder())
    return {file.stem.lower(): file for folder in folders for file in sorted(folder.glob("[!.]*.toml"))}


def profile_named(name: str) -> Profile | None:
    return _profile_named(name, users_folder())


@cache
def _profile_named(name: str, users_folder: Path) -> Profile | None:
    """A worker keeps what it read at its start, whatever becomes of the file."""
    file = profile_files().get(name)
    return read_profile(file) if file and name not in RUNTIMES else None


def read_profile(file: Path) -> Profile:
    try:
        profile = msgspec.toml.decode(file.read_text(encoding="utf-8-sig"), type=Profile)
        fault = next(_faults(file.stem, profile), "")
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        fault = str(error).replace("`$.", "`")
    if fault:
        hint = "Mend it or remove it. The manual's page on other agents lists the keys."
        raise Refused("bad_config", f"{file} does not describe an agent: {fault.rstrip('.')}.", hint)
    return profile


def _faults(name: str, profile: Profile) -> Iterator[str]:
    try:
        if names.name(name, "name for a runtime") != name or name in (*RUNTIMES, names.PERSON):
            yield "the file's name must be in lower case, and not that of a built-in runtime"
    except Refused as refusal:
        yield refusal.message
    if not (profile.command and profile.command[0]):
        yield "`command` names no program"
    for tool in profile.tools:
        if tool not in LIMITABLE_TOOLS:
            yield f"`tools` has {tool}, which is none of {', '.join(LIMITABLE_TOOLS)}"
    for glob in profile.unsafe_files:
        if not Path(glob).parts or glob.startswith("/") or ".." in glob or "**" in glob:
            yield f"`unsafe_files` has {glob!r}, which is not a plain pattern for paths in a repository"
    patterns = [(key, getattr(profile, key)) for key in ("retrying", "limit")]
    for key, pattern in [*patterns, *(("unsafe_files", pattern) for pattern in profile.unsafe_files.values())]:
        try:
            re.compile(pattern)
        except re.error as error:
            yield f"`{key}` is not a regular expression: {error}"
    for host in profile.hosts:
        try:
            Destination.parse(host)
        except Refused as refusal:
            yield f"in `hosts`, {refusal.message}"
    for key in ("login_files", "settings_files", "read_only_folders"):
        for path in getattr(profile, key):
            if not path.startswith("~/") or ".." in Path(path).parts:
                yield f"`{key}` has {path}, which is not a path under ~/"


def unsafe_files_in(worktree: Path, profile: Profile) -> list[Path]:
    """The repository's files by which the agent could be widened, and which no option keeps it from reading."""
    return [
        file
        for glob, pattern in profile.unsafe_files.items()
        for file in sorted(worktree.glob(glob))
        if file.is_file() and os.access(file, os.R_OK) and re.search(pattern, file.read_text("utf-8", "replace"))
    ]


def runtime_of(name: str, profile: Profile) -> Runtime:
    return Runtime(
        name=name,
        title=profile.title or name,
        runner=RUNTIME.runner,
        unenforced_tools=lambda role, interactive: [tool for tool in role.withheld_tools if tool not in profile.tools],
    )


def persons_paths(paths: Iterable[str]) -> list[Path]:
    """Where a profile's paths are on this machine, on which a variable may have moved a folder such as ~/.config."""
    found = []
    for path in paths:
        for folder, variable in _MOVED_BY.items():
            if path.startswith(f"~/{folder}/") and os.environ.get(variable):
                path = os.environ[variable] + path.removeprefix(f"~/{folder}")
        found.append(Path(path).expanduser())
    return found
