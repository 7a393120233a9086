"""Where roles and skills are installed. A project's come before the user's."""

import glob
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.folders import stays_inside
from nightcrew_agents._roles.definition import declared_name, parse_role, split_front_matter
from nightcrew_agents._runtimes import ROLES_FOLDER, ROLES_HOME, RUNTIMES
from nightcrew_agents._runtimes.role import Role


class Skill(NamedTuple):
    name: str
    file: Path
    text: str
    worktree: Path | None = None  # if the skill is from there, where a run may have written it

    @property
    def folder(self) -> Path | None:
        """Where the skill's scripts and references are. None for a slash command, which is a single file."""
        return self.file.parent if self.file.name == "SKILL.md" else None

    def copy_files(self, target: Path) -> None:
        """Copy the skill's folder, with what its links lead to. Of a worktree's, only what is in that worktree."""
        entered: set[str] = set()

        def is_wanted(path: Path) -> bool:
            if path.name == ".git" or not (stays_inside(self.worktree, path) if self.worktree else path.exists()):
                return False
            if not (path.is_symlink() and path.is_dir()):
                return True
            is_new = os.path.realpath(path) not in entered  # Links to folders can form a circle.
            entered.add(os.path.realpath(path))
            return is_new

        def unwanted(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if not is_wanted(Path(folder, name))]

        if is_wanted(self.file.parent):
            shutil.copytree(self.file.parent, target, ignore=unwanted)


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise Refused("bad_config", f"{file} cannot be read: {error.strerror}.", "Mend or remove it.") from None


def file_of_role(name: str, contents: Mapping[Path, bytes]) -> Path | None:
    """The Markdown file whose front matter has that `name`, or else the one that is called NAME.md.

    Roles may be sorted into folders, and the shallowest wins. Their names have no case.
    """
    wanted = name.lower()
    called_so = [path for path in contents if path.stem.lower() == wanted]
    declaring = [path for path, data in contents.items() if declared_name(data) == wanted]
    both = [path for path in declaring if path in called_so]
    return min(both or declaring or called_so, key=lambda path: (len(path.parts), path), default=None)


def is_markdown(path: Path) -> bool:
    return path.suffix.lower() == ".md"


def _read_if_possible(file: Path) -> bytes:
    """A file that cannot be read must not keep the other roles from being found."""
    try:
        return file.read_bytes() if file.is_file() else b""
    except OSError:
        return b""


def find_role(name: str, checkouts: Sequence[Path]) -> Role | None:
    for folder in (*(checkout / ROLES_FOLDER for checkout in checkouts), ROLES_HOME.of_user() / "agents"):
        paths = filter(is_markdown, [*folder.glob("*"), *folder.glob("*/**/*")])
        if file := file_of_role(name, {path: _read_if_possible(path) for path in paths}):
            return parse_role(name, _read(file), str(file))
    return None


def _possible_skill_files(name: str, checkouts: Sequence[Path]) -> Iterator[Path]:
    """In order of precedence. PLUGIN:NAME is also looked for in that plugin, the newest version first."""
    folders = [folder for runtime in RUNTIMES.values() for folder in runtime.settings_folders]
    homes = [checkout / folder.name for checkout in checkouts for folder in folders]
    homes += [folder.of_user() for folder in folders]
    yield from (home / "skills" / name / "SKILL.md" for home in homes)
    yield from (home / "commands" / f"{name.replace(':', '/')}.md" for home in homes)
    plugin, _, bare_name = name.rpartition(":")
    for folder in folders:
        if plugin and folder.plugins:
            versions = folder.of_user().glob(folder.plugins.format(plugin=glob.escape(plugin)))
            for version in sorted(versions, key=lambda version: -version.stat().st_mtime):
                yield version / "skills" / bare_name / "SKILL.md"
                yield version / "commands" / f"{bare_name}.md"


def find_skill(name: str, checkouts: Sequence[Path], worktree: Path | None = None) -> Skill | None:
    """A skill that is installed for any runtime will do, as they share one format.

    `worktree` is searched first. Runs write its files, so a link that leads out of it is passed over.
    """
    for file in _possible_skill_files(name, [worktree, *checkouts] if worktree else checkouts):
        its_worktree = worktree if worktree and file.is_relative_to(worktree) else None
        if (not its_worktree or stays_inside(its_worktree, file)) and file.is_file():
            _, text = split_front_matter(_read(file), str(file))
            return Skill(name, file, text, its_worktree)
    return None


def no_role(name: str, where: str) -> Refused:
    return Refused("bad_config", f"The role {name} is not defined {where}.", f"Write {ROLES_FOLDER}/{name}.md.")


def no_skill(name: str, where: str) -> Refused:
    hint = f"Install it as {ROLES_HOME.name}/skills/{name}/SKILL.md."
    return Refused("bad_config", f"The skill {name} is not installed {where}.", hint)
