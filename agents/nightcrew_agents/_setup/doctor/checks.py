"""Every check, in the order in which it is reported. They run side by side, since most of them only wait."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew_agents._runtimes.installer import installers
from nightcrew_agents._setup.doctor import clis, clock, hub, operations, phone, repository
from nightcrew_agents._setup.doctor.finding import Check, CheckContext, Finding

# A check that raises has failed, under the name given here. One that does not apply yields nothing.
CHECKS: list[tuple[str, Check]] = [
    ("credentials", hub.credentials),
    ("hub", hub.hub),
    ("logs", hub.logs),
    ("node", hub.node_or_standby),
    ("replicas", hub.broker),
    ("adapter", hub.adapter),
    ("clock", clock.hub_time),
    ("phone", phone.topic),
    ("release", operations.release),
    ("service", operations.service),
    ("disk", operations.disk),
    ("backups", operations.backups),
    ("launcher", clis.launcher),
    *((name, partial(clis.installed, installer)) for name, installer in installers().items()),
    *((f"{name}_version", partial(clis.version, installer)) for name, installer in installers().items()),
    ("agents", clis.other_agents),
    ("sessions", clis.sessions),
    ("team", repository.team),
    ("gates", repository.gates),
    ("git_remote", repository.git_remote),
    ("guard", repository.guard),
    ("sandbox", repository.sandbox),
]


def examine(home: Home, cwd: Path, team: str | None) -> list[Finding]:
    with ThreadPoolExecutor(len(CHECKS) + 1) as pool:
        context = CheckContext(home, cwd, team, pool.submit(asyncio.run, hub.ask_hub(home)))
        running = [pool.submit(_run, name, check, context) for name, check in CHECKS]
        return [finding for future in running for finding in future.result()]


def _run(name: str, check: Check, context: CheckContext) -> list[Finding]:
    try:
        return list(check(context))
    except (Refused, Unreachable) as error:
        return [Finding(name, "fail", error.message, error.hint)]
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return [Finding(name, "fail", f"{place}{error.strerror or error}.", "Check that it exists and may be used.")]
