"""A base branch, the landed branch that follows it, and the names of a team's other branches."""

import os
from pathlib import Path
from typing import NamedTuple

from nightcrew._host.project import FILE_NAME, persons_copy
from nightcrew._protocol import views
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.own_branches import refuse_own_branch
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.gates import Gates, parse_gates
from nightcrew_agents._git.clone.repository import LOCAL, Repository
from nightcrew_agents._git.landed.merged import MergeStatus, merge_status
from nightcrew_agents._git.landed.rewrites import NO_REWRITE, Rewrite, find_rewrite, merge_subject
from nightcrew_agents._git.landed.trailers import Commit, with_trailers
from nightcrew_agents._git.running.errors import GitFailed

# By clone and landed branch: what `_compare` was last asked, and what it answered.
_last_comparisons: dict[tuple[Path, str], tuple[object, tuple[Rewrite, MergeStatus]]] = {}


def landed_branch(team: str, base: str) -> str:
    return f"nightcrew/{team}/landed/{base}"


def task_branches(team: str, task: views.Task) -> str:
    """The prefix of all the task's branches. It has the uid, since T1 recurs after a delete or on another hub."""
    return f"nightcrew/{team}/{task.id}-{task.uid[:8]}/"


def claim_branch(team: str, task: views.Task, epoch: int) -> str:
    return f"{task_branches(team, task)}e{epoch}"


class Base(NamedTuple):
    name: str
    tip: str
    landed_branch: str
    start: str  # what new work builds on: all that has landed, with the base merged in
    conflicts: list[str]  # files in which the base and the landed work conflict; if any, `start` is the landed branch
    gates: Gates
    unmerged: list[Commit]  # what has landed and the base lacks, oldest first
    conflicted_merge: str  # with `conflicts`: the merge of the two, with its conflict markers
    newly_linked: bool  # `start` records a merge or a rewrite that the landed branch does not know of yet
    dropped: frozenset[str] = frozenset()  # force-pushed out of the base, and still in the landed branch's history


async def read_base(repository: Repository, team: str, name: str, *, once_landed: str = "") -> Base:
    """Fetch a base and its landed branch. The clone's own branch is used only if the remote has none of that name.

    With `once_landed`, it gives the base as it will be when the landed branch has moved on to that commit.
    """
    await _check_name(repository, name)
    landed = landed_branch(team, name)
    remote_tips = await repository.branches(repository.remote, name, landed)
    for branch, commit in remote_tips.items():
        await repository.fetch(repository.remote, branch, commit)
    tip = remote_tips.get(name) or await repository.tip(name, LOCAL)
    if tip is None:
        message = f"Neither {repository.root} nor its remote has a branch {name}."
        raise Refused("unknown_base", message, "Push it, or give the task another with `task edit ID --base`.")
    landed_tip = remote_tips.get(landed, tip)
    if once_landed and not await repository.contains(landed_tip, once_landed):
        landed_tip = once_landed

    rewrite, (link, unmerged) = await _compare(repository, name, landed, tip, landed_tip, name in remote_tips)

    start = landed_tip
    conflicts: list[str] = []
    conflicted = ""
    if await repository.contains(link, landed_tip):
        start = link
    elif not await repository.contains(landed_tip, link):
        subject = merge_subject(name, landed)
        tree, conflicts = await repository.merge(landed_tip, link)
        if conflicts:
            conflicted = await repository.commit(tree, [landed_tip, link], with_trailers(subject, Clash=tip))
        else:
            start = await repository.commit_to_build_on(tree, [landed_tip, link], subject)
    if start == tip and name in remote_tips:
        repository.untouched_bases[tip] = name
    gates = await _read_gates(repository, name, tip)
    newly_linked = link != tip and not conflicts and start not in repository.unsigned
    return Base(name, tip, landed, start, conflicts, gates, unmerged, conflicted, newly_linked, rewrite.dropped)


async def _compare(
    repository: Repository, name: str, landed: str, tip: str, landed_tip: str, is_on_remote: bool
) -> tuple[Rewrite, MergeStatus]:
    """What the base has dropped and merged of its landed branch. A worker asks the same several times for a task."""
    last_fetched = await repository.git("for-each-ref", f"refs/remotes/{repository.remote}/{name}")
    question = (tip, landed_tip, is_on_remote, last_fetched)
    last_question, answer = _last_comparisons.get((repository.root, landed), (None, None))
    if answer and last_question == question:
        return answer
    rewrite = NO_REWRITE
    if is_on_remote:  # The clone's own copy may just be behind a base that was deleted, so it drops nothing.
        rewrite = await find_rewrite(repository, landed_tip, tip, name, landed)
    status = await merge_status(repository, landed_tip, tip, name, rewrite.link)
    if status.link == tip:  # Any other link is a new commit, which may be a stand-in until signing works again.
        _last_comparisons[repository.root, landed] = question, (rewrite, status)
    return rewrite, status


async def _check_name(repository: Repository, name: str) -> None:
    try:
        await repository.git("check-ref-format", f"refs/heads/{name}")
    except (GitFailed, ValueError):
        raise Refused(
            "unknown_base", f"{quote_input(name)} cannot name a branch.", "Use `task edit ID --base`."
        ) from None
    refuse_own_branch(name)


async def _read_gates(repository: Repository, name: str, tip: str) -> Gates:
    """Gates never come from a branch that agents write. Until the base has the file, the person's copy is used."""
    if blob := await repository.blob(tip, FILE_NAME):
        return parse_gates(os.fsencode(await repository.git("cat-file", "blob", blob)), f"{FILE_NAME} on {name}")
    file = persons_copy(repository.project)
    return parse_gates(file.read_bytes() if file.exists() else b"", str(file))
