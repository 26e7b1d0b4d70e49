import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from mgt_core.stats.calibration import allowed_above, certified_threshold, humans_needed


@pytest.mark.parametrize(
    ("fpr", "fewest", "of_1000", "of_4929"),
    [(0.05, 59, 38, 221), (0.01, 299, 4, 37), (0.005, 598, 1, 16), (0.001, 2995, None, 1)],
)
def test_worked_numbers(fpr, fewest, of_1000, of_4929):
    assert humans_needed(fpr, 0.95) == fewest
    assert [allowed_above(n, fpr, 0.95) for n in (0, fewest - 1, fewest, 1000, 4929)] == [
        None,
        None,
        0,
        of_1000,
        of_4929,
    ]


@given(st.integers(1, 5000), st.floats(1e-4, 0.5), st.floats(0.5, 0.9999))
def test_the_rank_is_the_largest_that_scipy_allows(humans, fpr, confidence):
    allowed = allowed_above(humans, fpr, confidence)
    assert (allowed is None) == (humans < humans_needed(fpr, confidence))
    above = -1 if allowed is None else allowed
    assert binom.cdf(above, humans, fpr) - 1e-12 <= 1 - confidence < binom.cdf(above + 1, humans, fpr) + 1e-12


@pytest.mark.parametrize(("humans", "fpr"), [(299, 0.01), (400, 0.01), (1000, 0.01), (200, 0.05)])
def test_the_true_rate_exceeds_the_certified_one_exactly_as_often_as_theory_says(humans, fpr):
    """Uniform scores make a threshold's true false-positive rate 1 less itself."""
    rng, draws = np.random.default_rng(humans), 6000
    broken = sum(1 - certified_threshold(rng.random(humans), fpr, 0.95) > fpr for _ in range(draws))
    interval = binomtest(broken, draws).proportion_ci(0.999)
    allowed = allowed_above(humans, fpr, 0.95)
    assert interval.low < binom.cdf(allowed, humans, fpr) < interval.high
    # The simulation is large enough to notice a rank that is off by one, either way.
    assert binom.cdf(allowed - 1, humans, fpr) < interval.low
    assert interval.high < binom.cdf(allowed + 1, humans, fpr)


def test_ties_only_make_it_safer():
    rng = np.random.default_rng(0)
    thresholds = np.array([certified_threshold(rng.integers(150, size=299), 0.01, 0.95) for _ in range(2000)])
    assert np.mean((149 - thresholds) / 150 > 0.01) < 0.05
