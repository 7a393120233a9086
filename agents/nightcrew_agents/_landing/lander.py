"""Landing: pass the queue, log the commit at the hub, and only then push it. `_core/landing/landings.py` says why."""

from msgspec.structs import replace

from nightcrew._protocol import views
from nightcrew._protocol.flags import with_flags
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import work
from nightcrew_agents._git.landed.bases import Base
from nightcrew_agents._git.landed.review import advance_landed_branch
from nightcrew_agents._git.landed.trailers import Commit
from nightcrew_agents._git.running.errors import GitFailed, RemoteSilent
from nightcrew_agents._git.tasks.waiting_tests import NO_TESTS, Carried
from nightcrew_agents._git.tasks.work import Work
from nightcrew_agents._landing import pushing
from nightcrew_agents._landing.candidates import Builder, refuse_unresolved
from nightcrew_agents._landing.checker import Checker
from nightcrew_agents._landing.gatekeeper import Gatekeeper
from nightcrew_agents._landing.passage import Passage
from nightcrew_agents._landing.queue_seat import seat_in_queue
from nightcrew_agents._landing.refusals import NeedsPerson
from nightcrew_agents._landing.requester import Requester
from nightcrew_agents._landing.submitting import Submitter, declare_policy

_RACES_MAX = 5  # A review, a revert or a push by hand can move the branch under the queue.


class Lander:
    def __init__(self, requester: Requester, checker: Checker) -> None:
        self._requester = requester
        self._repository = checker.repository
        self.gatekeeper = Gatekeeper(checker, requester, requester.say)

    async def declare_policy(self, task: views.Task, base: Base) -> None:
        """For a landing by hand. A worker does this before it claims, as its base is old by the end of a run."""
        await declare_policy(self._requester.call, self._repository.id, task.base, base)

    async def land(
        self, task: views.Task, base: Base, finished: Work, summary: str = "", carried: Carried = NO_TESTS
    ) -> views.Landing | None:
        """Land a task's work as one commit. None if the landed branch has all of that work already.

        Raises `LeftWaiting` if the base's [review] table has the work wait for a reviewer or a person.
        """
        requester = self._requester
        await refuse_unresolved(self._repository, finished)
        submitter = None
        if base.gates.review:
            submitter = Submitter(requester, self.gatekeeper, base, base.gates.review, carried.flags)
            task, finished = await submitter.submit(task, finished, requester.secrets.mask(summary))
        builder = Builder(requester, self._repository, task, base, carried)
        try:
            return await self._pass_the_queue(task, base, builder, submitter, finished, summary)
        except GitFailed as failure:
            if failure.called_a_remote:
                builder.uploaded.clear()  # The remote would fail again. The task's landing removes them.
            raise
        finally:
            await self._repository.delete(self._repository.remote, builder.uploaded)

    async def _pass_the_queue(
        self, task: views.Task, base: Base, builder: Builder, submitter: Submitter | None, finished: Work, summary: str
    ) -> views.Landing | None:
        requester = self._requester
        async with seat_in_queue(requester, task, self._repository.id, base.name) as seat:
            passage = Passage(
                seat, self.gatekeeper, task, lambda place: builder.build(place, finished, summary), self.settle
            )
            for _ in range(_RACES_MAX):
                at_the_head = await passage.to_the_head()
                if at_the_head is None:
                    return None
                candidate, place = at_the_head
                await builder.secure_files(candidate.paths, place)
                landing = self._with_flakes(candidate.landing)
                if submitter:
                    await submitter.submit_late_flags(task, finished, landing)
                if await self._log(task, landing, requester.secrets.mask(summary), builder):
                    if await self.settle(landing, just_logged=True):
                        builder.uploaded.clear()
                        return landing
                    builder.uploaded.append(landing.source)
                await passage.start_over()
        raise Refused("busy", f"The landed branch of {base.name} kept moving.", "Try again.")

    async def _log(self, task: views.Task, landing: views.Landing, summary: str, builder: Builder) -> bool:
        """False if the entry has lost its place. Once it may be logged, a commit's branch must stay for any worker."""
        builder.uploaded.remove(landing.source)
        try:
            await self._requester.call(work.LogLanding(task.id, landing, task.epoch, summary))
        except Refused as refusal:
            builder.uploaded.append(landing.source)
            if refusal.code != "busy" or "tests" in refusal.details:  # Another try would lack those tests too.
                raise
            return False
        return True

    def _with_flakes(self, landing: views.Landing) -> views.Landing:
        return replace(landing, changes=with_flags(landing.changes, self.gatekeeper.flags_on_flakes()))

    async def acknowledge(self, task: views.Task, base: Base, found: Commit) -> views.Landing:
        """Tell the hub of a commit that has landed without its knowledge. It must pass the same checks as any other."""
        builder = Builder(self._requester, self._repository, task, base)
        async with seat_in_queue(self._requester, task, self._repository.id, base.name) as seat:
            passage = Passage(seat, self.gatekeeper, task, lambda place: builder.adopt(place, base, found), self.settle)
            at_the_head = await passage.to_the_head()
            assert at_the_head
            landing = self._with_flakes(at_the_head[0].landing)
            landed_tip = await self._repository.tip(base.landed_branch)
            if not (landed_tip and await self._repository.contains(landed_tip, found.sha)):
                await advance_landed_branch(self._repository, base, base.start)  # The commit was on the base alone.
            await self._requester.call(work.LogLanding(task.id, landing, task.epoch))
            await self._requester.call(work.SettleLanding(task.id, landing.commit, landed=True))
        return landing

    async def check_revert(self, base: Base, head: str) -> None:
        """The commits of `task reopen` belong to no task, so the hub hears of them only once they are pushed."""
        await refuse_unresolved(self._repository, Work(base.start, head))
        await self.gatekeeper.check_with_a_retry(head, base.gates, base.gates.when("task_completed"), None)

    async def push_revert(self, base: Base, head: str) -> None:
        await advance_landed_branch(self._repository, base, head)

    async def settle(self, landing: views.Landing, *, just_logged: bool = False) -> bool:
        """Push a logged commit, and tell the hub whether the landed branch has it. Gives that answer."""
        try:
            landed = await pushing.push_until_settled(self._repository, self._requester.team, landing)
        except pushing.NotPushed as refusal:
            if just_logged and isinstance(refusal.failure, RemoteSilent):
                raise refusal.failure from None  # The push may yet arrive, so a later `settle` decides.
            await self._requester.call(work.SettleLanding(landing.task, landing.commit, landed=False))
            if refusal.only_this_branch:
                raise await self._why_not_pushed(landing, refusal.failure) from None
            raise refusal.failure from None
        task = await self._requester.call(work.SettleLanding(landing.task, landing.commit, landed))
        if landed:
            await self._requester.remove_branches(task, landing.work)
        return landed

    async def _why_not_pushed(self, landing: views.Landing, failure: Refused) -> Refused:
        """The remote objects to the landed branch, which only a person can mend."""
        repository = self._repository
        await repository.delete(repository.remote, [landing.source])
        blocker = await pushing.blocking_branch(repository, landing.branch)
        if blocker:
            message = f"{landing.branch} cannot be made while the branch {blocker} exists."
            hint = f"If its work is merged, delete it: git push {repository.remote} --delete {blocker}"
        else:
            message = f"The remote refuses to move {landing.branch}. {failure.message}"
            hint = "Let this machine push that branch."
        return NeedsPerson("push_refused", message, hint, work_is_good=True)
