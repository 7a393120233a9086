import re

import msgspec

from nightcrew._core.state.task import NEXT_STATUS
from nightcrew._protocol import events as ev, limits
from nightcrew._protocol.times import format_duration
from tests.support import CHECKOUT

DOCS = CHECKOUT / "docs"


def rows(page):
    lines = (DOCS / page).read_text().splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("| ")]


def written(name, value):
    if "_BYTES" in name:
        return f"{value / limits.KB:g} KB"
    if name.endswith("_S"):
        return format_duration(int(value * 1000))
    return format_duration(value) if "_MS" in name else f"{value:,}"


def test_the_limits_page_has_every_limit_and_its_value():
    documented = {name.strip("`"): value for _, value, name in rows("reference/limits.md") if name != "Name"}
    actual = {name: written(name, value) for name, value in vars(limits).items() if name.isupper() and name != "KB"}
    assert documented == actual


def test_the_format_page_has_every_event_and_its_fields():
    documented = {row[0].strip("`"): row[1].strip("`").split() for row in rows("internals/format.md")}
    for kind in ev.Event.__subclasses__():
        fields = [field.encode_name + "?" * (not field.required) for field in msgspec.structs.fields(kind)]
        assert documented.get(kind.__struct_config__.tag) == fields


def test_the_format_pages_example_is_an_entry():
    example = re.search(r"```json(.*?)```", (DOCS / "internals/format.md").read_text(), re.DOTALL)[1]
    (record,) = ev.decode_entry(example.encode(), 1).commands
    assert ev.decode_events(record) == [ev.BriefAcked("pat", 1_800_000_000_000)]


def test_the_rules_page_has_every_legal_move():
    documented = {row[0].strip("`"): set(re.findall(r"`(\w+)`", row[1])) for row in rows("reference/rules.md")}
    for status, moves in NEXT_STATUS.items():
        assert documented[status] == set(moves.values())
