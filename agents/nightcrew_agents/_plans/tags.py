"""The tags of one file are separate lists: one may be imported alone, and a fault in one does not stop the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._plans.dependencies import settle_dependencies
from nightcrew_agents._plans.links import PlanFile, link
from nightcrew_agents._text.safe import one_line, several


def only_tag(plan_files: Sequence[PlanFile], tag: str) -> list[PlanFile]:
    """Every file must have the tag."""
    for path, of_file in _by_path(plan_files).items():
        tags = [plan_file.listing.tag for plan_file in of_file if plan_file.listing.tag]
        if not tags:
            raise Refused("bad_usage", f"{path} has no tags.", "--tag is for a Task Master file. Import without it.")
        if tag not in tags:
            message = f"{path} has no tasks under the tag {quote_input(tag)}."
            raise Refused("bad_usage", message, f"Its tags with tasks are: {several(tags, 50)}.")
    return [plan_file for plan_file in plan_files if plan_file.listing.tag == tag]


def without_faulty_tags(plan_files: Sequence[PlanFile]) -> list[PlanFile]:
    """A tag with a fault is left out with a warning. If every tag of a file has one, the first is raised."""
    kept = []
    for path, of_file in _by_path(plan_files).items():
        if len(of_file) > 1:
            other_ids = {item.id for other in plan_files if other.path != path for item in other.listing.items}
            for plan_file in of_file:
                if plan_file.listing.tag and not plan_file.listing.fault:
                    plan_file.listing.fault = _fault_in_links(plan_file, other_ids)
        sound = [plan_file for plan_file in of_file if not plan_file.listing.fault]
        for plan_file in of_file:
            if fault := plan_file.listing.fault:
                if not sound:
                    raise fault
                tag = quote_input(plan_file.listing.tag)
                warning = f"{path}: the tag {tag} is left out, since it has a fault. {one_line(fault.message, 400)}"
                sound[0].listing.warnings.insert(0, warning)
        kept += sound
    return kept


def _by_path(plan_files: Sequence[PlanFile]) -> dict[str, list[PlanFile]]:
    by_path = defaultdict(list)
    for plan_file in plan_files:
        by_path[plan_file.path].append(plan_file)
    return by_path


def _fault_in_links(plan_file: PlanFile, other_ids: set[str]) -> Refused | None:
    """Link a copy of the tag by itself. Its dependencies on other files are left for the import to judge."""
    elsewhere = other_ids - {item.id for item in plan_file.listing.items}
    items = [
        replace(item, after=[id for id in item.after if "#" not in id and id not in elsewhere])
        for item in plan_file.listing.items
    ]
    copy = PlanFile(replace(plan_file.listing, items=items), plan_file.path)
    try:
        settle_dependencies(link([copy], lambda _: None, []), [])
    except Refused as refusal:
        return refusal
    return None
