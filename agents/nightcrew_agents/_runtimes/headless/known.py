"""The runtimes that a worker can run."""

from nightcrew_agents._runtimes.headless.base import Headless
from nightcrew_agents._runtimes.headless.exec import Exec

HEADLESS: dict[str, type[Headless]] = {runtime.name: runtime for runtime in (Exec,)}
