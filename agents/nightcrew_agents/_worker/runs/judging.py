"""Whether a run has finished its task. If not, these functions raise `Released` or `Failed`."""

from nightcrew._protocol import commands as c, limits, views
from nightcrew._protocol.wire import Actor
from nightcrew._protocol.workers import work
from nightcrew_agents._runtimes.unattended.runner import Outcome
from nightcrew_agents._text.for_models import size
from nightcrew_agents._text.safe import cut_middle, several
from nightcrew_agents._worker.claim import Claim, Failed, Released
from nightcrew_agents._worker.runs.run_profile import RunProfile
from nightcrew_agents._worktrees.worktree import Worktree


async def require_a_finished_run(claim: Claim, outcome: Outcome) -> views.Task:
    """Gives the task as the run has left it."""
    await claim.interrupt_if_hub_says_so()
    if claim.interrupted.is_set():
        raise Released(claim.why_interrupted)
    if outcome.excuse:
        raise Released(outcome.excuse)
    task = await claim.refresh()
    if task.holds:
        raise Released(f"{work.ON_HOLD} ({task.holds[0].kind})")
    if task.gave_up:
        raise Failed(f"The run gave up: {task.summary}")
    if outcome.kind == "failed":
        raise Failed(outcome.text or "The run failed.")
    return task


async def judge_run(claim: Claim, outcome: Outcome) -> None:
    task = await require_a_finished_run(claim, outcome)
    summary = cut_to_fit_summary(task.summary or outcome.text)
    if task.awaits_plan:
        if not summary:
            raise Failed("The run was to propose a plan, and gave none.")
        await claim.client.call(work.ProposePlan(claim.id, summary, claim.epoch))
        raise Released(work.PLAN_WAITS)
    if summary and not task.summary:  # The run gave the hub no summary, so send its last words in its name.
        as_run = Actor(claim.client.name, claim.client.actor.incarnation, attached=True)
        claim.task = await claim.client.call(c.CompleteTask(claim.id, summary, claim.epoch), as_run)


def fail_if_a_change_was_due(task: views.Task, worktree: Worktree, profile: RunProfile) -> None:
    """For a task whose run changed nothing."""
    if task.no_change or task.children or profile.needs_no_change:
        return
    reason = work.CHANGED_NOTHING
    if worktree.journal.kept_local:
        reason += f" These stay local and do not count: {several(worktree.journal.kept_local)}."
    if task.summary:
        reason += f" It said: {task.summary}"
    raise Failed(reason)


def cut_to_fit_summary(text: str) -> str:
    """A run's last words, cut only if the hub would refuse them."""
    chars_max = limits.NOTE_BYTES_MAX
    bytes_max = limits.NOTE_BYTES_MAX - 2  # The hub counts the quotes of the JSON string too.
    while size(kept := cut_middle(text, chars_max)) > bytes_max:
        chars_max = len(kept) * bytes_max // size(kept)
    return kept
