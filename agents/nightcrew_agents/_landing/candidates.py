"""Making the commit that would land, and refusing one that may not, before any gate has run."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from nightcrew._host.project import FILE_NAME
from nightcrew._protocol import commands as c, reviews, views
from nightcrew._protocol.flags import with_flags
from nightcrew._protocol.globs import literal, spellable
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import work
from nightcrew._protocol.workers.landing_queue import Footing, Place, Stage
from nightcrew_agents._git.clone.repository import Repository
from nightcrew_agents._git.landed.bases import Base, claim_branch, read_base
from nightcrew_agents._git.landed.revert import already_reverted
from nightcrew_agents._git.landed.trailers import Commit, new_change_id
from nightcrew_agents._git.running.errors import GitFailed, RemoteSilent
from nightcrew_agents._git.tasks.changes import diff
from nightcrew_agents._git.tasks.ci_files import is_ci_file
from nightcrew_agents._git.tasks.conflicts import NOTE, marked_files, noted_files, tree_without_note
from nightcrew_agents._git.tasks.covers import holds_ci
from nightcrew_agents._git.tasks.flags import flags
from nightcrew_agents._git.tasks.repairs import conflicted_merge_in, is_outdated
from nightcrew_agents._git.tasks.waiting_tests import NO_TESTS, Carried
from nightcrew_agents._git.tasks.work import Work, merged_onto
from nightcrew_agents._landing import pushing
from nightcrew_agents._landing.refusals import Conflict, NeedsApproval, NeedsPerson, Unresolved
from nightcrew_agents._landing.requester import Requester
from nightcrew_agents._secrets.search import SecretSearch
from nightcrew_agents._text.safe import printable, several

PATHS_AT_ONCE = 100

_FILES_RECORDED_MAX = 500


def as_patterns(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(spellable(literal(path)) for path in paths)


def recorded_paths(paths: Sequence[str]) -> tuple[str, ...]:
    """As many of the changed paths as the hub is told of."""
    return tuple(printable(path)[:200] for path in paths[:_FILES_RECORDED_MAX])


@dataclass
class Candidate:
    """A commit that would land, and how far its checks have got."""

    base: Base  # as it will be once those ahead have landed
    landing: views.Landing
    paths: list[str]  # that the task changes
    stage: Stage = Stage.BUILT
    failure: Refused | None = None


class OutOfReach(Exception):
    """This clone cannot fetch the commit of the entry ahead, as when it has no remote."""


class NotYet(Exception):
    """What would become of the work depends on an entry ahead, which may never land."""


async def refuse_unresolved(repository: Repository, finished: Work) -> None:
    marked = await marked_files(repository, finished.start, finished.head)
    if marked:
        hint = "Resolve them. If such lines belong in a file, give it conflict-marker-size in .gitattributes."
        raise Unresolved(f"Conflict markers remain in {several(marked, 30)}.", hint)
    noted = await noted_files(repository, finished.head)
    if noted:
        hint = f"Change each so that both sides' work is kept. If one is right as it is, delete its line in {NOTE}."
        raise Unresolved(f"Conflicts without markers remain in {several(noted, 30)}.", hint)


class Builder:
    """Builds one task's commit, as often as its footing in the queue changes."""

    def __init__(
        self, requester: Requester, repository: Repository, task: views.Task, base: Base, carried: Carried = NO_TESTS
    ) -> None:
        self._requester, self._repository, self._task, self._base_name = requester, repository, task, base.name
        self._policy = base.gates.review  # under which the work was submitted, if it was
        self._change, self._carried = new_change_id(), carried
        self.uploaded: list[str] = []  # the branches that hold its commits

    async def build(self, place: Place, finished: Work, summary: str) -> Candidate | None:
        """The commit is uploaded, for those behind to build on. None if the landed branch has all of the work."""
        assert place.footing
        task, secrets = self._task, self._requester.secrets
        is_speculative = bool(place.footing.source)
        base = await self._base_after(place.footing)
        if base.gates.review != self._policy:
            raise Refused("busy", f"The [review] table on {base.name} has changed meanwhile.", "Try again.")
        secrets.watch_copied(self._repository.root, base.gates.copy)
        try:
            await self._refuse_if_built_on_reverted(base)
            made = await self._make_commit(base, finished, summary or task.summary)
        except (Conflict, NeedsPerson) as refusal:
            if is_speculative:
                raise NotYet from refusal
            raise
        if made is None:
            if is_speculative:
                raise NotYet
            return None
        commit, since = made
        await SecretSearch(self._repository, secrets, task.id, since, task.passed_secrets).check_commit(commit)
        candidate = await self._candidate(place, base, commit, since)
        branch = claim_branch(self._requester.team, task, task.epoch)
        source = await pushing.upload(self._repository, self._requester.team, task, commit, branch)
        self.uploaded.append(source)
        candidate.landing = replace(candidate.landing, source=source, work=finished.head, change=self._change)
        return candidate

    async def adopt(self, place: Place, base: Base, found: Commit) -> Candidate:
        """For a commit that has landed without the hub's knowledge."""
        if not place.is_head:
            raise NotYet
        candidate = await self._candidate(place, base, found.sha, since=found.parents[0])
        candidate.landing = replace(
            candidate.landing, change=found.change, tests=tuple(found.trailers.get("Tests", "").split())
        )
        return candidate

    async def secure_files(self, paths: Sequence[str], place: Place) -> None:
        """Lease the changed files, since shell commands can bypass the edit guard."""
        requester, repo = self._requester, self._repository.id
        for start in range(0, len(paths), PATHS_AT_ONCE):
            patterns = as_patterns(paths[start : start + PATHS_AT_ONCE])
            if not await self._is_leased_only_in_the_queue(patterns, place):
                await requester.secure_files(repo, patterns)

    async def _is_leased_only_in_the_queue(self, patterns: tuple[str, ...], place: Place) -> bool:
        if not place.other_landers:
            return False
        anybodys = c.FindConflicts(self._repository.id, patterns)
        if not await self._requester.call(anybodys):
            return False
        return not await self._requester.call(replace(anybodys, ignoring=place.other_landers))

    async def _base_after(self, footing: Footing) -> Base:
        repository, team = self._repository, self._requester.team
        if not footing.source:
            return await read_base(repository, team, self._base_name)
        try:
            await repository.fetch(repository.remote, footing.source, footing.commit)
        except RemoteSilent:
            raise
        except GitFailed as failure:
            raise OutOfReach from failure
        return await read_base(repository, team, self._base_name, once_landed=footing.commit)

    async def _refuse_if_built_on_reverted(self, base: Base) -> None:
        """`task reopen` reverts first and tells the hub second, and may be cut short in between."""
        if not any(commit.reverts for commit in base.unmerged):
            return
        for task_id in self._task.after:
            landed = (await self._requester.call(c.ShowTask(task_id))).landed
            if landed and await already_reverted(self._repository, base, landed.commit):
                hint = f"Run `nightcrew task reopen {task_id}` again."
                raise NeedsPerson("task_blocked", reviews.built_on_reverted(task_id), hint, work_is_good=False)

    async def _make_commit(self, base: Base, finished: Work, summary: str) -> tuple[str, str] | None:
        """Gives the commit, and the one from which its own changes are counted. None if it would change nothing."""
        repository, requester, task, change = self._repository, self._requester, self._task, self._change
        base_merge = await conflicted_merge_in(repository, task, finished)
        if await is_outdated(repository, base_merge, base):
            message = f"{base.name} was rewritten after {task.id} began to merge it."
            raise Refused("busy", message, f"Give it back with `nightcrew task release {task.id}`, to be begun afresh.")
        merge = await merged_onto(repository, finished, base.start)
        if merge.conflicts:
            hint = f"Merge that here and try again, or leave it to a worker with `task handoff {task.id}`."
            if task.status == "completed":
                hint = f"Bring them into {base.name} by hand, then free each waiting task: task edit ID --clear after"
            message = (
                f"{task.id} conflicts with {base.landed_branch} in {several(merge.conflicts)}. Nothing has landed."
            )
            raise Conflict(message, hint, base.start)
        tree = await tree_without_note(repository, merge.tree)
        if tree == await repository.tree(base.start) and not task.repair:
            return None
        if holds_ci(base.gates) and not base_merge:
            await self._refuse_if_carried_into_ci(base, finished, tree)
        mask = requester.secrets.mask  # No run could take a secret out of a title, so the message goes without it.
        shown, summary = replace(task, title=mask(task.title)), mask(summary)
        author = (requester.name, requester.runtime)
        if task.submitted and task.submitted.work == finished.head:  # Any worker may land it.
            author = (task.submitted.by, task.submitted.runtime)
        message = pushing.commit_message(shown, summary, requester.team, *author, change, self._carried.authors)
        if base_merge:  # The commit lands as a merge of the base, whose changes are not this task's.
            commit = await repository.commit_to_land(tree, [base.start, base_merge.base_side], message)
            return commit, base_merge.commit
        return await repository.commit_to_land(tree, [base.start], message), base.start

    async def _refuse_if_carried_into_ci(self, base: Base, finished: Work, tree: str) -> None:
        """A merge follows a file that was moved, so an edit that no person has seen could end up in a workflow."""
        merged = await self._repository.diff_tree(base.start, tree, "--name-only")
        own = await self._repository.diff_tree(*finished, "--name-only")
        if carried := [path for path in merged if is_ci_file(path) and path not in own]:
            message = f"{self._task.id} changes a file that has since become {several(carried)}. Nothing has landed."
            raise Conflict(message, f"Merge {base.landed_branch} here, and try again.", base.start)

    async def _candidate(self, place: Place, base: Base, commit: str, since: str) -> Candidate:
        repository, task = self._repository, self._task
        paths, changes = await diff(repository, since, commit)
        await self.secure_files(paths, place)
        config = await self._approved_config(place, commit) if FILE_NAME in paths else ""
        landing = views.Landing(
            task.id,
            repository.id,
            base.name,
            commit,
            branch=base.landed_branch,
            source=base.landed_branch,
            changes=with_flags(changes, [*await flags(repository, since, commit, base.gates), *self._carried.flags]),
            files=recorded_paths(paths),
            config=config,
            tests=self._carried.authors,
        )
        return Candidate(base, landing, paths)

    async def _approved_config(self, place: Place, commit: str) -> str:
        """The blob of the changed project file, if a person has approved it or is landing it. Refuses otherwise."""
        task = self._task
        blob = await self._repository.blob(commit, FILE_NAME) or "deleted"
        if blob == task.approved_config or self._requester.runtime == "person":
            return blob
        if place.footing and place.footing.source:  # A person is to be shown the file as it will really land.
            raise NotYet
        command = f"task done {task.id} --land"
        if task.holder:
            await self._requester.call(work.AskToChangeConfig(task.id, blob, task.epoch))
            command = f"task approve {task.id}"
        message = f"A change to {FILE_NAME} lands only with a person's approval."
        raise NeedsApproval(message, f"Ask a person to run `nightcrew {command}`.")
