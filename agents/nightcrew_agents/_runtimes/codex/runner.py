"""Running `codex exec`. All that nightcrew adds is on the command line, so it holds for one run and is not saved."""

import hashlib
import re
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import tomlkit

from nightcrew._host.home import Home, private_folder, write_file
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.box.bubblewrap import readable
from nightcrew_agents._execution.children import run_probe
from nightcrew_agents._execution.folders import remove_tree
from nightcrew_agents._runtimes.choices import without_session
from nightcrew_agents._runtimes.codex import sandbox
from nightcrew_agents._runtimes.codex.app_server import ListedHook, list_hooks
from nightcrew_agents._runtimes.codex.in_a_box import box_needs
from nightcrew_agents._runtimes.codex.login import ask_login
from nightcrew_agents._runtimes.codex.output import CodexOutput
from nightcrew_agents._runtimes.hook_line import hook_line
from nightcrew_agents._runtimes.installer import SERVER_NAME, installers
from nightcrew_agents._runtimes.unattended.box_needs import BoxNeeds
from nightcrew_agents._runtimes.unattended.cli_runner import APPROVING_HOOKS, CliRunner
from nightcrew_agents._runtimes.unattended.instructions import instructions
from nightcrew_agents._runtimes.unattended.process_runner import Launch, OutputReader, RefusedCommand
from nightcrew_agents._runtimes.unattended.runner import Login, Outcome, RunSpec
from nightcrew_agents._settings_files.entries import is_ours
from nightcrew_agents._text.safe import cut_middle

_NO_SANDBOX = re.compile(r"danger-full-access|--dangerously-bypass-approvals-and-sandbox|--yolo")
_FROM_FLAGS = "<session-flags>"  # in the key of a hook that the command line defines
_INSTRUCTION_FILES = ("AGENTS.override.md", "AGENTS.md")


def _config_arguments(settings: dict[str, Any]) -> list[str]:
    """Settings as `-c` arguments. The keys are dotted paths, so a name that has a dot must be inside a value."""
    options = []
    for key, value in settings.items():
        holder = tomlkit.array()  # Inside an array, tomlkit writes tables inline.
        holder.append(value)
        options += ["-c", f"{key}={holder.as_string()[1:-1]}"]
    return options


def _hook_arguments(hooks: dict[str, list[dict[str, Any]]]) -> list[str]:
    return _config_arguments({"features.hooks": True, **{f"hooks.{event}": groups for event, groups in hooks.items()}})


def _is_read_only(spec: RunSpec) -> bool:
    return spec.read_only or (spec.role is not None and spec.role.only_reads)


def _temporary_folder(spec: RunSpec) -> Path:
    """A socket's path holds 104 bytes on macOS, of which the run's scratch folder would take most."""
    if spec.box:
        return spec.scratch / "tmp"
    return spec.home.temporary_folders / hashlib.sha256(bytes(spec.scratch)).hexdigest()[:8]


class CodexRunner(CliRunner):
    async def run(self, spec: RunSpec) -> Outcome:
        try:
            return await super().run(spec)
        finally:
            remove_tree(_temporary_folder(spec))

    def check_sandbox(self, env: dict[str, str]) -> None:
        """Where its sandbox cannot start, Codex fails every command and still exits 0."""
        if self.choices.full_access or _NO_SANDBOX.search(" ".join(self.choices.extra_args)):
            return
        argv = [self.program(env), "sandbox", *_config_arguments(sandbox.TRIAL), "--", "true"]
        try:
            with tempfile.TemporaryDirectory() as folder:
                trial = run_probe(argv, cwd=Path(folder), env=without_session(env))
        except subprocess.TimeoutExpired:  # A busy machine proves nothing.
            return
        if trial.status != 0:
            cause = cut_middle(trial.stderr, 600)
            message = f"Codex's sandbox does not start here, so a run could use no command: {cause}"
            raise Refused("bad_config", message, sandbox.REMEDY)

    def box_needs(self, spec: RunSpec) -> BoxNeeds:
        needs = box_needs(spec, self.program_for(spec), self.choices.extra_args)
        if _is_read_only(spec):  # Codex's own sandbox would need a user namespace within the box's.
            return needs.also(BoxNeeds(mounts=[readable(spec.worktree)]))
        return needs

    def check_from_inside(self, env: dict[str, str]) -> None:
        super().check_from_inside(env)
        home = Home.current()
        command = [self.program(env), *_hook_arguments(installers()[self.name].hooks(home))]
        self._list_hooks(command, home, Path.cwd(), Path.cwd())

    def launch(self, spec: RunSpec) -> Launch:
        program = self.program_for(spec)
        temporary = _temporary_folder(spec)
        private_folder(temporary)
        options = _config_arguments(
            {
                # A worktree would otherwise have its repository's trust, and so its .codex folder would count.
                "projects": {str(spec.worktree.resolve()): {"trust_level": "untrusted"}},
                "allow_login_shell": False,  # Its profile would replace the PATH that leads into the worktree.
                f"mcp_servers.{SERVER_NAME}": self.server(spec) | {"required": True, "enabled": True},
            }
        )
        if spec.box:  # The only hooks there are these.
            options += _hook_arguments(self.hooks(spec) | APPROVING_HOOKS)
            options.append("--dangerously-bypass-hook-trust")
        else:
            options += _hook_arguments(self.hooks(spec))
            options += _config_arguments({"hooks.state": self._hook_trust(spec, [program, *options])})
        argv = [program, "exec", "--json", *options, *self._access_arguments(spec, temporary)]
        argv += self.choices.arguments(spec.model)
        prompt = self.whole_prompt(spec, instructions(spec.worktree, _INSTRUCTION_FILES))
        return Launch(argv, without_session(spec.env) | {"TMPDIR": str(temporary)}, prompt.encode(errors="replace"))

    def _access_arguments(self, spec: RunSpec, temporary: Path) -> list[str]:
        settings: dict[str, Any] = {} if spec.box else {"approval_policy": "never"}
        read_only = _is_read_only(spec)
        if not self.choices.allows_web or "WebSearch" in spec.withheld_tools:
            settings["web_search"] = "disabled"
        if spec.box or (self.choices.full_access and not read_only):
            return ["--sandbox", "danger-full-access", *_config_arguments(settings)]
        # Without --ignore-rules, a command that one of the person's rules allows would run outside the sandbox.
        if read_only:
            return ["--sandbox", "read-only", "--ignore-rules", *_config_arguments(settings)]
        settings |= sandbox.settings(spec, temporary, network=self.choices.network)
        return ["--ignore-rules", *_config_arguments(settings)]

    def describe_shell(self, spec: RunSpec) -> str:
        if _is_read_only(spec) and spec.box:
            return "This run cannot change the files in this folder."
        if _is_read_only(spec) or self.has_any_command(spec):
            return ""
        return sandbox.describe(network=self.choices.network)

    def options_to_allow(self, spec: RunSpec, refusal: RefusedCommand) -> list[str]:
        if spec.box or not self.describe_shell(spec):
            return []
        options = sandbox.options_to_allow(refusal.message)
        return [option for option in options if option != "--network" or not self.choices.network]

    def _hook_trust(self, spec: RunSpec, command: list[str]) -> dict[str, dict[str, Any]]:
        """Settings that trust the hooks in `command`, by Codex's own hashes, and switch the installed copies off."""
        listed, from_flags = self._list_hooks(command, spec.home, spec.scratch, spec.worktree)
        installed = {hook.key: {"enabled": False} for hook in listed if is_ours(hook.command)}
        return installed | {hook.key: {"enabled": True, "trusted_hash": hook.current_hash} for hook in from_flags}

    def _list_hooks(
        self, command: list[str], home: Home, scratch: Path, folder: Path
    ) -> tuple[list[ListedHook], list[ListedHook]]:
        """All the hooks that apply in `folder`, and ours from `command`. Refuses if Codex passes those over."""
        with_hooks = scratch / "codex"
        write_file(with_hooks, f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'.encode(), 0o700)
        listed, complaints = list_hooks(str(with_hooks), folder)
        line = hook_line(home, self.name)
        from_flags = [hook for hook in listed if _FROM_FLAGS in hook.key and hook.command == line]
        if not from_flags:
            message = f"Codex does not load nightcrew's hooks, so edits would not be guarded. {complaints}".strip()
            raise Refused("bad_config", message, "Update codex, or have its administrator allow hooks.")
        return listed, from_flags

    def ask_login(self, program: str, env: dict[str, str], folder: Path) -> Login:
        return ask_login(program, env, folder)

    def reader(self, spec: RunSpec) -> OutputReader:
        return CodexOutput(spec)
