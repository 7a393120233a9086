"""Checking and importing plans that are in files."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from nightcrew._host.project import FILE_NAME, Project, checkout_top
from nightcrew._protocol import commands as c, limits, plans, views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._actions.plans import gating
from nightcrew_agents._actions.plans.basing import base_warnings, on_base
from nightcrew_agents._actions.plans.old_hubs import drop_marks_unknown_to_hub
from nightcrew_agents._actions.plans.other_repos import by_checkout, refuse_if_imported_elsewhere
from nightcrew_agents._actions.plans.sending import stage
from nightcrew_agents._actions.tasks.repositories import find_repo
from nightcrew_agents._hub_client.interface import HubClient
from nightcrew_agents._plans.draft import Draft
from nightcrew_agents._plans.links import PlanFile
from nightcrew_agents._plans.origins import plan_path, read_plans
from nightcrew_agents._plans.tree import plan_root, read_tree, uncommitted
from nightcrew_agents._roles.advice import plan_warnings

_IDS_PER_QUERY = 1000


class ImportResult(NamedTuple):
    draft: Draft
    counts: plans.Imported
    ids: dict[str, str]  # on the board, by key
    new_ids: list[str]
    tasks: dict[str, views.Task]  # by key; empty without `fetch_tasks`
    uncommitted: list[str]  # Markdown plans that workers cannot read, since git lacks them


def check_files(
    context: ActionContext, paths: Sequence[str], *, base: str | None = None, tag: str | None = None
) -> Draft:
    """Draft the plans, and import nothing. This needs no hub, though with one it checks all that an import would."""
    plan_files = read_plans(paths, plan_root(context.project, context.cwd), context.tz, tag)
    board, warnings = None, []
    try:
        board = _imported_tasks(context)
    except (Unreachable, Refused) as error:
        warnings.append(f"{error.message} So the plan was not compared with the board.")
    draft = _draft(context, plan_files, board, base, infer_files=True)
    draft.warnings += warnings
    if board is not None:
        refuse_if_imported_elsewhere(context, draft)
    if context.project or draft.names_every_repo:
        with draft.locating_refusals():
            for there, tasks in by_checkout(context, draft, draft.tasks):
                gating.check_names(there, tasks)
            if board is not None:
                stage(context.client, context.repo, draft.to_send(), check_only=True, typed_repos=draft.typed_repos)
    return draft


def import_files(
    context: ActionContext,
    paths: Sequence[str],
    *,
    hold: bool = False,
    base: str | None = None,
    fetch_tasks: bool = False,
    tag: str | None = None,
) -> ImportResult:
    """Put the plans' tasks on the board, all or none. If a reader has doubts, the new tasks are held."""
    project = context.project
    plan_files = read_plans(paths, plan_root(context.project, context.cwd), context.tz, tag)
    if project is None and checkout_top(context.cwd):
        message = f"This repository has no {FILE_NAME}, so its files cannot be leased."
        raise Refused("outside_repo", message, "Run `nightcrew init`, and import again. Nothing was imported.")
    draft = _draft(context, plan_files, _imported_tasks(context), base, infer_files=project is not None)
    refuse_if_imported_elsewhere(context, draft)
    if project is None and not draft.names_every_repo:
        draft.warnings.append("This is no repository, so no files were inferred, and nothing keeps the tasks apart.")
    counts = _send(context, draft, hold=hold or bool(draft.doubts))
    try:
        board = _imported_tasks(context)
        ids = {node.key: board[node.key].id for node in draft.nodes if node.key in board}
        tasks = _fetch_tasks(context.client, ids) if fetch_tasks else {}
    except Unreachable as outage:
        hint = "Nothing is lost, and importing it again adds nothing twice."
        raise Unreachable(f"The hub took the whole plan. {outage.message}", hint, may_have_happened=True) from None
    new_ids = [ids[task.key] for task in draft.new_tasks()]
    markdown = [plan_file.path for plan_file in plan_files if plan_file.path.endswith(".md")]
    unreadable = uncommitted(project.root, markdown) if project and new_ids else []
    return ImportResult(draft, counts, ids, new_ids, tasks, unreadable)


def write_toml(draft: Draft, out: str, *, force: bool, inputs: Sequence[str]) -> None:
    """Save the draft for a person to edit. `inputs` are the paths that it was read from, which are never replaced."""
    from nightcrew_agents._plans.writing import as_toml  # tomlkit is slow to import.

    save_toml(as_toml(draft), out, force=force, inputs=inputs)


def save_toml(text: str, out: str, *, force: bool, inputs: Sequence[str] = ()) -> None:
    path, data = Path(out), text.encode()
    if path.suffix.lower() != ".toml" or plan_path(out) in map(plan_path, inputs):
        raise Refused("bad_usage", f"{out} cannot take the plan.", "Give --out a new file whose name ends in .toml.")
    try:
        if not force and path.exists() and path.read_bytes() not in (b"", data):
            raise Refused("file_exists", f"{out} exists, and may hold edits.", "Name another file, or add --force.")
        path.write_bytes(data)
    except OSError as error:
        raise Refused("bad_usage", f"{out} cannot be written: {error.strerror}.", "Name another file.") from None


def _imported_tasks(context: ActionContext) -> dict[str, plans.Sourced]:
    return {task.source: task for task in context.client.read_all(plans.ListSourced(context.repo))}


def _draft(
    context: ActionContext,
    plan_files: Sequence[PlanFile],
    board: Mapping[str, plans.Sourced] | None,
    base: str | None,
    *,
    infer_files: bool,
) -> Draft:
    """`board` is None if the hub could not be asked."""

    @cache
    def has_task(reference: str) -> bool:
        if board is None:
            return True  # With no hub to ask, a reference gets the benefit of the doubt.
        if "#" in reference:
            return False  # `board` has every key that exists.
        try:
            return bool(context.client.call(c.ShowTask(reference)))
        except Refused:
            return False

    root = plan_root(context.project, context.cwd)
    project = context.project or Project(root, context.client.team, "")
    tree = read_tree(root) if infer_files else None
    draft = Draft(plan_files, project, tree, board or {}, has_task, partial(find_repo, context))
    draft.tasks = on_base(draft.tasks, base)
    if board is not None:
        drop_marks_unknown_to_hub(context, draft)
    if context.project:
        draft.warnings += base_warnings(draft.tasks, root, again="import the plan again")
    for there, tasks in by_checkout(context, draft, draft.tasks):
        draft.warnings += plan_warnings(tasks, plan_root(there.project, there.cwd))
    return draft


def _send(context: ActionContext, draft: Draft, *, hold: bool) -> plans.Imported:
    client, planned = context.client, draft.to_send()
    if not planned:
        return plans.Imported()
    request_id = context.request_id or os.urandom(12).hex()
    on_page = _every_tenth(len(planned), context.report)
    try:
        with draft.locating_refusals():
            for there, tasks in by_checkout(context, draft, draft.tasks):
                gating.check_names(there, tasks)
            for there, tasks in by_checkout(context, draft, draft.new_tasks()):
                gating.before_adding(there, tasks)
            plan_id = stage(
                client, context.repo, planned, typed_repos=draft.typed_repos, request_id=request_id, on_page=on_page
            )
            command = plans.ImportPlan(plan_id, len(planned), plans.HELD if hold else None)
            counts = client.call(command, request_id=request_id)
    except Unreachable as outage:
        outage.request_id = request_id  # A retry needs the id of the whole import, and not that of one page.
        raise
    if len(planned) > limits.PLAN_PAGE_TASKS_MAX:
        context.report("The hub has accepted the plan, and is putting it on the board.")
    return counts


def _every_tenth(total: int, report: Callable[[str], None]) -> Callable[[int], None]:
    """A callback for `stage` that reports each tenth of a long plan."""
    step = max(total // 10, limits.PLAN_PAGE_TASKS_MAX)
    reported = 0

    def on_page(sent: int) -> None:
        nonlocal reported
        if total > step and (sent >= reported + step or sent == total):
            reported = sent
            report(f"Sent {sent:,} of {total:,} tasks.")

    return on_page


def _fetch_tasks(client: HubClient, ids: Mapping[str, str]) -> dict[str, views.Task]:
    wanted = tuple(ids.values())
    by_id: dict[str, views.Task] = {}
    for start in range(0, len(wanted), _IDS_PER_QUERY):
        by_id |= {task.id: task for task in client.read_all(c.ListTasks(ids=wanted[start : start + _IDS_PER_QUERY]))}
    return {key: by_id[id] for key, id in ids.items()}
