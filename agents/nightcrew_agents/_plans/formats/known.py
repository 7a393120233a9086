"""Telling a plan's format by what is in it."""

import re
from datetime import tzinfo
from pathlib import Path, PurePath

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats import beads, claude, markdown, own, taskmaster
from nightcrew_agents._plans.formats.text import bad_plan, json_of, text_of
from nightcrew_agents._plans.model import Listing

FORMATS = (
    "a Markdown checklist or numbered plan, a spec-kit or Kiro tasks.md, a Task Master tasks.json, "
    "a beads issues.jsonl, a Claude Code task folder, or nightcrew's own TOML"
)
IN_A_FOLDER = ("tasks.md", "tasks.json", "tasks/tasks.json", "issues.jsonl")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*["}]')


def read(path: Path, shown: str, tz: tzinfo | None = None) -> list[Listing]:
    """The lists of a file or a folder, none of them empty. `shown` is its name in messages."""
    if path.is_dir():
        listings = _folder(path, shown)
    else:
        listings = [own.read(path, shown, tz)] if path.suffix.lower() == ".toml" else _file(path, shown)
    if not any(listing.items for listing in listings):
        notes = [warning for listing in listings for warning in listing.warnings]
        raise Refused("no_tasks", " ".join([f"{shown} has no tasks.", *notes[:3]]), f"A plan is {FORMATS}.")
    for item in (item for listing in listings for item in listing.items):
        if not (item.id and item.title):
            raise bad_plan(item.where, f"this task has no {'title' if item.id else 'id'}.")
    return [listing for listing in listings if listing.items]


def _folder(path: Path, shown: str) -> list[Listing]:
    found = [name for name in IN_A_FOLDER if (path / name).is_file()]
    if len(found) > 1:
        raise bad_plan(shown, f"it holds more than one plan: {' and '.join(found)}.", "Name the file to import.")
    if found or (path / "backup/issues.jsonl").is_file():
        name = found[0] if found else "backup/issues.jsonl"
        return _file(path / name, str(PurePath(shown, name)))
    rows = []
    for file in sorted(path.glob("[!.]*.json"), key=lambda file: (len(file.name), file.name)):
        where = str(PurePath(shown, file.name))
        if file.stem.isdecimal():
            rows.append((where, json_of(text_of(file, where), where)))
        elif claude.is_task(row := json_of(text_of(file, where), where)):
            rows.append((where, row))
    return [claude.read(rows, shown)]


def _file(path: Path, shown: str) -> list[Listing]:
    source = text_of(path, shown)
    if "\0" in source:
        raise bad_plan(shown, "this is not UTF-8 text.", "Save it as UTF-8 and import again.")
    if not source.strip():
        return []
    if not _JSON_START.match(source) and path.suffix.lower() not in (".json", ".jsonl"):
        return [markdown.read(source, shown)]
    if _is_json_lines(source, path):
        rows = list(beads.rows_of(source, shown))
    else:
        data = json_of(source, shown)
        if tags := taskmaster.tags_of(data):
            return taskmaster.read(tags, shown)
        entries = enumerate(data, 1) if isinstance(data, list) else ()
        rows = [(f"{shown}, entry {number}", row) for number, row in entries] or [(shown, data)]
    if any(claude.is_task(row) for _, row in rows):
        return [claude.read(rows, shown)]
    return [beads.read(rows, path, shown)] if any(beads.is_issue(row) for _, row in rows) else []


def _is_json_lines(source: str, path: Path) -> bool:
    first, _, rest = source.strip().partition("\n")
    if first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        return True
    return path.suffix.lower() == ".jsonl" and first.strip() != "{" and not first.startswith("[")
