"""Knowing a BMAD story again. The same story may be imported from its file, its folder, its epic or the sprint."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from nightcrew._protocol.names import quote_input
from nightcrew._protocol.plans import Sourced
from nightcrew_agents._plans.formats.bmad import ID_PREFIX, StoryListing, in_order, number_order
from nightcrew_agents._plans.keys import origin_of
from nightcrew_agents._plans.links import PlanFile
from nightcrew_agents._plans.model import Item
from nightcrew_agents._plans.naming import as_origin


def match_stories(plan_files: Sequence[PlanFile], board: Mapping[str, Sourced]) -> None:
    """Amend the listings of stories, so that nothing on the board is added twice. This comes before linking."""
    of_stories = [(each, each.listing) for each in plan_files if isinstance(each.listing, StoryListing)]
    if not of_stories:
        return
    by_id: dict[str, list[Sourced]] = defaultdict(list)
    in_parts = set()  # the files whose checkboxes are on the board, as they are if it was once read as other Markdown
    for key, task in board.items():
        id = key.partition("#")[2]
        if id.startswith(ID_PREFIX):
            by_id[id].append(task)
        elif task.status != "cancelled":
            in_parts.add(origin_of(key))
    keys_in_this_import: dict[tuple[str, str], str] = {}
    for plan_file, listing in of_stories:
        if plan_file.origin in in_parts and (checklist := listing.as_checklist()):
            plan_file.listing = checklist
            continue
        for story, item in zip(listing.stories, listing.items, strict=True):
            key = f"{plan_file.origin}#{item.id}"
            if key not in board:
                _match(item, by_id[item.id], listing)
            # Two files of one import that have the same story get the same key, which is then refused.
            first_key = keys_in_this_import.setdefault((item.id, item.title), item.source or key)
            item.source = None if first_key == key else first_key
            if story.file_name != plan_file.path and as_origin(story.file_name) in in_parts and story.task_lines:
                _hold_as_imported(item, story.file_name, listing)
    _order_story_files([plan_file for plan_file, listing in of_stories if plan_file.listing is listing])


def _match(item: Item, namesakes: list[Sourced], listing: StoryListing) -> None:
    """`namesakes` are the stories on the board that came from other files, and have this one's number."""
    same = [task for task in namesakes if task.title.casefold() == item.title.casefold()]
    if same:
        item.source = same[0].source
        if item.state == "open":
            listing.warnings.append(f"{item.where}: this is taken to be {same[0].id}, from {origin_of(item.source)}.")
    elif item.state == "open" and (others := [task for task in namesakes if task.status != "cancelled"]):
        listing.doubts.append(
            f"{item.where}: {others[0].id}, from {origin_of(others[0].source)}, has this story's number, but is "
            f"called {quote_input(others[0].title)}. This is taken to be another story."
        )


def _hold_as_imported(item: Item, file_name: str, listing: StoryListing) -> None:
    if item.state == "open":
        item.hold = f"its tasks are on the board already, from {file_name}"
        listing.warnings.append(f"{item.where}: this story is held, since {item.hold}.")


def _order_story_files(plan_files: Sequence[PlanFile]) -> None:
    """Story files that are named one by one, as a shell's `*` does, go in the order of their numbers."""
    singles = [plan_file for plan_file in plan_files if len(plan_file.listing.items) == 1]
    singles.sort(key=lambda plan_file: number_order(plan_file.listing.items[0].id.removeprefix(ID_PREFIX)))
    items = [plan_file.listing.items[0] for plan_file in singles]
    keys = {item.where: f"{plan_file.origin}#{item.id}" for plan_file, item in zip(singles, items, strict=True)}
    for item, previous in in_order(items):
        item.after.append(keys[previous.where])
