"""MPU: training that allows for short machine texts being indistinguishable from human ones."""

from typing import TYPE_CHECKING

from pydantic import Field

from mgt_core.contracts import register
from mgt_core.models.training.recipe import QUICK, Recipe

if TYPE_CHECKING:
    from mgt_core.models.engine import LocalEngine
    from mgt_core.models.training.learner import Learner


@register("mpu")
class Mpu(Recipe):
    """Multiscale positive-unlabelled training: sentences are dropped at random, and a further loss treats short
    machine texts as unlabelled. It is meant for short texts. The raw value is the machine logit minus the human one.
    """

    paper = "Tian et al., ICLR 2024, arXiv:2305.18149"
    defaults = {
        "learning_rate": 5e-5,
        "weight_decay": 0.0,
        "epochs": 1,
        "batch_size": 32,
        "warm_up": 0.0,
        "schedule": "constant",
    }
    presets = {
        "cpu": QUICK | {"epochs": 3, "max_tokens": 256},
        "bert": {"model": "google-bert/bert-base-cased", "pu_weight": 0.5, "prior": 0.3, "short_tokens": 60},
    }

    sentence_dropout: float = Field(0.25, ge=0, lt=1)
    """The chance that a sentence is left out, each time that its text is drawn."""
    pu_weight: float = Field(0.4, ge=0)
    """The weight of the positive-unlabelled loss beside cross-entropy."""
    prior: float = Field(0.2, gt=0, lt=1)
    """The chance that one token looks clearly human, from which the prior of each length follows."""
    short_tokens: int = Field(55, ge=1)
    """Machine texts under this many tokens are unlabelled, and human texts from it on are the positives."""

    def learner(self, engine: "LocalEngine") -> "Learner":
        from .learners.mpu import MpuLearner

        return MpuLearner(self, engine)
