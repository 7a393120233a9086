"""Marking the tasks that write tests first, and those that only check, in a plan whose format cannot say so.

A mark only allows something: tests that fail for now, or a run that changes nothing. The second would let undone work
pass for done, so it is given only where the words can hardly be a task's instructions to build something.
"""

import re

from msgspec.structs import replace

from nightcrew._protocol.plans import Planned

_TITLE_CHARS_MAX = 500


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_TAGS = re.compile(r"^(\[[^]]*\]\s*)+")  # such as [US1]
_HEADING = re.compile(r"^Part of: (.*)", re.MULTILINE)
_HEADING_OF_TESTS = _words(
    r"\btests for (user story|US ?\d)|\btests?[ -]first\b|\btests\b.{0,30}\b(first|must fail|TDD)\b"
)
_NAMES_TESTS = _words(r"\btests?\b|\bspecs?\b|tests?[/_.]|_tests?\b")
_SAYS_THEY_FAIL = _words(
    r"\b(write|add|create|commit)\b.{0,30}\bfailing\b.{0,30}\b(tests?|specs?)\b|\bexploration (property )?tests?\b"
    r"|\b(must|should|expected to) fail\s*($|[.,;:()*]|first|initially|before|until|for now|on unfixed)"
    r"|\b(verify|confirm|ensure|check|see|watch|make sure)\b.{0,30}"
    r"\b(tests?|they|it|them) (all )?(fails?|(are|is) (red|failing))\b"
    r"|\btests? first\b|\bred phase\b"
)
_MAKES_THEM_PASS = _words(r"^\W*(implement\w*|fix|make(?! sure))\b|\b(now|still) pass")

_RUNS_A_CHECK = _words(
    r"^\W*((final|manually) )?(re-?run|run|execute)\b.{0,120}"
    r"\b(tests?|testing|suite|lint\w*|type-?check|quickstart|validation|confirm|verify|ensure|make sure|check that)\b"
)
_CONFIRMS = _words(
    r"^\W*((final|manually) )?(verify|confirm|validate|ensure|check|make sure)\b.{0,80}"
    r"\b((tests?|suite|build|lint\w*|gates?|checks|they|it)\b.{0,20}\b(pass(es)?|fails?|succeeds?|green|red)|quickstart)\b"
    r"|^\W*((verify|confirm) (the )?(baseline|gates)|(full|final) (validation|verification))\b"
)
_ALSO_BUILDS = _words(
    r"(\band|\bthen|\bto|[,;:]) (add|build|create|document|generate|implement|record|remove|update|write)\b"
    r"|\b(in|on) CI\b"
)
_CODE_SPAN = re.compile(r"`[^`]*`")


def _writes_tests_first(title: str, body: str) -> bool:
    if _MAKES_THEM_PASS.search(title):
        return False
    headings = _HEADING.findall(body)  # The nearest is the last.
    if any(map(_HEADING_OF_TESTS.search, headings)) and not _MAKES_THEM_PASS.match(headings[-1]):
        return True
    return bool(_NAMES_TESTS.search(title) and _SAYS_THEY_FAIL.search(title))


def _only_checks(title: str) -> bool:
    is_a_check = _RUNS_A_CHECK.match(title) or _CONFIRMS.match(title)
    return bool(is_a_check) and not _ALSO_BUILDS.search(_CODE_SPAN.sub("", title))


def marked(task: Planned) -> Planned:
    if task.container:
        return task
    title = _TAGS.sub("", task.title[:_TITLE_CHARS_MAX])
    return replace(
        task,
        tests_first=task.tests_first or _writes_tests_first(title, task.body),
        no_change=task.no_change or _only_checks(title),
    )
