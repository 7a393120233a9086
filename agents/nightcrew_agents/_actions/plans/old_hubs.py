"""Importing into a hub of release 0.1, which has no `tests_first`."""

from msgspec.structs import replace

from nightcrew._protocol.plans import Planned
from nightcrew._protocol.refusals import Refused
from nightcrew_agents._actions.context import ActionContext
from nightcrew_agents._actions.plans.sending import stage
from nightcrew_agents._plans.draft import Draft


def drop_marks_unknown_to_hub(context: ActionContext, draft: Draft) -> None:
    """Only those that the import made. A plan in our own TOML has asked for them, and that hub refuses it."""
    keys = {task.key for task in draft.tasks if task.tests_first and not draft.by_key[task.key].plan_file.is_own_format}
    if keys and not _knows_tests_first(context):
        draft.tasks = [replace(task, tests_first=False) if task.key in keys else task for task in draft.tasks]
        draft.warnings.append(
            "The plan writes tests first, and this hub is too old to let them wait for later work, so such a task "
            "fails if its tests do. Upgrade the hub, and import again."
        )


def _knows_tests_first(context: ActionContext) -> bool:
    try:
        stage(context.client, context.repo, [Planned("probe", "Probe", tests_first=True)], check_only=True)
    except Refused as refusal:
        return refusal.code != "unsupported"
    return True
