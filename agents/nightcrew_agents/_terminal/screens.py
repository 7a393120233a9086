"""The brief and the status screen."""

import shlex
from collections.abc import Callable
from datetime import tzinfo
from typing import Any, NamedTuple

from rich.text import Text

from nightcrew._protocol import views
from nightcrew._protocol.workers.troubles import dismiss_command, hint_before_dismiss
from nightcrew_agents._terminal import tables
from nightcrew_agents._terminal.canvas import STYLES, Canvas, dot_joined, plain, state_word
from nightcrew_agents._text.brief_order import ABOUT_LESSONS, concern_line, finished_work
from nightcrew_agents._text.descriptions import (
    agent_state,
    checkpoint_line,
    diffstat,
    landing_line,
    notes_on_secrets,
    origin_label,
    priority_label,
    review_stage,
    spend_line,
)
from nightcrew_agents._text.landing_queue import flake_count
from nightcrew_agents._text.repositories import RepoLabels, labels_for_brief
from nightcrew_agents._text.safe import counted, failure_line, one_line, printable, several
from nightcrew_agents._text.to_review import waiting_reviews
from nightcrew_agents._text.track_record import flag_facts, link_facts, record, review_facts

_DEATHS_SHOWN = 10
_LESSONS_SHOWN = 5
_CONCERN_CHARS = 400
_OPTIONS_CHARS = 3000

_Detail = tuple[str, str]  # a label, which may be empty, and its text
_Entry = tuple[Text, list[_Detail]]  # one task in a section: a few words for the right edge, and the lines below


class _Section(NamedTuple):
    title: str
    state: str  # a key of STYLES
    page: views.Page[views.Task]
    describe: Callable[[Canvas, views.Task], _Entry]
    the_rest: str  # where to find the tasks that the page has no room for


def print_brief(brief: views.Brief, tz: tzinfo | None = None, here: str | None = None) -> None:
    """`here` is the repository that the reader stands in."""
    repos = labels_for_brief(brief, here)
    with Canvas(brief.made_at, tz) as canvas:
        _title(canvas, brief, f"since {canvas.when(brief.since_at)}" if brief.since_at else "everything so far")
        _needs_you(canvas, brief.needs_you, repos)
        _board(canvas, brief, repos)
        _flakes(canvas, brief.flakes)
        _lessons(canvas, brief.lessons)
        _deaths(canvas, brief.died)
        _agents_line(canvas, brief)


def print_status(brief: views.Brief, tz: tzinfo | None = None, here: str | None = None) -> None:
    repos = labels_for_brief(brief, here)
    with Canvas(brief.made_at, tz) as canvas:
        _title(canvas, brief, f"you are {brief.reader.name}")
        _needs_you(canvas, brief.needs_you, repos)
        canvas.heading("Team", _total(brief.agents))
        tables.agents(canvas, brief.agents.items, indent=2)
        canvas.more(brief.agents.remaining, "nightcrew agent list", 2)
        _board(canvas, brief, repos)
        if brief.leases.items:
            canvas.heading("Leases", _total(brief.leases))
            tables.leases(canvas, brief.leases.items, indent=2)
            canvas.more(brief.leases.remaining, "nightcrew lease list", 2)
        _flakes(canvas, brief.flakes)
        _deaths(canvas, brief.died)


def _total(page: views.Page[Any]) -> int:
    return len(page.items) + page.remaining


def _in_repo(repo: str, text: Text) -> Text:
    return Text.assemble((f"[{one_line(repo, 128)}] ", "magenta"), text) if repo else text


def _sections(brief: views.Brief) -> list[_Section]:
    finished, list_by = finished_work(brief), "nightcrew task list --status"
    return [
        _Section("Look at", "flagged", finished.look_at, _done, several(finished.left_out, 20)),
        _Section("Done", "completed", finished.done, _done, f"{list_by} completed"),
        _Section("In progress", "in progress", brief.in_progress, _in_progress, f"{list_by} in_progress"),
        _Section("Failed", "failed", brief.failed, _failed, f"{list_by} failed"),
        _Section("Ready", "ready", brief.ready, _ready, f"{list_by} ready"),
        _Section("Blocked", "blocked", brief.blocked, _blocked, f"{list_by} blocked"),
    ]


def _counts(brief: views.Brief) -> list[Text]:
    """What is done includes what is to be looked at, if that was done in the brief's time."""
    pages = (
        ("done", "completed", brief.completed),
        ("to look at", "flagged", finished_work(brief).look_at),
        ("in progress", "in progress", brief.in_progress),
        ("failed", "failed", brief.failed),
        ("ready", "ready", brief.ready),
        ("blocked", "blocked", brief.blocked),
    )
    return [Text(f"{_total(page)} {words}", STYLES[state]) for words, state, page in pages if _total(page)]


def _title(canvas: Canvas, brief: views.Brief, scope: str) -> None:
    local = brief.made_at.astimezone(canvas.tz)
    paused = Text("paused", "bold yellow") if brief.team.paused else None
    name = dot_joined(plain(brief.team.name, "bold"), paused, scope)
    canvas.left_and_right(name, Text(f"{local:%a %b} {local.day} {local:%H:%M %Z}", "dim"))

    if counts := _counts(brief):
        canvas.wrapped(Text(), dot_joined(*counts, None if brief.needs_you.items else "nothing needs you"))
    elif brief.since_at:
        canvas.remark("No tasks are open, and none were done.")
    else:
        canvas.remark("No tasks. `nightcrew task add TITLE` adds one.")

    prefix = Text("Spent: ", "dim")
    if len(brief.spend.by_runtime) > 1:
        canvas.wrapped(prefix, plain(spend_line(brief.spend)))
        prefix = Text("  ", "dim")
    for runtime, spend in brief.spend.by_runtime.items():
        canvas.wrapped(prefix, dot_joined(runtime, counted(spend.runs, "run"), spend_line(spend)))


def _needs_you(canvas: Canvas, concerns: views.Page[views.Concern], repos: RepoLabels) -> None:
    if concerns.items:
        canvas.heading("Needs you", _total(concerns), "yellow")
    for concern in concerns.items:
        text = Text(concern_line(concern, _CONCERN_CHARS))
        canvas.wrapped(Text("  ! ", "bold yellow"), _in_repo(repos.of(concern.repo), text))
        if concern.options:
            canvas.wrapped(Text("    options: ", "dim"), plain(" | ".join(concern.options), max_chars=_OPTIONS_CHARS))
        steps_before_dismiss = hint_before_dismiss(concern.hint, concern.key)
        canvas.wrapped(Text("    → ", "dim"), plain(steps_before_dismiss or concern.hint, "cyan"))
        if concern.dismissable:  # The command has a line of its own and is not wrapped, so that it can be copied.
            command = printable(dismiss_command(shlex.quote(concern.key))).replace("\n", " ")
            if steps_before_dismiss:
                canvas.add(Text(f"      {command}", "cyan"))
            else:
                canvas.add(Text(f"      or: {command}", "dim"))
    canvas.more(concerns.remaining, "nightcrew brief --json", 2)


def _board(canvas: Canvas, brief: views.Brief, repos: RepoLabels) -> None:
    sections = _sections(brief)
    indent = 4 + max((len(task.id) for section in sections for task in section.page.items), default=0)
    for title, state, page, describe, the_rest in sections:
        if _total(page):
            canvas.heading(title, _total(page), STYLES[state])
        for task in page.items:
            aside, details = describe(canvas, task)
            heading = _in_repo(repos.of_task(task), plain(task.title, "bold"))
            canvas.left_and_right(heading, aside, Text(f"  {task.id}".ljust(indent), STYLES[state]))
            if task.landed:
                _flags(canvas, task, indent)
            _details(canvas, [*details, *link_facts(task)], indent)
        canvas.more(page.remaining, the_rest, 2)
        if state == "completed":
            _to_review(canvas, brief, repos)
        elif state == "in progress":
            _landing_queue(canvas, brief.landing_queue, repos)


def _flags(canvas: Canvas, task: views.Task, indent: int) -> None:
    for label, text in flag_facts(task):
        mark = Text(" " * indent + "! ", "bold yellow")
        canvas.wrapped(mark, Text.assemble((f"{label}: ", "yellow"), text), max_lines=4)


def _details(canvas: Canvas, details: list[_Detail], indent: int) -> None:
    for label, text in details:
        prefix = Text(" " * indent + (f"{label}: " if label else ""), "dim")
        if prefix.cell_len >= canvas.width // 2:  # The label would leave too little width for the text.
            prefix = Text(" " * indent)
        if text:
            canvas.wrapped(prefix, plain(text), max_lines=4)


def _to_review(canvas: Canvas, brief: views.Brief, repos: RepoLabels) -> None:
    reviews = waiting_reviews(brief)
    if reviews:
        canvas.blank_line()
    for waiting in reviews:
        text = dot_joined(waiting.text, plain(waiting.url or waiting.command, "cyan"))
        canvas.wrapped(Text("To review: ", "dim"), _in_repo(repos.of(waiting.repo), text))


def _files(task: views.Task) -> _Detail:
    return "files", several(task.touched or task.files, 6)


def _notes(task: views.Task, count: int) -> list[_Detail]:
    newest = task.notes[-count:]
    shown = [note for note in notes_on_secrets(task) if note not in newest] + newest
    lines = [(f"note by {note.by}", note.text) for note in shown]
    if earlier := task.notes_omitted + len(task.notes) - len(shown):
        lines.append((counted(earlier, "earlier note"), f"nightcrew task show {task.id}"))
    return lines


def _work_details(task: views.Task) -> list[_Detail]:
    """Where the task's code is, and what the task has cost."""
    spent = spend_line(task.spend) if task.spend.tokens else ""
    if task.landed:
        merged = ("merged", f"into {task.landed.base} ({diffstat(task.landed.changes)})")
        label, where = merged if task.merged else ("landed", f"{landing_line(task.landed)}, not merged")
        return [(label, f"{where} · {spent}" if spent else where)]
    lines = []
    if task.checkpoint:
        lines += [("checkpoint", checkpoint_line(task.checkpoint)), ("kept local", several(task.checkpoint.kept_local))]
    return [*lines, ("spent", spent)]


def _labels(task: views.Task) -> list[_Detail]:
    """What the title of an unfinished task's section does not say."""
    return [("", " · ".join(filter(None, (review_stage(task), origin_label(task)))))]


def _latest_review(task: views.Task) -> list[_Detail]:
    return list(review_facts(task)[:1])


def _plan(task: views.Task) -> _Detail:
    return "plan" if task.plan_approved else "plan, not approved", task.plan


def _why_it_stopped(canvas: Canvas, task: views.Task) -> str:
    """The reason, short enough for a detail's four lines, so that wrapping cannot cut off the cause."""
    return failure_line(task.reason, int(2.5 * canvas.width))


def _done(canvas: Canvas, task: views.Task) -> _Entry:
    summary = ("summary" if task.landed else "", task.summary)  # Unlabelled, it could pass for a line of the record.
    details = [summary, _files(task), *_work_details(task), *record(task), *_notes(task, 2)]
    return dot_joined(task.finished_by, canvas.when(task.finished_at)), details


def _in_progress(canvas: Canvas, task: views.Task) -> _Entry:
    details = [*_labels(task), _plan(task), _files(task), *_latest_review(task), *_work_details(task), *_notes(task, 1)]
    return dot_joined(task.holder, canvas.when(task.claimed_at)), details


def _failed(canvas: Canvas, task: views.Task) -> _Entry:
    attempts = counted(task.attempts, "attempt") if task.attempts > 1 else None
    details = [*_labels(task), ("", _why_it_stopped(canvas, task)), *_work_details(task), *_notes(task, 1)]
    return dot_joined(task.finished_by, attempts, canvas.when(task.finished_at)), details


def _assignee_and_priority(task: views.Task) -> Text:
    return dot_joined(f"for {task.to}" if task.to else None, priority_label(task))


def _ready(canvas: Canvas, task: views.Task) -> _Entry:
    details = [*_labels(task), ("came back", _why_it_stopped(canvas, task)), _plan(task), *_latest_review(task)]
    return _assignee_and_priority(task), [*details, *_work_details(task), *_notes(task, 1)]


def _blocked(canvas: Canvas, task: views.Task) -> _Entry:
    return _assignee_and_priority(task), [*_labels(task), ("", "; ".join(task.waiting_for)), *_work_details(task)]


def _landing_queue(canvas: Canvas, queue: views.Page[views.QueueEntry], repos: RepoLabels) -> None:
    if queue.items:
        canvas.heading("Landing queue", _total(queue), STYLES["in progress"])
        tables.landing_queue(canvas, queue.items, indent=2, with_repo=repos.are_shown)
        canvas.more(queue.remaining, "nightcrew task list --status in_progress", 2)


def _flakes(canvas: Canvas, gates: list[views.FlakyGate]) -> None:
    if gates:
        canvas.heading("Flaky gates", len(gates), "yellow")
    for flaky in gates:
        line = Text.assemble(plain(flaky.gate, "bold"), "  ", plain(flake_count(flaky)))
        canvas.left_and_right(line, canvas.when(flaky.last_at), Text("  "))


def _lessons(canvas: Canvas, lessons: list[views.Lesson]) -> None:
    if not lessons:
        return
    canvas.heading("New lessons", len(lessons))
    for lesson in lessons[-_LESSONS_SHOWN:]:
        canvas.left_and_right(plain(lesson.text), plain(f"from {lesson.task}", "dim"), Text(f"  {lesson.id}  ", "dim"))
    canvas.more(len(lessons) - _LESSONS_SHOWN, "nightcrew lessons", 2)
    canvas.remark(ABOUT_LESSONS, 2)


def _deaths(canvas: Canvas, deaths: list[views.Death]) -> None:
    if deaths:
        canvas.heading("Died", len(deaths), "red")
    for death in sorted(deaths, key=lambda death: death.died_at, reverse=True)[:_DEATHS_SHOWN]:
        line = Text.assemble(plain(death.name, "bold"), "  ", plain(death.cause))
        canvas.left_and_right(line, canvas.when(death.died_at), Text("  "))
    canvas.more(len(deaths) - _DEATHS_SHOWN, "nightcrew log --kind agent", 2)


def _agents_line(canvas: Canvas, brief: views.Brief) -> None:
    """The agents that are in the team now, in a line or two."""
    members = []
    for agent in brief.agents.items:
        if agent.runtime != "person" and agent.lifecycle == "active":
            state = agent.activity if agent.presence == "alive" else agent_state(agent)
            if agent.resting:
                state = "resting"
            members.append(Text.assemble(plain(agent.name), " ", state_word(state)))
    others = "see `nightcrew agent list` for the rest" if brief.agents.remaining else None
    canvas.blank_line()
    canvas.wrapped(Text("Agents: ", "dim"), dot_joined(*members, others) or Text("none are here now", "dim"))
