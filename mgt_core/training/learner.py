"""What a method supplies to the training loop: its network, examples, targets and losses."""

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

from mgt_core.contracts import HUMAN, Engine, InputError, Record
from mgt_core.contracts.events import silent
from mgt_core.engine.encoders import Encoder
from mgt_core.models import adapters
from mgt_core.models.batching import batches, send
from mgt_core.models.devices import POOL
from mgt_core.models.loading import Task, load, quietly, without_remote_code
from mgt_core.models.runtime import Runtime
from mgt_core.store.runs import ModelInfo
from mgt_core.training.settings import TrainingSettings

_ADAPTER = "default"


@dataclass(frozen=True)
class Example:
    """A text with its target class and token ids. `extra` holds whatever else the method needs."""

    text: str
    label: int
    ids: list[int]
    extra: Any = None


@dataclass(frozen=True)
class Step:
    """One of `total` optimiser steps, counted from 0. A method draws from `rng` alone, so that a run can resume."""

    number: int
    total: int
    epoch: int
    rng: random.Random
    counts: Counter[str] = field(default_factory=Counter)
    """What the method counts in this step. The sums go to `Learner.facts`."""


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters that share a learning rate, and whose gradient is clipped as one."""

    parameters: list[torch.nn.Parameter]
    learning_rate: Callable[[Step], float]


class Learner(torch.nn.Module):
    """A network in training. As it stands, it is an encoder with a classification head, trained on cross-entropy."""

    has_head: ClassVar[bool] = True
    """Whether the backbone gets a classification head. A learner with layers of its own may do without."""
    labels_tokens: ClassVar[bool] = False
    """Whether that head gives a class to each token, and not to the text."""
    is_causal: ClassVar[bool] = False
    """Whether the backbone is a language model that keeps its own output layer, and gets no head."""
    adam_options: ClassVar[Mapping[str, Any]] = {}
    """Further arguments of AdamW."""

    def __init__(self, recipe: TrainingSettings, engine: Engine, class_names: Sequence[str] = ()) -> None:
        super().__init__()
        self.recipe, self.engine = recipe, engine
        self.class_names = tuple(class_names or recipe.class_names)
        """The outputs of its head: the recipe's, unless they depend on the data."""
        head: Task = "new tagger" if self.labels_tokens else "new classifier"
        self._task: Task = "new causal" if self.is_causal else head if self.has_head else "new encoder"
        info = self._in_float32(recipe.model, "4bit" if recipe.adapter == "qlora" else None)
        loaded = load(info, self._task, engine.device, engine.monitor, self.class_names)
        self.encoder = Encoder(loaded, recipe.max_tokens)
        self.model = self.encoder.model
        if recipe.adapter != "none":
            (_adapt_attention if self.is_causal else _add_adapters)(self.model, recipe)
        elif recipe.freeze_embeddings:
            getattr(self.model.base_model, "embeddings", self.model.get_input_embeddings()).requires_grad_(False)
        self.estimating = False
        """Whether it runs on a few texts only to be timed. It should then skip no work, and check no result."""

    def frozen(self, model: str, task: Task) -> Encoder:
        """Load a helper, such as a "masked" or a "causal" model, that gradients pass through but never change."""
        with torch.random.fork_rng(devices=[]):  # whether it is in memory already must not change any later draw
            [loaded] = POOL.get([(self._in_float32(model), self.engine.device)], task, self.engine.monitor)
        return Encoder(loaded, self.recipe.max_tokens)

    def target(self, record: Record) -> int:
        """The record's class, as an index into `class_names`."""
        return record.label or HUMAN

    def example(self, text: str, label: int, extra: Any = None) -> Example:
        """Tokenise a text."""
        return Example(text, label, self.encoder.encode(text), extra)

    def examples(self, records: Sequence[Record]) -> list[Example]:
        """One example for each record, as it will be scored."""
        return [self.example(record.text, self.target(record)) for record in records]

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        """The examples to train on, with whatever the method adds once, before training."""
        return self.examples(records)

    def augment(self, batch: Sequence[Example], step: Step) -> Sequence[Example]:
        """The batch as it is to be learnt in this step. Unlike `loss`, it never runs in mixed precision."""
        return batch

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        """The number that training lowers, as a mean over the batch."""
        return self.cross_entropy(self.logits(batch), batch)

    def logits(self, batch: Sequence[Example]) -> torch.Tensor:
        """A row for each example, and a column for each class."""
        logits: torch.Tensor = self.encoder.run([example.ids for example in batch])[0].logits
        return logits.float()

    def labels(self, batch: Sequence[Example]) -> torch.Tensor:
        """The examples' targets, on the model's device."""
        return send(torch.tensor([example.label for example in batch]), self.encoder.device)

    def cross_entropy(self, logits: torch.Tensor, batch: Sequence[Example]) -> torch.Tensor:
        """The mean cross-entropy, with the recipe's label smoothing."""
        return functional.cross_entropy(logits.float(), self.labels(batch), label_smoothing=self.recipe.label_smoothing)

    def refresh(self) -> None:
        """Recompute whatever scoring derives from the weights. The loop calls it before it validates or saves."""

    def margins(self, examples: Sequence[Example]) -> torch.Tensor:
        """The raw value that the saved detector will give each text: the log-odds of machine text."""
        logits = self.in_batches(self.logits, examples)
        return logits[:, 1:].logsumexp(1) - logits[:, HUMAN]

    def validate(self, examples: Sequence[Example]) -> tuple[float, float]:
        """The loss and the accuracy on the validation texts. The weights with the lowest loss are kept."""
        margins, machine = self.margins(examples), self.labels(examples).cpu() != HUMAN
        loss = functional.binary_cross_entropy_with_logits(margins, machine.float())
        return loss.item(), ((margins > 0) == machine).double().mean().item()

    @torch.no_grad()
    def in_batches(
        self, compute: Callable[[Sequence[Example]], torch.Tensor], examples: Sequence[Example]
    ) -> torch.Tensor:
        """Apply `compute` without dropout or gradients, and return its row for each example, on the CPU."""
        self.eval()
        rows: dict[int, torch.Tensor] = {}
        size = self.recipe.batch_size if self.is_causal else self.engine.batch_size  # its logits are held whole
        for batch in batches([len(example.ids) for example in examples], [self.encoder.loaded], size):
            self.engine.monitor.check()
            rows |= dict(zip(batch, compute([examples[index] for index in batch]).cpu(), strict=True))
        return torch.stack([rows[index] for index in range(len(examples))])

    def parameter_groups(self) -> list[ParameterGroup]:
        """What the optimiser trains. It skips frozen parameters."""
        return [ParameterGroup(list(self.parameters()), self.learning_rate)]

    def learning_rate(self, step: Step) -> float:
        """The recipe's warm-up and schedule. Unlike those of transformers, it wastes no step at a rate of 0."""
        recipe = self.recipe
        warm_up = int(recipe.warm_up * step.total)
        if step.number < warm_up:
            return recipe.learning_rate * (step.number + 1) / warm_up
        done = (step.number - warm_up) / (step.total - warm_up)
        shares = {"linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1.0}
        return recipe.learning_rate * shares[recipe.schedule]

    def facts(self, counts: Mapping[str, int]) -> dict[str, Any]:
        """What the model card says about this training. Raise `InputError` if the method failed to do its work."""
        return dict(counts)

    def save(self, folder: Path) -> None:
        """Write what the recipe's `load` reads: a folder that transformers can load, with any adapters merged in."""
        model = self.model if self.recipe.adapter == "none" else self._merged()
        with quietly():
            model.save_pretrained(folder)
            self.encoder.tokenizer.save_pretrained(folder)

    def save_adapter(self, file: Path) -> None:
        """Write only what was trained, for `Engine.adapted`. It is a small part of the model's size."""
        scale = self.recipe.lora_alpha / self.recipe.lora_rank
        adapters.save(self.model, scale, self.class_names, file)

    def _in_float32(self, model: str, quantization: str | None = None) -> ModelInfo:
        """Gradients need float32, whatever precision the run scores at."""
        info = cast(Runtime, self.engine).resolve(model)
        return info.model_copy(update={"dtype": "float32", "quantization": quantization})

    @torch.no_grad()
    def _merged(self) -> Any:
        """Add the adapters to the weights that they were trained beside, which for QLoRA are the rounded ones."""
        from peft.utils.integrations import dequantize_module_weight

        info = self._in_float32(self.recipe.model)
        plain = load(info, self._task, "cpu", silent(), self.class_names).model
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


@without_remote_code()
def _add_adapters(model: Any, recipe: TrainingSettings) -> None:
    """Give every linear layer of the body an adapter. The head and the pooler are new, and are trained whole."""
    pooler = getattr(model.base_model, "pooler", None)
    body = set(model.base_model.modules()) - set(pooler.modules() if pooler else ())
    new = [parameter for module in model.modules() if module not in body for parameter in module.parameters(False)]
    layers = {name: m for name, m in model.named_modules() if m in body and isinstance(m, torch.nn.Linear | Conv1D)}
    _inject(model, recipe, list(layers), any(isinstance(layer, Conv1D) for layer in layers.values()))
    for parameter in new:
        parameter.requires_grad_(True)


@without_remote_code()
def _adapt_attention(model: Any, recipe: TrainingSettings) -> None:
    """Give a language model adapters where peft puts them for its architecture: mostly on the queries and values."""
    import peft

    if not (layers := peft.utils.TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING.get(model.config.model_type)):
        raise InputError(f"peft does not know where to put adapters in {recipe.model}: choose another model.")
    is_transposed = any(isinstance(layer, Conv1D) for layer in model.modules())
    _inject(model, recipe, list(layers), is_transposed)


def _inject(model: Any, recipe: TrainingSettings, layers: list[str], is_transposed: bool) -> None:
    import peft

    config = peft.LoraConfig(
        r=recipe.lora_rank,
        lora_alpha=recipe.lora_alpha,
        lora_dropout=recipe.lora_dropout,
        target_modules=layers,
        fan_in_fan_out=is_transposed,
    )
    peft.inject_adapter_in_model(config, model, _ADAPTER)
