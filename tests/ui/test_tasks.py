"""Each task in the browser. Every text is synthetic."""

from playwright.sync_api import expect

from tests import synthetic
from tests.ui.apps import MARKED_NAME, expect_drawn

FEATURES = "attribution-features:members=[stylometric]"


def choose(app, tab, file, task):
    """Upload data, and pick the one task beyond detection that it is offered for."""
    app.upload(f"{tab}-data", file)
    app.field(f"{tab}-task").click()
    expect(app[f"{tab}-task"].get_by_role("option")).to_contain_text(["detection", task])
    expect(app[f"{tab}-task"].get_by_role("option")).to_have_count(2)
    app[f"{tab}-task"].get_by_role("option", name=task).click()
    app.field(f"{tab}-task").blur()


def test_the_app_offers_the_tasks_that_the_data_allows_and_runs_each(serve, tmp_path):
    app = serve()
    app.open("Evaluate")
    report = app["evaluate-report"]

    choose(app, "evaluate", synthetic.write_jsonl(tmp_path / "mixed.jsonl", synthetic.mixed(30)), "spans")
    expect(app["evaluate-detectors"]).not_to_contain_text("stylometric")
    app.only("evaluate-detectors", "ngrams")
    app.run("evaluate")
    expect(report).to_contain_text("Truth above prediction")
    expect(report.locator(".strip.truth i").first).to_be_visible()
    app.screenshot("spans")

    choose(app, "evaluate", synthetic.write_jsonl(tmp_path / "edited.jsonl", synthetic.edited(30)), "editing")
    app.run("evaluate")
    expect(report).to_contain_text("When only the grammar was fixed")
    expect_drawn(report.locator(".evaluate-editing"), ".point")
    app.screenshot("editing")

    rows = [row | {"model": row["model"].replace("Qwen2-7B", MARKED_NAME)} for row in synthetic.signed(30)]
    choose(app, "evaluate", signed := synthetic.write_jsonl(tmp_path / "signed.jsonl", rows), "attribution")
    app["evaluate-detectors"].get_by_title("Clear").click()
    app.enter("evaluate-detectors", FEATURES)
    app.unfold("More settings")
    app.enter("evaluate-unknown", "Llama")
    app.enter("evaluate-leave_out", "domain")
    app.run("evaluate")
    expect(report).to_contain_text("It has never seen Llama-3-8B")
    for figure in ("generators", "leave-out"):
        expect_drawn(report.locator(f".evaluate-{figure}"), ".heatmap-label")
    expect(app["injected"]).to_have_count(0)
    app.screenshot("attribution")

    app.open("Train")
    choose(app, "train", signed, "attribution")
    expect(app.field("train-detector")).to_have_value("attribution-features")
    app.enter("train-detector", FEATURES)
    app.run("train")
    expect(app.page.get_by_role("columnheader", name="Macro F1").last).to_be_visible()
