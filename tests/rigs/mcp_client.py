"""A bare MCP client, so that tests see the bytes that a CLI would."""

import itertools
import json
import subprocess

from tests.support import NIGHTCREW


class McpClient:
    """Starts `nightcrew mcp` and greets it. `name` is the agent's, and `client` is what the CLI calls itself."""

    def __init__(self, spawn, box, cwd, name=None, client="test", env=None, fill_in=None):
        """`fill_in` is given each form that the server sends, and gives its result. With none, it takes no forms."""
        self._fill_in = fill_in
        env = box.env | ({"NIGHTCREW_AGENT": name} if name else {}) | (env or {})
        self.process = spawn([NIGHTCREW, "mcp"], cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids = itertools.count(1)
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": client, "version": "0"}}
        if fill_in:
            hello["capabilities"]["elicitation"] = {}
        self.request("initialize", hello)
        self.write("notifications/initialized", {})

    def write(self, method, params, **fields):
        """Sends a message without waiting for a reply."""
        self._send(method=method, params=params, **fields)

    def _send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode())
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def request(self, method, params, part="result"):
        id = next(self._ids)
        self.write(method, params, id=id)
        while True:
            line = self.process.stdout.readline()
            reply = json.loads(line)
            if reply.get("method") == "elicitation/create":
                self._send(id=reply["id"], result=self._fill_in(reply["params"]))
            elif reply.get("id") == id:
                assert len(line) <= 8192, f"{method} answered with {len(line)} bytes"
                return reply[part]

    def call(self, tool, _meta=None, _fails=False, **arguments):
        """Calls a tool and gives its text. The underscores keep these two options apart from a tool's arguments."""
        result = self.request("tools/call", {"name": tool, "arguments": arguments, "_meta": _meta or {}})
        text = result["content"][0]["text"]
        assert bool(result.get("isError")) == _fails, text
        return text

    def refused(self, tool, **arguments):
        """Calls a tool that must answer with an error, and gives the error's text."""
        return self.call(tool, _fails=True, **arguments)
