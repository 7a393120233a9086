"""Adding machines to the hub, listing them and taking them out."""

import sys
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from typer import Argument, Option

from nightcrew._host.home import Home
from nightcrew._host.hub_availability import require_hub
from nightcrew._protocol import commands as c, limits, views
from nightcrew._protocol.times import format_duration
from nightcrew_agents._cli.inputs import text_or_stdin
from nightcrew_agents._cli.invocation import Group, Invocation, WriteInvocation
from nightcrew_agents._hub_client.adapter_client import connect
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.typed_values import duration, words

HostName = Annotated[str, Argument(metavar="HOST", help="The machine's name in this hub.")]


def _teams(host: views.Host) -> str:
    return "every team" if host.teams is None else ", ".join(host.teams)


def invite(
    invocation: WriteInvocation,
    host: HostName,
    person: Annotated[str | None, Option(metavar="NAME", help="Whose machine it is. By default, yours.")] = None,
    teams: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="The teams that it may use. By default, all that you may.")
    ] = None,
    expires: Annotated[
        str | None, Option(metavar="DURATION", help="How long the token is good for. By default, 1h.")
    ] = None,
) -> None:
    """Make a token with which one more machine can join, once.

    The JSON has the keys of `host list`, with `token`, `urls` and `warnings`.

    See docs/reference/machines.md.
    """
    from nightcrew._host.hub_settings import Address
    from nightcrew._hub import keys
    from nightcrew._hub.invitation import Invitation

    ttl_ms = duration(expires)
    hub = invocation.client.call(c.ListAddresses())
    invitation = Invitation.new(require_hub(Home.current()), hub.urls, invocation.request_id)
    invited = invocation.write(c.Invite(host, keys.public_key(invitation.seed), person, words(teams), ttl_ms))
    warnings = []
    if hub.loopback_only:
        port = Address.of_hub(hub.urls[0]).port
        warnings.append(
            "The hub listens on loopback alone, so another machine needs a tunnel to it, such as "
            f"`ssh -N -L {port}:127.0.0.1:{port} HUB`. To do without, run `nightcrew up --listen 0.0.0.0` on the "
            "hub's machine, and invite again."
        )
        say(f"Warning: {warnings[0]}")
    good_for = format_duration(ttl_ms or limits.INVITATION_TTL_MS_DEFAULT)
    invocation.out.answer(
        msgspec.to_builtins(invited) | {"token": invitation.token, "urls": hub.urls, "warnings": warnings},
        f"On {invited.name}, run:\n\n  nightcrew join {invitation.token}\n\n"
        f"It works once, within {good_for}. Whoever uses it acts as {invited.person} in {_teams(invited)}.",
    )


def join(
    invocation: Invocation,
    token: Annotated[
        list[str] | None, Argument(metavar="TOKEN", help="From `nightcrew invite`. With - or none, read from stdin.")
    ] = None,
    url: Annotated[
        str | None, Option("--url", metavar="HOST:PORT", help="Reach the hub here, as through a tunnel.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Give up the host that this machine is now.")] = False,
) -> None:
    """Make this machine a host of the hub that invited it.

    The JSON has the keys of `host list`, with `url`.

    See docs/reference/machines.md.
    """
    from nightcrew._hub import joining
    from nightcrew._hub.invitation import Invitation

    if replace:
        invocation.refuse_agents("give up this machine's place on its hub")
    if not token and sys.stdin and sys.stdin.isatty():
        say("Paste the token, and then press Enter and Ctrl-D.")
    home = Home.current()
    host = joining.join(home, Invitation.parse(text_or_stdin("".join(token or "-"))), url, replacing=replace)
    connect(home).close()
    reached = require_hub(home).urls[0]
    invocation.out.answer(
        msgspec.to_builtins(host) | {"url": reached},
        f"Joined the hub at {reached}. You are {host.person}, on {host.name}, in {_teams(host)}.\n"
        "Next, run `nightcrew` in your repository. `nightcrew install` lets your own coding sessions join too.",
    )


def revoke(invocation: WriteInvocation, host: HostName) -> None:
    """Shut a machine out and free what its agents held, or withdraw its invitation."""
    revoked = invocation.write(c.RevokeHost(host))
    invocation.out.answer(revoked, f"{revoked.name} is shut out, and its agents hold nothing.")


def list_(invocation: Invocation) -> None:
    """List the hub's machines, and those that are invited.

    The JSON is an array of objects with `name`, `person`, `teams` (null for all), `status`, `is_hub`, `added_at`,
    `expires_at` and `last_seen_at`.
    """
    hosts = invocation.client.call(c.ListHosts())
    if invocation.out.as_json:
        return invocation.out.json(hosts)
    from nightcrew_agents._terminal.canvas import Canvas, plain

    with Canvas(
        datetime.now(UTC), invocation.out.tz
    ) as canvas:  # `invocation.now` asks a team, which this host may not use.

        def remark(host: views.Host) -> str:
            if host.expires_at:
                return f"invited until {canvas.clock(host.expires_at)}"
            return "hub" if host.is_hub else ""

        rows = [
            (
                plain(host.name, "bold"),
                plain(host.person),
                plain(_teams(host)),
                plain(remark(host)),
                canvas.when(host.last_seen_at),
            )
            for host in hosts
        ]
        return canvas.table(("HOST", "PERSON", "TEAMS", "", "SEEN"), rows)


def address(
    invocation: Invocation,
    url: Annotated[str | None, Argument(metavar="HOST:PORT", help="Where the hub is now.")] = None,
) -> None:
    """Show where this machine looks for the hub, or give it a new address.

    The JSON has `urls`.
    """
    from nightcrew._hub import joining

    home = Home.current()
    credentials = require_hub(home) if url is None else joining.set_address(home, url)
    invocation.out.answer({"urls": credentials.urls}, "\n".join(credentials.urls))


GROUP = Group("List the hub's machines; tell this one where the hub is.", {"list": list_, "address": address})
