"""The worker's answers to what an agent asks of it."""

import asyncio
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

from acp import RequestError
from acp.schema import (
    AllowedOutcome,
    DeniedOutcome,
    PermissionOption,
    ReadTextFileResponse,
    RequestPermissionResponse,
    ToolCallUpdate,
    WriteTextFileResponse,
)

from nightcrew_agents._runtimes.acp.files import read_below, write_below
from nightcrew_agents._runtimes.acp.hooks import RunHooks
from nightcrew_agents._runtimes.acp.output import AcpOutput
from nightcrew_agents._runtimes.acp.permissions import Permissions
from nightcrew_agents._runtimes.acp.profile import Profile
from nightcrew_agents._runtimes.acp.tool_call import ToolCall
from nightcrew_agents._runtimes.unattended.event_reader import transcript_text
from nightcrew_agents._runtimes.unattended.runner import RunSpec
from nightcrew_agents._text.for_models import no_tags
from nightcrew_agents._text.safe import one_line


class WorkersClient:
    def __init__(self, spec: RunSpec, profile: Profile, output: AcpOutput, permissions: Permissions) -> None:
        self._spec, self._profile, self._output, self._permissions = spec, profile, output, permissions
        self.hooks = RunHooks(spec)
        self.is_cancelled = False
        self.untold_refusals: list[str] = []  # The protocol's refusal has no room for a reason.

    async def request_permission(
        self, session_id: str, tool_call: ToolCallUpdate, options: list[PermissionOption], **_: Any
    ) -> RequestPermissionResponse:
        """Nothing is refused for good, since the next file may be free."""
        call = self._output.call(tool_call.model_dump(by_alias=True, exclude_none=True))
        offered: dict[str, str] = {option.kind: option.option_id for option in reversed(options)}
        if not self.is_cancelled:
            wanted = "reject_once" if await self._refuse_if_due(call) else self._way_to_allow(call, offered)
            if wanted in offered:
                return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=offered[wanted]))
        return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))

    def _way_to_allow(self, call: ToolCall, offered: Collection[str]) -> str:
        """After `allow_always` an agent stops asking, and may write that into the person's own settings."""
        if "allow_once" in offered:
            return "allow_once"
        if "allow_always" not in offered:
            self._output.fail(f"The agent asked about `{call.name}`, and offered no way to allow it.", "needs_person")
        elif self._permissions.has_any_command:
            self._show([f"== {call.name} could only be allowed for good, so later calls may not be checked"])
            return "allow_always"
        else:
            text = f"The agent can only be allowed `{call.name}` for good. Use the sandbox, or --full-access."
            self._output.fail(text, "needs_person")
        return ""

    async def read_text_file(
        self, session_id: str, path: str, line: int | None = None, limit: int | None = None, **_: Any
    ) -> ReadTextFileResponse:
        """Neither this nor writing is offered, and some agents call them all the same."""
        call = ToolCall(name="read", kind="read", locations=[path])
        top, relative = await self._place_of(call, [self._spec.worktree, *map(Path, self._spec.readable_folders)])
        try:
            content = await asyncio.to_thread(read_below, top, relative)
        except FileNotFoundError:
            raise RequestError.resource_not_found(path) from None
        lines = content.splitlines(keepends=True)[max(line or 1, 1) - 1 :][:limit]
        return ReadTextFileResponse(content=b"".join(lines).decode(errors="replace"))

    async def write_text_file(self, session_id: str, path: str, content: str, **_: Any) -> WriteTextFileResponse:
        if not self._profile.writes_files_itself:
            call = ToolCall(name="write", kind="edit", locations=[path])
            top, relative = await self._place_of(call, [self._spec.worktree])
            await asyncio.to_thread(write_below, top, relative, content.encode(errors="replace"))
        return WriteTextFileResponse()

    async def create_terminal(self, **_: Any) -> NoReturn:
        """The worker would run the command outside the box. Without this method, the SDK would answer with success."""
        raise RequestError.method_not_found("terminal/create")

    async def _place_of(self, call: ToolCall, folders: list[Path]) -> tuple[Path, Path]:
        """The folder that has the call's file, and the file's path in it. Raises if the call is refused."""
        self._output.note_answer()
        self._spec.on_progress()
        file = self._permissions.resolved(call.paths[0])
        top = next((folder for folder in map(Path.resolve, folders) if folder in file.parents), None)
        if top is None or ".git" in file.relative_to(top).parts:
            why = "Only the files of the worktree can be reached in this way."
            self._show([*self._output.announce(call), *self._output.note_refusal(None, why)])
        elif not (why := await self._refuse_if_due(call)):
            return top, file.relative_to(top)
        raise RequestError(RequestError.invalid_params().code, why)

    async def _refuse_if_due(self, call: ToolCall) -> str:
        """Gives the reason, or nothing for a call that may go ahead. An edit that may has leased its files."""
        why = self._permissions.why_refused(call)
        if not why and (files := self._permissions.files_changed_by(call)):
            why = (await self.hooks.call("before_tool", files)).deny
        if why or call.arguments or call.paths:  # A call's arguments may come only after its request.
            self._show(self._output.announce(call))
        if why:
            call.is_refused = True
            command = call.command if self._permissions.is_shell(call) else None
            self._show(self._output.note_refusal(command, why))
            what = command or " ".join([call.name, *call.paths])
            self.untold_refusals.append(f"`{no_tags(one_line(what, 200))}`: {why}")
        return why

    def _show(self, lines: list[str]) -> None:
        if text := transcript_text(lines):
            self._spec.on_transcript(text)
