"""GSD (Get Shit Done): a folder for each phase, with plans such as `02-01-PLAN.md` and a summary of each finished one.

`gsd_tasks` reads the tasks of a plan. Here are the plans' states, and the order among them.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.formats.base import Format, Input, Syntax
from nightcrew_agents._plans.formats.text import bad_plan, keyword
from nightcrew_agents._plans.formats.trackers import common
from nightcrew_agents._plans.formats.trackers.elements import Markup
from nightcrew_agents._plans.formats.trackers.gsd_tasks import PlanTasks
from nightcrew_agents._plans.model import Item, Listing
from nightcrew_agents._plans.naming import as_origin

_FILE_NAME = re.compile(r"(?:.+-)?PLAN\.md|(?:.+-)?PLAN-\d[^.]*\.md")
_NUMBER = r"\d+[A-Za-z]?(?:\.\d+)*"
_PLAN_ID = re.compile(rf"({_NUMBER})-(?:PLAN-)?({_NUMBER})(?![\w.])")
_LENGTH_MAX = 1_000_000  # A plan has a few tasks, and a long file is slow to take apart.
_STOPPED = ("halted", "partial", "blocked", "failed", "incomplete", "paused")


@dataclass(slots=True)
class _Plan:
    id: str
    file: Input
    items: list[Item]
    wave: int | None

    @property
    def last(self) -> Item:
        """The plan is finished when this task is."""
        return next((item for item in reversed(self.items) if item.state == "open"), self.items[-1])


def _is_plan(file: Input) -> bool:
    if file.syntax is not Syntax.TEXT:
        return False
    front = file.front_matter
    has_keys = "phase" in front and any(key in front for key in ("plan", "wave", "depends_on", "files_modified"))
    if (has_keys or ".planning" in file.path.parts) and _FILE_NAME.fullmatch(file.path.name):
        return True
    if "<task" not in front.body and "<feature>" not in front.body:
        return False
    if has_keys and len(front.body) > _LENGTH_MAX:
        return True  # so that it is refused for its length, and not read as other Markdown
    markup = Markup(front.body[:_LENGTH_MAX])
    tasks = markup.named("task")
    if has_keys:
        return bool(tasks or markup.examples or markup.named("feature"))
    return any("type" in task.attributes for task in tasks) or bool(tasks and markup.named("action"))


def _files(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("*PLAN*.md") if _FILE_NAME.fullmatch(path.name)]
    return sorted((path for path in paths if not path.name.endswith("-OUTLINE.md")), key=common.in_number_order)


def _recognises(plan: Input) -> bool:
    if plan.syntax is not Syntax.FOLDER:
        return _is_plan(plan)
    return any(_is_plan(plan.relative(path)) for path in _files(_home(plan) or plan.path))


def _home(plan: Input) -> Path | None:
    """The folder of the phase's plans, which later versions may keep in `plans`."""
    if plan.syntax is Syntax.FOLDER:
        return plan.path if _files(plan.path) else plan.path / "plans"
    return plan.path.parent if plan.path in _files(plan.path.parent) else None


def _read(plan: Input) -> list[Listing]:
    listing = Listing("GSD", [], links_lead_out=True)
    if plan.syntax is not Syntax.FOLDER:
        plans = [_plan(plan, listing)]
    else:
        plans = []
        for path in _files(_home(plan) or plan.path):
            try:
                plans.append(_plan(plan.relative(path), listing))
            except Refused as refusal:
                listing.doubts.append(f"{refusal.message} The plan is passed over.")
                listing.is_whole = False
    for each in plans:
        listing.items += each.items
        if each.last.state == "open":
            _put_in_order(each, plans)
    return [listing]


FORMAT = Format("a GSD PLAN.md, or its phase's folder", _recognises, _read, home=_home)


def _plan_id(file: Input) -> str:
    if _FILE_NAME.fullmatch(file.path.name):
        found = _PLAN_ID.match(file.path.name)
        if file.path.name != "PLAN.md":
            return f"{found[1]}-{found[2]}" if found else file.path.stem.replace("PLAN", "").strip("-")
    phase = re.match(_NUMBER, file.front_matter.text("phase"))
    number = file.front_matter.text("plan") or "01"
    return f"{phase[0]}-{number}" if phase and "-" not in number else number


def _plan(file: Input, listing: Listing) -> _Plan:
    if len(file.text) > _LENGTH_MAX:
        message = f"{file.name}:1: this plan is over {_LENGTH_MAX:,} characters long."
        raise Refused("too_large", message, "Move some of it into a file that the plan names.")
    id, front = _plan_id(file), file.front_matter
    notes = Listing(listing.format, [])
    items = PlanTasks(file, id, notes).read()
    if summary := _summary(file, id):
        status = keyword(summary.front_matter.text("status"))
        for item in items:
            if status in _STOPPED:
                item.hold = f"the plan's summary says {status}"
            else:
                item.state = "done"
        if status in _STOPPED:
            notes.warnings.append(f"{items[0].where}: {summary.name} says {status}, so the plan's tasks are held.")
    else:
        status = front.text("status")
        for item in items:
            common.STATUSES.apply(status, item, notes.warnings if item is items[0] else [])
    if not any(item.state == "open" for item in items):
        return _Plan(id, file, items, wave=None)
    front.texts("depends_on")  # A fault here is this plan's alone, so it is raised before the plans are ordered.
    wave = front.text("wave")
    if wave and not re.fullmatch(r"\d{1,6}", wave):
        raise bad_plan(front.where("wave"), f"the wave {quote_input(wave)} is not a whole number.")
    listing.warnings += notes.warnings
    listing.doubts += notes.doubts
    return _Plan(id, file, items, int(wave) if wave else None)


def _summary(file: Input, id: str) -> Input | None:
    names = [f"{id}-SUMMARY.md", "SUMMARY.md".join(file.path.name.rsplit("PLAN.md", 1))]
    names.append(file.path.name.replace("PLAN-", "SUMMARY-"))
    if len(_files(file.path.parent)) <= 1 and file.path.parent.name[:1].isdecimal():  # a phase with only this plan
        names.append("SUMMARY.md")
    paths = [file.path.parent / name for name in names if name != file.path.name and "/" not in name]
    return next((file.relative(path) for path in paths if path.is_file()), None)


def _put_in_order(plan: _Plan, plans: list[_Plan]) -> None:
    """A plan waits for its `depends_on`. It also follows the wave before its own, unless it names a plan of that."""
    front, first = plan.file.front_matter, next(item for item in plan.items if item.state == "open")
    awaited = []
    for reference in front.texts("depends_on"):
        if sibling := _find(reference, plan, plans):
            awaited.append(sibling)
            first.after.append(sibling.last.id)
        else:
            first.after += _in_other_phases(reference, plan)
    if plan.wave is not None:
        earlier = [other.wave for other in plans if other.wave is not None and other.wave < plan.wave]
        previous = [other for other in plans if earlier and other.wave == max(earlier)]
        if not any(other in awaited for other in previous):
            first.follows = [other.last.id for other in previous]
    elif "depends_on" not in front:  # Before GSD had waves, it ran a phase's plans in order.
        first.follows = [other.last.id for other in plans[: plans.index(plan)] if other.last.state == "open"][-1:]


def _spelling(id: str) -> str:
    """Leading zeros, and the ending of a file's name, do not matter: `02-01-PLAN.md` is `2-1`."""
    name = re.sub(r"-?plan(?:\.md)?$|^plan[- ]|\.md$", "", id.lower().rpartition("/")[2])
    return re.sub(r"(?<!\d)0+(?=\d)", "", name)


def _find(reference: str, plan: _Plan, plans: list[_Plan]) -> _Plan | None:
    """A plan of the same phase, by its id, its file's name, or only its number."""
    wanted = _spelling(reference)
    for other in plans:
        id = _spelling(other.id)
        names = (id, id.rpartition("-")[2], id.replace("-", "."), _spelling(other.file.path.name))
        if other is not plan and wanted in names:
            return other
    return None


def _in_other_phases(reference: str, plan: _Plan) -> list[str]:
    """FOLDER#ID for each unfinished plan that it names, alone or by its phase. If it names none, it is kept."""
    wanted = _spelling(reference)
    home = plan.file.path.parent
    phases = home.parent.parent if home.name == "plans" else home.parent
    found = []
    for folder in sorted(phases.glob("[0-9]*")):
        for path in _files(folder) or _files(folder / "plans"):
            numbers = _PLAN_ID.match(path.name)
            names = [_spelling(path.name), _spelling(folder.name), _spelling(numbers[0]) if numbers else ""]
            if path.parent != home and wanted in names:
                found.append(plan.file.relative(path))
    try:
        others = [_plan(file, Listing("", [])) for file in found]
    except Refused:
        return [reference]
    unfinished = [other for other in others if other.last.state != "done"]
    keys = [f"{as_origin(str(Path(other.file.name).parent))}#{other.last.id}" for other in unfinished]
    return keys if others else [reference]
