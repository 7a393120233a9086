"""Speaking to an ntfy server. No error or log line from here holds the topic or the token."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Self

import httpx2
import msgspec
from msgspec import Struct

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._phone.settings import PhoneSettings
from nightcrew_agents._secrets.known import MASK
from nightcrew_agents._text.safe import one_line

_TIMEOUT_S = 10.0
_SILENCE_S_MAX = 150.0  # A stream has a keepalive every 45 s by default.
_QUIET, _NORMAL = 2, 3  # ntfy's priorities
_TOO_LARGE = (400, 413)
_DENIED = (401, 403)
_HINTS = {
    401: "Give a valid token: `nightcrew notify set --token-file FILE`.",
    403: "Check the token and the server's access rules, which docs/reference/phone.md lists.",
    429: "The server limits requests. Wait a few minutes.",
}

logging.getLogger("httpx2").setLevel(logging.WARNING)  # It would log the address of each request.


class Notification(Struct, frozen=True):
    """The server decodes `=?...?=` in a title and in a button's label, so free text belongs in `text` alone."""

    id: str  # A later notification with the same id replaces this one.
    title: str
    text: str
    buttons: tuple[tuple[str, str], ...] = ()  # each is a label, and the code that a press sends back
    click: str | None = None
    is_quiet: bool = False


class Event(Struct):
    """A line of a topic's stream, or the server's answer to publishing."""

    event: str
    time: int = 0
    expires: int = 0  # 0 from a server that keeps no messages
    sequence_id: str = ""
    message: str = ""
    tags: list[str] = []


class ServerFault(Refused):
    def __init__(self, message: str, status: int = 0) -> None:
        hint = _HINTS.get(status, "Check the address, and that the server is running.")
        super().__init__("notify_failed", message, hint)
        self.status = status  # 0 if there was no answer

    @property
    def is_denial(self) -> bool:
        return self.status in _DENIED


class Ntfy:
    """For `async with`. It uses no proxy variable, so that `notify test` goes the same way as the adapter."""

    def __init__(self, settings: PhoneSettings, host: str) -> None:
        self._settings = settings
        self._tag = f"from-{host}"  # tells the machines that share a topic apart
        self._login = {"Authorization": f"Bearer {settings.token}"} if settings.token else {}

    async def __aenter__(self) -> Self:
        # Making a client reads the system's certificates, which would hold up the adapter's hooks.
        self._http = await asyncio.to_thread(httpx2.AsyncClient, base_url=self._settings.server, trust_env=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    def is_from_another_machine(self, event: Event) -> bool:
        return event.event == "message" and self._tag not in event.tags

    async def publish(self, notification: Notification) -> Event:
        try:
            return await self._publish(notification)
        except ServerFault as fault:
            if fault.status not in _TOO_LARGE:
                raise
        text = "The server would not take this text. Run `nightcrew brief`."  # Or it would hold up all the others.
        return await self._publish(msgspec.structs.replace(notification, text=text, buttons=()))

    async def _publish(self, notification: Notification) -> Event:
        replies = f"{self._settings.server}/{self._settings.reply_topic}"
        fields = {
            "topic": self._settings.topic,
            "sequence_id": notification.id,
            "title": notification.title,
            "message": self._without_token(notification.text),
            "priority": _QUIET if notification.is_quiet else _NORMAL,
            "tags": [self._tag],
            "click": notification.click or "",
            "actions": [
                {"action": "http", "label": self._without_token(label), "url": replies, "body": code, "clear": True}
                for label, code in notification.buttons
            ],
        }
        async with self._request("POST", "/", "to take a notification", msgspec.json.encode(fields)) as reply:
            return msgspec.json.decode(await reply.aread(), type=Event)

    async def clear(self, id: str) -> None:
        try:
            async with self._request("PUT", f"/{self._settings.topic}/{id}/clear", "to clear a notification"):
                pass
        except ServerFault as fault:
            if fault.status != 404:  # An older server cannot clear.
                raise

    async def latest_by_id(self) -> dict[str, Event] | None:
        """What the server still has of each notification. None if the token may only write."""
        try:
            async with self._request("GET", f"/{self._settings.topic}/json?poll=1", "to list the topic") as reply:
                return {event.sequence_id: event async for event in _events(reply)}
        except ServerFault as fault:
            if fault.status != 403:
                raise
        return None

    async def replies(self) -> AsyncGenerator[Event, None]:
        """Every reply that the server still has, and then each new one. A code works once, so repeats do no harm."""
        path = f"/{self._settings.reply_topic}/json?since=all"
        async with self._request("GET", path, "to let this machine read the replies", is_endless=True) as reply:
            async for event in _events(reply):
                yield event
        raise ServerFault(f"{self._settings.server} has closed the connection.")

    async def is_readable_by_anyone(self) -> bool:
        try:
            async with self._request("GET", f"/{self._settings.topic}/auth", "to tell its rules", anonymous=True):
                return True
        except ServerFault as fault:
            if not fault.is_denial:
                raise
        return False

    async def try_replying(self) -> None:
        """Do what a button does, with a code that means nothing, and check that this machine may read it."""
        path = f"/{self._settings.reply_topic}"
        async with self._request("POST", path, "to take a button's press, which has no token", b"test", anonymous=True):
            pass
        async with self._request("GET", f"{path}/auth", "to let this machine read the replies"):
            pass

    def _without_token(self, text: str) -> str:
        return text.replace(self._settings.token, MASK) if self._settings.token else text

    @contextlib.asynccontextmanager
    async def _request(
        self, method: str, path: str, what: str, body: bytes = b"", *, anonymous: bool = False, is_endless: bool = False
    ) -> AsyncIterator[httpx2.Response]:
        server, headers = self._settings.server, {} if anonymous else self._login
        timeout = httpx2.Timeout(_TIMEOUT_S, read=_SILENCE_S_MAX if is_endless else _TIMEOUT_S)
        try:
            request = self._http.build_request(method, path, content=body, headers=headers, timeout=timeout)
            reply = await self._http.send(request, stream=True)
            if reply.status_code == 403 and headers:
                # ntfy can deny a good token while it is serving another request from the same address.
                await reply.aclose()
                reply = await self._http.send(request, stream=True)
            async with contextlib.aclosing(reply):
                if not reply.is_success:
                    raise ServerFault(f"{server} refused {what} (HTTP {reply.status_code}).", reply.status_code)
                yield reply
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            cause = self._without_token(str(error)).replace(self._settings.topic, MASK) or type(error).__name__
            raise ServerFault(f"{server} cannot be reached: {one_line(cause, 200).rstrip('.')}.") from None
        except msgspec.DecodeError:
            raise ServerFault(f"{server} does not answer as an ntfy server does.") from None


async def _events(reply: httpx2.Response) -> AsyncIterator[Event]:
    # Not `aiter_lines`, which also ends a line at characters that JSON allows in a string.
    unfinished = b""
    async for data in reply.aiter_bytes():
        *lines, unfinished = (unfinished + data).split(b"\n")
        for line in filter(None, lines):
            yield msgspec.json.decode(line, type=Event)
