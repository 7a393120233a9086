"""Which project a folder is in, and how a path is written relative to that project.

Every CLI call imports this module, so it reads git's files itself instead of running git.
"""

# ruff: noqa: PTH112, PTH113
# Where a name is too long, a folder unreadable or a link a loop, `os.path` answers and `Path` raises.

import os.path
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from nightcrew._host.toml_text import parse_toml, walk
from nightcrew._protocol import names
from nightcrew._protocol.globs import ESCAPABLE, literal
from nightcrew._protocol.refusals import Refused

FILE_NAME = ".nightcrew.toml"
TOP_KEYS = ("team", "repo", "setup", "copy", "gates", "on", "sandbox", "review", "forge")
_TEAM_VARIABLE = "NIGHTCREW_TEAM"
"""The team to use in place of the one in `.nightcrew.toml`. `--team` overrides it."""

_FIXED_SEGMENT = rf"(?:[^*?{{}}\\]|\\[{re.escape(ESCAPABLE)}])*"


class Project(NamedTuple):
    root: Path
    team: str
    """The team that commands in this repository use, unless `--team` or `NIGHTCREW_TEAM` names another."""
    repo: str
    """The repository's id, by which tasks and leases refer to it. It must be the same in every clone."""
    gates_file: Path | None = None  # the file that was read, if it has gates or a key that may be meant for them


def checkout_top(cwd: Path) -> Path | None:
    """The top folder of the git checkout or linked worktree that `cwd` is in."""
    return next((folder for folder in _upwards(_real(cwd)) if os.path.lexists(folder / ".git")), None)


def find_project(cwd: Path) -> Project | None:
    """The project of the nearest `.nightcrew.toml` at or above `cwd`, within its checkout."""
    folders = _upwards(_real(cwd))
    for folder in folders:
        if os.path.isfile(folder / FILE_NAME):
            return _read(folder / FILE_NAME, root=folder)
    top = folders[-1]
    if main := _main_checkout(top):
        for folder in folders:
            file = main / folder.relative_to(top) / FILE_NAME
            if os.path.isfile(file):
                return _read(file, root=folder)
    return None


def main_project(project: Project) -> Project | None:
    """For a project in a linked worktree, the same project in the main checkout."""
    top = checkout_top(project.root)
    if top is None or (main := _main_checkout(top)) is None:
        return None
    return find_project(main / project.root.relative_to(top))


def persons_copy(project: Project) -> Path:
    """The project file that the person keeps. A linked worktree may have none, or one that an agent wrote."""
    return (main_project(project) or project).root / FILE_NAME


def locate_file(path: Path) -> tuple[Project, str] | None:
    """The project that a file is in, and the pattern for that file alone. The file need not exist."""
    if "\0" in str(path):
        return None
    file = _real(path)
    project = find_project(file.parent)
    return None if project is None else (project, literal(file.relative_to(project.root).as_posix()))


def split_at_commas(typed: Sequence[str], folder: Path | None) -> list[str]:
    """`a.py, b.py` is two patterns. A comma stays if it is escaped, between braces, or in a file's name in `folder`."""
    patterns = []
    for text in typed:
        is_a_file = "," in text and folder is not None and os.path.lexists(folder / text)
        parts = [text] if is_a_file else _parts_between_commas(text)
        listed = [part.strip() for part in parts if part.strip()]
        patterns += listed if len(parts) > 1 and listed else [text]
    return patterns


def _parts_between_commas(text: str) -> list[str]:
    parts, depth = [""], 0
    for token in re.findall(r"\\.|.", text, re.DOTALL):
        if token == "," and depth == 0:
            parts.append("")
            continue
        parts[-1] += token
        if token == "{":
            depth += 1
        elif token == "}" and depth:
            depth -= 1
    return parts


def resolve_patterns(project: Project | None, cwd: Path, patterns: Sequence[str]) -> list[str]:
    """Patterns as typed in `cwd`, rewritten from the project's root, each once."""
    if not patterns:
        return []
    if project is None:
        raise Refused(
            "outside_repo",
            f"{cwd} is not in a repository that has {FILE_NAME}.",
            "Go to the repository, and run `nightcrew init` there if nobody has.",
        )
    return list(dict.fromkeys(_resolve(project, cwd, pattern) for pattern in patterns))


def _resolve(project: Project, cwd: Path, pattern: str) -> str:
    if not pattern.strip() or "\0" in pattern:
        raise Refused(
            "invalid_pattern",
            f"The pattern {pattern!r} is empty or has a control character.",
            "Name a file or a folder, or use `.` for this folder.",
        )
    fixed, rest = _split_fixed(project, cwd, pattern)
    target = _real(fixed)
    root = _root_above(project, target)
    if root is None:
        raise Refused(
            "outside_repo",
            f"{pattern!r} leads to {target}, which is not part of the repository at {project.root}.",
            "Name a path in this repository. For another one, run the command there, after `nightcrew init`.",
        )
    written_as_folder = pattern.rpartition("/")[2] in ("", ".", "..")
    if (written_as_folder or (not rest and os.path.isdir(target))) and rest[-1:] != ["**"]:
        rest.append("**")
    return "/".join([*map(literal, target.relative_to(root).parts), *rest])


def _split_fixed(project: Project, cwd: Path, pattern: str) -> tuple[Path, list[str]]:
    """The literal path that a pattern starts with, and the pattern's segments from its first wildcard on."""
    fixed = Path("/") if pattern.startswith("/") else cwd
    for known in (cwd, project.root):  # As in "$PWD/*.py", where nobody escapes the folders' own names.
        if f"{pattern}/".startswith(f"{known}/"):
            fixed, pattern = known, pattern[len(str(known)) :]
            break
    segments = pattern.split("/")
    count = len(list(takewhile(re.compile(_FIXED_SEGMENT).fullmatch, segments)))
    unescaped = (re.sub(r"\\(.)", r"\1", text) for text in segments[:count])
    return fixed.joinpath(*unescaped), [text for text in segments[count:] if text not in ("", ".")]


def _root_above(project: Project, target: Path) -> Path | None:
    """The root of the checkout of this project that `target` is in. One checkout may lie inside another."""
    for folder in _upwards(target):
        if folder == project.root:
            return folder
        if os.path.isfile(folder / FILE_NAME):
            break
    other = find_project(target)
    return other.root if other and other.repo == project.repo else None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _upwards(start: Path) -> list[Path]:
    """`start` and the folders above it, as far as the top of its checkout."""
    folders = []
    for folder in (start, *start.parents):
        folders.append(folder)
        if os.path.lexists(folder / ".git"):
            break
    return folders


def _path_in(file: Path) -> str:
    if not file.is_file():  # A run may have left a pipe there, and reading that would never end.
        raise FileNotFoundError(file)
    return os.fsdecode(file.read_bytes()).rstrip("\r\n")


def _main_checkout(top: Path) -> Path | None:
    """The checkout that `top` is a linked worktree of."""
    try:
        git_dir = top / _path_in(top / ".git").removeprefix("gitdir: ")
        common = _real(git_dir / _path_in(git_dir / "commondir"))
    except (OSError, ValueError):  # An ordinary checkout, a submodule, or a worktree whose repository is gone.
        return None
    return common.parent if common.name == ".git" else None


def _read(file: Path, root: Path) -> Project:
    try:
        settings = parse_toml(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise _bad_config(file, f"cannot be read: {error.strerror}", "Check its permissions.") from error
    except UnicodeDecodeError as error:
        raise _bad_config(file, "is not UTF-8 text", "Save it again as UTF-8.") from error
    except ValueError as error:
        raise _bad_config(file, f"is not valid TOML: {error}", "Correct that line, or restore it from git.") from error
    for key, sample in (("team", "shop"), ("repo", "shop-7f3a")):
        value = settings.get(key)
        if not isinstance(value, str) or not value.strip():
            hint = f'Put a line like `{key} = "{sample}"` above any [section], the same in every clone.'
            raise _bad_config(file, f"needs `{key}`, as text in quotes{_lookalike(settings, key)}", hint)
        if "\0" in value:
            raise _bad_config(file, f"has a NUL character in `{key}`", "Remove it.")
    gates_by_event = settings.get("on", {})
    has_gates = settings.get("gates") or not isinstance(gates_by_event, dict) or any(gates_by_event.values())
    has_unknown_keys = any(key not in TOP_KEYS for key in settings)
    return Project(root, settings["team"], settings["repo"], file if has_gates or has_unknown_keys else None)


def _lookalike(settings: dict[str, object], wanted: str) -> str:
    """What the file has in place of a key that it lacks, as the end of a sentence."""
    from difflib import get_close_matches

    if wanted in settings:
        return ""
    for keys, _ in walk(settings):
        if len(keys) > 1 and keys[-1] == wanted:
            return f". It has slipped under [{'.'.join(keys[:-1])}]"
        if len(keys) == 1 and get_close_matches(keys[0].lower(), [wanted], cutoff=0.7):
            return f". It has {names.quote_input(keys[0])} instead"
    return ""


def _bad_config(file: Path, fault: str, hint: str) -> Refused:
    return Refused("bad_config", f"{file} {fault}.", hint)


def chosen_team(given: str | None, project: Project | None) -> str:
    team = given or os.environ.get(_TEAM_VARIABLE) or (project.team if project else names.DEFAULT_TEAM)
    return names.name(team, "team name")
