"""`nightcrew agent`."""

from typing import Annotated

from typer import Argument, Option

from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._cli.invocation import TABLE_ROWS, Group, Invocation, WriteInvocation
from nightcrew_agents._runtimes import WAKE_LINE
from nightcrew_agents._text.descriptions import agent_line
from nightcrew_agents._text.safe import several
from nightcrew_agents._text.typed_values import words

Name = Annotated[str, Argument(metavar="NAME", help="The agent's name.")]
Reason = Annotated[str, Option(metavar="TEXT", help="Why, for the record.", show_default=False)]

_WAIT_MS = 3_600_000


def join(
    cli: WriteInvocation,
    name: Name,
    runtime: Annotated[str, Option(metavar="NAME", help="The tool that it runs in.")] = "custom",
    role: Annotated[list[str] | None, Option(metavar="ROLE", help="Mail to @ROLE reaches it. Repeatable.")] = None,
    pid: Annotated[
        int | None, Option("--pid", metavar="PID", min=1, max=2**31 - 1, help="It lives while this process does.")
    ] = None,
) -> None:
    """Join the team under a name, for use with --as.

    Without --pid, its commands and `agent heartbeat` are its signs of life.
    """
    agent = cli.client.join(c.Join(name, runtime, words(role)), pid=pid, request_id=cli.request_id)
    cli.out.answer(agent, f"{agent_line(agent)} joined {cli.team}. Act as it with --as {agent.name}.")


def list_(cli: Invocation) -> None:
    """List the team's members, and who is there.

    A `+` after a cost means that some runs did not report theirs.
    """
    agents = list(cli.client.read_all(c.ListAgents()))
    if cli.out.as_json:
        return cli.out.json(agents)
    from nightcrew_agents._terminal import tables

    agents.sort(key=lambda agent: agent.lifecycle != "active")
    with cli.canvas() as canvas:
        tables.agents(canvas, agents[:TABLE_ROWS])
        return canvas.more(len(agents[TABLE_ROWS:]), "--json lists them all")


def leave(cli: WriteInvocation) -> None:
    """Leave the team. The agent's tasks and leases are freed."""
    agent = cli.write(c.Leave())
    cli.out.answer(agent, f"{agent.name} left {cli.team}.")


def heartbeat(
    cli: WriteInvocation, activity: Annotated[c.Activity | None, Option(help="What the agent is doing.")] = None
) -> None:
    """Give a sign of life."""
    agent = cli.write(c.Heartbeat(activity))
    cli.out.answer(agent, f"{agent.name} is {agent.presence} and {agent.activity}, with {agent.unread} unread.")


def roles(
    cli: WriteInvocation,
    role: Annotated[list[str] | None, Argument(metavar="ROLE", help="All the roles that it is to have.")] = None,
    of: Annotated[str | None, Option(metavar="AGENT", help="Change this member's roles, not your own.")] = None,
    clear: Annotated[bool, Option("--clear", help="Take all of its roles away.")] = False,
) -> None:
    """Replace a member's roles.

    Only the lead or a person may replace another member's.
    """
    if bool(words(role)) == clear:
        raise Refused("bad_usage", "Give either roles or --clear.", "`nightcrew agent list` shows the present roles.")
    agent = cli.write(c.SetRoles(words(role), of))
    cli.out.answer(agent, f"Roles of {agent.name}: {several(agent.roles, 32) or 'none'}.")


def rename(cli: WriteInvocation, name: Name) -> None:
    """Take another name, keeping your tasks, leases and mail.

    Mail to the old name follows you until someone else takes that name.
    """
    agent = cli.write(c.Rename(name))
    cli.out.answer(agent, f"You are now {agent.name}.")


def wait(cli: Invocation) -> None:
    """End when this session is idle and has mail. A CLI that nothing else wakes runs it in the background."""
    while not cli.client.await_wake(_WAIT_MS):
        pass
    cli.out.answer({"woken": True}, WAKE_LINE)


def mark_dead(cli: WriteInvocation, name: Name, reason: Reason = "") -> None:
    """Declare an agent dead, which frees its tasks and leases.

    Its mail and history are kept.
    """
    agent = cli.write(c.MarkDead(name, reason))
    cli.out.answer(agent, f"{agent.name} is marked dead. `nightcrew agent revive {agent.name}` undoes that.")


def revive(cli: WriteInvocation, name: Name) -> None:
    """Bring a dead agent back, with its mail and history."""
    agent = cli.write(c.Revive(name))
    cli.out.answer(agent, f"{agent_line(agent)} has {agent.unread} unread.")


def shutdown(cli: WriteInvocation, name: Name, reason: Reason = "") -> None:
    """Ask an agent to shut down. It approves or rejects."""
    agent = cli.write(c.RequestShutdown(name, reason))
    cli.out.answer(agent, f"Asked {agent.name} to shut down. Its answer comes by mail.")


def answer(
    cli: WriteInvocation,
    approve: Annotated[bool, Option("--approve", help="Agree, and leave the team.")] = False,
    reject: Annotated[str | None, Option(metavar="REASON", help="Stay, and say why.")] = None,
) -> None:
    """Answer a request to shut down."""
    if approve == (reject is not None):
        raise Refused("bad_usage", "The answer must be one or the other.", "Give --approve, or --reject REASON.")
    agent = cli.write(c.AnswerShutdown(approve, reject or ""))
    cli.out.answer(agent, f"{agent.name} {'approved and left' if approve else 'rejected the shutdown and stays'}.")


GROUP = Group(
    "Join and leave the team, and see who is there.",
    {
        "join": join,
        "list": list_,
        "leave": leave,
        "heartbeat": heartbeat,
        "roles": roles,
        "rename": rename,
        "wait": wait,
        "mark-dead": mark_dead,
        "revive": revive,
        "shutdown": shutdown,
        "answer": answer,
    },
)
