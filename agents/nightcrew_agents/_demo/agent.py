"""One scripted agent's process: `python -m nightcrew_agents._demo.agent NAME PAUSE_S`, in the repository.

Its moves are written down here. What it prints, a line of JSON for each, is made from the hub's and git's answers.
"""

import os
import sys
import time
from pathlib import Path

import msgspec

from nightcrew._home import Home
from nightcrew._project import find_project
from nightcrew._protocol import commands as c
from nightcrew._protocol import views
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._adapter.door import Door, who_am_i
from nightcrew_agents._demo.crew import PATIENCE_S, Moment
from nightcrew_agents._demo.shop import JOBS, TEAM
from nightcrew_agents._demo.throwaway import output_of

_WAIT_MS = PATIENCE_S * 1000


class ScriptedAgent:
    def __init__(self, name: str, pause_s: float) -> None:
        project = find_project(Path.cwd())
        assert project, "The demo runs `nightcrew init` first."
        self.name, self._pause_s, self._repo = name, pause_s, project.repo
        Door(Home.current(), TEAM, who_am_i()).join(c.Join(name, "scripted"), pid=os.getpid())
        self.door = Door(Home.current(), TEAM, who_am_i(name))
        self.tell("joined", f"joins, as process {os.getpid()}")

    def tell(self, kind: str, text: str) -> None:
        print(msgspec.json.encode(Moment(self.name, kind, text)).decode(), flush=True)
        time.sleep(self._pause_s)

    def claim(self, id: str | None = None) -> views.Task:
        command = c.ClaimTask(id, (self._repo,))
        try:
            task = self.door.call(command)
        except Refused as refusal:
            self.tell(refusal.code, f"waits for work: {refusal.message}")
            task = self.door.call(command, wait_ms=_WAIT_MS)
        self.tell("claimed", f'claims {task.id} "{task.title}", which leases {", ".join(task.files)}')
        return task

    def steps_left(self, task: views.Task) -> list[str]:
        """Only the task's notes say how far an earlier holder came."""
        for note in task.notes:
            self.tell("read_note", f'reads the note that {note.by} left: "{note.text}"')
        noted = " ".join(note.text for note in task.notes)
        return [step for step in JOBS[task.id].steps if f"{step}() is in commit" not in noted]

    def write(self, task: views.Task, step: str) -> str:
        job = JOBS[task.id]
        with Path(job.file).open("a") as file:
            file.write(job.steps[step])
        output_of("git", "add", job.file)
        output_of("git", "commit", "-m", f"Write {step}()", f"--author={self.name} <{self.name}@example.invalid>")
        commit = output_of("git", "rev-parse", "--short", "HEAD")
        self.tell("committed", f"writes {step}() in {job.file}, and commits {commit}")
        return commit

    def build(self, task: views.Task) -> None:
        for step in self.steps_left(task):
            self.write(task, step)

    def finish(self, task: views.Task) -> None:
        job = JOBS[task.id]
        result = output_of(sys.executable, "-EBc", f"from {Path(job.file).stem} import *; print({job.check})")
        done = self.door.call(c.CompleteTask(task.id, f"{job.check} gives {result}"))
        self.tell("completed", f"finishes {done.id}: {done.summary}")

    def lease(self, file: str) -> bool:
        try:
            self.door.call(c.TakeLease(self._repo, (file,)))
        except Refused as refusal:
            self.tell(refusal.code, f"asks for {file} and is refused: {refusal.message}")
            return False
        return True

    def send(self, to: str, body: str, reply_to: str | None = None) -> None:
        sent = self.door.call(c.Send((to,), body, reply_to=reply_to))
        self.tell("sent", f'mails {sent.recipients[0].name} ({sent.id}): "{body}"')

    def read(self) -> views.Message:
        with self.door.reading(c.PeekInbox(), wait_ms=_WAIT_MS) as mail:
            message = mail.items[0]
            self.door.call(c.MarkRead((message.id,)))
        self.tell("read", f"reads {message.id} from {message.sender}")
        return message

    def leave(self) -> None:
        self.door.call(c.Leave())


def ada(me: ScriptedAgent) -> None:
    task = me.claim("T1")
    request = me.read()
    me.send(request.sender, "Will do.", request.id)
    first, following = me.steps_left(task)
    note = f"{first}() is in commit {me.write(task, first)}. Next: {following}(), with {request.sender}'s price_of()."
    noted = me.door.call(c.NoteTask(task.id, note))
    me.tell("noted", f'notes on {noted.id}: "{noted.notes[-1].text}"')
    sys.stdin.read()  # Stands for a long think, which the demo cuts short.


def bob(me: ScriptedAgent) -> None:
    task = me.claim("T2")
    me.build(task)
    if not me.lease("cart.py"):
        me.send("ada", "You hold cart.py. Please use my price_of() for the total.")
        me.read()
    me.finish(task)
    task = me.claim("T3")
    me.build(task)
    me.finish(task)
    me.leave()


def cleo(me: ScriptedAgent) -> None:
    task = me.claim()
    me.build(task)
    me.finish(task)
    me.leave()


if __name__ == "__main__":
    script = {"ada": ada, "bob": bob, "cleo": cleo}[sys.argv[1]]
    script(ScriptedAgent(sys.argv[1], float(sys.argv[2])))
