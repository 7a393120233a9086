"""Requests to GitHub through the person's own `gh api`. gh holds the token, and nightcrew never sees it."""

import json
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec

from nightcrew_agents._execution.children import Ended, run_child
from nightcrew_agents._forges.interface import ForgeFailed
from nightcrew_agents._text.safe import one_line

T = TypeVar("T")

_LIMIT_S = 60.0
_BODY_CHARS_MAX = 32 << 20  # Of a longer reply, which only a job's log can be, the end is kept.
_RATE_LIMIT_S = 60.0  # what GitHub asks for when it names no time
_NO_LOGIN_EXIT = 4
_NEXT_PAGE = re.compile(r'<([^>]*)>;\s*rel="next"')
_ALLOW_COLOURS = "--allow-escape-sequences"

_HOST_VARIABLE = "GH_HOST"
"""A host that nightcrew takes to be GitHub Enterprise, and reaches through `gh`."""
_NOISY_VARIABLES = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
_QUIET_VARIABLES = {
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_TELEMETRY": "false",
    "GH_PAGER": "cat",
    "NO_COLOR": "1",
}


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]  # by their names in lower case
    lines: Sequence[str]

    @property
    def json(self) -> str:
        """JSON needs none of its line breaks, and `run_child` adds some to a very long line."""
        return "".join(self.lines)


class _Detail(msgspec.Struct):
    message: str = ""
    field: str = ""
    code: str = ""


class _Complaint(msgspec.Struct):
    message: str = ""
    errors: list[_Detail | str] = []

    @classmethod
    def of(cls, reply: Reply) -> "_Complaint":
        try:
            return msgspec.json.decode(reply.json, type=cls)
        except msgspec.DecodeError:  # A proxy's page, for one.
            return cls()

    @property
    def words(self) -> str:
        details = [
            error if isinstance(error, str) else error.message or f"{error.field} {error.code}" for error in self.errors
        ]
        return one_line(": ".join(filter(None, [self.message, *details])), 600)


class _ReplyReader:
    """Reads what `gh api --include` prints: a status line, the headers, an empty line and the body."""

    def __init__(self) -> None:
        self._status = 0
        self._headers: dict[str, str] = {}
        self._is_in_body = False
        self._lines: deque[str] = deque()
        self._chars = 0

    def read(self, line: str) -> None:
        if self._is_in_body:
            self._lines.append(line)
            self._chars += len(line) + 1
            while self._chars > _BODY_CHARS_MAX:
                self._chars -= len(self._lines.popleft()) + 1
        elif not self._status:
            if found := re.match(r"HTTP/\S+ (\d{3})", line):
                self._status = int(found[1])
        elif line.strip():
            name, _, value = line.partition(":")
            self._headers[name.lower()] = value.strip()
        else:
            self._is_in_body = True

    def reply(self) -> Reply:
        return Reply(self._status, self._headers, self._lines)


async def knows_host(host: str) -> bool:
    """Whether the person has set gh up for this Enterprise host. Nothing is sent to the host.

    GH_ENTERPRISE_TOKEN alone does not count: gh would send that token to whichever host a remote names.
    """
    program = shutil.which("gh")
    if program is None:
        return False
    if os.environ.get(_HOST_VARIABLE, "").lower() == host.lower():
        return True
    printed: list[str] = []
    ended = await run_child(
        [program, "config", "get", "user", f"--host={host.lower()}"],
        cwd=Path("/"),
        env=_environment(),
        timeout_s=_LIMIT_S,
        on_stdout=printed.append,
    )
    return ended.status == 0 and any(printed)


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _NOISY_VARIABLES} | _QUIET_VARIABLES


class Gh:
    """The API of one host. Callers percent-encode a path, which also hides `{owner}` and `:repo` from gh."""

    def __init__(self, host: str) -> None:
        self.host = host
        self.requests = 0

    async def get(self, path: str, kind: type[T]) -> T:
        return self.decode(await self.send("GET", path), kind)

    async def pages(self, path: str, kind: type[T], **filters: str) -> list[T]:
        """Every page, each decoded as `kind`."""
        query = urlencode({**filters, "per_page": 100})
        pages = []
        while True:
            reply = await self.send("GET", f"{path}?{query}")
            pages.append(self.decode(reply, kind))
            link = _NEXT_PAGE.search(reply.headers.get("link", ""))
            if link is None:
                return pages
            query = urlencode(parse_qsl(urlsplit(link[1]).query))  # Only its query, so no link leads to another host.

    async def items(self, path: str, kind: type[list[T]], **filters: str) -> list[T]:
        return [item for page in await self.pages(path, kind, **filters) for item in page]

    async def send(self, method: str, path: str, body: Mapping[str, object] | None = None) -> Reply:
        reply, ended = await self._run(method, path, body)
        self._check(f"{method} {path}", reply, ended)
        return reply

    async def coloured_text(self, path: str) -> str:
        """A recent gh prints coloured text only if given a flag, which an older gh refuses before it sends."""
        reply, ended = await self._run("GET", path, flags=[_ALLOW_COLOURS])
        if f"unknown flag: {_ALLOW_COLOURS}" in ended.tail:
            self.requests -= 1
            reply, ended = await self._run("GET", path)
        self._check(f"GET {path}", reply, ended)
        return "\n".join(reply.lines)

    async def graphql(self, query: str, variables: Mapping[str, object], kind: type[T]) -> T:
        """GraphQL gives its refusals, and its rate limit too, with the status 200."""
        reply, ended = await self._run("POST", "graphql", {"query": query, "variables": variables})
        if reply.status == 200 and _Complaint.of(reply).errors:
            raise self._refusal("POST graphql", reply)
        self._check("POST graphql", reply, ended)
        return self.decode(reply, kind)

    def decode(self, reply: Reply, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(reply.json, type=kind)
        except msgspec.DecodeError as error:
            message = f"{self.host} gave a reply that nightcrew cannot read: {error}."
            hint = f"Check that `gh api --hostname {self.host} user` reaches GitHub."
            raise ForgeFailed("gh_failed", message, hint, status=reply.status) from None

    async def _run(
        self, method: str, path: str, body: Mapping[str, object] | None = None, flags: Sequence[str] = ()
    ) -> tuple[Reply, Ended]:
        program = shutil.which("gh")
        if program is None:
            hint = "Install gh from https://cli.github.com, and run `gh auth login`."
            raise ForgeFailed("gh_failed", f"nightcrew reaches {self.host} through gh, which is not on PATH.", hint)
        argv = [program, "api", "--include", "--method", method, *flags]
        env = _environment()
        if ":" in self.host:  # gh takes a port in this variable, and refuses one in `--hostname`.
            env[_HOST_VARIABLE] = self.host
        else:
            argv += ["--hostname", self.host]
        stdin = b""
        if body is not None:
            argv += ["--input", "-"]
            stdin = json.dumps(body, ensure_ascii=False).encode(errors="replace")  # Git's text need not be UTF-8.
        self.requests += 1
        reader = _ReplyReader()
        ended = await run_child(
            [*argv, path], cwd=Path("/"), env=env, timeout_s=_LIMIT_S, stdin=stdin, on_stdout=reader.read
        )
        return reader.reply(), ended

    def _check(self, request: str, reply: Reply, ended: Ended) -> None:
        if ended.cut_short:
            message = f"gh had no answer from {self.host} within {_LIMIT_S:.0f} s."
            raise ForgeFailed("gh_failed", message, "Check the network, and try again.")
        if reply.status >= 300:
            raise self._refusal(request, reply)
        words = one_line(ended.tail, 600)
        if ended.status == _NO_LOGIN_EXIT:  # With the status that GitHub would have given, so that it is no outage.
            raise ForgeFailed("gh_failed", f"gh has no login for {self.host}: {words}", self._log_in(), status=401)
        if ended.status or not reply.status:
            hint = f"Check the network, and that `gh api --hostname {self.host} user` works."
            raise ForgeFailed("gh_failed", f"gh got no answer from {self.host}: {words}", hint)

    def _refusal(self, request: str, reply: Reply) -> ForgeFailed:
        complaint = _Complaint.of(reply)
        message = f"{self.host} answered {reply.status} to {request.partition('?')[0]}"
        message += f": {complaint.words}" if complaint.words else "."
        retry_in_s = _rate_limit_s(reply, complaint)
        if retry_in_s:
            hint = f"That is a rate limit. Try again in {retry_in_s:.0f} s."
        elif reply.status == 401:
            hint = self._log_in()
        elif reply.status >= 500:
            hint = "GitHub is in trouble. Try again later."
        elif 300 <= reply.status < 400:
            hint = "The repository has moved. Give the remote its new address with `git remote set-url`."
        elif reply.status in (403, 404):
            hint = f"Check the remote's address, and that the login in `gh auth status` has access on {self.host}."
        else:
            hint = "Put right what GitHub objects to, and try again."
        return ForgeFailed("gh_failed", message, hint, status=reply.status, retry_in_s=retry_in_s)

    def _log_in(self) -> str:
        return f"Run `gh auth login --hostname {self.host}`, or renew the token that a variable gives to gh."


def _rate_limit_s(reply: Reply, complaint: _Complaint) -> float:
    """How long GitHub wants no requests. 0 if the refusal is no rate limit, since a 403 may be either."""
    if reply.status not in (200, 403, 429):
        return 0
    retry_after = reply.headers.get("retry-after", "")
    if retry_after.isdecimal():
        return max(int(retry_after), 1)
    reset_at = reply.headers.get("x-ratelimit-reset", "")
    if reply.headers.get("x-ratelimit-remaining") == "0" and reset_at.isdecimal():
        return max(int(reset_at) - _servers_time(reply), 1)
    if reply.status == 429 or "rate limit" in complaint.words.lower():
        return _RATE_LIMIT_S
    return 0


def _servers_time(reply: Reply) -> float:
    """A limit ends by GitHub's clock, which may differ from this machine's."""
    try:
        return parsedate_to_datetime(reply.headers.get("date", "")).timestamp()
    except ValueError:
        return time.time()
