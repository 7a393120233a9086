"""Teams that are stopped because their logs cannot be trusted."""

from msgspec import Struct

from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import Command

REPAIR_HINT = (
    "Run `nightcrew repair` on the hub's machine. It restores this log from the last good backup, with every later "
    "entry that is intact. If some are gone for good it says so and changes nothing; `nightcrew repair --accept-loss` "
    "then goes on with what is readable, and uses no id twice."
)


def left_in_doubt(stopped: Refused) -> Refused:
    """In place of a stopped team's refusal, for a write that may be in the log that is repaired."""
    message = f"{stopped.message} This request was under way then, and may have taken effect."
    hint = f"Check in `nightcrew log` once the log is repaired. {stopped.hint}"
    return Refused("outcome_unknown", message, hint, stopped=True)


class Reach(Struct, frozen=True):
    """How far a log had got."""

    seq: int = 0
    writer: str = ""  # the token in that entry
    restoration: str = ""  # names the restore or repair that last cut this log's history short, if any did
    tasks: int = 0  # the last task's number
    lessons: int = 0  # the last lesson's id


class StoppedTeam(Struct):
    name: str
    uid: str
    message: str
    hint: str
    reach: Reach


class ListStoppedTeams(Command[list[StoppedTeam]]):
    for_hub = True
