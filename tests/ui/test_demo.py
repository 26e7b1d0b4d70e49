"""The Demo with the default detector, in a browser: one text, a pile of documents, and a school's own threshold."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.workflows.test_piles import HUMANS, MACHINES, moodle, old_work

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_answer_leads_with_a_sentence_the_share_and_the_marks(theme, serve, page):
    page.emulate_media(color_scheme=theme)
    app = serve()
    app.field("demo-text").fill("\n\n".join([*HUMANS[:2], *MACHINES[:2], "> A quotation."]))
    app.run("demo")
    answer = app["demo-answers"]
    expect(answer.locator("h3")).to_have_text("Parts of it score like machine text")
    expect(answer.locator("h3 + p")).to_have_text(re.compile(r"\d\d% of the text is marked"))
    expect(answer.locator("mark:not(.left-out)").last).to_contain_text(MACHINES[1][-60:])
    expect(answer.locator("mark.left-out")).to_have_text("left out: quotation > A quotation.")
    expect(answer.get_by_text("Threshold (a higher score is flagged)")).to_be_hidden()
    expect(app["demo-download"]).to_be_hidden()
    app.screenshot(f"demo-marks-{theme}")


@pytest.mark.parametrize("flags", [(), ("--public",)])
def test_a_zip_becomes_a_table_whose_rows_open_their_reports(flags, serve, page, new_page, tmp_path):
    app = serve(*flags)
    app["demo-files"].locator("input[type=file]").set_input_files(moodle(tmp_path))
    expect(app.field("demo-text")).to_have_value("")
    app.run("demo")
    expect(app["demo-answers"]).to_contain_text("30 documents. 9 machine, 9 mixed, 9 human, 3 without a verdict.")
    name = app["demo-table"].locator("[data-row='1'][data-col='1']").last
    name.click()
    expect(app["demo-report"].locator("h1")).to_have_text(name.inner_text().strip())
    app.screenshot("demo-pile")
    with page.expect_download() as download:
        app["demo-download"].click()
    zipfile.ZipFile(download.value.path()).extractall(tmp_path / "saved")
    saved = new_page()
    saved.goto((tmp_path / "saved/results/index.html").as_uri())
    expect(saved.locator("tbody tr")).to_have_count(30)
    saved.get_by_role("button", name="Name").click()
    expect(saved.locator("tbody a").first).to_have_text("cut.docx")
    saved.locator("tbody a").last.click()
    expect(saved.locator("h1")).to_contain_text("Student 27")


def test_old_work_gives_a_threshold_that_the_next_text_meets(serve, tmp_path):
    app = serve()
    app.unfold("Set a threshold for your own writers")
    app["certify-files"].locator("input[type=file]").set_input_files(old_work(tmp_path, first=70))
    expect(app["certify-files"]).to_contain_text("old")
    app.field("certify-name").fill("our-school")
    app.field("certify-fpr").fill("0.05")
    app.run("certify")
    expect(app["certify-outcome"]).to_contain_text("1% needs 299 documents, which is 229 more")
    app.screenshot("demo-certify")
    app.run("demo")
    expect(app["demo-answers"].locator(".answer > .aside").first).to_have_text("Detector: our-school")
