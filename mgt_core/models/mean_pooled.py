"""A classifier that transformers lacks: one logit from the mean of an encoder's states, as Desklib publishes it."""

from typing import Any

import torch
import transformers
from transformers.modeling_outputs import SequenceClassifierOutput

ARCHITECTURE = "DesklibAIDetectionModel"
"""What the config of such a model calls it."""


class MeanPooledClassifier(transformers.PreTrainedModel):
    """The names of its two parts are those in the published weights."""

    config_class = transformers.AutoConfig  # type: ignore[assignment]
    base_model_prefix = "model"

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.model = transformers.AutoModel.from_config(config)
        self.classifier = torch.nn.Linear(config.hidden_size, 1)
        self.post_init()  # type: ignore[no-untyped-call]

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> SequenceClassifierOutput:
        states, mask = self.model(input_ids=input_ids, attention_mask=attention_mask)[0], attention_mask[..., None]
        mean = (states.float() * mask).sum(1) / mask.sum(1)
        return SequenceClassifierOutput(logits=self.classifier(mean.to(states.dtype)))
