"""A base branch, the landed branch that follows it, and the names of a team's other branches."""

import os
from typing import NamedTuple

from nightcrew._project import FILE_NAME
from nightcrew._protocol import views
from nightcrew._protocol.names import shown
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._gates import Gates, parse_gates
from nightcrew_agents._git.merged import Commit, signed, standing
from nightcrew_agents._git.program import GitFailed
from nightcrew_agents._git.repository import LOCAL, Repository


def landed_branch(team: str, base: str) -> str:
    return f"nightcrew/{team}/landed/{base}"


def task_branches(team: str, task: views.Task) -> str:
    """The prefix of all of them. It has the uid, since T1 recurs after a delete or on another hub."""
    return f"nightcrew/{team}/{task.id}-{task.uid[:8]}/"


def claim_branch(team: str, task: views.Task, epoch: int) -> str:
    return f"{task_branches(team, task)}e{epoch}"


class Base(NamedTuple):
    name: str
    tip: str
    landed_branch: str
    start: str  # what new work builds on: all that has landed, with the base merged in
    conflicts: list[str]  # between the two, in which case `start` lacks the base's newest commits
    gates: Gates
    unmerged: list[Commit]  # what has landed and the base lacks, oldest first
    clash: str  # if they conflict: their merge, with its markers
    newly_linked: bool  # `start` records merged work that the landed branch does not know of yet


async def read_base(repository: Repository, team: str, name: str) -> Base:
    """As it stands now. The remote's branch counts; one that is only in this clone is the next best."""
    await _check_name(repository, name)
    landed = landed_branch(team, name)
    tips = await repository.branches(repository.remote, name, landed)
    for branch, commit in tips.items():
        await repository.fetch(repository.remote, branch, commit)
    tip = tips.get(name) or await repository.tip(name, LOCAL)
    if tip is None:
        message = f"Neither {repository.root} nor its remote has a branch {name}."
        raise Refused("unknown_base", message, "Push it, or give the task another with `task edit ID --base`.")
    ours, subject, clash = tips.get(landed, tip), f"Merge {name} into {landed}", ""
    link, unmerged = await standing(repository, ours, tip, name)
    start, conflicts = await repository.merged(ours, link, subject)
    if conflicts:
        start, clash = ours, await repository.commit(f"{start}^{{tree}}", [ours, link], signed(subject, Clash=tip))
    gates = await _gates(repository, name, tip)
    return Base(name, tip, landed, start, conflicts, gates, unmerged, clash, link != tip and not conflicts)


async def _check_name(repository: Repository, name: str) -> None:
    try:
        await repository.git("check-ref-format", f"refs/heads/{name}")
    except (GitFailed, ValueError):
        raise Refused("unknown_base", f"{shown(name)} cannot name a branch.", "Use `task edit ID --base`.") from None
    if name.startswith("nightcrew/"):
        raise Refused("unknown_base", f"Agents write {name}, so it cannot be a base.", "Use `task edit ID --base`.")


async def _gates(repository: Repository, name: str, tip: str) -> Gates:
    """Never from a branch that agents write. Until the file is on the base, the person's own copy stands in."""
    if blob := await repository.blob(tip, FILE_NAME):
        return parse_gates(os.fsencode(await repository.git("cat-file", "blob", blob)), f"{FILE_NAME} on {name}")
    file = repository.root / FILE_NAME
    return parse_gates(file.read_bytes() if file.exists() else b"", str(file))
