"""What Kiro's `tasks.md` has beyond a numbered checklist: citations, checkpoints and waves."""

import re

from msgspec import Struct

from nightcrew_agents._plans.formats.blocks import Document
from nightcrew_agents._plans.formats.order import Node, Order, is_live
from nightcrew_agents._plans.formats.remarks import Title
from nightcrew_agents._plans.formats.text import bad_plan, json_of, shaped

UNATTENDED = (
    "This checkpoint runs unattended. Run the checks and mend what fails. "
    "Put any question for the user in your summary, and do not wait for an answer."
)


class _Wave(Struct):
    tasks: list[str | int]


class _Graph(Struct):
    waves: list[_Wave | list[str | int]]


def is_citation(text: str) -> bool:
    return bool(re.match(r"[*_]*(requirements?|validates)[*_]*:", text, re.I))


def is_checkpoint(title: str) -> bool:
    return bool(re.match(r"(\w+ )?checkpoint\b ?([:\u2013—-]|\d|$)", title, re.I))


def is_kiro(document: Document, boxes: list[Title]) -> bool:
    """Numbered boxes alone may be anybody's, and their numbers may not last."""
    if sum(bool(title.number and not title.kind) for title in boxes) * 2 <= len(boxes):
        return False
    return (
        ".kiro/" in document.shown
        or any(block.starred or is_citation(block.title) for block in document.root.walk())
        or any('"waves"' in text for _, text in document.fences)
    )


def follow_waves(document: Document, root: Node, order: Order) -> bool:
    """Order the tasks by the file's waves, if it has some."""
    graphs = [(line, text) for line, text in document.fences if re.match(r'\s*\{.*"waves"\s*:', text, re.DOTALL)]
    if not graphs:
        return False
    where = f"{document.shown}:{graphs[-1][0]}"
    if len(graphs) > 1:
        raise bad_plan(where, "this is a second list of waves.", "Keep one of them.")
    graph = shaped(json_of(graphs[0][1], document.shown, graphs[0][0] + 1), _Graph, where)
    numbers: dict[str, int] = {}
    ids = {item.id for item in root.items()}
    for number, wave in enumerate(graph.waves):
        for id in map(str, wave if isinstance(wave, list) else wave.tasks):
            if id not in ids:
                raise bad_plan(where, f"the waves name {id}, and no task has that number.")
            if numbers.setdefault(id, number) != number:
                raise bad_plan(where, f"{id} is in two waves.")
    waves: list[list[Node]] = [[] for _ in graph.waves]
    # A task that the waves leave out, as checkpoints often are, comes after all that stands before it.
    extras: list[list[Node]] = [[] for _ in range(len(waves) + 1)]
    latest = -1
    for node, own in _units(root, numbers):
        (extras[latest + 1] if own is None else waves[own]).append(node)
        node.in_order, node.free = own is None, False
        if own is not None and any(map(is_live, node.items())):
            latest = max(latest, own)
    stages = list(extras[0])
    for number, nodes in enumerate(waves):
        stages += [Node(f"wave {number + 1}", where, children=nodes, in_order=True)] if nodes else []
        stages += extras[number + 1]
    order.run(stages, [])
    return True


def _units(group: Node, numbers: dict[str, int], outer: int | None = None) -> list[tuple[Node, int | None]]:
    """What is placed as one, with its wave. A group is, unless the waves name what is in it."""
    units: list[tuple[Node, int | None]] = []
    for node in group.children:
        own = numbers.get(node.item.id, outer) if node.item else outer
        named = [numbers[item.id] for item in node.items() if item is not node.item and item.id in numbers]
        if node.item and not named:
            units.append((node, own))
            continue
        if node.item and not node.item.container:
            units.append((Node(node.label, node.where, node.item), min(named) if own is None else own))
        units += _units(node, numbers, own)
    return units
