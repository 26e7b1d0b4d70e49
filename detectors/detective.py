"""DeTeCtive: an encoder that learns writing styles, and judges a text by its nearest training texts."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from mgt_core.contracts import Detector, Engine, Score, register
from mgt_core.models.training.recipe import QUICK, Recipe, TrainedEncoder, local

if TYPE_CHECKING:
    from mgt_core.models.engine import LocalEngine
    from mgt_core.models.training.learner import Learner


class TrainedDetective(TrainedEncoder):
    """Scores with what `Detective` saved."""

    name = "detective"

    neighbours: int
    temperature: float

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        with local(engine).bill.waiting():
            from .learners.detective import score

        return score(self, texts, local(engine))


@register("detective")
class Detective(Recipe):
    """Learns to place texts by generator, family of generators and class, and then compares a text with its nearest
    training texts. It reads the columns model and family. The raw value is the log-odds of the machine neighbours'
    share of the similarity.
    """

    paper = "Guo et al., NeurIPS 2024, arXiv:2410.20964"
    cost = "training, then one encoder pass and a search"
    defaults = {
        "model": "princeton-nlp/unsup-simcse-roberta-base",
        "weight_decay": 1e-4,
        "batch_size": 32,
        "schedule": "cosine",
        "freeze_embeddings": True,
    }
    presets = {"cpu": QUICK | {"epochs": 3, "batch_size": 16}}

    epochs: int = Field(50, ge=0, le=1000)
    """Passes over the training texts. With 0, the model is left as it is and the texts are only indexed."""
    neighbours: int = Field(5, ge=1)
    """How many of the nearest training texts of each class count."""
    temperature: float = Field(0.07, gt=0)
    """Cosines are divided by this, in the loss and in weighing neighbours."""

    def learner(self, engine: "LocalEngine") -> "Learner":
        from .learners.detective import DetectiveLearner

        return DetectiveLearner(self, engine)

    def load(self, folder: Path) -> Detector:
        own = self.model_dump(include={"max_tokens", "neighbours", "temperature"})
        return TrainedDetective(model=str(folder), **own)
