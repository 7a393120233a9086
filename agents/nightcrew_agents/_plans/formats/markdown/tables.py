"""A Markdown table of tasks, read as the checklist that it stands for."""

import re

from nightcrew_agents._plans.formats.markdown.blocks import Document
from nightcrew_agents._plans.formats.markdown.titles import without_bold

_COLUMNS = {
    "id": r"#|no\.?|(task )?id",
    "title": r"task( name)?|title|step|(work|action) item",
    "text": r"description|what|summary",
    "status": r"status|state|done\??",
    "after": r"depends( on)?|dependenc(y|ies)|deps|blocked by|after|needs|requires|prerequisites?",
}
_RULE = re.compile(r"[ |:]*-[-|: ]*")
_ID = re.compile(r"[A-Z]{0,10}-?\d+[a-z]?(\.\d+)*")


def as_checklist(document: Document) -> tuple[Document, int] | None:
    """The file with an entry in place of each row, and the first row's line. None if it has no table of tasks."""
    lines = list(document.lines)
    notes = {}
    for number, line in enumerate(document.lines[1:], 1):
        if number in document.literal_lines or "|" not in line or not _RULE.fullmatch(line.strip()):
            continue
        keys = [_column_key(name) for name in _cells(lines[number - 1])]
        known = _COLUMNS.keys() & keys
        if not ({"text", "after"} <= known or ("title" in known and known - {"title", "text"})):
            continue
        lines[number - 1] = lines[number] = ""
        for row in range(number + 1, len(lines)):
            if "|" not in lines[row]:
                break
            lines[row], notes[row] = _entry(dict(zip(keys, _cells(lines[row]), strict=False)))
    if not notes:
        return None
    checklist = Document("\n".join(lines), document.file_name, notes)
    checklist.front_matter = document.front_matter
    return checklist, min(notes)


def _column_key(name: str) -> str:
    return next((key for key, words in _COLUMNS.items() if re.fullmatch(words, name, re.I)), name)


def _cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"), maxsplit=100)
    return [without_bold(cell.strip()).replace("\\|", "|") for cell in cells]


def _entry(row: dict[str, str]) -> tuple[str, str]:
    """A row's line, and its other cells as details."""
    id = row.pop("id", "").rstrip(".")
    title = row.pop("title", "") or row.pop("text", "")
    if not id and _ID.fullmatch(title):  # A column called `Step` may hold the step's number, and not its title.
        id, title = title, row.pop("text", "")
    done = re.match(r"[✅✔✓☑]|\W*(done|completed?|x|yes)\b", row.get("status", ""), re.I)
    details = [row.pop("text", ""), f"Depends on: {row.pop('after') or 'none'}" if "after" in row else ""]
    details += [f"{key}: {cell}" for key, cell in row.items() if cell]
    checkbox = "[x]" if done else "[ ]"
    label = f"{id}: {title}" if id else title
    return f"- {checkbox} {label}", "\n".join(filter(None, details))
