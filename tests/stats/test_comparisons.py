import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm

from mgt_core.stats.metrics import Placements, delong, holm, mcnemar, ranking_metrics


def sample(rng, count, shifts=(1, 1), decimals=1):
    labels, shared = np.arange(count) % 2 == 1, rng.normal(size=count)
    return labels, *((shift * labels + shared + rng.normal(size=count)).round(decimals) for shift in shifts)


def compared(labels, one, other, groups):
    return delong(Placements(labels, one, groups), Placements(labels, other, groups))


@pytest.mark.parametrize("seed", range(5))
def test_delong_s_test_equals_its_textbook_form_with_ties(seed):
    labels, *scores = sample(np.random.default_rng(seed), 61, (1, 2), 0)
    wins = np.array([(np.sign(own[labels, None] - own[None, ~labels]) + 1) / 2 for own in scores])
    covariance = np.cov(wins.mean(2)) / labels.sum() + np.cov(wins.mean(1)) / (~labels).sum()
    gap, error = -np.diff(wins.mean((1, 2)))[0], np.sqrt([1, -1] @ covariance @ [1, -1])
    found, chance = compared(labels, *scores, np.arange(61))
    assert (found.value, found.high, chance) == pytest.approx(
        (gap, gap + 1.959964 * error, 2 * norm.sf(abs(gap) / error))
    )


def test_equal_detectors_differ_at_the_stated_rate_even_with_copies():
    rng, groups = np.random.default_rng(0), np.arange(100).repeat(4)
    draws = [[each.repeat(4) for each in sample(rng, 100)] for _ in range(600)]
    assert 18 <= sum(compared(*draw, groups)[1] < 0.05 for draw in draws) <= 44
    assert sum(compared(*draw, np.arange(400))[1] < 0.05 for draw in draws[:100]) > 20  # if the groups were ignored


def test_delong_s_test_on_degenerate_samples():
    labels, groups = np.arange(40) >= 20, np.arange(40)
    perfect, constant = np.arange(40.0), np.zeros(40)
    assert compared(labels, perfect, 2 * perfect, groups)[1] == 1
    gap, chance = compared(labels, perfect, constant, groups)
    assert (gap.low < gap.value == 0.5 < gap.high, 0 < chance < 0.001) == (True, True)
    assert compared(labels[11:], perfect[11:], constant[11:], groups[11:])[1] is None


def test_on_a_large_slice_delong_s_interval_is_the_bootstrap_s():
    labels, scores, _ = sample(np.random.default_rng(0), 2002, (2, 2))
    groups = np.arange(2002) // 2
    found, expected = Placements(labels, scores, groups).interval(), ranking_metrics(labels, scores, groups, 0)["auroc"]
    assert (found.value, found.low, found.high) == pytest.approx(
        (expected.value, expected.low, expected.high), abs=0.002
    )


@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 9))
def test_mcnemar_s_test_is_the_exact_binomial_one(first, second, both):
    one = np.array([True] * first + [False] * second + [True] * both, bool)
    other = np.array([False] * first + [True] * (second + both), bool)
    expected = binomtest(first, first + second).pvalue if first + second else 1
    assert mcnemar(one, other, np.arange(len(one))) == pytest.approx(expected)
    assert mcnemar(np.arange(15) < 3, np.arange(15) >= 3, np.arange(15)) == pytest.approx(0.0352, abs=5e-5)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), min_size=1, max_size=20))
def test_related_texts_swap_sides_together(texts):
    one, groups = (np.array(column) for column in zip(*texts, strict=True))
    leads = np.bincount(groups, np.where(one, 1, -1))
    totals = np.array(list(itertools.product((1, -1), repeat=len(leads)))) @ leads
    assert mcnemar(one, ~one, groups) == pytest.approx(np.mean(np.abs(totals) >= abs(leads.sum())))


def test_holm_s_correction():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
