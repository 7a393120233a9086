"""`nightcrew lease`."""

from datetime import UTC, datetime
from typing import Annotated

from typer import Argument, Option

from nightcrew._protocol import commands as c, views
from nightcrew_agents._cli.invocation import TABLE_ROWS, Group, Invocation, WriteInvocation
from nightcrew_agents._text.descriptions import lease_end
from nightcrew_agents._text.safe import several
from nightcrew_agents._text.typed_values import duration

Ttl = Annotated[str | None, Option(metavar="DURATION", help="How long it lasts. A new lease gets 30m.")]
Reason = Annotated[str, Option(metavar="TEXT", help="Why, for whoever it affects.", show_default=False)]


def _lease_line(cli: Invocation, lease: views.Lease) -> str:
    until = lease_end(lease, datetime.now(UTC), cli.out.tz)
    verb = "shares" if lease.shared else "holds"
    return f"{lease.id}: {lease.holder} {verb} {several(lease.patterns)} until {until}."


def _report(cli: Invocation, page: views.Page[views.Lease], lines: list[str]) -> None:
    left_out = len(lines[TABLE_ROWS:]) + page.remaining
    shown = lines[:TABLE_ROWS]
    if left_out:
        shown.append(f"… and {left_out} more.")
    cli.out.answer(page.items, "\n".join(shown) or "You hold no leases.")


def take(
    cli: WriteInvocation,
    patterns: Annotated[list[str], Argument(metavar="PATTERN", help="Files, folders or globs. Quote the globs.")],
    shared: Annotated[bool, Option("--shared", help="Let others take shared leases on them too.")] = False,
    ttl: Ttl = None,
    reason: Reason = "",
) -> None:
    """Lease files: all of them, or none. Taking the same again renews it."""
    resolved = cli.patterns(patterns)
    assert cli.repo is not None  # Patterns do not resolve outside a project.
    lease = cli.write(c.TakeLease(cli.repo, resolved, shared, duration(ttl), reason))
    cli.out.answer(lease, _lease_line(cli, lease))


def list_(cli: Invocation) -> None:
    """List the team's leases."""
    if cli.out.as_json:
        return cli.out.json(list(cli.client.read_all(c.ListLeases())))
    from nightcrew_agents._terminal import tables

    page = cli.client.call(c.ListLeases(limit=TABLE_ROWS))
    with cli.canvas() as canvas:
        tables.leases(canvas, page.items)
        return canvas.more(page.remaining, "--json lists them all")


def renew(
    cli: WriteInvocation,
    id: Annotated[str | None, Argument(metavar="ID", help="A lease's id. By default, all of yours.")] = None,
    ttl: Ttl = None,
) -> None:
    """Give your leases their full time again."""
    page = cli.write(c.RenewLeases(id, duration(ttl)))
    _report(cli, page, [_lease_line(cli, lease) for lease in page.items])


def release(
    cli: WriteInvocation,
    patterns: Annotated[
        list[str] | None, Argument(metavar="PATTERN", help="What to give up. By default, all your leases.")
    ] = None,
) -> None:
    """Give up leases."""
    page = cli.write(c.ReleaseLeases(cli.repo, cli.patterns(patterns)) if patterns else c.ReleaseLeases())
    _report(cli, page, [f"Released {several(lease.patterns)} ({lease.id})." for lease in page.items])


def break_(
    cli: WriteInvocation,
    id: Annotated[str, Argument(metavar="ID", help="The lease's id, such as L3.")],
    reason: Reason = "",
) -> None:
    """End somebody else's lease. Its holder is told."""
    lease = cli.write(c.BreakLease(id, reason))
    cli.out.answer(lease, f"Broke {lease.id}, {lease.holder}'s lease on {several(lease.patterns)}.")


GROUP = Group(
    "Reserve files, so that no two agents edit the same ones.",
    {"take": take, "list": list_, "renew": renew, "release": release, "break": break_},
)
