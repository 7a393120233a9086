"""The commands about tests that were written first. `_core/landing/leaving_tests.py` says how they fit."""

from typing import Annotated

from msgspec import Meta

from nightcrew._protocol import views
from nightcrew._protocol.wire import Command, Count, Token


class LeaveTests(Command[views.Task]):
    """Sent once the tests are pushed. They replace any that the task has left before."""

    topic = "tasks"
    id: str
    tests: views.LeftTests
    completes: bool = False  # They are all of a tests-first task's work, and the task is done.
    epoch: Count | None = None


class ReportTestsLanded(Command[None]):
    """The landed branch has all that these tasks' tests would add, so no commit is needed for them."""

    topic = "tasks"
    id: str
    tests: Annotated[tuple[Token, ...], Meta(max_length=200)]
    epoch: Count | None = None
