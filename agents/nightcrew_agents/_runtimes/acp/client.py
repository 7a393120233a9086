"""The worker's answers to what an agent asks of it."""

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Any

from acp import RequestError
from acp.schema import (
    AllowedOutcome,
    DeniedOutcome,
    PermissionOption,
    RequestPermissionResponse,
    ToolCallUpdate,
    WriteTextFileResponse,
)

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
        """Nothing is allowed for good, or the agent would stop asking."""
        call = self._output.call(tool_call.model_dump(by_alias=True, exclude_none=True))
        if not self.is_cancelled:
            wanted = "reject_once" if await self._refuse_if_due(call) else "allow_once"
            for option in options:
                if option.kind == wanted:
                    chosen = AllowedOutcome(outcome="selected", option_id=option.option_id)
                    return RequestPermissionResponse(outcome=chosen)
        return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))

    async def write_text_file(self, session_id: str, path: str, content: str, **_: Any) -> WriteTextFileResponse:
        """It is not offered, and some agents call it all the same. The worker is in no box, so it writes with care."""
        if self._profile.writes_files_itself:
            return WriteTextFileResponse()
        self._output.note_answer()
        worktree, file = self._spec.worktree.resolve(), self._permissions.resolved(path)
        if not file.is_relative_to(worktree) or ".git" in file.relative_to(worktree).parts:
            why = "Only the files of the worktree can be written in this way."
        else:
            why = await self._refuse_if_due(ToolCall(name="write", kind="edit", locations=[path]))
        if why:
            raise RequestError(RequestError.invalid_params().code, why)
        await asyncio.to_thread(_write_below, worktree, file.relative_to(worktree), content.encode(errors="replace"))
        return WriteTextFileResponse()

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


def _write_below(top: Path, relative: Path, content: bytes) -> None:
    """Follows no link, since the run may have made one after the path was checked."""
    with contextlib.ExitStack() as opened:
        folder = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, folder)
        for name in relative.parts[:-1]:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            opened.callback(os.close, folder)
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
        with os.fdopen(os.open(relative.name, flags, 0o666, dir_fd=folder), "wb") as file:
            file.write(content)
