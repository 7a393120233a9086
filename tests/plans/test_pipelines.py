"""Expanding a pipeline into tasks. `test_pipeline_runs.py` has workers carry them out."""

import re

import pytest

from nightcrew._host.project import find_project
from nightcrew._protocol import commands as c, plans
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import work as w
from nightcrew_agents._plans.pipelines import catalog
from nightcrew_agents._plans.pipelines.definition import read_pipeline
from nightcrew_agents._plans.pipelines.expansion import Expansion
from nightcrew_agents._plans.pipelines.parameters import values_for
from tests.core.world import World
from tests.rigs.plans import finish, imported
from tests.support import CHECKOUT, make_repo

FILES = [f"src/m{n:02}.py" for n in range(12)] + ["src/[id]/{a,b}.ts", "SPEC.md"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A Project that tracks FILES and has one gate."""
    config = 'team = "shop"\nrepo = "shop-7f3a"\n[gates]\ntests = "true"\n'
    files = dict.fromkeys(FILES, "") | {".nightcrew.toml": config}
    return find_project(make_repo(tmp_path_factory.mktemp("pipelines") / "shop", files=files))


@pytest.fixture
def expand(project, tmp_path):
    """`expand(a shipped pipeline's name or a pipeline's text, *settings)` gives the planned tasks."""

    def expanded(name_or_text, *settings, start=None):
        (tmp_path / "p.toml").write_text(name_or_text)
        pipeline = read_pipeline(catalog.files_by_name(project).get(name_or_text, tmp_path / "p.toml"))
        return Expansion(pipeline, values_for(pipeline, settings), project, "").planned(start)

    return expanded


SHIPPED = {
    "scan-plan-execute-monitor": (["goal=Add VAT"], "scan plan execute.start execute.1 execute.2 execute.3 monitor"),
    "spec-drift": (["spec=SPEC.md", "group=7"], "compare.1 compare.2 report"),
    "consistency": (["parts=2"], "rules commits check.start check.1 check.2 report"),
    "cross-vendor-review": (["task=Add VAT", "author=codex", "files=src/"], "build review revise"),
    "competing-hypotheses": (
        ["problem=It hangs", "count=2"],
        "propose test.1 test.2 challenge.start challenge.1 challenge.2 verdict",
    ),
}


@pytest.mark.parametrize("name", catalog.files_by_name(None))
def test_a_shipped_pipeline_can_be_finished_by_two_vendors(expand, name):
    settings, keys = SHIPPED[name]
    tasks = expand(name, *settings)
    world = World()
    assert [task.key for task in tasks] == keys.split()
    assert not any("{{" in task.title + task.body for task in tasks)
    imported(world.person, *tasks)
    codex, gemini = (world.join(runtime=runtime) for runtime in ("codex", "gemini"))
    for number, task in enumerate(tasks, 1):
        if task.approval:
            codex.refused("nothing_ready", c.ClaimTask())
            world.person(w.ApproveTask(f"T{number}"))
        elif task.needs.not_runtime_of:
            codex.refused("nothing_ready", c.ClaimTask())
            finish(gemini, f"T{number}")
        elif not task.container:
            finish(codex, f"T{number}")
    assert not world.person(c.ListTasks("open")).items


def test_the_manuals_example(expand):
    page = (CHECKOUT / "docs/reference/pipelines.md").read_text(encoding="utf-8")
    one, two, review, approval, enforce = expand(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1], "folder=src")
    assert (one.files, two.files) == (tuple(FILES[:6]), tuple(FILES[6:12]))
    assert (two.title, two.gates, two.needs.runtimes) == ("Add type hints to group 2 of 2", ("tests",), ("codex",))
    assert review.after == review.needs.not_runtime_of == (one.key, two.key)
    assert (approval.approval, approval.after, enforce.after) == (True, (review.key,), (approval.key,))


def test_a_fan_out_leases_odd_names_literally_and_its_ranges_leave_no_gap(expand):
    first, second = expand('[[stage]]\nid = "a"\neach = "src/**/*.{ts,py}"\nexclude = "src/m0*"\ngroup = 2')
    assert (first.files, second.files) == (("src/[id]/\\{a,b\\}.ts",), ("src/m10.py", "src/m11.py"))
    assert "those that sort before src/m10.py." in first.body and "are src/m10.py or sort after it." in second.body


def test_a_value_is_text_and_is_put_in_once(expand):
    text = '[parameters]\nx = ""\ny = "no"\n[[stage]]\nid = "a"\nbody = "{{x}} {{!x}}"\nbase = "{{ y }}"'
    (task,) = expand(text, 'x={{y}}" $(id)\nto = "ada', "y=")
    assert (task.body, task.base, task.to) == ('{{y}}" $(id)\nto = "ada {{x}}', None, None)


def test_a_delayed_run_waits_for_its_time(expand):
    world = World()
    start = plans.Planned("start.run", "Start", container=True, start_in_ms=7_200_000)
    imported(world.person, *expand("consistency", start=start))
    world.advance("119m")
    assert not world.person(c.ListTasks("ready")).items
    world.advance("1m")
    assert [task.source for task in world.person(c.ListTasks("ready")).items] == ["rules", "commits"]


@pytest.mark.parametrize(
    ("stage", "settings", "words"),
    [
        ('after = ["b"]', [], "stage 'a': `after` names 'b', which is no earlier stage"),
        ('[[stage]]\nid = "a"', [], "stage 2: An earlier stage has the id 'a'"),
        ('each = "*.rs"', [], "stage 'a': No tracked file"),
        ('each = "../*"', [], "not a pattern within the repository"),
        ('each = "**"\ncopies = 2', [], "both `each` and `copies`"),
        ('title = "{{goal}}"', [], "stage 'a', `title`: {{goal}} is no parameter"),
        ('gates = ["e2e"]', [], "e2e"),
        ("aproval = true", [], "'aproval' is not a key"),
        ("other_vendor = true", [], "no work comes before it"),
        ('copies = "{{count}}"', ["count=0"], "copies"),
        ("", ["count=many"], "count cannot be 'many'"),
        ("", ["cont=1"], "no parameter 'cont'"),
        ("", ["spec="], "needs a value for spec"),
        ("", ["spec=nothing.md"], "git tracks no such file"),
    ],
)
def test_a_fault_is_named(expand, stage, settings, words):
    text = f'[parameters]\ncount = 1\nspec = {{ tracked = true }}\n[[stage]]\nid = "a"\n{stage}'
    if not any(setting.startswith("spec=") for setting in settings):
        settings = [*settings, "spec=SPEC.md"]
    with pytest.raises(Refused, match=re.escape(words)):
        expand(text, *settings)
