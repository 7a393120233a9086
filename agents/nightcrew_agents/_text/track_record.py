"""What stands behind a task's work: who asked for it, its flags, its gates, its evidence and its reviews.

Every form of the brief takes these words from here, and brings its own way to keep members' text inert.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from nightcrew._protocol import names, views
from nightcrew._protocol.flags import flags_in
from nightcrew._protocol.forges import Cause
from nightcrew._protocol.workers.submissions import ReviewOutcome
from nightcrew_agents._text.descriptions import run_that_added
from nightcrew_agents._text.open_decisions import assumption_outcome
from nightcrew_agents._text.safe import one_line, several

_FLAG_CHARS = 800
_ASSUMPTION_CHARS = 1100
_GATES_SHOWN = 6
_STANDING_OBJECTION_CHARS = 300
_FINDINGS_CHARS = 85
_OLD_TESTS = {"passed": "old tests still pass", "failed": "old tests fail on it"}
_NEW_TESTS = {"failed": "new tests fail without it", "passed": "new tests pass even without it"}
_URL_CHARS = 400
_CAUSES: dict[str, str] = {
    Cause.REVIEW: "after a review of",
    Cause.CHECK: "after a failed check of",
    Cause.COMMITS: "to take in commits from",
}
_OUTCOMES: dict[str, str] = {
    ReviewOutcome.APPROVED: "approved it",
    ReviewOutcome.REJECTED: "asked for changes",
    ReviewOutcome.SILENT: "gave no verdict",
}


class Quoting(NamedTuple):
    """How one form shows what nightcrew did not write."""

    text: Callable[[str, int], str]  # given the most characters to show
    name: Callable[[str], str]


PLAIN = Quoting(one_line, lambda name: one_line(name, 80))


class Fact(NamedTuple):
    label: str  # nightcrew's own words, or empty
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}" if self.label else self.text


def record(task: views.Task, quoting: Quoting = PLAIN) -> list[Fact]:
    """A finished task's lines, other than its flags. Work that a first review approved takes two."""
    return [Fact("", " · ".join(checks(task, quoting))), *review_facts(task, quoting)]


def checks(task: views.Task, quoting: Quoting = PLAIN) -> list[str]:
    phrases = [
        f"asked by {asker(task, quoting)}",
        gates_passed(task, quoting),
        evidence(task, quoting),
        "not reviewed" if task.landed and not _verdicts_on(task, task.landed.work) else "",
    ]
    return list(filter(None, phrases))


def asker(task: views.Task, quoting: Quoting = PLAIN) -> str:
    """Worded to follow "asked by"."""
    if run := run_that_added(task):
        return f"nobody: {run} added it" if task.unasked else f"{run}, with a person's approval"
    if task.revision and task.revision.cause == Cause.CHECK:
        return "a failed check"
    if task.repair or task.created_by == names.SYSTEM:
        return "nightcrew itself"
    name = quoting.name(task.created_by)
    if "@" in task.created_by:  # an account on a forge
        return name
    authors = (task.title_author, task.body_author)  # Only these say who is a person, and an edit replaces them.
    is_session = any(author and author.name == task.created_by and not author.is_person for author in authors)
    return f"the session {name}" if is_session else name


def cause_words(revision: views.Revision) -> str:
    """Worded to go before the address of the revision's pull request."""
    return _CAUSES.get(revision.cause, "for")


def _where(tests: views.LeftTests, quoting: Quoting) -> str:
    if tests.landed_with:
        return f"landed with {tests.landed_with}"
    state = "given up, and kept" if tests.given_up else "not landed, and waiting for later work"
    return f"{state} on {quoting.text(tests.branch, _URL_CHARS)}"


def facts_on_tests(task: views.Task, quoting: Quoting = PLAIN) -> list[Fact]:
    """Where the tests that it wrote first have gone, and whose it starts with."""
    facts = []
    if tests := task.left_tests:
        facts.append(Fact("its tests" if task.tests_first else "its edits to tests", _where(tests, quoting)))
    if authors := [tests.task for tests in task.waiting_tests if tests.task != task.id]:
        due = ", which it must make pass" if task.tests_due else ""
        facts.append(Fact("starts with", f"the tests of {several(authors, 10)}{due}"))
    return facts


def link_facts(task: views.Task, quoting: Quoting = PLAIN) -> list[Fact]:
    """What the task revises and is revised by, where tests went, its issue, and its pull request."""
    facts = []
    if revision := task.revision:
        cause = f", {cause_words(revision)} {quoting.text(revision.pull_request, _URL_CHARS)}"
        facts.append(Fact("revises", revision.task + (cause if revision.pull_request else "")))
    if task.revised_by:
        facts.append(Fact("revised by", several(task.revised_by, 10)))
    facts += facts_on_tests(task, quoting)
    if task.issue:
        facts.append(Fact("issue", quoting.text(task.issue.url, _URL_CHARS)))
    if task.pull_request:
        facts.append(Fact("pull request", quoting.text(task.pull_request, _URL_CHARS)))
    return facts


def assumption_facts(task: views.Task, quoting: Quoting = PLAIN) -> list[Fact]:
    """A line for each question that did not stop the task."""
    facts = []
    for each in task.assumptions:
        assumed, question = (quoting.text(text, _ASSUMPTION_CHARS) for text in (each.assumed, each.question))
        answer = f": {quoting.text(each.answer, _ASSUMPTION_CHARS)}" if each.overruled and each.answer else ""
        facts.append(Fact("assumed", f"{assumed}, on the question {question} ({assumption_outcome(each)}{answer})"))
    return facts


def gates_passed(task: views.Task, quoting: Quoting = PLAIN) -> str:
    """Empty unless the task's landing names its gates, which one of release 0.1 does not."""
    passed = task.landed.passed if task.landed else None
    if passed is None:
        return ""
    if not passed:
        return "no gate ran"
    rest = f" and {len(passed) - _GATES_SHOWN} more" if len(passed) > _GATES_SHOWN else ""
    if task.landed and (authors := [id for id in task.landed.tests if id != task.id]):
        rest += f", with the tests that {several(authors, 10)} left"
    return f"passed {', '.join(map(quoting.name, passed[:_GATES_SHOWN]))}{rest}"


def submitted_work(task: views.Task) -> views.SubmittedWork | None:
    """None also if other work has landed in its place, as a person's may."""
    if task.submitted and task.landed and task.landed.work != task.submitted.work:
        return None
    return task.submitted


def evidence(task: views.Task, quoting: Quoting = PLAIN) -> str:
    submitted = submitted_work(task)
    if submitted is None:
        return ""
    found = submitted.evidence
    runs = (("old tests", found.old_tests, _OLD_TESTS), ("new tests", found.new_tests, _NEW_TESTS))
    phrases = [words.get(result) or f"{run} {quoting.name(result)}" for run, result, words in runs if result]
    return ", ".join(phrases) or "no evidence runs"


def flags_of(task: views.Task) -> list[views.Flag]:
    """Those of its landed work, or else of the work that waits to land. The riskiest are first."""
    if task.landed:
        return flags_in(task.landed.changes)
    return list(task.submitted.flags) if task.submitted else []


def flag_label(flag: views.Flag) -> str:
    """A flag of release 0.1 has no kind."""
    return f"{flag.kind} flag" if re.fullmatch("[a-z][a-z_]*", flag.kind) else "flag"


def flag_facts(task: views.Task, quoting: Quoting = PLAIN, width: int = _FLAG_CHARS) -> list[Fact]:
    return [Fact(flag_label(flag), quoting.text(flag.text, width)) for flag in flags_of(task)]


def waits_for_a_person(task: views.Task, flag: views.Flag) -> bool:
    """The hold names only the held flags that no person has approved in earlier work."""
    is_held = task.submitted is not None and flag.key in task.submitted.held
    return is_held and any(hold.kind == "flag" and flag.text in hold.detail for hold in task.holds)


def _verdicts_on(task: views.Task, work: str) -> list[views.Verdict]:
    return [verdict for verdict in task.verdicts if verdict.work == work]


def verdict_heading(task: views.Task, verdict: views.Verdict, quoting: Quoting = PLAIN) -> str:
    """As in `owl (exec) approved it`."""
    who = quoting.name(verdict.by)
    if verdict.runtime != names.PERSON:
        is_alike = task.submitted is not None and task.submitted.runtime == verdict.runtime
        who += f" ({quoting.name(verdict.runtime)}{', like its author' if is_alike else ''})"
    return f"{who} {_OUTCOMES.get(verdict.outcome) or quoting.name(verdict.outcome)}"


def labelled_verdicts(task: views.Task) -> list[tuple[str, views.Verdict]]:
    """The latest first."""
    latest_first = list(reversed(task.verdicts))
    labelled = [("earlier review", verdict) for verdict in latest_first]
    if latest_first and (task.landed is None or task.landed.work == latest_first[0].work):
        labelled[0] = ("review", latest_first[0])
    return labelled


def review_facts(task: views.Task, quoting: Quoting = PLAIN) -> list[Fact]:
    """A line for each verdict, with its findings in short. An objection that the work landed over gets more room."""
    facts = []
    for label, verdict in labelled_verdicts(task):
        is_overruled = task.landed and verdict.work == task.landed.work and verdict.outcome == ReviewOutcome.REJECTED
        width = _STANDING_OBJECTION_CHARS if is_overruled else _FINDINGS_CHARS
        findings = f": {quoting.text(verdict.text, width)}" if verdict.text else ""
        facts.append(Fact(label, verdict_heading(task, verdict, quoting) + findings))
    return facts
