"""opencode and Qwen Code against a scripted Messages API. `python -m tests.rigs.vendors.agents` installs them.

Only slow tests use them, so they are installed apart from the other CLIs.
"""

import os
import platform
import re
import sys

import pytest

from nightcrew_agents._runtimes import SHIPPED_AGENTS_FOLDER
from nightcrew_agents._runtimes.acp.profile import read_profile
from tests.rigs import programs
from tests.rigs.vendors import setup
from tests.rigs.vendors.base import DUMMY_KEY, Rig, merge_json
from tests.rigs.vendors.claude import ClaudeStub
from tests.rigs.vendors.steps import Shell, Tool, UsageLimit, Write, claude_call

MODEL = "claude-sonnet-4-5"
NOT_INSTALLED = "The tests of opencode and Qwen Code need npm, and micromamba to fetch Node 22."


def _tested_version(name):
    return read_profile(SHIPPED_AGENTS_FOLDER / f"{name}.toml").tested_version


def install():
    """Gives the folders for PATH, or None if they cannot be installed here."""
    node = setup.has_node() and programs.later_node()
    if not node:
        return None
    # The package opencode-ai would bring every build for this system, of 200 MB each.
    build = f"opencode-{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
    opencode = setup.install_package(f"{build}@{_tested_version('opencode')}") / build / "bin"
    qwen = setup.install_package(f"@qwen-code/qwen-code@{_tested_version('qwen')}", "--omit=optional")
    return [opencode, qwen / ".bin", node]


class _AgentStub(ClaudeStub):
    def __init__(self, steps, in_its_terms):
        self._in_its_terms = in_its_terms
        super().__init__(steps)

    def reply(self, step, request):
        reply = super().reply(self._in_its_terms(step, request), request)
        if isinstance(step, UsageLimit):
            reply.headers |= {"retry-after": "3600", "x-should-retry": "false"}
        return reply


class _Agent(Rig):
    """It runs only under a worker, in a box, from which the stub alone can be reached."""

    def __init__(self, steps=(), **options):
        folders = install()
        if not folders:
            (pytest.skip if setup.is_optional() else pytest.fail)(NOT_INSTALLED)
        super().__init__(_AgentStub(steps, self.in_its_terms), **options)
        self.env["PATH"] = os.pathsep.join([*map(str, folders), self.env["PATH"]])
        self.program = next(folder / self.name for folder in folders if (folder / self.name).exists())


class Opencode(_Agent):
    name = "opencode"

    def vendor_env(self):
        return {}

    def write_config(self):
        provider = {"anthropic": {"options": {"baseURL": f"{self.stub.url}/v1"}}}
        settings = {"$schema": "none", "model": f"anthropic/{MODEL}", "share": "disabled", "provider": provider}
        merge_json(self.home / ".config/opencode/opencode.json", settings)
        merge_json(self.home / ".local/share/opencode/auth.json", {"anthropic": {"type": "api", "key": DUMMY_KEY}})

    def in_its_terms(self, step, request):
        match step:
            case Tool():
                return claude_call(f"nightcrew_{step.name}", **step.args)
            case Write(path, content):
                return claude_call("write", filePath=str(path), content=content)
            case Shell(command):
                return claude_call("bash", command=command, description="Run it")
        return step


class Qwen(_Agent):
    name = "qwen"

    def vendor_env(self):
        return {"ANTHROPIC_API_KEY": DUMMY_KEY, "ANTHROPIC_BASE_URL": self.stub.url, "ANTHROPIC_MODEL": MODEL}

    def write_config(self):
        merge_json(self.home / ".qwen/settings.json", {"security": {"auth": {"selectedType": "anthropic"}}})
        # Or it asks the model for a suggestion after each turn, which could take the next run's step.
        merge_json(self.home / ".qwen/settings.json", {"ui": {"enableFollowupSuggestions": False}})

    def in_its_terms(self, step, request):
        match step:
            case Write(path, content):
                folder = re.search(r"working in the directory: (.+)", request.text)[1]  # It takes only whole paths.
                return claude_call("write_file", file_path=f"{folder}/{path}", content=content)
            case Shell(command):
                return claude_call("run_shell_command", command=command, is_background=False)
        return step


AGENTS = {rig.name: rig for rig in (Opencode, Qwen)}


def main():
    folders = install()
    print(f"opencode and Qwen Code are in {programs.TOOLS}" if folders else NOT_INSTALLED)
    return 0 if folders or setup.is_optional() else 1


if __name__ == "__main__":
    sys.exit(main())
