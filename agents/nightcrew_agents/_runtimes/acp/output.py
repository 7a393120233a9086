"""Reading what an agent writes: its updates, what it has spent, its log, and whatever is no message at all."""

import dataclasses
import json
import math
import re
import time
from typing import Any

from nightcrew._protocol.times import roughly
from nightcrew_agents._runtimes.acp.profile import Profile
from nightcrew_agents._runtimes.acp.tool_call import ToolCall
from nightcrew_agents._runtimes.unattended.errors import classify_error
from nightcrew_agents._runtimes.unattended.event_reader import (
    EventReader,
    call_line,
    exit_report,
    result_lines,
    transcript_text,
)
from nightcrew_agents._runtimes.unattended.runner import Outcome, OutcomeKind
from nightcrew_agents._text.safe import cut_middle, one_line

_GARBAGE_LINES_MAX = 50  # in a row. A few, such as a banner, do no harm.
_GARBAGE_CHARS_MAX = 1 << 20
_LAST_WORDS_CHARS_MAX = 200_000
_RATE_LIMIT_PATIENCE_S = 60  # A shorter one is left to the agent's own retries.
_RESET_S_MAX = 40 * 86400
_LAST_ACTIONS = ("done", "fail", "ask", "propose", "approve", "reject")  # of task_update

_KIND_BY_CODE: dict[int, OutcomeKind] = {-32000: "bad_login", -32003: "limited", -32004: "outage"}
_HTTP_STATUS = re.compile(r"""(?:^|"|error: |status(?: ?code)?"?:? )([45]\d\d)\b""", re.IGNORECASE)
_STATUS_BY_WORDS = {
    429: re.compile(r"too many requests|usage.?limit", re.IGNORECASE),
    401: re.compile(r"invalid x-api-key|incorrect api key|unauthorized|authentication.(error|failed)", re.IGNORECASE),
}


def _as_message(line: str) -> dict[str, Any] | None:
    """None unless the line is a message of JSON-RPC."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return None
    match message:
        case {"method": str()} | {"id": _, "error": dict()} | {"id": _, "result": _}:
            return dict(message)
    return None


def _amount(value: Any) -> float:
    """0 for what cannot be an amount."""
    return float(value) if isinstance(value, int | float) and 0 < value < 1e12 and math.isfinite(value) else 0.0


def _reset_time(seconds: str) -> float | None:
    """A short wait is only the agent's own pause between tries."""
    is_long = seconds.isdecimal() and _RATE_LIMIT_PATIENCE_S < float(seconds) < _RESET_S_MAX
    return time.time() + float(seconds) if is_long else None


class AcpOutput(EventReader):
    """Updates are read from the wire, since the SDK's models drop some of the usage, and handle them out of turn."""

    def __init__(self, name: str, profile: Profile) -> None:
        super().__init__()
        self._name, self._profile = name, profile
        self.ending: Outcome | None = None  # once it is known how the run has ended
        self.has_session = False
        self.progress_at = time.monotonic()  # Keep-alive messages, usage and the log are no progress.
        self.last_words = ""  # what the model has said since its last tool call, which comes in pieces
        self.has_concluded = False  # whether it has told the team how the task ends
        self._words_shown = 0  # how much of `last_words` the transcript has
        self._calls: dict[str, ToolCall] = {}  # those that have not ended, by id
        self._garbage: list[str] = []  # since the last message
        self._limited_since: float | None = None
        self._tokens = self._usd = 0.0

    def take(self, line: str) -> tuple[dict[str, Any] | None, str | None]:
        """Takes one line of stdout. Gives the message, if the SDK is to handle it, and the transcript's text."""
        message = _as_message(line)
        if message is None:
            return None, self._note_garbage(line) if line.strip() and not self.ending else None
        self._garbage.clear()
        try:
            shown = self.read_event(message)
        except (ValueError, LookupError, TypeError, AttributeError):  # It is of a new shape.
            shown = []
        return None if message.get("method") == "session/update" else message, transcript_text(shown)

    def _note_garbage(self, line: str) -> str | None:
        self._garbage.append(line)
        if len(self._garbage) > _GARBAGE_LINES_MAX or sum(map(len, self._garbage)) > _GARBAGE_CHARS_MAX:
            self.fail(f"{self._name} does not keep to the Agent Client Protocol.")
        return transcript_text([f"not a message: {line[:400]}"])

    def read_event(self, event: dict[str, Any]) -> list[str]:
        match event:
            case {"method": "session/update", "params": {"update": dict(update)}}:
                return self._read_update(update)
            case {"result": {"usage": {"totalTokens": tokens}}} if self._profile.tokens == "each_turn":
                self._tokens += _amount(tokens)
        return []

    def _read_update(self, update: dict[str, Any]) -> list[str]:
        if self._profile.tokens == "each_request":
            self._tokens += _amount((update.get("_meta") or {}).get("usage", {}).get("totalTokens"))
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(piece)}}:
                if len(self.last_words) < _LAST_WORDS_CHARS_MAX:
                    self.last_words += piece.encode(errors="replace").decode()
                if piece.strip():
                    self.note_answer()
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(piece)}} if piece.strip():
                self.note_answer()
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                return self._read_call(update)
            case {"sessionUpdate": "usage_update", "cost": {"amount": so_far, "currency": "USD"}}:
                self._usd = max(self._usd, _amount(so_far))
        return []

    def call(self, fields: dict[str, Any]) -> ToolCall:
        """The call that these fields tell of, brought up to date."""
        is_new = fields["toolCallId"] not in self._calls
        call = self._calls.setdefault(fields["toolCallId"], ToolCall())
        before = dataclasses.replace(call)
        call.update(fields)
        if is_new or call != before:
            self.note_answer()
        return call

    def _read_call(self, update: dict[str, Any]) -> list[str]:
        call = self.call(update)
        has_ended = call.status in ("completed", "failed")
        shown = self.announce(call) if has_ended or (call.status == "in_progress" and call.arguments) else []
        if not has_ended:
            return shown
        del self._calls[update["toolCallId"]]
        if call.status == "failed":
            return shown if call.is_refused else shown + result_lines("failed", call.output)
        if call.team_tool == "task_update" and call.arguments.get("action") in _LAST_ACTIONS:
            self.has_concluded = True
        is_shell = call.kind == "execute" and not call.team_tool
        return shown + result_lines("ended", call.output) if is_shell else shown

    def announce(self, call: ToolCall) -> list[str]:
        """The transcript's lines for the start of a call, the first time that they are asked for."""
        if call.is_shown:
            return []
        call.is_shown = True
        shown = self.words_to_show()
        self.forget_words()
        if call.team_tool:
            return [*shown, call_line(call.team_tool, call.arguments)]
        if call.paths and call.kind != "execute" and "pattern" not in call.arguments:
            return [*shown, f"{call.name} {' '.join(call.paths)}"]
        return [*shown, call_line(call.name, call.arguments)]

    def words_to_show(self) -> list[str]:
        words, self._words_shown = self.last_words[self._words_shown :], len(self.last_words)
        return [words]

    def forget_words(self) -> None:
        self.last_words, self._words_shown = "", 0

    def afterword(self) -> str | None:
        return transcript_text(self.words_to_show())

    def note_answer(self) -> None:
        super().note_answer()
        self._limited_since = None
        self.note_progress()

    def note_progress(self) -> None:
        self.progress_at = time.monotonic()

    def feed_stderr(self, line: str) -> None:
        profile = self._profile
        if found := profile.retrying and re.search(profile.retrying, line):
            self.retrying = one_line(found.groupdict().get("error") or line, 300)
            if self._is_a_usage_limit(self.retrying):
                self.end(Outcome("limited", self.retrying, _reset_time(found.groupdict().get("seconds") or "")))
            elif self.kind_of_error(self.retrying) == "limited":
                self._limited_since = self._limited_since or time.monotonic()

    def end_if_rate_limited(self, patience_s: float = _RATE_LIMIT_PATIENCE_S) -> None:
        if self._limited_since and time.monotonic() - self._limited_since >= patience_s:
            self.end(Outcome("limited", self.retrying))

    def end_if_garbled(self) -> None:
        """For a run that is out of time. A broken answer is then the likely cause, and should be named."""
        if self._garbage and not self.retrying:
            self.fail(f"{self._name} did not end its turn in time.")

    def _is_a_usage_limit(self, error: str) -> bool:
        return bool(self._profile.limit and re.search(self._profile.limit, error, re.IGNORECASE))

    def kind_of_error(self, error: str, code: object = None) -> OutcomeKind:
        """`error` is the agent's own account, and `code` that of its answer: the protocol's, or a status of HTTP."""
        if self._is_a_usage_limit(error):
            return "limited"
        statuses = [code] if isinstance(code, int) and 400 <= code < 600 else []
        statuses += map(int, _HTTP_STATUS.findall(error))
        statuses += [status for status, words in _STATUS_BY_WORDS.items() if words.search(error)]
        kind = classify_error(error, statuses[0] if statuses else None)
        return _KIND_BY_CODE.get(code, kind) if kind == "failed" and isinstance(code, int) else kind

    def end(self, ending: Outcome) -> None:
        """The first ending counts, since the others follow from it."""
        self.ending = self.ending or ending

    def fail(self, text: str, kind: OutcomeKind = "failed") -> None:
        """No task is to blame before there is a session, and waiting will not mend the command."""
        if kind == "failed" and not self.has_session:
            kind = "needs_person"
        if self._garbage:
            text += f" It wrote what is not a message: {one_line(self._garbage[0][:400], 120)}"
        self.end(Outcome(kind, cut_middle(text.encode(errors="replace").decode(), 8000)))

    def fail_to_start(self, waited_s: float) -> None:
        self.fail(
            f"{self._name} opened no session within {roughly(waited_s * 1000)}. "
            "Its command must start it as a server of the Agent Client Protocol."
        )

    def outcome(self, status: int, stderr: str) -> Outcome:
        if self.ending is None:
            report = exit_report(self._name, status, stderr)
            # Once the model has answered, stderr may also hold the errors of its own tool calls.
            self.fail(report, "failed" if self.answered else self.kind_of_error(stderr))
        assert self.ending
        return self.ending._replace(tokens=int(self._tokens) or None, usd=self._usd or None)
