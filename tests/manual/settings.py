"""settings.md, from the core's `Settings` and the constants that name environment variables."""

import ast
import dataclasses
import re

from nightcrew._core.members.settings import _BUDGETS, show_team
from nightcrew._core.state.team import Settings, State
from nightcrew._protocol.destinations import SETTING_PREFIX
from nightcrew_agents._cli.setup.teams import _as_typed
from tests.manual.markdown import code, page, prose, table
from tests.manual.meanings import documented_assignments, meaning
from tests.support import CHECKOUT

_INTRODUCTION = """
    A team's settings are kept on the hub, and hold on every machine. Environment variables hold for the processes
    that have them. A repository's settings are in [the project file](project-file.md), and a machine's
    [notify command](gates.md#the-notify-command) is set with `nightcrew notify set`.
"""
_ABOUT_TEAM_SETTINGS = """
    `nightcrew team show` lists a team's settings. Only a person can change one, as in
    `nightcrew team set stuck_after 30m`.
"""
_ABOUT_VARIABLES = """
    You may set these variables. nightcrew sets others itself, for [gates](gates.md#when-they-run) and for
    [a worker's runs](runtimes.md).
"""
# A field of `Settings` has the name of its key, except for these.
_KEYS_OF_FIELD = {"budgets": _BUDGETS, "hosts": (f"{SETTING_PREFIX}REPO",)}
_NAMES_A_VARIABLE = re.compile(r"_VARIABLES?\b")


def _team_settings():
    of_a_new_team = show_team(State("shop", "")).settings
    for field in dataclasses.fields(Settings):
        keys = _KEYS_OF_FIELD.get(field.name, (field.name,))
        yield ", ".join(map(code, keys)), code(_as_typed(of_a_new_team.get(keys[0]))), meaning(field.name, Settings)


def source_texts():
    for package in ("coordinator/nightcrew", "agents/nightcrew_agents"):
        for file in (CHECKOUT / package).rglob("*.py"):
            yield file.read_text(encoding="utf-8")


def variables():
    """The names and meaning from each constant that is called `…_VARIABLE` or `…_VARIABLES`, and has a docstring."""
    found = []
    for text in filter(_NAMES_A_VARIABLE.search, source_texts()):
        for constant, value_node, docstring in documented_assignments(ast.parse(text).body):
            if _NAMES_A_VARIABLE.search(constant):
                value = ast.literal_eval(value_node)
                found.append(((value,) if isinstance(value, str) else value, docstring))
    return sorted(found)


def render():
    blocks = [
        prose(_INTRODUCTION),
        "## Team settings",
        prose(_ABOUT_TEAM_SETTINGS),
        table(("Setting", "Default", "Meaning"), _team_settings()),
        "## Environment variables",
        prose(_ABOUT_VARIABLES),
        table(("Variable", "Meaning"), [(", ".join(map(code, names)), text) for names, text in variables()]),
    ]
    source = (
        "the docstrings in `Settings` of `coordinator/nightcrew/_core/state/team.py`, and under each variable's name"
    )
    return page("Settings", source, blocks)
