"""A run as one child process, which is given its prompt on stdin and is followed by the lines that it prints."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import roughly
from nightcrew_agents._execution.children import Ended, run_child
from nightcrew_agents._runtimes.unattended.box_needs import BoxNeeds, given_needs
from nightcrew_agents._runtimes.unattended.errors import assign_blame
from nightcrew_agents._runtimes.unattended.runner import RUN_ENDED, RUN_STARTED, MissingOption, Outcome, Runner, RunSpec

_MISSING_OPTIONS_MAX = 5  # for one run, so that a model which tries command after command does not flood the brief


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    stdin: bytes


class RefusedCommand(NamedTuple):
    """A shell command that the CLI did not let a run use."""

    command: str
    message: str  # from the CLI, or from the command itself in a sandbox


class OutputReader:
    """Follows one run's output."""

    refusals: Sequence[RefusedCommand] = ()
    answered = True  # whether the model has said or done anything, as far as can be told
    answered_at: float | None = None  # when the model last did, by the monotonic clock
    retrying = ""  # the error after which the CLI is trying a request again, until the model answers

    def feed(self, line: str) -> str | None:
        """Take one line of stdout, and give what the transcript should show of it."""
        raise NotImplementedError

    def feed_stderr(self, line: str) -> None:
        """Take one line of stderr, which the transcript shows as it is."""

    def afterword(self) -> str | None:
        """What the CLI kept out of its output, for the transcript. Called once the CLI has ended, and may block."""
        return None

    @property
    def hopeless(self) -> bool:
        """Whether the run should be ended now: it lacks the team's tools, or only retries what cannot succeed."""
        return False

    @property
    def lingers(self) -> bool:
        """Whether the run is over, and its CLI only waits for a command, such as a server, that was left running."""
        return False

    def outcome(self, status: int, stderr: str) -> Outcome:
        """Also called for a run that was stopped, to learn what it used. `stderr` is the last few KB."""
        raise NotImplementedError


class ProcessRunner(Runner):
    def launch(self, spec: RunSpec) -> Launch:
        """May block, and may write in `spec.scratch`."""
        raise NotImplementedError

    def box_needs(self, spec: RunSpec) -> BoxNeeds:
        """Called before `launch` for a run in a box, while `spec.env` still has all of the worker's variables."""
        return BoxNeeds()

    def reader(self, spec: RunSpec) -> OutputReader:
        raise NotImplementedError

    async def follow(self, spec: RunSpec, launch: Launch, reader: OutputReader) -> Ended:
        """Start the process, and give its output to `reader` until it has ended."""
        return await _follow(spec, launch, reader)

    def options_to_allow(self, spec: RunSpec, refusal: RefusedCommand) -> list[str]:
        """The options of `work` under which the command would have run. Empty if none would help, or none should."""
        return []

    async def run(self, spec: RunSpec) -> Outcome:
        if spec.box is None:
            return await self._run(spec)
        try:
            needs = await asyncio.to_thread(self.box_needs, spec)
        except Refused as refusal:  # The worker's start found no fault, so the CLI's settings or login have changed.
            return Outcome("needs_person", f"{refusal.message} {refusal.hint}", answered=False)
        async with given_needs(spec, needs) as in_its_box:
            outcome = await self._run(in_its_box)
        if outcome.kind == "bad_login" and any(login.was_renewed_outside for login in needs.logins):
            return outcome._replace(kind="outage", text=f"Another process refreshed the login. {outcome.text}")
        return outcome

    async def _run(self, spec: RunSpec) -> Outcome:
        launch = await asyncio.to_thread(self.launch, spec)
        reader = self.reader(spec)
        began = time.monotonic()
        spec.on_transcript(RUN_STARTED.format(mode=spec.mode))
        ended = await self.follow(spec, launch, reader)
        if (afterword := await asyncio.to_thread(reader.afterword)) is not None:
            spec.on_transcript(afterword)
        spec.on_transcript(RUN_ENDED.format(mode=spec.mode))
        if ended.cut_short == "stopped" and reader.lingers:
            ended = ended._replace(status=0, cut_short="")
        outcome = reader.outcome(ended.status, ended.tail)._replace(
            answered=reader.answered,
            duration_s=time.monotonic() - began,
            worked_s=reader.answered_at - began if reader.answered_at else 0.0,
            cut_short=ended.cut_short,
            interrupted=ended.cut_short == "stopped" and not reader.hopeless,
            missing_options=self._missing_options(spec, reader.refusals),
        )
        if outcome.interrupted:
            return outcome
        outcome = _account_for_time_limits(outcome, spec, reader.retrying)
        return assign_blame(outcome, model_is_the_tasks=spec.model not in (None, self.choices.model))

    def _missing_options(self, spec: RunSpec, refusals: Sequence[RefusedCommand]) -> tuple[MissingOption, ...]:
        """Each option once, with the first command that needed it."""
        found: dict[str, MissingOption] = {}
        for refusal in refusals:
            for option in self.options_to_allow(spec, refusal):
                found.setdefault(option, MissingOption(option, refusal.command))
        return tuple(found.values())[:_MISSING_OPTIONS_MAX]


async def _follow(spec: RunSpec, launch: Launch, reader: OutputReader) -> Ended:
    stop_child = asyncio.Event()  # Set when the caller stops the run, or when the reader sees no use in more.

    def on_stdout(line: str) -> None:
        spec.on_progress()
        if (shown := reader.feed(line)) is not None:
            spec.on_transcript(shown)
        if reader.hopeless or reader.lingers:
            stop_child.set()

    def on_stderr(line: str) -> None:
        spec.on_transcript(line)
        reader.feed_stderr(line)
        if reader.hopeless:
            stop_child.set()

    stopped_by_caller = asyncio.create_task(spec.stop.wait())
    stopped_by_caller.add_done_callback(lambda _: stop_child.set())
    try:
        return await run_child(
            launch.argv,
            cwd=spec.worktree,
            env=launch.env,
            stdin=launch.stdin,
            on_stdout=on_stdout,
            on_stderr=on_stderr,
            timeout_s=spec.timeout_s,
            stall_s=spec.stall_s,
            stop=stop_child,
            keep_open=spec.keep_open,
            box=spec.box,
        )
    finally:
        stopped_by_caller.cancel()


def _account_for_time_limits(outcome: Outcome, spec: RunSpec, retrying: str) -> Outcome:
    """A run that stalls or times out has failed, unless its CLI was retrying a request at the time."""
    if outcome.cut_short == "timed_out":
        text = f"The run timed out after {roughly(spec.timeout_s * 1000)}."
    elif outcome.cut_short == "stalled":
        text = f"The run stalled, with no output for {roughly(spec.stall_s * 1000)}."
    else:
        return outcome
    if retrying:
        return outcome._replace(kind="outage", text=f"{text} It was retrying: {retrying}")
    return outcome._replace(kind="failed", text=text)
