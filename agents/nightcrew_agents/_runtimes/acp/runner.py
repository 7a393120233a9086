"""Running an agent that speaks the Agent Client Protocol: one that has a profile, or the one that --command starts."""

import asyncio
import shlex
from importlib import import_module
from pathlib import Path
from typing import Any

from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.children import Ended, run_child
from nightcrew_agents._execution.folders import stays_inside
from nightcrew_agents._runtimes.acp.in_a_box import box_needs
from nightcrew_agents._runtimes.acp.output import AcpOutput
from nightcrew_agents._runtimes.acp.permissions import Permissions, tools_not_given
from nightcrew_agents._runtimes.acp.profile import Profile, profile_named, unsafe_files_in
from nightcrew_agents._runtimes.choices import Choices, without_session
from nightcrew_agents._runtimes.declaration import Runtime
from nightcrew_agents._runtimes.installer import Installer
from nightcrew_agents._runtimes.unattended.box_needs import BoxNeeds, given_needs
from nightcrew_agents._runtimes.unattended.cli_runner import CliRunner, does_not_start
from nightcrew_agents._runtimes.unattended.instructions import instructions
from nightcrew_agents._runtimes.unattended.process_runner import Launch, OutputReader
from nightcrew_agents._runtimes.unattended.runner import Login, Outcome, RunSpec

_CANNOT_BE_RUN = (126, 127)  # the statuses of a program that is not there, or whose interpreter is not
_TRIAL_S_MAX = 20


def _profile_from_command(name: str, line: str | None) -> Profile:
    try:
        return Profile(command=tuple(shlex.split(line or "")))
    except ValueError as error:
        raise Refused("bad_usage", f"The command for {name} cannot be read: {error}.", "Check its quotes.") from None


class AcpRunner(CliRunner):
    def __init__(self, runtime: Runtime, choices: Choices) -> None:
        super().__init__(runtime, choices)
        known = profile_named(self.name)
        self.profile = known or _profile_from_command(self.name, choices.command)
        self._other_program = choices.command if known else None

    def program(self, env: dict[str, str]) -> str:
        if not self.profile.command:
            hint = "Give the line that starts the agent's server, as in --command 'my-agent --acp'."
            raise Refused("bad_usage", f"The {self.name} runtime has no agent to start.", hint)
        usual = self.profile.command[0]
        return Choices(str(Path(self._other_program or usual).expanduser())).program(usual, env)

    def _argv(self, spec: RunSpec) -> list[str]:
        profile = self.profile
        arguments = [str(Path.home()) + word[1:] if word.startswith("~/") else word for word in profile.command[1:]]
        argv = [self.program_for(spec), *arguments]
        withheld = [name for tool in tools_not_given(spec, self.choices) for name in profile.tools.get(tool, ())]
        if profile.withhold_option and withheld:
            argv += [profile.withhold_option, ",".join(withheld)]
        if profile.model_option and (model := spec.model or self.choices.model):
            argv += [profile.model_option, model]
        return [*argv, *self.choices.extra_args]

    def login(self, env: dict[str, str]) -> Login:
        return Login("not checked: only a run shows it")

    def box_needs(self, spec: RunSpec) -> BoxNeeds:
        return box_needs(spec, self.profile, self._argv(spec))

    async def check_in_a_box(self, spec: RunSpec) -> None:
        """An agent need not know --version, so this sees only that its program can be run."""
        argv = [self.program_for(spec), "--version"]
        async with given_needs(spec, await asyncio.to_thread(self.box_needs, spec)) as inside:
            env = without_session(inside.env) | self.profile.env
            ended = await run_child(argv, cwd=inside.scratch, env=env, timeout_s=_TRIAL_S_MAX, box=inside.box)
        if ended.status in _CANNOT_BE_RUN:
            raise does_not_start(self.name, ended.tail)

    async def run(self, spec: RunSpec) -> Outcome:
        """A box shows the agent an unsafe file as empty. Where that cannot be done, there is no run."""
        for file in await asyncio.to_thread(unsafe_files_in, spec.worktree, self.profile):
            if not (spec.box and stays_inside(spec.worktree, file)) and not self.choices.full_access:
                text = (
                    f"It would load {file.relative_to(spec.worktree)}, which could widen its run. "
                    "Use the sandbox, remove the file, or give the task another runtime."
                )
                return Outcome("task_refused", text, answered=False)
        return await super().run(spec)

    def plain_server(self, home: Home) -> dict[str, Any]:
        return Installer(self.runtime).server(home)

    def launch(self, spec: RunSpec) -> Launch:
        import_module(f"{__package__}.process")  # The SDK is slow to load, and this thread may block.
        prompt = self.whole_prompt(spec, instructions(spec.worktree, ["AGENTS.md"]))
        return Launch(self._argv(spec), without_session(spec.env) | self.profile.env, prompt.encode(errors="replace"))

    def reader(self, spec: RunSpec) -> OutputReader:
        return AcpOutput(self.name, self.profile)

    async def follow(self, spec: RunSpec, launch: Launch, reader: OutputReader) -> Ended:
        from nightcrew_agents._runtimes.acp.client import WorkersClient
        from nightcrew_agents._runtimes.acp.process import follow_agent
        from nightcrew_agents._runtimes.acp.turns import SessionSettings

        assert isinstance(reader, AcpOutput)
        profile = self.profile
        model = None if profile.model_option else spec.model or self.choices.model
        settings = SessionSettings(self.name, self.server(spec), profile.mode, model, profile.wait_for_tools)
        client = WorkersClient(spec, profile, reader, Permissions(spec, self.choices, profile, self.allowance(spec)))
        return await follow_agent(spec, launch, settings, client, reader)
