"""GREATER: a detector that is trained against an adversary which learns beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from mgt_core.contracts import EncoderModel, Engine, Record, register
from mgt_core.models.training.recipe import QUICK, SMALL_ENCODER, Recipe, local

_LARGE = "FacebookAI/roberta-large"


@register("greater")
class Greater(Recipe):
    """Adversarial training. An adversary swaps the most telling tokens of machine texts until the detector is
    fooled, and the detector learns from the result. The raw value is the machine logit minus the human logit.
    """

    paper = "Li et al., ACL 2025, arXiv:2502.12734"
    cost = "training with two helper models, then one encoder pass"
    defaults = {
        "model": "FacebookAI/xlm-roberta-base",
        "learning_rate": 1e-5,
        "weight_decay": 0.0,
        "epochs": 6,
        "warm_up": 0.0,
        "schedule": "constant",
        "label_smoothing": 0.01,
    }
    presets = {
        "cpu": QUICK | {"masked_model": SMALL_ENCODER, "surrogate": SMALL_ENCODER, "epochs": 2, "validations": 2}
    }

    masked_model: EncoderModel = _LARGE
    """The masked language model that proposes other tokens. Only training needs it."""
    surrogate: EncoderModel = _LARGE
    """The backbone of a plain detector that is trained first. Its gradients teach the adversary which tokens tell."""
    surrogate_epochs: int = Field(1, ge=1, le=1000)
    """The surrogate's passes over the training texts."""
    attack_share: float = Field(0.2, gt=0, le=1)
    """The share of the machine training texts that is attacked, anew in each epoch."""
    edit_rate: float = Field(0.12, gt=0, le=1)
    """The most of a text's tokens that the adversary may change."""

    def _surrogate(self) -> Recipe:
        return self.plain(model=self.surrogate, epochs=self.surrogate_epochs, label_smoothing=0)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        from mgt_core.models.training import loop

        from .learners.greater import GreaterLearner

        def make(engine: Any) -> GreaterLearner:
            surrogate = loop.train(self._surrogate(), train, validation, engine, "surrogate").learner
            return GreaterLearner(self, engine, surrogate)

        trained = loop.train(self, train, validation, local(engine), make=make)
        trained.learner.save(folder)
        return trained.facts

    def estimate(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine) -> float:
        from mgt_core.models.training.rehearsal import rehearse

        from .learners.greater import GreaterLearner

        def make(engine: Any) -> GreaterLearner:
            return GreaterLearner(self, engine, self._surrogate().learner(engine))

        own = rehearse(self, train, validation, local(engine), make)
        return own + self._surrogate().estimate(train, validation, engine)
