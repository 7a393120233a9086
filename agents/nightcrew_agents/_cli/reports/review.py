"""`nightcrew review`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from nightcrew._protocol import views
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._text.descriptions import diffstat
from nightcrew_agents._text.safe import counted, one_line, several

if TYPE_CHECKING:
    from nightcrew_agents._actions.reviews.review import Review


def review(
    cli: Invocation,
    pr: Annotated[bool, Option("--pr", help="Open the pull request, or bring the open one up to date.")] = False,
    base: Annotated[
        str | None, Option(metavar="BRANCH", help="The base to review. By default, the one that has unmerged work.")
    ] = None,
    each: Annotated[
        bool, Option("--each", help="Make a branch for each chain of tasks that can be merged by itself.")
    ] = False,
) -> None:
    """Put the night's work on a branch, for you to review and merge.

    That is the work that has *landed* on the team's own branch, and is not *merged* into yours yet.

    See docs/reference/morning.md#review and docs/reference/forges.md#the-pull-request.
    """
    from nightcrew_agents._actions.reviews.review import make_review

    made = make_review(cli.context, base, open_pr=pr, by_chain=each)
    lines = [*_contents(made, cli.team), *(f"Closed {url}" for url in made.closed), *_next_steps(made)]
    if made.before_pull:
        lines.append(made.before_pull)
    cli.out.answer(made, "\n".join(lines))


def _next_steps(made: "Review") -> list[str]:
    from nightcrew_agents._actions.reviews.review import merge_command
    from nightcrew_agents._git.clone.repository import LOCAL

    if not made.parts:
        return []
    if made.pull_request:
        if len(made.parts) == 1:
            return [f"Pull request: {made.pull_request}"]
        return [f"Pull request for {several(part.tasks) or 'a revert'}: {part.pull_request}" for part in made.parts]
    if made.has_forge:
        return [
            f"{made.why_no_pull_request} To open a pull request, or update the open one:".strip(),
            f"  {made.command}",
        ]
    merges = [f"  {merge_command(made.remote, part.branch)}" for part in made.parts]
    if made.remote == LOCAL:
        return [f"This repository has no remote, so there is no pull request. On {made.base}:", *merges]
    return [
        f"It is pushed to {made.remote}, where nightcrew cannot open a pull request. Open one there, with this text:",
        *(f"  {part.text_file}" for part in made.parts),
        f"Or merge it yourself on {made.base}, and then push {made.base}, so that nightcrew sees it merged:",
        *merges,
    ]


def _contents(made: "Review", team: str) -> list[str]:
    lines = []
    if made.merged:
        lines.append(f"Merged since the last look: {several(made.merged, 20)}.")
    lines += [f"{part.branch} holds {counted(len(part.tasks), 'task')} for {made.base}." for part in made.parts]
    if not made.parts:
        lines.append(f"Nothing to review: no landed work is waiting for {made.base}.")
    if made.missing:
        lines.append(
            f"{several(made.missing, 20)} landed, but neither {made.base} nor its landed branch has that work now. "
            "Merge the review that holds it, or use `nightcrew task reopen`."
        )
    if made.dropped:
        lines.append(
            f"{made.base} was rewritten, and new reviews leave out the {counted(made.dropped, 'commit')} that it lost. "
            f"Do not merge nightcrew/{team}/landed/{made.base} or a review from before that, whose history is "
            "unchanged. Delete those branches once no landed work is waiting."
        )
    lines += _work(made)
    return lines + [f"{other} has unmerged work too: nightcrew review --base {other}" for other in made.other_bases]


def _work(made: "Review") -> list[str]:
    """The sections of the pull request's text, in its order."""
    from nightcrew_agents._text.brief_order import flagged_and_rest

    flagged, rest = flagged_and_rest(made.tasks)
    sections = {
        "Look at": [line for task in flagged for line in _task_lines(task)],
        "Taken out": [f"  {one_line(subject, 120)}" for subject in made.reverts],
        "Done": [line for task in rest for line in _task_lines(task)],
    }
    lines = [line for title, entries in sections.items() if entries for line in ("", f"{title}:", *entries)]
    return [*lines, ""] if lines else []


def _task_lines(task: views.Task) -> list[str]:
    from nightcrew_agents._text.track_record import flag_facts, record

    size = f" ({diffstat(task.landed.changes)})" if task.landed else ""
    flags = [f"    ! {fact}" for fact in flag_facts(task)]
    return [f"  {task.id} {one_line(task.title, 80)}{size}", *flags, *(f"    {fact}" for fact in record(task))]
