"""An encoder fine-tuned to tell the two classes apart."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from mgt_core.contracts import Detector, EncoderModel, Engine, Record, Score, TrainableDetector, register


class FinetunedEncoder(Detector):
    """Scores with the weights that `Finetuned` saved."""

    name = "finetuned"

    model: EncoderModel
    max_tokens: int

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return engine.classify(self.model, texts, self.max_tokens)


@register("finetuned")
class Finetuned(TrainableDetector):
    """Any Hugging Face encoder with a two-class head, trained on your data. The raw value is the machine logit
    minus the human logit, so machine text is higher.
    """

    paper = "Liu et al. 2019, arXiv:1907.11692 (the default encoder)"
    cost = "training, then one encoder pass"

    model: EncoderModel = "FacebookAI/roberta-base"
    """The encoder to start from."""
    epochs: int = Field(3, ge=1, le=1000)
    """Passes over the training texts. The one with the lowest validation loss is kept."""
    learning_rate: float = Field(2e-5, gt=0, le=1)
    """AdamW's peak learning rate, reached after 6% of the steps."""
    batch_size: int = Field(8, ge=1)
    """Texts in one training step."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay."""
    max_tokens: int = Field(512, ge=8)
    """Texts are cut after this many tokens, or at the encoder's own limit. Results give the share read."""

    def fit(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path) -> None:
        from mgt_core.models.training import Recipe, fine_tune  # imports torch

        fine_tune(Recipe(**self.model_dump()), train, validation, engine, folder)

    def load(self, folder: Path) -> Detector:
        return FinetunedEncoder(model=str(folder), max_tokens=self.max_tokens)
