"""Joining a hub from a member's machine, and giving that machine the hub's new address."""

import asyncio
import contextlib
import os
import ssl
import time
from collections.abc import AsyncIterator

import msgspec
from msgspec.structs import replace

from nightcrew._host.daemons import Daemon, exclusive_lock
from nightcrew._host.home import Credentials, Home, write_file, write_json
from nightcrew._host.hub_availability import require_hub
from nightcrew._host.hub_settings import Address, load_settings
from nightcrew._hub import keys
from nightcrew._hub.invitation import Invitation
from nightcrew._protocol import commands as c, limits, subjects, views
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._protocol.times import format_duration
from nightcrew._protocol.wire import WIRE_VERSION, Reply, Request, encode
from nightcrew._transport.connection import Connection, Login, NoAnswer, NotDelivered
from nightcrew._transport.dialing import (
    certificate_at,
    first_to_answer,
    is_login_rejected,
    why_unreachable,
    with_local_network_hint,
)

_RELOAD_S = 4.0  # how long the broker may take to read its new list of keys
_TRY_S, _PAUSE_S = 3.0, 0.1
_NO_RETRY = 2**47  # A request's `seen`. No id is sent twice, because accepting again with the same key changes nothing.
_JOIN_AGAIN = "Run the same `nightcrew join` again. It picks up where this one stopped."


def join(home: Home, invitation: Invitation, url: str | None = None, *, replacing: bool = False) -> views.Host:
    chosen = None if url is None else Address.of_hub(url, invitation.addresses[0].port).url
    with exclusive_lock(home, "up"):
        hub = load_settings(home)
        if home.hub.exists() and not (hub and hub.cluster and keys.fingerprint(hub.ca) == invitation.fingerprint):
            hint = (
                "Run `nightcrew join` on the other machine, or set NIGHTCREW_HOME to make a second host here. "
                f"To give this hub up, run `nightcrew down` and move {home.root} aside."
            )
            raise Refused("forbidden", "This machine runs a hub of its own.", hint)
        return asyncio.run(_join(home, invitation, chosen, replacing))


def set_address(home: Home, url: str) -> Credentials:
    """The address is saved only once the hub has answered there, so that a typing error costs nothing."""
    credentials = require_hub(home)
    if home.hub.exists():
        hint = "Change its address with `nightcrew up --listen HOST:PORT` or `--advertise ADDR`."
        raise Refused("forbidden", "This is the hub's own machine.", hint)
    chosen = Address.of_hub(url, Address.of_hub(credentials.urls[0]).port).url
    asyncio.run(_find_hub([chosen], keys.fingerprint(credentials.ca), "this machine joined"))
    credentials = replace(credentials, urls=list(dict.fromkeys([chosen, *credentials.urls])), chosen_url=chosen)
    write_json(home.credentials_file, credentials)
    return credentials


async def _join(home: Home, invitation: Invitation, chosen: str | None, replacing: bool) -> views.Host:
    urls = [address.url for address in invitation.addresses]
    url, ca = await _find_hub([chosen] if chosen else urls, invitation.fingerprint, "made the invitation")
    seed = _own_seed(home, invitation)
    before = home.credentials()
    if before and before.seed != seed and not replacing and (before.ca != ca or await _is_admitted(before, url)):
        whose = "this hub" if before.ca == ca else f"another hub, at {before.urls[0]}"
        hint = "The invitation is still good. Add --replace to give that up, or set NIGHTCREW_HOME to be both."
        raise Refused("already_joined", f"This machine is already the host {before.host} of {whose}.", hint)
    host = await _accept(invitation, url, ca, keys.public_key(seed))
    credentials = Credentials(host.name, host.person, list(dict.fromkeys([url, *urls])), ca, seed, chosen)
    write_json(home.credentials_file, credentials)
    if before and before.seed != seed:  # The adapter and the sessions belong to the host that this machine was.
        Daemon(home, "adapter").stop()
        (home.root / "sessions.json").unlink(missing_ok=True)
    await _is_admitted(credentials, url, _RELOAD_S)
    return host


def _own_seed(home: Home, invitation: Invitation) -> str:
    """This host's key. It is saved before the hub hears of it and fixed by the invitation, so a join can repeat."""
    path = home.root / "join.key"
    if not path.exists() or path.stat().st_size < 64:  # A key that was cut short could be guessed.
        write_file(path, os.urandom(32).hex().encode())
    return keys.derived_seed(path.read_bytes(), keys.public_key(invitation.seed))


async def _find_hub(urls: list[str], fingerprint: bytes, hub_description: str) -> tuple[str, str]:
    """An address that offers the CA with this fingerprint, and that CA. The login then checks the chain in full."""
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE

    async def authority(url: str) -> str:
        ca = keys.authority_in(await certificate_at(url, unverified))
        if ca is None or keys.fingerprint(ca) != fingerprint:
            raise ssl.SSLCertVerificationError
        return ca

    where = " or ".join(urls)
    try:
        return await first_to_answer(urls, authority)
    except ssl.SSLCertVerificationError:
        message = f"What answers at {where} is not the hub that {hub_description}: its certificate is from another CA."
        raise Refused("wrong_hub", message, "Nothing was sent to it. Check the address, and any tunnel.") from None
    except OSError as error:
        hint = "Check that the hub is up, and that no firewall is in the way. `join --url` takes another address."
        if all(Address.of_hub(url).is_loopback for url in urls):
            hint = (
                "Open the tunnel to it, or on the hub's machine run `nightcrew up --listen 0.0.0.0` and invite again."
            )
        message = f"No hub answers at {where} ({str(error) or 'timed out'})."
        raise Unreachable(message, with_local_network_hint(hint, error)) from None


@contextlib.asynccontextmanager
async def _logged_in(login: Login, reload_s: float) -> AsyncIterator[Connection]:
    """Yields a connection, which is down if the login failed. A rejected key is retried for `reload_s`."""
    connection, started = Connection(lambda: login), time.monotonic()
    try:
        while not await connection.wait_until_up(_PAUSE_S):
            waited_s = time.monotonic() - started
            if waited_s > (reload_s if is_login_rejected(connection.last_error) else 2 * _TRY_S):
                break
        yield connection
    finally:
        await connection.close()


async def _is_admitted(credentials: Credentials, url: str, reload_s: float = 0) -> bool:
    """False only if the broker rejects the key. A broker that cannot be reached may still admit it."""
    async with _logged_in(
        Login([url], credentials.ca, credentials.seed, subjects.inbox(credentials.host)), reload_s
    ) as connection:
        return connection.connected or not is_login_rejected(connection.last_error)


async def _accept(invitation: Invitation, url: str, ca: str, nkey: str) -> views.Host:
    name = subjects.invitee(keys.public_key(invitation.seed))
    async with _logged_in(Login([url], ca, invitation.seed, subjects.inbox(name)), _RELOAD_S) as connection:
        if not connection.connected and is_login_rejected(connection.last_error):
            kept = format_duration(limits.INVITATION_KEPT_MS)
            message = f"The hub does not know this invitation. It forgets them {kept} after they expire."
            hint = "Ask for a new one: `nightcrew invite HOST`, on a machine that has joined."
            raise Refused("invitation_unknown", message, hint)
        if not connection.connected:
            raise why_unreachable(Credentials(name, "", [url], ca, ""), connection.last_error, _JOIN_AGAIN)
        args = msgspec.Raw(encode(c.AcceptInvitation(nkey)))
        deadline = time.monotonic() + limits.RETRY_PATIENCE_S
        while time.monotonic() < deadline:
            request = encode(Request(WIRE_VERSION, os.urandom(12).hex(), _NO_RETRY, c.AcceptInvitation.op, args))
            try:
                answer = await connection.request(subjects.command(subjects.HUB, name), request, _TRY_S)
            except (NotDelivered, NoAnswer):
                await asyncio.sleep(_PAUSE_S)
                continue
            reply = msgspec.json.decode(answer, type=Reply)
            if reply.error:
                raise reply.error.refusal()
            return msgspec.json.decode(reply.result, type=views.Host)
    raise Unreachable("The broker is there, but no coordinator answers.", _JOIN_AGAIN)
