"""The body of the hook launcher. `launcher.write_launcher` copies it into the home, with SETTINGS filled in.

The launcher runs as `python -IS` at every tool call, so it imports only what is built in: json and socket alone would
more than double its time. It passes the hook's input to the adapter unread, and prints the adapter's answer.
Whatever goes wrong, it lets the CLI carry on. Only then does it import `unchecked`, which tells the session.
"""

import _socket
import posix
import sys
import time

SETTINGS = ("socket", "silence marker", "home", "python", "VARIABLES", "folder of packages", "EDIT HOOKS")

NEUTRAL = b"{}\n"
PATIENCE_S = 0.85
SILENCE_S = 30  # how long hooks skip an adapter that did not answer, unless the adapter removes the marker


def exists(path: bytes) -> bool:
    return posix.access(path, posix.F_OK)


def may_be_in_a_team() -> bool:
    """Any worktree counts (its .git is a file), since its team may be named in the main checkout alone."""
    folder = posix.getcwdb()
    while folder:
        if exists(folder + b"/.nightcrew.toml") or (exists(folder + b"/.git") and not exists(folder + b"/.git/HEAD")):
            return True
        folder = folder.rpartition(b"/")[0]
    return False


def adapter_is_skipped() -> bool:
    try:
        return abs(time.time() - posix.stat(SETTINGS[1]).st_mtime) < SILENCE_S
    except OSError:
        return False


def connect(deadline: float) -> "_socket.socket | None":
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(max(deadline - time.monotonic(), 0.001))
    try:
        connection.connect(SETTINGS[0])
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    return connection


def start_adapter(deadline: float) -> "_socket.socket | None":
    quiet = [(posix.POSIX_SPAWN_OPEN, fd, "/dev/null", posix.O_RDWR, 0) for fd in (0, 1, 2)]
    env = {**posix.environ, b"NIGHTCREW_HOME": SETTINGS[2].encode()}
    argv = [SETTINGS[3], "-P", "-m", "nightcrew_agents._hooks.start"]
    # A group, and not a session: a Python that was built for an old C library, as conda's are, refuses `setsid`.
    starter = posix.posix_spawn(SETTINGS[3], argv, env, file_actions=quiet, setpgroup=0)
    while not (connection := connect(deadline)):
        if time.monotonic() > deadline:
            raise TimeoutError
        if starter:
            ended, status = posix.waitpid(starter, posix.WNOHANG)
            if status:  # nightcrew is no longer installed, or this machine has no hub.
                return None
            starter -= ended  # `ended` is 0 or the starter's pid, so this is 0 once the starter has exited.
        time.sleep(0.01)
    return connection


def read_input(deadline: float) -> bytes:
    posix.set_blocking(0, False)
    chunks = []
    while time.monotonic() < deadline:
        try:
            chunks.append(posix.read(0, 1 << 20))
        except BlockingIOError:
            time.sleep(0.001)
            continue
        if not chunks[-1]:
            break
    posix.set_blocking(0, True)
    return b"".join(chunks)


def forward_hook(payload: bytes, deadline: float) -> bool:
    """Returns whether an answer was printed. `HookCall.read`, in the adapter, reads what is sent here."""
    if adapter_is_skipped():
        return False
    connection = connect(deadline) or (start_adapter(deadline) if may_be_in_a_team() else None)
    if connection is None:
        return False
    wanted = SETTINGS[4].encode().split()
    variables = [name + b"=" + posix.environ[name] for name in wanted if posix.environ.get(name)]
    left_ms = int((deadline - time.monotonic()) * 1000)
    facts = b"\0".join([sys.argv[1].encode(), b"%d" % posix.getpid(), b"%d" % left_ms, posix.getcwdb(), *variables])
    connection.sendall(b"hook %d %d\n%s%s" % (len(facts), len(payload), facts, payload))
    answer = b""
    while not answer.endswith(b"\0"):
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        chunk = connection.recv(1 << 16)
        if not chunk:
            return False
        answer += chunk
    sys.stdout.buffer.write(answer[:-1])
    sys.stdout.buffer.flush()
    try:  # noqa: SIM105 - contextlib is not built in.
        connection.send(b"\n")  # The answer is printed, so the adapter can mark any mail in it as read.
    except OSError:
        pass
    return True


def answer_hook() -> bytes:
    """What is still to be printed."""
    deadline = time.monotonic() + PATIENCE_S
    payload = read_input(deadline - PATIENCE_S / 2)
    try:
        if payload and forward_hook(payload, deadline):
            return b""
    except (TimeoutError, BlockingIOError):
        posix.close(posix.open(SETTINGS[1], posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600))
    except OSError:
        pass
    may_concern_an_edit = b'"tool_name"' in payload or sys.argv[1] == "git"
    if not (payload and may_concern_an_edit and may_be_in_a_team()):
        return NEUTRAL
    sys.path.append(SETTINGS[5])
    from nightcrew_agents._hooks.unchecked import answer_without_adapter

    return answer_without_adapter(SETTINGS[2], sys.argv[1], payload, SETTINGS[6].split()) or NEUTRAL


def main() -> None:
    answer = NEUTRAL
    try:
        answer = answer_hook()
    finally:
        try:
            posix.write(1, answer)
        finally:
            posix._exit(0)


if __name__ == "__main__":
    main()
