"""What a worker asks of a runtime: checks before the first claim, and then `await run(spec)` for each run.

No run resumes another: the worktree is the memory.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from nightcrew._host.home import Home
from nightcrew_agents._execution.children import CutShort
from nightcrew_agents._runtimes.choices import Choices
from nightcrew_agents._runtimes.declaration import Runtime, import_part
from nightcrew_agents._runtimes.role import Role
from nightcrew_agents._text.safe import one_line

if TYPE_CHECKING:
    from nightcrew_agents._execution.box.box import Box

HANDOUTS = "given"  # in a run's scratch folder: files for the model to read, where no commit can take them
OTHER_CODE = f"{HANDOUTS}/other-repositories"  # the landed code of dependencies, which a run may not change
MODE_VARIABLE = "NIGHTCREW_MODE"  # tells an exec command, or a run's MCP server, the `RunSpec.mode`
LISTED_VARIABLE = "NIGHTCREW_TOOLS_LISTED"  # names a file that a run's MCP server makes when its tools are asked for
# The lines before and after a run's own output, in a claim's log. A later run's worker finds that output by them.
RUN_STARTED, RUN_ENDED = "== {mode} run started", "== {mode} run ended"


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    home: Home
    worktree: Path
    scratch: Path  # a folder outside the worktree, removed after the run
    env: dict[str, str]  # the worker's own, with NIGHTCREW_TEAM, _AGENT, _INCARNATION, _TASK and _HOME set
    prompt: str  # holds teammates' text, which must never act as a slash command or an @file
    task_json: bytes = b""
    test_commands: tuple[str, ...] = ()  # set-up and the gates, which the model may run
    read_only: bool = False  # a run that is only to plan, or to review
    is_review: bool = False
    role: Role | None = None  # which can only narrow the run's tools; the role's prompt is already in `prompt`
    model: str | None = None  # in place of the operator's
    box: "Box | None" = None  # which confines the run, so that the CLI need ask no permission; see `box_needs`

    timeout_s: float = float("inf")
    stall_s: float = float("inf")  # how long the run may give no sign of life
    stop: asyncio.Event = field(default_factory=asyncio.Event)  # The caller sets this to end the run.
    on_progress: Callable[[], None] = lambda: None  # called at each sign of life
    on_transcript: Callable[[str], None] = lambda text: None  # given what a person who follows the run should see
    on_secret: Callable[[str, str], None] = lambda value, source: None  # given a key that is put in the box
    keep_open: tuple[int, ...] = ()  # descriptors, such as locks, to hold until the run's last process has ended

    @property
    def mode(self) -> Literal["work", "plan", "review"]:
        if self.is_review:
            return "review"
        return "plan" if self.read_only else "work"

    @property
    def readable_folders(self) -> list[str]:
        """The folders outside the worktree that the model must be able to read."""
        handouts = self.scratch / HANDOUTS
        return [str(handouts)] if handouts.exists() else []

    @property
    def withheld_tools(self) -> list[str]:
        return self.role.withheld_tools if self.role else []


class MissingOption(NamedTuple):
    """An option of `work` that would have let a refused command run."""

    option: str
    command: str


OutcomeKind = Literal[
    "finished",
    "failed",  # by the task's own doing, which alone spends an attempt
    "outage",  # of the vendor, the network or our own server, which passes by itself
    "limited",
    "needs_person",  # to mend the account, accept new terms or name another model
    "bad_login",
    "task_refused",  # before any work, for something in this task that a person must change
]


class Outcome(NamedTuple):
    """How a run ended, and what it used."""

    kind: OutcomeKind
    text: str = ""  # the model's last words, or what went wrong
    resets_at: float | None = None  # in seconds since 1970, for `limited`
    tokens: int | None = None
    usd: float | None = None
    answered: bool = True  # whether the model said or did anything
    duration_s: float = 0.0
    worked_s: float = 0.0  # from the start of the run to the model's last answer
    cut_short: CutShort = ""
    interrupted: bool = False  # `RunSpec.stop` ended the run, so `kind` says nothing about the task.
    missing_options: tuple[MissingOption, ...] = ()

    @property
    def excuse(self) -> str:
        """Why the run ended, if that was not the task's doing. Such a run spends no attempt."""
        cause = one_line(self.text, 300)
        excuses = {
            "outage": f"it met an outage: {cause}",
            "limited": "it reached its usage limit",
            "needs_person": f"its CLI needs a person: {cause}",
            "bad_login": "its login was refused",
            "task_refused": f"its CLI cannot run this task: {cause}",
        }
        return excuses.get(self.kind, "")


class Login(NamedTuple):
    """Which login will pay for the runs, by its kind and where it is kept. It never holds a key, or part of one."""

    description: str
    fix: str = ""  # set only when it is certain that there is no login

    @property
    def names_a_payer(self) -> bool:
        """Whether the CLI has a login or is set up to use one. If not, it has none, or that is unknown."""
        return "paid by" in self.description


class Runner:
    """The methods that are not async may block. Only `run` calls a model."""

    def __init__(self, runtime: Runtime, choices: Choices) -> None:
        self.runtime = runtime
        self.name = runtime.name
        self.choices = choices

    def check_program(self, env: dict[str, str]) -> None:
        """Raise `Refused` if no run could start, in a box or not, as when the CLI is missing."""
        raise NotImplementedError

    def check(self, env: dict[str, str]) -> None:
        """Raise `Refused` if no unconfined run could start. Such a run goes by the person's own settings."""
        self.check_program(env)

    def check_sandbox(self, env: dict[str, str]) -> None:
        """Raise `Refused` if the CLI has a sandbox of its own that does not start here."""

    async def check_in_a_box(self, spec: RunSpec) -> None:
        """Raise `Refused` if the CLI does not start in the box of `spec`, or has no login there."""

    def check_from_inside(self, env: dict[str, str]) -> None:
        """The part of `check_in_a_box` that a process in the box does."""

    def login(self, env: dict[str, str]) -> Login:
        """Only a run shows that the login is accepted."""
        return Login("")

    async def run(self, spec: RunSpec) -> Outcome:
        """However this ends, by cancellation too, every process that the run started has ended."""
        raise NotImplementedError


def load_runner(runtime: Runtime, choices: Choices) -> Runner:
    part: type[Runner] = import_part(runtime.runner)
    return part(runtime, choices)
