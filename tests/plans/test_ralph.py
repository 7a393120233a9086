"""A Ralph loop's prd.json."""

import json

import pytest

from tests.plans.outline import outline


def story(id, **fields):
    return {"id": id, "title": f"Bake {id}", "passes": False} | fields


def test_stories_go_by_priority_and_those_that_pass_are_done(folder):
    assert folder.lines("ralph") == ["US-003", "US-002 | after US-003"]
    assert "Acceptance criteria:\n- The tests pass" in folder.draft("ralph").tasks[0].body


def test_the_next_features_stories_are_new_though_their_ids_are_not(folder):
    folder.imported("ralph")
    folder.write("ralph/prd.json", json.dumps({"branchName": "ralph/cakes", "userStories": [story("US-002")]}))
    assert folder.imported("ralph") == {"added": 1}


def test_a_bare_list_goes_in_order_and_is_known_again_by_its_words(folder):
    rows = [{"description": words, "steps": ["Look"], "passes": False} for words in ("Mix dough", "Heat the oven")]
    assert folder.lines(folder.write("p.json", json.dumps(rows))) == ["1", "2 | after 1"]
    folder.imported("p.json")
    folder.imported(folder.write("p.json", json.dumps([{"description": "Buy flour", "passes": True}, *rows])))
    assert [task.title for task in folder.tasks()] == ["Mix dough", "Heat the oven"]


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        ({"tasks": [story("a", passes=True), story("b")]}, ["a Bake a | done", "b Bake b | follows a"]),
        ({"phases": [{"stories": [story("a")]}, {"stories": [story("b")]}]}, ["a Bake a", "b Bake b | follows a"]),
        ([story("a", priority="low"), story("b", priority="high")], ["b Bake b", "a Bake a | follows b"]),
        ([story("a", dependsOn=["b"]), story("b", dependsOn=[])], ["a Bake a | after b", "b Bake b"]),
        ([story("a", status="cancelled")], ["a Bake a | dropped"]),
        ([story("a", blocked=True)], ["a Bake a | held"]),
        (
            [story("a", passes="partly")],
            ["a Bake a | held", "! p.json, story a: `passes` is 'partly', and not true or false, so it is held."],
        ),
        ([{"passes": False}], ["bad_plan: p.json, entry 1: this story has no `title` or `description`."]),
        (
            [story("a", notes="x" * 400_000)],
            ["too_large: p.json, story a: The task's text is over the limit of 384 KB."],
        ),
    ],
)
def test_other_shapes(folder, data, lines):
    assert outline(folder.root / folder.write("p.json", json.dumps(data))) == lines


def test_another_list_of_tasks_is_a_doubt(folder):
    name = folder.write("p.json", json.dumps({"userStories": [story("a")], "bugs": [{"id": 1, "title": "Burnt"}]}))
    (doubt,) = folder.draft(name).plan_files[0].listing.doubts
    assert "'bugs'" in doubt


def test_stories_may_have_a_status_in_place_of_passes(folder):
    stories = [{"id": "a", "title": "Mix", "status": "done"}, {"id": "b", "title": "Bake", "status": "open"}]
    assert folder.lines(folder.write("p.json", json.dumps({"stories": stories}))) == ["b"]
