import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import free_port, wait_for

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    program = os.environ.get("MGT_TEST_BROWSER") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not program:
        reason = "no Chromium was found: install it, or set MGT_TEST_BROWSER to its path"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """A page that fails its test if it throws an error, opens a dialog or asks another host for anything."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    page, faults = context.new_page(), []

    def refuse(route):
        faults.append(f"request for {route.request.url}")
        route.abort()

    context.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")), refuse)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(f"dialog {dialog.message}"), dialog.dismiss()))
    yield page
    context.close()
    assert not faults


@pytest.fixture
def serve(page, home):
    """Start `mgt app` with some flags, and open it."""
    started = []

    def start(*flags):
        port = free_port()
        command = [sys.executable, "-m", "mgt_core.cli", "app", "--port", str(port), *map(str, flags)]
        started.append(app := subprocess.Popen(command, cwd=Path(__file__).parents[2]))
        wait_for(app, port)
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#demo-run")).to_be_visible()
        return App(page)

    yield start
    for app in started:
        app.terminate()
        app.wait()


class App:
    """What a user does on the page."""

    def __init__(self, page):
        self.page = page

    def __getitem__(self, id):
        return self.page.locator(f"#{id}")

    def field(self, id):
        return self[id].locator("input, textarea").first

    def open(self, tab):
        self.page.get_by_role("tab", name=tab).click()
        expect(self[f"{tab.lower()}-run"]).to_be_visible()

    def enter(self, id, value):
        self.field(id).fill(str(value))
        self.field(id).press("Enter")
        self.field(id).blur()

    def pick(self, id, option):
        self.field(id).click()
        self[id].get_by_role("option", name=option, exact=True).click()
        self.field(id).blur()

    def only(self, id, option):
        self[id].get_by_title("Clear").click()
        self.pick(id, option)

    def upload(self, id, file):
        with self.page.expect_file_chooser() as chooser:
            self[f"{id}-upload"].click()
        chooser.value.set_files(file)
        expect(self.field(id)).to_have_value(file.name)

    def run(self, tab, ending="Finished"):
        self[f"{tab}-run"].click()
        expect(self[f"{tab}-status"]).to_contain_text(f"{ending} after", timeout=120_000)
        expect(self[f"{tab}-run"]).to_be_enabled()

    def screenshot(self, name):
        if folder := os.environ.get("MGT_TEST_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)
