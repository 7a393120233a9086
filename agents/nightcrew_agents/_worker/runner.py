"""One run of the vendor's CLI, with checkpoints while it lasts."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from nightcrew._protocol import work
from nightcrew._protocol.times import roughly
from nightcrew_agents._children import run_child
from nightcrew_agents._git.bases import Base
from nightcrew_agents._git.program import GitFailed
from nightcrew_agents._runtimes.headless.base import HANDOUTS, Headless, Outcome, RunSpec
from nightcrew_agents._worker.casting import Casting
from nightcrew_agents._worker.claim import Claim
from nightcrew_agents._worker.prompt import task_json, write_prompt
from nightcrew_agents._worker.reports import hand_over, tasks_before
from nightcrew_agents._worker.worktree import Worktree


async def _spec(
    claim: Claim, worktree: Worktree, base: Base, casting: Casting, scratch: Path, feedback: str
) -> RunSpec:
    post, task, gates = claim.post, claim.task, base.gates
    before = await tasks_before(post, task)
    reports = await asyncio.to_thread(hand_over, before, scratch / HANDOUTS)
    checks = [*gates.when("teammate_idle"), *gates.when("task_completed", task.gates)]
    part, resumed = await asyncio.to_thread(casting.hand_over, scratch / HANDOUTS, task), await worktree.has_work()
    prompt = write_prompt(post.name, post.team, task, reports, checks, resumed=resumed, feedback=feedback, casting=part)
    commands = tuple(gate.command for gate in (gates.setup, *gates.by_name.values()) if gate)
    given = task_json(task, before, feedback)
    spec = RunSpec(post.home, worktree.path, scratch, claim.site.env(task), prompt, given, commands, task.awaits_plan)
    return spec._replace(role=casting.role, model=casting.model)


async def _every(seconds: float, ended: asyncio.Event, save: Callable[[], Awaitable[None]]) -> None:
    while not ended.is_set():
        try:
            await asyncio.wait_for(ended.wait(), seconds)
        except TimeoutError:
            with contextlib.suppress(GitFailed, OSError):  # Files are changing under it. There is always a next one.
                await save()


async def run_once(
    claim: Claim,
    runtime: Headless,
    worktree: Worktree,
    base: Base,
    casting: Casting,
    feedback: str,
    save: Callable[[], Awaitable[None]],
) -> Outcome:
    """A run that stalls or times out has failed. For one that is interrupted, look at the claim."""
    options, over, ended_now = claim.site.options, asyncio.Event(), asyncio.Event()
    with tempfile.TemporaryDirectory(prefix="run-", dir=worktree.folder, ignore_cleanup_errors=True) as scratch:
        spec = await _spec(claim, worktree, base, casting, Path(scratch), feedback)
        launch, reader = await asyncio.to_thread(runtime.launch, spec), runtime.reader(spec)

        def follow(line: str) -> None:
            claim.post.progressed()
            if (shown := reader.feed(line)) is not None:
                claim.transcript.write(shown)
            if reader.hopeless:
                over.set()

        interrupting = asyncio.create_task(claim.interrupted.wait())
        interrupting.add_done_callback(lambda _: over.set())
        saving, began = asyncio.create_task(_every(options.checkpoint_every_s, ended_now, save)), time.monotonic()
        try:
            ended = await run_child(
                launch.argv,
                cwd=worktree.path,
                env=launch.env,
                stdin=launch.stdin,
                on_stdout=follow,
                on_stderr=claim.transcript.write,
                timeout_s=options.timeout_s,
                stall_s=options.stall_s,
                stop=over,
                keep_open=[worktree.lock],
            )
        finally:
            ended_now.set()
            interrupting.cancel()
            await saving
        outcome = reader.outcome(ended.status, ended.tail)
    how = outcome.kind if reader.hopeless else ended.cut_short or outcome.kind
    if how == "timed_out":
        outcome = outcome._replace(kind="failed", text=f"The run timed out after {roughly(options.timeout_s * 1000)}.")
    elif how == "stalled":
        outcome = outcome._replace(
            kind="failed", text=f"The run stalled, with no output for {roughly(options.stall_s * 1000)}."
        )
    claim.runs.append(
        work.RecordRun(claim.id, how, int((time.monotonic() - began) * 1000), outcome.tokens, outcome.usd)
    )
    return outcome
