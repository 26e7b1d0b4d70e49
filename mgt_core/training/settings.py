"""The settings that every fine-tuned detector has."""

from typing import ClassVar, Literal

from pydantic import Field

from mgt_core.contracts import EncoderModel, TrainableDetector


class TrainingSettings(TrainableDetector):
    """The part of a `Recipe` that the loop and the learner read."""

    class_names: ClassVar[tuple[str, ...]] = ("human", "machine")
    """The outputs of the classification head. The first is the human class, and all others count as machine."""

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
    """The share of each label that cross-entropy spreads over all classes."""
    validations: int = Field(1, ge=1, le=100)
    """How often in an epoch the validation texts are scored."""
    patience: int = Field(5, ge=0)
    """Stop early after this many validations without a lower loss. 0 never stops early."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """auto is 16 bits on an NVIDIA GPU, and float32 elsewhere. The weights stay in float32 (mixed precision)."""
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
