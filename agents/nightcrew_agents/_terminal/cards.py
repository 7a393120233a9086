"""One message or one task, shown whole."""

from collections.abc import Sequence

from rich.text import Text

from nightcrew._protocol import views
from nightcrew._protocol.plans import reason_shown
from nightcrew_agents._terminal.canvas import Canvas, dot_joined, plain, state_word, truncated
from nightcrew_agents._text import track_record
from nightcrew_agents._text.descriptions import checkpoint_line, landing_line, spend_line, task_state
from nightcrew_agents._text.landing_queue import time_line
from nightcrew_agents._text.open_decisions import HOLDS_ON_WORK, assumption_outcome, open_decisions
from nightcrew_agents._text.repositories import repo_of
from nightcrew_agents._text.safe import counted, several
from nightcrew_agents._text.task_fields import flags_line, labelled_options, needs_phrases

_LABEL_WIDTH = 11


def message(canvas: Canvas, item: views.Message) -> list[Text]:
    copies = f" (cc {several(item.cc, 3)})" if item.cc else ""
    recipients = f" → {several(item.to, 3)}{copies}"
    route = Text.assemble(plain(item.id, "bold cyan"), "  ", plain(item.sender, "bold"), recipients)
    lines = [dot_joined(route, Text("urgent", "bold red") if item.urgent else None, canvas.when(item.sent_at))]
    if item.subject:
        lines.append(truncated(Text.assemble(("  Subject: ", "dim"), plain(item.subject, "bold")), canvas.width))
    lines += canvas.quoted(item.body)
    footer = dot_joined(
        item.kind if item.kind != "mail" else None,
        f"in reply to {item.reply_to}" if item.reply_to else None,
        f"acknowledged by {several(item.acked_by)}" if item.acked_by else None,
        f"asks for `nightcrew ack {item.id}`" if item.ack and not item.acked_by else None,
    )
    if footer:
        footer.stylize("dim")
        lines.append(Text.assemble("  ", footer))
    return [*lines, Text()]


def screenful(canvas: Canvas, messages: Sequence[views.Message]) -> int:
    """Draw whole messages while they fit the screen, and at least one. Returns how many were drawn."""
    if not messages:
        canvas.remark("No unread mail.")
    for count, item in enumerate(messages):
        lines = message(canvas, item)
        if count and canvas.height_of([*canvas.lines, *lines]) > canvas.height - 2:
            return count
        canvas.add(*lines)
    return len(messages)


def task(canvas: Canvas, item: views.Task) -> None:
    canvas.wrapped(Text.assemble(plain(item.id, "bold cyan"), "  "), plain(item.title, "bold", 2000))
    facts = {label: value for label, value in (_facts(canvas, item) | _work_facts(item)).items() if value}
    label_width = max(_LABEL_WIDTH, *map(len, facts))
    for label, value in facts.items():
        # Nothing is cut: an unsafe character grows to at most six when it is spelt out.
        text = value if isinstance(value, Text) else plain(value, max_chars=len(value) * 6)
        canvas.wrapped(Text(f"  {label:{label_width}} ", "dim"), text)
    plan = ("Plan (approved)" if item.plan_approved else "Plan (not approved)", item.plan)
    summary = (f"Summary by its author, {item.submitted.by}" if item.submitted else "Summary", item.summary)
    for heading, body in (("Description", item.body), plan, summary, ("Last stopped because", item.reason)):
        if body:
            _passage(canvas, heading, body)
    _flags(canvas, item)
    for label, verdict in track_record.labelled_verdicts(item):
        _passage(canvas, f"{label.capitalize()}: {track_record.verdict_heading(item, verdict)}", verdict.text)
    if item.notes_omitted:
        canvas.blank_line()
        canvas.remark(f"{counted(item.notes_omitted, 'earlier note')}: `nightcrew log --task {item.id}`")
    for note in item.notes:
        canvas.add(Text(), dot_joined(plain(f"Note by {note.by}", "bold"), canvas.when(note.written_at)))
        canvas.add(*canvas.quoted(note.text))
    _assumptions(canvas, item)
    _how_to_decide(canvas, item)


def _passage(canvas: Canvas, heading: str, body: str) -> None:
    canvas.add(Text(), plain(heading, "bold"), *(canvas.quoted(body) if body else []))


def _flags(canvas: Canvas, item: views.Task) -> None:
    flags = track_record.flags_of(item)
    if flags:
        canvas.add(Text(), Text("Look at", "bold"))
    for flag in flags:
        waits = ", which waits for you" if track_record.waits_for_a_person(item, flag) else ""
        label = Text(f"{track_record.flag_label(flag)}{waits}: ", "yellow")
        canvas.wrapped(Text("  ! ", "bold yellow"), label + plain(flag.text, max_chars=len(flag.text) * 6))
    submitted = track_record.submitted_work(item)
    if submitted and submitted.evidence.output:
        _passage(canvas, "What the old tests printed", submitted.evidence.output)


def _assumptions(canvas: Canvas, item: views.Task) -> None:
    for each in item.assumptions:
        _passage(canvas, f"Question {each.key} by {each.by}, {assumption_outcome(each)}", each.question)
        canvas.add(Text("The work went on, assuming", "bold"), *canvas.quoted(each.assumed))


def _how_to_decide(canvas: Canvas, item: views.Task) -> None:
    """The commands are not wrapped, so that they can be copied."""
    for decision in open_decisions(item):
        steps = {"read the work": f"nightcrew task diff {item.id}"} if decision.kind in HOLDS_ON_WORK else {}
        steps |= {purpose: decision.command_line(verb) for verb, purpose in decision.verbs.items()}
        canvas.blank_line()
        for option in decision.options:
            canvas.wrapped(Text("Option: ", "dim"), plain(option, max_chars=len(option)))
        for purpose, command in steps.items():
            canvas.add(Text.assemble((f"To {purpose}: ", "dim"), (command, "cyan")))


def _facts(canvas: Canvas, item: views.Task) -> dict[str, Text | str | None]:
    holder = dot_joined(item.holder, f"epoch {item.epoch}", canvas.when(item.claimed_at))
    return {
        "state": dot_joined(state_word(task_state(item)), *item.waiting_for),
        "holder": holder if item.holder else None,
        "finished": dot_joined(item.finished_by, canvas.when(item.finished_at)),
        "created": dot_joined(item.created_by, canvas.when(item.created_at)),
        "asked by": track_record.asker(item),
        "priority": f"{item.priority}, but after all that people asked for" if item.unasked else str(item.priority),
        "attempts": str(item.attempts or ""),
        "holds": "" if item.waiting_for else ", ".join(map(_hold_text, item.holds)),
        "for": item.to,
        "needs": dot_joined(*needs_phrases(item)),
        "not before": canvas.when(item.not_before_at),
        "after": ", ".join(item.after),
        "parent": item.parent,
        "subtasks": ", ".join(item.children),
        "repository": repo_of(item),
        "source": item.source,
        "attached": "the conversation that led to its hand-off" if item.has_conversation else None,
        "base": item.base,
        "files": ", ".join(item.files),
        "edited": ", ".join(item.touched),
    }


def _hold_text(hold: views.Hold) -> str:
    return f"{hold.kind}: {reason_shown(hold.detail)}" if hold.detail else hold.kind


def _work_facts(item: views.Task) -> dict[str, Text | str | None]:
    saved = item.checkpoint
    return {
        **labelled_options(item),
        "gates": ", ".join(item.gates),
        "terms": flags_line(item),
        "checkpoint": checkpoint_line(saved) if saved else None,
        "kept local": f"{', '.join(saved.kept_local)} (on {saved.host})" if saved and saved.kept_local else None,
        "landing": landing_line(item.landing) if item.landing else None,
        "landed": landing_line(item.landed) if item.landed else None,
        "review": item.review,
        **dict(track_record.link_facts(item)),
        "merged": f"into {item.landed.base}" if item.landed and item.merged else None,
        "checks": track_record.gates_passed(item),
        "evidence": track_record.evidence(item),
        "spent": dot_joined(counted(item.spend.runs, "run"), spend_line(item.spend)) if item.spend.runs else None,
        "time": time_line(item.time_spent),
    }
