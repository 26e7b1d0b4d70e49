"""Classifiers kept as arrays, against the scikit-learn estimators that they were taken from."""

import shutil
from typing import get_args

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.contracts.detectors import Classifier
from mgt_core.stats import classifiers
from mgt_core.stats.calibration import Unfittable

KINDS = get_args(Classifier)[1:]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def few_epochs(monkeypatch):
    monkeypatch.setattr(classifiers, "_MLP_EPOCHS", 100)


def sample(size, columns, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(size) % 2 == 1
    features = (rng.normal(size=(size, columns)) + labels[:, None]) * 100.0 ** np.arange(columns)
    order = np.lexsort([labels, *features.T])
    return labels[order], features[order]


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_margins_equal_those_of_scikit_learn(kind, columns):
    (labels, features), (_, new) = sample(60, columns, 0), sample(100, columns, 1)
    fitted = classifiers._fit(kind, labels, features, 7)
    theirs = make_pipeline(StandardScaler(), classifiers.estimator(kind, 60, 7)).fit(features, labels)
    ours = np.array([fitted.margin(row) for row in new])
    assert ((ours > 0) == theirs.predict(new)).all()
    if kind in ("svc", "adaboost", "gradient-boosting"):
        assert ours == pytest.approx(theirs.decision_function(new), abs=1e-6)
    else:
        shares = 1 / (1 + np.exp(-ours)) if kind == "mlp" else ours + 0.5
        assert shares == pytest.approx(theirs.predict_proba(new)[:, 1], abs=1e-6)


def test_held_out_margins_never_come_from_a_text_s_own_group():
    rng = np.random.default_rng(0)
    labels, features = np.repeat(rng.random(100) < 0.5, 2), np.repeat(rng.normal(size=(100, 2)), 2, axis=0)
    fitted, margins = classifiers.fit_classifier("decision-tree", labels, features, np.arange(200) // 2, 0)
    assert [fitted.margin(row) > 0 for row in features] == labels.tolist()
    assert 0.35 < ((margins > 0) == labels).mean() < 0.65
    order = rng.permutation(200)
    _, shuffled = classifiers.fit_classifier("decision-tree", labels[order], features[order], 99 - order // 2, 0)
    assert (shuffled == margins[order]).all()


def test_one_family_cannot_be_cross_validated():
    with pytest.raises(Unfittable, match="unrelated texts"):
        classifiers.fit_classifier("svc", *sample(8, 1, 0), np.zeros(8, int), 0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fitted_detector_is_saved_without_pickle_and_scores_alike_when_moved(model, data, tmp_path, kind):
    specs = [f"{name}:model={model},classifier={kind}" for name in ("entropy", "s5")]
    run = mgt_core.evaluate(data, detectors=specs, threshold="youden")
    assert run.results[1].metrics["accuracy"].value > 0.9
    for result in run.results:
        moved = shutil.move(run.path / result.detector_folder, tmp_path / result.detector_folder)
        assert {file.name for file in moved.iterdir()} == {
            "summary.json",
            "README.md",
            "seen.txt",
            "classifier.safetensors",
        }
        first = [(p.id, p.score, p.probability, p.prediction) for p in run.predictions if p.detector == result.detector]
        again = mgt_core.evaluate(data, detectors=moved).predictions
        assert [(p.id, p.score, p.probability, p.prediction) for p in again] == first
        assert all(0.001 < p.probability < 0.999 for p in again)


def test_a_classifier_that_nothing_fits_is_pointed_out(data, monitor):
    mgt_core.evaluate(data, detectors=["stylometric", "stylometric:classifier=svc"], split="none", monitor=monitor)
    assert [warning.split()[0] for warning in monitor.warnings if "no part" in warning] == [
        "stylometric:classifier=svc"
    ]


def test_a_changed_classifier_file_is_refused_and_a_new_fit_leaves_none_behind(data, tmp_path):
    trained = mgt_core.train(data, detector="stylometric:classifier=svc", out=tmp_path / "out")
    file = trained.path / "classifier.safetensors"
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="missing or has changed"):
        mgt_core.detect("text", detectors=trained.path)
    mgt_core.train(data, detector="stylometric", out=trained.path, overwrite=True)
    assert not file.exists()
