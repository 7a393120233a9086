"""The public address: where a person's HTTPS proxy or tunnel shows the dashboard."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from nightcrew._host.home import Home, write_file
from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused

_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f:]+")
_PATH = re.compile(r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*")
_EXAMPLE = "Give one such as https://crew.example.com or https://example.com/crew."


class PublicAddress(NamedTuple):
    hostname: str
    netloc: str  # as a browser writes it: in lower case, and without the default port
    path: str  # empty, or with a slash at its start and none at its end

    @classmethod
    def parse(cls, text: str) -> "PublicAddress":
        try:
            parts = urlsplit(text.strip())
            hostname, port = (parts.hostname or "").encode("idna").decode(), parts.port
        except ValueError:
            raise Refused("bad_usage", f"{quote_input(text)} is not an address.", _EXAMPLE) from None
        if parts.scheme != "https":
            message = "A public address must start with https://, or anyone on the way could act as you."
            raise Refused("bad_usage", message, _EXAMPLE)
        path = parts.path.rstrip("/")
        has_extras = "@" in parts.netloc or parts.query or parts.fragment
        if has_extras or port == 0 or not _HOST.fullmatch(hostname) or not _PATH.fullmatch(path):
            raise Refused("bad_usage", "A public address has a host, and at most a port and a plain path.", _EXAMPLE)
        host = f"[{hostname}]" if ":" in hostname else hostname
        return cls(hostname, host if port in (None, 443) else f"{host}:{port}", path)

    @property
    def origin(self) -> str:
        return f"https://{self.netloc}"

    @property
    def url(self) -> str:
        return self.origin + self.path


def team_file(home: Home, team: str, suffix: str) -> Path:
    return home.root / "dashboard" / f"{team}.{suffix}"


def published_address(home: Home, team: str) -> PublicAddress | None:
    try:
        return PublicAddress.parse(team_file(home, team, "url").read_text())
    except (FileNotFoundError, Refused):  # The dashboard writes a damaged file anew when it next starts.
        return None


def publish_address(home: Home, team: str, address: PublicAddress | None) -> None:
    """Notifications read this file, to link to the dashboard."""
    if address:
        write_file(team_file(home, team, "url"), f"{address.url}\n".encode())
    else:
        team_file(home, team, "url").unlink(missing_ok=True)
