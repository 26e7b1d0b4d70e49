"""The app in headless Chromium. Set MGT_TEST_SCREENSHOTS to a folder to keep a picture of each tab."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mgt_core
from tests import synthetic
from tests.data import writers
from tests.servers import serving

pytestmark = pytest.mark.browser

MARKUP = '<img src="missing.png" onerror="alert(1)"><b id="injected">bold</b> {{7*7}} ${7*7}'
WAITING = """
import time
from mgt_core.contracts import Detector, register

@register("waiting")
class Waiting(Detector):
    def score(self, texts, engine):
        for beat in range(2000):
            engine.monitor.check()
            engine.monitor.log(f"beat {beat}")
            time.sleep(0.1)
"""


def expect_drawn(plot, mark):
    expect(plot.locator(mark).first).to_be_attached()
    expect(plot.locator(".main-svg").first).to_be_visible()


def test_a_preset_fills_the_form_and_a_slow_detector_runs_with_a_classifier(serve, model, filler, data):
    app = serve()
    app.open("Train")
    app.pick("train-detector", "npr")
    presets = app["train-detector-npr-preset"]
    presets.get_by_text("paper: downloads about 17.8 GB").click()
    expect(app.field("train-detector-npr-filler")).to_have_value("google-t5/t5-3b")
    expect(app.field("train-detector-npr-perturbations")).to_have_value("100")
    app.screenshot("preset")
    presets.get_by_text("defaults").click()
    expect(app.field("train-detector-npr-perturbations")).to_have_value("10")
    for name, value in (("model", model), ("filler", filler), ("perturbations", 1)):
        app.enter(f"train-detector-npr-{name}", value)
    app.pick("train-detector-npr-classifier", "svc")
    app.upload("train-data", data)
    app.run("train")
    expect(app["train-outcome"]).to_contain_text("npr with svc is calibrated on 20 human and 20 machine")
    app.screenshot("classifier")


def test_each_tab_picks_up_the_last_ones_output(serve, model, encoder, tmp_path):
    app = serve()
    source = synthetic.write_jsonl(tmp_path / "source.jsonl", synthetic.pairs(30, sentences=12))

    app.open("Build")
    expect(app.field("build-data")).to_have_value(re.compile("example"))
    app.upload("build-data", source)
    app["build-generator"].locator(".token").get_by_role("button").click()
    app.enter("build-generator", model)
    app.run("build")
    expect(app.field("build-log")).to_have_value(re.compile("Saved 20 pairs"))
    expect(app["build-outcome"]).to_contain_text("Length alone gives AUROC")
    expect_drawn(app["build-lengths"], ".bars .point")
    built = re.search(r"build-[\w-]+", app["build-outcome"].inner_text())[0]
    expect(app.field("build-data")).to_have_value("source.jsonl")
    app.screenshot("build")

    app.open("Attack")
    expect(app.field("attack-data")).to_have_value(built)
    app.run("attack")
    expect(app["attack-preview"].locator("mark").first).to_be_visible()
    attacked = re.search(r"attack-[\w-]+\.jsonl", app["attack-outcome"].inner_text())[0]
    app.screenshot("attack")

    app.open("Train")
    expect(app.field("train-data")).to_have_value(attacked)
    app.pick("train-detector", "finetuned")
    app.enter("train-detector-finetuned-model", encoder)
    app.run("train-estimate")
    expect(app["train-time"]).to_contain_text("finetuned with these settings takes under a minute")
    app.run("train")
    expect(app["train-outcome"].locator("tbody tr td:first-child")).to_have_text(["validation", "test"])
    expect(app.field("train-log")).to_have_value(re.compile("Epoch 3 of 3"))
    expect_drawn(app["train-loss"], ".scatterlayer .js-line")
    expect_drawn(app["train-scores"], ".bars .point")
    trained = re.search(r"finetuned-[\w-]+", app["train-outcome"].inner_text())[0]
    app.screenshot("train")

    app.open("Evaluate")
    expect(app.field("evaluate-data")).to_have_value(attacked)
    chosen = app["evaluate-detectors"].locator(".token")
    expect(chosen.first).to_contain_text(trained)
    for name in ("likelihood", "rank", "log-rank", "entropy", "lrr", "gltr", "fast-detectgpt"):
        chosen.filter(has=app.page.get_by_text(name, exact=True)).get_by_role("button").click()
    expect(chosen).to_have_count(2)
    app.run("evaluate")
    expect(app["evaluate-report"]).to_contain_text("TPR at 1% FPR")
    expect(app["evaluate-report"]).to_contain_text("Layout alone")
    expect(app.page.locator(".evaluate-roc").locator(".scatterlayer .js-line")).to_have_count(4)
    expect(app.page.locator(".evaluate-confusion").locator(".heatmaplayer image")).to_have_count(4)
    with app.page.expect_download() as download:
        app.page.get_by_text("Download summary.json").click()
    results = json.loads(download.value.path().read_text())["results"]
    assert [(r["dataset"], r["attack"]) for r in results[:2]] == [(attacked[:-6], None), (attacked[:-6], "zero-width")]
    app.screenshot("evaluate")

    app.open("Demo")
    expect(app["demo-detector"].locator(".token")).to_contain_text(trained)
    app.run("demo")
    expect(app["demo-answers"]).to_contain_text("Probability of machine text")
    app.screenshot("demo")


def test_an_unknown_table_is_previewed_picked_audited_and_remedied(serve, tmp_path):
    rows = [
        {"Words": r["text"] + "\n" * r["label"], "By": ("pupil", "tool")[r["label"]], "Note": MARKUP}
        for r in synthetic.pairs(30)
    ]
    app = serve()
    app.open("Train")
    app.upload("train-data", writers.table(tmp_path / "essays.xlsx", rows))
    preview = app["train-data-preview"]
    expect(preview).to_contain_text("no text column")
    expect(preview.locator("td").nth(2)).to_have_text(MARKUP)
    app.pick("train-data-text_column", "Words")
    app.pick("train-data-label_column", "By")
    expect(preview).to_contain_text("it is not clear whether")
    app.pick("train-data-human_label", "pupil")
    expect(preview).to_contain_text("30 human, 30 machine")
    app.run("train-data-audit")
    expect(app["train-data-findings"]).to_contain_text("mostly by whitespace at the end")
    expect_drawn(app["train-data-more"], ".bars .point")
    app.screenshot("preview")

    app.field("train-data-normalise_whitespace").check()
    app.pick("train-detector", "stylometric")
    app.run("train")
    expect(app["train-outcome"]).to_contain_text("Whitespace was normalised in 30 of 60")
    app.pick("train-data", "example (State of the Union; a smoke test)")
    expect(app["train-data-more"].locator(".token")).to_have_count(0)
    expect(app.field("train-data-normalise_whitespace")).not_to_be_checked()


def test_attacks_show_live_examples_and_their_results_stand_side_by_side(serve, model, data):
    app = serve()
    app.open("Attack")
    expect(app.page.get_by_text("Attacks are for testing detectors")).to_be_visible()
    # Gradio mounts an accordion's controls when it opens, and can lose what is typed in that instant.
    app.page.get_by_text("Try them on one text").click()
    app.pick("attack-attacks", "homoglyph")
    marks = app["attack-attacks-homoglyph-about"].locator("mark")
    expect(marks).to_have_count(5)
    app.enter("attack-attacks-homoglyph-rate", 0.01)
    expect(marks).to_have_count(1)
    app.field("attack-attacks-chain").check()
    expect(app.field("try-text")).to_have_value(re.compile("^The committee"))
    app.field("try-text").fill(f"A copy of {MARKUP}")
    app.field("try-text").blur()
    app.run("try")
    expect(app["try-example"]).to_contain_text("zero-width+homoglyph:rate=0.01")
    expect(app["try-example"].locator("mark", has_text="⟨")).to_have_count(1)
    expect(app["injected"]).to_have_count(0)

    app.field("attack-attacks-chain").uncheck()
    app.enter("attack-attacks-sweep", "0.02, 0.3")
    app.upload("attack-data", data)
    app.run("attack")
    expect(app["attack-outcome"]).to_contain_text("Saved 80 attacked texts")
    expect(app["attack-outcome"].locator("tbody tr")).to_have_count(4)
    app.screenshot("attack-sweep")

    app.open("Evaluate")
    app["evaluate-detectors"].get_by_title("Clear").click()
    app.enter("evaluate-detectors", f"log-rank:model={model}")
    app.pick("evaluate-detectors", "stylometric")
    for option in ("defend", "sensitivity"):
        app.field(f"evaluate-{option}").check()
    app.run("evaluate")
    for title in ("Clean, attacked and defended", "the defence altered 0 of 20 human", "Sensitivity to preprocessing"):
        expect(app["evaluate-report"]).to_contain_text(title)
    expect_drawn(app.page.locator(".evaluate-heat-map"), ".hm")
    expect(app.page.locator(".evaluate-strength").locator(".scatterlayer .js-line")).to_have_count(8)
    app.screenshot("robustness")


def test_the_log_streams_stop_works_and_errors_replace_results(serve, tmp_path):
    (plugin := tmp_path / "waiting.py").write_text(WAITING)
    app = serve("--plugin", plugin)
    app.open("Train")
    app.pick("train-detector", "waiting")
    app["train-run"].click()
    for beat in ("beat 1", "beat 12"):
        expect(app.field("train-log")).to_have_value(re.compile(beat))
        expect(app["train-run"]).to_be_disabled()
    app["train-stop"].click()
    expect(app["train-status"]).to_contain_text("Stopped after")

    app.pick("train-detector", "stylometric")
    app.run("train")
    expect(app["train-outcome"]).to_be_visible()
    app.enter("train-data", MARKUP)
    app.run("train", ending="Failed")
    expect(app["train-status"]).to_contain_text("There is no file or folder <img")
    expect(app["train-outcome"]).to_be_hidden()
    expect(app["injected"]).to_have_count(0)


def test_a_public_app_has_only_the_demo_keeps_text_as_text_and_stores_nothing(serve, home):
    app = serve("--public")
    expect(app.page.get_by_role("tab")).to_have_count(1)
    app.field("demo-detector").click()
    expect(app["demo-detector"].get_by_role("option", name=re.compile("^(lastde|raidar|detectgpt)$"))).to_have_count(1)
    expect(app.page.get_by_text("Fill in a preset")).to_have_count(0)
    app.only("demo-detector", "stylometric")
    app.pick("demo-attack", "zero-width")
    app.field("demo-text").fill(MARKUP)
    app.run("demo")
    expect(app["demo-answers"]).to_contain_text("Too short")
    expect(app["demo-changes"]).to_contain_text(MARKUP)
    app.field("demo-text").fill("字文句子。" * 160)
    app.run("demo")
    expect(app["demo-answers"]).to_contain_text("The text is in Chinese")
    expect(app["injected"]).to_have_count(0)
    assert not home.exists()


def test_the_demo_reads_files_compares_detectors_and_shows_why(serve, stack, tmp_path):
    folder = str(mgt_core.train(synthetic.split_pairs(), detector=stack()).path)
    paragraphs = [synthetic.text(90 + n, n // 3, sentences=15) for n in range(6)]
    *_, word, printed = writers.essay_files(tmp_path, [*paragraphs[:5], f"{paragraphs[5]} {MARKUP}"])
    app = serve()
    app.only("demo-detector", f"{Path(folder).name} (trained)")
    app.pick("demo-detector", "stylometric")
    app.pick("demo-attack", "zero-width")
    app["demo-files"].locator("input[type=file]").set_input_files([word, printed])
    expect(app.field("demo-text")).to_have_value("")
    app.run("demo")
    answers, [expected] = app["demo-answers"], mgt_core.detect(word, detectors=folder)
    expect(answers.locator("h2")).to_have_text(["essay.docx", "essay.pdf"])
    expect(answers.locator(".answer")).to_have_count(8)
    expect(answers.locator(".answer", has_text=f"{expected.score:.4g}")).to_have_count(4)
    expect(answers).to_contain_text("invisible characters")
    answers.locator(".why > summary").first.click()
    expect(answers.locator(".why").first.locator(".passage")).to_have_count(3)
    expect(answers.locator(".passage .rank0").first).to_be_visible()
    expect(answers.locator("blockquote").first).to_contain_text(MARKUP)
    expect(app["injected"]).to_have_count(0)
    app.screenshot("demo-files")
    app.page.get_by_text("Example: too short to judge").click()
    expect(app.field("demo-text")).to_have_value(re.compile("^Thanks"))
    app.run("demo")
    expect(answers.locator(".answer h3")).to_have_text(["No verdict"] * 4)


def test_a_public_app_offers_the_operator_s_detectors_but_no_service(serve, data, monkeypatch):
    monkeypatch.setenv("MGT_DETECTORS", folder := str(mgt_core.train(data, detector="stylometric").path))
    app = serve("--public")
    app.field("demo-detector").click()
    expect(app["demo-detector"].get_by_role("option", name=re.compile("^(gptzero|scores|classifier)$"))).to_have_count(
        0
    )
    app.only("demo-detector", folder)
    app.run("demo")
    expect(app["demo-answers"]).to_contain_text("Probability of machine text")


def test_a_typed_key_reaches_its_service_and_nothing_else(serve, home, monkeypatch):
    keys = []

    def answer(request):
        keys.append(request.headers["x-api-key"])
        return 200, {"documents": [{"completely_generated_prob": 0.4321}]}, {}

    monkeypatch.delenv("GPTZERO_API_KEY", raising=False)
    with serving(answer) as address:
        app = serve("--plugin", Path(__file__).parents[2] / "examples/my_detector.py")
        app.only("demo-detector", "gptzero")
        app.enter("demo-detector-gptzero-url", address)
        app.run("demo", "Failed")
        app.enter("demo-detector-gptzero-key", "a-made-up-key")
        app.run("demo")
    expect(app["demo-answers"]).to_contain_text("0.4321")
    assert set(keys) == {"a-made-up-key"}
    assert not [file for file in home.rglob("*") if file.is_file() and b"a-made-up-key" in file.read_bytes()]
    app.screenshot("key")
    app.only("demo-detector", "compression")
    app.run("demo")
    expect(app["demo-answers"]).to_contain_text("compression")


def test_past_runs_are_compared_in_the_sections_of_their_report(serve):
    rows = [row | {"writer": MARKUP + row["writer"]} for row in synthetic.scored(120)]
    runs = [mgt_core.evaluate(rows, detectors=f"scores:column={name}", split="1:0:1") for name in ("strong", "weak")]
    app = serve()
    app.open("Evaluate")
    app.page.get_by_text("Past runs").click()
    expect(app["compare-run"]).to_be_visible()
    for run in runs:
        app.field("compare-runs").click()
        app["compare-runs"].get_by_role("option", name=run.path.name).click()
        app.field("compare-runs").blur()
    app.enter("compare-by", "writer")
    app.run("compare")
    report = app["evaluate-report"]
    expect(report).to_contain_text("its lead over every other detector is more than chance")
    expect(report).to_contain_text(f"whose writer is {MARKUP}second")
    expect(app["injected"]).to_have_count(0)
    with app.page.expect_download() as download:
        app.page.get_by_text("Download report.html").click()
    page = download.value.path().read_text(encoding="utf-8")
    expect(report.locator(".js-plotly-plot")).to_have_count(page.count('class="plotly-graph-div"'))
    expect(report.locator("h2")).to_have_text(re.findall(r"<h2[^>]*>([\w ]+)</h2>", page.partition("<body")[2]))
    app.screenshot("compare")


def test_the_report_opens_offline_and_keeps_names_as_text(page):
    rows = synthetic.split_pairs()
    rows.append(rows[-1] | {"id": "copy", "attack": f"</script>{MARKUP}", "base_id": rows[-1]["id"]})
    page.goto((mgt_core.evaluate(rows, detectors="stylometric").path / "report.html").as_uri())
    expect(page.locator(".plotly-graph-div", has_text="ROC curves").locator(".scatterlayer .js-line")).to_have_count(2)
    expect(
        page.locator(".plotly-graph-div", has_text="by detector and attack").locator(".ytick").nth(1)
    ).to_contain_text("</script><img")
    expect(page.locator("table", has_text="Attacked").first).to_contain_text(MARKUP)
    expect(page.locator("#injected")).to_have_count(0)
