"""What an agent is told when it asks for permission. Asking is its own choice, so only a box confines it."""

import os
import re
import shlex
from pathlib import Path

from nightcrew_agents._runtimes.acp.profile import Profile
from nightcrew_agents._runtimes.acp.tool_call import ToolCall
from nightcrew_agents._runtimes.choices import Choices
from nightcrew_agents._runtimes.unattended.allowance import CHANGING_FILES, READING, Allowance, simple_commands
from nightcrew_agents._runtimes.unattended.runner import RunSpec

# For a tool that the profile does not name: the tools of a role that its kind may stand for.
_TOOLS_BY_KIND = {
    "read": ["Read"],
    "search": ["Glob", "Grep"],
    "edit": ["Edit", "Write"],
    "delete": ["Edit", "Write"],
    "move": ["Edit", "Write"],
    "execute": ["Bash"],
    "fetch": ["WebFetch", "WebSearch"],
}
_SINGLE_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"|\\.)|'[^']*'""", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(|`|[<>]\(")
_RUNS_OR_WRITES = re.compile(r"find .* -(exec|ok|fprint|fls)|git .*--output", re.DOTALL)
_ONLY_INSIDE = "Use only paths inside this folder."


def tools_not_given(spec: RunSpec, choices: Choices) -> dict[str, str]:
    """By the names that roles use, each with the reason."""
    reasons = dict.fromkeys(spec.withheld_tools, "Your role does not have this tool.")
    if not choices.allows_web:
        reasons |= dict.fromkeys(("WebFetch", "WebSearch"), "This run has no web tools.")
    if spec.read_only:
        reasons |= dict.fromkeys(("Edit", "Write", "Bash"), "This run only reads: it has no edit tools and no shell.")
    return reasons


class Permissions:
    def __init__(self, spec: RunSpec, choices: Choices, profile: Profile, allowance: Allowance) -> None:
        self._spec, self._profile, self._allowance = spec, profile, allowance
        self._not_given = tools_not_given(spec, choices)
        self.has_any_command = choices.full_access or spec.box is not None

    def _tools_of(self, call: ToolCall) -> list[str]:
        named = [tool for tool, names in self._profile.tools.items() if call.name in names]
        return named or _TOOLS_BY_KIND.get(call.kind, [])

    def is_shell(self, call: ToolCall) -> bool:
        return not call.team_tool and "Bash" in self._tools_of(call)

    def files_changed_by(self, call: ToolCall) -> list[Path]:
        return [self.resolved(path) for path in call.paths] if self._edits(call) else []

    def _edits(self, call: ToolCall) -> bool:
        return not {"Edit", "Write"}.isdisjoint(self._tools_of(call))

    def resolved(self, path: str) -> Path:
        return Path(os.path.realpath(self._spec.worktree / os.path.expanduser(path)))  # noqa: PTH111 - It never raises.

    def why_refused(self, call: ToolCall) -> str:
        """Empty if the call may go ahead, leases aside."""
        if call.team_tool or call.kind == "think":
            return ""
        if call.kind == "switch_mode":
            return "A run stays in the mode that it was given."
        tools = self._tools_of(call)
        if not tools:
            is_unlimited = self.has_any_command and not (self._spec.read_only or self._spec.withheld_tools)
            return "" if is_unlimited else "This run does not have that tool."
        if all(tool in self._not_given for tool in tools):
            return self._not_given[tools[0]]
        if self.has_any_command:
            return ""
        if self._edits(call) and not call.paths:
            return "The edit names no file. Only a run in the sandbox, or with --full-access, may make such an edit."
        if not all(self._is_inside(path, to_read=not self._edits(call)) for path in call.paths):
            return _ONLY_INSIDE
        return self._fault_in_line(call.command) if self.is_shell(call) else ""

    def _is_inside(self, path: str, *, to_read: bool) -> bool:
        resolved = self.resolved(path)
        folders = [self._spec.worktree, *(self._spec.readable_folders if to_read else ())]
        is_inside = any(resolved.is_relative_to(os.path.realpath(folder)) for folder in folders)
        return is_inside and (to_read or resolved.name != ".git")

    def _fault_in_line(self, line: str) -> str:
        if line.strip() in self._allowance.given:
            return ""
        if _SUBSTITUTION.search(_SINGLE_QUOTED.sub(r"\1", line)):
            return "Use no $(...)."
        commands = list(simple_commands(line))
        if not commands or not all(map(self._allowance.covers, commands)) or any(map(_RUNS_OR_WRITES.match, commands)):
            return "It is not among the commands that this run may use."
        try:
            stays_inside = all(map(self._stays_inside, commands)) and all(map(self._may_write, _redirected_to(line)))
        except ValueError:
            return "Its quotes cannot be read."
        return "" if stays_inside else _ONLY_INSIDE

    def _stays_inside(self, command: str) -> bool:
        """Only the everyday commands are judged. A word that names no file, as in `grep /api`, is harmless to read."""
        program, *words = shlex.split(command)
        paths = [word.partition("=")[2] if word.startswith("-") else word for word in words]
        if program == "cd":
            return len(words) == 1 and words != ["-"] and self._may_write(words[0])
        if program in CHANGING_FILES:
            return all(map(self._may_write, paths))
        if program in (reading.split()[0] for reading in READING):
            return all(self._is_inside(path, to_read=True) for path in paths if os.path.exists(self.resolved(path)))  # noqa: PTH110
        return True

    def _may_write(self, path: str) -> bool:
        return path == os.devnull or (not path.startswith("$") and self._is_inside(path, to_read=False))


def _redirected_to(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words = list(lexer)
    return [words[place + 1] for place, word in enumerate(words[:-1]) if re.fullmatch(r"&?>[>|&]?", word)]
