"""What running claude, codex and gemini has in common."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes import SESSION_VARIABLES
from nightcrew_agents._runtimes.headless.base import Headless, Reader, RunSpec
from nightcrew_agents._runtimes.wiring.base import FORWARDED
from nightcrew_agents._runtimes.wiring.known import WIRINGS
from nightcrew_agents._text import one_line

ATTACHING = ("NIGHTCREW_HOME", *FORWARDED, "NIGHTCREW_TASK")

# Left by a coding session in whose shell the worker was started, or able to switch hooks off. Logins are kept.
_INHERITED = re.compile(
    "|".join(SESSION_VARIABLES)
    + r"|CLAUDECODE|CLAUDE_(PROJECT_DIR|ENV_FILE)"
    + r"|CLAUDE_CODE_(ENTRYPOINT|CHILD_SESSION|MESSAGING_\w+|SSE_PORT|SIMPLE|SAFE_MODE)"
    + r"|CODEX_(CI|SANDBOX\w*)"
    + r"|GEMINI_(SESSION_ID|PROJECT_DIR|CWD|PLANS_DIR)"
    + r"|GEMINI_CLI_(IN_SHELL|NESTED_SESSION|IDE_\w+|TRUST_WORKSPACE|TRUSTED_FOLDERS_PATH)"
)
_SIMPLE_COMMAND = re.compile(r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[<>]&|[^;&|\n])+""", re.DOTALL)
_REDIRECTIONS = re.compile(r"""(\s+\d?[<>]+&?\s*[^\s'"]+)+\s*$""")
_WRAPPED = re.compile(r"""(?:ba)?sh -c (['"])(.*)\1""", re.DOTALL)
_TELLING_ARGUMENTS = ("command", "file_path", "notebook_path", "pattern", "dir_path", "url", "query")
_SHOWN_CHARS = 200


def _forms(line: str) -> Iterator[str]:
    """The CLIs judge a shell line whole, and then each command in it without its redirections."""
    yield line.strip()
    for part in _SIMPLE_COMMAND.findall(line):
        yield (command := _REDIRECTIONS.sub("", part).strip())
        if wrapped := _WRAPPED.fullmatch(command):
            yield from _forms(wrapped[2])


def without_session(env: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _INHERITED.fullmatch(name)}


class Vendor(Headless):
    def program(self, env: dict[str, str]) -> str:
        """Absolute, since the run starts in another folder."""
        wanted = self.choices.command or self.name
        if found := shutil.which(wanted, path=env.get("PATH")):
            return str(Path(found).absolute())
        hint = f"Install {self.name} and put it on PATH, or give its path with --command."
        raise Refused("cli_missing", f"There is no program {wanted}.", hint)

    def check(self, env: dict[str, str]) -> None:
        self.program(env)

    def environment(self, spec: RunSpec) -> dict[str, str]:
        return without_session(spec.env)

    def server(self, spec: RunSpec) -> dict[str, Any]:
        """With the variables spelled out, because two of the CLIs withhold their own from a server."""
        server = WIRINGS[self.name].server(spec.home)
        return server | {"env": server["env"] | {name: spec.env[name] for name in ATTACHING if name in spec.env}}

    def commands(self, spec: RunSpec) -> list[str]:
        lines = (*spec.test_commands, *self.choices.allowed_commands)
        return list(dict.fromkeys(form for line in lines for form in _forms(line) if form))

    def chosen_arguments(self, model: str | None = None) -> list[str]:
        model = model or self.choices.model
        return [*(["--model", model] if model else []), *self.choices.extra_args]


def prompt_for(spec: RunSpec, instructions: str) -> str:
    """Begins with our words, since a CLI takes only a leading slash for a command."""
    return f"This is an unattended run.\n\n{instructions}{spec.prompt}"


def call_line(tool: str, arguments: Any) -> str:
    telling = [arguments[key] for key in _TELLING_ARGUMENTS if key in arguments] if isinstance(arguments, dict) else []
    detail = telling[0] if telling else json.dumps(arguments, ensure_ascii=False) if arguments else ""
    return f"{re.sub(r'^mcp_+nightcrew_+', '', tool)} {detail}"


def exit_report(name: str, status: int, stderr: str) -> str:
    return f"{name} exited with status {status} before it had finished.\n{stderr}".strip()


class EventReader(Reader):
    """For output that is one JSON object a line."""

    def feed(self, line: str) -> str | None:
        try:
            shown = self.take(json.loads(line))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):  # No event, or of a new shape.
            return None
        return "\n".join(one_line(text, _SHOWN_CHARS) for text in shown if text.strip()) or None

    def take(self, event: dict[str, Any]) -> list[str]:
        """Note the event, and give the lines to show for it."""
        raise NotImplementedError
