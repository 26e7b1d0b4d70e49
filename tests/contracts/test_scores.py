import copy
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from mgt_core.contracts import Calibration, Metric, Probability, Score

finite = st.floats(-1e6, 1e6)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"value": 1.0},
        {"raw": 1.0},
        {"refused": ""},
        {"value": 0.0, "raw": 0.0, "refused": "too short"},
        {"value": math.nan, "raw": 1.0},
        {"value": math.inf, "raw": math.inf},
        {"raw": (1.0, math.nan)},
    ],
)
def test_a_score_is_finite_numbers_or_a_reason(fields):
    with pytest.raises(ValueError, match=r"score|refusal"):
        Score(**fields)


@pytest.mark.parametrize(
    "fields",
    [{}, {"value": 0.5}, {"value": math.nan, "low": 0, "high": 1}, {"value": 0.0, "reason": "too few"}, {"reason": ""}],
)
def test_a_metric_is_a_value_with_an_interval_or_a_reason(fields):
    with pytest.raises(ValueError, match="metric"):
        Metric(**fields)


def test_a_probability_cannot_be_made_from_a_number_or_a_refusal():
    with pytest.raises(TypeError):
        Probability(0.9)
    with pytest.raises(ValueError, match="refused"):
        Probability(Calibration((1.0,), 0.0, 5, 5), Score(refused="too short"))


@given(finite, finite, finite)
def test_a_probability_is_the_logistic_function_and_never_overflows(weight, bias, value):
    probability = Probability(Calibration((weight,), bias, 5, 5), Score(value, value))
    assert probability == pytest.approx(expit(weight * value + bias))
    assert copy.deepcopy(probability) == probability


@pytest.mark.parametrize("weight", [2.0, -2.0])
def test_the_midpoint_divides_fitted_scores_where_the_probability_is_one_half(weight):
    calibration = Calibration((weight,), 3.0, 5, 5)
    for value in (-5, -1.6, -1.4, 0, 1.4, 1.6, 5):
        score = Score(value, value)
        assert (calibration.fitted_score(score) > calibration.midpoint) == (Probability(calibration, score) > 0.5)
