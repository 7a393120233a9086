"""Sessions that fire each vendor's hooks through the real launcher line, with payloads like the real CLIs'."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

from nightcrew_agents._hooks.launcher import launcher_text
from nightcrew_agents._runtimes.hook_line import hook_line, launcher_path
from nightcrew_agents._runtimes.sessions import session_drivers
from tests.rigs.mcp_client import McpClient


def write_patient_launcher(home, path):
    """Writes the hook launcher with a long time limit. The real one gives up when the machine is busy."""
    real = launcher_text(home)
    patient = real.replace("PATIENCE_S = 0.85", "PATIENCE_S = 30").replace("SILENCE_S = 30", "SILENCE_S = 0")
    assert patient != real
    path.write_text(patient)
    path.chmod(0o700)


class StandIn:
    """A coding CLI's session. Each hook method gives the text for the model, which is "" for the neutral answer."""

    name: str
    program = "python"
    events = {  # The vendor's name for each hook event.
        "start": "SessionStart",
        "prompt": "UserPromptSubmit",
        "stop": "Stop",
        "end": "SessionEnd",
        "before": "PreToolUse",
        "after": "PostToolUse",
        "permission": "PermissionRequest",
    }

    def __init__(self, box, cwd, session_id=None, env=None):
        self.box = box
        self.cwd = cwd
        self.session_id = session_id or str(uuid4())
        self.patient = True  # False runs the real launcher, with its short time limit.
        self.folder = Path(tempfile.mkdtemp(prefix="cli"))  # Short, since it may hold a unix socket.
        self.transcript = self.folder / "projects/shop/transcript.jsonl"
        self._to_close = []
        write_patient_launcher(box.home, self.folder / "hook")
        # The process is named as the real CLI's is, since the product looks at its ancestors' command lines.
        (self.folder / self.program).symlink_to(Path(sys.executable).resolve())
        script = shutil.copy(Path(__file__).with_name("session_process.py"), self.folder / f"{self.name}.py")
        env = {key: value for key, value in box.env.items() if key != "NIGHTCREW_TEAM"} | (env or {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        self.process = subprocess.Popen([self.folder / self.program, "-IS", script], env=env, **pipes)

    def hook_variables(self):
        """The variables that the vendor's CLI sets for its hooks and shell commands."""
        return {}

    def sh(self, line, input="", env=None):
        """Runs a shell line as a child of the session's process. Gives the exit status, stdout and stderr."""
        request = {"line": line, "input": input, "cwd": str(self.cwd), "env": self.hook_variables() | (env or {})}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def shell(self, arguments):
        """Runs `nightcrew ARGUMENTS --json` as the model's shell tool would, and gives the parsed output."""
        status, output, errors = self.sh(f"nightcrew {arguments} --json")
        assert output, (status, errors)
        return json.loads(output)

    def mcp(self):
        """Starts `nightcrew mcp` as a child of the session's process, and gives its McpClient."""

        def spawn(argv, **_):
            requests, replies = self.folder / "requests", self.folder / "replies"
            os.mkfifo(requests)
            os.mkfifo(replies)
            self.sh(f"exec nightcrew mcp <{requests} >{replies}", input=None)
            server = SimpleNamespace(stdin=requests.open("wb"), stdout=replies.open("rb"))
            self._to_close += [server.stdin, server.stdout]
            return server

        return McpClient(spawn, self.box, self.cwd, client=session_drivers()[self.name].mcp_client)

    def meta(self):
        """The `_meta` that the vendor's CLI sends with an MCP tool call."""
        return {}

    def raw(self, payload):
        """Gives the payload to the hook, which must exit 0 in silence. Returns the parsed answer."""
        line = hook_line(self.box.home, self.name)
        if self.patient:
            line = line.replace(str(launcher_path(self.box.home)), str(self.folder / "hook"))
        status, output, errors = self.sh(line, payload)
        assert (status, errors) == (0, "")
        return json.loads(output)

    def fire(self, event, **fields):
        """Fires one hook. The whole answer is kept in `answer`."""
        event = self.events.get(event, event)
        common = {"session_id": self.session_id, "transcript_path": str(self.transcript), "cwd": str(self.cwd)}
        self.answer = self.raw(json.dumps(common | {"hook_event_name": event} | fields))
        specific = self.answer.get("hookSpecificOutput", {})
        assert specific.get("hookEventName", event) == event
        for_the_model = (
            self.answer.get("reason")
            or specific.get("permissionDecisionReason")
            or specific.get("additionalContext", "")
        )
        assert for_the_model or self.answer.keys() <= {"systemMessage"}
        return for_the_model

    @property
    def for_the_person(self):
        """What the latest hook showed in the terminal."""
        return self.answer.get("systemMessage", "")

    def prompt(self, text="Go on.", **fields):
        return self.fire("prompt", prompt=text, **fields)

    def begin(self):
        """Starts the session and its first turn."""
        return self.fire("start", source="startup") + self.prompt()

    def after_tool(self, **fields):
        return self.fire("after", tool_name="Bash", tool_input={"command": "ls"}, tool_response={}, **fields)

    def stop(self):
        return self.fire("stop")

    def compact(self):
        """Does what the CLI does when it has summarised a long conversation."""
        return self.fire("start", source="compact") + self.prompt()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        for stream in (self.process.stdin, self.process.stdout, *self._to_close):
            with suppress(OSError):
                stream.close()
        shutil.rmtree(self.folder)


class Claude(StandIn):
    name = "claude"

    def hook_variables(self):
        messaging = {"CLAUDE_CODE_MESSAGING_SOCKET": str(self.folder / "sock"), "CLAUDE_CODE_MESSAGING_TOKEN": "token"}
        return {"CLAUDE_PID": str(self.process.pid), **messaging}

    def edit(self, path, content="x", **fields):
        return self.fire("before", tool_name="Write", tool_input={"file_path": str(path), "content": content}, **fields)

    def listen(self):
        """Opens the session's messaging socket. Gives a list that gains each message sent there."""
        lines = []
        server = socket.create_server(str(self.folder / "sock"), family=socket.AF_UNIX)

        def accept():
            with suppress(OSError):
                while True:
                    with server.accept()[0] as caller, caller.makefile() as stream:
                        auth, message = map(json.loads, stream)
                    if auth == {"type": "auth", "token": "token"}:
                        lines.append(message["message"]["content"])

        threading.Thread(target=accept, daemon=True).start()
        self._to_close.append(server)
        return lines

    def own_task(self, id, subject="Own", status="pending", fields=None, **hook):
        """Writes a task to Claude Code's own list and fires the hook, as its TaskUpdate tool does."""
        file = self.folder / "tasks" / f"session-{self.session_id[:8]}" / f"{id}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"id": id, "subject": subject, "status": status, **(fields or {})}))
        if status == "deleted":
            file.unlink()
        call = {"tool_input": {"taskId": id, "status": status}, "tool_response": {"success": True, "taskId": id}}
        return self.fire("after", tool_name="TaskUpdate", **call, **hook)

    def set_teammates(self, *names):
        """Writes the file in which Claude Code lists a lead's in-process teammates."""
        file = self.folder / "teams/session-1/config.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        members = [{"name": name, "backendType": "in-process"} for name in ("team-lead", *names)]
        file.write_text(json.dumps({"leadProcess": {"pid": self.process.pid}, "members": members}))


class Codex(StandIn):
    name = "codex"

    def hook_variables(self):
        return {"CODEX_SESSION_ID": self.session_id, "CODEX_THREAD_ID": self.session_id}

    def meta(self):
        return {"sessionId": self.session_id, "threadId": self.session_id}

    def patch(self, *lines):
        patch = "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"])
        return self.fire("before", tool_name="apply_patch", tool_input={"command": patch})

    def edit(self, path, content="x"):
        return self.patch(f"*** Add File: {path}", f"+{content}")


class Gemini(StandIn):
    name = "gemini"
    program = "node"
    events = {
        **StandIn.events,
        "prompt": "BeforeAgent",
        "stop": "AfterAgent",
        "permission": "Notification",
        "before": "BeforeTool",
        "after": "AfterTool",
    }

    def hook_variables(self):
        return {"GEMINI_CLI": "1"}

    def edit(self, path, content="x", tool="write_file"):
        return self.fire("before", tool_name=tool, tool_input={"file_path": str(path), "content": content})

    def compact(self):
        record = {"type": "gemini", "content": [{"text": "Got it. Thanks for the additional context!"}]}
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        with self.transcript.open("a") as file:
            print(json.dumps(record, separators=(",", ":")), file=file)
        return self.after_tool()


STAND_INS = {kind.name: kind for kind in (Claude, Codex, Gemini)}
