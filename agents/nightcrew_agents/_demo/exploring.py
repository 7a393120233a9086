"""The demo's dashboard, left open for the person to explore."""

import json
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._demo.throwaway import NIGHTCREW, ThrowawayHub


def serve_dashboard(hub: ThrowawayHub, repo: Path, announce: Callable[[str], None]) -> None:
    """Returns at Ctrl-C. `announce` is given the address."""
    argv = [*NIGHTCREW, "dashboard", "--json"]
    with subprocess.Popen(
        argv, cwd=repo, env=hub.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
    ) as dashboard:
        try:
            assert dashboard.stdout
            answer = json.loads(dashboard.stdout.readline() or "{}")
            if "url" in answer:
                announce(answer["url"])
                dashboard.wait()
            cause = answer.get("error", {}).get("message", "")
            raise Refused("program_failed", f"The demo's dashboard has ended. {cause}".strip(), "Run the demo again.")
        except SystemExit as stop:  # The throwaway hub turns signals into this.
            if stop.code != 128 + signal.SIGINT:
                raise
        finally:
            dashboard.terminate()
