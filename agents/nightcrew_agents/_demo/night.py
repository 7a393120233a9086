"""The demo from dusk to the morning's brief."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from nightcrew._protocol import commands as c
from nightcrew_agents._adapter.door import Door
from nightcrew_agents._adapter.wire import Who
from nightcrew_agents._cli.output import say
from nightcrew_agents._cli.screens import print_brief
from nightcrew_agents._demo.crew import Crew, Moment
from nightcrew_agents._demo.shop import JOBS, LEFT_FOR_LATER, TEAM
from nightcrew_agents._demo.throwaway import NIGHTCREW, Throwaway, throwaway_hub


def run_demo(as_json: bool) -> dict[str, Any]:
    """Returns what `brief --json` gives, with the narration as `story` and the repository's log as `commits`."""
    if not as_json:
        print(
            "The agents here are scripted: no model is called. The hub, the processes and git are real.\n", flush=True
        )
    with throwaway_hub(say) as hub:
        repo, repo_id = _make_repository(hub)
        person = Door(hub.home, TEAM, Who(os.getpid(), str(repo), None, None, None, {}))
        with closing(person), closing(Crew(repo, hub.env, quiet=as_json)) as crew:
            crew.tell(Moment("demo", "started", f"starts a throwaway hub at {hub.url}, and a git repository"))
            _plan(person, repo_id, crew)
            _work(crew)
            outcome: dict[str, Any] = msgspec.json.decode(hub.run(*NIGHTCREW, "brief", "--json", cwd=repo))
            commits = hub.run("git", "log", "--reverse", "--format=%h %an: %s", cwd=repo).splitlines()
            if not as_json:
                print("\nIn the morning, `nightcrew brief` says:\n")
                print_brief(person.call(c.GetBrief()))
    return outcome | {"story": msgspec.to_builtins(crew.story), "commits": commits}


def _make_repository(hub: Throwaway) -> tuple[Path, str]:
    repo = hub.folder / TEAM
    hub.run("git", "init", "--template=", str(repo))
    for key, value in (("name", "you"), ("email", "you@example.invalid")):
        hub.run("git", "config", f"user.{key}", value, cwd=repo)
    hub.run("git", "config", "core.excludesFile", os.devnull, cwd=repo)
    project = msgspec.json.decode(hub.run(*NIGHTCREW, "init", "--json", cwd=repo))
    hub.run("git", "add", ".", cwd=repo)
    hub.run("git", "commit", "-m", "Open the shop", cwd=repo)
    return repo, project["repo"]


def _plan(person: Door, repo_id: str, crew: Crew) -> None:
    wanted = [c.AddTask(job.title, repo=repo_id, files=(job.file,), after=job.after) for job in JOBS.values()]
    for command in (*wanted, c.AddTask(LEFT_FOR_LATER, repo=repo_id, after=("T3",))):
        task = person.call(command)
        after = f", after {' and '.join(task.after)}" if task.after else ""
        crew.tell(Moment(task.created_by, "added", f'add {task.id} "{task.title}"{after}'))


def _work(crew: Crew) -> None:
    crew.start("ada")
    crew.until("ada", "claimed")
    crew.start("bob")
    crew.until("ada", "noted")
    crew.until("bob", "task_blocked")
    crew.start("cleo")
    crew.until("cleo", "nothing_ready")
    crew.kill("ada")
    crew.until("cleo", "left")
    crew.until("bob", "left")
