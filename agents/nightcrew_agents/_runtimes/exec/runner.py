"""Running the operator's shell command."""

import os
import shlex
import shutil
from collections import deque
from pathlib import Path

from nightcrew._protocol import limits
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes.unattended.box_needs import BoxNeeds
from nightcrew_agents._runtimes.unattended.instructions import instructions
from nightcrew_agents._runtimes.unattended.process_runner import Launch, OutputReader, ProcessRunner
from nightcrew_agents._runtimes.unattended.runner import MODE_VARIABLE, Outcome, RunSpec

_SHELL_SYNTAX = set("|&;<>()$`=*?{~")
_BUILT_IN = {"cd", "exit", "exec", "if", "for", "while", "case", "export", "set", "trap", "read", ".", ":", "!", "["}
# An exec command is given no MCP server, and may hand its prompt to a model.
_WITHOUT_TOOLS = "This is an unattended run. If you have no tool task_update, use the shell in its place: {commands}."
_COMMANDS = {
    "work": (
        "`nightcrew task done ID --summary TEXT`, `nightcrew task fail ID REASON`, "
        "`nightcrew task ask ID QUESTION [--option A]... [--assume TEXT]` or `nightcrew task note ID TEXT --lesson`"
    ),
    "plan": "`nightcrew task propose ID PLAN`",
    "review": "`nightcrew task approve ID` or `nightcrew task reject ID FINDINGS`",
}


class _ExecOutput(OutputReader):
    def __init__(self, *, is_a_plan: bool) -> None:
        """The end of a plan could pass for the whole, so more of one is kept than the hub would take."""
        self._last_lines: deque[str] = deque(maxlen=limits.DRAFT_BYTES_MAX if is_a_plan else 40)
        self._line_chars_max = limits.DRAFT_BYTES_MAX + 1 if is_a_plan else 2000

    def feed(self, line: str) -> str:
        self._last_lines.append(line[: self._line_chars_max])
        return line

    def outcome(self, status: int, stderr: str) -> Outcome:
        output = "\n".join(self._last_lines).strip()
        if status == 0:
            return Outcome("finished", output)
        if status == os.EX_TEMPFAIL:
            return Outcome("limited", output)
        return Outcome("failed", f"The command exited with status {status}.\n{output}\n{stderr}".strip())


class ExecRunner(ProcessRunner):
    def check_program(self, env: dict[str, str]) -> None:
        command = self.choices.command
        if not command or not command.strip():
            raise Refused("bad_usage", "The exec runtime has nothing to run.", "Give it with --command CMD.")
        try:
            program = shlex.split(command)[0]
        except ValueError as error:
            raise Refused("bad_usage", f"The command cannot be read: {error}.", "Check its quotes.") from None
        in_the_worktree = "/" in program and not program.startswith("/")
        needs_path = not (in_the_worktree or program in _BUILT_IN or _SHELL_SYNTAX & set(program))
        if needs_path and not shutil.which(program, path=env.get("PATH")):
            raise Refused("cli_missing", f"There is no program {program}.", "Install it, or correct --command.")

    def box_needs(self, spec: RunSpec) -> BoxNeeds:
        """The files that the command names by their whole path, such as its script."""
        words = [*shlex.split(self.choices.command or ""), *self.choices.extra_args]
        paths = [Path(os.path.expanduser(word)) for word in words]  # noqa: PTH111 - It never raises.
        return BoxNeeds(programs=[path for path in paths if path.is_absolute() and os.path.isfile(path)])  # noqa: PTH113

    def opening(self, spec: RunSpec) -> str:
        return _WITHOUT_TOOLS.format(commands=_COMMANDS[spec.mode])

    def launch(self, spec: RunSpec) -> Launch:
        prompt = spec.scratch / "prompt.txt"
        prompt.write_text(f"{self.opening(spec)}\n\n{instructions(spec.worktree)}{spec.prompt}")
        line = " ".join([self.choices.command or "", *map(shlex.quote, self.choices.extra_args)]).rstrip()
        extra = {"NIGHTCREW_PROMPT_FILE": str(prompt), MODE_VARIABLE: spec.mode}
        extra |= {"NIGHTCREW_ROLE": spec.role.name if spec.role else "", "NIGHTCREW_MODEL": spec.model or ""}
        return Launch(["/bin/sh", "-c", line], spec.env | extra, spec.task_json)

    def reader(self, spec: RunSpec) -> OutputReader:
        return _ExecOutput(is_a_plan=spec.mode == "plan")
