"""Every job of a local app comes back, after a reload and after a restart. Every text is synthetic."""

import json
import re
import shutil
import threading
import zipfile

import pytest
from playwright.sync_api import expect

from tests import synthetic
from tests.servers import serving
from tests.ui.apps import PLUGINS, App, expect_drawn, running

pytestmark = pytest.mark.browser


def open_job(app, words):
    if not app["jobs-open"].is_visible():
        app.unfold("All jobs")
    app.field("jobs-list").click()
    app["jobs-list"].get_by_role("option", name=words).click()
    app["jobs-open"].click()


def test_a_build_that_failed_or_was_stopped_comes_back_with_its_form_and_log_and_resumes(serve, home, tmp_path):
    data = synthetic.write_jsonl(tmp_path / "essays.jsonl", synthetic.pairs(20, sentences=12))
    paid, credit, go_on = [], 3, threading.Event()

    def answer(request):
        if len(paid) >= credit:
            return 401, {}, {}
        paid.append(request.body)
        if len(paid) > 3:
            go_on.wait(60)
        text = synthetic.text(json.loads(request.body)["seed"], sentences=14)
        return 200, {"choices": [{"message": {"content": text}}]}, {}

    app = serve()
    app.open("Build")
    app.upload("build-data", data)
    with serving(answer) as address:
        app["build-generator"].get_by_title("Clear").click()
        app.enter("build-generator", generator := f"openai:any@{address}/v1")
        app.enter("build-limit", 15)
        app.run("build", "Failed")
        app.page.reload()
        app.wait("build", "Failed")
        expect(app.field("build-limit")).to_have_value("15")
        expect(app.field("build-log")).to_have_value(re.compile("Error: .*401"))

        credit = 100
        app["build-run"].click()
        expect(app.field("build-log")).to_have_value(re.compile("earlier replies"))
        app["build-stop"].click()
        expect(app.field("build-log")).to_have_value(re.compile("Stopping"))
        go_on.set()
        app.wait("build", "Stopped")
        app.page.reload()
        app.wait("build", "Stopped")
        expect(app["build-status"]).to_contain_text("Press Build to go on")
        expect(app["build-generator"]).to_contain_text(generator)
        expect(app.field("build-data")).to_have_value(data.name)
        app.screenshot("stopped")
        app.run("build")
    expect(app["build-outcome"]).to_contain_text("Built 15 pairs")
    assert len(paid) == len(set(paid))
    assert len(list((home / "workspace").glob("build-*"))) == 1


def test_a_reload_keeps_an_attack_s_download_and_what_it_handed_on(serve, data):
    app = serve()
    app.open("Attack")
    app.upload("attack-data", data)
    app.unfold("More settings")
    app.enter("attack-limit", 4)
    expect(app["attack-changed"]).to_contain_text("Limit: 4")
    app.run("attack")
    for said in ("4 attacked texts and all 90 originals", "Only the test split", "tick “Attack every split”"):
        expect(app["attack-outcome"]).to_contain_text(said)
    name = re.search(r"attack-[\w-]+\.jsonl", app["attack-outcome"].inner_text())[0]
    app.page.reload()
    assert len(app.download(app["attack-download"], name).read_text(encoding="utf-8").splitlines()) == 94
    app.open("Evaluate")
    expect(app.field("evaluate-data")).to_have_value(name)
    expect(app["evaluate-attacks"].locator(".token")).to_have_count(0)

    # A later choice wins over what was handed on.
    app.pick("evaluate-data", data.name)
    app.only("evaluate-detectors", "stylometric")
    app.run("evaluate")
    app.page.reload()
    expect(app["evaluate-report"].locator("h1")).to_have_text(data.stem)
    expect(app.field("evaluate-data")).to_have_value(data.name)
    app.open("Train")
    expect(app.field("train-data")).to_have_value(name)


def test_jobs_reopen_after_a_restart_wherever_they_were_saved(page, gate, home, data, tmp_path):
    places = {"train": tmp_path / "my-detector", "evaluate": tmp_path / "my-run"}
    with running("--plugin", PLUGINS, GRADIO_TEMP_DIR=tmp_path / "gradio") as address:
        app = App(page, address)
        app.field("demo-text").fill(pasted := synthetic.text(7))
        app.run("demo")
        for tab, place in places.items():
            app.open(tab.capitalize())
            app.upload(f"{tab}-data", data)
            app.pick("train-detector", "stylometric") if tab == "train" else app.only(
                "evaluate-detectors", "my-detector (trained)"
            )
            app.unfold("More settings")
            app.enter(f"{tab}-out", place)
            app.run(tab)
        app.only("evaluate-detectors", "waiting")
        app.enter("evaluate-out", "")
        app["evaluate-run"].click()
        expect(app["evaluate-status"]).to_contain_text("of 2,000")
        page.goto("about:blank")
    assert not [file for file in (home / "jobs").iterdir() if pasted[:40] in file.read_text(encoding="utf-8")]

    with running("--plugin", PLUGINS, GRADIO_TEMP_DIR=tmp_path / "gradio") as address:
        app = App(page, address)
        open_job(app, "Evaluate: synthetic.jsonl, unfinished")
        expect(app["evaluate-status"]).to_contain_text("closed before this job had finished")
        expect(app["evaluate-detectors"].locator(".token")).to_have_text(["waiting"])
        open_job(app, "Evaluate: synthetic.jsonl, finished")
        expect(app["evaluate-report"]).to_contain_text("my-detector")
        app.download(app["evaluate-report"].get_by_text("report.html", exact=True), "my-run-report.html")
        open_job(app, "Train: synthetic.jsonl, finished")
        expect(app["train-outcome"]).to_contain_text("stylometric is calibrated on 20 human")
        app.download(app["train-download"], "my-detector.zip")
        app.screenshot("reopened")

        shutil.rmtree(places["evaluate"])
        open_job(app, "Evaluate: synthetic.jsonl, finished")
        expect(app["evaluate-status"]).to_contain_text("Its result is no longer in")
        expect(app["evaluate-report"]).to_be_hidden()
        app["jobs-clear"].click()
        expect(app["jobs-note"]).to_contain_text("no longer listed")
        page.goto("about:blank")
    assert (list((home / "jobs").iterdir()), (places["train"] / "summary.json").exists()) == ([], True)


def test_a_reload_keeps_a_result_s_figures_tables_and_downloads(serve, tmp_path):
    for name in ("first", "second"):
        (tmp_path / f"{name}.txt").write_text(synthetic.text(name), encoding="utf-8")
    app = serve()
    app["demo-files"].locator("input[type=file]").set_input_files([tmp_path / "first.txt", tmp_path / "second.txt"])
    expect(app.field("demo-text")).to_have_value("")
    app.run("demo")
    app.open("Train")
    app.press("No model, in seconds")
    expect(app.field("train-detector")).to_have_value("stylometric")
    app.run("train")
    app.page.reload()
    expect_drawn(app["train-scores"], ".bars .point")
    app.open("Demo")
    expect(app["demo-table"]).to_contain_text("second.txt")
    assert zipfile.is_zipfile(app.download(app["demo-download"]))
