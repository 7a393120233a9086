"""The commands that a worker's run may not use, because they could stop or take over the run's own hub.

They act on this machine, where the hub cannot refuse them. A hub in another home, as tests may have, is not guarded.

This stops a run that means well, or that follows instructions in something it has read. It is no sandbox: a run is a
process of the person's, and can do by other means whatever its coding CLI allows.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused

# What each command does, as it is said in the refusal.
NOT_FOR_RUNS = {
    "up": "start, upgrade or set up the hub",
    "down": "stop the hub",
    "uninstall": "remove nightcrew's hooks",
    "notify set": "change how they are notified",
    "notify clear": "change how they are notified",
    "notify show": "see how they are notified",
    "notify test": "send a test notification",
    "team delete": "delete a team",
    "invite": "invite a machine",
    "join": "join this machine to a hub",
    "revoke": "shut a machine out",
    "host address": "tell this machine where its hub is",
    "serve": "run a coordinator",
    "cluster init": "make a cluster",
    "dashboard": "start the dashboard, which acts as the person",
    "work": "start a worker, or install or remove its service",
    "spawn": "start other agents",
    "review": "put work up for review",  # The hub would refuse to record it, but only after the push.
    "backup": "make a backup, which holds the hub's keys",
    "restore": "restore a hub",
    "repair": "repair a team's log",
}


def refuse_if_a_run(command: str) -> None:
    """`command` is the words after `nightcrew`, such as `notify set`."""
    if command in NOT_FOR_RUNS and _is_inside_a_run_of_this_hub():
        message = f"Only a person may {NOT_FOR_RUNS[command]}, and this is a worker's run."
        hint = "Go on with your task. If it needs this, ask a person: nightcrew task ask ID QUESTION"
        raise Refused("forbidden", message, hint)


def _is_inside_a_run_of_this_hub() -> bool:
    """A run's variables mark its processes. If a program has dropped them, one of our ancestors still has them."""
    if _mark_a_run_of_this_hub(os.environ):
        return True
    import psutil

    from nightcrew_agents._execution.processes import ancestors

    for process in ancestors(os.getpid()):
        try:
            variables = process.environ()
        except psutil.Error:  # The process is another user's, or has ended.
            continue
        if _mark_a_run_of_this_hub(variables):
            return True
    return False


def _mark_a_run_of_this_hub(variables: Mapping[str, str]) -> bool:
    """A program may point NIGHTCREW_HOME at another hub, so NIGHTCREW_RUN_HOME repeats the one that a run was given."""
    if not variables.get("NIGHTCREW_INCARNATION"):
        return False
    runs_home = variables.get("NIGHTCREW_RUN_HOME") or variables.get("NIGHTCREW_HOME")
    return not runs_home or Path(runs_home).expanduser().resolve() == Home.current().root.resolve()
