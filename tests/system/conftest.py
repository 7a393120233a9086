import pytest


@pytest.fixture
def own(machine):
    """A running hub that the test may harm."""
    machine.up()
    return machine
