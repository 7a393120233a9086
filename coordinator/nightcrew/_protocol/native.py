"""What a coding CLI does with its own task list and its own messages, as the adapter reports it."""

from typing import Literal

from nightcrew._protocol.wire import Command

Status = Literal["pending", "in_progress", "completed", "deleted"]
MESSAGE_KIND = "native"  # of a message that the CLI has delivered itself, and so is in no inbox


class MirrorTask(Command[None]):
    """How one task of such a list stands now. Sending it again changes nothing."""

    topic = "tasks"
    source: str  # LIST#ID, as are those of `after`
    repo: str | None
    title: str
    status: Status
    body: str = ""
    after: tuple[str, ...] = ()
    keeper: str | None = None  # the session that owns it, or else leads the list; None if that one is not there
    acted: bool = False  # its status has just been set, so this is no mere reading of an old list


class RecordMessage(Command[None]):
    topic = "mail"
    to: str  # who need not be a member
    body: str
    subject: str = ""
