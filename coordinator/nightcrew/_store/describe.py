"""One line of plain words for each event, as `log` shows it."""

from collections.abc import Callable
from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict

from nightcrew._core.engine.bounds import clip, clip_failure, first_few
from nightcrew._protocol import events as ev
from nightcrew._protocol.times import format_duration, instant


def _after_colon(text: str) -> str:
    return f": {text}" if text else ""


def _failure(text: str) -> str:
    """A failure made so short that `describe`'s own cut leaves its cause in."""
    return clip_failure(text, 250)


def _part_of(what: str) -> str:
    if what == "secret":
        return "pushing the withheld work of "
    if what in ("flag", "review"):
        return "the work on "
    return "" if what in ("approval", "suggested") else f"the {what} of "


def _setting(event: ev.SettingChanged) -> str:
    is_duration = event.key.endswith("_after") and isinstance(event.value, int)
    return f"{event.key} is now {format_duration(int(event.value or 0)) if is_duration else event.value}"


def _edited(event: ev.TaskEdited) -> str:
    changed = [
        key for key, value in asdict(event).items() if key not in ("task", "source_digest") and value is not UNSET
    ]
    return f"{event.task} was edited: {', '.join(changed)}"


def _policy(event: ev.PolicyDeclared) -> str:
    where = f"{event.base or 'the default branch'} of {event.repo}"
    if event.policy is None:
        return f"{where} has no [review] table now"
    return (
        f"{where} has reviews by {event.policy.by or 'nobody'}, and holds {first_few(event.policy.hold) or 'nothing'}"
    )


_SENTENCES: dict[type[ev.Event], Callable[[Any], str]] = {
    ev.PersonEnrolled: lambda e: f"{e.name} is a person on the team",
    ev.AgentJoined: lambda e: f"{e.name} joined ({e.runtime} on {e.host})",
    ev.AgentLeft: lambda e: f"{e.name} left",
    ev.AgentDied: lambda e: f"{e.name} died: {e.cause}",
    ev.AgentRevived: lambda e: f"{e.name} was revived",
    ev.PresenceChanged: lambda e: f"{e.name} is {e.presence}",
    ev.AgentRenamed: lambda e: f"{e.name} is now called {e.to}",
    ev.Reminded: lambda e: f"{e.name} was reminded of {first_few(e.tasks) or 'the open tasks'}",
    ev.RallyEnded: lambda e: f"a person prompted {e.name}, so mail may wake it again",
    ev.TaskStalled: lambda e: f"{e.name} is stuck on {e.task}",
    ev.RolesSet: lambda e: f"{e.name} has the roles: {first_few(e.roles) or 'none'}",
    ev.ShutdownRequested: lambda e: f"{e.by} asked {e.name} to shut down{_after_colon(e.reason)}",
    ev.ShutdownAnswered: lambda e: (
        f"{e.name} {'approved' if e.approved else 'rejected'} the shutdown{_after_colon(e.reason)}"
    ),
    ev.LeadSet: lambda e: f"{e.name} is the lead",
    ev.PauseSet: lambda e: f"the team {'is paused' if e.paused else 'was resumed'}",
    ev.SettingChanged: _setting,
    ev.RepoHostsSet: lambda e: f"the sandboxes of {e.repo} may also reach {first_few(e.hosts) or 'nothing'}",
    ev.TeamRestored: lambda e: f"the team was restored from a backup of {instant(e.backup_at):%Y-%m-%d %H:%M} UTC",
    ev.ClockSetBack: lambda e: f"the hub's time was set back by {format_duration(e.by_ms, parts=2)}",
    ev.BriefAcked: lambda e: f"{e.name} has read the brief",
    ev.MessageSent: lambda e: f"{e.id} from {e.sender} to {first_few(e.to + e.cc)}: {e.subject or e.body[:300]}",
    ev.MailRead: lambda e: f"{e.name} read {first_few(e.ids)}",
    ev.MailAcked: lambda e: f"{e.name} acknowledged {e.id}",
    ev.MailWithdrawn: lambda e: f"{e.id} was withdrawn before {e.name} read it",
    ev.SendersTold: lambda e: f"those who wrote to {e.name} were told that it is gone",
    ev.LeaseTaken: lambda e: f"{e.lease.holder} leased {first_few(e.lease.patterns)} ({e.lease.id})",
    ev.LeaseNarrowed: lambda e: f"{e.name} released {first_few(e.dropped)} of {e.id}",
    ev.LeasesEnded: lambda e: f"{first_few(e.ids)} of {e.name} ended: {e.why.replace('_', ' ')}",
    ev.TaskAdded: lambda e: f"{e.by} added {e.task}: {e.title}",
    ev.TaskEdited: _edited,
    ev.TaskNoted: lambda e: f"{e.by} noted on {e.task}: {e.text}",
    ev.TaskClaimed: lambda e: f"{e.name} claimed {e.task} (epoch {e.epoch})",
    ev.TaskCompleted: lambda e: f"{e.name} completed {e.task}{_after_colon(e.summary)}",
    ev.TaskReleased: lambda e: f"{e.name} gave {e.task} back{_after_colon(_failure(e.reason))}",
    ev.TaskReclaimed: lambda e: f"{e.task} is pending again: {e.reason}",
    ev.TaskFailed: lambda e: f"{e.task} failed: {_failure(e.reason)}",
    ev.TaskCancelled: lambda e: f"{e.by} cancelled {e.task}{_after_colon(e.reason)}",
    ev.TaskRetried: lambda e: f"{e.task} is to be tried again",
    ev.PlanProposed: lambda e: f"{e.name} proposed a plan for {e.task}: {e.plan}",
    ev.TaskApproved: lambda e: f"{e.by} approved {_part_of(e.what)}{e.task}",
    ev.TaskRejected: lambda e: f"{e.by} rejected {_part_of(e.what)}{e.task}",
    ev.AssumptionMade: lambda e: f"{e.by} went on with {e.task}, assuming {e.assumed}: {e.question}",
    ev.AssumptionAnswered: lambda e: (
        f"{e.by} {'overruled' if e.differs else 'confirmed'} an assumption of {e.task}: {e.answer}"
    ),
    ev.AssumptionRevised: lambda e: f"{e.revision} is to follow an answer that came too late for {e.task}",
    ev.TaskHostsDecided: lambda e: f"{e.task} {'may' if e.allowed else 'may not'} reach {first_few(e.hosts)}",
    ev.TaskSecretsFound: lambda e: f"the work on {e.task} seems to hold a secret: {first_few(e.fingerprints)}",
    ev.TaskSecretsPassed: lambda e: f"{e.by} passed a false alarm on {e.task}: {first_few(e.fingerprints)}",
    ev.TaskSummarized: lambda e: f"{e.name} {'gave up on' if e.gave_up else 'summed up'} {e.task}: {e.summary}",
    ev.ClaimEdited: lambda e: f"{e.name} began to edit for {e.task}",
    ev.StoppedByLease: lambda e: f"a lease stopped {e.name} on {e.task}",
    ev.TaskCheckpointed: lambda e: (
        f"{e.name} saved {e.task} as {e.checkpoint.commit[:10]}{'' if e.checkpoint.pushed else ', not pushed'}"
    ),
    ev.RunRecorded: lambda e: f"{e.name} ran {e.runtime} on {e.task} for {format_duration(e.duration_ms)}: {e.outcome}",
    ev.LandingTurnTaken: lambda e: f"{e.task} has the turn to land on {e.base}",
    ev.LandingTurnEnded: lambda e: f"{e.task} gave up its turn to land",
    ev.QueueJoined: lambda e: f"{e.task} joined the queue to land on {e.base}",
    ev.QueueStageReached: lambda e: f"{e.task} in the landing queue: {e.stage} {e.commit[:10]}".strip(),
    ev.QueueLeft: lambda e: f"{e.task} left the landing queue{', as its lander fell silent' if e.lapsed else ''}",
    ev.GateFlaked: lambda e: f"the gate {e.gate} failed and then passed, for {e.task or e.name}",
    ev.LandingLogged: lambda e: f"{e.name} is landing {e.task} as {e.landing.commit[:10]}",
    ev.LandingSettled: lambda e: f"{e.commit[:10]} of {e.task} {'has landed' if e.landed else 'did not land'}",
    ev.TestsLeft: lambda e: f"{e.name} left the tests of {e.task} as {e.tests.commit[:10]}, to land with later work",
    ev.TestsLanded: lambda e: f"the tests of {e.task} landed with {e.landed_with}",
    ev.TestsGivenUp: lambda e: f"{e.by} gave up the tests of {e.task}",
    ev.PolicyDeclared: _policy,
    ev.WorkSubmitted: lambda e: f"{e.submitted.by} submitted {e.submitted.work[:10]} for {e.task}",
    ev.FlagsApproved: lambda e: f"{e.by} let {e.task} go on in spite of its flags",
    ev.VerdictProposed: lambda e: f"the run of {e.name} would {'approve' if e.approves else 'reject'} {e.task}",
    ev.VerdictGiven: lambda e: (
        f"the review of {e.task} by {e.verdict.by}: {e.verdict.outcome}{_after_colon(e.verdict.text)}"
    ),
    ev.RuntimeGaveUp: lambda e: f"{e.runtime} is not to try {e.task} again unchanged",
    ev.LessonLeft: lambda e: f"{e.by} left lesson {e.id} for {e.repo}: {e.text}",
    ev.LessonDropped: lambda e: f"{e.by} dropped lesson {e.id}",
    ev.ConversationAttached: lambda e: f"{e.by} attached a conversation to {e.task}",
    ev.ReviewOpened: lambda e: f"{e.by} put {first_few(e.tasks)} up for review on {e.branch}",
    ev.TaskMerged: lambda e: f"{e.task} is merged into its base",
    ev.RepairWanted: lambda e: (
        f"{e.task} is to "
        + (f"revert {e.repair.task}" if e.repair.task else f"resolve a conflict with {e.repair.base}")
    ),
    ev.TextRestored: lambda e: f"the text of {e.task} was fetched from the log",
    ev.TaskReopened: lambda e: f"{e.by} reopened {e.task}: {e.reason}",
    ev.WorkDiscarded: lambda e: f"{e.task} is to start afresh: {e.reason}",
    ev.RevisionWanted: lambda e: f"{e.task} is a revision of {e.revision.task}",
    ev.IssueTaken: lambda e: f"{e.task} has the text of {e.issue.url}",
    ev.IssueWithdrawn: lambda e: f"the issue of {e.task} no longer asks for it",
    ev.CommentTaken: lambda e: f"a comment on the forge has reached {e.task}",
    ev.PullRequestRecorded: lambda e: (
        f"{e.pull.url} is {'being updated' if e.pull.pushing else e.pull.state}: {first_few(e.pull.tasks) or 'no task'}"
    ),
    ev.FeedbackTaken: lambda e: f"feedback on {e.branch} led to {first_few(e.revisions) or 'no revision'}",
    ev.CommitsWanted: lambda e: f"{e.task} is to take in what people added to {e.branch}",
    ev.PostSent: lambda e: f"a comment is on the forge of {e.repo}: {e.kind.replace('_', ' ')} {e.task or ''}",
    ev.ForgeTurnTaken: lambda e: f"{e.name} is writing to the forge of {e.repo}",
    ev.ForgeTurnEnded: lambda e: f"the turn to write to the forge of {e.repo} is free",
    ev.TroubleReported: lambda e: f"{e.name} needs a person: {_failure(e.text)}",
    ev.TroubleCleared: lambda e: f"the trouble {e.key} is over",
    ev.PlanStaged: lambda e: f"{e.by} sent {len(e.tasks)} of a plan's tasks",
    ev.PlanForgotten: lambda e: "a plan that was only partly sent was forgotten",
    ev.PlanAccepted: lambda e: "a plan was accepted",
    ev.PlanUnfolded: lambda e: "part of a plan was put on the board",
    ev.PlanImported: lambda e: f"a plan is on the board, with {e.added} new",
    ev.PlanRequested: lambda e: f"{e.task} is to plan {e.origin}",
    ev.PlanDrafted: lambda e: f"the run of {e.name} handed in a plan for {e.task}",
    ev.TasksProposed: lambda e: f"the plan of {e.task} passed its checks, with {len(e.tasks)} to add",
    ev.ProposalAccepted: lambda e: f"{e.by} imported the plan of {e.task}",
    ev.ScheduleSet: lambda e: f"{e.schedule} is to run every {format_duration(e.every_ms)}",
    ev.ScheduleFired: lambda e: f"run {e.run} of {e.schedule} began",
    ev.ScheduleEnded: lambda e: f"{e.schedule} is to run no more",
    ev.TaskMirrored: lambda e: f"{e.task} is kept by {e.name}, on its CLI's own list",
    ev.HoldPlaced: lambda e: f"{e.task} is on hold ({e.hold.kind}){_after_colon(e.hold.detail)}",
    ev.HoldLifted: lambda e: f"the hold on {e.task} ({e.kind}) was lifted",
}


def describe(event: ev.Event) -> str:
    return clip(" ".join(_SENTENCES[type(event)](event)[:1000].split()), 300)
