"""A team of coding agents that outlives its processes.

The names below are the whole public interface. They load on first use, because every `nightcrew` command imports
this package and most never need asyncio or nats-py.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nightcrew._protocol.refusals import Refused, Unreachable
from nightcrew._version import VERSION as __version__

if TYPE_CHECKING:
    from nightcrew._protocol.views import Lease, Message, Sent, Task
    from nightcrew.client import Agent, Team, connect

__all__ = ["Agent", "Lease", "Message", "Refused", "Sent", "Task", "Team", "Unreachable", "__version__", "connect"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'nightcrew' has no attribute {name!r}")
    module = "nightcrew.client" if name in ("Agent", "Team", "connect") else "nightcrew._protocol.views"
    return getattr(import_module(module), name)
