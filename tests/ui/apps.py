"""Starting the app as a user does, and working its page."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.servers import free_port, wait_for

ROOT = Path(__file__).parents[2]
MARKUP = '<img src="missing.png" onerror="alert(1)"><b id="injected">bold</b> {{7*7}} ${7*7}'
MARKED_NAME = "<img src=x onerror=alert(1)><b id=injected>"
PLUGINS = Path(__file__).parent / "plugins.py"


@contextmanager
def running(*flags, log=None, **variables):
    port = free_port()
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    environment |= {"GRADIO_SERVER_PORT": str(port), "PYTHONUNBUFFERED": "1"}
    words = [sys.executable, "-m", "mgt_core.cli", "app", *map(str, flags)]
    with subprocess.Popen(words, cwd=ROOT, env=environment, stdout=log, stderr=log) as app:
        try:
            wait_for(app, port)
            yield f"http://127.0.0.1:{port}/"
        finally:
            app.terminate()


def expect_drawn(plot, mark):
    expect(plot.locator(mark).first).to_be_attached()
    expect(plot.locator(".main-svg").first).to_be_visible()


class App:
    """What a user does on the page."""

    def __init__(self, page, address):
        self.page, self.address = page, address
        page.goto(address)
        expect(page.get_by_role("tab", name="Demo")).to_be_visible()

    def __getitem__(self, id):
        return self.page.locator(f"#{id}")

    def field(self, id):
        return self[id].locator("input, textarea").first

    def open(self, tab):
        self.page.get_by_role("tab", name=tab, exact=True).click()
        expect(self[f"{tab.lower()}-run"]).to_be_visible()

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def unfold(self, title):
        # Gradio mounts an accordion's controls when it opens, and can lose what is typed in that instant.
        self.press(title)
        self.page.wait_for_timeout(500)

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

    def choose_file(self, id, file):
        with self.page.expect_file_chooser() as chooser:
            self[id].click()
        chooser.value.set_files(file)

    def upload(self, id, file, shown=None):
        self.choose_file(f"{id}-upload", file)
        expect(self.field(id)).to_have_value(shown or file.name)

    def download(self, button, name=None):
        with self.page.expect_download() as download:
            button.click()
        assert name in (None, download.value.suggested_filename)
        return download.value.path()

    def log(self, tab):
        """The log, which folds away once there is a result."""
        if not self.field(f"{tab}-log").is_visible():
            self[f"{tab}-log-fold"].get_by_role("button").first.click()
        return self.field(f"{tab}-log")

    def run(self, tab, ending="Finished"):
        self[f"{tab}-status"].evaluate("status => status.querySelector('[role=status]')?.replaceChildren()")
        self[f"{tab}-run"].click()
        self.wait(tab, ending)

    def wait(self, tab, ending="Finished"):
        status = self[f"{tab}-status"]
        expect(status).to_contain_text(" after ", timeout=120_000)
        assert f"{ending} after" in status.inner_text(), status.inner_text()
        expect(self[f"{tab}-run"]).to_be_enabled()

    def screenshot(self, name):
        if folder := os.environ.get("MGT_TEST_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)
