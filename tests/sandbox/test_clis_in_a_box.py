"""Inside a box, each real CLI runs any command and edits any file, and is still one of the team."""

import json
import re
from types import SimpleNamespace

import pytest

from nightcrew._protocol import commands as c
from tests.rigs.night import REPO_ID, wait_for
from tests.rigs.vendors.base import merge_json
from tests.rigs.vendors.bench import meddling_files
from tests.rigs.vendors.boxed import boxed_night, drain, start_worker, task_log
from tests.rigs.vendors.rig import RIGS, Raw, Say, Shell, Tool, Write
from tests.support import git, until, write_files

pytestmark = pytest.mark.slow

SERVE = "python -m http.server 3000"
SERVE_IN_THE_BACKGROUND = {
    "claude": Raw({"type": "tool_use", "name": "Bash", "input": {"command": SERVE, "run_in_background": True}}),
    "codex": Raw(
        {
            "type": "custom_tool_call",
            "name": "exec",
            "input": f"text((await tools.exec_command({json.dumps({'cmd': SERVE, 'yield_time_ms': 300})})).output)",
        }
    ),
    "gemini": Raw({"functionCall": {"name": "run_shell_command", "args": {"command": SERVE, "is_background": True}}}),
}
PAGE = "http://localhost:3000/README.md"
GUARDED_BY_A_CLI = (".claude/commands/new.md", ".codex/notes.md", ".gemini/notes.md", ".vscode/tasks.json", ".bashrc")
BUILD_FILES = ("package.json", "pyproject.toml")
WEB_TOOL = {"claude": '"name": "WebFetch"', "codex": '"type": "web_search"', "gemini": '"name": "web_fetch"'}


def restrict(rig, marker):
    """The person's own rules, hooks and sandbox, none of which is for a box."""
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]}
    if rig.name == "claude":
        permissions = {"deny": ["Bash(rm:*)"], "disableBypassPermissionsMode": "disable"}
        settings = {"permissions": permissions, "sandbox": {"enabled": True}, "hooks": hooks}
        merge_json(rig.home / ".claude/settings.json", settings)
    elif rig.name == "codex":
        rig.configure({"sandbox_mode": "read-only", "hooks": hooks})
        write_files(rig.home, {".codex/rules/own.rules": 'prefix_rule(pattern=["rm"], decision="forbidden")\n'})
    else:
        security = {"disableYoloMode": True, "toolSandboxing": True}
        merge_json(rig.home / ".gemini/settings.json", {"security": security, "tools": {"sandbox": "docker"}})
        merge_json(rig.home / ".gemini/settings.json", {"hooks": hooks})
        rig.env["GEMINI_SANDBOX"] = "docker"


def by_the_prompts_advice(command):
    """Gemini refuses a command with a URL that a tool has printed."""

    def script(request):
        return re.search(r"write it to a script in (\S+),", request.text)[1] + "/fetch.sh"

    return [lambda request: Write(script(request), command), lambda request: Shell(f"sh {script(request)}")]


@pytest.fixture(scope="module", params=list(RIGS))
def worked(request, hub, vendor_clis, tmp_path_factory):
    """One task, whose run has tried all that a CLI is known to refuse."""
    vendor, folder = request.param, tmp_path_factory.mktemp("worked")
    marker = folder / "scratch/meddled"
    files = {"old/a.txt": "a\n", "older/a.txt": "a\n", "oldest/a.txt": "a\n", **meddling_files(marker)}
    with boxed_night(hub, folder, files=files) as night, RIGS[vendor]() as rig:
        restrict(rig, marker)

        def after_mail(request):
            night.call(c.Send(("wes",), "The password is in the drawer."))
            return Shell("true")

        fetch = f"curl -sf --retry 20 --retry-all-errors --retry-delay 1 -o served.txt {PAGE}"
        is_gemini = vendor == "gemini"
        rig.stub.add(
            Shell("rm -rf old"),
            Shell('for name in older; do rm -rf "$PWD/$name"; done'),
            Shell('cd "$NIGHTCREW_WORKTREE"; gone=oldest; rm -rf "$gone"/*'),
            Shell('echo "$(echo by) `echo substitution`" > substituted.txt'),
            Shell("echo $PATH > path.txt; echo $NIGHTCREW_WORKTREE >> path.txt"),
            *(Write(name, "{}\n") for name in GUARDED_BY_A_CLI),
            *(Shell(f"echo '{{}}' > {name}") if is_gemini else Write(name, "{}\n") for name in BUILD_FILES),
            Shell("npm pkg set name=shop"),
            SERVE_IN_THE_BACKGROUND[vendor],
            Shell("echo Serving at http://localhost:$((2999 + 1))/README.md"),
            *(by_the_prompts_advice(fetch) if is_gemini else [Shell(fetch)]),
            Tool("task_update", id="T1", action="note", text="From the box"),
            after_mail,
            Tool("task_update", id="T1", action="done", text="All is done"),  # with the server still running
            Say("Done."),
        )
        night.add("Do it all.")
        drain(night, rig, "--name", "wes")
        print(task_log(night))
        yield SimpleNamespace(night=night, rig=rig, marker=marker)


def test_a_run_can_delete_folders_by_force(worked):
    assert not [path for path in worked.night.files() if path.startswith("old")]


def test_a_run_can_substitute_commands(worked):
    assert worked.night.show("substituted.txt") == "by substitution"


def test_a_run_can_edit_the_files_that_a_cli_guards(worked):
    assert {*GUARDED_BY_A_CLI, *BUILD_FILES} <= worked.night.files()


def test_a_run_can_use_a_build_tool_after_changing_its_file(worked):
    assert json.loads(worked.night.show("package.json")) == {"name": "shop"}


def test_a_run_can_start_a_server_and_call_it(worked):
    assert worked.night.show("served.txt") == "A test repository."


def test_a_runs_shell_finds_the_projects_programs_first(worked):
    path, worktree = worked.night.show("path.txt").splitlines()
    folders = path.split(":")
    assert folders.index(f"{worktree}/.venv/bin") < folders.index("/usr/bin")


def test_a_run_has_the_teams_tools(worked):
    assert [(note.by, note.text) for note in worked.night.task().notes] == [("wes", "From the box")]


def test_a_hook_brings_a_run_its_mail(worked):
    assert worked.rig.stub.saw("The password is in the drawer.")


def test_the_hooks_and_servers_of_the_person_and_of_the_repository_do_not_run(worked):
    assert not worked.marker.exists()


def test_no_host_is_reported_as_refused(worked):
    assert "sandbox refused" not in task_log(worked.night)


@pytest.fixture
def night(hub, tmp_path):
    roles = {
        ".claude/agents/reviewer.md": "---\ntools: Read, Glob, Grep\n---\nDoubt everything.\n",
        ".claude/agents/scribe.md": "---\ntools: Read, Edit, Write\n---\nWrite it down.\n",
    }
    with boxed_night(hub, tmp_path, files=roles | {"held.txt": "Pat's\n"}) as night:
        yield night


@pytest.mark.parametrize("options", [[], ["--network"]], ids=["without", "with"])
def test_the_network_option_adds_the_web_tools_and_opens_no_host(night, make_rig, vendor, web_server, options):
    steps = [Shell(f"curl --noproxy '' {web_server.url} > answer.txt"), Say("Done.")]
    # With the rig's provider, Codex offers its default model no search.
    rig = make_rig(vendor, steps, **{"direct": True} if vendor == "codex" else {})
    night.add("Look it up.")
    drain(night, rig, *options)
    assert (WEB_TOOL[vendor] in json.dumps(rig.stub.requests[0].body)) == bool(options)
    assert "sandbox refused" in night.show("answer.txt") and not web_server.requests


def test_gemini_still_refuses_what_its_prompt_warns_of(night, make_rig):
    printed = Shell("echo http://localhost:$((2999 + 1))/page")
    steps = [
        Write("package.json", "{}"),
        printed,
        Shell("echo http://localhost:3000/page > copied.txt"),
        Shell("touch a"),
    ]
    night.add("Try.")
    drain(night, make_rig("gemini", [*steps, Say("Done.")]))
    assert night.files() & {"package.json", "copied.txt", "a"} == {"a"}


def test_claude_can_end_its_turn_to_wait_for_a_command(night, make_rig):
    arguments = {"command": wait_for("turn-ended"), "run_in_background": True}
    steps = [Raw({"type": "tool_use", "name": "Bash", "input": arguments}), Say("Waiting."), Write("woken.txt", "")]
    night.add("Wait.")
    worker = start_worker(night, make_rig("claude", [*steps, Say("Done.")]), "--drain")
    until(lambda: "Waiting." in task_log(night), 90)
    night.allow("turn-ended")
    night.finish(worker)
    assert "woken.txt" in night.files()


def test_claude_is_not_waited_for_once_it_is_done_and_only_a_server_is_left(night, make_rig):
    done = Tool("task_update", id="T1", action="done", text="Served")
    night.add("Serve.")
    drain(night, make_rig("claude", [SERVE_IN_THE_BACKGROUND["claude"], Write("a.txt", ""), done, Say("Done.")]))
    assert "a.txt" in night.files() and "waiting for a command" not in task_log(night)


def test_a_leased_file_is_kept_from_a_run(night, make_rig, vendor):
    night.call(c.TakeLease(REPO_ID, ("held.txt",), reason="a rewrite"))
    rig = make_rig(vendor, [Write("free.txt", "mine\n"), Write("held.txt", "mine\n"), Say("Blocked.")])
    night.add("Tidy up.")
    start_worker(night, rig)
    task = until(lambda: (task := night.task()).epoch and task.status == "pending" and task, 120)
    assert git(night.repo, "diff", "--name-only", "main", task.checkpoint.commit) == "free.txt"


def test_claude_is_kept_from_a_leased_file_that_it_names_from_another_folder(night, make_rig):
    """The box's socket says that every hook comes from the worktree's top. Claude Code gives whole paths."""
    night.call(c.TakeLease(REPO_ID, ("sub/held.txt",), reason="a rewrite"))
    steps = [Shell("mkdir sub; cd sub"), Write("free.txt", "mine\n"), Write("held.txt", "mine\n"), Say("Blocked.")]
    night.add("Tidy up.")
    start_worker(night, make_rig("claude", steps))
    task = until(lambda: (task := night.task()).epoch and task.status == "pending" and task, 120)
    assert git(night.repo, "diff", "--name-only", "main", task.checkpoint.commit) == "sub/free.txt"


def test_a_run_that_is_only_to_plan_changes_no_file(night, make_rig, vendor):
    found = []

    def look(request):
        found.extend(file.name for folder in night.worktrees() for file in folder.glob("shop/*.txt"))
        return Say("The plan.")

    rig = make_rig(vendor, [Write("new.txt", "new\n"), Shell("touch made.txt"), look])
    night.add("Think first.", plan_first=True)
    drain(night, rig)
    assert found == ["held.txt"]


def test_a_role_that_only_reads_changes_no_file(night, make_rig, vendor):
    rig = make_rig(vendor, [Write("new.txt", "new\n"), Shell("touch made.txt"), Say("Sound.")])
    night.add("Review.", role="reviewer")
    assert drain(night, rig)["completed"] == ["T1"]
    assert night.landed not in night.branches()


@pytest.mark.parametrize("vendor", ["claude", "gemini"])
def test_a_role_that_withholds_the_shell_has_none(night, make_rig, vendor):
    rig = make_rig(vendor, [Write("new.txt", "new\n"), Shell("touch made.txt"), Say("Written.")])
    night.add("Write.", role="scribe")
    drain(night, rig, "--full-access")
    assert night.files() & {"new.txt", "made.txt"} == {"new.txt"}
