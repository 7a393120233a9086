"""`plan import --by`, with a real hub, real git and exec workers."""

import json
import shlex

import pytest

from nightcrew._protocol import commands as c, limits
from nightcrew._protocol.workers import planning, work
from tests.rigs.night import AGENT, REPO_ID, mark, wait_for
from tests.rigs.prompts import voice_in
from tests.rigs.vendors.boxed import boxed_night, drain
from tests.rigs.vendors.rig import RIGS, Say, Tool, Write
from tests.rigs.vendors.steps import claude_call
from tests.support import until, write_files

# Its Nth planning run is the script $SCRATCH/run-N, and leaves what it was given there. Other tasks run their body.
PLANNER = (
    f'[ "$NIGHTCREW_MODE" = plan ] || exec {AGENT}; cd "$SCRATCH"; echo >> runs; n=$(wc -l < runs); '
    'cat > task-$n; cp "$NIGHTCREW_PROMPT_FILE" prompt-$n; exec sh run-$n'
)
ONE = '[[task]]\nid = "api"\ntitle = "Write the API"\nbody = "echo api > a.txt; exit"\nfiles = ["a.txt"]\n'
TWO = f"""{ONE}acceptance = ["a.txt says api"]

[[task]]
id = "page"
title = "Write the page"
body = "cat a.txt > b.txt"
files = ["b.txt"]
after = ["api"]
"""
COLLIDING = f'{ONE}[[task]]\nid = "more"\ntitle = "Write more"\nfiles = ["*.txt"]\n'


def prints(text):
    return f"printf %s {shlex.quote(text)}"


def proposes(text):
    return f'{prints(text)} | nightcrew task propose "$NIGHTCREW_TASK" -; echo Proposed.'


def script(night, *runs):
    write_files(night.scratch, {f"run-{number}": run for number, run in enumerate(runs, 1)})


def prompt(night, number):
    return (night.scratch / f"prompt-{number}").read_text()


def request(night, **fields):
    night.call(planning.RequestPlan(REPO_ID, "idea.md", "Plan idea.md", "exec", document="Lend books.", **fields))


def cli(night, *args):
    done = night.box.run(*args, cwd=night.repo)
    assert done.returncode == 0, done.stderr
    return done.stdout


def waiting_plan(night, id="T1"):
    return until(lambda: (task := night.task(id)).holds and task, 90)


def test_a_document_is_planned_corrected_rejected_approved_and_worked(night):
    write_files(night.repo, {"idea.md": "We would like to lend books.\n"})
    script(night, prints(f'{ONE}after = ["nothing"]'), prints(f"Here:\n```toml\n{COLLIDING}```"), proposes(TWO))
    assert "nightcrew work --runtime exec" in cli(night, "plan", "import", "idea.md", "--by", "exec")
    night.start(command=PLANNER)

    first = waiting_plan(night)
    assert voice_in(prompt(night, 1), "We would like to lend books.") == "quoted"
    assert voice_in(prompt(night, 2), 'after = ["nothing"]') == "quoted"
    assert "api waits for 'nothing'" in prompt(night, 2)
    assert "a.txt: api, more" in first.plan

    night.call(work.RejectTask("T1", "Add a page."))
    second = waiting_plan(night)
    assert (voice_in(prompt(night, 3), "Add a page."), voice_in(prompt(night, 3), "Write more")) == ("owner", "quoted")
    assert len(night.call(c.ListTasks()).items) == 1

    assert "Added T2 to T3." in cli(night, "task", "approve", "T1", "--seen", second.holds[0].key)
    until(lambda: night.task("T3").status == "completed", 90)
    assert (night.show("b.txt"), night.landed_tasks()) == ("api", ["T2", "T3"])
    assert night.task("T2").body.endswith("Acceptance criteria:\n- a.txt says api")


@pytest.mark.slow
def test_a_goal_is_planned_once_and_its_plan_can_be_edited_and_imported_by_hand(night):
    script(night, prints(ONE))
    asking = ("plan", "import", "Add renewals to loans", "--by", "exec", "--base", "main")
    assert "taken as a goal" in cli(night, *asking)
    night.drain(command=PLANNER)
    assert voice_in(prompt(night, 1), "Add renewals to loans") == "owner"
    assert json.loads(cli(night, *asking, "--json"))["added"] == 0

    cli(night, "plan", "check", "T1", "--out", "plan.toml")
    file = night.repo / "plan.toml"
    file.write_text(file.read_text().replace("Write the API", "Write it my way"))
    cli(night, "plan", "import", "plan.toml")
    assert (night.task("T2").title, night.task("T2").base) == ("Write it my way", "main")
    assert night.box.refused("task", "approve", "T1")["code"] == "changed"


@pytest.mark.slow
@pytest.mark.parametrize("main", ["proposal.md", "tasks.md"])
def test_a_folder_stands_for_its_markdown(night, main):
    files = {main: "- [ ] Lend books\n", "specs/loans/spec.md": "Loans last a week.", ".cache/old.md": "Stale."}
    write_files(night.repo / "change", files)
    (night.repo / "change/link.md").symlink_to("../README.md")
    cli(night, "plan", "import", "change", "--by", "exec")
    given = night.call(planning.ReadPlanning("T1"))
    assert given.origin == ("change/tasks.md" if main == "tasks.md" else "change")  # as a plain import names it
    assert given.document == (
        f"=== change/{main} ===\n\n- [ ] Lend books\n\n=== change/specs/loans/spec.md ===\n\nLoans last a week.\n\n"
    )


@pytest.mark.slow
def test_plans_that_stay_wrong_fail_the_task_and_each_run_is_told_its_fault(make_night):
    night = make_night('[gates]\nsane = "! grep -q Vague"\n[on]\ntask_created = ["sane"]\n')
    wrong = {
        "no gate named 'e2e'": f'{ONE}gates = ["e2e"]',
        "The role wizard is not defined": f'{ONE}role = "wizard"',
        "plan:1: The gate sane": ONE.replace("Write the API", "Vague"),
        "plan:1: The title is": ONE.replace("Write the API", "x" * 1100),
        "handed in no plan": "",
    }
    script(night, *map(prints, wrong.values()), prints("Sorry."))
    request(night)
    assert night.drain(command=PLANNER)["failed"] == ["T1"] * 3
    for number, fault in enumerate(wrong, 2):
        assert fault in json.loads((night.scratch / f"task-{number}").read_text())["feedback"]
    assert night.task().status == "failed"


def test_a_long_printed_plan_loses_no_task(night):
    script(night, prints("".join(f'[[task]]\ntitle = "Task {number}"\n' for number in range(30))))
    request(night)
    night.drain(command=PLANNER)
    assert night.task().plan.startswith("Approving it adds 30 tasks.")


@pytest.mark.slow
def test_a_usage_limit_spends_no_attempt(night):
    script(night, "exit 75")
    request(night)
    night.start(command=PLANNER)
    task = until(lambda: (task := night.task()).reason and task, 60)
    assert (task.status, task.attempts) == ("pending", 0)


@pytest.mark.slow
def test_a_plan_outlives_its_killed_worker_and_hub(make_night, own_hub):
    own_hub.team = own_hub.env["NIGHTCREW_TEAM"] = "default"
    night = make_night(machine=own_hub)
    script(night, f"{proposes(COLLIDING)}; {mark('drafted')}; {wait_for('never')}", prints(TWO))
    request(night)
    worker = night.start(command=PLANNER)
    night.reached("drafted")
    worker.kill()
    until(lambda: night.task().status == "pending")
    night.drain(command=PLANNER)
    own_hub.kill("coordinator")
    night.call(work.ApproveTask("T1"))
    own_hub.kill("coordinator")
    assert [task.title for task in night.call(c.ListTasks("open")).items] == ["Write the API", "Write the page"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["docs/ideas.md", "--by", "exec"], "bad_plan"),
        (["Add", "renewals", "--by", "exec"], "bad_usage"),
        (["README.md", "--by", "cluade"], "bad_usage"),
        (["README.md", "--by", "exec", "--dry-run"], "bad_usage"),
        (["large.md", "--by", "exec"], "too_large"),
        ([".", "--by", "exec"], "too_large"),
        ([".git", "--by", "exec"], "no_tasks"),
    ],
)
def test_a_request_that_cannot_be_meant_adds_nothing(night, arguments, code):
    write_files(night.repo, {"large.md": "x" * (limits.BODY_BYTES_MAX + 1)})
    done = night.box.run("plan", "import", *arguments, "--json", cwd=night.repo)
    assert json.loads(done.stdout)["error"]["code"] == code
    assert night.call(c.ListTasks()).items == []


@pytest.mark.slow
def test_claude_reads_a_long_document_in_a_box_and_mends_its_plan(hub, vendor_clis, tmp_path):
    def read_the_last_part(request):
        first, last = request.text.partition(" parts, from ")[2].split(" beside it")[0].split(" to ")
        return claude_call("Read", file_path=first.replace("document-1.txt", last))

    def propose_what_it_read(request):
        assert "Call the API lend()." in request.text
        return Tool("task_update", id="T1", action="propose", text=ONE.replace("title", "titel"))

    def mend_it(request):
        assert "Did you mean `title`?" in request.text
        return Say(f"Mended.\n\n```toml\n{TWO}```")

    with boxed_night(hub, tmp_path) as night, RIGS["claude"]() as rig:
        write_files(night.repo, {"idea.md": "A library lends books to its members.\n" * 3000 + "Call the API lend()."})
        editing = Write("a.txt", "too soon")
        rig.stub.add(read_the_last_part, editing, propose_what_it_read, Say("Proposed."), mend_it)
        cli(night, "plan", "import", "idea.md", "--by", "claude")
        assert drain(night, rig)["failed"] == []
        assert "Critical path (2): api > page" in cli(night, "task", "show", "T1")
        cli(night, "task", "approve", "T1")
        assert (night.task("T3").after, night.branches()) == (["T2"], [])
