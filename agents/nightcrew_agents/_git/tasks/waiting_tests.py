"""Git's part in carrying tests that wait to land. `_core/landing/leaving_tests.py` has the rules.

A task that is given tests starts from a commit that has them on top of the landed work. So its checkpoints, and its
diff, hold only what it did itself. Tests that are left descend from those that their author was given, and from no
other unlanded work. That lets git merge the edits of tasks that ran at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

from nightcrew._protocol import views
from nightcrew._protocol.file_roles import is_test_file
from nightcrew._protocol.flags import FlagKind
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.gates import Gates
from nightcrew_agents._git.clone.repository import SKIP_CI, Repository
from nightcrew_agents._git.landed.trailers import read_commits, with_trailers
from nightcrew_agents._git.tasks.changes import diff
from nightcrew_agents._git.tasks.conflicts import tree_with_note
from nightcrew_agents._git.tasks.flags import flags
from nightcrew_agents._git.tasks.grafting import graft_paths
from nightcrew_agents._git.tasks.work import Work, commit_work, moved_onto
from nightcrew_agents._text.safe import several


class Start(NamedTuple):
    """What a task's work builds on."""

    landed: str
    with_tests: str  # the same commit, if there are no tests
    authors: tuple[str, ...] = ()  # the tasks that left the tests


class Carried(NamedTuple):
    """The tests that land with a task's work."""

    authors: tuple[str, ...] = ()
    flags: tuple[views.Flag, ...] = ()  # on what was done to them while they waited


class Parted(NamedTuple):
    """Two trees, each of the landed work and one part of what is in a task's worktree."""

    own: str
    tests: str
    edited: list[str]  # the tests that the task has changed or deleted


NO_TESTS = Carried()


def tests_branches(team: str) -> str:
    """The prefix of the branches on which tests wait."""
    return f"nightcrew/{team}/tests/"


async def fetch_tests(repository: Repository, tests: views.LeftTests) -> None:
    if not await repository.has(tests.commit):
        await repository.tip(tests.branch)  # This fetches the branch.
    if await repository.has(tests.commit):
        return
    if tests.landed_with:
        message = f"The tests of {tests.task} landed with {tests.landed_with}, and their own branch is gone."
        raise Refused("no_work", message, f"See `nightcrew task diff {tests.landed_with}`.")
    message = f"The tests that {tests.task} left were on the branch {tests.branch}, which is gone."
    hint = (
        f"Have them written again with `nightcrew task reopen {tests.task} REASON`, or give them up with "
        f"`nightcrew team dismiss tests_waiting:{tests.task}`."
    )
    raise Refused("no_work", message, hint)


async def start_with_tests(repository: Repository, landed: str, waiting: Sequence[views.LeftTests]) -> str:
    """A commit that has the tests on top of `landed`. Any conflict stays in its files, for a run to resolve."""
    if not waiting:
        return landed
    for tests in waiting:
        await fetch_tests(repository, tests)
    latest = await repository.git("merge-base", "--independent", "--", *(tests.commit for tests in waiting))
    merged = landed
    for tests in waiting:
        if tests.commit in latest.split():
            merged = (await moved_onto(repository, Work(tests.start, tests.commit), merged, "Add tests")).head
    authors = " ".join(tests.task for tests in waiting)
    message = with_trailers(f"Add the tests that wait to land {SKIP_CI}", Start=landed, Waiting=authors)
    return await repository.commit(await repository.tree(merged), [landed, merged], message)


async def read_start(repository: Repository, commit: str) -> Start:
    found = await read_commits(repository, f"{commit}^!", having="Waiting")  # That commit alone.
    if not found:
        return Start(commit, commit)
    return Start(found[0].parents[0], commit, tuple(found[0].trailers["Waiting"].split()))


async def moved_onto_tests(repository: Repository, work: Work, start: str, subject: str) -> Work:
    """As `moved_onto`, but blind to history. Work that was parted from the tests would seem to have deleted them."""
    merge = await repository.apply_diff(start, *work)
    tree = await tree_with_note(repository, merge, {"this task's": work.head, "the other side's": start})
    return Work(start, await commit_work(repository, tree, [work.head, start], subject, start=start))


async def part_from_tests(repository: Repository, start: Start, head: str) -> Parted:
    """Tests may come with other files, such as a stub. One that the task has edited becomes the task's own, whole."""
    given = set((await diff(repository, start.landed, start.with_tests)).paths)
    changed = set((await diff(repository, start.with_tests, head)).paths)
    deleted = await repository.diff_tree(start.with_tests, head, "--name-only", "--diff-filter=D")
    tests = set(filter(is_test_file, given)) or given  # If no name tells, any of them may be a test.
    own = changed - tests - given.intersection(deleted)
    return Parted(
        own=await graft_paths(repository, start.landed, head, own),
        tests=await graft_paths(repository, head, start.landed, own),
        edited=sorted(changed - own),
    )


async def flags_on_edits(
    repository: Repository, task: views.Task, work: Work, edited: Sequence[str], config: Gates
) -> list[views.Flag]:
    """To the landed branch the tests are new, so its flags and evidence would not show that they were changed."""
    if not edited:
        return []
    only_edits = await repository.commit(await graft_paths(repository, *work, edited), [work.start], "Edit the tests")
    found = await flags(repository, work.start, only_edits, config)
    texts = [flag.text for flag in found if flag.kind == FlagKind.TESTS]
    if not (texts or task.tests_first):  # A tests-first task is expected to add to them.
        texts = [several(edited)]
    return [views.Flag(FlagKind.TESTS, f"{task.id} changed tests that were written first: {text}") for text in texts]
