"""The variables that a worker has as a service."""

import os
from unittest import mock

import pytest

from nightcrew._host.home import Home, write_file
from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew_agents._runtimes.login_files import moved_paths
from nightcrew_agents._secrets.known import KnownSecrets
from nightcrew_agents._worker import service
from nightcrew_agents._worker.options import Options
from nightcrew_agents._worker.service_variables import read_private_variables
from nightcrew_agents._worker.shift import Summary


def test_paths_are_carried_and_secrets_are_not(tmp_path):
    paths = {"CODEX_HOME": "/c", "GEMINI_CLI_HOME": "/g", "XDG_DATA_HOME": "/d", "QWEN_HOME": str(tmp_path)}
    others = {"HOME": "/home/pat", "CLAUDE_CODE_OAUTH_TOKEN": "dummy", "QWEN_CONFIG": '{"key": "dummy"}'}
    with mock.patch.dict(os.environ, paths | others | {"CLAUDE_CONFIG_DIR": "~/work"}, clear=True):
        assert moved_paths("qwen") == paths | {"CLAUDE_CONFIG_DIR": "/home/pat/work"}


def test_a_key_that_was_put_in_the_place_of_its_path_is_not_carried(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "codex").mkdir()
    variables = {"GOOGLE_APPLICATION_CREDENTIALS": '{"private_key": "dummy"}', "CODEX_HOME": "codex"}
    with mock.patch.dict(os.environ, variables, clear=True):
        assert moved_paths("gemini") == {"CODEX_HOME": str(tmp_path / "codex")}


def test_the_files_values_are_taken_as_written_and_masked(tmp_path):
    home = Home(tmp_path)
    write_file(home.service_variables_file, b"# Mine\nexport A_TOKEN='dummy-${HOME}-4711'\n")
    assert read_private_variables(home) == {"A_TOKEN": "dummy-${HOME}-4711"}
    assert KnownSecrets(home, {}).mask("It is dummy-${HOME}-4711.") == "It is [secret]."


def test_the_file_is_read_as_editors_save_it(tmp_path):
    home = Home(tmp_path)
    text = 'A=one\r\n\r\n  # Mine\r\nexport B="two words" # why\r\nC = a#b \r\nD=\r\n\r\n'
    write_file(home.service_variables_file, text.encode("utf-8-sig"))
    assert read_private_variables(home) == {"A": "one", "B": "two words", "C": "a#b", "D": ""}


@pytest.mark.parametrize(
    ("content", "mode", "words"),
    [
        (b"A=1", 0o640, "Other users"),
        (b"A=1\0", 0o600, "not NAME=VALUE"),
        (b"# Mine\n\n\ndummy-token-4711\n", 0o600, "Line 4 of .* is not NAME=VALUE"),
        (b'A=1\r\nA_TOKEN="dummy-token-4711\r\n', 0o600, "Line 2 of"),
        (b"set A_TOKEN=dummy-token-4711", 0o600, "Line 1 of"),
        (b"A_TOKEN: dummy-token-4711", 0o600, "Line 1 of"),
        (b"A=\xff", 0o600, "cannot be read"),
        (b"NIGHTCREW_HOME=/x", 0o600, "may not set"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, content, mode, words):
    home = Home(tmp_path)
    write_file(home.service_variables_file, content)
    home.service_variables_file.chmod(mode)
    with pytest.raises(Refused, match=words) as raised:
        read_private_variables(home)
    assert "dummy-token" not in raised.value.message


def test_a_service_outlasts_what_keeps_it_from_joining_and_reads_a_mended_file(tmp_path, monkeypatch):
    home, log = Home(tmp_path), []
    write_file(home.service_variables_file, b"NOTE=mended")
    home.service_variables_file.chmod(0o644)
    faults = [Unreachable("No hub.", "Wait."), KeyError("a fault of our own")]

    async def shift(*_):
        if faults:
            raise faults.pop()
        return Summary(os.environ["NOTE"])

    def read_and_mend(text):
        log.append(text)
        home.service_variables_file.chmod(0o600)

    monkeypatch.setattr(service, "work_shift", shift)
    monkeypatch.setattr(service, "_FIRST_PAUSE_S", 0)
    assert service.work_as_service(home, Options("exec", []), read_and_mend).name == "mended"
    assert ["Other users" in log[0], "our own" in log[1], "No hub" in log[2]] == [True] * 3
