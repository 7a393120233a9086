"""Whether the packages that set-up installed for one commit may stay for another.

Set-up is any shell command, so in general nobody knows what it read, or whether a second run undoes the first. The
exceptions here are `pnpm install` and `uv sync`, in a project that gives them no code of its own to run. They make the
installed packages match files with known names. A *fingerprint* stands for those files and for the tools.
"""

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from nightcrew_agents._execution.box.policy import SandboxPolicy
from nightcrew_agents._execution.gates import Gate
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.clone.submodules import SUBMODULE_MODE
from nightcrew_agents._git.running.output import split_nul
from nightcrew_agents._worktrees.left_out import stamp

INSTALL_FOLDERS = ("node_modules", ".venv")
PYTHON_PROJECT = "pyproject.toml"

_WORD = r"[\w@./:=,-]+"
_NO_GIT_HOOKS = r"(HUSKY=0 |SKIP_INSTALL_SIMPLE_GIT_HOOKS=1 |CI=true )*"  # as `init --detect` writes
_INSTALL = re.compile(rf"{_NO_GIT_HOOKS}(?P<installer>pnpm|uv) (install|i|sync)( {_WORD})*")
_CHANGE_OF_FOLDER = re.compile(rf"cd {_WORD}")
_DOUBTFUL_OPTION = re.compile(r"--(inexact|no-editable|no-build-isolation|no-lockfile|no-frozen-lockfile|config)")
_LOCKS = {"pnpm": "pnpm-lock.yaml", "uv": "uv.lock"}
_TOOLS = ("pnpm", "node", "uv", "python3")
_TOOL_VARIABLE = re.compile(r"(UV|PNPM|NPM|NODE|COREPACK|XDG)_.*|PATH|HOME|CI", re.IGNORECASE)
_PERSONS_SETTINGS = (".npmrc", ".config/pnpm/rc", ".config/pnpm/config.yaml", ".config/uv/uv.toml")

_INPUTS = {
    *("package.json", "pnpm-lock.yaml", "pnpm-workspace.yaml", ".npmrc", ".nvmrc", ".node-version"),
    *(PYTHON_PROJECT, "uv.lock", "uv.toml", "setup.cfg", ".python-version", ".python-versions"),
    *(".tool-versions", "mise.toml", ".mise.toml"),
}
_INPUT_SUFFIXES = (".patch", ".diff", ".prisma")  # Prisma's own install script generates code from the schema.

# With one of these files, or such words in a file, an install runs the project's code or copies its files.
_OWN_CODE = {
    *("binding.gyp", ".pnpmfile.cjs", ".pnpmfile.mjs", "package.yaml", "package.json5"),
    *("setup.py", "hatch.toml", "pdm_build.py"),
}
_HARMLESS_SCRIPT = r'(husky( install)?|simple-git-hooks|lefthook install|npx (-y )?only-allow pnpm)"'
_DOUBTFUL_WORDS = {
    "package.json": rf'"(pre|post|pnpm:devPre)?(install|prepare|publish)"\s*:\s*"(?!{_HARMLESS_SCRIPT})',
    "pnpm-lock.yaml": r"""[ @'"]file:\S|pnpmfileChecksum""",
    "uv.lock": r"\b(directory|path) = ",
    "setup.cfg": r"cmdclass|attr:",
    PYTHON_PROJECT: (
        r"backend-path|cache-keys|no-build-isolation|cmdclass|ext-modules|poetry\.build"
        r'|\bhooks *[.=\]]|\battr *=|"code"'
    ),
}
_PLAIN_BACKENDS = ("hatchling.", "uv_build", "setuptools.", "poetry.core.", "flit_core.")


async def fingerprint(
    repository: Repository,
    commit: str,
    setup: Gate | None,
    *,
    env: Mapping[str, str],
    policy: SandboxPolicy | None,
    copy: Sequence[str],
) -> str:
    """The same for two set-ups only if they install the same packages. Empty if that cannot be known."""
    tools = _installers_in(setup.command) if setup else set()
    inputs = await _inputs(repository, commit, tools) if tools else None
    if inputs is None:
        return ""
    programs = [Path(os.path.realpath(found)) for tool in _TOOLS if (found := shutil.which(tool, path=env.get("PATH")))]
    settings = [Path.home() / path for path in _PERSONS_SETTINGS]
    for copied in (repository.root / path for path in copy):
        settings += [path for path in (copied, *sorted(copied.rglob("*"))) if path.name in _INPUTS]
    variables = sorted((name, value) for name, value in env.items() if _TOOL_VARIABLE.fullmatch(name))
    files = [(path, stamp(path)) for path in (*programs, *settings)]
    return digest(setup, inputs, variables, files, policy)


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _installers_in(command: str) -> set[str]:
    """Empty unless the command does nothing but install, as in `uv sync && (cd web && pnpm install)`."""
    if _DOUBTFUL_OPTION.search(command):
        return set()
    installers = set()
    for step in (step.strip("() \n") for step in command.split("&&")):
        if install := _INSTALL.fullmatch(step):
            installers.add(install["installer"])
        elif not _CHANGE_OF_FOLDER.fullmatch(step):
            return set()
    return installers


async def _inputs(repository: Repository, commit: str, tools: set[str]) -> list[str] | None:
    """The commit's entries that bear on the install. None if others may too."""
    inputs = []
    blobs: dict[str, list[str]] = {}  # by the file's name
    for row in split_nul(await repository.git("ls-tree", "-r", "-z", commit)):
        entry, _, path = row.partition("\t")
        name = path.rpartition("/")[2]
        if name in _OWN_CODE or entry.startswith(SUBMODULE_MODE):
            return None
        if name in _INPUTS or name.endswith(_INPUT_SUFFIXES) or "node_modules" in path or ".venv" in path:
            mode, _, blob = entry.split()
            if not mode.startswith("100"):  # A link may lead to any file.
                return None
            inputs.append(row)
            blobs.setdefault(name, []).append(blob)
    if any(_LOCKS[tool] not in blobs for tool in tools):
        return None
    for name in blobs.keys() & _DOUBTFUL_WORDS.keys():
        texts = await repository.git("cat-file", "--batch=%(objectname)", stdin="\n".join(blobs[name]))
        if re.search(_DOUBTFUL_WORDS[name], texts):
            return None
        if name == PYTHON_PROJECT and not all(map(_has_a_plain_backend, re.split("|".join(blobs[name]), texts))):
            return None
    return inputs


def _has_a_plain_backend(project_file: str) -> bool:
    try:
        system = tomllib.loads(project_file).get("build-system", {})
    except (ValueError, RecursionError):
        return False
    return isinstance(system, dict) and str(system.get("build-backend", "setuptools.")).startswith(_PLAIN_BACKENDS)
