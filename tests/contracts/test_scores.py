import copy
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from mgt_core.contracts import Calibration, Metric, Probability, Score, Span
from mgt_core.contracts.scores import Usage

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
        {"value": 1.0, "raw": 1.0, "classes": {"gpt": math.nan}},
        {"refused": "too short", "classes": {"gpt": 1.0}},
        {"refused": "too short", "spans": (Span(0, 1, "machine"),)},
    ],
)
def test_a_score_is_finite_numbers_or_a_reason(fields):
    with pytest.raises(ValueError, match=r"score|refusal"):
        Score(**fields)


spans = st.builds(Span, st.integers(0, 9), st.integers(10, 20), st.text(min_size=1), st.none() | finite)
scores = st.builds(Score, refused=st.text(min_size=1), value=st.none(), raw=st.none()) | st.builds(
    Score,
    value=finite,
    raw=finite | st.lists(finite).map(tuple),
    share_read=st.floats(0, 1),
    note=st.none() | st.text(),
    spans=st.lists(spans).map(tuple),
    classes=st.dictionaries(st.text(), finite),
    usage=st.none() | st.builds(Usage, finite, st.integers(0)),
)


@given(scores)
def test_a_score_comes_back_whole_from_json(score):
    again = Score.from_bytes(score.to_bytes())
    assert (again, again.usage, hash(again)) == (score, score.usage, hash(score))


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
