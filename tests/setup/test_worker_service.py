"""`work --service`, against stand-ins for the service managers."""

import json
import sys
from pathlib import Path

import pytest

from nightcrew._host.home import write_file
from tests.support import git, make_repo, until, write_script

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(service_machine, tmp_path):
    """A repository, on a machine whose hub runs."""
    service_machine.up()
    return make_repo(tmp_path / "shop", "default")


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
def test_a_worker_runs_as_a_service_with_none_of_the_shells_secrets(service_machine, shop):
    work = ("work", "--runtime", "exec", "--name", "owl", "--command", 'echo "100% $NIGHTCREW_TASK" > a.txt')
    service_machine.json(*work, "--service", "--drain", cwd=shop, status=2)
    installed = service_machine.json(*work, "--service", cwd=shop, env={"ANTHROPIC_API_KEY": "dummy-secret"})
    try:
        assert "dummy-secret" not in Path(installed["path"]).read_text()
        service_machine.json("task", "add", "Write a", cwd=shop)
        commit = until(lambda: service_machine.json("task", "show", "T1")["commit"], 60)
        assert git(shop, "show", f"{commit}:a.txt") == "100% T1"
    finally:
        assert service_machine.json(*work, "--remove-service", cwd=shop) == {"removed": True}
    assert service_machine.agent("owl")["lifecycle"] == "left"


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
def test_a_service_that_is_not_resting_takes_changed_variables_before_its_next_task(service_machine, shop):
    machine = service_machine
    work = ("work", "--runtime", "exec", "--name", "owl", "--command", 'echo "$PAYER" > "$NIGHTCREW_TASK"')

    def payer_of_a_new_task():
        id = machine.json("task", "add", "Say who pays", cwd=shop)["id"]
        commit = until(lambda: machine.json("task", "show", id)["commit"], 60)
        return git(shop, "show", f"{commit}:{id}")

    write_file(machine.home.service_variables_file, b"PAYER=ada")
    machine.json(*work, "--service", cwd=shop)
    try:
        assert payer_of_a_new_task() == "ada"
        write_file(machine.home.service_variables_file, b"PAYER=bob")
        assert payer_of_a_new_task() == "bob"
    finally:
        machine.json(*work, "--remove-service", cwd=shop)


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
def test_a_services_hours_are_in_the_time_zone_of_the_shell(service_machine, shop):
    machine = service_machine
    work = ("work", "--runtime", "exec", "--command", "true", "--hours", "19:00-08:00")
    machine.json(*work, "--service", cwd=shop, env={"TZ": "JST-9"})
    try:
        hours = until(lambda: [w["hours"] for w in machine.json("tonight", cwd=shop)["workers"] if w["hours"]], 60)
        assert hours == ["19:00-08:00 JST"]
    finally:
        machine.json(*work, "--remove-service", cwd=shop)


# In the place of claude. It has a login if it is given a token, and its API accepts only the second one.
CLAUDE = """
if [ "$3" = auth ]; then
    [ -n "$CLAUDE_CODE_OAUTH_TOKEN" ] && found=true || found=false
    echo '{"loggedIn": '$found', "apiProvider": "firstParty", "authMethod": "oauth_token"}'
    exit
fi
cat > /dev/null
echo run >> "$CLAUDE_CONFIG_DIR/runs"
if [ "$CLAUDE_CODE_OAUTH_TOKEN" = dummy-token-2222 ]; then
    echo a > a.txt
    echo '{"type": "assistant", "message": {"id": "m1", "content": []}}'
    echo '{"type": "result", "is_error": false, "result": "Done with dummy-token-2222"}'
else
    echo '{"type": "result", "is_error": true, "terminal_reason": "api_error", "api_error_status": 401}'
    exit 1
fi
"""


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
def test_a_service_rests_until_its_login_works_and_its_program_is_back(service_machine, shop, tmp_path):
    """The stand-in for systemd restarts nothing, so whatever goes on does so in the first process."""
    machine, program = service_machine, tmp_path / "claude"
    write_script(program, CLAUDE)
    work = ("work", "--runtime", "claude", "--name", "owl", "--command", str(program), "--no-sandbox")
    shell = {"CLAUDE_CONFIG_DIR": str(tmp_path), "CLAUDE_CODE_OAUTH_TOKEN": "dummy-token-0000"}

    def troubles():
        return json.dumps(machine.json("brief")["needs_you"])

    def give_token(token):
        write_file(machine.home.service_variables_file, f"CLAUDE_CODE_OAUTH_TOKEN={token}\n".encode())

    refusal = machine.refused(*work, "--service", cwd=shop, env=shell)
    assert refusal["code"] == "bad_login" and "service.env" in refusal["hint"]
    give_token("dummy-token-1111")
    installed = machine.json(*work, "--service", cwd=shop, env=shell)
    try:
        assert "dummy-token" not in Path(installed["path"]).read_text()
        machine.json("task", "add", "Write a", cwd=shop)
        until(lambda: "was refused" in troubles(), 60)
        task = machine.json("task", "show", "T1")
        assert (task["status"], task["attempts"], machine.agent("owl")["lifecycle"]) == ("pending", 0, "active")
        until(lambda: machine.agent("owl")["resting"])
        assert "owl is resting, as its login or its account needs a person." in machine.run("status").stdout

        program.unlink()
        give_token("dummy-token-2222")
        until(lambda: "There is no program" in troubles(), 60)
        assert (tmp_path / "runs").read_text() == "run\n"
        write_script(program, CLAUDE)
        task = until(lambda: (task := machine.json("task", "show", "T1"))["commit"] and task, 60)
        assert "Done with [secret]" in json.dumps(task)
        until(lambda: "claude" not in troubles())
        assert machine.agent("owl")["resting"] == ""
    finally:
        machine.json(*work, "--remove-service", cwd=shop)
    assert machine.agent("owl")["lifecycle"] == "left"
