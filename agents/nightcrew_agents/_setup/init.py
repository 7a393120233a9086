"""Making a repository a project: its team, the id that all of its clones share, its commit guard and its gates."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from nightcrew._host.home import Home
from nightcrew._host.project import FILE_NAME, checkout_top
from nightcrew._protocol import commands as c, names
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.gates import Gates, parse_gates
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.running.blocking import ask_git
from nightcrew_agents._git.running.output import split_nul
from nightcrew_agents._git.running.runner import git
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._setup.commit_guard import CommitGuard
from nightcrew_agents._setup.detection.tools import survey
from nightcrew_agents._setup.detection.trial import Findings, detect
from nightcrew_agents._setup.project_file import read_names, write_checks, write_names, write_review, write_sandbox
from nightcrew_agents._text.safe import several


class Caller(NamedTuple):
    """How `init_project` reaches the hub, and the person who ran it."""

    client_for: Callable[[str], AdapterClient]  # given a team's name
    request_id: str | None
    agrees: Callable[[str], bool]  # asks a question; False where nobody can be asked
    say: Callable[[str], None]


class Initialised(Struct):
    team: str
    repo: str
    file: str
    written: bool  # the file was changed
    warnings: list[str]
    guard: bool = False
    detected: Findings | None = None
    lands_unchecked: bool = False  # the file has no gate for finished work
    is_committed: bool = False  # HEAD has the file in some form, so workers will not go by the checkout's copy
    review_added: bool = False  # detection ran, and the file had no [review] table


def init_project(
    home: Home,
    cwd: Path,
    team: str | None,
    caller: Caller,
    *,
    guard: bool | None,
    detect: bool | None,
    sandbox: bool = True,
) -> Initialised:
    """Where `guard` or `detect` is None, the person is asked. Without `sandbox`, detection runs unconfined."""
    top = checkout_top(cwd)
    if top is None:
        raise Refused("outside_repo", f"{cwd} is not in a git repository.", "Go to one, or run `git init` first.")
    if guard is False:
        CommitGuard(home, top).remove()  # First, so that the guard is removed even with the hub down.
    result = _join_team(top, team, caller)
    for warning in result.warnings:
        caller.say(warning)
    if guard is not False:
        result.guard = _offer_guard(CommitGuard(home, top), caller, wanted=bool(guard))
    if detect is None:
        detect = _offer_detection(top, caller)
    if detect:
        result.detected = findings = asyncio.run(_detect(home, top, result.team, caller.say, confine=sandbox))
        configured = _configured_gates(top)  # Refuses a file that was spoilt while the commands ran.
        if findings.setup or findings.gates:
            write_checks(top / FILE_NAME, findings.setup, findings.gates)
            result.written = True
        if findings.hosts or (findings.sandboxed and not configured.sandbox):
            write_sandbox(top / FILE_NAME, findings.hosts)
            result.written = True
        if configured.review is None:
            write_review(top / FILE_NAME)
            result.written = result.review_added = True
    with contextlib.suppress(Refused):  # Without --detect, `init` is not the command that judges gates.
        result.lands_unchecked = not _configured_gates(top).when("task_completed")
    result.is_committed = bool(ask_git(top, "ls-tree", "--name-only", "HEAD", "--", FILE_NAME))
    return result


def _join_team(top: Path, team: str | None, caller: Caller) -> Initialised:
    """Choose the team and the repository's id, create the team if need be, and write both names to the file."""
    file = top / FILE_NAME
    known = read_names(file)
    folder_name = names.suggested(top.name, "project")
    repo = known.get("repo") or f"{folder_name}-{os.urandom(4).hex()}"
    team = team or known.get("team") or os.environ.get("NIGHTCREW_TEAM")
    warnings: list[str] = []
    if not team:
        team, warnings = _team_for_folder(folder_name, caller)
    checked_team = names.name(team, "team name")
    caller.client_for(checked_team).call(c.CreateTeam(checked_team, exist_ok=True), request_id=caller.request_id)
    wanted = {"team": team, "repo": repo}
    if known != wanted:
        write_names(file, wanted)
    return Initialised(checked_team, repo, str(file), written=known != wanted, warnings=warnings)


def _team_for_folder(folder: str, caller: Caller) -> tuple[str, list[str]]:
    """The team of a repository for which nobody has named one, and a warning if that team is not new."""
    if all(team.name != folder for team in caller.client_for(folder).call(c.ListTeams())):
        return folder, []
    separate = f"{folder}-{os.urandom(2).hex()}"
    clash = f"There is already a team named {folder}, which may be another repository's."
    if caller.agrees(f"{clash} Give this one a team of its own, {separate}?"):
        return separate, []
    warning = (
        f"{clash} This repository has joined it, and shares its tasks, mail and members.\n"
        f"  For a team of its own, run `nightcrew init --team {separate}`.\n"
        f"  If this is a clone of that repository, delete the new {FILE_NAME} and pull the committed one."
    )
    return folder, [warning]


def _offer_guard(guard: CommitGuard, caller: Caller, *, wanted: bool) -> bool:
    """Returns whether the guard is now installed. A guard that was accepted once is mended without asking again."""
    question = "Add a pre-commit hook that refuses files which someone else holds?"
    if wanted or guard.status() != "off" or caller.agrees(question):
        guard.install()
        return True
    return False


def _offer_detection(top: Path, caller: Caller) -> bool:
    """Detection is offered only where the file has no set-up and no gate yet, and a tool is recognised."""
    try:
        configured = _configured_gates(top)
        committed = split_nul(asyncio.run(git(top, "ls-tree", "-r", "-z", "--name-only", "HEAD")))
    except Refused:  # `--detect` would say why, but nobody has asked for detection.
        return False
    if configured.setup or configured.by_name:
        return False
    tools = [proposal.title for proposal in survey(top, committed).proposals]
    question = f"This repository uses {several(tools)}. Try its set-up and tests now, and write those that pass?"
    return bool(tools) and caller.agrees(question)


async def _detect(home: Home, top: Path, team: str, say: Callable[[str], None], *, confine: bool) -> Findings:
    return await detect(home, await Repository.open(top), team, _configured_gates(top), say, confine=confine)


def _configured_gates(top: Path) -> Gates:
    file = top / FILE_NAME
    if not file.exists():
        message = f"{top} is a linked worktree, which goes by the {FILE_NAME} of its main checkout."
        raise Refused("outside_repo", message, "Run `nightcrew init --detect` in the main checkout.")
    return parse_gates(file.read_bytes(), str(file))
