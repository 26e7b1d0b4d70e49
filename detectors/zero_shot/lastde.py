"""Lastde and Lastde++: a text's log-probabilities read as a time series."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mgt_core.contracts import CausalModel, OneModelDetector, Refusal, TokenRequest, TokenStats, register

from .likelihood import GPT_J

Floats = NDArray[np.float64]
# The least norm in a cosine, as in the authors' code. A window of certain tokens has none, and gets a cosine of 0.
_LEAST_NORM = 1e-8
_NO_SPREAD = 1e-12


def _moving_sums(series: Floats, width: int) -> Floats:
    length = series.shape[1] - width + 1
    return sum((series[:, n : n + length] for n in range(1, width)), series[:, :length])


def _entropies(values: NDArray[np.int32]) -> Floats:
    """The entropy of the values in each row, from the lengths of their runs once they are sorted."""
    values = np.sort(values, axis=1)
    begins = np.ones(values.shape, bool)
    begins[:, 1:] = values[:, 1:] != values[:, :-1]
    starts = np.flatnonzero(begins)
    shares = np.diff(starts, append=values.size) / values.shape[1]
    return -np.bincount(starts // values.shape[1], shares * np.log(shares)).astype(np.float64)


def diversity_entropies(series: Floats, window: int, bins: int, scales: int) -> Floats:
    """For each scale and each row: how evenly the cosines of neighbouring windows fill the bins, from 0 to 1."""
    entropies, sums = [], series
    for scale in range(1, scales + 1):
        means = sums / scale
        norms = np.maximum(np.sqrt(_moving_sums(means * means, window)), _LEAST_NORM)
        cosines = _moving_sums(means[:, :-1] * means[:, 1:], window) / (norms[:, :-1] * norms[:, 1:])
        entropies.append(_entropies(np.clip((cosines + 1) * (bins / 2), 0, bins - 1).astype(np.int32)))
        sums = sums[:, :-1] + series[:, scale:]
    return np.array(entropies) / math.log(bins)


@register("lastde")
class Lastde(OneModelDetector):
    """Mean log-probability, divided by how much the diversity of its local shapes varies with the time scale.
    Machine text is higher.

    It counts cosines in narrow bins, so rounding on other hardware can move it by a few percent.
    """

    paper = "Xu et al. 2025, arXiv:2410.06072"
    groups = ("fast", "zero-shot")
    presets = {"paper": {"model": GPT_J}, "closed-source": {"model": GPT_J, "bins": 1, "scales": 15}}

    window: int = Field(3, ge=2, le=10)
    """The log-probabilities in one local shape."""
    bins: int = Field(10, ge=1, le=100)
    """The histogram's bins, for each token of the text."""
    scales: int = Field(5, ge=2, le=30)
    """The series is averaged over 1 token, 2 tokens and so on, up to this many."""

    def statistic(self, tokens: TokenStats) -> float:
        return float(self._of_series(tokens.log_prob[None])[0])

    def _of_series(self, series: Floats) -> Floats:
        """The Lastde of each row."""
        if series.shape[1] < self.scales + self.window:
            raise Refusal(f"too short: under {self.scales + self.window + 1} tokens")
        spread = diversity_entropies(series, self.window, self.bins * series.shape[1], self.scales).std(0, ddof=1)
        if spread.min() < _NO_SPREAD:
            raise Refusal("the log-probabilities are equally regular at every scale, so there is nothing to divide by")
        return np.asarray(series.mean(1) / spread)


@register("lastde-pp")
class LastdePlusPlus(Lastde):
    """How far the text's Lastde lies above that of tokens sampled at each of its positions, in standard deviations.
    Machine text is higher.
    """

    cost = "one shared forward pass, or two with a reference model"
    presets = {"paper": {"model": GPT_J}}

    reference: CausalModel | None = None
    """The model that alternative tokens are drawn from. Left empty, it is the scoring model."""
    samples: int = Field(100, ge=2, le=1000)
    """The tokens drawn at each position."""
    window: int = Field(4, ge=2, le=10)
    """The log-probabilities in one local shape."""
    bins: int = Field(8, ge=1, le=100)
    """The histogram's bins, for each token of the text."""
    scales: int = Field(15, ge=2, le=30)
    """The series is averaged over 1 token, 2 tokens and so on, up to this many."""

    def request(self) -> TokenRequest:
        return TokenRequest(self.model, self.reference, self.samples)

    def statistic(self, tokens: TokenStats) -> float:
        original, *sampled = self._of_series(
            np.ascontiguousarray(np.vstack([tokens.log_prob, tokens.sampled_log_prob.T]))
        )
        if np.ptp(sampled) == 0:
            raise Refusal("every sample is the same, so there is no spread to compare with")
        return float((original - np.mean(sampled)) / np.std(sampled, ddof=1))
