"""GREATER's two losses: the detector's on clean and attacked texts, and that of the adversary's importance head."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.nn import functional

from mgt_core.contracts import MACHINE, InputError, Record
from mgt_core.contracts.hashing import derive_seed
from mgt_core.models import classifier
from mgt_core.models.engine import LocalEngine
from mgt_core.models.training.backbone import frozen
from mgt_core.models.training.learner import Example, Group, Learner, Step, trainable

from .adversary import Adversary, Reading

if TYPE_CHECKING:
    from ..greater import Greater

_HEAD_WIDTH, _HEAD_WEIGHT = 256, 20
_HEAD_RATE, _HEAD_DECAY = 1e-3, 0.9
ATTACKS, CHANGED, FOOLED = "attacks", "attacks that changed the text", "attacks that fooled the detector"


@dataclass(frozen=True)
class Target:
    """A text that is attacked, with what the head should learn to say about each editable token."""

    reading: Reading
    importance: torch.Tensor
    states: torch.Tensor | None = None
    """The head's input, held only for the step in progress."""


def scaled(values: torch.Tensor) -> torch.Tensor:
    return (values - values.min()) / (values.max() - values.min()).clamp(min=1e-8)


def gradient_norms(surrogate: Learner, reading: Reading) -> torch.Tensor:
    """How much the surrogate's loss depends on each editable token. The two tokenizers meet by character."""
    example, embeddings = surrogate.example(reading.text, MACHINE), []

    def watch(layer: nn.Module, given: Any, output: torch.Tensor) -> torch.Tensor:
        embeddings.append(output.detach().requires_grad_())
        return embeddings[0].clone()

    surrogate.eval()
    with surrogate.model.get_input_embeddings().register_forward_hook(watch):
        logits = surrogate.logits([example])[0]
    # The loss's gradient is this one times a factor, which scaling removes, and which rounds to 0 on easy texts.
    [gradient] = torch.autograd.grad(logits[1] - logits[0], embeddings[0])
    by_character = torch.zeros(len(reading.text))
    spans = classifier.spans(surrogate.loaded, reading.text, surrogate.recipe.max_tokens)
    for (start, end), norm in zip(spans, gradient[0].norm(dim=1).tolist(), strict=False):
        by_character[start:end] = norm
    return torch.stack([by_character[slice(*reading.spans[place])].max() for place in reading.editable])


class GreaterLearner(Learner):
    """An attacked example's `extra` is its `Target`. Weights change after each batch, not after each text."""

    recipe: "Greater"

    def __init__(self, recipe: "Greater", engine: LocalEngine, surrogate: Learner) -> None:
        super().__init__(recipe, engine)
        width = engine.vocabulary(recipe.masked_model).config.hidden_size
        self.head = nn.Sequential(nn.Linear(width, _HEAD_WIDTH), nn.ReLU(), nn.Linear(_HEAD_WIDTH, 1), nn.Sigmoid())
        self.adversary = Adversary(frozen(engine, recipe.masked_model, "masked"), recipe.max_tokens, recipe.edit_rate)
        self._surrogate = [surrogate]  # in a list, so that its weights are not taken for ours

    def training_examples(self, records: Sequence[Record]) -> list[Example]:
        """The surrogate never changes, so its part is done here once, and it is let go."""
        examples = self.examples(records)
        machines = [index for index, example in enumerate(examples) if example.label == MACHINE]
        count = min(max(1, round(self.recipe.attack_share * len(machines))), len(machines))
        for index in random.Random(derive_seed("attacked", self.engine.seed)).sample(machines, count):
            self.engine.monitor.check()
            if (reading := self.adversary.read(examples[index].text)).editable:
                target = Target(reading, scaled(gradient_norms(self._surrogate[0], reading)))
                examples[index] = replace(examples[index], extra=target)
        if not self.rehearsing:
            self._surrogate.clear()
        return examples

    def _fools(self, texts: list[str]) -> list[bool]:
        margins = self.margins([self.example(text, MACHINE) for text in texts])
        return [margin < 0 and not self.rehearsing for margin in margins.tolist()]

    def augment(self, batch: Sequence[Example], step: Step) -> Sequence[Example]:
        attacked = []
        for target in (example.extra for example in batch if example.extra):
            states = self.adversary.states(target.reading)
            with torch.no_grad():
                importance = self.head(states)[:, 0]
            outcome = self.adversary.attack(target.reading, importance, self._fools, step.rng)
            changed = outcome.text != target.reading.text
            step.counts.update({ATTACKS: 1, CHANGED: int(changed), FOOLED: int(outcome.fooled)})
            attacked.append(self.example(outcome.text, MACHINE, replace(target, states=states)))
        return [*batch, *attacked]

    def loss(self, batch: Sequence[Example]) -> torch.Tensor:
        """The authors add the detector's loss to the head's, but no gradient crosses the discrete text."""
        loss = super().loss(batch)
        if targets := [each.extra for each in batch if each.extra and each.extra.states is not None]:
            with torch.autocast(loss.device.type, enabled=False):
                errors = [
                    functional.mse_loss(scaled(self.head(each.states)[:, 0]), each.importance.to(loss.device))
                    for each in targets
                ]
            head = _HEAD_WEIGHT * torch.stack(errors).mean()
            loss = loss + (head - head.detach())  # the curve shows the detector's loss alone
        return loss

    def groups(self) -> list[Group]:
        return [
            Group(trainable(self.model.parameters()), self.rate),
            Group(list(self.head.parameters()), lambda step: _HEAD_RATE * _HEAD_DECAY**step.epoch),
        ]

    def facts(self, counts: Mapping[str, int]) -> dict[str, Any]:
        if not counts.get(CHANGED):
            raise InputError(
                f"The adversary changed no text in {counts.get(ATTACKS, 0):,} attacks, so this would be plain "
                "fine-tuning. Choose a masked_model for the texts' language, or raise attack_share."
            )
        self.engine.monitor.log(
            f"The adversary changed the text in {counts[CHANGED]:,} of {counts[ATTACKS]:,} attacks, and fooled the "
            f"detector in {counts[FOOLED]:,}."
        )
        return dict(counts)
