"""Each detector's arithmetic, on cases small enough to work by hand."""

import math
import statistics
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from mgt_core.contracts import Refusal, TokenStats, registry

TOKENS = TokenStats(
    log_prob=np.array([-1.0, -2.0, -3.0, -6.0]),
    rank=np.array([10.0, 100.0, 1000.0, 10000.0]),
    cross_entropy=np.array([2.0, 4.0, 4.0, 6.0]),
    variance=np.array([1.0, 3.0, 5.0, 7.0]),
    last_cross_entropy=9.0,
    top_log_prob=np.array([-0.5, -1.0, -0.5, -2.0]),
    sampled_log_prob=np.zeros((4, 0)),
)
CERTAIN = TokenStats(np.zeros(30), np.ones(30), np.zeros(30), np.zeros(30), 0.0, np.zeros(30), np.zeros((30, 5)))
LN_10 = math.log(10)
SERIES = -np.array([1 + (7 * i * i + 3 * i) % 23 for i in range(1, 41)]) / 4


def detector(name, **settings):
    return registry.find("detectors", name)(**settings)


def stats(**arrays):
    return replace(TOKENS, **{name: np.array(values, float) for name, values in arrays.items()})


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        ("likelihood", -3),
        ("rank", -11110 / 4),
        ("log-rank", -2.5 * math.log(10)),
        ("entropy", 4),
        ("lrr", 3 / (2.5 * math.log(10))),
        ("gltr", (0.25, 0.25, 0.25, 0.25)),
        ("fast-detectgpt", (16 - 12) / 4),
        ("binoculars", 3 / 5),
        ("dna-detectllm", (3 + 1) / 2 / 5),
        ("llm-deviation", 7.5 * LN_10**2),
        ("mfd", (2.5 * LN_10, -3, 4, 7.5 * LN_10**2)),
        ("s5", (-3, 4, 11110 / 4, 2.5 * LN_10, 7.5 * LN_10**2)),
    ],
)
def test_worked_case(name, raw):
    assert detector(name).statistic(TOKENS) == pytest.approx(raw)


@pytest.mark.parametrize("name", ["fast-detectgpt", "binoculars", "dna-detectllm", "lastde", "lastde-pp"])
def test_a_certain_model_gives_a_refusal_instead_of_a_division_by_zero(name):
    with pytest.raises(Refusal, match=r"nothing to divide by|no spread"):
        detector(name).statistic(CERTAIN)


def test_lrr_is_finite_and_highest_when_every_token_is_the_first_choice():
    def lrr(ranks):
        return detector("lrr").statistic(stats(log_prob=[-1] * 3, rank=ranks))

    assert math.inf > lrr([1, 1, 1]) > lrr([1, 1, 2])


def test_stylometric_features():
    control = detector("stylometric")
    features = control.statistic("However, the cat sat — twice.\n\nThe dog; fine!")
    expected = (4, 1 / 4, 7 / 8, 6 / 8, 31 / 8, 1 / 8, 1 / 8, 1 / 8, 5 / 10, 2 / 8, 1 / 8, 4 / 5)
    assert features == pytest.approx(expected)
    assert control.combine(features) == pytest.approx(-1 / 4 - 6 / 8 + 1 / 8 - 5 / 10 + 1 / 8 + 4 / 5)


@pytest.mark.parametrize(("settings", "raw"), [({}, -36.3151), ({"window": 4, "bins": 8, "scales": 15}, -18.1462)])
def test_lastde_of_a_series_that_the_authors_code_has_scored(settings, raw):
    assert detector("lastde", **settings).statistic(stats(log_prob=SERIES)) == pytest.approx(raw, abs=1e-4)


def plain_lastde(series, window=4, bins=8, scales=15):
    bins, entropies = bins * len(series), []
    for scale in range(1, scales + 1):
        means = [statistics.fmean(series[i : i + scale]) for i in range(len(series) - scale + 1)]
        shapes = [np.array(means[i : i + window]) for i in range(len(means) - window + 1)]
        cosines = [a @ b / math.hypot(*a) / math.hypot(*b) for a, b in pairwise(shapes)]
        counts = Counter(min(int(bins * (cosine + 1) / 2), bins - 1) for cosine in cosines).values()
        entropies.append(-sum(n / len(cosines) * math.log(n / len(cosines), bins) for n in counts))
    return statistics.fmean(series) / statistics.stdev(entropies)


@pytest.mark.parametrize("length", [19, 20, 77])
def test_lastde_pp_equals_a_plain_loop_over_its_samples(length):
    own, *sampled = series = -np.random.default_rng(length).exponential(3, (7, length))
    others = [plain_lastde(each) for each in sampled]
    expected = (plain_lastde(own) - statistics.fmean(others)) / statistics.stdev(others)
    found = detector("lastde-pp").statistic(stats(log_prob=own, sampled_log_prob=series[1:].T))
    assert found == pytest.approx(expected)


def test_lastde_refuses_a_series_too_short_for_its_last_scale():
    assert detector("lastde").statistic(stats(log_prob=SERIES[:8])) < 0
    with pytest.raises(Refusal, match="under 9 tokens"):
        detector("lastde").statistic(stats(log_prob=SERIES[:7]))
