"""What the Evaluate tab shows and hands out for a vendor's scores, with its default attack."""

from playwright.sync_api import expect

import mgt_core
from tests import synthetic

ROWS = [
    row | {"text": f"Pupil{n} {row['text']}", "score": f"{30 * row['label'] + n * 7 % 60}%"}
    for n, row in enumerate(synthetic.split_pairs())
]
LEAKED = [{**row, "id": f"{row['id']}b", "text": f"Edited {row['text']}", "group": None} for row in ROWS[:4]]


def test_a_vendor_s_scores_get_honest_figures_and_no_text_is_shown_or_offered(serve, tmp_path):
    rows = [*ROWS, *(row | {"split": "test"} for row in LEAKED)]
    app = serve()
    app.open("Evaluate")
    app.upload("evaluate-data", synthetic.write_jsonl(tmp_path / "graded.jsonl", rows))
    app.only("evaluate-detectors", "scores")
    app.unfold("More settings")
    app.enter("evaluate-threshold", "50%")
    app.run("evaluate")
    report = app["evaluate-report"]
    for said in ("4 test texts are left out", "flags the scores above 50%", "It was not tested under attack"):
        expect(report.locator(".findings")).to_contain_text(said)
    expect(report.locator(".evaluate-heat-map")).to_contain_text("not tested under attack")
    expect(report).to_contain_text("A human text that was flagged")
    expect(report).not_to_contain_text("Pupil")
    for name in ("report.html", "predictions.csv", "summary.json", "tables.md"):
        assert "Pupil" not in app.download(report.get_by_text(name, exact=True)).read_text(encoding="utf-8")
    app.screenshot("vendor")


def test_a_past_run_with_texts_opens_without_them(serve):
    run = mgt_core.evaluate(ROWS, detectors="scores", with_texts=True)
    app = serve()
    app.open("Evaluate")
    app.unfold("Past runs")
    app.field("compare-runs").click()
    app["compare-runs"].get_by_role("option", name=run.path.name).click()
    app.field("compare-runs").blur()
    app.run("compare")
    report = app["evaluate-report"]
    expect(report).to_contain_text("still hold texts")
    expect(report).to_contain_text("A human text that was flagged")
    expect(report).not_to_contain_text("Pupil")
    expect(report.get_by_role("button", name="summary.json")).to_have_count(0)
    assert "Pupil" not in app.download(report.get_by_text("report.html", exact=True)).read_text(encoding="utf-8")
    app.screenshot("past")
