"""Claude Code's own task list and teammate messages. Its files are only ever read."""

import json
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from nightcrew._protocol.native import Status
from nightcrew_agents._plans.naming import as_origin, name_of
from nightcrew_agents._runtimes.base import NativeList, NativeMessage, NativeTask, read_payload

LIST_VARIABLE = "CLAUDE_CODE_TASK_LIST_ID"
TASK_TOOLS = ("TaskCreate", "TaskUpdate")
_LEAD = "team-lead"


class _Task(msgspec.Struct, rename="camel"):
    subject: str
    status: Status
    description: str = ""
    owner: str = ""
    blocked_by: list[str] = []


def _team_list(lists: Path, team: str) -> Path:
    """After /clear, the new session's folder only names the list that goes on."""
    try:
        return lists / Path((lists / team / ".session-list").read_text().strip()).name
    except OSError:
        return lists / team


def _tasks(folder: Path, *, shared: bool) -> list[NativeTask]:
    files, found = {file.stem: file for file in folder.glob("*.json")}, []
    for id in sorted(files, key=lambda id: (len(id), id)):
        try:
            task = read_payload(files[id].read_bytes(), _Task)
        except (OSError, ValueError, msgspec.ValidationError):  # It is being written, and the next reading has it.
            continue
        owner = task.owner if shared and task.owner != _LEAD else ""
        after = tuple(other for other in task.blocked_by if other in files)
        found.append(NativeTask(id, task.subject, task.status, task.description, owner, after))
    return found


def read_list(settings: Path, session_id: str, team: str | None, variables: Mapping[str, str]) -> NativeList:
    """`settings` is Claude's folder, and `team` what a teammate in tmux was started with."""
    lists = settings / "tasks"
    if chosen := variables.get(LIST_VARIABLE):
        folder = lists / re.sub(r"[^\w-]", "-", chosen, flags=re.ASCII)
        # Another machine may have a different list of this name.
        return NativeList(f"{socket.gethostname()}:{as_origin(name_of(folder.resolve()))}", _tasks(folder, shared=True))
    folder = _team_list(lists, team or f"session-{session_id[:8]}")
    shared = folder.is_dir()
    folder = folder if shared else lists / session_id
    return NativeList(as_origin(name_of(folder.resolve())), _tasks(folder, shared=shared))


def note_call(found: NativeList, arguments: dict[str, Any], response: Any) -> None:
    """Only the call tells that a task was deleted: Claude also removes the files of a list that is all done."""
    match response:
        case {"task": {"id": id}}:
            found.acted_on = str(id)
        case {"success": True, "taskId": id} if "status" in arguments:
            found.acted_on = str(id)
            if arguments["status"] == "deleted":
                found.tasks.append(NativeTask(str(id), "Deleted", "deleted"))


def message_of(tool: str, arguments: dict[str, Any], response: Any) -> NativeMessage | None:
    """One that was delivered. A teammate's first prompt counts."""
    match tool, arguments, response:
        case "SendMessage", {"to": str(to), "message": said}, {"success": True}:
            text = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
            return NativeMessage("" if to == _LEAD else to, text, str(arguments.get("summary", "")))
        case "Agent", {"prompt": str(text)}, {"status": "teammate_spawned", "name": str(to)}:
            return NativeMessage(to, text, str(arguments.get("description", "")))
    return None
