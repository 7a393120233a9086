"""`log` and `search`: what has happened."""

from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Annotated

from typer import Argument, Option

from nightcrew._protocol import commands as c, names, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import millis
from nightcrew_agents._cli.invocation import TABLE_ROWS, Invocation
from nightcrew_agents._cli.reports.following import Outage, follow_changes
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.typed_values import time_or_duration

_PAGE_MAX = 1000

Agent = Annotated[str | None, Option(metavar="NAME", help="Only what involves this member, or a forge's ada@host.")]
Task = Annotated[str | None, Option(metavar="ID", help="Only what concerns this task.")]
Since = Annotated[str | None, Option(metavar="TIME", help="From a time such as 19:00, or a span ago such as 12h.")]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to a time, or a span ago.")]
Limit = Annotated[
    int | None,
    Option(metavar="N", min=1, max=10**9, help=f"How many to show: by default {TABLE_ROWS}, or all with --json."),
]


def _filter(cli: Invocation, agent: Agent, task: Task, kind: str | None, since: Since, until: Until) -> c.HistoryFilter:
    since_ms, since_ago_ms = time_or_duration(since, lambda: cli.now, cli.out.tz, past=True)
    until_ms, until_ago_ms = time_or_duration(until, lambda: cli.now, cli.out.tz, past=True)
    where = c.HistoryFilter(
        agent=agent if agent is None or names.is_forge_account(agent) else names.name(agent),
        task=None if task is None else names.task_id(task),
        kind=kind,
        since=since_ms,
        within_ms=since_ago_ms,
        until=until_ms if until_ago_ms is None else millis(cli.now) - until_ago_ms,
    )
    if since and where.until is not None:
        start_ms = since_ms or millis(cli.now) - (since_ago_ms or 0)
        if start_ms > where.until:
            hint = "Swap them. A span such as 1h means that long ago."
            raise Refused("bad_usage", "--since is later than --until.", hint)
    return where


def log(
    cli: Invocation,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing. With --json, one object a line.")] = False,
    agent: Agent = None,
    task: Task = None,
    kind: Annotated[
        str | None, Option("--kind", metavar="KIND", help="Only task, mail, lease, agent or team events.")
    ] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
) -> None:
    """The team's latest events, oldest first.

    --follow goes on through outages of the hub. --kind also takes the start of an event's type, as in `--kind
    task_fail`. An unknown kind, agent or task is refused.
    """
    where = _filter(cli, agent, task, kind, since, until)
    if follow:
        cli.client.await_change(0)  # From here on, no change goes unnoticed.
    lines, earlier = _latest(cli, where, limit or (None if cli.out.as_json else TABLE_ROWS))
    if cli.out.as_json and not follow:
        cli.out.json(lines)
        return
    if not cli.out.as_json:
        with cli.canvas() as canvas:
            canvas.more(earlier, "before these; --limit N shows more")
            if not lines and not follow:
                canvas.remark("No events match.")
    _print_lines(cli, lines)
    if follow:
        _follow(cli, where, lines[-1].id if lines else None)


def _follow(cli: Invocation, where: c.HistoryFilter, cursor: str | None) -> None:
    reported_outage = ""

    def refresh() -> None:
        nonlocal cursor, reported_outage
        lines = list(cli.client.read_all(c.ReadLog(where, cursor=cursor)))
        _print_lines(cli, lines)
        if lines:
            cursor = lines[-1].id
        reported_outage = ""

    def on_outage(error: Outage) -> None:
        nonlocal reported_outage
        if reported_outage != error.code:
            say(f"{error.message} {error.hint} Still following.")
        reported_outage = error.code

    follow_changes(cli, refresh, on_outage)


def _latest(cli: Invocation, where: c.HistoryFilter, limit: int | None) -> tuple[list[views.LogLine], int]:
    """The last `limit` lines, and how many come before them."""
    if limit is not None and limit <= _PAGE_MAX:
        page = cli.client.call(c.ReadLog(where, tail=True, limit=limit))
        if len(page.items) == limit or not page.remaining:  # Otherwise the lines overflow one page.
            return page.items, page.remaining
    numbered = deque(enumerate(cli.client.read_all(c.ReadLog(where))), maxlen=limit)
    earlier = numbered[0][0] if numbered else 0
    return [line for _, line in numbered], earlier


def _print_lines(cli: Invocation, lines: Sequence[views.LogLine]) -> None:
    if cli.out.as_json:
        for line in lines:
            cli.out.json_line(line)
    elif lines:
        from nightcrew_agents._terminal import tables

        with cli.canvas() as canvas:
            tables.log(canvas, lines)


def search(
    cli: Invocation,
    query: Annotated[list[str], Argument(metavar="QUERY", help="The words to look for.")],
    agent: Agent = None,
    task: Task = None,
    kind: Annotated[str | None, Option("--kind", metavar="KIND", help="Only message, task, note or reason.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
) -> None:
    """Search the team's mail, tasks and notes.

    The kind `note` includes a task's plan, summary and reasons. The kind `reason` is why a lease was taken or an agent
    was marked dead. An unknown kind, agent or task is refused. In Chinese, Japanese, Korean, Thai and other scripts
    that join their words, any run of characters is found.

    The JSON is an array of objects with `kind`, `id`, `snippet`, `by` and `written_at`. The `id` of a `reason` is the
    lease or the agent.
    """
    text = " ".join(query)
    where = _filter(cli, agent, task, kind, since, until)
    if cli.out.as_json:
        return cli.out.json(list(islice(cli.client.read_all(c.Search(text, where)), limit)))
    from nightcrew_agents._terminal import tables

    wanted = limit or TABLE_ROWS
    page = cli.client.call(c.Search(text, where, limit=min(wanted, _PAGE_MAX)))
    hits, found = page.items, len(page.items) + page.remaining
    if page.cursor and len(hits) < wanted:
        hits += islice(cli.client.read_all(c.Search(text, where, page.cursor)), wanted - len(hits))
    with cli.canvas() as canvas:
        tables.hits(canvas, hits)
        return canvas.more(found - len(hits), "--limit N shows more of them")
