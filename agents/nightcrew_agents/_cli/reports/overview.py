"""`brief` and `status`: the team at a glance."""

import os
from datetime import datetime
from typing import Annotated, Any

from msgspec.structs import asdict, replace
from typer import Option

from nightcrew._protocol import commands as c, views
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import instant
from nightcrew_agents._actions.brief import (
    acknowledge_brief,
    read_brief,
    readers_repo,
    with_all_completed,
    with_whole_lists,
)
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._actions.tasks.shown_keys import remember_concerns
from nightcrew_agents._cli.invocation import Invocation, WriteInvocation
from nightcrew_agents._cli.tasks.seen import is_a_person_at_a_terminal
from nightcrew_agents._hub_client.adapter_client import AdapterClient
from nightcrew_agents._text.typed_values import time_or_duration

Briefs = list[tuple[ActionContext, views.Brief]]  # one for each team


def brief(
    cli: WriteInvocation,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="A time such as 19:00, or a span such as 12h. By default, your last --ack."),
    ] = None,
    ack: Annotated[bool, Option("--ack", help="Start your next brief from this one.")] = False,
    all: Annotated[bool, Option("--all", help="Cover every team. That is the default outside a repository.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, as for a pull request.")] = False,
) -> None:
    """What needs you, what was done, and what is left.

    Each thing that needs you comes with the command that deals with it, and stays until it is resolved.

    The JSON has the keys that docs/reference/cli.md#the-brief-and-the-status lists.

    See docs/reference/morning.md#the-brief.
    """
    if markdown and cli.out.as_json:
        raise Refused("bad_usage", "--markdown and --json each choose a format.", "Give one of them.")
    since_ms, within_ms = time_or_duration(since, lambda: _hub_time(cli, all), cli.out.tz, past=True)
    briefs = [(context, read_brief(context, c.GetBrief(since_ms, within_ms))) for context in _contexts(cli, all)]
    if cli.out.as_json:
        cli.out.json(_combined(briefs) if _wants_every_team(cli, all) else with_whole_lists(cli.client, briefs[0][1]))
    elif markdown:
        from nightcrew_agents._text.brief_markdown import brief as as_markdown

        here = readers_repo(cli.context)
        texts = [as_markdown(with_all_completed(context.client, team_brief), here) for context, team_brief in briefs]
        cli.out.answer(None, "\n\n".join(texts))
    else:
        _print_briefs(cli, briefs)
    if is_a_person_at_a_terminal(cli):
        for context, team_brief in briefs:
            remember_concerns(context.client, team_brief.needs_you.items)
    if ack:
        for context, team_brief in briefs:
            acknowledge_brief(context, team_brief)


def _print_briefs(cli: Invocation, briefs: Briefs) -> None:
    from nightcrew_agents._actions.checkout.pulling import advice_for_pull
    from nightcrew_agents._terminal.screens import print_brief

    for index, (_, team_brief) in enumerate(briefs):
        if index:
            print()
        print_brief(team_brief, cli.out.tz, cli.repo)
    if cli.project and (advice := advice_for_pull(cli.project.root, cli.cwd)):
        cli.out.answer(None, f"\n{advice}")


def _wants_every_team(cli: Invocation, asked: bool) -> bool:
    """An agent is a member of one team, so an agent gets that team's brief alone."""
    who = cli.client.who
    as_agent = bool(who.acting_as or who.agent or who.incarnation or who.variables)
    if asked and (cli.given_team or cli.acting_as):
        raise Refused("bad_usage", "--all is for every team, and --team and --as are for one.", "Give one of them.")
    return asked or not (as_agent or cli.given_team or os.environ.get("NIGHTCREW_TEAM") or cli.project)


def _contexts(cli: Invocation, all: bool) -> list[ActionContext]:
    """One for each team that is wanted. A hub with no team is asked for the usual one, and says how to make it."""
    teams = cli.client.call(c.ListTeams()) if _wants_every_team(cli, all) else []
    contexts = []
    for team in teams:
        client = AdapterClient(cli.client.home, team.name, cli.client.who)
        context = replace(cli.context, client=client)
        contexts.append(context if team.name == cli.team else replace(context, get_project=lambda: None))
    return contexts or [cli.context]


def _hub_time(cli: Invocation, all: bool) -> datetime:
    return instant(_contexts(cli, all)[0].client.call(c.ShowTime()))


def _combined(briefs: Briefs) -> dict[str, Any]:
    """The keys of one team's brief, with each item naming its team. What cannot be added up is under `teams`."""
    wholes = [with_whole_lists(context.client, team_brief) for context, team_brief in briefs]
    list_keys = [key for key, value in wholes[0].items() if isinstance(value, list)]
    teams = [{key: value for key, value in whole.items() if key not in list_keys} for whole in wholes]
    if len(teams) == 1:
        combined = dict(teams[0])
    else:
        combined = dict.fromkeys(teams[0]) | {
            "made_at": teams[-1]["made_at"],
            "spend": _total_spend([team["spend"] for team in teams]),
            "landed": views.Landed(
                unmerged=sum(team["landed"].unmerged for team in teams),
                by_repo=[landed for team in teams for landed in team["landed"].by_repo],
            ),
        }
    for key in list_keys:
        combined[key] = [asdict(item) | {"team": whole["team"].name} for whole in wholes for item in whole[key]]
    return combined | {"teams": teams}


def _total_spend(spends: list[views.Spend]) -> views.Spend:
    tokens = [spend.tokens for spend in spends if spend.tokens is not None]
    usd = [spend.usd for spend in spends if spend.usd is not None]
    by_runtime: dict[str, list[views.Spend]] = {}
    for spend in spends:
        for runtime, part in spend.by_runtime.items():
            by_runtime.setdefault(runtime, []).append(part)
    return views.Spend(
        sum(tokens) if tokens else None,
        sum(usd) if usd else None,
        sum(spend.runs for spend in spends),
        sum(spend.unpriced_runs for spend in spends),
        {runtime: _total_spend(parts) for runtime, parts in by_runtime.items()},
    )


def status(
    cli: Invocation,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep it up to date. With --json, one object a line.")] = False,
) -> None:
    """Who is there, what they hold, and how the board stands.

    It is the brief from the team's beginning, with the members and the leases.

    The JSON has the keys that docs/reference/cli.md#the-brief-and-the-status lists.

    See docs/reference/monitoring.md#watching-in-a-terminal.
    """
    query = c.GetBrief(since=0, limit=10)
    if watch:
        from nightcrew_agents._cli.reports.watch import watch_status

        watch_status(cli, query, lambda answer: with_whole_lists(cli.client, answer))
    elif cli.out.as_json:
        cli.out.json(with_whole_lists(cli.client, cli.client.call(query)))
    else:
        from nightcrew_agents._terminal.screens import print_status

        team_brief = cli.client.call(query)
        print_status(team_brief, cli.out.tz, readers_repo(cli.context))
        if is_a_person_at_a_terminal(cli):
            remember_concerns(cli.client, team_brief.needs_you.items)
