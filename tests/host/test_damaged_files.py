"""Small files of the home that a power cut has left empty or cut short."""

import pytest

from nightcrew._host.home import Home, write_file
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._settings_files.change import SettingsChange


def test_a_hub_starts_again_with_all_that_can_be_rebuilt_cut_short(machine):
    machine.up()
    machine.json("task", "add", "Kept")
    machine.down()
    root = machine.home.root
    names = ("sessions.json", "notified.json", "transcripts.json")
    rebuilt = [*(root / name for name in names), *root.glob("hub/*.pem"), *root.glob("hub/*.conf")]
    assert any(file.suffix == ".pem" for file in rebuilt)
    for file in [*rebuilt, *root.glob("run/*.release"), *root.glob("run/*.lock")]:
        content = file.read_bytes() if file.exists() else b""
        file.write_bytes(content[: len(content) // 2])
    machine.up()
    assert machine.json("task", "show", "T1")["title"] == "Kept"


@pytest.mark.parametrize(
    ("name", "read", "next_step"),
    [("credentials.json", Home.credentials, "a new invitation"), ("installed.json", SettingsChange, "`uninstall`")],
)
def test_what_cannot_be_rebuilt_is_left_in_place_with_the_next_step(tmp_path, name, read, next_step):
    write_file(tmp_path / name, b"{")
    with pytest.raises(Refused, match=name) as refusal:
        read(Home(tmp_path))
    assert next_step in refusal.value.hint and (tmp_path / name).read_bytes() == b"{"
