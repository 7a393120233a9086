"""What comes before the queue under a [review] table. `_core/approvals/submitting.py` says what the hub makes of it."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from nightcrew._protocol import views
from nightcrew._protocol.flags import FlagKind, flags_in
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.submissions import DeclarePolicy, ReviewPolicy, SubmitWork
from nightcrew_agents._git.landed.bases import Base, claim_branch
from nightcrew_agents._git.tasks.changes import diff
from nightcrew_agents._git.tasks.covers import holds_ci, push_work
from nightcrew_agents._git.tasks.flags import flags
from nightcrew_agents._git.tasks.repairs import conflicted_merge_in
from nightcrew_agents._git.tasks.work import Work
from nightcrew_agents._landing.candidates import recorded_paths
from nightcrew_agents._landing.evidence import gather_evidence
from nightcrew_agents._landing.gatekeeper import Gatekeeper
from nightcrew_agents._landing.refusals import LeftWaiting
from nightcrew_agents._landing.requester import Requester
from nightcrew_agents._secrets.search import SecretSearch

_RAISED_BY_THE_HUB = (FlagKind.UNTOUCHED, FlagKind.UNDECLARED, FlagKind.UNCHECKED)  # from a task's declared files


async def declare_policy(
    call: Callable[[DeclarePolicy], Awaitable[None]], repo: str, named_base: str | None, base: Base
) -> None:
    """Tell the hub what the base asks for now. `named_base` is the base as a task names it."""
    try:
        await call(DeclarePolicy(repo, named_base, base.gates.review))
    except Refused as refusal:
        if refusal.code != "unsupported":
            raise
        if base.gates.review:
            message = f"{base.gates.source} has a [review] table, which this hub is too old to enforce."
            raise Refused("unsupported", message, refusal.hint) from None


class Submitter:
    """Submits one task's finished work. Its methods raise `LeftWaiting` if the work may not land yet."""

    def __init__(
        self,
        requester: Requester,
        gatekeeper: Gatekeeper,
        base: Base,
        policy: ReviewPolicy,
        known_flags: Sequence[views.Flag] = (),
    ) -> None:
        self._requester, self._gatekeeper, self._base = requester, gatekeeper, base
        self._repository = gatekeeper.checker.repository
        self._policy = ReviewPolicy() if requester.runtime == "person" else policy  # A person waits for nobody.
        self._known_flags = known_flags  # which the work's diff does not show
        self._sent: SubmitWork | None = None

    async def submit(self, task: views.Task, finished: Work, summary: str) -> tuple[views.Task, Work]:
        """Gives the task as it now stands, and the work to land."""
        repository = self._repository
        if self._policy.can_stop_work:
            finished = await self._without_secrets(task, finished)
        base_merge = await conflicted_merge_in(repository, task, finished)
        own = Work(base_merge.commit if base_merge else finished.start, finished.head)
        if task.submitted and task.submitted.work == own.head:
            evidence, found = task.submitted.evidence, task.submitted.flags
        else:
            evidence, found = await self._requester.unless_interrupted(self._examine(task, own))
        paths, changes = await diff(repository, *own)
        files, branch = recorded_paths(paths), claim_branch(self._requester.team, task, task.epoch)
        command = SubmitWork(task.id, repository.id, *own, branch, changes, files, found, evidence, summary, task.epoch)
        return await self._send(task, command, finished), finished

    async def submit_late_flags(self, task: views.Task, finished: Work, landing: views.Landing) -> None:
        """Some flags arise only in the queue, as for a flaky gate."""
        sent = self._sent
        assert sent
        known_kinds = {flag.kind for flag in sent.flags}
        late = [flag for flag in flags_in(landing.changes) if flag.kind not in known_kinds]
        if any(flag.kind in self._policy.hold for flag in late):
            await self._send(task, replace(sent, flags=(*sent.flags, *late)), finished)

    def _may_wait(self, task: views.Task, found: Sequence[views.Flag]) -> bool:
        kinds = {flag.kind for flag in found}.union(_RAISED_BY_THE_HUB if task.files else ())
        return bool(self._policy.by) or not kinds.isdisjoint(self._policy.hold)

    async def _without_secrets(self, task: views.Task, finished: Work) -> Work:
        """The same work, with a history that is safe to push."""
        repository, secrets = self._repository, self._requester.secrets
        secrets.watch_copied(repository.root, self._base.gates.copy)
        search = SecretSearch(repository, secrets, task.id, finished.start, task.passed_secrets)
        return finished._replace(head=await search.safe_to_push(finished.head))

    async def _examine(self, task: views.Task, own: Work) -> tuple[views.Evidence, tuple[views.Flag, ...]]:
        """Neither a reviewer nor a person is asked about work that fails its gates."""
        found = [*await flags(self._repository, *own, self._base.gates), *self._known_flags]
        passes_gates_first = self._may_wait(task, found)
        if passes_gates_first:
            await self._pass_gates(task, own)
        evidence, from_evidence = await gather_evidence(self._gatekeeper, task, self._base.gates, own)
        if not passes_gates_first and self._may_wait(task, [*from_evidence, *self._gatekeeper.flags_on_flakes()]):
            await self._pass_gates(task, own)
        evidence = replace(evidence, output=self._requester.secrets.mask(evidence.output))
        return evidence, (*found, *from_evidence, *self._gatekeeper.flags_on_flakes())

    async def _pass_gates(self, task: views.Task, own: Work) -> None:
        config = self._base.gates
        await self._gatekeeper.check_with_a_retry(own.head, config, config.when("task_completed", task.gates), task)

    async def _send(self, task: views.Task, command: SubmitWork, finished: Work) -> views.Task:
        """Work that may wait goes to the main remote, whichever takes checkpoints, as any host may go on with it."""
        repository, cover_ci = self._repository, holds_ci(self._base.gates)
        if self._may_wait(task, command.flags):
            await push_work(repository, repository.remote, command.branch, finished, cover_ci=cover_ci)
        self._sent = command
        task = await self._requester.call(command)
        if task.status == "pending":
            raise LeftWaiting(task)
        return task
