import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as reference

from mgt_core.stats.calibration import Unfittable, best_threshold, calibrate

MERITS = {
    "accuracy": reference.accuracy_score,
    "f1": reference.f1_score,
    "youden": reference.balanced_accuracy_score,
}
scores = st.lists(st.sampled_from([-1.0, 0.0, 0.5, 1.0, math.nextafter(1, 2), 3.0]), min_size=1, max_size=8)


@pytest.mark.parametrize("policy", MERITS)
@given(human=scores, machine=scores)
def test_no_threshold_beats_the_best_one(policy, human, machine):
    labels, values = np.array([False] * len(human) + [True] * len(machine)), np.array(human + machine)
    best = max(MERITS[policy](labels, values > threshold) for threshold in {-9, *values})
    assert MERITS[policy](labels, values > best_threshold(labels, values, policy)) == pytest.approx(best)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_calibration_recovers_a_known_curve_in_any_unit(unit):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000)
    fitted = calibrate(rng.random(len(values)) < expit(2 * values - 1), unit * values[:, None])
    assert (fitted.weights[0] * unit, fitted.bias) == pytest.approx((2, -1), abs=0.08)


def test_separable_scores_give_a_finite_curve_and_a_constant_feature_no_weight():
    fitted = calibrate(np.array([False, False, True, True]), np.array([[0, 7], [1, 7], [9, 7], [10, 7]], float))
    assert 0 < fitted.weights[0] < 1
    assert fitted.weights[1] == 0


@pytest.mark.parametrize(
    ("labels", "values", "reason"),
    [
        ([0, 1, 1], [1, 2, 3], "1 human"),
        ([0, 0, 1, 1], [1, 1, 1, 1], "same score"),
        ([0, 0, 1, 1], [1, 3, 2, 2], "mean"),
    ],
)
def test_scores_that_support_no_curve_are_refused(labels, values, reason):
    with pytest.raises(Unfittable, match=reason):
        calibrate(np.array(labels, bool), np.array(values, float)[:, None])
