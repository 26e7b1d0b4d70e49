"""A transformer as a trained detector uses it, and the backbone that is fine-tuned, whole or through adapters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from mgt_core.engine import encoders
from mgt_core.models.hub import fetch_weights, loading_notice
from mgt_core.models.loading import Loaded, Task, kept_out, load, quietly
from mgt_core.models.pool import POOL
from mgt_core.models.runtime import Runtime
from mgt_core.store.runs import ModelInfo
from mgt_core.training.settings import TrainingSettings

_ADAPTER = "default"


class Encoder:
    """A loaded model and its tokenizer. It reads the first `max_tokens` tokens of a text, or as many as it can."""

    def __init__(self, loaded: Loaded, max_tokens: int) -> None:
        self._loaded, self.max_tokens = loaded, min(max_tokens, loaded.context)
        self.model, self.tokenizer, self.device = loaded.model, loaded.tokenizer, loaded.device

    def encode(self, text: str) -> list[int]:
        """The ids of the tokens that it reads, control tokens included."""
        return encoders.encode(self._loaded, [text], self.max_tokens)[0]

    def decode(self, ids: Sequence[int]) -> str:
        """The text of these tokens, without control tokens."""
        return self._loaded.decode(ids)

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """Where each token of `encode` starts and ends, without the space before it. A control token is empty."""
        spans = self._loaded.spans(text, truncation=True, max_length=self.max_tokens)
        return [(end - len(text[start:end].lstrip()), end) for start, end in spans]

    def part_read(self, text: str) -> str:
        """The text up to the end of the last token that it reads."""
        return text[: max((end for _, end in self.offsets(text)), default=0)]

    def run(self, rows: Sequence[Sequence[int]], **options: Any) -> tuple[Any, torch.Tensor]:
        """The model's output for rows of token ids, which are padded to the longest, and their attention mask."""
        return encoders.run(self._loaded, rows, **options)


def frozen(runtime: Runtime, name: str, task: Task, max_tokens: int) -> Encoder:
    """A helper model that gradients pass through, and that is never trained."""
    with torch.random.fork_rng(devices=[]):  # whether it is in memory already must not change any later draw
        return Encoder(POOL.get([(_in_float32(runtime, name), runtime.device)], task, runtime.monitor)[0], max_tokens)


def _in_float32(runtime: Runtime, name: str) -> ModelInfo:
    """Gradients need float32, whatever precision the run scores at."""
    return runtime.resolve(name).model_copy(update={"dtype": "float32", "quantization": None})


class Backbone(Encoder):
    """A fresh copy of the recipe's model, with the weights that are to be trained switched on."""

    def __init__(self, recipe: TrainingSettings, task: Task, runtime: Runtime) -> None:
        self._info, self._task, self._recipe = _in_float32(runtime, recipe.model), task, recipe
        info = self._info.model_copy(update={"quantization": "4bit" if recipe.adapter == "qlora" else None})
        fetch_weights(info, runtime.monitor)
        runtime.monitor.log(loading_notice(info, runtime.device))
        super().__init__(self._load(info, runtime.device), recipe.max_tokens)
        if recipe.adapter != "none":
            _add_adapters(self.model, recipe)
        elif recipe.freeze_embeddings:
            getattr(self.model.base_model, "embeddings", self.model.get_input_embeddings()).requires_grad_(False)

    def _load(self, info: ModelInfo, device: str) -> Loaded:
        return load(info, self._task, device, self._recipe.class_names)

    def save(self, folder: Path) -> None:
        """Write a folder that transformers can load, with any adapters merged in."""
        model = self.model if self._recipe.adapter == "none" else self._merged()
        with quietly():
            model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    @torch.no_grad()
    def _merged(self) -> Any:
        """Add the adapters to the weights that they were trained beside, which for QLoRA are the rounded ones."""
        from peft.utils.integrations import dequantize_module_weight

        plain = self._load(self._info, "cpu").model
        for name, layer in self.model.named_modules():
            if hasattr(layer, "lora_A"):
                base, target = layer.get_base_layer(), plain.get_submodule(name)
                weight = dequantize_module_weight(base).float() + layer.get_delta_weight(_ADAPTER)
                # GPT-2 stores its matrices transposed, but not once they are quantised.
                target.weight.copy_(weight.T if isinstance(target, Conv1D) != isinstance(base, Conv1D) else weight)
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad and "lora_" not in name:
                plain.get_parameter(name).copy_(parameter)
        return plain


@kept_out()
def _add_adapters(model: Any, recipe: TrainingSettings) -> None:
    """Give every linear layer of the body an adapter. The head and the pooler are new, and are trained whole."""
    import peft

    pooler = getattr(model.base_model, "pooler", None)
    body = set(model.base_model.modules()) - set(pooler.modules() if pooler else ())
    new = [parameter for module in model.modules() if module not in body for parameter in module.parameters(False)]
    layers = {name: m for name, m in model.named_modules() if m in body and isinstance(m, torch.nn.Linear | Conv1D)}
    config = peft.LoraConfig(
        r=recipe.lora_rank,
        lora_alpha=recipe.lora_alpha,
        lora_dropout=recipe.lora_dropout,
        target_modules=list(layers),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
    )
    peft.inject_adapter_in_model(config, model, _ADAPTER)
    for parameter in new:
        parameter.requires_grad_(True)
