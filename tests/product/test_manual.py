"""The manual stays short, its links lead somewhere, and its guide says what the code does."""

import re
import shlex

import pytest
import typer

from nightcrew._core.state.task import NEXT_STATUS
from nightcrew_agents._cli.parser import root
from tests.support import CHECKOUT

DOCS = CHECKOUT / "docs"
INDEX = DOCS / "README.md"
PAGES = sorted(DOCS.rglob("*.md"))
HOW_TO = sorted((DOCS / "how-to").glob("*.md"))
# The guide is the part that people read through: all but the reference and the internals.
GUIDE = [CHECKOUT / "README.md", *(page for page in PAGES if page.parent.name not in ("reference", "internals"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return str(page.relative_to(CHECKOUT))


def prose_of(page):
    return FENCE.sub("", page.read_text())


def links_of(page):
    """Each link within the project, as the file that it leads to and the anchor there."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_in(text):
    """The arguments of each `nightcrew ...` in a shell block or a code span."""
    shell = "".join(block for language, block in FENCE.findall(text) if language == "sh").replace("\\\n", "")
    lines = re.findall(r"(?:^|&& )nightcrew (.*)", shell, re.MULTILINE)
    spans = re.findall(r"`nightcrew\s([^`]*)`", FENCE.sub("", text))
    return [shlex.split(line, comments=True) for line in lines + spans]


def usage_error(arguments):
    """What the real parser says against these arguments, or None. No command is run."""
    if arguments == ["--version"]:  # The parser answers this itself, and exits.
        return None
    command, rest = root(), list(arguments)
    while isinstance(command, typer.core.TyperGroup):
        command = command.get_command(None, rest.pop(0)) if rest else None
    if command is None:
        return "No such command."
    try:
        command.make_context("nightcrew", rest)
    except typer.TyperException as error:
        return error.format_message()
    return None


def test_the_guide_has_under_ten_thousand_words():
    assert sum(len(page.read_text().split()) for page in GUIDE) < 10_000


@pytest.mark.parametrize("page", GUIDE, ids=name_of)
def test_every_command_in_the_guide_parses(page):
    errors = {shlex.join(arguments): usage_error(arguments) for arguments in commands_in(page.read_text())}
    assert {line: error for line, error in errors.items() if error} == {}


@pytest.mark.parametrize(
    "text",
    [
        "Run `nightcrew task\nredo T1`.",
        "Run `nightcrew task`.",
        "Run `nightcrew task revise T1`.",
        "```sh\ncd shop && nightcrew init --find  # a comment\n```",
        "```sh\nnightcrew task add Title \\\n  --priority 9\n```",
    ],
)
def test_a_wrong_command_would_be_noticed(text):
    (arguments,) = commands_in(text)
    assert usage_error(arguments)


def test_every_how_to_gives_commands_and_one_link_to_the_reference():
    assert HOW_TO
    for page in HOW_TO:
        assert commands_in(page.read_text()), page.name
        assert len([target for target, _ in links_of(page) if target.parent.name == "reference"]) == 1, page.name


def test_the_diagram_of_a_tasks_life_and_its_text_have_exactly_the_moves_that_the_hub_allows():
    (diagram,) = (
        block for language, block in FENCE.findall((DOCS / "concepts.md").read_text()) if language == "mermaid"
    )
    allowed = {(status, following) for status, moves in NEXT_STATUS.items() for following in moves.values()}
    drawn = set(re.findall(r"(\S+) --> (\w+)", diagram))
    cancelling = {(status, "cancelled") for status in ("pending", "in_progress", "failed")}
    told_in_words = {*cancelling, ("cancelled", "pending"), ("pending", "completed")}
    assert told_in_words <= allowed
    assert drawn == (allowed - told_in_words) | {("[*]", "pending")}


def test_every_link_leads_somewhere():
    broken = [
        f"{name_of(page)}: {target.name}#{anchor}"
        for page in [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *PAGES]
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {target for target, _ in links_of(INDEX)}
    assert [name_of(page) for page in PAGES if page != INDEX and page.resolve() not in listed] == []
