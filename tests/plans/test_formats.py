"""Reading each plan format. A format's sample has the traps that real files of its kind have."""

import json
import re
import tomllib

import pytest
from msgspec.structs import asdict

from nightcrew._protocol import commands as c
from nightcrew._protocol.plans import Planned
from nightcrew._protocol.task_definition import Needs, TaskOptions, task_fields
from nightcrew_agents._plans.formats import registry
from nightcrew_agents._plans.formats.base import Format
from nightcrew_agents._plans.model import Item, Listing
from nightcrew_agents._plans.writing import as_toml
from tests.support import CHECKOUT

# Each sample's open tasks, as `PlanFolder.lines` gives them. A line with `!` is the start of a warning.
EXPECTED = {
    "checklist.md": """
        item-2 | group
        item-3 | in item-2 | api/wishlist.py
        item-4 | in item-2 | api/wishlist_remove.py
        item-5 | held
        item-6 | jobs/restock.py
        item-7 | web/Product.tsx
        item-9 | held""",
    "numbered.md": """
        1 | app/redis.py
        2 | after 1 | app/sessions.py
        3 | after 1 | docs/sessions.md
        4 | after 2 3 | app/main.py""",
    "phases.md": """
        item-1 | search/products.py
        item-2 | search/articles.py
        2.1 | after item-1 item-2 | search/query.py
        2.2 | after 2.1 | search/rank.py
        3 | after 2.2 | config/flags.toml""",
    "steps.md": """
        2 | billing/pdf.py
        3 | after 2 | billing/mail.py""",
    "spec-kit": """
        T003 | db/schema.sql
        T004 | after T003 | app/api/[...all]/route.ts
        T005 | after T003 | src/log.ts
        T006 | after T004 T005 | tests/loans.test.ts
        T007 | after T006 | src/loans.ts
        T008 | after T006 | src/loans.ts
        T009 | after T007 T008 T011 | src/pages/borrow.tsx
        T011 | after T007 T008 | src/stock.ts
        T012 | after T006 T007 T008 T011 | quickstart.md
        ! spec-kit/tasks.md:43: this is a placeholder
        ! spec-kit/tasks.md:36: T011 does not wait for T009""",
    "kiro": """
        1.11 | held
        2 | group
        2.1 | in 2 | src/next.ts
        2.2 | after 2.1 | held
        2.3 | in 2 | after 2.1 | src/send.ts
        3 | after 2.3 | no change
        4 | after 3 | src/settings.tsx
        4.1 | after 4 | held""",
    "kiro-waves": """
        1 | group
        1.1 | in 1 | src/boat.ts
        1.10 | in 1 | src/berth.ts
        2 | after 1.1 1.10 4 | no change
        3 | group
        3.1 | in 3 | after 2 | src/boats.tsx
        3.2 | after 3.1 | held
        4 | docs/marina.md""",
    "taskmaster": """
        master#2 | group | P1
        master#2.1 | in master#2 | till/print.py | P1
        master#2.2 | in master#2 | after master#2.1 | till/print.py | P1
        master#2.3 | in master#2 | after master#2.2 master#3.1 | till/print.py | P1
        master#3 | group | P3
        master#3.1 | in master#3 | till/cards.py | P3
        master#4 | group | held
        master#4.1 | in master#4 | held
        master#42 | group | after master#2 master#3
        master#42.1 | in master#42 | after master#2 master#3
        master#42.2 | in master#42 | after master#42.1
        kitchen#1
        kitchen#2 | after kitchen#1
        ! taskmaster/tasks.json (master), task 42: its 2 subtasks all have the id 42""",
    "beads": """
        bk-a1 | group
        bk-a1.1 | in bk-a1 | dock/lock.go | P0
        bk-a1.2 | in bk-a1 | after bk-a1.1
        bk-d4 | held
        bk-f6 | after bk-a1
        bk-g7 | held
        bk-i9 | held
        ! beads/issues.jsonl: left out 1 record of kinds that are not work: bk-h8""",
    "beads-backup": """
        bk-1
        bk-2 | after bk-1""",
    "claude": """
        2 | src/parse.py
        10 | after 2 | src/parse.py""",
    "own.toml": """
        api | api/menu.py | P1
        1.10 | after api | web/menu.tsx web/menu.css | P3""",
}


@pytest.mark.parametrize("sample", EXPECTED)
def test_a_sample_gives_its_tasks_edges_and_files(folder, sample):
    expected = [line.strip() for line in EXPECTED[sample].strip().split("\n")]
    lines = folder.lines(sample)
    assert [line[: len(e)] if line[0] == "!" else line for line, e in zip(lines, expected, strict=True)] == expected


@pytest.mark.parametrize("sample", EXPECTED)
def test_a_sample_and_its_toml_are_the_same_tasks_on_the_board(folder, sample):
    draft = folder.draft(sample)
    folder.write("out/plan.toml", as_toml(draft))
    assert folder.draft("out/plan.toml").tasks == draft.tasks
    assert folder.imported(sample) == {"added": len(draft.tasks)}
    assert {task.status for task in folder.tasks()} == {"pending"}
    assert folder.imported(sample) == folder.imported("out/plan.toml") == {"unchanged": len(draft.tasks)}


@pytest.mark.parametrize(
    ("sample", "format"),
    [
        *[("spec-kit/tasks.md", "spec-kit"), ("kiro/tasks.md", "Kiro"), ("numbered.md", "Markdown")],
        *[("taskmaster/tasks.json", "Task Master"), ("beads/issues.jsonl", "beads"), ("claude/2.json", "Claude Code")],
    ],
)
def test_the_format_is_told_without_the_files_name(folder, sample, format):
    name = folder.write("plan.txt", (folder.root / sample).read_text(encoding="utf-8"))
    assert {plan_file.listing.format for plan_file in folder.draft(name).plan_files} == {format}


def test_kiros_waves_may_be_bare_lists_of_numbers(folder):
    plan = '- [ ] 1. Oars\n- [ ] 2. Sails\n- [ ] 3. Hull\n```json\n{"waves": [[3], [1, 2]]}\n```\n'
    assert folder.lines(folder.write("tasks.md", plan)) == ["1 | after 3", "2 | after 3", "3"]


def test_a_task_master_file_from_before_tags_keeps_its_tasks_when_it_gains_them(folder):
    tasks = [{"id": 1, "title": "Open"}, {"id": "2", "title": "Close", "dependencies": ["1"]}]
    assert folder.imported(folder.write("tasks.json", json.dumps({"tasks": tasks}))) == {"added": 2}
    assert folder.imported(folder.write("tasks.json", json.dumps({"master": {"tasks": tasks}}))) == {"unchanged": 2}


def test_a_deferred_epics_time_holds_for_its_issues_and_for_what_it_blocks(folder):
    def issue(id, kind=None, **fields):
        edges = [{"depends_on_id": "e", "type": kind}] if kind else []
        return json.dumps({"id": id, "title": id, "issue_type": "task", "dependencies": edges} | fields) + "\n"

    rows = [issue("e", issue_type="epic", defer_until="2090-01-01T00:00:00Z"), issue("a", "parent-child")]
    rows += [issue("b", "parent-child", defer_until="2091-01-01T00:00:00Z"), issue("c", "blocks"), issue("d")]
    folder.imported(folder.write("issues.jsonl", "".join(rows)))
    assert [task.not_before_at and task.not_before_at.year for task in folder.tasks()] == [2090, 2090, 2091, 2090, None]


def test_toml_can_say_all_that_task_add_can(folder):
    plan = """
        [[task]]
        id = "a"
        title = "First"
        [[task]]
        id = "p"
        title = "Parent"
        [[task]]
        id = "b"
        title = "Second"
        body = "It's \\u001b '''odd'''\\n"
        after = "a"
        files = ["src/", "*.{md,txt}"]
        to = "@all"
        needs-runtime = "codex, gemini"
        needs_role = ["dev"]
        not_runtime_of = ["a"]
        priority = 0
        not_before = "2h"
        parent = "p"
        base = "next"
        hold = true
        gate = "e2e"
        plan_first = true
        no_change = true
        fixes_base = true
        role = "reviewer"
        model = "small"
        skill = "pdf"
        tests_first = true
        repo = "api-1c2d"
    """
    draft = folder.draft(folder.write("p.toml", plan))
    assert draft.tasks[2] == Planned(
        *("p.toml#b", "Second", "It's \x1b '''odd'''\n"),
        after=("p.toml#a",),
        files=("src/**", "*.{md,txt}"),
        to="@all",
        priority=0,
        base="next",
        needs=Needs(("codex", "gemini"), ("dev",), ("p.toml#a",)),
        start_in_ms=7_200_000,
        gates=("e2e",),
        parent="p.toml#p",
        hold="held in the plan",
        role="reviewer",
        model="small",
        skill="pdf",
        repo="api-1c2d",
        **dict.fromkeys(("plan_first", "no_change", "fixes_base", "tests_first"), True),
    )
    fields_set = {field for field, value in asdict(draft.tasks[2]).items() if value not in (None, False, (), "")}
    assert set(c.AddTask.__struct_fields__) - fields_set == {"typed_repos", "not_before", "priority"}
    assert folder.draft(folder.write("q.toml", as_toml(draft))).tasks == draft.tasks


def test_the_manuals_toml_imports(folder):
    page = (CHECKOUT / "docs/reference/plan-formats.md").read_text(encoding="utf-8")
    (plan,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert folder.imported(folder.write("p.toml", plan)) == {"added": len(tomllib.loads(plan)["task"])}


def test_a_new_format_needs_only_its_entry_in_the_registry(folder, monkeypatch):
    def read(plan):
        return [Listing("CSV", [Item(*line.split(","), plan.name) for line in plan.text.splitlines()])]

    csv = Format("a tasks.csv", lambda plan: plan.path.suffix == ".csv", read, usual_files=("tasks.csv",))
    monkeypatch.setattr(registry, "FORMATS", (csv, *registry.FORMATS))
    folder.write("sheet/tasks.csv", "a,Bake\nb,Brew\n")
    assert [task.key for task in folder.draft("sheet").tasks] == ["sheet/tasks.csv#a", "sheet/tasks.csv#b"]


@pytest.mark.parametrize("field", task_fields(TaskOptions), ids=lambda field: field.name)
def test_toml_reads_and_writes_each_option_of_a_task(folder, field):
    value = {bool: True, int: 3}.get(field.type, "x")
    draft = folder.draft(folder.write("p.toml", f'[[task]]\ntitle = "Do"\n{field.name} = {json.dumps(value)}\n'))
    assert getattr(draft.tasks[0], field.name) == value
    assert folder.draft(folder.write("q.toml", as_toml(draft))).tasks == draft.tasks
