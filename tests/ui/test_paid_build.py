import json

from playwright.sync_api import expect

from tests import synthetic
from tests.servers import serving


def test_pressing_build_again_with_another_limit_pays_for_no_reply_twice(serve, tmp_path):
    paid, credit = [], 5

    def answer(request):
        if len(paid) >= credit:
            return 401, {}, {}
        paid.append(request.body)
        text = synthetic.text(json.loads(request.body)["seed"], sentences=14)
        return 200, {"choices": [{"message": {"content": text}}]}, {}

    app = serve()
    app.open("Build")
    app.upload("build-data", synthetic.write_jsonl(tmp_path / "essays.jsonl", synthetic.pairs(12, sentences=12)))
    with serving(answer) as address:
        app["build-generator"].get_by_title("Clear").click()
        app.enter("build-generator", f"openai:any@{address}/v1")
        app.enter("build-limit", 10)
        app.run("build", "Failed")
        credit = 100
        app.enter("build-limit", 8)
        app.run("build")
        app.run("build")
    assert "Built 8 pairs" in app["build-outcome"].inner_text()
    assert len(paid) == len(set(paid)) <= 10


def test_the_preview_marks_what_the_generator_wrote_or_changed(serve, tmp_path):
    def answer(request):
        text = synthetic.text(json.loads(request.body)["seed"], sentences=12)
        return 200, {"choices": [{"message": {"content": text}}]}, {}

    app = serve()
    app.open("Build")
    app.upload("build-data", synthetic.write_jsonl(tmp_path / "essays.jsonl", synthetic.pairs(12, sentences=12)))
    with serving(answer) as address:
        for preset, pairs in (("Mixed texts", 24), ("Four degrees of editing", 48)):
            app.press(preset)
            expect(app["build-mode"].locator(".token").last).to_contain_text("sentences" if pairs == 24 else "edit")
            app["build-generator"].get_by_title("Clear").click()
            app.enter("build-generator", f"openai:any@{address}/v1")
            app.run("build")
            assert f"Built {pairs} pairs" in app["build-outcome"].inner_text()
            expect(app["build-pairs"].locator("mark").first).to_be_visible()
            app.screenshot(f"build-{pairs}")
