"""A decision as MCP forms. A CLI shows only a few lines of a form's text, so a longer text takes several forms.

Only the last form decides. Its first choice does nothing, and no field has a default, so neither a stray Enter nor a
client that accepts an empty form decides anything.
"""

import textwrap
import unicodedata
from typing import Any

from mcp.types import ElicitRequestFormParams

from nightcrew_agents._actions.tasks.relaying import Relayed
from nightcrew_agents._text.open_decisions import HOLDS_ON_WORK, subject_text
from nightcrew_agents._text.safe import one_line

CHOICE, WORDS = "choice", "words"  # the fields of the last form
_COLUMNS = 72  # what is left of a terminal 80 wide
_LINES_MAX = 24  # in all of a decision's forms
_OPTION_CHARS_SHOWN = 20  # A list of choices may cut a longer option, so the text gives that too.
# Approving one of these passes all that its text names.
_NEVER_CUT = ("network", "secret", "flag", "assumption", "suggested")


def _wrapped(text: str) -> list[str]:
    """A quoted line stays quoted on each line that it takes. Blank ones are left out."""
    lines = []
    for line in text.expandtabs(2).split("\n"):
        mark = "> " if line.startswith(">") else ""
        is_wide = any(unicodedata.east_asian_width(char) in "WF" for char in line)
        width = _COLUMNS // 2 if is_wide else _COLUMNS
        lines += textwrap.wrap(line.removeprefix(mark), width, initial_indent=mark, subsequent_indent=mark)
    return lines


def _lines(relayed: Relayed) -> list[str] | None:
    """None if they cannot show all that must be seen."""
    task, decision = relayed.task, relayed.decision
    subject = _wrapped(f"{task.id} ({one_line(task.title, 60)}). {subject_text(task, decision)}")
    ending = []
    if decision.kind in HOLDS_ON_WORK:
        ending.append(f"To read the work: nightcrew task diff {task.id}")
    if long_options := [option for option in decision.options if len(option) > _OPTION_CHARS_SHOWN]:
        ending += ["Its longer options:", *(f"> - {option}" for option in long_options)]
    if relayed.suggestion:
        ending += ["The agent's words:", f"> {relayed.suggestion}"]
    ending = _wrapped("\n".join(ending))
    room = _LINES_MAX - len(ending)
    if len(subject) <= room:
        return [*subject, *ending]
    adds_tasks = decision.kind == "plan" and task.planning
    if decision.kind in _NEVER_CUT or adds_tasks or room < _LINES_MAX // 2:
        return None
    return [*subject[: room - 1], f"The rest is cut. To read it all: nightcrew task show {task.id}", *ending]


def _schema_to_read_on(title: str) -> dict[str, Any]:
    """It has a field, since a CLI may accept a form with none and never show it."""
    return {"type": "object", "properties": {"more": {"type": "string", "title": title, "enum": ["Read on"]}}}


def _schema_to_decide(relayed: Relayed) -> dict[str, Any]:
    choices = relayed.choices()
    labels = ["Not now", *(choice.label for choice in choices)]
    fields: dict[str, Any] = {CHOICE: {"type": "string", "title": f"Decide {relayed.task.id}", "enum": labels}}
    if any(choice.text is None for choice in choices):
        fields[WORDS] = {"type": "string", "title": "My own words"}
    return {"type": "object", "properties": fields, "required": [CHOICE]}


def forms_for(relayed: Relayed, lines_in_a_form: int) -> list[ElicitRequestFormParams]:
    """None at all if the decision is too long for forms. The last is the full one, so the first may be short."""
    lines = _lines(relayed) or []
    ends = range(len(lines), 0, -lines_in_a_form)[::-1]
    forms = []
    for number, end in enumerate(ends, 1):
        is_last = number == len(ends)
        schema = _schema_to_decide(relayed) if is_last else _schema_to_read_on(f"Page {number} of {len(ends)}")
        message = "\n".join(lines[max(0, end - lines_in_a_form) : end])
        forms.append(ElicitRequestFormParams(message=message, requested_schema=schema))
    return forms
