"""The app in headless Chromium. Set MGT_TEST_SCREENSHOTS to a folder to keep a picture of each tab."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

import mgt_core
from mgt_core.contracts.events import silent
from mgt_core.workflows.study import run_study
from tests import synthetic
from tests.data import writers
from tests.servers import serving
from tests.ui.apps import MARKED_NAME, MARKUP, ROOT, expect_drawn

pytestmark = pytest.mark.browser


def test_a_preset_fills_the_form_and_a_slow_detector_runs_with_a_classifier(serve, model, filler, data):
    app = serve()
    app.open("Train")
    app.pick("train-detector", "npr")
    expect(app["train-detector-about"]).to_contain_text("npr: Makes copies of a text")
    app.unfold("Its parameters")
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
    expect(app.log("build")).to_have_value(re.compile("Saved 20 pairs"))
    expect(app["build-audit"]).to_contain_text("Length alone does not give")
    expect_drawn(app["build-lengths"], ".bars .point")
    built = re.search(r"build-[\w-]+", app["build-outcome"].inner_text())[0]
    expect(app.field("build-data")).to_have_value("source.jsonl")
    assert len(app.download(app["build-download"], f"{built}.jsonl").read_text().splitlines()) == 40
    app.screenshot("build")

    app.open("Attack")
    expect(app.field("attack-data")).to_have_value(built)
    app.run("attack")
    expect(app["attack-preview"].locator("mark").first).to_be_visible()
    attacked = re.search(r"attack-[\w-]+\.jsonl", app["attack-outcome"].inner_text())[0]
    assert "\u200b" in app.download(app["attack-download"]).read_text(encoding="utf-8")
    app.screenshot("attack")

    app.open("Train")
    expect(app.field("train-data")).to_have_value(attacked)
    app.pick("train-detector", "finetuned")
    app.unfold("Its parameters")
    app.enter("train-detector-finetuned-model", encoder)
    app.unfold("How long will it take?")
    app.run("train-estimate")
    expect(app["train-estimate-outcome"]).to_contain_text("finetuned with these settings takes under a minute")
    app.run("train")
    expect(app["train-outcome"].locator("tbody tr td:first-child")).to_have_text(["validation", "test"])
    expect(app.log("train")).to_have_value(re.compile("Epoch 3 of 3"))
    expect_drawn(app["train-loss"], ".scatterlayer .js-line")
    expect_drawn(app["train-scores"], ".bars .point")
    trained = re.search(r"finetuned-[\w-]+", app["train-outcome"].inner_text())[0]
    assert f"{trained}/summary.json" in zipfile.ZipFile(app.download(app["train-download"])).namelist()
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
    results = json.loads(app.download(app.page.get_by_text("summary.json", exact=True)).read_text())["results"]
    assert [(r["dataset"], r["attack"]) for r in results[:2]] == [(attacked[:-6], None), (attacked[:-6], "zero-width")]
    app.screenshot("evaluate")

    app.open("Demo")
    expect(app["demo-detector"].locator(".token")).to_contain_text(trained)
    app.run("demo")
    expect(app["demo-answers"]).to_contain_text("Probability of machine text")
    app.screenshot("demo")


def test_an_unknown_table_is_previewed_picked_audited_and_remedied(serve, tmp_path):
    rows = [
        {"Words": r["text"] + "\n" * r["label"], "By": ("pupil", "tool")[r["label"]], MARKUP: MARKUP}
        for r in synthetic.pairs(30)
    ]
    app = serve()
    app.open("Train")
    preview = app["train-data-preview"]
    (bad := tmp_path / "cut.xlsx").write_bytes(b"PK\x03\x04 and no more")
    app.upload("train-data", bad)
    expect(preview).to_contain_text("may be damaged")
    app.run("train", "Failed")
    app.upload("train-data", writers.table(tmp_path / f"{MARKED_NAME}.xlsx", rows), re.compile("img src"))
    expect(preview).to_contain_text("no text column")
    expect(preview.locator("td").nth(2)).to_have_text(MARKUP)
    expect(preview.locator("th").nth(2)).to_have_text(MARKUP)
    app.pick("train-data-text_column", "Words")
    app.pick("train-data-label_column", "By")
    expect(preview).to_contain_text("it is not clear whether")
    app.pick("train-data-human_label", "pupil")
    expect(preview).to_contain_text("30 human, 30 machine")
    app.run("train-data-audit")
    expect(app["train-data-audit-outcome"]).to_contain_text("mostly by whitespace at the end")
    expect_drawn(app["train-data-more"], ".bars .point")
    app.screenshot("preview")

    app.field("train-data-normalise_whitespace").check()
    app.pick("train-detector", "stylometric")
    app.run("train")
    expect(app["train-outcome"]).to_contain_text("Whitespace was normalised in 30 of 60")
    expect(app["injected"]).to_have_count(0)
    app.pick("train-data", "example (a few hundred texts to try things on)")
    expect(app["train-data-more"].locator(".token")).to_have_count(0)
    expect(app.field("train-data-normalise_whitespace")).not_to_be_checked()


def test_attacks_show_live_examples_and_their_results_stand_side_by_side(serve, model, data):
    app = serve()
    app.open("Attack")
    expect(app.page.get_by_text("Attacks are for testing detectors")).to_be_visible()
    app.unfold("Try them on one text")
    app.unfold("About these attacks")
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
    expect(app["try-outcome"]).to_contain_text("zero-width+homoglyph:rate=0.01")
    expect(app["try-outcome"].locator("mark", has_text="⟨")).to_have_count(1)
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
    app.unfold("More settings")
    for option in ("defend", "sensitivity"):
        app.field(f"evaluate-{option}").check()
    app.run("evaluate")
    for title in ("Clean, attacked and defended", "the defence altered 0 of 20 human", "Sensitivity to preprocessing"):
        expect(app["evaluate-report"]).to_contain_text(title)
    expect_drawn(app.page.locator(".evaluate-heat-map"), ".hm")
    expect(app.page.locator(".evaluate-strength").locator(".scatterlayer .js-line")).to_have_count(8)
    app.screenshot("robustness")


def test_the_demo_reads_files_compares_detectors_and_shows_why(serve, stack, tmp_path):
    folder = str(mgt_core.train(synthetic.split_pairs(), detector=stack()).path)
    paragraphs = [synthetic.text(90 + n, n // 3, sentences=15) for n in range(6)]
    *_, word, _ = writers.essay_files(tmp_path, [*paragraphs[:5], f"{paragraphs[5]} {MARKUP}"])
    app = serve()
    app.unfold("Other detectors")
    app.only("demo-detector", f"{Path(folder).name} (trained)")
    app.pick("demo-detector", "stylometric")
    app.pick("demo-attack", "zero-width")
    app["demo-files"].locator("input[type=file]").set_input_files([word])
    expect(app.field("demo-text")).to_have_value("")
    app.run("demo")
    answers, [expected] = app["demo-answers"], mgt_core.detect(word, detectors=folder)
    expect(answers.locator("h2")).to_have_text(["essay.docx"])
    expect(answers.locator(".answer")).to_have_count(4)
    expect(answers.locator(".answer", has_text=f"{expected.score:.4g}")).to_have_count(2)
    expect(answers).to_contain_text("invisible characters")
    expect(answers.locator(".why").first.locator(".passage")).to_have_count(3)
    expect(answers.locator(".passage .rank0").first).to_be_visible()
    expect(answers.locator("blockquote").first).to_contain_text(MARKUP)
    expect(app["injected"]).to_have_count(0)
    app.screenshot("demo-files")
    app.press("Too short to judge")
    expect(app.field("demo-text")).to_have_value(re.compile("^Thanks"))
    app.run("demo")
    expect(answers.locator(".answer h3")).to_have_text(["No verdict"] * 4)


def test_a_typed_key_reaches_its_service_and_nothing_else(serve, home, monkeypatch):
    keys = []

    def answer(request):
        keys.append(request.headers["x-api-key"])
        return 200, {"documents": [{"completely_generated_prob": 0.4321}]}, {}

    monkeypatch.delenv("GPTZERO_API_KEY", raising=False)
    with serving(answer) as address:
        app = serve("--plugin", ROOT / "examples/my_detector.py")
        app.unfold("Other detectors")
        app.unfold("About these detectors")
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
    options = {"split": "1:0:1", "with_texts": True}
    runs = [mgt_core.evaluate(rows, detectors=f"scores:column={name}", **options) for name in ("strong", "weak")]
    app = serve()
    app.open("Evaluate")
    app.unfold("Past runs")
    for run in runs:
        app.field("compare-runs").click()
        app["compare-runs"].get_by_role("option", name=run.path.name).click()
        app.field("compare-runs").blur()
    app.enter("compare-by", "writer")
    app.field("compare-with_texts").check()
    app.run("compare")
    report = app["evaluate-report"]
    expect(report).to_contain_text("its lead over every other detector is more than chance")
    expect(report).to_contain_text(f"whose writer is {MARKUP}second")
    expect(app["injected"]).to_have_count(0)
    page = app.download(app.page.get_by_text("report.html", exact=True)).read_text(encoding="utf-8")
    expect(report.locator(".js-plotly-plot")).to_have_count(page.count('class="plotly-graph-div"'))
    expect(report.locator("h2")).to_have_text(re.findall(r"<h2[^>]*>([\w ]+)</h2>", page.partition("<body")[2]))
    app.screenshot("compare")


def test_a_tab_checks_its_form_and_its_yaml_gives_the_same_results_in_mgt_run(serve, data, tmp_path):
    app = serve()
    app.open("Evaluate")
    app.unfold("This form as a command")
    app.press("Attacked and defended")
    expect(app.field("evaluate-command")).to_have_value(re.compile("^mgt evaluate example .*--defend.*-a typo"))
    app.enter("evaluate-attacks", "typo:rate=7")
    expect(app["evaluate-problem"]).to_contain_text("rate='7' is not valid")

    file = tmp_path / "study.yaml"
    file.write_text("evaluate: {data: example, trust_remote_code: true}")
    app.choose_file("evaluate-yaml-upload", file)
    expect(app["evaluate-loaded"]).to_contain_text("a file cannot run code")
    expect(app.field("evaluate-yaml")).to_have_value(file.read_text())
    options = {"detectors": ["stylometric"], "attacks": ["typo:rate=0.3"], "seed": 3, "normalise_whitespace": True}
    app.field("evaluate-yaml").fill(json.dumps({"evaluate": {"data": str(data), **options}}))
    app["evaluate-load"].click()
    expect(app["evaluate-problem"]).to_have_text("")
    expect(app.field("evaluate-command")).to_have_value(re.compile("--seed 3"))
    app.run("evaluate")
    shown = json.loads(app.download(app.page.get_by_text("summary.json", exact=True)).read_text())
    app.screenshot("yaml")

    file.write_text(app.field("evaluate-yaml").input_value())
    [folder] = run_study(file, None, silent())
    again = json.loads((folder / "summary.json").read_text())
    assert options.items() <= shown["config"].items()
    assert again["config"] == shown["config"]
    assert [each["metrics"] for each in again["results"]] == [each["metrics"] for each in shown["results"]]

    app.unfold("Scores alone")
    app.run("score")
    assert len(app.download(app["score-download"]).read_text().splitlines()) == 90
    app.unfold("The cache")
    expect(app.field("cache-contents")).to_have_value(re.compile(r"scores +[1-9]"))
    app["cache-clear"].click()
    expect(app.field("cache-contents")).to_have_value(re.compile(r"scores +0 entries"))
    app.open("Build")
    app.unfold("Convert, sample or clean")
    app.enter("convert-limit", 10)
    app.run("convert")
    assert len(app.download(app["convert-download"]).read_text().splitlines()) == 10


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
