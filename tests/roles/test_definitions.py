"""Role and skill files as people write them, and what each runtime makes of them."""

import pytest

from nightcrew._host.home import write_file
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._roles.definition import parse_role
from nightcrew_agents._roles.finding import find_role, find_skill
from nightcrew_agents._roles.fitting import chosen_model, shortfalls
from nightcrew_agents._runtimes import RUNTIMES
from nightcrew_agents._runtimes.choices import Choices
from nightcrew_agents._runtimes.interactive import load_interactive_start
from nightcrew_agents._runtimes.unattended.instructions import instructions

NOT_YAML = """---
name: reviewer
description: Use it when: a diff is ready. <example>user: "look"
  model: not this one</example>
tools: Read, Grep  # and no more
model: "sonnet"
---
Review it.

---
tools: Bash
"""


def role(front_matter):
    return parse_role("qa", f"---\n{front_matter}\n---\nTest it.".encode(), "qa.md")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_front_matter_need_not_be_yaml(encoding, newline):
    read = parse_role("reviewer", NOT_YAML.replace("\n", newline).encode(encoding), "file")
    assert (read.model, read.tools, read.prompt) == ("sonnet", ("Read", "Grep"), "Review it.\n\n---\ntools: Bash")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_role_in_another_encoding_is_refused_as_such(encoding):
    with pytest.raises(Refused, match="is not UTF-8"):
        parse_role("qa", "Test the café.".encode(encoding), "qa.md")


@pytest.mark.parametrize(
    ("written", "tools"),
    [
        ("tools: Read Bash(git log:*, x)", ("Read", "Bash(git log:*, x)")),
        ("tools: ['Read', \"mcp__db__*\"]", ("Read", "mcp__db__*")),
        ("tools:\n- Read\n# - Bash\n- Grep\ncolor: red", ("Read", "Grep")),
        ("tools: >-\n  Read,\n  Grep", ("Read", "Grep")),
        ("tools: []", ()),
        ("tools: '*'", None),
        ("tools:\nmodel: inherit", None),
    ],
)
def test_each_way_of_listing_tools(written, tools):
    assert (role(written).tools, role(written).model) == (tools, None)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b" \n", "is empty"),
        (b"caf\xe9", "not UTF-8"),
        (b"---\ntools: Read\nReview it.", "never ends"),
        (b"---\nmodel: --yolo\n---\nGo.", "cannot be a model"),
        pytest.param(b"x" * 70_000, "over 64 KB", id="long"),
    ],
)
def test_a_broken_file_is_named(data, words):
    with pytest.raises(Refused) as refused:
        parse_role("qa", data, "qa.md")
    assert words in refused.value.message and "qa.md" in refused.value.message


def test_the_projects_roles_and_skills_come_before_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path / "user")})
    for path in (
        "shop/.claude/agents/team/QA.md",
        "user/.claude/agents/qa.md",
        "user/.claude/agents/docs.md",
        "shop/.agents/skills/tdd/SKILL.md",
        "user/.claude/skills/tdd/SKILL.md",
        "user/.codex/skills/lint/SKILL.md",
        "user/.claude/commands/ship.md",
        "user/.claude/plugins/cache/market/kit/1.0/skills/plan/SKILL.md",
    ):
        write_file(tmp_path / path, path.encode())
    shop = [tmp_path / "shop"]
    assert [find_role(name, shop).prompt[:4] for name in ("qa", "docs")] == ["shop", "user"]
    found = [find_skill(name, shop).text.split("/")[1:3] for name in ("tdd", "lint", "ship", "kit:plan")]
    assert found == [[".agents", "skills"], [".codex", "skills"], [".claude", "commands"], [".claude", "plugins"]]
    assert find_role("nobody", shop) is None and find_skill("plan", shop) is None


@pytest.fixture
def roles_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path / "user")})
    return tmp_path / ".claude/agents"


@pytest.mark.parametrize("written", ["api-tester", '"api-tester"  # ours', "API Tester"])
@pytest.mark.parametrize("asked", ["api-tester", "tester"])
def test_a_role_is_found_by_its_declared_name_and_by_its_files(roles_folder, tmp_path, written, asked):
    write_file(roles_folder / "qa/tester.md", f"\ufeff---\r\nname: {written}\r\n---\r\nTest it.".encode())
    assert find_role(asked, [tmp_path]).prompt == "Test it."


def test_a_declared_name_outranks_a_files_name(roles_folder, tmp_path):
    write_file(roles_folder / "tester.md", b"---\nname: load-tester\n---\nLoad.")
    write_file(roles_folder / "other.md", b"---\nname: tester\n---\nTest.")
    assert find_role("tester", [tmp_path]).prompt == "Test."


def test_a_broken_file_is_a_fault_only_of_its_own_role(roles_folder, tmp_path):
    write_file(roles_folder / "cook.md", "---\nname: chef\n---\nSauté it.".encode("cp1252"))
    (roles_folder / "gone.md").symlink_to("nowhere")
    write_file(roles_folder / "tester.md", b"---\nname: api-tester\n---\nTest it.")
    assert find_role("api-tester", [tmp_path]).prompt == "Test it."
    with pytest.raises(Refused, match=r"cook\.md is not UTF-8"):
        find_role("chef", [tmp_path])


def test_a_model_goes_only_to_a_runtime_that_can_run_it():
    sonnet = role("model: sonnet")
    assert chosen_model("claude", "gpt-5.5", sonnet) == (
        "sonnet",
        ["claude cannot run the model gpt-5.5, so that is not used."],
    )
    assert chosen_model("codex", "our-own", sonnet) == ("our-own", [])
    assert chosen_model("codex", role("model: newest"))[0] is None
    assert chosen_model("gemini", role("model: gemini-2.5-pro"))[0] == "gemini-2.5-pro"


def test_what_cannot_be_enforced_is_said():
    tester = role("tools: Read, Glob, Grep, Bash(pytest:*), Write\ndisallowedTools: Write\nmaxTurns: 3")
    assert tester.withheld_tools == ["Edit", "Write", "WebFetch", "WebSearch"]
    patterns, unused = shortfalls(tester, "claude")
    assert "Bash(pytest:*)" in patterns and "maxTurns" in unused
    assert shortfalls(tester, "gemini") == [patterns, unused]
    assert "has no Edit, Write. codex is told so" in shortfalls(tester, "codex")[0]
    assert "Edit, Write, WebFetch, WebSearch. gemini" in shortfalls(tester, "gemini", interactive=True)[0]


def test_an_interactive_codex_that_may_only_read_gets_that_sandbox():
    argv = load_interactive_start(RUNTIMES["codex"], Choices()).argv("codex", "Go.", role("tools: Read"))
    assert argv[1:5] == ["--sandbox", "read-only", "-c", 'web_search="disabled"']


def test_instructions_are_the_vendors_own_or_else_claudes(tmp_path):
    (tmp_path / "secret").write_text("swordfish")
    shop = tmp_path / "shop"
    shop.mkdir()
    (shop / "AGENTS.md").symlink_to(tmp_path / "secret")
    assert instructions(shop, ["AGENTS.md"]) == ""
    (shop / "CLAUDE.md").write_text("Use tabs.")
    assert "Use tabs." in instructions(shop, ["AGENTS.md"])
    (shop / "AGENTS.override.md").write_text("Be brief. " * 5000)
    assert instructions(shop, ["AGENTS.override.md"]).startswith("First read AGENTS.override.md")
