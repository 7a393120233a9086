"""Whether the night's work will be checked as the person expects. Workers read .nightcrew.toml from the base."""

from pathlib import Path
from typing import NamedTuple

from nightcrew._host.project import FILE_NAME, persons_copy
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.gates import parse_gates
from nightcrew_agents._git.clone.repository import LOCAL, Repository
from nightcrew_agents._git.landed.bases import read_base


class GatesInForce(NamedTuple):
    """For tasks on the default base."""

    gates: list[str]  # which finished work must pass
    landed_branch: str
    remote: str | None  # None if work stays in this clone
    advice: str  # what the person should do about the file, if anything


async def gates_in_force(folder: Path, team: str) -> GatesInForce:
    """Refuses if only the checkout's file has gates, since the person would take an unchecked night to be checked."""
    repository = await Repository.open(folder)
    base = await read_base(repository, team, await repository.default_branch())
    remote = None if repository.remote == LOCAL else repository.remote
    gates = [gate.name for gate in base.gates.when("task_completed")]
    file = persons_copy(repository.project)
    on_base = await repository.blob(base.tip, FILE_NAME)
    share = f"Commit it to {base.name}" + (f", and push that to {remote}" if remote else "")

    advice = ""
    if on_base and file.exists() and on_base != await repository.git("hash-object", "--", str(file)):
        differs = f"Workers go by the {FILE_NAME} on {base.name}"
        if not gates and parse_gates(file.read_bytes(), str(file)).when("task_completed"):
            message = f"{differs}, which has none of the gates in your copy. Their work would land unchecked."
            raise Refused("bad_config", message, f"{share}. Then run this again.")
        advice = f"{differs}, and your copy differs. Is yours the newer? {share}."
    elif not gates:
        advice = "Run `nightcrew init --detect`, which finds your tests and makes them gates."
        if on_base:
            advice += f" It changes {FILE_NAME}. {share}."
    elif not on_base:
        advice = f"Your copy of {FILE_NAME} serves this machine, so leave it in place. {share}, for other machines."
    return GatesInForce(gates, base.landed_branch, remote, advice)
