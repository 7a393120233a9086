"""One claim on a planning task: a worktree with no set-up, a read-only run, and the checks of an import on its plan."""

import asyncio
import contextlib
import dataclasses
import functools
import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nightcrew._host.project import Project
from nightcrew._protocol import views
from nightcrew._protocol.plans import Planned
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.task_definition import TaskDefinition
from nightcrew._protocol.workers import planning, work
from nightcrew._transport.cancellation import stop
from nightcrew_agents._actions.plans.basing import on_base
from nightcrew_agents._execution.gates import Gates
from nightcrew_agents._execution.processes import Watched
from nightcrew_agents._git.landed.bases import Base
from nightcrew_agents._git.running.output import split_nul
from nightcrew_agents._plans import from_a_run
from nightcrew_agents._plans.draft import Draft
from nightcrew_agents._plans.tree import Tree
from nightcrew_agents._plans.writing import as_toml, for_approval
from nightcrew_agents._runtimes.unattended.runner import HANDOUTS, Outcome, Runner, RunSpec
from nightcrew_agents._text.authorship import others_reason
from nightcrew_agents._text.safe import counted
from nightcrew_agents._worker.claim import Claim, Failed, Released
from nightcrew_agents._worker.jobs.job import JobResult
from nightcrew_agents._worker.jobs.obstacles import Obstacle, classify_obstacle, setup_fault
from nightcrew_agents._worker.jobs.prerequisites import require_profile
from nightcrew_agents._worker.runs.judging import require_a_finished_run
from nightcrew_agents._worker.runs.planning_prompt import write_planning_prompt
from nightcrew_agents._worker.runs.prompt import task_json
from nightcrew_agents._worker.runs.run_once import drop_hub_messages, run_once
from nightcrew_agents._worker.runs.run_profile import RunProfile, choose_profile
from nightcrew_agents._worker.runs.run_spec import plain_spec
from nightcrew_agents._worktrees.journal import Journal
from nightcrew_agents._worktrees.warm import WarmWorktree
from nightcrew_agents._worktrees.worktree import Worktree

_RUNS_MAX = 2  # in one claim, so that one wrong plan costs no attempt
# These refusals are about the plan. Any other is about the claim, git or the machine.
_PLANS_FAULTS = (
    *("bad_plan", "no_tasks", "cycle", "unknown_task", "invalid_pattern", "outside_repo", "too_large"),
    *("bad_usage", "bad_text", "invalid_name", "unknown_gate", "gate_failed", "bad_config"),
)


class PlanningJob:
    """Nothing that the run leaves in its worktree is saved, or read."""

    def __init__(self, claim: Claim, runner: Runner) -> None:
        self._claim, self._runner, self._client = claim, runner, claim.client
        self._repository = claim.workspace.repository
        self._checker = dataclasses.replace(claim.workspace.checker(claim.task), on_line=claim.transcript.write)
        self._last_run: Outcome | None = None

    async def run(self) -> JobResult:
        claim = self._claim
        watching = asyncio.create_task(claim.watch())
        try:
            await self._plan()
            return JobResult("released", self._last_run)
        except (Released, Failed, Refused, OSError) as error:
            return await self._give_up(await classify_obstacle(claim, error))
        finally:
            await stop(watching)
            claim.transcript.close()

    async def _plan(self) -> None:
        claim = self._claim
        base = await claim.workspace.read_base(claim.task.base)
        fault = others_reason(claim.task) if claim.task.attempts else ""
        for _ in range(_RUNS_MAX):
            given = await self._client.call(planning.ReadPlanning(claim.id))
            last_words = await self._run_agent(base, given, fault)
            try:
                answer = await self._answer(given, last_words)
                return await self._check_and_propose(base, given, answer)
            except Refused as refusal:
                if refusal.code not in _PLANS_FAULTS:
                    raise
                fault = f"The plan was refused. {refusal.message}\n{refusal.hint}"
                claim.log(fault)
        raise Failed(fault)

    async def _open_worktree(self, base: Base, config: Gates) -> WarmWorktree:
        journal = Journal(
            clone=str(self._repository.root), owner=Watched.of(os.getpid()), start=base.start, head=base.start
        )
        checker = self._checker if config.setup else dataclasses.replace(self._checker, copy=())
        return await checker.open_worktree(journal, config)

    async def _run_agent(self, base: Base, given: planning.PlanningInput, fault: str) -> str:
        """Gives the run's last words, or the summary that it gave with `done` if the plan is in that."""
        claim = self._claim
        old_summary = claim.task.summary
        worktree = await self._open_worktree(base, base.gates._replace(setup=None, copy=()))
        claim.log(f"planning in {worktree.path}")
        try:
            profile = await require_profile(claim, worktree, base)
            await drop_hub_messages(self._client)
            make_spec = functools.partial(self._spec, worktree, base, profile, given, fault)
            outcome = await run_once(claim, self._runner, self._checker.sandbox, worktree, base, make_spec)
            self._last_run = outcome
        finally:
            await worktree.remove()
        await claim.report_runs()
        summary = (await require_a_finished_run(claim, outcome)).summary
        return summary if summary != old_summary and from_a_run.has_tasks(summary) else outcome.text

    async def _spec(
        self,
        worktree: Worktree,
        base: Base,
        profile: RunProfile,
        given: planning.PlanningInput,
        fault: str,
        scratch: Path,
    ) -> RunSpec:
        client, task, handouts = self._client, self._claim.task, scratch / HANDOUTS
        gates = [*base.gates.when("teammate_idle"), *base.gates.when("task_completed")]
        in_use = {name for names in base.gates.on.values() for name in names}
        prompt = await asyncio.to_thread(
            write_planning_prompt,
            client.name,
            client.team,
            task,
            given,
            handouts,
            gates=gates,
            other_gates=[gate for gate in base.gates.by_name.values() if gate.name not in in_use],
            fault=fault,
            profile=await asyncio.to_thread(profile.for_prompt, handouts, task),
        )
        fields = msgspec.json.decode(task_json(task, [], fault)) | {"document": given.document, "draft": given.draft}
        return dataclasses.replace(
            plain_spec(self._claim, worktree, scratch, prompt),
            task_json=msgspec.json.encode(fields) + b"\n",
            read_only=True,
            role=profile.role,
            model=profile.model,
        )

    async def _answer(self, before: planning.PlanningInput, last_words: str) -> str:
        """What the run proposed, or else its last words. The hub keeps either, for whichever run comes next."""
        claim = self._claim
        after = await self._client.call(planning.ReadPlanning(claim.id))
        if after.drafts > before.drafts:
            return after.draft
        if not last_words.strip():
            raise Refused("no_tasks", "The run handed in no plan.", "Hand in the whole TOML.")
        await self._client.call(work.ProposePlan(claim.id, last_words, claim.epoch))
        return last_words

    async def _check_and_propose(self, base: Base, given: planning.PlanningInput, answer: str) -> None:
        claim, repository = self._claim, self._repository
        files = split_nul(await repository.git("ls-tree", "-rz", "--name-only", base.start))
        project = Project(repository.root, self._client.team, repository.id)
        tag = planning.proposal_tag(claim.id, claim.epoch)
        tree = await asyncio.to_thread(Tree, files, str(repository.root))
        draft = await asyncio.to_thread(from_a_run.draft_of, answer, given, tag, project, tree)
        draft.tasks = on_base(draft.tasks, claim.task.base)
        with draft.locating_refusals():
            await self._check_names(base, draft)
            await claim.unless_interrupted(self._run_gates_on_new_tasks(base, draft))
            shown, toml = await asyncio.to_thread(for_approval, draft), await asyncio.to_thread(as_toml, draft)
            await self._client.call(planning.ProposeTasks(claim.id, tuple(draft.tasks), shown, toml, claim.epoch))
        claim.log(f"proposed {counted(len(draft.tasks), 'task')}, for a person to approve")

    async def _check_names(self, base: Base, draft: Draft) -> None:
        """Gates and roles are looked for where a run of the task would look for them."""
        claim = self._claim
        for task in draft.tasks:
            try:
                base.gates.named(task.gates)
                if task.role:
                    with_role = replace(claim.task, role=task.role, skill=None)
                    await choose_profile(claim.workspace, base, with_role, self._repository.root)
            except Refused as refusal:
                if refusal.code not in _PLANS_FAULTS:
                    raise
                raise Refused(refusal.code, refusal.message, "Name one that exists, or none.", key=task.key) from None

    async def _run_gates_on_new_tasks(self, base: Base, draft: Draft) -> None:
        """The repository's `task_created` gates, in a worktree that the run has not touched."""
        gates = base.gates.when("task_created")
        if not gates:
            return
        worktree = await self._open_worktree(base, base.gates)
        try:
            try:
                await self._checker.set_up(worktree, base.gates, None)
            except Refused as refusal:
                raise setup_fault(refusal) from None
            for task in (task for task in draft.tasks if task.is_work):
                try:
                    await self._checker.run_in(worktree, base.gates, gates, _as_a_task(task, self._claim.task))
                except Refused as refusal:
                    refusal.details["key"] = task.key
                    raise
        finally:
            await worktree.remove()

    async def _give_up(self, obstacle: Obstacle) -> JobResult:
        claim = self._claim
        await claim.report_runs()
        with contextlib.suppress(Refused):  # The claim is lost.
            if isinstance(obstacle, Failed):
                await claim.fail(str(obstacle))
                return JobResult("failed", self._last_run)
            await claim.release(obstacle.reason if isinstance(obstacle, Released) else obstacle.message)
        return JobResult("released", self._last_run, obstacle if isinstance(obstacle, Refused) else None)


def _as_a_task(planned: Planned, planning_task: views.Task) -> views.Task:
    """For a gate's stdin."""
    shared = set(TaskDefinition.__struct_fields__) & set(views.Task.__struct_fields__)
    return replace(planning_task, **{field: getattr(planned, field) for field in shared})
