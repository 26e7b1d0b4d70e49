"""What a method supplies to the loop. As it stands, it is a two-class encoder trained on cross-entropy."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from mgt_core.contracts import Record
from mgt_core.engine import encoders
from mgt_core.engine.engine import LocalEngine
from mgt_core.models import loading
from mgt_core.models.batching import batches
from mgt_core.models.hub import fetch_weights, loading_notice
from mgt_core.models.loading import Loaded, Task, load, quietly
from mgt_core.models.pool import POOL
from mgt_core.models.runtime import Runtime
from mgt_core.store.runs import ModelInfo
from mgt_core.training.recipe import Recipe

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


@loading.kept_out()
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


@dataclass(frozen=True)
class Example:
    """A text as the network reads it. `extra` is the method's own."""

    text: str
    label: int
    ids: list[int]
    extra: Any = None


@dataclass(frozen=True)
class Step:
    """One of `total` steps, counted from 0. A method draws from its `rng` alone, so that a run can resume."""

    number: int
    total: int
    epoch: int
    rng: random.Random
    counts: Counter[str] = field(default_factory=Counter)
    """What the method counts in this step. The sums go to `Learner.facts`."""


@dataclass(frozen=True)
class Group:
    """Parameters that share a learning rate, and whose gradient is clipped as one."""

    parameters: list[torch.nn.Parameter]
    rate: Callable[[Step], float]


class Learner(torch.nn.Module):
    task: ClassVar[Task] = "new classifier"
    adam: ClassVar[Mapping[str, Any]] = {}
    """Further arguments of AdamW."""

    def __init__(self, recipe: Recipe, engine: LocalEngine) -> None:
        super().__init__()
        self.recipe, self.engine = recipe, engine
        self._backbone = Backbone(recipe, self.task, engine)
        self.loaded = self._backbone.loaded
        self.model = self.loaded.model
        self.rehearsing = False
        """Whether it runs only to be timed, and should then take its longest way."""

    def example(self, text: str, label: int, extra: Any = None) -> Example:
        return Example(text, label, encoders.encode(self.loaded, [text], self.recipe.max_tokens)[0], extra)

    def examples(self, records: Sequence[Record]) -> list[Example]:
        """One for each record, as it will be scored."""
        return [self.example(record.text, int(record.label or 0)) for record in records]

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        """With whatever the method adds once, before training."""
        return self.examples(records)

    def augment(self, batch: Sequence[Example], step: Step) -> Sequence[Example]:
        """The batch as it is to be learnt this time. Unlike `loss`, it never runs in mixed precision."""
        return batch

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        return self.cross_entropy(self.logits(batch), batch)

    def logits(self, batch: Sequence[Example]) -> torch.Tensor:
        logits: torch.Tensor = encoders.run(self.loaded, [example.ids for example in batch])[0].logits
        return logits.float()

    def labels(self, batch: Sequence[Example]) -> torch.Tensor:
        return torch.tensor([example.label for example in batch], device=self.loaded.device)

    def cross_entropy(self, logits: torch.Tensor, batch: Sequence[Example]) -> torch.Tensor:
        return functional.cross_entropy(logits.float(), self.labels(batch), label_smoothing=self.recipe.label_smoothing)

    def settle(self) -> None:
        """Bring up to date whatever scoring derives from the weights. It precedes validating and saving."""

    def margins(self, examples: Sequence[Example]) -> torch.Tensor:
        """The raw value that the saved detector will give each text."""
        logits = self.in_batches(self.logits, examples)
        return logits[:, 1] - logits[:, 0]

    @torch.no_grad()
    def in_batches(
        self, compute: Callable[[Sequence[Example]], torch.Tensor], examples: Sequence[Example]
    ) -> torch.Tensor:
        """A row for each example, without dropout."""
        self.eval()
        rows: dict[int, torch.Tensor] = {}
        for batch in batches([len(example.ids) for example in examples], self.loaded.device, self.engine.batch_size):
            self.engine.monitor.check()
            rows |= dict(zip(batch, compute([examples[index] for index in batch]).cpu(), strict=True))
        return torch.stack([rows[index] for index in range(len(examples))])

    def groups(self) -> list[Group]:
        return [Group(trainable(self.parameters()), self.rate)]

    def rate(self, step: Step) -> float:
        recipe = self.recipe
        rising = int(recipe.warm_up * step.total)
        if step.number < rising:
            return recipe.learning_rate * (step.number + 1) / rising
        done = (step.number - rising) / (step.total - rising)
        shares = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1.0}
        return recipe.learning_rate * shares[recipe.schedule]

    def facts(self, counts: Mapping[str, int]) -> dict[str, Any]:
        """What the model card says about this training. Raise `InputError` if the method failed to do its work."""
        return dict(counts)

    def save(self, folder: Path) -> None:
        self._backbone.save(folder)


def trainable(parameters: Iterable[torch.nn.Parameter]) -> list[torch.nn.Parameter]:
    return [parameter for parameter in parameters if parameter.requires_grad]
