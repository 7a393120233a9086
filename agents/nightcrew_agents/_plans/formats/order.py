"""The order that a plan implies by where its tasks stand.

A task follows only what is still to do and is not held, so optional work never keeps the rest waiting.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nightcrew_agents._plans.formats.text import TITLE_LENGTH_MAX, clipped
from nightcrew_agents._plans.model import Item

EDGES_MAX = 1000  # between two sets of tasks; past this, a container stands between them


@dataclass(slots=True, eq=False)
class Node:
    """A task, or a heading that only groups tasks."""

    label: str
    where: str
    item: Item | None = None
    line: int = 0
    children: list["Node"] = field(default_factory=list)
    in_order: bool = False  # It starts after the siblings before it, and before those after it.
    free: bool = False  # It lists all that it waits for, so the siblings before it do not count.
    beside: bool = False  # It says that it runs together with the sibling before it.
    leads: bool = False  # Its own work comes before that of its children.

    def items(self) -> Iterator[Item]:
        if self.item:
            yield self.item
        for child in self.children:
            yield from child.items()


def is_live(item: Item) -> bool:
    return item.state == "open" and not item.hold


class Order:
    def __init__(self) -> None:
        self.barriers: list[Item] = []

    def narrowed(self, ids: list[str], waiters: int, node: Node) -> list[str]:
        """The ids, or a few that stand for them if so many waiters would need too many edges."""
        if len(ids) < 2 or len(ids) * waiters <= EDGES_MAX:
            return ids
        barriers = []
        for start in range(0, len(ids), EDGES_MAX):
            title = f"Ready{f' ({start // EDGES_MAX + 1})' if start else ''} for: {node.label}"
            barrier = Item(f"barrier-{len(self.barriers) + 1}", clipped(title, TITLE_LENGTH_MAX), node.where)
            barrier.follows, barrier.container, barrier.named = ids[start : start + EDGES_MAX], True, False
            self.barriers.append(barrier)
            barriers.append(barrier.id)
        return barriers

    def place(self, node: Node, before: list[str]) -> list[str]:
        """Make the node's first tasks follow `before`, and give its last ones."""
        item = node.item
        if not item or item.container:
            return self.run(node.children, before)
        own = [item.id] if is_live(item) else []
        if node.leads:
            item.follows = list(before)
            return self.run(node.children, own or before) or own
        last = self.run(node.children, before)
        item.follows = [] if last else list(before)  # A parent waits for its children in any case.
        return own or last

    def run(self, nodes: list[Node], before: list[str]) -> list[str]:
        last: list[str] = []
        waiters = 0  # for `last`
        for stage in _stages(nodes):
            if stage[0].free:
                before = self.narrowed(before, len(nodes), stage[0])
                last += self.place(stage[0], before)
                continue
            waiters += sum(map(_first_tasks, stage))
            entry = self.narrowed(last or before, waiters, stage[0])
            if ends := [id for node in stage for id in self.place(node, entry)]:
                last, waiters = ends, 0
            elif last:
                last = list(entry)
            else:
                before = entry
        return last


def _stages(nodes: list[Node]) -> Iterator[list[Node]]:
    together: list[Node] = []
    for node in nodes:
        if together and not _joins(node, together[0]):
            yield together
            together = []
        together.append(node)
    if together:
        yield together


def _joins(node: Node, first: Node) -> bool:
    return not (node.free or first.free) and (node.beside or not (node.in_order or first.in_order))


def _first_tasks(node: Node) -> int:
    if node.leads or not node.children:
        return 1
    return sum(map(_first_tasks, next(_stages(node.children))))
