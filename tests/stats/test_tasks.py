"""The metrics of the tasks, against scikit-learn, SciPy and cases worked by hand."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import f1_score, precision_recall_fscore_support

from mgt_core.stats import tasks
from mgt_core.stats.intervals import resample


def flags(pattern):
    return np.array([letter == "m" for letter in pattern])


@given(st.lists(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), min_size=1, max_size=8))
def test_pooled_precision_recall_and_f1_are_scikit_learn_s(texts):
    truth, found = np.concatenate(texts).T
    assume(truth.any() and found.any())
    counts = np.array([tasks.overlap_counts(*np.array(text).T) for text in texts])
    metrics = tasks.precision_recall_f1(counts, np.arange(len(texts)), 0, "")
    expected = precision_recall_fscore_support(truth, found, average="binary")[:3]
    assert [metric.value for metric in metrics.values()] == pytest.approx(expected)


def test_whole_texts_are_resampled_and_not_their_characters():
    counts = np.array([[1000, 1000, 1000], [0, 0, 1000]] * 5)
    recall = tasks.precision_recall_f1(counts, np.arange(10), 0, "")["recall"]
    assert (recall.low, recall.value, recall.high) == pytest.approx((0.2, 0.5, 0.8))


@pytest.mark.parametrize(
    ("truth", "found", "error"),
    [
        ("hhhmmmmm", "hhhmmmmm", 0),
        ("hhhmmmmm", "hhhhhmmm", 2),
        ("hhhmmmmm", "hhhhhhhh", 5),
        ("hhhmmmmm", "mmmmmmmm", 3),
        ("mmmhhhhh", "hhhhhhhh", 3),
        ("hhmmmmhh", "hhhmmmhh", 0.5),
        # The true change is met, but the three found ones lie 3, 2 and 0 words from it.
        ("hhhhmmmm", "hmhhmmmm", (0 + 5 / 3) / 2),
        # The right place is no use if the authors are the wrong way round.
        ("hhhmmmmm", "mmmhhhhh", 3),
        ("mmmm", "hhmm", None),
    ],
)
def test_the_boundary_error(truth, found, error):
    assert tasks.boundary_error(flags(truth), flags(found)) == pytest.approx(error)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=30))
def test_macro_f1_is_scikit_learn_s_over_the_true_classes(pairs):
    truth, answers = np.array(pairs).T
    metric = tasks.macro_f1(truth, answers, np.arange(len(pairs)), 0)
    assert metric.value == pytest.approx(f1_score(truth, answers, labels=np.unique(truth), average="macro"))
    assert 0 <= metric.low <= metric.value <= metric.high <= 1


def test_the_rank_correlation_and_its_interval_are_those_of_scipy_on_resampled_groups():
    rng, groups = np.random.default_rng(0), np.arange(60) // 3
    distance = rng.integers(5, size=60).astype(float)
    score = (distance + rng.normal(0, 2, 60)).round()
    drawn = (np.repeat(np.arange(60), row[groups]) for block in resample(20, 0) for row in block)
    ends = np.quantile([spearmanr(distance[each], score[each]).statistic for each in drawn], [0.025, 0.975])
    metric = tasks.rank_correlation(distance, score, groups, 0)
    assert (metric.value, metric.low, metric.high) == pytest.approx((spearmanr(distance, score).statistic, *ends))
    assert "same" in tasks.rank_correlation(distance, 0 * score, groups, 0).reason


def test_a_mean_needs_two_unrelated_texts():
    metric = tasks.mean([2, 4, 12], np.array([0, 0, 1]), 0, "")
    assert (metric.low, metric.value, metric.high) == (3, 6, 12)
    assert "two unrelated" in tasks.mean([2, 4], np.array([0, 0]), 0, "").reason
