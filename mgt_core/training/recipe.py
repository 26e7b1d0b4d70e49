"""The settings that every trained detector has, and the plain recipe that the others depart from."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from pydantic import Field

from mgt_core.contracts import Detector, EncoderModel, Engine, Record, Score, TrainableDetector

if TYPE_CHECKING:
    from mgt_core.engine.engine import LocalEngine
    from mgt_core.training.learner import Learner

SMALL_ENCODER = "distilbert/distilroberta-base"
QUICK = {"model": SMALL_ENCODER, "max_tokens": 128, "batch_size": 8, "learning_rate": 5e-5, "freeze_embeddings": True}
"""What the presets for a CPU share."""


def local(engine: Engine) -> "LocalEngine":
    """The core's own methods need more of the engine than plug-ins are promised."""
    return cast("LocalEngine", engine)


class TrainedEncoder(Detector):
    """Scores with an encoder and its two-class head."""

    name = "trained encoder"

    model: EncoderModel
    max_tokens: int

    def score(self, texts: Sequence[str], engine: Engine) -> list[Score]:
        return engine.classify(self.model, texts, self.max_tokens)


class Recipe(TrainableDetector):
    """An encoder with a two-class head, trained on cross-entropy. A method overrides `learner`, and perhaps `load`."""

    cost = "training, then one encoder pass"
    groups = ("trained",)

    model: EncoderModel = "FacebookAI/roberta-base"
    """The backbone to start from."""
    epochs: int = Field(3, ge=1, le=1000)
    """Passes over the training texts. The weights with the lowest validation loss are kept."""
    learning_rate: float = Field(2e-5, gt=0, le=1)
    """AdamW's peak learning rate. An adapter needs about ten times more."""
    batch_size: int = Field(8, ge=1)
    """Texts in one forward pass of training."""
    accumulation: int = Field(1, ge=1)
    """Batches whose gradients add up to one step."""
    max_tokens: int = Field(512, ge=8)
    """Texts are cut after this many tokens, or at the backbone's own limit. Results give the share read."""
    train_size: int | None = Field(None, ge=4)
    """Train on a stratified sample of this many texts. Validation and test texts are not reduced."""
    weight_decay: float = Field(0.01, ge=0)
    """AdamW's weight decay, which spares biases and normalisation."""
    warm_up: float = Field(0.06, ge=0, le=1)
    """The share of the steps over which the learning rate rises to its peak."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the learning rate falls after that."""
    label_smoothing: float = Field(0, ge=0, lt=1)
    """The share of each label that cross-entropy spreads over both classes."""
    validations: int = Field(1, ge=1, le=100)
    """How often in an epoch the validation texts are scored."""
    patience: int = Field(5, ge=0)
    """Stop early after this many validations without a lower loss. 0 never stops early."""
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    """With 16 bits, training uses mixed precision, which is faster on a GPU. The weights stay in float32."""
    freeze_embeddings: bool = False
    """Leave the embedding layer as it is, which saves time and memory."""
    adapter: Literal["none", "lora", "qlora"] = "none"
    """Train low-rank adapters instead of the backbone; qlora holds it in 4 bits meanwhile. They are merged on save."""
    lora_rank: int = Field(8, ge=1, le=1024)
    """The rank of each adapter."""
    lora_alpha: int = Field(16, ge=1)
    """An adapter is scaled by this over its rank."""
    lora_dropout: float = Field(0.05, ge=0, lt=1)
    """Dropout before each adapter."""

    def learner(self, engine: "LocalEngine") -> "Learner":
        """The untrained network with its loss. Import it inside this method, as it needs torch."""
        from mgt_core.training.learner import Learner

        return Learner(self, engine)

    def passes(self) -> dict[str, float]:
        return super().passes() | {"model": 1 + 3 * self.epochs}  # a step costs about three passes

    def plain(self, **changes: Any) -> "Recipe":
        """The plain recipe with these settings, for a method that trains further classifiers."""
        return Recipe(**self.model_dump(include=set(Recipe.model_fields)) | changes)

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        from mgt_core.training import loop

        trained = loop.train(self, train, validation, local(engine))
        trained.learner.save(folder)
        return trained.facts

    def estimate(self, train: Sequence[Record], validation: Sequence[Record], engine: Engine) -> float:
        from mgt_core.training.loop import rehearse

        return rehearse(self, train, validation, local(engine))

    def load(self, folder: Path) -> Detector:
        return TrainedEncoder(model=str(folder), max_tokens=self.max_tokens)
