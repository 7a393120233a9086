"""Requests to one Gitea or Forgejo: the login, redirects, paging, and the words for each failure."""

import asyncio
import itertools
import ssl
import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import parsedate_to_datetime
from functools import cache
from typing import NamedTuple, TypeVar

import httpx2
import msgspec

from nightcrew._version import VERSION
from nightcrew_agents._forges.addresses import host_of
from nightcrew_agents._forges.gitea_login import Login
from nightcrew_agents._forges.interface import ForgeFailed

T = TypeVar("T")

_API = "/api/v1"
_REQUEST_LIMIT_S = 60.0
_CONNECT_LIMIT_S = 10.0
_REDIRECTS_MAX = 5
_REPLY_BYTES_MAX = 64 << 20
_PAGE_ITEMS = 50  # The server may give fewer.
_RATE_LIMIT_USUAL_S = 60.0
_RATE_LIMIT_MAX_S = 3600.0
_GIVE_A_TOKEN = "Set GITEA_TOKEN to a token that can write issues and repositories, and read users and organizations."
_CHECK_THE_SERVER = "Check the network and the server, and try again."
_AUTHORITY_VARIABLE = "SSL_CERT_FILE"
"""The certificate of a private authority that signed the certificate of your forge."""


class Reply(NamedTuple):
    status: int
    headers: httpx2.Headers
    body: bytes
    url: httpx2.URL  # after any redirects


class _Complaint(msgspec.Struct):
    message: str


class _Version(msgspec.Struct):
    version: str


class _Identity(msgspec.Struct, frozen=True):
    id: int = 0
    sha: str = ""


def decoded(reply: Reply, shape: type[T]) -> T | None:
    """None if the body is something else, such as a proxy's page."""
    try:
        return msgspec.json.decode(reply.body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


@cache
def _tls_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Server:
    """Each request has a client of its own, so nothing stays open and any event loop may use this object."""

    def __init__(self, site: str, find_login: Callable[[], Awaitable[Login | None]] | None = None) -> None:
        self.site = site
        self.host = host_of(site)
        self.requests = 0
        self._find_login = find_login
        self._login: Login | None = None
        self._has_looked_for_login = False
        self._version = ""

    async def confirmed_site(self) -> str | None:
        """Asks with no login whether this is a Gitea or Forgejo. If so gives its address, as https if it insists."""
        reply = await self.send("GET", f"{_API}/version", with_login=False)
        complaint = decoded(reply, _Complaint)
        wants_sign_in = reply.status == 403 and complaint is not None and "Only signed in user" in complaint.message
        if wants_sign_in or (reply.status == 200 and decoded(reply, _Version) is not None):
            return str(reply.url).removesuffix(f"{_API}/version")
        return None

    async def version(self) -> str:
        self._version = self._version or (await self.get("/version", _Version)).version
        return self._version

    async def get(self, path: str, shape: type[T], query: Mapping[str, str | int] = {}) -> T:
        return self._parse((await self._call("GET", path, query)).body, shape)

    async def write(self, method: str, path: str, fields: Mapping[str, str], shape: type[T]) -> T:
        return self._parse((await self._call(method, path, {}, fields)).body, shape)

    async def get_all(
        self, path: str, shape: type[T], query: Mapping[str, str | int] = {}, *, inside: str = ""
    ) -> list[T]:
        """A whole list. `inside` names the field that has it, if the reply is an object.

        A short page proves nothing: the server chooses the size, and then leaves out what this login may not see.
        Some lists ignore the page's number, and give everything each time.
        """
        found: dict[object, T] = {}
        page_size = 1  # at least
        for page in itertools.count(1):
            reply = await self._call("GET", path, {**query, "limit": _PAGE_ITEMS, "page": page})
            items = self._items(reply, shape, inside)
            has_news = not items.keys() <= found.keys()
            found |= items
            page_size = max(page_size, len(items))
            total = reply.headers.get("X-Total-Count", "")
            has_more = page * page_size < int(total) if total.isdecimal() else has_news
            if not has_more:
                break
        return list(found.values())

    async def get_timeline(self, path: str, shape: type[T]) -> list[T]:
        """A timeline's X-Total-Count is only that of the page. With no page named, Gitea 1.25 gives it whole."""
        found = self._items(await self._call("GET", path, {"limit": _PAGE_ITEMS}), shape)
        for page in itertools.count(2):
            items = self._items(await self._call("GET", path, {"limit": _PAGE_ITEMS, "page": page}), shape)
            if items.keys() <= found.keys():
                break
            found |= items
        return list(found.values())

    async def try_api(self, path: str, query: Mapping[str, str | int] = {}, *, last_bytes: int = 0) -> Reply:
        """For a route that this server may lack, or keep from this login. The caller looks at the status."""
        return await self.send("GET", _API + path, query, last_bytes=last_bytes)

    async def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int] = {},
        fields: Mapping[str, str] | None = None,
        *,
        with_login: bool = True,
        last_bytes: int = 0,
    ) -> Reply:
        """Raises only if the server is down, limits us or refuses the login. `last_bytes` keeps just a body's end."""
        login = await self._current_login() if with_login else None
        headers = {"User-Agent": f"nightcrew/{VERSION}", "Content-Type": "application/json"}
        if login:
            headers["Authorization"] = login.header
        content = b"" if fields is None else msgspec.json.encode(fields)
        try:
            url = httpx2.URL(self.site + path, params=dict(query))
            async with asyncio.timeout(_REQUEST_LIMIT_S):
                for _ in range(_REDIRECTS_MAX):
                    reply = await self._exchange(method, url, headers, content, last_bytes)
                    moved_to = _safe_redirect(reply)
                    if moved_to is None:
                        break
                    url = moved_to
        except (TimeoutError, httpx2.TimeoutException):
            raise _failed(f"{self.host} did not answer in time.", _CHECK_THE_SERVER) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ImportError) as error:  # ImportError: a SOCKS proxy
            hint = _CHECK_THE_SERVER
            if "certificate" in str(error).lower():
                hint = f"If a private authority signed its certificate, set {_AUTHORITY_VARIABLE} to that authority's."
            reason = self._one_line(str(error)) or type(error).__name__
            raise _failed(f"Could not reach {self.host}: {reason}", hint) from None
        if reply.status == 429 or reply.status >= 500 or (reply.status == 401 and with_login):
            raise self._failure(method, reply)
        return reply

    async def _exchange(
        self, method: str, url: httpx2.URL, headers: dict[str, str], content: bytes, last_bytes: int
    ) -> Reply:
        self.requests += 1
        timeout = httpx2.Timeout(None, connect=_CONNECT_LIMIT_S)
        body = bytearray()
        async with (
            httpx2.AsyncClient(verify=_tls_context(), timeout=timeout) as client,
            client.stream(method, url, headers=headers, content=content) as response,
        ):
            async for chunk in response.aiter_bytes():
                body += chunk
                if last_bytes:
                    del body[:-last_bytes]
                if len(body) > _REPLY_BYTES_MAX:
                    raise _failed(f"A reply of {self.host} is over {_REPLY_BYTES_MAX >> 20} MB.", _CHECK_THE_SERVER)
        return Reply(response.status_code, response.headers, bytes(body), url)

    async def _call(
        self, method: str, path: str, query: Mapping[str, str | int], fields: Mapping[str, str] | None = None
    ) -> Reply:
        reply = await self.send(method, _API + path, query, fields)
        if reply.status >= 300:
            raise self._failure(method, reply)
        return reply

    async def _current_login(self) -> Login | None:
        if self._find_login and not self._has_looked_for_login:
            self._login = await self._find_login()
            self._has_looked_for_login = True
        return self._login

    def _parse(self, text: bytes | msgspec.Raw, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(text, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            message = f"The reply of {self.host} is not one of Gitea's API ({self._one_line(str(error))})."
            raise _failed(message, f"See that a proxy or a sign-in page does not cover {self.site}{_API}.") from None

    def _items(self, reply: Reply, shape: type[T], inside: str = "") -> dict[object, T]:
        """A page's items by their identity, since one that is added meanwhile pushes another onto two pages."""
        text: bytes | msgspec.Raw = reply.body
        if inside:
            text = self._parse(text, dict[str, msgspec.Raw]).get(inside, b"null")
        if bytes(text).strip() == b"null":  # Go's empty list
            return {}
        items = self._parse(text, list[msgspec.Raw])
        return {self._parse(item, _Identity): self._parse(item, shape) for item in items}

    def _failure(self, method: str, reply: Reply) -> ForgeFailed:
        status, complaint = reply.status, decoded(reply, _Complaint)
        words = f": {self._one_line(complaint.message)}" if complaint and complaint.message else ""
        answered = f"{self.host} answered {status} to {method} {reply.url.path}{words}"
        lacks_login = status in (403, 404) and self._login is None
        lacks_scope = status == 403 and "scope" in words
        if status == 401 or lacks_login or lacks_scope:
            self._has_looked_for_login = False  # The person may be renewing it.
        if status == 429 or (status == 503 and "Retry-After" in reply.headers):
            wait_s = _retry_after_s(reply.headers.get("Retry-After", ""))
            return _failed(f"{self.host} is limiting requests.", f"Try again in {wait_s:.0f} s.", status, wait_s)
        if status >= 500:
            return _failed(answered, _CHECK_THE_SERVER, status)
        if status == 401 and self._login:
            message = f"{self.host} refused the login from {self._login.source}."
            return _failed(message, f"Renew it at {self.site}/user/settings/applications. {_GIVE_A_TOKEN}", status)
        if status == 401:
            return _failed(f"{self.host} wants a login, and none was found.", _GIVE_A_TOKEN, status)
        if status < 400:
            message = f"{self.host} sends requests on to another address, where nightcrew does not send a login."
            return _failed(message, "If the forge has moved, give the remote its new URL with `git remote set-url`.")
        if status in (403, 404) and not complaint:  # It is a proxy's answer, which says nothing of what was asked for.
            return _failed(f"{answered}, but not in Gitea's words.", _CHECK_THE_SERVER)
        if lacks_login or lacks_scope:
            return _failed(answered, _GIVE_A_TOKEN, status)
        return _failed(answered, "Check that it is there, and that your login may do this.", status)

    def _one_line(self, text: str) -> str:
        """Another program's words, fit for a message. Some servers repeat the token that they were sent."""
        if self._login:
            text = text.replace(self._login.header, "***").replace(self._login.secret, "***")
        return " ".join("".join(each if each.isprintable() else " " for each in text).split())[:300]


def _failed(message: str, hint: str, status: int = 0, retry_in_s: float = 0) -> ForgeFailed:
    return ForgeFailed("forge_failed", message, hint, status=status, retry_in_s=retry_in_s)


def _safe_redirect(reply: Reply) -> httpx2.URL | None:
    """Where to send the same request again, as after a rename. Never to another host, or out of the API."""
    if reply.status not in (301, 302, 307, 308) or "Location" not in reply.headers:
        return None
    old, new = reply.url, reply.url.join(reply.headers["Location"])
    is_same_server = (new.scheme, new.port) == (old.scheme, old.port)
    is_upgrade = (old.scheme, old.port, new.scheme, new.port) == ("http", None, "https", None)
    if new.host != old.host or not (is_same_server or is_upgrade):
        return None
    if f"{_API}/" in old.path and f"{_API}/" not in new.path:
        return None
    return new


def _retry_after_s(header: str) -> float:
    """The header has a number of seconds, or a date."""
    try:
        wait_s = int(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return _RATE_LIMIT_USUAL_S
    return min(max(wait_s, 1), _RATE_LIMIT_MAX_S)
