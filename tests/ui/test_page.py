"""The page as a whole: its presets, both themes, a phone's width, the keyboard, and the ways to start it."""

import io
import re
import subprocess
import sys

import pytest
from PIL import Image, ImageStat
from playwright.sync_api import expect

from tests import synthetic
from tests.data import writers
from tests.servers import free_port, wait_for
from tests.ui.apps import ROOT, App, expect_drawn

pytestmark = pytest.mark.browser
TABS = ("Demo", "Build", "Attack", "Train", "Evaluate")


def test_app_py_takes_the_options_of_mgt_app(page):
    port = free_port()
    with subprocess.Popen([sys.executable, "app.py", "--port", str(port), "--public"], cwd=ROOT) as process:
        try:
            wait_for(process, port)
            expect(App(page, f"http://127.0.0.1:{port}/").page.get_by_text("This is a shared server")).to_be_visible()
            page.goto("about:blank")
        finally:
            process.terminate()


def test_train_s_presets_show_their_settings_and_certify_on_a_file_without_labels(serve, tmp_path):
    app = serve()
    app.open("Train")
    app.press("Fine-tune on a CPU")
    expect(app.field("train-detector")).to_have_value("finetuned")
    app.unfold("Its parameters")
    expect(app["train-detector-finetuned-preset"].get_by_label("cpu")).to_be_checked()
    expect(app.field("train-detector-finetuned-model")).to_have_value(re.compile("distilroberta"))

    app.press("Certify a 1%")
    expect(app.page.get_by_text("default: It takes no parameters here")).to_be_visible()
    expect(app["train-changed"]).to_contain_text("Author of unlabelled texts: human")
    essays = [{"Essay": synthetic.text(number, 0)} for number in range(310)]
    app.upload("train-data", writers.table(tmp_path / "essays.csv", essays))
    app.run("train")
    expect(app["train-outcome"]).to_contain_text("certified on 310 human texts")
    assert not re.search(r"\.\d{8}", app["train-outcome"].inner_text())

    app.press("No model, in seconds")
    expect(app["train-changed"]).to_have_text("")
    app.run("train", "Failed")
    expect(app["train-status"]).to_contain_text("set “Author of unlabelled texts” to human")


def lightness(element):
    return ImageStat.Stat(Image.open(io.BytesIO(element.screenshot())).convert("L")).median[0]


def test_figures_follow_the_theme_and_no_tab_is_wider_than_a_phone(serve, page, data):
    page.set_viewport_size({"width": 375, "height": 740})
    app = serve()
    app.open("Evaluate")
    app.upload("evaluate-data", data)
    app.only("evaluate-detectors", "stylometric")
    app.run("evaluate")
    expect(app["evaluate-report"].locator("h1")).to_be_in_viewport()
    expect_drawn(roc := page.locator(".evaluate-roc"), ".js-line")
    assert lightness(roc) > 240
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_class(re.compile("dark"))
    assert lightness(roc) < 60
    for tab in TABS:
        app.open(tab)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, tab
        app.screenshot(f"phone-{tab}")


def test_the_keyboard_alone_reaches_a_tab_runs_it_and_goes_on_to_its_result(serve, page):
    def tab_to(target):
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("element => element == document.activeElement"):
                return
        pytest.fail(f"the Tab key never reached {target}")

    app = serve()
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.role") == "tab":
            break
    tab_to(page.get_by_role("tab", name="Attack"))
    page.keyboard.press("Enter")
    tab_to(app["attack-run"])
    page.keyboard.press("Enter")
    app.wait("attack")
    expect(app["attack-run"]).to_be_focused()
    tab_to(app["attack-download"])
