"""Checks the edits that went ahead unguarded, once the adapter and the hub both answer again."""

import asyncio
import contextlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew._transport.link import Link
from nightcrew_agents._adapter.hooks.batches import in_batches
from nightcrew_agents._adapter.hooks.edit_guard import by_project
from nightcrew_agents._adapter.hooks.hook_call import HookCall
from nightcrew_agents._adapter.session import Session, key_of
from nightcrew_agents._hooks.unchecked import UncheckedEdits, any_session_has_records, edits_of_session, read_event
from nightcrew_agents._runtimes.sessions import Hook, session_drivers
from nightcrew_agents._text.for_models import no_tags
from nightcrew_agents._text.safe import one_line

_RECORDS_AT_ONCE = 50  # so that the hook is answered in time; the next hook takes the rest
_FILES_SHOWN_MAX = 8


class LateCheck(NamedTuple):
    edits: UncheckedEdits
    records: list[Path]
    warning: str  # empty if nobody else holds any of the files

    def forget(self) -> None:
        self.edits.forget(self.records)


async def check_late(link: Link, session: Session, call: HookCall, hook: Hook) -> LateCheck | None:
    if not any_session_has_records(link.home.root):
        return None
    edits = edits_of_session(link.home.root, read_event(call.payload))
    if edits is None:
        return None
    files_by_record = await asyncio.to_thread(_read_own_records, edits, call, hook)
    files = list(dict.fromkeys(file for files in files_by_record.values() for file in files))
    leased: list[str] = []
    with contextlib.suppress(Refused):  # A record that cannot be checked must not spoil every later hook.
        for project, patterns in by_project(files).items():
            if call.team(project) == session.team:
                for batch in in_batches(patterns):
                    conflicts = await link.call(session.team, c.FindConflicts(project.repo, batch), session.actor)
                    leased += [f"{no_tags(one_line(each.path, 120))} (leased by {each.holder})" for each in conflicts]
    return LateCheck(edits, list(files_by_record), _warning(leased))


def _read_own_records(edits: UncheckedEdits, call: HookCall, hook: Hook) -> dict[Path, list[Path]]:
    """The files that each record names. A teammate inside the same session is left its own records."""
    found: dict[Path, list[Path]] = {}
    driver = session_drivers()[call.caller]
    for record in edits.records()[:_RECORDS_AT_ONCE]:
        try:
            edit = driver.parse_hook(record.read_bytes(), hook.origin.pids[0], call.variables)
        except (OSError, ValueError, LookupError, TypeError, msgspec.DecodeError):
            edit = None
        if edit is None or key_of(edit.origin) == key_of(hook.origin):
            found[record] = edit.edits if edit else []
    return found


def _warning(leased: list[str]) -> str:
    if not leased:
        return ""
    shown = ", ".join(leased[:_FILES_SHOWN_MAX])
    if len(leased) > _FILES_SHOWN_MAX:
        shown += f" and {len(leased) - _FILES_SHOWN_MAX} more"
    return (
        f"nightcrew: edits are guarded again. Meanwhile this session's edits went unchecked to {shown}. "
        "Tell the holder, and agree whether to keep or undo them."
    )
