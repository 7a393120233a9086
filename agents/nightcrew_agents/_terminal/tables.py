"""Lists, one line an item."""

from collections.abc import Sequence
from datetime import datetime

from rich.text import Text

from nightcrew._protocol import views
from nightcrew._protocol.failures import cause_of
from nightcrew._protocol.names import SYSTEM
from nightcrew._protocol.times import millis, roughly
from nightcrew_agents._terminal.canvas import Canvas, dot_joined, plain, state_word, truncated
from nightcrew_agents._text.descriptions import agent_state, lease_end, priority_label, run_that_added, task_state
from nightcrew_agents._text.landing_queue import queue_name, stage_words
from nightcrew_agents._text.repositories import labels_for_tasks
from nightcrew_agents._text.safe import several


def teams(canvas: Canvas, items: Sequence[views.TeamListing], current: str) -> None:
    if not items:
        return canvas.remark("No teams. `nightcrew team create NAME` makes one.")
    rows = [
        (plain(team.name, "bold"), canvas.when(team.created_at), Text("in use here" if team.name == current else ""))
        for team in items
    ]
    return canvas.table(("TEAM", "CREATED", ""), rows)


def agents(canvas: Canvas, items: Sequence[views.Agent], indent: int = 0) -> None:
    show_hosts = canvas.wide or len({agent.host for agent in items} - {None}) > 1
    rows = [
        (
            plain(agent.name, "bold"),
            plain(agent.runtime),
            plain(agent.host or "") if show_hosts else Text(),
            _roles(agent),
            _agent_state(agent),
            plain(several(agent.tasks, 3), "cyan"),
            Text(str(agent.unread or "")),
            Text(_short_spend(agent.spend)),
            _last_seen(canvas, agent),
        )
        for agent in items
    ]
    canvas.table(("NAME", "RUNTIME", "HOST", "ROLES", "STATE", "TASKS", "MAIL", "SPENT", "SEEN"), rows, indent)
    for agent in items:
        if agent.resting:
            canvas.wrapped(Text(" " * indent), plain(f"{agent.name} is resting, as {agent.resting}.", "yellow"))


def _roles(agent: views.Agent) -> Text:
    roles = [Text("lead", "magenta")] if agent.lead else []
    if agent.worker:
        roles.append(Text("worker"))
    return Text(",").join([*roles, *map(plain, agent.roles)])


def _last_seen(canvas: Canvas, agent: views.Agent) -> Text:
    if agent.last_seen_at and not canvas.wide:
        return Text(canvas.age(agent.last_seen_at), "dim")
    return canvas.when(agent.last_seen_at)


def _short_spend(spend: views.Spend) -> str:
    """Tokens and cost, short enough for a column. A `+` stands for runs whose cost is unknown."""
    if not spend.runs:
        return ""
    plus = "+" if spend.unpriced_runs else ""
    cost = "$ unknown" if spend.usd is None else f"${spend.usd:,.2f}{plus}"
    if spend.tokens is None:
        return cost
    for unit, size in (("M", 10**6), ("k", 1000)):
        if spend.tokens >= size:
            return f"{round(spend.tokens / size, 1):g}{unit} tok, {cost}"
    return f"{spend.tokens} tok, {cost}"


def _agent_state(agent: views.Agent) -> Text:
    words = ["resting" if agent.resting else agent_state(agent)]
    if agent.activity != "idle" and agent.presence == "alive":
        words = [agent.activity]  # An activity already shows that the agent is alive.
    elif agent.activity != "idle" and agent.presence == "stale":
        words.append(agent.activity)
    if agent.shutdown_requested_by:
        words.append("stopping")
    return Text(", ").join(map(state_word, words))


def tasks(canvas: Canvas, items: Sequence[views.Task], only: str, here: str | None = None) -> None:
    if not items:
        which = "" if only == "all" else f"{only.replace('_', ' ')} "
        return canvas.remark(f"No {which}tasks. `nightcrew task add TITLE` adds one.")
    repos = labels_for_tasks(items, here)
    rows = [
        (
            plain(task.id, "bold"),
            plain(repos.of_task(task)),
            state_word(task_state(task)),
            Text(priority_label(task)),
            plain(task.title),
            plain(run_that_added(task).removeprefix("the "), "yellow" if task.unasked else "dim"),
            _who_and_why(task, 60 if canvas.wide else 24),
            canvas.when(_since(task)) if canvas.wide else Text(),
        )
        for task in items
    ]
    return canvas.table(("ID", "REPO", "STATE", "PRI", "TITLE", "ADDED BY", "WHO OR WHY", "SINCE"), rows)


def _since(task: views.Task) -> datetime:
    claimed_at = task.claimed_at if task.holder else None
    return task.finished_at or claimed_at or task.created_at


def _who_and_why(task: views.Task, width: int) -> Text:
    why = "; ".join(task.waiting_for) or (cause_of(task.reason) if task.status == "failed" else "")
    who = task.holder or task.finished_by or (f"for {task.to}" if task.to else "")
    return truncated(dot_joined(who, plain(why, "dim")), width)


def leases(canvas: Canvas, items: Sequence[views.Lease], indent: int = 0) -> None:
    if not items:
        return canvas.remark("No leases.")
    many_repos = len({lease.repo for lease in items}) > 1
    rows = [
        (
            plain(lease.id, "bold"),
            plain(lease.holder),
            plain(lease.repo if many_repos else ""),
            plain(several(lease.patterns, 3)),
            Text("shared" if lease.shared else ""),
            canvas.when(lease.expires_at) or plain(lease_end(lease, canvas.now), "dim"),
            plain(lease.reason),
        )
        for lease in items
    ]
    return canvas.table(("ID", "HOLDER", "REPO", "FILES", "MODE", "UNTIL", "REASON"), rows, indent)


def landing_queue(
    canvas: Canvas, entries: Sequence[views.QueueEntry], indent: int = 0, *, with_repo: bool = False
) -> None:
    rows = [
        (
            plain(entry.task, "cyan"),
            plain(entry.title, "bold"),
            plain(queue_name(entry, entries, with_repo=with_repo)),
            plain(entry.lander),
            plain(stage_words(entry)),
            Text(roughly(millis(canvas.now) - millis(entry.joined_at)), "dim"),
        )
        for entry in entries
    ]
    canvas.table(("ID", "TITLE", "BASE", "LANDER", "STAGE", "QUEUED"), rows, indent)


def log(canvas: Canvas, lines: Sequence[views.LogLine]) -> None:
    """No column's width depends on the other lines, so a log that is followed stays aligned."""
    for line in lines:
        local = line.logged_at.astimezone(canvas.tz)
        timestamp = Text.assemble((f"{local:%b %d %H:%M:%S}  ", "dim"))
        first_words = line.text.replace(":", " ").split()[:6]
        actor_is_clear = line.actor == SYSTEM or line.actor in first_words or line.kind == "message_sent"
        by = "" if actor_is_clear else f" (by {line.actor})"
        canvas.wrapped(timestamp, Text.assemble(plain(line.text), (by, "dim")), max_lines=3)


def hits(canvas: Canvas, items: Sequence[views.Hit]) -> None:
    if not items:
        canvas.remark("Nothing matches.")
    for hit in items:
        canvas.left_and_right(dot_joined(plain(hit.id, "bold"), f"{hit.kind} by {hit.by}"), canvas.when(hit.written_at))
        canvas.wrapped(Text("  "), plain(hit.snippet), max_lines=3)
