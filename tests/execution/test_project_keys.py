"""A mistake in .nightcrew.toml is named, in the checkout and on a base alike, and never leaves a gate off."""

import pytest

from nightcrew._host.home import Home, read_json
from nightcrew._host.project import FILE_NAME, find_project
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._execution.gates import gates_of, parse_gates
from nightcrew_agents._execution.notify_command import notify_command, settings_file
from nightcrew_agents._settings_files.toml_document import Malformed, TomlDocument
from nightcrew_agents._setup.doctor import repository
from nightcrew_agents._setup.doctor.finding import CheckContext

NAMES = 'team = "shop"\nrepo = "shop-7f3a"\n'
GATES = '[gates]\ntests = "pytest"\n'
ON = '[on]\ntask_completed = ["tests"]\n'
DEEP = {
    "lists": "x = " + "[" * 5000 + "]" * 5000,
    "tables": "x = " + "{a=" * 5000 + "1" + "}" * 5000,
    "keys": "x" + ".a" * 1200 + " = 1",
}
MISTAKES = [
    (GATES + ON.replace("[on]", "[On]"), "unknown table [On]. Did you mean [on]?"),
    (GATES.replace("gates", "Gates") + ON.replace("[on]", "[ON]"), "Did you mean [gates]?"),
    (GATES.replace("gates", "gate"), "Did you mean [gates]?"),
    (
        GATES + ON.replace("[on]", "[hooks]"),
        "under [hooks], where it has no effect. `task_completed` belongs under [on]",
    ),
    (GATES + ON.replace("[on]", "[nightcrew.on]"), "belongs under [on]"),
    (GATES + ON.replace("[on]", "[gates.on]"), "belongs under [on]"),
    (GATES + ON.replace("[on]", ""), "belongs under [on]"),
    (GATES + 'task_completed = "tests"', "belongs under [on]"),
    ('task_completed = ["tests"]\n' + GATES, "belongs under [on]"),
    (GATES + ON.replace("completed", "complete"), "Did you mean `task_completed`?"),
    (GATES + ON.replace("tests", "test"), "Did you mean `tests`?"),
    (GATES + ON + 'setup = "make"', "`setup` belongs at the top"),
    (GATES + 'copy = [".env"]', "`copy` belongs at the top"),
    (GATES + 'Tests = "true"', "two gates named 'tests'"),
    ('set_up = "make"\n' + GATES, "Did you mean `setup`?"),
    ('hosts = ["a.example"]\n' + GATES, "belongs under [sandbox]"),
    (GATES + "[sandbx]", "Did you mean [sandbox]?"),
    (GATES + '[reviews]\nby = "any"', "Did you mean [review]?"),
    (GATES + "[review]\nround = 1", "Did you mean `rounds`?"),
    (GATES + '[forge]\nby = "any"', "belongs under [review]"),
    ('[gates]\ntests = { run = "a", timout = "1m" }', "Did you mean `timeout`?"),
    ('[gates]\ntests = { run = "a", timeout = 60 }', "The gate 'tests' in"),
    ('[gates]\ntests = { run = "a", timeout = "60" }', "not a duration"),
    ('[gates]\ntests = ["pytest", "-q"]', "neither a command in quotes nor a table"),
    (GATES + '[on]\ntask_completed = "tests"', "Expected `list`, got `string` - at `on.task_completed`"),
    ('[[gates]]\ntests = "a"', "Expected `table`, got `list` - at `gates`"),
    ('[gates]\ntests = ""\n' + ON, "empty command"),
    ('[gates]\ntests = { run = " \\n# later" }\n' + ON, "empty command"),
    ('[gates]\ntests = "a\\u0000b"', "NUL character in 'tests' under [gates]"),
    ('[gates]\n"a\\u0000" = "b"', "NUL character"),
    ('copy = ["a\\u0000"]\n' + GATES, "NUL character in 'copy'"),
    (GATES + "\0", "line 5"),
    *((text, "nested too deeply") for text in DEEP.values()),
]


def in_a_checkout(folder, text):
    (folder / FILE_NAME).write_text(text)
    return gates_of(find_project(folder))


def words_of_refusal(read, *args):
    with pytest.raises(Refused) as caught:
        read(*args)
    assert caught.value.code in ("bad_config", "unknown_gate")
    return f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize(("text", "words"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_is_named(tmp_path, text, words):
    assert words in words_of_refusal(in_a_checkout, tmp_path, NAMES + text)
    assert words in words_of_refusal(parse_gates, (NAMES + text).encode(), "the base")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GATES + NAMES, "slipped under [gates]"),
        (NAMES.replace("team", "Team"), "'Team' instead"),
        (NAMES.replace("-7f3a", "\\u0000"), "NUL character in `repo`"),
    ],
)
def test_so_is_one_in_the_names(tmp_path, text, words):
    assert words in words_of_refusal(in_a_checkout, tmp_path, text)


def findings(folder, text):
    (folder / FILE_NAME).write_text(NAMES + text)
    return [(each.status, each.message) for each in repository.gates(CheckContext(None, folder, None, None))]


def test_keys_of_a_later_release_or_of_the_repository_are_passed_over_and_doctor_names_them(tmp_path):
    text = 'setup = ""\nrepos = 2\n' + GATES + ON + '[notes]\nowner = "pat"\n[deploy]\nhosts = ["a"]\nrun = "b"'
    gates = in_a_checkout(tmp_path, NAMES + text)
    assert (gates.setup, [gate.name for gate in gates.when("task_completed")]) == (None, ["tests"])
    (status, message), _ = findings(tmp_path, text)
    assert status == "warn" and all(key in message for key in ("repos", "notes", "deploy"))


def test_a_gate_may_have_the_name_of_a_key():
    text = '[gates]\nsetup = "a"\nreview = { run = "b" }\ntask_created = "c"\n[on]\ntask_created = ["task_created"]'
    assert list(parse_gates(text.encode(), "").by_name) == ["setup", "review", "task_created"]


def test_doctor_says_which_gates_nothing_uses(tmp_path):
    assert findings(tmp_path, "") == []
    assert findings(tmp_path, GATES + 'e2e = "a"\n' + ON) == [
        ("ok", "Finished work must pass tests. Only a task that names it runs e2e.")
    ]
    assert findings(tmp_path, GATES) == [
        ("warn", "Finished work need pass no gate. Only a task that names it runs tests.")
    ]
    ((status, message),) = findings(tmp_path, GATES + 'setup = "make"\n' + ON)
    assert status == "warn" and "`setup` is under [gates]" in message


@pytest.mark.parametrize("kind", DEEP)
def test_other_files_that_are_nested_too_deeply(tmp_path, kind):
    home = Home(tmp_path)
    settings_file(home).write_text(DEEP[kind])
    assert "nested too deeply" in words_of_refusal(notify_command, home)
    with pytest.raises(Malformed, match="nested too deeply"):
        TomlDocument(DEEP[kind])
    (tmp_path / "keys.json").write_text("[" * 100_000)
    assert "nested too deeply" in words_of_refusal(read_json, tmp_path / "keys.json", list)


@pytest.mark.parametrize("text", ['Notify = "mail"', 'notfy = "mail"', '[mine]\nnotify = "mail"'])
def test_a_misspelt_notify_command_is_not_silently_off(tmp_path, text):
    settings_file(Home(tmp_path)).write_text(text)
    assert "may be meant as `notify`" in words_of_refusal(notify_command, Home(tmp_path))
