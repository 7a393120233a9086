"""CSV exports from Jira and Linear."""

import csv
import io

import pytest

from nightcrew._protocol.refusals import Refused
from tests.plans.outline import SAMPLES, outline

JIRA = [
    "BAK-1 Deliveries | group",
    "BAK-2 Plan a route | in BAK-1",
    "BAK-3 Print labels | in BAK-1 | after BAK-2 BAK-4 BAK-6",
    "BAK-4 Buy a bicycle | done",
    "BAK-5 Buy a van | dropped",
    "BAK-6 Order a café sign",
    "! p.csv: these stand alone, since their parent is not in the export: BAK-6.",
]


@pytest.mark.parametrize(("delimiter", "above"), [(",", ""), (";", "sep=;\n"), ("\t", "Issues\n\n"), ("|", "\ufeff")])
def test_jira_with_each_of_its_delimiters(folder, delimiter, above):
    text = io.StringIO()
    rows = csv.reader(io.StringIO((SAMPLES / "jira.csv").read_text(encoding="utf-8")))
    csv.writer(text, delimiter=delimiter).writerows(rows)
    assert outline(folder.root / folder.write("p.csv", above + text.getvalue())) == JIRA


def test_linear(folder):
    assert folder.lines("linear.csv") == [
        "BAK-1 | group",
        "BAK-2 | in BAK-1 | P0",
        "BAK-3 | in BAK-1 | after BAK-2 | P3",
    ]
    draft = folder.draft("linear.csv")
    assert [node.item.state for node in draft.nodes[3:]] == ["done", "dropped", "dropped"]
    assert draft.tasks[1].body.startswith("- By weight")


def test_a_parent_that_blocks_its_subtask_goes_first(folder):
    text = (
        "ID,Title,Description,Status,Parent issue,Blocked by\n"
        "B-1,Bread,,Todo,,\n"
        "B-2,Build the oven,Of brick,Todo,B-1,\n"
        "B-3,Fire it,,Todo,B-2,B-2\n"
        "B-4,Bake a loaf,,Todo,B-2,B-3\n"
    )
    name = folder.write("p.csv", text)
    *tasks, warning = folder.lines(name)
    assert tasks == ["B-1 | group", "B-2 | in B-1", "B-3 | in B-1 | after B-2", "B-4 | in B-1 | after B-3"]
    assert warning.startswith("! p.csv:3: B-2 blocks B-3 under it")
    assert "Of brick" in folder.draft(name).tasks[2].body


def test_a_group_that_blocks_its_subtask_stays_its_group(folder):
    text = "ID,Title,Status,Parent issue,Blocked by\nB-1,Bread,Todo,,\nB-2,Bake,Todo,B-1,B-1\n"
    *tasks, warning = folder.lines(folder.write("p.csv", text))
    assert tasks == ["B-1 | group", "B-2 | in B-1"] and "B-2 does not wait for B-1" in warning


@pytest.mark.parametrize("name", ["jira.csv", "linear.csv"])
def test_importing_again_adds_nothing(folder, name):
    added = folder.imported(name)["added"]
    assert folder.imported(name) == {"unchanged": added}


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ("Tasting,,", "the status 'Tasting' is not known"),
        ("Reopened,Fixed,", "it is not done, but has the resolution 'Fixed'"),
        (",,", "it has no Status"),
        ("To Do,,OPS-9", "it waits for 'OPS-9', which is not in this import or on the board"),
    ],
)
def test_an_issue_that_may_not_be_ready_is_held_with_a_warning(folder, cells, warning):
    text = f"Issue key,Summary,Status,Resolution,Inward issue link (Blocks)\nB-1,Bake,{cells}\n"
    line, actual = folder.lines(folder.write("p.csv", text))
    assert line == "B-1 | held" and actual.startswith("! p.csv:2: ") and warning in actual


@pytest.mark.parametrize("row", ["B-2,Ice,To Do,B-1", ",Ice,To Do,"])
def test_an_unknown_kind_of_link_or_a_row_with_no_key_is_a_doubt(folder, row):
    text = f"Issue key,Summary,Status,Outward issue link (Depends)\nB-1,Bake,To Do,\n{row}\n"
    (doubt,) = folder.draft(folder.write("p.csv", text)).plan_files[0].listing.doubts
    assert doubt.startswith("p.csv:3: ")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Name,Price\nRye,3\n", "Issue key, Summary and Status"),
        ("ID,Title,Status\n1,Dune,lent\n", "ID (such as ENG-12), Title and Status"),
        ("Issue key,Summary,Status\nB-1,Mix, bake,Done\n", "p.csv:2: this row has 4 cells"),
        ('Issue key,Summary,Status\nB-1,"Mix,Done\nB-2,Bake,Done\n', "p.csv:2: this row cannot be read as CSV"),
        (f"Issue key,Summary,Status\nB-1,{'x' * 5_000_000},Done\n", "p.csv:2: this row cannot be read as CSV"),
    ],
    ids=["neither", "not issues", "loose comma", "open quote", "huge cell"],
)
def test_a_csv_that_cannot_be_read_says_why(folder, text, words):
    with pytest.raises(Refused) as caught:
        folder.draft(folder.write("p.csv", text))
    assert caught.value.code == "bad_plan" and words in f"{caught.value.message} {caught.value.hint}"
