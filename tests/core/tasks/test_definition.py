"""A task's definition is declared once, and what is stored or sent of it is still what release 0.1 wrote."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from msgspec import UNSET

import nightcrew
from nightcrew._core.engine.ledger import Submission
from nightcrew._protocol import commands as c, events as ev, plans, views
from nightcrew._protocol.task_definition import Needs, TaskDefinition, parse_needs, task_fields
from tests.core.world import REPO, World
from tests.support import CHECKOUT

# Written by the code that had each field spelt out in every struct. It must never be made again.
RECORDED = CHECKOUT / "tests" / "fixtures" / "task-definition.json"

EVERY_FIELD = {
    "title": "Sum the cart",
    "body": "Round to cents.",
    "base": "main",
    "after": ("T1",),
    "files": ("src/**",),
    "to": "@dev",
    "needs": Needs(("codex",), ("qa",), ("T1",)),
    "priority": 1,
    "not_before": 1_900_000_000_000,
    "parent": "T2",
    "gates": ("tests",),
    "plan_first": True,
    "no_change": True,
    "fixes_base": True,
    "role": "reviewer",
    "model": "small",
    "skill": "pdf",
}
OF_A_COMMAND = {"repo": REPO, "start_in_ms": 5, "hold": True}
OF_AN_EVENT = {"repo": REPO, "container": True, "source_digest": "d"}
OF_A_PLAN = {"hold": "Wait", "approval": True, "container": True, "start_in_ms": 5}


def encodings():
    """Each struct's JSON with every field set and with none, and the digests that are made from that JSON."""
    commands = [
        c.AddTask("Plain"),
        c.AddTask(**EVERY_FIELD, **OF_A_COMMAND),
        c.EditTask("T1"),
        c.EditTask("T1", plan_first=False, role=None),
        c.EditTask("T1", **EVERY_FIELD, **OF_A_COMMAND),
    ]
    planned = (plans.Planned("plain", "Plain"), plans.Planned("full", **EVERY_FIELD, **OF_A_PLAN))
    others = [
        ev.TaskAdded("T1", "uid", "pat", "Plain", 2),
        ev.TaskAdded("T1", "uid", "pat", holds=(views.Hold("manual"),), source="s", **EVERY_FIELD, **OF_AN_EVENT),
        ev.TaskEdited("T1"),
        ev.TaskEdited("T1", **EVERY_FIELD, **OF_AN_EVENT),
        plans.Planned("done", "Done", "Text", "done", "Wait"),
        *planned,
    ]
    world = World()
    for command in (c.AddTask("First"), c.AddTask("Parent"), plans.StagePlan("p", REPO, planned)):
        world.person(command)
    world.person(plans.ImportPlan("p", len(planned)))
    return {
        "json": [msgspec.json.encode(struct).decode() for struct in (*commands, *others)],
        "request digests": [Submission("id", 0, None, command, "nonce").digest for command in commands],
        "plan digests": [world.state.board.tasks[id].source_digest for id in ("T3", "T4")],
        "view": msgspec.json.encode(world.task("T4")).decode(),
    }


def with_only_the_keys_of(recorded, found):
    """A view may gain keys, at any depth."""
    if isinstance(found, dict):
        return {key: with_only_the_keys_of(recorded[key], value) for key, value in found.items() if key in recorded}
    if isinstance(found, list):
        return [with_only_the_keys_of(*pair) for pair in zip(recorded, found, strict=True)]
    return found


def test_json_and_digests_are_as_they_were():
    found, recorded = encodings(), json.loads(RECORDED.read_text())
    view = with_only_the_keys_of(json.loads(recorded["view"]), json.loads(found["view"]))
    found["view"] = json.dumps(view, separators=(",", ":"))
    assert found == recorded


@pytest.mark.parametrize("struct", [c.AddTask, plans.Planned, ev.TaskAdded])
def test_a_new_task_has_every_field_with_its_default(struct):
    defaults = {field.name: field.default for field in msgspec.structs.fields(struct)}
    for field in task_fields():
        if (struct, field.name) != (ev.TaskAdded, "priority"):  # The event always says it.
            assert defaults[field.name] == field.default


@pytest.mark.parametrize("struct", [c.EditTask, ev.TaskEdited])
def test_an_edit_has_every_field_and_leaves_it_unset(struct):
    assert {getattr(struct("T1"), name) for name in TaskDefinition.__struct_fields__} == {UNSET}


def test_the_fields_say_their_type_and_whether_a_claim_fixes_them():
    fields = {field.name: field for field in task_fields()}
    assert fields["base"] == ("base", str | None, None, False)
    assert [name for name, field in fields.items() if field.default is msgspec.NODEFAULT] == ["title"]
    fixed = {name for name, field in fields.items() if not field.may_change_while_held}
    assert fixed >= {"files", "after", "to", "needs", "base", "gates", "plan_first"}
    assert not fixed & {"title", "body", "priority", "not_before", "parent", "no_change", "fixes_base", "role"}


USE_A_NEW_FIELD = """
from tests.core.tasks.test_definition import *

test_json_and_digests_are_as_they_were()
world = World()
assert world.person(c.AddTask("Added", colour="red")).colour == "red"
assert world.person(c.EditTask("T1", title="Edited")).colour == "red"
assert world.person(c.EditTask("T1", colour="blue")).colour == "blue"
world.person(plans.StagePlan("p", REPO, (plans.Planned("a", "Planned", colour="green"),)))
world.person(plans.ImportPlan("p", 1))
world.restart()
assert [task.colour for task in world.person(c.ListTasks()).items] == ["blue", "green"]
"""


def test_one_line_declares_a_new_field_and_alters_no_digest(tmp_path):
    package = shutil.copytree(Path(nightcrew.__file__).parent, tmp_path / "nightcrew")
    file = package / "_protocol" / "task_definition.py"
    next_class = "\n\nclass TaskDefinition("
    file.write_text(file.read_text().replace(next_class, f"    colour: str | None = None\n{next_class}"))
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", USE_A_NEW_FIELD], cwd=CHECKOUT, env=env, check=True)


def test_needs_are_read_as_the_command_line_reads_them():
    needs = parse_needs({"runtimes": "claude, codex,", "roles": ["@qa", "dev,ops"]})
    assert needs == Needs(("claude", "codex"), ("qa", "dev", "ops"))


def test_an_unknown_need_is_refused():
    with pytest.raises(nightcrew.Refused, match="no need called 'gpus'"):
        parse_needs({"gpus": "2"})
