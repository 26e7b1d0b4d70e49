"""ImBD and DDL: Fast-DetectGPT with a language model that has been fine-tuned to tell the two classes apart."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from mgt_core.contracts import DEFAULT_MODEL, CausalModel, Detector, Engine, Recipe, Record, register

from ..zero_shot.likelihood import GPT_NEO, FastDetectGpt
from ._pairs import facts_of, pairs_of

if TYPE_CHECKING:
    from mgt_core.contracts import Learner


class _TunedScorer(Recipe):
    """The adapters are merged into the saved model, which then scores like any other."""

    cost = "training, then one forward pass of the tuned model"
    groups = ("tuned-scorers",)
    presets = {"paper": {"model": GPT_NEO}, "cpu": {"train_size": 200, "max_tokens": 160, "epochs": 2}}
    defaults = {
        **{"adapter": "lora", "lora_alpha": 32, "lora_dropout": 0.1},
        **{"learning_rate": 1e-4, "schedule": "cosine", "warm_up": 0},
    }

    model: CausalModel = DEFAULT_MODEL
    """The language model to start from."""
    batch_size: int = Field(1, ge=1)
    """Pairs of texts in one forward pass of training."""
    train_size: int | None = Field(None, ge=4)
    """Train on a sample of this many texts, in pairs. Validation and test texts are not reduced."""

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        # The loop's own sample would tear the pairs apart.
        pairs = pairs_of(train, engine.seed)[: self.train_size and self.train_size // 2]
        chosen = {record.id: record for pair in pairs for record in (pair.human, pair.machine)}
        return super().fit(list(chosen.values()), validation, engine, folder) | facts_of(pairs)

    def load(self, folder: Path) -> Detector:
        return FastDetectGpt(model=str(folder), max_tokens=self.max_tokens)


@register("imbd")
class ImitateBeforeDetect(_TunedScorer):
    """Fast-DetectGPT with a language model that it trains to prefer machine text, from pairs of human and machine
    texts.

    Machine text is higher.

    The weights with the lowest validation loss are kept, and not the last. Texts without a partner are paired at
    random. The authors train on human texts and their polished forms. The frozen model is read once before training,
    in float32, so in mixed precision the first loss is only close to ln 2.
    """

    paper = "Chen et al., AAAI 2025, arXiv:2412.10432"
    defaults = {"epochs": 2}

    beta: float = Field(0.05, gt=0)
    """How sharply the loss responds to a gain in log-probability."""

    def learner(self, engine: Engine) -> "Learner":
        from .tuning import PreferenceLearner

        return PreferenceLearner(self, engine, self.beta)


@register("ddl")
class DirectDiscrepancyLearning(_TunedScorer):
    """Fast-DetectGPT with a language model that it trains to score human text near 0, and machine text near 100. The
    score is no percentage.

    Machine text is higher. It is the method of DetectAnyLLM.

    The weights with the lowest validation loss are kept, and not the last. Texts without a partner are paired at
    random.
    """

    paper = "Fu et al., ACM Multimedia 2025, arXiv:2509.14268"
    defaults = {"epochs": 5}

    margin: float = Field(100, gt=0)
    """The score that machine texts are pulled towards."""

    def learner(self, engine: Engine) -> "Learner":
        from .tuning import DiscrepancyLearner

        return DiscrepancyLearner(self, engine, self.margin)
