"""Sends a claim's output to the hub. The run never waits for the hub: lines that it cannot take in time are dropped."""

import asyncio
import contextlib
import itertools
from collections import deque
from pathlib import Path

import msgspec

from nightcrew._protocol import limits, views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.workers import run_output
from nightcrew_agents._worker.client import WorkerClient

_LINE_CHARS_MAX = 4000  # which fit in a batch however they are encoded
_WAITING_BYTES_MAX = 1024 * limits.KB
_BATCH_BYTES = limits.OUTPUT_BATCH_BYTES_MAX - 8 * limits.KB  # The 8 KB are for the remarks on dropped lines.
_PAUSE_S = 0.3
_TRIES_ONCE_CLOSED = 20


class Relay:
    def __init__(self, client: WorkerClient, task: views.Task, full_log: Path) -> None:
        self._client, self._task, self._full_log = client, task, full_log
        self._waiting: deque[tuple[str, int]] = deque()  # lines, each with its size as JSON
        self._waiting_bytes = self._sent_bytes = self._dropped_lines = 0
        self._closing = asyncio.Event()
        self._changed = asyncio.Event()
        client.in_background(self._run())

    @property
    def _closed(self) -> bool:
        return self._closing.is_set()

    @property
    def _quota_is_spent(self) -> bool:
        """The quota keeps one run from pushing out all others' output. Past it, only the last lines are sent."""
        return self._sent_bytes >= limits.OUTPUT_CLAIM_BYTES_MAX

    def add(self, text: str) -> None:
        for full_line in text.split("\n"):
            line = f"{full_line[:_LINE_CHARS_MAX]}…\n" if len(full_line) > _LINE_CHARS_MAX else f"{full_line}\n"
            size = len(msgspec.json.encode(line))
            self._waiting.append((line, size))
            self._waiting_bytes += size
        while self._waiting_bytes > (_BATCH_BYTES if self._quota_is_spent else _WAITING_BYTES_MAX):
            self._pop()
            self._dropped_lines += 1
        self._changed.set()

    def close(self) -> None:
        self._closing.set()
        self._changed.set()

    def _pop(self) -> str:
        line, size = self._waiting.popleft()
        self._waiting_bytes -= size
        return line

    def _take_batch(self) -> str:
        lines = []
        if self._dropped_lines:
            lines.append(f"[{self._dropped_lines} lines are left out. See {self._full_log} on {self._client.host}.]\n")
            self._dropped_lines = 0
        batch_bytes = 0
        while self._waiting and batch_bytes + self._waiting[0][1] <= _BATCH_BYTES:
            batch_bytes += self._waiting[0][1]
            lines.append(self._pop())
        self._sent_bytes += batch_bytes
        if self._quota_is_spent and not self._closed:
            lines.append("[That is all that is shown live. The last lines follow when the run ends.]\n")
        return "".join(lines)

    async def _run(self) -> None:
        for number in itertools.count(1):
            while not (self._closed or (self._waiting and not self._quota_is_spent)):
                self._changed.clear()
                await self._changed.wait()
            text = self._take_batch()
            is_last = self._closed and not self._waiting
            batch = run_output.WriteOutput(self._task.id, self._task.epoch, number, text, is_last)
            if not await self._send(batch) or is_last:
                return
            if not self._waiting:
                await self._pause()

    async def _pause(self) -> None:
        """Closing ends the pause, so that a claim's last lines reach the hub before the next claim's first."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._closing.wait(), _PAUSE_S)

    async def _send(self, batch: run_output.WriteOutput) -> bool:
        """False if the hub is given up on. A refusal, as for a full disk, costs this batch alone."""
        tries = 0
        while tries < _TRIES_ONCE_CLOSED:
            try:
                await self._client.call_briefly(batch)
                return True
            except Refused:
                self._dropped_lines += batch.text.count("\n")
                return True
            except Unreachable:
                if self._closed:
                    tries += 1
            await asyncio.sleep(1)
        return False
