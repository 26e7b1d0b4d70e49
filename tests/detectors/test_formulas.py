"""Each detector's arithmetic, on cases small enough to work by hand."""

import math

import numpy as np
import pytest

from mgt_core.contracts import Refusal, TokenStats, registry

TOKENS = TokenStats(
    log_prob=np.array([-1.0, -2.0, -3.0, -6.0]),
    rank=np.array([10.0, 100.0, 1000.0, 10000.0]),
    cross_entropy=np.array([2.0, 4.0, 4.0, 6.0]),
    variance=np.array([1.0, 3.0, 5.0, 7.0]),
    last_cross_entropy=9.0,
)
CERTAIN = TokenStats(np.zeros(3), np.ones(3), np.zeros(3), np.zeros(3), 0.0)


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
    ],
)
def test_worked_case(name, raw):
    assert registry.find("detectors", name)().statistic(TOKENS) == pytest.approx(raw)


@pytest.mark.parametrize("name", ["fast-detectgpt", "binoculars"])
def test_a_certain_model_gives_a_refusal_instead_of_a_division_by_zero(name):
    with pytest.raises(Refusal, match="certain"):
        registry.find("detectors", name)().statistic(CERTAIN)


def test_lrr_is_finite_and_highest_when_every_token_is_the_first_choice():
    def lrr(ranks):
        return registry.find("detectors", "lrr")().statistic(TokenStats(-np.ones(3), np.array(ranks), *[0] * 3))

    assert math.inf > lrr([1, 1, 1]) > lrr([1, 1, 2])


def test_stylometric_features():
    detector = registry.find("detectors", "stylometric")()
    features = detector.statistic("However, the cat sat — twice.\n\nThe dog; fine!")
    expected = (4, 1 / 4, 7 / 8, 6 / 8, 31 / 8, 1 / 8, 1 / 8, 1 / 8, 5 / 10, 2 / 8, 1 / 8, 4 / 5)
    assert features == pytest.approx(expected)
    assert detector.combine(features) == pytest.approx(-1 / 4 - 6 / 8 + 1 / 8 - 5 / 10 + 1 / 8 + 4 / 5)
