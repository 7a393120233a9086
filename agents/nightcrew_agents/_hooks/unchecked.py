"""Edits that went ahead because the guard could not answer: recording them, and telling the session once.

The launcher imports this module when the adapter has not answered, in a Python that has only the standard library.
The adapter reads the records at the session's next hook, and says whether any of the files was leased.
"""

import contextlib
import json
import os
import re
import shutil
import time
from pathlib import Path
from typing import Any

FOR_THE_PERSON = (
    "nightcrew: this session's edits are unguarded, because {cause}. A teammate may hold the files. "
    "If this lasts, run `nightcrew doctor`."
)
_FOR_THE_MODEL = (
    "nightcrew: your edits are unguarded, because {cause}. File leases are not being checked, and mail is not coming "
    "through. Carry on: you will be told later if a file was leased. This is said only once."
)
_FOR_GIT = "nightcrew: this commit was not checked against file leases, because {cause}.\n"
_CAUSE = "this machine's adapter does not answer"
_RECORDS_MAX = 500  # for one session
_KEPT_S = 24 * 3600


class UncheckedEdits:
    """One session's folder. It holds the input of each edit's hook, and a file for each party that has been told."""

    def __init__(self, home_root: Path, session_id: str) -> None:
        self._folder = _folder_of_all(home_root) / re.sub(r"\W", "-", session_id, flags=re.ASCII)[:100]

    def record(self, payload: bytes) -> None:
        with contextlib.suppress(OSError):  # The session is still told when the disk is full.
            self._folder.parent.mkdir(mode=0o700, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            if len(self.records()) < _RECORDS_MAX:
                scratch = self._folder / f"{time.time_ns()}-{os.getpid()}"
                scratch.write_bytes(payload)
                scratch.rename(scratch.with_suffix(".json"))

    def records(self) -> list[Path]:
        """Newest first."""
        return sorted(self._folder.glob("*.json"), reverse=True)

    def should_tell(self, party: str) -> bool:
        """True once for each party, until the edits have been checked."""
        try:
            (self._folder / f"told-{party}").touch(exist_ok=False)
        except OSError as error:
            return not isinstance(error, FileExistsError)
        return True

    def forget(self, records: list[Path]) -> None:
        for record in records:
            record.unlink(missing_ok=True)
        if not self.records():
            shutil.rmtree(self._folder, ignore_errors=True)


def _folder_of_all(home_root: Path) -> Path:
    return home_root / "run" / "unchecked"


def any_session_has_records(home_root: Path) -> bool:
    """The records of a session that never came back are removed on the way."""
    found = False
    with contextlib.suppress(FileNotFoundError):
        for folder in _folder_of_all(home_root).iterdir():
            if time.time() - folder.stat().st_mtime > _KEPT_S:
                shutil.rmtree(folder, ignore_errors=True)
            else:
                found = True
    return found


def edits_of_session(home_root: Path, event: dict[str, Any]) -> UncheckedEdits | None:
    session_id = event.get("session_id")
    return UncheckedEdits(home_root, session_id) if session_id and isinstance(session_id, str) else None


def read_event(payload: bytes) -> dict[str, Any]:
    return dict(json.loads(payload.decode(errors="replace")))


def answer_without_adapter(home: str, caller: str, payload: bytes, edit_hooks: list[str]) -> bytes:
    """What the launcher prints, or nothing for the neutral answer. Each of `edit_hooks` is RUNTIME:EVENT:TOOL.

    The person is told before the edit, and the model after it, since some CLIs pass on no text before a tool runs.
    """
    home_root = Path(home)
    if not ((home_root / "credentials.json").exists() and _is_in_a_team(Path.cwd())):
        return b""
    if caller == "git":
        return _FOR_GIT.format(cause=_CAUSE).encode()
    event = read_event(payload)
    edits = edits_of_session(home_root, event)
    if edits is None:
        return b""
    event_name = event.get("hook_event_name")
    if f"{caller}:{event_name}:{event.get('tool_name')}" in edit_hooks:
        edits.record(payload)
        if edits.should_tell("person"):
            return _line({"systemMessage": FOR_THE_PERSON.format(cause=_CAUSE)})
    elif _follows_a_tool_that_worked(event) and edits.records() and edits.should_tell("model"):
        context = _FOR_THE_MODEL.format(cause=_CAUSE)
        return _line({"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": context}})
    return b""


def _follows_a_tool_that_worked(event: dict[str, Any]) -> bool:
    response = event.get("tool_response")
    return response is not None and not (isinstance(response, dict) and response.get("error"))


def _is_in_a_team(cwd: Path) -> bool:
    """A linked worktree's team may be named in the main checkout alone."""
    for folder in (cwd, *cwd.parents):
        if (folder / ".nightcrew.toml").exists():
            return True
        git = folder / ".git"
        if git.is_file():
            main_checkout = git.read_text().removeprefix("gitdir: ").partition("/.git/worktrees/")[0]
            return (folder / main_checkout / ".nightcrew.toml").exists()
        if git.exists():
            break
    return False


def _line(answer: dict[str, Any]) -> bytes:
    return json.dumps(answer).encode() + b"\n"
