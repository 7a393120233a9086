"""What a person or a session is told of a task's role, model and skill, by what this machine has."""

from collections.abc import Iterable
from pathlib import Path

from nightcrew._protocol import views
from nightcrew._protocol.plans import Planned
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._roles.finding import find_role, find_skill, no_role, no_skill
from nightcrew_agents._roles.fitting import vendor_of

_HERE = "on this machine"


def _look_up(task: views.Task | Planned, checkout: Path) -> tuple[list[str], list[Refused]]:
    """The files to follow, and what is wrong with the others."""
    found, faults = [], []
    try:
        if task.role and (role := find_role(task.role, [checkout])):
            found.append(f"Work in the role that {role.origin} describes.")
        elif task.role:
            faults.append(no_role(task.role, _HERE))
        if task.skill and (skill := find_skill(task.skill, [checkout])):
            found.append(f"Read and follow the skill in {skill.file}.")
        elif task.skill:
            faults.append(no_skill(task.skill, _HERE))
    except Refused as refusal:
        faults.append(refusal)
    return found, faults


def warnings(task: views.Task, checkout: Path) -> list[str]:
    """For whoever adds the task. None is a refusal, since a worker's machine may have what this one lacks."""
    faults = _look_up(task, checkout)[1]
    said = [f"{fault.message} A worker that cannot use it puts {task.id} on hold. {fault.hint}" for fault in faults]
    if (vendor := task.model and vendor_of(task.model)) and tuple(task.needs.runtimes) != (vendor,):
        said.append(f"Only {vendor} runs {task.model}. To keep {task.id} from others, make it need that runtime.")
    return said


def plan_warnings(planned: Iterable[Planned], checkout: Path) -> list[str]:
    """The same for a plan or a pipeline, once for each role or skill."""
    kinds = {(task.role, task.skill): task for task in planned if task.state == "open"}
    faults = {fault.message: fault.hint for task in kinds.values() for fault in _look_up(task, checkout)[1]}
    return [f"{message} A worker that cannot use it puts its tasks on hold. {hint}" for message, hint in faults.items()]


def advice(task: views.Task, checkout: Path) -> list[str]:
    """For a session that has claimed it, whose model and tools nightcrew cannot change."""
    found, faults = _look_up(task, checkout)
    return [*found, *(fault.message for fault in faults)]
