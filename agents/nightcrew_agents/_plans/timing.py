"""A container completes once it waits for nothing, so its start time has to be kept by the work that it leads to."""

from collections import defaultdict
from collections.abc import Sequence
from time import time

from msgspec.structs import replace

from nightcrew._protocol.plans import Planned


def passed_on(planned: Sequence[Planned]) -> list[Planned]:
    """With each container's time given to its parts and to what waits for it, unless they have a later one."""
    tasks, now = {task.key: task for task in planned}, round(time() * 1000)

    def start(task: Planned) -> int:
        return task.not_before or (0 if task.start_in_ms is None else now + task.start_in_ms)

    behind = defaultdict(list)
    for task in planned:
        for key in (*task.after, task.parent):
            behind[key].append(task.key)
    for timed in sorted((task for task in planned if task.container and start(task)), key=start, reverse=True):
        keys = list(behind[timed.key])
        for key in keys:  # It grows.
            if start(tasks[key]) < start(timed):
                tasks[key] = replace(tasks[key], not_before=timed.not_before, start_in_ms=timed.start_in_ms)
                keys += behind[key] if tasks[key].container else ()
    return list(tasks.values())
