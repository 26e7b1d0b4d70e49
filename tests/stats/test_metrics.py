"""Metrics against scikit-learn, SciPy and plain definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn import metrics as reference

from mgt_core.stats import intervals
from mgt_core.stats.decisions import decision_metrics
from mgt_core.stats.ranking import Curve, ranking_metrics, roc

# Few distinct scores, so that ties are common.
scores = st.lists(st.integers(-4, 4).map(float) | st.floats(-9, 9), min_size=1, max_size=25)


def arrays(human, machine):
    labels = np.array([False] * len(human) + [True] * len(machine))
    return labels, np.array([*human, *machine], float), np.arange(len(labels))


@given(scores, scores)
def test_ranking_metrics_equal_scikit_learns(human, machine):
    labels, values, groups = arrays(human, machine)
    found = ranking_metrics(labels, values, groups, 0)
    assert found["auroc"].value == pytest.approx(reference.roc_auc_score(labels, values))
    assert found["aupr"].value == pytest.approx(reference.average_precision_score(labels, values))
    assert reference.auc(*roc(labels, values)) == pytest.approx(found["auroc"].value)
    for metric in (found["auroc"], found["aupr"]):
        assert 0 <= metric.low <= metric.value <= metric.high <= 1
        assert metric.low < metric.high


@given(scores, scores, st.randoms())
def test_row_order_changes_no_metric_or_interval(human, machine, rng):
    labels, values, groups = arrays(human, machine)
    order = rng.sample(range(len(labels)), len(labels))
    assert ranking_metrics(labels, values, groups, 0) == ranking_metrics(labels[order], values[order], groups[order], 0)


@given(scores, scores, st.data())
def test_a_weighted_curve_equals_one_of_repeated_texts(human, machine, data):
    labels, values, _ = arrays(human * 8, machine)
    weights = np.array(data.draw(st.lists(st.integers(1, 3), min_size=len(labels), max_size=len(labels))))
    repeated = Curve.of(labels.repeat(weights), values.repeat(weights)).metrics()
    for key, value in Curve.of(labels, values, weights[None]).metrics().items():
        assert value == pytest.approx(repeated[key])


@given(scores, scores)
def test_decision_metrics_equal_scikit_learns(human, machine):
    labels, values, groups = arrays(human, machine)
    flagged = values > 0
    found = decision_metrics(labels, flagged, groups, 0)
    assert found["accuracy"].value == pytest.approx(reference.accuracy_score(labels, flagged))
    assert found["recall"].value == pytest.approx(reference.recall_score(labels, flagged))
    assert found["f1"].value == pytest.approx(reference.f1_score(labels, flagged))
    assert found["fpr"].value == pytest.approx(1 - reference.recall_score(~labels, ~flagged))
    expected = pytest.approx(reference.precision_score(labels, flagged)) if flagged.any() else None
    assert found["precision"].value == expected


@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize(("humans", "budget"), [(100, 0.01), (199, 0.01), (700, 0.01), (2999, 0.001)])
def test_tpr_is_the_best_roc_point_within_the_budget(humans, budget, decimals):
    rng = np.random.default_rng(humans)
    labels, values, groups = arrays(rng.normal(size=humans).round(decimals), rng.normal(2, 1, 80).round(decimals))
    found = ranking_metrics(labels, values, groups, 0)
    fpr, tpr, _ = reference.roc_curve(labels, values, drop_intermediate=False)
    assert found[f"tpr@{budget}"].value == pytest.approx(tpr[fpr <= budget].max())
    assert found[f"fpr@{budget}"].value == pytest.approx(fpr[fpr <= budget].max())


@pytest.mark.parametrize(("humans", "key", "needed"), [(99, "tpr@0.01", "100"), (999, "tpr@0.001", "1,000")])
def test_a_budget_of_under_one_text_is_not_available(humans, key, needed):
    metric = ranking_metrics(*arrays(range(humans), [5000]), 0)[key]
    assert metric.value is None
    assert f"needs {needed} scored human texts" in metric.reason


def test_a_constant_score_is_at_chance_and_catches_nothing():
    found = ranking_metrics(*arrays([1] * 150, [1] * 50), 0)
    assert [found[key].value for key in ("auroc", "tpr@0.01", "aupr")] == [0.5, 0, 0.25]


def test_one_class_supports_only_its_own_rate():
    labels, values, groups = arrays([0, 0, 0, 1], [])
    found = ranking_metrics(labels, values, groups, 0) | decision_metrics(labels, values > 0, groups, 0)
    assert {key: m.value for key, m in found.items() if not m.reason} == {"accuracy": 0.75, "fpr": 0.25}


@given(st.integers(1, 500).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_independent_texts_get_the_clopper_pearson_interval(case):
    hits, trials = case
    metric = intervals.proportion(np.arange(trials) < hits, np.arange(trials), 0, "")
    assert (metric.low, metric.high) == pytest.approx(tuple(binomtest(hits, trials).proportion_ci()), abs=1e-9)


def test_copies_within_a_group_do_not_narrow_an_interval():
    hits, groups = np.arange(40) < 12, np.arange(40)
    alone = intervals.proportion(hits, groups, 0, "")
    copied = intervals.proportion(hits.repeat(25), groups.repeat(25), 0, "")
    assert copied.high - copied.low > 0.85 * (alone.high - alone.low)


def test_perfect_separation_of_a_few_texts_claims_no_certainty():
    auroc = ranking_metrics(*arrays(range(6), range(10, 16)), 0)["auroc"]
    assert (auroc.value, auroc.high) == (1, 1)
    assert auroc.low < 0.6


def test_auroc_intervals_cover_the_true_value():
    rng, truth = np.random.default_rng(0), norm.cdf(1 / 2**0.5)
    samples = (arrays(rng.normal(size=50), rng.normal(1, 1, 50)) for _ in range(100))
    found = [ranking_metrics(*sample, 0)["auroc"] for sample in samples]
    assert 89 <= sum(metric.low <= truth <= metric.high for metric in found) <= 99
