"""An attacked text without a score is never counted as an escape."""

import json

import pytest

import mgt_core
from mgt_core.contracts import Refusal, TextDetector, register
from mgt_core.report.attack_tables import robustness_tables
from mgt_core.report.figures.metrics import heat_map, strength_curves
from mgt_core.report.findings import findings
from mgt_core.workflows.config import DEFAULT_ATTACK
from tests import synthetic
from tests.data import writers
from tests.servers import serving

ROWS = [row | {"theirs": 80 * row["label"] + n / 10} for n, row in enumerate(synthetic.split_pairs())]
VENDOR, NOT_TESTED = "scores:column=theirs", "not tested under attack"
RATES = ("asr", "caught_clean", "caught_attacked")


def values(result, *keys):
    return [result.metrics[key].value for key in keys]


def assert_untested(run, detector):
    [result] = [r for r in run.results if r.detector == detector and r.attack]
    assert all(NOT_TESTED in metric.reason for key, metric in result.metrics.items() if key != "refusal_rate")
    assert (result.confusion, result.n_evaded_by_refusal, result.n_unscored) == (None, 0, 20)
    said = dict(findings(run).detectors)[detector]
    assert (NOT_TESTED in said, "escape" in said) == (True, False)
    for table in robustness_tables(run.summary)[:2]:
        [row] = [row for row in table.rows if row[0].text == detector]
        assert NOT_TESTED in table.notes[int(row[2].text.strip("n/a ()")) - 1]
    cells, column = heat_map(run.results).data[0], run.detectors.index(detector)
    assert (cells.z[1][column], cells.text[1][column].replace("<br>", " ")) == (None, NOT_TESTED)
    assert not [test for test in run.summary.comparisons if test.attack and detector in (test.first, test.second)]
    assert all(m.value is None for each in run.slices_of(result) for m in each.metrics.values())


@pytest.mark.parametrize("others", [[], ["stylometric"]])
def test_imported_scores_are_not_tested_under_an_attack_of_this_run(others):
    run = mgt_core.evaluate(ROWS, detectors=[VENDOR, *others], attacks=DEFAULT_ATTACK)
    assert_untested(run, VENDOR)
    assert all(r.metrics["caught_attacked"].value is not None for r in run.results if r.attack and r.detector in others)


def test_a_sweep_draws_no_curve_for_a_detector_that_was_not_tested():
    options = {"attacks": "typo:rate=[0.1,0.2]"}
    assert strength_curves(mgt_core.evaluate(ROWS, detectors=VENDOR, **options)) is None
    figure = strength_curves(mgt_core.evaluate(ROWS, detectors=[VENDOR, "stylometric"], **options))
    assert [curve.name for curve in figure.data] == ["stylometric"]


@pytest.mark.parametrize("gap", ["missing", "blank", "copied"])
def test_stored_attacks_that_the_vendor_did_not_score_are_not_tested(gap, tmp_path):
    stored = mgt_core.attack(ROWS, attacks="typo")
    scores = [{"id": row["id"], "score": row["theirs"]} for row in ROWS]
    scores += [{"id": copy.id, "score": ""} for copy in stored.attacked if gap == "blank"]
    spec = VENDOR if gap == "copied" else f"scores:file={writers.table(tmp_path / 's.csv', scores)}"
    assert_untested(mgt_core.evaluate(stored.path, detectors=spec), spec)


def test_a_service_that_fails_on_the_attacked_texts_is_not_tested(monkeypatch):
    monkeypatch.setenv("GPTZERO_API_KEY", "0123-a-made-up-key-4567")
    labels = {row["text"]: row["label"] for row in ROWS}

    def answer(request):
        label = labels.get(json.loads(request.body)["document"])
        return (400, {}, {}) if label is None else (200, {"documents": [{"completely_generated_prob": label}]}, {})

    with serving(answer) as address:
        spec = f"gptzero:url={address}"
        assert_untested(mgt_core.evaluate(ROWS, detectors=spec, attacks=DEFAULT_ATTACK), spec)


def partly_scored(**options):
    """Ten texts are caught. Of their copies, four have no score, two escape, and the defence wins one of those back."""

    @register("stated")
    class Stated(TextDetector):
        def statistic(self, text):
            if "refuse" in text:
                raise Refusal("asked to")
            return float(text.split()[0]) - 10 * text.count("\u200b")

    after = ["refuse"] * 4 + ["-1", "1 \u200b"] + ["1"] * 4
    rows = [{"id": f"m{n}", "text": f"1 machine {n}", "label": 1} for n in range(10)]
    rows += [
        {"text": f"{text} copy {n}", "label": 1, "attack": "x", "base_id": f"m{n}"} for n, text in enumerate(after)
    ]
    rows += [{"text": "-1 human", "label": 0}]
    return mgt_core.evaluate(rows, detectors="stated", min_words=0, split="none", threshold=0, defend=True, **options)


def test_copies_without_a_score_leave_every_rate_and_are_counted_beside_it(encoder):
    run = partly_scored(damage="similarity", embedder=encoder, similarity_floor=-1)
    _, attacked, _, defended = run.results
    assert values(attacked, *RATES, "asr_similar") == [2 / 6, 1, 4 / 6, 2 / 6]
    assert (attacked.n_caught_clean, attacked.n_unscored, attacked.n_evaded_by_refusal) == (6, 4, 0)
    assert values(defended, "caught_defended", "recovery") == [5 / 6, 0.5]
    assert "no score for 4 of the copies" in dict(findings(run).detectors)["stated"]
    assert heat_map(run.results).data[0].text[1][0] == "67%<br>4 without a score"
    success = robustness_tables(run.summary)[1]
    assert success.rows[0][success.headers.index("Copies without a score")].text == "4"


def test_a_report_on_a_run_that_counted_refusals_as_escapes_corrects_it_and_changes_no_stored_figure(monitor):
    run = partly_scored()
    summary = json.loads((run.path / "summary.json").read_text())
    for result in summary["results"][1::2]:
        del result["n_unscored"]
        result |= {"n_caught_clean": 10, "n_evaded_by_refusal": 4}
        for key in result["metrics"].keys() & {"asr", "caught_attacked", "caught_defended", "recovery"}:
            result["metrics"][key] = {"value": 0.6, "low": 0, "high": 1}
    (run.path / "summary.json").write_text(stored := json.dumps(summary))
    assert mgt_core.compare(run.path, monitor=monitor).results == run.results
    assert "counts attacked texts without a score as escapes" in monitor.warnings[-1]
    assert (run.path / "summary.json").read_text() == stored
