"""What a detector says about a text, and the types that cannot hold a misleading number: Probability and Metric."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from mgt_core.contracts.records import Span

Raw = float | tuple[float, ...]
HUMAN_CLASS, UNKNOWN_CLASS = "human", "unknown"
"""Two names in `Score.classes` with a meaning: a person, and none of the generators that the detector knows."""


@dataclass(frozen=True, slots=True)
class Usage:
    """The time and memory that one text cost one detector."""

    seconds: float = 0.0
    peak_bytes: int = 0
    device: str = "cpu"
    gpu_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Score:
    """A detector's answer for one text: finite numbers, or a refusal with its reason, never both.

    `raw` is the method's own value, a tuple for a feature vector. `value` is higher for machine-like text, and
    None for a vector that nothing has been fitted to yet. `share_read` is below 1 if the text was cut.
    """

    value: float | None = None
    raw: Raw | None = None
    refused: str | None = None
    share_read: float = 1.0
    note: str | None = None
    """Where the number came from, if that varies from text to text."""
    spans: tuple[Span, ...] = ()
    """Which parts of the text look machine-made, from a detector that declares the output "spans"."""
    classes: Mapping[str, float] = field(default_factory=dict, hash=False)
    """A score for each class of author, such as each generator, from one that declares the output "classes"."""
    usage: Usage | None = field(default=None, compare=False, repr=False)
    """What it cost when it was first computed. The engine fills it in."""

    def __post_init__(self) -> None:
        if self.refused is not None:
            if not self.refused or self.value is not None or self.raw is not None or self.spans or self.classes:
                raise ValueError("a refusal has a reason and no number")
        elif self.raw is None or (self.value is None and not isinstance(self.raw, tuple)):
            raise ValueError("a score has a value and a raw value, a feature vector, or a refusal")
        elif not all(map(math.isfinite, (*self.features, self.value or 0.0, *self.classes.values()))):
            raise ValueError("a score is finite; refuse the text instead")

    @property
    def features(self) -> tuple[float, ...]:
        """What a calibration reads: the feature vector if there is one, otherwise the value."""
        if isinstance(self.raw, tuple):
            return self.raw
        if self.value is None:
            raise ValueError("a refused text has no features")
        return (self.value,)

    def to_bytes(self) -> bytes:
        """Its fields as JSON, which is how the cache keeps it."""
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        """The score that `to_bytes` described."""
        item = json.loads(stored)
        raw = tuple(item["raw"]) if isinstance(item["raw"], list) else item["raw"]
        spans, usage = tuple(Span(**span) for span in item["spans"]), item["usage"] and Usage(**item["usage"])
        return cls(**{**item, "raw": raw, "spans": spans, "usage": usage})


@dataclass(frozen=True)
class Calibration:
    """A logistic model of a detector's output, and the numbers of training texts that it was fitted on.

    Its probabilities assume the training share of machine texts.
    """

    weights: tuple[float, ...]
    bias: float
    n_human: int
    n_machine: int

    @property
    def reverses(self) -> bool:
        """Whether the training texts ran against the direction that a scalar detector declares."""
        return len(self.weights) == 1 and self.weights[0] < 0

    @property
    def midpoint(self) -> float:
        """The fitted score at which the probability is one half."""
        return -self.bias / abs(self.weights[0]) if len(self.weights) == 1 else 0.0

    def log_odds(self, score: Score) -> float:
        """The log-odds that a text with this score is machine-made."""
        return math.fsum(w * x for w, x in zip(self.weights, score.features, strict=True)) + self.bias

    def fitted_score(self, score: Score) -> float:
        """The number that thresholds apply to, which always rises with the probability.

        It is the log-odds for a vector. A scalar keeps its own scale, with the sign that training gave it.
        """
        if len(self.weights) > 1:
            return self.log_odds(score)
        return -score.features[0] if self.reverses else score.features[0]


class Probability(float):
    """The probability that a text is machine-made. It is made from a calibration, never from a number."""

    def __new__(cls, calibration: Calibration, score: Score) -> Self:
        z = calibration.log_odds(score)
        odds = math.exp(-abs(z))  # never overflows
        return super().__new__(cls, (1 if z >= 0 else odds) / (1 + odds))

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)  # lets `copy` and `dataclasses.asdict` work


@dataclass(frozen=True)
class Metric:
    """A value with its 95% interval, or n/a with the reason that the sample cannot support it."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        numbers = (self.value, self.low, self.high)
        if self.reason:
            if any(number is not None for number in numbers):
                raise ValueError("a metric that is n/a has no number")
        elif not all(number is not None and math.isfinite(number) for number in numbers):
            raise ValueError("a metric has a finite value and interval, or a reason")

    def to_json(self) -> dict[str, float | str | None]:
        """The value with its interval, or with the reason that there is none."""
        if self.reason:
            return {"value": None, "reason": self.reason}
        return {"value": self.value, "low": self.low, "high": self.high}
