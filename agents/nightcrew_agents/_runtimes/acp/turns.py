"""What the worker says to an agent: it opens a session, gives the prompt, and has it go on until it has finished."""

import asyncio
import json
from collections import Counter
from typing import Any, NamedTuple

from acp import PROTOCOL_VERSION, RequestError
from acp.client.connection import ClientSideConnection
from acp.schema import EnvVariable, Implementation, McpServerStdio, NewSessionResponse, TextContentBlock

from nightcrew._version import VERSION
from nightcrew_agents._runtimes.acp.client import WorkersClient
from nightcrew_agents._runtimes.acp.files import change_times
from nightcrew_agents._runtimes.acp.output import AcpOutput
from nightcrew_agents._runtimes.installer import SERVER_NAME
from nightcrew_agents._runtimes.unattended.event_reader import NO_SERVER
from nightcrew_agents._runtimes.unattended.runner import LISTED_VARIABLE, Outcome, RunSpec

AFTER_A_REFUSAL = (
    "nightcrew refused what is listed below. No person did, and none is here. Go on with the task in another way, and "
    "do not get round a refusal. If the task cannot be done without it, say so with task_update."
)
AFTER_SILENCE = "Your turn ended without a word. Go on with the task, or if it is finished, say what you did."

_TOOLS_S_MAX = 60
_TO_TAKE_IN_TOOLS_S = 1.0
_TURNS_MAX = 100
_SAME_REFUSAL_MAX = 3
_ASKING_MODE = "default"  # of an agent that has such a mode, and no profile that names another
_STOP_REASONS = {
    "max_tokens": "reached the most tokens that a turn may have",
    "max_turn_requests": "reached the most requests that a turn may have",
    "refusal": "stopped, as its model refused to go on, citing its usage policy",
    "cancelled": "cancelled its own turn",
}


class SessionSettings(NamedTuple):
    name: str  # the runtime's
    server: dict[str, Any]  # the team's MCP server
    mode: str
    model: str | None  # unless the command line has it
    wait_for_tools: bool


class Turns:
    def __init__(
        self, spec: RunSpec, settings: SessionSettings, agent: ClientSideConnection, client: WorkersClient
    ) -> None:
        self._spec, self._settings, self._agent, self._client = spec, settings, agent, client
        self._name = settings.name
        self._session_id = ""
        self._tools_listed = spec.scratch / "tools-listed"
        self._files_at_first: dict[str, int] | None = None  # before the first prompt

    async def take(self, prompt: str, output: AcpOutput) -> None:
        """Tells `output` how the run has ended, unless the agent has exited or the run was cancelled."""
        try:
            await self._open_session(output)
            if self._settings.wait_for_tools and not output.ending:
                await self._wait_for_tools(output)
            if not output.ending:
                self._files_at_first = await asyncio.to_thread(change_times, self._spec.worktree)
                output.has_session = True
                output.note_progress()
                await self._prompt_until_finished(prompt, output)
        except RequestError as error:
            details = json.dumps(error.data, ensure_ascii=False) if error.data else ""
            account = f"{error} {details}".strip()
            output.fail(f"{self._name} answered: {account}", output.kind_of_error(account, error.code))
        except ValueError as error:  # as pydantic's errors are
            output.fail(f"{self._name} gave an answer that the Agent Client Protocol does not have: {error}")
        except ConnectionError:
            pass

    async def cancel(self) -> bool:
        """Gives whether there was a session to cancel."""
        self._client.is_cancelled = True
        if self._session_id:
            await self._agent.cancel(session_id=self._session_id)
        return bool(self._session_id)

    async def has_changed_files(self) -> bool:
        """An agent need not tell of its edits."""
        if self._files_at_first is None:
            return False
        return await asyncio.to_thread(change_times, self._spec.worktree) != self._files_at_first

    async def _open_session(self, output: AcpOutput) -> None:
        us = Implementation(name=SERVER_NAME, version=VERSION)
        hello = await self._agent.initialize(protocol_version=PROTOCOL_VERSION, client_info=us)
        if hello.protocol_version != PROTOCOL_VERSION:
            versions = (
                f"version {hello.protocol_version} of the Agent Client Protocol, and nightcrew {PROTOCOL_VERSION}"
            )
            return output.fail(f"{self._name} speaks {versions}.")
        output.note_progress()
        given = self._settings.server
        env = given["env"] | {LISTED_VARIABLE: str(self._tools_listed)}
        variables = [EnvVariable(name=name, value=value) for name, value in env.items()]
        server = McpServerStdio(name=SERVER_NAME, command=given["command"], args=given["args"], env=variables)
        session = await self._agent.new_session(cwd=str(self._spec.worktree), mcp_servers=[server])
        output.note_progress()
        self._session_id = session.session_id
        modes = [mode.id for mode in session.modes.available_modes] if session.modes else []
        mode = self._settings.mode or (_ASKING_MODE if _ASKING_MODE in modes else "")
        if mode in modes:
            await self._agent.set_session_mode(session_id=self._session_id, mode_id=mode)
        elif mode:
            await self._choose(session, "mode", mode, output)
        if self._settings.model:
            await self._choose(session, "model", self._settings.model, output)
        return None

    async def _wait_for_tools(self, output: AcpOutput) -> None:
        """The protocol does not say when an agent has its MCP servers' tools, and some would start without them."""
        if self._tools_listed.exists():
            return
        try:
            async with asyncio.timeout(min(_TOOLS_S_MAX, self._spec.stall_s / 2)):
                while not self._tools_listed.exists():
                    await asyncio.sleep(0.05)
        except TimeoutError:
            output.end(Outcome("outage", NO_SERVER))
        else:
            await asyncio.sleep(_TO_TAKE_IN_TOOLS_S)

    async def _choose(self, session: NewSessionResponse, what: str, value: str, output: AcpOutput) -> None:
        offered = [option.id for option in session.config_options or [] if what in (option.category, option.id)]
        cause = "It offers no such choice."
        if offered:
            try:
                await self._agent.set_config_option(config_id=offered[0], session_id=self._session_id, value=value)
                return
            except RequestError as error:
                cause = str(error)
        output.fail(f"For {self._name}, {value} is an unknown {what}. {cause}")

    async def _prompt_until_finished(self, prompt: str, output: AcpOutput) -> None:
        """`end_turn` proves little: agents also give it after a refusal, and when they give up retrying."""
        client = self._client
        told: Counter[str] = Counter()
        for _ in range(_TURNS_MAX):
            stop_reason = await self._turn(prompt, output)
            refusals, client.untold_refusals = list(dict.fromkeys(client.untold_refusals)), []
            if client.is_cancelled or output.ending:
                return None
            if output.retrying:
                kind = output.kind_of_error(output.retrying)
                return output.fail(f"{self._name} gave up: {output.retrying}", "outage" if kind == "failed" else kind)
            if stop_reason in ("max_tokens", "max_turn_requests"):  # Only a model that answers can reach those.
                output.note_answer()
            if stop_reason != "end_turn" and not (stop_reason == "cancelled" and refusals):
                return output.fail(f"{self._name} {_STOP_REASONS[stop_reason]}.")
            last_words = output.last_words.strip()
            if not output.has_concluded and any(told[refusal] < _SAME_REFUSAL_MAX for refusal in refusals):
                told.update(refusals)
                prompt = "\n".join([AFTER_A_REFUSAL, *(f"- {refusal}" for refusal in refusals)])
            elif last_words or output.has_concluded or (not refusals and await self._has_worked_in_silence(told)):
                prompt = (await client.hooks.call("stop")).context
                if not prompt:
                    return output.end(Outcome("finished", last_words))
            elif refusals:
                return output.fail(f"{self._name} kept asking for what it was refused: {refusals[0]}")
            elif not told[AFTER_SILENCE] and (output.answered or await self.has_changed_files()):
                told.update([AFTER_SILENCE])
                prompt = AFTER_SILENCE
            else:
                return output.fail(f"{self._name} ended its turn without a word, and without saying that it was done.")
        return output.fail(f"{self._name} had not finished after {_TURNS_MAX} turns.")

    async def _has_worked_in_silence(self, told: Counter[str]) -> bool:
        """Whether it has changed files, was refused nothing, and has been asked to go on. The gates judge such work."""
        return list(told) == [AFTER_SILENCE] and await self.has_changed_files()

    async def _turn(self, prompt: str, output: AcpOutput) -> str:
        """Gives the reason for which it stopped."""
        if shown := output.afterword():
            self._spec.on_transcript(shown)
        output.forget_words()
        news = (await self._client.hooks.call("prompt")).context
        text = f"{prompt}\n\n{news}".strip().encode(errors="replace").decode()
        if self._client.is_cancelled:
            return "cancelled"
        blocks: list[Any] = [TextContentBlock(type="text", text=text)]
        return (await self._agent.prompt(session_id=self._session_id, prompt=blocks)).stop_reason
