"""The commands between finished work and the landing queue. `_core/approvals/submitting.py` says how they fit."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from nightcrew._protocol import views
from nightcrew._protocol.wire import Command, Count, Token

ROUNDS_MAX = 10


class ReviewPolicy(Struct, frozen=True, forbid_unknown_fields=True):
    """The [review] table of a base's .nightcrew.toml."""

    by: Literal["other", "any"] | None = None
    """Who reviews each task's work. `"other"` prefers a worker of another runtime than the author's, and `"any"` takes
    the first worker that is free. Without this key there is no reviewer."""
    rounds: Annotated[int, Meta(ge=1, le=ROUNDS_MAX)] = 2
    """After this many rejections of a task's work, a person decides."""
    hold: Annotated[tuple[Token, ...], Meta(max_length=50)] = ()
    """The kinds of flag that make work wait for a person. Any kind in docs/reference/evidence.md may be named, except
    `unreviewed`."""

    @property
    def can_stop_work(self) -> bool:
        return bool(self.by or self.hold)


class ReviewOutcome(StrEnum):
    APPROVED = "approved"
    REJECTED = "rejected"
    SILENT = "silent"  # The reviewer's run failed, or ended with no verdict.


class DeclarePolicy(Command[None]):
    """What the caller has just read on a base. No base means the default branch, and no policy that it has no table."""

    topic = "tasks"
    repo: Token
    base: Annotated[str, Meta(max_length=1024)] | None = None
    policy: ReviewPolicy | None = None


class SubmitWork(Command[views.Task]):
    """If the work must wait for a reviewer or a person, this ends the claim, with the work as its checkpoint."""

    topic = "tasks"
    id: str
    repo: Token
    start: Token
    work: Token
    branch: Annotated[str, Meta(max_length=1024)] = ""  # to which the work has been pushed
    changes: views.Changes = views.Changes()  # without flags
    files: tuple[str, ...] = ()
    flags: Annotated[tuple[views.Flag, ...], Meta(max_length=50)] = ()
    evidence: views.Evidence = views.Evidence()
    summary: str = ""  # from a holder that has no run to give one
    epoch: Count | None = None


class EndReview(Command[views.Task]):
    """From the reviewer's worker, once its run has ended. What the run decided counts only if the run `finished`."""

    topic = "tasks"
    id: str
    finished: bool
    last_words: str = ""  # of the run, or why it failed
    epoch: Count | None = None
