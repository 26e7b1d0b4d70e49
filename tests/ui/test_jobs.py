"""Long jobs and several visitors, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect

import mgt_core
from tests import synthetic
from tests.ui.apps import MARKUP, PLUGINS, App

pytestmark = pytest.mark.browser


def start_waiting(app):
    app.open("Train")
    app.pick("train-detector", "waiting")
    app["train-run"].click()
    expect(app.field("train-log")).to_have_value(re.compile("beat 1"))


def test_a_job_streams_survives_a_reload_lets_the_demo_answer_and_stops(serve, gate, data):
    app = serve("--plugin", PLUGINS)
    start_waiting(app)
    expect(app["train-status"]).to_contain_text(re.compile(r"of 2,000, about \d+ minutes left.*cpu: [\d.]+ of"))
    app.screenshot("running")

    app.page.reload()
    expect(app["train-run"]).to_be_visible()
    expect(app["train-run"]).to_be_disabled()
    expect(app.field("train-detector")).to_have_value("waiting")
    expect(app.field("train-log")).to_have_value(re.compile("beat 0\n"))

    app.open("Demo")
    app.unfold("Other detectors")
    app.only("demo-detector", "stylometric")
    app.pick("demo-detector", "broken")
    app.run("demo")
    expect(app["demo-answers"]).to_contain_text("broken gave no answer")
    expect(app["demo-answers"]).to_contain_text("Score (higher is more machine-like)")
    app.open("Evaluate")
    app["evaluate-run"].click()
    expect(app["evaluate-status"]).to_contain_text("Waiting for 1 other job")
    app["evaluate-stop"].click()
    app.wait("evaluate", "Stopped")
    app.open("Train")
    app["train-stop"].click()
    app.wait("train", "Stopped")

    # A job that ends while no page is open is shown to the next one.
    app["train-run"].click()
    expect(app["train-stop"]).to_be_enabled()
    app.page.goto("about:blank")
    gate.touch()
    app.page.goto(app.address)
    app.wait("train")
    expect(app["train-outcome"]).to_contain_text("waiting is calibrated")

    gate.unlink()
    app.open("Evaluate")
    app.only("evaluate-detectors", "waiting")
    app.upload("evaluate-data", data)  # the example's scores are in the cache by now
    app.unfold("Scores alone")
    app["score-run"].click()
    expect(app["score-status"]).to_contain_text("of 2,000")
    app.page.reload()
    app["score-stop"].click()
    app.wait("score", "Stopped")

    app.open("Train")
    app.enter("train-data", MARKUP)
    app.run("train", ending="Failed")
    expect(app["train-status"]).to_contain_text("There is no file or folder <img")
    expect(app["train-outcome"]).to_be_hidden()
    expect(app["injected"]).to_have_count(0)
    app.screenshot("failed")


def test_two_visitors_at_once_see_only_their_own(serve, new_page, gate, home, data, monkeypatch, tmp_path):
    shelved = str(mgt_core.train(data, detector="stylometric", out=tmp_path / "shelf").path)
    monkeypatch.setenv("MGT_DETECTORS", shelved)
    first = serve("--public", "--plugin", PLUGINS)
    second, before = App(new_page(), first.address), set(home.rglob("*"))
    expect(first.page.get_by_text("This is a shared server")).to_be_visible()

    texts = {first: f"{synthetic.text(1)} {MARKUP}", second: "字文句子。" * 160}
    for app, text in texts.items():
        app.unfold("Other detectors")
        app.only("demo-detector", shelved)
        app.field("demo-text").fill(text)
    first.pick("demo-attack", "zero-width")
    for app in texts:
        app["demo-run"].click()
    [expected] = mgt_core.detect(texts[first], detectors=shelved, no_cache=True)
    expect(first["demo-answers"]).to_contain_text(f"{expected.score:.4g}")
    expect(first["demo-changes"]).to_contain_text(MARKUP)
    expect(first["injected"]).to_have_count(0)
    expect(second["demo-answers"]).to_contain_text("the same words repeated")
    assert set(home.rglob("*")) == before

    first.open("Train")
    first.upload("train-data", data)
    start_waiting(first)
    second.open("Train")
    expect(second["train-stop"]).to_be_disabled()
    second.press("No model, in seconds")
    expect(second.field("train-detector")).to_have_value("stylometric")
    second["train-run"].click()
    expect(second["train-status"]).to_contain_text("Waiting for 1 other job")
    first.screenshot("public")
    gate.touch()
    for app, own in ((first, "waiting"), (second, "stylometric")):
        app.wait("train")
        assert str(home) not in app.log("train").input_value()
        app.open("Evaluate")
        app.field("evaluate-detectors").click()
        expect(app["evaluate-detectors"].get_by_role("option", name="(trained)")).to_have_text([re.compile(own)])
        app.field("evaluate-detectors").blur()
        app.field("evaluate-data").click()
        expect(app["evaluate-data"].get_by_role("option")).to_have_count(2 if app is first else 1)
    second.enter("evaluate-data", data)
    expect(second["evaluate-problem"]).to_contain_text("is not in your workspace")
