"""The dependency graph: which tasks to draw, and where. An arrow leads from a task to one that waits for it."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from nightcrew._protocol import commands as c
from nightcrew._protocol import views
from nightcrew_agents._dashboard.desk import Desk

NODES_MAX = 80
_WIDTH, _HEIGHT, _COLUMN, _ROW, _MARGIN = 196, 52, 242, 70, 12
_LISTED_EDGES_MAX = 20  # A clipped task with this many may have more.

Links = dict[str, set[str]]


class Node(NamedTuple):
    task: views.Task
    x: int
    y: int
    hidden: int  # neighbours that are not drawn


class Edge(NamedTuple):
    source: views.Task
    target: views.Task
    path: str


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: int
    centre: str | None
    left_out: int  # linked tasks that are not drawn
    unread: int  # open tasks beyond those that were fetched


def _number(id: str) -> int:
    return int(id[1:])


def _links(tasks: Iterable[views.Task]) -> tuple[Links, Links]:
    """What each task waits for, and its neighbours in both directions."""
    awaited: Links = defaultdict(set)
    near: Links = defaultdict(set)
    for task in tasks:
        for other in (*task.after, *task.children):
            awaited[task.id].add(other)
            near[task.id].add(other)
            near[other].add(task.id)
    return awaited, near


def _outwards(starts: Iterable[str], near: Links) -> Iterator[tuple[str, str]]:
    """Each task that a start leads to, nearest first, with that start."""
    seen: set[str] = set()
    for start in starts:
        queue = deque([start])
        while queue:
            if (id := queue.popleft()) not in seen:
                seen.add(id)
                yield id, start
                queue.extend(sorted(near[id] - seen, key=_number))


def _place(ids: list[str], awaited: Links) -> dict[str, tuple[int, int]]:
    """Column and row. A task stands right of all that it waits for, and as level with those as there is room for."""
    order = TopologicalSorter({id: awaited[id].intersection(ids) for id in ids})
    order.prepare()
    places: dict[str, tuple[int, int]] = {}
    column = 0
    while ready := order.get_ready():
        levels = {id: fmean([places[other][1] for other in awaited[id] if other in places] or [0]) for id in ready}
        row = -1
        for id in sorted(ready, key=lambda id: (levels[id], _number(id))):
            row = max(row + 1, int(levels[id]))
            places[id] = column, row
        order.done(*ready)
        column += 1
    return places


def _arrow(source: Node, target: Node) -> Edge:
    x1, y1, x2, y2 = source.x + _WIDTH, source.y + _HEIGHT // 2, target.x - 2, target.y + _HEIGHT // 2
    gap = _COLUMN - _WIDTH
    if x2 - x1 < _COLUMN:
        return Edge(source.task, target.task, f"M{x1} {y1}C{x1 + gap // 2} {y1} {x2 - gap // 2} {y2} {x2} {y2}")
    alley = source.y + (_HEIGHT + _ROW) // 2  # Between two rows, so that it passes behind no task.
    out = f"M{x1} {y1}C{x1 + gap // 2} {y1} {x1 + gap // 2} {alley} {x1 + gap} {alley}"
    return Edge(source.task, target.task, f"{out}H{x2 - gap}C{x2 - gap // 2} {alley} {x2 - gap // 2} {y2} {x2} {y2}")


def _lay_out(groups: Iterable[list[str]], tasks: dict[str, views.Task]) -> tuple[list[Node], list[Edge]]:
    awaited, near = _links(tasks.values())
    spots: dict[str, tuple[int, int]] = {}
    top = _MARGIN
    for ids in groups:
        places = _place(ids, awaited)
        spots |= {id: (_MARGIN + column * _COLUMN, top + row * _ROW) for id, (column, row) in places.items()}
        top += (1 + max(row for _, row in places.values())) * _ROW + _MARGIN
    nodes = {id: Node(tasks[id], x, y, len(near[id] - spots.keys())) for id, (x, y) in spots.items()}
    edges = [_arrow(nodes[other], nodes[id]) for id in nodes for other in sorted(awaited[id] & nodes.keys())]
    return list(nodes.values()), edges


async def read_graph(desk: Desk, centre: str | None) -> Graph:
    """Around one task; or else around the work in progress, then the other open tasks, then the last completed."""
    live, done = await asyncio.gather(
        desk.read_on(c.ListTasks("open", clip=True)), desk.read(c.ListTasks("completed", clip=True, limit=NODES_MAX))
    )
    tasks = {task.id: task for task in (*sorted(live.items, key=lambda task: not task.holder), *done.items)}
    if centre:
        found = await desk.read(c.ShowTask(centre))
        centre, tasks[found.id] = found.id, found
    _, near = _links(tasks.values())
    groups: dict[str, list[str]] = defaultdict(list)
    for id, start in islice(_outwards([centre] if centre else [id for id in tasks if id in near], near), NODES_MAX):
        groups[start].append(id)
    wanted = [
        id
        for ids in groups.values()
        for id in ids
        if id not in tasks or _LISTED_EDGES_MAX in (len(tasks[id].after), len(tasks[id].children))
    ]
    tasks |= {task.id: task for task in await asyncio.gather(*(desk.read(c.ShowTask(id)) for id in wanted))}
    nodes, edges = _lay_out(groups.values(), tasks)
    width = max((node.x for node in nodes), default=0) + _WIDTH + _MARGIN
    height = max((node.y for node in nodes), default=0) + _HEIGHT + _MARGIN
    return Graph(nodes, edges, width, height, centre, len(near) - len(nodes), live.remaining)
