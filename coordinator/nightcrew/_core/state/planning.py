"""What a planning task keeps beside its definition."""

from msgspec import Struct

from nightcrew._protocol.plans import Planned


class Planning(Struct):
    origin: str  # the document's name in its tasks' keys
    document: str
    hold: bool  # The approved tasks are to be held.
    draft: str = ""  # what a run last handed in, which may be wrong
    drafts: int = 0
    tasks: tuple[Planned, ...] = ()  # as last proposed
    toml: str = ""
    board_digest: str = ""  # of the document's earlier tasks, as they stood at that proposal
