"""Finding what each id in a plan stands for."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats import own
from nightcrew_agents._plans.model import Item, Listing
from nightcrew_agents._plans.naming import as_origin
from nightcrew_agents._text.safe import several

_FAULTS_SHOWN = 20
_WAITS_FOR = "waits for"


@dataclass(slots=True, eq=False)
class PlanFile:
    """One listing, and the file or folder that it is from. A file with several tags gives a `PlanFile` for each."""

    listing: Listing
    path: str  # the same in every clone
    is_whole: bool = True  # False if only some files of a folder of tasks were named
    moved_from: str | None = None  # the origin that its tasks were first imported under
    by_id: dict[str, list["Node"]] = field(default_factory=lambda: defaultdict(list))

    @property
    def origin(self) -> str:
        """The part of its tasks' keys before the #."""
        return self.moved_from or as_origin(self.path + self.tag_suffix)

    @property
    def tag_suffix(self) -> str:
        return f":{self.listing.tag}" if self.listing.tag else ""

    @property
    def origins(self) -> list[str]:
        """A task on the board that has one of these origins is dropped if this listing lacks it."""
        return [self.origin, *self.listing.replaces]

    @property
    def is_own_format(self) -> bool:
        return self.listing.format == own.NAME


@dataclass(slots=True, eq=False)
class Node:
    """An item with its ids looked up."""

    item: Item
    plan_file: PlanFile
    position: int  # among the items of all the files
    key: str = ""
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    after: list["Node"] = field(default_factory=list)
    follows: list["Node"] = field(default_factory=list)
    # A string in these three fields is the id of a task that is on the board already.
    not_runtime_of: list["Node | str"] = field(default_factory=list)
    board_after: list[str] = field(default_factory=list)
    board_parent: str | None = None

    @property
    def is_open(self) -> bool:
        return self.item.state == "open"

    @property
    def name(self) -> str:
        """For messages."""
        return self.item.id if self.item.has_lasting_id else quote_input(self.item.title)


def refusal_for(faults: Sequence[str], code: str, hint: str) -> Refused:
    more = [f"… and {len(faults) - _FAULTS_SHOWN} more."] if len(faults) > _FAULTS_SHOWN else []
    return Refused(code, "\n  ".join([*faults[:_FAULTS_SHOWN], *more]), f"{hint} Nothing was imported.")


def link(plan_files: Sequence[PlanFile], on_board: Callable[[str], str | None], warnings: list[str]) -> list[Node]:
    """A node for each item. `on_board` gives the id of the board's task that a key or an id names, if any."""
    nodes: list[Node] = []
    for plan_file in plan_files:
        for item in plan_file.listing.items:
            node = Node(item, plan_file, len(nodes))
            nodes.append(node)
            plan_file.by_id[item.id].append(node)
    _check_repeats(plan_files, warnings)
    linker = _Linker(plan_files, on_board, warnings)
    for node in nodes:
        linker.link(node)
    if linker.missing:
        hint = "Correct the id, or import the file that has it in the same command."
        raise refusal_for([*linker.missing, *linker.ambiguous], "unknown_task", hint)
    if linker.ambiguous:
        raise refusal_for(
            linker.ambiguous, "bad_plan", "Give each task an id of its own, or name the file as in FILE#ID."
        )
    return nodes


def _places(nodes: Sequence[Node]) -> str:
    return several([node.item.where for node in nodes[:6]], 6) + (" and more" if len(nodes) > 6 else "")


def _check_repeats(plan_files: Sequence[PlanFile], warnings: list[str]) -> None:
    faults = []
    for plan_file in plan_files:
        for id, nodes in plan_file.by_id.items():
            named = [node for node in nodes if node.item.has_lasting_id]
            if len(named) < 2:
                continue
            fault = f"{named[1].item.where}: the id {id} is repeated ({_places(named)})."
            if plan_file.is_own_format:
                faults.append(fault)
            else:
                warnings.append(f"{fault} Each is a task of its own, known again by its title.")
    if faults:
        raise refusal_for(faults, "bad_plan", "Give each task an id of its own.")


class _Linker:
    def __init__(
        self, plan_files: Sequence[PlanFile], on_board: Callable[[str], str | None], warnings: list[str]
    ) -> None:
        self._on_board = on_board
        self._warnings = warnings
        self._by_origin = {plan_file.origin: plan_file for plan_file in plan_files}
        self._by_id: dict[str, list[Node]] = defaultdict(list)
        self._by_source: dict[str, list[Node]] = defaultdict(list)
        for node in _nodes(plan_files):
            if node.item.has_lasting_id:
                self._by_id[node.item.id].append(node)
            if node.item.source:
                self._by_source[node.item.source].append(node)
        self._latest: dict[tuple[PlanFile, str], Node] = {}  # the last linked node that has each id
        self.missing: list[str] = []
        self.ambiguous: list[str] = []

    def link(self, node: Node) -> None:
        """Nodes must be linked in the plan's order."""
        item = node.item
        node.follows = [other for id in item.follows if (other := self._nearest(node, id))]
        for id in item.after:
            for found in self._find(node, id, _WAITS_FOR):
                if isinstance(found, str):
                    node.board_after.append(found)
                else:
                    node.after.append(found)
        if "needs" in item.other_fields:
            for id in item.other_fields["needs"].not_runtime_of:
                node.not_runtime_of += self._find(node, id, "is to avoid the runtime of")
        if item.parent is not None:
            nearest = self._nearest(node, item.parent)
            for found in [nearest] if nearest else self._find(node, item.parent, "is part of"):
                if isinstance(found, str):
                    node.board_parent = found
                else:
                    node.parent = found
                    found.children.append(node)
        self._latest[node.plan_file, item.id] = node

    def _nearest(self, node: Node, id: str) -> Node | None:
        """An id that comes from the plan's layout means the last item above this one that has it, else the first."""
        return self._latest.get((node.plan_file, id)) or next(iter(node.plan_file.by_id.get(id, ())), None)

    def _find(self, node: Node, id: str, verb: str) -> Sequence[Node | str]:
        """The one node or task on the board that `id` means, or nothing. `verb` words the fault, if there is one."""
        found = node.plan_file.by_id.get(id) or self._in_named_file(node, id) or self._in_other_files(node, id)
        if node.plan_file.listing.links_lead_out and len(found) != 1:
            return self._find_outside(node, id, verb, found)
        statement = f"{node.item.where}: {node.name} {verb} {quote_input(id)}"
        if len(found) > 1 and node.is_open and any(other.is_open for other in found):
            self.ambiguous.append(f"{statement}, which could be any of {_places(found)}.")
        if found:
            return found[:1]
        if not node.is_open:
            self._warnings.append(
                f"{statement}, which is not in the plan. It is {node.item.state}, so that is ignored."
            )
            return []
        is_task_id = node.plan_file.is_own_format and re.fullmatch("[Tt][1-9][0-9]{0,11}", id)
        for wanted in [id.upper()] if is_task_id else _possible_keys(node, id):
            if task := self._on_board(wanted):
                return [task]
        searched = "in the plan or on the board" if is_task_id or "#" in id else "in the plan"
        self.missing.append(f"{statement}, which is not {searched}.")
        return []

    def _find_outside(self, node: Node, id: str, verb: str, namesakes: Sequence[Node]) -> list[str]:
        """The task that an earlier import added for `id`. If there is none, a node that waits for `id` is held."""
        if not node.is_open or (namesakes and not any(other.is_open for other in namesakes)):
            return []
        for key in _possible_keys(node, id) or [f"{node.plan_file.origin}#{id}"]:
            if not namesakes and (task := self._on_board(key)):
                return [task]
        if verb == _WAITS_FOR:
            problem = "is the id of several tasks" if namesakes else "is not in this import or on the board"
            reason = f"it waits for {quote_input(id)}, which {problem}"
            node.item.hold = node.item.hold or reason
            self._warnings.append(f"{node.item.where}: {node.name} is put on hold, because {reason}.")
        return []

    def _in_named_file(self, node: Node, id: str) -> list[Node]:
        for key in _possible_keys(node, id):
            origin, _, local = key.partition("#")
            plan_file = self._by_origin.get(origin)
            if found := self._by_source.get(key) or (plan_file and plan_file.by_id.get(local)):
                return found
        return []

    def _in_other_files(self, node: Node, id: str) -> list[Node]:
        """The nodes of other files that have this id. The tags of one file do not share their ids."""
        found = [other for other in self._by_id.get(id, ()) if other.plan_file.path != node.plan_file.path]
        if len(found) == 1 and node.is_open and id[:1].isdigit():
            self._warnings.append(f"{node.item.where}: its own list has no {id}, so that means {found[0].item.where}.")
        return found


def _nodes(plan_files: Iterable[PlanFile]) -> Iterable[Node]:
    return (node for plan_file in plan_files for nodes in plan_file.by_id.values() for node in nodes)


def _possible_keys(node: Node, id: str) -> list[str]:
    """What FILE#ID may mean: FILE is beside the plan, or else from the repository's root."""
    file, mark, local = id.partition("#")
    if not (file and mark):
        return []
    folders = dict.fromkeys((posixpath.dirname(node.plan_file.path), ""))
    return [f"{posixpath.normpath(posixpath.join(folder, file))}#{local}" for folder in folders]
