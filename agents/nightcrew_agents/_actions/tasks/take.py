"""`task take`: stop a task's worker, and open its work in a worktree here."""

import asyncio
import time
from pathlib import Path

from nightcrew._host.home import private_folder
from nightcrew._protocol import commands as c, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import work
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.clone.worktrees import add_worktree
from nightcrew_agents._git.landed.bases import read_base
from nightcrew_agents._git.tasks.branches import check_repository, latest_checkpoint, task_branch_tips
from nightcrew_agents._git.tasks.checkout import set_task_ref
from nightcrew_agents._git.tasks.conflicts import NOTE, marked_files, noted_files
from nightcrew_agents._git.tasks.resuming import work_so_far
from nightcrew_agents._git.tasks.waiting_tests import start_with_tests
from nightcrew_agents._git.tasks.work import Work
from nightcrew_agents._text.safe import several

_POLL_MS = 500


def take_task(
    context: ActionContext, id: str, *, into: Path | None, force: bool, wait_ms: int
) -> tuple[views.Task, Path]:
    """The task, which the caller now holds, and the worktree that has its work."""
    client = context.client
    repository = asyncio.run(Repository.open(context.cwd))
    task = client.call(c.ShowTask(id))
    check_repository(repository, task)
    if into and into.exists() and (not into.is_dir() or any(into.iterdir())):
        raise Refused("bad_usage", f"{into} is already there.", "Give --into a new folder.")
    # This fails if the remote is out of reach, and does so before any worker has been stopped in vain.
    asyncio.run(task_branch_tips(repository, client.team, task))
    task = _claim(context, work.TakeTask(task.id, repository.id, force=force), wait_ms)
    folder = into or client.home.root / "taken" / client.team / f"{task.id}-{task.uid[:8]}-e{task.epoch}"
    if not into:
        if folder.exists():
            return task, folder
        private_folder(folder.parent)
    try:
        asyncio.run(_open_worktree(context, repository, task, folder))
    except Refused as refusal:
        hint = f"You hold {task.id}. Mend that and take it again, or `task release {task.id}`."
        raise Refused(refusal.code, refusal.message, hint) from None
    return task, folder


def _claim(context: ActionContext, command: work.TakeTask, wait_ms: int) -> views.Task:
    """Send the command again and again, until the task's worker has let go."""
    caller = context.client.call(c.Heartbeat()).name
    deadline = time.monotonic() + wait_ms / 1000
    has_reported = False
    while (task := context.client.call(command)).holder != caller:
        if task.holder and not has_reported:
            context.report(f"Waiting for {task.holder} to stop and save its work.")
            has_reported = True
        if task.holder and time.monotonic() > deadline:
            hint = f"Try again, or go on from its last checkpoint with --force. `task unhold {task.id}` calls this off."
            raise Refused("task_held", f"{task.holder} has not let go of {task.id} yet.", hint, holder=task.holder)
        context.client.await_change(_POLL_MS)
    return task


async def _open_worktree(context: ActionContext, repository: Repository, task: views.Task, folder: Path) -> None:
    """HEAD is where the work started, and the work is staged on top of that commit."""
    team, report = context.client.team, context.report
    base = await read_base(repository, team, task.base or await repository.default_branch())
    saved = await latest_checkpoint(repository, team, task)
    so_far = await work_so_far(repository, task, base, saved) or Work(base.start, base.start)
    if task.waiting_tests and not saved:
        start = await start_with_tests(repository, base.start, task.waiting_tests)
        so_far = Work(start, start)
    logged = task.checkpoint
    if logged and not await repository.has(logged.commit):
        report(f"Its latest work is only on {logged.host}, so this opens {'earlier work' if saved else base.name}.")
    if logged and logged.kept_local:
        report(f"These files stayed on {logged.host}: {several(logged.kept_local)}.")
    await add_worktree(repository, folder, so_far.start, "--detach", files=so_far.head)
    await set_task_ref(folder, task, "work", so_far.head)
    await set_task_ref(folder, task, "start", so_far.start)
    if marked := await marked_files(repository, *so_far):
        report(f"There are conflict markers to resolve in {several(marked)}.")
    if noted := await noted_files(repository, so_far.head):
        report(f"There are conflicts without markers in {several(noted)}. {NOTE} says how to resolve them.")
