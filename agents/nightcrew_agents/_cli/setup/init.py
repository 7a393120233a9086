"""`nightcrew init`."""

import textwrap
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from nightcrew._host.home import Home
from nightcrew._host.project import FILE_NAME
from nightcrew._protocol.failures import shorten
from nightcrew_agents._cli.invocation import WriteInvocation
from nightcrew_agents._cli.setup.install import agrees, can_ask
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.standing import ADD_A_TASK, START_THE_NIGHT

if TYPE_CHECKING:
    from nightcrew_agents._setup.detection.trial import Findings
    from nightcrew_agents._setup.init import Initialised

_OUTPUT_CHARS_MAX = 2000  # of a failure on the screen; --json has more
_NO_GATE = "No gate is set, so workers would land their work unchecked."
_REVIEW_ADDED = (
    "Added [review]: each task's work is reviewed before it lands, which is a second model run for each task. "
    "Remove `by` to go without that."
)


def init(
    cli: WriteInvocation,
    guard: Annotated[
        bool | None,
        Option("--guard/--no-guard", help="Add or remove the hook that refuses commits of files that others hold."),
    ] = None,
    detect: Annotated[
        bool | None,
        Option("--detect/--no-detect", help="Find this project's set-up and tests, run them, and write what passes."),
    ] = None,
    sandbox: Annotated[
        bool, Option("--sandbox/--no-sandbox", help="Detect in the sandbox, and write [sandbox] with the hosts used.")
    ] = True,
) -> None:
    """Set this repository up: give it a team, find its tests, and write .nightcrew.toml.

    The team is created if need be. It is named after the folder, unless --team names another.

    If a team already has the folder's name, a terminal offers a separate team; elsewhere the repository joins that
    team, with a warning. Run again, or in a clone, `init` keeps the repository's id and the rest of the file.

    On a terminal it offers what --detect and --guard do. --detect also writes a `[review]` table if the file has none,
    and exits 1 if a command that it tried failed.

    The JSON has `team`, `repo`, `file`, `written`, `guard` and `warnings`. --detect adds `detected` and `review_added`.

    See docs/reference/gates.md#detecting-them.
    """
    from nightcrew_agents._setup.init import Caller, init_project

    def client_for(team: str) -> AdapterClient:
        cli.team = team  # Otherwise the team would be read from the file that `init` is about to write.
        return cli.client

    if detect is None and not can_ask(cli):
        detect = False
    caller = Caller(client_for, cli.request_id, agrees=partial(agrees, cli), say=say)
    result = init_project(Home.current(), cli.cwd, cli.given_team, caller, guard=guard, detect=detect, sandbox=sandbox)
    answer = {key: getattr(result, key) for key in ("team", "repo", "file", "written", "guard", "warnings")}
    if result.detected:
        answer |= {"detected": result.detected, "review_added": result.review_added}
    cli.out.answer(answer, _describe(result))
    if result.detected and result.detected.failures:
        raise Exit(1)


def _describe(result: "Initialised") -> str:
    names = f"This repository is {result.repo}, in the team {result.team}."
    guard = "The commit guard is " + ("on." if result.guard else "off. `nightcrew init --guard` adds it.")
    lines = [names, _about_the_file(result), guard]
    next_step = f"Next, `{ADD_A_TASK}`, and then `{START_THE_NIGHT}`."
    if not result.detected:
        if result.lands_unchecked:
            next_step = f"{_NO_GATE} Next, run `nightcrew init --detect`, which finds your tests and makes them gates."
        return "\n".join([*lines, next_step])
    if result.review_added:
        lines.insert(0, _REVIEW_ADDED)
    if not result.lands_unchecked:  # Otherwise the findings have said what to do first.
        lines.append(next_step)
    return "\n".join([_describe_findings(result.detected, result.lands_unchecked), "", *lines])


def _about_the_file(result: "Initialised") -> str:
    if not result.written:
        return f"{FILE_NAME} is unchanged." if result.detected else f"{FILE_NAME} is in order."
    if result.is_committed:
        return f"Wrote {result.file}: commit it, and push it, since workers read it from the base."
    return f"Wrote {result.file}. Workers here can use it at once. For other clones, commit it, and push it."


def _describe_findings(findings: "Findings", lands_unchecked: bool) -> str:
    """Failures with their output come first, so that the summary is what stays on the screen."""
    paragraphs = []
    for check in findings.failures:
        headline, _, output = check.message.partition("\n")
        output = shorten(output, _OUTPUT_CHARS_MAX, keep_start=False)
        lines = [headline, textwrap.indent(output, "  │ ", lambda line: True), textwrap.indent(check.hint, "  ")]
        paragraphs.append("\n".join(filter(None, lines)))

    width = max((len(check.name) for check in findings.checks), default=0)
    rows = []
    for check in findings.checks:
        status = "ok" if check.status == "passed" else "FAIL"
        rows.append(f"{status:4}  {check.name:{width}}  {check.seconds:5.1f} s  {check.command or check.message}")
    paragraphs.append("\n".join(rows))

    if findings.hosts:
        heading = "These hosts were asked for, and [sandbox] now lets runs, set-up and gates reach them:"
        paragraphs.append("\n  ".join([heading, *findings.hosts]))
    elif findings.sandboxed:
        paragraphs.append("Workers will confine runs, set-up and gates, as [sandbox] says. No new host was asked for.")

    closing = list(findings.notes)
    if findings.failures:
        closing.append("Nothing that failed was added. When it is mended, run `nightcrew init --detect` again.")
    if lands_unchecked:
        closing.append(f"{_NO_GATE} Add one to {FILE_NAME}, and `nightcrew init --detect` tries it.")
    paragraphs.append("\n".join(closing))
    return "\n\n".join(filter(None, paragraphs))
