"""Having a worker read a document, or a goal, into a plan for a person to approve."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from nightcrew._host.project import FILE_NAME
from nightcrew._protocol import commands as c, limits, views
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import planning
from nightcrew_agents._actions.checkout.warnings import feature_branch_warning
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._plans.formats.base import Input
from nightcrew_agents._plans.naming import as_origin, name_of
from nightcrew_agents._plans.origins import plan_path
from nightcrew_agents._runtimes import runtime_named
from nightcrew_agents._text.for_models import size
from nightcrew_agents._text.safe import one_line

_DOCUMENT_SUFFIX = re.compile(r"\.(md|markdown|mdx|txt|rst|adoc|org|html?|pdf|docx?|jsonl?|ya?ml|toml|csv)$", re.I)
_WORDS_IN_A_FILE_NAME_MAX = 3


class _Subject(NamedTuple):
    """What is to be planned."""

    origin: str
    title: str
    goal: str = ""
    document: str = ""


class Proposal(NamedTuple):
    task: views.Task
    toml: str


def request_plan(
    context: ActionContext, typed: str, runtime: str, *, hold: bool, base: str | None, again: bool
) -> planning.RequestedPlan:
    """`typed` is the path of a file or a folder, or else a goal."""
    project = context.project
    if project is None:
        message = f"A worker plans in a repository that has a {FILE_NAME}, and there is none here."
        raise Refused("outside_repo", message, "Run this in the repository, after `nightcrew init`.")
    subject = _document(typed, project.root) if os.path.lexists(typed) else _goal(typed)
    _check_runtime(context, runtime)
    command = planning.RequestPlan(
        project.repo, runtime=runtime, base=base, hold=hold, again=again, **subject._asdict()
    )
    try:
        requested = context.write(command)
    except Refused as refusal:
        if refusal.code == "unsupported":
            refusal.message = "The hub is too old to have a worker plan, so nothing was added."
        raise
    is_on_default_base = requested.is_new and base is None
    if is_on_default_base and (warning := feature_branch_warning(project.root, again="run this again")):
        context.warn(warning)
    return requested


def _document(typed: str, root: Path) -> _Subject:
    path = plan_path(typed)
    name = name_of(path, root)
    given = Path(os.path.realpath(typed))
    text = _text_of_folder(given, path, root) if given.is_dir() else Input(path, name).text
    if not text.strip():
        raise Refused("no_tasks", f"{name} is empty.", "Write in it what is to be done, or give a goal in quotes.")
    if size(text) > limits.BODY_BYTES_MAX:
        message = f"{typed} has over {limits.BODY_BYTES_MAX // limits.KB} KB, which is too much to travel with a task."
        hint = f'Split it. Or commit and push it, and give a goal that names it: "Build what {name} describes".'
        raise Refused("too_large", message, hint)
    return _Subject(as_origin(name), f"Plan {one_line(name, 200)}", document=text)


def _text_of_folder(folder: Path, plan: Path, root: Path) -> str:
    """Its Markdown files, after the `plan` that it stands for. Reading stops once there is too much."""

    def is_wanted(path: Path) -> bool:
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        return path.is_file() and not (is_hidden or path.is_symlink())

    files = [plan] if plan.is_file() else []
    files += [path for path in sorted(folder.rglob("*.md")) if path != plan and is_wanted(path)]
    if not files:
        raise Refused("no_tasks", f"{name_of(folder, root)} has no Markdown files.", "Name the file to plan.")
    text = ""
    for path in files:
        name = name_of(path, root)
        text += f"=== {name} ===\n\n{Input(path, name).text.strip()}\n\n"
        if size(text) > limits.BODY_BYTES_MAX:
            break
    return text


def _may_be_a_path(typed: str) -> bool:
    """A goal is a phrase. In a script that has no spaces between its words, a phrase is not ASCII."""
    words = typed.split()
    is_about_a_file = os.path.lexists(words[-1]) and "/" not in words[0]  # as in "Update README.md"
    if len(words) > 1 and (typed.endswith(".") or is_about_a_file):
        return False
    starts_with_a_folder, has_a_suffix = "/" in words[0], bool(_DOCUMENT_SUFFIX.search(typed))
    if len(words) > _WORDS_IN_A_FILE_NAME_MAX:
        return starts_with_a_folder and has_a_suffix
    return starts_with_a_folder or has_a_suffix or (len(words) == 1 and typed.isascii())


def _goal(typed: str) -> _Subject:
    goal = typed.strip()
    if not goal or _may_be_a_path(goal):
        hint = 'Check the path. If you meant a goal, make it a sentence that ends with a full stop: "Write NOTES.md."'
        raise Refused("bad_plan", f"There is no file {quote_input(typed)}.", hint)
    origin = f"goal-{hashlib.sha256(os.fsencode(goal)).hexdigest()[:8]}"
    return _Subject(origin, f"Plan: {one_line(goal, 200)}", goal=goal)


def _check_runtime(context: ActionContext, runtime: str) -> None:
    """An agent that a user has added may be known only on its worker's machine."""
    try:
        runtime_named(runtime)
    except Refused:
        if not any(agent.worker and agent.runtime == runtime for agent in context.client.read_all(c.ListAgents())):
            raise


def read_proposal(context: ActionContext, id: str) -> Proposal:
    """The plan that a planning task last proposed."""
    toml = context.client.call(planning.ReadPlanning(id)).toml
    task = context.client.call(c.ShowTask(id))
    if not toml:
        hint = f"`nightcrew task show {task.id}` says how far it has got."
        raise Refused("wrong_status", f"{task.id} has proposed no plan yet.", hint)
    return Proposal(task, toml)
