"""The generated pages of the manual are current, and leave out nothing that the code has."""

import re
from typing import Annotated

import pytest
from typer import Option

from nightcrew._core.members.settings import show_team
from nightcrew._core.state.team import State
from nightcrew._host.project import TOP_KEYS
from nightcrew_agents._cli import parser
from nightcrew_agents._cli.invocation import Invocation
from nightcrew_agents._execution import project_keys
from tests.manual import commands, project_file, settings
from tests.manual.markdown import prose, table
from tests.manual.meanings import Undescribed, meaning
from tests.manual.pages import PAGES, REFERENCE

# nightcrew gives these to the processes that it starts, so they are not for users to set.
SET_BY_NIGHTCREW = {
    *("ACCOUNTS", "CERTIFICATE", "CHECKOUTS", "INCARNATION", "MODE", "MODEL", "PROMPT_FILE", "REPO_ID", "ROLE"),
    *("RUN_HOME", "TASK", "TOOLS_LISTED", "WARDEN_", "WORKTREE"),
}


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_current(name):
    assert (REFERENCE / name).read_text(encoding="utf-8") == PAGES[name](), f"{name} is stale. Run `make docs`."


def test_every_variable_is_described_or_is_set_by_nightcrew():
    in_source = {name for text in settings.source_texts() for name in re.findall(r"\bNIGHTCREW_[A-Z_]+", text)}
    described = {name for names, _ in settings.variables() for name in names}
    assert in_source - described == {f"NIGHTCREW_{name}" for name in SET_BY_NIGHTCREW}


def test_every_setting_that_team_show_lists_is_on_the_page():
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", (REFERENCE / "settings.md").read_text("utf-8"), re.MULTILINE))
    assert [key for key in show_team(State("shop", "")).settings if f"`{key}`" not in first_cells] == []


def test_every_key_that_the_project_file_may_have_is_on_the_page():
    sections = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", project_file.render(), re.MULTILINE | re.DOTALL))
    listed = {title.strip("`[]"): re.findall(r"^\| `(\w+)`", text, re.MULTILINE) for title, text in sections.items()}
    assert {*listed.pop("The top of the file"), *listed} == set(TOP_KEYS)
    accepted = {"gates": project_keys._GATE_KEYS, **project_keys._TABLES}
    assert listed == {name: list(keys) for name, keys in accepted.items()}


def no_docstring(cli: Invocation) -> None:
    pass


def no_help(cli: Invocation, fast: Annotated[bool, Option("--fast")] = False) -> None:
    """Go."""


@pytest.mark.parametrize(("function", "words"), [(no_docstring, "The command `go`"), (no_help, "--fast of `go`")])
def test_a_command_or_option_with_no_description_stops_the_generator(function, words):
    with pytest.raises(Undescribed, match=words):
        list(commands.sections("go", parser._build("go", function, None)))


class Example:
    """The class's own docstring is no field's."""

    bare: int = 1  # Nor is a comment.
    told: int = 2
    """Two."""


def test_a_field_with_no_docstring_stops_the_generator():
    assert meaning("told", Example) == "Two."
    with pytest.raises(Undescribed, match=r"Example\.bare"):
        meaning("bare", Example)


def test_a_docstring_reads_the_same_with_or_without_its_indentation():
    assert prose("One\n    line.\n    \n    Two.\n    ") == prose("One\nline.\n\nTwo.\n") == "One line.\n\nTwo."


def test_a_cell_keeps_its_bars_and_links_to_the_manual():
    last_row = table(["A"], [["a|b, in docs/reference/rules.md#budgets."]]).splitlines()[-1]
    assert last_row == r"| a\|b, in [rules.md#budgets](rules.md#budgets). |"
