"""The commands of unattended work, and of the people and leads who steer it."""

from typing import Annotated

from msgspec import Meta, Struct

from nightcrew._protocol import views
from nightcrew._protocol.wire import Command, Count, DurationMs, Token

# A question and its answer are stored as notes that begin with these words.
QUESTION_PREFIX = "Question: "
ANSWER_PREFIX = "Answer: "
# A worker's reasons for giving a task back to wait. The hub knows them by these words, which are in the log.
ON_HOLD = "the task is on hold"  # and then the hold's kind, in brackets
PLAN_WAITS = "its plan waits for approval"
CHANGED_NOTHING = "The run changed nothing."
TEAM_PAUSED = "the team was paused"

# Between a task's holder and whoever may say yes


class ProposePlan(Command[views.Task]):
    topic = "tasks"
    id: str
    plan: str
    epoch: Count | None = None


class AskQuestion(Command[views.Task]):
    """The task is held until a person answers, unless the asker says what it will `assume`."""

    topic = "tasks"
    id: str
    question: str
    epoch: Count | None = None
    options: tuple[str, ...] = ()
    assume: str | None = None


class AskToChangeConfig(Command[views.Task]):
    """The task's work changes .nightcrew.toml to the git blob `blob`, and may land only once a person approves that."""

    topic = "tasks"
    id: str
    blob: Token
    epoch: Count | None = None


class AskToReachHosts(Command[views.Task]):
    """The task failed after its sandbox had refused these destinations. It is held until a person decides on them."""

    topic = "tasks"
    id: str
    hosts: Annotated[tuple[str, ...], Meta(min_length=1, max_length=10)]
    epoch: Count | None = None


class ApproveTask(Command[views.Task]):
    topic = "tasks"
    id: str
    for_repo: bool = False  # allow the hosts that it asks for to every task of its repository
    remarks: str = ""  # from a reviewer's run
    seen: Token | None = None  # the key of what the person was shown; refused as `changed` if that is out of date


class RejectTask(Command[views.Task]):
    topic = "tasks"
    id: str
    reason: str
    seen: Token | None = None


class AnswerQuestion(Command[views.Task]):
    topic = "tasks"
    id: str
    text: str
    seen: Token | None = None


# Between a checkout and the workers


class TakeTask(Command[views.Task]):
    """Claim a task, ready or not, to work on it in a checkout of `repo` or, with `to_hand_off`, to send work from one.

    If a worker holds it, this only stops that worker and keeps others off. Send it again after the release.
    """

    topic = "tasks"
    id: str
    repo: Token
    to_hand_off: bool = False
    force: bool = False  # end the worker's claim now, without its last checkpoint


class HandOffTask(Command[views.Task]):
    """End a claim with no attempt spent, and with `checkpoint` as the work to go on from."""

    topic = "tasks"
    id: str
    repo: Token
    checkpoint: views.Checkpoint | None = None
    base: str | None = None
    to: str | None = None
    note: str = ""
    epoch: Count | None = None
    conversation: str = ""  # what the person and the agent said in the coding session


class FindOwnFiles(Command[list[int]]):
    """The indexes of the `paths` that the task declares, or that the caller's edits for the task have leased."""

    id: str
    paths: tuple[str, ...]


class RecordWork(Command[views.Task]):
    """A finished task's files are in a commit on the caller's host alone. With no `files`, there is no such work."""

    topic = "tasks"
    id: str
    checkpoint: views.Checkpoint
    epoch: Count | None = None


# A worker's own


class BaseBranch(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One base branch of one repository. No base means the repository's default branch."""

    repo: Token
    base: str | None = None
    gates: tuple[Token, ...] = ()  # from the hub, the gates that its tasks name; from a worker, the gates that it has
    sound: bool = True  # from a worker: whether set-up and gates pass on it
    knows_review: bool = False  # from a worker: it has read a [review] table there, as release 0.1 cannot


class Outlook(Struct):
    """What work there is for one worker."""

    lines: list[BaseBranch]  # the base branches that have a task ready for this worker
    more_coming: bool  # a task is running, or waits for something that will pass by itself
    look_again_ms: int | None = None
    stopped: str = ""  # paused, budget or shutdown: why the worker may claim nothing


class LookForWork(Command[Outlook]):
    pass


class ClaimWork(Command[views.Task]):
    """The most urgent ready task on one of these bases. On a base that fails, only a task that is meant to fix it."""

    topic = "tasks"
    lines: Annotated[tuple[BaseBranch, ...], Meta(max_length=200)]
    pass_over: Annotated[tuple[str, ...], Meta(max_length=200)] = ()  # tasks not to take; release 0.1 refuses this


class CheckRun(Command[str]):
    """Why the run on this claim should stop: lost, cancelled, taken, paused, shutdown or lease. Otherwise empty."""

    id: str
    epoch: Count


class WantFiles(Command[None]):
    """A lease has stopped the worker's run. The paths join its task's files, so the next claim leases them at once."""

    topic = "tasks"
    repo: Token
    paths: tuple[str, ...]


class SaveCheckpoint(Command[None]):
    """From the holder; or from a worker that has salvaged the latest claim's worktree, while nobody holds the task."""

    topic = "tasks"
    id: str
    checkpoint: views.Checkpoint


class RecordRun(Command[None]):
    """What one run of a CLI used. It counts even if the claim has been lost."""

    topic = "tasks"
    id: str
    outcome: Token
    duration_ms: DurationMs
    tokens: Count | None = None
    usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class TakeLandingTurn(Command[list[views.Landing]]):
    """Refused as `busy` while another task has the turn. Answers with any landing that must be settled first."""

    topic = "tasks"
    id: str
    repo: Token
    base: str
    epoch: Count | None = None


class EndLandingTurn(Command[None]):
    topic = "tasks"
    id: str
    epoch: Count | None = None


class LogLanding(Command[None]):
    """Sent before the push. From here on, this commit is the only way in which the task can land."""

    topic = "tasks"
    id: str
    landing: views.Landing
    epoch: Count | None = None
    summary: str = ""  # from a holder that has no run to give one


class SettleLanding(Command[views.Task]):
    """The branch contains the commit, which completes the task; or it has moved on without it, and never can."""

    topic = "tasks"
    id: str
    commit: Token
    landed: bool


class ReportTrouble(Command[None]):
    """Something that only a person can mend. It stays in the brief until `key` is cleared.

    The key is a `troubles.TroubleKey` as text.
    With `base` or `gate`, the trouble is shown only while some open task names that base or that gate.
    """

    topic = "roster"
    key: Annotated[str, Meta(max_length=400)]
    text: str
    hint: str
    base: Annotated[str, Meta(max_length=1024)] | None = None
    gate: Token | None = None


class ReportGateFailure(Command[None]):
    """Gates run on members' machines. This has a failure counted in the hub's metrics, and logs nothing."""


class ClearTrouble(Command[bool]):
    """Answers whether there was such a trouble."""

    topic = "roster"
    key: Annotated[str, Meta(max_length=400)]
