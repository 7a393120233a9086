import pytest

from nightcrew._protocol.plans import Planned
from nightcrew_agents._plans.marks import marked

STORY_TESTS = ("Phase 3: User Story 1 - Borrow", "Tests for User Story 1 ⚠️")


@pytest.mark.parametrize(
    ("title", "headings", "tests_first", "no_change"),
    [
        ("[US1] Contract test for POST /loans", STORY_TESTS, True, False),
        ("GET /loans in tests/contract/loans.py", ("Phase 3.2: Tests First (TDD)", "Contract tests"), True, False),
        ("Add the loan model", ("Phase 3: Loans, tests first", "Implementation for User Story 1"), False, False),
        ("Add the loan model", ("Phase 3.3: Core (ONLY after tests are failing)",), False, False),
        ("Write a failing test for renewals", (), True, False),
        ("Add a test of fines (must fail)", (), True, False),
        ("Write bug condition exploration test", (), True, False),
        ("Verify bug condition exploration test now passes", (), False, True),
        ("[US1] Run the tests and verify they fail", STORY_TESTS, True, True),
        ("Verify the tests fail", (), True, True),
        ("[US2] Run `make check` and confirm that it passes", (), False, True),
        ("Run the suite and fix what breaks", (), False, True),
        ("Run manual-testing.md", (), False, True),
        ("Validate quickstart.md", (), False, True),
        ("Confirm the baseline is green", (), False, True),
        ("Final validation: `make lint`, `make test`", (), False, True),
        ("Make the failing tests pass", (), False, False),
        ("Add a test that an expired login must fail with 401", (), False, False),
        ("Validate the ISBN in src/books.py", (), False, False),
        ("Verify the signature of each webhook", (), False, False),
        ("Ensure the upload fails on a full disk", (), False, False),
        ("Run the generator to create test fixtures", (), False, False),
        ("Run the tests in CI", (), False, False),
        ("Run the migration", (), False, False),
    ],
)
def test_what_is_marked(title, headings, tests_first, no_change):
    task = marked(Planned("key", title, "\n\n".join(f"Part of: {heading}" for heading in headings)))
    assert (task.tests_first, task.no_change) == (tests_first, no_change)
