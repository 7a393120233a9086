"""What the runners of coding CLIs have in common: nightcrew's hooks and tools, the shell's limits, and the login."""

import asyncio
import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from nightcrew._host.daemons import python_module
from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import Failure
from nightcrew_agents._execution.children import run_child, run_probe
from nightcrew_agents._runtimes.choices import without_session
from nightcrew_agents._runtimes.installer import FORWARDED_VARIABLES, installers
from nightcrew_agents._runtimes.unattended.allowance import Allowance, allowance_for
from nightcrew_agents._runtimes.unattended.box_needs import given_needs, login_stays_outside
from nightcrew_agents._runtimes.unattended.process_runner import ProcessRunner, RefusedCommand
from nightcrew_agents._runtimes.unattended.runner import MODE_VARIABLE, Login, RunSpec
from nightcrew_agents._text.safe import cut_middle, one_line

RUN_VARIABLES = ("NIGHTCREW_HOME", *FORWARDED_VARIABLES, "NIGHTCREW_TASK")  # which tie a process to its worker's run
BY_THE_TOKEN = "billed by the token"
_LOGIN_CHARS_MAX = 200  # A heartbeat has room for no more.
_TRIAL_S_MAX = 120
# With their checks off, Claude Code and Codex still ask before some uses of `rm`. In a box, this hook says yes.
_YES = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
_SAY_YES = {"type": "command", "command": f"cat >/dev/null; echo {shlex.quote(json.dumps(_YES))}"}
APPROVING_HOOKS = {"PermissionRequest": [{"hooks": [_SAY_YES]}]}
_IN_A_BOX = (
    "You are in a sandbox with ports of its own, where only what you write in this folder is kept. The network is "
    "closed but for the hosts that this project needs, by way of the proxy in HTTPS_PROXY. If the task cannot be done "
    "without a host that is refused, call task_update with action fail and name the host: a person is then asked to "
    "allow it. Before you finish, wait for the background commands whose results you need, and stop the others."
)
_READING_IN_A_BOX = "You are in a sandbox, whose network is closed but for the hosts that this project needs."


class CliRunner(ProcessRunner):
    def program(self, env: dict[str, str]) -> str:
        return self.choices.program(self.name, env)

    def program_for(self, spec: RunSpec) -> str:
        """A run's PATH leads into its worktree first, where an earlier run may have left a program of that name."""
        folders = map(Path, spec.env.get("PATH", os.defpath).split(os.pathsep))
        outside = [
            str(folder) for folder in folders if folder.is_absolute() and not folder.is_relative_to(spec.worktree)
        ]
        return self.program({"PATH": os.pathsep.join(outside)})

    def has_any_command(self, spec: RunSpec) -> bool:
        """Whether the CLI's own permission checks are off."""
        return self.choices.full_access or spec.box is not None

    def check_program(self, env: dict[str, str]) -> None:
        self.program(env)

    async def check_in_a_box(self, spec: RunSpec) -> None:
        choices = self.choices._replace(command=self.program_for(spec))
        printed: list[str] = []
        async with given_needs(spec, await asyncio.to_thread(self.box_needs, spec)) as inside:
            ended = await run_child(
                [*python_module("nightcrew_agents._runtimes.unattended.box_trial"), self.name],
                cwd=inside.scratch,
                env=without_session(inside.env),
                stdin=msgspec.json.encode(choices),
                on_stdout=printed.append,
                timeout_s=_TRIAL_S_MAX,
                box=inside.box,
            )
        if printed:
            raise msgspec.json.decode(printed[-1], type=Failure).refusal()
        if ended.status != 0 and not ended.cut_short:  # A busy machine proves nothing.
            raise does_not_start("nightcrew", ended.tail)

    def check_from_inside(self, env: dict[str, str]) -> None:
        try:
            version = run_probe([self.choices.command or self.name, "--version"], cwd=Path.cwd(), env=env)
        except OSError as error:
            raise does_not_start(self.name, str(error)) from None
        except subprocess.TimeoutExpired:
            return
        if version.status != 0:
            raise does_not_start(self.name, version.stderr)
        if fix := self.login(env).fix:
            raise login_stays_outside(f"The login that {self.name} has on this machine", f"{fix}.")

    def login(self, env: dict[str, str]) -> Login:
        """The CLI is asked in an empty folder, since a run does not read a repository's settings either."""
        try:
            with tempfile.TemporaryDirectory() as folder:
                login = self.ask_login(self.program(env), without_session(env), Path(folder))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, Refused, subprocess.TimeoutExpired):
            return Login(f"not checked: {self.name} did not say")
        if login.fix and self.choices.extra_args:
            return Login("not checked: --arg may supply one")
        return login._replace(description=one_line(login.description, _LOGIN_CHARS_MAX))

    def ask_login(self, program: str, env: dict[str, str], folder: Path) -> Login:
        """May raise if the CLI's answer has an unknown shape."""
        raise NotImplementedError

    def hooks(self, spec: RunSpec) -> dict[str, list[dict[str, Any]]]:
        return installers()[self.name].hooks(spec.home)

    def plain_server(self, home: Home) -> dict[str, Any]:
        return installers()[self.name].server(home)

    def server(self, spec: RunSpec) -> dict[str, Any]:
        """The MCP server's settings. They spell out the run's variables, which some CLIs withhold from a server."""
        server = self.plain_server(spec.home)
        variables = {name: spec.env[name] for name in RUN_VARIABLES if name in spec.env}
        return server | {"env": server["env"] | variables | {MODE_VARIABLE: spec.mode}}

    def allowance(self, spec: RunSpec) -> Allowance:
        return allowance_for(spec, self.choices.allowed_commands)

    def describe_shell(self, spec: RunSpec) -> str:
        """The shell's limits, for the prompt. Empty for a run that has no shell, or has no limits on it."""
        if spec.read_only or self.has_any_command(spec) or "Bash" in spec.withheld_tools:
            return ""
        return self.allowance(spec).describe()

    def describe_limits(self, spec: RunSpec) -> str:
        """All that this CLI would refuse the run, for the prompt."""
        return self.describe_shell(spec)

    def opening(self, spec: RunSpec) -> str:
        """The prompt begins with our words, since a CLI takes only a leading slash for a command."""
        sentences = ["This is an unattended run."]
        if spec.box:
            sentences.append(_READING_IN_A_BOX if spec.read_only else _IN_A_BOX)
        return " ".join([*sentences, self.describe_limits(spec)]).strip()

    def whole_prompt(self, spec: RunSpec, instructions: str) -> str:
        return f"{self.opening(spec)}\n\n{instructions}{spec.prompt}"

    def options_to_allow(self, spec: RunSpec, refusal: RefusedCommand) -> list[str]:
        if not self.describe_shell(spec):
            return []
        return [f"--allow {shlex.quote(command)}" for command in self.allowance(spec).lacks(refusal.command)]


def does_not_start(program: str, output: str) -> Refused:
    message = f"{program} does not start in the sandbox: {cut_middle(output.strip(), 600)}"
    hint = (
        "Add the folder that it lacks to `read` under [sandbox]. Or let the worker run unconfined, with --no-sandbox."
    )
    return Refused("no_sandbox", message, hint)


def paid_by(payer: str) -> Login:
    return Login(f"found; paid by {payer}")
