"""The key by which each task is known again: ORIGIN#ID, or ORIGIN#~DIGEST where the plan gives it no lasting id."""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from nightcrew._protocol.globs import fold
from nightcrew._protocol.names import shown
from nightcrew._protocol.plans import Sourced
from nightcrew_agents._plans.links import Node, refuse

_ALIKE_MIN = 0.55
_COMMON_MIN = 40  # A word in more titles than this does not help to find one.
_CANDIDATES_MAX = 5
_FILLER = re.compile("an?|the|to|of|for|in|on|and|with|new|add|create|implement|write|build|make")


def origin_of(key: str) -> str:
    return key.partition("#")[0]


def assign(nodes: Sequence[Node], known: Mapping[str, Sourced], warnings: list[str]) -> None:
    """Set each node's `key`. `known` is what earlier imports put on the board."""
    taken: dict[str, Node] = {}
    loose: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        item = node.item
        if item.source and (item.source in known or "#~" not in item.source):
            node.key = item.source
        elif not item.source and item.named and len(node.sheet.by_id[item.id]) == 1:
            node.key = f"{node.sheet.origin}#{item.id}"
        else:
            loose[origin_of(item.source or node.sheet.origin)].append(node)
            continue
        if (first := taken.setdefault(node.key, node)) is not node:
            raise _twice(first, node)
    free: dict[str, dict[str, Sourced]] = defaultdict(dict)
    for key, task in known.items():
        if key not in taken:
            free[origin_of(key)][key] = task
    for origin, group in loose.items():
        _recognise(group, free[origin], warnings)
        taken |= {node.key: node for node in group if node.key}
        repeats: Counter[str] = Counter()
        for node in group:
            first_key = _first_key(node)
            if node.item.source in taken and not node.key:
                raise _twice(taken[first_key], node)
            while not node.key:
                repeats[first_key] += 1
                key = first_key + (f"-{repeats[first_key]}" if repeats[first_key] > 1 else "")
                if key not in taken and key not in known:
                    node.key, taken[key] = key, node


def _twice(first: Node, second: Node) -> Exception:
    fault = f"{second.item.where}: this is the same task as {first.item.where}, {_first_key(second)}."
    return refuse([fault], "bad_plan", "Import only one of those files or, in a copied task, delete `source`.")


def _first_key(node: Node) -> str:
    item = node.item
    if item.source or node.key:
        return item.source or node.key
    about = "\n".join((node.parent.item.title if node.parent else "", item.title, item.body))
    return f"{node.sheet.origin}#~{hashlib.sha256(about.encode(errors='replace')).hexdigest()[:10]}"


def _recognise(nodes: Sequence[Node], free: dict[str, Sourced], warnings: list[str]) -> None:
    """The surest matches are made first: nothing changed, then the same title, and last a title that is much alike."""

    def pair(ours: Callable[[Node], Hashable], theirs: Callable[[Sourced], Hashable]) -> None:
        waiting: dict[Hashable, deque[str]] = defaultdict(deque)
        for task in sorted(free.values(), key=lambda task: task.status == "cancelled"):
            waiting[theirs(task)].append(task.source)
        for node in nodes if free else ():
            if not node.key and (keys := waiting.get(ours(node))):
                node.key = free.pop(keys.popleft()).source

    pair(lambda node: (_first_key(node), node.item.title), lambda task: (task.source, task.title))
    pair(lambda node: _plain(node.item.title), lambda task: _plain(task.title))
    pair(_first_key, lambda task: task.source)  # Its title was edited on the board.
    for _, _, key, node in sorted(_alike([node for node in nodes if not node.key], free), key=lambda found: found[:3]):
        if not node.key and key in free:
            node.key, task = key, free.pop(key)
            warnings.append(f"{node.item.where}: this is taken to be {task.id} reworded, from {shown(task.title)}.")


def _plain(title: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+(?:[./+#-]+\w+)*[+#]*", fold(title))) or (title,)


def _words(title: str) -> set[str]:
    return {re.sub(r"(?<=[a-z]{3})(ing|ed|s)$", "", word) for word in _plain(title) if not _FILLER.fullmatch(word)}


def _alike(nodes: Sequence[Node], free: Mapping[str, Sourced]) -> Iterator[tuple[float, int, str, Node]]:
    theirs = {key: _words(task.title) for key, task in free.items() if task.status != "cancelled"} if nodes else {}
    having: dict[str, list[str]] = defaultdict(list)
    for key, words in theirs.items():
        for word in words:
            having[word].append(key)
    for node in nodes if theirs else ():
        ours = _words(node.item.title)
        shared = Counter(key for word in sorted(ours) if len(having[word]) <= _COMMON_MIN for key in having[word])
        for key, _ in shared.most_common(_CANDIDATES_MAX):
            extra, lost = ours - theirs[key], theirs[key] - ours
            respelt = sum(any(_respelt(word, other) for other in lost) for word in extra)
            score = 2 * (len(ours) - len(extra) + respelt) / (len(ours) + len(theirs[key]))
            # To mistake new work for a task that has begun would lose it, so there no word may have been swapped.
            begun = free[key].started or free[key].status != "pending" or not node.is_open
            if score >= _ALIKE_MIN and not (begun and min(len(extra), len(lost)) > respelt):
                yield -score, node.at, key, node


def _respelt(word: str, other: str) -> bool:
    alike = word.isalpha() and other.isalpha() and word[0] == other[0]
    return alike and SequenceMatcher(None, word, other).ratio() >= 0.8
