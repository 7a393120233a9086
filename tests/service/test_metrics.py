"""The hub's metrics, and the Prometheus, Grafana and Compose files in deploy/ that use them."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nightcrew._host.hub_settings import load_settings
from nightcrew._protocol import commands as c
from nightcrew._protocol.wire import Actor
from nightcrew._protocol.workers import landing_queue as q, submissions, work
from tests.rigs.hub import call, join, link, monitoring_page, refused, team_of
from tests.rigs.night import Night
from tests.support import CHECKOUT, NIGHTCREW, make_repo, until

pytestmark = pytest.mark.slow

DEPLOY = CHECKOUT / "deploy"


def require_program(name):
    if not shutil.which(name) and not os.environ.get("CI"):
        pytest.skip(f"{name} is not on PATH. It is in Debian's package prometheus.")
    return name


def scraped(machine):
    return [
        sample
        for family in text_string_to_metric_families(monitoring_page(machine, "/metrics")[1])
        for sample in family.samples
    ]


def figures(machine, team):
    """A team's samples, as in {"tasks pending": 1}. A key has the other labels' values, in the order of their names."""
    return {
        " ".join([s.name.removeprefix("nightcrew_"), *(v for k, v in sorted(s.labels.items()) if k != "team")]): s.value
        for s in scraped(machine)
        if s.labels.get("team") == team
    }


async def report_runs(machine):
    async with link(machine) as hub_link:
        joined = await hub_link.call(team_of(machine), c.Join("wes", runtime="claude", works_in=("hushed-repo",)))
        runs = (work.RecordRun("T4", "ok", 9, 1200, 8.5), work.RecordRun("T4", "ok", 9, 300))
        for command in (c.Heartbeat(), *runs, q.ReportFlake("tests"), q.ReportFlake("tests", "T4")):
            await hub_link.call(team_of(machine), command, Actor("wes", joined.incarnation))


def do_some_of_everything(machine):
    """Whatever has the word `hushed` in it must reach no label."""
    for name in ("ada", "bob", "eve"):
        join(machine, name)
    for _ in range(4):
        call(machine, c.AddTask("A hushed title", repo="hushed-repo"))
    for name, id in (("ada", "T1"), ("bob", "T2"), ("eve", "T3")):
        call(machine, c.ClaimTask(id), name)
    call(machine, c.FailTask("T1", "A hushed reason"), "ada")
    call(machine, work.HandOffTask("T2", "hushed-repo"), "bob")
    call(machine, c.MarkDead("eve"))
    call(machine, c.Send(("bob",), "A hushed body"), "ada")
    call(machine, c.TakeLease("hushed-repo", ("hushed/**",)), "ada")
    with refused("recipient_dead"):
        call(machine, c.Send(("eve",), "hello"))
    with refused("lease_conflict"):
        call(machine, c.TakeLease("hushed-repo", ("hushed/a",)), "bob")
    call(machine, c.SetSetting("budget_usd.claude", "10"))
    asyncio.run(report_runs(machine))


def test_a_teams_figures_start_at_zero_follow_its_work_and_go_with_it(box):
    zeros = ("failed_attempts_total", "events_total task_failed", "reclaims_total", "tasks_ready", "workers_alive")
    before = until(lambda: figures(box, box.team))
    assert [before[name] for name in zeros] == [0] * len(zeros)
    do_some_of_everything(box)
    found = figures(box, box.team)
    expected = {
        "tasks pending": 3,
        "tasks failed": 1,
        "tasks_ready": 3,
        "workers_alive": 1,
        "team_paused": 0,
        "agents idle offline custom": 1,
        "agents idle alive claude": 1,
        "agents stuck alive custom": 0,
        "failed_attempts_total": 1,
        "events_total task_failed": 1,
        "reclaims_total": 1,
        "handoffs_total": 1,
        "task_waiting_seconds_count": 3,
        "task_working_seconds_count": 3,
        "mail_sent_total": 1,
        "mail_bounced_total": 1,
        "mail_unread agent": 1,
        "leases": 1,
        "lease_conflicts_total": 1,
        "tokens_total claude": 1500,
        "cost_usd_total claude": 8.5,
        "unpriced_runs_total claude": 1,
        "budget_limit claude usd": 10,
        "budget_spent claude usd": 8.5,
        "budget_spent all tokens": 1500,
        "task_seconds_total running": 0.018,
        "gate_flakes tests": 2,
        "events_total gate_flaked": 2,
        "landing_queue_entries gates": 0,
    }
    assert {name: found.get(name) for name in expected} == expected
    assert found["mail_oldest_unread_age_seconds agent"] > 0 == found["mail_oldest_unread_age_seconds absent"]
    assert not re.search(r'hushed|"T[0-9]', monitoring_page(box, "/metrics")[1])
    documented = (CHECKOUT / "docs/reference/monitoring.md").read_text()
    served = re.findall(r"^# TYPE nightcrew_(?!process_)(\w+)", monitoring_page(box, "/metrics")[1], re.MULTILINE)
    assert [name for name in served if f"`{name}`" not in documented] == []

    call(box, c.DeleteTeam(box.team))
    assert figures(box, box.team) == {}
    call(box, c.CreateTeam(box.team))
    assert until(lambda: figures(box, box.team))["mail_sent_total"] == 0


def test_the_landing_queue_is_counted_by_stage_and_its_time_by_kind(box):
    for id in ("T1", "T2", "T3", "T4"):
        call(box, c.ClaimTask(call(box, c.AddTask("Work", repo="shop")).id))
        call(box, q.JoinQueue(id, "shop", "main"))
    call(box, q.ReportStage("T1", q.Stage.GATES, "", "a" * 40, "work"))
    found = figures(box, box.team)
    assert [found[f"landing_queue_entries {stage}"] for stage in ("gates", "building", "waiting")] == [1, 1, 2]
    assert found["task_seconds_total waiting"] > 0 == found["task_seconds_total gates"]
    call(box, q.LeaveQueue("T1"))
    assert figures(box, box.team)["task_seconds_total gates"] > 0


async def review_one_of_two(machine):
    async with link(machine) as hub_link:
        joined = await hub_link.call(team_of(machine), c.Join("wes", works_in=("shop",)))
        steps = [submissions.DeclarePolicy("shop", None, submissions.ReviewPolicy("any"))]
        for id in ("T1", "T2"):
            steps += [c.AddTask("Work"), c.ClaimTask(id), submissions.SubmitWork(id, "shop", "c0", "c1", "work")]
        for command in (*steps, c.ClaimTask("T1"), submissions.EndReview("T1", finished=False), c.ClaimTask("T1")):
            await hub_link.call(team_of(machine), command, Actor("wes", joined.incarnation))


def test_reviews_are_counted_while_they_wait_and_by_their_outcome(box):
    asyncio.run(review_one_of_two(box))
    found = figures(box, box.team)
    assert [found[f"verdicts_total {outcome}"] for outcome in ("approved", "rejected", "silent")] == [0, 0, 1]
    assert found["tasks_awaiting_review"] == 1


def test_failed_gates_are_counted_from_sessions_and_from_workers(box, tmp_path, spawn):
    gates = '[gates]\ntests = "test ! -e broken"\n[on]\ntask_completed = ["tests"]\n'
    night = Night(box, tmp_path, spawn, gates, remote=False)
    call(box, c.SetSetting("max_attempts", "1"))
    night.add("touch broken")
    night.finish(night.start("--drain"))
    assert figures(box, box.team)["gate_failures_total"] == 1
    repo = make_repo(tmp_path / "other", None, {".nightcrew.toml": f'team = "{box.team}"\nrepo = "o-1"\n{gates}'})
    (repo / "broken").touch()
    call(box, c.ClaimTask(call(box, c.AddTask("Work")).id))
    assert box.refused("task", "done", "T2", cwd=repo)["code"] == "gate_failed"
    assert figures(box, box.team)["gate_failures_total"] == 2


def test_the_alert_rules():
    subprocess.run(
        [require_program("promtool"), "test", "rules", "alerts.test.yml"], cwd=DEPLOY / "prometheus", check=True
    )


def start_as_the_image_does(machine, spawn):
    """The Dockerfile's command line, with Compose's arguments, on free loopback ports."""
    entrypoint = json.loads(re.search(r"^ENTRYPOINT (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[1])
    args = [re.sub(r"^0\.0\.0\.0:.*", "127.0.0.1:0", arg) for arg in entrypoint[entrypoint.index("nightcrew") + 1 :]]
    added = ("--person=pat", "--advertise=127.0.0.1:4747", "--json")
    hub = spawn([NIGHTCREW, *args, *added], env=machine.env, stdout=subprocess.PIPE)
    assert json.loads(hub.stdout.readline())["metrics_url"]
    return hub


def start_prometheus(machine, folder, spawn):
    """With the shipped configuration, only quicker and pointed at this hub. Returns a function that asks its API."""
    shutil.copytree(DEPLOY / "prometheus", folder)
    config, log = folder / "prometheus.yml", folder / "log"
    config.write_text(
        config.read_text().replace("15s", "500ms").replace("hub:9747", str(load_settings(machine.home).metrics))
    )
    with log.open("w") as stderr:
        options = (f"--config.file={config}", f"--storage.tsdb.path={folder}/data", "--web.listen-address=127.0.0.1:0")
        spawn(["prometheus", *options], stderr=stderr)
    until(lambda: "Server is ready" in log.read_text())
    address = re.search(r'"Listening on".* address=(\S+)', log.read_text())[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, **query):
        with opener.open(f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(query)}", timeout=20) as response:
            return json.load(response)["data"]

    return ask


def test_prometheus_scrapes_the_hub_and_answers_every_query_of_the_dashboards(machine, tmp_path, spawn):
    require_program("prometheus")
    hub = start_as_the_image_does(machine, spawn)
    ask = start_prometheus(machine, tmp_path / "prometheus", spawn)

    def has_data(query):
        query = query.replace("$team", "default").replace("$__rate_interval", "5m")
        found = any(series["value"][1] != "NaN" for series in ask("query", query=query)["result"])
        return found or "nightcrew_stream_copies" in query  # Only in a cluster; see hub/test_cluster.py.

    until(lambda: has_data("nightcrew_tasks"))
    do_some_of_everything(machine)
    subprocess.run(
        [require_program("promtool"), "check", "metrics"],
        input=monitoring_page(machine, "/metrics")[1],
        text=True,
        check=True,
    )
    boards = [json.loads(file.read_text()) for file in (DEPLOY / "grafana/dashboards").glob("*.json")]
    assert {board["uid"] for board in boards} == {"nightcrew-team", "nightcrew-hub"}
    for query in (target["expr"] for board in boards for panel in board["panels"] for target in panel["targets"]):
        until(lambda: has_data(query), what=query)  # noqa: B023
    assert ask("label/team/values", **{"match[]": "nightcrew_tasks"}) == ["default"]
    raised = {"NightcrewFailingTasks", "NightcrewBudgetNearlySpent", "NightcrewReadyWorkWithNoWorker"}
    call(machine, c.MarkDead("wes"))
    until(lambda: {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]} == raised)
    for name in set(re.findall(r"nightcrew_\w+", (DEPLOY / "prometheus/alerts.yml").read_text())):
        assert has_data(name), name
    hub.terminate()
    assert hub.wait(30) == 0


@pytest.mark.parametrize("file", ["compose.yaml", "compose.cluster.yaml"])
def test_compose_publishes_only_on_loopback_and_wants_a_password(tmp_path, file):
    compose = [found] if (found := shutil.which("docker-compose")) else ["docker", "compose"]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "NIGHTCREW_PERSON": "pat"}
    if not shutil.which(compose[0]) or subprocess.run([*compose, "version"], env=env, capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed.")
    argv = [*compose, "--env-file", os.devnull, "-f", DEPLOY / file, "config", "--format", "json"]
    without = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert without.returncode and "GRAFANA_PASSWORD" in without.stderr
    services = json.loads(subprocess.check_output(argv, env=env | {"GRAFANA_PASSWORD": "x"}))["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(re.search(r":v?[0-9]+\.[0-9]+\.[0-9]+$", each["image"]) for each in services if "image" in each)
    assert all(Path(v["source"]).exists() for each in services for v in each["volumes"] if v["type"] == "bind")
