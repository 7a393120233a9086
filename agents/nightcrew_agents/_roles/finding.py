"""Where roles and skills are installed. A project's come before the user's."""

import os
from collections.abc import Iterable, Sequence
from glob import escape
from pathlib import Path
from typing import NamedTuple

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._roles.definition import Role, parse_role, split

ROLES_FOLDER = ".claude/agents"
_SKILL_HOMES = (".claude", ".agents", ".codex", ".gemini")


class Skill(NamedTuple):
    name: str
    file: Path
    text: str

    @property
    def folder(self) -> Path | None:
        """Its scripts and references. A command is a file alone."""
        return self.file.parent if self.file.name == "SKILL.md" else None


def _users(vendor_folder: str) -> Path:
    moved = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME"}.get(vendor_folder, "")
    return Path(os.environ.get(moved) or Path.home() / vendor_folder).expanduser()


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise Refused("bad_config", f"{file} cannot be read: {error.strerror}.", "Mend or remove it.") from None


def file_of_role(name: str, paths: Iterable[Path]) -> Path | None:
    """Roles may be sorted into folders, and their names have no case."""
    named = (path for path in paths if path.name.lower() == f"{name.lower()}.md")
    return min(named, key=lambda path: (len(path.parts), path), default=None)


def find_role(name: str, checkouts: Sequence[Path]) -> Role | None:
    for folder in (*(checkout / ROLES_FOLDER for checkout in checkouts), _users(".claude") / "agents"):
        if file := file_of_role(name, [*folder.glob("*"), *folder.glob("*/**/*")]):
            return parse_role(name, _read(file), str(file))
    return None


def find_skill(name: str, checkouts: Sequence[Path]) -> Skill | None:
    """Any vendor's will do, as they share one format. PLUGIN:NAME is a Claude Code plugin's."""
    plugin, _, bare = name.rpartition(":")
    homes = [*(checkout / home for checkout in checkouts for home in _SKILL_HOMES), *map(_users, _SKILL_HOMES)]
    plugins = _users(".claude").glob(f"plugins/cache/*/{escape(plugin)}/*/") if plugin else ()
    files = [home / "skills" / name / "SKILL.md" for home in homes]
    files += [home / "commands" / f"{name.replace(':', '/')}.md" for home in homes]
    for version in sorted(plugins, key=lambda folder: -folder.stat().st_mtime):
        files += [version / "skills" / bare / "SKILL.md", version / "commands" / f"{bare}.md"]
    file = next((file for file in files if file.is_file()), None)
    return Skill(name, file, split(_read(file), str(file))[1]) if file else None


def no_role(name: str, where: str) -> Refused:
    return Refused("bad_config", f"The role {name} is not defined {where}.", f"Write {ROLES_FOLDER}/{name}.md.")


def no_skill(name: str, where: str) -> Refused:
    hint = f"Install it as .claude/skills/{name}/SKILL.md."
    return Refused("bad_config", f"The skill {name} is not installed {where}.", hint)
