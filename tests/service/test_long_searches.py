"""A search that takes more than one command's work reaches its client as one answer."""

import pytest

from nightcrew._protocol import commands as c, plans
from tests.rigs.hub import call, join

pytestmark = pytest.mark.slow


def test_a_ready_task_behind_5000_that_wait_for_a_lease_is_listed_and_claimed(box):
    for page in range(10):
        tasks = (plans.Planned(f"{page}-{n}", "Job", files=(f"src/m{page}-{n}/*.py",)) for n in range(500))
        call(box, plans.StagePlan("jobs", "shop", tuple(tasks)))
    call(box, plans.ImportPlan("jobs", 5000))
    free = call(box, c.AddTask("Free", repo="shop", files=("README.md",), priority=3)).id
    join(box, "ada")
    lease = call(box, c.TakeLease("shop", ("src/**",)))
    assert [task.id for task in call(box, c.ListTasks("ready")).items] == [free]
    call(box, c.BreakLease(lease.id))
    call(box, c.TakeLease("shop", ("src/**",)))  # Nothing is known of this lease yet.
    assert call(box, c.ClaimTask(), acting_as="ada").id == free
