"""Who may send which command. This table is the whole of it."""

from enum import Enum
from typing import Any

from nightcrew._core.engine.decision import Caller
from nightcrew._core.state.lookup import (
    calling_member,
    find_task,
    in_charge,
    is_a_run,
    is_its_reviewers_run,
    task_under_review,
)
from nightcrew._core.state.next_steps import way_back_to_the_board, way_into_the_base
from nightcrew._core.state.team import Member, State, TeamDecision
from nightcrew._protocol import clocks, commands as c, forges, native, plans, reviews
from nightcrew._protocol.brokers import ShowBrokers
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.wire import Actor, Command
from nightcrew._protocol.workers import (
    context,
    forecasts,
    landing_queue,
    planning,
    run_output,
    secret_findings,
    submissions,
    waiting_tests,
    work,
)


class Audience(Enum):
    READER = "anyone, even a session that has ended"
    ANYONE = "any member"
    AGENT = "an agent, about itself"
    HOLDER = "the task's holder"
    WORKER = "a worker"
    OWNER = "the task's creator or holder, the lead or a person"
    LEAD = "the lead or a person"
    PERSON = "a person"
    INVITED = "a machine with an invitation"
    COORDINATOR = "the coordinator"


# These commands are also for whoever completed a task without landing it, and for people.
_LANDING = (
    work.AskToChangeConfig, work.TakeLandingTurn, work.EndLandingTurn, work.LogLanding, work.RecordWork,
    landing_queue.JoinQueue, landing_queue.ReportStage, landing_queue.LeaveQueue, submissions.SubmitWork,
)  # fmt: skip
_ON_TESTS = (waiting_tests.LeaveTests, waiting_tests.ReportTestsLanded)
# `review --pr` and `plan import` send these, as workers do.
_FOR_A_FORGE = (
    forges.TakeIssue, forges.TakeInCommits, forges.TakeForgeTurn, forges.EndForgeTurn, forges.RecordPullRequest,
    forges.RecordPost,
)  # fmt: skip
# A worker's run acts under the worker's name, but the worker alone begins and ends its claims and its session.
_NOT_FOR_A_RUN = (
    c.Join, c.Leave, c.Rename, c.AnswerShutdown, c.ClaimTask, c.ReleaseTask, work.TakeTask, work.HandOffTask,
    c.CancelTask, c.EditTask, c.UnholdTask, plans.ReleaseImported, plans.SchedulePlan, work.ClearTrouble,
    reviews.RecordReview, reviews.RecordMerged, reviews.AddRepair, reviews.ListBuiltOn, reviews.RestoreText,
    reviews.ReopenTask, work.AskToReachHosts, secret_findings.AskToPassSecrets, landing_queue.ShowPlace,
    landing_queue.ReportFlake, submissions.DeclarePolicy, submissions.EndReview, context.DropLesson, *_FOR_A_FORGE,
    *_ON_TESTS, planning.RequestPlan, planning.ProposeTasks,
)  # fmt: skip
# A reviewer holds the task, and may do nothing with it that its author would.
_NOT_FOR_A_REVIEWER = (
    c.CompleteTask, c.FailTask, work.ProposePlan, work.AskQuestion, c.GuardEdit, work.WantFiles, work.SaveCheckpoint,
    work.HandOffTask, *_LANDING, *_ON_TESTS,
)  # fmt: skip
# These would start work that the person who approves a planner's plan has not seen.
_NOT_FOR_A_PLANNER = (c.AddTask, c.RetryTask, plans.StagePlan, plans.ImportPlan, reviews.ReviseTask)
_FOR_A_RUN = "Work on the task that you were given, and end your turn when it is finished. The worker does the rest."
_COMMANDS: dict[Audience, tuple[type[Command[Any]], ...]] = {
    Audience.READER: (
        c.ShowTeam, c.ListAgents, c.GetBrief, c.ListConcerns, c.Watch, c.ShowMessage, c.ReadThread, c.ShowTask,
        c.ListTasks, c.ListLeases, c.ReadLog, c.Search, c.ListTeams, c.FindConflicts, c.ShowTime, c.ListHosts,
        c.ListAddresses, ShowBrokers, reviews.ListUnmerged, work.CheckRun, forecasts.GetForecast, run_output.ReadOutput,
        work.FindOwnFiles, c.ShowRelease, plans.ListSourced, plans.ListSchedules, context.ListLessons,
        context.ReadConversation, forges.ShowForgeWork, planning.ReadPlanning, clocks.ShowHubTime,
    ),
    Audience.ANYONE: (
        reviews.RecordReview, reviews.RecordMerged, reviews.AddRepair, plans.StagePlan, plans.ImportPlan,
        plans.ReleaseImported, c.Join, c.Beat, c.Heartbeat, c.SetRoles, c.AckBrief, c.Send, c.PeekInbox, c.MarkRead,
        c.Ack, c.AddTask, c.NoteTask, c.ClaimTask, c.TakeLease, c.RenewLeases, c.ReleaseLeases, c.CreateTeam,
        work.ReportGateFailure, work.ClearTrouble, landing_queue.ShowPlace, landing_queue.ReportFlake,
        submissions.DeclarePolicy, reviews.ReviseTask, *_FOR_A_FORGE, planning.RequestPlan,
    ),
    Audience.AGENT: (
        c.Leave, c.AnswerShutdown, c.Rename, c.GuardEdit, c.EndTurn, c.EndRally, c.ReportIdleGate, work.WantFiles,
        native.MirrorTask, native.RecordMessage,
    ),
    Audience.HOLDER: (
        c.CompleteTask, c.ReleaseTask, c.FailTask, work.ProposePlan, work.AskQuestion, work.AskToReachHosts,
        secret_findings.AskToPassSecrets, work.HandOffTask, submissions.EndReview, *_LANDING, *_ON_TESTS,
        planning.ProposeTasks,
    ),
    Audience.WORKER: (
        work.LookForWork, work.ClaimWork, work.SaveCheckpoint, work.RecordRun, work.SettleLanding, work.ReportTrouble,
        run_output.WriteOutput, forges.WithdrawIssue, forges.TakeAnswer, forges.TakeFeedback,
    ),
    Audience.OWNER: (c.EditTask, c.CancelTask, c.RetryTask, c.HoldTask, work.TakeTask, c.UnholdTask),
    Audience.LEAD: (
        c.MarkDead, c.Revive, c.RequestShutdown, c.SetLead, c.SetPaused, c.ReclaimTask, c.BreakLease, work.ApproveTask,
        work.RejectTask, reviews.ListBuiltOn, reviews.RestoreText, reviews.ReopenTask, plans.SchedulePlan,
        plans.EndSchedule, context.DropLesson,
    ),
    Audience.PERSON: (
        c.SetSetting, work.AnswerQuestion, secret_findings.PassSecrets, c.DeleteTeam, c.Invite, c.RevokeHost,
        clocks.ResetClock,
    ),
    Audience.INVITED: (c.AcceptInvitation,),
    Audience.COORDINATOR: (
        c.Sweep, c.EndSessions, c.EnrollPeople, c.ShutOut, c.FoundHub, plans.FollowUp, clocks.SetClockBack,
        clocks.SetHubClockBack,
    ),
}  # fmt: skip
ACCESS = {command: audience for audience, commands in _COMMANDS.items() for command in commands}


def forbidden(audience: Audience, caller: Caller) -> Refused:
    hint = {
        Audience.AGENT: "Give the agent with --as NAME.",
        Audience.PERSON: "Ask a person to run it from their own shell.",
        Audience.COORDINATOR: "It happens by itself.",
    }.get(audience, "Ask by mail: @lead reaches the lead, or the people when there is none.")
    return Refused("forbidden", f"Only {audience.value} may do that, and you are {caller.name}.", hint)


def check_caller(caller: Caller, command: Command[Any]) -> None:
    """What can be checked without a team's state."""
    audience = ACCESS[type(command)]
    if caller.is_invited != (audience is Audience.INVITED):
        raise Refused("forbidden", "An invitation is for joining, and only it can join.", "Run `nightcrew join TOKEN`.")
    is_wrong_caller = {
        Audience.COORDINATOR: not caller.is_coordinator,
        Audience.PERSON: caller.actor,
        Audience.AGENT: not caller.actor,
    }
    if is_wrong_caller.get(audience):
        raise forbidden(audience, caller)


def session_status(state: State, host: str, actor: Actor) -> str:
    """ok, dead, left or replaced. The host is the unit of trust, and speaks only for sessions that joined from it."""
    member = state.members.get(actor.name)
    if member is None or member.incarnation != actor.incarnation or member.host != host:
        return "left" if member and member.lifecycle == "left" else "replaced"
    return "ok" if member.lifecycle == "active" else "dead"


def check_member(decision: TeamDecision, command: Command[Any]) -> bool:
    """Refuse a caller who may not send this command. Returns False for an ended session, which may still read."""
    audience = ACCESS[type(command)]
    member = decision.state.members.get(decision.caller.name)
    if member is None:
        message = f"{decision.caller.name} has not joined {decision.state.name}."
        raise Refused("unknown_agent", message, "Run `nightcrew agent join`.")
    if decision.caller.actor is None and not member.is_person:
        raise Refused(
            "name_taken",
            f"This machine's person is called {member.name}, and so is an agent of {decision.state.name}.",
            "Revoke this machine, and invite it again under another --person name.",
        )
    actor = decision.caller.actor
    status = session_status(decision.state, decision.caller.host, actor) if actor else "ok"
    if status != "ok":
        if audience is Audience.READER:
            return False
        refusal = _session_ended(member, status, lost_claim=audience is Audience.HOLDER)
        if is_a_run(decision):  # Only the run's worker can join again.
            refusal.hint = "Stop work, and end your turn."
        raise refusal
    from_run = is_a_run(decision)
    if from_run and (audience is Audience.WORKER or isinstance(command, _LANDING)):
        raise forbidden(Audience.WORKER, decision.caller)
    if audience is Audience.WORKER and not (member.worker or _may_settle(decision, command)):
        raise forbidden(Audience.WORKER, decision.caller)
    if from_run and isinstance(command, _NOT_FOR_A_RUN):
        raise Refused("forbidden", "A worker's run cannot do that.", _FOR_A_RUN)
    if from_run and any(decision.state.board.tasks[id].planning for id in member.claims):
        _check_planner(command)
    under_review = task_under_review(decision) if member.worker else None
    if under_review and isinstance(command, _NOT_FOR_A_REVIEWER):
        hint = f"Change nothing. Approve {under_review}, or reject it with your findings, and end your turn."
        raise Refused("forbidden", f"This run is a review of {under_review}.", hint)
    if audience is Audience.LEAD and not (in_charge(decision.state, member) or _is_a_verdict(decision, command)):
        raise forbidden(audience, decision.caller)
    if audience is Audience.HOLDER:
        _check_holder(decision, command)
    if audience is Audience.OWNER:
        task = find_task(decision.state, command.id)  # type: ignore[attr-defined]
        if member.name not in (task.created_by, task.holder) and not in_charge(decision.state, member):
            raise forbidden(audience, decision.caller)
    return True


def _check_planner(command: Command[Any]) -> None:
    if isinstance(command, _NOT_FOR_A_PLANNER):
        raise Refused("forbidden", "This run only plans, and a person approves its tasks.", "Put that in your plan.")
    if isinstance(command, work.AskQuestion) and command.assume is not None:
        hint = "Write what you assume into the tasks that it bears on, where the person will read it."
        raise Refused("forbidden", "This run only plans, so no later answer could change its work.", hint)


def _is_a_verdict(decision: TeamDecision, command: Command[Any]) -> bool:
    if not isinstance(command, work.ApproveTask | work.RejectTask):
        return False
    return is_its_reviewers_run(decision, find_task(decision.state, command.id))


def _may_settle(decision: TeamDecision, command: Command[Any]) -> bool:
    """Whoever lands from a checkout settles its own landing, and any that it finds at the head of the queue."""
    if not isinstance(command, work.SettleLanding):
        return False
    task = find_task(decision.state, command.id)
    heads = (next(iter(queue.entries)) for queue in decision.state.queues.values())
    with_a_turn = (decision.state.board.tasks[id] for id in (*heads, *decision.state.landing_turns.values()))
    return decision.caller.name in (task.landed_by, *(other.holder or other.turn_taken_by for other in with_a_turn))


def _session_ended(member: Member, status: str, *, lost_claim: bool) -> Refused:
    if status == "dead":
        why = f"{member.name} is dead ({member.cause})"
    elif status == "left":
        why = f"{member.name} has left the team"
    else:
        why = f"Another session has taken the name {member.name}"
    hint = (
        f"The lead or a person can run `nightcrew agent revive {member.name}`."
        if member.marked
        else f"Stop work on what it held. To go on, join again with `nightcrew agent join {member.name}`."
    )
    code = "claim_lost" if lost_claim else "session_ended"
    return Refused(code, f"{why}, so this session holds nothing and can no longer act.", hint, session=status)


def _check_holder(decision: TeamDecision, command: Any) -> None:
    task = find_task(decision.state, command.id)
    name = calling_member(decision).name
    if task.holder == name and command.epoch in (None, task.epoch):
        return
    lands_after_completing = isinstance(command, _LANDING) and not isinstance(command, work.AskToChangeConfig)
    if lands_after_completing and task.unlanded and (task.finished_by == name or calling_member(decision).is_person):
        return
    at_present = f"held by {task.holder} (epoch {task.epoch})" if task.holder else task.status.replace("_", " ")
    completed_it = task.status == "completed" and task.finished_by == name
    if name == task.holder or (name in task.past_holders and not completed_it):
        raise Refused(
            "claim_lost",
            f"Your claim on {task.id} has ended, and it is now {at_present}.",
            f"Stop work on it. `task note {task.id}` can still pass on what you found.",
            holder=task.holder,
        )
    hint = f"Claim it first with `task claim {task.id}`." if task.status == "pending" else way_into_the_base(task)
    if isinstance(command, c.ReleaseTask) and calling_member(decision).is_person:
        hint = way_back_to_the_board(task)
    if is_a_run(decision):
        hint = _FOR_A_RUN
    raise Refused("not_holder", f"You do not hold {task.id}: it is {at_present}.", hint, holder=task.holder)
