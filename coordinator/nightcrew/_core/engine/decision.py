"""What a rule is given and what it gives back.

A rule reads the state and never changes it. It lists events on the decision and returns a function that makes its
answer, which is called once those events have been applied. To refuse, a rule raises, and the events are forgotten.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from nightcrew._protocol.events import Event, MessageSent, SignOfLife
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import Actor, Command

S = TypeVar("S")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

Answer = Callable[[], T]


class Unfinished(Refused):
    """A search has done as much work as one command may, and has no answer yet.

    What it found out is cached, so the service runs the command again after those that are waiting.
    """

    def __init__(self) -> None:
        super().__init__("busy", "The hub is still comparing tasks with the file leases.", "Try again.")


@dataclass(frozen=True, slots=True)
class Caller:
    """Who is asking, as far as the broker and the hub's log vouch for it."""

    host: str
    person: str
    actor: Actor | None = None
    is_coordinator: bool = False
    is_invited: bool = False  # The machine holds an invitation, and is not a host yet.

    @property
    def name(self) -> str:
        return self.actor.name if self.actor else self.person


@dataclass(slots=True)
class Decision(Generic[S]):
    """One command being decided: all that its rule may read, and the events and signs of life that it produces."""

    state: S
    caller: Caller
    now: int
    nonce: str  # random, for an incarnation or a uid
    seq: int  # of the entry being built
    messages: int = 0  # how many messages that entry holds so far
    referred: MessageSent | None = None  # the message that the command names, fetched from the log
    events: list[Event] = field(default_factory=list)
    signs_of_life: list[SignOfLife] = field(default_factory=list)

    def emit(self, event: Event) -> None:
        self.events.append(event)


class Handlers:
    """A table from a class of command or event to the one function that deals with it."""

    def __init__(self) -> None:
        self.table: dict[type, Callable[..., Any]] = {}

    def __call__(self, kind: type[Command[Any]] | type[Event]) -> Callable[[F], F]:
        def register(handler: F) -> F:
            self.table[kind] = handler
            return handler

        return register
