"""Auditing a vendor in the browser. The texts and the scores are synthetic."""

import json
import re

import pytest
from playwright.sync_api import expect

from mgt_core.workflows.data import preview_data
from mgt_core.workflows.vendor import vendor_columns
from tests import synthetic
from tests.data import writers

ESSAYS = [
    {"Submission ID": f"S{n}", "Essay": synthetic.text(n, 0), "First language": ("English", "other")[n % 2]}
    for n in range(60)
]
SCORES = [{"Submission ID": f"S{n}", "Similarity": f"{90 - n}%", "AI %": f"{n}%"} for n in reversed(range(60))]


def start(serve, *flags):
    app = serve(*flags)
    app.open("Evaluate")
    app.page.get_by_role("tab", name="Audit a vendor").click()
    return app


@pytest.mark.browser
def test_every_essay_is_tested_at_the_vendor_s_threshold(serve, tmp_path):
    app = start(serve)
    app.upload("vendor-data", writers.table(tmp_path / "essays.xlsx", ESSAYS))
    app.choose_file("vendor-file-upload", writers.table(tmp_path / "theirs.csv", SCORES))
    for name in ("text-id", "score-id"):
        expect(app.field(f"vendor-{name}")).to_have_value("Submission ID")
    app.run("vendor", "Failed")
    expect(app["vendor-status"]).to_contain_text("Who wrote them?")
    app.page.get_by_label("People wrote all of them").check()
    app.run("vendor", "Failed")
    expect(app["vendor-status"]).to_contain_text("Choose the column that holds the vendor's scores")
    app.pick("vendor-score", "AI %")
    app.run("vendor", "Failed")
    expect(app["vendor-status"]).to_contain_text("the score above which the vendor flags")
    app.enter("vendor-threshold", "50%")
    app.pick("vendor-by", "First language")
    app.run("vendor")
    for _ in ("as it ends", "after a reload"):
        findings = app["vendor-report"].locator(".findings")
        for said in ("AI % in theirs.csv", "wrongly flags 9 of 60 human texts", "above 50%", "First language is other"):
            expect(findings).to_contain_text(said)
        expect(app.field("vendor-score")).to_have_value("AI %")
        expect(app.field("vendor-threshold")).to_have_value("50%")
        assert not re.search(r"\s--[a-z]|\bmgt [a-z]", app["vendor-report"].inner_text())
        app.screenshot("vendor-audit")
        app.page.reload()


@pytest.mark.browser
def test_a_visitor_audits_scores_that_stand_beside_labelled_texts(serve, tmp_path):
    rows = [row | {"Human-likeness": 70 - 50 * row["label"] - n % 30} for n, row in enumerate(synthetic.split_pairs())]
    app = start(serve, "--public")
    app.upload("vendor-data", synthetic.write_jsonl(tmp_path / "graded.jsonl", rows))
    expect(app.field("vendor-score")).to_have_value("Human-likeness")
    expect(app["vendor-file"]).to_be_hidden()
    expect(app["jobs"]).to_have_count(0)
    app.page.get_by_label("A label says who wrote each").check()
    app.page.get_by_label("Low scores are flagged").check()
    app.enter("vendor-threshold", 45)
    app.run("vendor")
    summary = app.download(app["vendor-report"].get_by_text("summary.json", exact=True))
    [result] = json.loads(summary.read_text())["results"]
    assert (result["n_human"], result["confusion"]["false_machine"], result["confusion"]["true_machine"]) == (45, 6, 45)


@pytest.mark.parametrize(
    ("more", "suggested"),
    [
        ({}, ("Submission ID", "submission_id", "AI")),
        ({"Class ID": 7, "Name": "any"}, ("Submission ID", "submission_id", "AI")),
        ({"Similarity": "3%"}, ("Submission ID", "submission_id", None)),
        ({"Student ID": 7}, (None, None, "AI")),
    ],
)
def test_a_column_is_suggested_only_if_no_other_could_be_meant(more, suggested, tmp_path):
    texts = preview_data(writers.table(tmp_path / "essays.csv", [row | {"Student ID": 7} for row in ESSAYS]))
    found = vendor_columns(texts, writers.table(tmp_path / "theirs.csv", [{"submission_id": "S1", "AI": 5} | more]))
    assert (found.text_id, found.score_id, found.score) == suggested
