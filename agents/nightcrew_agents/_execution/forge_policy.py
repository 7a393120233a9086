"""The [forge] table of .nightcrew.toml."""

from typing import Annotated, Literal

import msgspec

from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.times import parse_duration

_ROUNDS_MAX = 50
_POLL_S_MIN = 1.0


class ForgePolicy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    label: str = "nightcrew"
    """Issues with this label become tasks. If it is empty, no issue does."""
    pull_requests: Literal["night", "task", "off"] = "off"
    """Which pull requests are opened unasked: `"night"` opens one for each base, and `"task"` one for each chain of
    tasks. Those that are already open are kept up to date in any case."""
    rounds: Annotated[int, msgspec.Meta(ge=0, le=_ROUNDS_MAX)] = 5
    """How many of a pull request's commits may have their feedback worked on unasked."""
    poll: str = "1m"
    """How often the forge is asked for news. A duration under a second counts as one second."""

    @property
    def poll_s(self) -> float:
        return max(_POLL_S_MIN, parse_duration(self.poll) / 1000)


def parse_forge_policy(table: dict[str, object], source: str) -> ForgePolicy:
    try:
        policy = msgspec.convert(table, ForgePolicy)
        parse_duration(policy.poll)
    except (msgspec.ValidationError, Refused) as error:
        hint = (
            f'It has `label`, `pull_requests` ("night", "task" or "off"), `rounds` (0 to {_ROUNDS_MAX}) and `poll` '
            '(as in "1m").'
        )
        raise Refused("bad_config", f"[forge] in {source} cannot be read: {str(error).rstrip('.')}.", hint) from None
    return policy
