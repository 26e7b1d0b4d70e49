"""A pretrained model made ready for training, with or without adapters, and saved as a plain model."""

from pathlib import Path
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from mgt_core.models import remote_kernels
from mgt_core.models.downloads import fetch_weights
from mgt_core.models.identity import loading_notice
from mgt_core.models.loading import Loaded, Task, load
from mgt_core.models.pool import POOL
from mgt_core.models.runtime import Runtime
from mgt_core.models.training.recipe import Recipe
from mgt_core.models.vocabulary import quietly
from mgt_core.store.runs import ModelInfo

_ADAPTER = "default"


def _exact(runtime: Runtime, name: str) -> ModelInfo:
    """Gradients need float32, whatever precision the run scores at."""
    return runtime.resolve(name).model_copy(update={"dtype": "float32", "quantization": None})


def frozen(runtime: Runtime, name: str, task: Task) -> Loaded:
    """A helper that gradients pass through, and that is never trained."""
    return POOL.get([(_exact(runtime, name), runtime.device)], task, runtime.monitor)[0]


class Backbone:
    def __init__(self, recipe: Recipe, task: Task, runtime: Runtime) -> None:
        self._info, self._task, self._adapted = _exact(runtime, recipe.model), task, recipe.adapter != "none"
        info = self._info.model_copy(update={"quantization": "4bit" if recipe.adapter == "qlora" else None})
        fetch_weights(info, runtime.monitor)
        runtime.monitor.log(loading_notice(info, runtime.device))
        self.loaded = load(info, task, runtime.device)
        model = self.loaded.model
        if self._adapted:
            _add_adapters(model, recipe)
        elif recipe.freeze_embeddings:
            getattr(model.base_model, "embeddings", model.get_input_embeddings()).requires_grad_(False)

    def save(self, folder: Path) -> None:
        model = self._merged() if self._adapted else self.loaded.model
        with quietly():
            model.save_pretrained(folder)
            self.loaded.tokenizer.save_pretrained(folder)

    @torch.no_grad()
    def _merged(self) -> Any:
        """Adapters are added to the weights that they were trained beside, which for QLoRA are the rounded ones."""
        from peft.utils.integrations import dequantize_module_weight

        plain = load(self._info, self._task, "cpu").model
        for name, layer in self.loaded.model.named_modules():
            if hasattr(layer, "lora_A"):
                base, target = layer.get_base_layer(), plain.get_submodule(name)
                weight = dequantize_module_weight(base).float() + layer.get_delta_weight(_ADAPTER)
                # GPT-2 stores its matrices transposed, but not once they are quantised.
                target.weight.copy_(weight.T if isinstance(target, Conv1D) != isinstance(base, Conv1D) else weight)
        for name, parameter in self.loaded.model.named_parameters():
            if parameter.requires_grad and "lora_" not in name:
                plain.get_parameter(name).copy_(parameter)
        return plain


@remote_kernels.kept_out()
def _add_adapters(model: Any, recipe: Recipe) -> None:
    """Every linear layer of the body gets one. The head and the pooler are new, and are trained whole."""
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
