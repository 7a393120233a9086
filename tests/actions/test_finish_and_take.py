"""Finishing a task in a checkout, and taking one from its worker."""

from pathlib import Path

import pytest

from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from tests.rigs.night import mark, wait_for
from tests.rigs.persons_checkout import checkout_state, commit, done, handoff
from tests.support import git, write_files

pytestmark = pytest.mark.slow

GATED = '[gates]\ntests = "! grep -r BUG --include=*.txt ."\n[on]\ntask_completed = ["tests"]\n'


def add_and_claim(night, *files):
    """Adds a task with these files, which the person claims. Gives its id."""
    id = night.add("true", files=files)
    night.call(c.ClaimTask(id))
    return id


def test_done_records_the_tasks_files_alone_and_a_worker_waits_until_they_land(night):
    add_and_claim(night, "src/**", "README.md")
    night.add("cat src/a.txt src/b.txt > both.txt", after=("T1",))
    commit(night.repo, "Mine", {"src/a.txt": "a\n", "unrelated.txt": "no\n"})
    write_files(night.repo, {"src/b.txt": "b\n", "src/.env": "KEY=1\n", "notes.txt": "no\n"})
    task, remarks = done(night, "T1", ask=lambda question: False)
    assert (task.status, task.touched, night.branches()) == ("completed", ["src/a.txt", "src/b.txt"], [])
    assert "task done T1 --land" in remarks and "src/.env" in remarks
    assert "builds on T1" in night.needs_you()["unlanded"]
    assert night.drain()["completed"] == []

    write_files(night.repo, {"src/b.txt": "later, and for something else\n"})
    before = checkout_state(night.repo)
    assert night.box.json("task", "done", "T1", "--land", cwd=night.repo)["commit"]
    assert night.drain()["completed"] == ["T2"]
    assert night.files() == {".nightcrew.toml", "README.md", "src/a.txt", "src/b.txt", "both.txt"}
    assert (night.show("both.txt"), night.needs_you(), checkout_state(night.repo)) == ("a\nb", {}, before)


def test_gates_judge_the_merged_result_and_not_the_checkout(make_night):
    night = make_night(GATED)
    add_and_claim(night, "a.txt")
    night.add("true", after=("T1",))
    write_files(night.repo, {"a.txt": "BUG\n", "other.txt": "BUG\n"})
    with pytest.raises(Refused, match=r"a\.txt:BUG"):
        done(night, "T1", land=True)
    assert (night.task().holder, night.branches()) == ("pat", [])
    write_files(night.repo, {"a.txt": "fine\n"})
    task, _ = done(night, "T1", ask=lambda question: "T2" in question)
    assert (task.status, task.summary, task.touched) == ("completed", "By hand", ["a.txt"])
    assert (night.landed_tasks(), night.branches(), night.worktrees()) == (["T1"], [night.landed], [])


def test_a_conflict_lands_nothing_and_work_that_was_pushed_by_hand_ends_the_wait(night):
    git(night.folder, "clone", "-q", "remote.git", "other")
    commit(night.folder / "other", "Theirs", {"README.md": "theirs\n"})
    git(night.folder / "other", "push", "-q")
    write_files(night.repo, {"README.md": "ours\n"})
    with pytest.raises(Refused, match=r"conflicts with .* in README\.md"):
        done(night, add_and_claim(night, "README.md"), land=True)
    night.add("true", after=("T1",))
    done(night, "T1")
    assert "unlanded" in night.needs_you()
    commit(night.folder / "other", "By hand", {"README.md": "ours\n"})
    git(night.folder / "other", "push", "-q")
    assert "already" in done(night, "T1", land=True)[1]
    assert (night.needs_you(), night.branches()) == ({}, [])


def test_a_running_task_is_taken_to_another_host_handed_back_and_finished_there(night, add_machine):
    laptop = add_machine(night.box)
    clone = night.folder / "laptop"
    git(night.folder, "clone", "-q", "remote.git", "laptop")
    night.add("echo first > first.txt")
    night.add(f"printf 'half\\033[2J\\n' > a.txt; {mark('edited')}; {wait_for('never')}", after=("T1",))
    worker = night.start()
    night.reached("edited")
    before = checkout_state(clone)
    taken = laptop.json("task", "take", "T2", cwd=clone)
    folder = Path(taken["worktree"])
    assert (taken["holder"], taken["epoch"], taken["attempts"], taken["holds"]) == ("pat", 2, 0, [])
    assert (git(folder, "status", "--porcelain"), checkout_state(clone)) == ("A  a.txt", before)
    worker.terminate()
    night.finish(worker)

    patch = laptop.run("task", "diff", "T2", cwd=clone).stdout
    assert "+half\\x1b[2J" in patch and "first.txt" not in patch
    landed = laptop.json("task", "diff", "T1", "--stat", cwd=clone)
    assert (landed["kind"], landed["files"], "first.txt | 1 +" in landed["stat"]) == ("landed", ["first.txt"], True)

    write_files(folder, {"a.txt": "whole\n"})
    assert handoff(night, "T2", folder)[1].files == ["a.txt"]
    again = Path(laptop.json("task", "take", "T2", "--into", "../again", cwd=clone)["worktree"])
    write_files(again, {"b.txt": "new\n"})
    assert done(night, "T2", again, land=True)[0].touched == ["a.txt", "b.txt"]
    assert (night.landed_tasks(), night.show("a.txt"), night.branches()) == (["T1", "T2"], "whole", [night.landed])


def test_done_is_refused_in_a_checkout_that_lacks_the_tasks_saved_work(night):
    clone = night.folder / "laptop"
    git(night.folder, "clone", "-q", "remote.git", "laptop")
    write_files(night.repo, {"README.md": "half\n"})
    handoff(night, "Half")
    night.call(c.ClaimTask("T1"))
    with pytest.raises(Refused) as refusal:
        done(night, "T1", clone)
    assert "task take T1" in refusal.value.hint
    folder = Path(night.box.json("task", "take", "T1", cwd=clone)["worktree"])
    with pytest.raises(Refused) as refusal:
        done(night, "T1", clone, land=True)
    assert (str(folder) in refusal.value.hint, night.task().status) == (True, "in_progress")
    git(folder, "reset", "-q", "--hard")
    task, _ = done(night, "T1", folder, land=True)
    assert (task.status, task.landed) == ("completed", None)


def test_done_goes_ahead_in_the_checkout_that_handed_the_work_off(night):
    write_files(night.repo, {"README.md": "half\n"})
    night.call(c.ClaimTask(handoff(night, night.add("true", files=("README.md",)))[0].id))
    write_files(night.repo, {"README.md": "whole\n"})
    assert (done(night, "T1", land=True)[0].status, night.show("README.md")) == ("completed", "whole")


@pytest.mark.parametrize("has_a_copy_without_gates", [False, True])
def test_a_taken_task_passes_the_gates_of_a_project_file_that_is_not_committed(make_night, has_a_copy_without_gates):
    night = make_night(GATED)
    git(night.repo, "rm", "-q", "--cached", ".nightcrew.toml")
    git(night.repo, "commit", "-qm", "Keep the project file to this machine")
    git(night.repo, "push", "-q", "origin", "main")
    night.add("true", files=("a.txt",))
    folder = Path(night.box.json("task", "take", "T1", cwd=night.repo)["worktree"])
    write_files(folder, {"a.txt": "BUG\n"})
    if has_a_copy_without_gates:
        without_gates = (night.repo / ".nightcrew.toml").read_text().partition("[gates]")[0]
        write_files(folder, {".nightcrew.toml": without_gates})
    refused = night.box.run("task", "done", "T1", "--land", cwd=folder)
    assert (refused.returncode, night.branches()) == (1, [])
    assert "a.txt:BUG" in refused.stderr
