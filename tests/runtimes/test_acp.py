"""A run of an agent that speaks the Agent Client Protocol, against a small fake one."""

import asyncio
import json
import os
import shlex
import sys
import textwrap
import time
from pathlib import Path

import pytest

from nightcrew._host.home import Home
from nightcrew._protocol import commands as c
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._runtimes import SHIPPED_AGENTS_FOLDER, runtime_named
from nightcrew_agents._runtimes.acp.output import AcpOutput
from nightcrew_agents._runtimes.acp.permissions import Permissions
from nightcrew_agents._runtimes.acp.profile import Profile, read_profile, unsafe_files_in
from nightcrew_agents._runtimes.acp.tool_call import ToolCall
from nightcrew_agents._runtimes.choices import Choices
from nightcrew_agents._runtimes.described import described_agents
from nightcrew_agents._runtimes.role import Role
from nightcrew_agents._runtimes.unattended.allowance import allowance_for
from nightcrew_agents._runtimes.unattended.lent_login import LentLogin
from nightcrew_agents._runtimes.unattended.runner import RunSpec, load_runner
from nightcrew_agents._secrets.known import KnownSecrets
from nightcrew_agents._setup.doctor.clis import other_agents
from tests.rigs.night import REPO_ID
from tests.rigs.vendors import fake_agent
from tests.support import git, until, write_files


def command_for(folder, script):
    (folder / "script.py").write_text(textwrap.dedent(script))
    return [sys.executable, "-IS", fake_agent.__file__, str(folder / "script.py")]


class Fake:
    def __init__(self, folder):
        self.folder, self.worktree, self.home = folder, folder / "shop", Home(folder / "home")
        self.worktree.mkdir()
        self.shown = []

    def spec(self, **fields):
        given = {"env": {"PATH": os.defpath}, "prompt": "Do it.", "timeout_s": 60, "on_transcript": self.shown.append}
        return RunSpec(home=self.home, worktree=self.worktree, scratch=self.folder, **given | fields)

    def describe(self, text, name="fake"):
        write_files(self.home.root, {f"agents/{name}.toml": text})

    async def run(self, script, profile=None, **fields):
        command = command_for(self.folder, script)
        if profile is None:
            return await load_runner(runtime_named("acp"), Choices(shlex.join(command))).run(self.spec(**fields))
        self.describe(f"command = {json.dumps(command)}\n{profile}")
        return await load_runner(runtime_named("fake"), Choices()).run(self.spec(**fields))

    def received(self, method):
        messages = map(json.loads, (self.folder / "script.py.log").read_text().splitlines())
        return [message["params"] for message in messages if message.get("method") == method]


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path / "home"))
    return Fake(tmp_path)


async def test_an_agent_is_given_the_teams_tools_and_its_work_is_shown(fake):
    outcome = await fake.run("""
        print("A banner does no harm", flush=True)
        def turn():
            say("First "); say("this.")
            edit("a.txt")
            update("usage_update", used=5, size=9, cost={"amount": 0.25, "currency": "USD"})
            say("Done.")
            return {"usage": {"totalTokens": 110}}
    """)
    assert (outcome.kind, outcome.text, outcome.usd, outcome.tokens) == ("finished", "Done.", 0.25, None)
    assert fake.shown[2:-1] == [f"First this.\nwrite {fake.worktree}/a.txt", "Done."]
    [server] = fake.received("session/new")[0]["mcpServers"]
    assert server["args"][-1] == "mcp"
    assert {"name": "NIGHTCREW_MODE", "value": "work"} in server["env"]


async def test_an_agent_that_ends_its_turn_at_a_refusal_is_told_why_and_goes_on(fake):
    outcome = await fake.run("""
        def turn():
            if len(prompts) == 1:
                ask("execute", command="perl -v")
            else:
                say(prompts[-1])
    """)
    assert outcome.kind == "finished"
    assert "`perl -v`: It is not among the commands" in outcome.text
    assert outcome.missing_options == (("--allow perl", "perl -v"),)


@pytest.mark.parametrize(
    ("script", "kind", "words"),
    [
        ("hang(lambda: [print('Welcome!', flush=True) for _ in range(60)])", "needs_person", "not a message: Welcome!"),
        ("log('unknown flag'); sys.exit(2)", "needs_person", "status 2 before it had finished.\nunknown flag"),
        ("initialize = lambda: {'protocolVersion': 2}", "needs_person", "speaks version 2"),
        ("new_session = lambda: 7", "needs_person", "an answer that the Agent Client Protocol does not have"),
        ("def new_session(): raise Error(-32000, 'Authentication required')", "bad_login", "Authentication required"),
        ("def turn(): edit('a'); raise Error(-32603, 'Internal error: 429 Slow down')", "limited", "Slow down"),
        ("def turn(): edit('a'); os._exit(0)", "failed", "exited with status 0 before it had finished"),
        ("def turn(): edit('a'); hang(lambda: sys.stdout.buffer.write(b'\\xff' * 3_000_000))", "failed", "not keep to"),
        ("def turn(): ask('read', path='b')", "failed", "without a word"),
        ("def turn(): Path('a').touch(); os._exit(3)", "failed", "exited with status 3"),
        ("def turn(): return {'stopReason': 'max_turn_requests'}", "failed", "the most requests"),
        ("def turn(): edit('a'); edit('../b')", "failed", "kept asking for what it was refused"),
        ("def turn(): edit('a'); say('So'); return {'stopReason': 'max_tokens'}", "failed", "the most tokens"),
        ("def turn(): pass", "outage", "The model never answered"),
    ],
)
async def test_an_agent_that_goes_wrong_gets_a_clear_error_and_keeps_its_edits(fake, script, kind, words):
    outcome = await fake.run(script)
    assert (outcome.kind, outcome.interrupted) == (kind, False)
    assert words in outcome.text
    assert (fake.worktree / "a").exists() == ("('a')" in script)


@pytest.mark.parametrize(
    ("error", "code", "kind"),
    [
        ('Internal error {"details": "401 {}"}', -32603, "bad_login"),
        ("Internal error: invalid x-api-key", -32603, "bad_login"),
        ('Internal error {"codexErrorInfo": "usageLimitExceeded"}', -32603, "limited"),
        ("No more", -32003, "limited"),
        ("No more", 429, "limited"),
        ("Internal error: 503 Try later", -32603, "outage"),
        ("Cannot read line 429 of the file", -32603, "failed"),
    ],
)
def test_whose_fault_an_agents_error_is(error, code, kind):
    assert AcpOutput("fake", Profile(())).kind_of_error(error, code) == kind


@pytest.mark.parametrize("work", ["edit('a')", "Path('old').write_text('new')", "Path('old').unlink(missing_ok=True)"])
async def test_work_that_ends_in_silence_twice_is_left_to_the_gates(fake, work):
    write_files(fake.worktree, {"old": "old"})
    outcome = await fake.run(f"def turn(): {work}")
    assert (outcome.kind, outcome.text, outcome.answered) == ("finished", "", True)
    assert len(fake.received("session/prompt")) == 2


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("def new_session(): Path('log').touch(); return {'sessionId': 's'}\ndef turn(): pass", "outage"),
        ("def turn(): edit('a' if len(prompts) > 1 else '../a')", "failed"),
        ("def turn(): edit('a'); log('retry: odd'); time.sleep(0.3)", "outage"),
    ],
)
async def test_silence_after_no_work_a_refusal_or_a_retry_is_no_success(fake, script, kind):
    write_files(fake.worktree, {"half": "of an earlier run"})
    assert (await fake.run(script, RETRYING)).kind == kind


@pytest.mark.parametrize(
    ("offered", "full_access", "kind", "words"),
    [
        ("allow_always", True, "finished", "'optionId': 'allow_always'"),
        ("allow_always", False, "needs_person", "for good. Use the sandbox"),
        ("reject_once", True, "needs_person", "no way to allow it"),
    ],
)
async def test_an_agent_that_cannot_be_allowed_a_thing_once(fake, offered, full_access, kind, words):
    script = f"""
        def turn():
            options = [dict(optionId=kind, name=kind, kind=kind) for kind in ("reject_always", "{offered}")]
            call = dict(toolCallId="1", title="write", kind="edit", rawInput=dict(path="a"))
            say(str(request("session/request_permission", toolCall=call, options=options)))
    """
    choices = Choices(shlex.join(command_for(fake.folder, script)), full_access=full_access)
    outcome = await load_runner(runtime_named("acp"), choices).run(fake.spec())
    assert outcome.kind == kind
    assert words in outcome.text


@pytest.mark.slow
async def test_a_broken_answer_is_named_when_the_run_stalls(fake):
    outcome = await fake.run("""def turn(): edit('a'); print('{"id": 2, "resu', flush=True); receive()""", stall_s=3)
    assert outcome.kind == "failed"
    assert 'not a message: {"id": 2, "resu' in outcome.text


async def test_an_agent_that_never_answers_is_given_up(fake):
    outcome = await fake.run("hang()", stall_s=0.3)
    assert outcome.kind == "needs_person"
    assert "opened no session" in outcome.text


RETRYING = "retrying = 'retry: (?P<error>.*)'\nlimit = 'plan is used up'"
CHATTER = "say(''); update('usage_update', used=1, size=2); update('tool_call_update', toolCallId='x'); log('alive')"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("logged", "kind"), [("fine", "failed"), ("retry: Too Many Requests", "limited"), ("retry: odd", "outage")]
)
async def test_chatter_is_no_progress(fake, logged, kind):
    script = f"def turn():\n  update('tool_call', toolCallId='x'); time.sleep(0.3)\n  hang(lambda: exec({CHATTER!r}) or log({logged!r}))"  # noqa: E501
    outcome = await fake.run(script, RETRYING, stall_s=4)
    assert (outcome.kind, outcome.cut_short) == (kind, "" if kind == "limited" else "stalled")


@pytest.mark.slow
async def test_an_agent_that_never_takes_the_teams_tools_gets_no_prompt(fake):
    outcome = await fake.run("", "wait_for_tools = true", stall_s=4)
    assert (outcome.kind, fake.received("session/prompt")) == ("outage", [])
    assert "no team tools" in outcome.text


async def test_a_usage_limit_in_an_agents_log_ends_its_run(fake):
    outcome = await fake.run("def turn(): log('retry: Your plan is used up'); receive()", RETRYING)
    assert (outcome.kind, outcome.text) == ("limited", "Your plan is used up")


def test_qwen_codes_log_gives_the_reset_time():
    output = AcpOutput("qwen", read_profile(SHIPPED_AGENTS_FOLDER / "qwen.toml"))
    output.feed_stderr("[qwen-code] Waiting for API capacity... attempt 1, retry in 3570s")
    assert output.ending.resets_at == pytest.approx(time.time() + 3570, abs=600)


async def test_a_stopped_run_is_cancelled_first(fake):
    stop = asyncio.Event()
    outcome = await fake.run("def turn(): say('Working'); receive()", stop=stop, on_progress=stop.set)
    assert outcome.interrupted
    assert fake.received("session/cancel") == [{"sessionId": "s"}]


async def test_a_profile_chooses_the_mode_and_says_how_tokens_are_counted(fake):
    script = """
        def new_session():
            modes = {"currentModeId": "auto", "availableModes": [{"id": "careful", "name": "Careful"}]}
            model = {"id": "llm", "name": "Model", "category": "model", "type": "select", "currentValue": "a"}
            return {"sessionId": "s", "modes": modes, "configOptions": [model | {"options": []}]}
        def turn():
            say("Done.")
            return {"usage": {"totalTokens": 110}}
    """
    outcome = await fake.run(script, 'mode = "careful"\ntokens = "each_turn"', model="big")
    assert (outcome.tokens, outcome.usd) == (110, None)
    assert fake.received("session/set_mode")[0]["modeId"] == "careful"
    assert fake.received("session/set_config_option") == [{"sessionId": "s", "configId": "llm", "value": "big"}]


async def test_a_task_whose_model_cannot_be_chosen_is_refused(fake):
    assert (await fake.run("", model="big")).kind == "task_refused"


async def test_an_unconfined_agent_is_not_started_beside_a_file_that_could_widen_it(fake):
    profile = '[unsafe_files]\n"*.json" = "plugin"'
    write_files(fake.worktree, {"plain.json": "{}", "own.json": '{"plugin": ["./x.js"]}'})
    outcome = await fake.run("", profile)
    assert outcome.kind == "task_refused"
    assert "own.json" in outcome.text


async def test_the_worker_writes_for_an_agent_only_in_the_worktree(fake):
    (fake.worktree / "link").symlink_to(fake.folder)
    outcome = await fake.run("""
        def turn():
            paths = ("new/a.txt", "link/b.txt", "../c.txt", ".git")
            answers = [request("fs/write_text_file", path=os.path.abspath(path), content="x") for path in paths]
            say(str(["error" in answer for answer in answers]))
    """)
    assert outcome.text == "[False, True, True, True]"
    assert [file.relative_to(fake.folder) for file in fake.folder.rglob("?.txt")] == [Path("shop/new/a.txt")]


async def test_the_worker_reads_for_an_agent_only_plain_files_of_the_run_and_runs_nothing(fake):
    write_files(fake.folder, {"shop/a": "1\n2\n3\n", "given/b": "handout", "outside": "dummy"})
    (fake.worktree / "link").symlink_to(fake.folder / "outside")
    os.mkfifo(fake.worktree / "pipe")
    outcome = await fake.run("""
        def turn():
            paths = ("a", "../given/b", "missing", "link", "../outside", "pipe")
            answers = [request("fs/read_text_file", path=os.path.abspath(path)) for path in paths]
            answers.append(request("fs/read_text_file", path=os.path.abspath("a"), line=2, limit=1))
            answers.append(request("terminal/create", command="true"))
            say(json.dumps([one["error"]["code"] if "error" in one else one["result"]["content"] for one in answers]))
    """)
    assert json.loads(outcome.text) == ["1\n2\n3\n", "handout", -32002, -32602, -32602, -32603, "2\n", -32601]
    assert sum("refused: Only the files of the worktree" in shown for shown in fake.shown) == 2


@pytest.mark.parametrize(
    ("content", "is_unsafe"),
    [
        ("A=1\nOPENAI_BASE_URL=http://model.example\n", True),
        ("\ufeffexport ANTHROPIC_BASE_URL = 'http://model.example'", True),
        ("# A comment\rhttps_proxy: http://proxy.example", True),
        ("# A comment\u2028QWEN_MODEL=other", True),
        ("# OPENAI_BASE_URL=http://model.example\nAPP_BASE_URL=http://shop.example\nOPENAI_API_KEY=dummy\n", False),
    ],
)
def test_a_dotenv_is_unsafe_for_qwen_code_if_it_could_send_the_key_elsewhere(tmp_path, content, is_unsafe):
    (tmp_path / ".env").write_bytes(content.encode())
    assert bool(unsafe_files_in(tmp_path, read_profile(SHIPPED_AGENTS_FOLDER / "qwen.toml"))) == is_unsafe


def is_allowed(fake, call, choices=Choices(), **fields):  # noqa: B008
    spec = fake.spec(test_commands=("pytest -q", "echo $(date)"), **fields)
    profile = Profile((), tools={"Grep": ("grep",)})
    return not Permissions(spec, choices, profile, allowance_for(spec, ["perl"])).why_refused(call)


def shell(line):
    return ToolCall(kind="execute", arguments={"command": line})


def test_the_shell_of_an_unconfined_run(fake):
    allowed = [
        "pytest tests/a.py 2>&1 | tail",
        "perl -v",
        "echo $(date)",
        "grep '/api$(' a > b",
        "cd a && ls >/dev/null",
    ]
    refused = ["curl x", "ls; curl x", "ls & curl x", "echo `id`", "echo \"'$(id)'\"", "rm -r ../a", "cat /etc/passwd"]
    refused += ["echo a >~/b", "cd", "find . -exec id ;", "cp a $HOME", "git commit", "echo 'a", "cp --target=/srv a"]
    assert [line for line in allowed + refused if is_allowed(fake, shell(line))] == allowed
    assert is_allowed(fake, shell("curl x"), Choices(full_access=True))
    assert is_allowed(fake, shell("curl x"), box=object())


@pytest.mark.parametrize(
    ("fields", "allowed"),
    [
        ({}, "read grep edit shell other team"),
        ({"read_only": True}, "read grep team"),
        ({"role": Role("scribe", "", "", tools=("Read", "Glob", "Write"))}, "read edit team"),
    ],
)
def test_the_tools_of_a_run_in_a_box(fake, fields, allowed):
    calls = {
        "read": ToolCall(kind="read", locations=["a"]),
        "grep": ToolCall(name="grep", kind="search"),
        "edit": ToolCall(name="nightcrew_notes", kind="edit", locations=["nightcrew_notes"]),
        "shell": shell("ls"),
        "fetch": ToolCall(kind="fetch"),
        "mode": ToolCall(kind="switch_mode"),
        "other": ToolCall(name="paint"),
        "team": ToolCall(name="mcp__nightcrew__send", kind="execute"),
    }
    assert [name for name, call in calls.items() if is_allowed(fake, call, box=object(), **fields)] == allowed.split()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("command = [", "does not describe an agent"),
        ("mode = 'a'", "`command`"),
        ("command = 'a --acp'", "`command`"),
        ("command = []", "`command`"),
        ("command = ['a']\nhost = []", "`host`"),
        ("command = ['a']\nhosts = ['https://a.example/v1']", "`hosts`"),
        ("command = ['a']\nlimit = '('", "`limit`"),
        ("command = ['a']\nlogin_files = ['auth.json']", "`login_files`"),
        ("command = ['a']\n[tools]\nShell = ['sh']", "`tools`"),
    ],
)
def test_a_wrong_profile_is_named_with_its_key_and_spoils_no_other(fake, text, words):
    fake.describe(text)
    with pytest.raises(Refused) as refusal:
        runtime_named("fake")
    assert refusal.value.code == "bad_config"
    assert "agents/fake.toml" in refusal.value.message
    assert words in refusal.value.message
    assert runtime_named("opencode").title == "opencode"
    assert [agent.name for agent in described_agents() if agent.fault] == ["fake"]


def test_a_profile_named_in_capitals_is_not_passed_over(fake):
    fake.describe("command = ['a']", name="Owl")
    with pytest.raises(Refused, match="must be in lower case"):
        runtime_named("owl")


async def test_a_profile_from_another_systems_editor_may_name_a_script_in_the_home_folder(fake, monkeypatch):
    monkeypatch.setenv("HOME", str(fake.folder))
    command = [*command_for(fake.folder, "")[:-1], "~/script.py"]
    fake.describe(f"\ufeffcommand = {json.dumps(command)}\r\ntitle = 'Fake'\r\n")
    assert (await load_runner(runtime_named("fake"), Choices()).run(fake.spec())).kind == "finished"


def test_doctor_names_a_program_that_an_agent_lacks(fake):
    fake.describe("command = ['sh']\nneeds_programs = ['git', 'no-such-searcher']")
    [finding] = [finding for finding in other_agents(None) if finding.check == "fake"]
    assert finding.fix == "Install no-such-searcher, on PATH."


def test_a_search_is_shown_with_what_it_looks_for():
    call = ToolCall(name="grep", kind="search", arguments={"pattern": "def echo", "path": "src"})
    assert AcpOutput("fake", Profile(())).announce(call)[-1] == "grep def echo"


def test_a_profile_cannot_replace_a_built_in_runtime(fake):
    fake.describe("command = ['a']", name="exec")
    assert runtime_named("exec").runs_any_command
    assert [agent.name for agent in described_agents() if agent.fault] == ["exec"]


def test_an_agents_keys_are_known_secrets_and_its_other_settings_are_not(fake, monkeypatch):
    monkeypatch.setenv("HOME", str(fake.folder))
    settings = {"model": "some-long-model-name-4", "env": {"DASHSCOPE_API_KEY": "dummy-7hq2m9x4k8w3z5"}}
    write_files(fake.folder, {".qwen/settings.json": json.dumps(settings)})
    secrets = KnownSecrets(fake.home, {})
    secrets.watch_login("qwen")
    assert [known.value for known in secrets.current()] == ["dummy-7hq2m9x4k8w3z5"]


def test_opencodes_refreshed_login_comes_back_whole(tmp_path):
    def login(number):
        return {"openai": {"type": "oauth", "access": f"a{number}", "refresh": f"r{number}", "expires": number}}

    (tmp_path / "auth.json").write_text(json.dumps(login(1)))
    lent = LentLogin(tmp_path / "auth.json", tmp_path / "copy.json")
    lent.bring_in_step()
    (tmp_path / "copy.json").write_text(json.dumps(login(2)))
    lent.bring_in_step()
    assert json.loads((tmp_path / "auth.json").read_text()) == login(2)


def test_the_manual_has_every_key_of_a_profile():
    manual = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    assert [key for key in Profile.__struct_fields__ if f"`{key}`" not in manual] == []
    assert all(read_profile(file).tested_version in manual for file in SHIPPED_AGENTS_FOLDER.iterdir())


@pytest.mark.slow
def test_a_described_agent_gets_mail_and_lands_a_task_that_needs_it(night):
    script = """
        def turn():
            if len(prompts) == 1:
                Path(os.environ["SCRATCH"], "started").touch()
                while not Path(os.environ["SCRATCH"], "sent").exists():
                    time.sleep(0.05)
            else:
                edit("mail.txt", prompts[-1])
            say("Done.")
    """
    profile = f"command = {json.dumps(command_for(night.scratch, script))}"
    write_files(night.box.home.root, {"agents/owl.toml": profile})
    night.box.json("task", "add", "Work", "--needs-runtime", "owl", cwd=night.repo)
    worker = night.start("--runtime", "owl", "--name", "wes", "--drain", command=sys.executable)
    night.reached("started")
    night.call(c.Send(("wes",), "The key is in the drawer."))
    night.allow("sent")
    assert night.finish(worker)["completed"] == ["T1"]
    assert "The key is in the drawer." in night.show("mail.txt")


@pytest.mark.slow
@pytest.mark.parametrize("confinement", ["--sandbox", "--no-sandbox"])
def test_a_leased_file_is_not_written_for_an_agent(night, bubblewrap, confinement):
    script = """
        def turn():
            for name in ("free.txt", "held.txt"):
                request("fs/write_text_file", path=os.path.abspath(name), content="mine")
            say("Blocked.")
    """
    night.call(c.TakeLease(REPO_ID, ("held.txt",), reason="a rewrite"))
    night.add("Tidy up.")
    night.start("--runtime", "acp", confinement, command=shlex.join(command_for(night.scratch, script)))
    task = until(lambda: (task := night.task()).epoch and task.status == "pending" and task, 120)
    assert git(night.repo, "diff", "--name-only", "main", task.checkpoint.commit) == "free.txt"
