"""The body of the hook launcher. `launcher.write_launcher` copies it into the home, with SETTINGS filled in.

It runs as `python -IS` at every tool call, so it imports only what is built in: json and socket alone would more
than double its time. It understands nothing of what it carries, and whatever goes wrong it gives the neutral answer.
"""

import _socket
import posix
import sys
import time

SETTINGS = ("socket", "silence marker", "home", "python", "VARIABLES")

NEUTRAL = b"{}\n"
PATIENCE_S = 0.85
SILENCE_S = 30  # how long an adapter that did not answer is left alone, unless it clears the marker itself


def exists(path: bytes) -> bool:
    return posix.access(path, posix.F_OK)


def may_be_in_a_team() -> bool:
    """A worktree's .git is a file, and its team may be named in the main checkout alone."""
    folder = posix.getcwdb()
    while folder:
        if exists(folder + b"/.nightcrew.toml") or (exists(folder + b"/.git") and not exists(folder + b"/.git/HEAD")):
            return True
        folder = folder.rpartition(b"/")[0]
    return False


def silenced() -> bool:
    try:
        return abs(time.time() - posix.stat(SETTINGS[1]).st_mtime) < SILENCE_S
    except OSError:
        return False


def dial(deadline: float) -> "_socket.socket | None":
    line = _socket.socket(_socket.AF_UNIX)
    line.settimeout(max(deadline - time.monotonic(), 0.001))
    try:
        line.connect(SETTINGS[0])
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    return line


def start_adapter(deadline: float) -> "_socket.socket | None":
    quiet = [(posix.POSIX_SPAWN_OPEN, fd, "/dev/null", posix.O_RDWR, 0) for fd in (0, 1, 2)]
    env = {**posix.environ, b"NIGHTCREW_HOME": SETTINGS[2].encode()}
    argv = [SETTINGS[3], "-P", "-m", "nightcrew_agents._hooks.start"]
    starter = posix.posix_spawn(SETTINGS[3], argv, env, file_actions=quiet, setsid=True)
    while not (line := dial(deadline)):
        if time.monotonic() > deadline:
            raise TimeoutError
        if starter:
            ended, status = posix.waitpid(starter, posix.WNOHANG)
            if status:  # nightcrew is no longer installed, or this machine has no hub.
                return None
            starter -= ended
        time.sleep(0.01)
    return line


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


def ask() -> bool:
    """Says whether it has written an answer."""
    deadline = time.monotonic() + PATIENCE_S
    payload = read_input(deadline - PATIENCE_S / 2)
    if not payload or silenced():
        return False
    line = dial(deadline) or (start_adapter(deadline) if may_be_in_a_team() else None)
    if line is None:
        return False
    wanted = SETTINGS[4].encode().split()
    variables = [name + b"=" + posix.environ[name] for name in wanted if posix.environ.get(name)]
    left_ms = int((deadline - time.monotonic()) * 1000)
    about = b"\0".join([sys.argv[1].encode(), b"%d" % posix.getpid(), b"%d" % left_ms, posix.getcwdb(), *variables])
    line.sendall(b"hook %d %d\n%s%s" % (len(about), len(payload), about, payload))
    answer = b""
    while not answer.endswith(b"\0"):
        line.settimeout(max(deadline - time.monotonic(), 0.001))
        chunk = line.recv(1 << 16)
        if not chunk:
            return False
        answer += chunk
    sys.stdout.buffer.write(answer[:-1])
    sys.stdout.buffer.flush()
    try:  # noqa: SIM105 - contextlib is not built in.
        line.send(b"\n")  # Handed over, so any mail in it can be marked read.
    except OSError:
        pass
    return True


def main() -> None:
    answered = False
    try:
        answered = ask()
    except (TimeoutError, BlockingIOError):
        posix.close(posix.open(SETTINGS[1], posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600))
    finally:
        try:
            posix.write(1, b"" if answered else NEUTRAL)
        finally:
            posix._exit(0)


if __name__ == "__main__":
    main()
