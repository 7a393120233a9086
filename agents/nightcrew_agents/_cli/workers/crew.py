"""The `--start` of `nightcrew tonight`."""

import asyncio
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict

from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._actions.checkout.gates_in_force import GatesInForce, gates_in_force
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._cli.not_for_runs import refuse_if_a_run
from nightcrew_agents._cli.workers.spawn import work_command
from nightcrew_agents._cli.workers.work import stop_time
from nightcrew_agents._spawn.crew import Crew, CrewWorker, passed_over_lines, start_crew
from nightcrew_agents._text.safe import clock, several


def start_tonight(cli: Invocation, until: str | None) -> tuple[dict[str, Any], str]:
    """What was done, as JSON keys and in words."""
    refuse_if_a_run("spawn")
    stop_at = stop_time(cli, until)
    until_at = None if stop_at is None else datetime.fromtimestamp(stop_at, UTC)
    if until_at and until_at <= datetime.now(UTC):
        raise Refused("bad_usage", "That time is not in the future.", "Give --until a time such as 08:00.")
    if cli.project:  # Otherwise the next step says to run `init`, which helps more than that a team is unknown.
        cli.client.call(c.ShowTeam())
    in_force = asyncio.run(gates_in_force(cli.cwd, cli.team))
    crew = start_crew(cli.context, lambda runtime: work_command(cli, {"runtime": runtime.name}, stop_at), until_at)
    paragraphs = [_workers(cli, crew, until_at), passed_over_lines(crew), _landing(in_force), _watching(crew)]
    return asdict(crew) | in_force._asdict(), "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _workers(cli: Invocation, crew: Crew, until_at: datetime | None) -> list[str]:
    def how_long(worker: CrewWorker) -> str:
        if worker.until_at is None:
            return "until you stop it"
        return f"until {clock(worker.until_at, datetime.now(UTC), cli.out.tz)}"

    lines = []
    for worker in crew.started:
        lines.append(f"Started {worker.name}, which works {how_long(worker)}.")
        lines += [f"  Login: {worker.login}.", f"  Log: {worker.log}"]
    for worker in crew.already_running:
        lines.append(f"{worker.name} is already running, so no other {worker.runtime} was started.")
        if until_at:
            lines.append(f"  It works {how_long(worker)}. To give it another time, stop it first.")
    if crew.started:
        lines.append("You can close this terminal. A worker that crashes is started again.")
    return lines


def _landing(in_force: GatesInForce) -> list[str]:
    place = f"{in_force.landed_branch}, " + (f"on {in_force.remote}" if in_force.remote else "in this clone")
    if in_force.gates:
        landing = f"Work lands on {place}, once it passes {several(in_force.gates)}."
    else:
        landing = f"Warning: no gate is set, so work lands UNCHECKED on {place}."
    return list(filter(None, [landing, in_force.advice]))


def _watching(crew: Crew) -> list[str]:
    first = [*crew.started, *crew.already_running][0]
    return [
        "To watch: `nightcrew status --watch`, or `nightcrew dashboard`. In the morning: `nightcrew brief`.",
        f"To stop: `nightcrew agent shutdown {first.name}` for one, or `nightcrew down` for all and the hub.",
    ]
