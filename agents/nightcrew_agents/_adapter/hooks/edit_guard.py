"""Whether an edit may go ahead. An edit that is allowed leases its files."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from nightcrew._host.project import Project, locate_file
from nightcrew._protocol import commands as c, views
from nightcrew._protocol.globs import spellable
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import work
from nightcrew._transport.link import Link
from nightcrew_agents._adapter.hooks.batches import in_batches
from nightcrew_agents._adapter.session import Session
from nightcrew_agents._runtimes.sessions import Hook
from nightcrew_agents._text.for_models import no_tags, quote
from nightcrew_agents._text.safe import one_line

_CANDIDATES_MAX = 100
_WARNED_MAX = 500


async def check_edit(link: Link, sessions: Mapping[str, Session], hook: Hook, team_of: Callable[[Project], str]) -> str:
    """Why the edit is refused, or nothing. `sessions` is by team. An agent that is no member still obeys leases."""
    candidates = by_project(hook.maybe_edits)
    for project, files in by_project(hook.edits).items():
        team = team_of(project)
        others = tuple(candidates[project][:_CANDIDATES_MAX])
        for paths in in_batches(files):
            if (session := sessions.get(team)) and not session.shut_out:
                denial = await _lease(link, session, c.GuardEdit(project.repo, paths, others))
            else:
                denial = await _check_outsider(link, team, project.repo, paths + others)
            if denial:
                return denial
    return ""


async def _lease(link: Link, session: Session, command: c.GuardEdit) -> str:
    session.turn_has_leases = True
    try:
        _queue_warnings(session, await link.call(session.team, command, session.actor))
    except Refused as refusal:
        if refusal.code not in ("lease_conflict", "forbidden"):
            raise
        if session.worker and refusal.code == "lease_conflict":
            await link.call(session.team, work.WantFiles(command.repo, command.paths), session.actor)
        return _denial(refusal.message, refusal.hint)
    return ""


def _queue_warnings(session: Session, overlaps: list[views.Overlap]) -> None:
    """No CLI shows the model the text of a hook that allows an edit, so the warnings wait for the next hook."""
    for overlap in overlaps:
        if (key := f"{overlap.task} {overlap.path}") not in session.warned_of:
            session.warned_of = [*session.warned_of[-_WARNED_MAX:], key]
            session.warnings.append(
                f"{no_tags(one_line(overlap.path, 120))} was also changed by {overlap.task} {quote(overlap.title)}, "
                f"which has landed on {no_tags(one_line(overlap.branch, 120))} and is not merged."
            )


async def _check_outsider(link: Link, team: str, repo: str, paths: tuple[str, ...]) -> str:
    conflicts = await link.call(team, c.FindConflicts(repo, paths, for_outsider=True))
    return _denial(conflicts[0].message, conflicts[0].hint) if conflicts else ""


def by_project(files: list[Path]) -> defaultdict[Project, list[str]]:
    found: defaultdict[Project, list[str]] = defaultdict(list)
    for project, pattern in filter(None, map(locate_file, files)):
        found[project].append(spellable(pattern))
    return found


def _denial(message: str, hint: str) -> str:
    why = no_tags(one_line(message, 600))  # The message quotes the holder's reason.
    return f"nightcrew refused this edit, and nothing was changed. {why} {one_line(hint, 400)}"
