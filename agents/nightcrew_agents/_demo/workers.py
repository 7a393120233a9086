"""The demo's workers, and the narration of what they do, taken from the team's log."""

import shlex
import signal
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from rich.text import Text

from nightcrew._host.daemons import python_module
from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.landing_queue import Stage
from nightcrew_agents._demo.throwaway import NIGHTCREW, ThrowawayHub
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._terminal.canvas import Canvas, plain
from nightcrew_agents._text.safe import one_line

_TIMEOUT_S = 120
_PAUSE_S = 0.15  # after each line, for whoever is reading along
_STYLE_OF_KIND = {  # Other kinds of event are not narrated.
    **dict.fromkeys(("task_added", "agent_joined", "task_claimed", "task_reclaimed", "agent_left"), ""),
    **dict.fromkeys(("task_checkpointed", "work_submitted"), "dim"),
    **dict.fromkeys(("verdict_given", "queue_joined", "queue_stage_reached"), "cyan"),
    "hold_placed": "yellow",
    **dict.fromkeys(("agent_died", "killed"), "bold red"),
    "task_completed": "green",
}


class StoryLine(msgspec.Struct):
    kind: str
    text: str
    who: str | None = None
    task: str | None = None


class DemoWorkers:
    def __init__(self, hub: ThrowawayHub, repo: Path, person: AdapterClient, *, quiet: bool) -> None:
        self._hub, self._repo, self._person, self._quiet = hub, repo, person, quiet
        self._workers: dict[str, subprocess.Popen[bytes]] = {}
        self._cursor: str | None = None
        self.story: list[StoryLine] = []

    def start(self, name: str, *, drain: bool = True) -> None:
        agent = shlex.join([*python_module("nightcrew_agents._demo.agent"), str(self._hub.folder)])
        options = ("--runtime", "exec", "--name", name, "--command", agent)
        timings = ["--backoff", "1s"]
        if name == "ada":
            timings += ["--checkpoint-every", "1s"]
        if drain:
            timings.append("--drain")
        with (self._hub.folder / f"{name}.log").open("w") as log:
            self._workers[name] = subprocess.Popen(
                [*NIGHTCREW, "work", *options, *timings],
                cwd=self._repo,
                env=self._hub.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def narrate_until(self, who: str, kind: str) -> None:
        """Narrate the log until an event of this kind has happened to the worker named `who`."""
        deadline = time.monotonic() + _TIMEOUT_S
        while not self._was_narrated(who, kind):
            self._check_workers(deadline)
            self._person.await_change(500)
            for line in self._person.call(c.ReadLog(cursor=self._cursor)).items:
                self._cursor = line.id
                told = StoryLine(line.kind, line.text, line.event.get("name"), line.event.get("task"))
                if self._is_worth_telling(told, line.event):
                    self._narrate(self._with_its_place_in_the_queue(told))

    def _is_worth_telling(self, line: StoryLine, event: dict[str, Any]) -> bool:
        if line.kind == "task_checkpointed":
            return line.who == "ada" and not self._was_narrated(line.who, line.kind)
        if line.kind == "task_claimed":  # Reviewing, mending and landing each take a claim too.
            return not any((told.kind, told.task) == ("work_submitted", line.task) for told in self.story)
        if line.kind == "queue_stage_reached":
            return bool(event["stage"] == Stage.GATES)
        return line.kind in _STYLE_OF_KIND

    def _with_its_place_in_the_queue(self, line: StoryLine) -> StoryLine:
        if line.kind == "queue_joined":
            landed = {told.task for told in self.story if told.kind == "task_completed"}
            queued = [told.task for told in self.story if told.kind == "queue_joined" and told.task not in landed]
            if queued and queued[-1] != line.task:
                line.text += f", behind {queued[-1]}: its gates will run on the two together"
        return line

    def _was_narrated(self, who: str | None, kind: str, task: str | None = None) -> bool:
        return any((line.who, line.kind) == (who, kind) and task in (None, line.task) for line in self.story)

    def kill(self, name: str) -> None:
        worker = self._workers.pop(name)
        worker.kill()
        signal_name = signal.Signals(-worker.wait()).name
        self._narrate(StoryLine("killed", f"The demo kills {name}'s process with {signal_name}, in mid-task."))

    def _narrate(self, story_line: StoryLine) -> None:
        self.story.append(story_line)
        if not self._quiet:
            with Canvas(datetime.now(UTC)) as canvas:
                canvas.wrapped(Text("  "), plain(one_line(story_line.text, 220), _STYLE_OF_KIND[story_line.kind]))
            time.sleep(_PAUSE_S)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.terminate()
        for worker in self._workers.values():
            worker.wait()

    def _check_workers(self, deadline: float) -> None:
        for name, worker in self._workers.items():
            if worker.poll() or time.monotonic() > deadline:
                log = (self._hub.folder / f"{name}.log").read_text()[-1000:]
                message = f"The worker {name} {'failed' if worker.returncode else 'is stuck'}: {log}"
                raise Refused("program_failed", message, "Mend any cause shown above, and run `nightcrew demo` again.")
