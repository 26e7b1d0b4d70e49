"""AdaDetectGPT: Fast-DetectGPT on a curve of the log-probabilities that is fitted to labelled texts."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mgt_core.contracts import (
    DEFAULT_MODEL,
    HUMAN,
    MACHINE,
    CausalModel,
    Detector,
    Engine,
    InputError,
    Record,
    Refusal,
    TokenRequest,
    TrainableDetector,
    Witness,
    register,
)

from ..zero_shot.likelihood import FastDetectGpt

Floats = NDArray[np.float64]
# The authors' splines. The log-probabilities, from the floor to 0, fill the five intervals in the middle.
KNOTS, DEGREE, FLOOR = np.linspace(-44.8576, 12.8576, 10), 2, -32.0
_SMALLEST_EIGENVALUE = 1e-10
"""As a share of the largest."""
_FILE, _AT_ONCE = "witness.json", 32


def splines(log_prob: Floats) -> Floats:
    """A row for each log-probability, with the value of each of the seven splines."""
    from scipy.interpolate import BSpline

    return np.asarray(BSpline.design_matrix(log_prob.clip(FLOOR, 0), KNOTS, DEGREE).toarray())


def fit_weights(means: dict[int, list[Floats]], spread: Floats) -> Floats:
    """The splines' weights, from each class's means by text and from the sum of those means' covariances."""
    gap = np.mean(means[MACHINE], axis=0) - np.mean(means[HUMAN], axis=0)
    values, vectors = np.linalg.eigh(spread)
    # The splines add up to 1, so one direction has no variance. Neither has a spline that no token reaches.
    kept = values > _SMALLEST_EIGENVALUE * values.max()
    weights = vectors[:, kept] @ (vectors[:, kept].T @ gap / np.sqrt(values[kept]))
    if not weights.any():
        raise InputError("The two classes have the same log-probabilities, so adadetectgpt has nothing to learn.")
    return np.asarray(weights / np.linalg.norm(weights))


def witness_of(weights: Floats) -> Witness:
    """The same curve as the weighted splines, but for a constant, which no score depends on."""
    from scipy.interpolate import BSpline

    curve, inner = BSpline(KNOTS, weights, DEGREE), KNOTS[(KNOTS > FLOOR) & (KNOTS < 0)][::-1]
    tops = np.r_[0, inner]
    halved_curvatures = curve(tops - 1, nu=2) / 2
    bends = np.diff(halved_curvatures, prepend=0)
    return Witness(float(curve(0, nu=1)), tuple(zip(tops.tolist(), bends.tolist(), strict=True)), FLOOR)


class WitnessDetector(FastDetectGpt):
    """Scores with a fitted witness."""

    name = "adadetectgpt"

    witness: Witness

    def request(self) -> TokenRequest:
        return TokenRequest(self.model, self.reference, witness=self.witness)


@register("adadetectgpt")
class AdaDetectGpt(TrainableDetector):
    """Fast-DetectGPT, which learns from your training texts how much each word's predictability should count.

    It fits a curve of the log-probabilities, the witness, and applies Fast-DetectGPT to that. Machine text is higher.

    It compares the two classes' means where the authors compare their sums, so the classes may differ in size. It
    leaves out directions without variance, which the authors give a tiny one.
    """

    paper = "Zhou et al., NeurIPS 2025, arXiv:2510.01268"
    cost = "one shared forward pass, or two with a reference model"
    presets = {"paper": {"model": "google/gemma-2-9b-it", "reference": "google/gemma-2-9b"}}

    model: CausalModel = DEFAULT_MODEL
    """The language model that scores the text."""
    reference: CausalModel | None = None
    """The model that alternative tokens are drawn from. Left empty, it is the scoring model."""
    max_tokens: int | None = Field(None, ge=2)
    """Read only this many tokens. Left empty, the whole text is read."""

    def requests(self) -> tuple[TokenRequest, ...]:
        return (TokenRequest(self.model, self.reference, max_tokens=self.max_tokens),)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        means: dict[int, list[Floats]] = {HUMAN: [], MACHINE: []}
        spread, request = np.zeros((len(KNOTS) - DEGREE - 1,) * 2), TokenRequest(self.model, max_tokens=self.max_tokens)
        for start in range(0, len(train), _AT_ONCE):
            engine.monitor.check()
            some = train[start : start + _AT_ONCE]
            for record, tokens in zip(some, engine.token_stats(request, [r.text for r in some]), strict=True):
                if not isinstance(tokens, Refusal) and len(values := splines(tokens.log_prob)) > 1:
                    means[record.label or HUMAN].append(values.mean(0))
                    spread += np.cov(values, rowvar=False) / len(values)
            engine.release()
            engine.monitor.progress("Fitting the witness", start + len(some), len(train))
        if not all(means.values()):
            raise InputError(f"{self.model} could not read the training texts of both classes: choose another model.")
        witness = witness_of(fit_weights(means, spread))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _FILE).write_text(json.dumps(asdict(witness), indent=2) + "\n", encoding="utf-8")
        return {"training texts": sum(map(len, means.values()))}

    def load(self, folder: Path) -> Detector:
        try:
            witness = json.loads((folder / _FILE).read_bytes())
            return WitnessDetector(**self.model_dump(), witness=witness)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {folder / _FILE}: copy the whole detector folder.") from error
