"""Reading the plan that a run hands in, and telling a goal from a path. No hub is needed."""

import pytest

from nightcrew._host.project import Project
from nightcrew._protocol.plans import Sourced
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers.planning import PlanningInput
from nightcrew_agents._actions.plans.by_a_worker import _may_be_a_path
from nightcrew_agents._plans.draft import Draft
from nightcrew_agents._plans.from_a_run import draft_of
from nightcrew_agents._plans.origins import read_plans
from nightcrew_agents._plans.tree import Tree
from nightcrew_agents._plans.writing import for_approval

FIRST = "[[task]]\nid = \"a\"\ntitle = \"First\"\nbody = '''\nLike so:\n```sh\nmake\n```\n'''\n"
SECOND = '[[task]]\nid = "b"\ntitle = "Second"\n'
PLAN = f"{FIRST}\n{SECOND}"
EARLIER = [
    Sourced("T2", "idea.md#1", "Begun", "in_progress", True),
    Sourced("T3", "idea.md#2", "Not", "pending", False),
]


@pytest.fixture
def read(tmp_path):
    given = PlanningInput("idea.md", "", EARLIER, "", 0, "")
    return lambda answer: draft_of(answer, given, "T1.1", Project(tmp_path, "shop", "shop-1"), Tree(["src/a.py"]))


@pytest.mark.parametrize(
    "answer",
    [
        PLAN,
        PLAN.replace("\n", "\r\n"),
        f"```toml\n{PLAN}```",
        f"Here it is, with [[task]] tables:\n\n````\n{PLAN}````\nTell me if b = too large.",
        f"I read the code.\n{PLAN}\nThat is all.\n- Nothing is left out.",
    ],
    ids=["bare", "crlf", "fence", "fence and prose", "prose"],
)
def test_the_toml_is_found(read, answer):
    assert [(task.title, task.body) for task in read(answer).tasks] == [
        ("First", "Like so:\n```sh\nmake\n```\n"),
        ("Second", ""),
    ]


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        ("I could not tell what to do.", "no_tasks", "no tasks"),
        (f'{SECOND}state = "done"', "no_tasks", "no tasks"),
        (f"Intro\n{FIRST}\nAnd next:\n\n{SECOND}", "bad_plan", "line 12"),
        (f"```\n{FIRST}```\n```\n{SECOND}```", "bad_plan", "more TOML follows"),
        (f"{SECOND}body = Unquoted words", "bad_plan", "not valid TOML"),
        (f"{SECOND}body = '''\nCut off", "bad_plan", "not valid TOML"),
        (f'{SECOND}depends = ["a"]', "bad_plan", "'depends' is not a key"),
        (f'{FIRST}after = ["b"]\n{SECOND}after = ["a"]', "cycle", "plan:"),
        (f'{SECOND}after = ["c"]', "unknown_task", "'c'"),
        (f'{SECOND}after = ["T3"]', "unknown_task", "'T3'"),
        (f'{SECOND}files = ["../other/a.py"]', "outside_repo", "plan:1"),
        (f'{SECOND}source = "other.md#1"', "bad_plan", "'source' is for a person"),
        (f"{SECOND}Fixes-Base = true", "bad_plan", "'fixes_base' is for a person"),
        (f'replaces = ["other.md"]\n{SECOND}', "bad_plan", "'replaces' is for a person"),
        (f'repo = "../other"\n{SECOND}', "bad_plan", "'repo' is for a person"),
        (f'[defaults]\nbase = "release"\n{SECOND}', "bad_plan", "'base' is for a person"),
        ('[[task]]\ntitle = "One"\n' * 501, "too_large", "501 tasks"),
    ],
    ids=range(17),
)
def test_a_wrong_plan_is_refused_with_its_fault(read, answer, code, words):
    with pytest.raises(Refused) as caught:
        read(answer)
    assert (caught.value.code, words in caught.value.message) == (code, True), caught.value.message


def test_a_task_may_wait_for_one_of_the_document_that_has_begun(read):
    assert read(f'{SECOND}after = ["T2"]').tasks[0].after == ("T2",)


def test_importing_a_document_that_a_worker_has_planned_warns_of_those_tasks(tmp_path):
    (tmp_path / "idea.md").write_text("- [ ] Lend books\n")
    board = {"idea.md:T1.1#api": Sourced("T2", "idea.md:T1.1#api", "Write the API", "pending", False)}
    plan_files = read_plans([str(tmp_path / "idea.md")], tmp_path, None)
    draft = Draft(
        plan_files, Project(tmp_path, "shop", "shop-1"), None, board, bool, find_repo=lambda typed, folder: None
    )
    assert draft.warnings == ["A worker has planned idea.md too, as T2. Those tasks stay."]


def test_acceptance_criteria_end_the_body(read):
    (task,) = read(f'{SECOND}body = "Do it."\nacceptance = ["It runs", "It stops"]').tasks
    assert task.body == "Do it.\n\nAcceptance criteria:\n- It runs\n- It stops"


def test_the_person_is_shown_all_that_the_report_would_cut(read):
    files, title = [f"src/{number}.py" for number in range(20)], "Long " * 40 + "title"
    shown = for_approval(read(f'[[task]]\ntitle = "{title}"\nfiles = {files}\nno_change = true\nbody = "\\u001b[8m"'))
    assert all(text in shown for text in (title, *files, "no_change = true", "\\x1b[8m"))


@pytest.mark.parametrize("typed", ["docs/ideas.md", "idea", "My Plan.md", "docs/my idea", "docs/a very good idea.md"])
def test_a_mistyped_path_is_no_goal(typed):
    assert _may_be_a_path(typed)


@pytest.mark.parametrize(
    "typed",
    [
        "Add renewals",
        "Add a usage section to NOTES.md",
        "CI/CD needs a cache",
        "貸出を延長する",
        "Update README.md",
        "Write NOTES.md.",
    ],
)
def test_a_phrase_is_a_goal(typed, tmp_path, monkeypatch):
    (tmp_path / "README.md").touch()
    monkeypatch.chdir(tmp_path)
    assert not _may_be_a_path(typed)
