"""Holds that wait for somebody to decide, such as a plan, a question, a suggestion, a host, a flag or a review."""

from collections import deque

from nightcrew._core.approvals.assuming import answer_assumption, assume
from nightcrew._core.approvals.proposed_tasks import accept_proposed_tasks
from nightcrew._core.approvals.submitting import approve_flags
from nightcrew._core.approvals.verdicts import overrule, propose_verdict
from nightcrew._core.engine.bounds import at_most, clip, required
from nightcrew._core.engine.decision import Answer
from nightcrew._core.mail.messages import notify
from nightcrew._core.state.holds import APPROVAL, CONFIG, FLAG, NETWORK, PLAN, QUESTION, REVIEW, SECRET, SUGGESTED
from nightcrew._core.state.keys import hold_seen, next_hold_key, refuse_if_changed
from nightcrew._core.state.lookup import calling_member, find_task, is_its_reviewers_run, lead_or_people, wrong_status
from nightcrew._core.state.next_steps import way_into_the_base
from nightcrew._core.state.task import FINISHED, Task
from nightcrew._core.state.team import TeamDecision, rule
from nightcrew._core.tasks.editing import announce
from nightcrew._core.tasks.showing import answer_with_task
from nightcrew._protocol import events as ev, limits, views
from nightcrew._protocol.destinations import DESTINATIONS_MAX, split_destinations, stored_destinations
from nightcrew._protocol.questions import plain_answer, plain_options
from nightcrew._protocol.refusals import Refused
from nightcrew._protocol.workers import secret_findings, work

_CANCELLED_MAX = 3000  # tasks in one entry; the brief names any that are left
_NOTHING_WAITS: dict[tuple[str, ...], str] = {
    (QUESTION,): "question waiting for an answer",
    (NETWORK,): "host waiting to be allowed",
}
_REJECTED = {
    PLAN: "the plan",
    CONFIG: "the change to .nightcrew.toml",
    SECRET: "pushing what seems to be a secret",
    FLAG: "the flagged work",
    REVIEW: "the work as it stands",
}
_TO_DECIDE = (PLAN, CONFIG, NETWORK, SECRET, FLAG, REVIEW, APPROVAL, SUGGESTED)


def _find_hold(task: Task, seen: str | None, *kinds: str) -> views.Hold:
    for hold in task.live_holds if seen is None else [hold_seen(task, seen)]:
        if hold.kind in kinds:
            return hold
    what = _NOTHING_WAITS.get(kinds, "plan or change waiting for approval")
    raise Refused("wrong_status", f"{task.id} has no {what}.", way_into_the_base(task))


def _tell_asker(decision: TeamDecision, task: Task, subject: str, body: str) -> None:
    """A worker has let the task go by now, and whoever claims it next finds the reply in its notes."""
    if task.holder and not decision.state.members[task.holder].worker:
        notify(decision, [task.holder], subject, body, sender=decision.caller.name, task=task.id)


@rule(work.ProposePlan)
def propose_plan(decision: TeamDecision, command: work.ProposePlan) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    if task.planning:  # Its worker checks the text, and then sends `ProposeTasks`.
        if not calling_member(decision).worker:
            raise Refused("forbidden", f"{task.id} is for a worker to plan.", "Import your own with `plan import`.")
        text = required(command.plan, limits.DRAFT_BYTES_MAX, "plan")
        decision.emit(ev.PlanDrafted(task.id, decision.caller.name, text))
        return answer_with_task(decision, task.id)
    plan = required(command.plan, limits.NOTE_BYTES_MAX, "plan")
    decision.emit(ev.PlanProposed(task.id, decision.caller.name, plan))
    decision.emit(ev.HoldPlaced(task.id, views.Hold(PLAN, f"by {decision.caller.name}")))
    this_plan = f"{task.id} --seen {next_hold_key(task, PLAN, decision.now)}"
    body = f"{plan}\n\nTo decide: `nightcrew task approve {this_plan}`, or `nightcrew task reject {this_plan} REASON`."
    deciders = lead_or_people(decision.state, about=calling_member(decision))
    subject = f"Plan for {task.id}: {clip(task.title, 80)}"
    notify(decision, deciders, subject, body, sender=decision.caller.name, task=task.id)
    return answer_with_task(decision, task.id)


@rule(work.AskQuestion)
def ask_question(decision: TeamDecision, command: work.AskQuestion) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    question = required(command.question, limits.NOTE_BYTES_MAX - 20, "question")
    options = plain_options(command.options)
    if command.assume is None:
        decision.emit(ev.TaskNoted(task.id, decision.caller.name, work.QUESTION_PREFIX + question))
        decision.emit(ev.HoldPlaced(task.id, views.Hold(QUESTION, clip(question, 500)), options=options))
    else:
        assume(decision, task, question, plain_answer(command.assume, limits.ASSUMED_BYTES_MAX, "assumption"), options)
    return answer_with_task(decision, task.id)


@rule(work.AskToChangeConfig)
def ask_to_change_config(decision: TeamDecision, command: work.AskToChangeConfig) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    decision.emit(ev.HoldPlaced(task.id, views.Hold(CONFIG, command.blob)))
    return answer_with_task(decision, task.id)


@rule(work.AskToReachHosts)
def ask_to_reach_hosts(decision: TeamDecision, command: work.AskToReachHosts) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    hosts = stored_destinations(command.hosts)
    at_most(len({*task.allowed_hosts, *task.denied_hosts, *hosts}), DESTINATIONS_MAX, "hosts")
    decision.emit(ev.HoldPlaced(task.id, views.Hold(NETWORK, ", ".join(hosts))))
    return answer_with_task(decision, task.id)


@rule(secret_findings.AskToPassSecrets)
def ask_to_pass_secrets(decision: TeamDecision, command: secret_findings.AskToPassSecrets) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    lines = (f"{clip(' '.join(str(finding).split()), 220)} ({finding.fingerprint})" for finding in command.findings)
    decision.emit(ev.TaskSecretsFound(task.id, tuple(finding.fingerprint for finding in command.findings)))
    decision.emit(ev.HoldPlaced(task.id, views.Hold(SECRET, "\n".join(lines))))
    return answer_with_task(decision, task.id)


def _pass_secrets(decision: TeamDecision, task: Task, fingerprints: tuple[str, ...]) -> None:
    at_most(len({*task.passed_secrets, *fingerprints}), secret_findings.PASSED_MAX, "false alarms")
    decision.emit(ev.TaskSecretsPassed(task.id, decision.caller.name, fingerprints))


@rule(secret_findings.PassSecrets)
def pass_secrets(decision: TeamDecision, command: secret_findings.PassSecrets) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    _pass_secrets(decision, task, command.fingerprints)
    if task.has_hold(SECRET) and {*task.passed_secrets, *command.fingerprints}.issuperset(task.found_secrets):
        decision.emit(ev.HoldLifted(task.id, SECRET))
    return answer_with_task(decision, task.id)


def give_answer(decision: TeamDecision, task: Task, by: str, text: str, *, by_maintainer: bool = False) -> None:
    decision.emit(ev.TaskNoted(task.id, by, work.ANSWER_PREFIX + text, by_maintainer))
    decision.emit(ev.HoldLifted(task.id, QUESTION))
    _tell_asker(decision, task, f"Answer on {task.id}", text)


def give_late_answer(
    decision: TeamDecision, task: Task, assumption: views.Assumption, by: str, text: str, *, by_maintainer: bool = False
) -> None:
    """Answer a question that did not stop its task."""
    answered = answer_assumption(decision, task, assumption, by, text, by_maintainer=by_maintainer)
    if answered.differs and task.holder != by:
        body = f"The answer differs from what was assumed, so change the work on {task.id} to follow it:\n\n{text}"
        _tell_asker(decision, task, f"Answer on {task.id}, to: {clip(' '.join(assumption.question.split()), 80)}", body)


def _assumption_meant(task: Task, seen: str | None, *, has_rival: bool) -> views.Assumption | None:
    """None if the decision is on something else. `has_rival` says that a hold could be meant too."""
    assumptions = task.open_assumptions
    if seen is not None:
        return next((each for each in assumptions if each.key == seen), None)
    keys = {each.key: each.question for each in assumptions}
    if has_rival:
        keys[task.hold_keys[QUESTION]] = _find_hold(task, None, QUESTION).detail
    if len(keys) > 1:
        listed = "; ".join(f"{key} is {clip(' '.join(question.split()), 80)!r}" for key, question in keys.items())
        message = f"{task.id} has {len(keys)} open questions: {listed}."
        raise Refused("ambiguous", message, "Say which one you mean, with --seen KEY.", keys=list(keys))
    return assumptions[0] if assumptions else None


@rule(work.AnswerQuestion)
def answer_question(decision: TeamDecision, command: work.AnswerQuestion) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    text = required(command.text, limits.NOTE_BYTES_MAX - 20, "answer")
    has_asked = any(hold.kind == QUESTION for hold in task.live_holds)
    if assumption := _assumption_meant(task, command.seen, has_rival=has_asked):
        give_late_answer(decision, task, assumption, decision.caller.name, text)
    else:
        _find_hold(task, command.seen, QUESTION)
        give_answer(decision, task, decision.caller.name, text)
    return answer_with_task(decision, task.id)


def _hold_to_decide(decision: TeamDecision, task: Task, seen: str | None, *, only: str | None = None) -> views.Hold:
    """The hold to approve or reject. A lead that is an agent may decide only on another agent's plan."""
    hold = _find_hold(task, seen, only) if only else _find_hold(task, seen, *_TO_DECIDE)
    is_for_a_lead_too = hold.kind == PLAN and not task.planning and task.planned_by != decision.caller.name
    if not (calling_member(decision).is_person or is_for_a_lead_too):
        plan = "a plan that adds tasks" if task.planning else "its own plan"
        what = {PLAN: plan, CONFIG: "a change to .nightcrew.toml"}.get(hold.kind, "whether to go on")
        raise Refused("forbidden", f"The lead cannot decide on {what}.", "Leave it for a person; it is in their brief.")
    return hold


def _allow_hosts(decision: TeamDecision, task: Task, hosts: tuple[str, ...], *, for_repo: bool) -> None:
    if for_repo:
        if task.repo is None:
            raise Refused("outside_repo", f"{task.id} belongs to no repository.", "Leave out --for-repo.")
        of_repo = tuple(dict.fromkeys((*decision.state.settings.hosts.get(task.repo, ()), *hosts)))
        at_most(len(of_repo), DESTINATIONS_MAX, "hosts")
        decision.emit(ev.RepoHostsSet(task.repo, of_repo))
    else:
        decision.emit(ev.TaskHostsDecided(task.id, hosts, allowed=True))
    decision.emit(ev.TaskNoted(task.id, decision.caller.name, f"The sandbox may now reach {', '.join(hosts)}."))


def _assumption_to_confirm(decision: TeamDecision, task: Task, command: work.ApproveTask) -> views.Assumption | None:
    """Only with its key, or approving a plan twice would confirm an assumption that nobody had looked at."""
    if command.for_repo or command.seen is None:
        return None
    assumption = _assumption_meant(task, command.seen, has_rival=False)
    if assumption and not calling_member(decision).is_person:
        raise Refused(
            "forbidden", "The lead cannot confirm an assumption.", "Leave it for a person; it is in their brief."
        )
    return assumption


@rule(work.ApproveTask)
def approve_task(decision: TeamDecision, command: work.ApproveTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    if is_its_reviewers_run(decision, task):
        return propose_verdict(decision, task, approves=True, text=command.remarks)
    if assumption := _assumption_to_confirm(decision, task, command):
        give_late_answer(decision, task, assumption, decision.caller.name, assumption.assumed)
        return answer_with_task(decision, task.id)
    is_only_unasked = task.unasked and not (task.holds or command.for_repo or task.status in FINISHED)
    if is_only_unasked and calling_member(decision).is_person:
        refuse_if_changed(task, command.seen)
        decision.emit(ev.TaskApproved(task.id, decision.caller.name, SUGGESTED))
        return answer_with_task(decision, task.id)
    hold = _hold_to_decide(decision, task, command.seen, only=NETWORK if command.for_repo else None)
    if hold.kind == PLAN and task.planning:
        accept_proposed_tasks(decision, task, task.planning)
        return answer_with_task(decision, task.id)
    if hold.kind == NETWORK:
        _allow_hosts(decision, task, split_destinations(hold.detail), for_repo=command.for_repo)
    elif hold.kind == SECRET:
        _pass_secrets(decision, task, task.found_secrets)
    elif hold.kind == FLAG:
        approve_flags(decision, task)
    elif hold.kind == REVIEW:
        overrule(decision, task)
    decision.emit(ev.TaskApproved(task.id, decision.caller.name, hold.kind, hold.detail if hold.kind == CONFIG else ""))
    decision.emit(ev.HoldLifted(task.id, hold.kind))
    if hold.kind != SUGGESTED:
        _tell_asker(decision, task, f"{task.id} approved", f"Your {hold.kind} for {task.id} is approved. Go ahead.")
    elif task.status == "pending" and len(task.holds) == 1:
        announce(decision, task.id, task.title, task.to)
    return answer_with_task(decision, task.id)


def _cancel_with_dependents(decision: TeamDecision, first: Task, kind: str, reason: str) -> None:
    """Cancel a task and all that comes after it, which could never run, and would hold up a schedule for good."""
    if first.status != "pending":
        raise wrong_status(first, "rejected")
    decision.emit(ev.TaskRejected(first.id, decision.caller.name, kind))
    to_cancel, seen = deque([first]), {first.id}
    while to_cancel:
        task = to_cancel.popleft()
        why = reason if task is first else f"{first.id} was rejected."
        decision.emit(ev.TaskCancelled(task.id, decision.caller.name, why))
        for other in (decision.state.board.tasks[id] for id in task.dependents if id not in seen):
            if other.status == "pending" and not other.landing and len(seen) < _CANCELLED_MAX:
                seen.add(other.id)
                to_cancel.append(other)


@rule(work.RejectTask)
def reject_task(decision: TeamDecision, command: work.RejectTask) -> Answer[views.Task]:
    task = find_task(decision.state, command.id)
    if is_its_reviewers_run(decision, task):
        return propose_verdict(decision, task, approves=False, text=command.reason)
    reason = required(command.reason, limits.NOTE_BYTES_MAX - 100, "reason")
    hold = _hold_to_decide(decision, task, command.seen)
    if hold.kind in (APPROVAL, SUGGESTED):
        _cancel_with_dependents(decision, task, hold.kind, reason)
        return answer_with_task(decision, task.id)
    if hold.kind == NETWORK:
        decision.emit(ev.TaskHostsDecided(task.id, split_destinations(hold.detail), allowed=False))
        text = f"Rejected reaching {clip(hold.detail, 70)}: {reason}"
    else:
        text = f"Rejected {_REJECTED[hold.kind]}: {reason}"
    decision.emit(ev.TaskRejected(task.id, decision.caller.name, hold.kind))
    decision.emit(ev.TaskNoted(task.id, decision.caller.name, text))
    decision.emit(ev.HoldLifted(task.id, hold.kind))
    _tell_asker(decision, task, f"{task.id} rejected", text)
    return answer_with_task(decision, task.id)
