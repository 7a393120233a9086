"""How the adapter deals with a CLI's sessions: telling which one calls, reading and answering hooks, and waking."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import Struct, convert

from nightcrew._host.home import Home
from nightcrew._protocol.native import Status
from nightcrew_agents._hub_client.adapter_wire import Origin
from nightcrew_agents._runtimes import RUNTIMES
from nightcrew_agents._runtimes.declaration import Runtime, import_part

Moment = Literal["start", "prompt", "before_tool", "after_tool", "permission", "stop", "halt", "end"]
T = TypeVar("T")


def read_payload(payload: bytes, kind: type[T]) -> T:
    """A tool's text may hold half a surrogate pair, which msgspec's own decoder refuses."""
    return convert(json.loads(payload.decode(errors="replace")), kind)


class NativeTask(NamedTuple):
    id: str
    title: str
    status: Status
    body: str = ""
    owner: str = ""  # a teammate, by the CLI's name for it
    after: tuple[str, ...] = ()


class NativeList(Struct):
    """The CLI's own task list, as it stands."""

    folder: Path  # which has no symlink in it, and identifies the list
    tasks: list[NativeTask]
    named_by_user: bool = False  # If so, another machine may have a different list in the same folder.
    acted_on: str = ""  # the task that this tool call made, or whose status it set


class NativeMessage(NamedTuple):
    to: str  # empty for the lead
    text: str
    subject: str


class Hook(Struct, kw_only=True):
    """One call of a hook, in nightcrew's terms. `halt` is a turn that was cut short, and cannot be continued."""

    event: str  # the vendor's own name for it
    moment: Moment
    origin: Origin
    cwd: str
    session_id: str = ""  # the vendor's, by which a resumed session gets its name back
    transcript: str = ""  # the file that the runtime's `ConversationReader` reads, if this agent has its own
    own_name: str | None = None  # what the vendor calls this agent
    carries_context: bool = False  # whether text in the answer reaches the model as data
    context_only_at_first: bool = False  # unless this is the agent's first hook, the CLI drops the text
    by_person: bool = False  # whether a person typed this prompt
    compacted_at: int = 0  # changes with each compaction, for a CLI that starts no session after one
    edits: list[Path] = []
    maybe_edits: list[Path] = []  # other files that the CLI might take a loose path to mean
    call_id: str = ""
    shell_command: str = ""
    limited: bool = False
    wake: dict[str, str] = {}  # all that `SessionDriver.wake` needs, if this session can be woken
    listing: dict[str, str] = {}  # all that `SessionDriver.has_gone` needs, for an agent that can end unnoticed
    native_list: NativeList | None = None
    native_message: NativeMessage | None = None


class HookAnswer(NamedTuple):
    context: str = ""
    deny: str = ""  # why the edit is refused
    go_on: str = ""  # why the turn should not end; in nightcrew's own words alone
    notice: str = ""  # for the person at the terminal


class SessionDriver:
    """By default a session is one process of the CLI, which starts its own MCP server."""

    mcp_client: str  # what the CLI calls itself to an MCP server
    shares_environment = False  # whether several sessions may see the variables of the one that started first
    tool_timeout_s: float | None = None  # how long the CLI waits for an MCP tool, if that is less than hours
    rewake_after_s = 5.0  # a wake-up that has had no effect by then is taken to be lost
    wakes_when_busy = False  # whether a wake-up is harmless to a session that turns out to be working

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.name = runtime.name

    def origin_of_process(self, pid: int) -> Origin:
        return Origin(self.name, str(pid), [pid])

    def origin_of_call(self, cli_pid: int, meta: Mapping[str, Any]) -> Origin:
        """The session behind an MCP call."""
        return self.origin_of_process(cli_pid)

    def origin_of_shell(self, pid: int, variables: Mapping[str, str]) -> Origin | None:
        """The session of this runtime, if any, in whose shell the process `pid` runs."""
        raise NotImplementedError

    def lines_in_a_form(self, meta: Mapping[str, Any], variables: Mapping[str, str]) -> int:
        """How many lines of an MCP form's text a person would see. 0 if a program might be the one to fill it in.

        `meta` came with the tool call, and `variables` are the MCP server's own.
        """
        return 0

    def parse_hook(self, payload: bytes, cli_pid: int, variables: Mapping[str, str]) -> Hook | None:
        """None for a hook that is of no interest. Malformed input may raise anything."""
        raise NotImplementedError

    def answer_hook(self, hook: Hook, answer: HookAnswer) -> dict[str, Any]:
        """Exactly the shape that the CLI documents: Codex ignores a refusal that has one key too many."""
        if answer.deny:
            verdict = {"permissionDecision": "deny", "permissionDecisionReason": answer.deny}
            return {"hookSpecificOutput": {"hookEventName": hook.event, **verdict}}
        if answer.go_on:
            return {"decision": "block", "reason": answer.go_on}
        fields: dict[str, Any] = {"systemMessage": answer.notice} if answer.notice else {}
        if answer.context:
            fields["hookSpecificOutput"] = {"hookEventName": hook.event, "additionalContext": answer.context}
        return fields

    async def wake(self, address: Mapping[str, str], line: str) -> None:
        """Start a turn in an idle session, without touching its terminal. `address` is from `Hook.wake`."""
        raise NotImplementedError

    def has_gone(self, listing: Mapping[str, str]) -> bool:
        """Whether the CLI has taken an agent off its own list."""
        raise NotImplementedError

    def advice(self, home: Home) -> str:
        """Anything more that a session of this CLI should be told when it starts."""
        return ""


@cache
def session_drivers() -> dict[str, SessionDriver]:
    """By name, for each runtime whose sessions can join a team."""
    able = [runtime for runtime in RUNTIMES.values() if runtime.session_driver]
    return {runtime.name: import_part(runtime.session_driver)(runtime) for runtime in able}
