"""What a method supplies to the training loop: its examples, targets, loss and validation loss."""

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from torch.nn import functional

from mgt_core.contracts import HUMAN, Engine, Record
from mgt_core.models.batching import batches
from mgt_core.models.loading import Task
from mgt_core.models.runtime import Runtime
from mgt_core.training.encoder import Backbone, Encoder, frozen
from mgt_core.training.settings import TrainingSettings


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
    adam_options: ClassVar[Mapping[str, Any]] = {}
    """Further arguments of AdamW."""

    def __init__(self, recipe: TrainingSettings, engine: Engine) -> None:
        super().__init__()
        self.recipe, self.engine = recipe, engine
        self.encoder = Backbone(recipe, "new classifier" if self.has_head else "new encoder", cast(Runtime, engine))
        self.model = self.encoder.model
        self.estimating = False
        """Whether it runs on a few texts only to be timed. It should then skip no work, and check no result."""

    def frozen(self, model: str, task: Task) -> Encoder:
        """Load a helper, such as a "masked" or a "causal" model, that gradients pass through but never change."""
        return frozen(cast(Runtime, self.engine), model, task, self.recipe.max_tokens)

    def target(self, record: Record) -> int:
        """The record's class, as an index into the recipe's `class_names`."""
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
        return torch.tensor([example.label for example in batch], device=self.encoder.device)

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
        for batch in batches([len(example.ids) for example in examples], self.encoder.device, self.engine.batch_size):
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
        """Write what the recipe's `load` reads."""
        self.encoder.save(folder)
