"""Finding the hub among several addresses, and saying why a login to it failed."""

import asyncio
import errno
import ssl
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import urlsplit

from nightcrew._host.home import Credentials
from nightcrew._protocol.refusals import Unreachable
from nightcrew._protocol.subjects import CERTIFICATE_NAME
from nightcrew._transport.cancellation import stop

T = TypeVar("T")

_HANDSHAKE_S, _HEAD_START_S = 3.5, 0.3
_HANDSHAKE_RETRIES = 4
_OUT_OF_DATE = (9, 10)  # OpenSSL's codes for a certificate that is not yet valid, or no longer


async def certificate_at(url: str, context: ssl.SSLContext) -> bytes:
    """The server's certificate, from a TLS handshake after which nothing is sent.

    A server with `handshake_first: auto` greets in plain text after 50 ms, which a busy machine can miss.
    """
    for _ in range(_HANDSHAKE_RETRIES):
        try:
            return await _shake_hands(url, context)
        except ssl.SSLError as error:
            if error.reason != "WRONG_VERSION_NUMBER":
                raise
    return await _shake_hands(url, context)


async def _shake_hands(url: str, context: ssl.SSLContext) -> bytes:
    parts = urlsplit(url)
    async with asyncio.timeout(_HANDSHAKE_S):
        _, writer = await asyncio.open_connection(
            parts.hostname, parts.port, ssl=context, server_hostname=CERTIFICATE_NAME
        )
    certificate: bytes = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    return certificate


async def first_to_answer(urls: list[str], ask: Callable[[str], Awaitable[T]]) -> tuple[str, T]:
    """Try all URLs at once, since an address on a network that this machine has left gives no answer at all."""

    async def attempt(url: str) -> tuple[str, T | OSError]:
        try:
            return url, await ask(url)
        except OSError as error:
            return url, error
        except UnicodeError:
            return url, OSError("That is not a host's name")

    tasks = [asyncio.create_task(attempt(url)) for url in urls]
    errors: list[OSError] = []
    try:
        for next_done in asyncio.as_completed(tasks):
            url, answer = await next_done
            if not isinstance(answer, OSError):
                return url, answer
            errors.append(answer)
    finally:
        await stop(*tasks)
    # A wrong certificate tells the user more than a refused connection does.
    raise max(errors, key=lambda error: isinstance(error, ssl.SSLCertVerificationError))


async def fastest_url(urls: list[str], context: ssl.SSLContext, avoided: list[str]) -> str:
    """The first URL to complete a handshake. The later a URL is in `avoided`, the longer it waits to start."""

    async def handshake(url: str) -> bytes:
        if url in avoided:
            await asyncio.sleep(_HEAD_START_S * (avoided.index(url) + 1))
        return await certificate_at(url, context)

    if len(urls) == 1:
        return urls[0]
    url, _ = await first_to_answer(urls, handshake)
    return url


def is_login_rejected(error: Exception | None) -> bool:
    return "authorization violation" in str(error).lower()


def why_unreachable(credentials: Credentials, error: Exception | None, default_hint: str) -> Unreachable:
    """Being revoked is an outage like any other, so that it never stops a person's coding session."""
    where = " or ".join(credentials.urls)
    if is_login_rejected(error):
        message = f"The hub no longer accepts this machine's key: the host {credentials.host} has been revoked."
        return Unreachable(message, "Ask for a new invitation, and run `nightcrew join` with it.")
    if isinstance(error, ssl.SSLCertVerificationError):
        if getattr(error, "verify_code", None) in _OUT_OF_DATE:
            message = f"By this machine's clock, the certificate of the hub at {where} is out of date."
            return Unreachable(message, "Check the clocks of both machines.")
        message = f"What answers at {where} is not this machine's hub: its certificate is from another CA."
        return Unreachable(message, "If the hub has moved, run `nightcrew host address HOST:PORT`.")
    cause = f" ({error})" if error and str(error) else ""
    return Unreachable(f"The hub at {where} cannot be reached{cause}.", with_local_network_hint(default_hint, error))


def with_local_network_hint(hint: str, error: Exception | None) -> str:
    """macOS reports a denied permission as "No route to host". asyncio keeps only the number of that error."""
    if sys.platform == "darwin" and f"[Errno {errno.EHOSTUNREACH}]" in str(error):
        return (
            'From macOS 15, "No route to host" can mean a denied permission. Allow Python and your terminal under '
            f"System Settings > Privacy & Security > Local Network. {hint}"
        )
    return hint
