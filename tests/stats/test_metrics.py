"""Metrics against scikit-learn, SciPy and plain definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, bootstrap, norm
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from mgt_core.stats import intervals
from mgt_core.stats.metrics import (
    Ranking,
    bin_of,
    decision_metrics,
    precision_recall,
    probability_metrics,
    raid_metrics,
    ranking_metrics,
    recovery,
    reliability,
    risk_coverage,
    roc,
)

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
def test_a_draw_gives_the_metrics_of_its_repeated_texts(human, machine, data):
    labels, values, groups = arrays(human * 8, machine)
    weights = np.array(data.draw(st.lists(st.integers(0, 3), min_size=len(labels), max_size=len(labels))), np.uint8)
    weights[[0, -1]] = 100, 1
    found = Ranking(labels, values, groups).metrics(weights[None])
    labels, values = labels.repeat(weights), values.repeat(weights)
    fpr, tpr, _ = reference.roc_curve(labels, values, drop_intermediate=False)
    expected = [reference.roc_auc_score(labels, values), reference.average_precision_score(labels, values)]
    assert [found[key][0] for key in ("auroc", "aupr", "tpr@0.01")] == pytest.approx(
        [*expected, tpr[fpr <= 0.01].max()]
    )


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


@pytest.mark.parametrize(
    ("hits", "trials", "low", "high"), [(0, 90, 0, 0.0402), (9, 206, 0.0202, 0.0813), (53, 91, 0.4743, 0.6850)]
)
def test_worked_intervals(hits, trials, low, high):
    metric = intervals.proportion(np.arange(trials) < hits, np.arange(trials), 0, "")
    assert (metric.low, metric.high) == pytest.approx((low, high), abs=5e-5)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 30)), min_size=1, max_size=40))
def test_related_texts_never_narrow_an_interval(texts):
    hits, groups = map(np.array, zip(*texts, strict=True))
    related, unrelated = (intervals.proportion(hits, own, 0, "") for own in (groups, np.arange(len(hits))))
    assert related.low <= unrelated.low <= related.value == unrelated.value <= unrelated.high <= related.high


def test_drawing_kinds_of_groups_gives_the_interval_of_drawing_groups():
    rng = np.random.default_rng(0)
    groups = rng.integers(300, size=900)
    hits = rng.random(900) < groups / 400
    sums = np.bincount(groups, hits)[np.unique(groups)], np.unique(groups, return_counts=True)[1]
    expected = bootstrap(sums, lambda a, b, axis: a.sum(axis) / b.sum(axis), paired=True, method="percentile", rng=rng)
    found = intervals.proportion(hits, groups, 0, "")
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.004)


@given(scores, scores)
def test_the_precision_recall_curve_is_scikit_learns(human, machine):
    labels, values, _ = arrays(human, machine)
    precision, recall, _ = reference.precision_recall_curve(labels, values)
    assert np.array(precision_recall(labels, values)) == pytest.approx(np.array([recall[-2::-1], precision[-2::-1]]))


chances = st.lists(st.integers(0, 10).map(lambda n: n / 10) | st.floats(0, 1), min_size=1, max_size=25)


@given(chances, chances)
def test_probability_metrics_equal_scikit_learns(human, machine):
    labels, values, groups = arrays(human, machine)
    found = probability_metrics(labels, values, groups, 0)
    true, stated = calibration_curve(labels, values, n_bins=10)
    ours = reliability(labels, values)
    assert np.array(ours[:2]) == pytest.approx(np.array([stated, true]))
    assert found["ece"].value == pytest.approx(np.abs(true - stated) @ ours[2] / len(labels))
    assert found["brier"].value == pytest.approx(reference.brier_score_loss(labels, values))
    assert found["humans@0.95"].value == pytest.approx(np.mean(np.array(human) >= 0.95))
    assert all(
        0 <= metric.low <= metric.value + 1e-12 and metric.value <= metric.high + 1e-12 for metric in found.values()
    )


def test_the_five_bands_hold_0_and_their_upper_edges():
    assert bin_of(np.array([0, 0.2, 0.21, 0.6, 0.81, 1]), 5).tolist() == [0, 0, 1, 2, 4, 4]


def test_risk_falls_as_only_clear_texts_are_decided():
    coverage, risk = risk_coverage(np.array([True, False, True, False]), np.array([0.1, 3, 1, 1]))
    assert (coverage.tolist(), risk.tolist()) == ([0.25, 0.75, 1], [0, 1 / 3, 0.5])


def test_raid_s_accuracy_pools_texts_over_a_threshold_for_each_domain():
    near, far = arrays(range(40), [37, 37.5, 50]), arrays(range(100, 200), [50, 194, 194.5, 198.5, 300])
    labels, values = (np.concatenate(parts) for parts in zip(near[:2], far[:2], strict=True))
    domains, groups = {"near": np.arange(43), "far": np.arange(43, 148)}, np.arange(148)
    found = raid_metrics(labels, values, groups, domains, 0)
    assert found["raid@0.05"].low < found["raid@0.05"].value == (2 + 3) / 8
    assert found["raid@0.01"].reason == "each domain needs 100 scored human texts, and one has 40"


@given(st.integers(0, 100), st.integers(0, 4))
def test_no_share_of_machine_texts_looks_surer_than_its_count_allows(caught, on_the_edge):
    # Texts just under the threshold are caught in some draws, so the draws differ, but only a little.
    machine = ([200] * caught + [97.5] * on_the_edge + [-1] * 100)[:100]
    labels, values, groups = arrays(range(100), machine)
    every = np.ones(100, bool)
    shares = [
        ranking_metrics(labels, values, groups, 0)["tpr@0.01"],
        raid_metrics(labels, values, groups, {"one": groups}, 0)["raid@0.01"],
        recovery(every, ~every, np.arange(100) < caught, np.arange(100), 0),
    ]
    low, high = binomtest(caught, 100).proportion_ci()
    for share in shares:
        assert share.value == pytest.approx(caught / 100)
        assert share.low <= low + 1e-9
        assert share.high >= high - 1e-9
