"""The plan that a planning task's run hands in: finding the TOML among its words, and what that may not say."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nightcrew._host.named_repository import NamedRepo
from nightcrew._host.project import Project
from nightcrew._protocol import limits
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.planning import PlanningInput
from nightcrew_agents._plans.draft import Draft
from nightcrew_agents._plans.formats import own
from nightcrew_agents._plans.keys import origin_of
from nightcrew_agents._plans.links import PlanFile
from nightcrew_agents._plans.naming import from_origin
from nightcrew_agents._plans.tree import Tree

_NAME = "plan"  # in messages, as in plan:12
# A key that tasks gain later is refused until it is listed here.
_KEYS_FOR_A_RUN = {
    *("id", "title", "body", "acceptance", "after", "files", "priority", "state", "parent", "container"),
    *("gates", "role", "needs_runtime", "needs_role", "not_runtime_of"),
    *("no_change", "tests_first", "plan_first", "hold", "approval"),
}
_TOML_LINE = re.compile(r"""\s*(\[\[?\s*\w+\s*\]\]?\s*(#.*)?$|[\w-]+\s*=\s*(["'\[{]|\d+\s*$|true|false))""")
_TASK_HEADER = re.compile(r"^\s*\[\[\s*tasks?\s*\]\]", re.MULTILINE)
_FENCE = re.compile(r"\s*(```|~~~)")


def has_tasks(text: str) -> bool:
    return bool(_TASK_HEADER.search(text))


def _toml_in(answer: str) -> str:
    """The answer without the fence or the prose around its TOML. Each line keeps its number.

    The parser finds the end, so a fence within a task's text ends nothing. What follows the end is dropped only if it
    cannot be more of the plan, or a slip in the middle would lose the later tasks in silence.
    """
    lines = answer.replace("\r\n", "\n").split("\n")
    start = next((number for number, line in enumerate(lines) if _TOML_LINE.match(line)), len(lines))
    lines[:start] = [""] * start
    try:
        tomllib.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        if found := re.search(r"\(at line (\d+),", str(error)):
            end = int(found[1]) - 1
            is_set_apart = _FENCE.match(lines[end]) or not lines[end - 1].strip()
            if is_set_apart and not any(map(_TOML_LINE.match, lines[end:])):
                del lines[end:]
            elif _FENCE.match(lines[end]):
                message = f"{_NAME}:{end + 1}: a code fence ends the plan here, and more TOML follows."
                raise Refused("bad_plan", message, "Hand in the whole plan once, as one block.") from None
    return "\n".join(lines)


def _keys_used(document: dict[str, Any]) -> Iterator[str]:
    """`document` has passed the reader, so it has the shape of a plan."""
    top = own.normalise_keys(document, own.TOP_KEYS, _NAME)
    for table in (top.pop("defaults", {}), *top.pop("task", [])):
        yield from own.normalise_keys(table, own.TASK_KEYS, _NAME)
    yield from top


def _no_other_repo(typed: str, folder: Path) -> NamedRepo:
    raise AssertionError("`repo` is not among the keys for a run.")


def draft_of(answer: str, given: PlanningInput, tag: str, project: Project, tree: Tree) -> Draft:
    """Refuses all that an import would. Of the board, the plan can name only the document's tasks that have begun."""
    text = _toml_in(answer)
    document = own.parse_toml(text, _NAME)
    listing = own.read_tables(document, text, _NAME)
    if key := next((key for key in _keys_used(document) if key not in _KEYS_FOR_A_RUN), None):
        message = f"{_NAME}: {quote_input(key)} is for a person to set, and cannot stand in a worker's plan."
        raise Refused("bad_plan", message, "Leave it out.")
    count = sum(item.state == "open" for item in listing.items)
    if not any(item.state == "open" and not item.container for item in listing.items):
        raise Refused("no_tasks", "The plan has no tasks.", "Start each with a line `[[task]]`.")
    if count > limits.PLAN_PAGE_TASKS_MAX:
        message = f"The plan has {count:,} tasks, and a worker's may have {limits.PLAN_PAGE_TASKS_MAX}."
        raise Refused("too_large", message, "Make fewer and larger tasks.")
    listing.tag = tag
    listing.replaces = list(dict.fromkeys(origin_of(task.source) for task in given.earlier))
    begun = {task.id for task in given.earlier if task.started}
    plan_file = PlanFile(listing, from_origin(given.origin))
    return Draft([plan_file], project, tree, {}, begun.__contains__, _no_other_repo)
