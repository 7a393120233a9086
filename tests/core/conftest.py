import pytest

from tests.core.world import World


@pytest.fixture
def world():
    """A team whose log, whatever the test did to it, must fold to the same state."""
    world = World()
    yield world
    assert world.replay() == world.ledger


@pytest.fixture
def pat(world):
    return world.person


@pytest.fixture
def ada(world):
    return world.join("ada", runtime="claude", roles=("dev",))


@pytest.fixture
def bob(world):
    return world.join("bob", host="laptop", runtime="codex", roles=("dev", "qa"))
