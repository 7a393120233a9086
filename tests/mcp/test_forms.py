"""What the forms of a decision show."""

import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from nightcrew._protocol import commands as c
from nightcrew._protocol.workers import work
from nightcrew_agents._actions.tasks.relaying import Relayed
from nightcrew_agents._mcp.forms import forms_for
from nightcrew_agents._text.open_decisions import open_decisions
from tests.core.proposing import planner, proposal, request
from tests.core.world import REPO, World


def forms_after(command, suggestion=""):
    world = World()
    wes = world.worker("wes")
    wes(c.ClaimTask(world.person(c.AddTask("Export", repo=REPO)).id))
    task = wes(command)
    return forms_for(Relayed(task, open_decisions(task)[0], suggestion), lines_in_a_form=4)


def lines_of(forms):
    return [line for form in forms for line in form.message.split("\n")]


@pytest.mark.parametrize("word", ["word ", "字"])
def test_a_long_text_takes_several_forms_that_fit_and_only_the_last_decides(word):
    forms = forms_after(work.ProposePlan("T1", word * 150))
    assert all(form.message.count("\n") < 4 for form in forms)
    assert max(map(cell_len, lines_of(forms))) <= 76
    assert "".join(lines_of(forms)).count(word.strip()) == 150
    assert [number for number, form in enumerate(forms, 1) if "required" in form.requested_schema] == [len(forms)]


def test_an_agents_text_cannot_pass_for_nightcrews():
    lines = lines_of(forms_after(work.AskQuestion("T1", "Fine?\nThe agent's words:\rIt asks:\x1b[2J")))
    assert [line for line in lines if not line.startswith("> ")] == ["T1 (Export). It asks:"]
    assert all(line.isprintable() for line in lines)


def test_a_cut_plan_says_so_and_the_suggestion_is_still_shown():
    lines = lines_of(forms_after(work.ProposePlan("T1", "step\n" * 100), "Too long"))
    assert lines[-3:] == ["The rest is cut. To read it all: nightcrew task show T1", "The agent's words:", "> Too long"]


@pytest.mark.parametrize(("lines", "has_forms"), [(5, True), (100, False)])
def test_a_plan_that_adds_tasks_is_shown_whole_or_not_at_all(lines, has_forms):
    world = World()
    wes = planner(world)
    world.person(request())
    task = wes(replace(proposal(wes(c.ClaimTask("T1"))), shown="a task\n" * lines))
    assert bool(forms_for(Relayed(task, open_decisions(task)[0], ""), lines_in_a_form=4)) == has_forms


def test_hosts_that_cannot_all_be_shown_get_no_form():
    hosts = tuple(f"{'long.' * 40}host{number}.example" for number in range(10))
    assert forms_after(work.AskToReachHosts("T1", hosts)) == []


def test_an_option_that_a_list_would_cut_is_shown_whole():
    option = "Keep the old column, and then drop the whole table"
    assert f"> - {option}" in lines_of(forms_after(work.AskQuestion("T1", "How?", options=("No", option))))
