"""PECOLA: training on perturbed copies that keep a text's keywords, with a contrastive margin."""

from typing import TYPE_CHECKING

from pydantic import Field

from mgt_core.contracts import Seq2SeqModel, register
from mgt_core.models.training.recipe import QUICK, Recipe

if TYPE_CHECKING:
    from mgt_core.models.engine import LocalEngine
    from mgt_core.models.training.learner import Learner


@register("pecola")
class Pecola(Recipe):
    """Trains on each text, a copy with masked words and a copy in which T5 refills them, sparing its keywords. A
    margin loss draws each class together. It is meant for small training sets. The raw value is the machine logit
    minus the human logit.
    """

    paper = "Liu et al., ACL 2024, arXiv:2402.00263"
    cost = "perturbing and training, then one encoder pass"
    defaults = {"learning_rate": 1e-5, "epochs": 30, "batch_size": 16, "warm_up": 0.0}
    presets = {"cpu": QUICK | {"filler": "google-t5/t5-small", "epochs": 1, "validations": 3}}

    filler: Seq2SeqModel = "google-t5/t5-large"
    """The T5 model that refills the masked words. Only training needs it."""
    mask_rate: float = Field(0.1, gt=0, le=0.3)
    """The share of a text's words that is masked."""
    keywords: int = Field(20, ge=0)
    """How many of a text's keywords are never masked, and weigh more in its representation."""
    margin_weight: float = Field(0.9, ge=0)
    """The weight of the margin loss beside cross-entropy."""

    def learner(self, engine: "LocalEngine") -> "Learner":
        from .learners.pecola import PecolaLearner

        return PecolaLearner(self, engine)
