"""What `detect` returns, and `mgt detect --json` prints."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from mgt_core.contracts import Metric, Probability, Span
from mgt_core.contracts.scores import Raw

Verdict = Literal["machine", "human", "inconclusive"]


@dataclass(frozen=True)
class Standing:
    """Where a score falls among those of human texts of similar length."""

    share_below: float
    n_human: int
    lengths: str


@dataclass(frozen=True)
class FalsePositives:
    """How often the detector flagged human texts that played no part in making it."""

    source: str
    n_flagged: int
    n_human: int
    rate: Metric


@dataclass(frozen=True)
class Passage:
    """A part of a text, scored by itself."""

    text: str
    score: float | None
    flagged: bool | None
    standing: float | None
    """The share of human texts of its length that score lower."""
    ranks: tuple[tuple[str, int | None], ...] = field(default=(), repr=False)
    """Its text in tokens, each with its rank under the detector's language model, if it has one."""


@dataclass(frozen=True, kw_only=True)
class Detection:
    """One detector's answer for one text. The verdict is None for a refusal."""

    name: str
    """The file's path, or "text 1" and so on."""
    attack: str | None
    detector: str
    score: float | None = None
    raw: Raw | None = None
    probability: Probability | None = None
    """None without a calibration, and where it would contradict the verdict."""
    threshold: float | None = None
    certificate: str | None = None
    """What is certified about the threshold for a text of this length, in words."""
    verdict: Verdict | None = None
    undecided: str | None = None
    """Why the verdict is inconclusive, if it is."""
    misses: str | None = None
    """With the verdict human, how many machine calibration texts would get it too, in words."""
    refused: str | None = None
    words: int
    share_read: float | None = None
    standing: Standing | None = None
    false_positives: tuple[FalsePositives, ...] = ()
    trained_on: str | None = None
    note: str | None = None
    cautions: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()
    """From a detector that gives them, in characters of `text`."""
    classes: Mapping[str, float] = field(default_factory=dict, hash=False)
    passages: tuple[Passage, ...] = field(default=(), repr=False)
    """With `explain`."""
    passage_reliability: str | None = None
    text: str = field(repr=False)
    """The text that was scored, which is the attacked one under an attack."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "text"}
