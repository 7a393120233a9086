"""Tests that are written first travel with the work that makes them pass, and the landed branch is always green.

A test here is a script under tests/, and the gate runs them all.
"""

import subprocess

import pytest

from nightcrew._protocol import commands as c
from nightcrew._protocol.workers import work
from tests.dashboard.rig import Dashboard
from tests.rigs.night import AGENT, mark, wait_for
from tests.support import git, write_script

GATED = '[gates]\ntests = "sh check.sh"\n[on]\ntask_completed = ["tests"]\n'
FILES = {"check.sh": 'for t in tests/*.sh; do [ ! -e "$t" ] || sh -e "$t" || { echo "$t failed"; exit 1; }; done\n'}
REVIEWING = f'if [ "$NIGHTCREW_MODE" = review ]; then sh "$SCRATCH/review"; else {AGENT}; fi'


def writes_test(name, *needed):
    """A script that writes a test, which passes once those files exist."""
    return f"mkdir -p tests; echo 'ls {' '.join(needed)}' > tests/{name}.sh"


def assert_every_commit_is_green(night):
    folder = night.folder / "audit"
    git(night.folder, "clone", "-q", "--no-checkout", str(night.remote), "audit")
    for commit in git(night.remote, "rev-list", night.landed).split():
        git(folder, "checkout", "-q", "--detach", commit)
        assert subprocess.run(["sh", "check.sh"], cwd=folder, capture_output=True).returncode == 0, commit


def import_plan(night, plan, scripts):
    """Gives a workers' command that runs the script for each task's id."""
    (night.repo / "tasks.md").write_text(plan)
    night.publish()
    night.box.json("plan", "import", "tasks.md", cwd=night.repo)
    for id, script in scripts.items():
        write_script(night.scratch / id, script)
    return 'sh -e "$SCRATCH/$([ "$NIGHTCREW_MODE" = review ] && echo review || echo $NIGHTCREW_TASK)"'


def test_the_tests_land_with_the_work_that_makes_them_pass(make_night):
    night = make_night(GATED, files=FILES)
    night.add(writes_test("t_sum", "sum"), tests_first=True)
    night.add("test -e tests/t_sum.sh; touch sum", after=("T1",))
    assert night.drain()["completed"] == ["T1", "T2"]
    assert (night.landed_tasks(), night.task("T2").touched) == (["T2"], ["sum", "tests/t_sum.sh"])
    assert (night.task("T1").left_tests.landed_with, night.needs_you()) == ("T2", {})
    assert_every_commit_is_green(night)


STORY = """# Tasks: Holds

## Phase 1: User Story 1 - Place a hold (Priority: P1)

### Tests for User Story 1

- [ ] T001 [P] [US1] Test of the two models in tests/t_models.sh
- [ ] T002 [P] [US1] Test of the service in tests/t_service.sh
- [ ] T003 [P] [US1] Contract test in tests/t_api.sh

### Implementation for User Story 1

- [ ] T004 [P] [US1] Create the hold model in src/hold.py
- [ ] T005 [P] [US1] Create the shelf model in src/shelf.py
- [ ] T006 [US1] Implement the service in src/service.py
- [ ] T007 [US1] Implement the endpoint in src/api.py
- [ ] T008 [US1] Run the suite and confirm that it passes
"""


@pytest.mark.slow
def test_a_plan_runs_to_its_end_with_two_workers_and_reviews(make_night):
    night = make_night(f'{GATED}[review]\nby = "any"\n', files=FILES)
    scripts = {
        "T1": writes_test("t_models", "src/hold.py", "src/shelf.py"),
        "T2": writes_test("t_service", "src/service.py"),
        "T3": "mkdir -p tests; printf 'assert() { \"$@\"; }\\nassert ls src/api.py\\n' > tests/t_api.sh",
        "T8": "sh check.sh",
        "review": 'git status -suall > "$SCRATCH/seen-$NIGHTCREW_TASK"; nightcrew task approve $NIGHTCREW_TASK',
    }
    for id, name in {"T4": "hold", "T5": "shelf", "T6": "service", "T7": "api"}.items():
        scripts[id] = f"test $(ls tests | wc -l) = 3; mkdir -p src; echo 'x = 1' > src/{name}.py"
    command = import_plan(night, STORY, scripts)
    git(night.folder, "clone", "-q", "remote.git", "other")
    workers = [night.start("--drain", command=command, repo=repo) for repo in (night.repo, night.folder / "other")]
    assert [night.finish(worker)["failed"] for worker in workers] == [[], []]

    assert {task.status for task in night.call(c.ListTasks()).items} == {"completed"}
    assert sorted(night.landed_tasks()) == ["T4", "T5", "T6", "T7"]
    assert sorted(night.task("T7").landed.tests) == ["T1", "T2", "T3"]
    assert "tests/t_api.sh" in (night.scratch / "seen-T7").read_text()
    assert (night.task("T7").submitted.evidence.new_tests, night.needs_you()) == ("failed", {})
    assert_every_commit_is_green(night)
    brief = night.box.run("brief", cwd=night.repo).stdout
    assert "landed with T7" in brief

    git(night.remote, "update-ref", "refs/heads/main", night.landed)
    night.drain(command=command)  # It notices the merge.
    assert night.branches() == [night.landed]


@pytest.mark.slow
def test_the_last_task_that_could_make_them_pass_must_even_if_it_only_checks(make_night):
    night = make_night(f'{GATED}teammate_idle = ["tests"]\n', files=FILES)
    night.add(writes_test("t_sum", "sum", "rest"), tests_first=True)
    night.add("true", after=("T1",), tests_first=True, no_change=True)  # It sees that they fail.
    night.add("touch sum", after=("T2",))
    night.add('case "$TASK" in *"t_sum.sh fai"led*) touch rest; esac', after=("T3",), no_change=True)
    night.add("echo Sums >> README.md", after=("T4",), files=("README.md",))
    assert night.drain()["failed"] == ["T4"]
    assert (night.landed_tasks(), night.task("T1").left_tests.landed_with) == (["T3", "T4", "T5"], "T4")
    assert_every_commit_is_green(night)


@pytest.mark.slow
@pytest.mark.parametrize("review", ["", '[review]\nby = "any"\n'])
def test_of_last_tasks_that_run_at_once_the_later_lands_the_tests(make_night, review):
    night = make_night(GATED + review, files=FILES)
    write_script(night.scratch / "review", "nightcrew task approve $NIGHTCREW_TASK")
    night.add(writes_test("t_both", "a", "b"), tests_first=True)
    for own, other in ("ab", "ba"):
        night.add(f'echo >> "$SCRATCH/runs"; {mark(own)}; {wait_for(other)}; touch {own}', after=("T1",))
    workers = [night.start("--drain", command=REVIEWING) for _ in range(2)]
    assert [night.finish(worker)["failed"] for worker in workers] == [[], []]
    assert night.task("T1").left_tests.landed_with == night.landed_tasks()[-1]
    assert (night.scratch / "runs").read_text() == "\n\n"
    assert_every_commit_is_green(night)


@pytest.mark.slow
def test_edits_to_the_tests_travel_on_and_are_flagged_and_a_stub_is_replaced(make_night):
    night = make_night(f'{GATED}[review]\nhold = ["tests"]\n', files=FILES)
    night.add(f"{writes_test('t_sum', 'sum', 'hard')}; {writes_test('t_b', 'b')}; echo stub > sum", tests_first=True)
    night.add(f"echo real > sum; {writes_test('t_sum', 'sum')}", after=("T1",))
    night.add("grep real sum; touch b", after=("T2",))
    night.drain()
    assert "T2 changed tests that were written first: tests/t_sum.sh" in night.needs_you()["hold_flag"]
    night.call(work.ApproveTask("T3"))
    night.drain()
    assert (night.landed_tasks(), night.show("tests/t_sum.sh"), night.show("sum")) == (["T2", "T3"], "ls sum", "real")
    assert (night.task("T3").landed.changes.flag_kinds, night.needs_you()) == (("tests",), {})
    assert_every_commit_is_green(night)


@pytest.mark.slow
def test_tests_that_two_tasks_wrote_in_one_file_are_merged_by_the_next_run(make_night):
    night = make_night(GATED, files=FILES)
    night.add(writes_test("t_all", "a"), tests_first=True)
    night.add(writes_test("t_all", "b"), tests_first=True)
    resolve = "printf %s \"$TASK\" | grep 'Several tasks wrot[e]'; sed -i '/^[<=>]/d' tests/t_all.sh"
    night.add(f"{resolve}; touch a", after=("T1", "T2"))
    night.add("touch b", after=("T3",))
    assert night.drain()["failed"] == []
    assert sorted(night.show("tests/t_all.sh").splitlines()) == ["ls a", "ls b"]


@pytest.mark.slow
def test_tests_wait_again_when_the_task_that_landed_them_is_reopened(make_night):
    night = make_night(GATED, files=FILES)
    night.add(writes_test("t_sum", "sum"), tests_first=True)
    night.drain()
    assert "tests/t_sum.sh" in night.needs_you()["tests_waiting"]
    assert night.box.json("task", "diff", "T1", cwd=night.repo)["files"] == ["tests/t_sum.sh"]
    night.add(f'[ -e "$SCRATCH/again" ] || rm tests/t_sum.sh; {mark("again")}; touch sum', after=("T1",))
    night.drain()
    assert "T2 changed tests that were written first" in night.task("T2").landed.changes.flags[0]
    night.box.json("task", "reopen", "T2", "It deleted the test.", cwd=night.repo)
    git(night.folder, "clone", "-q", "--no-local", "--single-branch", "remote.git", "other")
    night.drain(repo=night.folder / "other")
    assert (night.show("tests/t_sum.sh"), night.needs_you()) == ("ls sum", {})


@pytest.mark.slow
def test_tests_whose_branch_went_with_the_merge_can_be_written_again(make_night):
    night = make_night(GATED, files=FILES)
    night.add(writes_test("t_sum", "sum"), tests_first=True)
    night.add("touch sum", after=("T1",))
    night.drain()
    git(night.remote, "update-ref", "refs/heads/main", night.landed)
    night.drain()  # It notices the merge.
    git(night.folder, "clone", "-q", "--no-local", "remote.git", "other")
    other = night.folder / "other"
    assert "task diff T2" in night.box.refused("task", "diff", "T1", cwd=other)["hint"]

    night.box.json("task", "reopen", "T2", "Not that way.", cwd=other)
    night.drain(repo=other)
    assert "nightcrew task reopen T1" in night.needs_you()["hold_manual"]
    night.box.json("task", "reopen", "T1", "Write them again.", cwd=other)
    night.call(c.UnholdTask("T2"))
    assert night.drain(repo=other)["completed"] == ["T1", "T2"]
    assert night.show("tests/t_sum.sh") == "ls sum"


@pytest.mark.slow
def test_the_dashboard_says_where_the_tests_are_and_shows_them(make_night, spawn):
    night = make_night(GATED, files=FILES)
    night.add(writes_test("t_sum", "sum"), tests_first=True)
    night.drain()
    night.add("touch sum", after=("T1",))
    dashboard = Dashboard(night.box, spawn, cwd=night.repo)
    page = dashboard.get("task?id=T1").text
    assert night.task("T1").left_tests.branch in page
    assert 'href="diff?id=T1"' in page
    assert "t_sum.sh" in dashboard.get("changes?id=T1").text
    assert "the tests of T1, which it must make pass" in dashboard.get("task?id=T2").text


@pytest.mark.slow
def test_a_wrong_mark_is_harmless_and_doing_nothing_still_fails(make_night):
    night = make_night(GATED, files={**FILES, "tests/t_old.sh": "! ls bug\n"})
    night.call(c.SetSetting("max_attempts", "1"))
    night.add("touch fine", tests_first=True)
    night.add("touch bug", tests_first=True)
    night.add("touch later", after=("T2",))
    night.add(writes_test("t_sum", "sum"), tests_first=True)
    night.add("true", after=("T4",))
    assert night.drain()["failed"] == ["T2", "T5"]
    assert (night.landed_tasks(), night.task("T5").reason) == (["T1"], "The run changed nothing.")
    assert [name for name in night.branches() if "/tests/" in name] == [night.task("T4").left_tests.branch]


@pytest.mark.slow
def test_the_brief_says_how_to_go_on_when_the_tests_came_with_the_work(make_night):
    night = make_night(GATED, files=FILES)
    night.call(c.SetSetting("max_attempts", "1"))
    night.add(f"{writes_test('t_sum', 'sum')}; touch sum", tests_first=True)
    night.add("touch sum", after=("T1",))
    assert night.drain()["failed"] == ["T2"]
    (concern,) = night.call(c.ListConcerns()).items
    assert concern.hint.endswith("task edit T2 --no-change, and then task retry T2")
    night.call(c.EditTask("T2", no_change=True))
    night.call(c.RetryTask("T2"))
    assert night.drain()["completed"] == ["T2"]


@pytest.mark.slow
def test_a_worker_that_is_killed_loses_neither_the_tests_nor_its_own_work(make_night):
    night = make_night(GATED, files=FILES)
    night.add(writes_test("t_sum", "a", "b"), tests_first=True)
    night.add(f"if [ -e a ]; then touch b; else touch a; {mark('half')}; {wait_for('never')}; fi", after=("T1",))
    worker = night.start()
    night.reached("half")
    worker.kill()
    worker.wait()
    night.drain()
    assert (night.landed_tasks(), night.task("T2").touched) == (["T2"], ["a", "b", "tests/t_sum.sh"])


@pytest.mark.slow
def test_tests_with_a_secret_are_not_pushed(make_night):
    night = make_night(GATED, files=FILES)
    night.add('mkdir -p tests; echo "ls sum # $SHOP_API_TOKEN" > tests/t_sum.sh', tests_first=True)
    night.drain(env={"SHOP_API_TOKEN": "dummy-0f3c9a71b2d84e65"})
    assert (list(night.needs_you()), night.branches()) == (["hold_secret"], [])


@pytest.mark.slow
def test_a_person_who_takes_a_task_finds_the_tests_and_the_brief_says_that_they_still_wait(make_night):
    night = make_night(GATED, files=FILES)
    night.add(writes_test("t_sum", "sum"), tests_first=True)
    night.drain()
    night.add("", after=("T1",))
    folder = night.folder / "taken"
    night.box.run("task", "take", "T2", "--into", str(folder), cwd=night.repo)
    assert (folder / "tests/t_sum.sh").exists()
    (folder / "sum").touch()
    night.box.json("task", "done", "T2", "--land", cwd=folder)
    assert "tests_waiting" in night.needs_you()
    night.add("true", after=("T1",), no_change=True)
    night.drain()
    assert (night.landed_tasks(), night.show("tests/t_sum.sh"), night.needs_you()) == (["T2", "T3"], "ls sum", {})
