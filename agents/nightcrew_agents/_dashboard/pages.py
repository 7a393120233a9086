"""What each page asks the hub. A page's name is its address and its template."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

from nightcrew._protocol import commands as c
from nightcrew._protocol import views
from nightcrew._protocol.times import instant, parse_duration
from nightcrew_agents._dashboard.desk import Desk
from nightcrew_agents._dashboard.diffs import read_diff
from nightcrew_agents._dashboard.graph import read_graph
from nightcrew_agents._dashboard.timeline import read_timeline

Query = Mapping[str, str]
Facts = dict[str, Any]

_COLUMNS: tuple[c.TaskFilter, ...] = ("blocked", "ready", "in_progress", "completed", "failed", "cancelled")
_CARDS_IN_A_COLUMN, _ROWS = 15, 100
_ON_THE_BRIEF = 8
_RECENT_MAIL = 200


async def frame(desk: Desk) -> Facts:
    """What every page shows around itself."""
    team, now = await asyncio.gather(desk.read(c.ShowTeam()), desk.read(c.ShowTime()))
    return {"team": team, "now": instant(now)}


async def brief(desk: Desk, query: Query) -> Facts:
    found = await desk.read(c.GetBrief(since=0 if "all" in query else None, limit=_ON_THE_BRIEF))
    return {"brief": found, **await _to_decide(desk, found.needs_you)}


async def needs(desk: Desk, query: Query) -> Facts:
    return await _to_decide(desk, await desk.read(c.ListConcerns(query.get("cursor"), limit=25)))


async def _to_decide(desk: Desk, concerns: views.Page[views.Concern]) -> Facts:
    """A concern holds only the start of a plan or a question, and nobody should decide on that."""
    ids = {concern.task for concern in concerns.items if concern.task and concern.kind.startswith("hold_")}
    tasks = await asyncio.gather(*(desk.read(c.ShowTask(id)) for id in ids))
    return {"concerns": concerns, "held": {task.id: task for task in tasks}}


async def board(desk: Desk, query: Query) -> Facts:
    pages = await asyncio.gather(
        *(desk.read(c.ListTasks(only, clip=True, limit=_CARDS_IN_A_COLUMN)) for only in _COLUMNS)
    )
    return {"columns": dict(zip(_COLUMNS, pages, strict=True))}


async def tasks(desk: Desk, query: Query) -> Facts:
    only = cast(c.TaskFilter, query.get("only", "all"))  # The hub refuses any other.
    return {"only": only, "tasks": await desk.read(c.ListTasks(only, None, True, query.get("cursor"), _ROWS))}


async def task(desk: Desk, query: Query) -> Facts:
    found = await desk.read(c.ShowTask(query.get("id", "")))
    return {"task": found, "log": await desk.read(c.ReadLog(c.HistoryFilter(task=found.id), tail=True, limit=50))}


async def diff(desk: Desk, query: Query) -> Facts:
    found = await desk.read(c.ShowTask(query.get("id", "")))
    return {"task": found, "shown": await read_diff(desk, found)}


async def graph(desk: Desk, query: Query) -> Facts:
    return {"graph": await read_graph(desk, query.get("task") or None)}


async def timeline(desk: Desk, query: Query) -> Facts:
    span = query.get("span", "16h")
    return {"span": span, "timeline": await read_timeline(desk, parse_duration(span))}


async def roster(desk: Desk, query: Query) -> Facts:
    return {"agents": await desk.read(c.ListAgents(query.get("cursor"), _ROWS))}


async def leases(desk: Desk, query: Query) -> Facts:
    return {"leases": await desk.read(c.ListLeases(query.get("cursor"), _ROWS))}


async def mail(desk: Desk, query: Query) -> Facts:
    """The threads of the latest messages, each as its lines of the log, with the latest thread first."""
    recent, unread = await asyncio.gather(
        desk.read(c.ReadLog(c.HistoryFilter(kind="message_sent"), tail=True, limit=_RECENT_MAIL)),
        desk.read(c.PeekInbox(limit=25)),
    )
    threads: dict[str, list[views.LogLine]] = {}
    for line in reversed(recent.items):
        if line.event.get("kind") != "receipt":
            threads.setdefault(line.event["thread"], []).append(line)
    return {"threads": threads, "earlier": recent.remaining, "unread": unread}


async def thread(desk: Desk, query: Query) -> Facts:
    first = await desk.read(c.ShowMessage(query.get("id", "")))
    messages = await desk.read(c.ReadThread(first.id, query.get("cursor"), _ROWS))
    shown = messages.items or [first]
    others = {name for message in shown for name in (message.sender, *message.to) if name != desk.person}
    members = {agent.name for agent in (await desk.read_on(c.ListAgents())).items if agent.lifecycle != "dead"}
    return {"messages": messages, "first": shown[0], "last": shown[-1], "others": sorted(others & members)}


async def search(desk: Desk, query: Query) -> Facts:
    if not (words := query.get("q", "").strip()):
        return {"hits": None}
    where = c.HistoryFilter(agent=query.get("agent", "").strip() or None, kind=query.get("kind") or None)
    return {"hits": await desk.read(c.Search(words, where, query.get("cursor"), limit=30))}


PAGES: dict[str, Callable[[Desk, Query], Awaitable[Facts]]] = {
    page.__name__: page
    for page in (brief, needs, board, tasks, task, diff, graph, timeline, roster, leases, mail, thread, search)
}
