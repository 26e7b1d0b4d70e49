import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.ui.apps import App, running

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("MGT_TEST_BROWSER") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not program:
        reason = "no Chromium was found: install it, or set MGT_TEST_BROWSER to its path"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def new_page(browser):
    """Such a page fails its test if it throws an error, opens a dialog or asks another host for anything."""
    faults = []

    def refuse(route):
        faults.append(f"request for {route.request.url}")
        route.abort()

    def make():
        context = stack.enter_context(browser.new_context(viewport={"width": 1280, "height": 900}))
        context.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")), refuse)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(f"dialog {dialog.message}"), dialog.dismiss()))
        return page

    with ExitStack() as stack:
        yield make
    # A reload cuts off the scripts that the page is still loading.
    assert not [fault for fault in faults if not fault.startswith("Failed to fetch dynamically imported module")]


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """Once it exists, the detector `waiting` finishes."""
    monkeypatch.setenv("MGT_TEST_GATE", str(tmp_path / "gate"))
    return tmp_path / "gate"


@pytest.fixture
def serve(page, home, tmp_path):
    """Start `mgt app` with some flags, and open it."""
    with ExitStack() as stack:
        yield lambda *flags: App(page, stack.enter_context(running(*flags, GRADIO_TEMP_DIR=tmp_path / "gradio")))
