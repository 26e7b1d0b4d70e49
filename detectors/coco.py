"""CoCo: an encoder joined to a graph of how a text's named entities recur."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from mgt_core.contracts import Detector, Engine, Score, register
from mgt_core.contracts.settings import ModelRole
from mgt_core.models.training.recipe import QUICK, Recipe, TrainedEncoder, local

if TYPE_CHECKING:
    from mgt_core.models.engine import LocalEngine
    from mgt_core.models.training.learner import Learner

_TAGGER, _SMALL_TAGGER = "dslim/bert-base-NER", "dslim/distilbert-NER"
TaggerModel = Annotated[str, ModelRole((_TAGGER, _SMALL_TAGGER))]


class TrainedCoco(TrainedEncoder):
    """Scores with what `Coco` saved."""

    name = "coco"

    tagger: TaggerModel

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        with local(engine).bill.waiting():
            from .learners.coco import score

        return score(self, texts, local(engine))


@register("coco")
class Coco(Recipe):
    """Joins an encoder to a graph network over the text's named entities, which captures its coherence, and trains
    both with a contrastive loss. The raw value is the machine logit minus the human logit.
    """

    paper = "Liu et al., EMNLP 2023, arXiv:2212.10341"
    cost = "training, then a tagger pass and an encoder pass"
    defaults = {"learning_rate": 1e-5, "epochs": 15, "batch_size": 16, "warm_up": 0.0}
    presets = {"cpu": QUICK | {"epochs": 4, "tagger": _SMALL_TAGGER}}

    tagger: TaggerModel = _TAGGER
    """The model that finds named entities, in training and in scoring."""
    contrastive_share: float = Field(0.6, ge=0, lt=1)
    """The weight of the contrastive loss. Cross-entropy has the rest."""
    temperature: float = Field(0.2, gt=0)
    """Cosines are divided by this in the contrastive loss."""

    def learner(self, engine: "LocalEngine") -> "Learner":
        from .learners.coco import CocoLearner

        return CocoLearner(self, engine)

    def load(self, folder: Path) -> Detector:
        return TrainedCoco(model=str(folder), tagger=self.tagger, max_tokens=self.max_tokens)
