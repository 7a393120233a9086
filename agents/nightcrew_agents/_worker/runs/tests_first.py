"""What a run is told of tests that are written before the work that makes them pass."""

from nightcrew._protocol import views
from nightcrew_agents._text.for_models import quote
from nightcrew_agents._text.safe import several

_TO_WRITE = (
    "This task's tests come before the work that makes them pass, so they may fail, and the checks with them. Do not "
    "do that later work unless the task asks for it, and do not skip or weaken a test to get it to pass."
)
_GIVEN = (
    "Tests that {authors} wrote have not landed yet, and are here in the last commit, in files such as {files}. Change "
    "one only if it is wrong, and say why in your summary: any change to them is flagged."
)
_DUE = "No other task is left to make those tests pass, so this one must. Mend whatever keeps them from passing."
_NOT_DUE = (
    "Those tests may go on failing until later tasks are done, so do only this task. If they still fail, your work is "
    "checked and lands without them, and without any file that came with them and that you did not edit. If it "
    "cannot pass that way, make them pass."
)
_FOR_A_REVIEWER = (
    "Tests for this work were written first, by {authors}. Any of them that are in the diff land with it, and nobody "
    "has reviewed them, so judge them too. If none is there, they wait for later tasks, and their absence is no fault."
)


def _authors(task: views.Task) -> str:
    return several([tests.task for tests in task.waiting_tests], 10)


def rules_on_tests(task: views.Task) -> list[str]:
    rules = [_TO_WRITE] if task.tests_first else []
    if task.waiting_tests:
        files = list(dict.fromkeys(path for tests in task.waiting_tests for path in tests.files))
        rules.append(_GIVEN.format(authors=_authors(task), files=quote(several(files, 20), 2500)))
        rules.append(_DUE if task.tests_due else _NOT_DUE)
    return rules


def rule_for_a_reviewer(task: views.Task) -> str:
    return _FOR_A_REVIEWER.format(authors=_authors(task)) if task.waiting_tests else ""
