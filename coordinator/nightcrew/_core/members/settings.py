"""The team as a whole: its settings, its lead and its pause."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from typing import Any, NamedTuple

from nightcrew._core.engine.bounds import at_most, required
from nightcrew._core.engine.decision import Answer
from nightcrew._core.mail.messages import notify
from nightcrew._core.state.lookup import find_member
from nightcrew._core.state.spend import BudgetKey
from nightcrew._core.state.team import State, TeamDecision, rule
from nightcrew._protocol import commands as c, events as ev, limits, names, views
from nightcrew._protocol.destinations import DESTINATIONS_MAX, SETTING_PREFIX, split_destinations
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import format_duration, parse_duration
from nightcrew._protocol.workers.landing_queue import GATES_AT_ONCE

_THRESHOLD_MS_MIN = 200


def _parse_threshold(text: str) -> int:
    ms = parse_duration(text)
    if ms < _THRESHOLD_MS_MIN:
        raise Refused("bad_usage", f"The shortest threshold is {_THRESHOLD_MS_MIN}ms.", "Give a longer duration.")
    return ms


def _parse_count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 15 and int(text) > 0):
        raise Refused(
            "bad_usage", f"{names.quote_input(text)} is not a whole number above 0.", "Give a number such as 3."
        )
    return int(text)


def _parse_switch(text: str) -> bool:
    if text.lower() not in ("on", "off", "true", "false"):
        raise Refused("bad_usage", f"{names.quote_input(text)} is neither on nor off.", "Give on or off.")
    return text.lower() in ("on", "true")


def _parse_budget(text: str) -> float | None:
    """`off`, or a number as people write one: 2,000,000, 2M, 500k or $12.50."""
    found = re.fullmatch(r"\$?((?:[0-9]{1,3}(?:,[0-9]{3}){1,4}|[0-9]{1,15})(?:\.[0-9]{1,6})?)([kKmM]?)", text)
    if found:
        amount = float(found[1].replace(",", "")) * {"": 1, "k": 1000, "m": 1_000_000}[found[2].lower()]
        return int(amount) if amount.is_integer() else amount
    if text.lower() not in ("off", "none"):
        raise Refused(
            "bad_usage", f"{names.quote_input(text)} is not a budget.", "Give a number such as 2M or 12.50, or off."
        )
    return None


class _Format(NamedTuple):
    parse: Callable[[str], Any]
    show: Callable[[Any], Any] = lambda value: value


_FORMATS = {
    "stale_after": _Format(_parse_threshold, format_duration),
    "offline_after": _Format(_parse_threshold, format_duration),
    "reclaim_after": _Format(_parse_threshold, format_duration),
    "stuck_after": _Format(_parse_threshold, format_duration),
    "max_attempts": _Format(_parse_count),
    "delegate": _Format(_parse_switch),
}


_BUDGETS = ("budget_tokens", "budget_usd")  # Each may also be set for one runtime, as in budget_usd.RUNTIME.
_UNPRICED = "Not every runtime reports its costs, and budget_usd counts only those that do. Set budget_tokens too."


def _has_dollars_without_tokens(budgets: Collection[str]) -> bool:
    """Whether some budget in dollars has no budget in tokens behind it, for the same runtime or the whole team."""
    keys = [BudgetKey.parse(key) for key in budgets]
    limited_in_tokens = {key.runtime for key in keys if key.unit == "tokens"}
    if "budget_tokens" in budgets:  # The whole team's budget covers every runtime.
        return False
    return any(key.unit == "usd" and key.runtime not in limited_in_tokens for key in keys)


def show_team(state: State) -> views.Team:
    settings = {key: format.show(getattr(state.settings, key)) for key, format in _FORMATS.items()}
    budgets = state.settings.budgets
    settings |= dict.fromkeys(_BUDGETS) | budgets
    settings |= {GATES_AT_ONCE: "auto", **state.settings.gates_at_once}
    settings |= {SETTING_PREFIX + repo: ",".join(hosts) for repo, hosts in state.settings.hosts.items()}
    warnings = [_UNPRICED] if _has_dollars_without_tokens(budgets) else []
    for key in budgets:
        runtime = BudgetKey.parse(key).runtime
        if runtime and not any(member.worker and member.runtime == runtime for member in state.members.values()):
            warnings.append(f"No worker has had the runtime {runtime}, so {key} binds nobody yet.")
    return views.Team(
        name=state.name, uid=state.uid, lead=state.lead, paused=state.paused, settings=settings, warnings=warnings
    )


@rule(c.ShowTeam)
def get_team(decision: TeamDecision, command: c.ShowTeam) -> Answer[views.Team]:
    return lambda: show_team(decision.state)


@rule(c.ShowTime)
def get_time(decision: TeamDecision, command: c.ShowTime) -> Answer[int]:
    return lambda: decision.now


def _set_hosts(decision: TeamDecision, repo: str, value: str) -> None:
    hosts = () if value.lower() in ("off", "none") else split_destinations(value)
    at_most(len(hosts), DESTINATIONS_MAX, "hosts")
    if hosts:
        at_most(len({*decision.state.settings.hosts, repo}), limits.ROLES_MAX, "repositories with hosts")
    decision.emit(ev.RepoHostsSet(required(repo, limits.LINE_BYTES_MAX, "repository's id"), hosts))


def _set_gates_at_once(decision: TeamDecision, host: str | None, value: str) -> None:
    key = GATES_AT_ONCE if host is None else f"{GATES_AT_ONCE}.{names.name(host, 'host')}"
    if value.lower() == "auto":
        decision.emit(ev.SettingChanged(key, None))
    else:
        at_most(len({*decision.state.settings.gates_at_once, key}), limits.ROLES_MAX, f"settings of {GATES_AT_ONCE}")
        decision.emit(ev.SettingChanged(key, _parse_count(value)))


@rule(c.SetSetting)
def set_setting(decision: TeamDecision, command: c.SetSetting) -> Answer[views.Team]:
    if command.key.strip().startswith(SETTING_PREFIX):
        _set_hosts(decision, command.key.strip().removeprefix(SETTING_PREFIX), command.value.strip())
        return lambda: show_team(decision.state)
    key, dot, qualifier = command.key.strip().lower()[:200].partition(".")
    key = key.replace("-", "_")
    if key == GATES_AT_ONCE:
        _set_gates_at_once(decision, qualifier if dot else None, command.value.strip())
        return lambda: show_team(decision.state)
    if key in _BUDGETS:
        if dot:
            key += f".{names.name(qualifier, 'runtime')}"
        budget = _parse_budget(command.value.strip())
        if budget is not None:
            at_most(len({*decision.state.settings.budgets, key}), limits.ROLES_MAX, "budgets")
        decision.emit(ev.SettingChanged(key, budget))
        return lambda: show_team(decision.state)
    if dot or key not in _FORMATS:
        known = [*_FORMATS, *_BUDGETS, GATES_AT_ONCE]
        near = get_close_matches(key, known, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"The settings are {', '.join(known)}."
        raise Refused("bad_usage", f"There is no setting {names.quote_input(command.key)}.", hint)
    decision.emit(ev.SettingChanged(key, _FORMATS[key].parse(command.value.strip())))
    return lambda: show_team(decision.state)


@rule(c.SetLead)
def set_lead(decision: TeamDecision, command: c.SetLead) -> Answer[views.Team]:
    member = find_member(decision.state, command.name)
    if member.lifecycle == "dead":
        raise Refused("recipient_dead", f"{member.name} is dead ({member.cause}).", "Choose another, or revive it.")
    if member.name != decision.state.lead:
        decision.emit(ev.LeadSet(member.name))
        body = f"{decision.caller.name} made you the lead of {decision.state.name}. Mail to @lead now comes to you."
        notify(decision, {member.name} - {decision.caller.name}, "You are the lead", body, quiet=True)
    return lambda: show_team(decision.state)


@rule(c.SetPaused)
def set_paused(decision: TeamDecision, command: c.SetPaused) -> Answer[views.Team]:
    if command.paused != decision.state.paused:
        decision.emit(ev.PauseSet(command.paused, decision.caller.name))
    return lambda: show_team(decision.state)
