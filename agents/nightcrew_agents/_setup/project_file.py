"""Reading and editing .nightcrew.toml. Edits keep the person's comments, order and line endings."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tomlkit

from nightcrew._host.project import find_project
from nightcrew._host.toml_text import parse_toml

_NEW_FILE = """\
# Commit this file, so that every clone and worktree joins the same team.
team = ""
# Checkouts with the same id share file leases. Do not change it.
repo = ""
"""
_EXAMPLE = """
# For workers, say how to prepare a worktree and what finished work must pass. For example:
# setup = "make venv"
# [gates]
# tests = "pytest -q"
# [on]
# task_completed = ["tests"]
"""
_ABOUT_THE_SANDBOX = "Workers confine runs, set-up and gates. `env`, `read` and `write` list what else those may use."
_REVIEW = """
[review]
by = "other"  # A second run reviews each task's work, by another runtime if one is at work.
rounds = 2  # After this many rejections, you decide.
hold = ["ci", "gate", "suggestion"]  # These wait for you: changes to CI or to a gate, and tasks that runs add.
"""
_BOM = "\ufeff"


@contextlib.contextmanager
def _editing(file: Path, *, without: str = "") -> Iterator[tomlkit.TOMLDocument]:
    saved = file.read_bytes().decode() if file.exists() else _NEW_FILE + _EXAMPLE
    text = saved.removeprefix(_BOM).replace("\r\n", "\n")
    document = tomlkit.parse(text.replace(without, ""))
    yield document
    bom = _BOM if saved.startswith(_BOM) else ""
    file.write_text(bom + document.as_string(), encoding="utf-8", newline="\r\n" if "\r\n" in saved else "\n")


def read_names(file: Path) -> dict[str, str]:
    """Whichever of `team` and `repo` are set already."""
    if not file.exists():
        inherited = find_project(file.parent)  # A linked worktree goes by its main checkout's file.
        return {"team": inherited.team, "repo": inherited.repo} if inherited else {}
    try:
        settings = parse_toml(file.read_bytes().decode("utf-8-sig"))
    except ValueError:
        find_project(file.parent)  # Refuses the file, in the words that every other command uses.
        raise
    names = {key: settings[key] for key in ("team", "repo") if key in settings}
    if not all(isinstance(value, str) for value in names.values()):
        find_project(file.parent)  # Refuses a name that is not a string.
    return {key: value for key, value in names.items() if value.strip()}


def write_names(file: Path, names: Mapping[str, str]) -> None:
    """Set `team` and `repo`, in a new file if there is none."""
    with _editing(file) as document:
        for key, value in names.items():
            if document.get(key) != value:
                document[key] = value


def write_checks(file: Path, setup: str | None, gates: Mapping[str, str]) -> None:
    """Set the set-up if one is given, and add gates that finished work must pass. Gates replace `_EXAMPLE`."""
    with _editing(file, without=_EXAMPLE if gates else "") as document:
        if setup and isinstance(document.get("setup"), Mapping):
            document["setup"]["run"] = setup
        elif setup and "setup" in document:
            document["setup"] = setup
        elif setup:
            line = tomlkit.string(setup)
            line.trivia.indent = "\n"  # Otherwise the line would seem to belong to the comment above `repo`.
            document["setup"] = line
        for name, command in gates.items():
            _table(document, "gates").setdefault(name, command)
        for name in gates:
            _table(document, "on").setdefault("task_completed", [])
            if name not in document["on"]["task_completed"]:
                document["on"]["task_completed"].append(name)


def write_sandbox(file: Path, hosts: Sequence[str]) -> None:
    """Add the [sandbox] table if there is none, and add to its hosts."""
    with _editing(file) as document:
        if "sandbox" not in document:
            document["sandbox"] = tomlkit.table().add(tomlkit.comment(_ABOUT_THE_SANDBOX))
        if "hosts" not in document["sandbox"]:
            document["sandbox"]["hosts"] = []
        listed = document["sandbox"]["hosts"]
        listed.extend([host for host in hosts if host not in listed])


def write_review(file: Path) -> None:
    """Add the [review] table, which the file must not have yet."""
    with _editing(file) as document:
        document["review"] = tomlkit.parse(_REVIEW)["review"]


def _table(document: tomlkit.TOMLDocument, name: str) -> dict[str, object]:
    if name not in document:
        document[name] = tomlkit.table()
    table: dict[str, object] = document[name]
    return table
