"""A Markdown table of tasks, read as the checklist that it stands for."""

import re

from nightcrew_agents._plans.formats.blocks import Document
from nightcrew_agents._plans.formats.remarks import plain

_COLUMNS = {
    "id": r"#|no\.?|(task )?id",
    "title": r"task( name)?|title|step|(work|action) item",
    "text": r"description|what|summary",
    "status": r"status|state|done\??",
    "after": r"depends( on)?|dependenc(y|ies)|deps|blocked by|after",
}
_RULE = re.compile(r"[ |:]*-[-|: ]*")
_ID = re.compile(r"[A-Z]{0,10}-?\d+[a-z]?(\.\d+)*")


def as_checklist(document: Document) -> Document | None:
    """The file with an entry in place of each row, or None if it has no table of tasks."""
    lines, notes = list(document.lines), {}
    for at, line in enumerate(document.lines[1:], 1):
        if at in document.fenced or "|" not in line or not _RULE.fullmatch(line.strip()):
            continue
        keys = [_key(name) for name in _cells(lines[at - 1])]
        known = _COLUMNS.keys() & keys
        if not ({"text", "after"} <= known or ("title" in known and known - {"title", "text"})):
            continue
        lines[at - 1] = lines[at] = ""
        while (at := at + 1) < len(lines) and "|" in lines[at]:
            lines[at], notes[at] = _entry(dict(zip(keys, _cells(lines[at]), strict=False)))
    return Document("\n".join(lines), document.shown, notes) if notes else None


def _key(name: str) -> str:
    return next((key for key, words in _COLUMNS.items() if re.fullmatch(words, name, re.I)), name)


def _cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
    return [plain(cell.strip()).replace("\\|", "|") for cell in cells]


def _entry(row: dict[str, str]) -> tuple[str, str]:
    """A row's line, and its other cells as details."""
    id, title = row.pop("id", "").rstrip("."), row.pop("title", "") or row.pop("text", "")
    if not id and _ID.fullmatch(title):  # The column `Step` holds its number.
        id, title = title, row.pop("text", "")
    done = re.match(r"[✅✔✓☑]|\W*(done|completed?|x|yes)\b", row.get("status", ""), re.I)
    details = [row.pop("text", ""), f"Depends on: {row.pop('after') or 'none'}" if "after" in row else ""]
    details += [f"{key}: {cell}" for key, cell in row.items() if cell]
    return f"- [{'x' if done else ' '}] {id and f'{id}: '}{title}", "\n".join(filter(None, details))
