import json
from collections import defaultdict

import pandas as pd
import pytest
from sklearn import metrics as reference

import mgt_core
from mgt_core.contracts import InputError, TextDetector, register
from mgt_core.store.evaluations import Evaluation
from tests import synthetic


@pytest.fixture
def stated():
    """A detector whose score is a text's first word."""

    @register("stated")
    class Stated(TextDetector):
        def statistic(self, text):
            return float(text.split()[0])

    return {"detectors": "stated", "min_words": 2}


def rows(split, human=(), machine=()):
    scored = [(0, score) for score in human] + [(1, score) for score in machine]
    return [
        {"id": f"{split}{n}", "text": f"{score} {split} {n}", "label": label, "split": split}
        for n, (label, score) in enumerate(scored)
    ]


TRAIN = rows("train", [-3, -2, -1], [1, 2, 3])


def test_scikit_learn_gets_the_summary_from_the_predictions(data, model, tmp_path):
    detectors = [f"{name}:model={model}" for name in ("fast-detectgpt", "entropy", "gltr")] + ["stylometric"]
    run = mgt_core.evaluate(data, detectors=detectors, attacks=["typo", "zero-width"], out=tmp_path / "run")
    summary = json.loads((run.path / "summary.json").read_text())
    table = pd.read_csv(run.path / "predictions.csv").fillna({"attack": ""})
    assert (summary["format"], summary["status"], len(summary["results"])) == (2, "success", 12)
    thresholds = {}
    for result in summary["results"]:
        part = table[(table.detector == result["detector"]) & (table.attack == (result["attack"] or ""))]
        assert (result["n_human"], result["n_machine"], len(part)) == (20, 20, 40)
        assert result["threshold"] == thresholds.setdefault(result["detector"], result["threshold"])
        assert ((part.score > result["threshold"]) == part.prediction).all()
        assert ((part.probability > 0.5) == part.prediction).all()
        values = {key: metric["value"] for key, metric in result["metrics"].items()}
        assert values["auroc"] == pytest.approx(reference.roc_auc_score(part.label, part.score))
        assert values["aupr"] == pytest.approx(reference.average_precision_score(part.label, part.score))
        assert values["f1"] == pytest.approx(reference.f1_score(part.label, part.prediction))
        cells = reference.confusion_matrix(part.label, part.prediction).ravel().tolist()
        assert list(result["confusion"].values()) == cells
        assert "100 scored human texts" in result["metrics"]["tpr@0.01"]["reason"]
    assert summary["results"][0]["metrics"]["auroc"]["value"] > 0.95
    assert Evaluation.read(run.path).results == run.results


@pytest.mark.parametrize("policy", ["probability", "accuracy", "f1", "youden"])
def test_test_texts_change_nothing_that_is_fitted(stated, policy):
    fitting = TRAIN + rows("validation", [0, 1], [3, 4])
    results = [
        mgt_core.evaluate(fitting + rows("test", human, machine), threshold=policy, **stated).results[0]
        for human, machine in (([-9, -8], [8, 9]), ([50, 60, 70], [-50]))
    ]
    assert results[0].threshold == results[1].threshold == pytest.approx(0 if policy == "probability" else 2, abs=1e-6)
    assert [result.metrics["auroc"].value for result in results] == [1, 0]


def test_a_backwards_test_set_is_reported_and_never_flipped(stated):
    run = mgt_core.evaluate(rows("test", range(20, 40), range(20)), split="none", **stated)
    assert run.results[0].metrics["auroc"].value == 0
    assert any("looks inverted" in warning for warning in run.summary.warnings)


def test_backwards_training_texts_reverse_the_score_with_a_warning(stated):
    run = mgt_core.evaluate(rows("train", [1, 2], [-1, -2]) + rows("test", [5], [-5]), **stated)
    assert [(row.raw, row.score, row.prediction) for row in run.predictions] == [(5, -5, 0), (-5, 5, 1)]
    assert any("against its declared direction" in warning for warning in run.summary.warnings)


def test_a_score_at_the_threshold_is_not_flagged(stated):
    run = mgt_core.evaluate(rows("test", [1], [1.5]), threshold=1, **stated)
    assert [(row.prediction, row.probability) for row in run.predictions] == [(0, None), (1, None)]


def test_with_nothing_fitted_there_is_no_probability_or_decision(data, model):
    run = mgt_core.evaluate(data, detectors=[f"lrr:model={model}", f"gltr:model={model}"], split="none")
    scalar, vector = run.results
    assert (scalar.n_human, scalar.threshold, scalar.metrics["accuracy"].value) == (45, None, None)
    assert scalar.metrics["auroc"].value is not None
    assert "until they are fitted" in vector.metrics["auroc"].reason
    assert {(row.probability, row.prediction) for row in run.predictions} == {(None, None)}


def test_refusals_leave_the_rates_and_are_counted(stated):
    short = [{"text": f"9{n}", "label": label, "split": "test"} for n, label in enumerate((0, 0, 1))]
    [result] = mgt_core.evaluate(TRAIN + rows("test", [-1, -2], [1, 2, 3]) + short, **stated).results
    assert (result.n_human, result.n_machine, result.n_refused_human, result.n_refused_machine) == (2, 3, 2, 1)
    assert (result.metrics["refusal_rate"].value, result.metrics["accuracy"].value) == (3 / 8, 1)


def test_attack_success_counts_only_texts_caught_when_clean_and_leaves_refusals_out(stated):
    clean = rows("test", [], [5] * 8 + [-5] * 2)
    after = ["-5 missed", "-6 missed", "5", *(f"5 caught {n}" for n in range(6)), "-7 missed"]
    attacked = [
        {"text": text, "label": 1, "split": "test", "attack": "stored", "base_id": row["id"]}
        for row, text in zip(clean, after, strict=True)
    ]
    _, result = mgt_core.evaluate(TRAIN + clean + attacked, **stated).results
    assert (result.metrics["asr"].value, result.n_caught_clean, result.n_unscored) == (2 / 7, 7, 1)


def test_a_trained_detector_is_never_tested_on_what_it_saw(data):
    trained = mgt_core.train(data, detector="stylometric")
    run = mgt_core.evaluate(data, detectors=trained.path, split="none")
    assert (run.results[0].n_human, run.results[0].threshold) == (20, trained.fit.threshold)
    with pytest.raises(InputError, match="fitted on every test text"):
        mgt_core.evaluate(synthetic.pairs(5), detectors=trained.path)


def test_separate_training_data_and_several_test_sets(tmp_path, stated):
    files = [synthetic.write_jsonl(tmp_path / f"{n}.jsonl", rows("test", [-1] * n, [1])) for n in (1, 2)]
    run = mgt_core.evaluate(files, train=TRAIN, **stated)
    assert [(r.dataset, r.n_human, r.metrics["accuracy"].value) for r in run.results] == [("1", 1, 1), ("2", 2, 1)]


def test_each_detector_is_charged_the_whole_shared_pass_even_from_the_cache(data, model, monkeypatch):
    # Each step of a pass takes an hour on this clock, beside which the real time of the arithmetic vanishes.
    monkeypatch.setattr("mgt_core.models.batching.Timeline.seconds", lambda timeline: defaultdict(lambda: 3600))
    [alone] = mgt_core.evaluate(data, detectors=f"lrr:model={model}", no_cache=True).results
    detectors = [f"rank:model={model}", f"lrr:model={model}"]
    first, again = ([r.cost for r in mgt_core.evaluate(data, detectors=detectors).results] for _ in range(2))
    assert first == again
    assert [cost.latency_ms for cost in first] == pytest.approx([alone.cost.latency_ms] * 2, rel=1e-3)
    assert first[0].peak_memory_mb == first[1].peak_memory_mb > 0
    assert first[0].texts_per_second == pytest.approx(1000 / first[0].latency_ms)


def test_stored_and_fresh_attacks_give_the_same_results(data, model):
    options = {"detectors": f"log-rank:model={model}", "seed": 3}
    stored = mgt_core.evaluate(mgt_core.attack(data, attacks="typo", seed=3).path, **options)
    fresh = mgt_core.evaluate(data, attacks="typo", **options)
    assert [r.metrics for r in stored.results] == [r.metrics for r in fresh.results]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "1:1"}, "such as 8:1:1"),
        ({"threshold": "best"}, "give a number or one of"),
        ({"train": "example", "split": "none"}, "give one of them"),
        ({"detector": "rank"}, "no parameter 'detector'"),
        ({"detectors": "./missing"}, "no folder"),
    ],
)
def test_bad_options_fail_before_anything_is_written(data, home, options, message):
    with pytest.raises(InputError, match=message):
        mgt_core.evaluate(data, **{"detectors": "stylometric"} | options)
    assert not home.exists()


def test_attacked_texts_are_not_fitted_on(stated):
    attacked = {"text": "600 attacked", "label": 1, "split": "train", "attack": "x"}
    [result] = mgt_core.evaluate([*TRAIN, attacked, *rows("test", [-1], [900])], **stated).results
    assert result.threshold == pytest.approx(0, abs=1e-6)


def test_intervals_draw_whole_groups(stated):
    test = [row | {"group": n // 20} for n, row in enumerate(rows("test", [-1] * 40 + [1] * 40, [1]))]
    fpr = mgt_core.evaluate(TRAIN + test, **stated).results[0].metrics["fpr"]
    assert (fpr.value, fpr.low, fpr.high) == (0.5, 0, 1)


def test_copies_do_not_make_up_the_hundred_human_texts(stated):
    test = [{"text": f"{n % 5} copy", "label": 0} for n in range(100)] + [{"text": "9 one", "label": 1}]
    run = mgt_core.evaluate(test, split="none", **stated)
    assert "there are 5 different ones" in run.results[0].metrics["tpr@0.01"].reason
    assert any("Exact copies account for 95 texts" in warning for warning in run.summary.warnings)


def test_an_attacked_condition_keeps_the_clean_human_texts(stated):
    attacked = [{"text": f"1 attacked {n}", "label": n, "split": "test", "attack": "x"} for n in (0, 1)]
    run = mgt_core.evaluate(TRAIN + rows("test", [-1, -2, -3], [1]) + attacked, **stated)
    assert [(result.n_human, result.metrics["fpr"].value) for result in run.results] == [(3, 0), (3, 0)]


def test_training_data_that_would_not_be_used_is_refused(data):
    with pytest.raises(InputError, match="trained already"):
        mgt_core.evaluate(data, train=data, detectors=mgt_core.train(data, detector="stylometric").path)
    with pytest.raises(InputError, match="no texts in its training split"):
        mgt_core.evaluate(data, train=synthetic.pairs(5, 100, split="test"), detectors="stylometric")


def test_a_new_run_never_deletes_a_detector_that_is_in_use_or_not_its_own(data, tmp_path):
    for _ in range(2):
        out = mgt_core.evaluate(data, detectors="stylometric", out=tmp_path / "run").path
    with pytest.raises(InputError, match="would delete"):
        mgt_core.evaluate(data, detectors=out / "detectors/stylometric", out=out)
    mgt_core.train(data, detector="stylometric", out=out / "detectors/mine")
    with pytest.raises(InputError, match="would delete"):
        mgt_core.evaluate(data, detectors="stylometric", out=out)


def test_a_saved_detector_repeats_its_warnings_and_names_its_training(stated, monitor):
    run = mgt_core.evaluate(rows("train", [1, 2], [-1, -2]) + rows("test", [5], [-5]), **stated)
    [answer] = mgt_core.detect("3 words", detectors=run.path / "detectors/stated", min_words=0, monitor=monitor)
    assert answer.trained_on == "records (calibrated on 2 human, 2 machine)"
    assert ["only 2 human" in monitor.warnings[0], "opposite sign" in monitor.warnings[1]] == [True, True]


def test_the_report_holds_the_audit_and_is_not_redrawn_from_edited_predictions(data):
    run = mgt_core.evaluate(data, detectors="stylometric")
    report = (run.path / "report.html").read_text(encoding="utf-8")
    assert [finding.sentence in report for finding in run.summary.audits[0].findings] == [True] * 7
    file = run.path / "predictions.csv"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="does not match"):
        Evaluation.read(run.path)
