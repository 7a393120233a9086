"""The runtimes that a worker can run."""

from nightcrew_agents._runtimes.headless.base import Headless
from nightcrew_agents._runtimes.headless.claude import Claude
from nightcrew_agents._runtimes.headless.codex import Codex
from nightcrew_agents._runtimes.headless.exec import Exec
from nightcrew_agents._runtimes.headless.gemini import Gemini

HEADLESS: dict[str, type[Headless]] = {runtime.name: runtime for runtime in (Claude, Codex, Gemini, Exec)}
