"""A plan's tree of tasks, and the dependencies that its layout implies.

A task follows only tasks that are open and not held, so optional work never keeps the rest waiting.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nightcrew_agents._plans.formats.text import TITLE_LENGTH_MAX, clipped
from nightcrew_agents._plans.model import Item

EDGES_MAX = 1000  # between two sets of tasks; past this, a container stands between them


@dataclass(slots=True, eq=False)
class OutlineNode:
    """A task, or a heading that only groups tasks."""

    label: str
    where: str
    item: Item | None = None
    line: int = 0
    children: list["OutlineNode"] = field(default_factory=list)
    sequential: bool = False  # It starts after the siblings above it, and ends before those below it.
    lists_dependencies: bool = False  # Its text lists all that it waits for, so its position implies nothing.
    states_dependencies: bool = False  # Its text names some of what it waits for, or says that there is nothing.
    with_previous: bool = False  # Its text says that it runs together with the sibling above it.
    works_first: bool = False  # Its own work comes before that of its children.

    def items(self) -> Iterator[Item]:
        if self.item:
            yield self.item
        for child in self.children:
            yield from child.items()


def can_start(item: Item) -> bool:
    return item.state == "open" and not item.hold


class Sequencer:
    """Sets each item's `follows`. `barriers` are the containers that it adds to keep the number of edges linear."""

    def __init__(self) -> None:
        self.barriers: list[Item] = []

    def narrowed(self, ids: list[str], waiter_count: int, node: OutlineNode) -> list[str]:
        """The ids or, if that many waiters would need too many edges, the ids of barriers that wait for them."""
        if len(ids) < 2 or len(ids) * waiter_count <= EDGES_MAX:
            return ids
        barriers = []
        for start in range(0, len(ids), EDGES_MAX):
            number = f" ({start // EDGES_MAX + 1})" if start else ""
            barrier = Item(
                f"barrier-{len(self.barriers) + 1}",
                clipped(f"Ready{number} for: {node.label}", TITLE_LENGTH_MAX),
                node.where,
                follows=ids[start : start + EDGES_MAX],
                container=True,
                has_lasting_id=False,
            )
            self.barriers.append(barrier)
            barriers.append(barrier.id)
        return barriers

    def place(self, node: OutlineNode, before: list[str]) -> list[str]:
        """Make the node's first tasks follow `before`, and return the ids of its last tasks."""
        item = node.item
        if not item or item.container:
            return self.place_all(node.children, before)
        own = [item.id] if can_start(item) else []
        if node.works_first:
            item.follows = list(before)
            return self.place_all(node.children, own or before) or own
        last = self.place_all(node.children, before)
        item.follows = [] if last else list(before)  # A parent waits for its children in any case.
        return own or last

    def place_all(self, nodes: list[OutlineNode], before: list[str]) -> list[str]:
        """`place` for a list of siblings."""
        last: list[str] = []
        waiter_count = 0  # how many tasks wait for `last`
        for group in _parallel_groups(nodes):
            if group[0].lists_dependencies:
                before = self.narrowed(before, len(nodes), group[0])
                last += self.place(group[0], before)
                continue
            waiter_count += sum(map(_count_first_tasks, group))
            entry = self.narrowed(last or before, waiter_count, group[0])
            if ends := [id for node in group for id in self.place(node, entry)]:
                last = ends
                waiter_count = 0
            elif last:  # No task of this group can start, so the next group waits for what this one would have.
                last = list(entry)
            else:
                before = entry
        return last


def _parallel_groups(nodes: list[OutlineNode]) -> Iterator[list[OutlineNode]]:
    """Runs of siblings that may go side by side."""
    together: list[OutlineNode] = []
    for node in nodes:
        if together and not _joins(node, together[0]):
            yield together
            together = []
        together.append(node)
    if together:
        yield together


def _joins(node: OutlineNode, first: OutlineNode) -> bool:
    if node.lists_dependencies or first.lists_dependencies:
        return False
    return node.with_previous or not (node.sequential or first.sequential)


def _count_first_tasks(node: OutlineNode) -> int:
    if node.works_first or not node.children:
        return 1
    return sum(map(_count_first_tasks, next(_parallel_groups(node.children))))
