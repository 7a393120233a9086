"""BMAD's `sprint-status.yaml`, which has the status of each epic and story."""

import re
from typing import NamedTuple

from nightcrew_agents._plans.formats.base import Input
from nightcrew_agents._plans.formats.bmad.stories import number_in_name
from nightcrew_agents._plans.formats.text import bad_plan

FILE_NAME = "sprint-status.yaml"
SUFFIXES = (".yaml", ".yml")
SECTION = re.compile(r"^development_status:", re.M)

_NEXT_SECTION = re.compile(r"^\w[\w-]{0,80}:", re.M)
_LENGTH_MAX = 500_000  # PyYAML is slow on long text.
_EPIC_KEY = re.compile(r"epic-(\w+(?:[-.]\d+)?)")


class Entry(NamedTuple):
    key: str  # such as `1-2-lend-a-book` or `epic-1`
    status: str
    where: str

    @property
    def number(self) -> str:
        """Of a story."""
        return number_in_name(self.key)

    @property
    def epic(self) -> str:
        """Its number, if the entry is that of an epic."""
        found = _EPIC_KEY.fullmatch(self.key)
        return found[1] if found else ""

    @property
    def words(self) -> str:
        return re.sub(r"^(\d+[a-z]?[-.])+", "", self.key).replace("-", " ")


def entries_of(file: Input) -> list[Entry]:
    """Only `development_status` is parsed, since agents write prose that is not valid YAML in the rest."""
    import yaml  # PyYAML is slow to import.

    start = SECTION.search(file.text)
    if not start:
        raise bad_plan(file.name, "it has no `development_status`, so it is not known which stories are done.")
    end = _NEXT_SECTION.search(file.text, start.end())
    source = file.text[start.start() : end.start() if end else None]
    first_line = file.text.count("\n", 0, start.start()) + 1
    if len(source) > _LENGTH_MAX:
        raise bad_plan(f"{file.name}:{first_line}", f"`development_status` is over {_LENGTH_MAX:,} characters long.")
    try:
        section = yaml.compose(source, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        reason = getattr(error, "problem", None) or "it has a control character, or is nested too deeply"
        line = first_line + (mark.line if mark else 0)
        raise bad_plan(f"{file.name}:{line}", f"this is not valid YAML ({reason}).") from None
    statuses = section.value[0][1] if isinstance(section, yaml.MappingNode) else None
    if not isinstance(statuses, yaml.MappingNode):
        raise bad_plan(f"{file.name}:{first_line}", "`development_status` should give each story's status.")
    entries = []
    for key, value in statuses.value:
        where = f"{file.name}:{first_line + key.start_mark.line}"
        fields = value.value if isinstance(value, yaml.MappingNode) else []
        status = next((inner for name, inner in fields if name.value == "status"), value)
        if not (isinstance(key, yaml.ScalarNode) and isinstance(status, yaml.ScalarNode)):
            raise bad_plan(where, "this should be a story and its status, as in `1-2-lend-a-book: done`.")
        if not key.value.endswith("retrospective"):  # That is a meeting.
            entries.append(Entry(key.value[:400], status.value, where))
    return entries
