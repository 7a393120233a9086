"""The report on a plan: the files inferred for each task, collisions, waves and the critical path."""

import re

import pytest

from nightcrew._protocol import commands as c
from nightcrew._protocol.plans import Planned
from nightcrew_agents._plans.inference import TaskText, infer
from nightcrew_agents._plans.report import Report
from nightcrew_agents._plans.tree import Tree
from tests.support import CHECKOUT

TREE = ["src/cart.py", "src/a/util.py", "src/b/util.py", "docs/api.md", "README.md", "app/[id]/page.tsx", "Makefile"]


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("Round totals in src/cart.py.", ["src/cart.py"]),
        ("Round totals in `cart.py:40`", ["src/cart.py"]),
        ("Add src/tax.py, fee.py and tip.py", ["src/tax.py", "src/fee.py", "src/tip.py"]),
        ("Tidy util.py", ["**/util.py"]),
        ("Move the helpers under src/a/", ["src/a/**"]),
        ("Fix app/[id]/page.tsx and the Makefile", ["app/[id]/page.tsx", "Makefile"]),
        ("Fix src\\cart.py", ["src/cart.py"]),
        ("Change src/cart.py as described in docs/api.md", ["src/cart.py"]),
        ("Update docs/api.md, and do not touch README.md", ["docs/api.md"]),
        ("Serve GET /api/cart.json with Node.js and @scope/pkg, as https://example.com/a/b.html says", []),
        ("Have the linter ignore src/**/*.py", []),
        ("Handle read/write and/or v1.2", []),
        ("Edit ../other/a.py and /etc/hosts", []),
    ],
)
def test_files_are_inferred_from_the_text_and_the_tree(text, files):
    assert infer([TaskText(text, "plan.md")], Tree(TREE)) == [files]


def test_the_manuals_report_is_what_its_plan_gives_and_colliding_tasks_take_turns(folder):
    plan = """
- [x] T001 Set up
- [ ] T002 [P] Add `lend` to src/loans.ts
- [ ] T003 [P] Add `renew` to src/loans.ts
- [ ] T004 [P] Add the page in src/borrow.tsx
- [ ] T005 Run the tests
"""
    page = (CHECKOUT / "docs/reference/plans.md").read_text(encoding="utf-8")
    assert (
        folder.report(folder.write("tasks.md", plan)).text() == re.search(r"```\n(Tasks.*?)\n```", page, re.DOTALL)[1]
    )
    folder.imported("tasks.md")
    ada, bob, cy = map(folder.world.join, ("ada", "bob", "cy"))
    assert [who(c.ClaimTask()).id for who in (ada, bob)] == ["T1", "T3"]
    cy.refused("nothing_ready", c.ClaimTask())
    ada(c.CompleteTask("T1"))
    assert cy(c.ClaimTask()).id == "T2"


def test_only_tasks_with_no_order_between_them_collide():
    found = Report(
        [
            Planned("first", "Do", files=("a.py",)),
            Planned("group", "Do", after=("first",), container=True),
            Planned("last", "Do", after=("group",), files=("a.py", "web/x.ts")),
            Planned("wide", "Do", files=("web/**",)),
            Planned("narrow", "Do", files=("web/x.ts",)),
            Planned("held", "Do", files=("b.py",), hold="optional"),
            Planned("reads", "Do", no_change=True),
            Planned("vague", "Do"),
        ]
    ).findings()
    assert found["collisions"] == [{"tasks": ["last", "wide", "narrow"], "path": "web/x.ts"}]
    assert found["waves"] == [["first", "wide", "held", "reads", "vague"], ["narrow"], ["last"]]
    assert (found["critical_path"], found["no_known_files"], found["workers"]) == (["first", "last"], ["vague"], 4)
