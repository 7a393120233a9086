"""The steps of a planning task, for the core's tests."""

from nightcrew._protocol import plans
from nightcrew._protocol.views import Duty
from nightcrew._protocol.workers import planning
from tests.core.world import REPO

ORIGIN = "idea.md"


def planner(world, name="wes", runtime="exec"):
    worker = world.worker(name, runtime)
    worker.beat(duty=Duty(unconfined="", plans=True))
    return worker


def request(runtime="exec", document="Lend books.", **fields):
    return planning.RequestPlan(REPO, ORIGIN, f"Plan {ORIGIN}", runtime, document=document, **fields)


def proposal(task, **of_the_second):
    """Two tasks, of which the second is after the first."""
    key = f"{ORIGIN}:{planning.proposal_tag(task.id, task.epoch)}#"
    second = {"key": f"{key}page", "title": "Page", "after": (f"{key}api",)} | of_the_second
    return planning.ProposeTasks(task.id, (plans.Planned(f"{key}api", "API"), plans.Planned(**second)), "Two", "# TOML")


def import_by_a_reader(world, *titles):
    items = tuple(plans.Planned(f"{ORIGIN}#{number}", title) for number, title in enumerate(titles))
    world.person(plans.StagePlan("read", REPO, items))
    world.person(plans.ImportPlan("read", len(items)))
