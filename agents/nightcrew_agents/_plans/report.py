"""The collision report, as lines for a person and as a JSON value."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from nightcrew._protocol.plans import Planned
from nightcrew_agents._plans.analysis import analyse
from nightcrew_agents._text.safe import counted, one_line, several

_ROWS_MAX = 200
_NAMES_MAX = 12
_READ_ONLY_VERB = re.compile(
    r"\W*(?:(?:final|manually)\s+)?(?:run|re-?run|verify|validate|review|check(?:point)?|confirm|ensure|investigate"
    r"|research|audit|measure|inspect|read|smoke|evaluate|analy[sz]e|decide|deploy|announce|ask|demo)\b",
    re.IGNORECASE,
)


def sounds_read_only(title: str) -> bool:
    return bool(_READ_ONLY_VERB.match(title))


def seems_to_change_nothing(task: Planned) -> bool:
    return not (task.files or task.container or task.no_change) and sounds_read_only(task.title)


class Report:
    """Covers the open tasks of `planned`, which must have no cycle. `names` and `inferred` are by key."""

    def __init__(
        self,
        planned: Sequence[Planned],
        *,
        names: Mapping[str, str] = {},
        inferred: Mapping[str, Sequence[str]] = {},
        warnings: Sequence[str] = (),
    ) -> None:
        self._names = names
        self.inferred = inferred
        self.warnings = list(warnings)
        self.tasks = [task for task in planned if task.state == "open"]
        self._work = [task for task in self.tasks if not task.container]
        self._without_files = [task for task in self._work if not (task.files or task.no_change)]
        self.analysis = analyse(self.tasks)
        startable = {task.key for task in self._work if not task.hold} or {task.key for task in self._work}
        self.workers = max((len(startable.intersection(wave)) for wave in self.analysis.waves), default=0)
        if not self.analysis.is_complete:
            self.warnings.append("Too many patterns overlap to compare them all, so some collisions are not listed.")

    def name(self, key: str) -> str:
        return self._names.get(key, key)

    def value(self) -> dict[str, Any]:
        return {"tasks": [self._task_value(task) for task in self.tasks], **self.findings()}

    def findings(self) -> dict[str, Any]:
        return {
            "collisions": [{"tasks": self._named(keys), "path": path} for keys, path in self.analysis.collisions],
            "no_known_files": [self.name(task.key) for task in self._without_files],
            "waves": [self._named(wave) for wave in self.analysis.waves],
            "critical_path": self._named(self.analysis.critical_path),
            "workers": self.workers,
            "warnings": self.warnings,
        }

    def text(self) -> str:
        """The whole report except the warnings, which belong on stderr."""
        if not self.tasks:
            return "No task is open."
        analysis = self.analysis
        collisions = [f"{one_line(path, 120)}: {self._name_list(keys)}" for keys, path in analysis.collisions]
        waves = [f"{number:>2}  {self._name_list(wave)}" for number, wave in enumerate(analysis.waves, 1)]
        chain = self._name_list(analysis.critical_path).replace(", ", " > ")
        sections = [
            _section("Tasks", "", [self._task_rows(task) for task in self.tasks[:_ROWS_MAX]], len(self.tasks)),
            _section("Collisions", "these could run together but share a file, so they take turns", collisions),
            _section("No known files", "nothing keeps these from colliding", list(self._rows_without_files())),
            _section("Waves", "each can run at once", waves),
            f"Critical path ({len(analysis.critical_path)}): {chain}",
            self.summary(),
        ]
        return "\n\n".join(filter(None, sections))

    def short_lines(self) -> list[str]:
        """A few lines, for after an import."""
        if not self._work:
            return []
        lines = [
            f"  {one_line(path, 120)}: {self._name_list(keys)} take turns"
            for keys, path in self.analysis.collisions[:5]
        ]
        if first := [task.key for task in self._work if task.tests_first]:
            lines.append(f"Tests first: {self._name_list(first)}. They land with the work that makes them pass.")
        if checks := [task.key for task in self._work if task.no_change]:
            lines.append(f"May change nothing: {self._name_list(checks)}.")
        if idle := [task.key for task in self._work if seems_to_change_nothing(task)]:
            lines.append(f"Seeming to change no file: {self._name_list(idle)}. `task edit ID --no-change` allows that.")
        return [self.summary(), *lines, "`nightcrew plan check` has the whole report."]

    def summary(self) -> str:
        tasks = counted(len(self._work), "task")
        if held := sum(1 for task in self._work if task.hold or task.approval):
            tasks += f" ({held} on hold)"
        risks = counted(len(self.analysis.collisions), "collision")
        if self._without_files:
            risks += f" and {len(self._without_files)} whose files are not known"
        waves = counted(len(self.analysis.waves), "wave")
        return f"{tasks} in {waves}, with {risks}. The plan can use {counted(self.workers, 'worker')}."

    def _named(self, keys: Sequence[str]) -> list[str]:
        return [self.name(key) for key in keys]

    def _name_list(self, keys: Sequence[str]) -> str:
        return several(self._named(keys), _NAMES_MAX)

    def _task_value(self, task: Planned) -> dict[str, Any]:
        fields = msgspec.structs.asdict(task)
        del fields["state"]
        return {
            "id": self.name(task.key),
            "source": fields.pop("key"),
            **fields,
            "status": "pending",
            "holds": [{"kind": "manual", "detail": task.hold}] if task.hold else [],
            "after": self._named(task.after),
            "parent": task.parent and self.name(task.parent),
            "needs": msgspec.structs.asdict(task.needs) | {"not_runtime_of": self._named(task.needs.not_runtime_of)},
            "inferred": list(self.inferred.get(task.key, ())),
        }

    def _task_rows(self, task: Planned) -> str:
        inferred = self.inferred.get(task.key, ())
        details = {
            "repository": task.repo and one_line(task.repo, 128),
            "after": self._name_list(task.after),
            "part of": task.parent and one_line(self.name(task.parent), 120),
            "files": several([pattern for pattern in task.files if pattern not in inferred], _NAMES_MAX),
            "inferred": several(inferred, _NAMES_MAX),
            "may": _allowed(task),
            "on hold": task.hold and one_line(task.hold, 100),
        }
        head = f"{one_line(self.name(task.key), 120)}  {one_line(task.title, 100)}"
        if task.container:
            head += " (group)"
        return "\n".join([head, *(f"      {label}: {text}" for label, text in details.items() if text)])

    def _rows_without_files(self) -> Iterator[str]:
        for task in self._without_files:
            remark = " (seems to change no file)" if seems_to_change_nothing(task) else ""
            yield f"{one_line(self.name(task.key), 120)}  {one_line(task.title, 80)}{remark}"


def _allowed(task: Planned) -> str:
    marks = {"leave its tests failing, for later tasks to land": task.tests_first, "change nothing": task.no_change}
    return "; ".join(words for words, is_set in marks.items() if is_set)


def _section(title: str, meaning: str, rows: Sequence[str], count: int | None = None) -> str:
    """`count` is how many rows there are in all, if `rows` has only the first of them."""
    count = len(rows) if count is None else count
    if not count:
        return ""
    head = f"{title} ({count}): {meaning}" if meaning else f"{title} ({count})"
    more = [f"… {count - _ROWS_MAX} more (--json has them all)"] if count > _ROWS_MAX else []
    return "\n  ".join([head, *rows[:_ROWS_MAX], *more])
