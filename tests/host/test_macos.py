"""What differs on macOS, as far as another system can show it."""

import errno
import sys
from pathlib import Path

import platformdirs
import pytest

from nightcrew._host.home import Credentials, Home
from nightcrew._transport.dialing import why_unreachable
from nightcrew_agents._secrets.mask_socket import mask_socket


def test_a_new_home_has_no_space_and_an_existing_one_stays(tmp_path, monkeypatch):
    usual = tmp_path / "Library/Application Support/nightcrew"
    monkeypatch.delenv("NIGHTCREW_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(platformdirs, "user_data_path", lambda name: usual)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert Home.current().root == tmp_path / ".nightcrew"
    usual.mkdir(parents=True)
    assert Home.current().root == usual


def test_every_socket_fits_in_104_bytes_with_its_nul():
    for length in range(70, 110):
        home = Home(Path("/", "é" + "x" * length))
        assert max(len(bytes(path)) for path in (home.adapter_socket, mask_socket(home, 4_194_304))) < 104


@pytest.mark.parametrize(
    ("platform", "number", "is_named"),
    [("darwin", errno.EHOSTUNREACH, True), ("darwin", errno.ECONNREFUSED, False), ("linux", errno.EHOSTUNREACH, False)],
)
def test_no_route_to_host_names_the_local_network_permission(monkeypatch, platform, number, is_named):
    monkeypatch.setattr(sys, "platform", platform)
    credentials = Credentials("mac", "pat", ["tls://hub.example:4747"], "", "")
    outage = why_unreachable(credentials, OSError(number, "Connect call failed"), "Check the network.")
    assert ("Local Network" in outage.hint) == is_named
