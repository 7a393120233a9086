"""`serve` and `cluster`: standby coordinators, an external NATS, and a hub on three machines."""

import asyncio
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nightcrew._host.home import Home
from nightcrew._host.hub_settings import load_settings
from nightcrew._protocol.brokers import Brokers, ShowBrokers
from nightcrew._protocol.names import DEFAULT_TEAM
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.invocation import Group, Invocation
from nightcrew_agents._terminal.output import say
from nightcrew_agents._text.typed_values import words

if TYPE_CHECKING:
    from nightcrew._hub.control import RunningHub

_STANDBY, _EXTERNAL = "As a standby", "On a NATS of your own"


def serve(
    invocation: Invocation,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="On the hub: write a standby's keys.", rich_help_panel=_STANDBY)
    ] = None,
    keys: Annotated[
        Path | None, Option(metavar="FILE", help="Stand by with what --export wrote.", rich_help_panel=_STANDBY)
    ] = None,
    url: Annotated[
        list[str] | None, Option("--url", metavar="HOST:PORT", help="Reach the broker here.", rich_help_panel=_STANDBY)
    ] = None,
    nats: Annotated[
        list[str] | None,
        Option(metavar="HOST:PORT,...", help="Make a hub on these servers.", rich_help_panel=_EXTERNAL),
    ] = None,
    print_config: Annotated[
        bool, Option("--print-config", help="Show what the servers need, and stop.", rich_help_panel=_EXTERNAL)
    ] = False,
    reload: Annotated[
        str | None,
        Option(
            metavar="COMMAND",
            help="A command that has your servers read the accounts again.",
            rich_help_panel=_EXTERNAL,
        ),
    ] = None,
    allow_unsynced: Annotated[
        bool, Option("--allow-unsynced", help="Accept that a power cut can lose writes.", rich_help_panel=_EXTERNAL)
    ] = False,
    person: Annotated[str | None, Option(metavar="NAME", help="Your name in teams.", rich_help_panel=_EXTERNAL)] = None,
    host: Annotated[str | None, Option(metavar="NAME", help="This machine's name.", rich_help_panel=_EXTERNAL)] = None,
    metrics: Annotated[str | None, Option(metavar="HOST:PORT", help="Where to serve metrics.")] = None,
) -> None:
    """Run a coordinator alone: as a standby, or on a NATS that you already run. It stops on Ctrl-C.

    To run a standby, write its keys with --export on the hub's machine, and give that file to --keys. With no --keys,
    the standby is for this machine's own hub. The JSON of --export has `file` and `urls`. That of a standby, once it
    has connected, has `urls`, `metrics_url` and `pid`.

    To use your own NATS, first give --nats with --print-config, which makes the hub's keys. Its JSON has `config`,
    `accounts_file`, `certificate_file` and `system_user`. Then `serve` runs that hub, with the JSON of `up`. It
    remembers --nats, --reload and --allow-unsynced.

    See docs/reference/cluster.md.
    """
    from nightcrew._hub import control, external
    from nightcrew._service import standby

    invocation.refuse_agents("run a coordinator, which holds the hub's keys")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    home, servers = Home.current(), list(words(nats))
    hub = load_settings(home)
    for_standby = bool(export or keys or url)
    has_external_options = print_config or reload is not None or allow_unsynced or person or host
    on_external = servers or (hub and hub.external and not for_standby)
    if has_external_options and not (on_external or for_standby):
        hint = "Add --nats HOST:PORT. For a hub with a broker of its own, run `nightcrew up`."
        raise Refused("bad_usage", "Those options are for a NATS of your own, and none is named.", hint)
    if (export and (keys or url)) or (for_standby and (on_external or has_external_options)):
        hint = "Give --export FILE; or --keys FILE, with any --url; or --nats HOST:PORT, with the options under it."
        raise Refused("bad_usage", "Those options do not go together.", hint)
    if export:
        _export_keys(invocation, home, export.expanduser().absolute())
    elif on_external:
        hub = external.adopt(home, servers, reload=reload, allow_unsynced=allow_unsynced, host=host, person=person)
        if print_config:
            instructions = external.instructions(home, hub)
            return invocation.out.answer(instructions, instructions.config)

        def ready(running: "RunningHub") -> None:
            for warning in running.warnings:
                say(f"Warning: {warning}")
            invocation.out.answer(running, f"Serving on {running.url}. You are {running.person}, on {running.host}.")

        control.run_in_foreground(home, control.UpOptions(metrics=metrics, person=person, host=host), say, ready)
    else:
        standby.stand_by(
            home,
            keys and keys.expanduser(),
            list(words(url)),
            metrics,
            say,
            lambda up: invocation.out.answer(
                up, f"Standing by for {', '.join(up.urls)}. Metrics are at {up.metrics_url}."
            ),
        )
    return None


def _export_keys(invocation: Invocation, home: Home, file: Path) -> None:
    from nightcrew._service import standby

    addresses = standby.export(home, file)
    if addresses.loopback_only:
        say("Warning: The hub listens on loopback alone, so a standby elsewhere needs a tunnel to it.")
    text = f"Wrote {file}. It can read and write every team, so keep it private."
    invocation.out.answer({"file": str(file), "urls": addresses.urls}, f"{text}\nRun `nightcrew serve --keys` with it.")


def init(
    invocation: Invocation,
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write a file for each node.")],
    nodes: Annotated[
        list[str], Argument(metavar="HOST[:PORT]...", help="Three machines. Each uses the next port too.")
    ],
    person: Annotated[str | None, Option(metavar="NAME", help="Your name in teams. By default, your login.")] = None,
    backup: Annotated[Path | None, Option(metavar="FILE", help="Take over the hub that this is a backup of.")] = None,
) -> None:
    """Write the keys and settings of a hub on three machines, which can lose any one of them.

    Give each file to `up --node` on its machine. --person and --backup cannot be given together.

    The JSON has `files`.

    See docs/reference/cluster.md.
    """
    from nightcrew._hub.cluster import write_node_files

    invocation.refuse_agents("make a cluster")
    addresses = list(words(nodes))
    files = write_node_files(folder.expanduser().absolute(), addresses, person, backup and backup.expanduser())
    lines = [f"  on {node}:  nightcrew up --node {file.name}" for node, file in zip(addresses, files, strict=True)]
    if backup:
        lines.append(f"  then on one of them:  nightcrew restore {backup.name}")
    text = f"Wrote three files in {files[0].parent}. They hold the hub's keys. Copy each to its machine, and run:\n\n"
    invocation.out.answer({"files": list(map(str, files))}, text + "\n".join(lines))


def status(invocation: Invocation) -> None:
    """Show the broker's nodes, and how many up-to-date copies each stream has.

    It exits 0 whenever it gets an answer, even from a cluster that is not healthy.

    The JSON has `healthy`, `nodes_wanted`, `nodes` (each with `name`, `version` and `syncs`) and `streams` (each with
    `name`, `leader`, `copies` and `wanted`).
    """
    brokers = asyncio.run(_ask_brokers(Home.current()))
    lines = [f"{n.name if brokers.nodes_wanted > 1 else 'One node'}  nats-server {n.version}" for n in brokers.nodes]
    width = max((len(stream.name) for stream in brokers.streams), default=0)
    for stream in brokers.streams:
        leader = f"led by {stream.leader}" if stream.leader else "no leader"
        lines.append(f"  {stream.name:{width}}  {stream.copies} of {stream.wanted} copies, {leader}")
    faults = [fault.message for node in brokers.nodes if (fault := node.fault())]
    problems = brokers.troubles() + faults
    invocation.out.answer(brokers, "\n".join(lines + (problems or ["Healthy."])))


async def _ask_brokers(home: Home) -> Brokers:
    """A machine with the hub's keys asks the brokers directly, which needs no coordinator and so no quorum."""
    from nightcrew._host.hub_availability import require_hub
    from nightcrew._hub.access import HubAccess
    from nightcrew._transport.link import Link

    hub = load_settings(home)
    if hub and not hub.has_single_broker:
        return await HubAccess.of(hub).poll_brokers()
    require_hub(home)
    link = Link(home)
    try:
        return await link.call(DEFAULT_TEAM, ShowBrokers())
    finally:
        await link.close()


GROUP = Group("Run the hub on three machines.", {"init": init, "status": status})
