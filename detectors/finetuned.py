"""An encoder fine-tuned to tell the two classes apart, with a short context or a long one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mgt_core.contracts import Engine, InputError, Record, register
from mgt_core.models.training.recipe import QUICK, Recipe


@register("finetuned")
class Finetuned(Recipe):
    """Any Hugging Face encoder with a two-class head, trained on your data. The raw value is the machine logit
    minus the human logit, so machine text is higher.
    """

    paper = "Liu et al. 2019, arXiv:1907.11692 (the default encoder)"
    presets = {
        "cpu": QUICK | {"epochs": 3, "max_tokens": 256},
        "mgteval": {"learning_rate": 5e-5, "weight_decay": 0, "batch_size": 32},
    }


@register("longformer")
class Longformer(Recipe):
    """A fine-tuned Longformer, whose sliding attention reads four times as far as other encoders. It sees more of
    a text's length and ending, so audit the data before you trust it. The raw value is the machine logit minus the
    human logit.
    """

    paper = "Beltagy et al. 2020, arXiv:2004.05150; as a detector, Li et al., ACL 2024"
    defaults = {"model": "allenai/longformer-base-4096", "max_tokens": 2048, "batch_size": 2}
    presets = {
        "cpu": {"epochs": 1, "max_tokens": 512, "train_size": 48, "learning_rate": 5e-5, "freeze_embeddings": True},
        "mage": {"learning_rate": 3e-5, "epochs": 5, "accumulation": 8},
    }

    def fit(
        self, train: Sequence[Record], validation: Sequence[Record], engine: Engine, folder: Path
    ) -> dict[str, Any]:
        if (kind := engine.architecture(self.model)) != "longformer":
            raise InputError(f"{self.model} is a {kind} model, not a Longformer: train it as finetuned.")
        return super().fit(train, validation, engine, folder)
