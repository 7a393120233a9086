"""The form that adds or edits a task: its controls, what they show of a task, and what was typed into them.

An option of `TaskOptions` that is not listed here gets a control of its own, which is labelled with the option's name.
"""

from collections.abc import Mapping
from datetime import tzinfo
from typing import Any, Literal, NamedTuple, get_origin

from msgspec.structs import asdict

from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.task_definition import DEFAULT_PRIORITY, TaskField, TaskOptions, task_fields
from nightcrew_agents._actions.tasks.fields import TypedFields, blanks_cleared
from nightcrew_agents._text.safe import one_line, printable
from nightcrew_agents._text.task_fields import as_text


class Control(NamedTuple):
    name: str  # as `_actions.tasks.fields` knows the field
    label: str
    kind: Literal["title", "markdown", "text", "number", "words", "patterns", "priority", "flag"] = "text"
    placeholder: str = ""


def _control_for(option: TaskField) -> Control:
    label = option.name.replace("_", " ").capitalize()
    if option.type is bool:
        return Control(option.name, label, "flag")
    if option.type in (int, int | None):
        return Control(option.name, label, "number")
    return Control(option.name, label, "words" if get_origin(option.type) is tuple else "text")


COMMON = [
    Control("title", "Title", "title"),
    Control("body", "What is to be done", "markdown"),
    Control("after", "After", "words", "T1, T2"),
    Control("to", "For", "text", "An agent, @role or @runtime"),
    Control("priority", "Priority", "priority"),
    Control("files", "Files", "patterns", "src/cart/**"),
    Control("plan_first", "Approve a plan first", "flag"),
]
FOLDED = [
    Control("not_before", "Not before", "text", "02:00, or 2h"),
    Control("parent", "Part of", "text", "T1"),
    Control("repo", "Repository", "text", "An id, or a checkout's path"),
    Control("base", "Base branch", "text", "The default"),
    Control("runtimes", "Needs a runtime", "words", "Any one of these"),
    Control("roles", "Needs roles", "words", "All of these"),
    Control("not_runtime_of", "Not the runtime of", "words", "T1"),
    Control("gates", "Gates to pass", "words", "Of .nightcrew.toml"),
    Control("no_change", "It need not change a file", "flag"),
    Control("fixes_base", "It fixes a base that fails its gates", "flag"),
    Control("tests_first", "Its tests may fail until later work", "flag"),
    Control("hold", "Put it on hold", "flag"),
]
_LISTED = {control.name for control in COMMON + FOLDED}
FOLDED += [_control_for(option) for option in task_fields(TaskOptions) if option.name not in _LISTED]


def shown_values(task: views.Task | None, tz: tzinfo | None) -> dict[str, str]:
    """The text in each control, as a browser would send it back. With no task, that of an empty form."""
    values: dict[str, Any] = {"priority": DEFAULT_PRIORITY}
    if task:
        values = asdict(task) | asdict(task.needs)
        values["files"] = "\n".join(task.files)
        if task.not_before_at:
            values["not_before"] = f"{task.not_before_at.astimezone(tz):%Y-%m-%d %H:%M}"
    shown = {}
    for control in COMMON + FOLDED:
        if control.kind == "flag":
            shown[control.name] = "on" if values.get(control.name) else ""
        else:
            shown[control.name] = as_text(values.get(control.name))
    return shown


def changed_fields(form: Mapping[str, str]) -> TypedFields:
    """The edit form repeats what each control showed as `was_NAME`. Only changes are sent, so others' edits survive."""
    typed = {}
    for control in COMMON + FOLDED:
        text = form.get(control.name, "")
        if text.strip() != form.get(f"was_{control.name}", "").strip():
            typed[control.name] = _typed_value(control, text)
    return blanks_cleared(typed)


def refuse_if_overtaken(form: Mapping[str, str], task: views.Task, tz: tzinfo | None) -> None:
    """Refuse if somebody else has changed a field that the form changes. The form is told, so a second try works."""
    shown = shown_values(task, tz)
    changes, hidden_fields = [], {}
    for control in COMMON + FOLDED:
        now = printable(shown[control.name]).strip()
        typed, was = form.get(control.name, "").strip(), form.get(f"was_{control.name}", "").strip()
        if typed != was and now not in (was, typed):
            changes.append(f'"{control.label}" is now "{one_line(now, 200)}"')
            hidden_fields[f"was_{control.name}"] = now
    if changes:
        message = f"{task.id} changed while you were editing it: {'; '.join(changes)}. Nothing was saved."
        raise Refused("changed", message, "Save again to put yours in its place.", hidden_fields=hidden_fields)


def _typed_value(control: Control, text: str) -> Any:
    match control.kind:
        case "title" | "markdown":
            return text
        case "flag":
            return bool(text)
        case "words":
            return text.replace(",", " ").split()
        case "patterns":
            return [line.strip() for line in text.splitlines() if line.strip()]
        case "priority":
            return whole_number(text or str(DEFAULT_PRIORITY), "priority")
        case "number":
            return whole_number(text, control.label.lower()) if text.strip() else None
        case "text":
            return text.strip()


def whole_number(text: str, what: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise Refused("bad_usage", f"The {what} is not a number.", "Give a whole number.") from None
