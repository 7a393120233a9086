"""The vendors that nightcrew knows."""

from nightcrew_agents._runtimes.base import Runtime
from nightcrew_agents._runtimes.claude import Claude
from nightcrew_agents._runtimes.codex import Codex
from nightcrew_agents._runtimes.gemini import Gemini

RUNTIMES: dict[str, Runtime] = {runtime.name: runtime for runtime in (Claude(), Codex(), Gemini())}
