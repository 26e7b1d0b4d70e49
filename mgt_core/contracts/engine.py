"""What a detector may ask of the scoring engine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from mgt_core.contracts.events import Monitor
from mgt_core.contracts.honest import Score

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class TokenRequest:
    """Statistics under `model`. Expectations are taken under `reference`, or under `model` if that is None."""

    model: str
    reference: str | None = None


@dataclass(frozen=True)
class TokenStats:
    """Per-position statistics of a text of T tokens, in nats. p is the model and q the reference.

    Row i predicts token i + 1, so every array has T - 1 rows.
    """

    log_prob: NDArray[np.float64]
    """ln p(the next token)."""
    rank: NDArray[np.float64]
    """1 + the number of tokens that p finds strictly more likely than the next token."""
    cross_entropy: NDArray[np.float64]
    """The mean of -ln p(v) over v drawn from q. Without a reference it is the entropy of p."""
    variance: NDArray[np.float64]
    """The variance of ln p(v) over v drawn from q."""
    last_cross_entropy: float
    """The cross-entropy of row T, which predicts past the end of the text."""


class Engine(Protocol):
    """Runs models for detectors. Loading, batching, caching and timing are its work, not theirs.

    The core provides it and adds methods over time: call it, but do not implement it.
    """

    seed: int
    monitor: Monitor

    def token_stats(self, request: TokenRequest, texts: Sequence[str]) -> list[TokenStats | None]:
        """Statistics of each text, or None for one of fewer than two tokens."""

    def classify(self, model: str, texts: Sequence[str], max_tokens: int) -> list[Score]:
        """Logit 1 minus logit 0 of a two-class model, for the first `max_tokens` tokens of each text."""

    @property
    def device(self) -> str:
        """The torch device that models run on."""
