"""The release is installed and put to work, and then upgraded as docs/reference/operations.md says. All must go on."""

import gzip
import json
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest

from nightcrew import __version__
from tests.released.installation import CHECKOUT, Host, install
from tests.released.shop import Shop
from tests.rigs.service_managers import put_on_path
from tests.rigs.sessions import Claude
from tests.support import until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(sys.platform != "linux", reason="The service files that it reads are systemd's."),
]

# The first run stops halfway, and waits to be ended. A run that finds that half adds the other.
IN_TWO_HALVES = """
if [ -e halves.txt ]; then echo second >> halves.txt; exit; fi
echo first > halves.txt
[ ! -e "$SCRATCH/halfway" ] || exit 0
touch "$SCRATCH/halfway"
while [ -e "$SCRATCH/halfway" ]; do sleep 0.1; done
"""


class BusyMachine:
    """A hub's machine, with all that the release left on it."""

    def __init__(self, bin, folder, cleanup):
        self.host = Host(bin, folder / "hub", "shop")
        self.user = Path(self.host.env["HOME"])
        self._stand_ins = put_on_path(self.host)
        cleanup.callback(self.host.down)
        self.before = self.host.up("--service")
        self.hub_service = self._service_file("hub")
        self.host.json("team", "create", "shop")
        self.shop, self.annex = Shop(folder / "shop", "shop"), Shop(folder / "annex", "shop")
        self._install_hooks(cleanup)
        self._install_a_worker(cleanup)
        self._leave_work_unfinished()

    def _install_hooks(self, cleanup):
        self.host.json("install", "claude")
        self.settings_file = self.user / ".claude/settings.json"
        self.settings = self.settings_file.read_text()
        self.session = cleanup.enter_context(closing(Claude(self.host, self.shop.clone)))
        self.await_from_the_hook(self.session, "You are claude-box")

    def _install_a_worker(self, cleanup):
        """It serves another repository, so that it leaves the unfinished work alone."""
        self.host.json(*self.annex.work("--name", "owl", "--service"), cwd=self.annex.clone)
        self.worker_service = self._service_file("work")
        cleanup.callback(self.systemctl, "stop", self.worker_service)

    def _leave_work_unfinished(self):
        self.halved = self.shop.add(self.host, IN_TWO_HALVES)
        worker = self.shop.start_worker(self.host, "stopped")
        self.shop.reached("halfway")
        self.logged = self.shop.add(self.host, 'echo a >> a.txt; echo run >> "$SCRATCH/runs"', "--gate", "extra")
        self.logged_commit = self.shop.leave_a_landing_half_done(self.host, self.logged)
        worker.terminate()
        worker.wait(120)
        assert self.host.json("task", "show", self.halved)["checkpoint"]["pushed"]
        assert self.shop.landed_commits() == []

    def _service_file(self, label):
        """Its path, and its text as the release wrote it."""
        (path,) = (self.user / ".config/systemd/user").glob(f"nightcrew-{label}-*.service")
        return path, path.read_text()

    def systemctl(self, verb, service):
        """Uses the file that the release wrote, whether or not `up` has rewritten it since."""
        path, released_text = service
        path.write_text(released_text)
        argv = [self._stand_ins / "systemctl", "--user", verb, path.name]
        subprocess.run(argv, env=self.host.env, check=True, timeout=150)

    def await_from_the_hook(self, session, words):
        """Runs the line that the release put in Claude's settings, until the model is told those words.

        A hook steps aside when the machine is busy, and a later one makes up for it.
        """

        line = json.loads(self.settings)["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"]
        payload = {"hook_event_name": "UserPromptSubmit", "session_id": session.session_id, "prompt": "Go on."}
        payload |= {"transcript_path": str(session.transcript), "cwd": str(session.cwd)}
        until(lambda: words in session.sh(line, json.dumps(payload))[1], 120, f"a hook says {words!r}")


@pytest.fixture(scope="module")
def upgraded(released_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    with ExitStack() as cleanup:
        machine = BusyMachine(install(released_source, folder / "venv"), folder, cleanup)
        install(CHECKOUT, folder / "venv")
        machine.after = machine.host.json("up")
        machine.backups = list((machine.host.home.root / "backups").glob("upgrade-*"))
        yield machine


@pytest.fixture(scope="module")
def drained(upgraded):
    upgraded.shop.drain(upgraded.host)
    return upgraded


def test_up_restarts_the_hub_as_todays_release(upgraded):
    assert upgraded.before["release"] != __version__, "`up` tells releases apart by their numbers: raise VERSION."
    assert upgraded.after["release"] == __version__
    assert upgraded.after["pids"]["coordinator"] != upgraded.before["pids"]["coordinator"]


def test_up_backs_up_the_released_data_first(upgraded):
    (backup,) = upgraded.backups
    header = json.loads(gzip.decompress(backup.read_bytes()).splitlines()[0])
    assert header["release"] == upgraded.before["release"]


def test_the_checkpoint_is_resumed(drained):
    assert drained.shop.landed_text("halves.txt") == "first\nsecond"


def test_the_logged_commit_lands_once_and_its_task_is_not_run_again(drained):
    assert drained.shop.landed_tasks() == [drained.logged, drained.halved]
    assert (drained.shop.landed_commits()[0], drained.shop.traces("runs")) == (drained.logged_commit, ["run"])
    assert drained.host.json("task", "show", drained.logged)["status"] == "completed"


def test_a_session_that_was_open_gets_mail_through_the_released_hook_line(upgraded):
    upgraded.host.json("send", "claude-box", "Good morning")
    upgraded.await_from_the_hook(upgraded.session, "Good morning")


def test_a_new_session_joins_through_the_released_hook_line(upgraded):
    with closing(Claude(upgraded.host, upgraded.shop.clone)) as session:
        upgraded.await_from_the_hook(session, "You are claude-box-2")
        assert session.shell("agent heartbeat")["name"] == "claude-box-2"


def test_installing_again_keeps_the_released_hook_line(upgraded):
    """Codex would drop its trust in a line that changed."""

    def hook_lines(settings):
        entries = [entry for entries in json.loads(settings)["hooks"].values() for entry in entries]
        return {hook["command"] for entry in entries for hook in entry["hooks"]}

    upgraded.host.json("install", "claude")
    assert hook_lines(upgraded.settings_file.read_text()) == hook_lines(upgraded.settings)


def test_the_released_service_file_starts_todays_hub(upgraded):
    upgraded.host.json("down")
    upgraded.systemctl("start", upgraded.hub_service)
    until(lambda: upgraded.host.run("task", "list").returncode == 0, 120, "the hub answers")
    service_pid = int((upgraded.user / f"{upgraded.hub_service[0].name}.pid").read_text())
    assert psutil.Process(upgraded.host.pid("coordinator")).ppid() == service_pid


def test_the_released_service_file_starts_a_worker_that_lands(upgraded):
    upgraded.systemctl("restart", upgraded.worker_service)
    task = upgraded.annex.add(upgraded.host, "echo b > b.txt")
    until(lambda: upgraded.host.json("task", "show", task)["status"] == "completed", 120, f"{task} is completed")
    assert upgraded.annex.landed_text("b.txt") == "b"
