"""The CLIs that nightcrew can wire up."""

from nightcrew_agents._runtimes.wiring.base import Wiring
from nightcrew_agents._runtimes.wiring.claude import ClaudeWiring
from nightcrew_agents._runtimes.wiring.codex import CodexWiring
from nightcrew_agents._runtimes.wiring.gemini import GeminiWiring

WIRINGS: dict[str, Wiring] = {wiring.name: wiring for wiring in (ClaudeWiring(), CodexWiring(), GeminiWiring())}
