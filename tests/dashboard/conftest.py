import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.rig import Dashboard


@pytest.fixture
def dashboard(box, spawn):
    return Dashboard(box, spawn)


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright keeps an event loop running in this thread, which asyncio tests cannot share."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH; install Debian's package.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """`visit(dashboard, page)` is a tab that shows that page and is live. No script of the page's may fail."""
    context, errors = browser.new_context(), []
    tab = context.new_page()
    tab.on("pageerror", lambda error: errors.append(error))

    def go(dashboard, page=""):
        if dashboard.root not in tab.url:
            tab.goto(dashboard.url)
        if tab.url != (wanted := f"http://{dashboard.host}{dashboard.root}{page}"):
            tab.goto(wanted)
        tab.wait_for_selector("[data-live]")
        return tab

    yield go
    context.close()
    assert not errors
