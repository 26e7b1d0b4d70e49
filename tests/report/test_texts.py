"""Users' texts are in no saved summary, table or report unless they were asked for."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mgt_core
from mgt_core.contracts import InputError, Refusal, TextAttack, TextDetector, register
from mgt_core.report.findings import findings
from mgt_core.store.evaluations import Evaluation
from tests import synthetic
from tests.servers import serving

ROWS = [row | {"text": f"Private{n} {row['text']}"} for n, row in enumerate(synthetic.scored(50))]
OPTIONS = {"detectors": "scores:column=strong", "split": "none", "threshold": 1}
STORED = Path(__file__).parents[1] / "store/format-1/evaluation"


def essay(n):
    return f"Private{n} {synthetic.text(n)}"


def holding_texts(folder, mark=r"Private\d"):
    files = (file for file in folder.rglob("*") if file.is_file())
    return sorted(file.name for file in files if re.search(mark, file.read_text("utf-8", "replace")))


def test_the_worst_mistakes_are_named_and_quoted_only_on_request():
    bare, whole = (mgt_core.evaluate(ROWS, **OPTIONS, **asked) for asked in ({}, {"with_texts": True}))
    worst = [max(ROWS[::2], key=lambda row: row["strong"]), min(ROWS[1::2], key=lambda row: row["strong"])]
    assert [(each.id, each.text) for each in bare.summary.mistakes[::3]] == [(row["id"], None) for row in worst]
    assert [each.text for each in whole.summary.mistakes[::3]] == [row["text"] for row in worst]
    assert (holding_texts(bare.path), holding_texts(whole.path)) == ([], ["report.html", "summary.json"])
    assert "Private" not in bare._repr_html_() + bare.frame().to_csv()
    with pytest.raises(InputError, match="give one of them"):
        mgt_core.evaluate(ROWS, with_texts=True, no_texts=True, **OPTIONS)


def test_a_stored_config_that_does_not_refuse_texts_does_not_ask_for_them(mgt, tmp_path):
    data = synthetic.write_jsonl(tmp_path / "data.jsonl", ROWS)
    study = {"evaluate": OPTIONS | {"data": str(data), "no_texts": False, "out": str(tmp_path / "run")}}
    (tmp_path / "config.yaml").write_text(json.dumps(study))
    mgt("run", tmp_path / "config.yaml")
    assert (len(Evaluation.read(tmp_path / "run").summary.mistakes), holding_texts(tmp_path / "run")) == (6, [])


@pytest.mark.parametrize("column", ["source", "group", "model", "lang", "prompt"])
def test_no_column_brings_a_text_into_a_run_or_a_copy_of_one(column):
    rows = [row | {column: essay(n // 2 % 12)} for n, row in enumerate(ROWS)]
    options = {"detectors": "scores:column=strong", "split": "1:0:1", "by": [column, "writer"]}
    whole, bare = (mgt_core.evaluate(rows, with_texts=asked, **options) for asked in (True, False))
    assert "predictions.csv" in holding_texts(whole.path)
    merged = mgt_core.compare([whole.path, bare.path])
    for run in (bare, mgt_core.evaluate(rows, no_texts=True, **options), merged):
        assert not holding_texts(run.path)
    counts = [sorted((s.column, s.n_human, s.n_machine_flagged) for s in run.summary.slices) for run in (whole, bare)]
    assert (counts[0], len(merged.by_dataset())) == (counts[1], 1)


def test_a_column_that_was_left_out_is_named_when_a_report_asks_for_it():
    run = mgt_core.evaluate([row | {"Prompt": essay(0)} for row in ROWS], **OPTIONS)
    assert Evaluation.read(run.path).summary.long_columns == ["Prompt"]
    with pytest.raises(InputError, match="prompt was not saved, as it has long values"):
        mgt_core.compare(run.path, by="prompt")


def test_long_groups_of_a_certificate_or_a_transfer_get_numbers_in_every_folder():
    rows = [row | {"topic": essay(n // 2 % 2)} for n, row in enumerate(synthetic.scored(200))]
    rows = [row | {"split": "train" if n < 320 else "test"} for n, row in enumerate(rows)]
    rows += [row | {"topic": essay(2), "split": "train", "strong": 1} for row in synthetic.pairs(1, 900)[1:]]
    options = {"fpr": 0.05, "worst_group": "topic"}
    run = mgt_core.evaluate(rows, detectors="scores:column=strong", transfer="topic", **options)
    trained = mgt_core.train(rows, detector="scores:column=strong", **options)
    assert (holding_texts(run.path), holding_texts(trained.path)) == ([], [])
    assert len({each.fitted_on for each in run.summary.transfers} & {*trained.fit.certificate.groups}) == 2
    shifted = [row | {"strong": row["strong"] + 9 * (row["topic"] == essay(0))} for row in rows]
    again = mgt_core.evaluate(shifted, detectors=trained.path)
    assert not [warning for warning in again.summary.warnings if "not certified" in warning]
    assert "whose topic is (long value" in findings(again).detectors[0][1]


def test_our_own_facts_and_short_columns_stay_unless_no_texts_is_given(tmp_path):
    generator = "openai:an-organisation/a-model-with-a-long-name@http://127.0.0.1:8000/v1"
    facts = {"mode": "continue", "prompt": "Private1", "temperature": 0.8, "thought": essay(0)}
    made = {"model": generator, "meta": {"generation": facts, "variant": f"generator={generator},mode=continue"}}
    rows = [row | {"question": essay(1)} | (made if row["label"] else {}) for row in ROWS[:20]]
    folder = mgt_core.train(synthetic.pairs(9, 100), detector="stylometric").path
    run = mgt_core.evaluate(rows, detectors=folder, attacks="typo")
    for each in (run, mgt_core.compare(run.path, out=tmp_path / "copy")):
        last = pd.read_csv(each.path / "predictions.csv").iloc[-1]
        assert json.loads(last["meta.generation"]) == {"mode": "continue", "temperature": 0.8}
        assert json.loads(last["meta.attack"])["steps"][0]["name"] == "typo"
        assert (last["model"], last["meta.variant"], last["meta.writer"]) == (
            generator,
            made["meta"]["variant"],
            "second",
        )
        assert (holding_texts(each.path), each.results[0].detector_folder) == ([], str(folder))
    strict = mgt_core.compare(run.path, no_texts=True)
    assert {"meta.writer", "meta.attack"} & {*strict.frame().columns} == {"meta.writer"}
    assert strict.results[0].detector_folder is None


@pytest.fixture
def quoting():
    """Plug-ins that quote their text, as a server may in its error."""

    @register("refusing")
    class Refusing(TextDetector):
        def statistic(self, text):
            if text.startswith("Private1"):
                raise Refusal(f"cannot read {text[:200]!r}")
            return len(text)

    @register("failing")
    class Failing(TextDetector):
        def statistic(self, text):
            raise InputError(f"The server gave status 400: bad input: {text[:200]}. Check it.")

    @register("fussy")
    class Fussy(TextAttack):
        def apply(self, text, rng):
            if text.startswith("Private1"):
                raise Refusal(f"cannot change {text[:200]}")
            return text + " More."


def test_a_quote_in_a_refusal_a_failure_or_an_error_is_cut_out(quoting, tmp_path):
    run = mgt_core.evaluate(ROWS, detectors=["refusing", "failing"], attacks="fussy", split="1:0:1")
    assert not holding_texts(run.path)
    assert run.summary.failures["failing"].startswith("The server gave status 400: bad input: […]")
    assert list(run.results[0].refusal_reasons) == ["cannot read '[…]'"]
    for verb, keyword in ((mgt_core.evaluate, "detectors"), (mgt_core.train, "detector")):
        with pytest.raises(InputError, match="status 400"):
            verb(ROWS, out=tmp_path / keyword, **{keyword: "failing"})
        assert "status 400" in json.loads((tmp_path / keyword / "summary.json").read_text())["error"]
        assert not holding_texts(tmp_path / keyword)


@given(st.integers(0, 200), st.integers(41, 150), st.sampled_from([str, str.upper, lambda text: text.replace(" ", "")]))
def test_any_quote_of_forty_characters_is_found_wherever_it_starts(start, length, form):
    from mgt_core.detection.score import without_quotes

    text = form(synthetic.text(3))
    quoting, plain = f"It said <{text[start : start + length + 1].strip()}> twice.", "It said nothing. " * 5
    assert without_quotes([quoting, plain], ["Other.", text]) == {quoting: "It said <[…]> twice.", plain: plain}


def test_a_report_on_a_run_with_texts_has_none_unless_asked_and_destroys_nothing(mgt, tmp_path):
    rows = [row | {"prompt": essay(0)} for row in ROWS]
    folder = mgt_core.evaluate(rows, with_texts=True, **OPTIONS).path
    stored = {name: (folder / name).read_bytes() for name in ("predictions.csv", "summary.json")}
    for flags in ([], ["--out", tmp_path / "copy"]):
        assert f"summary.json or predictions.csv of {folder.name} still does" in mgt("report", folder, *flags).err
    assert (holding_texts(folder), holding_texts(tmp_path / "copy")) == (list(stored), [])
    assert stored == {name: (folder / name).read_bytes() for name in stored}
    assert "still does" not in mgt("report", folder, "--with-texts").err
    assert "report.html" in holding_texts(folder)
    assert "still does" not in mgt("report", tmp_path / "copy").err
    assert "saved without texts" in mgt("report", tmp_path / "copy", "--with-texts").err


def test_a_run_of_the_first_release_is_redrawn_without_its_texts(tmp_path, monitor):
    folder = shutil.copytree(STORED, tmp_path / "run")
    summary = json.loads((folder / "summary.json").read_text("utf-8"))
    known = {key: summary["results"][0][key] for key in ("dataset", "detector")}
    mistake = {"defended": False, "id": "h0", "label": 0, "score": 1, "probability": None, "words": 60}
    (folder / "summary.json").write_text(json.dumps(summary | {"mistakes": [known | mistake | {"text": essay(0)}]}))
    mgt_core.compare(folder, monitor=monitor)
    assert (holding_texts(folder), "still does" in monitor.warnings[-1]) == (["summary.json"], True)


def test_a_build_s_summary_does_not_keep_a_server_s_quote(tmp_path):
    def answer(request):
        return 422, {"error": f"bad input: {json.loads(request.body)['messages'][-1]['content']}"}, {}

    with serving(answer) as address, pytest.raises(InputError, match="status 422"):
        mgt_core.build(ROWS[::2], generator=f"openai:m@{address}", mode="rewrite", out=tmp_path / "built")
    assert not re.search(r"Private\d", (tmp_path / "built/summary.json").read_text("utf-8"))
