"""What a run is told. It starts with a fixed line of ours, and teammates' notes and reports stay in quotation."""

from collections.abc import Sequence

import msgspec

from nightcrew._protocol import views
from nightcrew_agents._for_models import QUOTED, block
from nightcrew_agents._gates import Gate
from nightcrew_agents._text import printable, several

_NOTE_ROOM = 8000
_OPENING = (
    "You are {name}, an unattended worker on the team {team}, and nobody is watching. This folder is a git worktree "
    "made for the one task below, which you already hold."
)
_TO_WORK = (
    "Do the task by editing files here. Do not commit, push, stash or switch branches: your work is saved as you go, "
    "and is checked and committed when you end your turn. {gates}Before you end, call the nightcrew tool task_update "
    "with action done and a short summary for whoever builds on this. If it cannot be done, use action fail and say "
    "why. If you cannot go on without a person, use action ask with your question, and end your turn. If an edit is "
    "refused because a teammate holds the file, do not get round that."
)
_TO_PLAN = (
    "This run is only to plan: read what you need, and change nothing. Call the nightcrew tool task_update with action "
    "propose and your plan as the text, and end your turn. The work starts when the plan has been approved."
)


def _quoted(title: str, text: str, room: int) -> str:
    return f"{title}:\n{block(text, room)[0]}" if text.strip() else ""


def conflict_advice(conflicts: Sequence[str]) -> str:
    return (
        f"Other work has landed, and conflicts with this task's in {several(conflicts, 30)}. Those files have conflict "
        "markers, or were deleted on one side. Resolve each so that both pieces of work are kept."
    )


def write_prompt(
    name: str,
    team: str,
    task: views.Task,
    reports: str,
    gates: Sequence[Gate],
    *,
    resumed: bool,
    feedback: str,
    casting: str = "",
) -> str:
    must_pass = f"It must pass {' and '.join(f'`{gate.command}`' for gate in gates)}. " if gates else ""
    parts = [
        _OPENING.format(name=name, team=team),
        _TO_PLAN if task.awaits_plan else _TO_WORK.format(gates=must_pass),
        casting,
        f"Task {task.id}: {printable(task.title)}",
        printable(task.body),
        f"Its files: {several(task.files, 50)}" if task.files else "",
        "It need not change any file." if task.no_change else "",
        "Set-up or a gate fails on the base, and this task is to fix that." * (task.fixes_base and not task.repair),
        "Earlier work on it is here as uncommitted changes (see `git status`). Go on from it." if resumed else "",
    ]
    quoted = [
        _quoted("The approved plan" if task.plan_approved else "A plan that was not approved", task.plan, 40_000),
        *(_quoted(f"Note by {note.by}", note.text, _NOTE_ROOM) for note in task.notes),
        reports,
        _quoted("What you must deal with, from the last run", feedback, 2 * _NOTE_ROOM),
    ]
    return "\n\n".join(filter(None, [*parts, QUOTED if any(quoted) else "", *quoted])) + "\n"


def task_json(task: views.Task, before: Sequence[views.Task], feedback: str) -> bytes:
    """The task as `task show --json` has it, with what its dependencies reported and what went wrong last."""
    fields = ("id", "title", "finished_by", "summary", "notes", "touched", "commit")
    reports = [{key: getattr(other, key) for key in fields} for other in before]
    return msgspec.json.encode(msgspec.to_builtins(task) | {"dependencies": reports, "feedback": feedback}) + b"\n"
