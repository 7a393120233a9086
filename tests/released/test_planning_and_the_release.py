"""Release 0.1 knows no planning task, so its hub must say so, and its worker must leave one alone."""

import pytest

from tests.released.installation import Host
from tests.released.shop import Shop
from tests.support import BIN

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ASKING = ("plan", "import", "Add renewals to loans", "--by", "exec")


@pytest.fixture
def join(tmp_path):
    """`join(hubs_bin, members_bin)` gives a hub, a member and their repository."""
    hosts = []

    def start(hubs_bin, members_bin):
        hub, member = Host(hubs_bin, tmp_path / "hub"), Host(members_bin, tmp_path / "member")
        hosts.extend((member, hub))
        hub.up()
        member.json("join", hub.json("invite", "laptop")["token"])
        hub.json("team", "create", "shop")
        return hub, member, Shop(tmp_path / "shop", "shop")

    yield start
    for host in hosts:
        host.down()


def test_a_released_hub_says_that_it_is_too_old(join, released_bin):
    _, member, shop = join(released_bin, BIN)
    error = member.refused(*ASKING, cwd=shop.clone)
    assert (error["code"], "too old" in error["message"]) == ("unsupported", True)


def test_a_released_worker_leaves_a_planning_task_alone(join, released_bin):
    hub, member, shop = join(BIN, released_bin)
    hub.json(*ASKING, cwd=shop.clone)
    shop.add(hub, "echo a > a.txt")
    assert shop.drain(member)["completed"] == ["T2"]
    assert hub.json("task", "show", "T1", cwd=shop.clone)["epoch"] == 0
