"""sessions.json, which an adapter of one release writes and an adapter of another reads."""

import json

import msgspec

from nightcrew_agents._adapter.sessions import read_stored

SESSION = {"team": "shop", "key": "ada", "name": "ada", "incarnation": "i1", "runtime": "custom"}
REPORT = {"request_id": "r1", "sender": "i1", "message": {"to": "bob", "body": "Hello"}}


def test_renamed_fields_keep_their_stored_names(tmp_path):
    written = {"sessions": [SESSION | {"orderly": True}], "names": {}, "owed": [REPORT]}
    (tmp_path / "sessions.json").write_text(json.dumps(written))
    stored = read_stored(tmp_path)
    assert (stored.sessions[0].said_goodbye, len(stored.unsent_reports)) == (True, 1)
    assert msgspec.to_builtins(stored) == written


def test_a_file_that_was_cut_short_is_kept_aside(tmp_path):
    (tmp_path / "sessions.json").write_text('{"sessions": [{"team"')
    assert read_stored(tmp_path).sessions == []
    assert [file.read_text() for file in tmp_path.glob("sessions.json.damaged-*")] == ['{"sessions": [{"team"']
