"""A log in format 1, which every later release must open."""

import json
import shutil
from pathlib import Path

from nightcrew._host.hub_settings import load_settings
from nightcrew._protocol import events as ev, subjects
from nightcrew._store.log import Log
from nightcrew._store.streams import jetstream
from tests.core.world import REPO, World
from tests.rigs.hub import store

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1"


def lines(name):
    return [json.loads(line) for line in (FIXTURE / f"{name}.jsonl").read_text().splitlines()]


def events(name):
    return [event for line in lines(name) for record in line["entry"]["commands"] for event in record["events"]]


async def load(machine):
    """Put the fixture in place of the hub's logs. Its host's key, whose seed was never kept, becomes this hub's."""
    (old_key,) = (event["nkey"] for event in events("hub") if event["type"] == "host_added" and event["name"] == "box")
    uid = next(e["uid"] for e in events("hub") if e["type"] == "team_created" and e["name"] == "shop")
    key = load_settings(machine.home).founder.nkey
    machine.kill("supervisor", "coordinator")
    async with store(machine) as connection:
        await connection.wait_until_up(30)
        js = jetstream(connection)
        for stream in await js.streams_info():
            await js.delete_stream(stream.config.name)
        await Log(connection, subjects.HUB, "hub").create()
        await Log(connection, "shop", uid).create()
        for line in lines("hub") + lines("team"):
            await js.publish(line["subject"], json.dumps(line["entry"]).replace(old_key, key).encode())
    shutil.rmtree(machine.home.hub / "reach")  # It would tell of the logs that were just removed.
    machine.up()
    machine.env["NIGHTCREW_TEAM"] = "shop"


def test_the_fixtures_hold_every_kind_of_event():
    added = [event for entry in lines("additions-0.2") for record in entry["commands"] for event in record["events"]]
    kinds = {event["type"] for event in events("hub") + events("team") + added}
    assert kinds == {kind.__struct_config__.tag for kind in ev.Event.__subclasses__()}


def test_the_events_that_release_0_2_added_are_read():
    world = World()
    world.log = (FIXTURE / "additions-0.2.jsonl").read_bytes().splitlines()
    state = world.replay().state
    task = state.board.tasks["T1"]
    assert (task.allowed_hosts, task.passed_secrets) == (("packages.example",), ("0" * 12,))
    assert state.settings.hosts == {REPO: ("mirror.example",)}
    assert [(each.entry.task, each.stage) for each in state.standings((REPO, "main"))] == [("T2", "passed")]
    assert (state.settings.gates_at_once, state.flakes[0].gate) == ({"gates_at_once.desk": 3}, "tests")
    reviewed, given_up = state.board.tasks["T3"], state.board.tasks["T4"]
    assert (state.policy_of(REPO, None).by, reviewed.approved_work, reviewed.approved_flags) == (
        "other",
        "w2",
        ("key-1",),
    )
    assert [(verdict.by, verdict.outcome) for verdict in reviewed.verdicts] == [("cy", "rejected"), ("cy", "approved")]
    assert (given_up.given_up_by, given_up.conversation) == (("exec",), "Person: Keep the old name.")
    assert [lesson.text for lesson in state.lessons.values()] == ["`uv run` needs `--frozen` here."]
    from_issue, revision = state.board.tasks["T5"], state.board.tasks["T8"]
    assert (from_issue.issue.number, from_issue.pull_request) == (1, "https://forge.test/pulls/9")
    assert (revision.revision.task, revision.after, revision.body_author.is_person) == ("T5", ("T5", "T7"), True)
    (assumption,) = state.board.tasks["T9"].assumptions
    assert (assumption.options, assumption.answer, assumption.revision) == (("Up", "Down"), "Down", "T10")
    assert state.board.tasks["T11"].planning.origin == "idea.md"
    assert state.board.tasks["T13"].after == ("T12",)


async def test_a_hub_opens_it(own_hub):
    await load(own_hub)
    assert [team["name"] for team in own_hub.json("team", "list")] == ["default", "shop"]
    tasks = own_hub.json("task", "list")
    assert sorted((t["id"], t["title"], t["status"], t["holder"], t["epoch"], t["attempts"]) for t in tasks) == [
        ("T1", "Write the parser", "completed", None, 2, 0),
        ("T10", "Build on it", "pending", None, 1, 0),
        ("T11", "Resolve the conflict", "pending", None, 0, 0),
        ("T12", "Plan it once", "pending", None, 0, 0),
        ("T13", "Plan it nightly", "pending", None, 0, 0),
        ("T14", "On its own list", "pending", None, 0, 0),
        ("T2", "Fuzz the parser", "in_progress", "bob", 1, 0),
        ("T3", "Port it", "failed", None, 1, 1),
        ("T4", "Rewrite it", "pending", None, 0, 0),
        ("T5", "Document it", "pending", None, 1, 1),
        ("T6", "Benchmark it", "cancelled", None, 0, 0),
        ("T7", "Speed it up", "completed", None, 1, 0),
        ("T8", "Tidy up", "completed", None, 1, 0),
        ("T9", "Get it wrong", "pending", None, 1, 0),
    ]
    landed = next(task for task in tasks if task["id"] == "T7")
    assert (landed["plan"], landed["commit"], landed["spend"]["usd"]) == ("Cache the tokens.", "c2", 1.5)
    first, held = (next(task for task in tasks if task["id"] == id) for id in ("T1", "T4"))
    assert (first["body"], first["summary"], first["files"]) == (
        "By recursive descent.",
        "It parses.",
        ["src/parser.py"],
    )
    assert [(note["by"], note["text"]) for note in first["notes"]] == [("bob", "The lexer is done.")]
    assert [hold["detail"] for hold in held["holds"]] == ["Ask pat."]
    assert held["not_before_at"] == "2100-01-01T00:00:00Z"
    assert {a["name"]: (a["lifecycle"], a["roles"], a["lead"]) for a in own_hub.json("agent", "list")} == {
        "pat": ("active", [], False),
        "ada": ("active", [], True),
        "bob": ("active", ["reviewer"], False),
        "cy": ("active", [], False),
        "dee": ("left", [], False),
        "eve": ("dead", [], False),
        "fay": ("active", [], False),
        "wes": ("left", [], False),
    }
    assert [(x["holder"], x["patterns"], x["shared"]) for x in own_hub.json("lease", "list")] == [
        ("bob", ["docs/**"], True)
    ]
    (hit,) = own_hub.json("search", "naive")
    assert [
        (message["from"], message["body"], message["acked_by"]) for message in own_hub.json("thread", hit["id"])
    ] == [
        ("ada", "Which parser, naïve or not?", ["bob"]),
        ("bob", "The recursive one.", []),
    ]
    own_hub.json("agent", "revive", "eve")
    own_hub.json("agent", "join", "eve")
    assert [message["body"] for message in own_hub.json("inbox", "--as", "eve")] == ["Read this in the morning."]
    assert own_hub.json("task", "add", "Go on")["id"] == "T15"
