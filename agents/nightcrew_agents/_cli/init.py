"""Making a repository a project: its team, and the id that all of its clones share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from nightcrew._home import Home
from nightcrew._project import FILE_NAME, checkout_top, find_project
from nightcrew._protocol import commands as c
from nightcrew._protocol import names
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.install import agrees
from nightcrew_agents._cli.run import Write

_NEW_FILE = """\
# Commit this file, so that every clone and worktree joins the same team.
team = ""
# Checkouts with the same id share file leases. Do not change it.
repo = ""

# For workers, say how to prepare a worktree and what finished work must pass. For example:
# setup = "make venv"
# [gates]
# tests = "pytest -q"
# [on]
# task_completed = ["tests"]
"""
_BOM = "\ufeff"


def init(
    run: Write,
    guard: Annotated[
        bool | None,
        Option("--guard/--no-guard", help="Add or remove the hook that refuses commits of files that others hold."),
    ] = None,
) -> None:
    """Give this repository a team, and write .nightcrew.toml.

    The team is created if need be. It is named after the folder, unless --team names another.
    """
    import tomlkit

    from nightcrew_agents._install.guard import Guard

    top = checkout_top(run.cwd)
    if top is None:
        raise Refused("outside_repo", f"{run.cwd} is not in a git repository.", "Go to one, or run `git init` first.")
    if guard is False:
        Guard(Home.current(), top).remove()  # First, so that it goes even with the hub down.
    file = top / FILE_NAME
    text, known = _read(file)
    folder = names.suggested(top.name, "project")
    team = run.given_team or known.get("team") or os.environ.get("NIGHTCREW_TEAM") or folder
    run.team = names.name(team, "team name")
    wanted = {"team": team, "repo": known.get("repo") or f"{folder}-{os.urandom(4).hex()}"}
    run.write(c.CreateTeam(run.team, exist_ok=True))

    changes = {key: value for key, value in wanted.items() if known.get(key) != value}
    if changes:
        document = tomlkit.parse(text.removeprefix(_BOM).replace("\r\n", "\n"))
        document.update(wanted if text is _NEW_FILE else changes)
        mark = _BOM if text.startswith(_BOM) else ""
        file.write_text(mark + document.as_string(), encoding="utf-8", newline="\r\n" if "\r\n" in text else "\n")
    done = f"Wrote {file}: commit it." if changes else f"{FILE_NAME} is in order."
    guarded = guard is not False and _offer_guard(run, top, wanted=bool(guard))
    done += "\nThe commit guard is " + ("on." if guarded else "off. `nightcrew init --guard` adds it.")
    answer = {"team": run.team, "repo": wanted["repo"], "file": str(file), "written": bool(changes)}
    run.out.answer(answer | {"guard": guarded}, f"This repository is {wanted['repo']}, in the team {run.team}.\n{done}")


def _offer_guard(run: Write, top: Path, *, wanted: bool) -> bool:
    """A guard that was accepted once is mended without asking again."""
    from nightcrew_agents._install.guard import Guard

    guard = Guard(Home.current(), top)
    question = "Add a pre-commit hook that refuses files which someone else holds?"
    if wanted or guard.standing() != "off" or agrees(run, question):
        guard.install()
        return True
    return False


def _read(file: Path) -> tuple[str, dict[str, str]]:
    """The text to start from, and whichever of `team` and `repo` are settled already."""
    import tomllib

    if not file.exists():
        inherited = find_project(file.parent)  # A linked worktree goes by its main checkout's file.
        return _NEW_FILE, {"team": inherited.team, "repo": inherited.repo} if inherited else {}
    try:
        text = file.read_bytes().decode()
        settings = tomllib.loads(text.removeprefix(_BOM))
    except ValueError:
        find_project(file.parent)  # Refuses, in the words that every other command uses.
        raise
    known = {key: settings[key] for key in ("team", "repo") if key in settings}
    if not all(isinstance(value, str) for value in known.values()):
        find_project(file.parent)
    return text, {key: value for key, value in known.items() if value.strip()}
