"""The demo's script: a repository and its tasks, three workers, and the brief afterwards."""

import os
import shlex
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import tomlkit

from nightcrew._host.project import FILE_NAME
from nightcrew._protocol import commands as c
from nightcrew_agents._actions.brief import with_whole_lists
from nightcrew_agents._demo.exploring import serve_dashboard
from nightcrew_agents._demo.shop import AT_THE_START, REVIEW_TABLE, TASKS, TEAM
from nightcrew_agents._demo.throwaway import NIGHTCREW, ThrowawayHub, throwaway_hub
from nightcrew_agents._demo.workers import DemoWorkers
from nightcrew_agents._git.landed.bases import landed_branch
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._hub_client.adapter_wire import CallerInfo
from nightcrew_agents._terminal.output import Output, say
from nightcrew_agents._terminal.screens import print_brief

_REPO = f"{TEAM}-demo"
_OPENING = """\
The agents here are scripted: no model is called. The hub, the workers, the gates and git are real.
One agent will be killed, one will be sent back by its reviewer, one will cheat, and one will ask you a question.
They are all of one runtime, so a worker may review its own work in a fresh run. With two vendors, the other reviews.
"""
_INVITATION = """
The dashboard of this morning is at

  {url}

A worker is still running, so answer the question or reject the cheat, and see what follows.
Ctrl-C ends the demo, and removes all that it made."""


def run_demo(out: Output, *, with_dashboard: bool) -> None:
    """Its JSON is that of `brief`, with the narration as `story` and the landed branch's log as `commits`."""
    if not out.as_json:
        print(_OPENING, flush=True)
    with throwaway_hub(say) as hub:
        repo = _make_the_shop(hub)
        branch = landed_branch(TEAM, "main")
        person = AdapterClient(hub.home, TEAM, CallerInfo(os.getpid(), str(repo)))
        with closing(person), closing(DemoWorkers(hub, repo, person, quiet=out.as_json)) as workers:
            for task in TASKS.values():
                person.call(c.AddTask(task.title, repo=_REPO, files=task.files))
            _play(workers)
            log = hub.run("git", "log", "--reverse", "--format=%h %s", f"main..origin/{branch}", cwd=repo)
            commits, brief = log.splitlines(), person.call(c.GetBrief())
            outcome = with_whole_lists(person, brief) | {"story": workers.story, "commits": commits}
            if not out.as_json:
                print(f"\nIn the morning, {branch} holds:\n", *commits, sep="\n  ")
                print("\nAnd `nightcrew brief` says:\n")
                print_brief(brief)
            if with_dashboard:
                workers.start("dan", drain=False)
                serve_dashboard(hub, repo, lambda url: out.answer(outcome | {"url": url}, _INVITATION.format(url=url)))
                return
    out.answer(outcome, "\n`nightcrew demo --dashboard` leaves this morning open in a browser, to explore.")


def _make_the_shop(hub: ThrowawayHub) -> Path:
    gates = {"tests": f"{shlex.quote(sys.executable)} -B -m unittest"}
    config = {"gates": gates, "on": {"task_completed": list(gates)}, "review": REVIEW_TABLE}
    return make_repository(hub, TEAM, config, AT_THE_START)


def make_repository(
    hub: ThrowawayHub, team: str, config: dict[str, Any] | None = None, files: dict[str, str] | None = None
) -> Path:
    """A clone of a bare remote, with one commit. By default it has one file and one gate."""
    repo, remote = hub.folder / team, hub.folder / f"{team}.git"
    hub.run(*NIGHTCREW, "team", "create", team)
    hub.run("git", "init", "--template=", "--initial-branch=main", "--bare", str(remote))
    hub.run("git", "init", "--template=", "--initial-branch=main", str(repo))
    gates = {"doctests": f"{shlex.quote(sys.executable)} -B -m doctest *.py"}
    config = config or {"gates": gates, "on": {"task_completed": list(gates)}}
    (repo / FILE_NAME).write_text(tomlkit.dumps({"team": team, "repo": _REPO, **config}))
    for name, text in (files or {"shop.py": '"""A tea shop."""\n'}).items():
        (repo / name).write_text(text)
    for key, value in (("user.name", "you"), ("user.email", "you@example.invalid"), ("core.excludesFile", os.devnull)):
        hub.run("git", "config", key, value, cwd=repo)
    hub.run("git", "remote", "add", "origin", str(remote), cwd=repo)
    hub.run("git", "add", ".", cwd=repo)
    hub.run("git", "commit", "-m", "Open the shop", cwd=repo)
    hub.run("git", "push", "origin", "main", cwd=repo)
    return repo


def _play(workers: DemoWorkers) -> None:
    workers.start("ada")
    workers.narrate_until("ada", "task_claimed")
    workers.start("bob")
    workers.start("cleo")
    workers.narrate_until("ada", "task_checkpointed")
    workers.kill("ada")
    workers.narrate_until("cleo", "agent_left")
    workers.narrate_until("bob", "agent_left")
