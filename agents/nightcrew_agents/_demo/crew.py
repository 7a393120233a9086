"""The scripted agents' processes, and the story that they tell as they go."""

import os
import queue
import signal
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from rich.text import Text

from nightcrew._daemon import python_module
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.canvas import Canvas, plain

PATIENCE_S = 60
_PAUSE_S = 0.4  # after each move, for whoever is reading along
_COLOURS = {"ada": "magenta", "bob": "cyan", "cleo": "green"}
_STYLES = {"killed": "bold red", "lease_conflict": "yellow"}


class Moment(msgspec.Struct):
    who: str
    kind: str
    text: str


class Crew:
    def __init__(self, repo: Path, env: dict[str, str], *, quiet: bool) -> None:
        self._repo, self._env, self._quiet = repo, env, quiet
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._heard: queue.Queue[Moment] = queue.Queue()
        self._began = time.monotonic()
        self.story: list[Moment] = []

    def start(self, name: str) -> None:
        argv = [*python_module("nightcrew_agents._demo.agent"), name, str(0 if self._quiet else _PAUSE_S)]
        self._processes[name] = subprocess.Popen(
            argv, cwd=self._repo, env=self._env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        threading.Thread(target=self._listen, args=(name,), daemon=True).start()

    def until(self, who: str, kind: str) -> None:
        """Narrate what the agents do, until one of them has done this."""
        while not any((moment.who, moment.kind) == (who, kind) for moment in self.story):
            try:
                moment = self._heard.get(timeout=PATIENCE_S)
            except queue.Empty:
                raise _stalled(f"Nothing happened for {PATIENCE_S} s while the demo waited for {who}.") from None
            if moment.kind == "crashed":
                raise _stalled(f"The scripted agent {moment.who} {moment.text}.")
            self.tell(moment)

    def kill(self, name: str) -> None:
        process = self._processes.pop(name)
        process.kill()
        how = signal.Signals(-process.wait()).name
        self.tell(Moment("demo", "killed", f"kills {name}'s process {process.pid} with {how}, in mid-task"))

    def tell(self, moment: Moment) -> None:
        self.story.append(moment)
        if not self._quiet:
            elapsed = f"{time.monotonic() - self._began:4.1f}s  "
            lead = Text.assemble((elapsed, "dim"), (f"{moment.who:6}", f"bold {_COLOURS.get(moment.who, '')}"))
            with Canvas(datetime.now(UTC)) as canvas:
                canvas.wrapped(lead, plain(moment.text, _STYLES.get(moment.kind, "")))

    def close(self) -> None:
        for process in self._processes.values():
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a group that has ended.
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)  # with any git that it is running
            process.wait()

    def _listen(self, name: str) -> None:
        process = self._processes[name]
        for line in process.stdout or ():
            self._heard.put(msgspec.json.decode(line, type=Moment))
        if status := process.wait():
            if name in self._processes:
                self._heard.put(Moment(name, "crashed", f"ended with status {status}"))
        else:
            self._heard.put(Moment(name, "left", "leaves"))


def _stalled(message: str) -> Refused:
    return Refused("program_failed", message, "Mend any cause shown above, and run `nightcrew demo` again.")
