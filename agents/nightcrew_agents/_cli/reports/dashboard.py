"""`nightcrew dashboard`."""

import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nightcrew._host.home import Home
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._runtimes.caller import who_am_i
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.safe import clock

if TYPE_CHECKING:
    from nightcrew_agents._dashboard.remote.devices import Devices, Invitation
    from nightcrew_agents._dashboard.remote.standing import Running
    from nightcrew_agents._dashboard.server import Options

# The headings in `--help`.
_STAYING_UP = "Staying up"
_DEVICES = "From a phone"


def _flag(name: str, help: str, panel: str) -> Any:
    return Option(name, help=help, rich_help_panel=panel)


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel=_DEVICES)


def dashboard(
    cli: Invocation,
    port: Annotated[
        int,
        Option(
            metavar="N",
            help="The port on loopback, or with --public-url the one for the proxy. By default, a free one.",
        ),
    ] = 0,
    open_browser: Annotated[bool, Option("--open", help="Open it in your browser.")] = False,
    service: Annotated[bool, _flag("--service", "Install it as a user service, and start that.", _STAYING_UP)] = False,
    remove_service: Annotated[bool, _flag("--remove-service", "Stop and remove that service.", _STAYING_UP)] = False,
    foreground: Annotated[
        bool, _flag("--foreground", "Be that service, under a supervisor of your own. Prints no token.", _STAYING_UP)
    ] = False,
    public_url: Annotated[str | None, _option("URL", "Where your own HTTPS proxy or tunnel shows it.")] = None,
    pair: Annotated[bool, _flag("--pair", "Show a QR code that pairs one device.", _DEVICES)] = False,
    devices: Annotated[bool, _flag("--devices", "List the paired devices.", _DEVICES)] = False,
    revoke: Annotated[str | None, _option("DEVICE", "Shut out a device, by its id or name, or `all`.")] = None,
) -> None:
    """Serve the team as a live web page, on which you act as yourself.

    It listens on loopback until Ctrl-C. If its service is running, it prints that one's address and exits. Only a
    person may start it.

    The JSON has `url` and `team`, once it listens. Behind a proxy it also has `public_url` and `proxy_port`, and
    --service adds `service` with `path`, `name` and `warnings`. --remove-service gives `removed`. --pair gives `code`,
    `url` and `expires_at`. --devices gives an array of objects with `id`, `name`, `address`, `paired_at` and
    `last_seen_at`, and --revoke gives such an array as `revoked`.

    See docs/reference/dashboard.md and docs/reference/remote.md.
    """
    who = who_am_i(cli.acting_as)
    if who.variables or who.agent or who.incarnation or who.acting_as:
        message = "The dashboard acts as the person, so an agent may not start it."
        raise Refused("forbidden", message, "Run it in a terminal of your own, without --as or NIGHTCREW_AGENT.")
    if not 0 <= port <= 65535:
        raise Refused("bad_usage", f"{port} is not a port.", "Give one from 1 to 65535, or leave --port out.")
    serves = bool(port or open_browser or service or foreground or public_url is not None)
    if sum([serves, remove_service, pair, devices, revoke is not None]) > 1:
        message = "--pair, --devices, --revoke and --remove-service each go alone."
        raise Refused("bad_usage", message, "Run them one after another.")
    if foreground and (service or open_browser):
        raise Refused("bad_usage", "--foreground goes with neither --service nor --open.", "Leave one out.")

    if pair:
        return _pair(cli)
    if devices:
        return _list_devices(cli)
    if revoke is not None:
        return _revoke(cli, revoke)
    if remove_service:
        return _remove_service(cli)

    from nightcrew_agents._dashboard.remote.address import PublicAddress
    from nightcrew_agents._dashboard.server import Options, refuse_a_confusing_path

    address = None if public_url is None else PublicAddress.parse(public_url)
    if address:
        refuse_a_confusing_path(address)
    options = Options(port, address, is_service=foreground, open_browser=open_browser)
    return _install_service(cli, options) if service else _serve_or_find(cli, options)


def _serve_or_find(cli: Invocation, options: "Options") -> None:
    import asyncio

    from nightcrew_agents._dashboard.remote import service
    from nightcrew_agents._dashboard.remote.standing import Standing
    from nightcrew_agents._dashboard.server import serve

    home = Home.current()
    if not options.is_service:
        running = Standing(home, cli.team).running()
        if running and not options.address and options.port in (0, running.port, running.proxy_port):
            return _show_running(cli, options, "It was already running.")
        if not running and (stopped := service.installed(home, cli.team)):
            say(f"The service {stopped.name} is not running, so this is a dashboard of its own.")
        service.forget_unused_address(home, cli.team)

    def announce(url: str, running: "Running | None") -> None:
        if options.is_service and running:  # What a service prints goes to a log.
            text = f"The dashboard of {cli.team} is listening. `nightcrew dashboard` gives its address."
            cli.out.answer({"team": cli.team, "port": running.port, **_public_facts(running)}, text)
        else:
            _announce(cli, url, running, "Ctrl-C stops it.")

    with suppress(KeyboardInterrupt):
        asyncio.run(serve(cli.context, options, announce))
    return None


def _install_service(cli: Invocation, options: "Options") -> None:
    from nightcrew_agents._dashboard.remote import service

    installed = service.install(cli.context, options.port, options.address)
    for warning in installed.warnings:
        say(warning)
    _show_running(cli, options, f"It runs as {installed.name}, until --remove-service.", service=installed)


def _remove_service(cli: Invocation) -> None:
    from nightcrew_agents._dashboard.remote import service

    removed = service.remove(Home.current(), cli.team)
    cli.out.answer({"removed": removed}, "The service is removed." if removed else "There is no such service.")


def _show_running(cli: Invocation, options: "Options", how_it_runs: str, **more: object) -> None:
    from nightcrew_agents._dashboard.remote.standing import Standing
    from nightcrew_agents._dashboard.server import open_in_browser

    standing = Standing(Home.current(), cli.team)
    _announce(cli, standing.new_url(), standing.running(), how_it_runs, **more)
    if options.open_browser:
        open_in_browser(standing.new_url(for_one_use=True), cli.context)


def _public_facts(running: "Running | None") -> dict[str, object]:
    if running is None or running.public_url is None:
        return {}
    return {"public_url": running.public_url, "proxy_port": running.proxy_port}


def _announce(cli: Invocation, url: str, running: "Running | None", how_it_runs: str, **more: object) -> None:
    text = f"The dashboard of {cli.team} is at\n\n  {url}\n\nWhoever has this address acts as you. {how_it_runs}"
    public_url = running.public_url if running else None
    if running and public_url:
        text += f"\n\nYour proxy or tunnel must lead from {public_url} to http://127.0.0.1:{running.proxy_port}"
        text += "\n`nightcrew dashboard --pair` pairs a device."
    cli.out.answer({"url": url, "team": cli.team, **_public_facts(running), **more}, text)
    is_watched = sys.stdout.isatty() and not cli.out.as_json
    if public_url and is_watched and not any(device.address == public_url for device in _devices(cli).paired()):
        print()
        _draw(_devices(cli).invite())


def _devices(cli: Invocation) -> "Devices":
    from nightcrew_agents._dashboard.remote.devices import Devices

    return Devices(Home.current(), cli.team)


def _pair(cli: Invocation) -> None:
    invitation = _devices(cli).invite()
    if cli.out.as_json:
        cli.out.json(invitation._asdict())
    else:
        _draw(invitation)


def _draw(invitation: "Invitation") -> None:
    from nightcrew_agents._dashboard.remote import qr
    from nightcrew_agents._dashboard.remote.devices import CODE_MINUTES

    print(qr.for_terminal(invitation.url, coloured=sys.stdout.isatty()))
    print(f"\nScan this with the device's camera, or open\n\n  {invitation.url}\n")
    print(f"It works once, for {CODE_MINUTES} minutes. Whoever uses it acts as you.", flush=True)


def _list_devices(cli: Invocation) -> None:
    paired, now = _devices(cli).paired(), datetime.now(UTC)
    lines = [
        f"{device.id}  {device.name}: last seen {clock(device.last_seen_at, now, cli.out.tz)},"
        f" paired {clock(device.paired_at, now, cli.out.tz)} at {device.address}"
        for device in paired
    ]
    cli.out.answer(paired, "\n".join(lines) or "No device is paired. `nightcrew dashboard --pair` pairs one.")


def _revoke(cli: Invocation, which: str) -> None:
    revoked = _devices(cli).revoke(which)
    lines = [f"Revoked {device.id}, {device.name}." for device in revoked]
    cli.out.answer({"revoked": revoked}, "\n".join(lines) or "No device was paired.")
