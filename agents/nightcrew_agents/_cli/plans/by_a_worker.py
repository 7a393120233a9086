"""`nightcrew plan import --by`, and `plan check` given its planning task."""

import os
import re

from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.planning import RequestedPlan
from nightcrew_agents._cli.invocation import Invocation, WriteInvocation
from nightcrew_agents._text.safe import one_line, printable, several


def request(cli: WriteInvocation, paths: list[str], runtime: str, *, hold: bool, base: str | None, again: bool) -> None:
    from nightcrew_agents._actions.plans.by_a_worker import request_plan

    if len(paths) > 1:
        raise Refused("bad_usage", "--by takes one document, folder or goal.", "Put a goal in quotes.")
    requested = request_plan(cli.context, paths[0], runtime, hold=hold, base=base, again=again)
    value = {
        "task": requested.task,
        "added": int(requested.is_new),
        "replaced": requested.replaced,
        "workers": requested.workers,
    }
    cli.out.answer(value, "\n".join([*_what_was_added(requested), *_what_comes_next(requested, runtime)]))


def _what_was_added(requested: RequestedPlan) -> list[str]:
    task = requested.task
    titled = f"{task.id} ({one_line(task.title, 80)})"
    if not requested.is_new:
        return [f"That was asked for already, as {titled}. To plan it afresh, add --force."]
    lines = [f"Added {titled}."]
    if task.body:
        lines.append("No file has that name, so it is taken as a goal.")
    if requested.replaced:
        lines.append(f"It takes the place of {requested.replaced}, which is cancelled.")
    return lines


def _what_comes_next(requested: RequestedPlan, runtime: str) -> list[str]:
    task = requested.task
    if task.status == "completed":
        return [f"Its plan was approved. {task.summary}"]
    deciding = f"read it with `nightcrew task show {task.id}`, and then `task approve` or `task reject` it."
    if any(hold.kind == "plan" for hold in task.holds):
        return [f"Its plan waits for you: {deciding}"]
    if task.holder:
        who = f"{task.holder} is planning it."
    elif requested.workers:
        who = f"A worker will plan it: {several(requested.workers)}."
    else:
        start = "work --runtime exec --command CMD" if runtime == "exec" else "tonight --start"
        who = f"No {runtime} worker is at work here. Start one: nightcrew {start}"
    return [who, f"Nothing is imported until you approve its plan. When that is in your brief, {deciding}"]


def is_a_task(paths: list[str]) -> bool:
    return len(paths) == 1 and bool(re.fullmatch(r"[Tt]\d+", paths[0])) and not os.path.lexists(paths[0])


def show_proposal(cli: Invocation, id: str, out: str | None, *, force: bool) -> None:
    from nightcrew_agents._actions.plans.by_a_worker import read_proposal
    from nightcrew_agents._actions.plans.files import save_toml

    task, toml = read_proposal(cli.context, id)
    text = printable(task.plan)
    if out is not None:
        save_toml(toml, out, force=force)
        text = f"Wrote {out}, and imported nothing. Edit it, and then run `nightcrew plan import {out}`"
        text += "." if task.status in ("completed", "cancelled") else f" and `nightcrew task cancel {task.id}`."
    cli.out.answer({"task": task, "toml": toml, "out": out}, text)
