"""`brief` and `status`: the team at a glance."""

from typing import Annotated, Any, TypeVar

from msgspec.structs import asdict
from typer import Option

from nightcrew._protocol import commands as c
from nightcrew._protocol import views
from nightcrew._protocol.times import millis
from nightcrew._protocol.wire import Command
from nightcrew_agents._adapter.door import Door
from nightcrew_agents._cli.inputs import time_or_duration
from nightcrew_agents._cli.run import Run

T = TypeVar("T")


def brief(
    run: Run,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="A time such as 19:00, or a span such as 12h. Otherwise your last --ack."),
    ] = None,
    ack: Annotated[bool, Option("--ack", help="Start your next brief from this one.")] = False,
) -> None:
    """What needs you, what was done, and what is left."""
    answer = run.door.call(c.GetBrief(*time_or_duration(since, lambda: run.now, run.out.tz, past=True)))
    if run.out.as_json:
        run.out.json(_in_full(run.door, answer))
    else:
        from nightcrew_agents._cli.screens import print_brief

        print_brief(answer, run.out.tz)
    if ack:
        run.door.call(c.AckBrief(millis(answer.made_at)))


def status(run: Run) -> None:
    """Who is there, what they hold, and how the board stands."""
    answer = run.door.call(c.GetBrief(since=0, limit=10))
    if run.out.as_json:
        run.out.json(_in_full(run.door, answer))
    else:
        from nightcrew_agents._cli.screens import print_status

        print_status(answer, run.out.tz)


def _in_full(door: Door, brief: views.Brief) -> dict[str, Any]:
    """A brief with a plain, whole list in place of each page."""

    def whole(page: views.Page[T], query: Command[views.Page[T]], clipped: bool = False) -> list[T]:
        return list(door.every(query)) if page.remaining or clipped else page.items

    def tasks(page: views.Page[views.Task], only: c.TaskFilter, since: int | None = None) -> list[views.Task]:
        return whole(page, c.ListTasks(only, since), any(task.clipped for task in page.items))

    return asdict(brief) | {
        "needs_you": whole(brief.needs_you, c.ListConcerns()),
        "completed": tasks(brief.completed, "completed", millis(brief.since_at) if brief.since_at else None),
        "in_progress": tasks(brief.in_progress, "in_progress"),
        "failed": tasks(brief.failed, "failed"),
        "ready": tasks(brief.ready, "ready"),
        "blocked": tasks(brief.blocked, "blocked"),
        "agents": whole(brief.agents, c.ListAgents()),
        "leases": whole(brief.leases, c.ListLeases(), bool(brief.leases.items)),  # A lease does not say if it was cut.
    }
