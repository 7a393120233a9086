"""From `depends on step 2` in a Markdown plan to the ids of its items."""

import re
from collections import defaultdict

from nightcrew_agents._plans.formats.markdown.outline import OutlineNode, Sequencer
from nightcrew_agents._plans.formats.markdown.references import Reference, StatedDependencies
from nightcrew_agents._plans.formats.markdown.titles import PHASES, Title
from nightcrew_agents._plans.formats.text import bad_plan
from nightcrew_agents._text.safe import several

_Name = tuple[bool, str]  # whether it names a phase, and a number or an id: phase 2 and step 2 are different


class Linker:
    def __init__(self) -> None:
        self._stated: list[tuple[OutlineNode, StatedDependencies]] = []
        self._by_name: dict[_Name, list[OutlineNode]] = defaultdict(list)
        self._by_title: dict[str, list[OutlineNode]] = defaultdict(list)
        self._prefixes = {"T"}  # the letters that this plan's ids start with, so that `requires S3` names no task
        self._parents: dict[OutlineNode, OutlineNode] = {}
        self._child_by_name: dict[
            tuple[OutlineNode, bool, str], OutlineNode | None
        ] = {}  # None if several have the name
        self._names: dict[OutlineNode, _Name] = {}
        self._ids_of_group: dict[OutlineNode, list[str]] = {}

    def add(self, node: OutlineNode, title: Title, number: str, stated: StatedDependencies) -> None:
        """Children are added before their parent."""
        if title.alias:
            self._by_name[False, title.alias].append(node)
        if name := title.key or number:
            self._names[node] = title.kind in PHASES, name
            self._by_name[self._names[node]].append(node)
        self._prefixes.add(_letters_of(title.key or title.alias))
        self._by_title[title.text.casefold().rstrip(".")].append(node)
        for child in node.children:
            self._parents[child] = node
            if child in self._names:
                key = (node, *self._names[child])
                self._child_by_name[key] = None if key in self._child_by_name else child
        if stated.references or stated.phrases:
            self._stated.append((node, stated))

    def resolve(self, sequencer: Sequencer, warnings: list[str], doubts: list[str]) -> None:
        for node, stated in self._stated:
            if node.item and node.item.parent and node.item.state == "open":
                waiters = [node.item]
            else:  # Subtasks are left out, since they inherit their parent's dependencies later.
                waiters = [item for item in node.items() if item.state == "open" and not item.parent]
            if not waiters:
                continue
            targets = [target for reference in stated.references for target in self._targets(node, reference, warnings)]
            for phrase in stated.phrases:
                if titled := self._titled(phrase):
                    targets += titled
                else:
                    notes = warnings if node.sequential else doubts  # In a sequence it waits for all above it anyway.
                    notes.append(f"{node.where}: {phrase!r} is not the id or title of one task, and is ignored.")
            ids = list(dict.fromkeys(id for target in targets for id in self._ids_to_wait_for(target, node, sequencer)))
            ids = sequencer.narrowed(ids, len(waiters), node)
            for item in waiters:
                item.after += ids

    def _titled(self, phrase: str) -> list[OutlineNode]:
        """The nodes that a title, or several with commas between, names. Empty unless each names exactly one."""
        titles = [phrase.casefold()]
        if titles[0] not in self._by_title:
            titles = [title.strip("\"'“” ").casefold() for title in phrase.split(",")]
        matches = [self._by_title.get(title, []) for title in titles]
        return [nodes[0] for nodes in matches] if all(len(nodes) == 1 for nodes in matches) else []

    def _ids_to_wait_for(self, target: OutlineNode | str, dependent: OutlineNode, sequencer: Sequencer) -> list[str]:
        if isinstance(target, str):
            return [target]
        if target.item and not target.works_first:
            return [target.item.id]
        if target not in self._ids_of_group:
            items = (item for item in target.items() if item is target.item or not (item.hold or item.parent))
            ids = [item.id for item in items if item.state != "dropped"]
            self._ids_of_group[target] = sequencer.narrowed(ids, len(ids), dependent)
        return self._ids_of_group[target]

    def _targets(self, node: OutlineNode, reference: Reference, warnings: list[str]) -> list[OutlineNode | str]:
        """An uncertain reference counts only if it names an earlier task. A heading's counts only if set apart."""
        if not (node.item or reference.set_apart):
            return []
        found = self._find(node, reference)
        if not node.item:
            return [target for target in found if isinstance(target, str) or not self._is_within(target, node)]
        if reference.is_certain:
            return found
        earlier = [target for target in found if isinstance(target, OutlineNode) and target.line < node.line]
        earlier = [target for target in earlier if not self._is_within(node, target)]
        if len(earlier) < len(found) and found != [node]:
            name = f"{reference.kind} {reference.name}".strip()
            warnings.append(
                f"{node.where}: {name} is not read as a dependency. If it is one, write `depends on {name}`."
            )
        return list(earlier)

    def _is_within(self, node: OutlineNode, group: OutlineNode) -> bool:
        return node is group or (node in self._parents and self._is_within(self._parents[node], group))

    def _find(self, node: OutlineNode, reference: Reference) -> list[OutlineNode | str]:
        """A task that this file lacks is returned as its name, since another file may have it."""
        prefix = _letters_of(reference.name)
        plainly_an_id = reference.kind or "#" in reference.name or (reference.set_apart and "-" in prefix)
        if prefix and prefix not in self._prefixes and not plainly_an_id:
            return []
        found: list[OutlineNode | str] = []
        for name in _names_in(reference):
            only_a_phase = (True, name) in self._by_name and (False, name) not in self._by_name
            is_phase = reference.kind in PHASES or (only_a_phase and not reference.kind)
            nodes = self._by_name.get((is_phase, name), [])
            if len(nodes) > 1 and not (nodes[0].item and nodes[0].item.has_lasting_id):
                nodes = [self._nearest(node, is_phase, name, nodes)]
            elif not nodes and "." in name:  # 2.3 may be step 3 of phase 2.
                outer, _, inner = name.rpartition(".")
                groups = self._by_name.get((True, outer), [])[:1]
                nodes = [sibling for group in groups if (sibling := self._child_by_name.get((group, False, inner)))]
            if nodes:
                found.append(nodes[0])
            elif name in (reference.name, reference.last):  # A range may have gaps, but its ends must exist.
                found.append(f"{reference.kind} {name}" if is_phase else name)
        return found

    def _nearest(self, node: OutlineNode, is_phase: bool, name: str, nodes: list[OutlineNode]) -> OutlineNode:
        """Where each phase counts from 1, a number means the step in the same phase."""
        parent = self._parents.get(node)
        if parent and (sibling := self._child_by_name.get((parent, is_phase, name))) and sibling is not node:
            return sibling
        problem = f"it depends on {name}, which could be any of {several([other.where for other in nodes])}."
        raise bad_plan(node.where, problem, "Name it by phase and step, as in `step 1.2`, or number the steps through.")


def _letters_of(name: str) -> str:
    return re.split(r"\d", name, maxsplit=1)[0]


def _names_in(reference: Reference) -> list[str]:
    """The reference's name, or each name of its range: `T008 to T011` has four."""
    first, last = (re.fullmatch(r"(.*?)(\d{1,9})", name) for name in (reference.name, reference.last))
    if not (first and last and last[1] in (first[1], "") and 0 < int(last[2]) - int(first[2]) <= 10_000):
        return [name for name in (reference.name, reference.last) if name]
    return [f"{first[1]}{number:0{len(first[2])}}" for number in range(int(first[2]), int(last[2]) + 1)]
