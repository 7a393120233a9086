from contextlib import ExitStack, closing

import pytest

from tests.sessions.person import Person
from tests.sessions.stand_ins import STAND_INS


@pytest.fixture
def pat(box, repo):
    return Person(box, repo)


@pytest.fixture
def open_cli():
    with ExitStack() as opened:
        yield lambda vendor, *args, **options: opened.enter_context(closing(STAND_INS[vendor](*args, **options)))


@pytest.fixture
def cli(open_cli, box, repo):
    """`cli(vendor)` gives a session in the team's repository, which has fired no hook yet."""
    return lambda vendor="claude", cwd=repo, **options: open_cli(vendor, box, cwd, **options)


@pytest.fixture
def working(cli):
    """`working(vendor)` gives a session that is in its first turn."""

    def start(*args, **options):
        session = cli(*args, **options)
        assert "You are " in session.begin()
        return session

    return start
