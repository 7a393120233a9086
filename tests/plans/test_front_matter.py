"""The YAML at the top of a plan."""

import pytest

from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.front_matter import FrontMatter


def test_values_stay_as_they_are_written():
    front = FrontMatter("---\nplan: 01\nafter: [1.10, no]\nowner: null\n---\nText\n", "p.md")
    assert (front.text("plan"), front.texts("after"), front.texts("owner")) == ("01", ["1.10", "no"], [])
    assert (front.body, front.body_line) == ("Text\n", 6)


def test_a_fault_under_another_key_does_no_harm():
    assert FrontMatter("---\nowner: @a: [\nplan: 2\n---\n", "p.md").text("plan") == "2"


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("[&a [x, x], &b [*a, *a]]", "has a YAML alias"),
        ("[" * 500 + "]" * 500, "is nested more than 20 deep"),
        ("x" * 40_000, "is over 32,000 characters long"),
        ("a: b", "is not valid YAML"),
        ("{a: b}", "should be a list of plain values"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_value_is_refused_with_its_line(value, problem):
    with pytest.raises(Refused, match=rf"p\.md:3: `after` in the front matter {problem}"):
        FrontMatter(f"---\nplan: 1\nafter: {value}\n---\n", "p.md").texts("after")
