"""A real ntfy server on loopback, and a subscriber that plays the phone."""

import json
import socket
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

from tests.rigs.programs import program
from tests.support import until

TOPIC = "nightcrew-f3a9c1e7b5d2a8c4e6f1"
TOKEN, PHONES_TOKEN = "tk_" + "m4" * 14 + "m", "tk_" + "p7" * 14 + "p"
_NO_PASSWORD = "$2a$10$" + "a" * 53  # It has the shape of a hash. Only tokens log in.


def access_rules(topic=TOPIC):
    """The rules that docs/reference/phone.md gives."""
    return {
        "auth-default-access": "deny-all",
        "auth-users": [f"nightcrew:{_NO_PASSWORD}:user", f"phone:{_NO_PASSWORD}:user"],
        "auth-tokens": [f"nightcrew:{TOKEN}", f"phone:{PHONES_TOKEN}"],
        "auth-access": [
            f"nightcrew:{topic}:read-write",
            f"nightcrew:{topic}-replies:read-only",
            f"phone:{topic}:read-only",
            f"everyone:{topic}-replies:write-only",
        ],
    }


class NtfyServer:
    """`start` takes settings of ntfy's server.yml. Requests are not limited, unless those say so."""

    def __init__(self, folder):
        self._program, self._folder, self._process = program("ntfy"), folder, None
        folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.topic_url = f"{self.url}/{TOPIC}"

    def start(self, settings=None):
        self._settings = {
            "listen-http": f"127.0.0.1:{self._port}",
            "base-url": self.url,
            "log-level": "error",
            "behind-proxy": True,  # so that the phone can count as another visitor than the machine
            "cache-file": str(self._folder / "cache.db"),
            "visitor-request-limit-burst": 100_000,
            **(settings or {}),
        }
        if "auth-users" in self._settings:
            self._settings["auth-file"] = str(self._folder / "auth.db")
        (self._folder / "server.yml").write_text(json.dumps(self._settings))
        argv = [self._program, "serve", "--config", self._folder / "server.yml"]
        self._process = subprocess.Popen(argv, env={"HOME": str(self._folder)})
        until(self._listens)
        return self

    def _listens(self):
        assert self._process.poll() is None, "ntfy has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _fetch(self, url, body=None, token=None):
        headers = {"X-Forwarded-For": "127.0.0.2", **({"Authorization": f"Bearer {token}"} if token else {})}
        with build_opener(ProxyHandler({})).open(Request(url, body, headers), timeout=30) as reply:
            return [json.loads(line) for line in reply]

    def events(self):
        """All that a phone has been sent, in order."""
        token = PHONES_TOKEN if "auth-users" in self._settings else None
        return self._fetch(f"{self.topic_url}/json?poll=1", token=token)

    def shown(self, title=""):
        """The notifications that a phone would now show, of those with this in their title."""
        latest = {event["sequence_id"]: event for event in self.events()}
        return [event for event in latest.values() if event["event"] == "message" and title in event["title"]]

    def wait_for(self, title, text=""):
        found = until(lambda: [each for each in self.shown(title) if text in each["message"]], what=(title, text))
        return found[-1]

    def press(self, notification, label):
        (button,) = (action for action in notification["actions"] if action["label"] == label)
        self._fetch(button["url"], button["body"].encode())

    def reply(self, text):
        self._fetch(f"{self.topic_url}-replies", text.encode())


def labels(notification):
    return [action["label"] for action in notification.get("actions", [])]
