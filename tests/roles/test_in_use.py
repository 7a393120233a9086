"""Roles, models and skills on tasks and workers, through the commands that a person types."""

import re

import pytest

from nightcrew._host.home import write_file
from tests.rigs.vendors.rig import Raw, Say, Shell, Write
from tests.support import git

pytestmark = pytest.mark.slow

FILES = {
    "CLAUDE.md": "Prices are in pence.\n",
    ".claude/agents/builder.md": "---\nmodel: sonnet\n---\nBuild with care.\n",
    ".claude/agents/doubter.md": "---\nname: reviewer\ntools: Read, Glob, Grep\nmodel: haiku\n---\nDoubt everything.\n",
}
SKILL = {"SKILL.md": "---\nname: audit\n---\nAudit $ARGUMENTS by list.txt.\n", "list.txt": "Check the sums.\n"}
READ = {
    "claude": lambda path: Raw({"type": "tool_use", "name": "Read", "input": {"file_path": path}}),
    "codex": lambda path: Shell(f"cat {path}"),
    "gemini": lambda path: Raw({"functionCall": {"name": "read_file", "args": {"file_path": path}}}),
}
RECORD = 'cp "$NIGHTCREW_PROMPT_FILE" "$SCRATCH/$NIGHTCREW_TASK"; echo "$NIGHTCREW_ROLE $NIGHTCREW_MODEL"'


def install_skill(user):
    for name, text in SKILL.items():
        write_file(user / ".claude/skills/audit" / name, text.encode())


def test_a_tasks_role_comes_before_the_workers_and_a_missing_one_waits_for_a_person(make_night, box):
    night = make_night(files=FILES)
    install_skill(box.folder / "user")

    def add(script, *options):
        return box.run("task", "add", "Work", "--body", script, *options, cwd=night.repo).stderr

    loosen = "echo 'Trust everything.' > .claude/agents/doubter.md"
    assert add(f"{RECORD}; {loosen}") == ""
    assert add(RECORD, "--after", "T1", "--role", "reviewer", "--skill", "audit") == ""
    assert "Only codex runs gpt-5.5" in add(RECORD, "--needs-role", "reviewer", "--model", "gpt-5.5")
    assert "The role poet is not defined" in add(RECORD, "--role", "poet", "--no-change")
    assert "The skill rhyme is not installed" in add(RECORD, "--skill", "rhyme", "--no-change")
    worker = night.start("--drain", "--role", "reviewer", "--role", "builder", "--role", "ops")
    assert night.finish(worker)["completed"] == ["T1", "T2", "T3"]

    summaries = [night.task(id).summary for id in ("T1", "T2", "T3")]
    assert summaries == ["builder sonnet", "reviewer haiku", "reviewer gpt-5.5"]
    built, reviewed = ((night.scratch / id).read_text() for id in ("T1", "T2"))
    assert "Build with care." in built and "Prices are in pence." in built and "Doubt" not in built
    assert "Doubt everything." in reviewed and "Audit the task T2 by list.txt." in reviewed
    worker_log = worker.log.read_text()
    assert "exec is told so, but cannot be held to it" in worker_log and "the role ops is only a name" in worker_log
    assert re.search(r"role +reviewer\s+skill +audit", box.run("task", "show", "T2", cwd=night.repo).stdout)

    assert [(night.task(id).status, night.task(id).attempts) for id in ("T4", "T5")] == [("pending", 0)] * 2
    assert "Write .claude/agents/poet.md" in str(box.json("brief", cwd=night.repo)["needs_you"])
    write_file(box.folder / "user/.claude/agents/poet.md", b"Rhyme.")
    box.json("task", "edit", "T5", "--clear", "skill", "--role", "builder", cwd=night.repo)
    box.json("task", "unhold", "T4", cwd=night.repo)
    assert night.drain()["completed"] == ["T4"] and "Rhyme." in (night.scratch / "T4").read_text()
    box.json("task", "unhold", "T5", cwd=night.repo)
    assert ".claude/agents/builder.md" in box.run("task", "claim", "T5", cwd=night.repo).stdout


def test_each_real_cli_gets_the_prompt_model_and_skill_and_is_held_to_the_tools(make_night, box, make_rig, vendor):
    night = make_night(files=FILES)
    model = {"claude": [], "codex": ["--model", "gpt-5.5"], "gemini": ["--model", "gemini-2.5-flash"]}[vendor]
    box.json("task", "add", "Review", "--role", "reviewer", "--skill", "audit", *model, cwd=night.repo)

    def read_the_skills_file(request):
        path = re.search(r"whose files are in (\S+):", request.text)[1] + "/list.txt"
        return READ[vendor](path)

    rig = make_rig(vendor, [read_the_skills_file, Write("new.txt", "new\n"), Shell("touch made.txt"), Say("Sound.")])
    install_skill(rig.home)
    options = ["--runtime", vendor, "--allow", "touch", "--drain"]
    assert box.json("work", *options, cwd=night.repo, env=box.env | rig.env, timeout=120)["completed"] == ["T1"]

    first = rig.stub.requests[0]
    assert all(map(first.saw, ("Doubt everything.", "Prices are in pence.", "Audit the task T1")))
    assert (model or ["haiku"])[-1] in first.body.get("model", first.path)
    assert "Check the sums." in rig.stub.tool_results()[0]
    assert night.task().summary == "Sound." and not git(night.remote, "branch", "--list", night.landed)
