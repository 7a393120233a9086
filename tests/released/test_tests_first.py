"""Release 0.1 cannot let tests wait for later work. Its hub still takes such a plan, and the person is told."""

import pytest

from tests.released.installation import Host
from tests.released.shop import Shop
from tests.support import BIN

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PLAN = "- [ ] Write a failing test in tests/t.sh\n- [ ] Add sums to sum.py\n"


def test_an_old_hub_takes_the_plan_and_a_second_import_adds_nothing(tmp_path, released_bin):
    hub, member = Host(released_bin, tmp_path / "hub"), Host(BIN, tmp_path / "member")
    try:
        hub.up()
        member.json("join", hub.json("invite", "laptop")["token"])
        hub.json("team", "create", "shop")
        hub.env["NIGHTCREW_TEAM"] = member.env["NIGHTCREW_TEAM"] = "shop"
        shop = Shop(tmp_path / "shop", "shop")
        (shop.clone / "plan.md").write_text(PLAN)
        hub.json("plan", "import", "plan.md", cwd=shop.clone)
        assert "hub is too old" in member.run("plan", "import", "plan.md", cwd=shop.clone).stderr
        assert len(hub.json("task", "list")) == 2
    finally:
        member.down()
        hub.down()
