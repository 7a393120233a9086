"""A small agent of the Agent Client Protocol, which does as a test's script says: `python fake_agent.py SCRIPT`.

SCRIPT is a file of Python, run with this file's names. It may replace `initialize`, `new_session` and `turn`.
Every message that the agent receives is added to SCRIPT.log, if that can be written.
"""

import contextlib
import itertools
import json
import os
import sys
import time
from pathlib import Path

ids = itertools.count(1)
prompts = []


class Error(Exception):
    """Its arguments are the code and the message of the answer."""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit(0)
    with contextlib.suppress(OSError), Path(f"{sys.argv[1]}.log").open("a") as log:
        log.write(line)
    return json.loads(line)


def request(method, **params):
    send(id=next(ids), method=method, params={"sessionId": "s", **params})
    return receive()


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def log(text):
    print(text, file=sys.stderr, flush=True)


def ask(kind, title="tool", path=None, **arguments):
    """Whether the call is allowed."""
    call = {"toolCallId": f"call-{next(ids)}", "kind": kind, "title": title, "rawInput": arguments}
    call["locations"] = [{"path": os.path.abspath(path)}] if path else []  # noqa: PTH100
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "reject_once", "allow_once")]
    answer = request("session/request_permission", toolCall=call, options=options)
    return answer["result"]["outcome"].get("optionId") == "allow_once"


def edit(path, text="new\n"):
    if allowed := ask("edit", "write", path):
        Path(path).write_text(text)
    return allowed


def hang(each_time=lambda: None):
    while True:
        each_time()
        time.sleep(0.05)


def initialize():
    return {"protocolVersion": 1}


def new_session():
    return {"sessionId": "s"}


def turn():
    """May give the fields of the answer. `prompts` has every prompt so far."""
    say("Done.")


def answer(message):
    if message["method"] == "initialize":
        return initialize()
    if message["method"] == "session/new":
        return new_session()
    if message["method"] == "session/prompt":
        prompts.append(message["params"]["prompt"][0]["text"])
        return {"stopReason": "end_turn", **(turn() or {})}
    return {"configOptions": []}


def main():
    exec(Path(sys.argv[1]).read_text(), globals())
    while True:
        message = receive()
        if "id" in message and "method" in message:
            try:
                send(id=message["id"], result=answer(message))
            except Error as error:
                send(id=message["id"], error={"code": error.args[0], "message": error.args[1]})


if __name__ == "__main__":
    main()
