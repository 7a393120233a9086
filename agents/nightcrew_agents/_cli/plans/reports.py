"""The answers of `plan check` and `plan import`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from nightcrew._protocol import plans
from nightcrew_agents._actions.plans.board import BoardCheck
from nightcrew_agents._actions.plans.files import ImportResult
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._plans.draft import Draft
from nightcrew_agents._plans.model import STATES
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.safe import counted, one_line, several

_WARNINGS_SHOWN = 30
_DOUBTS_SHOWN = 12
_TAKEN_SHOWN = 12
_NOTE_LENGTH_MAX = 600


def show_board(cli: Invocation, check: BoardCheck) -> None:
    report, rows = check.report, []
    for task in check.tasks:
        source_id = task.source and task.source.partition("#")[2]
        rows.append(asdict(task) | {"source_id": source_id, "inferred": report.inferred.get(task.id, [])})
    _answer(cli, {"tasks": rows, **report.findings()}, report.text(), report.warnings)


def show_draft(cli: Invocation, draft: Draft, written_to: str | None) -> None:
    report = draft.report(draft.names())
    value: dict[str, Any] = report.value() | {"sources": _sources(draft), "out": written_to}
    value |= _doubt_keys(draft, report.warnings)
    for task in value["tasks"]:
        task["source_id"] = draft.by_key[task["source"]].item.id
    ending = "Nothing was imported."
    if written_to is not None:
        ending = (
            f"Wrote {written_to}, and imported nothing. Edit it, and then run `nightcrew plan import {written_to}`."
        )
    doubts = _doubt_lines(draft)
    if doubts and written_to is None:
        doubts += ["An import would hold its new tasks.", *_ways_on("import it, and run `nightcrew plan release`")]
    sections = [_what_was_read(draft), report.text(), "\n".join(doubts), ending]
    _answer(cli, value, "\n\n".join(filter(None, sections)), report.warnings)


def show_import(cli: Invocation, result: ImportResult, *, held: bool) -> None:
    draft, rows = result.draft, []
    report = draft.report(result.ids)
    for key, task in result.tasks.items():
        inferred = [pattern for pattern in draft.inferred.get(key, ()) if pattern in task.files]
        rows.append(asdict(task) | {"source_id": draft.by_key[key].item.id, "inferred": inferred})
    value = {"tasks": rows, **report.findings(), "imported": result.counts, "sources": _sources(draft)}
    lines = [_what_was_read(draft), _what_changed(result.counts, result.new_ids), *report.short_lines()]
    value |= _doubt_keys(draft, report.warnings) | {"held": bool(result.new_ids and (held or draft.doubts))}
    if draft.doubts:
        lines += ["", *_taken_lines(result), *_doubt_lines(draft)]
    if value["held"]:
        lines.append("The new tasks are held until `nightcrew plan release`.")
    if value["held"] and draft.doubts:
        lines += _ways_on("run that")
    _answer(cli, value, "\n".join(lines), report.warnings)
    if result.uncommitted:
        files = several(result.uncommitted)
        say(f"Commit {files} if workers are to read the rest of it. They get only each task's own text.")


def _doubt_keys(draft: Draft, warnings: Sequence[str]) -> dict[str, Any]:
    """A script that knows only `warnings` finds the doubts there too."""
    return {"doubts": draft.doubts, "warnings": [*draft.doubts, *warnings]}


def _taken_lines(result: ImportResult) -> list[str]:
    items = {result.ids[task.key]: result.draft.by_key[task.key].item for task in result.draft.new_tasks()}
    rows = [f"{id}  {one_line(item.title, 80)} ({one_line(item.where, 200)})" for id, item in items.items()]
    return _listed("Taken", rows, _TAKEN_SHOWN)


def _doubt_lines(draft: Draft) -> list[str]:
    rows = [one_line(doubt, _NOTE_LENGTH_MAX) for doubt in draft.doubts]
    return _listed("Passed over, or open to another reading", rows, _DOUBTS_SHOWN)


def _listed(heading: str, rows: Sequence[str], most: int) -> list[str]:
    more = [f"  … {len(rows) - most} more (--json has them all)"] if len(rows) > most else []
    return [f"{heading} ({len(rows)}):", *(f"  {row}" for row in rows[:most]), *more] if rows else []


def _ways_on(release: str) -> list[str]:
    return [
        f"  If this reading is right, {release}.",
        "  To correct it, run this command with `--out plan.toml`, and edit and import that file.",
        "  To have a worker read the plan, run it with `--by RUNTIME`.",
    ]


def _answer(cli: Invocation, value: object, text: str, warnings: Sequence[str]) -> None:
    cli.out.answer(value, text)
    if not cli.out.as_json:
        for warning in warnings[:_WARNINGS_SHOWN]:
            say(f"warning: {one_line(warning, _NOTE_LENGTH_MAX)}")
        if len(warnings) > _WARNINGS_SHOWN:
            say(f"… {len(warnings) - _WARNINGS_SHOWN} more warnings (--json has them all)")


def _sources(draft: Draft) -> list[dict[str, Any]]:
    sources = []
    for plan_file in draft.plan_files:
        listing = plan_file.listing
        states = Counter[str](item.state for item in listing.items)
        counts = {state: states[state] for state in STATES}
        sources.append({"path": plan_file.path, "tag": listing.tag or None, "format": listing.format, **counts})
    return sources


def _what_was_read(draft: Draft) -> str:
    lines = []
    for plan_file, source in zip(draft.plan_files, _sources(draft), strict=True):
        listing = plan_file.listing
        counts = ", ".join(f"{source[state]} {state}" for state in STATES if source[state])
        tag = f", {listing.tag_word} {listing.tag}" if listing.tag else ""
        lines.append(f"Read {listing.files_named or plan_file.path} ({listing.format}{tag}): {counts}.")
    return "\n".join(lines)


def _what_changed(counts: plans.Imported, new_ids: Sequence[str]) -> str:
    line = f"Added {counted(counts.added, 'task')}"
    if len(new_ids) > 2:
        line += f" ({new_ids[0]} to {new_ids[-1]})"
    elif new_ids:
        line += f" ({several(new_ids)})"
    others = {
        "updated": counts.updated,
        "marked done": counts.completed,
        "cancelled": counts.cancelled,
        "begun and left alone": counts.started,
        "unchanged": counts.unchanged,
    }
    if rest := ", ".join(f"{count} {what}" for what, count in others.items() if count):
        line += f"; {rest}"
    return f"{line}."
